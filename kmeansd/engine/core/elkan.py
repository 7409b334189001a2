"""The assignment step for wide rows, with a lower bound per row and center (Elkan, 2003).

In high dimensions all centers are about equally distant, so one bound per row skips few rows. Each
stored value is a distance plus its center's cumulative drift when it was computed. Subtracting the
current cumulative drift gives a lower bound, so center updates rewrite no values.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from kmeansd.engine.core.assignment import (
    UPPER_DRIFT,
    UPPER_SCALE,
    AssignmentState,
    assign_tile,
    create_assignment_state,
    estimate_assignment_cost,
)
from kmeansd.engine.core.distances import compute_sq_distance_float32
from kmeansd.engine.core.points import Points, allocate_tiles, gather_rows, get_tile_rows
from kmeansd.engine.runtime.array_types import Floats, Indices, Labels, Reals
from kmeansd.engine.runtime.jit import inline, kernel
from kmeansd.engine.runtime.simd import (
    broadcast,
    count_bits,
    count_lanes,
    load,
    mask_less_equal,
    sqrt,
    store,
)
from kmeansd.engine.runtime.thread_pool import ThreadPool, threaded

_MIN_COLUMNS, _MIN_CENTERS = 64, 12
# The number of bounds is limited to this or to the size of the matrix, whichever is larger.
_MAX_BOUND_COUNT = 2**22
# The cost of a single distance, relative to one computed as part of a tile.
_PAIR_COST = 4


class ElkanBounds(NamedTuple):
    values: Reals  # (tiles, k, lanes)
    cumulative_drift: Reals  # (k,)
    sqrt_join_factors: Reals  # (k,)


def should_use_elkan(points: Points, k: int) -> bool:
    """Return whether Elkan's bounds are faster than Hamerly's for `points` and `k`."""
    row_count, column_count = points.rows.shape
    fits_in_memory = k <= column_count or row_count * k <= _MAX_BOUND_COUNT
    is_wide = column_count >= _MIN_COLUMNS and k >= _MIN_CENTERS
    return fits_in_memory and is_wide and points.rows.dtype == np.float32


def assign_rows_elkan(
    points: Points, centers: Floats, pool: ThreadPool
) -> tuple[AssignmentState, ElkanBounds]:
    """Run `assign_rows` on float32 `points` and `centers`, and also return Elkan's bounds."""
    state = create_assignment_state(points, centers)
    k, lane_count = len(centers), points.tiles.shape[2]
    values = np.empty((len(points.weights) // lane_count, k, lane_count), np.float32)
    bounds = ElkanBounds(values, np.zeros(k, np.float32), np.ones(k, np.float32))
    propose_moves_elkan(points, state.targets, state, bounds, pool)
    return state, bounds


def propose_moves_elkan(
    points: Points, labels: Labels, state: AssignmentState, bounds: ElkanBounds, pool: ThreadPool
) -> None:
    """Run `propose_moves`, updating `bounds` instead of `state.lower_bounds`."""
    bounds.cumulative_drift[:] += state.bound_updates[:, UPPER_DRIFT] / np.sqrt(state.stay_factors)
    bounds.sqrt_join_factors[:] = np.sqrt(state.join_factors)
    cost = estimate_assignment_cost(len(labels), points.rows.shape[1], len(state.centers))
    _assign_tiles(pool, len(bounds.values), cost, points, labels, state, bounds)


@threaded
@kernel
def _assign_tiles(
    start: int,
    stop: int,
    points: Points,
    labels: Labels,
    state: AssignmentState,
    bounds: ElkanBounds,
) -> None:
    rows, lane_count, k = points.rows, count_lanes(points.rows), len(state.centers)
    scratch, indices = allocate_tiles(rows, 1), np.empty(lane_count, np.int64)
    upper = np.empty(lane_count, rows.dtype)  # upper bound per lane
    masks = np.empty(k, np.int64)  # per center, a bit mask of candidate lanes
    for tile in range(start, stop):
        first, count, unbounded_count = tile * lane_count, len(get_tile_rows(rows, tile)), 0
        for lane in range(lane_count):
            upper[lane], indices[lane] = -np.inf, first + lane
            if lane < count:
                updates = state.bound_updates[labels[first + lane]]
                previous = state.upper_bounds[first + lane]
                upper[lane] = previous * updates[UPPER_SCALE] + updates[UPPER_DRIFT]
                unbounded_count += upper[lane] == np.inf
        if unbounded_count < count:
            _find_candidates(bounds, tile, labels, count, upper, masks)
            _tighten_upper_bounds(rows, tile, labels, state, bounds, upper, masks)
            candidate_count = _find_candidates(bounds, tile, labels, count, upper, masks)
            if candidate_count * _PAIR_COST < lane_count * k:
                _evaluate_candidates(rows, tile, labels, state, bounds, upper, masks)
                continue
        tiles, index = points.tiles, tile
        if len(tiles) == 0:
            gather_rows(rows, indices, count, scratch, 0)
            tiles, index = scratch, 0
        assign_tile(tiles, index, get_tile_rows(rows, tile), labels, state, bounds.values[tile])
        for center in range(k):
            offset = (tile * k + center) * lane_count
            drift = broadcast(rows, bounds.cumulative_drift[center])
            store(bounds.values, offset, sqrt(load(bounds.values, offset)) + drift)


@inline
def _find_candidates(
    bounds: ElkanBounds, tile: int, labels: Labels, count: int, upper: Reals, masks: Indices
) -> int:
    """Set a bit in `masks[center]` for each lane that may move there. Return the bit count."""
    k, lane_count, candidate_count = len(masks), count_lanes(upper), 0
    for center in range(k):
        stored = load(bounds.values, (tile * k + center) * lane_count)
        lower = stored - broadcast(upper, bounds.cumulative_drift[center])
        scaled_lower = lower * broadcast(upper, bounds.sqrt_join_factors[center])
        masks[center] = mask_less_equal(scaled_lower, load(upper, 0))
    for lane in range(count):
        masks[labels[tile * lane_count + lane]] &= ~(1 << lane)
    for center in range(k):
        candidate_count += count_bits(masks[center])
    return candidate_count


@inline
def _tighten_upper_bounds(
    rows: Reals,
    tile: int,
    labels: Labels,
    state: AssignmentState,
    bounds: ElkanBounds,
    upper: Reals,
    masks: Indices,
) -> None:
    """Set `upper` to the exact sqrt(cost in own cluster) for each lane that is set in `masks`."""
    remaining = 0
    for center in range(len(masks)):
        remaining |= masks[center]
    while remaining:
        lane, remaining = trailing_zeros(remaining), remaining & (remaining - 1)
        row = tile * count_lanes(rows) + lane
        distance = np.sqrt(compute_sq_distance_float32(rows, row, state.centers, labels[row]))
        bounds.values[tile, labels[row], lane] = distance + bounds.cumulative_drift[labels[row]]
        upper[lane] = distance * np.sqrt(state.stay_factors[labels[row]])


@inline
def _evaluate_candidates(
    rows: Reals,
    tile: int,
    labels: Labels,
    state: AssignmentState,
    bounds: ElkanBounds,
    upper: Reals,
    masks: Indices,
) -> None:
    """Compute the distances that `masks` selects, and write the tile's targets and bounds."""
    for row in get_tile_rows(rows, tile):
        state.targets[row] = labels[row]
    for center in range(len(masks)):
        remaining = masks[center]
        while remaining:
            lane, remaining = trailing_zeros(remaining), remaining & (remaining - 1)
            row = tile * count_lanes(rows) + lane
            distance = np.sqrt(compute_sq_distance_float32(rows, row, state.centers, center))
            bounds.values[tile, center, lane] = distance + bounds.cumulative_drift[center]
            cost = distance * bounds.sqrt_join_factors[center]
            if cost < upper[lane] or (cost == upper[lane] and center < state.targets[row]):
                upper[lane], state.targets[row] = cost, center
    for lane, row in enumerate(get_tile_rows(rows, tile)):
        state.upper_bounds[row] = upper[lane]
