"""The `reason` text of a `choose_k` recommendation: the finding, its caveats and what to try."""

from collections.abc import Iterator

import numpy as np

from kmeansd.analyses.table.k_selection import Selection
from kmeansd.engine.core.nearest import find_nearest_centers_numpy
from kmeansd.errors import quote, quote_names
from kmeansd.preprocessing.features import Features
from kmeansd.schemas.kinds.choose_k import ChooseKResult, ChooseKSpec, PredictionStrengthOptions
from kmeansd.schemas.partitions import WEAK_SILHOUETTE, find_isolated_clusters

# The skewness of an exponential distribution.
_STRONG_SKEWNESS = 2.0
_DOMINANT_VARIANCE_FRACTION = 0.9
_MAX_DIAGNOSED_ROWS = 20_000
_MAX_LISTED_COLUMNS = 3


def explain_result(
    result: ChooseKResult, selection: Selection, spec: ChooseKSpec, features: Features
) -> str:
    """Return the sentences that explain `selection` in the `result` of `spec` on `features`."""
    sentences = [
        *(_describe_clusters(result, spec) if selection.k > 1 else _describe_population(result)),
        *_describe_isolated_rows(result),
        *_describe_columns(result, spec, features),
        *_describe_alternatives(result, selection, spec),
    ]
    return " ".join(sentences)


def _describe_clusters(result: ChooseKResult, spec: ChooseKSpec) -> Iterator[str]:
    k = result.fit.k
    is_separated = np.asarray(result.separation)[k - 1] > 1
    layout = "are clearly apart" if is_separated else "touch or overlap in part"
    yield f"The rows form {k} groups that {layout}."
    strength, options = result.prediction_strength, spec.prediction_strength
    value = np.asarray(strength.mean)[k - 1] if strength else np.nan
    if isinstance(options, PredictionStrengthOptions) and not np.isnan(value):
        subject = "The same groups" if value > options.cutoff else "Not all of them"
        yield f"{subject} appear in random halves of the rows (prediction strength {value:.2f})."
    if is_separated and result.fit.silhouette and result.fit.silhouette.average < WEAK_SILHOUETTE:
        yield "Their silhouette is low, which is usual for distinct groups in many columns."


def _describe_population(result: ChooseKResult) -> Iterator[str]:
    yield "There is no real structure: the rows look like one population, with no distinct groups."
    if split := result.segmentation:
        yield (
            f"If you need segments anyway, use k = {split.k}, and treat them as a split of one "
            "population."
        )


def _describe_isolated_rows(result: ChooseKResult) -> Iterator[str]:
    if count := len(result.outlier_rows):
        subject = "1 row is" if count == 1 else f"{count:,} rows are"
        yield f"{subject} far from all others and did not count: check outlier_rows for errors."
    if isolated := find_isolated_clusters(result.fit):
        count = sum(result.fit.sizes[cluster] for cluster in isolated)
        subject = "1 group holds" if len(isolated) == 1 else f"{len(isolated)} groups hold"
        yield f"{subject} only {count} of the rows, which may be errors and not a segment."


def _describe_columns(
    result: ChooseKResult, spec: ChooseKSpec, features: Features
) -> Iterator[str]:
    preprocessor = features.preprocessor
    if spec.metric != "euclidean":
        return
    step = 1 + len(features.weighted_matrix) // _MAX_DIAGNOSED_ROWS
    matrix = features.weighted_matrix[::step]
    weights = None if features.weights is None else features.weights[::step]
    # Groups of unequal size skew a column too, so skewness is measured within the clusters.
    centers = preprocessor.to_matrix_units(np.asarray(result.fit.centers))
    residuals = matrix - centers[find_nearest_centers_numpy(matrix, centers)[0]]
    residuals /= np.abs(residuals).max() or 1
    squares = residuals * residuals
    second, third = (np.average(power, 0, weights) for power in (squares, squares * residuals))
    is_two_valued = ((matrix == matrix.min(axis=0)) | (matrix == matrix.max(axis=0))).all(axis=0)
    is_skewed = (third > _STRONG_SKEWNESS * second**1.5) & ~is_two_valued
    names = (preprocessor.feature_names[index] for index in np.flatnonzero(is_skewed))
    if skewed := [name for name in names if name not in preprocessor.transforms]:
        scale_advice = " with scale: standard" if spec.scale == "none" else ""
        yield (
            f"A few large values dominate the skewed column{'s' if len(skewed) > 1 else ''} "
            f"{quote_names(skewed, _MAX_LISTED_COLUMNS)}: try transform: log{scale_advice}."
        )
        return
    centered = matrix - np.average(matrix, 0, weights)
    variances = np.average(centered * centered, 0, weights)
    fraction = variances.max() / (variances.sum() or 1)
    if len(preprocessor.columns) > 1 and fraction > _DOMINANT_VARIANCE_FRACTION:
        column, _ = preprocessor.feature_sources[variances.argmax()]
        advice = "" if spec.scale == "standard" else " If the units differ, try scale: standard."
        yield (
            f"The column {quote(column)} drives the result, with {int(100 * fraction)}% of the "
            f"variation.{advice}"
        )


def _describe_alternatives(
    result: ChooseKResult, selection: Selection, spec: ChooseKSpec
) -> Iterator[str]:
    if (k := selection.k) == result.ks[-1]:
        can_extend = k == spec.k_max and k < result.search_rows - 1
        advice = "raise k_max" if can_extend else "the table has too few distinct rows to tell"
        yield f"The answer lies at the edge of the range, and may be higher: {advice}."
    elif selection.confidence != "high" and k > 1:
        if selection.runner_up == 1:
            yield "The evidence is limited, so they could also be parts of one population."
        else:
            yield f"The next best answer is {selection.runner_up}: compare them in candidates.png."
    methods = {
        "the gap statistic": result.gap,
        "the silhouette": result.silhouette if k > 1 else None,
        "prediction strength": result.prediction_strength,
    }
    if votes := [
        f"{name} says {method.k}"
        for name, method in methods.items()
        if method and method.k not in (k, None)
    ]:
        yield f"Single methods disagree: {', and '.join(votes)}."
