"""The monotonic column transforms that precede scaling. `weights` are positive, or None."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from kmeansd.preprocessing.column_values import Floats
from kmeansd.schemas.models import ColumnTransform
from kmeansd.schemas.specs import TransformMethod

# The total bounds the size of a wide table's model.
_MIN_KNOTS, _MAX_KNOTS, _MAX_TOTAL_KNOTS = 20, 1000, 200_000
# A cosine center is not a mean of values, so its inverse could overflow.
_MAX_LOG = np.log(np.finfo(float).max)


class LogTransform:
    """Sign-preserving log1p."""

    def apply(self, values: Floats) -> Floats:
        """Transform the `values` of rows."""
        return np.copysign(np.log1p(np.abs(values)), values)

    apply_to_centers = apply

    def invert(self, values: Floats) -> Floats:
        """Convert transformed `values` to the data's units."""
        return np.copysign(np.expm1(np.minimum(np.abs(values), _MAX_LOG)), values)

    def to_document(self) -> ColumnTransform:
        """Return the form that a model stores."""
        return ColumnTransform(method="log")


@dataclass(frozen=True)
class QuantileTransform:
    """Linear interpolation from strictly increasing `values` to their `ranks`, in (0, 1)."""

    values: Floats
    ranks: Floats

    def apply(self, values: Floats) -> Floats:
        """Transform the `values` of rows. One outside the fitted range gets the nearest rank."""
        # With a single knot, `interp` does not propagate NaN.
        return np.where(np.isnan(values), np.nan, np.interp(values, self.values, self.ranks))

    def apply_to_centers(self, values: Floats) -> Floats:
        """Transform `values` as the inverse of `invert`. A cosine center can be out of range."""
        return _extrapolate(values, self.values, self.ranks)

    def invert(self, values: Floats) -> Floats:
        """Convert transformed `values` to the data's units."""
        return _extrapolate(values, self.ranks, self.values)

    def to_document(self) -> ColumnTransform:
        """Return the form that a model stores."""
        return ColumnTransform.model_construct(
            method="quantile", values=self.values.tolist(), ranks=self.ranks.tolist()
        )


Transform = LogTransform | QuantileTransform


def get_transform_methods(
    option: TransformMethod | Mapping[str, TransformMethod], numeric_columns: Sequence[str]
) -> dict[str, TransformMethod]:
    """Return the method of each of `numeric_columns` that a spec's `transform` `option` changes."""
    methods = dict.fromkeys(numeric_columns, option) if isinstance(option, str) else option
    return {name: methods[name] for name in numeric_columns if methods.get(name, "none") != "none"}


def fit_transform(
    method: TransformMethod, column: Floats, weights: Floats | None, column_count: int
) -> Transform:
    """Fit `method` to the values of `column`, one of `column_count` that are transformed."""
    if method == "log":
        return LogTransform()
    is_present = ~np.isnan(column)
    if weights is None:
        values, totals = np.unique(column[is_present], return_counts=True)
    else:
        values, inverse = np.unique(column[is_present], return_inverse=True)
        totals = np.bincount(inverse, weights[is_present])
    cumulative = np.cumsum(totals)
    ranks = (cumulative - totals / 2) / cumulative[-1]
    knots = np.arange(len(values))
    max_knots = min(max(_MAX_TOTAL_KNOTS // column_count, _MIN_KNOTS), _MAX_KNOTS)
    if len(values) > max_knots:
        knots = np.searchsorted(cumulative, np.linspace(0, cumulative[-1], max_knots))
    # Removes repeated knots, and ranks that a negligible weight leaves equal.
    knots = knots[np.unique(ranks[knots], return_index=True)[1]]
    return QuantileTransform(values[knots], ranks[knots])


def load_transform(document: ColumnTransform) -> Transform:
    """Return the transform that a model stores as `document`."""
    if document.method == "log":
        return LogTransform()
    return QuantileTransform(np.array(document.values, float), np.array(document.ranks, float))


def _extrapolate(values: Floats, source: Floats, target: Floats) -> Floats:
    """Interpolate `values` from `source` to `target`, with the overall slope beyond the ends."""
    excess = values - values.clip(source[0], source[-1])
    if len(source) > 1:
        excess = excess / (source[-1] - source[0]) * (target[-1] - target[0])
    return np.asarray(np.interp(values, source, target) + excess)
