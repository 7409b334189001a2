"""The `choose_k` kind: tasks fit references and splits, and `combine` scores the data itself."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import NamedTuple, cast

import numpy as np

from kmeansd.analyses.base import AnalysisOutput, Plan, ResourceEstimate, Task, TaskResult
from kmeansd.analyses.executor import execute_plan
from kmeansd.analyses.kinds.kmeans import KmeansAnalysis
from kmeansd.analyses.monitoring.publishing import validate_publish_options
from kmeansd.analyses.partitioning import Repetitions, concatenate_task_results, partition_work
from kmeansd.analyses.table.base import TableAnalysis
from kmeansd.analyses.table.cluster_summary import get_silhouette_row_count, list_plot_files
from kmeansd.analyses.table.k_explanation import explain_result
from kmeansd.analyses.table.k_selection import Evidence, select_k
from kmeansd.analyses.validation import build_validation_error, check_limit, resolve_options
from kmeansd.engine.metrics.internal_scores import compute_calinski_harabasz, compute_davies_bouldin
from kmeansd.engine.metrics.silhouette import compute_silhouette, estimate_silhouette_cost
from kmeansd.engine.model_selection import gap_statistic
from kmeansd.engine.model_selection.k_path import estimate_k_path_cost
from kmeansd.engine.model_selection.prediction_strength import (
    MIN_ROWS_PER_CLUSTER,
    compute_prediction_strengths,
)
from kmeansd.engine.model_selection.selection_sample import SelectionSample, get_selection_row_count
from kmeansd.engine.runtime.array_types import Floats
from kmeansd.errors import TooFewRowsError
from kmeansd.preprocessing.column_selection import (
    estimate_feature_count,
    find_categorical_features,
    select_columns,
)
from kmeansd.schemas.common import JobWarning
from kmeansd.schemas.datasets import TableDescription
from kmeansd.schemas.kinds.choose_k import (
    Candidate,
    ChooseKResult,
    ChooseKSpec,
    GapOptions,
    GapResult,
    GapRule,
    PredictionStrength,
    PredictionStrengthOptions,
    Recommendation,
    Segmentation,
    SilhouetteCurve,
)
from kmeansd.schemas.kinds.kmeans import KmeansResult, KmeansSpec, PublishOptions
from kmeansd.schemas.partitions import SilhouetteOptions
from kmeansd.schemas.specs import TableSpec
from kmeansd.settings import Settings

_DEFAULT_K_MAX = 10
# The references that the structure test is calibrated for, whatever `gap` the job reports.
_NULL = GapOptions(references=5, reference="pca", power=2)
_MIN_ROWS, _MIN_ROWS_TO_SPLIT = 3, 2 * MIN_ROWS_PER_CLUSTER


class _Curves(NamedTuple):
    """The scores on all rows, and the centers, for each k from 1."""

    within_ss: Floats
    calinski_harabasz: Floats
    davies_bouldin: Floats
    silhouette: SilhouetteCurve | None
    centers: list[Floats]


class ChooseKAnalysis(TableAnalysis[ChooseKSpec]):
    def plan(self) -> Plan[ChooseKSpec]:
        table, settings = self.source.description, self.settings
        spec, warnings = select_columns(self.spec, table)
        row_count, feature_count = table.rows, estimate_feature_count(spec, table)
        spec = _apply_defaults(spec, row_count, warnings)
        _validate_spec(spec, table, settings)
        validate_publish_options(spec)

        k_max, repetitions = min(spec.k_max or 0, row_count), {}
        sample_size = get_selection_row_count(row_count, k_max)
        path_cost = estimate_k_path_cost(sample_size, feature_count, k_max, spec.restarts)
        if isinstance(spec.gap, GapOptions):
            pairwise_cost = 3 * sample_size**2 * (feature_count + 12) if spec.gap.power == 1 else 0
            repetitions["references"] = Repetitions(spec.gap.references, path_cost + pairwise_cost)
        if isinstance(spec.prediction_strength, PredictionStrengthOptions):
            repetitions["splits"] = Repetitions(spec.prediction_strength.splits, path_cost)
        scored_count = get_silhouette_row_count(spec.silhouette, row_count)
        score_cost = estimate_silhouette_cost(row_count, feature_count, k_max, scored_count)
        fit_cost = path_cost + estimate_k_path_cost(row_count, feature_count, k_max, 0)
        if not _matches_null(spec.gap):
            fit_cost += _NULL.references * path_cost
        return partition_work(spec, warnings, repetitions, fit_cost + k_max * score_cost, settings)

    def estimate_resources(self) -> ResourceEstimate:
        spec, k_max, feature_count = self.spec, self.spec.k_max or 0, self.feature_count
        reference_count = spec.gap.references if isinstance(spec.gap, GapOptions) else 0
        # Each thread holds one reference dataset, with its labels and centers for every k.
        thread_bytes = 16 * k_max**2 * feature_count
        sample_size = get_selection_row_count(self.row_count, k_max)
        thread_bytes += sample_size * (50 * feature_count + 12 * k_max)
        paths = ResourceEstimate(self.settings.threads * thread_bytes, 40 * reference_count * k_max)
        fits = self.estimate_partition_resources(4 * k_max, spec.silhouette)
        return super().estimate_resources().add(fits, paths)

    def run(self, task: Task) -> TaskResult:
        result, gap, thread_pool = {}, self.spec.gap, self.thread_pool
        if "references" in task and isinstance(gap, GapOptions):
            result["references"] = self._fit_references(gap, task["references"], self._sample.k_max)
        if "splits" in task:
            result["splits"] = compute_prediction_strengths(
                self._sample, task["splits"], thread_pool
            )
        return result

    def combine(self, task_results: Sequence[TaskResult]) -> AnalysisOutput:
        spec, sample, curves = self.spec, self._sample, self._compute_curves()
        boundaries, row_count = sample.measure_path_boundaries(), len(sample.fit_input.matrix)
        gap, strength = self._compute_gap(task_results), self._compute_strength(task_results)
        strengths = np.asarray(strength.mean) if strength else None
        evidence = Evidence(row_count, sample.k_path.within_ss, boundaries, strengths)
        selection = select_k(evidence, partial(self._compute_null_gap, gap))
        fit, warnings, files, model, _ = self._run_kmeans(selection.k)
        assert isinstance(fit, KmeansResult)
        split = fit if selection.k == selection.split_k else self._run_kmeans(selection.split_k)[0]
        assert isinstance(split, KmeansResult)
        centers = dict(enumerate(curves.centers, 1)) | {split.k: split.centers, fit.k: fit.centers}
        result = ChooseKResult(
            recommended=Recommendation(k=fit.k, confidence=selection.confidence, reason=""),
            ks=list(range(1, sample.k_max + 1)),
            search_rows=row_count,
            within_ss=curves.within_ss,
            calinski_harabasz=curves.calinski_harabasz,
            davies_bouldin=curves.davies_bouldin,
            separation=np.array([np.nan, *(item.relative_separation for item in boundaries)]),
            gap=gap,
            silhouette=curves.silhouette,
            prediction_strength=strength,
            candidates=[Candidate(k=k, centers=centers[k]) for k in selection.candidates],
            segmentation=None if split is fit else _build_segmentation(split),
            outlier_rows=fit.outlier_rows,
            fit=fit,
        )
        result.recommended.reason = explain_result(result, selection, spec, self.prepared.features)
        if sample.k_max < (spec.k_max or 0):
            detail = (
                f"The range ends at k = {sample.k_max}, not {spec.k_max}, because k must be less "
                "than the number of distinct rows."
            )
            warnings.append(JobWarning(code="k_max_reduced", detail=detail))
        methods = {
            "gap": gap,
            "silhouette_by_k": curves.silhouette,
            "prediction_strength": strength,
        }
        plots = ["elbow", *(plot for plot, method in methods.items() if method), "candidates"]
        return AnalysisOutput(result, warnings, files + list_plot_files(plots), model)

    @cached_property
    def _sample(self) -> SelectionSample:
        spec, k_max = self.spec, self.spec.k_max or 0
        return SelectionSample(
            self.prepared.fit_input, k_max, spec.restarts, spec.seed, self.thread_pool
        )

    def _fit_references(self, options: GapOptions, indices: range, k_max: int) -> Floats:
        groups = self.prepared.features.preprocessor.category_indices.values()
        one_hot = [slice(min(group.values()), max(group.values()) + 1) for group in groups]
        sample, pool = self._sample, self.thread_pool
        return gap_statistic.compute_reference_log_w(
            sample, options.reference, options.power, indices, pool, one_hot, k_max
        )

    def _compute_null_gap(self, gap: GapResult | None, k: int) -> tuple[Floats, Floats]:
        """Return the gap and its standard error up to `k` against `_NULL`; `gap` may serve."""
        if gap and _matches_null(self.spec.gap):
            return np.asarray(gap.gap[:k]), np.asarray(gap.standard_error[:k])
        log_w = gap_statistic.compute_observed_log_w(self._sample, _NULL.power, self.thread_pool)
        references = self._fit_references(_NULL, range(_NULL.references), k)
        null_gap = gap_statistic.compute_gap(log_w[:k], references)
        return null_gap.gap, null_gap.standard_error

    def _compute_curves(self) -> _Curves:
        features, fit_input, _ = self.prepared
        matrix, weights, preprocessor = fit_input.matrix, fit_input.weights, features.preprocessor
        seed, pool, count = self.spec.seed, self.thread_pool, features.observation_count
        max_rows = get_silhouette_row_count(self.spec.silhouette, len(matrix))
        within_ss, ch_scores, db_scores, widths = np.full((4, self._sample.k_max), np.nan)
        centers = []
        for index, clusters in enumerate(self._sample.iter_partitions()):
            k, labels, ss = index + 1, clusters.labels, float(clusters.cluster_ss.sum())
            centers.append(preprocessor.to_data_units(clusters.centers))
            within_ss[index] = preprocessor.to_scaled_squares(ss)
            ch_scores[index] = compute_calinski_harabasz(ss, fit_input.total_ss, count, k)
            db_scores[index] = compute_davies_bouldin(
                labels, clusters.squared_distances, clusters.centers, pool, weights
            )
            if max_rows:
                scores = compute_silhouette(matrix, labels, k, max_rows, seed, pool, weights)
                widths[index] = scores.average if scores else np.nan
        best_k = int(np.nanargmax(widths)) + 1 if np.isfinite(widths).any() else None
        silhouette = SilhouetteCurve(average=widths, k=best_k) if max_rows else None
        return _Curves(within_ss, ch_scores, db_scores, silhouette, centers)

    def _compute_gap(self, task_results: Sequence[TaskResult]) -> GapResult | None:
        if not isinstance(options := self.spec.gap, GapOptions):
            return None
        # Adding this converts log W from matrix units to the scaled space.
        log_unit = options.power * np.log(self.prepared.features.preprocessor.unit)
        references = concatenate_task_results(task_results, "references") + log_unit
        log_w = gap_statistic.compute_observed_log_w(self._sample, options.power, self.thread_pool)
        gap = gap_statistic.compute_gap(log_w + log_unit, references)
        k_by_rule = gap_statistic.select_k_by_rule(gap.gap, options.se_factor * gap.standard_error)
        return GapResult(
            log_w=gap.log_w,
            expected_log_w=gap.expected_log_w,
            gap=gap.gap,
            standard_error=gap.standard_error,
            reference_log_w=references,
            k=k_by_rule[options.rule],
            k_by_rule=cast(dict[GapRule, int], k_by_rule),
        )

    def _compute_strength(self, task_results: Sequence[TaskResult]) -> PredictionStrength | None:
        if not isinstance(options := self.spec.prediction_strength, PredictionStrengthOptions):
            return None
        splits = concatenate_task_results(task_results, "splits")
        mean = splits.mean(axis=0)
        deviation = splits.std(axis=0, ddof=1) if len(splits) > 1 else np.full_like(mean, np.nan)
        k = int(np.flatnonzero(mean > options.cutoff).max()) + 1
        return PredictionStrength(mean=mean, standard_deviation=deviation, k=k)

    def _run_kmeans(self, k: int) -> AnalysisOutput:
        """Return the output of a `kmeans` job with `k` and this job's options."""
        keys = {*TableSpec.model_fields, *PublishOptions.model_fields, "restarts", "silhouette"}
        spec = KmeansSpec(kind="kmeans", k=k, **self.spec.model_dump(include=keys - {"kind"}))
        plan = KmeansAnalysis(spec, self.source, None, self.settings, self.thread_pool).plan()
        kmeans = KmeansAnalysis(plan.spec, self.source, None, self.settings, self.thread_pool)
        kmeans.prepared = self.prepared
        return execute_plan(lambda: kmeans, plan.tasks)


