"""The `cluster_names` of a fit: given in its spec, inherited, or generated from its profiles."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from kmeansd.analyses.validation import build_validation_error
from kmeansd.schemas.cluster_names import CONTROL_CHARACTER, MAX_NAME_LENGTH
from kmeansd.schemas.kinds.kmeans import KmeansSpec
from kmeansd.schemas.models import AnyModel, TableModel
from kmeansd.schemas.partitions import Profile, ProfileFeature

_PREFERRED_LENGTH, _MAX_COLUMN_LENGTH, _MAX_CATEGORY_LENGTH = 44, 28, 24
# A second feature is named if its |z| is at least this fraction of the first one's.
_MIN_RELATIVE_Z = 0.5
_EXTREME_Z = 2.0
# Reserved for the label, which is appended to a name that is still ambiguous.
_SUFFIX_LENGTH = 13


def validate_cluster_names(spec: KmeansSpec, model: AnyModel | None) -> None:
    """Raise unless `spec.cluster_names` match the clusters of `model` or of `spec.init`."""
    if spec.cluster_names is None:
        return
    if model is None and not isinstance(spec.init, list):
        cause = "'cluster_names' needs 'continue_from' or centers in 'init'"
        if spec.continue_from:
            cause = "The model in 'continue_from' does not exist yet"
        raise build_validation_error(
            "/cluster_names",
            f"{cause}, so the clusters are unknown before the fit. Fit without 'cluster_names', "
            "and then rename the saved model's clusters with PATCH /v1/models/{name}.",
        )
    if (name_count := len(spec.cluster_names)) != spec.k:
        detail = f"'cluster_names' has {name_count:,} names, and k is {spec.k:,}."
        raise build_validation_error("/cluster_names", f"{detail} Supply one per cluster.")


def resolve_cluster_names(
    spec: KmeansSpec, model: AnyModel | None, profiles: Sequence[Profile]
) -> list[str]:
    """Return the names in `spec`, else those of `model`, else names generated from `profiles`."""
    inherited_names = model.cluster_names if isinstance(model, TableModel) else None
    return spec.cluster_names or inherited_names or generate_cluster_names(profiles)


def generate_cluster_names(profiles: Sequence[Profile]) -> list[str]:
    """Return a distinct name for each of `profiles`, with more detail only where names collide."""
    if len(profiles) == 1:
        return ["All rows"]
    candidates = [_list_candidates(profile.columns) for profile in profiles]
    chosen = [options[0] for options in candidates]
    for level in range(1, len(candidates[0])):
        counts = Counter(key for key, _ in chosen)
        chosen = [
            options[level] if counts[candidate[0]] > 1 else candidate
            for candidate, options in zip(chosen, candidates, strict=True)
        ]
    names = [_truncate(name, MAX_NAME_LENGTH - _SUFFIX_LENGTH) for _, name in chosen]
    # A column or category can itself end like a suffix, so one round may not be enough.
    name_counts = Counter(names)
    suffixed = [f"{name} #{i}" if name_counts[name] > 1 else name for i, name in enumerate(names)]
    if len(set(suffixed)) == len(suffixed):
        return suffixed
    return [f"{name} #{label}" for label, name in enumerate(names)]


def _list_candidates(features: list[ProfileFeature]) -> list[tuple[frozenset[str], str]]:
    """Return (key, name) by increasing detail. Reordered terms have equal keys."""
    if not features:
        return [(frozenset[str](), "Near average")] * 3
    leading = [item for item in features[:2] if abs(item.z) >= _MIN_RELATIVE_Z * abs(features[0].z)]
    if len(_join_terms(leading)) > _PREFERRED_LENGTH:
        leading = features[:1]
    candidates = [
        (frozenset(_join_terms([item]) for item in items), _join_terms(items))
        for items in (leading, features[: len(leading) + 1])
    ]
    values = [_format_value(item) for item in features[:2]]
    return [*candidates, (frozenset(values), ", ".join(values))]


def _join_terms(features: Sequence[ProfileFeature]) -> str:
    """Format `features` as in `High Milk and Grocery, low Fresh`."""
    phrases = [
        f"{qualifier} {' and '.join(map(_format_subject, group))}".strip()
        for qualifier, group in groupby(features, _get_qualifier)
    ]
    text = ", ".join(phrases)
    return text[0].upper() + text[1:] if _get_qualifier(features[0]) else text


def _get_qualifier(feature: ProfileFeature) -> str:
    if feature.categorical:
        return "" if feature.mean >= 0.9 else "mostly" if feature.mean > 0.5 else "often"
    above, below = ("late", "early") if feature.mean_date else ("high", "low")
    direction = above if feature.z > 0 else below
    return f"very {direction}" if abs(feature.z) >= _EXTREME_Z else direction


def _format_subject(feature: ProfileFeature) -> str:
    column = _truncate(feature.column, _MAX_COLUMN_LENGTH)
    if not feature.categorical:
        return column
    category = feature.name.removeprefix(f"{feature.column}=")
    return f"{column}: {_truncate(category, _MAX_CATEGORY_LENGTH)}"


def _format_value(feature: ProfileFeature) -> str:
    if feature.categorical:
        return f"{_format_subject(feature)} ({feature.mean:.0%})"
    # Four digits have no separator, because they may be a year.
    magnitude = abs(feature.mean)
    number_format = ",.0f" if 1e4 <= magnitude < 1e9 else ".0f" if 100 <= magnitude < 1e4 else ".3g"
    value = feature.mean_date or format(feature.mean, number_format)
    return f"{_format_subject(feature)} near {value}"


def _truncate(text: str, max_length: int) -> str:
    """Return `text` on one line, in at most `max_length` characters."""
    text = CONTROL_CHARACTER.sub(" ", text)
    return text if len(text) <= max_length else text[: max_length - 1] + "…"
