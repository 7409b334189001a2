"""Classical multidimensional scaling, from points or from their distances."""

from typing import NamedTuple

import numpy as np

from kmeansd.engine.runtime.array_types import Floats

_BLOCK_SIZE = 2**20
_LAPACK_BLOCK_SIZE = 64


class Embedding(NamedTuple):
    coordinates: Floats  # (n, at most the requested number of dimensions)
    eigenvalues: Floats  # descending; values within rounding error of 0 are set to 0


def compute_principal_axes(
    matrix: Floats, weights: Floats | None = None
) -> tuple[Floats, Floats, Floats]:
    """Return the mean, eigenvalues (descending) and axes (columns) of `matrix` with `weights`."""
    row_count, column_count = matrix.shape
    mean = matrix.mean(axis=0) if weights is None else weights @ matrix / weights.sum()

    def center_rows(row_slice: slice) -> Floats:
        block: Floats = matrix[row_slice] - mean
        return block if weights is None else block * np.sqrt(weights[row_slice, None])

    if column_count > row_count:
        _, singular, axes = np.linalg.svd(center_rows(slice(row_count)), full_matrices=False)
        return mean, _clear_rounding_noise(singular**2), _normalize_signs(axes.T)
    scatter, step = np.zeros((column_count, column_count)), 1 + _BLOCK_SIZE // column_count
    for start in range(0, row_count, step):
        block = center_rows(slice(start, start + step))
        scatter += block.T @ block
    eigenvalues, axes = np.linalg.eigh(scatter)
    return mean, _clear_rounding_noise(eigenvalues[::-1]), _normalize_signs(axes[:, ::-1])


def embed_points(matrix: Floats, dimension_count: int, weights: Floats | None = None) -> Embedding:
    """Project `matrix` onto `dimension_count` principal axes, without a distance matrix.

    Rows past the end of `weights` have zero weight, and are projected onto the axes of the others.
    """
    weighted_rows = matrix if weights is None else matrix[: len(weights)]
    mean, eigenvalues, axes = compute_principal_axes(weighted_rows, weights)
    axes = axes[:, : min(dimension_count, np.count_nonzero(eigenvalues > 0))]
    step = 1 + _BLOCK_SIZE // matrix.shape[1]
    blocks = [(matrix[start : start + step] - mean) @ axes for start in range(0, len(matrix), step)]
    return Embedding(np.concatenate(blocks), eigenvalues)


def embed_distances(distances: Floats, dimension_count: int) -> Embedding:
    """Embed symmetric `distances` in up to `dimension_count` axes with positive eigenvalues."""
    products = distances**2
    products *= -0.5
    products -= products.mean(axis=0)
    products -= products.mean(axis=1, keepdims=True)
    eigenvalues, vectors = _compute_top_eigenpairs(products, dimension_count)
    coordinates = vectors * np.sqrt(eigenvalues[: vectors.shape[1]])
    return Embedding(np.ascontiguousarray(coordinates), eigenvalues)


def _compute_top_eigenpairs(symmetric: Floats, max_count: int) -> tuple[Floats, Floats]:
    """Return all eigenvalues, and vectors for the `max_count` largest positive ones.

    Overwrites `symmetric`. `eigh` computes either all vectors or only some values, so this calls
    its LAPACK steps directly.
    """
    # Imported lazily: only workers run this, and they have already loaded SciPy.
    from scipy import linalg

    size = len(symmetric)
    reflectors, *tridiagonal, scales, _ = linalg.lapack.dsytrd(
        symmetric.T, lower=True, lwork=_LAPACK_BLOCK_SIZE * size, overwrite_a=True
    )
    ascending = linalg.eigvalsh_tridiagonal(*tridiagonal, lapack_driver="sterf")
    values = _clear_rounding_noise(ascending[::-1])
    if not (count := min(max_count, int(np.count_nonzero(values > 0)))):
        return values, np.empty((size, 0))
    vectors = linalg.eigh_tridiagonal(*tridiagonal, False, "i", (size - count, size - 1))[1]
    vectors[1:] = linalg.lapack.dormqr(
        "L", "N", reflectors[1:, :-1], scales, vectors[1:], _LAPACK_BLOCK_SIZE * count
    )[0]
    return values, _normalize_signs(vectors[:, ::-1])


def _clear_rounding_noise(eigenvalues: Floats) -> Floats:
    noise = 8 * len(eigenvalues) * np.finfo(float).eps * np.abs(eigenvalues).max()
    return np.where(np.abs(eigenvalues) > noise, eigenvalues, 0.0)


def _normalize_signs(axes: Floats) -> Floats:
    """Make the largest entry of each column of `axes` positive, since the sign is arbitrary."""
    signs: Floats = np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])
    return axes * signs
