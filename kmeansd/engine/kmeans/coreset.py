"""The input of the restarts: its precision, and either all rows or a weighted sample."""

from typing import NamedTuple

import numpy as np

from kmeansd.engine.core.assignment import assign_rows
from kmeansd.engine.core.fit_input import FitInput
from kmeansd.engine.core.partition import compute_squared_distances
from kmeansd.engine.core.points import Points, make_points, with_tiles
from kmeansd.engine.kmeans.initialization import choose_initial_centers
from kmeansd.engine.kmeans.strategy import KMeansConfig
from kmeansd.engine.runtime.array_types import Floats, Indices
from kmeansd.engine.runtime.random_streams import (
    INITIAL_CENTERS,
    SAMPLE,
    create_numpy_generator,
    open_stream,
)
from kmeansd.engine.runtime.thread_pool import ThreadPool

# Clusters with this fraction of the total variance are only about 10,000 float32 ulps wide.
_MIN_FLOAT32_VARIANCE = 1e-6


class Coreset(NamedTuple):
    all_points: Points  # in search units
    sample: Points  # tiled; all rows if the table is not sampled
    exact_sample: Points  # the rows of `sample` in float64 and matrix units


def build_coreset(
    fit_input: FitInput, config: KMeansConfig, sample_row_count: int, pool: ThreadPool
) -> Coreset:
    """Sample about `sample_row_count` rows of `fit_input`, or all if it has no more than that."""
    # Iterating from user-supplied centers has one correct result, which float32 could miss.
    use_float64, seed = isinstance(config.init, np.ndarray), config.seed
    all_points, centers = prepare_search_points(
        fit_input, config.k, seed, pool, use_float64=use_float64
    )
    if sample_row_count >= len(fit_input.matrix):
        return Coreset(all_points, with_tiles(all_points), fit_input.exact_points)
    indices, probabilities = _draw_sample(all_points, centers, sample_row_count, seed, pool)
    exact = fit_input.exact_points
    weights = exact.weights[indices] / probabilities
    rows, search_weights = all_points.rows[indices], weights / fit_input.weight_unit
    sample = make_points(rows, search_weights, tiled=True, sphere=all_points.sphere)
    exact_sample = make_points(fit_input.matrix[indices], weights, tiled=False, sphere=exact.sphere)
    return Coreset(all_points, sample, exact_sample)


def prepare_search_points(
    fit_input: FitInput, k: int, seed: int, pool: ThreadPool, *, use_float64: bool = False
) -> tuple[Points, Floats]:
    """Return `fit_input` in search units, precise enough for `k` clusters, and initial centers."""
    points = fit_input.to_float64_points() if use_float64 else fit_input.float32_points
    centers, variance = _estimate_centers(points, k, seed, pool)
    if use_float64 or variance >= _MIN_FLOAT32_VARIANCE:
        return points, centers
    return prepare_search_points(fit_input, k, seed, pool, use_float64=True)


def _estimate_centers(points: Points, k: int, seed: int, pool: ThreadPool) -> tuple[Floats, float]:
    """Return `k` centers from a small sample, and the sample's mean squared distance to them."""
    rows, sample_size = points.rows, max(1024, 8 * k)
    if len(rows) > sample_size:
        rng = create_numpy_generator(seed, INITIAL_CENTERS)
        rows = rows[rng.integers(len(rows), size=sample_size)]
    sample = make_points(rows, tiled=True)
    centers = choose_initial_centers(sample, k, 4, True, open_stream(seed, INITIAL_CENTERS), pool)
    labels = assign_rows(sample, centers, pool).targets
    return centers, float(compute_squared_distances(rows, labels, centers, pool).mean())


def _draw_sample(
    points: Points, centers: Floats, size: int, seed: int, pool: ThreadPool
) -> tuple[Indices, Floats]:
    """Return about `size` row indices, and their inclusion probabilities.

    Half of the probability is proportional to a row's weight, and half to its weighted squared
    distance to `centers`. A small, distant cluster dominates the latter, so it is always sampled.
    """
    weights = points.weights[: len(points.rows)]
    labels = assign_rows(points, centers, pool).targets
    probabilities = compute_squared_distances(points.rows, labels, centers, pool)
    del labels  # Reduces the peak memory of large tables.
    probabilities *= weights
    probabilities *= size / 2 / (probabilities.sum() or 1.0)
    probabilities += weights * (size / 2 / weights.sum(dtype=np.float64))
    rng = create_numpy_generator(seed, SAMPLE)
    indices = np.flatnonzero(rng.random(len(probabilities)) < probabilities)
    return indices, np.minimum(probabilities[indices], 1.0)
