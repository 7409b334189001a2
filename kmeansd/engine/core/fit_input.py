"""The matrix of a fit: exact for the result, and normalized for the search."""

from functools import cached_property

import numpy as np

from kmeansd.engine.core.partition import build_partition
from kmeansd.engine.core.points import Points, make_points
from kmeansd.engine.core.spherical import NO_SPHERE, make_unit_sphere
from kmeansd.engine.runtime.array_types import Floats, Indices, Labels, Reals
from kmeansd.engine.runtime.jit import in_place_kernel, kernel

_ORIGIN_SAMPLE_ROWS = 100


class FitInput:
    """Rows to cluster. Independent of the fit options, so many fits can share one.

    matrix: (n, columns) float64, C order, n >= 1; only read. Squared differences must neither
    overflow nor underflow.
    weights: (n,) positive, or None for ones.
    spherical: whether the rows have unit length, and centers must too.
    """

    def __init__(
        self, matrix: Floats, weights: Floats | None = None, *, spherical: bool = False
    ) -> None:
        self.matrix, self.weights, self.spherical = matrix, weights, spherical
        euclidean = make_points(matrix, weights, tiled=False)
        sphere = make_unit_sphere(matrix.shape[1]) if spherical else NO_SPHERE
        self.exact_points = euclidean._replace(sphere=sphere)
        partition = build_partition(euclidean, np.zeros(len(matrix), np.int32), matrix[:1])
        self.mean: Floats = partition.means[0]
        self.total_weight = float(partition.totals[0])
        self.column_ss = _compute_column_ss(self.exact_points, self.mean)
        centered_ss = float(self.column_ss.sum())
        sphere_distance = 1 - float(np.linalg.norm(self.mean)) if spherical and centered_ss else 0.0
        self.total_ss = centered_ss + self.total_weight * sphere_distance**2
        # Search units use this origin and radius, so a translated or scaled table rounds to the
        # same values. The origin is a median because one outlier could shift the mean so far that
        # subtracting it would cancel all digits of the other rows.
        self._origin: Floats = np.median(matrix[:: 1 + len(matrix) // _ORIGIN_SAMPLE_ROWS], axis=0)
        self.radius = float(np.sqrt(centered_ss / self.total_weight)) or 1.0
        # Search weights are scaled to about 1. Dividing by a power of two is exact.
        self.weight_unit = float(2 ** np.round(np.log2(self.total_weight / len(matrix))))

    def select_rows(self, rows: Indices, weights: Floats | None = None) -> "FitInput":
        """Return the subset at indices `rows`, with `weights` replacing their own if not None."""
        if weights is None and self.weights is not None:
            weights = self.weights[rows]
        return FitInput(self.matrix[rows], weights, spherical=self.spherical)

    def compute_cluster_means(self, labels: Labels, centers: Floats) -> Floats:
        """Return the unprojected means for `labels`, which equal `centers` unless spherical."""
        euclidean = self.exact_points._replace(sphere=NO_SPHERE)
        return build_partition(euclidean, labels, centers).means if self.spherical else centers

    def compute_z_scores(self, means: Floats, observation_count: float) -> Floats:
        """Return `means` as z-scores, with sample variances for `observation_count`."""
        degrees_of_freedom = observation_count - 1 or 1
        variances = self.column_ss / self.total_weight * observation_count / degrees_of_freedom
        return (means - self.mean) / np.where(variances > 0, np.sqrt(variances), np.inf)

    @cached_property
    def float32_points(self) -> Points:
        """The rows in search units, in float32."""
        return self._build_search_points(np.float32)

    def to_float64_points(self) -> Points:
        """Return the rows in search units, in float64, for data that float32 cannot resolve."""
        return self._build_search_points(np.float64)

    def to_search_units(self, centers: Floats) -> Floats:
        """Convert `centers` from matrix units to search units."""
        return (centers - self._origin) / self.radius

    def from_search_units(self, centers: Floats) -> Floats:
        """Convert `centers` from search units to matrix units."""
        return centers * self.radius + self._origin

    def _build_search_points(self, dtype: type) -> Points:
        rows: Reals = np.empty(self.matrix.shape, dtype)
        _normalize_rows(self.matrix, self._origin, 1 / self.radius, rows)
        weights = None if self.weights is None else self.weights / self.weight_unit
        sphere = np.append(-self._origin, 1) / self.radius if self.spherical else NO_SPHERE
        return make_points(rows, weights, tiled=False, sphere=sphere)


@kernel
def _compute_column_ss(points: Points, mean: Floats) -> Floats:
    sums = np.zeros(len(mean))
    for row in range(len(points.rows)):
        for column in range(len(mean)):
            sums[column] += points.weights[row] * (points.rows[row, column] - mean[column]) ** 2
    return sums


@in_place_kernel
def _normalize_rows(matrix: Floats, origin: Floats, factor: float, rows: Reals) -> None:
    for row in range(len(matrix)):
        for column in range(len(origin)):
            rows[row, column] = (matrix[row, column] - origin[column]) * factor
