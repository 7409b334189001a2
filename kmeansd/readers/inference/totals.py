"""Detection of rows of totals and averages, which would otherwise become their own cluster."""

import re
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kmeansd.errors import UnreadableDataError, quote
from kmeansd.readers.inference.cells import ParsedColumn
from kmeansd.readers.inference.header import SUMMARY_LABEL

_TOTAL_LABEL = re.compile(r"(?i)\W*(grand )?(totals?|sum|summe|gesamt|totale|totaal)\W*")
_MAX_LABEL_COLUMNS, _MAX_TESTED_COLUMNS = 3, 100
# A larger table is not a report, so only its ends are searched.
_MAX_REPORT_ROWS, _END_ROWS = 20_000, 5
# Without a label, a column needs this many nonzero addends to rule out a coincidence.
_MIN_ADDENDS = 8
# The addends are often rounded after the total was computed.
_ROUNDING_TOLERANCE = 1e-2


def find_summary_rows(columns: list[ParsedColumn], is_requested: bool) -> list[int]:
    """Return the indices of the rows of `columns` that summarize the others.

    A label suffices if `is_requested`. Otherwise the values must confirm it.
    """
    labels = _find_labels(columns)
    numeric = (c.numbers for c in columns if c.type == "number" and c.numbers is not None)
    numbers = list(islice(numeric, _MAX_TESTED_COLUMNS))
    if labels and is_requested:
        return sorted(labels)
    if not numbers or len(numbers[0]) <= len(labels) + 1:
        return []
    with np.errstate(over="ignore", invalid="ignore"):
        if not labels:
            return [len(numbers[0]) - 1] if _has_unlabeled_totals(numbers) else []
        # A label that is this frequent is a category.
        if len(labels) > max(_END_ROWS, len(numbers[0]) // 3):
            return []
        return _confirm_labels(np.column_stack(numbers).astype(np.float64), labels)


def _find_labels(columns: list[ParsedColumn]) -> dict[int, str]:
    """Return the labels such as "Total" in the first non-numeric `columns`, by row index."""
    labels = {}
    texts = (c.raw_text for c in columns if c.type != "number" or c.first_invalid)
    for text in islice((text for text in texts if text is not None), _MAX_LABEL_COLUMNS):
        size = len(text) if len(text) <= _MAX_REPORT_ROWS else _END_ROWS
        for start in {0, len(text) - size}:
            part = text.slice(start, size)
            for index in np.flatnonzero(part.str.contains(SUMMARY_LABEL).fill_null(False)).tolist():
                labels[start + index] = part[index]
    return labels


def _confirm_labels(matrix: NDArray[np.float64], labels: dict[int, str]) -> list[int]:
    rows, confirmed = sorted(labels), []
    others = np.delete(matrix, rows, axis=0)
    for previous, row in zip([-1, *rows], rows, strict=False):
        # A subtotal covers the rows since the previous summary.
        if any(
            _is_summary(matrix[row], group, labels[row])
            for group in (others, matrix[previous + 1 : row])
        ):
            confirmed.append(row)
        elif _TOTAL_LABEL.fullmatch(labels[row]) and _exceeds_all(matrix[row], others):
            raise UnreadableDataError(
                f"Row {row + 1} is labeled {quote(labels[row])} and exceeds all others, but is not "
                "their sum. Set skip_totals=true to skip it, or skip_totals=false to keep it."
            )
    return confirmed


def _is_summary(values: NDArray[np.float64], group: NDArray[np.float64], label: str) -> bool:
    is_testable = (
        np.isfinite(values) & (values != 0) & (np.count_nonzero(np.nan_to_num(group), axis=0) > 1)
    )
    values, group = values[is_testable], group[:, is_testable]
    if not len(values):
        return False
    is_sum = np.isclose(values, np.nansum(group, axis=0), rtol=_ROUNDING_TOLERANCE, atol=0)
    if "total" in label.lower() or _TOTAL_LABEL.fullmatch(label):
        # Such a row has averages or rates in some columns. "Total Energies" must match in most.
        return bool(
            is_sum.any() if _TOTAL_LABEL.fullmatch(label) else 2 * is_sum.sum() >= len(values)
        )
    center = (np.nanmedian if "median" in label.lower() else np.nanmean)(group, axis=0)
    rounding = np.where(values % 1 == 0, 0.5, 0.05)
    is_center = np.abs(values - center) <= np.maximum(
        rounding, _ROUNDING_TOLERANCE * np.abs(center)
    )
    return bool(2 * (is_sum | is_center).sum() > len(values))


def _exceeds_all(values: NDArray[np.float64], others: NDArray[np.float64]) -> bool:
    return bool(np.isfinite(values).any() and not (others >= values).any())


def _has_unlabeled_totals(columns: list[NDArray[Any]]) -> bool:
    match_count = 0
    for numbers in columns:
        addends, last = numbers[:-1], numbers[-1]
        if np.isfinite(last):
            if not np.isclose(last, np.nansum(addends, dtype=np.float64), rtol=1e-9, atol=0):
                return False
            match_count += int(last != 0 and np.count_nonzero(addends) >= _MIN_ADDENDS)
    return match_count > 1
