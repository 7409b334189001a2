"""The summary of a `choose_k` result."""

import re

from kmeansd.artifacts.formatting import format_count, format_number, format_percent, format_score
from kmeansd.artifacts.report.clusters import build_cluster_table, format_profile
from kmeansd.artifacts.report.summary import Column, Metric, Summary, SummaryTable
from kmeansd.schemas.kinds.choose_k import ChooseKResult, Segmentation

# Only selects the sentence to emphasize: a `reason` that does not match is displayed whole.
_SENTENCE_BOUNDARY = re.compile(r"(?<=[.!?])\s+(?=[A-Z])")


def summarize_choose_k(result: ChooseKResult) -> Summary:
    """Summarize the recommendation, its clusters and each method's curve in `result`."""
    recommended, ks = result.recommended, result.ks
    k, rows = recommended.k, format_count(sum(result.fit.sizes), "row")
    headline = f"{k} clusters suit these {rows}" if k > 1 else f"No clusters in these {rows}"
    metrics = [Metric("Recommended", f"k = {k}", f"with {recommended.confidence} confidence")]
    columns = [
        Column("k", lambda i: f"{k} (best)" if ks[i] == k else str(ks[i]), is_number=False),
        Column("Sum of squares", lambda i: format_number(result.within_ss[i])),
    ]
    if gap := result.gap:
        columns.append(Column("Gap", lambda i: format_score(gap.gap[i])))
        metrics.append(Metric("Gap", f"k = {gap.k}", "compares with data that has no structure"))
    if silhouette := result.silhouette:
        columns.append(Column("Silhouette", lambda i: format_score(silhouette.average[i])))
        if silhouette.k:
            description = "favors distinct clusters; undefined for k = 1"
            metrics.append(Metric("Silhouette", f"k = {silhouette.k}", description))
    if strength := result.prediction_strength:
        columns.append(Column("Prediction strength", lambda i: format_score(strength.mean[i])))
        description = "tests whether clusters recur in random halves"
        metrics.append(Metric("Prediction strength", f"k = {strength.k}", description))
    tables = [build_cluster_table(result.fit)] if k > 1 else []
    if result.segmentation:
        tables.append(_build_segment_table(result.segmentation))
    tables.append(SummaryTable("Scores by k", len(ks), columns))
    return Summary(headline, _SENTENCE_BOUNDARY.split(recommended.reason, 1), metrics, tables)


def _build_segment_table(split: Segmentation) -> SummaryTable:
    columns = [
        Column("Segment", str),
        Column("Rows", lambda i: f"{split.sizes[i]:,}"),
        Column("Share", lambda i: format_percent(split.profiles[i].share)),
        Column("What sets it apart", lambda i: format_profile(split.profiles[i]), is_number=False),
    ]
    note = "These segments are not distinct groups: many rows lie near a boundary between two."
    return SummaryTable("The best split of this one population", split.k, columns, note)
