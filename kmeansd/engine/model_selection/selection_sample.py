"""The rows on which k is selected, and the fit parameters shared by all fits of them.

The gap statistic is biased unless the data and its references are fitted identically.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from kmeansd.engine.core.assignment import assign_rows
from kmeansd.engine.core.fit_input import FitInput
from kmeansd.engine.core.points import Points, with_tiles
from kmeansd.engine.core.sampling import draw_priority_sample
from kmeansd.engine.core.unique_rows import count_unique_rows
from kmeansd.engine.kmeans.coreset import prepare_search_points
from kmeansd.engine.kmeans.initialization import choose_initial_centers, get_greedy_trial_count
from kmeansd.engine.kmeans.lloyd_hartigan import TOLERANCE, ConvergenceCriteria, run_iterations
from kmeansd.engine.kmeans.refinement import Clusters, refine_float64
from kmeansd.engine.kmeans.restarts import BestRestart
from kmeansd.engine.model_selection.boundaries import (
    Boundaries,
    draw_dithered_matrices,
    measure_mean_boundaries,
)
from kmeansd.engine.model_selection.k_path import KPath, fit_k_path
from kmeansd.engine.runtime.array_types import Floats
from kmeansd.engine.runtime.random_streams import (
    K_PATH,
    SELECTION_SAMPLE,
    RandomStream,
    create_numpy_generator,
    open_stream,
)
from kmeansd.engine.runtime.thread_pool import ThreadPool

_MIN_SAMPLE_ROWS, _SAMPLE_ROWS_PER_CLUSTER = 5000, 40
# Enough for both halves of a prediction strength split to contain a small group.
_MIN_ROWS_PER_STRATUM = 20
# The resulting error in log W is much smaller than the spread of the references.
_TOLERANCE = 3e-4
_MAX_ZERO_TOLERANCE_ROWS = 300
_MAX_ITERATIONS = 1000


def get_selection_row_count(row_count: int, k_max: int) -> int:
    """Return how many of `row_count` rows are sampled to select k up to `k_max`."""
    return min(row_count, max(_MIN_SAMPLE_ROWS, _SAMPLE_ROWS_PER_CLUSTER * k_max))


class SelectionSample:
    """A sample of `full_input`. `k_max` is capped below its unique row count, where W is 0."""

    def __init__(
        self, full_input: FitInput, k_max: int, restart_count: int, seed: int, pool: ThreadPool
    ) -> None:
        row_count = len(full_input.matrix)
        size = get_selection_row_count(row_count, k_max)
        self._full_input = self.fit_input = full_input
        if size < row_count:
            self.fit_input = _draw_stratified_sample(full_input, size, k_max, seed, pool)
        self.k_max = max(1, count_unique_rows(self.fit_input.matrix, k_max + 1) - 1)
        self.restart_count, self.seed, self._thread_pool = restart_count, seed, pool
        # In search units.
        self.points, _ = prepare_search_points(self.fit_input, self.k_max, seed, pool)
        tolerance = _TOLERANCE if size > _MAX_ZERO_TOLERANCE_ROWS else 0.0
        self.criteria = ConvergenceCriteria(True, _MAX_ITERATIONS, tolerance)

    def fit(self, points: Points, k_max: int, stream: RandomStream, pool: ThreadPool) -> KPath:
        """Fit k = 1 to `k_max` on `points` (tiled, in search units), drawing from `stream`."""
        return fit_k_path(points, k_max, self.restart_count, self.criteria, stream, pool)

    @cached_property
    def k_path(self) -> KPath:
        """The fits of the sample itself."""
        stream = open_stream(self.seed, K_PATH)
        return self.fit(with_tiles(self.points), self.k_max, stream, self._thread_pool)

    def get_centers(self, k: int) -> Floats:
        """Return the centers of `k_path` for `k` clusters, in matrix units."""
        return self.fit_input.from_search_units(self.k_path.centers[k - 1, :k])

    def measure_path_boundaries(self) -> list[Boundaries]:
        """Return the boundaries of `k_path` for each k from 2."""
        matrix, weights = self.fit_input.matrix, self.fit_input.weights
        matrices = draw_dithered_matrices(matrix, create_numpy_generator(self.seed, K_PATH))
        weights = np.ones(len(matrix)) if weights is None else weights / weights.max()
        boundaries = []
        for labels in self.k_path.labels[1:]:
            self._thread_pool.check_canceled()
            boundaries.append(measure_mean_boundaries(matrices, labels, weights))
        return boundaries

    def iter_partitions(self) -> Iterator[Clusters]:
        """Yield the fit of `k_path` for each k, extended to all rows."""
        full_input, pool = self._full_input, self._thread_pool
        criteria = ConvergenceCriteria(True, _MAX_ITERATIONS, _TOLERANCE)
        all_points = None
        if full_input is not self.fit_input:
            all_points, _ = prepare_search_points(full_input, self.k_max, self.seed, pool)
        for k in range(1, self.k_max + 1):
            centers = full_input.to_search_units(self.get_centers(k))
            if all_points:
                centers = run_iterations(all_points, centers, criteria, pool).partition.means
            best = BestRestart(np.empty(0), centers, 0, TOLERANCE)
            yield refine_float64(full_input, best, criteria, pool).clusters


def _draw_stratified_sample(
    full_input: FitInput, size: int, k_max: int, seed: int, pool: ThreadPool
) -> FitInput:
    """Return `size` rows of `full_input`: a uniform sample, unless that would miss a small group.

    The strata are the cells of a k-means++ seeding of all rows, which finds the groups that matter
    to `within_ss`. A small stratum is oversampled, and its weights are lowered to match.
    """
    points, row_count = full_input.float32_points, len(full_input.matrix)
    stream, trial_count = open_stream(seed, SELECTION_SAMPLE), get_greedy_trial_count(k_max)
    centers = choose_initial_centers(with_tiles(points), k_max + 1, trial_count, True, stream, pool)
    strata = assign_rows(points, centers, pool).targets
    expected_counts = np.bincount(strata, full_input.weights) * (size / full_input.total_weight)
    factors, masses = np.ones(len(expected_counts)), full_input.weights
    is_small = (expected_counts > 0) & (expected_counts < _MIN_ROWS_PER_STRATUM)
    if is_small.any():
        factors[is_small] = _MIN_ROWS_PER_STRATUM / expected_counts[is_small]
        masses = factors[strata] if masses is None else factors[strata] * masses
    rng = create_numpy_generator(seed, SELECTION_SAMPLE)
    sample = draw_priority_sample(np.arange(row_count), masses, size, rng)
    order = np.argsort(sample.rows)
    rows = sample.rows[order]
    weights = sample.get_adjusted_weights(size)[order] / factors[strata[rows]] * (size / row_count)
    return full_input.select_rows(rows, None if masses is None else weights)
