"""The denominators of outlier scores: a row's score is its distance over its cluster's."""

import numpy as np
from numpy.typing import NDArray

from kmeansd.preprocessing.column_values import Floats
from kmeansd.preprocessing.weights import count_observations

_QUANTILE = 0.99
# A distance below this fraction of a center's magnitude is the rounding error of its mean.
_ROUNDING_TOLERANCE = 1e-12


def compute_p99_distances(
    labels: NDArray[np.int32], distances: Floats, weights: Floats | None, centers: Floats
) -> Floats:
    """Return the 99th percentile of `distances` in each cluster of `labels`, always positive.

    The arrays hold only the rows of positive weight, in the units of `centers`.
    A cluster without spread gets the median of the others, or 1 if none has any.
    """
    if weights is not None:
        weights = weights * (count_observations(len(weights), weights) / weights.sum())
    k = len(centers)
    # NumPy uses a radix sort for integers of up to 16 bits.
    order = np.argsort(labels.astype(np.min_scalar_type(k)), kind="stable")
    clusters = np.split(order, np.bincount(labels, minlength=k).cumsum()[:-1])
    percentiles = np.array(
        [
            _compute_percentile(distances[rows], None if weights is None else weights[rows])
            for rows in clusters
        ]
    )
    has_spread = percentiles > _ROUNDING_TOLERANCE * np.abs(centers).max(axis=1)
    fallback = np.median(percentiles[has_spread]) if has_spread.any() else 1.0
    return np.where(has_spread, percentiles, fallback)


def _compute_percentile(distances: Floats, weights: Floats | None) -> float:
    """Interpolate linearly between order statistics, with `weights` as frequencies."""
    if weights is None:
        return float(np.quantile(distances, _QUANTILE))
    order = np.argsort(distances)
    cumulative = np.cumsum(weights[order])
    rank, fraction = divmod(_QUANTILE * max(0.0, cumulative[-1] - 1), 1)
    indices = np.searchsorted(cumulative[:-1], [rank, rank + 1], side="right")
    low, high = distances[order[indices]]
    return float(low + fraction * (high - low))
