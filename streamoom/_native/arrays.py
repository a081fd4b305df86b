"""Arrays that kernels fill and Python enlarges."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

CACHE_LINE = 64
_HUGE_PAGE = 2**21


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


def next_size(needed: int, limit: int, factor: int) -> int:
    """Sizes divide the limit, so that the last copy is small beside it."""
    while limit // factor >= needed:
        limit //= factor
    return limit


def reserved_size(needed: int, limit: int, row_bytes: int) -> int:
    """Large arrays that fill from the front leap ahead, since unwritten pages cost nothing."""
    return next_size(needed, limit, 2 if needed * row_bytes < _HUGE_PAGE // 4 else 16)


def reserved(array: NDArray[Any], needed: int, limit: int) -> NDArray[Any]:
    """The same vector, with room for at least `needed` of at most `limit` elements."""
    if needed <= len(array):
        return array
    return enlarged(array, reserved_size(needed, limit, array.itemsize))


def unwritten_bytes(array: NDArray[Any], used: int) -> int:
    """How much of a reserved array is only addresses so far, and no memory."""
    return max(array[used:].nbytes - _HUGE_PAGE, 0)


def nbytes(state: tuple[Any, ...]) -> int:
    """The size of all the arrays in a tuple of arrays and further tuples."""
    return sum(nbytes(part) if isinstance(part, tuple) else part.nbytes for part in state)
