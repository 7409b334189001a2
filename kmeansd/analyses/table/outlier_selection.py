"""The rows that `outliers` excludes from a fit, and the radii that protect a model's rows."""

import numpy as np

from kmeansd.analyses.table.predictor import PredictedLabels, Predictor
from kmeansd.datasets.table import Table
from kmeansd.engine.kmeans.refinement import Clusters
from kmeansd.engine.runtime.array_types import Floats
from kmeansd.engine.runtime.thread_pool import ThreadPool
from kmeansd.preprocessing.column_values import RowIndices
from kmeansd.preprocessing.features import Features
from kmeansd.preprocessing.outliers import MIN_GAP, find_isolated_rows
from kmeansd.schemas.models import TableModel
from kmeansd.schemas.specs import TableSpec

# Prediction and the fit round a row's distance differently.
_RADIUS_TOLERANCE = 1e-9


def select_outlier_rows(
    table: Table, spec: TableSpec, model: TableModel | None, thread_pool: ThreadPool
) -> list[int]:
    """Return the rows of `table` that `spec` excludes, except those that `model` accounts for."""
    if spec.outliers != "exclude":
        return []
    rows, grouped_rows = find_isolated_rows(table, spec, thread_pool)
    if model is not None and len(rows) + len(grouped_rows):
        predictor = Predictor(model)
        predicted, _ = predictor.label_table(table, model.columns, thread_pool)
        radius = _get_max_radius(model, predictor) * (1 + _RADIUS_TOLERANCE)
        rows = rows[~(predicted.distances[rows] <= radius)]
        rows = np.union1d(rows, _select_unmodeled_rows(grouped_rows, predicted, radius))
    return list(rows.tolist())


def _select_unmodeled_rows(
    rows: RowIndices, predicted: PredictedLabels, radius: float
) -> RowIndices:
    """Return the `rows`, of distant groups, that have no cluster of their own in the model.

    With k fixed, such a group would take the center of an existing cluster.
    """
    labels, distances, _ = predicted
    # After a change of unit, the model's labels and distances are no evidence.
    if np.mean(distances > radius) > 0.5:
        return rows[:0]
    rows = rows[distances[rows] > MIN_GAP * radius]
    # A group that is most of its predicted cluster is that cluster, which has moved.
    sizes = np.bincount(labels[labels >= 0])
    is_minority = 2 * np.bincount(labels[rows], minlength=len(sizes)) < sizes
    return rows.compress(is_minority[labels[rows]])


def compute_radii(clusters: Clusters, features: Features) -> Floats:
    """Return for each of `clusters` the largest scaled distance of a row with positive weight."""
    fit_count, squared_radii = len(features.weighted_matrix), np.zeros(len(clusters.centers))
    labels, squared_distances = clusters.labels[:fit_count], clusters.squared_distances[:fit_count]
    np.maximum.at(squared_radii, labels, squared_distances)
    with np.errstate(over="ignore"):
        return (np.sqrt(squared_radii) * features.preprocessor.unit).clip(0, np.finfo(float).max)


def _get_max_radius(model: TableModel, predictor: Predictor) -> float:
    """The largest radius applies to all clusters, since that of a very small one is too narrow."""
    if model.radii is not None:
        return max(model.radii)
    # Imported lazily: only workers run this, and they have already loaded SciPy.
    from scipy.spatial.distance import pdist

    # For a model without radii, the distance between its two nearest centers is the only scale.
    centers = predictor.preprocessor.to_matrix_units(np.array(model.centers, np.float64))
    return float(pdist(centers).min()) * predictor.preprocessor.unit if model.k > 1 else 0.0
