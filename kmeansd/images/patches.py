"""Patch extraction, and image reconstruction from a codebook."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kmeansd.datasets.image import Pixels

_PIXELS_PER_SLICE = 2**20


class QuantizedImage(NamedTuple):
    """A codebook and its codes. Patches at the right and bottom may extend past the image."""

    height: int
    width: int
    codebook: NDArray[Any]  # (k, patch height, patch width, channels) samples
    codes: NDArray[Any]  # (grid rows, grid columns) indices into `codebook`

    def to_pixels(self, check_canceled: Callable[[], None] = lambda: None) -> Pixels:
        """Decode the image, calling `check_canceled` before each slice of rows."""
        k, patch_height, _, channels = self.codebook.shape
        patch_rows = self.codebook.reshape(k * patch_height, -1)
        pixels = np.empty((self.height, self.width, channels), self.codebook.dtype)
        for row_slice in split_row_slices(pixels):
            check_canceled()
            grid_rows, offsets = np.divmod(np.arange(row_slice.start, row_slice.stop), patch_height)
            indices = self.codes[grid_rows] * np.intp(patch_height) + offsets[:, None]
            decoded = patch_rows.take(indices, axis=0)
            pixels[row_slice] = decoded.reshape(len(grid_rows), -1, channels)[:, : self.width]
        return pixels


def split_row_slices(pixels: Pixels) -> list[slice]:
    """Split the rows of `pixels` into slices that bound the size of temporary arrays."""
    height, step = len(pixels), max(1, _PIXELS_PER_SLICE // pixels.shape[1])
    return [slice(start, min(start + step, height)) for start in range(0, height, step)]


def get_grid_shape(height: int, width: int, patch: Sequence[int]) -> tuple[int, int]:
    """Return the (rows, columns) of patches of shape `patch` that cover `height` x `width`."""
    return -(-height // patch[0]), -(-width // patch[1])


def extract_patches(pixels: Pixels, patch: Sequence[int]) -> NDArray[Any]:
    """Return `pixels` as one flattened `patch` per row, in row-major order, with edge padding."""
    height, width, _ = pixels.shape
    patch_height, patch_width = patch
    row_count, column_count = get_grid_shape(height, width, patch)
    if height % patch_height or width % patch_width:
        padding = (0, -height % patch_height), (0, -width % patch_width), (0, 0)
        pixels = np.pad(pixels, padding, "edge")
    by_patch = pixels.reshape(row_count, patch_height, column_count, -1).swapaxes(1, 2)
    return np.ascontiguousarray(by_patch).reshape(row_count * column_count, -1)
