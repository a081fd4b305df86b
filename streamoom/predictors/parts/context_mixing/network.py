"""Predicts one digit of a code, a choice among 16, from what followed several contexts.

Each context has a row of counts, which is smoothed towards a shorter context's, as in PPM with
blending and update exclusion. The estimates are mixed as in PAQ, in the logarithmic domain: they
are summed with learnt weights, together with each row's latest values, its own learnt logits, and
the value that the longest match expects. A softmax makes that a distribution, and every weight
takes a step down the gradient of its codelength.

Where sequences interleave, it also matters whether a history has had to wait. That is known only
some time after its last event, so a second softmax adds it, and the first learns without it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamoom._native.arrays import aligned_zeros
from streamoom._native.jit import Floats32, Record, Records, inline, record, unsigned, wide
from streamoom._native.simd import (
    WIDTH,
    Lanes,
    exact_total,
    exp2,
    fma,
    largest,
    load,
    maximum,
    one_hot,
    rough_log2_ratio,
    splat,
    store,
    total,
)
from streamoom.context import table
from streamoom.context.table import MISSING, Table, mix
from streamoom.predictors.parts.context_mixing import rows, weights
from streamoom.predictors.parts.context_mixing.contexts import BACKOFF, N_WAITING, Context, compiled
from streamoom.predictors.parts.context_mixing.rows import LOGIT_UNIT
from streamoom.predictors.parts.context_mixing.weights import N_CHOSEN

MAX_DIGITS = 7  # enough to spell symbols.MAX_ALPHABET codes

ROW_SHIFT = 6  # a row's number is shifted by this much, to make room for its context's tag

f32 = np.float32

# Each pair is for a context without `backoff`, and for one with it.
_STRENGTHS = np.array([0.6, 1.5], f32)  # of the shorter context's estimate, in counts
_STRENGTHS_PER_VALUE = np.array([1.15, 1.6], f32)  # added for each distinct one
_LOGIT_STEPS = np.array([0.045, 0.095], f32)
_FIRST_LOGIT_STEP, _WAITING_STEP = f32(0.07), f32(0.4)
_EXCLUDING_COUNT = 2  # a value that a context has had this often is not counted in shorter ones
# A digit that was foreseen with an error below these takes no gradient step, and adds no rows.
# That halves the table, for about a thousandth more bits.
_WORTH_A_STEP, _WORTH_A_ROW = f32(0.01), f32(0.05)
# Most rows are never used again. A new one is dated this many ticks back, so that a full table
# gives those up first.
_PROBATION = 4_096
_LOWEST_LOGIT = -22.0  # below the largest, so that no digit is ever impossible

_QUERY = record(  # about the history in question
    first_context=np.uint32,  # where its own begin
    n_mixed=(np.uint32, 2),  # those of the first softmax, for a first digit and a later one
    has_waited=np.uint32,
    last_symbol_set=np.uint32,
    position_set=np.uint32,
    match_kind=np.uint32,
    expected=np.int64,  # the code that the longest match expects, or a negative number
    expected_place=np.int64,  # the value of its first digit
    admits_new=np.int64,
    recency=f32,  # how much the rows' latest values count
    lasting=f32,  # the share of the longest context's estimate, which adapts slowly
    n_digits=np.int64,  # of the code in question
)
_DIGIT = record(
    allowed=(f32, WIDTH),  # 1 for each value that it can have
    mixed=(f32, WIDTH),  # the first softmax
    proba=(f32, WIDTH),  # of each value, up to `scale`
    errors=(f32, WIDTH),  # of the first softmax
    # By lane:
    estimate_weights=(f32, WIDTH),
    recency_weights=(f32, WIDTH),
    estimate_slopes=(f32, WIDTH),
    recency_slopes=(f32, WIDTH),
    # By context:
    keys=(np.int64, WIDTH),
    rows=(np.int32, WIDTH),
    # For each of the first softmax's rows:
    found=(np.uint64, WIDTH),  # its number, and its context's tag
    found_keys=(np.int64, WIDTH),
    evidence=(f32, (WIDTH, WIDTH)),  # how far it moves its shorter context's log-probabilities
    sets=(np.uint32, N_CHOSEN),
    n_mixed=np.uint32,
    n_contexts=np.uint32,  # with those of the second softmax
    n_found=np.uint64,
    scale=np.float64,
    node=np.int64,  # tells it from the other digits of all codes
    expected=np.int64,  # its value according to the match, or -1
    value=np.int64,
)


class Network(NamedTuple):
    contexts: Records
    table: Table
    sets: Records
    match_weights: Records
    query: Records  # (1,)
    digits: Records  # (MAX_DIGITS,): of the code in question
    estimates: Floats32  # scratch: the uniform one, and then each row's


def new_network(contexts: Sequence[Context], max_bytes: int) -> Network:
    return Network(
        compiled(contexts),
        table.new_table(rows.ROW, max_bytes),
        weights.new_sets(contexts),
        weights.new_match_weights(),
        np.zeros(1, _QUERY),
        aligned_zeros((MAX_DIGITS,), _DIGIT),
        aligned_zeros((WIDTH * WIDTH,), f32),
    )


@inline
def locate_rows(network: Network, digit: Record) -> None:
    """Work out the digit's key in each context, and start to fetch its place in the index."""
    query, node = network.query[0], digit.node
    first, digit.n_mixed = unsigned(query.first_context), query.n_mixed[unsigned(node > 0)]
    digit.n_contexts = digit.n_mixed + N_WAITING * (query.has_waited and node == 0)
    for k in range(unsigned(digit.n_contexts)):
        digit.keys[k] = key = mix(network.contexts[first + k].key, node)
        table.fetch_place(network.table, key)


