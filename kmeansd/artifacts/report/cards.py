"""The report's card for each cluster: its size, distinguishing features and example rows."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from kmeansd.artifacts.context import CompletedJob
from kmeansd.artifacts.formatting import (
    format_count,
    format_list,
    format_means,
    format_name,
    format_number,
    format_percent,
)
from kmeansd.artifacts.plots.style import BLUE, COLORS
from kmeansd.artifacts.report.clusters import compute_shares, format_cluster_names
from kmeansd.artifacts.report.examples import Examples, read_examples
from kmeansd.datasets.table import Table
from kmeansd.preprocessing.column_selection import find_categorical_features
from kmeansd.preprocessing.transforms import get_transform_methods
from kmeansd.schemas.kinds.choose_k import ChooseKResult
from kmeansd.schemas.kinds.kmeans import KmeansResult
from kmeansd.schemas.kinds.predict import PredictResult
from kmeansd.schemas.models import TableModel
from kmeansd.schemas.partitions import PartitionResult, ProfileFeature
from kmeansd.schemas.specs import TableSpec

_MAX_CATEGORIES_PER_COLUMN, _MAX_PROFILE_FEATURES = 3, 12
_MIN_NOTABLE_Z = 0.25
# A ratio misleads if the overall mean is near 0, or if the column's zero is far from its values.
_MIN_MEAN_IN_DEVIATIONS, _MIN_RELATIVE_DIFFERENCE = 0.05, 0.05
_STATISTIC_BY_TRANSFORM = {"log": "geometric means", "quantile": "medians"}


class Comparison(NamedTuple):
    name: str
    mean: str
    overall_mean: str
    direction: str  # "up", "down", or empty for a negligible difference
    difference: str


class Card(NamedTuple):
    label: int
    name: str
    color: str  # as in the plots
    share: float
    size: str
    note: str  # the comparison with the job's model
    features: list[Comparison] | None  # None for a prediction, which has no profiles
    profile_features: list[Comparison]
    examples: Examples | None


def build_cards(job: CompletedJob, card_count: int) -> list[Card]:
    """Return the cards of the first `card_count` clusters of `job`."""
    result = job.result.fit if isinstance(job.result, ChooseKResult) else job.result
    assert isinstance(result, PartitionResult | PredictResult)
    names, shares = format_cluster_names(result), compute_shares(result)
    examples = read_examples(job, result, card_count)
    is_weighted = isinstance(result, PartitionResult) and result.cluster_weights is not None
    cards = []
    for label in range(card_count):
        features, profile_features = None, []
        if isinstance(result, PartitionResult):
            profile = result.profiles[label]
            features = list(map(_compare_means, profile.columns))
            profile_features = list(map(_compare_means, _limit_features(profile.profile_columns)))
        share = format_percent(shares[label]) + (" of the weight" if is_weighted else "")
        cards.append(
            Card(
                label=label,
                name=names[label],
                color=COLORS[label] if result.k <= len(COLORS) else BLUE,
                share=shares[label],
                size=f"{format_count(result.sizes[label], 'row')}, {share}",
                note=_compare_with_model(job, label),
                features=features,
                profile_features=profile_features,
                examples=examples.get(label),
            )
        )
    return cards


def describe_averages(job: CompletedJob) -> str:
    """Return how the averages on the cards of `job` differ from arithmetic means, if they do."""
    if not isinstance(spec := job.spec, TableSpec):
        return ""
    if spec.metric == "cosine":
        return (
            "With the cosine metric, the averages of the clustered columns are those of the rows "
            "at unit length. Compare them with each other, not with the data's values."
        )
    assert isinstance(job.source, Table)
    categorical = find_categorical_features(spec, job.source.description)
    numeric_names = [name for name in spec.columns or () if name not in categorical]
    methods = get_transform_methods(spec.transform, numeric_names)
    return " ".join(
        f"The averages of {format_list(names, 5)} are near {statistic}, because of the {method} "
        "transform."
        for method, statistic in _STATISTIC_BY_TRANSFORM.items()
        if (names := [name for name in methods if methods[name] == method])
    )


def _limit_features(features: Sequence[ProfileFeature]) -> list[ProfileFeature]:
    """Keep the leading categories of each column of `features`, which are the most frequent."""
    counts, kept = Counter[str](), []
    for feature in features:
        counts[feature.column] += 1
        if counts[feature.column] <= _MAX_CATEGORIES_PER_COLUMN:
            kept.append(feature)
    return kept[:_MAX_PROFILE_FEATURES]


def _compare_means(feature: ProfileFeature) -> Comparison:
    direction, difference = "", "similar"
    if abs(feature.z) >= _MIN_NOTABLE_Z:
        direction, difference = "up" if feature.z > 0 else "down", _format_difference(feature)
    return Comparison(format_name(feature.name), *format_means(feature), direction, difference)


def _format_difference(feature: ProfileFeature) -> str:
    mean, overall_mean, is_higher = feature.mean, feature.overall_mean, feature.z > 0
    if feature.categorical:
        return "more" if is_higher else "fewer"
    if feature.mean_date:
        return "later" if is_higher else "earlier"
    deviation = abs((mean - overall_mean) / feature.z)
    if mean >= 0 and overall_mean > _MIN_MEAN_IN_DEVIATIONS * deviation:
        if (ratio := mean / overall_mean) >= 2:
            return f"{ratio:,.1f}×"  # noqa: RUF001
        if abs(ratio - 1) >= _MIN_RELATIVE_DIFFERENCE:
            return format_percent(abs(ratio - 1))
    return "higher" if is_higher else "lower"


def _compare_with_model(job: CompletedJob, label: int) -> str:
    """Describe the cluster `label` in the model that `job` applied or continued, if any."""
    model, result = job.model, job.result
    if not isinstance(model, TableModel):
        return ""
    size = model.sizes[label]
    before = f"{format_count(size, 'row')}, {format_percent(size / sum(model.sizes))}"
    if not isinstance(result, KmeansResult):
        return f"In the model's fit: {before}."
    assert isinstance(job.source, Table)
    return f"Last version: {before}. {_describe_center_shift(job.source, model, result, label)}"


def _describe_center_shift(table: Table, model: TableModel, fit: KmeansResult, label: int) -> str:
    numeric_names = {column.name for column in table.description.columns if column.type == "number"}
    old_center = dict(zip(model.features, model.centers[label], strict=True))
    numeric_names &= old_center.keys()
    shifts = [
        (abs(new - old_center[name]) * scaling.factor, name, old_center[name], new)
        for name, new, scaling in zip(fit.features, fit.centers[label], fit.scaling, strict=True)
        if name in numeric_names and not math.isclose(new, old_center[name])
    ]
    if not shifts:
        return ""
    _, name, old, new = max(shifts)
    values = f"from {format_number(old, new)} to {format_number(new, old)}"
    return f"Its center moved most in {format_name(name)}, {values}."
