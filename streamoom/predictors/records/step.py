"""What the part for fields does in a step. `parts/interface.py` gives the order of the calls."""

import math
from typing import NamedTuple

import numpy as np

from streamoom._native.jit import (
    Entry,
    Floats,
    Floats32,
    Record,
    Records,
    inline,
    kernel,
    record,
    subroutine,
    wide,
)
from streamoom._storage.fields import saved
from streamoom.context import table
from streamoom.context.table import Table
from streamoom.predictors.offers import Search
from streamoom.predictors.parts.context_mixing import walks
from streamoom.predictors.parts.context_mixing.part import ContextMixer
from streamoom.predictors.records import correction, durations, effects, journal, reach, situations
from streamoom.predictors.records.correction import Correction
from streamoom.predictors.records.durations import Durations
from streamoom.predictors.records.journal import Journal
from streamoom.predictors.records.reach import N_TRACKED, Reach
from streamoom.predictors.records.situations import Fields
from streamoom.predictors.records.values import LATEST_TIME
from streamoom.predictors.shared import Shared

ENTRIES_PER_STEP = 2

HEAD = record(
    timed=np.bool_,
    ends=np.bool_,  # whether sequences can end
    rows_per_step=np.int64,  # that an event can add
    rows_per_entry=np.int64,  # and that each entry of its chain can, if it ends a sequence
    wait_began=np.float64,  # these two are about the event in question
    wait=np.float64,  # NaN if it is not known
    n_late=saved(np.int64),  # events whose time was earlier than their key's last
)
HISTORY_FIELDS = {
    "time": saved(np.float64, -LATEST_TIME, LATEST_TIME),  # of its latest event that had one
    "first_time": saved(np.float64, -LATEST_TIME, LATEST_TIME),
    "has_time": saved(np.int32, 0, 1),  # whether its last event had one
    "had_time": saved(np.int32, 0, 1),  # whether any had
    **journal.HISTORY_FIELDS,
}


def rows_needed(head: Record, journal_head: Record) -> int:
    """The most rows that the next step can add."""
    return int(head.rows_per_step + head.rows_per_entry * (journal_head.longest + 1))


_rows_needed = inline(rows_needed)


@inline
def _copy(situation: Floats32, target: Floats32) -> None:
    for place in range(len(target)):
        target[place] = situation[place]


@inline
def _observe_time(
    head: Record, history: Record, situation: Floats32, code: int, time: float
) -> None:
    head.wait, head.wait_began = math.nan, history.time
    if time == time:
        if not history.had_time:
            history.first_time = history.time = time
        if time < history.time:
            time, head.n_late = history.time, head.n_late + 1
        if history.has_time:
            head.wait = time - history.time
        history.time, history.had_time = time, 1
    history.has_time = time == time
    situations.add_time(situation, code, time, head.wait, time - history.first_time)


@subroutine
def _learn_outcomes(
    kept: Journal,
    remaining: Durations,
    reached: Reach,
    rows: Table,
    history: Record,
    stream: Record,
) -> None:
    """Learn what followed each situation of a sequence that has ended, the earliest first."""
    length = journal.take_chain(kept, history)
    for link in range(length - 1, -1, -1):
        entry, situation = kept.entries[kept.chain[link]], kept.situations[kept.chain[link]]
        reach.learn(reached, rows, situation, kept.futures[link], stream.n_codes, stream.clock)
        if history.has_time and entry.has_time:
            left = max(history.time - entry.time, 0.0)
            durations.learn(remaining, rows, situation, entry.time, left, stream.clock)
    # Only now, or a sequence's later situations would be foretold by its earlier ones.
    for link in range(length):
        entry, situation = kept.entries[kept.chain[link]], kept.situations[kept.chain[link]]
        reach.count(reached, situation, kept.futures[link])
        if history.has_time and entry.has_time:
            durations.count(remaining, situation, entry.time, max(history.time - entry.time, 0.0))
    if history.has_time:
        durations.count_arrival(remaining, history.first_time, history.time - history.first_time)


