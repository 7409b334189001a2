"""The cluster, distance and outlier score of each input row of a fit or a prediction."""

from typing import Any

import polars as pl

from kmeansd.artifacts.cluster_names import get_cluster_names
from kmeansd.artifacts.context import ArtifactContext, CompletedJob, to_floats
from kmeansd.preprocessing.outlier_scores import compute_p99_distances
from kmeansd.schemas.kinds.predict import PredictResult


def load_assignments(job: CompletedJob) -> pl.DataFrame:
    """Return `cluster`, `cluster_name`, `distance` and `outlier_score` for each row of `job`.

    All are null for a dropped row. A prediction without distances has only the first two.
    """
    columns = {}
    if isinstance(result := job.result, PredictResult):
        labels, names = result.labels, get_cluster_names(result)
        if result.distances is not None:
            columns["distance"] = to_series(result.distances)
            # A model of format 1 has no statistics, and therefore no scores.
            no_scores = columns["distance"].clear(len(result.distances))
            scores = result.outlier_scores
            columns["outlier_score"] = no_scores if scores is None else to_series(scores)
    else:
        context = ArtifactContext.from_job(job)
        labels, names = context.partition.labels, context.cluster_names
        columns = _compute_fit_columns(context)
    clusters = to_series(labels).cast(pl.Int32)
    return pl.DataFrame(
        {"cluster": clusters, "cluster_name": pl.Series(names).gather(clusters), **columns}
    )


def to_series(values: Any) -> pl.Series:
    """Convert the list or array `values` to floats, with null wherever JSON would have it."""
    return pl.Series(to_floats(values), nan_to_null=True)


def _compute_fit_columns(context: ArtifactContext[Any]) -> dict[str, pl.Series]:
    features, labels, distances = context.features, context.labels, context.distances
    fitted = slice(len(features.weighted_matrix))
    p99_distances = compute_p99_distances(
        labels[fitted], distances[fitted], features.weights, context.centers
    )
    return {
        "distance": to_series(features.to_input_order(distances * context.preprocessor.unit)),
        "outlier_score": to_series(features.to_input_order(distances / p99_distances[labels])),
    }
