"""Parsing of a prediction request's rows into a model's column values.

A fast path converts regular rows directly, because building a table takes far longer than
predicting one row. Other rows go through the job reader, and so get a job's results and errors.
"""

import math
import re
from typing import Any

import numpy as np

from kmeansd.datasets.table import Table, is_missing
from kmeansd.preprocessing.column_matching import (
    get_default_column_names,
    match_columns,
    match_names,
)
from kmeansd.preprocessing.column_values import (
    ColumnValues,
    encode_categories,
    get_category_formats,
    read_blocks,
)
from kmeansd.preprocessing.model_input import read_for_model
from kmeansd.readers.inference.cells import is_numeric
from kmeansd.schemas.datasets import ReadOptions
from kmeansd.schemas.models import TableModel
from kmeansd.settings import Settings

_DECIMAL_PATTERN = re.compile(r"-?[0-9]{1,20}(\.[0-9]+)?")
_NUMERIC_TYPES = {int, float, type(None)}
_CATEGORY_TYPES = {str, bool, int, type(None)}


def parse_request_rows(rows: list[Any], model: TableModel, settings: Settings) -> ColumnValues:
    """Parse `rows`: objects, or arrays in `model` column order unless the first is a header."""
    header = bool(rows) and type(rows[0]) is list and all(name in rows[0] for name in model.columns)
    columns = None if header or _needs_reader(model) else _extract_columns(rows, model)
    if columns is not None and (values := _convert_columns(columns, model)) is not None:
        return values
    parsed = read_for_model(rows, ReadOptions(header=header), settings, model)
    table = Table("", parsed.description, parsed.read)
    names = match_columns(model, table.description)
    formats = get_category_formats(model)
    return next(read_blocks(table, names, model.columns, formats, len(rows)))[1]


def _needs_reader(model: TableModel) -> bool:
    """Return whether `model` has dates or a marker such as -999, which the fast path ignores."""
    fitted = model.input
    return fitted is not None and (
        any(map(is_numeric, fitted.missing_values))
        or any(name.startswith("date") for name in fitted.column_types.values())
    )


def _extract_columns(rows: list[Any], model: TableModel) -> list[list[Any]] | None:
    row_types = set(map(type, rows))
    if row_types == {dict} and all(any(name in row for row in rows) for name in model.columns):
        return [[row.get(name) for row in rows] for name in model.columns]
    if row_types == {list} and len(set(map(len, rows))) == 1:
        indices = {name: index for index, name in enumerate(get_default_column_names(len(rows[0])))}
        selected = [indices[name] for name in match_names(model, list(indices), False)]
        return [[row[index] for row in rows] for index in selected]
    return None


def _convert_columns(columns: list[list[Any]], model: TableModel) -> ColumnValues | None:
    numbers, categorical_columns, formats = [], {}, get_category_formats(model)
    has_decimal_commas = model.input is not None and model.input.decimal == ","
    for name, cells in zip(model.columns, columns, strict=True):
        cell_types = set(map(type, cells))
        takes_numbers = name not in formats or formats[name].is_numeric
        if takes_numbers and str in cell_types and (has_decimal_commas or name in formats):
            return None
        if name in formats:
            # True and 1 are equal as dictionary keys.
            if not cell_types <= _CATEGORY_TYPES or {bool, int} <= cell_types:
                return None
            if model.input and any(marker in cells for marker in model.input.missing_values):
                return None
            categorical_columns[name] = encode_categories(cells, formats[name])
        else:
            numbers.append(cells if cell_types <= _NUMERIC_TYPES else list(map(_to_float, cells)))
    matrix = np.array(numbers, np.float64).reshape(len(numbers), len(columns[0])).T.copy()
    has_nonfinite = not np.isfinite(matrix).all()
    if has_nonfinite and (model.missing == "error" or np.isinf(matrix).any()):
        return None
    return ColumnValues(matrix, categorical_columns, has_nonfinite)


def _to_float(cell: Any) -> float | None:
    """Return None if `cell` is missing, and infinity if the fast path cannot parse it."""
    if type(cell) in _NUMERIC_TYPES or (type(cell) is str and _DECIMAL_PATTERN.fullmatch(cell)):
        return None if cell is None else float(cell)
    return None if is_missing(cell) else math.inf
