"""The fields that several job specs have in common."""

from typing import Annotated, Any, Literal

from pydantic import Field

from kmeansd.schemas.common import RequestModel, Seed
from kmeansd.schemas.webhooks import Webhook

Scale = Literal["none", "standard", "minmax", "robust"]
Missing = Literal["partial", "mean", "drop", "error"]
TransformMethod = Literal["none", "log", "quantile"]
Metric = Literal["euclidean", "cosine"]
IdColumn = str | Literal[False] | None
FAIL_FAST = Field(fail_fast=True)
ColumnNames = Annotated[list[str], FAIL_FAST]
Centers = Annotated[list[Annotated[list[float], FAIL_FAST]], FAIL_FAST]


class Spec(RequestModel):
    kind: str
    dataset: str | None = None
    """An id, a name, or `name@version`. Supply this, `data`, or a multipart `file`."""
    data: list[Any] | None = Field(None, exclude=True)
    """Rows, as arrays or as objects. They are stored as a dataset."""
    seed: Seed = 0
    timeout_seconds: float = Field(3600, gt=0, le=1e9)
    """Counted from `started_at`."""
    webhook: Webhook | None = None
    """Where to post the job's summary when it ends."""

    @property
    def model_ref(self) -> str | None:
        """The stored model that the job reads, if any."""
        return None


class TableSpec(Spec):
    columns: Annotated[list[str], Field(min_length=1, fail_fast=True)] | None = None
    """The features. By default, every `number` column but the weights, ids and row numbers. A
    listed `text` or `boolean` column is categorical, a `datetime` column is a number of days, and
    the name of a list column selects all its entries."""
    exclude_columns: ColumnNames | None = None
    """Columns to remove from the default features."""
    categorical_columns: ColumnNames | None = None
    """Columns to treat as categories even if they hold numbers. They are added to the default
    features."""
    profile_columns: ColumnNames | None = None
    """Columns to describe in each cluster's profile without clustering on them."""
    id_column: IdColumn = None
    """The column to return as `ids`, or false for none. Detected by default."""
    transform: TransformMethod | dict[str, TransformMethod] = "none"
    """Applied before `scale`, to all numeric features or as `{column: method}`. `log` is
    sign-preserving log1p, and `quantile` replaces values with their ranks from 0 to 1."""
    scale: Scale | None = None
    """By default `none`, or `standard` with a categorical column."""
    missing: Missing = "partial"
    """For missing numbers: compare each row on the columns that it has, impute the column mean,
    drop the row, or fail."""
    outliers: Literal["keep", "exclude"] | None = None
    """`exclude` gives weight 0 to a few rows that are far from all others. By default `keep`, but
    `exclude` in `choose_k` and with `continue_from`."""
    weights: str | None = None
    """A column of weights. A weight of 3 counts as three rows; weight 0 only gets a label."""
    metric: Metric = "euclidean"
    """`cosine` is spherical k-means: rows and centers have unit length."""
