"""The session part: sequences repeat their own items or avoid them, and move among related ones.

It is a linear mixture of small, sparse distributions, called sources: each of the last few items
itself; each one's neighbours, split into those that the sequence has had and the others; the last
item's successors, split likewise; the new neighbours of its closest ones; and popularity.
Their weights are learnt by online EM, in sets chosen by how much evidence there is.
"""

from typing import NamedTuple

import numpy as np

from streamoom._native import arrays
from streamoom._native.jit import (
    Codes,
    Flags,
    Floats,
    Record,
    Records,
    inline,
    record,
    subroutine,
    wide,
)
from streamoom._storage import fields
from streamoom._storage.fields import saved
from streamoom._storage.state import State, require
from streamoom.context import neighbours, table
from streamoom.context.ranking import NONE
from streamoom.context.table import MISSING, Table
from streamoom.predictors import offers
from streamoom.predictors.histories import PIECE, UNKNOWN, back
from streamoom.predictors.mixer import Sleep
from streamoom.predictors.offers import Search
from streamoom.predictors.parts.interface import Part
from streamoom.predictors.shared import Shared
from streamoom.predictors.totals import is_known

_N_LAST = 6  # distinct items that have sources of their own
_N_CLOSEST = 8  # of the last item's neighbours, whose own neighbours are sources
_N_ROWS = _N_LAST + _N_CLOSEST

# Where each kind of source begins. Of a pair, the second is for items that the sequence has had.
_ITSELF = 0
_NEAR = _ITSELF + _N_LAST  # a pair for each
_AFTER = _NEAR + 2 * _N_LAST  # one pair
_TWO_HOPS = _AFTER + 2
_POPULAR, _HAD, _END, _NOVEL, _N_SOURCES = range(_TWO_HOPS + _N_CLOSEST, _TWO_HOPS + _N_CLOSEST + 5)
_UNUSED = _N_SOURCES  # for items two hops away that the sequence has had: its factor is 0

_WINDOW = 10  # items within this distance are near each other
_NEARNESS = np.r_[0, np.arange(1, _WINDOW + 1) ** -0.75]
_BACKWARDS = 0.7  # what an item counts for in the row of a later one
_DOUBT = 4.0  # units that are added to a row's sum, so that a thin row has less say

# A set of weights is chosen by the sequence's length, the last item's tally and the repeats so far.
_LENGTH_CLASSES = np.searchsorted([1, 2, 3, 4, 6, 12], np.arange(13), "right").astype(np.uint8)
_TALLY_CLASSES = np.searchsorted([3, 10, 40, 160], np.arange(161), "right").astype(np.uint8)
_N_SETS = 7 * 5 * 3
_FIRST_EVENTS, _LEAST_RATE, _LEAST_WEIGHT = 6, 1e-3, 1e-5

_N_PLACES = 1_024  # in the table of the items that the sequence has had

_HEAD = record(
    end=saved(np.int64, NONE, "last_code"),  # the code that last ended a sequence
    # For the history in question:
    n_items=np.int64,
    weight_set=np.int64,
    total=np.float64,  # of the sources' weighted sums
    rows=(np.int32, _N_ROWS),
    closest=(np.int32, _N_CLOSEST),
    nearness=(np.float32, _N_CLOSEST),
    sums=(np.float64, _N_SOURCES + 1),  # of each source's terms, over all codes
    factors=(np.float64, _N_SOURCES + 1),  # from each source's term to a probability
    terms=(np.float64, _N_SOURCES + 1),  # of the code in question
)
_ITEM = record(code=np.int32, lag=np.int32)
_SET = record(weights=saved(np.float32, 0, 1e6, (_N_SOURCES,)), n_events=saved(np.float32))


@inline
def _has_had(sessions: "Sessions", code: int) -> bool:
    return bool(sessions.places[code & (_N_PLACES - 1)] == code)


@inline
def _list_items(sessions: "Sessions", shared: Shared, slot: int) -> int:
    """Note the distinct items among the last few, the latest first. Returns how many repeated."""
    head, stream, n_repeats = sessions.head[0], shared.stream[0], 0
    for item in sessions.items[: head.n_items]:
        sessions.places[item.code & (_N_PLACES - 1)] = NONE
    head.n_items = 0
    for lag in range(1, min(shared.histories.heads[slot].length, PIECE) + 1):
        code = back(shared.histories, slot, lag)
        place = code & (_N_PLACES - 1)
        n_repeats += sessions.places[place] == code
        # Of two items with one place, the earlier counts as not had.
        if sessions.places[place] == NONE and code >= 0 and is_known(stream, shared.symbols, code):
            sessions.places[place] = code
            sessions.items[head.n_items].code, sessions.items[head.n_items].lag = code, lag
            head.n_items += 1
    return n_repeats


