"""Cluster membership and means, with incremental updates for moving one row."""

from typing import Any, NamedTuple

import numpy as np

from kmeansd.engine.core.distances import compute_sq_distance
from kmeansd.engine.core.points import Points
from kmeansd.engine.core.spherical import compute_ss_change, project_center, update_center
from kmeansd.engine.runtime.array_types import Floats, Indices, Labels, Reals
from kmeansd.engine.runtime.jit import in_place_kernel, inline, jitable, kernel
from kmeansd.engine.runtime.thread_pool import ThreadPool, threaded

# Sums are reduced over fixed row blocks in order, so they do not depend on the thread count.
_BLOCK_ROWS = 4096
# The cost of one scalar operation on a row's column, relative to a vectorized one.
SCALAR_COST = 24.0


class Partition(NamedTuple):
    """On a sphere, `means` are projected onto it and `totals` are resultants."""

    labels: Labels  # (n,)
    means: Floats  # (k, columns); an empty cluster keeps its previous center
    totals: Floats  # (k,) total weight per cluster
    counts: Indices  # (k,) row count per cluster


@kernel
def build_partition(points: Points, labels: Labels, centers: Floats) -> Partition:
    """Group `points` by (n,) `labels`, not copied. Empty clusters keep their row of `centers`."""
    rows, (k, column_count) = points.rows, centers.shape
    means, sums = centers.copy(), np.zeros((k, column_count))
    totals, counts = np.zeros(k), np.zeros(k, np.int64)
    for row in range(len(rows)):
        cluster, weight = np.uint64(labels[row]), points.weights[row]
        # Summing offsets from a member loses no precision far from the origin, and makes the mean
        # of equal rows exact.
        if counts[cluster] == 0:
            for column in range(column_count):
                means[cluster, column] = rows[row, column]
        counts[cluster] += 1
        totals[cluster] += weight
        for column in range(column_count):
            sums[cluster, column] += weight * (rows[row, column] - means[cluster, column])
    for index in range(k):
        if counts[index]:
            for column in range(column_count):
                means[index, column] += sums[index, column] / totals[index]
            if len(points.sphere):
                totals[index] *= project_center(points.sphere, means, index)
    return Partition(labels, means, totals, counts)


@inline
def compute_removal_gain(points: Points, partition: Partition, row: int) -> float:
    """Return the decrease in `within_ss` if `row` of `points` leaves its `partition` cluster."""
    cluster, weight = partition.labels[row], points.weights[row]
    if partition.counts[cluster] == 1:
        return 0.0
    cluster_weight = partition.totals[cluster]
    squared = compute_sq_distance(points.rows, row, partition.means, cluster)
    if len(points.sphere):
        return -compute_ss_change(points.sphere, cluster_weight, -np.float64(weight), squared)
    remaining = cluster_weight - weight
    return float(weight * cluster_weight / remaining * squared) if remaining > 0 else 0.0


@inline
def compute_insertion_cost(points: Points, partition: Partition, row: int, cluster: int) -> float:
    """Return the increase in `within_ss` if `row` of `points` joins `cluster` of `partition`."""
    weight, cluster_weight = points.weights[row], partition.totals[cluster]
    squared = compute_sq_distance(points.rows, row, partition.means, cluster)
    if len(points.sphere):
        return compute_ss_change(points.sphere, cluster_weight, np.float64(weight), squared)
    return float(weight * cluster_weight / (cluster_weight + weight) * squared)


