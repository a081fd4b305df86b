"""The Markov part: a sequential rule on exact counts of what followed the last few symbols."""

from typing import NamedTuple

import numpy as np

from streamoom._core.parameters import choice, whole_number
from streamoom._native import arrays
from streamoom._native.jit import Flags, Floats, Record, Records, inline, record, wide
from streamoom._storage.state import State
from streamoom.context import counts, table
from streamoom.context.counts import Counts, find_pair, gain_of
from streamoom.context.ranking import NONE
from streamoom.context.rules import RULES
from streamoom.predictors import offers
from streamoom.predictors.histories import UNKNOWN, back
from streamoom.predictors.mixer import Sleep
from streamoom.predictors.offers import Search
from streamoom.predictors.parts.interface import Part
from streamoom.predictors.shared import FEW_CODES, Shared
from streamoom.predictors.totals import unit_and_novelty

MAX_ORDER = 1_000

_HEAD = record(unit=np.float64, novel=np.float64, context_row=np.int64, pair_row=np.int64)


class Markov(NamedTuple):
    head: Records  # (1,): about the history and the code in question
    counts: Counts

    @inline
    def predict(self, shared: Shared, vote: Record, slot: int) -> None:
        head = self.head[0]
        for k in range(len(self.counts.context)):
            self.counts.context[k] = back(shared.histories, slot, k + 1)
        head.context_row = counts.find_context(self.counts)
        gains = gain_of(self.counts, head.context_row)
        head.unit, head.novel = unit_and_novelty(shared.stream[0], gains)

    @inline
    def score(self, shared: Shared, vote: Record, code: int) -> None:
        head = self.head[0]
        if code == UNKNOWN:
            vote.proba = head.novel
        else:
            head.pair_row = find_pair(self.counts, head.context_row, code)
            vote.proba = head.unit * (1 + gain_of(self.counts, head.pair_row))

    @inline
    def learn(self, shared: Shared, vote: Record, slot: int, code: int, is_new: bool) -> None:
        head = self.head[0]
        if is_new:  # a forgotten symbol may have left an empty row
            head.pair_row = find_pair(self.counts, head.context_row, code)
        counts.add(
            self.counts, head.context_row, head.pair_row, code, wide(1), shared.stream[0].clock - 1
        )
        if not table.has_room(self.counts.table, counts.ROWS_PER_SYMBOL):
            shared.schedule[0].waiting = 1

    @inline
    def spread(self, shared: Shared, vote: Record, out: Floats, scratch: Floats) -> None:
        head = self.head[0]
        unit = vote.weight * head.unit
        for code in range(len(out) - 1):
            pair = find_pair(self.counts, head.context_row, code)
            out[code] += unit * (1 + gain_of(self.counts, pair))
        out[-1] += vote.weight * head.novel

    @inline
    def offer(self, shared: Shared, vote: Record, search: Search, node: int, mass: float) -> None:
        head, rows, nodes = self.head[0], self.counts.table.rows, self.counts.ranking
        if head.context_row == table.MISSING or len(nodes) == 0:
            most = 1 + gain_of(self.counts, head.context_row)
            offers.set_floor(search, vote, head.unit * most)
            return
        offers.set_floor(search, vote, head.unit)
        for pair in nodes[head.context_row if node == offers.TOP else node].children:
            if pair != NONE:
                bound = head.unit * (1 + rows[pair].gain)
                offers.offer(search, vote, bound, wide(rows[pair].symbol), wide(pair), 0.0)

    @inline
    def draw(self, shared: Shared, vote: Record, search: Search) -> None:
        context, rows = self.head[0].context_row, self.counts.table.rows
        if offers.draws_a_gain(search, shared, gain_of(self.counts, context)):
            pair = offers.draw_by_gain(search, self.counts.ranking, rows, context)
            search.head[0].drawn = NONE if pair == NONE else rows[pair].symbol
        else:
            search.head[0].drawn = offers.draw_evenly(search, shared)


class MarkovPart(Part):
    name = "markov"
    memory_share = 1
    sleep = Sleep(behind=0.3, nap=65_536)
    arrays: Markov

    def __init__(self, order: int, rule: str) -> None:
        self.n_lags = self.markov_order = whole_number("order", order, 0, MAX_ORDER)
        self._rule = choice("rule", rule, RULES)

    def start(self, max_bytes: int) -> None:
        empty = counts.new_counts(self.n_lags, self._rule, max_bytes)
        self.arrays = Markov(np.zeros(1, _HEAD), empty)

    @property
    def counts(self) -> Counts:
        return self.arrays.counts

    @counts.setter
    def counts(self, replacement: Counts) -> None:
        self.arrays = Markov(self.arrays.head, replacement)

    def limit(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self.counts = counts.limited(self.counts, max_bytes)

    def grow(self, shared: Shared) -> None:
        if shared.stream[0].n_codes > FEW_CODES and not self.counts.head[0].ranked:
            self.counts = counts.ranked(self.counts, self._max_bytes)
        self.counts = counts.with_room(self.counts)

    def forget(self, shared: Shared, forgotten: Flags, since: int) -> None:
        counts.forget_codes(self.counts, forgotten)

    @property
    def nbytes(self) -> int:
        _, pairs, words, nodes, _ = self.counts
        beside = (
            a.nbytes - arrays.unwritten_bytes(a, pairs.head[0].n_rows) for a in (words, nodes)
        )
        return table.nbytes(pairs) + sum(beside)

    @property
    def used_bytes(self) -> int:
        return table.used_bytes(self.counts.table)

    def count_forgotten(self) -> int:
        return int(self.counts.table.head[0].n_forgotten)

    def export(self) -> State:
        return counts.exported(self.counts)

    def restore(self, state: State, shared: Shared) -> None:
        self.counts = counts.restored(self.counts, state)
