"""Predicts one digit of a code, a choice among 16, from what followed several contexts.

Each context has a line of counts, which is smoothed towards a shorter context's. The logarithms
of those estimates are summed with learnt weights, together with each line's latest digits, its
own learnt logits, and the digit that the longest match expects. A softmax makes that a
distribution, and every weight takes a gradient step on its codelength.
"""

import math
from typing import NamedTuple

import numpy as np

from streamoom.arrays import aligned_zeros
from streamoom.context.table import MISSING, Table, enter, expect, find, mix, new_table, vacate
from streamoom.jit import Floats32, Record, Records, inline, record
from streamoom.lanes import (
    WIDTH,
    Lanes,
    exp2,
    floor,
    fma,
    largest,
    load,
    log2,
    maximum,
    minimum,
    one_hot,
    splat,
    sqrt,
    store,
    total,
)

# Context 0 is the empty one. Those before FIRST_NESTED are each smoothed towards it; from there
# on, each extends the one before.
N_CONTEXTS = 11
FIRST_NESTED = 5
N_MATCH_KINDS = 128
N_WEIGHT_SETS = 64

f32 = np.float32

# A context's prior strength, in counts: a constant, and more for each distinct digit.
_STRENGTH, _STRENGTH_PER_DIGIT = f32(1.5), f32(1.2)
_MAX_COUNT = 255  # then all of a line's counts are halved, so old evidence fades
_LOWEST_LOGIT = -22.0  # below the largest, so that no digit is ever impossible

# Step sizes. Weights divide theirs by the root of their fading sum of squared gradients.
_ESTIMATE_STEP, _RECENCY_STEP, _MATCH_STEP = f32(0.03), f32(0.1), f32(0.3)
_SET_ESTIMATE_STEP, _SET_RECENCY_STEP = f32(0.06), f32(0.1)
_FADE, _FIRST_SQUARES, _LEAST_SQUARES = f32(0.999), 1.6, f32(0.1)
# Logits divide theirs by a power 3/4 of the line's sum of squared errors.
_LOGIT_STEP, _LOGIT_SLOWING = f32(0.15), f32(0.3)
_LOGIT_UNIT, _ERROR_UNIT = 4096, 64  # lines store both in fixed point
_MAX_LOGIT, _MAX_ERRORS = 2**15 - 2, 2**16 - 1

# Trust in a line depends on its total, in steps, and on whether it has 1, 2 or more digits.
_TOTAL_STEPS = np.searchsorted([2, 3, 4, 6, 12, 32, 128], np.arange(129), "right").astype(np.uint8)
_N_CONFIDENCES = 8 * 3

LINE = record(  # one cache line
    logits=(np.int16, WIDTH),
    counts=(np.uint8, WIDTH),
    key=np.int64,
    used=np.uint16,
    errors=np.uint16,
    tally=np.uint16,
    distinct=np.uint8,
    latest=np.uint8,  # the last digit, and above it the one before
)
WEIGHT = record(weight=f32, squares=f32)
WEIGHT_SET = record(
    estimate=(f32, WIDTH),  # a lane for each context
    recency=(f32, WIDTH),
    estimate_squares=(f32, WIDTH),
    recency_squares=(f32, WIDTH),
)
_INPUT = record(
    evidence=(f32, WIDTH),  # how far the line moves the log-probabilities of its shorter context
    context=np.int64,
    row=np.int64,
    trust=np.int64,  # where its two weights are
    padding=(np.int64, 5),
)
_FIRST_MATCH_WEIGHT = 2 * N_CONTEXTS * _N_CONFIDENCES
_UNTRIED = -2  # in `row`: a nested context is not looked up until a shorter one has repeated


class Blend(NamedTuple):
    table: Table
    weights: Records  # chosen by each line's confidence, and by the kind of match
    sets: Records  # added to those, and chosen by the last symbol
    inputs: Records  # (N_CONTEXTS,): the digit in question
    work: Floats32  # (3, WIDTH)


