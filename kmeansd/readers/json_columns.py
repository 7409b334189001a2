"""Converts batches of JSON rows to columns.

A column's form (numbers, text, or one column per vector element) depends on all its values. Each
batch is converted to the form that the values so far imply, and again if a later batch changes it.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate, chain, islice
from typing import Any

import numpy as np
import orjson
import polars as pl
from numpy.typing import NDArray

from kmeansd.errors import UnreadableDataError
from kmeansd.readers.inference.cells import MIN_LONG_INTEGER, RawColumn
from kmeansd.readers.inference.header import resolve_header
from kmeansd.readers.json_batches import RowBatch
from kmeansd.readers.validation import check_shape, is_too_sparse
from kmeansd.schemas.common import JobWarning
from kmeansd.schemas.datasets import ReadOptions
from kmeansd.settings import Settings

_HEADER_SAMPLE_ROWS = 50
_NUMBER_TYPES, _NULL_TYPE = {int, float}, type(None)


class _Column:
    """The converted batches of one column, by their rows."""

    def __init__(self, row_count: int, decimal: str) -> None:
        self._row_count, self._decimal = row_count, decimal
        self._types, self._has_long_number = set[type](), False
        self._numbers: NDArray[np.float64] | None = None
        # A batch's strings, or None if it is in `_numbers`.
        self.parts: dict[range, pl.Series | None] = {}

    @property
    def _is_numeric(self) -> bool:
        # Long integers are ids, whose digits a float64 would round.
        is_exact = float in self._types or not self._has_long_number
        return bool(self._types) and self._types <= _NUMBER_TYPES and is_exact

    def add(self, rows: range, values: Sequence[Any], types: set[type]) -> None:
        """Convert the `values` of `rows`, whose non-null ones have `types`."""
        was_numeric = self._is_numeric
        self._types |= types
        if self._types <= _NUMBER_TYPES:
            numbers = np.array(values, np.float64)
            if types == {int}:
                self._has_long_number |= bool(np.nanmax(np.abs(numbers)) >= MIN_LONG_INTEGER)
        if self._is_numeric != was_numeric:
            self.parts.clear()
            self._numbers = np.empty(self._row_count) if self._is_numeric else None
        if self._numbers is None:
            self.parts[rows] = _to_strings(values, types, self._decimal)
        else:
            self._numbers[rows.start : rows.stop], self.parts[rows] = numbers, None

    def build(self, batch_rows: list[range]) -> RawColumn:
        """Return the column, with missing values for those of `batch_rows` that were not added."""
        if self._numbers is None:
            parts = ((rows, self.parts.get(rows)) for rows in batch_rows)
            nulls = pl.Series(dtype=pl.String).clear
            return pl.concat([nulls(len(rows)) if part is None else part for rows, part in parts])
        for rows in batch_rows:
            if rows not in self.parts:
                self._numbers[rows.start : rows.stop] = np.nan
        return self._numbers


class _Field:
    """The values of one key or index. Equal-length numeric arrays (embeddings) are expanded."""

    def __init__(self, row_count: int, decimal: str, settings: Settings) -> None:
        self._row_count, self._decimal, self._settings = row_count, decimal, settings
        self._lengths, self._array_counts = set[int](), dict[range, int]()
        self.vector_length, self.columns = 0, [_Column(row_count, decimal)]

    def add(self, rows: range, values: Sequence[Any], seen_count: int, may_expand: bool) -> None:
        """Convert the `values` of `rows`, once `seen_count` rows of the table have been read."""
        if not (types := _get_types(values)):
            return
        arrays = [value for value in values if value is not None] if types == {list} else []
        is_vector = may_expand and arrays and _get_types(chain(*arrays)) <= _NUMBER_TYPES
        self._lengths |= set(map(len, arrays)) if is_vector else {0}
        self._array_counts[rows] = len(arrays)
        self.update_form(seen_count)
        if not self.vector_length:
            self.columns[0].add(rows, values, types)
            return
        nulls = [None] * self.vector_length
        elements = zip(*(value or nulls for value in values), strict=True)
        for column, element_values in zip(self.columns, elements, strict=True):
            column.add(rows, element_values, _get_types(element_values))

    def update_form(self, seen_count: int) -> None:
        """Expand the field if at least half of `seen_count` rows have a vector."""
        length = next(iter(self._lengths)) if len(self._lengths) == 1 else 0
        length = length if length and 2 * sum(self._array_counts.values()) >= seen_count else 0
        if length != self.vector_length:
            check_shape(self._row_count, length or 1, self._settings)
            self.vector_length = length
            self.columns = [_Column(self._row_count, self._decimal) for _ in range(length or 1)]

    def is_pending(self, rows: range) -> bool:
        """Return whether `rows` have values that are not converted to the field's present form."""
        return rows in self._array_counts and any(rows not in c.parts for c in self.columns)


