"""Matrix products in vector lanes, on float32 arrays padded with zeros."""

import numpy as np

from streamoom._native.arrays import aligned_zeros
from streamoom._native.jit import Floats, Floats32, inline
from streamoom._native.simd import WIDTH, Lanes, fma, load, splat, store

UNROLLED = 4  # columns that `product` takes at once, to keep the processor's adders busy


def padded(size: int, multiple: int = WIDTH) -> int:
    return -(-size // multiple) * multiple


def padded_rows(matrix: Floats) -> Floats32:
    rows = aligned_zeros((len(matrix), padded(matrix.shape[1])), np.float32)
    rows[:, : matrix.shape[1]] = matrix
    return rows


@inline
def product(matrix: Floats32, at: int, stride: int, columns: int, x: Floats32, x_at: int) -> Lanes:
    """Sixteen rows of a matrix whose columns are `stride` apart, times the vector `x[x_at:]`."""
    a = b = c = d = splat(0)
    for j in range(x_at, x_at + columns, UNROLLED):
        # Unsigned indices spare numba's test for negative ones.
        a = fma(load(matrix, at), x[np.uint64(j)], a)
        b = fma(load(matrix, at + stride), x[np.uint64(j + 1)], b)
        c = fma(load(matrix, at + 2 * stride), x[np.uint64(j + 2)], c)
        d = fma(load(matrix, at + 3 * stride), x[np.uint64(j + 3)], d)
        at += UNROLLED * stride
    return (a + b) + (c + d)


@inline
def add_outer(
    sums: Floats32, at: int, stride: int, rows: int, x: Floats32, x_at: int, lanes: Lanes
) -> None:
    """Add the outer product of `x[x_at:]` and `lanes` to sixteen columns of a matrix."""
    for j in range(x_at, x_at + rows):
        store(sums, at, fma(lanes, x[np.uint64(j)], load(sums, at)))
        at += stride