@inline
def move_row(points: Points, partition: Partition, row: int, target: int) -> None:
    """Move `row` of `points` to cluster `target`, updating all arrays of `partition` in place."""
    labels, means, totals, counts = partition
    old: Any = np.uint64(labels[row])
    new: Any = np.uint64(target)
    weight = points.weights[row]
    labels[row] = target
    counts[old] -= 1
    counts[new] += 1
    if len(points.sphere):
        sphere, values, weight64 = points.sphere, points.rows[np.uint64(row)], np.float64(weight)
        if counts[old]:
            totals[old] = update_center(sphere, means, old, totals[old], values, -weight64)
        else:
            totals[old] = 0.0
        totals[new] = update_center(sphere, means, new, totals[new], values, weight64)
        return
    totals[old] = max(totals[old] - weight, 0.0) if counts[old] else 0.0
    totals[new] += weight
    removal_step = weight / totals[old] if totals[old] else 0.0
    insertion_step, is_singleton = weight / totals[new], counts[new] == 1
    for column in range(means.shape[1]):
        value = points.rows[np.uint64(row), column]
        means[old, column] -= removal_step * (value - means[old, column])
    for column in range(means.shape[1]):
        value = points.rows[np.uint64(row), column]
        updated = means[new, column] + insertion_step * (value - means[new, column])
        means[new, column] = value if is_singleton else updated


@in_place_kernel
def has_empty_cluster(partition: Partition) -> bool:
    """Return whether `partition` has a cluster with no rows."""
    return 0 in partition.counts


@kernel
def refill_empty_clusters(points: Points, partition: Partition, upper_bounds: Reals) -> int:
    """Move the highest-gain row of `points` to each empty cluster of `partition`.

    Returns the number moved, and sets their (n,) `upper_bounds` to infinity. A cluster stays empty
    only if every row equals its center.
    """
    gains = np.empty(len(points.rows))
    for row in range(len(gains)):
        gains[row] = compute_removal_gain(points, partition, row)
    refilled_count = 0
    for cluster in range(len(partition.counts)):
        while partition.counts[cluster] == 0:
            row = int(gains.argmax())
            if gains[row] <= 0:
                return refilled_count
            gains[row] = 0
            if partition.counts[partition.labels[row]] > 1:
                move_row(points, partition, row, cluster)
                upper_bounds[row] = np.inf
                refilled_count += 1
    return refilled_count


@jitable
def compute_within_ss(
    points: Points, labels: Labels, centers: Floats, pool: ThreadPool | None
) -> float:
    """Return the weighted sum of squared distances from `points` to `centers[labels]` (float64)."""
    sums = np.empty(-(-len(labels) // _BLOCK_ROWS))
    cost = points.rows.size * SCALAR_COST
    _sum_blocks(pool, len(sums), cost, points, labels, centers, sums)
    return _sum_in_order(sums)


@threaded
@in_place_kernel
def _sum_blocks(
    start: int, stop: int, points: Points, labels: Labels, centers: Floats, sums: Floats
) -> None:
    for block in range(start, stop):
        block_ss = 0.0
        for row in range(block * _BLOCK_ROWS, min((block + 1) * _BLOCK_ROWS, len(labels))):
            squared = compute_sq_distance(points.rows, row, centers, labels[row])
            block_ss += points.weights[row] * squared
        sums[block] = block_ss


@in_place_kernel
def _sum_in_order(sums: Floats) -> float:
    return float(sums.sum())


@threaded
@in_place_kernel
def _fill_squared_distances(
    start: int, stop: int, rows: Reals, labels: Labels, centers: Floats, out: Floats
) -> None:
    for row in range(start, stop):
        out[row] = compute_sq_distance(rows, row, centers, labels[row])


def compute_squared_distances(
    rows: Reals, labels: Labels, centers: Floats, pool: ThreadPool
) -> Floats:
    """Return the (n,) float64 squared distances from `rows` to `centers[labels]`."""
    result = np.empty(len(rows))
    _fill_squared_distances(pool, len(rows), rows.size * SCALAR_COST, rows, labels, centers, result)
    return result


@kernel
def group_rows(labels: Labels, k: int) -> tuple[Indices, Indices]:
    """Return row indices sorted by `labels`, and the `k` + 1 cluster offsets into them."""
    offsets = np.zeros(k + 1, np.int64)
    for label in labels:
        offsets[label + 1] += 1
    for cluster in range(k):
        offsets[cluster + 1] += offsets[cluster]
    order, next_slots = np.empty(len(labels), np.int64), offsets.copy()
    for row in range(len(labels)):
        order[next_slots[labels[row]]] = row
        next_slots[labels[row]] += 1
    return order, offsets
