"""Lloyd's and Hartigan's methods: from initial centers to a local optimum.

Both alternate an assignment step, which proposes moves, with a pass in row order that applies them.
Lloyd applies every move. Hartigan applies a move only if it still lowers `within_ss`, and stops
when no single move does, which is also a fixed point of Lloyd's method.
"""

from typing import NamedTuple

import numpy as np

from kmeansd.engine.core.assignment import (
    AssignmentState,
    assign_rows,
    propose_moves,
    update_centers,
)
from kmeansd.engine.core.elkan import (
    ElkanBounds,
    assign_rows_elkan,
    propose_moves_elkan,
    should_use_elkan,
)
from kmeansd.engine.core.partition import (
    Partition,
    build_partition,
    compute_insertion_cost,
    compute_removal_gain,
    compute_within_ss,
    has_empty_cluster,
    move_row,
    refill_empty_clusters,
)
from kmeansd.engine.core.points import Points
from kmeansd.engine.core.spherical import project_centers
from kmeansd.engine.runtime.array_types import Floats
from kmeansd.engine.runtime.jit import in_place_jitable, in_place_kernel, jitable
from kmeansd.engine.runtime.thread_pool import ThreadPool

NO_CHANGE, TOLERANCE, MAX_ITERATIONS = range(3)
STOP_REASONS = ("no_change", "tolerance", "max_iterations")

# Keeps rounding error from moving a tied row back and forth.
_TIE_FACTOR = 1 - 1e-12


class ConvergenceCriteria(NamedTuple):
    hartigan: bool
    max_iterations: int  # includes the initial assignment
    tolerance: float  # stop when an iteration lowers `within_ss` by less than this fraction


class LocalOptimum(NamedTuple):
    partition: Partition
    within_ss: float
    iterations: int
    stopped_by: int


@jitable
def run_iterations(
    points: Points, centers: Floats, criteria: ConvergenceCriteria, pool: ThreadPool | None
) -> LocalOptimum:
    """Iterate on `points` from (k, columns) `centers` until `criteria` is met."""
    centers = project_centers(points.sphere, centers)
    if pool is not None and should_use_elkan(points, len(centers)):
        state, bounds = assign_rows_elkan(points, centers, pool)
    else:
        state, bounds = assign_rows(points, centers, pool), None
    partition = build_partition(points, state.targets.copy(), centers)
    if has_empty_cluster(partition):
        refill_empty_clusters(points, partition, state.upper_bounds)
    labels, means = partition.labels, partition.means
    within_ss = compute_within_ss(points, labels, means, pool) if criteria.tolerance > 0 else 0.0
    iterations, stopped_by = _iterate(points, partition, state, bounds, criteria, within_ss, pool)
    final_ss = compute_within_ss(points, labels, means, pool)
    return LocalOptimum(partition, final_ss, iterations, stopped_by)


@in_place_jitable
def _iterate(
    points: Points,
    partition: Partition,
    state: AssignmentState,
    bounds: ElkanBounds | None,
    criteria: ConvergenceCriteria,
    within_ss: float,
    pool: ThreadPool | None,
) -> tuple[int, int]:
    """Update `partition`, which starts at `within_ss`. Return iteration count and stop reason."""
    for iteration in range(2, criteria.max_iterations + 1):
        update_centers(state, partition, criteria.hartigan)
        if pool is not None and bounds is not None:
            propose_moves_elkan(points, partition.labels, state, bounds, pool)
        else:
            propose_moves(points, partition.labels, state, pool)
        move_count, gain = _apply_moves(points, partition, state, criteria.hartigan)
        within_ss -= gain
        has_empty = has_empty_cluster(partition)
        if has_empty and refill_empty_clusters(points, partition, state.upper_bounds):
            continue
        if move_count == 0:
            return iteration, NO_CHANGE
        # With tolerance 0, this ends a cycle of moves caused only by rounding error.
        if gain <= criteria.tolerance * within_ss:
            return iteration, TOLERANCE
    return criteria.max_iterations, MAX_ITERATIONS


@in_place_kernel
def _apply_moves(
    points: Points, partition: Partition, state: AssignmentState, hartigan: bool
) -> tuple[int, float]:
    """Move rows to `state.targets`. Return the move count and the decrease in `within_ss`."""
    move_count, gain = 0, 0.0
    for row in range(len(partition.labels)):
        target = state.targets[row]
        if target == partition.labels[row]:
            continue
        removal_gain = compute_removal_gain(points, partition, row)
        cost = compute_insertion_cost(points, partition, row, target)
        if hartigan:
            state.upper_bounds[row] = np.inf
        if not hartigan or cost < removal_gain * _TIE_FACTOR:
            move_row(points, partition, row, target)
            move_count += 1
            gain += removal_gain - cost
    return move_count, gain
