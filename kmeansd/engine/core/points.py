"""Weighted rows in the memory layout that the kernels use.

A tile holds one row per SIMD lane, transposed to (columns, lanes). With rows in the lanes, a
distance needs no horizontal sum, for any number of columns.
"""

from typing import Any, NamedTuple

import numpy as np

from kmeansd.engine.core.spherical import NO_SPHERE
from kmeansd.engine.runtime.array_types import Floats, Indices, Reals
from kmeansd.engine.runtime.jit import inline, kernel
from kmeansd.engine.runtime.simd import count_lanes, get_lane_count

_CACHE_LINE_BYTES = 64


class Points(NamedTuple):
    rows: Reals  # (n, columns), finite
    weights: Reals  # positive, zero-padded to a whole number of tiles
    tiles: Reals  # (tiles, columns, lanes); if empty, kernels gather tiles on demand
    sphere: Floats  # constrains the rows and centers; see `spherical.py`


def make_points(
    rows: Reals, weights: Reals | None = None, *, tiled: bool, sphere: Floats = NO_SPHERE
) -> Points:
    """Wrap `rows`, `weights` (default 1) and `sphere`, and build tiles if `tiled`.

    Tiles double the memory and speed up repeated passes. Initialization requires them.
    """
    lane_count = get_lane_count(rows.dtype)
    tile_count = -(-len(rows) // lane_count)
    padded = np.zeros(tile_count * lane_count, rows.dtype)
    padded[: len(rows)] = 1 if weights is None else weights
    return Points(rows, padded, build_tiles(rows, tile_count if tiled else 0), sphere)


def with_tiles(points: Points) -> Points:
    """Return `points` with its tiles built."""
    tile_count = len(points.weights) // points.tiles.shape[2]
    return points._replace(tiles=build_tiles(points.rows, tile_count))


@kernel
def allocate_tiles(rows: Reals, count: int) -> Reals:
    """Allocate `count` tiles for `rows`, aligned so that no vector crosses a cache line."""
    column_count, lane_count = rows.shape[1], count_lanes(rows)
    size = count * column_count * lane_count
    buffer: Any = np.empty(size + _CACHE_LINE_BYTES, rows.dtype)
    misalignment = np.int64(buffer.ctypes.data) % _CACHE_LINE_BYTES
    start = (_CACHE_LINE_BYTES - misalignment) // rows.itemsize
    tiles: Reals = buffer[start : start + size].reshape((count, column_count, lane_count))
    return tiles


@inline
def gather_rows(rows: Reals, indices: Indices, count: int, tiles: Reals, tile: int) -> None:
    """Write `rows[indices[:count]]` to `tiles[tile]`. Unused lanes repeat the last row."""
    for lane in range(0, count_lanes(rows), 4):
        a = np.uint64(indices[min(lane, count - 1)])
        b = np.uint64(indices[min(lane + 1, count - 1)])
        c = np.uint64(indices[min(lane + 2, count - 1)])
        d = np.uint64(indices[min(lane + 3, count - 1)])
        for column in range(rows.shape[1]):
            values = rows[a, column], rows[b, column], rows[c, column], rows[d, column]
            for offset in range(4):
                tiles[np.uint64(tile), column, lane + offset] = values[offset]


@inline
def get_tile_rows(rows: Reals, tile: int) -> range:
    """Return the indices of the `rows` in `tile`."""
    return range(tile * count_lanes(rows), min((tile + 1) * count_lanes(rows), len(rows)))


@kernel
def build_tiles(rows: Reals, count: int) -> Reals:
    """Return the first `count` tiles of `rows`: (count, columns, lanes), in the same dtype."""
    tiles = allocate_tiles(rows, count)
    indices = np.empty(count_lanes(rows), np.int64)
    for tile in range(count):
        for lane, row in enumerate(get_tile_rows(rows, tile)):
            indices[lane] = row
        gather_rows(rows, indices, len(get_tile_rows(rows, tile)), tiles, tile)
    return tiles