class RecordModel(NamedTuple):
    head: Records  # (1,)
    contexts: ContextMixer  # the context part's own arrays
    fields: Fields
    rows: Table  # of all four questions
    correction: Correction
    waits: Durations
    remaining: Durations
    reach: Reach
    journal: Journal
    coming: Floats32  # the situation in question, with the features of the coming event
    before: Floats32  # the situation before the event in question
    cdf: Floats  # scratch

    @inline
    def refresh(self, shared: Shared, vote: Record, slot: int) -> None:
        if shared.histories.heads[slot].length == 0:
            for place in range(len(self.coming)):
                shared.histories.states[slot, vote.state + place] = 0

    @inline
    def predict(self, shared: Shared, vote: Record, slot: int) -> None:
        _copy(shared.histories.states[slot, vote.state :], self.coming)
        situations.add_features(self.coming, self.fields, shared.inputs)
        effects.select(self.correction.effects, self.coming)

    @inline
    def observe(self, shared: Shared, vote: Record, slot: int, code: int, learning: bool) -> None:
        history, head = shared.histories.heads[slot], self.head[0]
        situation = shared.histories.states[slot, vote.state :]
        if learning and head.ends and history.length == 0:
            journal.write(self.journal, history, situation, wide(0))
        if head.timed:
            _copy(situation, self.before)
            time = situations.input_at(shared.inputs, len(shared.inputs) - 1)
            _observe_time(head, history, situation, code, time)
        n_owners = shared.symbols[code].n_owners if code < len(shared.symbols) else 0
        seen = history.seen | 1 << (code & 63)
        situations.add_symbol(situation, self.fields, code + (wide(n_owners) << 32), seen)
        situations.add_fields(situation, self.fields, shared.inputs, learning)
        if code < N_TRACKED:
            history.symbols_since |= 1 << code

    @inline
    def score(self, shared: Shared, vote: Record, code: int) -> None:
        network, vote.proba = self.contexts.network, 1.0
        for place in range(network.query[0].n_digits):
            digit, corrected = network.digits[place], self.correction.digits[place]
            correction.correct(self.correction, self.rows, digit, place)
            vote.proba *= corrected.proba[digit.value] * corrected.scale

    @inline
    def learn(self, shared: Shared, vote: Record, slot: int, code: int, is_new: bool) -> None:
        history, head, stream = shared.histories.heads[slot], self.head[0], shared.stream[0]
        digits, n_digits = self.contexts.network.digits, self.contexts.network.query[0].n_digits
        correction.learn(self.correction, self.rows, digits, n_digits, stream.clock)
        if head.timed and head.wait >= 0:
            span = head.wait_began, head.wait
            durations.learn(self.waits, self.rows, self.before, *span, stream.clock)
            durations.count(self.waits, self.before, *span)
            durations.count_arrival(self.waits, *span)
        if head.ends and shared.event[0].closes:
            _learn_outcomes(self.journal, self.remaining, self.reach, self.rows, history, stream)
        elif head.ends:
            situation = shared.histories.states[slot, vote.state :]
            journal.write(self.journal, history, situation, history.length)
        has_room = table.has_room(self.rows, _rows_needed(head, self.journal.head[0]))
        if not (has_room and journal.has_room(self.journal, ENTRIES_PER_STEP)):
            shared.schedule[0].waiting = 1

    @inline
    def spread(self, shared: Shared, vote: Record, out: Floats, masses: Floats) -> None:
        network, spelling = self.contexts.network, self.contexts.spelling
        walks.spread(
            network, spelling, (self.correction, self.rows), shared.stream[0], vote, out, masses
        )

    @inline
    def offer(self, shared: Shared, vote: Record, search: Search, node: int, mass: float) -> None:
        network, spelling = self.contexts.network, self.contexts.spelling
        walks.offer(
            network,
            spelling,
            (self.correction, self.rows),
            shared.stream[0],
            vote,
            search,
            node,
            mass,
        )

    @inline
    def draw(self, shared: Shared, vote: Record, search: Search) -> None:
        network, spelling = self.contexts.network, self.contexts.spelling
        walks.draw(network, spelling, (self.correction, self.rows), shared.stream[0], search)

    @inline
    def expect_wait(self, shared: Shared, vote: Record, slot: int) -> None:
        history = shared.histories.heads[slot]
        if history.length > 0 and history.has_time:
            situation = shared.histories.states[slot, vote.state :]
            durations.predict(self.waits, self.rows, situation, self.cdf)
            shared.event[0].wait = durations.quantile(self.cdf, self.waits.week, history.time, 0.5)


@kernel
def _predict_span(model: Durations, rows: Table, situation: Floats32, cdf: Floats) -> None:
    durations.predict(model, rows, situation, cdf)


@kernel
def _predict_reach(model: Reach, rows: Table, situation: Floats32, code: int) -> float:
    return reach.predict(model, rows, situation, code)


PREDICT_SPAN, PREDICT_REACH = Entry(_predict_span), Entry(_predict_reach)
