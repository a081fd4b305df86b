"""The kernels of CLG: equations 11 and 12.

Arrays are indexed [symbol, from, to], the transpose of the paper's matrices, and padded with
zeros. Each mark has an operator too, which leads from any state to the one that it stands for.

Several classes can share one operator, a group's. Each then has a row of `emission`: its share of
the group in the state that the step leads to. Without groups, `emission` is empty.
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
from streamoom.oom.products import add_outer, product

_SMALLEST_PRODUCT = 1e-200  # of probabilities, before its logarithm is taken
_START_PRIOR = 3.0  # pseudo-counts that draw the starting state towards the typical one


@bulk_kernel
def forward(
    text: Codes,
    letters: Codes,
    tau: Floats32,
    emission: Floats32,
    states: Floats32,
    proba: Floats32,
) -> float:
    """Equation 4, on a text of groups and the letters that it stands for. Returns the bits.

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
            moved *= (
                load(emission, letters[t] * width + k) * scale if len(emission) else splat(scale)
            )
            store(states, (t + 1) * width + k, moved)
            sums += moved
        proba[t + 1] = total(sums)
        likelihood *= total(sums)
        if likelihood < _SMALLEST_PRODUCT:
            bits, likelihood = bits - math.log2(likelihood), 1.0
    return bits - math.log2(likelihood)


@bulk_kernel
def backward(
    text: Codes,
    letters: Codes,
    tau: Floats32,
    emission: Floats32,
    states: Floats32,
    proba: Floats32,
    sigmas: Floats32,
    y: Floats32,
    emitted: Floats32,
) -> None:
    """Equation 11, given the transposed operators. `sigmas` has room for two rows.

    Also adds to `emitted` how often each letter is expected to lead to each state.
    """
    _, columns, width = tau.shape
    for k in range(0, y.size, WIDTH):
        store(y, k, splat(0))
    for k in range(0, 2 * width, WIDTH):
        store(sigmas, k, splat(1))
    for t in range(len(text) - 1, -1, -1):
        operator, now, then = text[t] * columns * width, (t & 1) * width, (~t & 1) * width
        scale = np.float32(1) / proba[t + 1]
        for k in range(0, width if len(emission) else 0, WIDTH):
            at, sigma = letters[t] * width + k, load(sigmas, then + k)
            store(sigmas, then + k, sigma * load(emission, at))
            arrived = load(states, (t + 1) * width + k) * scale
            store(emitted, at, fma(arrived, sigma, load(emitted, at)))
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


@inline
def _stepped(target: Lanes, anchor: Floats32, at: int, rate: float) -> Lanes:
    """Go beyond the target on a logarithmic scale, away from the anchor, which moves to it."""
    gain = log2(target / maximum(load(anchor, at), NEGLIGIBLE)) * (rate - 1)
    store(anchor, at, target)
    return target * exp2(gain)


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

    The step goes beyond that target, away from `anchor`. The paper's anchor is `tau` itself, and a
    separate array gives momentum. `pseudo_counts` has a row for each input, whose operators are
    normalised by themselves.
    """
    (n_inputs, n_outputs), n = pseudo_counts.shape, pseudo_counts.size
    _, columns, width = tau.shape
    size = columns * width
    for j in range(dim):
        tau[n + 1, 0, j] = 0
        for given in range(n_inputs):
            row = given * n_outputs * size + j * width
            visits = stepped = splat(0)
            for a in range(n_outputs):
                for k in range(0, width, WIDTH):
                    found = load(counts, row + a * size + k)
                    visits += fma(first(dim - k), pseudo_counts[given, a], found)
            scale = np.float32(1) / total(visits)
            for a in range(n_outputs):
                for k in range(0, width, WIDTH):
                    at = row + a * size + k
                    target = (load(counts, at) + pseudo_counts[given, a]) * scale
                    entry = _stepped(maximum(target, NEGLIGIBLE), anchor, at, rate) * first(dim - k)
                    store(tau, at, entry)
                    stepped += entry
            eta = np.float32(1) / total(stepped)
            for a in range(n_outputs):
                for k in range(0, width, WIDTH):
                    at = row + a * size + k
                    store(tau, at, maximum(load(tau, at) * eta, NEGLIGIBLE) * first(dim - k))
            tau[n + 1, 0, j] += total(visits)
    _update_marks(tau, counts, n, dim)


@bulk_kernel
def update_emission(
    emission: Floats32,
    anchor: Floats32,
    emitted: Floats32,
    groups: Codes,
    pseudo_counts: Floats32,
    sums: Floats32,
    rate: float,
) -> None:
    """The same step for each class's share of its group. `sums` has two rows for each group."""
    width = emission.shape[1]
    for k in range(0, sums.size, WIDTH):
        store(sums, k, splat(0))
    for k in range(0, width, WIDTH):
        for a in range(len(groups)):
            at = 2 * groups[a] * width + k
            store(sums, at, load(sums, at) + (load(emitted, a * width + k) + pseudo_counts[a]))
        for a in range(len(groups)):
            at = 2 * groups[a] * width + k
            target = (load(emitted, a * width + k) + pseudo_counts[a]) / load(sums, at)
            entry = _stepped(maximum(target, NEGLIGIBLE), anchor, a * width + k, rate)
            store(emission, a * width + k, entry)
            store(sums, at + width, load(sums, at + width) + entry)
        for a in range(len(groups)):
            entry = load(emission, a * width + k) / load(sums, (2 * groups[a] + 1) * width + k)
            store(emission, a * width + k, maximum(entry, NEGLIGIBLE))


@inline
def _update_marks(tau: Floats32, counts: Floats32, n: int, dim: int) -> None:
    """Set the starting and the typical state. The gap's first row holds each state's visits."""
    _, columns, width = tau.shape
    size = columns * width
    start_mark, gap_mark = n * size, (n + 1) * size
    n_visits = total(_sum(tau, gap_mark, WIDTH, width // WIDTH))
    n_starts = total(_sum(counts, start_mark, WIDTH, size // WIDTH)) + _START_PRIOR
    for k in range(0, width, WIDTH):
        typical = load(tau, gap_mark + k) / n_visits
        start = fma(typical, _START_PRIOR, _sum(counts, start_mark + k, width, dim)) / n_starts
        for j in range(dim):
            store(tau, start_mark + j * width + k, start)
            store(tau, gap_mark + j * width + k, typical)
