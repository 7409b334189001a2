"""The `mds` kind: classical multidimensional scaling of points or of distances."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from kmeansd.analyses.base import AnalysisOutput, Plan, ResourceEstimate, TaskResult
from kmeansd.analyses.partitioning import partition_work
from kmeansd.analyses.table.base import TableAnalysis
from kmeansd.analyses.table.cluster_summary import ROW_FILES, list_plot_files
from kmeansd.analyses.table.distance_matrix import read_distances, select_distance_columns
from kmeansd.analyses.table.outlier_selection import select_outlier_rows
from kmeansd.analyses.validation import build_validation_error
from kmeansd.engine.core.decomposition import embed_distances, embed_points
from kmeansd.engine.runtime.array_types import Floats
from kmeansd.preprocessing.column_selection import (
    estimate_feature_count,
    select_columns,
)
from kmeansd.preprocessing.features import build_features
from kmeansd.preprocessing.scaling import choose_unit
from kmeansd.schemas.common import JobWarning
from kmeansd.schemas.kinds.mds import MdsResult, MdsSpec


class _Embedding(NamedTuple):
    coordinates: Any  # in input order and in the data's units
    eigenvalues: Floats  # in units of `unit` squared
    axis_count: int
    unit: float
    warnings: list[JobWarning]


class MdsAnalysis(TableAnalysis[MdsSpec]):
    def plan(self) -> Plan[MdsSpec]:
        spec, table = self.spec, self.source.description
        if spec.profile_columns:
            detail = "'profile_columns' describes clusters, and 'mds' has none. Remove it."
            raise build_validation_error("/profile_columns", detail)
        if spec.input == "distances":
            _validate_distance_options(spec)
            spec, warnings = select_distance_columns(spec, table), list[JobWarning]()
            column_count = table.rows
        else:
            spec, warnings = select_columns(spec, table)
            column_count = estimate_feature_count(spec, table)
        row_count = table.rows
        cost = row_count * column_count * (500 + 10 * min(row_count, column_count))
        return partition_work(spec, warnings, {}, cost + row_count * 3e4, self.settings)

    def estimate_resources(self) -> ResourceEstimate:
        value_count = self.row_count * min(self.spec.dimensions, self.feature_count)
        memory = 40 * min(self.row_count, self.feature_count) ** 2 + 60 * value_count
        return super().estimate_resources().add(ResourceEstimate(memory, 21 * value_count))

    def combine(self, task_results: Sequence[TaskResult]) -> AnalysisOutput:
        spec = self.spec
        outlier_rows = select_outlier_rows(self.source, spec, None, self.thread_pool)
        coordinates, eigenvalues, axis_count, unit, warnings = (
            self._embed_distances()
            if spec.input == "distances"
            else self._embed_points(outlier_rows)
        )
        with np.errstate(over="ignore"):
            scaled_eigenvalues = eigenvalues * unit * unit
        if negative_count := np.count_nonzero(eigenvalues < 0):
            detail = (
                f"The distances are not Euclidean. Negative eigenvalues, which get no axis: "
                f"{negative_count:,}, down to {scaled_eigenvalues[-1]:.4g}."
            )
            warnings.append(JobWarning(code="negative_eigenvalues", detail=detail))
        if axis_count < spec.dimensions:
            detail = f"Only {axis_count} of {spec.dimensions} axes have a positive eigenvalue."
            warnings.append(JobWarning(code="fewer_dimensions", detail=detail))
        with np.errstate(invalid="ignore"):
            totals = np.array([np.abs(eigenvalues).sum(), eigenvalues.clip(0).sum()])
            goodness_of_fit = eigenvalues[:axis_count].sum() / totals
        result = MdsResult(
            columns=spec.columns or [],
            id_column=spec.id_column or None,
            dimensions=axis_count,
            eigenvalues=scaled_eigenvalues,
            outlier_rows=outlier_rows,
            coordinates=coordinates,
            ids=self.source.read_ids(spec.id_column) if spec.id_column else None,
            goodness_of_fit=goodness_of_fit,
        )
        return AnalysisOutput(result, warnings, [*ROW_FILES, *list_plot_files(["mds"])])

    def _embed_points(self, outlier_rows: list[int]) -> _Embedding:
        features = build_features(self.source, self.spec, self.settings, outlier_rows)
        points, eigenvalues = embed_points(features.matrix, self.spec.dimensions, features.weights)
        unit = features.preprocessor.unit
        coordinates = features.to_input_order(points * unit)
        return _Embedding(coordinates, eigenvalues, points.shape[1], unit, list(features.warnings))

    def _embed_distances(self) -> _Embedding:
        matrix = read_distances(self.source, self.spec.columns or [])
        unit = choose_unit(matrix.max())
        matrix /= unit
        points, eigenvalues = embed_distances(matrix, self.spec.dimensions)
        return _Embedding(points * unit, eigenvalues, points.shape[1], unit, [])


def _validate_distance_options(spec: MdsSpec) -> None:
    for key, is_set in [
        ("weights", spec.weights is not None),
        ("metric", spec.metric != "euclidean"),
        ("transform", spec.transform != "none"),
        ("outliers", spec.outliers == "exclude"),
    ]:
        if is_set:
            detail = f"'{key}' is for points, not for distances. Remove it."
            raise build_validation_error(f"/{key}", detail)
    if spec.categorical_columns:
        detail = "Distances are numbers. Remove 'categorical_columns'."
        raise build_validation_error("/categorical_columns", detail)
    if spec.scale not in (None, "none"):
        detail = "Scaling the columns would distort a distance matrix. Remove 'scale'."
        raise build_validation_error("/scale", detail)
    if spec.missing != "error" and "missing" in spec.model_fields_set:
        detail = "A missing distance cannot be imputed or dropped. Remove 'missing'."
        raise build_validation_error("/missing", detail)
