"""A bar plot of each row's silhouette width, grouped by cluster."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from kmeansd.artifacts.context import ArtifactContext, to_floats
from kmeansd.artifacts.formatting import format_count
from kmeansd.artifacts.plots.rendering import as_renderer
from kmeansd.artifacts.plots.style import (
    BLACK,
    COLORS,
    create_figure,
    format_cluster_label,
    sample_rows,
)
from kmeansd.engine.core.partition import group_rows
from kmeansd.engine.metrics.silhouette import compute_silhouette
from kmeansd.engine.runtime.array_types import Floats, Indices, Labels
from kmeansd.engine.runtime.thread_pool import ThreadPool
from kmeansd.preprocessing.features import Features

MAX_SCORED_ROWS = 8000
_MAX_BARS_PER_CLUSTER, _MAX_CLUSTERS = 300, 200


@as_renderer
def plot_silhouette(context: ArtifactContext[Any]) -> Figure:
    """Plot the exact widths in `context`, or if it has none, those of a sample."""
    partition, features, labels = context.partition, context.features, context.labels
    silhouette, names = partition.silhouette, context.cluster_names
    assert silhouette
    title = f"Silhouette of {format_count(len(names), 'cluster')}"
    if silhouette.exact:
        widths = features.to_matrix_order(to_floats(silhouette.widths))
    else:
        sample_size = max(MAX_SCORED_ROWS, 4 * len(names))
        sample = sample_rows(labels[: len(features.weighted_matrix)], sample_size)
        title += f", on {len(sample):,} of {len(labels):,} rows"
        labels = labels[sample]
        widths = compute_widths(features, sample, labels)
    if len(names) > _MAX_CLUSTERS:
        title += f" (the first {_MAX_CLUSTERS} drawn)"
    figure, axes = create_figure(title, size=(9, float(np.clip(0.13 * len(names), 5.5, 14))))
    tick_labels = [
        f"{format_cluster_label(name, len(names))}: {format_count(size, 'row')}, {mean:z.2f}"
        for name, size, mean in zip(names, partition.sizes, silhouette.by_cluster, strict=True)
    ]
    draw_widths(axes, widths, labels, tick_labels[:_MAX_CLUSTERS], silhouette.average)
    axes.set_ylabel("cluster: size, average width")
    return figure


def compute_widths(features: Features, sample: Indices, labels: Labels) -> Floats:
    """Return the exact widths within the rows `sample` of `features`, or 0 if undefined.

    The rows must have positive weight, and their `labels` must include every cluster.
    """
    rows, k = features.matrix[sample], int(labels.max()) + 1
    weights = None if features.weights is None else features.weights[sample]
    scores = compute_silhouette(rows, labels, k, len(rows), 0, ThreadPool(), weights)
    return np.zeros(len(rows)) if scores is None or scores.widths is None else scores.widths


def draw_widths(
    axes: Axes, widths: Floats, labels: Labels, names: Sequence[str], average: float
) -> None:
    """Draw `widths`, grouped by `labels`, for the first `len(names)` clusters, and `average`."""
    order, offsets = group_rows(labels, int(labels.max()) + 1)
    sizes = np.diff(offsets)[: len(names)]
    # The minimum height leaves space for the tick label of a tiny cluster.
    heights = np.maximum(sizes, sizes.sum() / max(25, 1.2 * len(names)))
    tops = np.cumsum(np.append(0, heights + 0.12 * heights.mean()))
    for cluster, (top, height) in enumerate(zip(tops, heights, strict=False)):
        bars = np.sort(widths[order[offsets[cluster] : offsets[cluster + 1]]])[::-1]
        bar_count = min(len(bars), _MAX_BARS_PER_CLUSTER)
        bars = bars[np.linspace(0, len(bars) - 1, bar_count).round().astype(int)]
        edges, color = np.linspace(top, top + height, bar_count + 1), COLORS[cluster % len(COLORS)]
        axes.stairs(bars, edges, orientation="horizontal", fill=True, color=color)
    stride, font_size = 1 + len(names) // 110, 10 if len(names) <= 20 else 6.5
    axes.set_yticks((tops[:-1] + heights / 2)[::stride], names[::stride], size=font_size)
    x_min = min(-0.1, widths.min() - 0.03)
    axes.set(xlabel="silhouette width", xlim=(x_min, 1), ylim=(tops[-1], -0.05 * tops[-1]))
    axes.axvline(0, color=BLACK, lw=0.6)
    axes.axvline(average, color=BLACK, ls="--", lw=1.2)
    side, transform = "left" if average < 0.6 else "right", axes.get_xaxis_transform()
    axes.text(average, 0.99, f" average {average:z.2f} ", transform=transform, ha=side, va="top")
