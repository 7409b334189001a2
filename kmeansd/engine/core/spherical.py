"""Spherical k-means: rows and centers lie on a sphere.

A sphere is a (columns + 1,) float64 array, its origin followed by its radius, because the search
translates and scales the unit sphere with the rows. An empty array means no sphere.

A cluster's center is the direction of the weighted sum of its rows. The length of that sum in
radii, the resultant, replaces the cluster's weight in every formula.
"""

import numpy as np

from kmeansd.engine.runtime.array_types import Floats, Reals
from kmeansd.engine.runtime.jit import inline, kernel, reduction

NO_SPHERE = np.empty(0)
_EPSILON = 1e-14


def make_unit_sphere(column_count: int) -> Floats:
    """Return the unit sphere in `column_count` dimensions."""
    return np.append(np.zeros(column_count), 1.0)


@kernel
def project_centers(sphere: Floats, centers: Floats) -> Floats:
    """Return (k, columns) `centers` projected onto `sphere`. The input is not modified."""
    if len(sphere) == 0:
        return centers
    projected = centers.copy()
    for cluster in range(len(projected)):
        project_center(sphere, projected, cluster)
    return projected


@reduction
def project_center(sphere: Floats, centers: Floats, cluster: int) -> float:
    """Project `centers[cluster]` onto `sphere` in place. Return its previous norm in radii."""
    index, column_count, squared = np.uint64(cluster), centers.shape[1], 0.0
    for column in range(column_count):
        squared += (centers[index, column] - sphere[column]) ** 2
    length = float(np.sqrt(squared) / sphere[column_count])
    if length == 0:
        # The rows sum to zero, so every direction has the same cost.
        centers[index, 0] += sphere[column_count]
    elif abs(length - 1) > _EPSILON:  # Keeps the center of equal rows exact.
        correction = 1 / length - 1
        for column in range(column_count):
            centers[index, column] += correction * (centers[index, column] - sphere[column])
    return length


@inline
def update_center(
    sphere: Floats, centers: Floats, cluster: int, resultant: float, row: Reals, weight: float
) -> float:
    """Add `row` to `centers[cluster]`, or remove it if `weight` < 0. Return the new resultant."""
    index, total_weight = np.uint64(cluster), resultant + abs(weight)
    old_factor, new_factor = resultant / total_weight, weight / total_weight
    for column in range(len(row)):
        origin = sphere[column]
        old_offset, new_offset = centers[index, column] - origin, row[column] - origin
        centers[index, column] = origin + (old_factor * old_offset + new_factor * new_offset)
    return total_weight * project_center(sphere, centers, cluster)


@inline
def compute_ss_change(sphere: Floats, resultant: float, weight: float, squared: float) -> float:
    """Return the change in `within_ss` from `update_center`, for a row at distance² `squared`."""
    collinear, cross_term = resultant + weight, resultant * weight * squared
    new_resultant = np.sqrt(max(0.0, collinear**2 - cross_term / sphere[-1] ** 2))
    # Two forms of the same difference, each used where the other suffers from cancellation.
    if collinear > 0:
        return float(2 * cross_term / (collinear + new_resultant))
    return float(2 * (collinear - new_resultant) * sphere[-1] ** 2)
