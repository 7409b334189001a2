"""`report.html`: a job's report as a self-contained page."""

import json
from base64 import b64encode
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from mimetypes import types_map
from pathlib import PurePath
from typing import NamedTuple

import jinja2

from kmeansd.artifacts.context import CompletedJob
from kmeansd.artifacts.formatting import format_count, format_list, to_printable
from kmeansd.artifacts.report.cards import Card, build_cards, describe_averages
from kmeansd.artifacts.report.summary import Summary
from kmeansd.schemas.datasets import Description, ReadOptions
from kmeansd.schemas.jobs import JobSpec

# The title and caption of each file that is embedded if the job has it, in page order.
_FIGURES = {
    "profiles.svg": (
        "The clusters compared",
        "Red is above the overall mean, and blue below.",
    ),
    "clusters.svg": ("The rows, by cluster", "Each dot is a row, and each cross a center."),
    "silhouette.svg": (
        "Silhouettes",
        "One bar per row. A long bar is a row well inside its cluster, and a negative bar is a "
        "row nearer to another cluster.",
    ),
    "candidates.svg": ("The most likely k", "The clusters and silhouettes of each candidate."),
    "elbow.svg": ("Elbow", "Look for the k after which the data's curve stops falling steeply."),
    "gap.svg": ("Gap statistic", "How much tighter the clusters are than in unstructured data."),
    "silhouette_by_k.svg": ("Silhouette by k", "Higher means more distinct clusters."),
    "prediction_strength.svg": (
        "Prediction strength",
        "How well the clusters of one half of the rows predict those of the other half.",
    ),
    "mds.svg": ("The map", "Similar rows are close together."),
    "comparison.png": ("Before and after", "The original beside the result."),
    "swatches.png": ("The palette", "Its colors, the most frequent first."),
    "codebook.png": ("The codebook", "The patches from which the image is reconstructed."),
}
# These figures precede the technical scores.
_LEADING_FIGURES = {"profiles.svg", "clusters.svg", "mds.svg", "comparison.png"}
# These keys do not affect the result, and a webhook URL can contain a secret.
_EXCLUDED_SPEC_KEYS = {"dataset", "webhook", "save_as", "publish_if", "timeout_seconds"}
_MAX_VALUE_LENGTH = 20_000


class _Figure(NamedTuple):
    title: str
    caption: str
    url: str
    is_leading: bool


def render_report(job: CompletedJob, summary: Summary, get_file: Callable[[str], bytes]) -> bytes:
    """Render the report of `job` from its `summary` and the images that `get_file` returns."""
    figures = [
        _Figure(title, caption, _to_data_url(name, get_file(name)), name in _LEADING_FIGURES)
        for name, (title, caption) in _FIGURES.items()
        if name in job.files
    ]
    spec_json, elided_keys = _format_spec(job.spec)
    page = _load_template().render(
        summary=summary,
        kind=job.spec.kind,
        dataset=_describe_dataset(job.source.description),
        warnings=[to_printable(warning.detail) for warning in job.warnings],
        figures=figures,
        cards=_build_visible_cards(job, summary),
        averages_note=describe_averages(job),
        spec=spec_json,
        reads_model=job.model is not None,
        read_options=_format_read_options(job.source.description),
        elided_keys=format_list(elided_keys) if elided_keys else "",
        version=version("kmeansd"),
    )
    return page.encode()


def _build_visible_cards(job: CompletedJob, summary: Summary) -> list[Card]:
    table = next((table for table in summary.tables if table.role == "clusters"), None)
    return build_cards(job, table.initial_row_count) if table else []


@cache
def _load_template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("kmeansd.artifacts.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html")


def _to_data_url(name: str, content: bytes) -> str:
    return f"data:{types_map[PurePath(name).suffix]};base64,{b64encode(content).decode()}"


def _describe_dataset(dataset: Description) -> str:
    if dataset.type == "image":
        return f"an image of {dataset.width:,} × {dataset.height:,} pixels"  # noqa: RUF001
    columns = format_count(len(dataset.columns), "column")
    return f"a table of {format_count(dataset.rows, 'row')} and {columns}"


def _format_read_options(dataset: Description) -> str:
    """Format the options that are not in the spec but determine how the file is parsed."""
    if dataset.type == "image" or dataset.read_as.format == "json":
        return ""
    options = dataset.read_as.model_dump(include=set(ReadOptions.model_fields), exclude_none=True)
    return ", ".join(f"{key} {_to_json(value)}" for key, value in options.items())


def _to_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _format_spec(spec: JobSpec) -> tuple[str, list[str]]:
    """Return `spec` as JSON with one key per line, and the keys whose long values are elided."""
    fields = spec.model_dump(mode="json", exclude=_EXCLUDED_SPEC_KEYS)
    values = {key: _to_json(value) for key, value in fields.items() if value is not None}
    elided_keys = [key for key, value in values.items() if len(value) > _MAX_VALUE_LENGTH]
    lines = (f'  "{key}": {"…" if key in elided_keys else value}' for key, value in values.items())
    return "{\n" + ",\n".join(lines) + "\n}", elided_keys