@inline
def fetch_rows(network: Network, digit: Record) -> None:
    """List the rows that the digit seems to have, and start to fetch them."""
    first, n_found = unsigned(network.query[0].first_context), unsigned(0)
    for k in range(unsigned(digit.n_mixed)):
        row = table.fetch_row(network.table, digit.keys[k])
        n_found = _list_row(digit, k, n_found, row, network.contexts[first + k].tag)
    digit.n_found = n_found
    for k in range(digit.n_mixed, digit.n_contexts):
        digit.rows[k] = table.find(network.table, digit.keys[k])


@inline
def _list_row(digit: Record, k: int, n_found: int, row: int, tag: int) -> int:
    # With no branch: which rows exist is as hard to foresee as the symbol.
    digit.rows[k], digit.found_keys[n_found] = row, digit.keys[k]
    digit.found[n_found] = row << ROW_SHIFT | tag
    return n_found + unsigned(row != MISSING)


@inline
def _row(network: Network, found: int) -> Record:
    return network.table.rows[found >> unsigned(ROW_SHIFT)]


@inline
def _lane(found: int) -> int:
    return found & unsigned(WIDTH - 1)


@inline
def _backoff(found: int) -> int:
    """1 or 0."""
    return (found // unsigned(BACKOFF)) & unsigned(1)


@inline
def _survey_rows(network: Network, digit: Record) -> tuple[int, int, bool]:
    """How many rows have `backoff`, the last of those, and whether all are the right ones."""
    order, longest, wrong = 0, unsigned(0), 0
    for k in range(digit.n_found):
        found = digit.found[k]
        wrong |= _row(network, found).key ^ digit.found_keys[k]
        order, longest = order + wide(_backoff(found)), found if _backoff(found) else longest
    return order, longest, wrong == 0


@inline
def choose_weights(network: Network, digit: Record) -> None:
    """After `fetch_rows`."""
    query = network.query[0]
    order, longest, are_right = _survey_rows(network, digit)
    if not are_right:
        first, digit.n_found = unsigned(query.first_context), 0
        for k in range(unsigned(digit.n_mixed)):
            row, tag = table.find(network.table, digit.keys[k]), network.contexts[first + k].tag
            digit.n_found = _list_row(digit, k, digit.n_found, row, tag)
        order, longest, _ = _survey_rows(network, digit)
    agrees = order > 0 and _row(network, longest).latest & 15 == digit.expected
    by_order = 3 * min(order, weights.N_ORDERS - 1) + (digit.expected >= 0) + agrees
    is_later = digit.node > 0
    digit.sets[0], digit.sets[1] = query.last_symbol_set, weights.BY_DIGIT + is_later
    digit.sets[2] = query.position_set + is_later
    digit.sets[3] = weights.BY_ORDER + 2 * by_order + is_later
    estimate, recency = splat(0), splat(0)
    for k in range(N_CHOSEN):
        chosen = network.sets[digit.sets[k]]
        estimate, recency = estimate + load(chosen.estimate, 0), recency + load(chosen.recency, 0)
    store(digit.estimate_weights, 0, estimate)
    store(digit.recency_weights, 0, recency * query.recency)


@inline
def _softmax(logits: Lanes, allowed: Lanes) -> Lanes:
    """Up to a factor."""
    return exp2(maximum(logits - largest(logits), _LOWEST_LOGIT)) * allowed


@inline
def predict_digit(network: Network, digit: Record) -> None:
    """Mix the rows that `fetch_rows` found into the digit's distribution."""
    query, estimates, allowed = network.query[0], network.estimates, load(digit.allowed, 0)
    store(estimates, 0, allowed * (f32(1) / total(allowed)))
    match_weight = network.match_weights[query.match_kind].weight
    logits = fma(one_hot(digit.expected), match_weight, (allowed - 1) * 1e6)
    own, base, at = splat(0), unsigned(0), unsigned(0)
    for k in range(digit.n_found):
        found = digit.found[k]
        row, lane, backoff = _row(network, found), _lane(found), _backoff(found)
        strength = _STRENGTHS[backoff] + _STRENGTHS_PER_VALUE[backoff] * f32(row.distinct)
        share, shorter = f32(1) / (f32(row.tally) + strength), load(estimates, base)
        estimate = fma(shorter, strength * share, load(row.counts, 0) * share)
        evidence = rough_log2_ratio(estimate, shorter)
        store(digit.evidence, at, evidence)
        at += unsigned(WIDTH)
        store(estimates, at, estimate)
        base = at if backoff else base
        recency = rows.recency(row) * digit.recency_weights[lane]
        logits += fma(evidence, digit.estimate_weights[lane], recency)
        own += load(row.logits, 0)
    logits = fma(own, 1 / LOGIT_UNIT, logits)
    proba = _softmax(logits, allowed)
    store(digit.mixed, 0, proba * (f32(1) / total(proba)))
    if digit.n_contexts > digit.n_mixed:
        proba = _softmax(logits + _effect_of_waiting(network, digit), allowed)
    if query.lasting > 0:
        lasting = load(estimates, base) * allowed
        proba = fma(
            proba, (1 - query.lasting) / total(proba), lasting * (query.lasting / total(lasting))
        )
    store(digit.proba, 0, proba)
    digit.scale = 1 / exact_total(proba)


@inline
def _effect_of_waiting(network: Network, digit: Record) -> Lanes:
    effect = splat(0)
    for k in range(digit.n_mixed, digit.n_contexts):
        if digit.rows[k] != MISSING:
            effect += load(network.table.rows[digit.rows[k]].logits, 0)
    return effect * (1 / LOGIT_UNIT)


@inline
def _last_error(digit: Record) -> Lanes:
    return one_hot(digit.value) - load(digit.proba, 0) * digit.scale


@inline
def learn_digit(network: Network, digit: Record, now: int, clock: int) -> None:
    """Count the digit and adapt the weights. All digits share those, so predict them all first."""
    query, value = network.query[0], unsigned(digit.value)
    error = one_hot(digit.value) - load(digit.mixed, 0)
    store(digit.errors, 0, error)
    # Rounding would drop every small step, and so bias the logits. Dither spreads it evenly.
    dither = f32((clock * 40503) & 0xFFFF) * f32(2**-16) - f32(0.5)
    takes_step = digit.errors[value] >= _WORTH_A_STEP
    if takes_step:
        _adapt_rows(network, digit, error, dither)
    excluded = 0
    for k in range(wide(digit.n_found) - 1, -1, -1):
        found = digit.found[unsigned(k)]
        row, backoff = _row(network, found), wide(_backoff(found))
        excludes = backoff & wide(row.counts[value] >= _EXCLUDING_COUNT)
        rows.count(row, value, 1 - (excluded & backoff))
        row.used, excluded = now, excluded | excludes
    if takes_step:
        for k in range(N_CHOSEN):
            slopes = load(digit.estimate_slopes, 0), load(digit.recency_slopes, 0) * query.recency
            weights.descend(network.sets[digit.sets[k]], slopes[0], slopes[1])
        if digit.expected >= 0:
            match = network.match_weights[query.match_kind]
            weights.descend_match(match, digit.errors[digit.expected])
    for k in range(digit.n_mixed, digit.n_contexts):
        if digit.rows[k] != MISSING:
            row, last = network.table.rows[digit.rows[k]], _last_error(digit)
            rows.adapt(row, last, rows.squared(last), _WAITING_STEP, dither)
            row.used = now


@inline
def _adapt_rows(network: Network, digit: Record, error: Lanes, dither: np.float32) -> None:
    """Move each row's logits, and note the slopes of its two weights."""
    store(digit.estimate_slopes, 0, splat(0))
    store(digit.recency_slopes, 0, splat(0))
    size = rows.squared(error)
    for k in range(digit.n_found):
        found = digit.found[k]
        row, lane = _row(network, found), _lane(found)
        digit.estimate_slopes[lane] = total(error * load(digit.evidence, k * unsigned(WIDTH)))
        digit.recency_slopes[lane] = rows.recency_slope(row, digit.errors)
        rows.adapt(row, error, size, _LOGIT_STEPS[_backoff(found)], dither)


@inline
def add_rows(network: Network, digit: Record, now: int) -> None:
    """Make rows for a surprising digit. They may displace other digits', so learn those first."""
    if digit.errors[digit.value] < _WORTH_A_ROW:
        return
    query, lacked_last = network.query[0], False
    for k in range(digit.n_contexts):
        lacks = digit.rows[k] == MISSING
        if lacks and not (lacked_last and network.contexts[query.first_context + k].extends):
            row = network.table.rows[_new_row(network.table, digit.keys[k], now)]
            if k < digit.n_mixed:
                rows.begin(row, digit.value, load(digit.errors, 0), _FIRST_LOGIT_STEP)
            else:
                rows.begin(row, digit.value, _last_error(digit), _WAITING_STEP)
        lacked_last = lacks


@inline
def _new_row(held: Table, key: int, now: int) -> int:
    index = table.vacate(held, now)
    table.enter(held, index, key, now - _PROBATION)
    return index


@inline
def shared_row(network: Network, node: int, now: int) -> int:
    """A node's row in the first context, which every history has. It is made if need be."""
    key = mix(network.contexts[0].first_key, node)
    index = table.find(network.table, key)
    if index == MISSING:
        index = _new_row(network.table, key, now)
        rows.clear(network.table.rows[index])
    return index
