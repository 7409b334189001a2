"""Squared Euclidean distances, the inner loop of every algorithm.

They are sums of squared differences. The cheaper |x|² - 2x·c + |c|² suffers from cancellation, and
cannot resolve tight clusters far from the origin.
"""

import numpy as np

from kmeansd.engine.runtime.array_types import Reals
from kmeansd.engine.runtime.jit import inline, reduction
from kmeansd.engine.runtime.simd import (
    Vector,
    broadcast,
    count_lanes,
    load,
    multiply_add,
    select_less,
    sqrt,
    store,
)


@reduction
def compute_sq_distance(left: Reals, i: int, right: Reals, j: int) -> float:
    """Return the squared distance between `left[i]` and `right[j]`, in float64."""
    squared = 0.0
    for column in range(left.shape[1]):
        delta = np.float64(left[np.uint64(i), column]) - np.float64(right[np.uint64(j), column])
        squared += delta * delta
    return squared


@reduction
def compute_sq_distance_float32(left: Reals, i: int, right: Reals, j: int) -> np.float32:
    """Return the squared distance between float32 rows `left[i]` and `right[j]`, in float32."""
    squared = np.float32(0)
    for column in range(left.shape[1]):
        delta = left[np.uint64(i), column] - right[np.uint64(j), column]
        squared += delta * delta
    return squared


@inline
def compute_four_distances(
    tiles: Reals, tile: int, others: Reals, first: int
) -> tuple[Vector, ...]:
    """Return the squared distances from `tiles[tile]` to each of `others[first : first + 4]`."""
    # Indices past the end repeat the last row.
    column_count, last = others.shape[1], len(others) - 1
    a, b = np.uint64(first), np.uint64(min(first + 1, last))
    c, d = np.uint64(min(first + 2, last)), np.uint64(min(first + 3, last))
    sum_a = sum_b = sum_c = sum_d = broadcast(tiles, 0)
    for column in range(column_count):
        values = load(tiles, (tile * column_count + column) * count_lanes(tiles))
        delta = values - broadcast(tiles, others[a, column])
        sum_a = multiply_add(delta, delta, sum_a)
        delta = values - broadcast(tiles, others[b, column])
        sum_b = multiply_add(delta, delta, sum_b)
        delta = values - broadcast(tiles, others[c, column])
        sum_c = multiply_add(delta, delta, sum_c)
        delta = values - broadcast(tiles, others[d, column])
        sum_d = multiply_add(delta, delta, sum_d)
    return sum_a, sum_b, sum_c, sum_d


@inline
def sum_distances(
    tiles: Reals, tile: int, others: Reals, weights: Reals, start: int, stop: int
) -> Vector:
    """Sum the unsquared distances from `tiles[tile]` to `others[start:stop]`, times `weights`."""
    sums = broadcast(tiles, 0)
    for first in range(start, stop, 4):
        squared_distances = compute_four_distances(tiles, tile, others, first)
        for step in range(4):
            if first + step < stop:
                weight = broadcast(tiles, weights[np.uint64(first + step)])
                sums = multiply_add(sqrt(squared_distances[step]), weight, sums)
    return sums


@inline
def find_two_nearest(
    tiles: Reals, tile: int, centers: Reals, factors: Reals, out: Reals | None
) -> tuple[Vector, ...]:
    """Find the two smallest `factors[j] * distance²` from each row of `tiles[tile]` to `centers`.

    Returns the smallest, its j, the second smallest and its j. Ties take the lowest j. `out`, of
    shape (k, lanes), receives every squared distance.
    """
    best = second = broadcast(tiles, np.inf)
    best_index = second_index = broadcast(tiles, 0)
    for first in range(0, len(centers), 4):
        squared_distances = compute_four_distances(tiles, tile, centers, first)
        for offset in range(4):
            if first + offset < len(centers):
                if out is not None:
                    store(out, (first + offset) * count_lanes(tiles), squared_distances[offset])
                factor = broadcast(tiles, factors[np.uint64(first + offset)])
                cost = squared_distances[offset] * factor
                index = broadcast(tiles, first + offset)
                larger = select_less(cost, best, best, cost)
                larger_index = select_less(cost, best, best_index, index)
                best_index = select_less(cost, best, index, best_index)
                best = select_less(cost, best, cost, best)
                second_index = select_less(larger, second, larger_index, second_index)
                second = select_less(larger, second, larger, second)
    return best, best_index, second, second_index
