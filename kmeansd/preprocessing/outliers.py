"""Detection of the few rows that are far from all others in the scaled space.

The core is every row but the outermost few. It grows by single linkage, with a threshold that is a
multiple of its radius, and the rows that it never reaches are outliers unless they form a cluster.
A heavy tail widens the radius step by step, so its extreme members are reached.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kmeansd.datasets.table import Table
from kmeansd.engine.core.assignment import assign_rows
from kmeansd.engine.core.points import make_points
from kmeansd.engine.runtime.thread_pool import ThreadPool
from kmeansd.preprocessing.column_selection import find_categorical_features
from kmeansd.preprocessing.column_values import Floats, RowIndices, iter_columns
from kmeansd.preprocessing.scaling import choose_unit, compute_mean, fit_scaling
from kmeansd.preprocessing.transforms import fit_transform, get_transform_methods
from kmeansd.preprocessing.weights import read_weights
from kmeansd.schemas.specs import Scale, TableSpec

# The distance from an outlier to the nearest other row, in radii of the other rows.
MIN_GAP = 2.5
_MIN_ROW_COUNT = 10
_MAX_OUTLIER_FRACTION, _MAX_OUTLIER_COUNT = 0.05, 1000
# An isolated group is a cluster if its size exceeds this multiple of the root of the row count.
_MAX_GROUP_FACTOR = 0.25
# Isolated rows are linked within this fraction of their distance from the median, so that the
# nonzero values of a sparse column form one group.
_GROUP_LINK_FRACTION = 0.25
# A sample's error in a median or a nearest distance is small compared with the threshold.
_SAMPLE_ROW_COUNT = 2000
# Keeps squared distances finite.
_MAX_MAGNITUDE = 1e140


class IsolatedRows(NamedTuple):
    """Sorted, disjoint row indices."""

    outliers: RowIndices = np.empty(0, np.int64)
    grouped: RowIndices = np.empty(0, np.int64)  # in or near a group large enough to be a cluster


def find_isolated_rows(table: Table, spec: TableSpec, thread_pool: ThreadPool) -> IsolatedRows:
    """Return the rows of `table` that are far from its core, for a `spec` from `select_columns`.

    Only numeric columns count: a rare category is not an error.
    """
    categorical = find_categorical_features(spec, table.description)
    names = [name for name in spec.columns or () if name not in categorical]
    if not names:
        return IsolatedRows()
    numbers, weights = table.read_numbers(names), None
    is_fitted = np.ones(len(numbers), bool)
    if spec.missing == "drop":
        is_fitted &= ~np.isnan(numbers).any(axis=1)
    if spec.weights is not None:
        weights = read_weights(table, spec.weights)
        is_fitted &= weights > 0
        weights = weights[is_fitted]
    rows = np.flatnonzero(is_fitted)
    if len(rows) < _MIN_ROW_COUNT:
        return IsolatedRows()
    numbers = numbers if is_fitted.all() else numbers[rows]
    max_count = min(math.ceil(_MAX_OUTLIER_FRACTION * len(rows)), _MAX_OUTLIER_COUNT)
    with np.errstate(all="ignore"):
        matrix = _build_centered_matrix(numbers, names, weights, spec, max_count)
        outliers, grouped = _find_unlinked_rows(matrix, weights, max_count, thread_pool)
    return IsolatedRows(rows[outliers], rows[grouped])


def _build_centered_matrix(
    numbers: Floats, names: list[str], weights: Floats | None, spec: TableSpec, max_count: int
) -> Floats:
    """Convert `numbers`, in place, to the scaled space with the median at 0. NaN becomes 0."""
    scale, factors = spec.scale or "none", np.ones(len(names))
    methods = get_transform_methods(spec.transform, names)
    if methods or scale != "none":
        for index, (name, column) in enumerate(zip(names, iter_columns(numbers), strict=True)):
            if np.isnan(column).all():
                continue
            if name in methods:
                transform = fit_transform(methods[name], column, weights, len(methods))
                numbers[:, index] = column[:] = transform.apply(column)
            factors[index] = _fit_trimmed_factor(column, weights, scale, max_count)
    # With `cosine`, a row's length matters only through its effect on the scaling.
    if spec.metric == "cosine" and scale == "none":
        numbers /= np.fmax.reduce(np.abs(numbers), axis=1, keepdims=True)
        numbers /= np.sqrt(np.nansum(numbers**2, axis=1, keepdims=True))
    numbers -= [_estimate_median(column) for column in numbers.T]
    if scale != "none":
        numbers *= factors
    numbers[np.isnan(numbers)] = 0
    typical_magnitude = _estimate_median(np.abs(_sample_rows(numbers)).max(axis=1))
    if (unit := choose_unit(typical_magnitude)) != 1:
        numbers /= unit
    return numbers.clip(-_MAX_MAGNITUDE, _MAX_MAGNITUDE, out=numbers)


def _fit_trimmed_factor(
    column: Floats, weights: Floats | None, scale: Scale, max_count: int
) -> float:
    """Fit the factor of `column` without the values beyond a gap, which would mask themselves."""
    deviations = np.abs(column - _estimate_median(column))
    is_kept = ~np.isnan(column)
    deviations[~is_kept] = 0
    tail = np.sort(np.partition(deviations, -max_count - 1)[-max_count - 1 :])
    # The gap above a deviation of 0 is no evidence: sparse columns have it.
    gaps = np.flatnonzero((np.diff(tail) > MIN_GAP * tail[:-1]) & (tail[:-1] > 0))
    if len(gaps):
        is_kept &= deviations <= tail[gaps[0]]
    if not is_kept.all():
        column, weights = column[is_kept], None if weights is None else weights[is_kept]
    return fit_scaling(column, weights, compute_mean(column, weights), scale)[1]


def _find_unlinked_rows(
    matrix: Floats, weights: Floats | None, max_count: int, thread_pool: ThreadPool
) -> IsolatedRows:
    """Return the isolated among the `max_count` rows of `matrix` farthest from the origin."""
    radii = np.sqrt(np.einsum("ij,ij->i", matrix, matrix))
    core_radius = np.partition(radii, -max_count - 1)[-max_count - 1]
    core_radius = core_radius or radii[radii > 0].min(initial=np.inf)
    is_linked = radii <= MIN_GAP * core_radius
    if is_linked.all():
        return IsolatedRows()
    # Without a bound, scattered errors would link one another as a heavy tail does. This one
    # continues the ratio from the median to the core, which is large only if the tail is heavy.
    max_radius = core_radius * np.fmax(core_radius / _estimate_median(radii), 1)
    pending, is_outer = np.flatnonzero(~is_linked), radii > core_radius
    linked = np.concatenate([_sample_rows(matrix), matrix[is_outer]])
    linked = linked[np.append(_sample_rows(is_linked), is_linked[is_outer])]
    radius, gaps = radii[is_linked].max(), np.full(len(pending), np.inf)
    threshold = MIN_GAP * min(radius, max_radius)
    while len(linked) and len(pending):
        gaps = np.minimum(gaps, _compute_nearest_distances(matrix[pending], linked, thread_pool))
        is_near = gaps <= threshold
        radius = radii[pending[is_near]].max(initial=radius)
        threshold = MIN_GAP * min(radius, max_radius)
        linked, pending, gaps = matrix[pending[is_near]], pending[~is_near], gaps[~is_near]
    if len(pending) == 0:
        return IsolatedRows()
    counts = np.ones(len(pending)) if weights is None else weights[pending] / weights.mean()
    thresholds = np.maximum(threshold, _GROUP_LINK_FRACTION * radii[pending])
    group_sizes = _compute_group_sizes(matrix[pending], counts, thresholds)
    # Up to two rows are never a cluster, however small the table.
    is_cluster = group_sizes > max(2, _MAX_GROUP_FACTOR * math.sqrt(len(matrix)))
    # A distant cluster extends the table, and an outlier must be far from that too.
    cluster_radius = radii[pending[is_cluster]].max(initial=0)
    is_outlier = radii[pending] > MIN_GAP * cluster_radius
    return IsolatedRows(pending[is_outlier], pending[~is_outlier])


def _compute_nearest_distances(rows: Floats, others: Floats, thread_pool: ThreadPool) -> Floats:
    return assign_rows(make_points(rows, tiled=False), others, thread_pool).upper_bounds


def _compute_group_sizes(rows: Floats, counts: Floats, thresholds: Floats) -> Floats:
    """Return for each of `rows` the sum of `counts` in its group, linked within `thresholds`."""
    # Imported lazily: only workers run this, and they have already loaded SciPy.
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial.distance import cdist

    _, groups = connected_components(cdist(rows, rows) <= thresholds, directed=False)
    sizes: Floats = np.bincount(groups, counts).astype(np.float64)[groups]
    return sizes


def _estimate_median(values: Floats) -> float:
    """Return the lower median of a sample of `values`, ignoring NaN; 0 if all are NaN."""
    sample = _sample_rows(values)
    if np.isnan(sample).any():
        sample = _sample_rows(values[~np.isnan(values)])
    return float(np.sort(sample)[(len(sample) - 1) // 2]) if len(sample) else 0.0


def _sample_rows(values: NDArray[Any]) -> NDArray[Any]:
    """Return the same pseudorandom rows of all `values` of one length. A stride could alias."""
    if len(values) <= _SAMPLE_ROW_COUNT:
        return values
    return values[np.random.default_rng(0).integers(len(values), size=_SAMPLE_ROW_COUNT)]
