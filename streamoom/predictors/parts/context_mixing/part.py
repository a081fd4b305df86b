"""The context part: predicts a code digit by digit, from many contexts and the longest match."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamoom._core.symbols import Symbol, brief
from streamoom._native import arrays
from streamoom._native.jit import (
    Flags,
    Floats,
    Record,
    Records,
    inline,
    record,
    subroutine,
    unsigned,
    wide,
)
from streamoom._native.simd import WIDTH
from streamoom._storage import fields
from streamoom._storage.state import State, require
from streamoom.context import table
from streamoom.context.matching import (
    clear_match,
    expected_symbol,
    extend_match,
    fetch_ahead,
    has_forked,
)
from streamoom.predictors.histories import PIECE, SKIPPED, back
from streamoom.predictors.mixer import Sleep
from streamoom.predictors.offers import Search
from streamoom.predictors.parts.context_mixing import cues, digits, walks, weights
from streamoom.predictors.parts.context_mixing.contexts import (
    CONTEXTS,
    MATCH_LENGTH,
    N_WAITING,
    Context,
    hash_contexts,
    numbers,
)
from streamoom.predictors.parts.context_mixing.cues import LONGEST_WORD, Cues
from streamoom.predictors.parts.context_mixing.digits import (
    ALL_OTHERS,
    FAVOURITES,
    OTHER,
    TRAINED,
    Spelling,
    is_node,
    next_modulus,
)
from streamoom.predictors.parts.context_mixing.network import (
    MAX_DIGITS,
    ROW_SHIFT,
    Network,
    add_rows,
    fetch_rows,
    learn_digit,
    locate_rows,
    new_network,
    shared_row,
)
from streamoom.predictors.parts.context_mixing.rows import set_count
from streamoom.predictors.parts.interface import Part
from streamoom.predictors.shared import Shared

# Where sequences interleave, the others' latest events say much about a symbol that comes now,
# and mislead about one that will come later. Then the lasting estimate gets this share:
_LASTING_IF_FROZEN = 0.6  # the history's last symbol was not learnt
_LASTING_IF_EARLY = 0.1  # nothing has been learnt since that symbol, so the next may be far off
# Where they do not, the last few learnt still sway the weights, and say little of another.
_LASTING_IF_APART = 0.15  # a short history's last symbol was not learnt
_FEW_SYMBOLS = 128  # in such a history
_INTERLEAVED = 2.0  # the least usual gap between two events of one key
_MANY_CODES = 100  # above it, costly contexts serve only the first digit
_SHOWN_CONTEXTS = 3
_SHOWN = 12  # symbols of the longest match, in `debug_one`
_MOST_NEW_ROWS = MAX_DIGITS * WIDTH  # in one step

_HEAD = record(
    n_mixed=(np.uint32, (2, 2)),  # as in `contexts.numbers`
    serves_fields=np.int64,  # whether the part for fields corrects the digits
)


@subroutine
def _learn_digits(network: Network, clock: int) -> None:
    now, n_digits = table.tick(network.table, clock), network.query[0].n_digits
    for place in range(n_digits):
        learn_digit(network, network.digits[place], now, clock)
    for place in range(n_digits):
        add_rows(network, network.digits[place], now)


@subroutine
def _note_rare_code(network: Network, spelling: Spelling, shared: Shared, code: int) -> None:
    """After a code's first or second time. A new one must not share its neighbours' probability."""
    symbols, n_codes = shared.symbols, shared.stream[0].n_codes
    modulus = digits.survey_path(spelling, symbols, n_codes, code)
    if symbols[code].tally > 1 or modulus <= ALL_OTHERS or digits.place_of(spelling, code) != OTHER:
        return
    if spelling.nodes[modulus + code % modulus].peak < TRAINED:
        return
    now, wider = table.tick(network.table, shared.stream[0].clock), next_modulus(modulus)
    row = network.table.rows[shared_row(network, modulus + code % modulus, now)]
    is_blank = row.tally == 0
    for value in range(digits.n_values(n_codes, code % modulus, modulus)):
        first_code = code % modulus + value * modulus
        if first_code == code % wider:
            set_count(row, value, wide(1))
        elif is_blank:
            tally = 0
            for other in range(first_code, min(n_codes, first_code + WIDTH * wider), wider):
                tally += symbols[other].tally * (digits.place_of(spelling, other) == OTHER)
            set_count(row, value, tally)
            if row.counts[value] >= row.counts[row.latest & 15]:
                row.latest = value << 4 | value


@inline
def _mind_other_sequences(query: Record, history: Record, stream: Record, for_fields: bool) -> None:
    query.lasting, query.recency, query.has_waited = 0, 1, False
    is_frozen = history.length > 0 and history.written_to < 0 and history.pending == 0
    if stream.usual_gap > _INTERLEAVED:
        if is_frozen:
            query.lasting, query.recency = _LASTING_IF_FROZEN, 0.5
        elif history.used != stream.clock:
            query.has_waited = history.length > 0
        elif not for_fields:
            query.lasting, query.recency = _LASTING_IF_EARLY, 0.5
        if for_fields:
            query.recency = 0
    elif is_frozen and history.length < _FEW_SYMBOLS:
        query.lasting = _LASTING_IF_APART


class ContextMixer(NamedTuple):
    head: Records  # (1,)
    network: Network
    cues: Cues
    spelling: Spelling

    @inline
    def refresh(self, shared: Shared, vote: Record, slot: int) -> None:
        history = shared.histories.heads[slot]
        if history.length == 0 or history.generation != shared.stream[0].generation:
            clear_match(history)
            for lag in range(min(history.length + 1, PIECE), 0, -1):
                extend_match(shared.tree, history, back(shared.histories, slot, lag))
            history.generation = shared.stream[0].generation

    @inline
    def predict(self, shared: Shared, vote: Record, slot: int) -> None:
        history, stream = shared.histories.heads[slot], shared.stream[0]
        head, query, values = self.head[0], self.network.query[0], self.cues.values
        query.expected = cues.read(self.cues, shared, slot)
        query.expected_place = digits.place_of(self.spelling, query.expected)
        forked = has_forked(shared.tree, history)
        is_long = wide(cues.is_long(self.cues, history))
        query.match_kind = 8 * values[MATCH_LENGTH] + 2 * history.hits + forked
        query.last_symbol_set = weights.BY_LAST_SYMBOL + (values[0] & weights.N_LAST_SYMBOLS - 1)
        position = history.word_length if is_long else min(history.length, LONGEST_WORD)
        query.position_set = weights.BY_POSITION + 2 * position
        query.n_mixed[0] = head.n_mixed[is_long, 0]
        query.n_mixed[1] = head.n_mixed[is_long, wide(stream.n_codes > _MANY_CODES)]
        query.admits_new = stream.closed_size == 0 or stream.n_known < stream.closed_size
        _mind_other_sequences(query, history, stream, head.serves_fields)
        query.first_context = first = WIDTH * is_long
        last = first + query.n_mixed[0] + N_WAITING * query.has_waited
        hash_contexts(self.network.contexts[first:last], values)

    @inline
    def prepare(self, shared: Shared, vote: Record, code: int) -> None:
        network, n_codes = self.network, shared.stream[0].n_codes
        query, remainder, modulus = network.query[0], wide(0), wide(FAVOURITES)
        query.n_digits, value = 0, digits.place_of(self.spelling, code)
        while is_node(n_codes, remainder, modulus):
            digit = network.digits[unsigned(query.n_digits)]
            digit.value = value = value if modulus == FAVOURITES else digits.value_of(code, modulus)
            if digits.set_out(digit, query, self.spelling, remainder, modulus):
                locate_rows(network, digit)
                query.n_digits += 1
            remainder, modulus = digits.below(self.spelling, remainder, modulus, value)

    @inline
    def observe(self, shared: Shared, vote: Record, slot: int, code: int, learning: bool) -> None:
        history = shared.histories.heads[slot]
        expected = expected_symbol(shared.tree, history)
        cues.observe(self.cues, shared, history, code)
        history.hits = (2 * history.hits + (expected == code)) & 3
        extend_match(shared.tree, history, expected if code == SKIPPED and expected >= 0 else code)

    @inline
    def fetch(self, shared: Shared, vote: Record) -> None:
        # Waiting for memory takes most of a step, so wait for all the rows at once.
        for place in range(self.network.query[0].n_digits):
            fetch_rows(self.network, self.network.digits[place])

    @inline
    def score(self, shared: Shared, vote: Record, code: int) -> None:
        n_digits, proba = self.network.query[0].n_digits, 1.0
        walks.predict_digits(self.network, n_digits)
        for place in range(n_digits):
            digit = self.network.digits[place]
            proba *= digit.proba[digit.value] * digit.scale
        vote.proba = proba

    @inline
    def learn(self, shared: Shared, vote: Record, slot: int, code: int, is_new: bool) -> None:
        history, upcoming = shared.histories.heads[slot], shared.event[0].upcoming
        fetch_ahead(shared.tree, history, upcoming, wide(0))
        _learn_digits(self.network, shared.stream[0].clock - 1)
        fetch_ahead(shared.tree, history, upcoming, wide(1))
        cues.learn(self.cues, shared, code)
        digits.choose_favourites(self.spelling, shared.symbols, shared.stream[0], code)
        if shared.symbols[code].tally <= 2:
            _note_rare_code(self.network, self.spelling, shared, code)
        has_room = table.has_room(self.network.table, _MOST_NEW_ROWS)
        if not has_room or code + 2 >= len(self.spelling.nodes):
            shared.schedule[0].waiting = 1

    @inline
    def spread(self, shared: Shared, vote: Record, out: Floats, masses: Floats) -> None:
        walks.spread(self.network, self.spelling, None, shared.stream[0], vote, out, masses)

    @inline
    def offer(self, shared: Shared, vote: Record, search: Search, node: int, mass: float) -> None:
        walks.offer(self.network, self.spelling, None, shared.stream[0], vote, search, node, mass)

    @inline
    def draw(self, shared: Shared, vote: Record, search: Search) -> None:
        walks.draw(self.network, self.spelling, None, shared.stream[0], search)


class ContextPart(Part):
    name = "contexts"
    needs_text = True
    n_lags = PIECE
    memory_share = 9
    # Its nap is short, since most streams need it. But a little weight does not pay for its time.
    sleep: Sleep | None = Sleep(behind=0.3, nap=8_192, least_earning=0.1)
    history_fields = cues.HISTORY_FIELDS
    arrays: ContextMixer

    def __init__(self, contexts: Sequence[Context] = CONTEXTS) -> None:
        self._contexts, self._serves_fields = contexts, False

    def serve_fields(self) -> None:
        """Before `start`: another part will correct its digits, and so always needs it."""
        self._serves_fields, self.sleep, self.is_needed = True, None, True

    def start(self, max_bytes: int) -> None:
        head = np.zeros(1, _HEAD)
        head["n_mixed"] = numbers(self._contexts)
        head["serves_fields"] = self._serves_fields
        self.arrays = ContextMixer(
            head,
            new_network(self._contexts, max_bytes // 2),
            cues.new_cues(),
            digits.new_spelling(),
        )
        self.reserved_bytes = arrays.nbytes(self.arrays)

    @property
    def _table(self) -> table.Table:
        return self.arrays.network.table

    @_table.setter
    def _table(self, rows: table.Table) -> None:
        if rows is not self._table:
            self.arrays = self.arrays._replace(network=self.arrays.network._replace(table=rows))

    def limit(self, max_bytes: int) -> None:
        self._table = table.limited(self._table, max_bytes)

    def grow(self, shared: Shared) -> None:
        self._table = table.with_room(self._table, _MOST_NEW_ROWS)
        self._make_room_for_nodes(shared)

    def _make_room_for_nodes(self, shared: Shared) -> None:
        head, nodes = self.arrays.spelling
        if (needed := int(shared.stream[0].n_codes) + 2) > len(nodes):
            spelling = Spelling(head, arrays.enlarged(nodes, 3 * needed // 2))
            self.arrays = self.arrays._replace(spelling=spelling)

    def wake(self, shared: Shared) -> None:
        shared.stream["generation"] += 1  # no history has followed its match
        shared.schedule["epoch"] += 1
        self._survey(shared)

    def forget(self, shared: Shared, forgotten: Flags, since: int) -> None:
        # A row does not say which symbols it has counted. But one that leads to a forgotten
        # symbol alone has not been used since that last came.
        table.expire(self._table, since, int(shared.stream[0].clock))
        self._survey(shared)

    def _survey(self, shared: Shared) -> None:
        self._make_room_for_nodes(shared)
        digits.survey_all(self.arrays.spelling, shared.symbols, int(shared.stream[0].n_codes))
        self.arrays.cues.head["codes_reused"] = shared.symbols["n_owners"].any()

    @property
    def nbytes(self) -> int:
        return self.reserved_bytes + table.nbytes(self._table)

    @property
    def used_bytes(self) -> int:
        return table.used_bytes(self._table)

    def count_forgotten(self) -> int:
        return int(self._table.head[0].n_forgotten)

    def describe(self, shared: Shared, slot: int, symbols: list[Symbol]) -> list[str]:
        history = shared.histories.heads[slot]
        length = min(history.matched, history.length)
        codes = shared.tree.text[history.source - min(length, _SHOWN) : history.source].tolist()
        ending = ", ending " + " ".join(brief(symbols[code]) for code in codes) if codes else ""
        lines = [f"longest matching context: {length} symbols{ending}"]
        if strongest := self._strongest_contexts():
            lines += ["contexts that moved the best guess most:", *strongest]
        return lines

    def _strongest_contexts(self) -> list[str]:
        """For the code that was last scored: the bits that each context's counts have saved."""
        network, found = self.arrays.network, []
        spelt = network.digits[: network.query[0].n_digits]
        for lane, context in enumerate(self._contexts):
            places = [np.flatnonzero(each.found[: each.n_found] & 15 == lane) for each in spelt]
            if not places or not all(map(len, places)):
                continue
            bits, rows = 0.0, []
            for digit, (k,) in zip(spelt, places, strict=True):
                evidence = digit.evidence[k, digit.value] - digit.evidence[k]
                change = np.exp2((digit.estimate_weights[lane] * evidence).clip(-60, 60))
                bits += math.log2(digit.proba @ change * digit.scale)
                rows.append(network.table.rows[digit.found[k] >> ROW_SHIFT])
            count = min(rows[-1].counts[spelt[-1].value], rows[0].tally)
            found.append((bits, f"{context.name} (count {count} of {rows[0].tally})"))
        found.sort(key=lambda line: -abs(line[0]))
        return [f"  {bits:+.2f} bits  {text}" for bits, text in found[:_SHOWN_CONTEXTS]]

    def export(self) -> State:
        network = self.arrays.network
        sets = fields.exported(network.sets)
        return {
            "table": table.exported(self._table),
            "cues": fields.exported(self.arrays.cues.head),
            "spelling": fields.exported(self.arrays.spelling.head),
            "match_weights": fields.exported(network.match_weights),
            "contexts": {
                context.name: {field: column[:, lane].copy() for field, column in sets.items()}
                for lane, context in enumerate(self._contexts)
            },
        }

    def restore(self, state: State, shared: Shared) -> None:
        """A context that the state lacks starts afresh, and the others lose nothing."""
        self._table, network = table.restored(self._table, state["table"]), self.arrays.network
        last_code = int(shared.stream[0].n_codes) - 1
        fields.fill(self.arrays.cues.head, state["cues"], last_code=max(last_code, 0))
        spelling = fields.fill(self.arrays.spelling.head, state["spelling"], last_code=last_code)
        given = spelling[0].favourites[: spelling[0].n_places]
        n_named = len(set(given.tolist()) - {digits.NOBODY})
        require(n_named == np.count_nonzero(spelling["favourites"] >= 0), "the favourites")
        fields.fill(network.match_weights, state["match_weights"])
        sets = fields.exported(network.sets)
        for lane, context in enumerate(self._contexts):
            if learnt := state["contexts"].get(context.name):
                for field, column in sets.items():
                    column[:, lane] = learnt[field]
        fields.fill(network.sets, sets)
        self._survey(shared)
        _check_matches(shared)


def _check_matches(shared: Shared) -> None:
    heads, tree, generation = shared.histories.heads, shared.tree, shared.stream[0].generation
    live = heads[heads["generation"] >= generation]
    require((live["generation"] == generation).all(), "a match")
    require((live["node"] < tree.progress[0].n_nodes).all(), "a match")
    require((tree.nodes["depth"][live["node"]] <= live["matched"]).all(), "a match")
    require((live["matched"] <= live["source"]).all(), "a match")
    require((live["source"] <= tree.progress[0].length).all(), "a match")
