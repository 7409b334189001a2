"""The raw values of a fit's or a model's columns, before imputation and scaling."""

import math
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kmeansd.datasets.table import Table, is_missing
from kmeansd.schemas.datasets import Column
from kmeansd.schemas.models import TableModel

Floats = NDArray[np.float64]
RowIndices = NDArray[np.int64]
Category = str | None  # None for a missing value

_EXACT_INTEGER_LIMIT = 2**53


class CategoryFormat(NamedTuple):
    """How the cells of a column become categories."""

    is_numeric: bool  # 2, "2.0" and "2,0" are one category
    value_markers: Collection[Category] | None  # those, such as NA, that are values; None: all

    @classmethod
    def from_column(cls, column: Column) -> "CategoryFormat":
        """Return the format that a fit uses for `column`."""
        return cls(column.type == "number", None if column.markers_are_values else ())


def get_category_formats(model: TableModel) -> dict[str, CategoryFormat]:
    """Return the format of each categorical column of `model`.

    The model decides whether NA is a value, so that a row's label is independent of other rows.
    """
    types = model.input.column_types if model.input else {}
    return {
        name: CategoryFormat(types.get(name) == "number", categories)
        for name, categories in model.categories.items()
    }


_TILE_ROWS, _TILE_COLUMNS = 2048, 16


class CategoricalColumn(NamedTuple):
    codes: NDArray[np.int32]  # each row's index into `categories`
    categories: list[Category]


class ColumnValues(NamedTuple):
    numbers: Floats  # (rows, numeric columns), NaN if missing; the consumer may overwrite it
    categorical_columns: dict[str, CategoricalColumn]  # the other columns, in order
    may_have_missing: bool  # False guarantees that `numbers` contains no NaN

    def take(self, rows: RowIndices | slice) -> "ColumnValues":
        """Return the values of `rows`: views for a slice, copies for indices."""
        categorical_columns = {
            name: column._replace(codes=column.codes[rows])
            for name, column in self.categorical_columns.items()
        }
        # `take` gathers rows faster than fancy indexing does.
        numbers = self.numbers[rows] if isinstance(rows, slice) else self.numbers.take(rows, axis=0)
        return ColumnValues(numbers, categorical_columns, self.may_have_missing)


def iter_columns(numbers: Floats) -> Iterator[Floats]:
    """Yield contiguous copies of the columns of `numbers`, tiled to stay in the CPU cache."""
    for first_column in range(0, numbers.shape[1], _TILE_COLUMNS):
        strided = numbers[:, first_column : first_column + _TILE_COLUMNS].T
        columns = np.empty(strided.shape)
        for start in range(0, len(numbers), _TILE_ROWS):
            rows = slice(start, start + _TILE_ROWS)
            columns[:, rows] = strided[:, rows]
        yield from columns


def normalize_category(
    value: str | float | None, value_markers: Collection[Category] | None = None
) -> Category:
    """Return `value` stripped and NFC-normalized, with booleans in lowercase; None if missing.

    A missing value marker is a value if it is in `value_markers`, or if that is None.
    """
    text = "" if value is None else unicodedata.normalize("NFC", str(value).strip())
    if not text or (value_markers is not None and is_missing(text) and text not in value_markers):
        return None
    return text.lower() if text.lower() in ("true", "false") else text


def encode_categories(cells: Sequence[Any], category_format: CategoryFormat) -> CategoricalColumn:
    """Dictionary-encode `cells` by `category_format`, in order of first occurrence."""
    indices: dict[Category, int] = {}
    code_by_cell = {}
    for cell in dict.fromkeys(cells):
        value = _format_number(cell) if category_format.is_numeric else cell
        category = normalize_category(value, category_format.value_markers)
        code_by_cell[cell] = indices.setdefault(category, len(indices))
    codes = np.fromiter(map(code_by_cell.__getitem__, cells), np.int32, len(cells))
    return CategoricalColumn(codes, list(indices))


def read_values(table: Table, columns: Sequence[str], categorical: Collection[str]) -> ColumnValues:
    """Read `columns` from `table`, encoding those in `categorical` as categories."""
    formats = {
        column.name: CategoryFormat.from_column(column)
        for column in table.description.columns
        if column.name in categorical
    }
    numeric_names, values = _read_categorical(table, columns, columns, formats)
    return values._replace(numbers=table.read_numbers(numeric_names))


def read_blocks(
    table: Table,
    names: Sequence[str],
    columns: Sequence[str],
    formats: Mapping[str, CategoryFormat],
    max_rows: int,
) -> Iterator[tuple[int, ColumnValues]]:
    """Yield (row offset, up to `max_rows` rows) of `columns`, which `table` has under `names`.

    `formats` has an entry for each categorical column.
    """
    numeric_names, values = _read_categorical(table, names, columns, formats)
    for start, block in table.iter_number_blocks(numeric_names, max_rows):
        yield start, values.take(slice(start, start + len(block)))._replace(numbers=block)


def _read_categorical(
    table: Table,
    names: Sequence[str],
    columns: Sequence[str],
    formats: Mapping[str, CategoryFormat],
) -> tuple[list[str], ColumnValues]:
    """Return the names of the numeric columns, and the values with `numbers` left empty."""
    by_name = {column.name: column for column in table.description.columns}
    numeric_names, encoded = [], {}
    for name, column in zip(names, columns, strict=True):
        if column not in formats:
            numeric_names.append(name)
        elif formats[column].is_numeric and by_name[name].type == "number":
            encoded[column] = encode_categories(_read_numeric_cells(table, name), formats[column])
        else:
            encoded[column] = encode_categories(table.read_cells(name), formats[column])
    numbers = np.empty((table.description.rows, 0))
    may_have_missing = any(by_name[name].missing for name in numeric_names)
    return numeric_names, ColumnValues(numbers, encoded, may_have_missing)


def _read_numeric_cells(table: Table, name: str) -> list[Any]:
    """Return the numbers of column `name`, and the raw text of cells such as `3+`."""
    numbers = table.read_numbers([name])[:, 0]
    cells: list[Any] = numbers.tolist()
    if len(inexact_rows := np.flatnonzero(~(np.abs(numbers) < _EXACT_INTEGER_LIMIT))):
        raw_cells = table.read_cells(name)
        for row in inexact_rows.tolist():
            cells[row] = raw_cells[row]
    return cells


def _format_number(cell: Any) -> Any:
    """Return the shortest text of the numeric `cell`, or any other `cell` unchanged."""
    try:
        number = math.nan if isinstance(cell, bool) else float(cell)
    except (TypeError, ValueError, OverflowError):
        return cell
    return repr(number + 0.0).removesuffix(".0") if abs(number) < _EXACT_INTEGER_LIMIT else cell
