"""The `evaluate` kind."""

from typing import Annotated, Literal

from pydantic import Field

from kmeansd.schemas.common import PER_ROW
from kmeansd.schemas.outliers import OutlierResult
from kmeansd.schemas.partitions import PartitionResult, SilhouetteOptions
from kmeansd.schemas.specs import TableSpec

Label = bool | int | float | str
Labels = str | Annotated[list[Label | None], Field(fail_fast=True)]


class EvaluateSpec(TableSpec):
    kind: Literal["evaluate"]
    labels: Annotated[Labels, PER_ROW]
    """A column's name, or a label for each row. A row with a missing label is dropped."""
    truth: Annotated[Labels | None, PER_ROW] = None
    """A second partition, in the same forms, to compare the first with."""
    silhouette: bool | SilhouetteOptions = True


class EvaluateResult(PartitionResult, OutlierResult):
    classes: list[Label]
    """The distinct input labels, in the order of the per-cluster arrays."""
    adjusted_rand: float | None
    """Null without `truth`."""
    normalized_mutual_information: float | None