def read_columns(
    batches: list[RowBatch], options: ReadOptions, settings: Settings, warnings: list[JobWarning]
) -> tuple[list[str] | None, list[RawColumn]]:
    """Return the header and columns of `batches`, read with `options` and `settings`.

    Appends to `warnings` if the header is a guess.
    """
    batches = _drop_leading_rows(batches, options.skip_rows or 0)
    all_rows = chain.from_iterable(batch.load() for batch in batches)
    head = list(islice(all_rows, _HEADER_SAMPLE_ROWS))
    first_row = head[0] if head else None
    _check_rows(head, first_row, 1)
    header = _find_header(head, options, warnings) if isinstance(first_row, list) else None
    batches = _drop_leading_rows(batches, has_header := header is not None)
    offsets = list(accumulate((batch.row_count for batch in batches), initial=0))
    batch_rows, row_count = list(map(range, offsets, offsets[1:])), offsets[-1]
    check_shape(row_count, len(first_row) if isinstance(first_row, list) else 1, settings)

    fields, value_count = dict[Any, _Field](), 0
    has_objects, decimal = isinstance(first_row, dict), options.decimal or "."
    for rows, batch in zip(batch_rows, batches, strict=True):
        _check_rows(loaded := batch.load(), first_row, rows.start + has_header + 1)
        loaded, keys = _normalize_rows(loaded)
        key_count = len(fields.keys() | keys)
        if has_objects and key_count:
            check_shape(row_count, key_count, settings)
            _check_density(rows.stop, key_count, value_count := value_count + sum(map(len, loaded)))
        for key in keys:
            if key not in fields:
                fields[key] = _Field(row_count, decimal, settings)
            fields[key].add(rows, _get_values(loaded, key), rows.stop, has_objects)
    for field in fields.values():
        field.update_form(row_count)
    check_shape(row_count, sum(len(field.columns) for field in fields.values()), settings)

    while pending := [
        (rows, batch, keys)
        for rows, batch in zip(batch_rows, batches, strict=True)
        if (keys := [key for key, field in fields.items() if field.is_pending(rows)])
    ]:
        for rows, batch, keys in pending:
            loaded, _ = _normalize_rows(batch.load())
            for key in keys:
                fields[key].add(rows, _get_values(loaded, key), row_count, has_objects)
    columns = [column.build(batch_rows) for field in fields.values() for column in field.columns]
    return list(_iter_names(fields)) if has_objects else header, columns


def _drop_leading_rows(batches: list[RowBatch], count: int) -> list[RowBatch]:
    for index, batch in enumerate(batches):
        if count < batch.row_count:
            first = RowBatch(batch.row_count - count, partial(_load_from, batch, count))
            return [first if count else batch, *(b for b in batches[index + 1 :] if b.row_count)]
        count -= batch.row_count
    return []


def _load_from(batch: RowBatch, start: int) -> list[Any]:
    return batch.load()[start:]


def _check_rows(rows: list[Any], first_row: Any, first_number: int) -> None:
    """Raise unless `rows`, numbered from `first_number`, have the form and width of `first_row`."""
    forms = {
        row_type: row_type if row_type in (dict, list) else None
        for row_type in set(map(type, [first_row, *rows]))
    }
    if len(set(forms.values())) > 1:
        index = next(i for i, row in enumerate(rows) if forms[type(row)] != forms[type(first_row)])
        raise UnreadableDataError(
            f"Row {first_number + index} has another form than row 1. Write all rows as arrays or "
            "as objects."
        )
    if isinstance(first_row, list) and set(map(len, rows)) != {len(first_row)}:
        index = next(i for i, row in enumerate(rows) if len(row) != len(first_row))
        raise UnreadableDataError(
            f"The rows are ragged: row {first_number + index} has {len(rows[index])} values, but "
            f"row 1 has {len(first_row)}. Give every row the same number, with null for a missing "
            "value."
        )


def _check_density(row_count: int, key_count: int, value_count: int) -> None:
    if is_too_sparse(row_count * key_count, value_count):
        raise UnreadableDataError(
            f"The {row_count:,} rows have {key_count:,} different keys, and share few of them. "
            "Give every row the same keys."
        )


def _find_header(
    head: list[list[Any]], options: ReadOptions, warnings: list[JobWarning]
) -> list[str] | None:
    has_header = options.header
    if str in map(type, head[0]):
        texts = [[_to_text(value) or "" for value in row] for row in head]
        has_header, header_warnings = resolve_header(texts[0], texts[1:], has_header)
        warnings += header_warnings
    return [_to_text(name) or "" for name in head[0]] if has_header else None


def _normalize_rows(rows: list[Any]) -> tuple[list[Any], list[Any]]:
    """Return `rows` with nested objects flattened, and their keys: names, indices, or None."""
    if not isinstance(rows[0], dict):
        return rows, list(range(len(rows[0]))) if isinstance(rows[0], list) else [None]
    if dict in set(map(type, chain.from_iterable(map(dict.values, rows)))):
        rows = [dict(_flatten_object(row, "")) for row in rows]
    return rows, list(dict.fromkeys(chain.from_iterable(rows)))


def _flatten_object(row: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in row.items():
        if isinstance(value, dict):
            yield from _flatten_object(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _get_values(rows: list[Any], key: str | int | None) -> list[Any]:
    if isinstance(key, str):
        return [row.get(key) for row in rows]
    return rows if key is None else [row[key] for row in rows]


def _iter_names(fields: dict[str, _Field]) -> Iterator[str]:
    for name, field in fields.items():
        yield from [f"{name}.{number + 1}" for number in range(field.vector_length)] or [name]


def _get_types(values: Iterable[Any]) -> set[type]:
    return set(map(type, values)) - {_NULL_TYPE}


def _to_strings(values: Sequence[Any], types: set[type], decimal: str) -> pl.Series:
    if float in types:
        values = [
            _format_float(value, decimal) if type(value) is float else value for value in values
        ]
    return pl.Series(values if types == {str} else list(map(_to_text, values)), dtype=pl.String)


def _format_float(number: float, decimal: str) -> str:
    """Format `number` for a column of strings, which may turn out to have decimal commas."""
    whole, _, fraction = (text := orjson.dumps(number).decode()).partition(".")
    # 1.125 would then be read as 1125.
    if len(fraction) == 3 and fraction.isdigit():
        return f"{whole}{fraction}e-3"
    return text.replace(".", decimal)


def _to_text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else orjson.dumps(value).decode()
