"""Fitting of a column's offset and factor. `weights` are positive, or None for unit weights."""

import numpy as np

from kmeansd.preprocessing.column_values import Floats
from kmeansd.preprocessing.weights import count_observations
from kmeansd.schemas.specs import Scale

# Outside this range, sums of squares risk overflow or underflow.
_MIN_MAGNITUDE, _MAX_MAGNITUDE = 1e-100, 1e100
# Spreadsheets write 15 significant digits, and the last may be off by one or two.
_ROUNDING_ERROR = 2e-14
_QUARTILES = np.array([0.25, 0.5, 0.75])


def fit_scaling(
    values: Floats, weights: Floats | None, mean: float, scale: Scale
) -> tuple[float, float]:
    """Return the (offset, factor) of `values`. Any `scale` but "none" maps a constant to zero."""
    if scale == "none":
        return 0.0, 1.0
    min_value, max_value = values.min(), values.max()
    if min_value < max_value and _is_rounding_error(min_value, max_value):
        return mean, 1 / max(1.0, abs(mean))
    if scale == "minmax":
        offset, spread = min_value, max_value - min_value
    elif scale == "robust":
        lower, offset, upper = _compute_quartiles(values, weights)
        # A column that is mostly one value has an interquartile range of 0, yet is not constant.
        is_degenerate = _is_rounding_error(lower, upper)
        spread = _compute_std(values, weights, mean) if is_degenerate else upper - lower
    else:
        offset, spread = mean, _compute_std(values, weights, mean)
    return float(offset), _invert_spread(spread)


def fit_one_hot_factor(fractions: Floats, count: float) -> float:
    """Return the factor that gives total variance 1 to category `fractions` of `count` rows."""
    variance = fractions @ (1 - fractions) * count / (count - 1) if len(fractions) > 1 else 0
    return _invert_spread(float(np.sqrt(variance)))


def compute_mean(values: Floats, weights: Floats | None) -> float:
    """Return the weighted mean of `values`: exact for a constant, and free of overflow."""
    min_value, max_value = values.min(), values.max()
    if min_value == max_value:
        return float(min_value)
    unit = choose_unit(max(max_value, -min_value))
    return float(np.average(values if unit == 1 else values / unit, weights=weights)) * unit


def choose_unit(magnitude: float) -> float:
    """Return 1, or for an extreme `magnitude`, the largest power of two that does not exceed it."""
    if not magnitude or _MIN_MAGNITUDE < magnitude < _MAX_MAGNITUDE:
        return 1.0
    return float(np.ldexp(0.5, np.frexp(magnitude)[1]))


def _is_rounding_error(lower: float, upper: float) -> bool:
    """Return whether `lower` and `upper` are equal up to rounding. Small integers are exact."""
    magnitude = max(abs(lower), abs(upper))
    if magnitude < 2**53 and upper - lower >= 1:
        return False
    return bool(upper - lower <= _ROUNDING_ERROR * magnitude)


def _compute_std(values: Floats, weights: Floats | None, mean: float) -> float:
    """Return the sample standard deviation, with denominator n - 1 as in R."""
    residuals = values - mean
    if not (max_residual := max(residuals.max(), -residuals.min())):
        return 0.0
    unit, n = choose_unit(max_residual), count_observations(len(values), weights)
    if unit != 1:
        residuals /= unit
    variance = np.average(np.square(residuals, out=residuals), weights=weights) * n / (n - 1)
    return float(np.sqrt(variance)) * unit


def _invert_spread(spread: float) -> float:
    return 1.0 if spread <= np.finfo(float).tiny else 1 / float(spread)


def _compute_quartiles(values: Floats, weights: Floats | None) -> Floats:
    if weights is None:
        return np.asarray(np.quantile(values, _QUARTILES))
    # In sorted order, a row of weight w spans the ranks from the first to the last of w copies.
    order = np.argsort(values)
    weights = weights[order]
    cumulative, margins = np.cumsum(weights), np.minimum(weights, 1) / 2
    knots = np.column_stack([cumulative - weights + margins, cumulative - margins]).ravel()
    ranks = knots[0] + _QUARTILES * (knots[-1] - knots[0])
    return np.asarray(np.interp(ranks, np.maximum.accumulate(knots), values[order].repeat(2)))
