"""The filter: an OOM's state, moved on one symbol at a time, and the probabilities that it gives.

An estimated OOM can predict negative "probabilities". The filter repairs them in three ways:
it floors every probability, it pulls a state that has strayed towards the one that the last
symbol alone would give, and it starts from that one after a symbol that it had ruled out.

Texts hold the classes 0 to n - 1, and two marks: n where a sequence starts, and n + 1 where one
goes on from an unknown history.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamoom._native.arrays import aligned_zeros
from streamoom._native.jit import (
    Codes,
    Floats,
    Floats32,
    Record,
    Records,
    bulk_kernel,
    inline,
    kernel,
    record,
    subroutine,
    wide,
)
from streamoom._native.simd import WIDTH, fma, load, maximum, minimum, splat, store, total
from streamoom.oom.estimate import NEGLIGIBLE, Estimate
from streamoom.oom.products import UNROLLED, padded, product

N_MARKS = 2
TOLERATED_NEGATIVE_MASS = 0.2  # best on text and on HMM samples, and flat from 0.1 to 0.3

LAYOUT = record(
    n_classes=np.int64,
    span=np.int64,  # the classes, padded to whole lanes
    width=np.int64,  # the dimension, padded to whole lanes
    columns=np.int64,  # the dimension, padded for `product`
    signed=np.bool_,  # whether the model can predict a negative number
    state=np.int64,  # where its state begins in a row that several models share
    # Where each part begins in `values`:
    operators=np.int64,  # (n_classes, columns, width)
    fresh=np.int64,  # (n_classes + N_MARKS, width): the state after that symbol or mark alone
    readout=np.int64,  # (columns, span): the operators' column sums
    floors=np.int64,  # (span,)
    proba=np.int64,  # (span,): written by `weigh`
    mixed=np.int64,  # (span,): scratch for mixing it with another model's
    moved=np.int64,  # (width,): scratch for `move`
    negative=np.float32,  # written by `weigh`: how much probability was below zero
    mass=np.float32,  # written by `weigh`: the sum of `proba`
    weight=np.float64,  # among the models of a bank
)


class Filters(NamedTuple):
    """Models laid out for kernels. They hold scratch space, so threads must not share them."""

    layouts: Records
    values: Floats32


def pack(estimates: Sequence[Estimate]) -> Filters:
    layouts = np.zeros(len(estimates), LAYOUT)
    placed: list[tuple[int, tuple[int, int, int], Floats]] = []
    size = state = 0
    for k, estimate in enumerate(estimates):
        n = len(estimate.operators)
        span, width, columns = padded(n), padded(estimate.dim), padded(estimate.dim, UNROLLED)
        shapes = [(n, columns, width), (1, n + N_MARKS, width), (1, columns, span)]
        shapes += [(1, 1, span)] * 3 + [(1, 1, width)]
        starts = []
        for shape in shapes:
            starts.append(size)
            size += math.prod(shape)
        placed += zip(starts, shapes, _parts(estimate), strict=False)
        layouts[k] = (n, span, width, columns, not estimate.is_mealy, state, *starts, 0, 1, 1)
        state += width
    values = aligned_zeros((size,), np.float32)
    for start, shape, part in placed:
        room = values[start : start + math.prod(shape)].reshape(shape)
        room[:, : part.shape[-2], : part.shape[-1]] = part
    return Filters(layouts, values)


def _parts(estimate: Estimate) -> tuple[Floats, ...]:
    operators, start, typical, floor = estimate
    after = operators @ typical
    frequencies = np.maximum(after.sum(1), NEGLIGIBLE)[:, None]
    fresh = np.where(frequencies > NEGLIGIBLE, after / frequencies, typical)
    return (
        operators.transpose(0, 2, 1),
        np.concatenate([fresh, [start, typical]]),
        operators.sum(1).T,
        np.maximum(floor * frequencies.T, NEGLIGIBLE),
    )


@inline
def fresh_state(model: Record, values: Floats32, state: Floats32, symbol: int) -> None:
    for k in range(0, model.width, WIDTH):
        store(state, model.state + k, load(values, model.fresh + symbol * model.width + k))


@subroutine
def weigh(model: Record, values: Floats32, state: Floats32) -> None:
    """Write each class's probability, up to the factor `mass`, to the model's `proba`."""
    negative = mass = splat(0)
    for k in range(0, model.span, WIDTH):
        proba = product(values, model.readout + k, model.span, model.columns, state, model.state)
        negative -= minimum(proba, 0)
        proba = minimum(maximum(proba, load(values, model.floors + k)), 1)  # NaN is floored too
        store(values, model.proba + k, proba)
        mass += proba
    model.negative, model.mass = total(negative), total(mass)


@subroutine
def move(model: Record, values: Floats32, state: Floats32, symbol: int) -> None:
    """Equation 4, and the repair. Leaves a signed model weighed."""
    operator, sums = model.operators + symbol * model.columns * model.width, splat(0)
    for k in range(0, model.width, WIDTH):
        moved = product(values, operator + k, model.width, model.columns, state, model.state)
        store(values, model.moved + k, moved)
        sums += moved
    proba = total(sums)
    if NEGLIGIBLE < proba < 1 / NEGLIGIBLE:
        for k in range(0, model.width, WIDTH):
            store(state, model.state + k, load(values, model.moved + k) / proba)
    else:
        fresh_state(model, values, state, symbol)
    if model.signed:
        weigh(model, values, state)
        if model.negative > TOLERATED_NEGATIVE_MASS:
            kept = TOLERATED_NEGATIVE_MASS / model.negative
            for k in range(0, model.width, WIDTH):
                fresh = load(values, model.fresh + symbol * model.width + k)
                store(
                    state, model.state + k, fma(load(state, model.state + k) - fresh, kept, fresh)
                )
            weigh(model, values, state)


@bulk_kernel
def run(filters: Filters, text: Codes, state: Floats32, proba: Floats32, states: Floats32) -> None:
    """Filter a text. Writes each symbol's probability (1 for a mark) and the state before it."""
    model, values, weighed = filters.layouts[0], filters.values, False
    for t in range(len(text)):
        symbol = wide(text[t])
        for k in range(0, model.width, WIDTH):
            store(states, t * model.width + k, load(state, k))
        if symbol < model.n_classes:
            if not weighed:
                weigh(model, values, state)
            proba[t] = values[model.proba + symbol] / model.mass
            move(model, values, state, symbol)
        else:
            proba[t] = 1
            fresh_state(model, values, state, symbol)
        weighed = model.signed and symbol < model.n_classes


@kernel
def next_proba(filters: Filters, state: Floats32, proba: Floats) -> None:
    """Write the probabilities of the next symbol, up to a factor."""
    model = filters.layouts[0]
    weigh(model, filters.values, state)
    for symbol in range(model.n_classes):
        proba[symbol] = filters.values[model.proba + symbol]


@bulk_kernel
def draw(filters: Filters, uniforms: Floats, state: Floats32, text: Codes) -> None:
    """Turn numbers from 0 to 1 into a random continuation."""
    model, values = filters.layouts[0], filters.values
    for t in range(len(text)):
        weigh(model, values, state)
        symbol, left = 0, uniforms[t] * model.mass
        for candidate in range(model.n_classes):
            # What rounding leaves over goes to the last symbol that is possible.
            if left >= 0 and values[model.proba + candidate] > 2 * NEGLIGIBLE:
                symbol = candidate
                left -= values[model.proba + candidate]
        text[t] = symbol
        move(model, values, state, symbol)
