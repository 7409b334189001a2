"""Size-limited gzip decompression with ISA-L, which is several times faster than zlib."""

import io

from isal import igzip, isal_zlib

from kmeansd.readers.validation import build_corrupt_file_error, check_decompressed_size
from kmeansd.settings import Settings

_CHUNK_BYTES = 2**20
# Above this compression ratio, a first pass checks the size before the output is buffered.
_MAX_SINGLE_PASS_RATIO = 20


def decompress_gzip(content: bytes, settings: Settings) -> bytes:
    """Decompress the gzip file `content`, within the size limit in `settings`."""
    size, output = _decompress(
        content, _MAX_SINGLE_PASS_RATIO * len(content) + _CHUNK_BYTES, settings
    )
    return output if len(output) == size else _decompress(content, size, settings)[1]


def _decompress(content: bytes, max_buffer_size: int, settings: Settings) -> tuple[int, bytes]:
    size, buffer = 0, io.BytesIO()
    try:
        with igzip.open(io.BytesIO(content)) as file:  # type: ignore[no-untyped-call]
            while chunk := file.read(_CHUNK_BYTES):
                size += len(chunk)
                check_decompressed_size(size, settings)
                if size <= max_buffer_size:
                    buffer.write(chunk)
    except (OSError, EOFError, isal_zlib.error) as error:  # type: ignore[misc]
        raise build_corrupt_file_error("gzip file", error) from None
    return size, buffer.getvalue()
