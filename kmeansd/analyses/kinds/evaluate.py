"""The `evaluate` kind: the summary and scores of a partition that the caller supplies."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kmeansd.analyses.base import AnalysisOutput, Plan, ResourceEstimate, TaskResult
from kmeansd.analyses.partitioning import partition_work
from kmeansd.analyses.table.base import TableAnalysis
from kmeansd.analyses.table.cluster_summary import (
    get_silhouette_row_count,
    list_partition_files,
    summarize_partition,
)
from kmeansd.analyses.table.feature_cache import PreparedTable, build_fit_input
from kmeansd.analyses.table.partial_fit import PartialTable
from kmeansd.analyses.validation import build_validation_error, resolve_options
from kmeansd.datasets.table import is_missing
from kmeansd.engine.core.assignment import estimate_assignment_cost
from kmeansd.engine.core.partition import build_partition, compute_squared_distances
from kmeansd.engine.kmeans.refinement import sort_clusters
from kmeansd.engine.metrics.external_scores import compute_external_scores
from kmeansd.engine.metrics.silhouette import estimate_silhouette_cost
from kmeansd.engine.runtime.array_types import Labels
from kmeansd.errors import LimitExceededError, MissingValuesError
from kmeansd.preprocessing.column_selection import estimate_feature_count, select_columns
from kmeansd.preprocessing.features import Features
from kmeansd.schemas.common import JobWarning
from kmeansd.schemas.kinds.evaluate import EvaluateResult, EvaluateSpec
from kmeansd.schemas.partitions import SilhouetteOptions

# The cost of encoding one label in Python, in `ThreadPool` cost units.
_LABEL_COST = 3e4
# The class count is unknown until the labels are read.
_ASSUMED_CLASS_COUNT = 100


class EvaluateAnalysis(TableAnalysis[EvaluateSpec]):
    def plan(self) -> Plan[EvaluateSpec]:
        table, row_count = self.source.description, self.row_count
        partitions = {"labels": self.spec.labels, "truth": self.spec.truth}
        for key, labels in partitions.items():
            if isinstance(labels, list) and len(labels) != row_count:
                cause = f"'{key}' has {len(labels):,} entries for {row_count:,} rows."
                raise build_validation_error(f"/{key}", f"{cause} Supply one per row.")
        reserved = {key: name for key, name in partitions.items() if isinstance(name, str)}
        spec, warnings = select_columns(self.spec, table, reserved)
        silhouette = resolve_options(spec.silhouette, SilhouetteOptions) or False
        spec = spec.model_copy(update={"silhouette": silhouette})
        feature_count = estimate_feature_count(spec, table)
        scored_count = get_silhouette_row_count(spec.silhouette, row_count)
        cost = estimate_silhouette_cost(row_count, feature_count, 1, scored_count)
        cost += estimate_assignment_cost(row_count, feature_count, _ASSUMED_CLASS_COUNT)
        return partition_work(spec, warnings, {}, cost + row_count * _LABEL_COST, self.settings)

    def estimate_resources(self) -> ResourceEstimate:
        partition = self.estimate_partition_resources(_ASSUMED_CLASS_COUNT, self.spec.silhouette)
        label_text = ResourceEstimate(100 * self.row_count, 0)
        return super().estimate_resources().add(partition, label_text)

    def combine(self, task_results: Sequence[TaskResult]) -> AnalysisOutput:
        features, fit_input, warnings = self.prepared
        spec, thread_pool = self.spec, self.thread_pool
        codes, classes = self._encode_labels(spec.labels)
        if (excluded := _find_excluded_rows(codes, features)).any():
            features = features.filter_rows(~excluded)
            if not len(features.weighted_matrix):
                raise MissingValuesError("No row has both a label and features. Check 'labels'.")
            cause = "" if features.weights is None else ", or in a class of zero weight,"
            counts = f"{excluded.sum():,} of {len(codes):,}"
            detail = f"Rows without a label{cause} were dropped: {counts}."
            fit_input = build_fit_input(features)
            warnings = [*warnings, JobWarning(code="rows_dropped", detail=detail)]
        present, inverse = np.unique(features.to_matrix_order(codes), return_inverse=True)
        if len(present) > self.settings.max_k:
            limit = self.settings.format_limit("max_k")
            raise LimitExceededError(f"There are {len(present):,} classes; the limit is {limit}.")

        labels, zeros = inverse.astype(np.int32), np.zeros((len(present), len(fit_input.mean)))
        centers = build_partition(fit_input.exact_points, labels, zeros).means
        prepared = PreparedTable(features, fit_input, warnings)
        if features.missing_mask is None:
            squared = compute_squared_distances(features.matrix, labels, centers, thread_pool)
        else:
            partial_table = PartialTable(prepared, thread_pool)
            centers = partial_table.compute_centers(labels, centers)
            squared = partial_table.compute_squared_distances(labels, centers)
        clusters, order = sort_clusters(fit_input, labels, centers, squared)
        warnings = list(warnings)
        adjusted_rand, mutual_information = self._compare_with_truth(labels, features, warnings)
        result = EvaluateResult(
            **dict(summarize_partition(clusters, prepared, self.source, spec, thread_pool)),
            outlier_rows=list(features.outlier_rows),
            classes=[classes[code] for code in present[order]],
            adjusted_rand=adjusted_rand,
            normalized_mutual_information=mutual_information,
        )
        return AnalysisOutput(result, warnings, list_partition_files(result))

    def _encode_labels(self, labels: str | Sequence[Any]) -> tuple[Labels, list[Any]]:
        """Return each row's code, which is -1 for a missing label, and each code's label."""
        values, markers_are_values = labels, True
        if isinstance(labels, str):
            values = self.source.read_ids(labels)
            column = next(c for c in self.source.description.columns if c.name == labels)
            markers_are_values = column.markers_are_values
        # `True` and `1` would be the same dictionary key.
        keys = [(value, isinstance(value, bool)) for value in values]
        distinct = [key for key in dict.fromkeys(keys) if _is_class(key[0], markers_are_values)]
        code_by_key = {key: code for code, key in enumerate(distinct)}
        codes = np.array([code_by_key.get(key, -1) for key in keys], np.int32)
        return codes, [value for value, _ in distinct]

    def _compare_with_truth(
        self, labels: Labels, features: Features, warnings: list[JobWarning]
    ) -> tuple[float | None, float | None]:
        """Score `labels` on the rows that have a positive weight and a `truth` label.

        Rows without one are counted in `warnings`.
        """
        if self.spec.truth is None:
            return None, None
        codes, _ = self._encode_labels(self.spec.truth)
        truth = features.to_matrix_order(codes)[: len(features.weighted_matrix)]
        if len(known := np.flatnonzero(truth >= 0)) < len(truth):
            detail = (
                "Rows without a class in 'truth' were excluded from 'adjusted_rand' and "
                f"'normalized_mutual_information': {len(truth) - len(known):,} of {len(truth):,}."
            )
            warnings.append(JobWarning(code="truth_missing", detail=detail))
        if len(known) == 0:
            return None, None
        weights = None if features.weights is None else features.weights[known]
        return compute_external_scores(truth[known], labels[known], weights)


def _is_class(value: object, na_is_value: bool) -> bool:
    return not is_missing(value) or (na_is_value and str(value).strip().lower() == "na")


def _find_excluded_rows(codes: Labels, features: Features) -> NDArray[np.bool_]:
    """Mask the input rows with no label, or in a class of zero weight, which has no center."""
    if features.weights is None:
        return codes < 0
    return (codes < 0) | ~np.isin(codes, features.to_matrix_order(codes)[: len(features.weights)])
