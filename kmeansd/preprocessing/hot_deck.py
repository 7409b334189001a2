"""Hot-deck imputation: each missing value is copied from a row that is near on the other columns.

Unlike a mean, this keeps the joint distribution, so algorithms that need complete rows find no
structure in the pattern of missing values.
"""

import numpy as np

from kmeansd.preprocessing.column_values import Floats
from kmeansd.preprocessing.partial_distances import Mask, estimate_partial_ss

# Each block of rows draws its own donors, so that few rows share one.
_BLOCK_ROWS, _MIN_DONORS, _MAX_DONORS = 128, 128, 1024
# The number of row and donor pairs, above which blocks draw fewer donors.
_MAX_PAIR_COUNT = 5e7
# Larger than the rounding error of a squared distance, relative to the row's squared norm.
_TIE_TOLERANCE = 1e-12


def impute_from_neighbors(matrix: Floats, donor_count: int, spherical: bool) -> Mask:
    """Replace the NaN values of `matrix` in place, from its first `donor_count` rows.

    Returns the mask of the replaced values, of which there must be one.
    """
    mask, rng = np.isnan(matrix), np.random.default_rng(0)
    recipients = np.flatnonzero(mask.any(axis=1))
    # The rows after the donors stay last, so that they have no effect on the others.
    rng.shuffle(shuffled := recipients[: np.searchsorted(recipients, donor_count)])
    means, variances = np.zeros((2, matrix.shape[1]))
    for column in np.flatnonzero(mask.any(axis=0)):
        values = matrix[:donor_count, column][~mask[:donor_count, column]]
        values = values if len(values) else np.zeros(1)
        means[column], variances[column] = values.mean(), values.var()
        # These values remain where no drawn donor has the column.
        matrix[mask[:, column], column] = np.random.default_rng(column).choice(
            values, np.count_nonzero(mask[:, column])
        )
    origin = np.zeros_like(means) if spherical else np.median(matrix[:donor_count][:99], axis=0)
    draw_count = min(max(int(_MAX_PAIR_COUNT / (len(shuffled) + 1)), _MIN_DONORS), _MAX_DONORS)
    draw_count = min(draw_count, donor_count)
    # Spreads the choice over donors at similar distances, which would otherwise form clumps.
    noise = 1 + rng.random((_BLOCK_ROWS, draw_count))
    for start in range(0, len(recipients), _BLOCK_ROWS):
        indices = recipients[start : start + _BLOCK_ROWS]
        drawn = rng.choice(donor_count, draw_count, replace=False)
        is_missing, is_donor_missing = mask[indices], mask[drawn]
        rows = np.where(is_missing, np.nan, matrix[indices] - origin)
        donors = np.where(is_donor_missing, means, matrix[drawn])
        costs = estimate_partial_ss(rows, donors - origin, spherical, is_donor_missing * variances)
        costs += _TIE_TOLERANCE * np.nansum(rows**2, axis=1, keepdims=True) + np.finfo(float).tiny
        costs *= noise[: len(indices)]
        matrix[indices] = _copy_from_donors(
            matrix[indices], is_missing, donors, is_donor_missing, costs, spherical
        )
    if spherical:
        matrix[recipients] /= np.linalg.norm(matrix[recipients], axis=1, keepdims=True)
    return mask


def _copy_from_donors(
    rows: Floats,
    is_missing: Mask,
    donors: Floats,
    is_donor_missing: Mask,
    costs: Floats,
    spherical: bool,
) -> Floats:
    """Fill each missing value of `rows` from the donor of the lowest cost that has the column."""
    row_indices, columns = np.nonzero(is_missing & ~is_donor_missing.all(axis=0))
    choices = costs.argmin(axis=1)[row_indices]
    unusable = np.flatnonzero(is_donor_missing[choices, columns])
    for cells in np.split(unusable, range(_MAX_DONORS, len(unusable), _MAX_DONORS)):
        is_excluded = is_donor_missing.T[columns[cells]]
        choices[cells] = np.where(is_excluded, np.inf, costs[row_indices[cells]]).argmin(axis=1)
    values = donors[choices, columns]
    if spherical:
        # A row has unit length on its own columns, and so must the donor.
        norms = np.sqrt(~is_missing @ np.square(donors).T)[row_indices, choices]
        values /= np.where(norms, norms, 1)
    rows[row_indices, columns] = values
    return rows
