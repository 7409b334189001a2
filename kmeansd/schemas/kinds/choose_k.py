"""The `choose_k` kind."""

from typing import Annotated, Literal

from pydantic import Field

from kmeansd.schemas.common import Array, Count, RequestModel, ResponseModel
from kmeansd.schemas.kinds.kmeans import KmeansResult, PublishOptions
from kmeansd.schemas.models import SavableResult
from kmeansd.schemas.partitions import Profile, SilhouetteOptions
from kmeansd.schemas.specs import TableSpec

GapRule = Literal["first_se_max", "tibshirani", "global_se_max", "first_max", "global_max"]
Confidence = Literal["high", "medium", "low"]
CountFromTwo = Annotated[Count, Field(ge=2)]
# One value for each of `ks`, or null where undefined.
Curve = Array[float | None]


class GapOptions(RequestModel):
    references: CountFromTwo = 50
    reference: Literal["pca", "box", "row_permutation", "column_permutation"] = "pca"
    """`pca` and `box` are R's `scaledPCA` and `original`. `row_permutation` suits only columns in
    one unit, such as ranks."""
    power: Annotated[Count, Field(le=2)] = 2
    """The exponent of the distances. R's default is 1."""
    rule: GapRule = "first_se_max"
    se_factor: float = Field(1, ge=0)


class PredictionStrengthOptions(RequestModel):
    splits: Count = 50
    cutoff: float = Field(0.8, gt=0, lt=1)


class ChooseKSpec(PublishOptions, TableSpec):
    kind: Literal["choose_k"]
    k_max: CountFromTwo | None = None
    """10, or less if the table is too small."""
    restarts: Count = 10
    gap: bool | GapOptions = True
    silhouette: bool | SilhouetteOptions = True
    prediction_strength: bool | PredictionStrengthOptions = True


class GapResult(ResponseModel):
    log_w: Curve
    """R's `logW`."""
    expected_log_w: Curve
    gap: Curve
    standard_error: Curve
    reference_log_w: Array[list[float | None]]
    k: int
    """The k that the requested `rule` selects."""
    k_by_rule: dict[GapRule, int]


class SilhouetteCurve(ResponseModel):
    average: Curve
    k: int | None


class PredictionStrength(ResponseModel):
    mean: Curve
    standard_deviation: Curve
    k: int
    """The largest k whose mean is above the cutoff."""


class Recommendation(ResponseModel):
    k: int
    confidence: Confidence
    reason: str


class Candidate(ResponseModel):
    k: int
    centers: Array[list[float]]


class Segmentation(ResponseModel):
    """A split of one population: its segments are not distinct groups."""

    k: int
    sizes: Array[int]
    centers: Array[list[float]]
    profiles: list[Profile]


class ChooseKResult(SavableResult):
    recommended: Recommendation
    ks: list[int]
    search_rows: int
    """The number of rows used for the gap statistic, prediction strength and separation."""
    within_ss: Curve
    """Computed on all rows, like `calinski_harabasz` and `davies_bouldin`."""
    calinski_harabasz: Curve
    davies_bouldin: Curve
    separation: Curve
    """Above 1, every pair of clusters is better separated than splits of one cluster would be."""
    gap: GapResult | None
    silhouette: SilhouetteCurve | None
    prediction_strength: PredictionStrength | None
    candidates: list[Candidate]
    """The most plausible values of k."""
    segmentation: Segmentation | None = None
    """The best split into two or more segments, if the recommended k is 1."""
    outlier_rows: list[int] = []
    """The zero-based indices of the rows that `outliers: exclude` left out of every statistic."""
    fit: KmeansResult
    """The `kmeans` result for the recommended k."""
