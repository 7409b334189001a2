"""`continue_from`: a fit that starts from a model's centers, and its changes from that model."""

from typing import NamedTuple

import numpy as np

from kmeansd.analyses.monitoring.drift import ColumnComparison, build_drift
from kmeansd.analyses.table.feature_cache import PreparedTable
from kmeansd.analyses.table.predictor import Predictor
from kmeansd.datasets.table import Table
from kmeansd.engine.core.assignment import assign_rows
from kmeansd.engine.core.points import make_points
from kmeansd.engine.kmeans.refinement import Clusters
from kmeansd.engine.runtime.array_types import Floats
from kmeansd.engine.runtime.thread_pool import ThreadPool
from kmeansd.errors import FieldError, ModelMismatchError, quote, quote_names
from kmeansd.preprocessing.column_matching import check_read_options
from kmeansd.preprocessing.column_selection import find_categorical_features
from kmeansd.preprocessing.preprocessor import Preprocessor
from kmeansd.preprocessing.transforms import get_transform_methods
from kmeansd.schemas.common import JobWarning
from kmeansd.schemas.datasets import TableDescription
from kmeansd.schemas.kinds.kmeans import Changes, KmeansSpec
from kmeansd.schemas.models import AnyModel, TableModel
from kmeansd.schemas.monitoring import Drift

# Rescaled centers are used only if they reduce the mean squared distance by this factor.
_MIN_IMPROVEMENT_FACTOR = 1.5
_SAMPLE_ROW_COUNT = 5000


def validate_warm_start(
    spec: KmeansSpec, model: AnyModel, table: TableDescription
) -> list[JobWarning]:
    """Raise unless `spec` can continue `model` on `table`. `spec.columns` must be resolved."""

    def build_error(key: str, cause: str) -> ModelMismatchError:
        detail = f"The model {quote(spec.continue_from)} {cause}, or drop 'continue_from'."
        return ModelMismatchError(detail, [FieldError(f"/{key}", detail)])

    if not isinstance(model, TableModel):
        raise build_error("continue_from", f"is of the kind '{model.kind}'. Name one of a table")
    for key in ("k", "metric"):
        if (old := getattr(model, key)) != (new := getattr(spec, key)):
            raise build_error(key, f"has {key} {old!r}, not {new!r}. Keep it the same")
    empty = {column.name for column in table.columns if column.missing == table.rows}
    if names := [name for name in model.fill_values if name in empty]:
        cause = f"takes numbers in {quote_names(names)}, but every value there is missing"
        raise build_error("columns", f"{cause}. Fill them in")
    columns = spec.columns or []
    if differing := sorted(set(columns).symmetric_difference(model.columns)):
        raise build_error(
            "columns",
            f"and this job differ in the columns {quote_names(differing)}. Set 'columns' to "
            f"{quote_names(model.columns, 50)}",
        )
    categorical = find_categorical_features(spec, table)
    if differing := sorted(categorical - model.categories.keys()):
        cause = f"takes numbers in {quote_names(differing)}, but this job has categories there"
        raise build_error("columns", f"{cause}. Correct the values or 'categorical_columns'")
    if differing := sorted(model.categories.keys() - categorical):
        cause = f"takes categories in {quote_names(differing)}, but this table has numbers there"
        raise build_error("columns", f"{cause}. List them in 'categorical_columns'")
    check_read_options(model, table)
    warnings = []
    if spec.scale != model.scale:
        detail = (
            f"The model's 'scale' was '{model.scale}', and this job's is '{spec.scale}'. "
            "This changes the relative weight of the columns, and so the labels."
        )
        warnings.append(JobWarning(code="scale_changed", detail=detail))
    old_methods = {name: item.method for name, item in model.transforms.items()}
    methods = get_transform_methods(spec.transform, list(model.fill_values))
    if differing := [name for name in columns if old_methods.get(name) != methods.get(name)]:
        detail = (
            f"The model and this job differ in the 'transform' of {quote_names(differing)}. "
            "This changes the distances between rows, and so the labels."
        )
        warnings.append(JobWarning(code="transform_changed", detail=detail))
    return warnings


