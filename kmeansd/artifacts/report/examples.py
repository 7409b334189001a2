"""Example rows for the report: those nearest to each cluster's center."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from kmeansd.artifacts.assignments import load_assignments
from kmeansd.artifacts.context import CompletedJob
from kmeansd.artifacts.formatting import format_name, format_number, is_year, to_printable
from kmeansd.artifacts.input_columns import iter_input_blocks
from kmeansd.datasets.table import Table
from kmeansd.preprocessing.column_matching import match_columns
from kmeansd.schemas.kinds.predict import PredictResult
from kmeansd.schemas.models import TableModel
from kmeansd.schemas.partitions import PartitionResult

_ROWS_PER_CLUSTER, _MAX_COLUMNS = 3, 8
_MAX_SIGNIFICANT_DIGITS, _MAX_TEXT_LENGTH = 10, 24


class Examples(NamedTuple):
    """Rows in transposed form, which fits a narrow screen."""

    ids: list[str]
    cells: list[tuple[str, list[str]]]  # a column's name, and its value for each of `ids`


def read_examples(
    job: CompletedJob, result: PartitionResult | PredictResult, cluster_count: int
) -> dict[int, Examples]:
    """Return the examples of the non-empty among the first `cluster_count` clusters of `result`.

    They show only the columns that `job` used, because the others may be personal data.
    """
    assert isinstance(job.source, Table)
    rows_by_label = _select_rows(job, cluster_count)
    names_by_label = {label: _select_columns(result, label) for label in rows_by_label}
    used_names = {name for names in names_by_label.values() for name in names}
    all_rows = [row for rows in rows_by_label.values() for row in rows]
    input_names = {name: name for name in used_names}
    if isinstance(result, PredictResult):
        assert isinstance(job.model, TableModel)
        # Rows without a header match by position, so their column names can differ.
        matched_names = match_columns(job.model, job.source.description)
        input_names = dict(zip(result.columns, matched_names, strict=True))
    cells = _read_cells(job.source, {input_names[name] for name in used_names}, all_rows)
    return {
        label: Examples(
            [_format_id(result.ids, row) for row in rows],
            [
                (format_name(name), _format_cells([cells[input_names[name]][row] for row in rows]))
                for name in names_by_label[label]
            ],
        )
        for label, rows in rows_by_label.items()
    }


def _select_rows(job: CompletedJob, cluster_count: int) -> dict[int, list[int]]:
    assignments = load_assignments(job).with_row_index("row")
    rows = pl.col("row")
    order = ["distance", "row"] if "distance" in assignments.columns else ["row"]
    nearest = (
        assignments.filter(pl.col("cluster") < cluster_count)
        .group_by("cluster")
        .agg(rows.sort_by(order).head(_ROWS_PER_CLUSTER))
    )
    return dict(nearest.iter_rows())


def _select_columns(result: PartitionResult | PredictResult, label: int) -> list[str]:
    """Return the used columns of `result`; of too many, first those that distinguish `label`."""
    names = list(result.columns)
    if isinstance(result, PartitionResult):
        profile = result.profiles[label]
        names += dict.fromkeys(feature.column for feature in profile.profile_columns)
        if len(names) > _MAX_COLUMNS:
            names[:0] = [feature.column for feature in profile.columns]
    return list(dict.fromkeys(names))[:_MAX_COLUMNS]


def _read_cells(table: Table, names: set[str], rows: list[int]) -> dict[str, dict[int, Any]]:
    """Return the values in `rows` of `table`, for each of the columns `names`."""
    columns = [column for column in table.description.columns if column.name in names]
    cells: dict[str, dict[int, Any]] = {column.name: {} for column in columns}
    row_indices = np.array(rows)
    for start, block in iter_input_blocks(table, columns) if columns else ():
        in_block = row_indices[(row_indices >= start) & (row_indices < start + len(block[0]))]
        for series in block:
            values = series.gather(in_block - start)
            cells[series.name].update(zip(in_block.tolist(), values, strict=True))
    return cells


def _format_id(ids: Any, row: int) -> str:
    return f"Row {row + 1:,}" if ids is None or ids[row] is None else format_name(ids[row])


def _format_cells(values: list[Any]) -> list[str]:
    if all(isinstance(value, int) and is_year(value) for value in values):
        return list(map(str, values))
    return list(map(_format_cell, values))


def _format_cell(value: Any) -> str:
    if value is None:
        return "missing"
    if isinstance(value, str):
        return to_printable(value, _MAX_TEXT_LENGTH)
    if isinstance(value, bool):
        return format_name(value)
    if isinstance(value, int):
        return f"{value:,}"
    # A computed value has many more digits than an entered one.
    text = f"{value:,.{_MAX_SIGNIFICANT_DIGITS}g}"
    return text if float(text.replace(",", "")) == value else format_number(value)