@inline
def _find_closest(sessions: "Sessions", row: Record) -> int:
    """Note the row's nearest items that the sequence has not had. Returns how many."""
    head, count = sessions.head[0], 0
    for k in range(row.length):
        near = row.near[k]
        if count == _N_CLOSEST and near <= head.nearness[_N_CLOSEST - 1]:
            continue
        if not _has_had(sessions, row.codes[k]):
            count = min(count + 1, _N_CLOSEST)
            place = count - 1
            while place > 0 and head.nearness[place - 1] < near:
                head.nearness[place] = head.nearness[place - 1]
                head.closest[place] = head.closest[place - 1]
                place -= 1
            head.nearness[place], head.closest[place] = near, row.codes[k]
    return count


@inline
def _sum_rows(sessions: "Sessions") -> None:
    """Find the rows of the last items and of the closest neighbours, and sum their sources."""
    head, rows = sessions.head[0], sessions.table.rows
    for k in range(_N_ROWS):
        head.rows[k] = MISSING
    for k in range(min(head.n_items, _N_LAST)):
        head.sums[_ITSELF + k] = 1.0
        head.rows[k] = neighbours.row_of(sessions.table, wide(sessions.items[k].code))
    if head.rows[0] != MISSING:
        row = rows[head.rows[0]]
        for k in range(_find_closest(sessions, row)):
            head.rows[_N_LAST + k] = neighbours.row_of(sessions.table, wide(head.closest[k]))
        for place in range(row.length):
            head.sums[_AFTER + _has_had(sessions, row.codes[place])] += row.after[place]
    for k in range(_N_ROWS):
        if head.rows[k] != MISSING:
            row, had = rows[head.rows[k]], 0.0
            for place in range(row.length):
                if _has_had(sessions, row.codes[place]):
                    had += row.near[place]
            head.sums[_source_of(k, True)] = had
            head.sums[_source_of(k, False)] = max(row.total - had, 0.0)


@subroutine
def _predict(sessions: "Sessions", shared: Shared, slot: int) -> None:
    head, stream, symbols = sessions.head[0], shared.stream[0], shared.symbols
    n_repeats = _list_items(sessions, shared, slot)
    for source in range(_N_SOURCES):
        head.sums[source] = 0.0
    _sum_rows(sessions)
    others = stream.tally
    for item in sessions.items[: head.n_items]:
        others -= symbols[item.code].tally
    if head.end != NONE and not _has_had(sessions, head.end):
        others, head.sums[_END] = others - symbols[head.end].tally, 1.0
    head.sums[_POPULAR], head.sums[_HAD] = others, head.n_items
    head.sums[_NOVEL] = stream.closed_size == 0 or stream.n_known < stream.closed_size

    length = min(shared.histories.heads[slot].length, PIECE)
    tally = symbols[sessions.items[0].code].tally if head.n_items else 0
    evidence = 5 * _LENGTH_CLASSES[min(length, 12)] + _TALLY_CLASSES[min(tally, 160)]
    head.weight_set = 3 * evidence + (n_repeats > 0) + (3 * n_repeats > length)
    weights, doubt = sessions.sets[head.weight_set].weights, _DOUBT * neighbours.unit(stream.clock)
    total = 0.0
    for source in range(_N_SOURCES):
        counted = head.sums[source] + (doubt if _NEAR <= source < _POPULAR else 1e-100)
        head.factors[source] = max(weights[source], _LEAST_WEIGHT) / counted
        total += head.factors[source] * head.sums[source]
    head.total = total
    for source in range(_N_SOURCES):
        head.factors[source] *= 1 / total if head.sums[source] > 0 else 0.0


@inline
def _own_source(sessions: "Sessions", shared: Shared, code: int) -> tuple[int, float]:
    """Every known code is in just one of three sources. Which, and its term there."""
    if _has_had(sessions, code):
        return _HAD, 1.0
    return (
        (_END, 1.0)
        if code == sessions.head[0].end
        else (_POPULAR, float(shared.symbols[code].tally))
    )


