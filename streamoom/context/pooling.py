"""The classifier's kernel: counts for each combination of features, pooled by learnt exponents.

A context is a subset of the features, with their values. It gives each label the weight that the
sequential rule gives to the label's count there. A label's probability is proportional to the
product of those weights, each raised to an exponent, and of a correction that follows drift.
AdaGrad learns both from the codelength. Contexts with the same feature names share an exponent.

This is logarithmic opinion pooling: the many-label form of the logistic mixing that context-mixing
compressors such as PAQ use.
"""

import math
from typing import NamedTuple

import numpy as np

from streamoom._native.arrays import enlarged
from streamoom._native.jit import Entry, Floats, Integers, Record, Records, inline, kernel, record
from streamoom._storage.fields import SIGNED, UNLIMITED, saved
from streamoom.context import table as tables
from streamoom.context.rules import RULES, gain, novelty
from streamoom.context.table import MISSING, Table, enter, find, has_room, mix, tick, vacate

MAX_FEATURES = 1_000
NAME_SHIFT = 40  # a feature's code is a hash of its name above the serial number of its value
FREE = -1  # in `born`
PREDICT, LEARN, LEARN_NEW = range(3)
NO_ROOM = -1.0

_MOST_COMBINED = 64  # all subsets of six features; of more features, only the smaller subsets
_PAGE = 8  # labels to a row
_MOST_TALLY = 2**31 - 1
_LEAST_LOGIT = -40.0  # keeps every probability positive
_EXPONENTS_SHARE = 1 / 16  # of the tables' memory

# AdaGrad's rates, and the squared gradient that each parameter starts from.
_SHARED_RATE, _GRADED_RATE, _EXPONENT_DAMPING = 0.4, 0.2, 4.0
_CORRECTION_RATE, _CORRECTION_DAMPING = 0.85, 10.0
_GRADE_STEPS = (2, 4, 16, 64)  # the counts from which a context's evidence is of the next grade

HEAD = record(
    rule=np.int64,
    clock=saved(np.int64),  # how many events have been learnt
    n_new=saved(np.int64),  # how many of them had a new label
    n_values=saved(np.int64),  # the serial number of the latest feature value
    n_labels=np.int64,
)
_COUNTS = record(
    key=saved(np.int64, *UNLIMITED),
    written=saved(np.int64),  # a label born after this has no count here: its place holds another's
    pages=saved(np.int64, *UNLIMITED),  # in a context's first row: a bit for each row, modulo 64
    tally=saved(np.int32, shape=(_PAGE,)),
    evidence=saved(np.float32, shape=(_PAGE,)),  # the logarithm of the rule's weight
    correction=saved(np.float32, *SIGNED, shape=(_PAGE,)),
    squares=saved(np.float32, shape=(_PAGE,)),  # AdaGrad's sum of squared gradients
    used=saved(np.uint16),
)
_EXPONENT = record(
    key=saved(np.int64, *UNLIMITED),
    value=saved(np.float64, *SIGNED),
    squares=saved(np.float64),
    used=saved(np.uint16),
)
_CONTEXT = record(
    key=np.int64,
    names=np.int64,  # the key of the shared part of its exponent
    graded=np.int64,  # and of the part for its amount of evidence
    size=np.int32,
    last=np.int32,  # its last feature
)


class Pool(NamedTuple):
    head: Records  # (1,)
    counts: Table
    exponents: Table
    born: Integers  # (labels,): when each code was given to its label
    proba: Floats  # (labels,)
    found: Integers  # (labels / _PAGE,): the rows of the context in question
    features: Integers  # (MAX_FEATURES,): the codes of x's known features
    contexts: Records


def new_pool(rule: str, max_bytes: int) -> Pool:
    head = np.zeros(1, HEAD)
    head["rule"] = RULES.index(rule)
    return Pool(
        head,
        tables.new_table(_COUNTS, int((1 - _EXPONENTS_SHARE) * max_bytes)),
        tables.new_table(_EXPONENT, int(_EXPONENTS_SHARE * max_bytes)),
        np.zeros(0, np.int64),
        np.zeros(0),
        np.zeros(0, np.int64),
        np.zeros(MAX_FEATURES, np.int64),
        np.zeros(MAX_FEATURES + 1, _CONTEXT),
    )


