"""Reads of blobs, the values that are stored in chunks, in bounded memory."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

from kmeansd.errors import NotFoundError

_DELETED = "The object was deleted while it was being read."


class ByteStream(NamedTuple):
    """Content of a known size."""

    size: int
    chunks: Iterable[bytes]  # a list if all are in memory; otherwise an iterator that reads Redis

    @staticmethod
    def from_bytes(content: bytes) -> "ByteStream":
        """Return the stream of `content`."""
        return ByteStream(len(content), [content] if content else [])

    @property
    def is_buffered(self) -> bool:
        return isinstance(self.chunks, list)

    def read(self) -> bytes:
        """Return the whole content."""
        return b"".join(self.chunks)


def concatenate_streams(*streams: ByteStream) -> ByteStream:
    """Return the content of all `streams`, which is buffered if each of them is."""
    chunks = chain.from_iterable(stream.chunks for stream in streams)
    is_buffered = all(stream.is_buffered for stream in streams)
    return ByteStream(sum(s.size for s in streams), list(chunks) if is_buffered else chunks)


def open_blob(client: Any, key: str, name: str, chunks_per_read: int = 1) -> ByteStream:
    """Open the blob `name` in the hash `key` of the Redis `client`. An absent blob is empty."""
    exists, stored_count, first_chunk = client.hmget(key, "order", name, f"{name}#1")
    if not exists:
        raise NotFoundError(_DELETED)
    if (count := int(stored_count or 0)) <= 1:
        return ByteStream.from_bytes(first_chunk if count else b"")
    fields = [f"{name}#{number}" for number in range(2, count + 1)]
    # All chunks but the last have the same size.
    size = (count - 1) * len(first_chunk) + client.hstrlen(key, fields[-1])
    return ByteStream(
        size, chain([first_chunk], _read_chunks(client, key, fields, chunks_per_read))
    )


def _read_chunks(client: Any, key: str, fields: list[str], chunks_per_read: int) -> Iterator[bytes]:
    for start in range(0, len(fields), chunks_per_read):
        for chunk in client.hmget(key, fields[start : start + chunks_per_read]):
            if chunk is None:
                raise NotFoundError(_DELETED)
            yield chunk
