"""Corrects sixteen log-odds by the effects of many contexts, and learns which contexts to trust.

This is a regression with a random effect for each value of each context, fitted online by assumed
density filtering, as in Graepel et al., "Web-Scale Bayesian Click-Through Rate Prediction", 2010.
A row holds the evidence for one effect: its estimate is `sums / (precisions + strength)`. The
prior's strength is learnt for each context, and again for each last symbol, by gradient descent on
the codelength. So the strength of a context that tells nothing grows until it has no effect.

Pairs of fields are too many to keep. A few are on trial at a time, and those that gain stay.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamoom._native.arrays import aligned_zeros
from streamoom._native.jit import Codes, Floats32, Records, inline, record, subroutine, wide
from streamoom._native.simd import (
    WIDTH,
    Lanes,
    exp2,
    fma,
    load,
    maximum,
    minimum,
    splat,
    sqrt,
    store,
    total,
)
from streamoom._storage.fields import SIGNED, saved
from streamoom.context.table import (
    KEY,
    MISSING,
    USED,
    Table,
    enter,
    fetch_place,
    find,
    mix,
    tick,
    vacate,
)
from streamoom.predictors.records.questions import Question
from streamoom.predictors.records.situations import (
    BAND,
    COARSE,
    FINE_BAND,
    FIRST_FIELD,
    LAST,
    PLACES_PER_FIELD,
    SET,
    VALUE_BITS,
)

f32 = np.float32

BITS_PER_NAT = 1.4426950408889634
LARGEST_EFFECT = 30.0  # in nats; its power still fits a float32

_MOST_VALUES = 4  # in one context
_LEAST_STRENGTH, _GREATEST_STRENGTH = -2.0, 12.0  # as logarithms
_FADE = 0.001  # a row's precision stays below the inverse, so that old evidence fades
_SQUARES_FADE = 0.999
_WORTH_A_ROW = f32(0.04)  # the least sum of absolute errors
_MISS_RATE, _SAMPLED, _PER_HIT = f32(1 / 128), 8, 768  # the last two are in 256ths
_UNUSED = -2  # in `rows`: a context of a number, where the field holds none

_PAIR_DOUBT = 1.0  # added to the logarithm of its first strength
_FEWEST_PAIRS = 6
_TRIAL = 128  # occasions between two reviews of the pairs
_GAIN_TO_STAY, _GAIN_FADE = 4.0, 0.95  # in nats; at each review

ROW = record(
    key=KEY,
    used=USED,
    count=saved(np.uint16),  # of the occasions that it has learnt from, as far as this type goes
    occasion=saved(np.uint32),  # the last of those
    sums=saved(f32, *SIGNED, (WIDTH,)),
    precisions=saved(f32, shape=(WIDTH,)),
)
_CONTEXT = record(
    key=np.int64,  # for the situation in question; 0 if it does not apply
    values=saved(np.uint16, 0, "last_place", (_MOST_VALUES,)),
    gain=saved(f32, *SIGNED),  # a fading sum, kept for pairs alone
    misses=saved(f32, 0, 1),  # the share of its latest surprises that found no row
    needs_number=np.bool_,
)
_HEAD = record(
    seed=np.int64,
    step=f32,
    least_squares=f32,
    n_fields=np.int64,
    first_pair=np.int64,  # from this context on, each pair has two
    set=np.int64,  # of the situation in question
    occasion=saved(np.uint32),  # the last that was learnt from
    n_occasions=saved(np.int64),
    next_pair=saved(np.int64),
)
_WEIGHTS = record(  # of sixteen contexts
    offsets=saved(f32, *SIGNED, (WIDTH,)),  # to the logarithm of the strength
    squares=saved(f32, shape=(WIDTH,)),  # a fading sum of squared slopes, as in RMSProp
)


class Effects(NamedTuple):
    """The effects on one question. An answer may have several groups of lanes, such as digits."""

    head: Records  # (1,)
    contexts: Records
    weights: Records  # (sets + 1, contexts / 16): the last set counts for every situation
    first_strengths: Floats32  # (contexts,): as logarithms
    # For the situation in question:
    strengths: Floats32  # (contexts,)
    slopes: Floats32  # (contexts,): of the log-likelihood, by the logarithm of the strength
    rows: Codes  # (groups, contexts)
    nodes: NDArray[np.int64]  # (groups,): tell a group from all others
    variances: Floats32  # (groups, 16): of the total effect
    errors: Floats32  # (groups, 16)
    curvatures: Floats32  # (groups, 16)


def new_effects(
    question: Question | None, n_features: int, n_fields: int, timed: bool, n_sets: int, groups: int
) -> Effects:
    """Untrained effects, with no contexts if there is no question."""
    head, listed = np.zeros(1, _HEAD), []
    if question:
        listed = _contexts_of(question, n_features, n_fields, timed)
        head["seed"], head["step"] = question.seed, question.step
        head["least_squares"] = question.least_squares
        head["n_fields"], head["first_pair"] = n_fields, len(listed)
        listed += [()] * 2 * min(n_fields * (n_fields - 1) // 2, max(_FEWEST_PAIRS, n_fields // 2))
    contexts = np.zeros(len(listed), _CONTEXT)
    for context, values in zip(contexts, listed, strict=True):
        context.values[: len(values)] = values
        place = int(context.values[0]) - FIRST_FIELD
        context.needs_number = place >= 0 and place % PLACES_PER_FIELD in (BAND, FINE_BAND)
    padded = -(-len(contexts) // WIDTH) * WIDTH
    first_strengths = np.zeros(padded, f32)
    if question:
        # Together, any number of fields begin with as much freedom as a few.
        of_fields = np.flatnonzero(contexts["values"][:, 0] >= FIRST_FIELD)
        first_strengths[:] = question.first_strength
        first_strengths[of_fields] += math.log(max(n_fields, 1))
        first_strengths[head[0].first_pair :] += math.log(max(n_fields, 1)) + _PAIR_DOUBT
    return Effects(
        head,
        contexts,
        aligned_zeros((n_sets + 1, padded // WIDTH), _WEIGHTS),
        first_strengths,
        strengths=aligned_zeros((padded,), f32),
        slopes=aligned_zeros((padded,), f32),
        rows=np.zeros((groups, len(contexts)), np.int32),
        nodes=np.zeros(groups, np.int64),
        variances=aligned_zeros((groups, WIDTH), f32),
        errors=aligned_zeros((groups, WIDTH), f32),
        curvatures=aligned_zeros((groups, WIDTH), f32),
    )


def _contexts_of(question: Question, n_features: int, n_fields: int, timed: bool) -> list[Any]:
    listed = [*question.of_history, *question.of_time * timed]
    for field in range(n_fields):
        shift = PLACES_PER_FIELD * field
        for values in question.of_each_field + question.of_each_feature * (field < n_features):
            listed.append(tuple(place + shift * (place >= FIRST_FIELD) for place in values))
    return listed


@subroutine
def select(effects: Effects, situation: Floats32) -> None:
    """Work out each context's key and strength in this situation."""
    head = effects.head[0]
    for k in range(len(effects.contexts)):
        context, key = effects.contexts[k], head.seed
        for place in context.values:
            key = mix(key, (wide(place) << VALUE_BITS) + wide(situation[place]))
        is_idle = context.values[0] == 0 or (
            context.needs_number and situation[context.values[0]] == 0
        )
        context.key = 0 if is_idle else key
    head.set = wide(situation[SET])
    for block in range(effects.weights.shape[1]):
        offsets = load(effects.weights[-1, block].offsets, 0)
        offsets += load(effects.weights[head.set, block].offsets, 0)
        logarithm = offsets + load(effects.first_strengths, block * WIDTH)
        logarithm = minimum(maximum(logarithm, _LEAST_STRENGTH), _GREATEST_STRENGTH)
        store(effects.strengths, block * WIDTH, exp2(logarithm * BITS_PER_NAT))


