"""The inputs of rendering: a completed job, and values derived from its table and result."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from kmeansd.artifacts.cluster_names import get_cluster_names
from kmeansd.datasets.source import Source
from kmeansd.datasets.table import Table
from kmeansd.engine.core.partition import compute_squared_distances
from kmeansd.engine.runtime.array_types import Floats, Labels
from kmeansd.engine.runtime.thread_pool import ThreadPool
from kmeansd.preprocessing.features import Features, build_features
from kmeansd.preprocessing.partial_distances import compute_partial_ss
from kmeansd.preprocessing.preprocessor import Preprocessor
from kmeansd.schemas.common import JobWarning
from kmeansd.schemas.jobs import JobResult, JobSpec
from kmeansd.schemas.kinds.choose_k import ChooseKResult
from kmeansd.schemas.kinds.mds import MdsResult
from kmeansd.schemas.models import AnyModel
from kmeansd.schemas.outliers import OutlierResult
from kmeansd.schemas.partitions import PartitionResult
from kmeansd.schemas.specs import TableSpec

ResultT = TypeVar("ResultT", covariant=True)


class CompletedJob(NamedTuple):
    source: Source
    spec: JobSpec  # with all defaults resolved
    model: AnyModel | None  # the input model, not the saved one
    result: JobResult  # the full view; holds arrays if computed, and lists if deserialized
    warnings: list[JobWarning]
    files: list[str]


@dataclass(frozen=True)
class ArtifactContext(Generic[ResultT]):
    """A table job's result and inputs. The properties require a result with a partition."""

    table: Table
    spec: TableSpec
    result: ResultT

    @staticmethod
    def from_job(job: CompletedJob) -> "ArtifactContext[Any]":
        """Return the context of `job`, which must have a `TableSpec`."""
        assert isinstance(job.source, Table)
        assert isinstance(job.spec, TableSpec)
        return ArtifactContext(job.source, job.spec, job.result)

    @property
    def partition(self) -> PartitionResult:
        partition = self.result.fit if isinstance(self.result, ChooseKResult) else self.result
        assert isinstance(partition, PartitionResult)
        return partition

    @property
    def outlier_rows(self) -> list[int]:
        partition = self.partition
        assert isinstance(partition, OutlierResult)
        return partition.outlier_rows

    @cached_property
    def features(self) -> Features:
        """The features of the labeled rows."""
        features = build_features(self.table, self.spec, outlier_rows=self.outlier_rows)
        return features.filter_rows(self._input_labels >= 0)

    @property
    def preprocessor(self) -> Preprocessor:
        return self.features.preprocessor

    @cached_property
    def is_datetime(self) -> list[bool]:
        """For each feature, whether it is a date, as days since 1970."""
        names = {c.name for c in self.table.description.columns if c.type == "datetime"}
        names.difference_update(self.preprocessor.categories)
        return [name in names for name, _ in self.preprocessor.feature_sources]

    @cached_property
    def labels(self) -> Labels:
        """One label per row of the feature matrix."""
        return self.features.to_matrix_order(self._input_labels)

    @cached_property
    def centers(self) -> Floats:
        """The centers, in the units of the feature matrix."""
        return self.preprocessor.to_matrix_units(to_floats(self.partition.centers))

    @cached_property
    def distances(self) -> Floats:
        """The distance of each row of the feature matrix to its center, in the matrix's units."""
        matrix = self.features.matrix
        squared = compute_squared_distances(matrix, self.labels, self.centers, ThreadPool())
        indices, rows = self.features.get_partial_rows()
        spherical = self.preprocessor.metric == "cosine"
        squared[indices] = compute_partial_ss(rows, self.centers[self.labels[indices]], spherical)
        return np.sqrt(squared)

    @property
    def cluster_names(self) -> list[str]:
        return get_cluster_names(self.partition)

    @cached_property
    def _input_labels(self) -> Labels:
        return np.nan_to_num(to_floats(self.partition.labels), nan=-1).astype(np.int32)


def to_floats(values: Any) -> Floats:
    """Convert the list or array `values` to float64, with NaN wherever JSON would have null."""
    array = np.asarray(values, np.float64)
    return np.where(np.isfinite(array), array, np.nan)


def extract_coordinates(result: MdsResult) -> tuple[list[int], Floats]:
    """Return the indices of the rows that `result` embeds, and their coordinates."""
    assert result.coordinates is not None
    points = {row: point for row, point in enumerate(result.coordinates) if point is not None}
    return list(points), to_floats(list(points.values()))
