"""Arrays that kernels fill and Python enlarges."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

CACHE_LINE = 64


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Zeros that begin on a cache line, so that no row of 64 bytes straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.__array_interface__["data"][0] % CACHE_LINE)


def enlarged(array: NDArray[Any], rows: int) -> NDArray[Any]:
    """A copy with zeros after it. Their pages cost no time or memory until they are written."""
    larger = aligned_zeros((rows, *array.shape[1:]), array.dtype)
    # As bytes: numpy copies records field by field.
    larger[: len(array)].view(np.uint8)[...] = array.view(np.uint8)
    return larger


def nbytes(state: tuple[Any, ...]) -> int:
    """The size of all the arrays in a tuple of arrays and further tuples."""
    return sum(nbytes(part) if isinstance(part, tuple) else part.nbytes for part in state)
