"""Conversion of Arrow column types to numeric arrays and string series."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from kmeansd.errors import quote_names
from kmeansd.readers.arrow.periods import convert_period
from kmeansd.readers.inference.cells import MIN_LONG_INTEGER, RawColumn, select_text_columns
from kmeansd.readers.validation import NUMBER_BYTES, check_decompressed_size, check_shape
from kmeansd.schemas.common import JobWarning
from kmeansd.settings import Settings

# No writer gives a number a leading zero.
_CODE = "^0[0-9]+$"
_UUID_GROUPS = "^(.{8})(.{4})(.{4})(.{4})"


def convert_columns(
    fields: list[tuple[str, Any]], settings: Settings, warnings: list[JobWarning]
) -> tuple[list[str], list[RawColumn], list[int]]:
    """Return the names and values of the flattened `fields`, and the indices of declared text.

    Skipped columns are added to `warnings`.
    """
    text_indices = []
    names, columns, skipped = list[str](), list[RawColumn](), list[str]()
    row_count, size = len(fields[0][1]), 0
    for name, leaf in (leaf for field in fields for leaf in _iter_leaf_columns(*field, settings)):
        if leaf is None:
            skipped.append(name)
            continue
        check_shape(row_count, len(columns) + 1, settings)
        values = leaf if isinstance(leaf, np.ndarray) else _to_series(leaf)
        size += row_count * NUMBER_BYTES
        if isinstance(values, pl.Series):
            # Rows may reference one long string, which is copied only on serialization.
            if values.dtype in (pl.String, pl.Binary):
                size += int(values.cast(pl.Binary).bin.size().cast(pl.Int64).sum())
            check_decompressed_size(size, settings)
            if _is_text(leaf.type):
                text_indices.append(len(columns))
            values = _to_raw_column(values, leaf.type)
        names.append(name)
        columns.append(values)
    check_shape(row_count, len(columns), settings)
    if skipped:
        detail = f"Columns of lists or maps were skipped: {quote_names(skipped)}."
        warnings.append(JobWarning(code="columns_skipped", detail=detail))
    # A file without numeric columns comes from a writer that stores every value as a string.
    if len(texts := select_text_columns(columns)) == len(columns):
        text_indices = [index for index in text_indices if texts[index].str.contains(_CODE).any()]
    return names, columns, text_indices


def _is_text(dtype: Any) -> bool:
    return types.is_dictionary(dtype) or dtype in (pa.string(), pa.large_string(), pa.string_view())


def _iter_leaf_columns(name: str, column: Any, settings: Settings) -> Iterator[tuple[str, Any]]:
    """Yield each struct field and vector element as a column, and `None` for other nested types."""
    dtype = column.type
    if isinstance(dtype, pa.BaseExtensionType) and dtype != pa.uuid():
        storage = pa.chunked_array([chunk.storage for chunk in column.chunks], dtype.storage_type)
        yield from _iter_leaf_columns(name, storage, settings)
    elif types.is_struct(dtype):
        for field, child in zip(dtype, column.flatten(), strict=True):
            yield from _iter_leaf_columns(
                f"{name}.{field.name}", convert_period(field, child), settings
            )
    elif (matrix := _to_matrix(column, settings)) is not None:
        yield from ((f"{name}.{index}", elements) for index, elements in enumerate(matrix.T, 1))
    else:
        nested = types.is_nested(dtype.value_type if types.is_dictionary(dtype) else dtype)
        yield name, None if nested else column


def _to_matrix(column: Any, settings: Settings) -> Any:
    """Return a `column` of equal-length numeric lists (embeddings) as a matrix, or else `None`."""
    dtype = column.type
    is_list = types.is_list(dtype) or types.is_large_list(dtype) or types.is_fixed_size_list(dtype)
    type_checks = (types.is_floating, types.is_integer, types.is_decimal)
    if not is_list or not any(is_type(dtype.value_type) for is_type in type_checks):
        return None
    lengths = pc.unique(pc.list_value_length(column)).drop_null().to_pylist()
    if len(lengths) != 1 or lengths == [0] or 2 * column.null_count > len(column):
        return None
    check_shape(len(column), lengths[0], settings)
    flat = pc.list_flatten(column)
    series = (
        _convert_decimals(flat).cast(pl.Float64) if types.is_decimal(flat.type) else pl.Series(flat)
    )
    elements = series.to_numpy().reshape(-1, lengths[0])
    matrix = np.full((len(column), lengths[0]), np.nan, np.result_type(elements, np.float32))
    matrix[pl.Series(column.is_valid()).to_numpy()] = elements
    return matrix


def _to_series(column: Any) -> pl.Series:
    dtype = column.type
    if types.is_dictionary(dtype):
        combined = column.combine_chunks()
        return _to_series(pa.chunked_array([combined.dictionary])).gather(
            pl.Series(combined.indices)
        )
    if types.is_timestamp(dtype):
        # Convert to UTC, because the file's time zone may be unknown on this host.
        column = column.cast(pa.timestamp(dtype.unit))
    elif types.is_decimal(dtype):
        return _convert_decimals(column)
    elif dtype == pa.uuid():
        column = column.cast(dtype.storage_type)
    return pl.Series(column)


def _convert_decimals(column: Any) -> pl.Series:
    """Return the decimal `column` as floats, or as digits if it holds integers that would round."""
    # The cast through text is correctly rounded, unlike the direct one.
    text = pl.Series(column.cast(pa.large_string()))
    numbers = text.cast(pl.Float64)
    has_long_integers = column.type.scale == 0 and (numbers.abs() >= MIN_LONG_INTEGER).any()
    return text if has_long_integers else numbers


def _to_raw_column(values: pl.Series, dtype: Any) -> RawColumn:
    if values.dtype == pl.Duration:
        return values.dt.total_seconds(fractional=True).to_numpy()
    if values.dtype.is_numeric() and values.count():
        numbers = values if values.dtype == pl.Float32 else values.cast(pl.Float64)
        if values.dtype.is_float() or not (numbers.abs() >= MIN_LONG_INTEGER).any():
            return numbers.to_numpy()
    if dtype == pa.uuid():
        return values.bin.encode("hex").str.replace(_UUID_GROUPS, "$1-$2-$3-$4-")
    if values.dtype == pl.Datetime and (values.dt.truncate("1d") == values).all():
        values = values.dt.date()
    if values.dtype == pl.Datetime:
        return values.dt.to_string("%Y-%m-%d %H:%M:%S%.f")
    try:
        return values.cast(pl.String)
    except pl.exceptions.PolarsError:
        return values.bin.encode("hex")
