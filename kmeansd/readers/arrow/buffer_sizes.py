"""The decompressed sizes of an Arrow IPC file's buffers, read from its FlatBuffers metadata.

PyArrow reports them only after decompression, and a process memory limit rejects a compression bomb
only after it has filled that memory. Field indices follow Arrow's File.fbs and Message.fbs.
"""

import struct
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

FILE_MAGIC = b"ARROW1"
_FOOTER_DICTIONARIES, _FOOTER_BATCHES = 2, 3
_MESSAGE_HEADER, _DICTIONARY_DATA = 2, 1
_BATCH_BUFFERS, _BATCH_COMPRESSION = 2, 3


def iter_buffer_sizes(content: bytes) -> Iterator[int]:
    """Yield the decompressed size in bytes of each buffer of the IPC file or stream `content`."""
    for message in _iter_messages(content):
        if message.type not in ("record batch", "dictionary"):
            continue
        metadata = message.metadata.to_pybytes()
        batch = _find_field(metadata, _read_offset(metadata, 0), _MESSAGE_HEADER)
        if message.type == "dictionary":
            batch = _find_field(metadata, batch, _DICTIONARY_DATA)
        compressed = _find_field(metadata, batch, _BATCH_COMPRESSION)
        for start, length in _iter_structs(metadata, batch, _BATCH_BUFFERS, "<QQ"):
            # A compressed buffer starts with its decompressed size, or -1 if stored uncompressed.
            size = struct.unpack_from("<q", message.body, start)[0] if compressed and length else 0
            yield max(size, length)


def _iter_messages(content: bytes) -> Iterator[Any]:
    if not content.startswith(FILE_MAGIC):
        yield from pa.ipc.MessageReader.open_stream(content)
        return
    end = len(content) - len(FILE_MAGIC) - 4
    footer = content[end - struct.unpack_from("<I", content, end)[0] : end]
    for field in (_FOOTER_DICTIONARIES, _FOOTER_BATCHES):
        for (start,) in _iter_structs(footer, _read_offset(footer, 0), field, "<Q16x"):
            yield pa.ipc.read_message(pa.py_buffer(content).slice(start))


def _read_offset(buffer: bytes, position: int) -> int:
    return position + int(struct.unpack_from("<I", buffer, position)[0])


def _find_field(buffer: bytes, table: int, field: int) -> int:
    """Return the position that `field` of a FlatBuffers `table` points to, or 0 if it is absent."""
    vtable, entry = table - struct.unpack_from("<i", buffer, table)[0], 4 + 2 * field
    present = entry < struct.unpack_from("<H", buffer, vtable)[0]
    offset = struct.unpack_from("<H", buffer, vtable + entry)[0] if present else 0
    return _read_offset(buffer, table + offset) if offset else 0


def _iter_structs(buffer: bytes, table: int, field: int, layout: str) -> Iterator[tuple[int, ...]]:
    if vector := _find_field(buffer, table, field):
        size = struct.unpack_from("<I", buffer, vector)[0] * struct.calcsize(layout)
        yield from struct.iter_unpack(layout, buffer[vector + 4 : vector + 4 + size])
