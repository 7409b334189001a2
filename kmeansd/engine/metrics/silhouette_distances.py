"""Each row's distances to its own cluster and to the nearest other cluster.

The mean distance to a cluster is at least the distance to its center, and at most the RMS distance,
which follows from its center and variance. These bounds prune most clusters.
"""

from typing import NamedTuple

import numpy as np

from kmeansd.engine.core.distances import find_two_nearest, sum_distances
from kmeansd.engine.core.partition import build_partition, compute_squared_distances
from kmeansd.engine.core.points import allocate_tiles, gather_rows, make_points
from kmeansd.engine.runtime.array_types import Floats, Indices, Labels
from kmeansd.engine.runtime.jit import inline, kernel
from kmeansd.engine.runtime.simd import count_lanes, get_lane_count, spill
from kmeansd.engine.runtime.thread_pool import ThreadPool, threaded

# Large enough that the rows that need one cluster fill whole tiles.
_BLOCK_TILES = 32
# Much larger than the float64 rounding error.
_RELATIVE_MARGIN = 1e-9


class ComparisonRows(NamedTuple):
    """The rows that distances are computed to, sorted by cluster."""

    rows: Floats
    weights: Floats
    offsets: Indices  # (k + 1,) cluster boundaries in `rows`
    totals: Floats  # (k,) total weight per cluster


class MeanDistances(NamedTuple):
    own_sums: Floats  # of the distances to the row's own cluster
    nearest: Floats  # minimum mean distance to another cluster
    neighbors: Labels  # that cluster; ties take the lowest label


class _ClusterMoments(NamedTuple):
    centers: Floats
    variances: Floats  # mean squared distance to each center
    rounding_error: float  # effect of rounded centers on the bounds


def compute_mean_distances(
    rows: Floats, labels: Labels, compared: ComparisonRows, cost: float, pool: ThreadPool
) -> MeanDistances:
    """Return the distances from float64 `rows` with `labels` to the clusters of `compared`."""
    count = len(rows)
    result = MeanDistances(np.zeros(count), np.full(count, np.inf), np.zeros(count, np.int32))
    tile_count = -(-count // get_lane_count(rows.dtype))
    labels, moments = labels.astype(np.int32, copy=False), _compute_moments(compared, pool)
    _fill_mean_distances(pool, tile_count, cost, rows, labels, compared, moments, result)
    return result


def _compute_moments(compared: ComparisonRows, pool: ThreadPool) -> _ClusterMoments:
    rows, weights, offsets, totals = compared
    k, column_count = len(totals), rows.shape[1]
    labels = np.repeat(np.arange(k, dtype=np.int32), np.diff(offsets))
    points = make_points(rows, weights, tiled=False)
    centers = build_partition(points, labels, np.zeros((k, column_count))).means
    squared_distances = compute_squared_distances(rows, labels, centers, pool)
    variances = np.bincount(labels, weights * squared_distances) / totals
    extent = max(rows.max(), -rows.min())
    rounding_error = float(_RELATIVE_MARGIN * extent * np.sqrt(column_count))
    return _ClusterMoments(centers, variances, rounding_error)


@threaded
@kernel
def _fill_mean_distances(
    start: int,
    stop: int,
    rows: Floats,
    labels: Labels,
    compared: ComparisonRows,
    moments: _ClusterMoments,
    result: MeanDistances,
) -> None:
    others, weights, offsets, totals = compared
    k, lane_count = len(totals), count_lanes(rows)
    block_size, end = _BLOCK_TILES * lane_count, min(stop * lane_count, len(rows))
    scratch, queue, ones = allocate_tiles(rows, 1), np.empty(block_size, np.int64), np.ones(k)
    # Squared distances from rows to centers, and each row's cutoff for pruning a cluster.
    to_centers, cutoffs = np.empty((_BLOCK_TILES, k, lane_count)), np.empty(block_size)
    for first in range(start * lane_count, end, block_size):
        count = min(block_size, end - first)
        for index in range(count):
            queue[index] = first + index
        for index in range(0, count, lane_count):
            gather_rows(rows, queue[index:], min(lane_count, count - index), scratch, 0)
            find_two_nearest(scratch, 0, moments.centers, ones, to_centers[index // lane_count])
        for index in range(count):
            min_squared = np.inf
            for cluster in range(k):
                if cluster != labels[first + index]:
                    squared = to_centers[index // lane_count, cluster, index % lane_count]
                    min_squared = min(min_squared, squared + moments.variances[cluster])
            cutoffs[index] = _compute_cutoff(np.sqrt(min_squared), moments)

        for cluster in range(k):
            low, high, queued_count = offsets[cluster], offsets[cluster + 1], 0
            for index in range(count):
                queue[queued_count] = first + index
                squared = to_centers[index // lane_count, cluster, index % lane_count]
                queued_count += (squared <= cutoffs[index]) | (cluster == labels[first + index])
            for index in range(0, queued_count, lane_count):
                tile_rows = min(lane_count, queued_count - index)
                gather_rows(rows, queue[index:], tile_rows, scratch, 0)
                sums = spill(sum_distances(scratch, 0, others, weights, low, high))
                for lane in range(tile_rows):
                    row, mean = queue[index + lane], sums[lane] / totals[cluster]
                    if cluster == labels[row]:
                        result.own_sums[row] = sums[lane]
                    elif mean < result.nearest[row]:
                        result.nearest[row], result.neighbors[row] = mean, cluster
                        cutoff = _compute_cutoff(mean, moments)
                        cutoffs[row - first] = min(cutoffs[row - first], cutoff)


@inline
def _compute_cutoff(mean: float, moments: _ClusterMoments) -> float:
    distance = mean * (1 + _RELATIVE_MARGIN) + moments.rounding_error
    return distance * distance
