"""Reads an image file: format detection, integrity checks and the pixel limit."""

import io
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from warnings import catch_warnings

import numpy as np
from PIL import Image, UnidentifiedImageError

from kmeansd.datasets.buffers import ParsedDataset
from kmeansd.datasets.image import PIXELS_PART, Pixels, get_bit_depth
from kmeansd.errors import KmeansdError, UnreadableDataError
from kmeansd.images.limits import build_pixel_limit_error, check_pixels
from kmeansd.images.png import has_all_scanlines
from kmeansd.readers.image.color_modes import to_display_pixels
from kmeansd.schemas.common import JobWarning
from kmeansd.schemas.datasets import ImageDescription
from kmeansd.settings import Settings

# Each signature includes a non-text byte, so that a CSV starting with "BMI" does not match.
_SIGNATURE = re.compile(
    rb"(?P<png>\x89PNG)"
    rb"|(?P<jpeg>\xff\xd8\xff)"
    rb"|(?P<webp>RIFF.{4}WEBPVP8)"
    rb"|(?P<tiff>II[*+]\0|MM\0[*+])"
    rb"|(?P<bmp>BM.{12}[\x0c-\x7c]\0\0\0)"
    rb"|(?P<gif>GIF8[79]a.{0,12}[\0-\x08\x0e-\x1f\x80-\xff])"
    rb"|(?P<heif>\0\0\0.ftyp(?:hei[cx]|m[is]f1|avi[fs]))",
    re.DOTALL,
)
_LIMIT_LOCK = threading.Lock()


def is_image(content: bytes) -> bool:
    """Return whether `content` starts with the signature of an image format."""
    return _SIGNATURE.match(content) is not None


def read_image(content: bytes, settings: Settings) -> ParsedDataset[ImageDescription]:
    """Decode `content`, which must satisfy `is_image`, within the pixel limit in `settings`."""
    signature = _SIGNATURE.match(content)
    assert signature
    format_name = str(signature.lastgroup)
    if format_name == "heif":
        raise UnreadableDataError(
            "The file is a HEIC or AVIF image. Send it as PNG, JPEG, WebP, TIFF, BMP or GIF."
        )
    try:
        with _set_pillow_limit(settings.max_pixels):
            pixels, warnings = _decode_image(content, format_name, settings)
    except (KmeansdError, MemoryError):
        raise
    except Image.DecompressionBombError:
        raise build_pixel_limit_error("too many", settings) from None
    except Exception as error:  # Pillow's plugins raise many error types for a corrupt file.
        cause = "its header cannot be read" if isinstance(error, UnidentifiedImageError) else error
        raise UnreadableDataError(
            f"The {format_name.upper()} image is truncated, corrupt or an unsupported variant "
            f"({cause}). Save it again, and send the whole file."
        ) from None
    height, width, channels = pixels.shape
    description = ImageDescription.model_validate(
        {"format": format_name, "width": width, "height": height, "channels": channels}
        | {"depth": get_bit_depth(pixels), "warnings": warnings}
    )
    return ParsedDataset(description, {PIXELS_PART: np.ascontiguousarray(pixels).data.cast("B")})


@contextmanager
def _set_pillow_limit(max_pixels: int) -> Iterator[None]:
    """Let Pillow open `max_pixels` pixels within the block. It has no per-call limit."""
    # Pillow warns at its limit and raises at twice that; `check_pixels` applies the exact limit.
    with _LIMIT_LOCK, catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        previous_limit = Image.MAX_IMAGE_PIXELS
        # The limit stays enabled, because opening a GIF can already allocate a frame.
        Image.MAX_IMAGE_PIXELS = max(previous_limit or 0, max_pixels)
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = previous_limit


def _decode_image(
    content: bytes, format_name: str, settings: Settings
) -> tuple[Pixels, list[JobWarning]]:
    with Image.open(io.BytesIO(content), formats=[format_name]) as image:
        check_pixels(*image.size, settings)
        # `load` ignores PNG checksums. After `verify`, the file must be reopened.
        image.verify()
    if format_name == "png" and not has_all_scanlines(content):
        raise OSError("its data ends before the last scanline")
    image = Image.open(io.BytesIO(content), formats=[format_name])
    # Additional JPEG frames are previews or depth maps.
    is_multiframe = format_name != "jpeg" and getattr(image, "is_animated", False)
    pixels, warnings = to_display_pixels(image, content)
    if is_multiframe:
        detail = "The file has several frames or pages. The first was read."
        warnings.append(JobWarning(code="first_frame", detail=detail))
    return pixels, warnings
