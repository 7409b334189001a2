"""The best partition for every k from 1 to `k_max`: the fit that diagnostics repeat.

A restart is initialized once for all k, since its first j centers initialize j clusters. Each k
also starts from the best split of the result for k - 1, so `within_ss` never increases with k.
"""

from typing import NamedTuple

import numpy as np

from kmeansd.engine.core.assignment import estimate_assignment_cost
from kmeansd.engine.core.points import Points
from kmeansd.engine.kmeans.bisection import Splits, find_splits
from kmeansd.engine.kmeans.initialization import choose_initial_centers
from kmeansd.engine.kmeans.lloyd_hartigan import ConvergenceCriteria, LocalOptimum, run_iterations
from kmeansd.engine.kmeans.restarts import should_compile_loop
from kmeansd.engine.runtime.array_types import Floats, Labels
from kmeansd.engine.runtime.jit import in_place_kernel, jitable, kernel
from kmeansd.engine.runtime.random_streams import RandomStream
from kmeansd.engine.runtime.thread_pool import ThreadPool

_TRIAL_COUNT = 4
_ITERATIONS_PER_RUN = 12
_MAX_CALL_COST = 2e10


class KPath(NamedTuple):
    """Index k - 1 of each array holds the result for k clusters."""

    within_ss: Floats
    labels: Labels  # (k_max, n)
    centers: Floats  # (k_max, k_max, columns); only the first k centers of an entry are used


def fit_k_path(
    points: Points,
    k_max: int,
    restart_count: int,
    criteria: ConvergenceCriteria,
    stream: RandomStream,
    pool: ThreadPool,
) -> KPath:
    """Fit k = 1 to `k_max` on tiled `points`. With too few unique rows, some clusters are empty."""
    row_count, column_count = points.rows.shape
    cost = estimate_k_path_cost(row_count, column_count, k_max, restart_count)
    if should_compile_loop(points, k_max) and cost < _MAX_CALL_COST:
        return _fit_compiled(points, k_max, restart_count, criteria, stream)
    return fit_stepwise(points, k_max, restart_count, criteria, stream, pool)


def estimate_k_path_cost(
    row_count: int, column_count: int, k_max: int, restart_count: int
) -> float:
    """Return the approximate cost units of `fit_k_path` with `k_max` and `restart_count`."""
    run_count = (restart_count + 1) * k_max
    step_cost = estimate_assignment_cost(row_count, column_count, k_max // 2)
    return run_count * _ITERATIONS_PER_RUN * step_cost


@jitable
def fit_stepwise(
    points: Points,
    k_max: int,
    restart_count: int,
    criteria: ConvergenceCriteria,
    stream: RandomStream,
    pool: ThreadPool | None,
) -> KPath:
    """Run the loop of `fit_k_path`, interpreted with `pool` or compiled if it is None."""
    row_count, column_count = points.rows.shape
    initializations = [
        choose_initial_centers(points, k_max, _TRIAL_COUNT, True, stream, pool)
        for _ in range(restart_count)
    ]
    labels = np.empty((k_max, row_count), np.int32)
    k_path = KPath(np.empty(k_max), labels, np.zeros((k_max, k_max, column_count)))
    best = run_iterations(points, initializations[0][:1], criteria, pool)
    _store_optimum(k_path, best)
    for k in range(2, k_max + 1):
        splits = find_splits(points, best.partition, pool)
        centers = _apply_best_split(best.partition.means, splits)
        best = run_iterations(points, centers, criteria, pool)
        for initial_centers in initializations:
            optimum = run_iterations(points, initial_centers[:k], criteria, pool)
            if optimum.within_ss < best.within_ss:
                best = optimum
        _store_optimum(k_path, best)
    return k_path


@kernel
def _fit_compiled(
    points: Points,
    k_max: int,
    restart_count: int,
    criteria: ConvergenceCriteria,
    stream: RandomStream,
) -> KPath:
    return fit_stepwise(points, k_max, restart_count, criteria, stream, None)


@kernel
def _apply_best_split(means: Floats, splits: Splits) -> Floats:
    (k, column_count), best = means.shape, splits.gains.argmax()
    centers = np.empty((k + 1, column_count))
    for column in range(column_count):
        for cluster in range(k):
            centers[cluster, column] = means[cluster, column]
        centers[k, column] = means[best, column]
        if splits.gains[best] > 0:
            centers[best, column] = splits.halves[best, 0, column]
            centers[k, column] = splits.halves[best, 1, column]
    return centers


@in_place_kernel
def _store_optimum(k_path: KPath, optimum: LocalOptimum) -> None:
    labels, means = optimum.partition.labels, optimum.partition.means
    k_index = len(means) - 1
    k_path.within_ss[k_index] = optimum.within_ss
    for row in range(len(labels)):
        k_path.labels[k_index, row] = labels[row]
    for cluster in range(len(means)):
        for column in range(means.shape[1]):
            k_path.centers[k_index, cluster, column] = means[cluster, column]
