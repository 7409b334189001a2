"""Model documents of every kind, and the spec and result fields for saving them."""

import math
from datetime import datetime
from itertools import pairwise
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator

from kmeansd.schemas.cluster_names import ClusterNames
from kmeansd.schemas.common import Count, Name, RequestModel, ResponseModel, require_value
from kmeansd.schemas.datasets import DeclaredType, Delimiter, Depth
from kmeansd.schemas.model_migration import FORMAT_VERSION, migrate_model
from kmeansd.schemas.monitoring import TrainingStatistics
from kmeansd.schemas.specs import FAIL_FAST, Centers, Metric, Missing, Scale


class SaveOptions(RequestModel):
    save_as: Name | None = None
    """Store the fit as the next version of this model."""


class ModelVersion(ResponseModel):
    id: str
    name: str
    version: int


class SavableResult(ResponseModel):
    model: ModelVersion | None = None
    """The model that the fit was saved as, or that `predict` applied."""


class ModelDocument(RequestModel):
    """Everything that prediction needs. Callers can import one, so it is validated like a spec."""

    format_version: Literal[1, 2] = FORMAT_VERSION
    """A document of format 1 is migrated to format 2 when it is loaded."""
    kind: str

    @model_validator(mode="before")
    @classmethod
    def _migrate_document(cls, document: Any) -> Any:
        return migrate_model(document)


class FeatureScaling(RequestModel):
    """A feature is clustered as `(value - offset) * factor`."""

    offset: float
    factor: float = Field(gt=0)


class ColumnTransform(RequestModel):
    """The transform of a numeric column before scaling."""

    method: Literal["log", "quantile"]
    values: Annotated[list[float], FAIL_FAST] = []
    """For `quantile`: increasing values, which are interpolated linearly to `ranks`."""
    ranks: Annotated[list[Annotated[float, Field(ge=0, le=1)]], FAIL_FAST] = []

    @model_validator(mode="after")
    def _validate_knots(self) -> "ColumnTransform":
        knots = self.values, self.ranks
        if self.method == "log":
            require_value(not any(knots), "without 'values' and 'ranks' for 'log'")
        else:
            is_increasing = all(a < b for entries in knots for a, b in pairwise(entries))
            require_value(
                is_increasing and len(self.values) == len(self.ranks) > 0,
                "with 'values' and 'ranks' that are strictly increasing and of one nonzero length",
            )
        return self


class InputFormat(RequestModel):
    """How the fit's table was written. A prediction's input is read the same way."""

    column_types: dict[str, DeclaredType] = {}
    """The type to read each of the model's columns as."""
    column_count: Count | None = None
    """The number of columns in the table, including those that are not features."""
    header: bool = True
    """Whether the table had column names."""
    delimiter: Delimiter | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    sheet: str | None = None
    skip_rows: Annotated[int, Field(ge=0, le=10**9)] | None = None
    header_rows: Annotated[int, Field(ge=1, le=10)] | None = None
    transpose: bool = False
    missing_values: Annotated[list[str], FAIL_FAST] = []


