"""Nearest-center labels for prediction, identical in every process and for every batch size.

A fast method labels the rows with an unambiguous nearest center. Near ties are resolved by one
direct formula, whose rounding is the same for a single row as in any batch.
"""

import numpy as np

from kmeansd.engine.core.assignment import assign_rows
from kmeansd.engine.core.points import make_points
from kmeansd.engine.runtime.array_types import Floats, Indices, Labels
from kmeansd.engine.runtime.thread_pool import ThreadPool

# Much larger than the float64 rounding error.
_TIE_TOLERANCE = 1e-9
_BLOCK_SIZE = 2**16


def find_nearest_centers(rows: Floats, centers: Floats, pool: ThreadPool) -> tuple[Labels, Floats]:
    """Return the nearest of `centers` (lowest on ties) for each of `rows`, and its distance."""
    state = assign_rows(make_points(rows, tiled=False), centers, pool)
    tied = np.flatnonzero(state.lower_bounds <= state.upper_bounds * (1 + _TIE_TOLERANCE))
    _label_directly(rows, tied, centers, state.targets, pool)
    return state.targets, state.upper_bounds


def find_nearest_centers_numpy(rows: Floats, centers: Floats) -> tuple[Labels, Floats]:
    """Match `find_nearest_centers` on `rows` and `centers`, without loading any kernel."""
    labels, tied = np.empty(len(rows), np.int32), np.arange(len(rows))
    if len(rows) * centers.size > _BLOCK_SIZE:
        tied = _label_by_products(rows, centers, labels)
    _label_directly(rows, tied, centers, labels, ThreadPool())
    return labels, np.sqrt(np.square(rows - centers[labels]).sum(axis=1))


def _label_directly(
    rows: Floats, indices: Indices, centers: Floats, labels: Labels, pool: ThreadPool
) -> None:
    step = 1 + _BLOCK_SIZE // centers.size
    for start in range(0, len(indices), step):
        pool.check_canceled()
        block = indices[start : start + step]
        labels[block] = np.square(rows[block, None] - centers).sum(axis=2).argmin(axis=1)


def _label_by_products(rows: Floats, centers: Floats, labels: Labels) -> Indices:
    """Write `labels` by matrix products. Return the rows that cancellation leaves ambiguous."""
    origin, step = centers.mean(axis=0), 1 + 16 * _BLOCK_SIZE // len(centers)
    centers, tied = centers - origin, np.empty(len(rows), bool)
    squared_norms = np.square(centers).sum(axis=1)
    for start in range(0, len(rows), step):
        block, row_slice = rows[start : start + step] - origin, slice(start, start + step)
        scores = squared_norms - 2 * block @ centers.T
        labels[row_slice] = scores.argmin(axis=1)
        tolerance = _TIE_TOLERANCE * (np.square(block).sum(axis=1) + squared_norms.max())
        tied[row_slice] = (scores <= (scores.min(axis=1) + tolerance)[:, None]).sum(axis=1) != 1
    return np.flatnonzero(tied)
