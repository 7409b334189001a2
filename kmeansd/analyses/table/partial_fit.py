"""`missing: partial`: Lloyd's algorithm and sums of squares on the observed values only.

The engine searches on the imputed matrix. Its result is refined here, after which no label, center
or sum of squares includes an imputed value.
"""

from functools import cached_property

import numpy as np

from kmeansd.analyses.table.feature_cache import PreparedTable
from kmeansd.analyses.table.predictor import check_finite_distances
from kmeansd.engine.core.fit_input import FitInput
from kmeansd.engine.core.nearest import find_nearest_centers
from kmeansd.engine.core.partition import build_partition, compute_squared_distances
from kmeansd.engine.core.points import Points
from kmeansd.engine.kmeans.fit import Fit
from kmeansd.engine.kmeans.lloyd_hartigan import MAX_ITERATIONS, NO_CHANGE, TOLERANCE
from kmeansd.engine.kmeans.refinement import Clusters, sort_clusters
from kmeansd.engine.kmeans.strategy import KMeansConfig
from kmeansd.engine.runtime.array_types import Floats, Labels
from kmeansd.engine.runtime.thread_pool import ThreadPool
from kmeansd.errors import TooFewDistinctRowsError
from kmeansd.preprocessing.partial_distances import (
    compute_partial_ss,
    fill_from_centers,
    label_partial_rows,
)

# A spherical center has no closed form, and is found by fixed-point iteration.
_MAX_CENTER_STEPS, _CENTER_TOLERANCE = 100, 1e-8
# One round resolves all current ties, and rarely creates new ones.
_MAX_TIE_ROUNDS = 10


