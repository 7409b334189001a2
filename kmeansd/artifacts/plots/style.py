"""The styles and drawing helpers that all plots share."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke

from kmeansd.artifacts.formatting import format_count, to_printable
from kmeansd.engine.runtime.array_types import Floats, Indices, Labels

# The Okabe-Ito palette, which is safe for color blindness, with gray instead of black.
BLUE, ORANGE, GREEN, RED = "#0072B2", "#E69F00", "#009E73", "#D55E00"
COLORS = BLUE, ORANGE, GREEN, RED, "#CC79A7", "#56B4E9", "#D9CB2B", "#777777"
BLACK, LIGHT_GRAY = "#222222", "#BBBBBB"
HALO = [withStroke(linewidth=2.5, foreground="white")]
MAX_POINTS = 20_000
_MAX_WRAPPED_LABELS = 12
# More markers than this are rasterized in an SVG.
MAX_VECTOR_MARKERS = 2000
STYLE: Any = {
    # User-supplied text is drawn literally, including dollar signs.
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "kmeansd",
    "savefig.dpi": 130,
    "font.size": 10,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
}


def create_figure(
    title: str, x_label: str = "", y_label: str = "", size: tuple[float, float] = (8, 5.5)
) -> tuple[Figure, Axes]:
    """Create a figure of `size` inches, and its axes with `title`, `x_label` and `y_label`."""
    figure = Figure(size)
    axes = figure.add_subplot(xlabel=x_label, ylabel=y_label)
    axes.set_title(title)
    return figure, axes


def get_scatter_style(point_count: int) -> dict[str, Any]:
    """Return `scatter` options that show both outliers and density for `point_count` points."""
    return {
        "s": float(np.clip(900 / np.sqrt(point_count), 3, 48)),
        "alpha": float(np.clip(40 / np.sqrt(point_count), 0.45, 0.9)),
        "linewidths": 0,
        "rasterized": point_count > MAX_VECTOR_MARKERS,
    }


def format_cluster_label(name: str, cluster_count: int) -> str:
    """Format the cluster `name`: on up to two lines, or shorter if `cluster_count` is large."""
    if cluster_count > _MAX_WRAPPED_LABELS:
        return to_printable(name, 36)
    return textwrap.fill(to_printable(name), 26, max_lines=2, placeholder="…")


def annotate_points(axes: Axes, names: Sequence[str], points: Floats, font_size: float) -> None:
    """Draw `names` above or below their `points`, omitting any that would overlap another."""
    axes.autoscale_view()
    axes.apply_aspect()
    positions = axes.transData.transform(points) * 72 / axes.figure.dpi
    occupied = np.empty((0, 3))  # the x, y and half width of each annotation
    box = {"boxstyle": "round,pad=0.1", "color": "white", "alpha": 0.6, "lw": 0}
    options: Any = {"ha": "center", "va": "center", "size": font_size, "bbox": box}
    for name, point, (x, y) in zip(names, points, positions, strict=True):
        half_width = 0.3 * font_size * len(name) + 1
        is_disjoint_in_x = np.abs(occupied[:, 0] - x) > occupied[:, 2] + half_width
        for dy in (font_size, -font_size):
            if (is_disjoint_in_x | (np.abs(occupied[:, 1] - y - dy) > font_size)).all():
                occupied = np.vstack([occupied, [x, y + dy, half_width]])
                axes.annotate(name, tuple(point), (0, dy), textcoords="offset points", **options)
                break


def sample_rows(labels: Labels, sample_size: int) -> Indices:
    """Return about `sample_size` row indices, in a fixed random order, covering all `labels`."""
    sizes = np.bincount(labels)
    min_per_cluster = min(30, sample_size / len(sizes))
    probabilities = np.maximum(sample_size / len(labels), min_per_cluster / np.maximum(sizes, 1))
    rng = np.random.default_rng(0)
    is_sampled = rng.random(len(labels)) < probabilities[labels]
    is_sampled[np.unique(labels, return_index=True)[1]] = True
    return rng.permutation(np.flatnonzero(is_sampled))


def sample_points(
    labels: Labels, row_indices: Indices, outlier_rows: Sequence[int]
) -> tuple[Indices, str]:
    """Return the indices into `labels` for a scatter plot, and a title suffix that describes them.

    `row_indices` are input indices. `outlier_rows` are omitted, as they would compress the others.
    """
    inliers = np.flatnonzero(~np.isin(row_indices, outlier_rows))
    sample, notes = inliers[sample_rows(labels[inliers], MAX_POINTS)], []
    if len(sample) < len(inliers):
        notes.append(f"{len(sample):,} drawn")
    if len(inliers) < len(labels):
        notes.append(f"{format_count(len(labels) - len(inliers), 'outlier')} not drawn")
    return sample, f" ({'; '.join(notes)})" if notes else ""


def assign_colors(centers: Floats) -> list[str]:
    """Return a color for each of `centers`, keeping those of equal color far apart."""
    color_indices = list(range(min(len(centers), len(COLORS))))
    min_distances = np.full((len(COLORS), len(centers)), np.inf)
    for cluster, center in enumerate(centers):
        if cluster >= len(COLORS):
            color_indices.append(int(min_distances[:, cluster].argmax()))
        index, distances = color_indices[cluster], np.abs(centers - center).sum(axis=1)
        min_distances[index] = np.minimum(min_distances[index], distances)
    return [COLORS[index] for index in color_indices]
