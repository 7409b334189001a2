"""A table read as a distance matrix: its columns, its row labels and its validation."""

import numpy as np

from kmeansd.analyses.validation import build_validation_error
from kmeansd.datasets.table import Table
from kmeansd.engine.runtime.array_types import Floats
from kmeansd.errors import MissingValuesError, NotDistancesError, quote, quote_names
from kmeansd.preprocessing.column_names import resolve_column_names
from kmeansd.preprocessing.column_selection import check_finite_values, select_id_column
from kmeansd.schemas.datasets import Column, TableDescription
from kmeansd.schemas.kinds.mds import MdsSpec

# The rounding error in a distance matrix, relative to its largest value.
_RELATIVE_TOLERANCE = 1e-6


def select_distance_columns(spec: MdsSpec, table: TableDescription) -> MdsSpec:
    """Return `spec` with the columns of the matrix in `table`, and its labels as `id_column`."""
    by_name = {column.name: column for column in table.columns}
    spec = resolve_column_names(spec, by_name, {})
    if spec.columns:
        columns = [by_name[name] for name in spec.columns]
    else:
        # The names are labels, so a column named ID (Idaho) is part of the matrix too.
        removed = {spec.id_column, *(spec.exclude_columns or ())}
        columns = [c for c in table.columns if c.name not in removed and _is_numeric(c, table)]
        if len(columns) > table.rows:
            columns = [column for column in columns if not _has_row_labels(column, table)]
    if non_numeric := [column.name for column in columns if not _is_numeric(column, table)]:
        detail = f"Distances are numbers. Remove {quote_names(non_numeric)}."
        raise build_validation_error("/columns", detail)
    if len(columns) != table.rows:
        raise build_validation_error(
            "/input",
            f"A distance matrix is square, but this has {table.rows:,} rows and {len(columns):,} "
            "columns of numbers. Check its header, name its labels in 'id_column', or set 'input' "
            "to 'points'.",
        )
    for column in columns:
        check_finite_values(column, "Correct it.")
    _check_missing_count(columns)
    names, first_name = [column.name for column in columns], table.columns[0].name
    has_labels = first_name not in names and spec.id_column is None
    id_column = first_name if has_labels else select_id_column(spec.id_column, table, names)
    resolved = {"columns": names, "id_column": id_column, "scale": "none", "missing": "error"}
    return spec.model_copy(update=resolved)


def read_distances(table: Table, names: list[str]) -> Floats:
    """Return the validated matrix in the columns `names`. A single triangle is mirrored."""
    matrix = np.empty((len(names), len(names)))
    for start, block in table.iter_number_blocks(names, len(names)):
        matrix[start : start + len(block)] = block
    np.fill_diagonal(matrix, np.nan_to_num(matrix.diagonal()))
    is_empty, upper = np.isnan(matrix) | (matrix == 0), ~np.tri(len(names), dtype=bool)
    # An unused triangle is blank, or is zeros as `numpy.tril` leaves it.
    for triangle in sorted((upper, upper.T), key=lambda mask: not np.isnan(matrix[mask]).any()):
        if is_empty[triangle].all():
            np.copyto(matrix, matrix.T, where=triangle)
            break
    _check_distances(matrix, names)
    return matrix


def _is_numeric(column: Column, table: TableDescription) -> bool:
    # In a triangle without a diagonal, one column is empty.
    return column.type == "number" or column.missing == table.rows


def _has_row_labels(column: Column, table: TableDescription) -> bool:
    """Return whether the numeric `column` of `table` identifies the rows."""
    if column is not table.columns[0]:
        return False
    pairs = zip(table.preview, table.columns[1:], strict=False)
    return column.id_like or all(str(row[0]).removesuffix(".0") == c.name for row, c in pairs)


def _check_missing_count(columns: list[Column]) -> None:
    size = len(columns)
    triangle_size = size * (size - 1) // 2
    missing_count = sum(column.missing for column in columns)
    if missing_count not in (0, size, triangle_size, triangle_size + size):
        names = quote_names(column.name for column in columns if column.missing)
        raise MissingValuesError(
            f"The matrix has {missing_count:,} missing values, in {names}. Send the full matrix, "
            "or one complete triangle."
        )


def _check_distances(matrix: Floats, names: list[str]) -> None:
    epsilon = _RELATIVE_TOLERANCE * np.nanmax(np.abs(matrix))
    violations = {
        "is missing": np.isnan(matrix),
        "is negative": matrix < -epsilon,
        "should be 0, as a row's distance to itself": np.diag(np.abs(matrix.diagonal()) > epsilon),
        "differs from its mirror across the diagonal": np.abs(matrix - matrix.T) > epsilon,
    }
    for cause, mask in violations.items():
        if mask.any():
            row, column = divmod(int(mask.argmax()), len(matrix))
            raise NotDistancesError(
                f"The value {matrix[row, column]:g} in row {row + 1}, column "
                f"{quote(names[column])}, {cause}. Send a symmetric matrix, or one triangle of it."
            )
