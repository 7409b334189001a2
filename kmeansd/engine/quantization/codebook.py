"""Integer codebooks for image samples, and nearest-entry encoding."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kmeansd.engine.core.assignment import assign_rows, estimate_assignment_cost
from kmeansd.engine.core.partition import compute_squared_distances
from kmeansd.engine.core.points import make_points
from kmeansd.engine.runtime.array_types import Floats, Labels
from kmeansd.engine.runtime.thread_pool import ThreadPool

_MAX_EXACT_FLOAT32 = 2**24
_SAMPLES_PER_BLOCK = 2**20


class Encoding(NamedTuple):
    codebook: NDArray[Any]  # same dtype as the rows
    labels: Labels  # ties take the lowest
    squared_distances: Floats  # (n,) from each row to its entry


def encode_rows(rows: NDArray[Any], codebook: NDArray[Any], pool: ThreadPool) -> Encoding:
    """Assign `rows` to `codebook` entries. Both are unsigned integers, so distances are exact."""
    row_count, column_count = rows.shape
    max_squared = column_count * np.iinfo(rows.dtype).max ** 2
    dtype = np.float32 if max_squared <= _MAX_EXACT_FLOAT32 else np.float64
    centers, serial = codebook.astype(np.float64), pool.to_single_threaded()
    labels, squared = np.empty(row_count, np.int32), np.empty(row_count)

    def encode_range(part: tuple[int, int]) -> None:
        step = max(1, _SAMPLES_PER_BLOCK // column_count)
        for start in range(*part, step):
            block = slice(start, min(start + step, part[1]))
            points = make_points(rows[block].astype(dtype), tiled=False)
            labels[block] = assign_rows(points, centers, serial).targets
            squared[block] = compute_squared_distances(points.rows, labels[block], centers, serial)

    cost = estimate_assignment_cost(row_count, column_count, len(codebook))
    pool.map(encode_range, pool.split_range(row_count, cost))
    return Encoding(codebook, labels, squared)


def round_centers(rows: NDArray[Any], centers: Floats, pool: ThreadPool) -> Encoding:
    """Round `centers` to a codebook with no unused entry. `rows` are unique, and at least as many.

    Rounding can merge two centers. The unused entry is then set to the row with the largest error.
    """
    codebook = np.rint(centers).astype(rows.dtype)
    while True:
        encoding = encode_rows(rows, codebook, pool)
        unused = np.flatnonzero(np.bincount(encoding.labels, minlength=len(codebook)) == 0)
        if len(unused) == 0:
            return encoding
        farthest = np.argsort(-encoding.squared_distances, kind="stable")[: len(unused)]
        codebook[unused] = rows[farthest]
