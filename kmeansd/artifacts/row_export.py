"""`rows.csv` and `rows.parquet`: the id and the per-row results of each input row."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from kmeansd.artifacts.assignments import to_series
from kmeansd.artifacts.context import ArtifactContext, CompletedJob, extract_coordinates
from kmeansd.artifacts.table_writer import encode_blocks
from kmeansd.datasets.table import Table
from kmeansd.schemas.kinds.evaluate import EvaluateResult
from kmeansd.schemas.kinds.mds import MdsResult
from kmeansd.schemas.kinds.predict import PredictResult

_CELLS_PER_CHUNK = 2**19


def render_partition_rows(job: CompletedJob, extension: str) -> Iterator[bytes]:
    """Render the labels, distances and silhouette widths of `job` in the format `extension`."""
    context = ArtifactContext.from_job(job)
    features, partition = context.features, context.partition
    distances = features.to_input_order(context.distances * context.preprocessor.unit)
    labels = to_series(partition.labels).cast(pl.Int32)
    columns = {"label": labels, "distance": to_series(distances)}
    if partition.silhouette and partition.silhouette.exact:
        columns["silhouette"] = to_series(partition.silhouette.widths)
    if isinstance(partition, EvaluateResult):
        columns["class"] = pl.Series(list(map(str, partition.classes))).gather(labels)
    return _write_rows(partition.ids, len(labels), columns, extension)


def render_prediction_rows(job: CompletedJob, extension: str) -> Iterator[bytes]:
    """Render the predicted labels and distances of `job` in the format `extension`."""
    assert isinstance(job.result, PredictResult)
    columns = {"label": to_series(job.result.labels).cast(pl.Int32)}
    if job.result.distances is not None:
        columns["distance"] = to_series(job.result.distances)
    return _write_rows(job.result.ids, len(columns["label"]), columns, extension)


def render_mds_rows(job: CompletedJob, extension: str) -> Iterator[bytes]:
    """Render the coordinates of `job` in the format `extension`."""
    assert isinstance(job.result, MdsResult)
    assert isinstance(job.source, Table)
    row_indices, points = extract_coordinates(job.result)
    coordinates = np.full((job.source.description.rows, job.result.dimensions), np.nan)
    coordinates[row_indices] = points
    columns = {f"axis_{axis}": to_series(values) for axis, values in enumerate(coordinates.T, 1)}
    return _write_rows(job.result.ids, len(coordinates), columns, extension)


def _write_rows(
    ids: Any, row_count: int, columns: dict[str, pl.Series], extension: str
) -> Iterator[bytes]:
    frame = pl.DataFrame({"id": np.arange(1, row_count + 1) if ids is None else ids, **columns})
    return encode_blocks(frame.iter_slices(max(1, _CELLS_PER_CHUNK // frame.width)), extension)
