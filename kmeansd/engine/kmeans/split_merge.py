"""Directed local search: merge the cheapest clusters and split the most expensive ones.

Iterations cannot move a center past other clusters. Each round merges low-cost pairs, splits as
many high-gain clusters, iterates, and keeps the result if it is better. Like breathing k-means
(Fritzke, 2020), it moves many centers per round while that lowers `within_ss`.
"""

import numpy as np

from kmeansd.engine.core.distances import compute_sq_distance
from kmeansd.engine.core.partition import Partition
from kmeansd.engine.core.points import Points
from kmeansd.engine.kmeans.bisection import Splits, find_splits
from kmeansd.engine.kmeans.lloyd_hartigan import ConvergenceCriteria, LocalOptimum, run_iterations
from kmeansd.engine.runtime.array_types import Floats, Indices
from kmeansd.engine.runtime.jit import in_place_kernel, inline, jitable, kernel
from kmeansd.engine.runtime.random_streams import RandomStream, draw_uniform
from kmeansd.engine.runtime.thread_pool import ThreadPool, threaded

# Iterations recover part of a merge's cost, so a split is tried if it gains this fraction of it.
_MIN_GAIN_RATIO = 0.6
# A round with a smaller relative improvement counts as failed, but its result is kept.
_MIN_IMPROVEMENT = 1e-4
# Choosing each pair scans all the clusters.
_MAX_MOVES_PER_ROUND = 1024


@jitable
def split_and_merge(
    points: Points,
    best: LocalOptimum,
    criteria: ConvergenceCriteria,
    max_failed_rounds: int,
    stream: RandomStream,
    pool: ThreadPool | None,
) -> LocalOptimum:
    """Improve `best` on `points` until `max_failed_rounds` rounds have failed."""
    k, column_count = best.partition.means.shape
    max_moves, failed_rounds = min(k, _MAX_MOVES_PER_ROUND), 0
    while failed_rounds < max_failed_rounds and k > 2 and best.within_ss > 0:
        start = best
        splits = find_splits(points, start.partition, pool)
        costs, partners = np.empty(k), np.empty(k, np.int64)
        _find_merges(pool, k, 8.0 * k * k * column_count, start.partition, costs, partners)
        while failed_rounds < max_failed_rounds and best.within_ss == start.within_ss:
            noise = min(failed_rounds, 2) / 2
            centers, move_count = _move_centers(
                start.partition, splits, costs, partners, max_moves, noise, stream
            )
            trial = run_iterations(points, centers, criteria, pool)
            if trial.within_ss >= start.within_ss * (1 - max(_MIN_IMPROVEMENT, criteria.tolerance)):
                max_moves, failed_rounds = max(1, move_count // 2), failed_rounds + 1
            if trial.within_ss < best.within_ss:
                best = trial
    return best


@threaded
@in_place_kernel
def _find_merges(
    start: int, stop: int, partition: Partition, costs: Floats, partners: Indices
) -> None:
    """Write each cluster's cheapest merge, by Ward's criterion, to (k,) `costs` and `partners`."""
    means, totals = partition.means, partition.totals
    for cluster in range(start, stop):
        costs[cluster], partners[cluster] = np.inf, cluster
        for other in range(len(means)):
            weight = totals[cluster] * totals[other] / (totals[cluster] + totals[other])
            cost = weight * compute_sq_distance(means, cluster, means, other)
            if other != cluster and cost < costs[cluster]:
                costs[cluster], partners[cluster] = cost, other


@kernel
def _move_centers(
    partition: Partition,
    splits: Splits,
    costs: Floats,
    partners: Indices,
    max_moves: int,
    noise: float,
    stream: RandomStream,
) -> tuple[Floats, int]:
    """Return the centers after up to `max_moves` merge-split pairs, and the number of pairs.

    `noise` perturbs the ranking, so that a failed round is not repeated exactly.
    """
    centers, totals, k = partition.means.copy(), partition.totals, len(costs)
    split_scores, merge_scores = np.empty(k), np.empty(k)
    for cluster in range(k):
        split_scores[cluster] = splits.gains[cluster] * (1 - noise * draw_uniform(stream))
        merge_scores[cluster] = (1 - noise * draw_uniform(stream)) / costs[cluster]
    for move_count in range(max_moves):
        freed = _find_max_positive(merge_scores)
        if freed < 0:
            return centers, move_count
        kept = partners[freed]
        split_scores[freed] = split_scores[kept] = 0
        split = _find_max_positive(split_scores)
        if split < 0 or (move_count and splits.gains[split] < _MIN_GAIN_RATIO * costs[freed]):
            return centers, move_count
        fraction = totals[freed] / (totals[freed] + totals[kept])
        for column in range(centers.shape[1]):
            centers[kept, column] += fraction * (centers[freed, column] - centers[kept, column])
            centers[split, column] = splits.halves[split, 0, column]
            centers[freed, column] = splits.halves[split, 1, column]
        split_scores[split] = merge_scores[split] = merge_scores[freed] = merge_scores[kept] = 0
        for cluster in range(k):
            if partners[cluster] in (split, freed, kept):
                merge_scores[cluster] = 0
    return centers, max_moves


@inline
def _find_max_positive(scores: Floats) -> int:
    """Return the index of the largest positive value in `scores`, or -1."""
    best_index, max_score = -1, 0.0
    for index in range(len(scores)):
        if scores[index] > max_score:
            best_index, max_score = index, scores[index]
    return best_index
