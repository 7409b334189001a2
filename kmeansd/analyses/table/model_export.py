"""Export of a fit as a model, for `save_as`."""

import numpy as np

from kmeansd.analyses.monitoring.training_statistics import compute_training_statistics
from kmeansd.analyses.table.feature_cache import PreparedTable
from kmeansd.analyses.table.outlier_selection import compute_radii
from kmeansd.analyses.table.predictor import check_finite_distances
from kmeansd.engine.core.nearest import find_nearest_centers
from kmeansd.engine.core.partition import build_partition, compute_squared_distances
from kmeansd.engine.kmeans.refinement import Clusters, sort_clusters
from kmeansd.engine.runtime.thread_pool import ThreadPool
from kmeansd.preprocessing.features import Features
from kmeansd.preprocessing.model_input import describe_input
from kmeansd.schemas.datasets import TableDescription
from kmeansd.schemas.kinds.kmeans import KmeansResult, KmeansSpec
from kmeansd.schemas.models import FeatureScaling, TableModel

# One round resolves all current ties, and rarely creates new ones.
_MAX_ROUNDS = 50


def relabel_as_predicted(
    clusters: Clusters,
    prepared: PreparedTable,
    converged: bool,
    keep_cluster_order: bool,
    thread_pool: ThreadPool,
) -> Clusters:
    """Return `clusters` with the labels that their model predicts, also for rows of weight 0.

    Labels change only for rows that are equidistant from two centers, where reordering the centers
    or converting their units can break the tie differently. If `converged`, centers are updated
    to remain the means of their rows.
    """
    features, fit_input, _ = prepared
    preprocessor, k, fit_count = features.preprocessor, len(clusters.centers), len(fit_input.matrix)
    for _ in range(_MAX_ROUNDS):
        centers, old_labels = clusters.centers, clusters.labels[:fit_count]
        model_centers = preprocessor.to_matrix_units(preprocessor.to_data_units(centers))
        with np.errstate(all="ignore"):
            labels, distances = find_nearest_centers(features.matrix, model_centers, thread_pool)
        check_finite_distances(distances, features.row_indices)
        if not np.bincount(labels[:fit_count], minlength=k).all():
            labels[:fit_count] = old_labels  # Two centers are equal in the data's units.
        if np.array_equal(labels, clusters.labels):
            break
        if converged and (labels[:fit_count] != old_labels).any():
            centers = build_partition(fit_input.exact_points, labels, centers).means
        squared_distances = compute_squared_distances(features.matrix, labels, centers, thread_pool)
        clusters, _ = sort_clusters(
            fit_input, labels, centers, squared_distances, keep_cluster_order
        )
    return clusters


def build_table_model(
    result: KmeansResult,
    clusters: Clusters,
    features: Features,
    spec: KmeansSpec,
    table: TableDescription,
) -> TableModel:
    """Return the model that labels new rows like `result`, whose `clusters` fit `features`."""
    preprocessor = features.preprocessor
    fill_values = zip(preprocessor.numeric_columns, preprocessor.fill_values.tolist(), strict=True)
    # The validators are for imported models, and would check every center value in Python.
    return TableModel.model_construct(
        kind="kmeans",
        k=spec.k,
        metric=spec.metric,
        scale=spec.scale or "none",
        missing=spec.missing,
        columns=result.columns,
        categories=result.categories,
        fill_values=dict(fill_values),
        transforms={name: item.to_document() for name, item in preprocessor.transforms.items()},
        features=result.features,
        scaling=[FeatureScaling(offset=item.offset, factor=item.factor) for item in result.scaling],
        centers=np.asarray(result.centers).tolist(),
        sizes=np.asarray(result.sizes).tolist(),
        radii=compute_radii(clusters, features).tolist(),
        input=describe_input(table, preprocessor),
        cluster_names=result.cluster_names,
        statistics=compute_training_statistics(clusters, features),
    )
