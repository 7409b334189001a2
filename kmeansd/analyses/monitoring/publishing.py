"""Whether a fit is published under `save_as`: the checks of `publish_if`, and write conflicts."""

from collections.abc import Iterator, Sequence

from kmeansd.analyses.monitoring.drift import ColumnComparison, format_drifted_columns
from kmeansd.analyses.validation import build_validation_error
from kmeansd.errors import quote, quote_names
from kmeansd.schemas.common import NOT_PUBLISHED, JobWarning
from kmeansd.schemas.jobs import JobResult
from kmeansd.schemas.kinds.choose_k import ChooseKResult, ChooseKSpec
from kmeansd.schemas.kinds.kmeans import KmeansResult, KmeansSpec, PublishIf
from kmeansd.schemas.specs import Spec

_DEFAULT_THRESHOLDS = {"max_psi": 0.25, "min_row_count_ratio": 0.5}
_MODEL_CHECKS = ("max_moved_share", "max_psi", "min_row_count_ratio")
# Stricter than that of the warning, because a series is tested every night for years.
_SIGNIFICANCE_LEVEL = 1e-4
_MAX_LISTED_COLUMNS = 10


def is_model_update(spec: Spec) -> bool:
    """Return whether `spec` continues from the name that it saves."""
    return isinstance(spec, KmeansSpec) and bool(spec.save_as) and spec.save_as == spec.model_ref


def resolve_publish_thresholds(spec: KmeansSpec) -> PublishIf | None:
    """Return `spec.publish_if` with the defaults of a model update for the keys it omits."""
    if not is_model_update(spec):
        return spec.publish_if
    explicit = spec.publish_if.model_dump(exclude_unset=True) if spec.publish_if else {}
    return PublishIf.model_validate(_DEFAULT_THRESHOLDS | explicit)


def validate_publish_options(spec: KmeansSpec | ChooseKSpec) -> None:
    """Raise if `spec.publish_if` depends on an option that `spec` does not set."""
    if (thresholds := spec.publish_if) is None:
        return
    if spec.save_as is None:
        raise build_validation_error(
            "/publish_if", "'publish_if' decides whether a model is saved. Add 'save_as'."
        )
    if thresholds.min_silhouette is not None and spec.silhouette is False:
        raise build_validation_error(
            "/publish_if/min_silhouette", "'min_silhouette' needs 'silhouette' to be on."
        )
    for key in _MODEL_CHECKS:
        if getattr(thresholds, key) is not None and spec.model_ref is None:
            raise build_validation_error(
                f"/publish_if/{key}",
                f"'{key}' compares with an earlier model. Name it in a 'kmeans' job's "
                "'continue_from'.",
            )


def check_publish_thresholds(
    spec: KmeansSpec, result: KmeansResult, comparisons: Sequence[ColumnComparison]
) -> list[JobWarning]:
    """Return a warning if `result`, with the drift in `comparisons`, fails `spec.publish_if`."""
    if (thresholds := spec.publish_if) is None:
        return []
    failures = dict(_check_result(thresholds, result))
    if thresholds.max_psi is not None and (cause := _check_drift(thresholds.max_psi, comparisons)):
        failures = {"max_psi": cause} | failures
    if not failures:
        return []
    overrides = ", ".join(f'"{key}": null' for key in failures)
    detail = (
        f"The fit was not saved as {quote(spec.save_as)}. {' '.join(failures.values())} If the "
        f"change is intended, run the job once with {overrides} in 'publish_if'."
    )
    return [JobWarning(code=NOT_PUBLISHED, detail=detail)]


def build_conflict_warning(spec: Spec, result: JobResult) -> JobWarning | None:
    """Return None if the model of `spec` and `result` may replace any version of `save_as`.

    Otherwise the newest version must be the model that the job read, or absent if it read none,
    and the return value is the warning for when it is not.
    """
    if isinstance(spec, KmeansSpec) and is_model_update(spec):
        cause = (
            "That model was replaced, rolled back or deleted after the job was submitted. Run the "
            "job again to continue from its current state."
        )
    elif isinstance(spec, ChooseKSpec) and isinstance(result, ChooseKResult) and result.fit.k == 1:
        cause = (
            "The recommended k is 1, which replaces no existing model. If one cluster is "
            "intended, save a 'kmeans' job with k 1."
        )
    else:
        return None
    detail = f"The fit was not saved as {quote(spec.save_as)}. {cause}"
    return JobWarning(code=NOT_PUBLISHED, detail=detail)


def _check_result(thresholds: PublishIf, result: KmeansResult) -> Iterator[tuple[str, str]]:
    """Yield the key and the cause of each check of `thresholds` that `result` fails."""
    changes, sizes = result.changes, list(result.sizes)
    if (limit := thresholds.min_row_count_ratio) is not None and changes:
        count, old_count = sum(sizes), sum(changes.sizes_before)
        if (ratio := count / old_count) < limit:
            cause = f"It has {count:,} rows to the last fit's {old_count:,}, a ratio of {ratio:.3g}"
            yield "min_row_count_ratio", f"{cause}, below 'min_row_count_ratio', {limit:g}."
    if (limit := thresholds.min_cluster_size) is not None and (size := min(sizes)) < limit:
        cause = f"The size of cluster {sizes.index(size)}, {size:,},"
        yield "min_cluster_size", f"{cause} is below 'min_cluster_size', {limit:,}."
    if (limit := thresholds.min_silhouette) is not None:
        if result.silhouette is None:
            yield "min_silhouette", "It has no silhouette to compare with 'min_silhouette'."
        elif (average := result.silhouette.average) < limit:
            cause = f"Its silhouette, {average:.4g},"
            yield "min_silhouette", f"{cause} is below 'min_silhouette', {limit:g}."
    if (limit := thresholds.max_moved_share) is not None and changes:
        cause = f"Its 'moved_share', {changes.moved_share:.4g},"
        if changes.moved_share > limit:
            yield "max_moved_share", f"{cause} is above 'max_moved_share', {limit:g}."


def _check_drift(max_psi: float, comparisons: Sequence[ColumnComparison]) -> str:
    """Return the causes for which `comparisons` fail `max_psi`; empty if they pass."""
    significant = [column for column in comparisons if column.p_value < _SIGNIFICANCE_LEVEL]
    causes = []
    if drifted := [column for column in significant if column.psi > max_psi]:
        columns = format_drifted_columns(drifted)
        causes.append(f"The drift is above 'max_psi', {max_psi:g}, in {columns}.")
    # The PSI of a lost category is infinite, and only the floor on fractions makes it small.
    for name, _, _, lost_categories in significant:
        lost = [key for key, p_value in lost_categories.items() if p_value < _SIGNIFICANCE_LEVEL]
        if lost:
            causes.append(
                f"Column {quote(name)} has no rows of {quote_names(lost, 5)}, and a lost category "
                "fails 'max_psi'."
            )
    return " ".join(causes[:_MAX_LISTED_COLUMNS])
