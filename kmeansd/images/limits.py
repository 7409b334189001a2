"""Size limits on an image and its codebook, checked before either is allocated."""

from collections.abc import Sequence

from kmeansd.errors import LimitExceededError
from kmeansd.settings import Settings


def check_pixels(width: int, height: int, settings: Settings) -> None:
    """Raise if `width * height` exceeds `settings.max_pixels`."""
    if width * height > settings.max_pixels:
        raise build_pixel_limit_error(f"{width:,} x {height:,}", settings)


def build_pixel_limit_error(count: str, settings: Settings) -> LimitExceededError:
    """Return the error for an image of `count` pixels, which exceeds `settings.max_pixels`."""
    return LimitExceededError(
        f"The image has {count} pixels, and the limit is {settings.format_limit('max_pixels')}. "
        "Scale it down."
    )


def check_codebook(k: int, patch: Sequence[int], settings: Settings) -> None:
    """Raise if `k` patches of shape `patch` exceed `settings.max_pixels`."""
    if (pixel_count := k * patch[0] * patch[1]) > settings.max_pixels:
        raise LimitExceededError(
            f"The codebook has {pixel_count:,} pixels, and the limit is "
            f"{settings.format_limit('max_pixels')}. Use a smaller k or patch."
        )
