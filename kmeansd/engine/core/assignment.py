"""The assignment step, which skips the rows whose bounds rule out a move.

A row's cost is `stay_factors[j] * distance²` in its own cluster and `join_factors[j] * distance²`
in another. Factors of 1 give Lloyd's rule; n/(n-1) and n/(n+1) give Hartigan's. Hamerly's two
bounds (2010), on the square roots of these costs, select the rows to recompute.

A call writes only to the rows in its range, so the result does not depend on the thread count.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from kmeansd.engine.core.distances import find_two_nearest
from kmeansd.engine.core.partition import SCALAR_COST, Partition
from kmeansd.engine.core.points import Points, allocate_tiles, gather_rows, get_tile_rows
from kmeansd.engine.runtime.array_types import Floats, Labels, Reals
from kmeansd.engine.runtime.jit import in_place_jitable, in_place_kernel, inline, jitable, kernel
from kmeansd.engine.runtime.simd import count_lanes, spill, sqrt
from kmeansd.engine.runtime.thread_pool import ThreadPool, threaded


class AssignmentState(NamedTuple):
    targets: Labels  # (n,) the proposed cluster of each row, which may be its current one
    upper_bounds: Reals  # (n,) on sqrt(cost in own cluster); infinity forces recomputation
    lower_bounds: Reals  # (n,) on sqrt(minimum cost in another cluster)
    centers: Reals  # (k, columns) for the next assignment step
    join_factors: Reals  # (k,)
    stay_factors: Reals  # (k,)
    bound_updates: Reals  # (k, 5) per-cluster bound corrections for the last center update


UPPER_SCALE, UPPER_DRIFT, _LOWER_SCALE, _LOWER_DRIFT, _STAY_OVER_JOIN = range(5)
# Up to this cost per row, computing a tile's distances is cheaper than checking its bounds.
_MAX_BRUTE_FORCE_COST = 200


@jitable
def estimate_assignment_cost(row_count: int, column_count: int, k: int) -> float:
    """Return the cost units to assign `row_count` x `column_count` values to `k` centers."""
    return row_count * (column_count + 6.0) * (k + SCALAR_COST)


@jitable
def assign_rows(points: Points, centers: Floats, pool: ThreadPool | None) -> AssignmentState:
    """Return a state whose `targets` label `points` by nearest `centers`, lowest on ties."""
    state = create_assignment_state(points, centers)
    propose_moves(points, state.targets, state, pool)
    return state


@in_place_jitable
def propose_moves(
    points: Points, labels: Labels, state: AssignmentState, pool: ThreadPool | None
) -> None:
    """Update the targets and bounds of `state`, for `points` with current (n,) `labels`."""
    k, column_count = state.centers.shape
    tile_count = len(points.weights) // points.tiles.shape[2]
    cost = estimate_assignment_cost(len(labels), column_count, k)
    if len(points.tiles) and k * (column_count + 6) <= _MAX_BRUTE_FORCE_COST:
        _assign_all(pool, tile_count, cost, points, labels, state)
    else:
        _assign_with_bounds(pool, tile_count, cost, points, labels, state)


@kernel
def create_assignment_state(points: Points, centers: Floats) -> AssignmentState:
    """Return the initial state for `points` and `centers`, with infinite upper bounds."""
    row_count, k, dtype = len(points.rows), len(centers), points.rows.dtype
    upper, lower = np.full(row_count, np.inf, dtype), np.zeros(row_count, dtype)
    join, stay, updates = np.ones(k, dtype), np.ones(k, dtype), np.ones((k, 5), dtype)
    for cluster in range(k):
        updates[cluster, UPPER_DRIFT] = 0
    targets = np.zeros(row_count, np.int32)
    return AssignmentState(targets, upper, lower, centers.astype(dtype), join, stay, updates)


@in_place_kernel
def update_centers(state: AssignmentState, partition: Partition, hartigan: bool) -> None:
    """Copy the means of `partition` to `state`, and set its factors and `bound_updates`."""
    centers, updates = state.centers, state.bound_updates
    lower_scale, max_cluster = 1.0, 0
    max_drift = second_drift = 0.0
    for cluster in range(len(centers)):
        squared = 0.0
        for column in range(centers.shape[1]):
            previous = centers[cluster, column]
            centers[cluster, column] = partition.means[cluster, column]
            squared += (np.float64(centers[cluster, column]) - previous) ** 2
        drift, size = np.sqrt(squared), partition.counts[cluster]
        join = size / (size + 1) if hartigan and size > 0 else 1.0
        stay = size / (size - 1) if hartigan and size > 1 else 1.0
        updates[cluster, UPPER_SCALE] = np.sqrt(stay / state.stay_factors[cluster])
        updates[cluster, UPPER_DRIFT] = np.sqrt(stay) * drift
        updates[cluster, _STAY_OVER_JOIN] = np.sqrt(stay / join)
        lower_scale = min(lower_scale, np.sqrt(join / state.join_factors[cluster]))
        state.join_factors[cluster], state.stay_factors[cluster] = join, stay
        if drift > max_drift:
            max_drift, second_drift, max_cluster = drift, max_drift, cluster
        elif drift > second_drift:
            second_drift = drift
    for cluster in range(len(centers)):
        updates[cluster, _LOWER_SCALE] = lower_scale
        updates[cluster, _LOWER_DRIFT] = second_drift if cluster == max_cluster else max_drift


@threaded
@in_place_kernel
def _assign_all(
    start: int, stop: int, points: Points, labels: Labels, state: AssignmentState
) -> None:
    for tile in range(start, stop):
        assign_tile(points.tiles, tile, get_tile_rows(points.rows, tile), labels, state, None)


@threaded
@kernel
def _assign_with_bounds(
    start: int, stop: int, points: Points, labels: Labels, state: AssignmentState
) -> None:
    rows, lane_count = points.rows, count_lanes(points.rows)
    scratch, queue, queued_count = allocate_tiles(rows, 1), np.empty(2 * lane_count, np.int64), 0
    for tile in range(start, stop):
        previous_count = queued_count
        for row in get_tile_rows(rows, tile):
            queue[queued_count] = row
            queued_count += _update_bounds(state, row, labels[row])
        # Gathering a row costs about as much as its distances to SCALAR_COST centers.
        gather_cost = (queued_count - previous_count) * (len(state.centers) + SCALAR_COST)
        if len(points.tiles) and gather_cost >= lane_count * len(state.centers):
            queued_count = previous_count
            assign_tile(points.tiles, tile, get_tile_rows(rows, tile), labels, state, None)
        while queued_count >= lane_count or (queued_count and tile == stop - 1):
            count = min(queued_count, lane_count)
            gather_rows(rows, queue, count, scratch, 0)
            assign_tile(scratch, 0, queue[:count], labels, state, None)
            queued_count -= count
            for slot in range(queued_count):
                queue[slot] = queue[count + slot]


@inline
def _update_bounds(state: AssignmentState, row: int, label: int) -> bool:
    """Widen the bounds of `row` by the last center update, and return whether they overlap."""
    index, own, updates = np.uint64(row), np.uint64(label), state.bound_updates
    upper = state.upper_bounds[index] * updates[own, UPPER_SCALE] + updates[own, UPPER_DRIFT]
    lower = state.lower_bounds[index] * updates[own, _LOWER_SCALE] - updates[own, _LOWER_DRIFT]
    state.upper_bounds[index], state.lower_bounds[index] = upper, lower
    return not upper < lower  # Unlike >=, this also recomputes a row with a NaN bound.


@inline
def assign_tile(
    tiles: Reals,
    tile: int,
    rows: Iterable[int],
    labels: Labels,
    state: AssignmentState,
    out: Reals | None,
) -> None:
    """Write the targets and bounds of `rows`, the first lanes of `tiles[tile]`, to `state`.

    `labels` are the current clusters. `out`, of shape (k, lanes), receives the squared distances.
    """
    centers, factors = state.centers, state.join_factors
    best, best_index, second, second_index = find_two_nearest(tiles, tile, centers, factors, out)
    min_roots, best_labels = spill(sqrt(best)), spill(best_index)
    second_roots, second_labels = spill(sqrt(second)), spill(second_index)
    for lane, row in enumerate(rows):
        index, label = np.uint64(row), np.int32(best_labels[lane])
        upper = min_roots[lane] * state.bound_updates[np.uint64(label), _STAY_OVER_JOIN]
        state.upper_bounds[index], state.lower_bounds[index] = upper, second_roots[lane]
        # Only Hartigan's factors can make a row leave its cheapest cluster.
        should_move = (upper > second_roots[lane]) & (label == labels[index])
        state.targets[index] = np.int32(second_labels[lane]) if should_move else label
