"""The summary of a `predict` result for a table."""

from kmeansd.artifacts.formatting import format_count, format_list, format_percent
from kmeansd.artifacts.report.changes import build_drift_table, describe_drift
from kmeansd.artifacts.report.clusters import build_cluster_table, format_cluster_names
from kmeansd.artifacts.report.summary import Summary
from kmeansd.schemas.kinds.predict import PredictResult


def summarize_prediction(result: PredictResult) -> Summary:
    """Summarize how many rows `result` assigns to each cluster, and their drift."""
    sizes, tables = list(result.sizes), []
    if not (row_count := sum(sizes)):
        return Summary("No row could be labeled", ["See the warnings for the cause."])
    name = format_cluster_names(result)[sizes.index(max(sizes))]
    sentences = [f'"{name}" received the most rows, {format_percent(max(sizes) / row_count)}.']
    if empty := [cluster for cluster, size in enumerate(sizes) if not size]:
        noun = "Cluster" if len(empty) == 1 else "Clusters"
        sentences.append(f"{noun} {format_list(empty)} received none.")
    if result.drift:
        sentences.append(describe_drift(result.drift))
        tables.append(build_drift_table(result.drift))
    features = format_list(result.columns, 5)
    sentences.append(f"Each row has the label of the model's nearest center, by {features}.")
    rows, clusters = format_count(row_count, "row"), format_count(result.k, "cluster")
    headline = f"{rows} assigned to a model's {clusters}"
    return Summary(headline, sentences, tables=[build_cluster_table(result), *tables])
