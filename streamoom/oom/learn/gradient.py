"""The kernels of CLG: equations 11 and 12.

Arrays are indexed [symbol, from, to], the transpose of the paper's matrices, and padded with
zeros. Each mark has an operator too, which leads from any state to the one that it stands for.
"""

import math

import numpy as np

from streamoom._native.jit import Codes, Floats32, bulk_kernel, inline
from streamoom._native.simd import (
    WIDTH,
    Lanes,
    exp2,
    first,
    fma,
    load,
    log2,
    maximum,
    splat,
    store,
    total,
)
from streamoom.oom.estimate import NEGLIGIBLE
from streamoom.oom.filter import N_MARKS
from streamoom.oom.products import add_outer, product

_SMALLEST_PRODUCT = 1e-200  # of probabilities, before its logarithm is taken
_START_PRIOR = 3.0  # pseudo-counts that draw the starting state towards the typical one


@bulk_kernel
def forward(text: Codes, tau: Floats32, states: Floats32, proba: Floats32) -> float:
    """Equation 4. Returns the bits.

    Row t of `states` is left to sum to `proba[t]`, the probability of the symbol before it.
    Dividing one step late lets the sum and the next product run side by side.
    """
    _, columns, width = tau.shape
    sums, bits, likelihood = splat(0), 0.0, 1.0
    for k in range(0, width, WIDTH):
        sums += load(states, k)
    proba[0] = total(sums)
    for t in range(len(text)):
        scale, sums = np.float32(1) / total(sums), splat(0)
        for k in range(0, width, WIDTH):
            moved = product(tau, text[t] * columns * width + k, width, columns, states, t * width)
            store(states, (t + 1) * width + k, moved * scale)
            sums += moved * scale
        proba[t + 1] = total(sums)
        likelihood *= total(sums)
        if likelihood < _SMALLEST_PRODUCT:
            bits, likelihood = bits - math.log2(likelihood), 1.0
    return bits - math.log2(likelihood)


@bulk_kernel
def backward(
    text: Codes, tau: Floats32, states: Floats32, proba: Floats32, sigmas: Floats32, y: Floats32
) -> None:
    """Equation 11, given the transposed operators. `sigmas` has room for two rows."""
    _, columns, width = tau.shape
    for k in range(0, y.size, WIDTH):
        store(y, k, splat(0))
    for k in range(0, 2 * width, WIDTH):
        store(sigmas, k, splat(1))
    for t in range(len(text) - 1, -1, -1):
        operator, now, then = text[t] * columns * width, (t & 1) * width, (~t & 1) * width
        scale = np.float32(1) / proba[t + 1]
        for k in range(0, width, WIDTH):
            store(sigmas, now + k, product(tau, operator + k, width, columns, sigmas, then) * scale)
            sigma = load(sigmas, then + k) * (scale / proba[t])
            add_outer(y, operator + k, width, columns, states, t * width, sigma)


@inline
def _sum(array: Floats32, at: int, stride: int, count: int) -> Lanes:
    sums = splat(0)
    for k in range(count):
        sums += load(array, at + k * stride)
    return sums


@bulk_kernel
def tie(counts: Floats32, dim: int, pseudo_counts: Floats32, rows: Floats32) -> None:
    """Replace the counts by the best product of a transition and an emission, prior included."""
    n, columns, width = counts.shape
    n, size = n - N_MARKS, columns * width
    for k in range(0, width, WIDTH):
        arrivals, prior = splat(0), 0.0
        for a in range(n):
            emitted = _sum(counts, a * size + k, width, dim) + pseudo_counts[a] * dim
            store(rows, a * WIDTH, emitted)
            arrivals += emitted
            prior += pseudo_counts[a]
        for j in range(dim):
            moves = (_sum(counts, j * width + k, size, n) + prior) * first(dim - k) / arrivals
            for a in range(n):
                store(counts, a * size + j * width + k, moves * load(rows, a * WIDTH))


@bulk_kernel
def update(
    tau: Floats32,
    anchor: Floats32,
    counts: Floats32,
    dim: int,
    pseudo_counts: Floats32,
    rate: float,
) -> None:
    """Equation 12. `counts` is tau times y, so with the prior it gives the target for rate 1.

    The step goes beyond that target, away from `anchor`, which then becomes the target. The paper's
    anchor is `tau` itself. A separate array gives momentum.
    """
    n, columns, width = tau.shape
    n, size = n - N_MARKS, columns * width
    for j in range(dim):
        visits = stepped = splat(0)
        for a in range(n):
            for k in range(0, width, WIDTH):
                visits += fma(
                    first(dim - k), pseudo_counts[a], load(counts, a * size + j * width + k)
                )
        scale = np.float32(1) / total(visits)
        for a in range(n):
            for k in range(0, width, WIDTH):
                at = a * size + j * width + k
                target = maximum((load(counts, at) + pseudo_counts[a]) * scale, NEGLIGIBLE)
                gain = log2(target / maximum(load(anchor, at), NEGLIGIBLE)) * (rate - 1)
                store(anchor, at, target)
                store(tau, at, target * exp2(gain) * first(dim - k))
                stepped += load(tau, at)
        eta = np.float32(1) / total(stepped)
        for a in range(n):
            for k in range(0, width, WIDTH):
                at = a * size + j * width + k
                store(tau, at, maximum(load(tau, at) * eta, NEGLIGIBLE) * first(dim - k))
        tau[n + 1, 0, j] = total(visits)
    _update_marks(tau, counts, dim)


@inline
def _update_marks(tau: Floats32, counts: Floats32, dim: int) -> None:
    """The first row of the last mark holds the visits to each state."""
    n, columns, width = tau.shape
    size = columns * width
    start_mark, gap_mark = (n - N_MARKS) * size, (n - 1) * size
    n_visits = total(_sum(tau, gap_mark, WIDTH, width // WIDTH))
    n_starts = total(_sum(counts, start_mark, WIDTH, size // WIDTH)) + _START_PRIOR
    for k in range(0, width, WIDTH):
        typical = load(tau, gap_mark + k) / n_visits
        start = fma(typical, _START_PRIOR, _sum(counts, start_mark + k, width, dim)) / n_starts
        for j in range(dim):
            store(tau, start_mark + j * width + k, start)
            store(tau, gap_mark + j * width + k, typical)
