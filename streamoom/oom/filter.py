"""The filter: an OOM's state, moved on one symbol at a time, and the probabilities that it gives.

An estimated OOM can predict negative "probabilities". The filter repairs them in three ways:
it floors every probability, it pulls a state that has strayed towards the one that the last
symbol alone would give, and it starts from that one after a symbol that it had ruled out.

Texts hold letters: the classes 0 to n - 1, and then marks. The mark n is where a sequence starts,
n + 1 where one goes on from an unknown history, and n + 2 + u a missing output under input u.
"""

import math
from collections.abc import Sequence
from itertools import accumulate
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

N_MARKS = 2  # besides those for missing outputs
TOLERATED_NEGATIVE_MASS = 0.2  # best on text and on HMM samples, and flat from 0.1 to 0.3
_LONG_SPAN = 64  # beyond it, weighing every output would be most of a step

LAYOUT = record(
    n_classes=np.int64,
    n_outputs=np.int64,
    span=np.int64,  # the outputs, padded to whole lanes
    width=np.int64,  # the dimension, padded to whole lanes
    columns=np.int64,  # the dimension, padded for `product`
    signed=np.bool_,  # whether the model can predict a negative number
    normalised=np.bool_,  # whether `run` may take an output's probability from `move` alone
    state=np.int64,  # where its state begins in a row that several models share
    # Where each part begins in `values`:
    operators=np.int64,  # (letters, columns, width)
    fresh=np.int64,  # (letters, width): the state after that letter alone
    readout=np.int64,  # (inputs, columns, span): the operators' column sums
    floors=np.int64,  # (inputs, span)
    proba=np.int64,  # (span,): written by `weigh`
    mixed=np.int64,  # (span,): scratch for mixing it with another model's
    moved=np.int64,  # (width,): scratch for `move`
    negative=np.float32,  # written by `weigh`: how much probability was below zero
    mass=np.float32,  # written by `weigh`: the sum of `proba`
    weight=np.float64,  # among the models of an ensemble
)


class Filters(NamedTuple):
    """Models laid out for kernels. They hold scratch space, so threads must not share them."""

    layouts: Records
    values: Floats32


def pack(estimates: Sequence[Estimate]) -> Filters:
    """Lay the models out in float32, with their states side by side in one row."""
    layouts, shapes, size, state = np.zeros(len(estimates), LAYOUT), [], 0, 0
    for k, estimate in enumerate(estimates):
        n_inputs, n_outputs, dim, _ = estimate.by_input.shape
        n, signed = n_inputs * n_outputs, not estimate.is_mealy
        span, width, columns = padded(n_outputs), padded(dim), padded(dim, UNROLLED)
        n_letters = n + N_MARKS + n_inputs
        shapes.append([(n_letters, columns, width), (n_letters, width), (n_inputs, columns, span)])
        shapes[k] += [(n_inputs, span), (span,), (span,), (width,)]
        *starts, size = accumulate(map(math.prod, shapes[k]), initial=size)
        normalised = not signed and estimate.floor == 0 and span > _LONG_SPAN
        sizes = n, n_outputs, span, width, columns
        layouts[k] = *sizes, signed, normalised, state, *starts, 0, 1, 1
        state += width
    values = aligned_zeros((size,), np.float32)
    for estimate, layout, its_shapes in zip(estimates, layouts, shapes, strict=True):
        starts = [layout[name] for name in ("operators", "fresh", "readout", "floors")]
        rooms = zip(starts, its_shapes, strict=False)
        _fill(estimate, *(values[at : at + math.prod(shape)].reshape(shape) for at, shape in rooms))
    return Filters(layouts, values)


def _fill(
    estimate: Estimate, operators: Floats32, fresh: Floats32, readout: Floats32, floors: Floats32
) -> None:
    tau, typical, dim = estimate.by_input, estimate.typical, estimate.dim
    n, n_outputs, sums = len(estimate.operators), tau.shape[1], tau.sum(1)
    operators[:n, :dim, :dim] = estimate.operators.transpose(0, 2, 1)
    operators[n + N_MARKS :, :dim, :dim] = sums.transpose(0, 2, 1)
    after = np.concatenate([estimate.operators @ typical, sums @ typical])
    frequencies = np.maximum(after.sum(1), NEGLIGIBLE)[:, None]
    after = np.where(frequencies > NEGLIGIBLE, after / frequencies, typical)
    fresh[:, :dim] = np.concatenate([after[:n], [estimate.start, typical], after[n:]])
    readout[:, :dim, :n_outputs] = tau.sum(2).transpose(0, 2, 1)
    least = estimate.floor * frequencies[:n].reshape(-1, n_outputs)
    floors[:, :n_outputs] = np.maximum(least, NEGLIGIBLE)


