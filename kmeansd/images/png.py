"""PNG encoding, and detection of truncated image data."""

import io
import struct
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from kmeansd.datasets.image import Pixels, has_alpha
from kmeansd.images.patches import QuantizedImage

_MAX_PALETTE_SIZE = 256
# A higher level would take longer than the fit.
_COMPRESSION_LEVEL = 1
_CHANNELS_BY_COLOR_TYPE = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}
_BLOCK_BYTES = 2**14

# Otherwise each worker's first job would wait for Pillow to import its plugins.
Image.preinit()


class _CancelableBuffer(io.BytesIO):
    """Checks for cancellation on each write, the only point at which Pillow can be interrupted."""

    def __init__(self, check_canceled: Callable[[], None]) -> None:
        super().__init__()
        self._check_canceled = check_canceled

    def write(self, block: Any) -> int:
        self._check_canceled()
        return super().write(block)


def to_pillow(pixels: Pixels) -> Image.Image:
    """Return `pixels` as a Pillow image."""
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def to_png(image: Image.Image, check_canceled: Callable[[], None] = lambda: None) -> bytes:
    """Encode `image` as PNG, calling `check_canceled` before each block."""
    output = _CancelableBuffer(check_canceled)
    image.save(output, "PNG", compress_level=_COMPRESSION_LEVEL)
    return output.getvalue()


def encode_indexed_png(
    indices: NDArray[Any], colors: NDArray[Any], check_canceled: Callable[[], None]
) -> bytes:
    """Encode the image `colors[indices]` as PNG, with a palette if the format allows one."""
    if len(colors) > _MAX_PALETTE_SIZE or colors.itemsize > 1:
        quantized = QuantizedImage(len(indices), indices.shape[1], colors[:, None, None], indices)
        return to_png(to_pillow(quantized.to_pixels(check_canceled)), check_canceled)
    image, palette = Image.fromarray(indices.astype(np.uint8, copy=False)), colors[None]
    mode = "RGBA" if has_alpha(palette) else "RGB"
    image.putpalette(to_pillow(palette).convert(mode).tobytes(), mode)
    return to_png(image, check_canceled)


def has_all_scanlines(content: bytes) -> bool:
    """Return whether `content`, a PNG with valid chunks, has image data for every scanline.

    Pillow decodes missing scanlines as black, without an error.
    """
    width, height, depth, color_type = struct.unpack_from(">IIBB", content, 16)
    # A lower bound: an interlaced image has slightly more bytes.
    remaining: int = height * (1 + -(-width * depth * _CHANNELS_BY_COLOR_TYPE[color_type] // 8))
    decompressor, start, chunk_type = zlib.decompressobj(), 8, b""
    while remaining > 0 and chunk_type != b"IEND":
        length, chunk_type = struct.unpack_from(">I4s", content, start)
        start, stop = start + 8, start + 8 + length
        while chunk_type == b"IDAT" and start < stop and remaining > 0 and not decompressor.eof:
            block = content[start : min(stop, start + _BLOCK_BYTES)]
            remaining -= len(decompressor.decompress(block))
            start += _BLOCK_BYTES
        start = stop + 4
    return remaining <= 0
