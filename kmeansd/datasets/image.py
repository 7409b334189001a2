"""A stored image: a description and one binary part.

`pixels` contains the oriented image, top row first and channels last, in little-endian samples of
the description's depth.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kmeansd.datasets.buffers import PartReader
from kmeansd.schemas.datasets import Depth, ImageDescription

# (height, width, channels). Grayscale or RGB, and then alpha if the count is even. The samples are
# uint8, or uint16 in grayscale without alpha.
Pixels = NDArray[Any]

PIXELS_PART = "pixels"


def get_sample_dtype(depth: int) -> np.dtype[Any]:
    """Return the little-endian unsigned dtype of `depth` bits."""
    return np.dtype(f"<u{depth // 8}")


def get_bit_depth(samples: NDArray[Any]) -> Depth:
    """Return the bits per element of `samples`."""
    return 8 if samples.itemsize == 1 else 16


def has_alpha(pixels: Pixels) -> bool:
    """Return whether the last channel of `pixels` is alpha."""
    return bool(pixels.shape[2] % 2 == 0)


@dataclass(frozen=True)
class ImageSource:
    id: str
    description: ImageDescription
    read: PartReader

    def read_pixels(self) -> Pixels:
        """Return the image as a new writable array."""
        image, content = self.description, bytearray()
        for chunk in self.read(PIXELS_PART):
            content += chunk
        samples = np.frombuffer(content, get_sample_dtype(image.depth))
        return samples.reshape(image.height, image.width, image.channels)
