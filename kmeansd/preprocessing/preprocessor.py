"""The fitted transform from column values to features, shared by fitting and prediction.

Every step is row-wise, so a row's features are bit-identical in any batch.
"""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from kmeansd.preprocessing.column_values import (
    CategoricalColumn,
    Category,
    ColumnValues,
    Floats,
    RowIndices,
    normalize_category,
)
from kmeansd.preprocessing.scaling import choose_unit
from kmeansd.preprocessing.transforms import Transform, load_transform
from kmeansd.preprocessing.warning_counts import WarningCounts, format_category
from kmeansd.schemas.models import TableModel
from kmeansd.schemas.specs import Metric, Missing

_BLOCK_CELLS = 2**16


@dataclass(frozen=True)
class Preprocessor:
    """A feature is clustered as `(transform(value) - offset) * factor / unit`."""

    columns: list[str]
    categories: dict[str, list[Category]]  # per categorical column
    missing: Missing
    metric: Metric
    fill_values: Floats  # per numeric column
    offsets: Floats  # per feature; 0 for a one-hot feature
    factors: Floats  # per feature
    transforms: dict[str, Transform]  # per transformed column
    unit: float = 1.0  # a power of two, so division is exact; 1 except at extreme magnitudes

    @classmethod
    def from_model(cls, model: TableModel) -> "Preprocessor":
        """Restore the preprocessor that `model` was fitted with."""
        fill_values = [model.fill_values[key] for key in model.columns if key in model.fill_values]
        offsets, factors = np.array([(item.offset, item.factor) for item in model.scaling]).T.copy()
        categories = {
            name: list(map(normalize_category, values)) for name, values in model.categories.items()
        }
        transforms = {name: load_transform(item) for name, item in model.transforms.items()}
        fitted = np.array(fill_values), offsets, factors, transforms
        preprocessor = cls(model.columns, categories, model.missing, model.metric, *fitted)
        max_magnitude = np.abs(preprocessor.to_matrix_units(np.array(model.centers))).max()
        return replace(preprocessor, unit=choose_unit(max_magnitude))

    @cached_property
    def feature_sources(self) -> list[tuple[str, Category]]:
        """Each feature's column name and category, which is None for a numeric column."""
        return [(name, item) for name in self.columns for item in self.categories.get(name, [None])]

    @cached_property
    def feature_names(self) -> list[str]:
        return [
            f"{name}={format_category(category)}" if name in self.categories else name
            for name, category in self.feature_sources
        ]

    @cached_property
    def is_one_hot(self) -> Any:
        """A boolean mask of the features that encode a category."""
        return np.array([name in self.categories for name, _ in self.feature_sources])

    @cached_property
    def numeric_columns(self) -> list[str]:
        return [name for name in self.columns if name not in self.categories]

    @cached_property
    def category_indices(self) -> dict[str, dict[Category, int]]:
        """Feature indices by column name and category. A column's indices are consecutive."""
        indices: dict[str, dict[Category, int]] = {name: {} for name in self.categories}
        for index, (name, category) in enumerate(self.feature_sources):
            if name in indices:
                indices[name][category] = index
        return indices

    def scale_centers(self, centers: Floats) -> Floats:
        """Transform and scale `centers`, which are in data units."""
        transformed = centers.copy()
        for index, transform in self._feature_transforms:
            transformed[..., index] = transform.apply_to_centers(centers[..., index])
        return (transformed - self.offsets) * self.factors

    def to_matrix_units(self, centers: Floats) -> Floats:
        """Convert `centers` from data units, normalizing them for the cosine metric."""
        scaled = self.scale_centers(centers) / self.unit
        if self.metric == "cosine":
            _normalize_rows(scaled)
        return scaled

    def to_data_units(self, centers: Floats) -> Floats:
        """Convert `centers` from matrix units, clipping one-hot features to [0, 1]."""
        values = centers * self.unit / self.factors + self.offsets
        for index, transform in self._feature_transforms:
            values[..., index] = transform.invert(values[..., index])
        if self.categories:
            values[..., self.is_one_hot] = values[..., self.is_one_hot].clip(0, 1)
        return values

    def to_scaled_squares(self, squared_distances: Any) -> Any:
        """Convert `squared_distances` from matrix units to the units of the scaled features."""
        with np.errstate(over="ignore"):
            return squared_distances * self.unit * self.unit

    def leaves_missing(self, values: ColumnValues) -> bool:
        """Return whether the features of `values` can contain NaN."""
        return self.missing == "partial" and values.may_have_missing

    def transform(
        self, values: ColumnValues, warning_counts: WarningCounts
    ) -> tuple[Floats, RowIndices | None]:
        """Return the feature matrix and its row indices (None for all). Overwrites `values`.

        Missing values remain NaN if `missing` is "partial".
        """
        matrix = values.numbers
        if values.may_have_missing:
            self._handle_missing(matrix, warning_counts)
        with np.errstate(all="ignore"):
            for index, name in enumerate(self.numeric_columns if self.transforms else ()):
                if name in self.transforms:
                    matrix[:, index] = self.transforms[name].apply(matrix[:, index].copy())
            if self._numeric_scaling:
                matrix -= self._numeric_scaling[0]
                matrix *= self._numeric_scaling[1]
            if self.categories:
                matrix = self._expand_to_features(matrix)
                for name, column in values.categorical_columns.items():
                    self._write_one_hot(matrix, name, column, warning_counts)
            if self.unit != 1:
                matrix /= self.unit
            if self.metric != "cosine":
                return matrix, None
            missing = np.isnan(matrix) if self.leaves_missing(values) else slice(0)
            matrix[missing] = 0
            is_nonzero = _normalize_rows(matrix)
            matrix[missing] = np.nan
        if is_nonzero.all():
            return matrix, None
        warning_counts.zero_rows += int(np.count_nonzero(~is_nonzero))
        return matrix[is_nonzero], np.flatnonzero(is_nonzero)

    @cached_property
    def _feature_transforms(self) -> list[tuple[int, Transform]]:
        names = enumerate(name for name, _ in self.feature_sources)
        return [(index, self.transforms[name]) for index, name in names if name in self.transforms]

    @cached_property
    def _numeric_scaling(self) -> tuple[Floats, Floats] | None:
        offsets, factors = self.offsets[~self.is_one_hot], self.factors[~self.is_one_hot]
        return (offsets, factors) if offsets.any() or (factors != 1).any() else None

    @cached_property
    def _numeric_slices(self) -> list[tuple[slice, slice]]:
        """Each run of adjacent numeric columns, as (slice of `numbers`, slice of the features)."""
        indices = np.flatnonzero(~self.is_one_hot)
        edges = [*np.flatnonzero(np.diff(indices, prepend=-2) > 1), len(indices)]
        return [(slice(a, b), slice(indices[a], indices[a] + b - a)) for a, b in pairwise(edges)]

    def _expand_to_features(self, numbers: Floats) -> Floats:
        """Copy `numbers` into a feature matrix whose one-hot columns are zero."""
        matrix = np.zeros((len(numbers), len(self.feature_sources)))
        for source, target in self._numeric_slices:
            matrix[:, target] = numbers[:, source]
        return matrix

    def _handle_missing(self, numbers: Floats, warning_counts: WarningCounts) -> None:
        rows, columns = _find_missing(numbers)
        if self.missing != "partial":
            numbers[rows, columns] = self.fill_values[columns]
        counts = np.bincount(columns)
        for index in np.flatnonzero(counts):
            warning_counts.missing_values[self.numeric_columns[index]] += int(counts[index])

    def _write_one_hot(
        self, matrix: Floats, name: str, column: CategoricalColumn, warning_counts: WarningCounts
    ) -> None:
        """Write the scaled encoding of `column` to `matrix`. An unseen category stays all zeros."""
        counts = np.bincount(column.codes)
        feature_by_code = np.full(len(counts), -1)
        for code in np.flatnonzero(counts).tolist():
            feature_by_code[code] = self.category_indices[name].get(column.categories[code], -1)
            if feature_by_code[code] < 0:
                unseen = warning_counts.unseen_categories.setdefault(name, Counter())
                unseen[column.categories[code]] += int(counts[code])
        features = feature_by_code[column.codes]
        rows = np.flatnonzero(features >= 0)
        features = features[rows]
        matrix.reshape(-1)[rows * matrix.shape[1] + features] = self.factors[features]


