"""The summary and cluster profiles of a partition, in the table's names, units and row order."""

from typing import Any

import numpy as np

from kmeansd.analyses.table.feature_cache import PreparedTable
from kmeansd.analyses.table.partial_fit import PartialTable
from kmeansd.analyses.table.partial_silhouette import compute_partial_silhouette
from kmeansd.analyses.table.profile_columns import add_profile_columns, add_profile_dates
from kmeansd.analyses.validation import resolve_options
from kmeansd.datasets.table import Table
from kmeansd.engine.kmeans.refinement import Clusters, find_typical_rows
from kmeansd.engine.metrics.internal_scores import compute_calinski_harabasz, compute_davies_bouldin
from kmeansd.engine.metrics.silhouette import compute_silhouette
from kmeansd.engine.runtime.thread_pool import ThreadPool
from kmeansd.preprocessing.features import Features
from kmeansd.schemas.kinds.evaluate import EvaluateSpec
from kmeansd.schemas.kinds.kmeans import KmeansSpec
from kmeansd.schemas.partitions import (
    PartitionResult,
    Profile,
    ProfileFeature,
    Scaling,
    Silhouette,
    SilhouetteOptions,
)

ROW_FILES = ("rows.csv", "rows.parquet")
LABELED_FILES = ("labeled.csv", "labeled.parquet")
_MAX_PROFILE_FEATURES = 5
# A profile lists a feature if the cluster mean differs from the overall mean by at least this
# many standard deviations, and by at least this many standard errors.
_MIN_DEVIATIONS, _MIN_STANDARD_ERRORS = 0.25, 1.0


def get_silhouette_row_count(option: bool | SilhouetteOptions, row_count: int) -> int:
    """Return about how many of `row_count` rows the silhouette scores under `option`."""
    options = resolve_options(option, SilhouetteOptions)
    return min(row_count, options.max_rows or row_count) if options else 0


def summarize_partition(
    clusters: Clusters,
    prepared: PreparedTable,
    table: Table,
    spec: KmeansSpec | EvaluateSpec,
    thread_pool: ThreadPool,
) -> PartitionResult:
    """Return the sizes, centers, scores and profiles of `clusters`, a partition of `prepared`."""
    if prepared.features.missing_mask is not None:
        observed_input = PartialTable(prepared, thread_pool).build_summary_input(clusters)
        prepared = prepared._replace(fit_input=observed_input)
    features, fit_input, _ = prepared
    preprocessor, weights = features.preprocessor, features.weights
    k, total_ss = len(clusters.centers), fit_input.total_ss
    labels = clusters.labels[: len(fit_input.matrix)]
    distances = clusters.squared_distances[: len(labels)]
    within_ss = float(clusters.cluster_ss.sum()) if k > 1 else total_ss
    ids = table.read_ids(spec.id_column) if spec.id_column else None
    scaling = zip(preprocessor.offsets, preprocessor.factors, strict=True)
    count = features.observation_count
    profiles = _build_profiles(clusters, prepared, ids)
    add_profile_columns(profiles, labels, features, table, spec)
    add_profile_dates(profiles, table.description)
    return PartitionResult(
        k=k,
        columns=preprocessor.columns,
        id_column=spec.id_column or None,
        features=preprocessor.feature_names,
        categories=preprocessor.categories,
        scaling=[Scaling(offset=offset, factor=factor) for offset, factor in scaling],
        sizes=clusters.sizes,
        cluster_weights=None if spec.weights is None else np.bincount(labels, weights),
        centers=preprocessor.to_data_units(clusters.centers),
        cluster_ss=preprocessor.to_scaled_squares(clusters.cluster_ss),
        within_ss=preprocessor.to_scaled_squares(within_ss),
        between_ss=preprocessor.to_scaled_squares(total_ss - within_ss),
        total_ss=preprocessor.to_scaled_squares(total_ss),
        calinski_harabasz=compute_calinski_harabasz(within_ss, total_ss, count, k),
        davies_bouldin=compute_davies_bouldin(
            labels, distances, clusters.centers, thread_pool, weights
        ),
        profiles=profiles,
        silhouette=_build_silhouette(clusters, features, spec, thread_pool),
        labels=features.to_input_order(clusters.labels),
        ids=ids,
    )