class TableModel(ModelDocument):
    # Each validator reads the preceding fields, and is skipped if one of them is invalid.
    kind: Literal["kmeans"]
    k: Count
    metric: Metric
    scale: Scale
    """The method that computed `scaling`."""
    missing: Missing
    columns: Annotated[list[str], Field(min_length=1), FAIL_FAST]
    categories: dict[str, Annotated[list[str | None], Field(min_length=1), FAIL_FAST]]
    """For each categorical column, in the order of its features. Null is the missing value."""
    fill_values: dict[str, float]
    """For each numeric column, the replacement for missing values if `missing` is `mean`."""
    transforms: dict[str, ColumnTransform] = {}
    """For each numeric column that is transformed before `scaling`."""
    features: Annotated[list[str], FAIL_FAST]
    """The names of a center's entries: one for each numeric column or category."""
    scaling: Annotated[list[FeatureScaling], FAIL_FAST]
    centers: Centers
    """In the data's units."""
    sizes: Annotated[list[Count], FAIL_FAST]
    """The row count of each cluster in the fit."""
    radii: Annotated[list[Annotated[float, Field(ge=0)]], FAIL_FAST] | None = None
    """The largest distance of a fitted row in each cluster. A continued fit excludes no row that
    is this near to a center."""
    input: InputFormat | None = None
    """If null, a prediction's input is read like any other table."""
    cluster_names: ClusterNames | None = None
    """One per cluster. If null, predictions use `Cluster 0`, `Cluster 1` and so on."""
    statistics: TrainingStatistics | None = None
    """For drift and outlier scores. Null in a model of format 1."""

    @field_validator("columns")
    @classmethod
    def _validate_columns(cls, columns: list[str]) -> list[str]:
        require_value(len(set(columns)) == len(columns), "a list that names no column twice")
        return columns

    @field_validator("categories")
    @classmethod
    def _validate_categories(
        cls, categories: dict[str, Any], info: ValidationInfo
    ) -> dict[str, Any]:
        columns = info.data.get("columns", categories)
        require_value(categories.keys() <= set(columns), "keyed by names from 'columns'")
        distinct = all(len(set(names)) == len(names) for names in categories.values())
        require_value(distinct, "without repeats in any column")
        require_value(not categories or info.data.get("metric") != "cosine", "empty for 'cosine'")
        return categories

    @field_validator("fill_values")
    @classmethod
    def _validate_fill_values(
        cls, fills: dict[str, float], info: ValidationInfo
    ) -> dict[str, float]:
        if {"columns", "categories"} <= info.data.keys():
            numbers = set(info.data["columns"]) - info.data["categories"].keys()
            require_value(
                fills.keys() == numbers, "keyed by exactly the columns not in 'categories'"
            )
        return fills

    @field_validator("transforms")
    @classmethod
    def _validate_transforms(
        cls, transforms: dict[str, ColumnTransform], info: ValidationInfo
    ) -> dict[str, ColumnTransform]:
        numeric_columns = info.data.get("fill_values", transforms)
        require_value(transforms.keys() <= numeric_columns.keys(), "keyed by numeric columns")
        return transforms

    @field_validator("features", "scaling")
    @classmethod
    def _validate_feature_count(cls, entries: list[Any], info: ValidationInfo) -> list[Any]:
        if {"columns", "categories"} <= info.data.keys():
            columns, categories = info.data["columns"], info.data["categories"]
            count = len(columns) + sum(len(names) - 1 for names in categories.values())
            require_value(len(entries) == count, f"{count} long: one for each number or category")
        return entries

    @field_validator("scaling")
    @classmethod
    def _validate_category_offsets(cls, scaling: list[Any], info: ValidationInfo) -> list[Any]:
        if {"columns", "categories"} <= info.data.keys():
            categories, entries = info.data["categories"], iter(scaling)
            for name in info.data["columns"]:
                offsets = [next(entries).offset for _ in categories.get(name, [name])]
                require_value(
                    name not in categories or not any(offsets), "of offset 0 for categories"
                )
        return scaling

    @field_validator("centers", "sizes", "radii")
    @classmethod
    def _validate_cluster_count(cls, entries: Any, info: ValidationInfo) -> Any:
        if entries is not None and (k := info.data.get("k")):
            require_value(len(entries) == k, f"{k} long: one for each cluster")
        return entries

    @field_validator("cluster_names")
    @classmethod
    def _validate_name_count(cls, names: list[str] | None, info: ValidationInfo) -> Any:
        return names if names is None else cls._validate_cluster_count(names, info)

    @field_validator("centers")
    @classmethod
    def _validate_centers(
        cls, centers: list[list[float]], info: ValidationInfo
    ) -> list[list[float]]:
        scaling = [(item.offset, item.factor) for item in info.data.get("scaling", ())]
        for center in centers if scaling else ():
            require_value(
                len(center) == len(scaling), f"lists of {len(scaling)}: one for each feature"
            )
            if info.data.get("transforms"):
                continue  # `scaling` does not apply to the data's units.
            scaled = [(x - a) * b for x, (a, b) in zip(center, scaling, strict=True)]
            require_value(all(map(math.isfinite, scaled)), "finite once scaled")
            require_value(
                any(scaled) or info.data.get("metric") != "cosine", "directions, not zeros"
            )
        return centers

    @field_validator("statistics")
    @classmethod
    def _validate_statistics(
        cls, statistics: TrainingStatistics | None, info: ValidationInfo
    ) -> TrainingStatistics | None:
        if statistics and {"k", "columns", "categories"} <= info.data.keys():
            k, histograms = info.data["k"], statistics.histograms
            require_value(len(statistics.p99_distances) == k, f"given with {k} 'p99_distances'")
            categorical = {name for name, item in histograms.items() if item.edges is None}
            require_value(
                histograms.keys() == set(info.data["columns"])
                and categorical == info.data["categories"].keys(),
                "given with one histogram for each of 'columns', of the column's type",
            )
        return statistics


