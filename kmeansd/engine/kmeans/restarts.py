"""Restarts: repeat initialization, iterations and local search, and keep the best result."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kmeansd.engine.core.assignment import estimate_assignment_cost
from kmeansd.engine.core.partition import build_partition, compute_within_ss
from kmeansd.engine.core.points import Points, make_points
from kmeansd.engine.kmeans.initialization import choose_initial_centers
from kmeansd.engine.kmeans.lloyd_hartigan import ConvergenceCriteria, run_iterations
from kmeansd.engine.kmeans.random_swap import run_random_swaps
from kmeansd.engine.kmeans.split_merge import split_and_merge
from kmeansd.engine.runtime.array_types import Floats
from kmeansd.engine.runtime.jit import jitable, kernel
from kmeansd.engine.runtime.random_streams import open_stream
from kmeansd.engine.runtime.thread_pool import ThreadPool

_ITERATIONS_PER_RUN = 10
# Up to this cost, an assignment step is too short to parallelize or to call from Python.
_MAX_COMPILED_LOOP_COST = 2e7
# Concurrent restarts each hold their own per-row state.
_MAX_CONCURRENT_RESTART_ROWS = 100_000


class RestartConfig(NamedTuple):
    """The parameters of one restart."""

    k: int
    trial_count: int  # candidate rows per initial center
    by_distance: bool  # k-means++ if true, otherwise random rows
    convergence: ConvergenceCriteria
    max_failed_rounds: int  # of split-merge
    swap_count: int  # random swap trials

    def estimate_cost(self, row_count: int, column_count: int) -> float:
        """Return the approximate cost units on `row_count` x `column_count` values."""
        run_count = 2 + 2 * self.max_failed_rounds + self.swap_count
        step_cost = estimate_assignment_cost(row_count, column_count, self.k)
        return run_count * _ITERATIONS_PER_RUN * step_cost


class BestRestart(NamedTuple):
    """The best of several restarts, and the `within_ss` of each."""

    restart_ss: Floats
    centers: Floats
    iterations: int
    stopped_by: int


class RestartBatch(NamedTuple):
    """The arguments of `run_restarts`, with empty arrays instead of None."""

    points: Points
    exact_points: Points
    config: RestartConfig
    initial_centers: Floats
    seed: int


def run_restarts(
    points: Points,
    config: RestartConfig,
    seed: int,
    indices: range,
    pool: ThreadPool,
    initial_centers: Floats | None = None,
    exact_points: Points | None = None,
) -> BestRestart:
    """Run the restarts `indices` of `seed` on `points` with `config`.

    `initial_centers` replaces the initialization. If `exact_points` (the same rows in float64, in
    any units) is passed, the resulting partitions are scored on it.
    """
    row_count, column_count = points.rows.shape
    empty, count = np.empty((0, column_count)), len(indices)
    initial_centers = empty if initial_centers is None else initial_centers
    exact_points = exact_points or make_points(empty, tiled=False)
    batch = RestartBatch(points, exact_points, config, initial_centers, seed)

    if should_compile_loop(points, config.k):
        parts = pool.split_range(count, count * config.estimate_cost(row_count, column_count))
        ranges = [indices[first:stop] for first, stop in parts]
        results = pool.map(lambda part: _run_compiled(batch, part.start, part.stop), ranges)
    elif count >= pool.thread_count and row_count <= _MAX_CONCURRENT_RESTART_ROWS:
        serial_pool = pool.to_single_threaded()
        results = pool.map(lambda index: run_batch(batch, index, index + 1, serial_pool), indices)
    else:
        results = [run_batch(batch, indices.start, indices.stop, pool)]
    return merge_restart_batches(results)


def should_compile_loop(points: Points, k: int) -> bool:
    """Return whether a fit of `k` clusters to `points` should run as one compiled loop."""
    # Compiling the loop for float64 too would double the compile time, for rare inputs.
    row_count, column_count = points.rows.shape
    cost = estimate_assignment_cost(row_count, column_count, k)
    return cost <= _MAX_COMPILED_LOOP_COST and points.rows.dtype == np.float32


def merge_restart_batches(results: Sequence[BestRestart]) -> BestRestart:
    """Combine the `results` of consecutive restart batches. Ties take the earliest."""
    best = min(results, key=lambda result: result.restart_ss.min())
    return best._replace(restart_ss=np.concatenate([result.restart_ss for result in results]))


@jitable
def run_batch(batch: RestartBatch, first: int, stop: int, pool: ThreadPool | None) -> BestRestart:
    """Run restarts `first` to `stop` - 1 of `batch` in sequence, and return the best."""
    points, exact_points, config, initial_centers, seed = batch
    k, trial_count, by_distance, criteria, max_failed_rounds, swap_count = config
    restart_ss = np.empty(stop - first)
    best_restart, min_ss = BestRestart(restart_ss, initial_centers, 0, 0), np.inf
    for index in range(first, stop):
        stream, centers = open_stream(seed, index), initial_centers
        if len(initial_centers) == 0:
            centers = choose_initial_centers(points, k, trial_count, by_distance, stream, pool)
        optimum = run_iterations(points, centers, criteria, pool)
        optimum = split_and_merge(points, optimum, criteria, max_failed_rounds, stream, pool)
        optimum = run_random_swaps(points, optimum, criteria, swap_count, stream, pool)
        labels, means = optimum.partition.labels, optimum.partition.means
        within_ss = optimum.within_ss
        if len(exact_points.rows):
            exact_means = build_partition(exact_points, labels, means).means
            within_ss = compute_within_ss(exact_points, labels, exact_means, pool)
        restart_ss[index - first] = within_ss
        if within_ss < min_ss:
            best_restart = BestRestart(restart_ss, means, optimum.iterations, optimum.stopped_by)
            min_ss = within_ss
    return best_restart


@kernel
def _run_compiled(batch: RestartBatch, first: int, stop: int) -> BestRestart:
    return run_batch(batch, first, stop, None)
