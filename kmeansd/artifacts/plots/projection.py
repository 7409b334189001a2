"""The projection of a table's rows onto the plot axes."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from kmeansd.artifacts.context import ArtifactContext
from kmeansd.artifacts.formatting import to_printable
from kmeansd.engine.core.decomposition import compute_principal_axes
from kmeansd.engine.core.sampling import draw_priority_sample
from kmeansd.engine.runtime.array_types import Floats
from kmeansd.preprocessing.transforms import LogTransform

_MAX_CELLS = 4_000_000
_LATITUDE_NAME = re.compile(r"(?i:(^|[\W_])lat(itude)?($|[\W_]))|[a-z]Lat(itude)?$")


class Projection(NamedTuple):
    transform: Callable[[Floats], Floats]  # from feature matrix units to (n, 1) or (n, 2)
    axis_labels: list[str]
    has_equal_aspect: bool
    is_datetime: Sequence[bool] = ()  # for each axis, whether it is in days since 1970
    is_log: Sequence[bool] = ()  # for each axis, whether its column has the `log` transform


def fit_projection(context: ArtifactContext[Any]) -> Projection:
    """Return the original axes if `context` has one or two features, else classical scaling."""
    features, preprocessor = context.features, context.preprocessor
    if len(preprocessor.feature_names) <= 2:
        suffix = " (rows at unit length)" if preprocessor.metric == "cosine" else ""
        labels = [to_printable(name, 60) + suffix for name in preprocessor.feature_names]
        # As on a map, latitude is vertical.
        order = slice(None, None, -1 if _LATITUDE_NAME.search(labels[0]) else 1)
        is_datetime = () if suffix else context.is_datetime[order]
        transforms = [preprocessor.transforms.get(name) for name, _ in preprocessor.feature_sources]
        return Projection(
            lambda rows: preprocessor.to_data_units(rows)[:, order],
            labels[order],
            False,
            is_datetime,
            [isinstance(transform, LogTransform) for transform in transforms[order]],
        )
    matrix, weights = features.weighted_matrix, features.weights
    if matrix.size > _MAX_CELLS:
        sample_size = min(len(matrix), max(100, _MAX_CELLS // matrix.shape[1]))
        rng = np.random.default_rng(0)
        sample = draw_priority_sample(np.arange(len(matrix)), weights, sample_size, rng)
        matrix, weights = matrix[sample.rows], sample.get_adjusted_weights(sample_size)
    mean, eigenvalues, axes = compute_principal_axes(matrix, weights)
    labels = format_axis_labels(eigenvalues, min(2, axes.shape[1]))
    return Projection(lambda rows: (rows - mean) @ axes[:, :2] * preprocessor.unit, labels, True)


def format_axis_labels(eigenvalues: Floats, axis_count: int) -> list[str]:
    """Label the first `axis_count` axes with their fractions of the sum of `eigenvalues`."""
    fractions = eigenvalues / (np.abs(eigenvalues).sum() or 1.0)
    return [f"MDS axis {i + 1} ({fractions[i]:.0%} of the variance)" for i in range(axis_count)]