def _validate_patch_shape(sides: list[int]) -> list[int]:
    require_value(len(sides) == 2, "[height, width]")
    return sides


PatchShape = Annotated[
    list[Count],
    Field(fail_fast=True, json_schema_extra={"minItems": 2, "maxItems": 2}),
    AfterValidator(_validate_patch_shape),
]
_Entry = Annotated[list[Annotated[int, Field(ge=0, lt=2**16)]], Field(fail_fast=True)]
_Entries = Annotated[list[_Entry], Field(min_length=1, fail_fast=True)]


class _ImageModel(ModelDocument):
    channels: int
    depth: Depth

    @field_validator("depth")
    @classmethod
    def _validate_depth(cls, depth: Depth, info: ValidationInfo) -> Depth:
        require_value(
            depth == 8 or info.data.get("channels", 1) == 1, "8 where 'channels' is not 1"
        )
        return depth


class VqModel(_ImageModel):
    kind: Literal["vq"]
    channels: int = Field(ge=1, le=4)
    """1 is gray, 2 gray and alpha, 3 RGB, and 4 RGBA."""
    patch: PatchShape
    """Height and width."""
    codebook: _Entries
    """Flattened patches, in row-major order with channels last."""

    @field_validator("codebook")
    @classmethod
    def _validate_codebook(cls, codebook: list[list[int]], info: ValidationInfo) -> list[list[int]]:
        if patch := info.data.get("patch"):
            _validate_entries(codebook, patch[0] * patch[1], info)
        return codebook


class PaletteModel(_ImageModel):
    kind: Literal["palette"]
    channels: int = Field(json_schema_extra={"enum": [1, 3]})
    """1 is gray, and 3 RGB. A palette has no alpha, because each pixel keeps its own."""
    colors: _Entries

    @field_validator("channels")
    @classmethod
    def _validate_channels(cls, channels: int) -> int:
        require_value(channels in (1, 3), "1 or 3")
        return channels

    @field_validator("colors")
    @classmethod
    def _validate_colors(cls, colors: list[list[int]], info: ValidationInfo) -> list[list[int]]:
        _validate_entries(colors, 1, info)
        return colors


def _validate_entries(entries: list[list[int]], pixel_count: int, info: ValidationInfo) -> None:
    # A key that is missing from `info.data` has already failed validation.
    if {"channels", "depth"} <= info.data.keys():
        length, max_value = pixel_count * info.data["channels"], 2 ** info.data["depth"] - 1
        is_valid = all(len(entry) == length and max(entry) <= max_value for entry in entries)
        require_value(is_valid, f"lists of {length:,} numbers from 0 to {max_value:,}")


AnyModel = TableModel | VqModel | PaletteModel
MODELS: dict[str, type[AnyModel]] = {"kmeans": TableModel, "vq": VqModel, "palette": PaletteModel}


class ModelMetadata(ModelVersion):
    """The fields that the store adds to a model. An import ignores them."""

    created_at: datetime
    job: str | None
    """The job that saved it; null if it was imported."""


class ModelEntry(ModelMetadata):
    kind: str


class StoredTableModel(TableModel, ModelMetadata):
    pass


class StoredVqModel(VqModel, ModelMetadata):
    pass


class StoredPaletteModel(PaletteModel, ModelMetadata):
    pass


StoredModel = StoredTableModel | StoredVqModel | StoredPaletteModel