class FitComparison(NamedTuple):
    changes: Changes
    drift: Drift | None
    columns: list[ColumnComparison]


class WarmStart:
    """The centers of `model`, mapped by name to the features of `prepared`."""

    def __init__(self, model: TableModel, prepared: PreparedTable, thread_pool: ThreadPool) -> None:
        self._model, self._prepared, self._thread_pool = model, prepared, thread_pool
        self._predictor, self.warnings = Predictor(model), list[JobWarning]()
        old, new = self._predictor.preprocessor, prepared.features.preprocessor
        centers = np.array(model.centers, np.float64)
        with np.errstate(all="ignore"):
            self._old_centers = new.to_matrix_units(_remap_features(centers, old, new))
            # If a column's unit or offset has changed, its rows are far from the old centers in
            # the data's units, but keep their positions in the scaled space.
            scaled = _remap_features(old.scale_centers(centers) / new.unit, old, new)
            rescaled = np.where(new.is_one_hot, self._old_centers, scaled)
            if new.metric == "cosine":
                rescaled = new.to_matrix_units(new.to_data_units(rescaled))
            error = self._compute_mean_squared_distance(self._old_centers)
            rescaled_error = self._compute_mean_squared_distance(rescaled)
        self.initial_centers = self._old_centers
        if rescaled_error * _MIN_IMPROVEMENT_FACTOR < error:
            self.initial_centers = rescaled
            detail = (
                "The rows are far from the model's centers, as when a column's unit or offset "
                "changes. The fit started from the centers' positions in the scaled space instead."
            )
            self.warnings.append(JobWarning(code="scaling_shifted", detail=detail))
        elif not np.isfinite(error):
            raise ModelMismatchError(
                "The model's centers are too far from these rows: the distances overflow float64. "
                "Check the table's units, or remove 'continue_from'."
            )

    def compare_fit(self, clusters: Clusters, table: Table) -> FitComparison:
        """Compare `clusters` with the model's centers and labels, and `table` with its rows."""
        features, model = self._prepared.features, self._model
        predicted, comparisons = self._predictor.label_table(
            table, model.columns, self._thread_pool
        )
        old_labels = features.to_matrix_order(predicted.labels)
        moved = (old_labels != clusters.labels)[old_labels >= 0]
        shifts = np.linalg.norm(clusters.centers - self._old_centers, axis=1)
        changes = Changes(
            moved_share=moved.mean() if len(moved) else 1.0,
            center_shift=shifts * features.preprocessor.unit,
            sizes_before=model.sizes,
        )
        drift = build_drift(comparisons, model, len(clusters.labels))
        return FitComparison(changes, drift, comparisons)

    def _compute_mean_squared_distance(self, centers: Floats) -> float:
        """Estimate the mean squared distance to the nearest of `centers` on a row sample."""
        matrix, weights = self._prepared.fit_input.matrix, self._prepared.fit_input.weights
        sample = slice(None, None, 1 + len(matrix) // _SAMPLE_ROW_COUNT)
        points = make_points(np.ascontiguousarray(matrix[sample]), tiled=False)
        distances = assign_rows(points, centers, self._thread_pool).upper_bounds
        return float(np.average(distances**2, weights=None if weights is None else weights[sample]))


def _remap_features(centers: Floats, old: Preprocessor, new: Preprocessor) -> Floats:
    """Map `centers` from `old` to `new` features. Removed categories drop out; new ones get 0."""
    indices = {source: index for index, source in enumerate(old.feature_sources)}
    padded = np.column_stack([centers, np.zeros(len(centers))])
    return padded.take([indices.get(source, -1) for source in new.feature_sources], axis=1)
