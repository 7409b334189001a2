"""Serializes pandas and Polars data frames, preserving column names, types and missing values.

Frames are sent as Arrow IPC, written by Polars because pandas would require pyarrow.
"""

import io
import re
from collections import Counter
from typing import Any

import numpy as np
import polars as pl

from kmeansd.errors import InvalidRequestError, quote_names

_ID_SUFFIX = re.compile(r"(?i:(^|[\W_])id)$|[a-z]I[dD]$")


def to_arrow_ipc(frame: Any) -> bytes:
    """Return `frame`, a data frame or series, as an Arrow IPC file."""
    file = io.BytesIO()
    _to_polars(frame if _has_columns(frame) else frame.to_frame()).write_ipc(file)
    return file.getvalue()


def to_json_values(frame: Any) -> list[Any]:
    """Return the rows of `frame` as dicts, or the values of a series, in JSON-compatible types."""
    if _has_columns(frame):
        return _cast_for_json(_to_polars(frame)).to_dicts()
    series = frame if isinstance(frame, pl.Series) else _to_series(frame)
    return _cast_for_json(series.to_frame()).to_series().to_list()


def _has_columns(frame: Any) -> bool:
    return len(frame.shape) == 2


def _cast_for_json(table: pl.DataFrame) -> pl.DataFrame:
    # The service reads an Arrow duration as seconds too.
    seconds = pl.selectors.duration().dt.total_seconds(fractional=True)
    return table.with_columns(seconds).cast({pl.selectors.decimal(): pl.Float64})


def _to_polars(frame: Any) -> pl.DataFrame:
    if isinstance(frame, pl.DataFrame):
        return frame
    names = [str(name) for name in frame.columns.to_flat_index()]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InvalidRequestError(f"The frame repeats {quote_names(repeated)}. Rename the columns.")
    columns = dict(zip(names, (_to_series(values) for _, values in frame.items()), strict=True))
    return pl.DataFrame(_convert_index(frame.index, names) | columns)


def _convert_index(index: Any, column_names: list[str]) -> dict[str, pl.Series]:
    """Return the levels of `index` as id candidates that are not selected as features."""
    if index.names == [None]:
        is_positional = not index.is_unique or np.array_equal(index, np.arange(len(index)))
        return {} if is_positional or "index" in column_names else {"index": _to_series(index)}
    levels = {}
    for level, level_name in enumerate(index.names):
        name = f"level_{level}" if level_name is None else str(level_name)
        if name not in column_names:
            ids = _to_series(index.get_level_values(level))
            has_numbers = ids.cast(pl.String).cast(pl.Float64, strict=False).count() > 0
            # A numeric column is a feature unless its name ends in "id".
            levels[f"{name}_id" if has_numbers and not _ID_SUFFIX.search(name) else name] = ids
    return levels


def _to_series(values: Any) -> pl.Series:
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "biuf":
        return pl.Series(values.to_numpy(), nan_to_null=True)
    if values.dtype.name.startswith("period["):
        values = values.array.to_timestamp()
    if values.dtype.name != "category":
        items = _to_list(values)
        # Polars turns larger integers into nulls, or into a type that PyArrow cannot read.
        has_long_integers = any(type(item) is int and abs(item) >= 2**63 for item in items)
        if not has_long_integers and (series := pl.Series(items, strict=False)).dtype != pl.Object:
            return series
    return _to_string_series(values)


def _to_string_series(values: Any) -> pl.Series:
    return pl.Series([None if v is None else str(v) for v in _to_list(values)], dtype=pl.String)


def _to_list(values: Any) -> list[Any]:
    # Polars cannot build a list column from NumPy arrays mixed with missing values.
    objects = (value.tolist() if isinstance(value, np.ndarray) else value for value in values)
    return [None if is_na else value for value, is_na in zip(objects, values.isna(), strict=True)]
