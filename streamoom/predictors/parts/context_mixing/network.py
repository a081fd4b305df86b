"""Predicts one digit of a code, a choice among 16, from what followed several contexts.

Each context has a row of counts, which is smoothed towards a shorter context's, as in PPM with
blending. The estimates are mixed as in PAQ, in the logarithmic domain: they are summed with learnt
weights, together with each row's latest digits, its own learnt logits, and the digit that the
longest match expects. A softmax makes that a distribution, and every weight takes a step down the
gradient of its codelength, scaled as in RMSProp.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from streamoom._native.arrays import aligned_zeros
from streamoom._native.jit import Floats32, Record, Records, inline, record, wide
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
from streamoom._storage.fields import SIGNED, saved
from streamoom.context.table import (
    KEY,
    MISSING,
    USED,
    Table,
    enter,
    fetch_place,
    fetch_row,
    find,
    mix,
    new_table,
    vacate,
)
from streamoom.predictors.parts.context_mixing.contexts import Context, compiled

MAX_DIGITS = 6  # enough to spell symbols.MAX_ALPHABET codes
N_MATCH_KINDS = 128
N_WEIGHT_SETS = 64

f32 = np.float32

# A context's prior strength, in counts: a constant, and more for each distinct digit.
_STRENGTH, _STRENGTH_PER_DIGIT = f32(1.5), f32(1.2)
_MAX_COUNT = 255  # then all of a row's counts are halved, so old evidence fades
# A digit that was foreseen with an error below these takes no gradient step, and adds no rows.
# That halves the table, for about a thousandth more bits.
_WORTH_A_STEP, _WORTH_A_ROW = f32(0.01), f32(0.05)
_LOWEST_LOGIT = -22.0  # below the largest, so that no digit is ever impossible

# Step sizes. Weights divide theirs by the root of their fading sum of squared gradients.
_ESTIMATE_STEP, _RECENCY_STEP, _MATCH_STEP = f32(0.03), f32(0.1), f32(0.3)
_SET_ESTIMATE_STEP, _SET_RECENCY_STEP = f32(0.06), f32(0.1)
_FADE, _FIRST_SQUARES, _LEAST_SQUARES = f32(0.999), 1.6, f32(0.1)
# Logits divide theirs by a power 3/4 of the row's sum of squared errors.
_LOGIT_STEP, _LOGIT_SLOWING = f32(0.15), f32(0.3)
_LOGIT_UNIT, _ERROR_UNIT = 4096, 64  # rows store both in fixed point
_MAX_LOGIT, _MAX_ERRORS = 2**15 - 2, 2**16 - 1

# Trust in a row depends on its total, in steps, and on whether it has 1, 2 or more digits.
_TOTAL_STEPS = np.searchsorted([2, 3, 4, 6, 12, 32, 128], np.arange(129), "right").astype(np.uint8)
N_CONFIDENCES = 8 * 3

ROW = record(  # one cache line
    logits=saved(np.int16, *SIGNED, (WIDTH,)),
    counts=saved(np.uint8, shape=(WIDTH,)),
    key=KEY,
    used=USED,
    errors=saved(np.uint16),
    tally=saved(np.uint16),
    distinct=saved(np.uint8),
    latest=saved(np.uint8),  # the last digit, and above it the one before
)
_WEIGHT = record(weight=saved(f32, *SIGNED), squares=saved(f32))
_QUERY = record(  # about the history in question
    expected=np.int64,  # the code that the longest match expects, or a negative number
    match_kind=np.int64,
    weight_set=np.int64,
    admits_new=np.int64,
    codes_reused=np.int64,  # whether any symbol has been forgotten
    serves_fields=np.int64,  # whether the part for fields corrects the digits
    recency=f32,  # how much the rows' latest digits count
    lasting=f32,  # the share of the longest context's estimate, which adapts slowly
    n_digits=np.int64,  # of the code in question
)
_BITS_OF_ONE = 0x3F7A0000  # just under 1.0 as a float32, which centres the error
_UNTRIED = -2  # in `rows`: a context that extends one which has not repeated


@cache
def _records_for(n_contexts: int) -> tuple[np.dtype[Any], np.dtype[Any]]:
    """The types of a set of weights and of a digit. Each has a place for that many contexts."""
    weight_set = record(
        estimate=saved(f32, *SIGNED, (n_contexts,)),
        recency=saved(f32, *SIGNED, (n_contexts,)),
        estimate_squares=saved(f32, shape=(n_contexts,)),
        recency_squares=saved(f32, shape=(n_contexts,)),
    )
    digit = record(
        allowed=(f32, WIDTH),  # 1 for each value that it can have
        proba=(f32, WIDTH),  # of each value, up to `scale`
        errors=(f32, WIDTH),
        estimate_slopes=(f32, n_contexts),
        recency_slopes=(f32, n_contexts),
        rows=(np.int32, n_contexts),
        trusts=(np.uint32, n_contexts),  # where the row's two weights are
        keys=(np.int64, n_contexts),
        # How far each row moves the log-probabilities of its shorter context.
        evidence=(f32, (n_contexts, WIDTH)),
        scale=np.float64,
        node=np.int64,  # tells it from the other digits of all codes
        expected=np.int64,  # its value according to the match, or -1
        value=np.int64,
        padding=(np.int64, 4),  # to the end of a cache line
    )
    return weight_set, digit


class Network(NamedTuple):
    contexts: Records
    table: Table
    weights: Records  # for each context and confidence, those of its estimate and of its recency
    match_weights: Records  # for each kind of match
    sets: Records  # added to `weights`, and chosen by the last symbol
    query: Records  # (1,)
    digits: Records  # (MAX_DIGITS,): of the code in question


def new_network(contexts: Sequence[Context], max_bytes: int) -> Network:
    weights = np.zeros((len(contexts), N_CONFIDENCES, 2), _WEIGHT)
    weights["weight"][..., 0] = [[context.first_weight] for context in contexts]
    match_weights = np.zeros(N_MATCH_KINDS, _WEIGHT)
    match_weights["weight"] = np.linspace(0.5, 1.25, N_MATCH_KINDS)
    weights["squares"] = match_weights["squares"] = _FIRST_SQUARES
    # Each size is compiled anew, so there are few: 16, 32, 64 and so on.
    set_type, digit_type = _records_for(max(1 << (len(contexts) - 1).bit_length(), WIDTH))
    sets = aligned_zeros((N_WEIGHT_SETS,), set_type)
    sets["estimate_squares"] = sets["recency_squares"] = _FIRST_SQUARES
    return Network(
        compiled(contexts),
        new_table(ROW, max_bytes),
        weights.reshape(-1),
        match_weights,
        sets,
        np.zeros(1, _QUERY),
        aligned_zeros((MAX_DIGITS,), digit_type),
    )


@inline
def locate_rows(network: Network, digit: Record) -> None:
    """Work out the digit's key in each context, and start to fetch its place in the index."""
    for k in range(len(network.contexts)):
        digit.keys[k] = mix(network.contexts[k].key, digit.node)
        fetch_place(network.table, digit.keys[k])


