"""Drift of new rows from a model's training rows: its size (PSI), and its significance.

The PSI has no usable null distribution when bins have few rows. Significance therefore comes from
two-sample tests of each bin and each cumulative bin, with one Bonferroni correction over all
columns. That bounds the false alarm rate for any row count, column count and correlation.
Lost categories are a second, much smaller family of tests, so that few rows suffice to show one.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kmeansd.analyses.monitoring.histograms import count_categories, count_numbers, iter_columns
from kmeansd.engine.runtime.array_types import Floats
from kmeansd.errors import quote
from kmeansd.preprocessing.column_values import CategoricalColumn, ColumnValues
from kmeansd.schemas.common import JobWarning
from kmeansd.schemas.models import TableModel
from kmeansd.schemas.monitoring import ColumnDrift, Drift, Histogram

# For each of the two families of tests.
_WARNING_SIGNIFICANCE_LEVEL = 0.002
# The conventional floor of a bin's fraction, without which an empty bin gives an infinite PSI.
_MIN_FRACTION = 1e-4
# Categories with fewer rows than this, in both samples together, share one bin.
_MIN_CATEGORY_COUNT = 10
# A category that had this fraction of the training rows is reported if it has no rows.
_MIN_LOST_FRACTION = 0.01
_MAX_LISTED_COLUMNS = 10


class ColumnComparison(NamedTuple):
    name: str
    psi: float
    p_value: float  # corrected for all tests of all columns
    lost_categories: dict[str, float]  # the p-value of each, corrected for all categories


class _Bins(NamedTuple):
    counts: Floats  # (2, bins): the training rows, then the new rows
    tested_counts: Floats  # (2, tests): `counts`, then the cumulative counts of numeric bins
    lost_categories: dict[str, float]  # the uncorrected p-value of each


def compare_columns(model: TableModel, values: ColumnValues) -> list[ColumnComparison]:
    """Compare each column of `values` with its histogram in `model`; empty if that has none."""
    if model.statistics is None:
        return []
    histograms = model.statistics.histograms
    columns = [
        _bin_categories(histograms[name], column)
        if isinstance(column, CategoricalColumn)
        else _bin_numbers(histograms[name], column)
        for name, column in iter_columns(values, model.columns)
    ]
    test_counts = [bins.tested_counts.shape[1] for bins in columns]
    totals = np.column_stack([bins.counts.sum(axis=1) for bins in columns])
    all_z_scores = _compute_z_scores(
        np.hstack([bins.tested_counts for bins in columns]), totals.repeat(test_counts, axis=1)
    )
    column_z_scores = np.maximum.reduceat(all_z_scores, np.cumsum([0, *test_counts[:-1]]))
    category_count = sum(len(histogram.categories or ()) for histogram in histograms.values())
    comparisons = []
    for name, bins, z_score in zip(model.columns, columns, column_z_scores, strict=True):
        lost = {key: p_value * category_count for key, p_value in bins.lost_categories.items()}
        p_value = min(1.0, len(all_z_scores) * math.erfc(z_score / math.sqrt(2)), *lost.values())
        comparisons.append(ColumnComparison(name, _compute_psi(bins.counts), p_value, lost))
    return comparisons


def build_drift(
    comparisons: Sequence[ColumnComparison], model: TableModel, labeled_count: int
) -> Drift | None:
    """Return the drift of `labeled_count` rows from `model`, or None without `comparisons`."""
    if not comparisons:
        return None
    columns = [
        ColumnDrift(name=name, psi=psi, significant=p_value < _WARNING_SIGNIFICANCE_LEVEL)
        for name, psi, p_value, _ in comparisons
    ]
    max_psi, ratio = max(column.psi for column in columns), labeled_count / sum(model.sizes)
    return Drift(max_psi=max_psi, columns=columns, row_count_ratio=ratio)


def build_drift_warnings(comparisons: Sequence[ColumnComparison]) -> list[JobWarning]:
    """Return the warning `data_drift` if any of `comparisons` is significant."""
    drifted = [column for column in comparisons if column.p_value < _WARNING_SIGNIFICANCE_LEVEL]
    if not drifted:
        return []
    detail = (
        "The rows differ from the model's training rows by more than chance explains, in "
        f"{format_drifted_columns(drifted)}. A PSI above 0.25 is a large change: check the "
        "column's unit and source."
    )
    return [JobWarning(code="data_drift", detail=detail)]


def format_drifted_columns(comparisons: Sequence[ColumnComparison]) -> str:
    """List the names and PSI of `comparisons`, largest first."""
    ranked = sorted(comparisons, key=lambda column: -column.psi)[:_MAX_LISTED_COLUMNS]
    text = ", ".join(f"{quote(column.name)} (PSI {column.psi:.3g})" for column in ranked)
    omitted_count = len(comparisons) - len(ranked)
    return f"{text} and {omitted_count:,} more" if omitted_count else text


def _bin_numbers(histogram: Histogram, sorted_numbers: Floats) -> _Bins:
    new_counts = count_numbers(sorted_numbers, histogram.edges or [])
    counts = np.array([histogram.counts, new_counts], np.float64)
    # A shift changes the cumulative counts much more than any one bin. The slice omits those
    # that nearly repeat the test of an outer bin or of the missing values.
    return _Bins(counts, np.hstack([counts, counts.cumsum(axis=1)[:, 2:-4]]), {})


def _bin_categories(histogram: Histogram, column: CategoricalColumn) -> _Bins:
    old = dict(zip(histogram.categories or [], histogram.counts, strict=False))
    new, missing_count = count_categories(column)
    pairs = {name: (old.get(name, 0), new.get(name, 0)) for name in old | new}
    # Pooling by the combined count treats both samples alike, which keeps the tests valid.
    frequent = {name: pair for name, pair in pairs.items() if sum(pair) >= _MIN_CATEGORY_COUNT}
    rare = np.array([(0, 0), *(pair for name, pair in pairs.items() if name not in frequent)])
    missing = histogram.counts[-1], missing_count
    counts = np.array([*frequent.values(), rare.sum(axis=0), missing], np.float64).T
    old_total, new_total = counts.sum(axis=1).tolist()
    # This bounds the probability that all the rows of a category are in the training sample.
    lost_categories = {
        name: (old_total / (old_total + new_total)) ** old_count
        for name, (old_count, new_count) in frequent.items()
        if new_count == 0 and old_count >= _MIN_LOST_FRACTION * old_total
    }
    return _Bins(counts, counts, lost_categories)


def _compute_psi(counts: Floats) -> float:
    old, new = (counts / counts.sum(axis=1, keepdims=True)).clip(_MIN_FRACTION)
    return float((new - old) @ np.log(new / old))


def _compute_z_scores(counts: Floats, totals: Floats) -> Floats:
    """Test, for each column of `counts` out of `totals`, whether its two fractions are equal.

    The root of the G statistic with Yates's correction follows Fisher's exact test far into the
    tail, where Pearson's statistic is much too large for small counts.
    """
    observed = np.stack([counts, totals - counts])
    expected = observed.sum(axis=1, keepdims=True) * totals / totals.sum(axis=0)
    corrected = observed - (observed - expected).clip(-0.5, 0.5)
    ratios = np.divide(corrected, expected, out=np.ones_like(expected), where=corrected > 0)
    z_scores: Floats = np.sqrt((2 * corrected * np.log(ratios)).sum(axis=(0, 1)).clip(0))
    return z_scores
