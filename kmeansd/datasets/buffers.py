"""In-memory datasets: a parsed file's description, and the named binary parts to store."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

_BLOCK_ROWS = 2048


@dataclass(frozen=True)
class InterleavedColumns:
    """The row-major bytes of `columns`, materialized slice by slice as they are stored.

    A full matrix would be another copy of the table, with a page fault on each first access.
    """

    columns: list[NDArray[Any]]
    dtype: np.dtype[Any]
    byte_range: range

    def __len__(self) -> int:
        return len(self.byte_range)

    def __getitem__(self, byte_slice: slice) -> "InterleavedColumns":
        return replace(self, byte_range=self.byte_range[byte_slice])

    def __bytes__(self) -> bytes:
        row_bytes = len(self.columns) * self.dtype.itemsize
        first_row, offset = divmod(self.byte_range.start, row_bytes)
        row_count = -(-self.byte_range.stop // row_bytes) - first_row
        matrix = np.empty((row_count, len(self.columns)), self.dtype)
        # A block stays in the cache during the strided writes of all columns.
        for start in range(0, len(matrix), _BLOCK_ROWS):
            block = matrix[start : start + _BLOCK_ROWS]
            rows = slice(first_row + start, first_row + start + len(block))
            for index, column in enumerate(self.columns):
                block[:, index] = column[rows]
        return matrix.reshape(-1).view(np.uint8)[offset : offset + len(self)].tobytes()


def interleave(columns: list[NDArray[Any]]) -> InterleavedColumns:
    """Interleave `columns`, as float32 if that is lossless, which halves the time to store them."""
    with np.errstate(over="ignore"):
        use_float32 = len(columns[0]) > _BLOCK_ROWS and all(
            np.array_equal(values, values.astype(np.float32), equal_nan=True)
            for rows in (slice(_BLOCK_ROWS), slice(None))
            for values in (column[rows] for column in columns if column.dtype != np.float32)
        )
    dtype = np.dtype("<f4" if use_float32 else "<f8")
    byte_count = len(columns[0]) * len(columns) * dtype.itemsize
    return InterleavedColumns(columns, dtype, range(byte_count))


Part = bytes | memoryview | InterleavedColumns
DescriptionT = TypeVar("DescriptionT", covariant=True)
# Maps a part name to its bytes, in chunks of any size. An absent part has no chunks.
PartReader = Callable[[str], Iterable[bytes]]


class ParsedDataset(NamedTuple, Generic[DescriptionT]):
    description: DescriptionT
    parts: dict[str, Part]

    def read(self, part: str) -> list[bytes]:
        """Return the chunks of the part named `part`, as a `PartReader` does."""
        return [bytes(self.parts[part])] if part in self.parts else []
