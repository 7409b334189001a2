"""Construction of a job's feature matrix, and fitting of the preprocessor that produces it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kmeansd.datasets.table import Table
from kmeansd.errors import LimitExceededError, MissingValuesError, UnusableColumnError, quote
from kmeansd.preprocessing.column_selection import find_categorical_features
from kmeansd.preprocessing.column_values import (
    CategoricalColumn,
    Category,
    ColumnValues,
    Floats,
    RowIndices,
    iter_columns,
    read_values,
)
from kmeansd.preprocessing.hot_deck import impute_from_neighbors
from kmeansd.preprocessing.partial_distances import Mask
from kmeansd.preprocessing.preprocessor import Preprocessor, compose_row_indices, select_usable_rows
from kmeansd.preprocessing.row_sample import sample_rows
from kmeansd.preprocessing.scaling import choose_unit, compute_mean, fit_one_hot_factor, fit_scaling
from kmeansd.preprocessing.transforms import fit_transform, get_transform_methods
from kmeansd.preprocessing.warning_counts import WarningCounts
from kmeansd.preprocessing.weights import count_observations, read_weights
from kmeansd.schemas.common import JobWarning
from kmeansd.schemas.models import SaveOptions
from kmeansd.schemas.specs import Missing, TableSpec
from kmeansd.settings import Settings

# A column with more is an identifier or free text, in which almost all pairs of rows differ.
_MAX_CATEGORIES = 1000
# Covers the matrix and the copies that a fit makes of it.
_BYTES_PER_CELL = 32


@dataclass(frozen=True)
class Features:
    preprocessor: Preprocessor
    matrix: Floats  # the rows that get a label; zero-weight rows come last
    weights: Floats | None  # the positive weights only
    row_indices: RowIndices | None  # each matrix row's input index; None for all rows in order
    input_row_count: int
    warnings: list[JobWarning]
    row_sample: ColumnValues | None = None  # raw values of all input rows, if a model is saved
    outlier_rows: Sequence[int] = ()  # the input indices of the rows that got weight 0 as outliers
    missing_mask: Mask | None = None  # with `partial`, the imputed cells of `matrix`, if any

    @property
    def weighted_matrix(self) -> Floats:
        """The matrix without its zero-weight rows."""
        return self.matrix if self.weights is None else self.matrix[: len(self.weights)]

    @property
    def fit_weights(self) -> Floats | None:
        """`weights`, or None if they only mark outliers, so that the rest is fitted unweighted."""
        is_unweighted = self.outlier_rows and np.all(self.weights == 1)
        return None if is_unweighted else self.weights

    @property
    def observation_count(self) -> float:
        return count_observations(len(self.matrix), self.weights)

    def filter_rows(self, mask: NDArray[np.bool_]) -> "Features":
        """Keep the input rows that `mask` selects, without refitting the scaling."""
        kept = np.flatnonzero(self.to_matrix_order(mask))
        if len(kept) == len(self.matrix):
            return self
        weights = _select_weights(kept, self.weights)
        row_indices = compose_row_indices(self.row_indices, kept)
        missing_mask = None if self.missing_mask is None else self.missing_mask[kept]
        return replace(
            self,
            matrix=self.matrix[kept],
            weights=weights,
            row_indices=row_indices,
            missing_mask=missing_mask,
        )

    def get_partial_rows(self) -> tuple[RowIndices, Floats]:
        """Return the matrix indices of the incomplete rows, and those rows with NaN restored."""
        if self.missing_mask is None:
            return np.empty(0, np.int64), self.matrix[:0]
        indices = np.flatnonzero(self.missing_mask.any(axis=1))
        rows = np.where(self.missing_mask[indices], np.nan, self.matrix[indices])
        if self.preprocessor.metric == "cosine":
            rows /= np.sqrt(np.nansum(rows**2, axis=1, keepdims=True))
        return indices, rows

    def to_matrix_order(self, values: NDArray[Any]) -> NDArray[Any]:
        """Gather `values`, one per input row, into one per matrix row."""
        return values if self.row_indices is None else values[self.row_indices]

    def to_input_order(self, values: NDArray[Any]) -> Any:
        """Scatter `values`, one per matrix row, to the input rows, with None for dropped rows."""
        if self.row_indices is None:
            return values
        scattered = np.zeros((self.input_row_count, *values.shape[1:]), values.dtype)
        scattered[self.row_indices] = values
        null_mask = np.ones(self.input_row_count, bool)
        null_mask[self.row_indices] = False
        return to_nullable_list(scattered, null_mask) if null_mask.any() else scattered


def to_nullable_list(values: NDArray[Any], null_mask: NDArray[np.bool_]) -> list[Any]:
    """Return `values` as a list, with None where `null_mask` is true."""
    entries: list[Any] = values.tolist()
    for row in np.flatnonzero(null_mask).tolist():
        entries[row] = None
    return entries


def build_features(
    table: Table,
    spec: TableSpec,
    settings: Settings | None = None,
    outlier_rows: Sequence[int] = (),
) -> Features:
    """Preprocess `table` by a `spec` from `select_columns`, within any limits of `settings`.

    `outlier_rows` get weight 0.
    """
    columns, warning_counts = spec.columns or [], WarningCounts(outlier_rows=outlier_rows)
    values = read_values(table, columns, find_categorical_features(spec, table.description))
    row_sample = sample_rows(values) if is_saved(spec) else None
    rows = select_usable_rows(values, spec.missing, warning_counts)
    if rows is not None and len(rows) == 0:
        raise MissingValuesError(
            "Every row has a missing value, so all are dropped. Set 'missing' to 'partial', or "
            "choose 'columns' with fewer missing values."
        )
    weights = None if spec.weights is None else read_weights(table, spec.weights)
    if outlier_rows:
        weights = np.ones(table.description.rows) if weights is None else weights
        weights[list(outlier_rows)] = 0
    if weights is not None:
        rows, weights = _partition_rows(rows, weights, warning_counts)
    values = values if rows is None else values.take(rows)

    weighted_values = values if weights is None else values.take(slice(len(weights)))
    with np.errstate(all="ignore"):
        scaling_weights = None if spec.weights is None else weights
        preprocessor = _fit_preprocessor(weighted_values, scaling_weights, spec)
    if settings:
        _check_one_hot_size(preprocessor, len(values.numbers), settings)
    matrix, nonzero_rows = preprocessor.transform(values, warning_counts)
    if nonzero_rows is not None:
        rows = compose_row_indices(rows, nonzero_rows)
        weights = _select_weights(nonzero_rows, weights)
    weighted_matrix = matrix if weights is None else matrix[: len(weights)]
    if len(weighted_matrix) == 0:
        raise UnusableColumnError(
            "Every row is all zeros after scaling, so none has a direction. Remove 'metric'."
        )
    has_missing = preprocessor.leaves_missing(values) and np.isnan(matrix).any()
    if has_missing:
        weighted_matrix = np.where(np.isnan(weighted_matrix), 0, weighted_matrix)
    if (unit := choose_unit(_compute_max_magnitude(weighted_matrix, preprocessor))) != 1:
        preprocessor = replace(preprocessor, unit=unit)
        with np.errstate(over="ignore"):
            matrix /= unit
    missing_mask = None
    if has_missing:
        with np.errstate(all="ignore"):
            missing_mask = impute_from_neighbors(
                matrix, len(weighted_matrix), spec.metric == "cosine"
            )
    warnings = warning_counts.to_warnings(table.description.rows, spec.missing)
    return Features(
        preprocessor,
        matrix,
        weights,
        rows,
        table.description.rows,
        warnings,
        row_sample,
        outlier_rows,
        missing_mask,
    )


def is_saved(spec: TableSpec) -> bool:
    """Return whether `spec` saves a model."""
    return isinstance(spec, SaveOptions) and spec.save_as is not None


def _partition_rows(
    rows: RowIndices | None, weights: Floats, warning_counts: WarningCounts
) -> tuple[RowIndices | None, Floats]:
    """Drop `rows` with a missing weight and move zero-weight rows last; keep positive `weights`."""
    weights = weights if rows is None else weights[rows]
    if (weights > 0).all():
        return rows, weights
    positive, zero = np.flatnonzero(weights > 0), np.flatnonzero(weights == 0)
    if len(positive) == 0:
        raise MissingValuesError("Missing values leave no row of weight above 0. Check 'weights'.")
    warning_counts.dropped_rows += len(weights) - len(positive) - len(zero)
    return compose_row_indices(rows, np.append(positive, zero)), weights[positive]


def _select_weights(rows: RowIndices, weights: Floats | None) -> Floats | None:
    return None if weights is None else weights[rows[rows < len(weights)]]


def _fit_preprocessor(
    values: ColumnValues, weights: Floats | None, spec: TableSpec
) -> Preprocessor:
    columns, scale = spec.columns or [], spec.scale or "none"
    means = np.full(values.numbers.shape[1], np.nan)
    scalings, categories, transforms = [], {}, {}
    numeric_names = [name for name in columns if name not in values.categorical_columns]
    methods = get_transform_methods(spec.transform, numeric_names)
    # The means take a pass over the data. A saved model needs them even for complete columns.
    needs_means = values.may_have_missing or scale != "none" or is_saved(spec) or methods
    numeric_columns = enumerate(iter_columns(values.numbers))
    for name in columns:
        if name in values.categorical_columns:
            encoded = values.categorical_columns[name]
            categories[name], fractions = _fit_categories(name, encoded, weights)
            factor = fit_one_hot_factor(fractions, count_observations(len(values.numbers), weights))
            scalings += [(0.0, factor)] * len(fractions)
        elif needs_means:
            index, column = next(numeric_columns)
            if np.isnan(column).all():
                raise MissingValuesError(
                    f"Column {quote(name)} has only missing values. Exclude it."
                )
            if name in methods:
                transforms[name] = fit_transform(methods[name], column, weights, len(methods))
                column = transforms[name].apply(column)
            column, column_weights, mean = _fit_mean(column, weights, spec.missing)
            means[index] = transforms[name].invert(np.array(mean)) if name in methods else mean
            scalings.append(fit_scaling(column, column_weights, mean, scale))
        else:
            scalings.append((0.0, 1.0))
    offsets, factors = np.array(scalings).T.copy()
    return Preprocessor(
        columns, categories, spec.missing, spec.metric, means, offsets, factors, transforms
    )


def _fit_mean(
    column: Floats, weights: Floats | None, missing: Missing
) -> tuple[Floats, Floats | None, float]:
    """Return the values of `column` to fit the scaling on, their weights, and the observed mean."""
    is_missing = np.isnan(column)
    present: Any = ~is_missing if is_missing.any() else slice(None)
    observed, observed_weights = column[present], None if weights is None else weights[present]
    mean = compute_mean(observed, observed_weights)
    if missing == "partial":
        return observed, observed_weights, mean
    column[is_missing] = mean
    return column, weights, mean


def _fit_categories(
    name: str, column: CategoricalColumn, weights: Floats | None
) -> tuple[list[Category], Floats]:
    """Return the categories in `column`, sorted with None last, and their weighted fractions."""
    totals = np.bincount(column.codes, weights)
    codes = np.flatnonzero(totals).tolist()
    if len(codes) > _MAX_CATEGORIES:
        raise LimitExceededError(
            f"Column {quote(name)} has {len(codes):,} distinct values, and the limit for a "
            f"categorical column is {_MAX_CATEGORIES:,}. Group them, or remove it from 'columns'."
        )
    codes.sort(key=lambda code: (column.categories[code] is None, column.categories[code]))
    return [column.categories[code] for code in codes], totals[codes] / totals.sum()


def _check_one_hot_size(preprocessor: Preprocessor, row_count: int, settings: Settings) -> None:
    """Planning cannot check this, because counting the categories takes a pass over the data."""
    categories, category_count = preprocessor.categories, int(preprocessor.is_one_hot.sum())
    for size, unit, setting in [
        (category_count, "columns", "max_columns"),
        (_BYTES_PER_CELL * row_count * category_count, "bytes", "worker_memory_bytes"),
    ]:
        if size > getattr(settings, setting):
            widest = quote(max(categories, key=lambda name: len(categories[name])))
            raise LimitExceededError(
                f"One-hot encoding needs {size:,} {unit}, and the limit is "
                f"{settings.format_limit(setting)}. Group the values of {widest}, or exclude it."
            )


def _compute_max_magnitude(matrix: Floats, preprocessor: Preprocessor) -> float:
    max_magnitude = max(matrix.max(), -matrix.min())
    if not (np.isfinite(max_magnitude) and preprocessor.factors.all()):
        is_valid = np.isfinite(matrix).all(axis=0) & (preprocessor.factors > 0)
        raise UnusableColumnError(
            f"Column {quote(preprocessor.feature_names[int(is_valid.argmin())])} spans too wide a "
            "range to be scaled. Remove its extreme values or set them to null."
        )
    return float(max_magnitude)
