"""Bisection of each cluster, at the best threshold along its first principal axis."""

from typing import NamedTuple

import numpy as np

from kmeansd.engine.core.partition import SCALAR_COST, Partition, group_rows
from kmeansd.engine.core.points import Points
from kmeansd.engine.runtime.array_types import Floats, Indices, Reals
from kmeansd.engine.runtime.jit import inline, jitable, kernel, reduction
from kmeansd.engine.runtime.thread_pool import ThreadPool, threaded

_POWER_ITERATIONS = 3
_BIN_COUNT = 16


class Splits(NamedTuple):
    gains: Floats  # (k,) decrease in `within_ss`; 0 if the cluster cannot be split
    halves: Floats  # (k, 2, columns) the means of the two halves


@jitable
def find_splits(points: Points, partition: Partition, pool: ThreadPool | None) -> Splits:
    """Return the best bisection found for each cluster in the `partition` of `points`."""
    k = len(partition.means)
    order, offsets = group_rows(partition.labels, k)
    splits = _allocate_splits(partition)
    cost = points.rows.size * SCALAR_COST * (_POWER_ITERATIONS + 2)
    _split_clusters(pool, k, cost, points, partition, order, offsets, splits)
    return splits


@kernel
def _allocate_splits(partition: Partition) -> Splits:
    k, column_count = partition.means.shape
    return Splits(np.zeros(k), np.zeros((k, 2, column_count)))


@threaded
@kernel
def _split_clusters(
    start: int,
    stop: int,
    points: Points,
    partition: Partition,
    order: Indices,
    offsets: Indices,
    splits: Splits,
) -> None:
    column_count = partition.means.shape[1]
    mean, axis, next_axis = np.empty(column_count), np.empty(column_count), np.empty(column_count)
    sums, totals = np.empty((_BIN_COUNT, column_count)), np.empty(_BIN_COUNT)
    for cluster in range(start, stop):
        members = order[offsets[cluster] : offsets[cluster + 1]]
        length = _find_mean(points, partition, cluster, members, mean)
        low, high = _find_axis(points, members, mean, axis, next_axis)
        if high > low:
            _fill_bins(points, members, mean, axis, low, high, sums, totals)
            gain = _find_best_split(mean, sums, totals, next_axis, splits.halves[cluster])
            if len(points.sphere):
                # Projection moves the halves further apart. Exact for halves of equal weight.
                separation = gain / (totals.sum() * points.sphere[-1] ** 2)
                gain *= 2 / (length + np.sqrt(length**2 + separation))
            splits.gains[cluster] = gain


@inline
def _find_mean(
    points: Points, partition: Partition, cluster: int, members: Indices, mean: Floats
) -> float:
    """Write the unprojected `mean` of `members`. Return its norm in radii (1 without a sphere)."""
    for column in range(len(mean)):
        mean[column] = partition.means[cluster, column]
    if len(points.sphere) == 0 or len(members) == 0:
        return 1.0
    weight = 0.0
    for index in range(len(members)):
        weight += points.weights[members[index]]
    length = float(partition.totals[cluster] / weight)
    for column in range(len(mean)):
        mean[column] += (length - 1) * (mean[column] - points.sphere[column])
    return length


@reduction
def _project_row(rows: Reals, row: int, mean: Floats, axis: Floats) -> float:
    projection = 0.0
    for column in range(len(mean)):
        projection += (rows[np.uint64(row), column] - mean[column]) * axis[column]
    return projection


@inline
def _find_axis(
    points: Points, members: Indices, mean: Floats, axis: Floats, next_axis: Floats
) -> tuple[float, float]:
    """Write an approximate principal `axis`, and return the range of `members` along it."""
    rows, low, high = points.rows, 0.0, 0.0
    for column in range(len(mean)):
        next_axis[column] = 0.0
    # Start from an uneven sum of a few members: a fixed vector could be orthogonal to the axis.
    for index in range(0, len(members), 1 + len(members) // 8):
        for column in range(len(mean)):
            offset = rows[members[index], column] - mean[column]
            next_axis[column] += offset / np.sqrt(2.0 + index)
    for _ in range(_POWER_ITERATIONS + 1):
        max_norm = 0.0
        for column in range(len(mean)):
            max_norm = max(max_norm, abs(next_axis[column]))
        if max_norm == 0:
            return 0.0, 0.0
        for column in range(len(mean)):
            axis[column], next_axis[column] = next_axis[column] / max_norm, 0.0
        low = high = 0.0
        for index in range(len(members)):
            row = members[index]
            projection = _project_row(rows, row, mean, axis)
            low, high = min(low, projection), max(high, projection)
            projection *= points.weights[row]
            for column in range(len(mean)):
                next_axis[column] += projection * (rows[np.uint64(row), column] - mean[column])
    return low, high


@inline
def _fill_bins(
    points: Points,
    members: Indices,
    mean: Floats,
    axis: Floats,
    low: float,
    high: float,
    sums: Floats,
    totals: Floats,
) -> None:
    """Write the weight `totals`, and `sums` of offsets from `mean`, of equal bins on `axis`."""
    for index in range(_BIN_COUNT):
        totals[index] = 0.0
        for column in range(len(mean)):
            sums[index, column] = 0.0
    for member in range(len(members)):
        row = np.uint64(members[member])
        fraction = (_project_row(points.rows, members[member], mean, axis) - low) / (high - low)
        slot = np.uint64(max(0, min(int(fraction * _BIN_COUNT), _BIN_COUNT - 1)))
        totals[slot] += points.weights[row]
        for column in range(len(mean)):
            sums[slot, column] += points.weights[row] * (points.rows[row, column] - mean[column])


@inline
def _find_best_split(
    mean: Floats, sums: Floats, totals: Floats, left_sum: Floats, halves: Floats
) -> float:
    """Write the `halves` of the best split between two bins, and return its gain."""
    total_weight, left, best_gain = 0.0, 0.0, 0.0
    for index in range(_BIN_COUNT):
        total_weight += totals[index]
    for column in range(len(mean)):
        left_sum[column] = 0.0
    for index in range(_BIN_COUNT - 1):
        left += totals[index]
        right, squared = total_weight - left, 0.0
        for column in range(len(mean)):
            left_sum[column] += sums[index, column]
            squared += left_sum[column] ** 2
        # Offsets from the mean sum to zero, so the right sum is minus the left sum.
        if left > 0 and right > 0 and squared * total_weight / (left * right) > best_gain:
            best_gain = squared * total_weight / (left * right)
            for column in range(len(mean)):
                halves[0, column] = mean[column] + left_sum[column] / left
                halves[1, column] = mean[column] - left_sum[column] / right
    return best_gain
