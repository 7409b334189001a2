"""Distances from incomplete rows, on the columns that each has. NaN marks a missing value.

If `spherical`, a row has unit length on its columns, and a center is compared by its direction on
those columns.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from kmeansd.preprocessing.column_values import Floats

Labels = NDArray[np.int32]
Mask = NDArray[np.bool_]
FindNearest = Callable[[Floats, Floats], tuple[Labels, Floats]]

# Much larger than the float64 rounding error.
_TIE_TOLERANCE = 1e-9
_BLOCK_CELLS = 2**17


def find_nearest_partial(
    rows: Floats, centers: Floats, spherical: bool, find_nearest: FindNearest
) -> tuple[Labels, Floats]:
    """Return the nearest of `centers` and its distance. Complete `rows` use `find_nearest`."""
    is_partial = np.isnan(rows).any(axis=1)
    if not is_partial.any():
        return find_nearest(rows, centers)
    labels, distances = np.empty(len(rows), np.int32), np.empty(len(rows))
    if not is_partial.all():
        labels[~is_partial], distances[~is_partial] = find_nearest(rows[~is_partial], centers)
    rows = rows[is_partial]
    labels[is_partial] = partial_labels = label_partial_rows(rows, centers, spherical)
    distances[is_partial] = np.sqrt(compute_partial_ss(rows, centers[partial_labels], spherical))
    return labels, distances


def label_partial_rows(rows: Floats, centers: Floats, spherical: bool) -> Labels:
    """Return the nearest of `centers` (lowest on ties) for `rows`, the same in any batch."""
    labels, is_tied = np.empty(len(rows), np.int32), np.empty(len(rows), bool)
    origin = np.zeros(rows.shape[1]) if spherical else centers.mean(axis=0)
    others = centers - origin
    max_squared_norm = np.square(others).sum(axis=1).max()
    step = 1 + _BLOCK_CELLS // max(centers.shape)
    for start in range(0, len(rows), step):
        block = slice(start, start + step)
        squared = estimate_partial_ss(rows[block] - origin, others, spherical)
        labels[block] = squared.argmin(axis=1)
        minima = np.take_along_axis(squared, labels[block, None], axis=1)
        # A row's squared norm is at most twice the sum of these two terms.
        limits = minima + _TIE_TOLERANCE * (np.abs(minima) + max_squared_norm)
        is_tied[block] = np.count_nonzero(squared <= limits, axis=1) != 1
    tied, step = np.flatnonzero(is_tied), 1 + _BLOCK_CELLS // centers.size
    for start in range(0, len(tied), step):
        indices = tied[start : start + step]
        labels[indices] = compute_partial_ss(rows[indices, None], centers, spherical).argmin(axis=1)
    return labels


def compute_partial_ss(rows: Floats, centers: Floats, spherical: bool) -> Floats:
    """Return the squared distances between `rows` and `centers`, which are broadcast together."""
    is_missing = np.isnan(rows)
    centers = np.where(is_missing, 0, centers)
    differences = np.where(is_missing, 0, rows)
    if not spherical:
        return np.asarray(np.square(differences - centers).sum(axis=-1))
    norms = np.sqrt(np.square(centers).sum(axis=-1))
    differences = differences - centers / np.where(norms, norms, 1)[..., None]
    # A center that is zero on the row's columns is orthogonal to it.
    return np.where(norms, np.square(differences).sum(axis=-1), 2.0)


def estimate_partial_ss(
    rows: Floats, others: Floats, spherical: bool, variances: Floats | float = 0.0
) -> Floats:
    """Return the squared distances of all pairs of `rows` and `others`, by matrix products.

    They suffer from cancellation. `variances` are the uncertainties of the values of `others`.
    """
    is_present = ~np.isnan(rows)
    rows, squares = np.where(is_present, rows, 0), np.square(others) + variances
    if spherical:
        norms = np.sqrt(is_present.astype(np.float64) @ squares.T)
        return np.asarray(2 - 2 * (rows @ others.T) / np.where(norms, norms, np.inf))
    left = np.column_stack([rows, is_present, np.einsum("ij,ij->i", rows, rows)])
    return np.asarray(left @ np.column_stack([-2 * others, squares, np.ones(len(others))]).T)


def fill_from_centers(rows: Floats, centers: Floats, spherical: bool) -> Floats:
    """Return `rows` with each missing value taken from the same row of `centers`."""
    is_missing = np.isnan(rows)
    if spherical:
        # The filled row has unit length if its own part is as long as the center's.
        norms = np.linalg.norm(np.where(is_missing, 0, centers), axis=1, keepdims=True)
        rows = rows * norms
    return np.where(is_missing, centers, rows)