@subroutine
def _probability(sessions: "Sessions", shared: Shared, code: int) -> float:
    """Leaves the code's term in each source in `terms`."""
    head = sessions.head[0]
    for source in range(_N_SOURCES):
        head.terms[source] = 0.0
    if code == UNKNOWN:
        head.terms[_NOVEL] = 1.0
        return float(head.factors[_NOVEL])
    own, term = _own_source(sessions, shared, code)
    head.terms[own] = term
    for k in range(min(head.n_items, _N_LAST)):
        head.terms[_ITSELF + k] = sessions.items[k].code == code
    for k in range(_N_ROWS):
        if head.rows[k] != MISSING:
            row = sessions.table.rows[head.rows[k]]
            place = neighbours.place_of(row, code)
            if place != NONE:
                head.terms[_source_of(k, own == _HAD)] = row.near[place]
                if k == 0:
                    head.terms[_AFTER + (own == _HAD)] = row.after[place]
    proba = 0.0
    for source in range(_N_SOURCES):
        proba += head.factors[source] * head.terms[source]
    return proba


@inline
def _source_of(k: int, had: bool) -> int:
    """The source of an entry in the history's k-th row."""
    if k < _N_LAST:
        return _NEAR + 2 * k + had
    return _UNUSED if had else _TWO_HOPS + k - _N_LAST


@inline
def _n_entries(sessions: "Sessions", k: int) -> int:
    """The length of the history's k-th row. The last items themselves count as one more row."""
    head = sessions.head[0]
    if k == _N_ROWS:
        return wide(min(head.n_items, _N_LAST))
    return 0 if head.rows[k] == MISSING else wide(sessions.table.rows[head.rows[k]].length)


@inline
def _entry(sessions: "Sessions", k: int, place: int) -> tuple[int, float]:
    """A code in the history's k-th row, and the probability that it gets from there."""
    head = sessions.head[0]
    if k == _N_ROWS:
        return wide(sessions.items[place].code), head.factors[_ITSELF + place]
    row = sessions.table.rows[head.rows[k]]
    had = _has_had(sessions, row.codes[place])
    proba = head.factors[_source_of(k, had)] * row.near[place]
    if k == 0:
        proba += head.factors[_AFTER + had] * row.after[place]
    return wide(row.codes[place]), proba


@inline
def _own_probability(sessions: "Sessions", shared: Shared, code: int) -> float:
    own, term = _own_source(sessions, shared, code)
    return float(sessions.head[0].factors[own] * term)


@subroutine
def _learn(sessions: "Sessions", shared: Shared, code: int, proba: float) -> None:
    head, clock = sessions.head[0], shared.stream[0].clock
    chosen = sessions.sets[head.weight_set]
    chosen.n_events += 1
    rate = max(1 / (chosen.n_events + _FIRST_EVENTS), _LEAST_RATE) * head.total
    for source in range(_N_SOURCES):
        # Its share of the symbol, less its share of the whole distribution.
        surplus = head.factors[source] * (head.terms[source] / proba - head.sums[source])
        chosen.weights[source] = max(chosen.weights[source] + rate * surplus, _LEAST_WEIGHT)
    if shared.event[0].closes:
        head.end = code
        return
    for item in sessions.items[: head.n_items]:
        if item.lag > _WINDOW:
            break
        if item.code != code:
            near, other = _NEARNESS[item.lag], wide(item.code)
            neighbours.add(sessions.table, other, code, near, np.float64(item.lag == 1), clock)
            neighbours.add(sessions.table, code, other, _BACKWARDS * near, 0.0, clock)
    if not table.has_room(sessions.table, _WINDOW + 1):
        shared.schedule[0].waiting = 1


