"""Converts any Pillow mode to display pixels: EXIF orientation applied, grayscale or sRGB."""

import io
from itertools import product

import numpy as np
from PIL import Image, ImageCms, ImageOps
from PIL.ExifTags import Base as Tag
from PIL.ImageFile import ImageFile

from kmeansd.datasets.image import Pixels, has_alpha
from kmeansd.images.conversion import to_grayscale_pixels
from kmeansd.schemas.common import JobWarning

_WHITE_IS_ZERO = 0  # TIFF photometric interpretation
# Offsets of two IHDR fields in a PNG file, and the color type of grayscale with alpha.
_PNG_BIT_DEPTH, _PNG_COLOR_TYPE, _PNG_GRAY_ALPHA = 24, 25, 4
# The maximum difference per channel between variants of the sRGB profile.
_SRGB_TOLERANCE = 2
_PROBE_COLORS = bytes(level for color in product(range(32, 256, 48), repeat=3) for level in color)


def to_display_pixels(image: ImageFile, content: bytes) -> tuple[Pixels, list[JobWarning]]:
    """Return the pixels of `image`, opened from the file `content`, and conversion warnings."""
    # Pillow does not expose a PNG's bit depth, and opens 16-bit grayscale with alpha as RGBA.
    is_png16 = image.format == "PNG" and content[_PNG_BIT_DEPTH] == 16
    is_gray_alpha = is_png16 and content[_PNG_COLOR_TYPE] == _PNG_GRAY_ALPHA
    tags = getattr(image, "tag_v2", {})
    bits = max(tags.get(Tag.BitsPerSample, [16 if is_png16 else 8]))
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode in ("I", "F"):
        return to_grayscale_pixels(np.array(image, np.float64))

    warnings: list[JobWarning] = []
    if image.mode.startswith("I;16"):
        pixels = _to_gray16(image, bits, tags.get(Tag.PhotometricInterpretation) == _WHITE_IS_ZERO)
    else:
        if is_png16 and image.mode == "RGB" and "transparency" in image.info:
            image.info["transparency"] = tuple(level >> 8 for level in image.info["transparency"])
        pixels = _to_uint8(image, is_gray_alpha, warnings)
    if bits > 8 and pixels.itemsize == 1:
        detail = f"The image has {bits} bits per channel. With color or alpha, it is reduced to 8."
        warnings.append(JobWarning(code="depth_reduced", detail=detail))
    return pixels, warnings


def _to_gray16(image: Image.Image, bits: int, inverted: bool) -> Pixels:
    gray = np.asarray(image).astype("<u2", copy=False)[..., None]
    if bits < 16:
        gray = gray << (16 - bits) | gray >> (2 * bits - 16)
    if "transparency" in image.info and (transparent := gray == image.info["transparency"]).any():
        return np.dstack([(gray >> 8).astype(np.uint8), ~transparent * np.uint8(255)])
    return ~gray if inverted else gray


def _to_uint8(image: Image.Image, is_gray_alpha: bool, warnings: list[JobWarning]) -> Pixels:
    is_gray = image.mode in ("1", "L", "LA") or is_gray_alpha or _has_gray_palette(image)
    mode = "L" if is_gray else "RGB"
    if image.has_transparency_data:
        mode += "A"
    profile = None if is_gray else image.info.get("icc_profile")
    # A CMYK profile applies to the CMYK channels, so it must precede the conversion to RGB.
    if image.mode != mode and not (profile and image.mode == "CMYK"):
        image = image.convert("RGBA") if image.mode == "P" and mode == "LA" else image
        image = image.convert(mode)
    if profile:
        image = _convert_to_srgb(image, profile, mode, warnings)
    pixels = np.atleast_3d(np.asarray(image))
    return pixels[..., :-1] if has_alpha(pixels) and pixels[..., -1].min() == 255 else pixels


def _has_gray_palette(image: Image.Image) -> bool:
    if image.mode not in ("P", "PA"):
        return False
    colors = np.reshape(image.getpalette() or (), (-1, 3))
    return bool((colors == colors[:, :1]).all())


def _convert_to_srgb(
    image: Image.Image, profile: bytes, mode: str, warnings: list[JobWarning]
) -> Image.Image:
    """Convert `image` from `profile` to sRGB, which untagged outputs and hex codes imply."""
    try:
        srgb = ImageCms.createProfile("sRGB")
        transform = ImageCms.buildTransform(io.BytesIO(profile), srgb, image.mode, mode)
    except ImageCms.PyCMSError:
        detail = "The image's color profile is invalid or unsupported, and was ignored."
        warnings.append(JobWarning(code="color_profile", detail=detail))
        return image.convert(mode)
    probe = Image.frombytes("RGB", (len(_PROBE_COLORS) // 3, 1), _PROBE_COLORS).convert(image.mode)
    if image.mode == mode:
        difference = np.array(transform.apply(probe), int) - np.array(probe)
        if np.abs(difference).max() <= _SRGB_TOLERANCE:
            return image
    detail = "The colors were converted from the image's embedded profile to sRGB."
    warnings.append(JobWarning(code="color_profile", detail=detail))
    return transform.apply(image)
