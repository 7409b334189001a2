"""The training statistics of a table model, and the drift of new rows from them."""

from itertools import pairwise
from typing import Annotated

from pydantic import Field, ValidationInfo, field_validator

from kmeansd.schemas.common import RequestModel, ResponseModel, require_value
from kmeansd.schemas.specs import FAIL_FAST

_RowCount = Annotated[int, Field(ge=0, lt=2**31)]


class Histogram(RequestModel):
    """The distribution of one column, in a sample of the training rows."""

    edges: Annotated[list[float], FAIL_FAST] | None = None
    """For a numeric column: the inclusive upper bound of each bin but the last."""
    categories: Annotated[list[str], FAIL_FAST] | None = None
    """For a categorical column: the category of each bin."""
    counts: Annotated[list[_RowCount], FAIL_FAST]
    """The row count of each bin, and then the count of missing values."""

    @field_validator("edges")
    @classmethod
    def _validate_edges(cls, edges: list[float] | None) -> list[float] | None:
        require_value(all(low < high for low, high in pairwise(edges or ())), "increasing")
        return edges

    @field_validator("categories")
    @classmethod
    def _validate_categories(cls, names: list[str] | None) -> list[str] | None:
        require_value(names is None or len(set(names)) == len(names), "without repeats")
        return names

    @field_validator("counts")
    @classmethod
    def _validate_counts(cls, counts: list[int], info: ValidationInfo) -> list[int]:
        if {"edges", "categories"} <= info.data.keys():
            edges, categories = info.data["edges"], info.data["categories"]
            require_value(
                (edges is None) != (categories is None), "given with either 'edges' or 'categories'"
            )
            length = len(edges) + 2 if categories is None else len(categories) + 1
            require_value(
                len(counts) == length, f"{length} long: one for each bin, and for missing values"
            )
        require_value(any(counts), "positive in at least one bin")
        return counts


class TrainingStatistics(RequestModel):
    p99_distances: Annotated[list[Annotated[float, Field(gt=0)]], FAIL_FAST]
    """For each cluster, the 99th percentile of its rows' distances, in the scaled space."""
    histograms: dict[str, Histogram]
    """By column name, in the data's units."""


class ColumnDrift(ResponseModel):
    name: str
    psi: float
    """The population stability index. With few rows, it is large by chance alone."""
    significant: bool
    """Whether the difference is more than chance explains."""


class Drift(ResponseModel):
    """How the rows differ from a model's training rows."""

    max_psi: float
    columns: list[ColumnDrift]
    """In the order of the model's `columns`."""
    row_count_ratio: float
    """The number of labeled rows, divided by that of the model's fit."""
