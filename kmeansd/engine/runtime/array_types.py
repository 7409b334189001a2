"""Type aliases for kernel arguments. All arrays are C-contiguous."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
# float32 or float64: a kernel is compiled for both, and one call never mixes them.
Reals = NDArray[Any]
Labels = NDArray[np.int32]
Indices = NDArray[np.int64]
