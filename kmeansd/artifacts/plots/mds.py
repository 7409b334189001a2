"""A scatter plot of the first two axes of a classical scaling."""

import numpy as np
from matplotlib.figure import Figure

from kmeansd.artifacts.context import ArtifactContext, extract_coordinates, to_floats
from kmeansd.artifacts.formatting import format_count, to_printable
from kmeansd.artifacts.plots import style
from kmeansd.artifacts.plots.projection import format_axis_labels
from kmeansd.artifacts.plots.rendering import as_renderer
from kmeansd.schemas.kinds.mds import MdsResult

_MAX_ANNOTATED_ROWS = 60


@as_renderer
def plot_mds(context: ArtifactContext[MdsResult]) -> Figure:
    """Plot the coordinates in `context`, on a sample of the rows if there are many."""
    result, axis_count = context.result, min(2, context.result.dimensions)
    row_indices, coordinates = extract_coordinates(result)
    one_cluster = np.zeros(len(row_indices), np.int32)
    sample, suffix = style.sample_points(one_cluster, np.array(row_indices), result.outlier_rows)
    points = np.pad(coordinates[sample, :2], [(0, 0), (0, 2 - axis_count)])
    eigenvalues = np.nan_to_num(to_floats(result.eigenvalues))
    labels = [*format_axis_labels(eigenvalues, axis_count), "no such axis", "no such axis"]

    title = f"Classical scaling of {format_count(len(row_indices), 'row')}{suffix}"
    figure, axes = style.create_figure(title, labels[0], labels[1], (9, 6.5))
    axes.scatter(*points.T, color=style.BLUE, **style.get_scatter_style(len(sample)))
    axes.set_aspect("equal", adjustable="datalim")
    axes.margins(0.08)
    if len(sample) <= _MAX_ANNOTATED_ROWS:
        rows = [row_indices[index] for index in sample]
        ids = [to_printable(row + 1 if result.ids is None else result.ids[row], 20) for row in rows]
        style.annotate_points(axes, ids, points, 8)
    return figure
