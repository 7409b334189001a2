"""Bootstrap Jaccard stability (Hennig, 2007), as in R's `clusterboot`."""

from dataclasses import replace

import numpy as np

from kmeansd.engine.core.assignment import assign_rows
from kmeansd.engine.core.fit_input import FitInput
from kmeansd.engine.core.unique_rows import count_unique_rows
from kmeansd.engine.kmeans.fit import Fitter
from kmeansd.engine.kmeans.strategy import KMeansConfig
from kmeansd.engine.metrics.external_scores import compute_contingency
from kmeansd.engine.runtime.array_types import Floats, Indices, Labels
from kmeansd.engine.runtime.random_streams import RESAMPLES, create_numpy_generator
from kmeansd.engine.runtime.thread_pool import ThreadPool

DISSOLVED_THRESHOLD, RECOVERED_THRESHOLD = 0.5, 0.75
# Concurrent resamples each hold a copy of their rows.
_MAX_CONCURRENT_MATRIX_SIZE = 2_000_000


def fit_resamples(
    fit_input: FitInput, config: KMeansConfig, indices: range, pool: ThreadPool
) -> Floats:
    """Return (count, k, columns) centers from `config` on resamples `indices` of `fit_input`."""

    def fit_resample(index: int, pool: ThreadPool) -> Floats:
        rows, seed = _draw_resample(len(fit_input.matrix), config.seed, index)
        resample = fit_input.select_rows(rows)
        k = count_unique_rows(resample.matrix, config.k)
        init = config.init[:k] if isinstance(config.init, np.ndarray) else config.init
        fit = Fitter(resample, replace(config, k=k, init=init, seed=seed), pool).fit()
        # With fewer than k unique rows, the extra centers are duplicates and stay empty.
        return fit.clusters.centers[np.arange(config.k) % k]

    if fit_input.matrix.size <= _MAX_CONCURRENT_MATRIX_SIZE:
        centers = pool.map(lambda index: fit_resample(index, pool.to_single_threaded()), indices)
    else:
        centers = [fit_resample(index, pool) for index in indices]
    return np.reshape(centers, (len(indices), config.k, fit_input.matrix.shape[1]))


def compute_jaccard_scores(
    fit_input: FitInput, labels: Labels, refits: Floats, seed: int, pool: ThreadPool
) -> Floats:
    """Return the best Jaccard index of each cluster of `labels` in `refits`: (resamples, k)."""
    resample_count, k, _ = refits.shape
    scores = np.zeros((resample_count, k))
    for index, centers in enumerate(refits):
        rows, _ = _draw_resample(len(labels), seed, index)
        targets = assign_rows(fit_input.exact_points, centers, pool).targets
        weights = None if fit_input.weights is None else fit_input.weights[rows]
        old, new, overlaps = compute_contingency(labels[rows], targets[rows], weights)
        unions = np.bincount(old, overlaps)[old] + np.bincount(new, overlaps)[new] - overlaps
        np.maximum.at(scores[index], old, overlaps / unions)
    return scores


def _draw_resample(row_count: int, seed: int, index: int) -> tuple[Indices, int]:
    """Return the unique indices of a bootstrap resample, and a seed for its fit."""
    rng = create_numpy_generator(seed, RESAMPLES + index)
    is_drawn = np.zeros(row_count, bool)
    is_drawn[rng.integers(row_count, size=row_count)] = True
    return np.flatnonzero(is_drawn), int(rng.integers(2**63))