def list_partition_files(result: PartitionResult) -> list[str]:
    """Return the names of the artifacts of `result`."""
    # The means of a single cluster are the overall means.
    plots = ["clusters", "profiles"] if result.k > 1 else ["clusters"]
    if result.silhouette:
        plots.append("silhouette")
    return [*ROW_FILES, *LABELED_FILES, *list_plot_files(plots)]


def list_plot_files(plots: list[str]) -> list[str]:
    """Return the file name of each of `plots` in every image format."""
    return [f"{plot}.{extension}" for plot in plots for extension in ("png", "svg")]


def _build_silhouette(
    clusters: Clusters, features: Features, spec: KmeansSpec | EvaluateSpec, thread_pool: ThreadPool
) -> Silhouette | None:
    labels, k = clusters.labels, len(clusters.centers)
    if not (max_rows := get_silhouette_row_count(spec.silhouette, len(labels))):
        return None
    matrix, weights = features.matrix, features.weights
    if features.missing_mask is not None and max_rows >= len(features.weighted_matrix):
        scores = compute_partial_silhouette(features, labels, k, thread_pool)
    else:
        scores = compute_silhouette(matrix, labels, k, max_rows, spec.seed, thread_pool, weights)
    if scores is None:
        return None
    return Silhouette(
        average=scores.average,
        by_cluster=scores.by_cluster,
        exact=scores.widths is not None,
        rows=scores.rows,
        standard_error=scores.standard_error,
        widths=None if scores.widths is None else features.to_input_order(scores.widths),
        neighbors=None if scores.neighbors is None else features.to_input_order(scores.neighbors),
    )


def _build_profiles(
    clusters: Clusters, prepared: PreparedTable, ids: list[Any] | None
) -> list[Profile]:
    features, fit_input, _ = prepared
    preprocessor, count = features.preprocessor, features.observation_count
    labels, weights = clusters.labels[: len(fit_input.matrix)], fit_input.weights
    cluster_weights = clusters.sizes if weights is None else np.bincount(labels, weights)
    fractions = cluster_weights / fit_input.total_weight
    means = fit_input.compute_cluster_means(labels, clusters.centers)
    z_scores = fit_input.compute_z_scores(means, count)
    # An underrepresented category adds no information to the overrepresented ones.
    strengths = np.where(preprocessor.is_one_hot, z_scores, np.abs(z_scores))
    top_features = np.argsort(-strengths, axis=1, kind="stable")[:, :_MAX_PROFILE_FEATURES].tolist()
    standard_errors = np.sqrt((1 / fractions - 1).clip(0) / count)
    thresholds = np.maximum(_MIN_DEVIATIONS, _MIN_STANDARD_ERRORS * standard_errors)
    means, overall = preprocessor.to_data_units(means), preprocessor.to_data_units(fit_input.mean)
    typical_rows = find_typical_rows(labels, clusters.squared_distances[: len(labels)], len(means))
    if features.row_indices is not None:
        typical_rows = features.row_indices[typical_rows]
    return [
        Profile(
            share=fractions[cluster],
            columns=[
                ProfileFeature(
                    name=preprocessor.feature_names[feature],
                    column=preprocessor.feature_sources[feature][0],
                    categorical=bool(preprocessor.is_one_hot[feature]),
                    mean=means[cluster, feature],
                    overall_mean=overall[feature],
                    z=z_scores[cluster, feature],
                )
                for feature in top_features[cluster]
                if strengths[cluster, feature] >= thresholds[cluster]
            ],
            typical_row=row,
            typical_id=ids[row] if ids else None,
        )
        for cluster, row in enumerate(typical_rows.tolist())
    ]