def select_usable_rows(
    values: ColumnValues, missing: Missing, warning_counts: WarningCounts
) -> RowIndices | None:
    """Return the indices of the rows of `values` that the `missing` policy keeps; None for all.

    None is a valid category, so it drops a row only if all the row's other values are missing.
    """
    row_count, numeric_count = values.numbers.shape
    if numeric_count and not values.may_have_missing:
        return None
    missing_counts = np.bincount(_find_missing(values.numbers)[0], minlength=row_count)
    dropped = missing_counts == numeric_count
    for codes, categories in values.categorical_columns.values():
        dropped &= codes == (categories.index(None) if None in categories else -1)
    if missing in ("drop", "error"):
        dropped |= missing_counts > 0
    warning_counts.dropped_rows += int(np.count_nonzero(dropped))
    return np.flatnonzero(~dropped) if dropped.any() else None


def compose_row_indices(outer: RowIndices | None, inner: RowIndices | None) -> RowIndices | None:
    """Return `outer[inner]`. None selects all rows."""
    if outer is None:
        return inner
    return outer if inner is None else outer[inner]


def _find_missing(numbers: Floats) -> tuple[RowIndices, RowIndices]:
    return np.divmod(np.flatnonzero(np.isnan(numbers)), max(1, numbers.shape[1]))


def _normalize_rows(matrix: Floats) -> Any:
    """Scale the nonzero rows of `matrix` to unit length in place, and return their mask."""
    is_nonzero, step = np.empty(len(matrix), bool), 1 + _BLOCK_CELLS // matrix.shape[1]
    for start in range(0, len(matrix), step):
        block = matrix[start : start + step]
        # Dividing by the largest magnitude first keeps squares in range, and makes multiples of
        # a row exactly equal. NumPy reduces short rows slowly, hence the transpose.
        is_narrow = block.shape[1] < len(block) // 16
        maxima = np.abs(block.T, order="C").max(axis=0) if is_narrow else np.abs(block).max(axis=1)
        is_nonzero[start : start + step] = maxima != 0
        block /= np.where(maxima, maxima, 1)[:, None]
        block /= np.sqrt(np.einsum("ij,ij->i", block, block)).clip(1)[:, None]
    return is_nonzero