@inline
def factor(effect: Lanes) -> Lanes:
    """By how much an effect multiplies the odds."""
    return exp2(minimum(maximum(effect, -LARGEST_EFFECT), LARGEST_EFFECT) * BITS_PER_NAT)


@inline
def effect_of(effects: Effects, table: Table, group: int, k: int) -> Lanes:
    """The effect of one context, whose row `total_effect` has found."""
    row = table.rows[np.uint32(effects.rows[group, k])]
    return load(row.sums, 0) / (load(row.precisions, 0) + effects.strengths[k])


@inline
def total_effect(effects: Effects, table: Table, group: int, node: int) -> Lanes:
    """The sum of all contexts' effects on one group of lanes, in the situation selected."""
    for k in range(len(effects.contexts)):
        fetch_place(table, mix(effects.contexts[k].key, node))
    effect, variance = splat(0), splat(0)
    for k in range(len(effects.contexts)):
        key = effects.contexts[k].key
        index = effects.rows[group, k] = find(table, mix(key, node)) if key else _UNUSED
        if index >= 0:
            row = table.rows[np.uint32(index)]
            share = 1 / (load(row.precisions, 0) + effects.strengths[k])
            effect, variance = fma(load(row.sums, 0), share, effect), variance + share
        elif index == MISSING:
            variance += f32(1) / effects.strengths[k]
    effects.nodes[group] = node
    store(effects.variances, group * WIDTH, variance)
    return effect