class Choice(NamedTuple):
    """One digit to predict."""

    node: int  # tells it from the other digits of other codes
    allowed: Lanes  # 1 for each value that it can have
    expected: int  # by the match, or -1
    match_kind: int
    weight_set: int


def new_blend(max_bytes: int) -> Blend:
    weights = np.zeros(_FIRST_MATCH_WEIGHT + N_MATCH_KINDS, WEIGHT)
    weights["squares"] = _FIRST_SQUARES
    estimates = weights["weight"][:_FIRST_MATCH_WEIGHT:2].reshape(N_CONTEXTS, _N_CONFIDENCES)
    estimates[0], estimates[1:FIRST_NESTED], estimates[FIRST_NESTED:] = 1.0, 0.05, 0.5
    weights["weight"][_FIRST_MATCH_WEIGHT:] = np.linspace(0.5, 1.25, N_MATCH_KINDS)
    sets = aligned_zeros((N_WEIGHT_SETS,), WEIGHT_SET)
    sets["estimate_squares"] = sets["recency_squares"] = _FIRST_SQUARES
    inputs, work = aligned_zeros((N_CONTEXTS,), _INPUT), aligned_zeros((3, WIDTH), f32)
    return Blend(new_table(LINE, max_bytes), weights, sets, inputs, work)


@inline
def expect_lines(blend: Blend, node: int) -> None:
    for k in range(N_CONTEXTS):
        expect(blend.table, mix(blend.inputs[k].context, node))


@inline
def _recency(line: Record) -> Lanes:
    return fma(one_hot(line.latest >> 4), 0.25, one_hot(line.latest & 15) * 0.5)


@inline
def predict_digit(blend: Blend, choice: Choice) -> Lanes:
    """Each value's probability, up to a factor."""
    row = MISSING
    for k in range(N_CONTEXTS):
        if k > FIRST_NESTED and row < 0:
            row = _UNTRIED
        else:
            row = find(blend.table, mix(blend.inputs[k].context, choice.node))
        blend.inputs[k].row = row

    weight_set = blend.sets[choice.weight_set]
    shorter, shorter_log = choice.allowed / total(choice.allowed), splat(0)
    match_weight = blend.weights[_FIRST_MATCH_WEIGHT + choice.match_kind].weight
    logits = fma(one_hot(choice.expected), match_weight, (choice.allowed - 1) * 1e6)
    for k in range(N_CONTEXTS):
        source = blend.inputs[k]
        if source.row < 0:
            continue
        line = blend.table.rows[np.uint64(source.row)]
        strength = _STRENGTH + _STRENGTH_PER_DIGIT * f32(line.distinct)
        estimate = fma(shorter, strength, load(line.counts, 0)) * (f32(1) / (line.tally + strength))
        estimate_log = log2(estimate + 1e-12)
        evidence = estimate_log - shorter_log
        if k == 0 or k >= FIRST_NESTED:
            shorter, shorter_log = estimate, estimate_log
        store(source.evidence, 0, evidence)
        confidence = _TOTAL_STEPS[min(line.tally, 128)] + 8 * min(max(line.distinct - 1, 0), 2)
        trust = np.uint64(2 * (k * _N_CONFIDENCES + confidence))
        source.trust = trust
        logits = fma(evidence, blend.weights[trust].weight + weight_set.estimate[k], logits)
        recency_weight = blend.weights[trust + np.uint64(1)].weight + weight_set.recency[k]
        logits += fma(_recency(line), recency_weight, load(line.logits, 0) * (1 / _LOGIT_UNIT))
    return exp2(maximum(logits - largest(logits), _LOWEST_LOGIT)) * choice.allowed