def with_room(pool: Pool, n_labels: int, n_features: int) -> Pool:
    """The pool in arrays that can hold that many labels, and learn that many features."""
    if n_labels > len(pool.born):
        pages = n_labels // _PAGE * 5 // 4 + 1
        born, proba = enlarged(pool.born, pages * _PAGE), np.zeros(pages * _PAGE)
        pool = pool._replace(born=born, proba=proba, found=np.zeros(pages, np.int64))
    rows = 2 * max(n_features + 1, _MOST_COMBINED)
    return pool._replace(
        counts=tables.with_room(pool.counts, rows), exponents=tables.with_room(pool.exponents, rows)
    )


@inline
def _combinations(n_features: int) -> tuple[int, int, float]:
    """The size of the largest subsets used, how many there are, and the sum of their shares."""
    size, count, of_size, shares = 0, 1, 1, 1.0
    while size < n_features:
        of_size = of_size * (n_features - size) // (size + 1)
        if size > 0 and count + of_size > _MOST_COMBINED:
            break
        size, count = size + 1, count + of_size
        shares += of_size * _share(size)
    return size, count, shares


@inline
def _share(size: int) -> float:
    """A context's share of the correction's rate. A large, rare context would mostly fit noise."""
    return 1.0 / (1 << size)


@inline
def _list_contexts(pool: Pool, n_known: int, largest: int) -> int:
    """Put each subset of the known features, up to that size, in `contexts`. Returns how many."""
    features, contexts = pool.features, pool.contexts
    for k in range(1, n_known):  # so that the order of x changes nothing
        while k > 0 and features[k - 1] > features[k]:
            features[k - 1], features[k] = features[k], features[k - 1]
            k -= 1
    contexts[0].last, count, parent = -1, 1, 0
    while parent < count and contexts[parent].size < largest:
        for k in range(contexts[parent].last + 1, n_known):
            context = contexts[count]
            context.key = mix(mix(contexts[parent].key, features[k]), 0)
            context.names = mix(contexts[parent].names, features[k] >> NAME_SHIFT)
            context.size, context.last = contexts[parent].size + 1, k
            count += 1
        parent += 1
    return count


@inline
def _find_rows(pool: Pool, context: Record) -> int:
    """Put the context's rows in `found`, and return how many pages it may have."""
    first = pool.found[0] = find(pool.counts, mix(context.key, 0))
    if first == MISSING:
        return 0
    n_pages = (pool.head[0].n_labels + _PAGE - 1) // _PAGE
    for page in range(1, n_pages):
        present = pool.counts.rows[first].pages >> (page & 63) & 1
        pool.found[page] = find(pool.counts, mix(context.key, page)) if present else MISSING
    return int(n_pages)


