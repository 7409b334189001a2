"""The table of a result's clusters: their names, sizes and distinguishing features."""

from kmeansd.artifacts.cluster_names import get_cluster_names
from kmeansd.artifacts.formatting import format_means, format_name, format_percent, to_printable
from kmeansd.artifacts.report.summary import Column, SummaryTable
from kmeansd.schemas.cluster_names import MAX_NAME_LENGTH
from kmeansd.schemas.kinds.predict import PredictResult
from kmeansd.schemas.partitions import PartitionResult, Profile, ProfileFeature

_MAX_FEATURES, _MAX_PROFILE_COLUMNS = 3, 2
_MIN_PROFILE_COLUMN_Z = 0.25


def format_cluster_names(result: PartitionResult | PredictResult) -> list[str]:
    """Return the printable name of each cluster of `result`."""
    return [to_printable(name, MAX_NAME_LENGTH) for name in get_cluster_names(result)]


def compute_shares(result: PartitionResult | PredictResult) -> list[float]:
    """Return each cluster's fraction of the rows of `result`, or of their weight."""
    if isinstance(result, PartitionResult):
        return [profile.share for profile in result.profiles]
    row_count = sum(result.sizes)
    return [size / row_count for size in result.sizes]


def build_name_column(result: PartitionResult | PredictResult) -> Column:
    """Return a table column with the name of each cluster of `result`."""
    return Column("Name", format_cluster_names(result).__getitem__, is_number=False)


def build_cluster_table(result: PartitionResult | PredictResult) -> SummaryTable:
    """Return a table with one row per cluster of `result`."""
    shares, note = compute_shares(result), ""
    is_weighted = isinstance(result, PartitionResult) and result.cluster_weights is not None
    columns = [
        Column("Cluster", str),
        build_name_column(result),
        Column("Rows", lambda i: f"{result.sizes[i]:,}"),
        Column("Weight" if is_weighted else "Share", lambda i: format_percent(shares[i])),
    ]
    if isinstance(result, PartitionResult):
        profiles, note = result.profiles, "Each pair is the cluster mean vs the overall mean."
        columns += [
            Column("Typical", lambda i: _format_typical_row(profiles[i]), is_number=False),
            Column("What sets it apart", lambda i: format_profile(profiles[i]), is_number=False),
        ]
    return SummaryTable("Clusters", result.k, columns, note, role="clusters")


def format_direction(feature: ProfileFeature) -> str:
    """Return the word for how the cluster mean of `feature` differs from the overall mean."""
    if feature.categorical:
        return "more" if feature.z > 0 else "fewer"
    if feature.mean_date:
        return "later" if feature.z > 0 else "earlier"
    return "high" if feature.z > 0 else "low"


def _format_typical_row(profile: Profile) -> str:
    has_id = profile.typical_id is not None
    return format_name(profile.typical_id) if has_id else f"row {profile.typical_row + 1:,}"


def format_profile(profile: Profile) -> str:
    """Return a line for each feature that distinguishes the cluster of `profile`."""

    def compute_strength(feature: ProfileFeature) -> float:
        return feature.z if feature.categorical else abs(feature.z)

    ranked = sorted(profile.profile_columns, key=compute_strength, reverse=True)
    lines = [_format_feature(feature) for feature in profile.columns[:_MAX_FEATURES]]
    return "\n".join(
        (lines or ["close to the average"])
        + [
            f"also {_format_feature(feature)}"
            for feature in ranked[:_MAX_PROFILE_COLUMNS]
            if compute_strength(feature) >= _MIN_PROFILE_COLUMN_Z
        ]
    )


def _format_feature(feature: ProfileFeature) -> str:
    mean, overall_mean = format_means(feature)
    return f"{format_direction(feature)} {format_name(feature.name)}: {mean} vs {overall_mean}"
