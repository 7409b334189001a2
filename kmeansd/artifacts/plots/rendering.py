"""Serialization of a plot as PNG or SVG."""

import io
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from kmeansd.artifacts.context import ArtifactContext, CompletedJob
from kmeansd.artifacts.plots.style import STYLE

PlotFunction = Callable[[ArtifactContext[Any]], Figure]


def as_renderer(plot: PlotFunction) -> Callable[[CompletedJob, str], bytes]:
    """Wrap `plot` as a file renderer. It is not thread-safe: Matplotlib's settings are global."""

    def render_plot(job: CompletedJob, extension: str) -> bytes:
        file = io.BytesIO()
        with matplotlib.rc_context(STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            # Omitting the date makes the output deterministic.
            metadata = {"Date": None} if extension == "svg" else None
            plot(ArtifactContext.from_job(job)).savefig(file, format=extension, metadata=metadata)
        return file.getvalue()

    return render_plot
