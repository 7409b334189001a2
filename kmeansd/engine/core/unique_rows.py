"""Hash-based deduplication of integer rows (image colors or patches), and unique row counts."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kmeansd.engine.runtime.array_types import Floats, Labels
from kmeansd.engine.runtime.jit import in_place_kernel, inline, kernel
from kmeansd.engine.runtime.thread_pool import ThreadPool

_Bytes = NDArray[np.uint8]
_ROWS_PER_CALL = 2**20


class UniqueRows(NamedTuple):
    rows: NDArray[Any]  # unique, in order of first occurrence
    counts: Floats
    inverse: Labels  # for each input row, its index in `rows`


def find_unique_rows(rows: NDArray[Any], pool: ThreadPool) -> UniqueRows:
    """Return the unique rows of the unsigned integer matrix `rows`, with their counts."""
    row_bytes = np.require(rows, requirements=["C", "W"]).view(np.uint8)
    key_count = 256 ** min(row_bytes.shape[1], 8)
    # The operating system commits only the pages of these arrays that are written.
    slots = np.zeros(min(key_count, 2 << len(row_bytes).bit_length()), np.int32)
    unique, counts = np.empty_like(row_bytes), np.zeros(len(row_bytes))
    inverse, count = np.empty(len(row_bytes), np.int32), 0
    for start in range(0, len(row_bytes), _ROWS_PER_CALL):
        pool.check_canceled()
        block = slice(start, start + _ROWS_PER_CALL)
        result = UniqueRows(unique, counts, inverse[block])
        count = _insert_rows(row_bytes[block], slots, len(slots) == key_count, result, count)
    return UniqueRows(unique[:count].view(rows.dtype), counts[:count], inverse)


@in_place_kernel
def _insert_rows(
    rows: _Bytes, slots: Labels, is_direct: bool, result: UniqueRows, count: int
) -> int:
    """Insert uint8 `rows` into `result`, which has `count` unique rows. Return the new count.

    `slots` is a hash table of row index + 1, whose length is a power of two. If `is_direct`, it has
    a slot for every possible row, so similar colors share cache lines.
    """
    mask = np.uint64(len(slots) - 1)
    for row in range(len(rows)):
        slot = np.uint64(0)
        for column in range(rows.shape[1]):
            slot = slot * np.uint64(256 if is_direct else 0x01000193) + rows[row, column]
        if not is_direct:
            slot = (slot * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)) & mask
            while slots[slot] and _has_different_bytes(rows, row, result.rows, slots[slot] - 1):
                slot = (slot + np.uint64(1)) & mask
        if not slots[slot]:
            for column in range(rows.shape[1]):
                result.rows[count, column] = rows[row, column]
            count += 1
            slots[slot] = count
        result.inverse[row] = slots[slot] - 1
        result.counts[np.uint64(slots[slot] - 1)] += 1
    return count


@inline
def _has_different_bytes(left: _Bytes, i: int, right: _Bytes, j: int) -> bool:
    bits = 0
    for column in range(left.shape[1]):
        bits |= left[np.uint64(i), column] ^ right[np.uint64(j), column]
    return bits != 0


@kernel
def count_unique_rows(matrix: Floats, limit: int) -> int:
    """Return the number of unique rows of the float64 `matrix`, counting up to `limit`."""
    bits = matrix.view(np.uint64)
    slots = np.full(4 * limit, -1)
    unique_count = 0
    for row in range(len(matrix)):
        digest = np.uint64(0)
        for column in range(matrix.shape[1]):
            # 0.0 and -0.0 are equal but have different bit patterns.
            digest += bits[row, column] if matrix[row, column] else np.uint64(0)
            digest = (digest ^ (digest >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
        slot = np.int64(digest >> np.uint64(32)) % len(slots)
        while slots[slot] >= 0 and not _is_same_row(matrix, row, slots[slot]):
            slot = (slot + 1) % len(slots)
        if slots[slot] < 0:
            slots[slot] = row
            unique_count += 1
            if unique_count == limit:
                break
    return unique_count


@inline
def _is_same_row(matrix: Floats, row: int, other: int) -> bool:
    mismatch_count = 0
    for column in range(matrix.shape[1]):
        mismatch_count += matrix[row, column] != matrix[other, column]
    return mismatch_count == 0
