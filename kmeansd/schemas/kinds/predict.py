"""The `predict` kind, and prediction without a job."""

from typing import Annotated, Any, Literal

from kmeansd.schemas.common import PER_ROW, Array, JobWarning, RequestModel, ResponseModel
from kmeansd.schemas.models import ModelVersion, SavableResult
from kmeansd.schemas.monitoring import Drift
from kmeansd.schemas.specs import IdColumn, Spec


class PredictSpec(Spec):
    kind: Literal["predict"]
    model: str
    """An id, a name, or `name@version`."""
    id_column: IdColumn = None
    """For a table: the column to return as `ids`, or false for none. Detected by default."""
    distances: bool = True
    """For a table. False omits `distances` and `outlier_scores`, which is much faster."""

    @property
    def model_ref(self) -> str:
        return self.model


class PredictResult(SavableResult):
    """The result for a table model. An image model returns the result type of its own kind."""

    k: int
    columns: list[str]
    id_column: str | None
    cluster_names: list[str] | None = None
    """One per cluster. Null only in a result that was stored without names."""
    sizes: Array[int]
    """The number of rows assigned to each cluster, which may be 0."""
    drift: Drift | None = None
    """Null if the model has no `statistics`."""
    labels: Annotated[Array[int | None] | None, PER_ROW] = None
    distances: Annotated[Array[float | None] | None, PER_ROW] = None
    """Each row's distance to its center, in the model's scaled space. Null unless requested."""
    outlier_scores: Annotated[Array[float | None] | None, PER_ROW] = None
    """Each distance, divided by the 99th percentile of its cluster's distances in the fit. Null
    like `distances`, and if the model has no `statistics`."""
    ids: Annotated[Array[int | str | None] | None, PER_ROW] = None


class PredictRequest(RequestModel):
    data: list[Any]
    """Rows, as objects, which match by column name, or as arrays in the model's order."""


class Prediction(ResponseModel):
    model: ModelVersion
    cluster_names: list[str]
    """One per cluster, so a row's name is `cluster_names[label]`."""
    labels: Array[int | None]
    distances: Array[float | None]
    outlier_scores: Array[float | None] | None = None
    """Each distance, divided by the 99th percentile of its cluster's distances in the fit. Null
    if the model has no `statistics`."""
    warnings: list[JobWarning]
