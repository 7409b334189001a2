"""The .vq format, as docs/images.md specifies it. Every later release must read version 1."""

import struct
import zlib
from collections.abc import Callable

import numpy as np

from kmeansd.datasets.image import get_bit_depth, get_sample_dtype
from kmeansd.errors import UnreadableDataError
from kmeansd.images.limits import check_codebook, check_pixels
from kmeansd.images.patches import QuantizedImage, get_grid_shape
from kmeansd.settings import Settings

_MAGIC, _VERSION = b"\x89VQ\n", 1
# Magic, version, channels, depth, width, height, patch width, patch height, k.
_HEADER = struct.Struct("<4s3B5I")
_CHECKSUM = struct.Struct("<I")
_LAYOUTS = {(1, 8), (2, 8), (3, 8), (4, 8), (1, 16)}
_BLOCK_BYTES = 2**20


def write_vq(image: QuantizedImage, check_canceled: Callable[[], None] = lambda: None) -> bytes:
    """Serialize `image` as a .vq file, calling `check_canceled` before each block."""
    height, width, codebook, codes = image
    k, patch_height, patch_width, channels = codebook.shape
    fields = channels, get_bit_depth(codebook), width, height, patch_width, patch_height, k
    content = bytearray(_HEADER.pack(_MAGIC, _VERSION, *fields))
    compressor = zlib.compressobj()
    for part in (codebook.tobytes(), codes.astype(_get_code_dtype(k)).tobytes()):
        for start in range(0, len(part), _BLOCK_BYTES):
            check_canceled()
            content += compressor.compress(part[start : start + _BLOCK_BYTES])
        # Samples and codes have different distributions, so each gets its own Huffman table.
        content += compressor.flush(zlib.Z_BLOCK)
    content += compressor.flush()
    return bytes(content + _CHECKSUM.pack(zlib.crc32(content)))


def read_vq(content: bytes, settings: Settings) -> QuantizedImage:
    """Parse and validate the .vq file `content`, within the pixel limit of `settings`."""
    if not content.startswith(_MAGIC):
        raise UnreadableDataError(
            "The file is not a .vq file. Send a job's encoded.vq unmodified; with curl, use "
            "--data-binary."
        )
    if len(content) < _HEADER.size + _CHECKSUM.size:
        raise _build_corrupt_error("it ends within its header")
    _, version, *fields = _HEADER.unpack_from(content)
    channels, depth, width, height, patch_width, patch_height, k = fields
    if version != _VERSION:
        raise UnreadableDataError(
            f"The .vq file has version {version}, and this release reads {_VERSION}. It is "
            "corrupt, or needs a newer kmeansd."
        )
    payload = memoryview(content)[: -_CHECKSUM.size]
    if _CHECKSUM.pack(zlib.crc32(payload)) != content[-_CHECKSUM.size :]:
        raise _build_corrupt_error("its checksum does not match")
    if (channels, depth) not in _LAYOUTS:
        raise _build_corrupt_error(f"{channels} channels of {depth} bits are not supported")
    if not (k > 0 and 0 < patch_width <= width and 0 < patch_height <= height):
        raise _build_corrupt_error(
            f"{k} patches of {patch_width} x {patch_height} are invalid for an image of "
            f"{width} x {height}"
        )
    check_pixels(width, height, settings)
    check_codebook(k, (patch_height, patch_width), settings)

    row_count, column_count = get_grid_shape(height, width, (patch_height, patch_width))
    sample_dtype, code_dtype = get_sample_dtype(depth), _get_code_dtype(k)
    sample_count = k * patch_height * patch_width * channels
    codebook_bytes = sample_count * sample_dtype.itemsize
    code_bytes = row_count * column_count * code_dtype.itemsize
    body = _decompress_body(payload[_HEADER.size :], codebook_bytes + code_bytes)
    samples = np.frombuffer(body, sample_dtype, sample_count)
    codebook = samples.reshape(k, patch_height, patch_width, channels)
    codes = np.frombuffer(body, code_dtype, offset=codebook_bytes).reshape(row_count, column_count)
    if codes.max() >= k:
        raise _build_corrupt_error(f"it has the code {codes.max()}, but only {k} patches")
    return QuantizedImage(height, width, codebook, codes)


def _get_code_dtype(k: int) -> np.dtype[np.unsignedinteger]:
    return np.min_scalar_type(k - 1).newbyteorder("<")


def _decompress_body(compressed: memoryview, length: int) -> bytes:
    decompressor = zlib.decompressobj()
    try:
        body = decompressor.decompress(compressed, length + 1)
    except zlib.error:
        raise _build_corrupt_error("its body is not a zlib stream") from None
    if len(body) != length or not decompressor.eof or decompressor.unused_data:
        raise _build_corrupt_error(
            f"its body is not the {length:,} bytes that its header specifies"
        )
    return body


def _build_corrupt_error(cause: str) -> UnreadableDataError:
    return UnreadableDataError(
        f"The .vq file is truncated or corrupt: {cause}. Download it again, and resend it."
    )
