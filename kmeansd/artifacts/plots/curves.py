"""The plots of `choose_k` statistics against k."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from kmeansd.artifacts.context import ArtifactContext, to_floats
from kmeansd.artifacts.plots.rendering import as_renderer
from kmeansd.artifacts.plots.style import BLACK, BLUE, LIGHT_GRAY, ORANGE, RED, create_figure
from kmeansd.schemas.kinds.choose_k import (
    ChooseKResult,
    ChooseKSpec,
    GapOptions,
    PredictionStrengthOptions,
)
from kmeansd.schemas.partitions import REASONABLE_SILHOUETTE, WEAK_SILHOUETTE

_MAX_REFERENCES = 200


@as_renderer
def plot_elbow(context: ArtifactContext[ChooseKResult]) -> Figure:
    """Plot the dispersion in `context`, with the gap statistic's references if there are any."""
    result, gap = context.result, context.result.gap
    if gap is None:
        figure, axes = _create_axes(result, "Elbow: the within-cluster sum of squares", "within_ss")
        _draw_curve(axes, result.ks, result.within_ss, "the data")
    else:
        figure, axes = _create_axes(result, "Elbow: the data and unclustered references", "log W")
        references = to_floats(gap.reference_log_w[:_MAX_REFERENCES])
        lines = [np.column_stack([result.ks, curve]) for curve in references]
        axes.add_collection(LineCollection(lines, colors=LIGHT_GRAY, lw=0.6, label="references"))
        expected = to_floats(gap.expected_log_w)
        axes.plot(result.ks, expected, color=ORANGE, ls="--", lw=2, label="reference mean")
        _draw_curve(axes, result.ks, gap.log_w, "the data")
    return _add_grid_and_legend(figure, axes)


@as_renderer
def plot_gap(context: ArtifactContext[ChooseKResult]) -> Figure:
    """Plot the gap statistic in `context`."""
    spec, gap = context.spec, context.result.gap
    assert gap
    assert isinstance(spec, ChooseKSpec)
    assert isinstance(spec.gap, GapOptions)
    figure, axes = _create_axes(context.result, "Gap statistic", "gap")
    _draw_curve(axes, context.result.ks, gap.gap, "gap ± 1 standard error", gap.standard_error)
    _mark_k(axes, gap.k, gap.gap, f"{spec.gap.rule}: k = {gap.k}")
    return _add_grid_and_legend(figure, axes)


@as_renderer
def plot_silhouette_by_k(context: ArtifactContext[ChooseKResult]) -> Figure:
    """Plot the average silhouette widths in `context`."""
    silhouette = context.result.silhouette
    assert silhouette
    figure, axes = _create_axes(context.result, "Average silhouette", "average width")
    _draw_curve(axes, context.result.ks, silhouette.average, "average width")
    if silhouette.k:
        _mark_k(axes, silhouette.k, silhouette.average, f"maximum: k = {silhouette.k}")
    _draw_threshold(axes, REASONABLE_SILHOUETTE, f"reasonable above {REASONABLE_SILHOUETTE}")
    _draw_threshold(axes, WEAK_SILHOUETTE, f"no real structure below {WEAK_SILHOUETTE}")
    axes.set_ylim(min(0, axes.get_ylim()[0]), 1)
    return _add_grid_and_legend(figure, axes)


@as_renderer
def plot_prediction_strength(context: ArtifactContext[ChooseKResult]) -> Figure:
    """Plot the prediction strength in `context`."""
    spec, ks, strength = context.spec, context.result.ks, context.result.prediction_strength
    assert strength
    assert isinstance(spec, ChooseKSpec)
    options = spec.prediction_strength
    assert isinstance(options, PredictionStrengthOptions)
    figure, axes = _create_axes(context.result, "Prediction strength", "prediction strength")
    _draw_curve(axes, ks, strength.mean, "mean ± 1 deviation", strength.standard_deviation)
    _mark_k(axes, strength.k, strength.mean, f"largest above the cutoff: k = {strength.k}")
    _draw_threshold(axes, options.cutoff, f"cutoff {options.cutoff:g}")
    axes.set_ylim(0, 1.08)
    return _add_grid_and_legend(figure, axes)


def _create_axes(result: ChooseKResult, title: str, y_label: str) -> tuple[Figure, Axes]:
    figure, axes = create_figure(title, "number of clusters, k", y_label, (8, 5))
    k = result.recommended.k
    axes.axvline(k, color=BLACK, ls=":", lw=1.2, label=f"recommended: k = {k}")
    axes.set_xlim(0.5, result.ks[-1] + 0.5)
    axes.xaxis.set_major_locator(MaxNLocator(20, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    return figure, axes


def _draw_curve(axes: Axes, ks: Any, curve: Any, label: str, errors: Any = None) -> None:
    size = 5 if len(ks) <= 40 else 2
    error_bars = None if errors is None else np.nan_to_num(to_floats(errors))
    options: Any = {"marker": "o", "ms": size, "capsize": size * 0.6, "elinewidth": 1}
    axes.errorbar(ks, to_floats(curve), error_bars, color=BLUE, label=label, **options)


def _mark_k(axes: Axes, k: int, curve: Any, label: str) -> None:
    axes.plot(k, to_floats(curve)[k - 1], "o", ms=15, mfc="none", mec=RED, mew=2, label=label)


def _draw_threshold(axes: Axes, y: float, label: str) -> None:
    axes.axhline(y, color=ORANGE, ls="--", lw=1.2, zorder=1)
    options: Any = {"transform": axes.get_yaxis_transform(), "ha": "right", "va": "bottom"}
    axes.text(0.995, y + 0.008, label, size=9, c=BLACK, **options)


def _add_grid_and_legend(figure: Figure, axes: Axes) -> Figure:
    axes.grid(axis="y", color="#EEEEEE")
    figure.legend(loc="outside lower center", ncols=4, labelspacing=1)
    return figure
