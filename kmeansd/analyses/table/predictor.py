"""Prediction with a table model, for stored tables and for the rows of a request."""

import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from kmeansd.analyses.monitoring.drift import (
    ColumnComparison,
    build_drift_warnings,
    compare_columns,
)
from kmeansd.datasets.table import Table
from kmeansd.engine.core.nearest import find_nearest_centers, find_nearest_centers_numpy
from kmeansd.engine.runtime.array_types import Floats, Labels
from kmeansd.engine.runtime.thread_pool import ThreadPool
from kmeansd.errors import FieldError, LimitExceededError, UnusableColumnError
from kmeansd.preprocessing.column_values import (
    ColumnValues,
    RowIndices,
    get_category_formats,
    read_blocks,
)
from kmeansd.preprocessing.features import to_nullable_list
from kmeansd.preprocessing.partial_distances import FindNearest, find_nearest_partial
from kmeansd.preprocessing.preprocessor import Preprocessor, compose_row_indices, select_usable_rows
from kmeansd.preprocessing.request_rows import parse_request_rows
from kmeansd.preprocessing.row_sample import RowSampler
from kmeansd.preprocessing.warning_counts import WarningCounts
from kmeansd.schemas.cluster_names import get_default_names
from kmeansd.schemas.kinds.predict import Prediction
from kmeansd.schemas.models import ModelVersion, TableModel
from kmeansd.settings import Settings

# A block of this many values stays in the CPU cache between preprocessing and assignment.
_BLOCK_CELLS = 2**18
# A smaller request is a lookup, for which the drift test would take longer than the prediction.
_MIN_DRIFT_ROWS = 20


class PredictedLabels(NamedTuple):
    labels: Labels  # -1 for a dropped row
    distances: Floats  # NaN for a dropped row
    warning_counts: WarningCounts


class Predictor:
    """Applies `model` to rows. Thread-safe."""

    def __init__(self, model: TableModel) -> None:
        self.cluster_names = model.cluster_names or get_default_names(model.k)
        self._formats = get_category_formats(model)
        with np.errstate(all="ignore"):
            self.preprocessor = Preprocessor.from_model(model)
            self._centers = self.preprocessor.to_matrix_units(np.array(model.centers, np.float64))
        self._model, statistics = model, model.statistics
        self._p99_distances = np.array(statistics.p99_distances) if statistics else None

    def compute_outlier_scores(self, labels: Labels, distances: Floats) -> Floats | None:
        """Return the scores of rows with `labels` and `distances`; None without statistics."""
        if self._p99_distances is None:
            return None
        with np.errstate(over="ignore"):
            scores: Floats = distances / self._p99_distances[labels]
        return scores

    def label_rows(
        self, values: ColumnValues, find_nearest: FindNearest, row_offset: int = 0
    ) -> PredictedLabels:
        """Label `values` with `find_nearest`. `row_offset` is their first row's input index."""
        warning_counts, row_count = WarningCounts(), len(values.numbers)
        rows = select_usable_rows(values, self.preprocessor.missing, warning_counts)
        usable_values = values if rows is None else values.take(rows)
        matrix, kept_rows = self.preprocessor.transform(usable_values, warning_counts)
        rows = compose_row_indices(rows, kept_rows)
        with np.errstate(all="ignore"):
            if self.preprocessor.leaves_missing(values):
                spherical = self.preprocessor.metric == "cosine"
                labels, distances = find_nearest_partial(
                    matrix, self._centers, spherical, find_nearest
                )
            else:
                labels, distances = find_nearest(matrix, self._centers)
            check_finite_distances(distances, rows, row_offset)
            distances *= self.preprocessor.unit
        if rows is None:
            return PredictedLabels(labels, distances, warning_counts)
        all_labels, all_distances = np.full(row_count, -1, np.int32), np.full(row_count, np.nan)
        all_labels[rows], all_distances[rows] = labels, distances
        return PredictedLabels(all_labels, all_distances, warning_counts)

    def label_table(
        self, table: Table, names: Sequence[str], thread_pool: ThreadPool
    ) -> tuple[PredictedLabels, list[ColumnComparison]]:
        """Label `table` and test it for drift. `names` are its names for the model's columns."""
        preprocessor, row_count = self.preprocessor, table.description.rows
        max_rows = 1 + _BLOCK_CELLS // len(preprocessor.feature_names)
        blocks = read_blocks(table, names, preprocessor.columns, self._formats, max_rows)
        labels, distances = np.empty(row_count, np.int32), np.empty(row_count)
        read_lock, block_counts = threading.Lock(), dict[int, WarningCounts]()
        sampler = RowSampler(row_count, len(names))

        def find_nearest(rows: Floats, centers: Floats) -> tuple[Labels, Floats]:
            return find_nearest_centers(rows, centers, thread_pool.to_single_threaded())

        def label_blocks(_: int) -> None:
            while True:
                thread_pool.check_canceled()
                with read_lock:
                    start, values = next(blocks, (row_count, None))
                if values is None:
                    return
                sampler.add_block(start, values)
                block = slice(start, start + len(values.numbers))
                predicted = self.label_rows(values, find_nearest, start)
                labels[block], distances[block], block_counts[start] = predicted

        is_large = row_count * len(names) > _BLOCK_CELLS
        thread_pool.map(label_blocks, range(thread_pool.thread_count if is_large else 1))
        warning_counts = WarningCounts()
        for start in sorted(block_counts):
            warning_counts.add(block_counts[start])
        comparisons = compare_columns(self._model, sampler.build_sample())
        return PredictedLabels(labels, distances, warning_counts), comparisons


def check_finite_distances(distances: Floats, rows: RowIndices | None, row_offset: int = 0) -> None:
    """Raise if any of `distances` overflowed. `rows` and `row_offset` give the input indices."""
    if not np.isfinite(distances).all():
        index = int(np.isfinite(distances).argmin())
        row = row_offset + 1 + (index if rows is None else int(rows[index]))
        raise UnusableColumnError(
            f"Row {row} is too far from every center: the distance overflows float64. Remove its "
            "extreme values or set them to null."
        )


class RequestPredictor:
    """Predicts without a job. Thread-safe, so one instance serves all requests for a model."""

    def __init__(self, version: ModelVersion, model: TableModel, settings: Settings) -> None:
        self._version, self._model, self._settings = version, model, settings
        self._predictor = Predictor(model)

    def predict(self, rows: list[Any]) -> Prediction:
        """Return the label, distance and outlier score of each of `rows` (arrays or objects)."""
        if len(rows) > self._settings.max_prediction_rows:
            detail = (
                f"There are {len(rows):,} rows, and the limit without a job is "
                f"{self._settings.format_limit('max_prediction_rows')}. Send a job of the kind "
                "'predict'."
            )
            raise LimitExceededError(detail, [FieldError("/data", detail)])
        values = parse_request_rows(rows, self._model, self._settings)
        drift_warnings = []
        if len(values.numbers) >= _MIN_DRIFT_ROWS:
            drift_warnings = build_drift_warnings(compare_columns(self._model, values))
        labels, distances, warning_counts = self._predictor.label_rows(
            values, find_nearest_centers_numpy
        )
        scores, is_dropped = self._predictor.compute_outlier_scores(labels, distances), labels < 0
        return Prediction(
            model=self._version,
            cluster_names=self._predictor.cluster_names,
            labels=to_nullable_list(labels, is_dropped),
            distances=to_nullable_list(distances, is_dropped),
            outlier_scores=None if scores is None else to_nullable_list(scores, is_dropped),
            warnings=warning_counts.to_warnings(len(labels), self._model.missing) + drift_warnings,
        )
