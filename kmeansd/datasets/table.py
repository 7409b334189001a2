"""A stored table: a description and named binary parts.

`numbers:float64` or `numbers:float32` contains every column that is a `number` or `has_numbers`,
row-major and little-endian, with NaN for a missing value. `text:N` contains column N as a JSON
array, for non-numeric columns and for numeric columns whose raw text may be needed as an id.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from kmeansd.datasets.buffers import ParsedDataset, PartReader
from kmeansd.errors import UnusableColumnError, quote
from kmeansd.schemas.datasets import TableDescription

# Above this, JSON readers round integers.
_EXACT_INTEGER_LIMIT = 2**53
_INTEGER_ARRAY_PATTERN = re.compile(rb'\[(?:(?:"(?:0|-?[1-9][0-9]{0,14})"|null)[,\]])*+')
MISSING_MARKERS = ["", "na", "n/a", "#n/a", "<na>", "null", "nan"]


def is_missing(value: object) -> bool:
    """Return whether `value` is None or one of `MISSING_MARKERS`, ignoring case and padding."""
    return value is None or (isinstance(value, str) and value.strip().lower() in MISSING_MARKERS)


def get_numbers_part_name(dtype: Any) -> str:
    """Return the name of the part that stores the numeric columns as `dtype`."""
    return f"numbers:{np.dtype(dtype).name}"


@dataclass(frozen=True)
class Table:
    id: str
    description: TableDescription
    read: PartReader

    def read_numbers(self, names: Sequence[str]) -> NDArray[np.float64]:
        """Return the `number` columns in `names` as a new matrix."""
        matrix = np.empty((self.description.rows, len(names)))
        for start, block in self._iter_column_blocks(names, self.description.rows):
            matrix[start : start + len(block)] = block
        return matrix

    def iter_number_blocks(
        self, names: Sequence[str], max_rows: int
    ) -> Iterator[tuple[int, NDArray[np.float64]]]:
        """Yield (row offset, block of up to `max_rows` rows) for the columns in `names`.

        A column of only missing values is not typed `number`, so any other type is read as NaN.
        """
        numeric = [index for index, name in enumerate(names) if name in self._numeric_indices]
        for start, block in self._iter_column_blocks([names[index] for index in numeric], max_rows):
            if len(numeric) == len(names):
                yield start, block.astype(np.float64, order="C")
            else:
                padded = np.full((len(block), len(names)), np.nan)
                padded[:, numeric] = block
                yield start, padded

    def read_cells(self, name: str) -> list[Any]:
        """Return the values of column `name`, as raw text if that was stored."""
        raw_text = self.read_text_part(name)
        return orjson.loads(raw_text) if raw_text else self._read_numeric_cells(name)

    def read_ids(self, name: str) -> list[Any]:
        """Return the values of column `name`: integers if all are integers, otherwise raw text."""
        raw_text = self.read_text_part(name)
        if not raw_text:
            return self._read_numeric_cells(name)
        all_integers = _INTEGER_ARRAY_PATTERN.fullmatch(raw_text)
        values: list[Any] = orjson.loads(raw_text.replace(b'"', b"") if all_integers else raw_text)
        return values

    def read_text_part(self, name: str) -> bytes:
        """Return the text of column `name` as a JSON array, or no bytes if none is stored."""
        index = [column.name for column in self.description.columns].index(name)
        return b"".join(self.read(f"text:{index}"))

    def _read_numeric_cells(self, name: str) -> list[Any]:
        values = self.read_numbers([name])[:, 0]
        if np.any(np.abs(values) >= _EXACT_INTEGER_LIMIT):
            raise UnusableColumnError(
                f"The ids in {quote(name)} have too many digits for a float64. Send them as text."
            )
        all_integers = np.all(np.isnan(values) | (values % 1 == 0))
        convert = int if all_integers else lambda value: repr(value).removesuffix(".0")
        return [None if math.isnan(value) else convert(value) for value in values.tolist()]

    def _iter_column_blocks(
        self, names: Sequence[str], max_rows: int
    ) -> Iterator[tuple[int, NDArray[Any]]]:
        indices = [self._numeric_indices[name] for name in names]
        selection = slice(None) if indices == list(range(len(self._numeric_indices))) else indices
        start = 0
        for chunk in (
            self._iter_stored_chunks() if names else [np.empty((self.description.rows, 0))]
        ):
            for offset in range(0, len(chunk), max_rows):
                yield start + offset, chunk[offset : offset + max_rows, selection]
            start += len(chunk)

    def _iter_stored_chunks(self) -> Iterator[NDArray[Any]]:
        column_count, has_part = len(self._numeric_indices), False
        for dtype in (np.dtype("<f8"), np.dtype("<f4")):
            buffer = b""
            for chunk in self.read(get_numbers_part_name(dtype)):
                buffer, has_part = buffer + chunk, True
                row_count = len(buffer) // (column_count * dtype.itemsize)
                values = np.frombuffer(buffer, dtype, row_count * column_count)
                yield values.reshape(row_count, column_count)
                buffer = buffer[values.nbytes :]
            if has_part:
                return

    @cached_property
    def _numeric_indices(self) -> dict[str, int]:
        columns = self.description.columns
        names = (column.name for column in columns if column.type == "number" or column.has_numbers)
        return {name: index for index, name in enumerate(names)}


ParsedTable = ParsedDataset[TableDescription]
