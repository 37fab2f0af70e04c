"""Memory that JAX on a CPU can use in place."""

import math

import numpy as np
from numpy.typing import DTypeLike

_BOUNDARY = 64  # bytes


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> np.ndarray:
    """Like `np.empty`, but on the boundary that XLA needs in order not to copy it."""
    count = math.prod(shape) * np.dtype(dtype).itemsize
    block = np.empty(count + _BOUNDARY, np.uint8)
    return block[-block.ctypes.data % _BOUNDARY :][:count].view(dtype).reshape(shape)
