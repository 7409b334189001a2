"""Reference datasets without cluster structure, for the gap statistic.

Row i of a reference dataset has the weight of input row i.
"""

from collections.abc import Callable, Sequence

import numpy as np

from kmeansd.engine.core.decomposition import compute_principal_axes
from kmeansd.engine.core.fit_input import FitInput
from kmeansd.engine.core.sampling import resample_to_equal_weights
from kmeansd.engine.runtime.array_types import Floats

Sampler = Callable[[np.random.Generator], Floats]


def create_null_sampler(fit_input: FitInput, kind: str, categories: Sequence[slice]) -> Sampler:
    """Return a sampler of the null distribution `kind` for `fit_input`.

    Each slice of `categories` is a one-hot encoded column, and is permuted for every `kind`: values
    between categories do not exist, and a uniform reference would make each category a cluster.
    """
    matrix = fit_input.matrix
    if kind == "row_permutation":
        return lambda rng: rng.permuted(matrix, axis=1)
    # Permuting separates values from weights, so resample to keep each column's distribution.
    weights = fit_input.weights
    resampled = matrix if weights is None else matrix[resample_to_equal_weights(weights)]
    is_numeric = np.ones(matrix.shape[1], bool)
    for category in categories:
        is_numeric[category] = False
    samplers: list[Sampler] = []
    if kind == "column_permutation":
        numbers = resampled.compress(is_numeric, axis=1)
        samplers.append(lambda rng: rng.permuted(numbers, axis=0))
    elif is_numeric.any():
        numeric_columns = matrix.compress(is_numeric, axis=1)
        samplers.append(_create_box_sampler(numeric_columns, fit_input, kind == "pca"))

    def draw_rows(rng: np.random.Generator) -> Floats:
        shuffled = (rng.permutation(resampled[:, category]) for category in categories)
        rows: Floats = np.hstack([*(sampler(rng) for sampler in samplers), *shuffled])
        if not fit_input.spherical:
            return rows
        # A zero row has no direction, so it is replaced by the input row.
        norms = np.linalg.norm(rows, axis=1, keepdims=True)
        return np.where(norms > 0, rows / np.where(norms > 0, norms, 1), matrix)

    return draw_rows


def _create_box_sampler(matrix: Floats, fit_input: FitInput, is_rotated: bool) -> Sampler:
    """Sample uniformly in the range of each column or, if `is_rotated`, each principal axis."""
    if is_rotated:
        mean, eigenvalues, axes = compute_principal_axes(matrix, fit_input.weights)
        axes = axes[:, : max(1, np.count_nonzero(eigenvalues))]
        matrix = (matrix - mean) @ axes
    minimums, widths = matrix.min(axis=0), np.ptp(matrix, axis=0)

    def draw_rows(rng: np.random.Generator) -> Floats:
        rows: Floats = rng.random(matrix.shape) * widths
        # Transforming back changes no distance, but it does change directions.
        if fit_input.spherical:
            rows = (rows + minimums) @ axes.T + mean if is_rotated else rows + minimums
        return rows

    return draw_rows
