"""The `predict` kind, for a table model."""

from collections.abc import Sequence

import numpy as np

from kmeansd.analyses.base import Analysis, AnalysisOutput, Plan, ResourceEstimate, TaskResult
from kmeansd.analyses.monitoring.drift import build_drift, build_drift_warnings
from kmeansd.analyses.partitioning import partition_work
from kmeansd.analyses.table.cluster_summary import LABELED_FILES, ROW_FILES
from kmeansd.analyses.table.predictor import Predictor
from kmeansd.datasets.table import Table
from kmeansd.engine.core.assignment import estimate_assignment_cost
from kmeansd.preprocessing.column_matching import match_columns
from kmeansd.preprocessing.column_selection import select_id_column
from kmeansd.preprocessing.features import to_nullable_list
from kmeansd.schemas.kinds.predict import PredictResult, PredictSpec
from kmeansd.schemas.models import TableModel

# The costs of reading one value and of serializing one row, in `ThreadPool` cost units.
_CELL_COST, _ROW_COST = 300, 1e4


class PredictTableAnalysis(Analysis[PredictSpec, Table]):
    dataset_types = ("table",)
    model: TableModel

    def plan(self) -> Plan[PredictSpec]:
        model, table = self.model, self.source.description
        id_column = select_id_column(self.spec.id_column, table, match_columns(model, table))
        feature_count = len(model.features)
        cost = estimate_assignment_cost(table.rows, feature_count, model.k)
        cost += table.rows * (feature_count * _CELL_COST + _ROW_COST)
        spec = self.spec.model_copy(update={"id_column": id_column})
        return partition_work(spec, [], {}, cost, self.settings)

    def estimate_resources(self) -> ResourceEstimate:
        model, row_count = self.model, self.source.description.rows
        row_bytes = 50 + 100 * len(model.categories)
        result_bytes = row_count * (45 if self.spec.distances else 6)
        if self.spec.id_column:
            row_bytes += 100
            result_bytes += 24 * row_count
        memory = row_count * row_bytes + 2 * result_bytes + 64 * model.k * len(model.features)
        return ResourceEstimate(memory, result_bytes)

    def combine(self, task_results: Sequence[TaskResult]) -> AnalysisOutput:
        spec, model, table = self.spec, self.model, self.source
        predictor, names = Predictor(model), match_columns(model, table.description)
        predicted, comparisons = predictor.label_table(table, names, self.thread_pool)
        labels, distances, warning_counts = predicted
        scores = predictor.compute_outlier_scores(labels, distances) if spec.distances else None
        counts = np.bincount(labels + 1, minlength=model.k + 1)
        result = PredictResult(
            k=model.k,
            columns=model.columns,
            id_column=spec.id_column or None,
            cluster_names=predictor.cluster_names,
            sizes=counts[1:],
            drift=build_drift(comparisons, model, int(counts[1:].sum())),
            labels=to_nullable_list(labels, labels < 0) if counts[0] else labels,
            distances=distances if spec.distances else None,
            outlier_scores=scores,
            ids=table.read_ids(spec.id_column) if spec.id_column else None,
        )
        warnings = warning_counts.to_warnings(len(labels), model.missing)
        warnings += build_drift_warnings(comparisons)
        return AnalysisOutput(result, warnings, [*ROW_FILES, *LABELED_FILES])
