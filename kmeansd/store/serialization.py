"""Conversions between Python values and Redis hash fields."""

import secrets
from datetime import UTC, datetime
from typing import Any

from kmeansd.datasets.buffers import Part

# Just under 1 MiB, the size that Redis's allocator would round up to.
_CHUNK_BYTES = 2**20 - 64
# A command blocks all other clients, and its copies are faster while they fit the CPU cache.
_MAX_BATCH_BYTES = 2**21

Fields = dict[str, Any]


def generate_id(prefix: str) -> str:
    """Return a random id that starts with `prefix`."""
    return prefix + secrets.token_hex(12)


def to_milliseconds(seconds: float) -> int:
    """Round `seconds` to whole milliseconds."""
    return round(seconds * 1000)


def decode_time(stored: bytes | None) -> datetime | None:
    """Parse `stored`, in milliseconds since the epoch."""
    return None if stored is None else datetime.fromtimestamp(int(stored) / 1000, UTC)


def encode_time(time: datetime | None) -> int | None:
    """Convert `time` to milliseconds since the epoch."""
    return None if time is None else to_milliseconds(time.timestamp())


def decode_text(stored: bytes | None) -> str | None:
    """Decode the optional field `stored` as UTF-8."""
    return None if stored is None else stored.decode()


def encode_blob(name: str, content: Part) -> Fields:
    """Split `content` into the fields `name#1`, `name#2`...; the field `name` counts them."""
    view = memoryview(content) if isinstance(content, bytes) else content
    starts = enumerate(range(0, len(content), _CHUNK_BYTES), 1)
    chunks = {f"{name}#{number}": view[start : start + _CHUNK_BYTES] for number, start in starts}
    return {name: len(chunks), **chunks}


def get_field_size(value: Any) -> int:
    """Return the length of `value` in bytes, or 0 for an integer."""
    return 0 if isinstance(value, int) else len(value)


def split_into_batches(fields: Fields) -> list[Fields]:
    """Split `fields` into at least one batch, each small enough for one write."""
    batches, batch_bytes = [Fields()], 0
    for name, value in fields.items():
        if batches[-1] and batch_bytes + get_field_size(value) > _MAX_BATCH_BYTES:
            batches.append({})
            batch_bytes = 0
        batches[-1][name] = value
        batch_bytes += get_field_size(value)
    return batches
