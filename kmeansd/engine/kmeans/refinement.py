"""The last step of a fit: exact float64 labels and sums on the input matrix, sorted by size."""

from typing import NamedTuple

import numpy as np

from kmeansd.engine.core.assignment import assign_rows
from kmeansd.engine.core.fit_input import FitInput
from kmeansd.engine.core.partition import build_partition, compute_squared_distances
from kmeansd.engine.kmeans.lloyd_hartigan import NO_CHANGE, ConvergenceCriteria, run_iterations
from kmeansd.engine.kmeans.restarts import BestRestart
from kmeansd.engine.runtime.array_types import Floats, Indices, Labels
from kmeansd.engine.runtime.jit import kernel
from kmeansd.engine.runtime.thread_pool import ThreadPool
from kmeansd.errors import UnusableColumnError


class Clusters(NamedTuple):
    """No cluster is empty. They are sorted by descending size unless their order was kept."""

    labels: Labels
    centers: Floats
    sizes: Indices
    cluster_ss: Floats
    squared_distances: Floats  # (n,) from each row to its center


def sort_clusters(
    fit_input: FitInput,
    labels: Labels,
    centers: Floats,
    squared_distances: Floats,
    keep_cluster_order: bool = False,
) -> tuple[Clusters, Indices]:
    """Return the clusters renumbered by descending size, and the previous label of each.

    Ties are ordered by first row; `keep_cluster_order` disables sorting. Entries of `labels` and
    `squared_distances` past the end of `fit_input` belong to rows of zero weight.
    """
    k, weights = len(centers), fit_input.exact_points.weights
    sizes, cluster_ss, first_rows = _summarize_clusters(labels, squared_distances, weights, k)
    order = np.arange(k) if keep_cluster_order else np.lexsort((first_rows, -sizes))
    labels = np.argsort(order).astype(np.int32)[labels]
    clusters = Clusters(labels, centers[order], sizes[order], cluster_ss[order], squared_distances)
    return clusters, order


@kernel
def _summarize_clusters(
    labels: Labels, squared_distances: Floats, weights: Floats, k: int
) -> tuple[Indices, Floats, Indices]:
    sizes, cluster_ss, first_rows = np.zeros(k, np.int64), np.zeros(k), np.zeros(k, np.int64)
    for row in range(len(labels) - 1, -1, -1):
        sizes[labels[row]] += 1
        if row < len(weights):
            cluster_ss[labels[row]] += weights[row] * squared_distances[row]
        first_rows[labels[row]] = row
    return sizes, cluster_ss, first_rows


@kernel
def find_typical_rows(labels: Labels, squared_distances: Floats, k: int) -> Indices:
    """Return for each of `k` `labels` the first row with the smallest `squared_distances`."""
    rows = np.full(k, -1)
    for row, label in enumerate(labels):
        if rows[label] < 0 or squared_distances[row] < squared_distances[rows[label]]:
            rows[label] = row
    return rows


class RefinedFit(NamedTuple):
    clusters: Clusters  # every row is assigned to its nearest center
    iterations: int
    stopped_by: int


def refine_float64(
    fit_input: FitInput,
    best_restart: BestRestart,
    criteria: ConvergenceCriteria,
    pool: ThreadPool,
    keep_cluster_order: bool = False,
) -> RefinedFit:
    """Converge `best_restart` on `fit_input` in float64, if `criteria` allows, and sort it."""
    points, centers = fit_input.exact_points, fit_input.from_search_units(best_restart.centers)
    iterations, stopped_by = best_restart.iterations, best_restart.stopped_by
    remaining_count = criteria.max_iterations - iterations
    if stopped_by == NO_CHANGE or (criteria.tolerance == 0 and remaining_count > 0):
        # float32 can misassign a near tie. Two iterations without a change only repeat the search's
        # last one, so they are not counted. Only a Lloyd optimum is guaranteed, and Hartigan's
        # method can cycle when values are so large that their means are rounded.
        remaining = ConvergenceCriteria(False, remaining_count + 2, criteria.tolerance)
        optimum = run_iterations(points, centers, remaining, pool)
        iterations, stopped_by = iterations + optimum.iterations - 2, optimum.stopped_by
        labels = optimum.partition.labels
        centers = build_partition(points, labels, optimum.partition.means).means
    if stopped_by != NO_CHANGE:
        labels = assign_rows(points, centers, pool).targets
    labels, squared_distances = _fill_empty_clusters(fit_input, labels, centers, pool)
    clusters, _ = sort_clusters(fit_input, labels, centers, squared_distances, keep_cluster_order)
    return RefinedFit(clusters, iterations, stopped_by)


def _fill_empty_clusters(
    fit_input: FitInput, labels: Labels, centers: Floats, pool: ThreadPool
) -> tuple[Labels, Floats]:
    """Move the `centers` of empty clusters to the farthest rows, in place, and relabel."""
    while True:
        squared_distances = compute_squared_distances(fit_input.matrix, labels, centers, pool)
        empty = np.flatnonzero(np.bincount(labels, minlength=len(centers)) == 0)
        if len(empty) == 0:
            return labels, squared_distances
        if squared_distances.max() == 0:
            raise UnusableColumnError(
                "Some values are so much larger than the differences between rows that those rows "
                "are indistinguishable in float64. Remove the extreme values, or set 'scale'."
            )
        farthest = np.argsort(-squared_distances, kind="stable")[: len(empty)]
        centers[empty] = fit_input.matrix[farthest]
        labels = assign_rows(fit_input.exact_points, centers, pool).targets
