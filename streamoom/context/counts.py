"""Exact count tables: how often each symbol has followed each context of one order.

Contexts and (context, symbol) pairs are rows of one table. A context holds the sum of its pairs'
gains, so a probability takes two look-ups whatever the size of the alphabet.
"""

from typing import NamedTuple

import numpy as np

from streamoom._native.arrays import resized
from streamoom._native.jit import (
    Codes,
    Flags,
    Integers,
    Record,
    Records,
    bulk_kernel,
    inline,
    record,
    wide,
)
from streamoom._storage import fields
from streamoom._storage.fields import saved
from streamoom._storage.state import State, checked_array
from streamoom.context import ranking
from streamoom.context import table as tables
from streamoom.context.rules import RULES, gain
from streamoom.context.table import KEY, MISSING, USED, Table, enter, find, mix, tick, vacate

ROWS_PER_SYMBOL = 2
CONTEXT = -1  # in a row's `symbol`

_HEAD = record(rule=np.int64, n_births=saved(np.int64), ranked=np.bool_)
ROW = record(
    key=KEY,
    tally=saved(np.int64),
    gain=saved(np.float64),
    # A context's serial number, or a pair's context's row. Pairs are keyed by that number, so
    # a context that was forgotten and returns does not find its old pairs.
    origin=saved(np.int64),
    symbol=saved(np.int32, CONTEXT),
    used=USED,
)


class Counts(NamedTuple):
    head: Records  # (1,)
    table: Table
    words: Codes  # (rows, order): the symbols of each context's row, the latest first
    ranking: Records  # (rows,) once `ranked`: of each context's pairs, anchored at its own row
    context: Codes  # (order,): the context in question, the latest symbol first


def new_counts(order: int, rule: str, max_bytes: int) -> Counts:
    head = np.zeros(1, _HEAD)
    head[0] = (RULES.index(rule), 0, False)
    table = tables.new_table(ROW, max_bytes, extra_row_bytes=4 * order)
    words, context = np.zeros((0, order), np.int32), np.zeros(order, np.int32)
    return Counts(head, table, words, np.zeros(0, ranking.NODE), context)


def with_room(counts: Counts, rows: int = ROWS_PER_SYMBOL) -> Counts:
    return _with_table(counts, tables.with_room(counts.table, rows))


def limited(counts: Counts, max_bytes: int) -> Counts:
    if (max_rows := tables.rows_within(counts.table, max_bytes)) < counts.table.head[0].n_rows:
        _clear_from(counts, max_rows)
    return _with_table(counts, tables.limited(counts.table, max_bytes, movable=False))


def ranked(counts: Counts, max_bytes: int) -> Counts:
    """The counts with each context's pairs in order from now on, for which each row is larger."""
    counts.table.head["row_bytes"] += ranking.NODE.itemsize
    counts = limited(counts, max_bytes)
    counts.head["ranked"] = True
    _rank_all(counts := _with_table(counts, counts.table))
    return counts


def _with_table(counts: Counts, table: Table) -> Counts:
    def fitted(array: Records) -> Records:
        if len(array) == len(table.rows):
            return array
        return resized(array, len(table.rows), 2 * int(table.head[0].max_rows))

    nodes = fitted(counts.ranking) if counts.head["ranked"][0] else counts.ranking
    return Counts(counts.head, table, fitted(counts.words), nodes, counts.context)


def exported(counts: Counts) -> State:
    words = counts.words[: counts.table.head[0].n_rows].copy()
    return {**fields.exported(counts.head), "table": tables.exported(counts.table), "words": words}


def restored(empty: Counts, state: State) -> Counts:
    counts = _with_table(empty, tables.restored(empty.table, state["table"]))
    shape = int(counts.table.head[0].n_rows), len(empty.context)
    counts.words[: shape[0]] = checked_array(state["words"], "a context", np.int32, shape, -1)
    fields.fill(counts.head, state)
    return counts


@inline
def _context_key(counts: Counts) -> int:
    key = 0
    for symbol in counts.context:
        key = mix(key, symbol)
    return key


@inline
def _pair_key(context: Record, symbol: int) -> int:
    return mix(mix(context.key, context.origin), symbol)


@inline
def find_context(counts: Counts) -> int:
    return find(counts.table, _context_key(counts))


@inline
def find_pair(counts: Counts, context: int, symbol: int) -> int:
    if context == MISSING:
        return MISSING
    return find(counts.table, _pair_key(counts.table.rows[context], symbol))


@inline
def gain_of(counts: Counts, row: int) -> float:
    return 0.0 if row == MISSING else float(counts.table.rows[row].gain)


