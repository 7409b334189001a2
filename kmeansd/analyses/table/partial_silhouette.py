"""The exact silhouette of incomplete rows, with each pair compared on the columns that both have.

As in R's `dist`, a Euclidean sum of squares is scaled up to the full number of columns. A pair
without a common column is skipped.
"""

import numpy as np

from kmeansd.engine.core.partition import group_rows
from kmeansd.engine.metrics.internal_scores import can_score
from kmeansd.engine.metrics.silhouette import SilhouetteScores
from kmeansd.engine.runtime.array_types import Floats, Labels
from kmeansd.engine.runtime.thread_pool import ThreadPool
from kmeansd.preprocessing.features import Features

_BLOCK_CELLS = 2**18
# Exceeds the rounding error of the matrix products, so that equal rows have a distance of 0.
_SHRINK_FACTOR = 1 - 1e-14
_EPSILON = 1e-12


def compute_partial_silhouette(
    features: Features, labels: Labels, k: int, thread_pool: ThreadPool
) -> SilhouetteScores | None:
    """Score the `k` nonempty clusters of `labels` on `features`, or return None if undefined."""
    fit_count = len(features.weighted_matrix)
    if not can_score(k, fit_count, features.weights):
        return None
    weights = np.zeros(len(labels))
    weights[:fit_count] = 1 if features.weights is None else features.weights
    with np.errstate(all="ignore"):
        means = _compute_mean_distances(features, labels, weights, k, thread_pool)
        rows = np.arange(len(labels))
        own_means = means[rows, labels]
        # A cluster without a comparable row is the neighbor only if no other has one.
        means = np.where(np.isnan(means), np.finfo(float).max, means)
        means[rows, labels] = np.inf
        neighbors = means.argmin(axis=1).astype(np.int32)
        nearest = means[rows, neighbors]
        widths = (nearest - own_means) / np.maximum(nearest, own_means)
    widths[np.isnan(widths) | (nearest == np.finfo(float).max)] = 0
    sums, totals = np.bincount(labels, weights * widths), np.bincount(labels, weights)
    average = float(sums.sum() / totals.sum())
    return SilhouetteScores(average, sums / totals, fit_count, 0.0, widths, neighbors)


def _compute_mean_distances(
    features: Features, labels: Labels, weights: Floats, k: int, thread_pool: ThreadPool
) -> Floats:
    """Return each row's mean distance to the other rows of each cluster, or NaN if it has none."""
    assert features.missing_mask is not None
    spherical, fit_count = features.preprocessor.metric == "cosine", len(features.weighted_matrix)
    origin = 0 if spherical else np.median(features.weighted_matrix, axis=0)
    values = np.where(features.missing_mask, 0, features.matrix - origin)
    is_present, squares = 1.0 - features.missing_mask, np.square(values)
    order, offsets = group_rows(labels[:fit_count], k)
    other_values, other_present, other_squares = values[order], is_present[order], squares[order]
    others = np.hstack([other_present, other_squares, -2 / _SHRINK_FACTOR * other_values])
    other_fractions = other_present / values.shape[1]
    means, step = np.empty((len(labels), k)), 1 + _BLOCK_CELLS // fit_count

    def fill_block(start: int) -> None:
        block = slice(start, start + step)
        with np.errstate(all="ignore"):
            if spherical:
                common = (squares[block] @ other_present.T) * (is_present[block] @ other_squares.T)
                products = values[block] @ other_values.T / np.sqrt(common)
                squared = 2 * _SHRINK_FACTOR - 2 * products
            else:
                common = is_present[block] @ other_fractions.T
                squared = np.hstack([squares[block], is_present[block], values[block]]) @ others.T
                squared /= common
            pair_weights = (common > 0) * weights[order]
            distances = np.sqrt(np.where(common > 0, squared, 0).clip(0))
            sums = np.add.reduceat(distances * pair_weights, offsets[:-1], axis=1)
            totals = np.add.reduceat(pair_weights, offsets[:-1], axis=1)
            # A row of weight w counts as w copies, and the other copies are at distance 0.
            self_weights = np.minimum(weights[block], 1)
            totals[np.arange(len(totals)), labels[block]] -= self_weights
            means[block] = sums / np.where(
                totals > _EPSILON * self_weights[:, None], totals, np.nan
            )

    thread_pool.map(fill_block, range(0, len(labels), step))
    return means
