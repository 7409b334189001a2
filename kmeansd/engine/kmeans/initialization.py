"""Initial centers: greedy k-means++, or random distinct rows."""

import numpy as np

from kmeansd.engine.core.distances import compute_four_distances
from kmeansd.engine.core.points import Points
from kmeansd.engine.runtime.array_types import Floats, Reals
from kmeansd.engine.runtime.jit import in_place_kernel, inline, jitable
from kmeansd.engine.runtime.random_streams import RandomStream, draw_uniform
from kmeansd.engine.runtime.simd import broadcast, count_lanes, load, select_less, store, sum_lanes
from kmeansd.engine.runtime.thread_pool import ThreadPool, threaded


@jitable
def choose_initial_centers(
    points: Points,
    k: int,
    trial_count: int,
    by_distance: bool,
    stream: RandomStream,
    pool: ThreadPool | None,
) -> Floats:
    """Return `k` rows of the tiled `points` as (k, columns) centers, drawn from `stream`.

    Each step draws `trial_count` rows and keeps the one that lowers `within_ss` most. A row's
    probability mass is its weight, times its squared distance to the nearest center if
    `by_distance` (k-means++). A duplicate of a center is drawn only if no other row remains. The
    first j centers are an initialization for j clusters.
    """
    rows, tile_count = points.rows, len(points.tiles)
    centers = np.empty((k, rows.shape[1]))
    candidates = np.empty((trial_count, rows.shape[1]), rows.dtype)
    # Row t holds, after adding candidate t, each row's squared distance and each tile's mass.
    distances = np.empty((trial_count, len(points.weights)), rows.dtype)
    masses = np.empty((trial_count, tile_count))
    best = _init_masses(points, distances, masses)
    cost = float(rows.size * max(trial_count, 8))
    for center in range(k):
        drawn = candidates[: trial_count if center else 1]
        use_distance = by_distance and center > 0
        _draw_candidates(points, distances[best], masses[best], use_distance, stream, drawn)
        _evaluate_trials(
            pool, tile_count, cost, points, drawn, best, by_distance, distances, masses
        )
        best = _select_best_trial(drawn, masses, centers[center])
    return centers


def get_greedy_trial_count(k: int) -> int:
    """Return the usual 2 + ln `k`, rounded up to a multiple of the 4 that one pass computes."""
    return 4 * -(-(2 + int(np.log(k))) // 4)


@in_place_kernel
def _init_masses(points: Points, distances: Reals, masses: Floats) -> int:
    """Write the state with no centers to the last row of both arrays, and return its index."""
    trial = len(masses) - 1
    for tile in range(len(points.tiles)):
        offset = tile * count_lanes(distances)
        store(distances, trial * distances.shape[1] + offset, broadcast(distances, np.inf))
        masses[trial, tile] = sum_lanes(load(points.weights, offset))
    return trial


@in_place_kernel
def _draw_candidates(
    points: Points,
    distances: Reals,
    masses: Floats,
    by_distance: bool,
    stream: RandomStream,
    drawn: Reals,
) -> None:
    total_mass = masses.sum()
    for trial in range(len(drawn)):
        threshold = draw_uniform(stream) * total_mass
        row = _find_row(points, distances, masses, by_distance, threshold)
        for column in range(drawn.shape[1]):
            drawn[trial, column] = points.rows[row, column]


@inline
def _find_row(
    points: Points, distances: Reals, masses: Floats, by_distance: bool, threshold: float
) -> int:
    """Return the row at which the cumulative mass exceeds `threshold`, or the last with mass."""
    selected, tile_threshold = 0, threshold
    for tile in range(len(masses)):
        if masses[tile] > 0:
            selected, tile_threshold = tile, threshold
            threshold -= masses[tile]
            if threshold < 0:
                break
    first = selected = selected * count_lanes(distances)
    for row in range(first, min(first + count_lanes(distances), len(points.rows))):
        if distances[row] > 0:
            selected = row
            tile_threshold -= points.weights[row] * (distances[row] if by_distance else 1.0)
            if tile_threshold < 0:
                break
    return selected


@threaded
@in_place_kernel
def _evaluate_trials(
    start: int,
    stop: int,
    points: Points,
    drawn: Reals,
    best: int,
    by_distance: bool,
    distances: Reals,
    masses: Floats,
) -> None:
    zero = broadcast(distances, 0)
    for tile in range(start, stop):
        offset = tile * count_lanes(distances)
        previous = load(distances, best * distances.shape[1] + offset)
        weights = load(points.weights, offset)
        for first in range(0, len(drawn), 4):
            squared = compute_four_distances(points.tiles, tile, drawn, first)
            for step in range(4):
                trial = first + step
                if trial < len(drawn):
                    updated = select_less(squared[step], previous, squared[step], previous)
                    store(distances, trial * distances.shape[1] + offset, updated)
                    if by_distance:
                        row_masses = weights * updated
                    else:
                        row_masses = select_less(zero, updated, weights, zero)
                    masses[trial, tile] = sum_lanes(row_masses)


@in_place_kernel
def _select_best_trial(drawn: Reals, masses: Floats, center: Floats) -> int:
    best, min_mass = 0, np.inf
    for trial in range(len(drawn)):
        mass = masses[trial].sum()
        if mass < min_mass:
            best, min_mass = trial, mass
    for column in range(len(center)):
        center[column] = drawn[best, column]
    return best
