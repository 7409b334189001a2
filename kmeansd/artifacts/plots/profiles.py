"""A heatmap of each cluster's feature means relative to the overall means."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from kmeansd.artifacts.context import ArtifactContext
from kmeansd.artifacts.formatting import is_year, to_printable
from kmeansd.artifacts.plots.rendering import as_renderer
from kmeansd.artifacts.plots.style import BLACK, create_figure, format_cluster_label
from kmeansd.datasets.dates import format_days
from kmeansd.engine.core.fit_input import FitInput
from kmeansd.preprocessing.preprocessor import Preprocessor
from kmeansd.preprocessing.warning_counts import format_category

_MAX_COLUMNS, _MAX_CLUSTERS, _MAX_ANNOTATED_CLUSTERS = 14, 100, 30


@as_renderer
def plot_profiles(context: ArtifactContext[Any]) -> Figure:
    """Plot the z-scores of the cluster means in `context`, for the most distinctive features."""
    features, preprocessor = context.features, context.preprocessor
    fractions = np.array([profile.share for profile in context.partition.profiles])
    spherical = preprocessor.metric == "cosine"
    fit_input = FitInput(features.weighted_matrix, features.weights, spherical=spherical)
    labels = context.labels[: len(fit_input.matrix)]
    means = fit_input.compute_cluster_means(labels, context.centers)
    z = fit_input.compute_z_scores(means, features.observation_count)
    means = preprocessor.to_data_units(means)
    columns = np.sort(np.argsort(-(np.sqrt(fractions) @ z**2), kind="stable")[:_MAX_COLUMNS])
    z = z[:_MAX_CLUSTERS, columns]
    cluster_count, is_annotated = len(z), len(z) <= _MAX_ANNOTATED_CLUSTERS

    title = "Cluster means"
    if spherical:
        title += " of the rows at unit length"
    elif is_annotated and preprocessor.transforms:
        title += ", back-transformed"
    elif is_annotated:
        title += " in the data's units"
    if len(columns) < (feature_count := len(preprocessor.feature_names)):
        title += f", for the {len(columns)} most distinctive of {feature_count:,} columns"
    if cluster_count < len(fractions):
        title += f"\n(the first {cluster_count} clusters)"
    width = max(8.0, 4.6 + 0.62 * len(columns))
    height = max(4.0, 2.2 + cluster_count * (0.4 if is_annotated else 0.115))
    y_label = f"cluster (share of {'rows' if context.spec.weights is None else 'weight'})"
    figure, axes = create_figure(title, "column", y_label, (width, height))
    limit = float(np.clip(np.abs(z).max(), 1, 3))
    # A blue-white-red scale is legible with the common types of color blindness.
    edges: Any = {"edgecolors": "white", "lw": 0.5 if is_annotated else 0}
    mesh = axes.pcolormesh(z, cmap="RdBu_r", vmin=-limit, vmax=limit, **edges)
    extend = "both" if np.abs(z).max() > limit else "neither"
    colorbar = figure.colorbar(mesh, aspect=30, extend=extend)
    colorbar.set_label("standard deviations\nfrom the overall mean")
    y_ticks = [
        f"{format_cluster_label(name, len(fractions))} ({fraction:.1%})"
        for name, fraction in zip(context.cluster_names[:cluster_count], fractions, strict=False)
    ]
    axes.set_yticks(np.arange(cluster_count) + 0.5, y_ticks, size=10 if is_annotated else 6.5)
    x_ticks = [_format_feature_name(preprocessor, column) for column in columns]
    rotation: Any = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
    ticks_fit = max(map(len, x_ticks)) * len(columns) < 6 * width
    axes.set_xticks(np.arange(len(columns)) + 0.5, x_ticks, **({} if ticks_fit else rotation))
    axes.invert_yaxis()
    if is_annotated:
        for y, x in np.ndindex(z.shape):
            column = columns[x]
            mean = float(means[y, column])
            if context.is_datetime[column] and not spherical:
                # Two lines, because a cell is narrower than a date.
                text = format_days(mean, float(fractions @ means[:, column])).replace("-", "\n", 1)
            else:
                has_years = all(map(is_year, means[:cluster_count, column]))
                text = _format_mean(mean, preprocessor.is_one_hot[column], has_years)
            color = "white" if abs(z[y, x]) > 0.6 * limit else BLACK
            axes.text(x + 0.5, y + 0.5, text, ha="center", va="center", size=8.5, c=color)
    return figure


def _format_feature_name(preprocessor: Preprocessor, feature_index: int) -> str:
    column, category = preprocessor.feature_sources[feature_index]
    if not preprocessor.is_one_hot[feature_index]:
        return to_printable(column, 24)
    # Truncated separately, so that a long column name cannot hide the category.
    return f"{to_printable(column, 14)}={to_printable(format_category(category), 18)}"


def _format_mean(mean: float, is_fraction: bool, has_years: bool) -> str:
    if is_fraction:
        return f"{mean:.0%}"
    if has_years:
        return f"{mean:.0f}"
    if 100 <= abs(mean) < 1e6:
        return f"{mean:,.0f}"
    return f"{mean:.3g}" if abs(mean) >= 1 else f"{mean:.2g}"
