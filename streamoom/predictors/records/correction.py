"""Corrects the context mixer's distribution of a digit by the effects of an event's fields."""

import math
from typing import NamedTuple

import numpy as np

from streamoom._native.arrays import aligned_zeros
from streamoom._native.jit import (
    Floats,
    Floats32,
    Record,
    Records,
    inline,
    record,
    subroutine,
    wide,
)
from streamoom._native.simd import (
    WIDTH,
    exact_total,
    exp2,
    fma,
    largest,
    load,
    log2,
    maximum,
    one_hot,
    splat,
    store,
    total,
)
from streamoom._storage.fields import saved
from streamoom.context.table import Table
from streamoom.predictors.records import effects
from streamoom.predictors.records.effects import BITS_PER_NAT, Effects
from streamoom.predictors.records.situations import BURST, FIRST_FIELD, PLACES_PER_FIELD

f32 = np.float32

_LOWEST_LOGIT = -22.0  # in bits below the largest, so that no digit is ever impossible
_TRUST_STEP, _SQUARES_FADE, _LEAST_SQUARES, _LARGEST_OFFSET = 0.03, 0.999, 0.02, 0.5

_TRUST = record(
    offset=saved(np.float64, -_LARGEST_OFFSET, _LARGEST_OFFSET), squares=saved(np.float64)
)
_DIGIT = record(
    first=(f32, WIDTH),  # the context mixer's log-probabilities, in bits, up to a constant
    proba=(f32, WIDTH),  # up to `scale`
    scale=np.float64,
)


class Correction(NamedTuple):
    effects: Effects
    # (sets + 1,): the context mixer's log-probabilities count 1 plus the offsets of the set in
    # question and of the last, since the effects may know some of the same things.
    trusts: Records
    digits: Records  # of the code in question
    worth: Floats  # (fields + 1,): the bits that each has saved, and last the time
    own_effects: Floats32  # (fields + 1, 16): scratch


def new_correction(effects: Effects) -> Correction:
    n_sources = int(effects.head[0].n_fields) + 1
    return Correction(
        effects,
        np.zeros(len(effects.weights), _TRUST),
        np.zeros(len(effects.rows), _DIGIT),
        np.zeros(n_sources),
        aligned_zeros((n_sources, WIDTH), f32),
    )


@subroutine
def correct(correction: Correction, table: Table, digit: Record, place: int) -> None:
    """Fill `correction.digits[place]`, given a digit that the context mixer has predicted."""
    own, allowed, trusts = correction.digits[place], load(digit.allowed, 0), correction.trusts
    first = log2(load(digit.proba, 0) + (1 - allowed))
    store(own.first, 0, first)
    trust = 1 + trusts[correction.effects.head[0].set].offset + trusts[-1].offset
    effect = effects.total_effect(correction.effects, table, place, digit.node)
    logits = fma(effect, BITS_PER_NAT, fma(first, trust, (allowed - 1) * 1e6))
    proba = exp2(maximum(logits - largest(logits), _LOWEST_LOGIT)) * allowed
    store(own.proba, 0, proba)
    own.scale = 1 / exact_total(proba)


@inline
def correct_in_place(correction: Correction, table: Table, digit: Record) -> None:
    """Replace the distribution of a digit that will not be learnt."""
    correct(correction, table, digit, wide(0))
    store(digit.proba, 0, load(correction.digits[0].proba, 0))
    digit.scale = correction.digits[0].scale


@subroutine
def learn(correction: Correction, table: Table, digits: Records, n_digits: int, clock: int) -> None:
    """Learn the values of the digits that were corrected."""
    fitted, slope = correction.effects, 0.0
    for place in range(n_digits):
        digit, own = digits[place], correction.digits[place]
        _credit_fields(correction, table, place, digit.value)
        outcome, proba = one_hot(digit.value), load(own.proba, 0) * own.scale
        effects.set_outcome(fitted, place, outcome, proba, load(digit.allowed, 0))
        slope += total((outcome - proba) * load(own.first, 0)) / BITS_PER_NAT
    for chosen in (fitted.head[0].set, len(correction.trusts) - 1):
        trust = correction.trusts[chosen]
        trust.squares = trust.squares * _SQUARES_FADE + slope * slope + 1e-12
        moved = trust.offset + _TRUST_STEP * slope / math.sqrt(trust.squares + _LEAST_SQUARES)
        trust.offset = min(max(moved, -_LARGEST_OFFSET), _LARGEST_OFFSET)
    effects.learn(fitted, table, n_digits, clock)


@inline
def _credit_fields(correction: Correction, table: Table, place: int, value: int) -> None:
    """Add to each field's worth the bits that this digit would have cost more without it."""
    fitted, own, time = correction.effects, correction.own_effects, len(correction.worth) - 1
    for field in range(len(own)):
        store(own, field * WIDTH, splat(0))
    for k in range(len(fitted.contexts)):
        if fitted.rows[place, k] < 0:
            continue
        effect, credited = effects.effect_of(fitted, table, place, k), -1
        for source in fitted.contexts[k].values[:2]:
            field = (source - FIRST_FIELD) // PLACES_PER_FIELD if source >= FIRST_FIELD else time
            if source >= BURST and field != credited:
                store(own, field * WIDTH, load(own, field * WIDTH) + effect)
                credited = field
    proba = load(correction.digits[place].proba, 0) * correction.digits[place].scale
    for field in range(len(own)):
        change = effects.factor(own[field, value] - load(own, field * WIDTH))
        correction.worth[field] += math.log2(exact_total(proba * change))
