"""Histograms of raw column values. Every row counts once, because prediction has no weights."""

from collections.abc import Iterator, Sequence

import numpy as np

from kmeansd.engine.runtime.array_types import Floats
from kmeansd.preprocessing.column_values import CategoricalColumn, ColumnValues
from kmeansd.schemas.monitoring import Histogram

_QUANTILE_COUNT = 10
# The outer edges lie this far beyond the extreme values, relatively: more than float32 rounding.
_RANGE_MARGIN = 1e-6
# Dates and counters pass their maximum every day, so the top bin adds this fraction of the range.
_GROWTH_MARGIN = 0.1
_MAX_FLOAT = float(np.finfo(np.float64).max)


def iter_columns(
    values: ColumnValues, columns: Sequence[str]
) -> Iterator[tuple[str, Floats | CategoricalColumn]]:
    """Yield each name in `columns` with its `values`. Numbers are sorted, with NaN last."""
    numbers = values.numbers.T.copy()
    numbers.sort(axis=1)
    numeric_columns = iter(numbers)
    for name in columns:
        categorical = values.categorical_columns.get(name)
        yield name, next(numeric_columns) if categorical is None else categorical


def build_histograms(values: ColumnValues, columns: Sequence[str]) -> dict[str, Histogram]:
    """Return the histogram of each of `columns` in `values`."""
    histograms = {}
    for name, column in iter_columns(values, columns):
        if isinstance(column, CategoricalColumn):
            counts, missing_count = count_categories(column)
            histograms[name] = Histogram.model_construct(
                categories=list(counts), counts=[*counts.values(), missing_count]
            )
        else:
            edges = _choose_edges(column[: column.searchsorted(np.nan)])
            histograms[name] = Histogram.model_construct(
                edges=edges, counts=count_numbers(column, edges)
            )
    return histograms


def count_categories(column: CategoricalColumn) -> tuple[dict[str, int], int]:
    """Return the nonzero row counts of `column` by sorted category, and its missing count."""
    counts = np.bincount(column.codes)
    by_category = {column.categories[code]: int(counts[code]) for code in np.flatnonzero(counts)}
    present = sorted((name, count) for name, count in by_category.items() if name is not None)
    return dict(present), by_category.get(None, 0)


def count_numbers(sorted_numbers: Floats, edges: Sequence[float]) -> list[int]:
    """Return the counts of `sorted_numbers` in the bins of `edges`, and then the count of NaN."""
    ends = sorted_numbers.searchsorted([*edges, np.inf, np.nan], side="right")
    ends[1:] = ends[1:] - ends[:-1]
    counts: list[int] = ends.tolist()
    return counts


def _choose_edges(sorted_numbers: Floats) -> list[float]:
    """Return edges near the deciles of `sorted_numbers`, and outside their range.

    An inner edge is midway between two distinct values, so rounding moves no value to another bin.
    """
    if not (count := len(sorted_numbers)):
        return []
    ranks = np.arange(1, _QUANTILE_COUNT) * count // _QUANTILE_COUNT
    starts = sorted_numbers.searchsorted(sorted_numbers[ranks], side="left")
    stops = sorted_numbers.searchsorted(sorted_numbers[ranks], side="right")
    # A run of equal values is cut at its nearer end, or at both ends if it fills a bin.
    fills_bin = (stops - starts) * _QUANTILE_COUNT >= count
    is_start_nearer = ranks - starts <= stops - ranks
    cuts = np.append(starts[is_start_nearer | fills_bin], stops[~is_start_nearer | fills_bin])
    cuts = cuts[(cuts > 0) & (cuts < count)]
    midpoints = sorted_numbers[cuts - 1] / 2 + sorted_numbers[cuts] / 2
    low, high = float(sorted_numbers[0]), float(sorted_numbers[-1])
    margin = _RANGE_MARGIN * (max(abs(low), abs(high)) or 1.0)
    upper_margin = max(margin, _GROWTH_MARGIN * (high - low))
    outer_edges = max(low - margin, -_MAX_FLOAT), min(high + upper_margin, _MAX_FLOAT)
    return sorted({*midpoints.tolist(), *outer_edges})