@inline
def set_outcome(effects: Effects, group: int, outcome: Lanes, proba: Lanes, counted: Lanes) -> None:
    """Say what happened in a group whose lanes had `proba`. Only `counted` lanes will learn."""
    error = (outcome - proba) * counted
    store(effects.errors, group * WIDTH, error)
    # Newton's curvature vanishes at a confident mistake, whose step would then be wild.
    curvature = proba * (1 - proba) * counted * 0.5 + maximum(error, 0 - error) * 0.25
    store(effects.curvatures, group * WIDTH, curvature)


@subroutine
def learn(effects: Effects, table: Table, n_groups: int, clock: int) -> None:
    """Learn the outcomes that were set.

    A row learns once for each reading of the clock. So when a sequence ends, and all its prefixes
    are learnt, a row that only this sequence has cannot earn trust by foretelling it.
    """
    head, now, occasion = effects.head[0], tick(table, clock), np.uint32(clock + 1)
    for group in range(n_groups):
        _update_rows(effects, table, group, now, occasion)
    for group in range(n_groups):  # only now, since a new row may displace one of those
        _add_rows(effects, table, group, now, occasion)
    _adapt_strengths(effects)
    if occasion != head.occasion:
        head.occasion, head.n_occasions = occasion, head.n_occasions + 1
        if head.n_occasions % _TRIAL == 1:
            _review_pairs(effects)


@inline
def _update_rows(effects: Effects, table: Table, group: int, now: int, occasion: np.uint32) -> None:
    error, curvature = load(effects.errors, group * WIDTH), load(effects.curvatures, group * WIDTH)
    variance = load(effects.variances, group * WIDTH)
    for k in range(len(effects.contexts)):
        if effects.rows[group, k] < 0:
            continue
        row, strength = table.rows[np.uint32(effects.rows[group, k])], effects.strengths[k]
        if row.occasion == occasion:
            continue
        sums, precisions = load(row.sums, 0), load(row.precisions, 0)
        share = 1 / (precisions + strength)
        effect = sums * share
        effects.slopes[k] -= total(error * effect * share) * strength
        if k >= effects.head[0].first_pair:
            effects.contexts[k].gain += total(effect * fma(curvature * 0.5, effect, error))
        # What the other contexts leave uncertain makes the outcome say less about this one.
        damping = 1 / fma(curvature, maximum(variance - share, 0), 1)
        added = curvature * damping
        kept = fma(added, -_FADE, 1)
        store(row.sums, 0, (sums + fma(added, effect, error * damping)) * kept)
        store(row.precisions, 0, (precisions + added) * kept)
        row.used, row.occasion, row.count = now, occasion, min(row.count + 1, 2**16 - 1)


