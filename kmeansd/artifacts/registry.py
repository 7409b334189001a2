"""The summary and the file renderers of each result type.

File renderers are imported on first use, because they load NumPy, Numba or Matplotlib, which
callers that need only media types or summaries must not load.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple

from kmeansd.artifacts.formatting import to_printable
from kmeansd.artifacts.report import choose_k, image, mds, partition, prediction
from kmeansd.artifacts.report.summary import Summary
from kmeansd.schemas.jobs import JobResult
from kmeansd.schemas.kinds.choose_k import ChooseKResult
from kmeansd.schemas.kinds.evaluate import EvaluateResult
from kmeansd.schemas.kinds.images import PaletteResult, VqResult
from kmeansd.schemas.kinds.kmeans import KmeansResult
from kmeansd.schemas.kinds.mds import MdsResult
from kmeansd.schemas.kinds.predict import PredictResult
from kmeansd.schemas.models import SavableResult

if TYPE_CHECKING:
    from kmeansd.artifacts.context import CompletedJob

REPORT_NAME = "report.html"
MEDIA_TYPES = {
    "csv": "text/csv; charset=utf-8",
    "html": "text/html; charset=utf-8",
    "parquet": "application/vnd.apache.parquet",
    "png": "image/png",
    "svg": "image/svg+xml",
    "vq": "application/octet-stream",
}


class Renderers(NamedTuple):
    summarize: Callable[[Any], Summary]
    files: dict[str, str]  # file stem to the `module:function` that takes (job, extension)

    def load_renderer(self, stem: str) -> Callable[["CompletedJob", str], bytes | Iterable[bytes]]:
        """Import the renderer of the files named `stem`. It returns a large file in chunks."""
        return resolve_name(f"{__package__}.{self.files[stem]}")  # type: ignore[no-any-return]


_LABELED_FILES = {"labeled": "labeled_export:render_labeled_rows"}
_PARTITION_FILES = _LABELED_FILES | {
    "rows": "row_export:render_partition_rows",
    "clusters": "plots.clusters:plot_clusters",
    "profiles": "plots.profiles:plot_profiles",
    "silhouette": "plots.silhouette:plot_silhouette",
}
_CHOOSE_K_FILES = _PARTITION_FILES | {
    "candidates": "plots.candidates:plot_candidates",
    "elbow": "plots.curves:plot_elbow",
    "gap": "plots.curves:plot_gap",
    "silhouette_by_k": "plots.curves:plot_silhouette_by_k",
    "prediction_strength": "plots.curves:plot_prediction_strength",
}
_MDS_FILES = {"rows": "row_export:render_mds_rows", "mds": "plots.mds:plot_mds"}
_PREDICT_FILES = _LABELED_FILES | {"rows": "row_export:render_prediction_rows"}
_IMAGE_FILES = {
    "image": "image_export:render_image",
    "comparison": "image_export:render_comparison",
}
_VQ_FILES = _IMAGE_FILES | {
    "encoded": "image_export:render_encoded",
    "codebook": "image_export:render_codebook",
}
_PALETTE_FILES = _IMAGE_FILES | {"swatches": "image_export:render_swatches"}

RENDERERS: dict[type[JobResult], Renderers] = {
    KmeansResult: Renderers(partition.summarize_kmeans, _PARTITION_FILES),
    ChooseKResult: Renderers(choose_k.summarize_choose_k, _CHOOSE_K_FILES),
    EvaluateResult: Renderers(partition.summarize_evaluation, _PARTITION_FILES),
    MdsResult: Renderers(mds.summarize_mds, _MDS_FILES),
    VqResult: Renderers(image.summarize_vq, _VQ_FILES),
    PaletteResult: Renderers(image.summarize_palette, _PALETTE_FILES),
    PredictResult: Renderers(prediction.summarize_prediction, _PREDICT_FILES),
}


def get_media_type(name: str) -> str:
    """Return the media type of the file `name`."""
    return MEDIA_TYPES[name.rpartition(".")[2]]


def summarize_result(kind: str, result: JobResult) -> Summary:
    """Summarize the `result` of a job of `kind`. The summary view is sufficient."""
    summary = RENDERERS[type(result)].summarize(result)
    if isinstance(result, SavableResult) and result.model:
        prefix = "The model is" if kind == "predict" else "The fit is saved as the model"
        sentence = f"{prefix} {to_printable(result.model.name)}@{result.model.version}."
        return replace(summary, sentences=[*summary.sentences, sentence])
    return summary


def render_artifact(
    name: str, job: "CompletedJob", get_file: Callable[[str], bytes] | None = None
) -> bytes:
    """Return the joined `render_chunks` of `name`, `job` and `get_file`."""
    return b"".join(render_chunks(name, job, get_file))


def render_chunks(
    name: str, job: "CompletedJob", get_file: Callable[[str], bytes] | None = None
) -> Iterable[bytes]:
    """Render the file `name` of `job`. `get_file` can supply cached images for the report."""
    if name == REPORT_NAME:
        from kmeansd.artifacts.report.html import render_report

        summary = summarize_result(job.spec.kind, job.result)
        return [render_report(job, summary, get_file or partial(render_artifact, job=job))]
    stem, _, extension = name.partition(".")
    content = RENDERERS[type(job.result)].load_renderer(stem)(job, extension)
    return [content] if isinstance(content, bytes) else content