@inline
def _counted(pool: Pool, label: int) -> bool:
    """Whether the context in `found` has a count of this label."""
    row = pool.found[label // _PAGE]
    if row == MISSING or pool.counts.rows[row].tally[label % _PAGE] == 0:
        return False
    return bool(FREE < pool.born[label] <= pool.counts.rows[row].written)


@inline
def _exponent(pool: Pool, key: int) -> float:
    row = find(pool.exponents, key)
    return 0.0 if row == MISSING else float(pool.exponents.rows[row].value)


@inline
def _predict(pool: Pool, n_contexts: int, first_exponent: float, adaptive: bool) -> None:
    """Fill `proba` with the softmax of the contexts' weighted evidence."""
    rows, logits, n_labels = pool.counts.rows, pool.proba, pool.head[0].n_labels
    for label in range(n_labels):
        logits[label] = 0.0 if pool.born[label] != FREE else -np.inf
    for context in pool.contexts[:n_contexts]:
        n_places, total, distinct = _PAGE * _find_rows(pool, context), 0, 0
        for label in range(n_places):
            if _counted(pool, label):
                total += rows[pool.found[label // _PAGE]].tally[label % _PAGE]
                distinct += 1
        if distinct == 0:
            continue
        grade = int(distinct > 1)
        for step in _GRADE_STEPS:
            grade += 2 * (total >= step)
        context.graded = mix(mix(context.names, -1), grade)
        exponent = _exponent(pool, context.names) + _exponent(pool, context.graded)
        exponent = first_exponent + adaptive * exponent
        for label in range(n_places):
            if _counted(pool, label):
                row, place = rows[pool.found[label // _PAGE]], label % _PAGE
                logits[label] += exponent * row.evidence[place] + adaptive * row.correction[place]
    most, total_weight = -np.inf, 0.0
    for label in range(n_labels):
        most = max(most, logits[label])
    for label in range(n_labels):
        if pool.born[label] != FREE:
            logits[label] = math.exp(max(logits[label] - most, _LEAST_LOGIT))
        else:
            logits[label] = 0.0
        total_weight += logits[label]
    for label in range(n_labels):
        logits[label] /= total_weight


@inline
def _claim(table: Table, key: int, clock: int) -> tuple[int, bool]:
    """The row of that key, and whether it is new, in which case it holds a stale row's values."""
    row, now = find(table, key), tick(table, clock)
    is_new = row == MISSING
    if is_new:
        row = vacate(table, now)
        enter(table, row, key, now)
    table.rows[row].used = now
    return row, is_new


@inline
def _ascend_gradient(pool: Pool, key: int, slope: float, rate: float) -> None:
    """One AdaGrad step for the exponent with that key."""
    index, is_new = _claim(pool.exponents, key, pool.head[0].clock)
    row = pool.exponents.rows[index]
    if is_new:
        row.value = row.squares = 0.0
    row.squares += slope * slope
    row.value += rate * slope / math.sqrt(_EXPONENT_DAMPING + row.squares)


@inline
def _adapt(pool: Pool, context: Record, true_label: int, scale: float, shares: float) -> None:
    """Move a context's corrections and exponents towards the true label."""
    slope, rate = 0.0, _CORRECTION_RATE * _share(context.size) / shares
    for label in range(_PAGE * _find_rows(pool, context)):
        if _counted(pool, label):
            row, place = pool.counts.rows[pool.found[label // _PAGE]], label % _PAGE
            error = (label == true_label) - pool.proba[label]
            slope += error * row.evidence[place]
            row.squares[place] += error * error
            damping = math.sqrt(_CORRECTION_DAMPING + row.squares[place])
            row.correction[place] += rate * error / damping
    if slope != 0:
        _ascend_gradient(pool, context.names, slope, _SHARED_RATE * scale)
        _ascend_gradient(pool, context.graded, slope, _GRADED_RATE * scale)


@inline
def _writable_row(pool: Pool, context: Record, page: int) -> int:
    """A row to write in, cleared of what its earlier owners and forgotten labels left."""
    clock = pool.head[0].clock
    index, is_new = _claim(pool.counts, mix(context.key, page), clock)
    row = pool.counts.rows[index]
    if is_new:
        row.pages = 0
    for place in range(_PAGE):
        if is_new or pool.born[page * _PAGE + place] > row.written:
            row.tally[place] = 0
            row.evidence[place] = row.correction[place] = row.squares[place] = 0.0
    row.written = clock
    return index


@inline
def _count(pool: Pool, context: Record, label: int) -> None:
    page, place = label // _PAGE, label % _PAGE
    row = pool.counts.rows[_writable_row(pool, context, 0)]
    if page > 0:
        row.pages |= 1 << (page & 63)
        row = pool.counts.rows[_writable_row(pool, context, page)]
    row.tally[place] = min(row.tally[place] + 1, _MOST_TALLY)
    row.evidence[place] = math.log1p(gain(pool.head[0].rule, int(row.tally[place])))


@kernel
def _step(pool: Pool, n_features: int, n_known: int, label: int, job: int) -> float:
    """Fill `proba`, or learn. Returns the probability of a new label, or NO_ROOM."""
    head = pool.head[0]
    largest, n_possible, shares = _combinations(n_features)
    rows = 2 * n_possible
    if job != PREDICT and not (has_room(pool.counts, rows) and has_room(pool.exponents, rows)):
        return NO_ROOM
    n_contexts = _list_contexts(pool, n_known, largest)
    if job != LEARN_NEW and head.n_labels > 0:
        _predict(pool, n_contexts, 1 / n_possible, n_features > 0)
    if job != PREDICT:
        if job == LEARN and n_features > 0:
            for context in pool.contexts[:n_contexts]:
                _adapt(pool, context, label, 1 / math.sqrt(n_possible), shares)
        for context in pool.contexts[:n_contexts]:
            _count(pool, context, label)
        head.clock += 1
        head.n_new += job == LEARN_NEW
    return novelty(head.n_new, head.clock)


STEP = Entry(_step)
