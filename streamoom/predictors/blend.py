"""Predicts one digit of a code, a choice among 16, from what followed several contexts.

Each context has a line of counts, which is smoothed towards a shorter context's. The logarithms
of those estimates are summed with learnt weights, together with each line's latest digits, its
own learnt logits, and the digit that the longest match expects. A softmax makes that a
distribution, and every weight takes a gradient step on its codelength.
"""

from typing import NamedTuple

import numpy as np

from streamoom._native.arrays import aligned_zeros
from streamoom._native.jit import Floats32, Integers, Record, Records, inline, record, wide
from streamoom._native.simd import (
    WIDTH,
    Lanes,
    exact_total,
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
from streamoom.context.table import (
    MISSING,
    Table,
    enter,
    fetch_place,
    fetch_row,
    find,
    mix,
    new_table,
    vacate,
)

# Context 0 is the empty one. Those before FIRST_NESTED are each smoothed towards it; from there
# on, each extends the one before.
N_CONTEXTS = 10
FIRST_NESTED = 5
MAX_DIGITS = 6  # enough to spell symbols.MAX_ALPHABET codes
N_MATCH_KINDS = 128
N_WEIGHT_SETS = 64

f32 = np.float32

# A context's prior strength, in counts: a constant, and more for each distinct digit.
_STRENGTH, _STRENGTH_PER_DIGIT = f32(1.5), f32(1.2)
_MAX_COUNT = 255  # then all of a line's counts are halved, so old evidence fades
# A digit that was foreseen with an error below these takes no gradient step, and adds no lines.
# That halves the table, for about a thousandth more bits.
_WORTH_A_STEP, _WORTH_A_LINE = f32(0.01), f32(0.05)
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
_DIGIT = record(  # one digit of the code in question
    allowed=(f32, WIDTH),  # 1 for each value that it can have
    proba=(f32, WIDTH),  # of each value, up to `scale`
    errors=(f32, WIDTH),
    estimate_slopes=(f32, WIDTH),  # these four have a place for each context
    recency_slopes=(f32, WIDTH),
    rows=(np.int32, WIDTH),
    trusts=(np.uint32, WIDTH),  # where the line's two weights are
    # How far each line moves the log-probabilities of its shorter context.
    evidence=(f32, (N_CONTEXTS, WIDTH)),
    scale=np.float64,
    node=np.int64,  # tells it from the other digits of all codes
    expected=np.int64,  # its value according to the match, or -1
    value=np.int64,
    keys=(np.int64, N_CONTEXTS + 2),  # two spares fill the last cache line
)
_FIRST_MATCH_WEIGHT = 2 * N_CONTEXTS * _N_CONFIDENCES
_BITS_OF_ONE = 0x3F7A0000  # just under 1.0 as a float32, which centres the error
_UNTRIED = -2  # in `rows`: a nested context is not looked up until a shorter one has repeated


class Blend(NamedTuple):
    table: Table
    weights: Records  # chosen by each line's confidence, and by the kind of match
    sets: Records  # added to those, and chosen by the last symbol
    contexts: Integers  # (N_CONTEXTS,): keys, for the history in question
    digits: Records  # (MAX_DIGITS,)


def new_blend(max_bytes: int) -> Blend:
    weights = np.zeros(_FIRST_MATCH_WEIGHT + N_MATCH_KINDS, WEIGHT)
    weights["squares"] = _FIRST_SQUARES
    estimates = weights["weight"][:_FIRST_MATCH_WEIGHT:2].reshape(N_CONTEXTS, _N_CONFIDENCES)
    estimates[0], estimates[1:FIRST_NESTED], estimates[FIRST_NESTED:] = 1.0, 0.05, 0.5
    weights["weight"][_FIRST_MATCH_WEIGHT:] = np.linspace(0.5, 1.25, N_MATCH_KINDS)
    sets = aligned_zeros((N_WEIGHT_SETS,), WEIGHT_SET)
    sets["estimate_squares"] = sets["recency_squares"] = _FIRST_SQUARES
    contexts, digits = np.zeros(N_CONTEXTS, np.int64), aligned_zeros((MAX_DIGITS,), _DIGIT)
    return Blend(new_table(LINE, max_bytes), weights, sets, contexts, digits)


@inline
def locate_lines(blend: Blend, digit: Record) -> None:
    for k in range(N_CONTEXTS):
        digit.keys[k] = mix(blend.contexts[k], digit.node)
        fetch_place(blend.table, digit.keys[k])


@inline
def fetch_lines(blend: Blend, digit: Record) -> None:
    for k in range(N_CONTEXTS):
        fetch_row(blend.table, digit.keys[k])


@inline
def find_lines(blend: Blend, digit: Record) -> None:
    row = MISSING
    for k in range(N_CONTEXTS):
        row = _UNTRIED if k > FIRST_NESTED and row < 0 else find(blend.table, digit.keys[k])
        digit.rows[k] = row


@inline
def _recency(line: Record) -> Lanes:
    return fma(one_hot(line.latest >> 4), 0.25, one_hot(line.latest & 15) * 0.5)


@inline
def predict_digit(blend: Blend, query: Record, digit: Record) -> None:
    """Follows `find_lines`."""
    weight_set, allowed = blend.sets[query.weight_set], load(digit.allowed, 0)
    shorter, shorter_log = allowed / total(allowed), splat(0)
    match_weight = blend.weights[_FIRST_MATCH_WEIGHT + query.match_kind].weight
    logits = fma(one_hot(digit.expected), match_weight, (allowed - 1) * 1e6)
    for k in range(N_CONTEXTS):
        if digit.rows[k] < 0:
            continue
        line = blend.table.rows[np.uint32(digit.rows[k])]
        strength = _STRENGTH + _STRENGTH_PER_DIGIT * f32(line.distinct)
        share = f32(1) / (f32(line.tally) + strength)
        estimate = fma(shorter, strength * share, load(line.counts, 0) * share)
        estimate_log = log2(estimate + 1e-12)
        evidence = estimate_log - shorter_log
        if k == 0 or k >= FIRST_NESTED:
            shorter, shorter_log = estimate, estimate_log
        store(digit.evidence, k * WIDTH, evidence)
        confidence = _TOTAL_STEPS[min(line.tally, 128)] + 8 * min(max(line.distinct - 1, 0), 2)
        trust = digit.trusts[k] = np.uint32(2 * (k * _N_CONFIDENCES + confidence))
        estimate_weight = blend.weights[trust].weight + weight_set.estimate[k]
        recency_weight = blend.weights[trust + np.uint32(1)].weight + weight_set.recency[k]
        own = fma(_recency(line), recency_weight, load(line.logits, 0) * (1 / _LOGIT_UNIT))
        logits += fma(evidence, estimate_weight, own)
    proba = exp2(maximum(logits - largest(logits), _LOWEST_LOGIT)) * allowed
    store(digit.proba, 0, proba)
    digit.scale = 1 / exact_total(proba)


@inline
def learn_digit(blend: Blend, query: Record, digit: Record, now: int, clock: int) -> None:
    """Follows `predict_digit` on all the digits of the code, since they share weights."""
    error = one_hot(digit.value) - load(digit.proba, 0) * digit.scale
    store(digit.errors, 0, error)
    if digit.errors[digit.value] >= _WORTH_A_STEP:
        _take_step(blend, query, digit, error, clock)
    for k in range(N_CONTEXTS):
        if digit.rows[k] >= 0:
            _count(blend.table.rows[np.uint32(digit.rows[k])], digit.value, now)


@inline
def _take_step(blend: Blend, query: Record, digit: Record, error: Lanes, clock: int) -> None:
    errors = digit.errors
    store(digit.estimate_slopes, 0, splat(0))
    store(digit.recency_slopes, 0, splat(0))
    squared_error = _squared(error)
    # Rounding would drop every small step, and so bias the logits. Dither spreads it evenly.
    dither = f32((clock * 40503) & 0xFFFF) * f32(2**-16) - f32(0.5)
    if digit.expected >= 0:
        match_weight = blend.weights[_FIRST_MATCH_WEIGHT + query.match_kind]
        _descend(match_weight, errors[digit.expected], _MATCH_STEP)
    for k in range(N_CONTEXTS):
        if digit.rows[k] < 0:
            continue
        line, trust = blend.table.rows[np.uint32(digit.rows[k])], digit.trusts[k]
        slope = digit.estimate_slopes[k] = total(error * load(digit.evidence, k * WIDTH))
        _descend(blend.weights[trust], slope, _ESTIMATE_STEP)
        slope = f32(0.5) * errors[line.latest & 15] + f32(0.25) * errors[line.latest >> 4]
        digit.recency_slopes[k] = slope
        _descend(blend.weights[trust + np.uint32(1)], slope, _RECENCY_STEP)
        line.errors = min(line.errors + squared_error, _MAX_ERRORS)
        slowing = f32(1) + f32(line.errors) * (_LOGIT_SLOWING / f32(_ERROR_UNIT))
        step = _LOGIT_STEP * f32(_LOGIT_UNIT) * _inverse_power(slowing, 3)
        moved = fma(error, step, load(line.logits, 0) + dither)
        store(line.logits, 0, minimum(maximum(moved, -_MAX_LOGIT), _MAX_LOGIT))
    chosen = blend.sets[query.weight_set]
    _descend_all(
        chosen.estimate, chosen.estimate_squares, digit.estimate_slopes, _SET_ESTIMATE_STEP
    )
    _descend_all(chosen.recency, chosen.recency_squares, digit.recency_slopes, _SET_RECENCY_STEP)


@inline
def add_lines(blend: Blend, digit: Record, now: int) -> None:
    """Follows `learn_digit` on all the digits, since a new line may displace one of theirs."""
    if digit.errors[digit.value] < _WORTH_A_LINE:
        return
    for k in range(N_CONTEXTS):
        if digit.rows[k] == MISSING:
            row, error = vacate(blend.table, now), load(digit.errors, 0)
            enter(blend.table, row, digit.keys[k], now)
            line = blend.table.rows[row]
            store(line.logits, 0, error * (_LOGIT_STEP * f32(_LOGIT_UNIT)))
            store(line.counts, 0, one_hot(digit.value))
            line.errors, line.tally, line.distinct = _squared(error), 1, 1
            line.latest = digit.value << 4 | digit.value


@inline
def _squared(error: Lanes) -> int:
    return wide(total(error * error) * f32(_ERROR_UNIT) + f32(0.5))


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
def _inverse_power(x: np.float32, quarters: int) -> np.float32:
    """x ** (-quarters / 4) to a few percent, which suits a step size: bits act as a logarithm."""
    logarithm = np.float32(x).view(np.int32) - _BITS_OF_ONE
    return np.int32(_BITS_OF_ONE - (logarithm * quarters >> 2)).view(np.float32)


@inline
def _descend(weight: Record, slope: np.float32, step: np.float32) -> None:
    # The tiny term keeps the sum from fading into denormal numbers, which are slow.
    weight.squares = weight.squares * _FADE + (slope * slope + f32(1e-12))
    weight.weight += slope * step * _inverse_power(weight.squares + _LEAST_SQUARES, 2)


@inline
def _descend_all(weights: Floats32, squares: Floats32, slopes: Floats32, step: np.float32) -> None:
    slope = load(slopes, 0)
    summed = fma(load(squares, 0), _FADE, fma(slope, slope, 1e-12))
    store(squares, 0, summed)
    store(weights, 0, load(weights, 0) + slope * step / sqrt(summed + _LEAST_SQUARES))