@inline
def fetch_rows(network: Network, digit: Record) -> None:
    for k in range(len(network.contexts)):
        fetch_row(network.table, digit.keys[k])


@inline
def find_rows(network: Network, digit: Record) -> None:
    row = MISSING
    for k in range(len(network.contexts)):
        untried = row < 0 and network.contexts[k].extends
        row = digit.rows[k] = _UNTRIED if untried else find(network.table, digit.keys[k])


@inline
def _recency(row: Record) -> Lanes:
    return fma(one_hot(row.latest >> 4), 0.25, one_hot(row.latest & 15) * 0.5)


@inline
def predict_digit(network: Network, digit: Record) -> None:
    """Mix the rows that `find_rows` found into the digit's distribution."""
    query = network.query[0]
    weight_set, allowed = network.sets[query.weight_set], load(digit.allowed, 0)
    shorter, shorter_log = allowed / total(allowed), splat(0)
    match_weight = network.match_weights[query.match_kind].weight
    logits = fma(one_hot(digit.expected), match_weight, (allowed - 1) * 1e6)
    for k in range(len(network.contexts)):
        if digit.rows[k] < 0:
            continue
        row = network.table.rows[np.uint32(digit.rows[k])]
        strength = _STRENGTH + _STRENGTH_PER_DIGIT * f32(row.distinct)
        share = f32(1) / (f32(row.tally) + strength)
        estimate = fma(shorter, strength * share, load(row.counts, 0) * share)
        estimate_log = log2(estimate + 1e-12)
        evidence = estimate_log - shorter_log
        if network.contexts[k].backoff:
            shorter, shorter_log = estimate, estimate_log
        store(digit.evidence, k * WIDTH, evidence)
        confidence = _TOTAL_STEPS[min(row.tally, 128)] + 8 * min(max(row.distinct - 1, 0), 2)
        trust = digit.trusts[k] = np.uint32(2 * (k * N_CONFIDENCES + confidence))
        estimate_weight = network.weights[trust].weight + weight_set.estimate[k]
        recency_weight = network.weights[trust + np.uint32(1)].weight + weight_set.recency[k]
        own = fma(
            _recency(row), recency_weight * query.recency, load(row.logits, 0) * (1 / _LOGIT_UNIT)
        )
        logits += fma(evidence, estimate_weight, own)
    proba = exp2(maximum(logits - largest(logits), _LOWEST_LOGIT)) * allowed
    if query.lasting > 0:
        lasting = shorter * allowed
        proba = fma(
            proba, (1 - query.lasting) / total(proba), lasting * (query.lasting / total(lasting))
        )
    store(digit.proba, 0, proba)
    digit.scale = 1 / exact_total(proba)