@inline
def missing_mark(model: Record, given: int) -> int:
    """The letter for a missing output under that input."""
    return int(model.n_classes + N_MARKS + given)


@inline
def _input_of(model: Record, letter: int) -> int:
    if letter >= model.n_classes:
        return int(max(letter - model.n_classes - N_MARKS, 0))
    return 0 if letter < model.n_outputs else wide(np.uint32(letter) // np.uint32(model.n_outputs))


@inline
def fresh_state(model: Record, values: Floats32, state: Floats32, letter: int) -> None:
    for k in range(0, model.width, WIDTH):
        store(state, model.state + k, load(values, model.fresh + letter * model.width + k))


@subroutine
def weigh(model: Record, values: Floats32, state: Floats32, given: int) -> None:
    """Write each output's probability under that input, up to the factor `mass`, to `proba`."""
    readout = model.readout + given * model.columns * model.span
    floors = model.floors + given * model.span
    negative = mass = splat(0)
    for k in range(0, model.span, WIDTH):
        proba = product(values, readout + k, model.span, model.columns, state, model.state)
        negative -= minimum(proba, 0)
        proba = minimum(maximum(proba, load(values, floors + k)), 1)  # NaN is floored too
        store(values, model.proba + k, proba)
        mass += proba
    model.negative, model.mass = total(negative), total(mass)


@subroutine
def move(model: Record, values: Floats32, state: Floats32, letter: int, given: int) -> float:
    """Equation 4, and the repair. Returns the letter's probability before any repair.

    The letter is a class or a missing mark of the input `given`. A signed model is left weighed
    under that input.
    """
    operator, sums = model.operators + letter * model.columns * model.width, splat(0)
    for k in range(0, model.width, WIDTH):
        moved = product(values, operator + k, model.width, model.columns, state, model.state)
        store(values, model.moved + k, moved)
        sums += moved
    proba = total(sums)
    if NEGLIGIBLE < proba < 1 / NEGLIGIBLE:
        for k in range(0, model.width, WIDTH):
            store(state, model.state + k, load(values, model.moved + k) / proba)
    else:
        fresh_state(model, values, state, letter)
    if model.signed:
        weigh(model, values, state, given)
        if model.negative > TOLERATED_NEGATIVE_MASS:
            kept = TOLERATED_NEGATIVE_MASS / model.negative
            for k in range(0, model.width, WIDTH):
                fresh = load(values, model.fresh + letter * model.width + k)
                store(
                    state, model.state + k, fma(load(state, model.state + k) - fresh, kept, fresh)
                )
            weigh(model, values, state, given)
    return float(proba)


@bulk_kernel
def run(filters: Filters, text: Codes, state: Floats32, proba: Floats32, states: Floats32) -> None:
    """Filter a text. Writes each symbol's probability (1 for a mark) and the state before it."""
    model, values, weighed = filters.layouts[0], filters.values, -1
    for t in range(len(text)):
        letter = wide(text[t])
        given = _input_of(model, letter)
        for k in range(0, model.width, WIDTH):
            store(states, t * model.width + k, load(state, k))
        if model.n_classes <= letter < model.n_classes + N_MARKS:
            proba[t], weighed = 1, -1
            fresh_state(model, values, state, letter)
            continue
        proba[t] = 1
        if letter < model.n_classes and not model.normalised:
            if weighed != given:
                weigh(model, values, state, given)
            proba[t] = values[model.proba + letter - given * model.n_outputs] / model.mass
        unrepaired = move(model, values, state, letter, given)
        if letter < model.n_classes and model.normalised:
            proba[t] = min(max(unrepaired, NEGLIGIBLE), 1)
        weighed = given if model.signed else -1


@kernel
def next_proba(filters: Filters, state: Floats32, given: int, proba: Floats) -> None:
    """Write the probabilities of the next output under that input, up to a factor."""
    model = filters.layouts[0]
    weigh(model, filters.values, state, given)
    for output in range(model.n_outputs):
        proba[output] = filters.values[model.proba + output]


@bulk_kernel
def draw(filters: Filters, uniforms: Floats, state: Floats32, codes: Codes) -> None:
    """Replace each input in `codes` by a random output, given numbers from 0 to 1."""
    model, values = filters.layouts[0], filters.values
    for t in range(len(codes)):
        given = wide(codes[t])
        weigh(model, values, state, given)
        output, left = 0, uniforms[t] * model.mass
        for candidate in range(model.n_outputs):
            # What rounding leaves over goes to the last output that is possible.
            if left >= 0 and values[model.proba + candidate] > 2 * NEGLIGIBLE:
                output = candidate
                left -= values[model.proba + candidate]
        codes[t] = output
        move(model, values, state, given * model.n_outputs + output, given)
