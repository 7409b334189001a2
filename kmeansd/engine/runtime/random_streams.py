"""Random numbers for kernels: SplitMix64 (Steele, Lea and Flood, 2014).

Each restart has its own stream, derived from the seed and its index, so no draw depends on the
thread or worker. Creating a NumPy generator takes longer than a very small fit.
"""

import numpy as np
from numpy.typing import NDArray

from kmeansd.engine.runtime.jit import inline, kernel

RandomStream = NDArray[np.uint64]

# Stream indices. Restarts use 0 and above; every other use of a seed has a negative index.
INITIAL_CENTERS, SAMPLE, SILHOUETTE, SELECTION_SAMPLE, K_PATH = range(-1, -6, -1)
# Base indices: repetition i uses the stream at base + i.
REFERENCES, SPLITS, RESAMPLES = (-(family << 32) for family in (1, 2, 3))


@inline
def _draw_bits(stream: RandomStream) -> np.uint64:
    stream[0] += np.uint64(0x9E3779B97F4A7C15)
    bits: np.uint64 = stream[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel
def open_stream(seed: int, index: int) -> RandomStream:
    """Return the (1,) uint64 state of stream `index` of `seed`."""
    stream = np.empty(1, np.uint64)
    stream[0] = np.uint64(seed)
    stream[0] = _draw_bits(stream) + np.uint64(index)
    stream[0] = _draw_bits(stream)
    return stream


@inline
def draw_uniform(stream: RandomStream) -> float:
    """Advance `stream` and return a uniform value in [0, 1)."""
    return float(_draw_bits(stream) >> np.uint64(11)) * 2.0**-53


def create_numpy_generator(seed: int, index: int) -> np.random.Generator:
    """Return a NumPy generator seeded from stream `index` of `seed`, for use outside kernels."""
    return np.random.default_rng(int(open_stream(seed, index)[0]))
