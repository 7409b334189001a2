"""Prediction strength (Tibshirani and Walther, 2005), as in R's fpc."""

import numpy as np

from kmeansd.engine.core.distances import find_two_nearest
from kmeansd.engine.core.points import Points, get_tile_rows, make_points
from kmeansd.engine.model_selection.k_path import KPath
from kmeansd.engine.model_selection.selection_sample import SelectionSample
from kmeansd.engine.runtime.array_types import Floats
from kmeansd.engine.runtime.jit import kernel
from kmeansd.engine.runtime.random_streams import SPLITS, create_numpy_generator, open_stream
from kmeansd.engine.runtime.simd import spill
from kmeansd.engine.runtime.thread_pool import ThreadPool

# Singleton clusters score 1, which inflates the strength as k approaches the size of a half.
MIN_ROWS_PER_CLUSTER = 4


def compute_prediction_strengths(
    sample: SelectionSample, indices: range, pool: ThreadPool
) -> Floats:
    """Return the strength by k for the splits `indices` of `sample`; NaN where k is too large."""
    rows, weights, _, sphere = sample.points
    k_max = max(1, min(sample.k_max, len(rows) // MIN_ROWS_PER_CLUSTER))

    def score_split(index: int) -> Floats:
        # A row's whole weight goes to one half, because a copy in each would predict itself.
        shuffled = create_numpy_generator(sample.seed, SPLITS + index).permutation(len(rows))
        halves = [
            make_points(rows[half], weights[half], tiled=True, sphere=sphere)
            for half in np.split(shuffled, [len(rows) // 2])
        ]
        stream = open_stream(sample.seed, SPLITS + index)
        serial_pool = pool.to_single_threaded()
        left, right = (sample.fit(half, k_max, stream, serial_pool) for half in halves)
        left_strengths = _compute_strengths(halves[0], left, right)
        return (left_strengths + _compute_strengths(halves[1], right, left)) / 2

    strengths = np.full((len(indices), sample.k_max), np.nan)
    strengths[:, :k_max] = np.reshape(pool.map(score_split, indices), (-1, k_max))
    return strengths


@kernel
def _compute_strengths(half: Points, own: KPath, other: KPath) -> Floats:
    """Return by k the minimum over `own` clusters of the fraction of pairs that `other` preserves.

    A pair of different rows of `half` is weighted by the product of their weights.
    """
    strengths = np.ones(len(own.labels))
    for k_index in range(1, len(strengths)):
        k = k_index + 1
        centers = other.centers[k_index, :k].astype(half.rows.dtype)
        ones, contingency = np.ones(k, half.rows.dtype), np.zeros((k, k))
        sizes, pair_weights, preserved_weights = np.zeros(k), np.zeros(k), np.zeros(k)
        for tile in range(len(half.tiles)):
            predicted = spill(find_two_nearest(half.tiles, tile, centers, ones, None)[1])
            for lane, row in enumerate(get_tile_rows(half.rows, tile)):
                label, other_label = own.labels[k_index, row], int(predicted[lane])
                weight = half.weights[row]
                pair_weights[label] += weight * sizes[label]
                preserved_weights[label] += weight * contingency[label, other_label]
                sizes[label] += weight
                contingency[label, other_label] += weight
        for cluster in range(k):
            if pair_weights[cluster] > 0:
                strength = preserved_weights[cluster] / pair_weights[cluster]
                strengths[k_index] = min(strengths[k_index], strength)
    return strengths
