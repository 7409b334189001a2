"""A stored table's columns as typed frames, for the files that repeat the input."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from kmeansd.datasets.table import Table
from kmeansd.schemas.datasets import Column

_BLOCK_CELLS, _MIN_BLOCK_ROWS = 2**21, 1024
_EXACT_INTEGER_LIMIT = 2**53
# Digits that a float64 does not preserve: leading zeros, a phone number, or a long integer.
_CODE_PATTERN = r"^(0\d|\+\d{7}|-?\d{16,}$)"
_DATETIME_FORMATS = ("%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%d %H:%M:%S%.f%#z")


def iter_input_blocks(
    table: Table, columns: Sequence[Column], parse_dates: bool = False
) -> Iterator[tuple[int, list[pl.Series]]]:
    """Yield (row offset, one series for each of `columns`) for consecutive blocks of `table`.

    Dates are text as it was written, unless `parse_dates` is true and all are in ISO 8601.
    """
    max_rows = max(_MIN_BLOCK_ROWS, _BLOCK_CELLS // len(columns))
    from_text = {column.name: _read_from_text(table, column, parse_dates) for column in columns}
    numeric_names = [name for name, series in from_text.items() if series is None]
    is_integer = np.ones(len(numeric_names), bool)
    for _, block in table.iter_number_blocks(numeric_names, max_rows):
        is_whole = (block == np.floor(block)) & (np.abs(block) < _EXACT_INTEGER_LIMIT)
        if not (is_integer := is_integer & (is_whole | np.isnan(block)).all(axis=0)).any():
            break
    for start, block in table.iter_number_blocks(numeric_names, max_rows):
        numbers = (
            pl.Series(name, values, nan_to_null=True).cast(pl.Int64 if integer else pl.Float64)
            for name, values, integer in zip(numeric_names, block.T, is_integer, strict=True)
        )
        yield (
            start,
            [
                next(numbers) if series is None else series.slice(start, len(block))
                for series in from_text.values()
            ],
        )


def _read_from_text(table: Table, column: Column, parse_dates: bool) -> pl.Series | None:
    """Return `column` from its stored text, or None if its stored numbers represent it."""
    if not (text_part := table.read_text_part(column.name)):
        return None
    text = pl.Series([text_part]).cast(pl.String).str.json_decode(pl.List(pl.String))[0]
    assert isinstance(text, pl.Series)
    text = text.alias(column.name)
    if column.type == "number":
        if not _is_code_column(table, column, text):
            return None
        integers = text.cast(pl.Int64, strict=False)
        return integers if integers.cast(pl.String).equals(text) else text
    if column.type == "boolean" and text.drop_nulls().is_in(["true", "false"]).all():
        return text == "true"
    return _parse_iso_dates(text) if column.type == "datetime" and parse_dates else text


def _is_code_column(table: Table, column: Column, text: pl.Series) -> bool:
    """Return whether the `text` of the numeric `column` has information that its numbers lack."""
    if column.stray or column.id_like or text.str.contains(_CODE_PATTERN).any():
        return True
    if column.name != table.description.columns[0].name:
        return False
    # A first column may hold codes such as 1.1 and 1.10, which are equal as numbers.
    numbers = pl.Series(table.read_numbers([column.name])[:, 0], nan_to_null=True)
    return text.n_unique() > numbers.n_unique()


def _parse_iso_dates(text: pl.Series) -> pl.Series:
    present = text.drop_nulls()
    if present.str.contains(r"^\d{4}-\d\d-\d\d$").all():
        candidates = iter([text.str.to_date("%Y-%m-%d", strict=False)])
    elif present.str.contains(r"^\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d{1,6})?([Z+-]|$)").all():
        normalized = text.str.replace("T", " ", literal=True)
        candidates = (normalized.str.to_datetime(item, strict=False) for item in _DATETIME_FORMATS)
    else:
        return text
    return next((dates for dates in candidates if dates.count() == len(present)), text)
