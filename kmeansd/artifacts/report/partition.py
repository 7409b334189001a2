"""The summaries of partitions: `kmeans` and `evaluate` results."""

from kmeansd.artifacts.formatting import (
    format_count,
    format_list,
    format_number,
    format_percent,
    format_score,
    to_finite,
)
from kmeansd.artifacts.report.changes import (
    build_changes_table,
    build_drift_table,
    describe_changes,
    describe_drift,
)
from kmeansd.artifacts.report.clusters import (
    build_cluster_table,
    build_name_column,
    compute_shares,
    format_cluster_names,
)
from kmeansd.artifacts.report.summary import Column, Metric, Summary, SummaryTable
from kmeansd.schemas.kinds.evaluate import EvaluateResult
from kmeansd.schemas.kinds.kmeans import KmeansResult, Stability
from kmeansd.schemas.partitions import (
    REASONABLE_SILHOUETTE,
    WEAK_SILHOUETTE,
    PartitionResult,
    find_isolated_clusters,
)

# Hennig's threshold on the mean Jaccard similarity of a stable cluster.
_STABLE_JACCARD = 0.75


def summarize_kmeans(fit: KmeansResult) -> Summary:
    """Summarize the clusters of `fit`, their changes from a warm start, and their scores."""
    sentences, tables = _describe_structure(fit), [build_cluster_table(fit)]
    if fit.stability:
        sentences.append(_describe_stability(fit.stability))
    if fit.changes:
        sentences.append(describe_changes(fit.changes))
        tables.append(build_changes_table(fit, fit.changes))
    if fit.drift:
        sentences.append(describe_drift(fit.drift))
        tables.append(build_drift_table(fit.drift))
    notes = _describe_explained_variation(fit)
    if fit.k > 1 and not fit.changes:
        notes.append("The number of clusters was given: a choose_k job tests it on the data.")
    tables += _build_score_tables(fit)
    return Summary(_format_headline(fit, "cluster"), sentences, _build_metrics(fit), tables, notes)


def summarize_evaluation(result: EvaluateResult) -> Summary:
    """Summarize the clusters of `result`, and their agreement with `truth` if it was given."""
    sentences, metrics = _describe_structure(result), _build_metrics(result)
    if (rand := to_finite(result.adjusted_rand)) is not None:
        if rand >= 0.8:
            agreement = "exactly" if rand == 1 else "closely"
        else:
            agreement = "in part" if rand >= 0.1 else "hardly better than chance"
        sentences.insert(0, f"The labels match the truth {agreement}.")
        mutual_information = format_score(result.normalized_mutual_information)
        metrics[:0] = [
            Metric("Adjusted Rand", format_score(rand), "1 is a perfect match, and 0 is chance"),
            Metric("Mutual information", mutual_information, "normalized: from 0 to 1"),
        ]
    headline = _format_headline(result, "given cluster")
    tables = [build_cluster_table(result), *_build_score_tables(result)]
    return Summary(headline, sentences, metrics, tables, _describe_explained_variation(result))


def _build_score_tables(fit: PartitionResult) -> list[SummaryTable]:
    columns = []
    if silhouette := fit.silhouette:
        columns.append(Column("Silhouette", lambda i: format_score(silhouette.by_cluster[i])))
    if isinstance(fit, KmeansResult) and (stability := fit.stability):
        columns.append(Column("Stability", lambda i: format_score(stability.jaccard[i])))
    if isinstance(fit, KmeansResult) and (changes := fit.changes):
        columns.append(Column("Center shift", lambda i: format_score(changes.center_shift[i])))
    table = SummaryTable("Scores by cluster", fit.k, [build_name_column(fit), *columns])
    return [table] if columns else []


def _format_headline(fit: PartitionResult, noun: str) -> str:
    return f"{format_count(fit.k, noun)} in {format_count(sum(fit.sizes), 'row')}"


def _build_metrics(fit: PartitionResult) -> list[Metric]:
    metrics = []
    if silhouette := fit.silhouette:
        description = "from -1 to 1; higher is more distinct"
        if not silhouette.exact:
            description += f"; estimated from {format_count(silhouette.rows, 'row')}"
        metrics.append(Metric("Silhouette", format_score(silhouette.average), description))
    if explained := _format_explained_variation(fit):
        metrics.append(Metric("Variation explained", explained, "it always rises with k"))
    metrics.append(Metric("Sum of squares", format_number(fit.within_ss), "within the clusters"))
    if (score := to_finite(fit.davies_bouldin)) is not None:
        metrics.append(Metric("Davies-Bouldin", format_score(score), "lower is better"))
    return metrics


def _format_explained_variation(fit: PartitionResult) -> str | None:
    between_ss, total_ss = to_finite(fit.between_ss), to_finite(fit.total_ss)
    return format_percent(between_ss / total_ss) if total_ss and between_ss is not None else None


def _describe_explained_variation(fit: PartitionResult) -> list[str]:
    if fit.k == 1 or not (explained := _format_explained_variation(fit)):
        return []
    return [
        f"The clusters account for {explained} of the variation in {format_list(fit.columns, 6)}."
    ]


def _describe_structure(fit: PartitionResult) -> list[str]:
    if fit.k == 1:
        return ["All rows are in one cluster, so there is nothing to compare."]
    sentences, isolated = [_describe_sizes(fit)], find_isolated_clusters(fit)
    if len(isolated) == fit.k - 1:
        count = sum(fit.sizes[cluster] for cluster in isolated)
        subject = "1 row is an outlier" if count == 1 else f"{count:,} rows are outliers"
        finding = f"{subject} or a very small group, and all other rows are in one cluster."
        return [finding, "Check the data for errors, or fit again with outliers: exclude."]
    if fit.silhouette:
        average = fit.silhouette.average
        if average > REASONABLE_SILHOUETTE:
            separation = "well separated: most rows are much nearer to their own than to the next"
        elif average >= WEAK_SILHOUETTE:
            separation = "only weakly separated: many rows are near a boundary"
        else:
            separation = "poorly separated: most rows are about as near to the next as to their own"
        sentences.append(f"The clusters are {separation}.")
    return sentences


def _describe_sizes(fit: PartitionResult) -> str:
    shares, unit = compute_shares(fit), "rows" if fit.cluster_weights is None else "weight"
    largest, smallest = format_percent(max(shares)), format_percent(min(shares))
    if largest == smallest:
        return f"Each holds {largest} of the {unit}."
    name = format_cluster_names(fit)[shares.index(max(shares))]
    return f'The largest, "{name}", holds {largest} of the {unit}, and the smallest {smallest}.'


def _describe_stability(stability: Stability) -> str:
    unstable = [i for i, jaccard in enumerate(stability.jaccard) if jaccard <= _STABLE_JACCARD]
    if not unstable:
        return "Every cluster is recovered when the rows are resampled."
    noun, verb = ("Cluster", "is") if len(unstable) == 1 else ("Clusters", "are")
    clusters = format_list(unstable)
    return f"{noun} {clusters} {verb} not reliably recovered when the rows are resampled."
