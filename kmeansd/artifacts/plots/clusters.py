"""A scatter plot of the rows, colored by cluster, with the centers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.scale import SymmetricalLogScale

from kmeansd.artifacts.context import ArtifactContext
from kmeansd.artifacts.formatting import format_count, to_printable
from kmeansd.artifacts.plots import style
from kmeansd.artifacts.plots.projection import Projection, fit_projection
from kmeansd.artifacts.plots.rendering import as_renderer
from kmeansd.engine.runtime.array_types import Floats, Labels
from kmeansd.preprocessing.transforms import LogTransform

_MARKERS = "os^DvPX*"
# Above these counts, marker shapes are indistinguishable and annotations overlap.
_MAX_SHAPED_POINTS, _MAX_ANNOTATED_CLUSTERS = 3000, 150
_MAX_NAMED_CLUSTERS, _MAX_SHORT_NAME_LENGTH = 24, 12


@as_renderer
def plot_clusters(context: ArtifactContext[Any]) -> Figure:
    """Plot the partition in `context`, on a sample of the rows if there are many."""
    labels, names = context.labels, context.cluster_names
    row_indices = context.features.to_matrix_order(np.arange(context.features.input_row_count))
    sample, suffix = style.sample_points(labels, row_indices, context.outlier_rows)
    title = f"{format_count(len(names), 'cluster')} of {format_count(len(labels), 'row')}{suffix}"
    if context.features.missing_mask is not None:
        title += "\nMissing values are drawn as those of a similar row"
    figure, axes = style.create_figure(title, size=(9, 7))
    rows, projection = context.features.matrix[sample], fit_projection(context)
    has_legend = len(names) <= len(style.COLORS)
    # Long names hide rows, so they are drawn only if they are few and no legend lists them.
    draws_long_names = not has_legend and len(names) <= _MAX_NAMED_CLUSTERS
    annotations = [
        name if draws_long_names or len(name) <= _MAX_SHORT_NAME_LENGTH else str(cluster)
        for cluster, name in enumerate(names)
    ]
    draw_clusters(axes, projection, rows, labels[sample], context.centers, annotations)
    if has_legend:
        handles, texts = [], []
        for cluster, (name, size) in enumerate(zip(names, context.partition.sizes, strict=True)):
            marker = _MARKERS[cluster] if len(sample) <= _MAX_SHAPED_POINTS else "o"
            handles.append(Line2D([], [], color=style.COLORS[cluster], marker=marker, ls=""))
            texts.append(f"{cluster}: {to_printable(name, 44)} ({format_count(size, 'row')})")
        handles.append(Line2D([], [], color=style.BLACK, marker="+", ls="", ms=10, mew=2))
        figure.legend(handles, [*texts, "center"], loc="outside lower center", ncols=2)
    return figure


def draw_clusters(
    axes: Axes,
    projection: Projection,
    rows: Floats,
    labels: Labels,
    centers: Floats,
    names: Sequence[str],
) -> None:
    """Draw the `projection` of `rows`, colored by `labels`, and of `centers`, with `names`."""
    points, centers, k = projection.transform(rows), projection.transform(centers), len(centers)
    axes.set_xlabel(projection.axis_labels[0])
    for name, is_log, values in zip("xy", projection.is_log, points.T, strict=False):
        # A narrower range would have fewer than two ticks.
        if is_log and np.ptp(LogTransform().apply(values)) > np.log(100):
            axes.set(**{f"{name}scale": SymmetricalLogScale(None, linthresh=1, linscale=0.3)})
            getattr(axes, f"{name}axis").set_major_formatter("{x:,.12g}")
    for axis, is_datetime in zip((axes.xaxis, axes.yaxis), projection.is_datetime, strict=False):
        if is_datetime:
            # Matplotlib's dates are days since 1970 too.
            axis.set_major_locator(locator := AutoDateLocator())  # type: ignore[no-untyped-call]
            axis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    if points.shape[1] == 1:
        # All clusters share one y range: separate ranges would make adjacent ones look separated.
        jitter = np.random.default_rng(0).uniform(-1, 1, len(labels))
        points, centers = np.column_stack([points, jitter]), np.column_stack([centers, np.zeros(k)])
        axes.set(ylabel="random jitter", yticks=[], ylim=(-1.5, 1.5))
    else:
        axes.set_ylabel(projection.axis_labels[1])
        if projection.has_equal_aspect:
            axes.set_aspect("equal", adjustable="datalim")

    colors = np.array(style.assign_colors(centers / (np.ptp(points, axis=0) + 1e-300)))
    marker_indices = labels % (len(_MARKERS) if len(labels) <= _MAX_SHAPED_POINTS else 1)
    for index in np.unique(marker_indices):
        mask, options = marker_indices == index, style.get_scatter_style(len(labels))
        x, y = points[mask].T
        axes.scatter(x, y, c=colors[labels[mask]], marker=_MARKERS[index], **options)
    is_annotated = k <= _MAX_ANNOTATED_CLUSTERS
    size = 11 if k <= 20 else 7 if is_annotated else 4
    options = {"linewidths": size / 6, "rasterized": k > style.MAX_VECTOR_MARKERS}
    options["path_effects"] = style.HALO if is_annotated else []
    axes.scatter(centers[:, 0], centers[:, 1], size**2, style.BLACK, marker="+", **options)
    if is_annotated:
        style.annotate_points(
            axes, [to_printable(name, 32) for name in names], centers, min(size, 10)
        )
