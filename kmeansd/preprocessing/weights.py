"""Row weights: reading, validation and the effective number of observations."""

import numpy as np
from numpy.typing import NDArray

from kmeansd.datasets.table import Table
from kmeansd.errors import UnusableColumnError, quote
from kmeansd.preprocessing.column_values import Floats

# Beyond this ratio, the smaller weight is lost to rounding in a cluster's sums.
_MAX_WEIGHT_RATIO = 1e14
_MIN_MAGNITUDE, _MAX_MAGNITUDE = 1e-40, 1e40


def read_weights(table: Table, name: str) -> Floats:
    """Read and validate the weight column `name` of `table`. A missing weight is NaN."""
    weights = table.read_numbers([name])[:, 0]

    def reject_rows(invalid_mask: NDArray[np.bool_], cause: str) -> None:
        if len(rows := np.flatnonzero(invalid_mask)):
            raise UnusableColumnError(
                f"The weight {weights[rows[0]]:g} in row {rows[0] + 1} of {quote(name)} {cause}."
            )

    reject_rows(weights < 0, "is negative. Weights must be at least 0")
    max_weight = np.nanmax(weights, initial=0)
    if max_weight == 0:
        raise UnusableColumnError(f"No weight in {quote(name)} is above 0. Set a positive weight.")
    if not _MIN_MAGNITUDE < max_weight < _MAX_MAGNITUDE:
        reject_rows(weights == max_weight, "is the largest, and out of range. Rescale toward 1")
    is_negligible = (weights > 0) & (weights < max_weight / _MAX_WEIGHT_RATIO)
    reject_rows(is_negligible, f"is too small to add to the largest, {max_weight:g}. Set it to 0")
    return weights


def count_observations(row_count: int, weights: Floats | None) -> float:
    """Return the n of formulas with n - 1, which is `row_count` if `weights` is None.

    Integer weights are frequencies, so n is their sum. A row is at least one observation, so for
    weights below 1 this is Kish's effective sample size.
    """
    if weights is None:
        return row_count
    return float(weights.sum() / (weights * np.minimum(weights, 1)).sum() * weights.sum())
