"""The `kmeans` kind: tasks run restarts and resamples, and `combine` refines the best restart."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from kmeansd.analyses.base import AnalysisOutput, Plan, ResourceEstimate, Task, TaskResult
from kmeansd.analyses.monitoring.drift import ColumnComparison, build_drift_warnings
from kmeansd.analyses.monitoring.publishing import (
    check_publish_thresholds,
    resolve_publish_thresholds,
    validate_publish_options,
)
from kmeansd.analyses.partitioning import (
    Repetitions,
    concatenate_task_results,
    partition_work,
    select_best_restart,
)
from kmeansd.analyses.table.base import TableAnalysis
from kmeansd.analyses.table.cluster_naming import resolve_cluster_names, validate_cluster_names
from kmeansd.analyses.table.cluster_summary import (
    get_silhouette_row_count,
    list_partition_files,
    summarize_partition,
)
from kmeansd.analyses.table.model_export import build_table_model, relabel_as_predicted
from kmeansd.analyses.table.partial_fit import PartialTable
from kmeansd.analyses.table.warm_start import WarmStart, validate_warm_start
from kmeansd.analyses.validation import build_validation_error, check_limit, resolve_options
from kmeansd.engine.core.assignment import assign_rows
from kmeansd.engine.kmeans.fit import Fitter
from kmeansd.engine.kmeans.lloyd_hartigan import MAX_ITERATIONS, NO_CHANGE, STOP_REASONS
from kmeansd.engine.kmeans.refinement import Clusters
from kmeansd.engine.kmeans.strategy import KMeansConfig, choose_strategy, get_default_tolerance
from kmeansd.engine.metrics.silhouette import estimate_silhouette_cost
from kmeansd.engine.model_selection.stability import (
    DISSOLVED_THRESHOLD,
    RECOVERED_THRESHOLD,
    compute_jaccard_scores,
    fit_resamples,
)
from kmeansd.errors import FieldError, TooFewRowsError, quote_names
from kmeansd.preprocessing.column_selection import (
    estimate_feature_count,
    find_categorical_features,
    select_columns,
)
from kmeansd.schemas.common import JobWarning
from kmeansd.schemas.kinds.kmeans import (
    KmeansResult,
    KmeansSpec,
    Stability,
    StabilityOptions,
    StopReason,
)
from kmeansd.schemas.models import TableModel
from kmeansd.schemas.partitions import SilhouetteOptions
from kmeansd.settings import Settings

# The fixed Python overhead of one fit, in `ThreadPool` cost units.
_FIT_OVERHEAD = 3e7


class KmeansAnalysis(TableAnalysis[KmeansSpec]):
    def plan(self) -> Plan[KmeansSpec]:
        table, settings = self.source.description, self.settings
        model_columns = self.model.columns if isinstance(self.model, TableModel) else []
        spec, warnings = select_columns(self.spec, table, model_columns=model_columns)
        row_count, feature_count = table.rows, estimate_feature_count(spec, table)
        stability = resolve_options(spec.stability, StabilityOptions)
        resample_count = stability.resamples if stability else 0
        _validate_spec(spec, row_count, settings)
        validate_publish_options(spec)
        if self.model is not None:
            warnings += validate_warm_start(spec, self.model, table)
        elif not find_categorical_features(spec, table):
            _validate_init(spec, feature_count)
        validate_cluster_names(spec, self.model)
        check_limit("/stability/resamples", resample_count, "max_resamples", settings)
        tolerance = get_default_tolerance(spec.algorithm, spec.effort, row_count)
        defaults = {
            "tolerance": tolerance if spec.tolerance is None else spec.tolerance,
            "silhouette": resolve_options(spec.silhouette, SilhouetteOptions) or False,
            "stability": stability or False,
            "publish_if": resolve_publish_thresholds(spec),
        }
        spec = spec.model_copy(update=defaults)

        config = _build_config(spec, self.model is not None)
        strategy = choose_strategy(config, row_count, feature_count)
        restart_cost = strategy.restart.estimate_cost(strategy.sample_row_count, feature_count)
        final_cost = strategy.estimate_final_cost(row_count, feature_count)
        refit_cost = strategy.restart_count * restart_cost + final_cost + _FIT_OVERHEAD
        repetitions = {
            "restarts": Repetitions(strategy.restart_count, restart_cost),
            "resamples": Repetitions(resample_count, refit_cost),
        }
        scored_count = get_silhouette_row_count(spec.silhouette, row_count)
        score_cost = estimate_silhouette_cost(row_count, feature_count, spec.k, scored_count)
        return partition_work(spec, warnings, repetitions, final_cost + score_cost, settings)

    def estimate_resources(self) -> ResourceEstimate:
        spec, refit_bytes = self.spec, 0
        if stability := resolve_options(spec.stability, StabilityOptions):
            # The matrix of one resample, and the centers of all resamples.
            feature_bytes = 12 * self.row_count + 16 * stability.resamples * spec.k
            refit_bytes = feature_bytes * self.feature_count
        partition = self.estimate_partition_resources(spec.k, spec.silhouette)
        return super().estimate_resources().add(partition, ResourceEstimate(refit_bytes, 0))

    def run(self, task: Task) -> TaskResult:
        result: dict[str, Any] = {}
        if "restarts" in task:
            result |= self._fitter.run_restarts(task["restarts"])._asdict()
        if "resamples" in task:
            fit_input, config = self._fitter.fit_input, self._fitter.config
            result["refits"] = fit_resamples(fit_input, config, task["resamples"], self.thread_pool)
        return result

    def combine(self, task_results: Sequence[TaskResult]) -> AnalysisOutput:
        fit, config = self._fitter.finish(select_best_restart(task_results)), self._fitter.config
        del self._fitter  # Its copies of the rows would increase peak memory.
        spec, prepared, warm_start = self.spec, self.prepared, self._warm_start
        clusters, features, warnings = fit.clusters, prepared.features, list(prepared.warnings)
        if features.missing_mask is not None:
            fit = PartialTable(prepared, self.thread_pool).refine_fit(fit, config)
            clusters = fit.clusters
        elif spec.save_as or warm_start or len(features.weighted_matrix) < len(features.matrix):
            converged, keep_order = (
                fit.stopped_by == NO_CHANGE,
                _has_fixed_order(spec, warm_start is not None),
            )
            clusters = relabel_as_predicted(
                clusters, prepared, converged, keep_order, self.thread_pool
            )
        if fit.stopped_by == MAX_ITERATIONS:
            detail = (
                f"The fit did not converge in {spec.max_iterations:,} iterations. "
                "Raise 'max_iterations'."
            )
            warnings.append(JobWarning(code="max_iterations", detail=detail))
        partition = summarize_partition(clusters, prepared, self.source, spec, self.thread_pool)
        result = KmeansResult(
            **dict(partition),
            cluster_names=resolve_cluster_names(spec, self.model, partition.profiles),
            outlier_rows=list(features.outlier_rows),
            iterations=fit.iterations,
            stopped_by=cast(StopReason, STOP_REASONS[fit.stopped_by]),
            restart_ss=features.preprocessor.to_scaled_squares(fit.restart_ss),
            search_rows=fit.search_rows,
            stability=self._compute_stability(clusters, task_results) if spec.stability else None,
        )
        comparisons: list[ColumnComparison] = []
        if warm_start:
            result.changes, result.drift, comparisons = warm_start.compare_fit(
                clusters, self.source
            )
            warnings += warm_start.warnings + build_drift_warnings(comparisons)
        publish_warnings, model = check_publish_thresholds(spec, result, comparisons), None
        if spec.save_as and not publish_warnings:
            model = build_table_model(result, clusters, features, spec, self.source.description)
        files = list_partition_files(result)
        return AnalysisOutput(result, warnings + publish_warnings, files, model)

    def _compute_stability(self, clusters: Clusters, results: Sequence[TaskResult]) -> Stability:
        fit_input, refits = self.prepared.fit_input, concatenate_task_results(results, "refits")
        labels = clusters.labels[: len(fit_input.matrix)]
        if self.prepared.features.missing_mask is not None:
            # The refits label the imputed rows, so the comparison must too.
            labels = assign_rows(fit_input.exact_points, clusters.centers, self.thread_pool).targets
        scores = compute_jaccard_scores(fit_input, labels, refits, self.spec.seed, self.thread_pool)
        return Stability(
            jaccard=scores.mean(axis=0),
            dissolved=(scores <= DISSOLVED_THRESHOLD).sum(axis=0),
            recovered=(scores > RECOVERED_THRESHOLD).sum(axis=0),
        )

    @cached_property
    def _fitter(self) -> Fitter:
        spec, preprocessor = self.spec, self.prepared.features.preprocessor
        config = _build_config(spec, self._warm_start is not None)
        if self._warm_start:
            config = replace(config, init=self._warm_start.initial_centers)
        elif isinstance(spec.init, list):
            _validate_init(spec, len(preprocessor.feature_names), preprocessor.feature_names)
            config = replace(config, init=preprocessor.to_matrix_units(np.array(spec.init, float)))
        return Fitter(self.prepared.fit_input, config, self.thread_pool)

    @cached_property
    def _warm_start(self) -> WarmStart | None:
        if not isinstance(self.model, TableModel):
            return None
        return WarmStart(self.model, self.prepared, self.thread_pool)


def _has_fixed_order(spec: KmeansSpec, is_warm_start: bool) -> bool:
    """Return whether each label must remain that of its initial center."""
    return is_warm_start or spec.cluster_names is not None


def _build_config(spec: KmeansSpec, is_warm_start: bool) -> KMeansConfig:
    """Explicit centers get a placeholder, because scaling them requires the data."""
    return KMeansConfig(
        k=spec.k,
        restarts=spec.restarts,
        init=spec.init if isinstance(spec.init, str) and not is_warm_start else np.empty(0),
        algorithm=spec.algorithm,
        # A global search relocates centers, which would change the meaning of their labels.
        effort="balanced" if _has_fixed_order(spec, is_warm_start) else spec.effort,
        keep_cluster_order=_has_fixed_order(spec, is_warm_start),
        max_iterations=spec.max_iterations,
        tolerance=spec.tolerance or 0.0,
        seed=spec.seed,
    )


def _validate_spec(spec: KmeansSpec, row_count: int, settings: Settings) -> None:
    check_limit("/k", spec.k, "max_k", settings)
    check_limit("/restarts", spec.restarts, "max_restarts", settings)
    if spec.k > row_count:
        detail = f"k is {spec.k}, but the number of rows is {row_count}. Choose a smaller k."
        raise TooFewRowsError(detail, [FieldError("/k", detail)])


def _validate_init(spec: KmeansSpec, feature_count: int, names: Sequence[str] = ()) -> None:
    if isinstance(spec.init, list) and (
        len(spec.init) != spec.k or any(len(center) != feature_count for center in spec.init)
    ):
        entries = quote_names(names, 50) if names else "one per column"
        expected = f"{spec.k} centers (k), of {feature_count} numbers ({entries}) each"
        raise build_validation_error("/init", f"'init' should list {expected}.")
