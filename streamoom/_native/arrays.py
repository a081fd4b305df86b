"""Arrays that kernels fill and Python resizes."""

import math
import mmap
import sys
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

CACHE_LINE = 64
_HUGE_PAGE = 2**21
_SLOW_TO_COPY = 2**22  # bytes


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Zeros that begin on a cache line, so that no row of 64 bytes straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.__array_interface__["data"][0] % CACHE_LINE)


def enlarged(array: NDArray[Any], rows: int) -> NDArray[Any]:
    """A copy with zeros after it. Their pages cost no time or memory until they are written."""
    return _copied(array, aligned_zeros((rows, *array.shape[1:]), array.dtype))


def resized(array: NDArray[Any], rows: int, most_rows: int) -> NDArray[Any]:
    """The array cut short or padded with zeros. The one that was passed must not be used again.

    On Linux a large array gets addresses for `most_rows`, and is then resized without a copy.
    """
    shape = (rows, *array.shape[1:])
    row_bytes = math.prod(shape[1:]) * array.itemsize
    size = rows * row_bytes
    pages: Any = array.base
    if sys.platform == "linux":
        if isinstance(pages, mmap.mmap) and size <= len(pages):
            released = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
            np.frombuffer(pages, np.uint8)[size:released] = 0
            if released < array.nbytes:
                pages.madvise(mmap.MADV_DONTNEED, released)
            return np.ndarray(shape, array.dtype, pages)
        if size >= _SLOW_TO_COPY:
            pages = mmap.mmap(-1, max(most_rows, rows) * row_bytes, mmap.MAP_PRIVATE)
            with suppress(OSError):  # not every kernel has huge pages
                pages.madvise(mmap.MADV_HUGEPAGE)
            return _copied(array[:rows], np.ndarray(shape, array.dtype, pages))
    return enlarged(array[:rows], rows)


def _copied(array: NDArray[Any], larger: NDArray[Any]) -> NDArray[Any]:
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
    """The same vector, with room for at least `needed` and at most `limit` elements."""
    if needed <= len(array) <= limit:
        return array
    # Limits move as memory is shared out anew, but seldom double.
    return resized(array, reserved_size(max(needed, 1), limit, array.itemsize), 2 * limit)


def unwritten_bytes(array: NDArray[Any], used: int) -> int:
    """How much of a reserved array is only addresses so far, and no memory."""
    return max(array[used:].nbytes - _HUGE_PAGE, 0)


def nbytes(state: tuple[Any, ...]) -> int:
    """The size of all the arrays in a tuple of arrays and further tuples."""
    return sum(nbytes(part) if isinstance(part, tuple) else part.nbytes for part in state)