def _matches_null(options: bool | GapOptions) -> bool:
    return (
        isinstance(options, GapOptions)
        and (options.reference, options.power) == (_NULL.reference, _NULL.power)
        and options.references >= _NULL.references
    )


def _build_segmentation(fit: KmeansResult) -> Segmentation:
    return Segmentation(k=fit.k, sizes=fit.sizes, centers=fit.centers, profiles=fit.profiles)


def _apply_defaults(spec: ChooseKSpec, row_count: int, warnings: list[JobWarning]) -> ChooseKSpec:
    actual = f"and there are {row_count}"
    if row_count < _MIN_ROWS:
        raise TooFewRowsError(f"Choosing k takes {_MIN_ROWS} rows or more, {actual}.")
    strength = resolve_options(spec.prediction_strength, PredictionStrengthOptions)
    if strength and row_count < _MIN_ROWS_TO_SPLIT:
        detail = f"Prediction strength takes {_MIN_ROWS_TO_SPLIT} rows or more, {actual}."
        if "prediction_strength" in spec.model_fields_set:
            raise build_validation_error("/prediction_strength", f"{detail} Set it to false.")
        warnings.append(JobWarning(code="method_skipped", detail=detail))
        strength = None
    defaults = {
        "k_max": spec.k_max or min(_DEFAULT_K_MAX, row_count - 1),
        "gap": resolve_options(spec.gap, GapOptions) or False,
        "silhouette": resolve_options(spec.silhouette, SilhouetteOptions) or False,
        "prediction_strength": strength or False,
    }
    return spec.model_copy(update=defaults)


def _validate_spec(spec: ChooseKSpec, table: TableDescription, settings: Settings) -> None:
    check_limit("/k_max", spec.k_max or 0, "max_k_max", settings)
    check_limit("/restarts", spec.restarts, "max_restarts", settings)
    if isinstance(strength := spec.prediction_strength, PredictionStrengthOptions):
        check_limit("/prediction_strength/splits", strength.splits, "max_splits", settings)
    if isinstance(spec.gap, GapOptions):
        check_limit("/gap/references", spec.gap.references, "max_references", settings)
        columns = spec.columns or []
        if spec.gap.reference == "row_permutation" and find_categorical_features(spec, table):
            detail = "'row_permutation' would mix categories with numbers. Use another reference."
            raise build_validation_error("/gap/reference", detail)
        if spec.gap.reference.endswith("permutation") and len(columns) < 2:
            detail = "With one column, a permutation returns the same data. Use 'pca' or 'box'."
            raise build_validation_error("/gap/reference", detail)
