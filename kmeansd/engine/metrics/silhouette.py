"""Silhouette widths (Rousseeuw, 1987), in float64 and with memory linear in the row count."""

from typing import NamedTuple

import numpy as np

from kmeansd.engine.core.partition import group_rows
from kmeansd.engine.core.sampling import PrioritySample, draw_priority_sample
from kmeansd.engine.metrics.internal_scores import can_score
from kmeansd.engine.metrics.silhouette_distances import ComparisonRows, compute_mean_distances
from kmeansd.engine.runtime.array_types import Floats, Indices, Labels
from kmeansd.engine.runtime.random_streams import SILHOUETTE, create_numpy_generator
from kmeansd.engine.runtime.thread_pool import ThreadPool

# A sampled row is compared with at least this many rows per cluster. With fewer, the minimum of
# many noisy mean distances is biased low, and so is the estimate.
_MIN_COMPARED_ROWS = 400
_MIN_SCORED_ROWS = 2
# A square root costs about as much as this many columns. float64 doubles the total cost.
_SQRT_COST = 12
_EPSILON = 1e-15


class SilhouetteScores(NamedTuple):
    average: float
    by_cluster: Floats
    rows: int
    standard_error: float  # of the average; 0 if exact
    widths: Floats | None  # by row, if exact
    neighbors: Labels | None


def compute_silhouette(
    matrix: Floats,
    labels: Labels,
    k: int,
    max_rows: int,
    seed: int,
    pool: ThreadPool,
    weights: Floats | None = None,
) -> SilhouetteScores | None:
    """Score the `k` nonempty clusters of `labels` on `matrix`, or return None if undefined.

    Exact up to `max_rows` rows, otherwise estimated from a sample drawn with `seed`. Rows past the
    end of `weights` get a width but have zero weight.
    """
    weighted_count = len(matrix if weights is None else weights)
    if not can_score(k, weighted_count, weights):
        return None
    order, offsets = group_rows(labels[:weighted_count], k)
    if max_rows < weighted_count:
        members = np.split(order, offsets[1:-1])
        return _estimate_silhouette(matrix, labels, weights, members, max_rows, seed, pool)
    row_weights = np.zeros(len(matrix))
    row_weights[:weighted_count] = 1 if weights is None else weights
    totals = np.bincount(labels, row_weights).astype(np.float64)
    compared = ComparisonRows(matrix[order], row_weights[order], offsets, totals)
    # A row of weight w counts as w copies, and the other copies are neighbors at distance 0.
    widths, neighbors = _compute_widths(matrix, labels, np.minimum(row_weights, 1), compared, pool)
    sums = np.bincount(labels, row_weights * widths)
    average = float(sums.sum() / totals.sum())
    return SilhouetteScores(average, sums / totals, weighted_count, 0.0, widths, neighbors)


def estimate_silhouette_cost(row_count: int, column_count: int, k: int, max_rows: int) -> float:
    """Return the cost units of `compute_silhouette` for this shape, `k` and `max_rows`."""
    compared_count = min(row_count, max(max_rows, k * _MIN_COMPARED_ROWS))
    return 2.0 * min(row_count, max_rows) * compared_count * (column_count + _SQRT_COST)


def _estimate_silhouette(
    matrix: Floats,
    labels: Labels,
    weights: Floats | None,
    members: list[Indices],
    max_rows: int,
    seed: int,
    pool: ThreadPool,
) -> SilhouetteScores:
    """Estimate the scores from a sample stratified by cluster."""
    sizes = np.array([len(rows) for rows in members])
    totals = sizes if weights is None else np.bincount(labels[: len(weights)], weights)
    allocation = (totals * max_rows // totals.sum()).astype(np.int64)
    scored_counts = np.minimum(np.maximum(allocation, _MIN_SCORED_ROWS), sizes)
    compared_counts = np.minimum(np.maximum(allocation, _MIN_COMPARED_ROWS), sizes)
    rng = create_numpy_generator(seed, SILHOUETTE)
    strata = zip(members, compared_counts, strict=True)
    samples = [draw_priority_sample(rows, weights, count, rng) for rows, count in strata]
    get_weights = PrioritySample.get_adjusted_weights
    scored_weights = np.concatenate(list(map(get_weights, samples, scored_counts)))
    compared_weights = np.concatenate(list(map(get_weights, samples, compared_counts)))
    rows = np.concatenate([sample.rows for sample in samples])
    row_weights = np.concatenate([sample.weights for sample in samples])
    offsets = np.append(0, np.cumsum(compared_counts))
    compared_totals = np.add.reduceat(compared_weights, offsets[:-1])
    compared = ComparisonRows(matrix[rows], compared_weights, offsets, compared_totals)

    starts = offsets[:-1]
    indices = np.concatenate(list(map(np.arange, starts, starts + scored_counts)))
    added_weights = (compared_weights - row_weights)[indices]
    clusters, row_weights = labels[rows[indices]], row_weights[indices]
    self_weights = added_weights + np.minimum(row_weights, 1)
    widths, _ = _compute_widths(compared.rows[indices], clusters, self_weights, compared, pool)

    scored_totals, fractions = np.bincount(clusters, scored_weights), totals / totals.sum()
    by_cluster = np.bincount(clusters, scored_weights * widths) / scored_totals
    # A row both scored and compared has two correlated errors: four times the variance.
    variance_weights = scored_weights * (scored_weights - row_weights + 3 * added_weights)
    squared_errors = (widths - by_cluster[clusters]) ** 2
    variances = np.bincount(clusters, variance_weights * squared_errors) / scored_totals**2
    variances = variances * scored_counts / np.maximum(scored_counts - 1, 1)
    error = float(np.sqrt(fractions**2 @ variances))
    average = float(fractions @ by_cluster)
    return SilhouetteScores(average, by_cluster, len(indices), error, None, None)


def _compute_widths(
    rows: Floats, labels: Labels, self_weights: Floats, compared: ComparisonRows, pool: ThreadPool
) -> tuple[Floats, Labels]:
    """Return widths and neighbors. `self_weights` is each row's own weight within `compared`."""
    cost = 2.0 * len(rows) * len(compared.rows) * (rows.shape[1] + _SQRT_COST)
    own_sums, nearest, neighbors = compute_mean_distances(rows, labels, compared, cost, pool)
    other_weights = compared.totals[labels] - self_weights
    has_others = other_weights > _EPSILON * self_weights
    own_means = own_sums / np.where(has_others, other_weights, 1)
    defined = has_others & (own_means != nearest)
    scale = np.maximum(own_means, nearest)
    return np.divide(nearest - own_means, scale, np.zeros(len(rows)), where=defined), neighbors