@inline
def add(counts: Counts, context: int, pair: int, symbol: int, times: int, clock: int) -> None:
    """Count a symbol after `counts.context`, given the rows that were found for them."""
    rows, now = counts.table.rows, tick(counts.table, clock)
    if context == MISSING:
        context = _claim(counts, _context_key(counts), now)
        _begin_context(counts, context)
        for k in range(len(counts.context)):
            counts.words[context, k] = counts.context[k]
    tally = times if pair == MISSING else rows[pair].tally + times
    grown = gain(counts.head[0].rule, tally)
    rows[context].gain += grown - gain_of(counts, pair)
    rows[context].tally += times
    rows[context].used = now
    if pair == MISSING:
        pair = _claim(counts, _pair_key(rows[context], symbol), now)
        rows[pair].symbol, rows[pair].origin = symbol, context
    rows[pair].tally, rows[pair].gain, rows[pair].used = tally, grown, now
    if len(counts.ranking) > 0 and pair != context:  # a full table may have given up the context
        ranking.promote(counts.ranking, rows, context, pair, times)


@inline
def _begin_context(counts: Counts, index: int) -> None:
    row = counts.table.rows[index]
    counts.head[0].n_births += 1
    row.symbol, row.origin, row.tally, row.gain = CONTEXT, counts.head[0].n_births, 0, 0.0
    if len(counts.ranking) > 0:
        ranking.clear(counts.ranking, index)


@inline
def _claim(counts: Counts, key: int, now: int) -> int:
    row = vacate(counts.table, now)
    _clear(counts, row)
    enter(counts.table, row, key, now)
    return row


@inline
def _is_live_pair(table: Table, row: int) -> bool:
    pair = table.rows[row]
    if pair.tally == 0 or pair.symbol == CONTEXT or pair.origin >= table.head[0].n_rows:
        return False
    context = table.rows[pair.origin]
    return bool(context.symbol == CONTEXT and _pair_key(context, pair.symbol) == pair.key)


@inline
def _clear(counts: Counts, row: int) -> None:
    rows = counts.table.rows
    if _is_live_pair(counts.table, row):
        if len(counts.ranking) > 0:
            ranking.remove(counts.ranking, rows, rows[row].origin, row)
        context = rows[rows[row].origin]
        context.tally -= rows[row].tally
        context.gain = max(context.gain - rows[row].gain, 0.0) if context.tally > 0 else 0.0
    rows[row].tally, rows[row].gain = 0, 0.0


@bulk_kernel
def _rank_all(counts: Counts) -> None:
    rows = counts.table.rows
    for row in range(counts.table.head[0].n_rows):
        ranking.clear(counts.ranking, row)
    for row in range(counts.table.head[0].n_rows):
        if _is_live_pair(counts.table, row):
            ranking.promote(counts.ranking, rows, rows[row].origin, row, rows[row].tally)


@bulk_kernel
def _clear_from(counts: Counts, first_row: int) -> None:
    for row in range(first_row, counts.table.head[0].n_rows):
        _clear(counts, row)


@bulk_kernel
def forget_codes(counts: Counts, forgotten: Flags) -> None:
    """Drop the counts of those codes, and of all that followed a context with one of them."""
    for index, row in enumerate(counts.table.rows[: counts.table.head[0].n_rows]):
        if row.symbol != CONTEXT:
            if row.symbol < len(forgotten) and forgotten[row.symbol]:
                _clear(counts, index)
            continue
        for code in counts.words[index]:
            if 0 <= code < len(forgotten) and forgotten[code]:
                _begin_context(counts, index)


@bulk_kernel
def _mark_live_pairs(table: Table, live: Codes) -> None:
    for row in range(len(live)):
        live[row] = _is_live_pair(table, row)


def ngrams(counts: Counts) -> tuple[Codes, Integers]:
    """Every pair as its symbol followed by its context, the latest first; and their counts."""
    live = np.empty(counts.table.head[0].n_rows, np.int32)
    _mark_live_pairs(counts.table, live)
    pairs = counts.table.rows[np.flatnonzero(live)]
    words = np.column_stack([pairs["symbol"], counts.words[pairs["origin"]]])
    return words, np.ascontiguousarray(pairs["tally"])


def with_ngrams(counts: Counts, words: Codes, tallies: Integers, clock: int) -> Counts:
    """The counts, with more added in the form that `ngrams` gives."""
    counts = with_room(counts, ROWS_PER_SYMBOL * (len(words) + 1))
    _add_ngrams(counts, np.ascontiguousarray(words, np.int32), tallies, clock)
    return counts


@bulk_kernel
def _add_ngrams(counts: Counts, words: Codes, tallies: Integers, clock: int) -> None:
    for n in range(len(words)):
        for k in range(len(counts.context)):
            counts.context[k] = words[n, k + 1]
        context, symbol = find_context(counts), wide(words[n, 0])
        add(counts, context, find_pair(counts, context, symbol), symbol, tallies[n], clock)
