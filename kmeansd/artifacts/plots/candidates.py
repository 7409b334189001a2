"""The candidate values of k side by side: clusters above, silhouettes below."""

import numpy as np
from matplotlib.figure import Figure

from kmeansd.artifacts.context import ArtifactContext, to_floats
from kmeansd.artifacts.plots.clusters import draw_clusters
from kmeansd.artifacts.plots.projection import fit_projection
from kmeansd.artifacts.plots.rendering import as_renderer
from kmeansd.artifacts.plots.silhouette import MAX_SCORED_ROWS, compute_widths, draw_widths
from kmeansd.artifacts.plots.style import sample_rows
from kmeansd.engine.core.assignment import assign_rows
from kmeansd.engine.core.points import make_points
from kmeansd.engine.runtime.thread_pool import ThreadPool
from kmeansd.schemas.kinds.choose_k import ChooseKResult

_MAX_ANNOTATED_CLUSTERS = 25


@as_renderer
def plot_candidates(context: ArtifactContext[ChooseKResult]) -> Figure:
    """Plot the clusters and silhouette widths of each candidate in `context`."""
    result, features = context.result, context.features
    figure, projection = Figure((max(6, 4.2 * len(result.candidates)), 8)), fit_projection(context)
    figure.suptitle("The most likely numbers of clusters", x=0.01, ha="left", size=12)
    columns = np.reshape(figure.subplots(2, len(result.candidates)), (2, -1)).T
    points = make_points(features.weighted_matrix, tiled=False)
    for candidate, (top_axes, bottom_axes) in zip(result.candidates, columns, strict=True):
        k, centers = candidate.k, context.preprocessor.to_matrix_units(to_floats(candidate.centers))
        labels = assign_rows(points, centers, ThreadPool()).targets
        sample = sample_rows(labels, MAX_SCORED_ROWS // 2)
        labels = labels[sample]
        names = [str(cluster) if k <= _MAX_ANNOTATED_CLUSTERS else "" for cluster in range(k)]
        if k == result.recommended.k:
            top_axes.set_title(f"k = {k}, recommended", weight="bold")
        else:
            top_axes.set_title(f"k = {k}")
        draw_clusters(top_axes, projection, features.matrix[sample], labels, centers, names)
        if k == 1:
            bottom_axes.text(0.5, 0.5, "One cluster has no silhouette.", ha="center")
            bottom_axes.set_axis_off()
            continue
        widths = compute_widths(features, sample, labels)
        mean = to_floats(result.silhouette.average)[k - 1] if result.silhouette else widths.mean()
        draw_widths(bottom_axes, widths, labels, names, float(mean))
        bottom_axes.set_ylabel("cluster")
    return figure
