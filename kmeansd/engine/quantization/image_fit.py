"""Fit strategies for images, where 1% of the objective is 0.04 dB and is not visible.

Patches and colors form a continuum, so restarts reach similar optima. With few rows per cluster,
coarse restarts and one local search from the best come within 1% of a search from every restart, in
a third of the time. With many rows, the default restarts on a sample are cheap.
"""

from typing import NamedTuple

import numpy as np

from kmeansd.engine.core.fit_input import FitInput
from kmeansd.engine.core.unique_rows import UniqueRows
from kmeansd.engine.kmeans.fit import Fitter
from kmeansd.engine.kmeans.strategy import Effort, KMeansConfig, Strategy, choose_strategy
from kmeansd.engine.quantization.codebook import encode_rows
from kmeansd.engine.runtime.random_streams import SAMPLE, create_numpy_generator
from kmeansd.engine.runtime.thread_pool import ThreadPool


class _SearchConfig(NamedTuple):
    tolerance: float
    max_failed_rounds: int


TOLERANCES: dict[Effort, float] = {"fast": 2e-3, "balanced": 2e-4, "best": 1e-5}
_SEARCHES = {"fast": _SearchConfig(3e-3, 1), "balanced": _SearchConfig(1e-3, 2)}
_MAX_COARSE_ROWS_PER_CLUSTER = 256
_MIN_SAMPLE_ROWS, _SAMPLE_ROWS_PER_CLUSTER = 1024, 24
_COARSE_TOLERANCE = 1e-2
_MAX_FIT_VALUES, _FIT_ROWS_PER_CLUSTER = 2**23, 512
_INITIAL_CENTER_COUNT = 32


class ImageFitter(Fitter):
    """Fits `config` to the weighted `unique_rows` of an image, with the image strategy."""

    def __init__(self, unique_rows: UniqueRows, config: KMeansConfig, pool: ThreadPool) -> None:
        super().__init__(_build_fit_input(unique_rows, config, pool), config, pool)
        self.strategy = choose_image_strategy(config, *self.fit_input.matrix.shape)


def get_max_fit_rows(k: int, column_count: int) -> int:
    """Return the row limit for `k` and `column_count`. Floats take 12 times a photo's memory."""
    return max(_MAX_FIT_VALUES // column_count, _FIT_ROWS_PER_CLUSTER * k)


def choose_image_strategy(config: KMeansConfig, row_count: int, column_count: int) -> Strategy:
    """Return the strategy for `config` on `row_count` unique rows of `column_count` samples."""
    default = choose_strategy(config, row_count, column_count)
    if config.effort not in _SEARCHES or row_count > _MAX_COARSE_ROWS_PER_CLUSTER * config.k:
        return default
    (tolerance, max_failed_rounds), base = _SEARCHES[config.effort], default.finish
    sample_rows = max(_MIN_SAMPLE_ROWS, _SAMPLE_ROWS_PER_CLUSTER * config.k)
    coarse = base.convergence._replace(tolerance=_COARSE_TOLERANCE)
    final = base.convergence._replace(tolerance=tolerance)
    return default._replace(
        sample_row_count=sample_rows if 2 * sample_rows <= row_count else row_count,
        restart=base._replace(convergence=coarse),
        finish=base._replace(convergence=final, max_failed_rounds=max_failed_rounds),
    )


def _build_fit_input(unique_rows: UniqueRows, config: KMeansConfig, pool: ThreadPool) -> FitInput:
    """Return all `unique_rows`, or a weighted sample that covers both common and outlying rows.

    A third of the probability is uniform, which yields at least k rows however skewed the rest is.
    """
    rows, counts, _ = unique_rows
    if len(rows) > (size := get_max_fit_rows(config.k, rows.shape[1])):
        rng = create_numpy_generator(config.seed, SAMPLE).spawn(1)[0]
        centers = rows[rng.integers(len(rows), size=_INITIAL_CENTER_COUNT)]
        losses = counts * encode_rows(rows, centers, pool).squared_distances
        probabilities = size / 3 * (1 / len(rows) + counts / counts.sum() + losses / losses.sum())
        indices = np.flatnonzero(rng.random(len(rows)) < probabilities)
        rows, counts = rows[indices], counts[indices] / np.minimum(probabilities[indices], 1)
    return FitInput(rows.astype(np.float64), counts)
