"""The `mds` kind."""

from typing import Annotated, Literal

from kmeansd.schemas.common import PER_ROW, Array, Count
from kmeansd.schemas.outliers import OutlierResult
from kmeansd.schemas.specs import Missing, TableSpec


class MdsSpec(TableSpec):
    kind: Literal["mds"]
    missing: Missing = "mean"
    """For missing numbers: copy them from a row that is near on the other columns, impute the
    column mean, drop the row, or fail."""
    dimensions: Count = 2
    input: Literal["points", "distances"] = "points"
    """`distances` takes the columns as a square matrix."""


class MdsResult(OutlierResult):
    columns: list[str]
    id_column: str | None
    dimensions: int
    """The number of axes returned: fewer than requested if too few eigenvalues are positive."""
    eigenvalues: Array[float | None]
    """All eigenvalues, in descending order."""
    goodness_of_fit: Array[float | None]
    """As in R: the axes' fraction of the absolute eigenvalues, and of the positive ones."""
    coordinates: Annotated[Array[list[float] | None] | None, PER_ROW] = None
    ids: Annotated[Array[int | str | None] | None, PER_ROW] = None