class Sessions(NamedTuple):
    head: Records  # (1,)
    table: Table  # of `neighbours.ROW`
    sets: Records
    items: Records  # (PIECE,): those of the history in question
    places: Codes  # each of them at its code's remainder, and elsewhere NONE

    @inline
    def predict(self, shared: Shared, vote: Record, slot: int) -> None:
        _predict(self, shared, slot)

    @inline
    def score(self, shared: Shared, vote: Record, code: int) -> None:
        vote.proba = _probability(self, shared, code)

    @inline
    def learn(self, shared: Shared, vote: Record, slot: int, code: int, is_new: bool) -> None:
        _learn(self, shared, code, vote.proba)

    @inline
    def spread(self, shared: Shared, vote: Record, out: Floats, scratch: Floats) -> None:
        for code in range(len(out) - 1):
            out[code] += vote.weight * _own_probability(self, shared, code)
        for k in range(_N_ROWS + 1):
            for place in range(_n_entries(self, k)):
                code, proba = _entry(self, k, place)
                out[code] += vote.weight * proba
        out[-1] += vote.weight * self.head[0].factors[_NOVEL]

    @inline
    def offer(self, shared: Shared, vote: Record, search: Search, node: int, mass: float) -> None:
        head = self.head[0]
        offers.offer_by_frequency(search, shared, vote, node, head.factors[_POPULAR], 0.0)
        if node != offers.TOP:
            return
        for item in self.items[: head.n_items]:
            offers.visit(search, wide(item.code))
        if head.end != NONE:
            offers.visit(search, head.end)
        for k in range(_N_ROWS + 1):
            for place in range(_n_entries(self, k)):
                code, proba = _entry(self, k, place)
                search.visits[offers.visit(search, code)].sum += proba
        for place in search.order[: search.head[0].n_visits]:
            met = search.visits[place]
            bound = met.sum + _own_probability(self, shared, wide(met.code))
            offers.offer_code(search, vote, bound, wide(met.code))
            met.sum = 0.0

    @inline
    def draw(self, shared: Shared, vote: Record, search: Search) -> None:
        head, result = self.head[0], search.head[0]
        point = offers.random_point(search) * (1 - head.factors[_NOVEL])
        for k in range(_N_ROWS + 1):
            for place in range(_n_entries(self, k)):
                result.drawn, proba = _entry(self, k, place)
                point -= proba
                if point < 0:
                    return
        for k in range(head.n_items + 1):
            result.drawn = self.items[k].code if k < head.n_items else head.end
            point -= head.factors[_HAD if k < head.n_items else _END]
            if point < 0:
                return
        for _ in range(offers.MOST_TRIES):
            result.drawn = offers.draw_by_frequency(search, shared)
            if result.drawn != head.end and not _has_had(self, result.drawn):
                return
        result.drawn = NONE


class SessionPart(Part):
    name = "sessions"
    needs_ranking = True
    n_lags = PIECE
    memory_share = 8
    sleep = Sleep(behind=0.0, nap=65_536)
    arrays: Sessions

    def start(self, max_bytes: int) -> None:
        head, sets = np.zeros(1, _HEAD), np.zeros(_N_SETS, _SET)
        head["end"], sets["weights"] = NONE, 1 / _N_SOURCES
        rows = table.new_table(neighbours.ROW, max_bytes // 2)
        places = np.full(_N_PLACES, NONE, np.int32)
        self.arrays = Sessions(head, rows, sets, np.zeros(PIECE, _ITEM), places)
        self.reserved_bytes = arrays.nbytes(self.arrays)

    def limit(self, max_bytes: int) -> None:
        self.arrays = self.arrays._replace(table=table.limited(self.arrays.table, max_bytes))

    def grow(self, shared: Shared) -> None:
        self.arrays = self.arrays._replace(table=table.with_room(self.arrays.table, _WINDOW + 1))

    def forget(self, shared: Shared, forgotten: Flags, since: int) -> None:
        neighbours.forget_codes(self.arrays.table, forgotten)
        head = self.arrays.head[0]
        if head.end != NONE and forgotten[head.end]:
            head.end = NONE

    @property
    def nbytes(self) -> int:
        return self.reserved_bytes + table.nbytes(self.arrays.table)

    @property
    def used_bytes(self) -> int:
        return table.used_bytes(self.arrays.table)

    def count_forgotten(self) -> int:
        return int(self.arrays.table.head[0].n_forgotten)

    def export(self) -> State:
        head, rows, sets, _, _ = self.arrays
        return {**fields.exported(head), **fields.exported(sets), "table": table.exported(rows)}

    def restore(self, state: State, shared: Shared) -> None:
        head, empty, sets, _, _ = self.arrays
        last_code = int(shared.stream[0].n_codes) - 1
        fields.fill(head, state, last_code=last_code)
        fields.fill(sets, state)
        restored = table.restored(empty, state["table"], last_code=last_code)
        rows = restored.rows[: restored.head[0].n_rows]
        filled = np.arange(neighbours.ROW_LENGTH) < rows["length"][:, None]
        require(((rows["codes"] != NONE) == filled).all(), "a row of neighbours")
        self.arrays = self.arrays._replace(table=restored)