@inline
def _add_rows(effects: Effects, table: Table, group: int, now: int, occasion: np.uint32) -> None:
    error, curvature = load(effects.errors, group * WIDTH), load(effects.curvatures, group * WIDTH)
    if total(maximum(error, 0 - error)) < _WORTH_A_ROW:
        return
    variance = load(effects.variances, group * WIDTH)
    for k in range(len(effects.contexts)):
        context, is_missing = effects.contexts[k], effects.rows[group, k] == MISSING
        if effects.rows[group, k] == _UNUSED:
            continue
        context.misses += _MISS_RATE * (f32(is_missing) - context.misses) + f32(1e-12)
        # A context that hardly ever repeats, such as an id, gets rows for a sample of its values.
        key = mix(context.key, effects.nodes[group])
        if is_missing and key & 255 < _SAMPLED + _PER_HIT * (1 - context.misses):
            index = vacate(table, now)
            enter(table, index, key, now)
            row, others = table.rows[index], variance - f32(1) / effects.strengths[k]
            damping = 1 / fma(curvature, maximum(others, 0), 1)
            store(row.sums, 0, error * damping)
            store(row.precisions, 0, curvature * damping)
            row.occasion, row.count = occasion, 1


@inline
def _adapt_strengths(effects: Effects) -> None:
    head = effects.head[0]
    for block in range(effects.weights.shape[1]):
        slope = load(effects.slopes, block * WIDTH)
        store(effects.slopes, block * WIDTH, splat(0))
        for chosen in (head.set, len(effects.weights) - 1):
            weights = effects.weights[chosen, block]
            # The tiny term keeps the sum from fading into denormal numbers, which are slow.
            squares = fma(load(weights.squares, 0), _SQUARES_FADE, fma(slope, slope, 1e-12))
            store(weights.squares, 0, squares)
            moved = load(weights.offsets, 0) + slope * head.step / sqrt(
                squares + head.least_squares
            )
            store(weights.offsets, 0, minimum(maximum(moved, -6), 6))


@subroutine
def _review_pairs(effects: Effects) -> None:
    """Give the places of the pairs that gained little to the next in turn, and always one."""
    head, contexts = effects.head[0], effects.contexts
    n_pairs = head.n_fields * (head.n_fields - 1) // 2
    if head.n_occasions > 1 and 2 * n_pairs == len(contexts) - head.first_pair:
        return
    least = np.inf
    for k in range(head.first_pair, len(contexts), 2):
        least = min(least, contexts[k].gain + contexts[k + 1].gain)
    for k in range(head.first_pair, len(contexts), 2):
        if contexts[k].gain + contexts[k + 1].gain <= max(least, _GAIN_TO_STAY):
            _try_next_pair(effects, k, n_pairs)
        contexts[k].gain *= _GAIN_FADE
        contexts[k + 1].gain *= _GAIN_FADE


@inline
def _try_next_pair(effects: Effects, k: int, n_pairs: int) -> None:
    head, contexts, one, other, is_held = effects.head[0], effects.contexts, 0, 0, True
    while is_held:
        # Neighbours first, then fields that are two apart, and so on.
        distance, field = divmod(head.next_pair % n_pairs, head.n_fields)
        head.next_pair += 1
        partner = (field + distance + 1) % head.n_fields
        one = FIRST_FIELD + PLACES_PER_FIELD * min(field, partner) + COARSE
        other = FIRST_FIELD + PLACES_PER_FIELD * max(field, partner) + COARSE
        is_held = False
        for j in range(head.first_pair, len(contexts), 2):
            is_held |= j != k and contexts[j].values[0] == one and contexts[j].values[1] == other
    for j in (k, k + 1):
        contexts[j].values[0], contexts[j].values[1], contexts[j].gain = one, other, 0
        contexts[j].misses = 0
        for chosen in range(len(effects.weights)):
            weights = effects.weights[chosen, j // WIDTH]
            weights.offsets[j % WIDTH] = weights.squares[j % WIDTH] = 0
    contexts[k + 1].values[2] = LAST