class PartialTable:
    """The rows of `prepared`, which has missing values, compared on their observed columns."""

    def __init__(self, prepared: PreparedTable, thread_pool: ThreadPool) -> None:
        self._features, self._fit_input, _ = prepared
        self._thread_pool, self._spherical = thread_pool, self._fit_input.spherical
        self._indices, self._rows = self._features.get_partial_rows()
        self._fit_count = len(self._fit_input.matrix)
        fitted_count = np.searchsorted(self._indices, self._fit_count)
        self._fitted_indices = self._indices[:fitted_count]
        self._fitted_rows = self._rows[:fitted_count]
        self._weights = self._fit_input.exact_points.weights[: self._fit_count]
        rows, self._missing_columns = np.nonzero(np.isnan(self._fitted_rows))
        self._missing_rows = self._fitted_indices[rows]

    def refine_fit(self, fit: Fit, config: KMeansConfig) -> Fit:
        """Return `fit`, converged by `config` to labels that its model predicts."""
        clusters, previous_ss, stopped_by, iterations = fit.clusters, np.inf, MAX_ITERATIONS, 0
        while iterations < config.max_iterations:
            iterations += 1
            labels, centers = self._assign_rows(clusters.centers)
            if iterations > 1 and _is_unchanged(clusters, labels, centers):
                return fit._replace(clusters=clusters, iterations=iterations, stopped_by=NO_CHANGE)
            clusters = self._build_clusters(labels, self.compute_centers(labels, centers), config)
            if (within_ss := clusters.cluster_ss.sum()) >= previous_ss * (1 - config.tolerance):
                stopped_by = TOLERANCE
                break
            previous_ss = within_ss
        for _ in range(_MAX_TIE_ROUNDS):
            labels, centers = self._assign_rows(clusters.centers)
            if _is_unchanged(clusters, labels, centers):
                break
            clusters = self._build_clusters(labels, centers, config)
        return fit._replace(clusters=clusters, iterations=iterations, stopped_by=stopped_by)

    def compute_centers(self, labels: Labels, centers: Floats) -> Floats:
        """Return the centers of the observed values for `labels`, starting from `centers`.

        Where a cluster has no value, a Euclidean center gets the overall mean.
        """
        if not self._spherical:
            means = self._compute_means(labels, len(centers))
            return np.where(np.isnan(means), self._overall_mean, means)
        for _ in range(_MAX_CENTER_STEPS):
            self._thread_pool.check_canceled()
            previous = centers
            centers = build_partition(self._fill_points(labels, centers), labels, centers).means
            if np.abs(centers - previous).max() < _CENTER_TOLERANCE:
                break
        return centers

    def compute_squared_distances(self, labels: Labels, centers: Floats) -> Floats:
        """Return the squared distance from each row to the one of `centers` that `labels` gives."""
        matrix, own_centers = self._features.matrix, centers[labels[self._indices]]
        squared_distances = compute_squared_distances(matrix, labels, centers, self._thread_pool)
        with np.errstate(all="ignore"):
            partial_ss = compute_partial_ss(self._rows, own_centers, self._spherical)
        squared_distances[self._indices] = partial_ss
        return squared_distances

    def build_summary_input(self, clusters: Clusters) -> FitInput:
        """Return a fit input with the mean, variances and `total_ss` of the observed values."""
        labels, weights = np.zeros_like(clusters.labels), self._fit_input.weights
        if self._spherical:
            rows = self._fill_points(clusters.labels, clusters.centers).rows
            fit_input = FitInput(rows, weights, spherical=True)
            center = build_partition(fit_input.exact_points, labels, fit_input.mean[None]).means
            distances = self.compute_squared_distances(labels, self.compute_centers(labels, center))
            fit_input.total_ss = float(self._weights @ distances[: self._fit_count])
            return fit_input
        fit_input = FitInput(self._fill_points(labels, self._overall_mean[None]).rows, weights)
        # Only the observed rows add to a column's sum of squares, but all count in its variance.
        totals = fit_input.total_weight - self._sum_missing(labels, 1, self._weights)[0]
        fit_input.column_ss *= fit_input.total_weight / np.where(totals > 0, totals, 1)
        return fit_input

    def _compute_means(self, labels: Labels, k: int) -> Floats:
        """Return the observed means of the `k` clusters of `labels`; NaN if there is no value."""
        filled = build_partition(
            self._placeholder_points, labels, np.tile(self._placeholders, (k, 1))
        )
        missing_weights = self._sum_missing(labels, k, self._weights)
        is_observed = self._sum_missing(labels, k, None) < filled.counts[:, None]
        observed_weights = np.where(is_observed, filled.totals[:, None] - missing_weights, np.nan)
        # Removes the placeholders from the means.
        correction = (filled.means - self._placeholders) * (missing_weights / observed_weights)
        return np.asarray(filled.means + correction)

    def _sum_missing(self, labels: Labels, k: int, weights: Floats | None) -> Floats:
        """Return the (k, columns) sums of `weights`, or counts, over the missing values."""
        column_count = self._rows.shape[1]
        cells = labels[self._missing_rows] * np.int64(column_count) + self._missing_columns
        cell_weights = None if weights is None else weights[self._missing_rows]
        return np.bincount(cells, cell_weights, k * column_count).reshape(k, -1).astype(np.float64)

    @cached_property
    def _overall_mean(self) -> Floats:
        mean = self._compute_means(np.zeros(self._fit_count, np.int32), 1)[0]
        return np.where(np.isnan(mean), self._fit_input.mean, mean)

    @cached_property
    def _placeholders(self) -> Floats:
        """The first observed value of each column, which keeps a constant column's mean exact."""
        assert self._features.missing_mask is not None
        rows = self._features.missing_mask[: self._fit_count].argmin(axis=0)
        return np.asarray(self._fit_input.matrix[rows, np.arange(len(rows))])

    @cached_property
    def _placeholder_points(self) -> Points:
        return self._fill_points(np.zeros(self._fit_count, np.int32), self._placeholders[None])

    def _fill_points(self, labels: Labels, centers: Floats) -> Points:
        """Return the weighted rows, with missing values from the `centers` that `labels` give."""
        rows, own_centers = self._fit_input.matrix.copy(), centers[labels[self._fitted_indices]]
        rows[self._fitted_indices] = fill_from_centers(
            self._fitted_rows, own_centers, self._spherical
        )
        return self._fit_input.exact_points._replace(rows=rows)

    def _assign_rows(self, centers: Floats) -> tuple[Labels, Floats]:
        """Return the predicted labels, and `centers` with empty ones moved to the farthest rows."""
        k, centers = len(centers), centers.copy()
        for _ in range(2 * k):
            labels = self._predict_labels(centers)
            empty = np.flatnonzero(np.bincount(labels[: self._fit_count], minlength=k) == 0)
            if len(empty) == 0:
                return labels, centers
            distances = self.compute_squared_distances(labels, centers)[: self._fit_count]
            if not distances.any():
                break
            centers[empty[0]] = self._fit_input.matrix[distances.argmax()]
        raise TooFewDistinctRowsError(k, k - len(empty))

    def _predict_labels(self, centers: Floats) -> Labels:
        features, preprocessor = self._features, self._features.preprocessor
        centers = preprocessor.to_matrix_units(preprocessor.to_data_units(centers))
        with np.errstate(all="ignore"):
            labels, distances = find_nearest_centers(features.matrix, centers, self._thread_pool)
            labels[self._indices] = label_partial_rows(self._rows, centers, self._spherical)
        check_finite_distances(distances, features.row_indices)
        return labels

    def _build_clusters(self, labels: Labels, centers: Floats, config: KMeansConfig) -> Clusters:
        distances = self.compute_squared_distances(labels, centers)
        keep_order = config.keep_cluster_order
        return sort_clusters(self._fit_input, labels, centers, distances, keep_order)[0]


def _is_unchanged(clusters: Clusters, labels: Labels, centers: Floats) -> bool:
    return np.array_equal(labels, clusters.labels) and np.array_equal(centers, clusters.centers)
