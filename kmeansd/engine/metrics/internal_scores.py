"""Internal validity indices of a partition. Each is NaN where it is undefined."""

import math

import numpy as np

from kmeansd.engine.core.distances import compute_sq_distance
from kmeansd.engine.runtime.array_types import Floats, Labels
from kmeansd.engine.runtime.jit import in_place_kernel
from kmeansd.engine.runtime.thread_pool import ThreadPool, threaded


def can_score(k: int, row_count: int, weights: Floats | None) -> bool:
    """Return whether `k` >= 2 and, by `row_count` or `weights`, a cluster has several rows."""
    return k >= 2 and (k < row_count or (weights is not None and bool(weights.max() > 1)))


def compute_calinski_harabasz(within_ss: float, total_ss: float, row_count: float, k: int) -> float:
    """Return the variance ratio of `k` clusters on `row_count` rows, from the sums of squares."""
    if not 2 <= k < row_count or within_ss == 0:
        return math.nan
    return ((total_ss - within_ss) / (k - 1)) / (within_ss / (row_count - k))


def compute_davies_bouldin(
    labels: Labels,
    squared_distances: Floats,
    centers: Floats,
    pool: ThreadPool,
    weights: Floats | None = None,
) -> float:
    """Return the index for `labels`, from each row's `squared_distances` to its `centers` row."""
    k = len(centers)
    if not can_score(k, len(labels), weights):
        return math.nan
    distances = np.sqrt(squared_distances)
    if weights is not None:
        distances *= weights
    spreads = np.bincount(labels, distances, k) / np.bincount(labels, weights, k)
    max_ratios = np.zeros(k)
    _compute_max_ratios(pool, k, 8.0 * k * centers.size, centers, spreads, max_ratios)
    return float(max_ratios.mean())


@threaded
@in_place_kernel
def _compute_max_ratios(
    start: int, stop: int, centers: Floats, spreads: Floats, max_ratios: Floats
) -> None:
    for cluster in range(start, stop):
        for other in range(len(centers)):
            if other != cluster:
                distance = np.sqrt(compute_sq_distance(centers, cluster, centers, other))
                ratio = (spreads[cluster] + spreads[other]) / distance
                max_ratios[cluster] = max(max_ratios[cluster], ratio)