@inline
def learn_digit(network: Network, digit: Record, now: int, clock: int) -> None:
    """Count the digit and adapt the weights. All digits share those, so predict them all first."""
    error = one_hot(digit.value) - load(digit.proba, 0) * digit.scale
    store(digit.errors, 0, error)
    if digit.errors[digit.value] >= _WORTH_A_STEP:
        _take_step(network, digit, error, clock)
    for k in range(len(network.contexts)):
        if digit.rows[k] >= 0:
            _count(network.table.rows[np.uint32(digit.rows[k])], digit.value, now)


@inline
def _take_step(network: Network, digit: Record, error: Lanes, clock: int) -> None:
    errors, query = digit.errors, network.query[0]
    for k in range(0, len(digit.estimate_slopes), WIDTH):
        store(digit.estimate_slopes, k, splat(0))
        store(digit.recency_slopes, k, splat(0))
    squared_error = _squared(error)
    # Rounding would drop every small step, and so bias the logits. Dither spreads it evenly.
    dither = f32((clock * 40503) & 0xFFFF) * f32(2**-16) - f32(0.5)
    if digit.expected >= 0:
        _descend(network.match_weights[query.match_kind], errors[digit.expected], _MATCH_STEP)
    for k in range(len(network.contexts)):
        if digit.rows[k] < 0:
            continue
        row, trust = network.table.rows[np.uint32(digit.rows[k])], digit.trusts[k]
        slope = digit.estimate_slopes[k] = total(error * load(digit.evidence, k * WIDTH))
        _descend(network.weights[trust], slope, _ESTIMATE_STEP)
        slope = f32(0.5) * errors[row.latest & 15] + f32(0.25) * errors[row.latest >> 4]
        slope = digit.recency_slopes[k] = slope * query.recency
        _descend(network.weights[trust + np.uint32(1)], slope, _RECENCY_STEP)
        row.errors = min(row.errors + squared_error, _MAX_ERRORS)
        slowing = f32(1) + f32(row.errors) * (_LOGIT_SLOWING / f32(_ERROR_UNIT))
        step = _LOGIT_STEP * f32(_LOGIT_UNIT) * _inverse_power(slowing, 3)
        moved = fma(error, step, load(row.logits, 0) + dither)
        store(row.logits, 0, minimum(maximum(moved, -_MAX_LOGIT), _MAX_LOGIT))
    chosen = network.sets[query.weight_set]
    _descend_all(
        chosen.estimate, chosen.estimate_squares, digit.estimate_slopes, _SET_ESTIMATE_STEP
    )
    _descend_all(chosen.recency, chosen.recency_squares, digit.recency_slopes, _SET_RECENCY_STEP)


@inline
def add_rows(network: Network, digit: Record, now: int) -> None:
    """Make rows for a surprising digit. They may displace other digits', so learn those first."""
    if digit.errors[digit.value] < _WORTH_A_ROW:
        return
    for k in range(len(network.contexts)):
        if digit.rows[k] == MISSING:
            index, error = vacate(network.table, now), load(digit.errors, 0)
            enter(network.table, index, digit.keys[k], now)
            row = network.table.rows[index]
            store(row.logits, 0, error * (_LOGIT_STEP * f32(_LOGIT_UNIT)))
            store(row.counts, 0, one_hot(digit.value))
            row.errors, row.tally, row.distinct = _squared(error), 1, 1
            row.latest = digit.value << 4 | digit.value


@inline
def shared_row(network: Network, node: int, now: int) -> int:
    """A node's row in the first context, which every history has. It is made if need be."""
    key = mix(network.contexts[0].first_key, node)
    index = find(network.table, key)
    if index == MISSING:
        index = vacate(network.table, now)
        enter(network.table, index, key, now)
        row = network.table.rows[index]
        store(row.logits, 0, splat(0))
        store(row.counts, 0, splat(0))
        row.errors = row.tally = row.distinct = row.latest = 0
    return index


@inline
def set_count(row: Record, value: int, count: int) -> None:
    """Give a value that count, and forget all else about it. Logits hold what a byte cannot."""
    row.distinct += (count > 0) - (row.counts[value] > 0)
    row.tally += min(count, _MAX_COUNT) - row.counts[value]
    row.counts[value] = min(count, _MAX_COUNT)
    row.logits[value] = min(math.log2(max(count / _MAX_COUNT, 1)) * _LOGIT_UNIT, _MAX_LOGIT)


@inline
def _squared(error: Lanes) -> int:
    return wide(total(error * error) * f32(_ERROR_UNIT) + f32(0.5))


@inline
def _count(row: Record, digit: int, now: int) -> None:
    if row.counts[digit] == _MAX_COUNT:
        halved = floor(fma(load(row.counts, 0), 0.5, 0.5))
        store(row.counts, 0, halved)
        row.tally = total(halved)
    row.distinct += row.counts[digit] == 0
    row.counts[digit] += 1
    row.tally += 1
    row.latest, row.used = row.latest << 4 | digit, now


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
    for k in range(0, len(weights), WIDTH):
        slope = load(slopes, k)
        summed = fma(load(squares, k), _FADE, fma(slope, slope, 1e-12))
        store(squares, k, summed)
        store(weights, k, load(weights, k) + slope * step / sqrt(summed + _LEAST_SQUARES))
