"""Converts columns of plain numbers while a CSV file is parsed, so their strings are never held.

A sample selects the columns whose spelling cannot affect inference. Every cell is then verified,
and a column with any other cell is parsed again as strings.
"""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import polars as pl

from kmeansd.readers.inference.cells import MIN_LONG_INTEGER, RawColumn, concatenate_columns
from kmeansd.readers.inference.numbers import (
    DECIMAL_SAMPLE_ROWS,
    cast_canonical_integers,
    cast_plain_numbers,
    count_decimal_evidence,
    infer_decimal,
)

_SAMPLE_ROWS = 500
# Below these sizes, the fixed costs of the sample and of each conversion exceed the saving.
_MIN_ROWS, _MIN_CELLS = 2000, 2**18
# A float32 holds every integer below the limit, which a sample of small ones is unlikely to reach.
_FLOAT32_LIMIT, _MAX_FLOAT32_SAMPLE = 2**24, 10**4
_INVALID = float("inf")


class Conversion(NamedTuple):
    expression: pl.Expr  # from the column's strings
    has_decimal_commas: bool = False


def plan_conversions(
    scan: pl.LazyFrame,
    row_count: int,
    text_indices: Collection[int],
    delimiter: str,
    decimal: str | None,
) -> dict[str, Conversion]:
    """Return, by name, a conversion for each plain numeric column in `scan` of `row_count` rows.

    Decimals at `text_indices` stay strings, and so does every column if all are listed. `delimiter`
    is the file's, and `decimal` is the requested separator.
    """
    width = len(scan.collect_schema())
    if row_count < _MIN_ROWS or row_count * width < _MIN_CELLS or len(text_indices) == width:
        return {}
    sample = scan.head(_SAMPLE_ROWS).collect().get_columns()
    eligible = [cells for index, cells in enumerate(sample) if index not in text_indices]
    conversions, separator = _plan_integers(sample), decimal or _find_undisputed_decimal(sample)
    # The check for short rows counts quoted delimiters only in strings.
    if separator and separator != delimiter:
        conversions |= _plan_decimals(eligible, separator, is_requested=bool(decimal))
    return conversions


def collect_columns(
    build_scan: Callable[[Collection[str]], pl.LazyFrame],
    row_count: int,
    conversions: Mapping[str, Conversion],
    has_points: bool,
) -> list[RawColumn]:
    """Return the columns of a file of `row_count` rows, with the `conversions` that succeed.

    `build_scan` scans it as strings, except that it parses the named columns with decimal commas.
    `has_points` is whether the rows contain a ".".
    """
    scan = build_scan(())
    if not conversions:
        return list(scan.collect(engine="streaming").get_columns())
    expressions = {name: conversion.expression for name, conversion in conversions.items()}
    comma_names = {name for name, item in conversions.items() if item.has_decimal_commas}
    # Polars parses decimal commas much faster than an expression, but reads 1.250 as 1.25.
    if comma_names and not has_points:
        parsed = {name: pl.col(name).fill_nan(_INVALID).fill_null(np.nan) for name in comma_names}
        with suppress(pl.exceptions.ComputeError):
            return _collect_batches(build_scan(comma_names), scan, row_count, expressions | parsed)
    return _collect_batches(scan, scan, row_count, expressions)


def _collect_batches(
    scan: pl.LazyFrame, text_scan: pl.LazyFrame, row_count: int, conversions: Mapping[str, pl.Expr]
) -> list[RawColumn]:
    converted = scan.with_columns(**conversions)
    schema, offset, text_batches = converted.collect_schema(), 0, []
    arrays = {
        name: np.empty(row_count, "f4" if schema[name] == pl.Float32 else "f8")
        for name in conversions
    }
    for batch in converted.collect_batches():
        if offset + len(batch) > row_count:
            raise pl.exceptions.ShapeError(f"The file has more than {row_count} rows.")
        for name, array in arrays.items():
            array[offset : offset + len(batch)] = batch[name].to_numpy()
        text_batches.append(batch.drop(arrays))
        offset += len(batch)
    columns: dict[str, RawColumn] = {**pl.concat(text_batches).to_dict()}
    columns |= {name: array[:offset] for name, array in arrays.items()}
    if invalid := [name for name in arrays if np.isinf(columns[name]).any()]:
        columns |= text_scan.select(invalid).collect(engine="streaming").to_dict()
    return [columns[name] for name in schema]


def _plan_integers(sample: list[pl.Series]) -> dict[str, Conversion]:
    """Return a conversion for each column whose `sample` is canonical integers, by name."""
    conversions = {}
    parsed = pl.DataFrame(sample).select(cast_canonical_integers(pl.all()))
    for cells, integers in zip(sample, parsed, strict=True):
        if 2 * integers.count() > len(cells) and integers.count() == cells.count():
            is_small = (integers.abs() < _MAX_FLOAT32_SAMPLE).all()
            limit = _FLOAT32_LIMIT if is_small else MIN_LONG_INTEGER
            values = cast_canonical_integers(pl.col(cells.name), limit)
            dtype = pl.Float32 if is_small else pl.Float64
            conversions[cells.name] = Conversion(_mark_invalid(cells.name, values.cast(dtype)))
    return conversions


def _plan_decimals(
    sample: list[pl.Series], decimal: str, is_requested: bool
) -> dict[str, Conversion]:
    """Return a conversion for each column whose `sample` is mostly fractions with `decimal`."""
    parsed = pl.DataFrame(sample).select(cast_plain_numbers(pl.all(), decimal))
    fractional = [
        cells
        for cells, values in zip(sample, parsed, strict=True)
        if values.is_finite().sum() == cells.count()
        and 2 * (values != values.floor()).sum() > len(cells)
    ]
    # Inference reads the separator from strings, so one column that determines it stays strings.
    decisive = (
        c.name for c in fractional if is_requested or infer_decimal(c[:DECIMAL_SAMPLE_ROWS])
    )
    if (evidence_name := next(decisive, None)) is None:
        return {}
    # The first may be the table's first column, whose decimals may be codes such as 1.10.
    names = [cells.name for cells in fractional[1:] if cells.name != evidence_name]
    numbers = {name: cast_plain_numbers(pl.col(name), decimal).fill_nan(_INVALID) for name in names}
    return {
        name: Conversion(_mark_invalid(name, values), decimal == ",")
        for name, values in numbers.items()
    }


def _find_undisputed_decimal(sample: list[pl.Series]) -> str | None:
    """Return the decimal separator that some cells of `sample` require and none contradicts."""
    digits = concatenate_columns(sample).str.extract("[.,]?[0-9][0-9.,]*", 0)
    point_count, comma_count = count_decimal_evidence(digits)
    if bool(point_count) == bool(comma_count):
        return None
    return "." if point_count else ","


def _mark_invalid(name: str, values: pl.Expr) -> pl.Expr:
    """Return `values` with NaN where column `name` is empty, and infinity where they are null."""
    return pl.when(pl.col(name).is_null()).then(float("nan")).otherwise(values.fill_null(_INVALID))
