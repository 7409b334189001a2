"""The result fields that describe a partition, for `kmeans` and `evaluate`."""

from typing import Annotated

from kmeansd.schemas.common import PER_ROW, Array, Count, RequestModel, ResponseModel

# Conventional average silhouette thresholds: structure above the first, none below the second.
REASONABLE_SILHOUETTE, WEAK_SILHOUETTE = 0.5, 0.2
# An isolated cluster has less than this fraction of the largest cluster's weight.
_MAX_ISOLATED_FRACTION = 1 / 8


class SilhouetteOptions(RequestModel):
    max_rows: Count | None = 10_000
    """Exact up to this many rows (null: always), else estimated on a sample of this size."""


class Scaling(ResponseModel):
    """A feature is clustered as `(value - offset) * factor`."""

    offset: float
    factor: float


class Silhouette(ResponseModel):
    average: float
    by_cluster: Array[float]
    exact: bool
    rows: int
    """The number of rows scored."""
    standard_error: float
    """The standard error of `average`; 0 if exact."""
    widths: Annotated[Array[float | None] | None, PER_ROW] = None
    neighbors: Annotated[Array[int | None] | None, PER_ROW] = None
    """Each row's nearest other cluster. Like `widths`, null unless exact."""


class ProfileFeature(ResponseModel):
    name: str
    """A numeric column, or a category as `column=category`."""
    column: str
    categorical: bool
    mean: float
    """The cluster mean, in the data's units. For a category, its fraction of the cluster."""
    overall_mean: float
    z: float
    """`mean - overall_mean`, in standard deviations of the column."""
    mean_date: str | None = None
    """For a datetime column, whose `mean` is in days since 1970: that mean as a date."""
    overall_mean_date: str | None = None


class Profile(ResponseModel):
    share: float
    """The cluster's fraction of the rows, or of their total weight."""
    columns: list[ProfileFeature]
    """The features that distinguish the cluster, strongest first."""
    profile_columns: list[ProfileFeature] = []
    """The spec's `profile_columns`: each numeric column in which the cluster has a value, and the
    cluster's ten most frequent categories of each other column."""
    typical_row: int
    """The zero-based index in `labels` of the row nearest to the center."""
    typical_id: int | str | None


class PartitionResult(ResponseModel):
    k: int
    columns: list[str]
    id_column: str | None
    features: list[str]
    """The names of a center's entries: a numeric column, or `column=category`."""
    categories: dict[str, list[str | None]]
    """For each categorical column, in the order of its features. Null is the missing value."""
    scaling: list[Scaling]
    sizes: Array[int]
    """The row count of each cluster, regardless of weights."""
    cluster_weights: Array[float] | None = None
    """The weight in each cluster. Null without `weights`."""
    centers: Array[list[float]]
    """In the data's units. A category's entry is its fraction of the cluster."""
    cluster_ss: Array[float | None]
    within_ss: float | None
    """Like every sum and distance, in the scaled space."""
    between_ss: float | None
    total_ss: float | None
    calinski_harabasz: float | None
    davies_bouldin: float | None
    profiles: list[Profile]
    silhouette: Silhouette | None
    labels: Annotated[Array[int | None] | None, PER_ROW] = None
    """One per input row, from 0, largest cluster first unless `continue_from` fixes the order.
    Null for a row that was dropped."""
    ids: Annotated[Array[int | str | None] | None, PER_ROW] = None


def find_isolated_clusters(fit: PartitionResult) -> list[int]:
    """Return the clusters of `fit` with so few rows that they are probably outliers."""
    max_size = sum(fit.sizes) ** 0.5
    max_fraction = _MAX_ISOLATED_FRACTION * max(profile.share for profile in fit.profiles)
    return [
        cluster
        for cluster, (size, profile) in enumerate(zip(fit.sizes, fit.profiles, strict=True))
        if 0 < size <= max_size and profile.share < max_fraction
    ]