@inline
def learn_digit(
    blend: Blend, choice: Choice, proba: Lanes, digit: int, now: int, clock: int
) -> None:
    """Follows `predict_digit` on the same choice."""
    error = one_hot(digit) - proba
    errors, estimate_slopes, recency_slopes = blend.work[0], blend.work[1], blend.work[2]
    store(errors, 0, error)
    store(estimate_slopes, 0, splat(0))
    store(recency_slopes, 0, splat(0))
    squared_error = np.int64(total(error * error) * f32(_ERROR_UNIT) + f32(0.5))
    # Rounding would drop every small step, and so bias the logits. Dither spreads it evenly.
    dither = f32((clock * 40503) & 0xFFFF) * f32(2**-16) - f32(0.5)
    if choice.expected >= 0:
        match_weight = blend.weights[_FIRST_MATCH_WEIGHT + choice.match_kind]
        _descend(match_weight, errors[choice.expected], _MATCH_STEP)
    for k in range(N_CONTEXTS):
        source = blend.inputs[k]
        if source.row < 0:
            continue
        line, trust = blend.table.rows[np.uint64(source.row)], np.uint64(source.trust)
        estimate_slopes[k] = total(error * load(source.evidence, 0))
        recency_slopes[k] = (
            f32(0.5) * errors[line.latest & 15] + f32(0.25) * errors[line.latest >> 4]
        )
        _descend(blend.weights[trust], estimate_slopes[k], _ESTIMATE_STEP)
        _descend(blend.weights[trust + np.uint64(1)], recency_slopes[k], _RECENCY_STEP)
        line.errors = min(line.errors + squared_error, _MAX_ERRORS)
        slowing = f32(1) + f32(line.errors) * (_LOGIT_SLOWING / f32(_ERROR_UNIT))
        step = _LOGIT_STEP * f32(_LOGIT_UNIT) / math.sqrt(slowing * math.sqrt(slowing))
        moved = fma(error, step, load(line.logits, 0) + dither)
        store(line.logits, 0, minimum(maximum(moved, -_MAX_LOGIT), _MAX_LOGIT))
        _count(line, digit, now)
    # Only now: a new line may take the place of one that was just used.
    for k in range(N_CONTEXTS):
        if blend.inputs[k].row == MISSING:
            row = vacate(blend.table, now)
            enter(blend.table, row, mix(blend.inputs[k].context, choice.node), now)
            line = blend.table.rows[row]
            store(line.logits, 0, error * (_LOGIT_STEP * f32(_LOGIT_UNIT)))
            store(line.counts, 0, one_hot(digit))
            line.errors, line.tally, line.distinct = squared_error, 1, 1
            line.latest = digit << 4 | digit
    weight_set = blend.sets[choice.weight_set]
    _descend_all(
        weight_set.estimate, weight_set.estimate_squares, estimate_slopes, _SET_ESTIMATE_STEP
    )
    _descend_all(weight_set.recency, weight_set.recency_squares, recency_slopes, _SET_RECENCY_STEP)


@inline
def _count(line: Record, digit: int, now: int) -> None:
    if line.counts[digit] == _MAX_COUNT:
        halved = floor(fma(load(line.counts, 0), 0.5, 0.5))
        store(line.counts, 0, halved)
        line.tally = total(halved)
    line.distinct += line.counts[digit] == 0
    line.counts[digit] += 1
    line.tally += 1
    line.latest, line.used = line.latest << 4 | digit, now


@inline
def _descend(weight: Record, slope: np.float32, step: np.float32) -> None:
    # The tiny term keeps the sum from fading into denormal numbers, which are slow.
    weight.squares = weight.squares * _FADE + (slope * slope + f32(1e-12))
    weight.weight += slope * step / math.sqrt(weight.squares + _LEAST_SQUARES)


@inline
def _descend_all(weights: Floats32, squares: Floats32, slopes: Floats32, step: np.float32) -> None:
    slope = load(slopes, 0)
    summed = fma(load(squares, 0), _FADE, fma(slope, slope, 1e-12))
    store(squares, 0, summed)
    store(weights, 0, load(weights, 0) + slope * step / sqrt(summed + _LEAST_SQUARES))
