"""The `kmeans` kind."""

from typing import Literal

from pydantic import Field

from kmeansd.schemas.cluster_names import ClusterNames
from kmeansd.schemas.common import Array, Count, RequestModel, ResponseModel
from kmeansd.schemas.models import SavableResult, SaveOptions
from kmeansd.schemas.monitoring import Drift
from kmeansd.schemas.outliers import OutlierResult
from kmeansd.schemas.partitions import PartitionResult, SilhouetteOptions
from kmeansd.schemas.specs import Centers, TableSpec

StopReason = Literal["no_change", "tolerance", "max_iterations"]


class StabilityOptions(RequestModel):
    resamples: Count = 100


class PublishIf(RequestModel):
    min_silhouette: float | None = Field(None, ge=-1, le=1)
    """The minimum average silhouette."""
    max_moved_share: float | None = Field(None, ge=0, le=1)
    """The maximum `changes.moved_share`. A cold start passes."""
    max_psi: float | None = Field(None, ge=0)
    """The maximum PSI of a column whose drift chance does not explain. 0.25 by default if
    `continue_from` is `save_as`; null turns the check off."""
    min_row_count_ratio: float | None = Field(None, ge=0)
    """The minimum row count, as a fraction of the last fit's. 0.5 by default if `continue_from`
    is `save_as`; null turns the check off."""
    min_cluster_size: Count | None = None
    """The minimum row count of every cluster."""


class PublishOptions(SaveOptions):
    publish_if: PublishIf | None = None
    """A fit that fails these thresholds is returned but not saved."""


class KmeansSpec(PublishOptions, TableSpec):
    kind: Literal["kmeans"]
    k: Count
    """From 1 to the number of distinct rows."""
    restarts: Count = 10
    init: Literal["kmeans++", "random"] | Centers = "kmeans++"
    """`random` takes distinct rows. Explicit centers are in the data's units, and run once."""
    algorithm: Literal["auto", "lloyd", "hartigan"] = "auto"
    """`lloyd` and `hartigan` are the textbook methods: plain restarts on all rows."""
    effort: Literal["fast", "balanced", "best"] = "balanced"
    """For `auto`: the amount of search for the global optimum."""
    max_iterations: Count = 1000
    """The maximum number of iterations in one Lloyd or Hartigan run."""
    tolerance: float | None = Field(None, ge=0, lt=1)
    """Stop when an iteration lowers `within_ss` by less than this fraction. 0 runs until no
    label changes, and is the default up to 20,000 rows."""
    silhouette: bool | SilhouetteOptions = True
    stability: bool | StabilityOptions = False
    """Refit bootstrap resamples, and measure how well each cluster is recovered."""
    continue_from: str | None = None
    """A model to start from, whose cluster labels are kept. If it is also `save_as` and does not
    exist yet, the job does a cold start."""
    cluster_names: ClusterNames | None = None
    """One per cluster of `continue_from`, or per center in `init`, whose order the labels keep."""

    @property
    def model_ref(self) -> str | None:
        return self.continue_from


class Stability(ResponseModel):
    """Bootstrap stability. Each array has one entry per cluster."""

    jaccard: Array[float]
    """The mean Jaccard index with the best-matching cluster in a resample."""
    dissolved: Array[int]
    """The number of resamples in which that index was 0.5 or less."""
    recovered: Array[int]
    """The number of resamples in which it was above 0.75."""


class Changes(ResponseModel):
    """The differences from the `continue_from` model."""

    moved_share: float
    """The fraction of rows whose label changed, among those that both models label."""
    center_shift: Array[float | None]
    """How far each center moved, in this fit's scaled space."""
    sizes_before: list[int]
    """The old model's `sizes`."""


class KmeansResult(PartitionResult, OutlierResult, SavableResult):
    cluster_names: list[str] | None = None
    """Given, inherited from `continue_from`, or generated from `profiles`. Null only in a result
    that was stored without names."""
    iterations: int
    """The number of iterations in the last Lloyd or Hartigan run."""
    stopped_by: StopReason
    restart_ss: Array[float | None]
    """Each restart's `within_ss`. If restarts ran on a sample, it is estimated for all rows."""
    search_rows: int
    """The number of rows that the restarts ran on."""
    stability: Stability | None
    changes: Changes | None = None
    """Null without `continue_from`, and on a cold start."""
    drift: Drift | None = None
    """Null like `changes`, and if the model has no `statistics`."""
