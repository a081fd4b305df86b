"""The context part: predicts a code digit by digit, from many contexts and the longest match."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from streamoom._core.symbols import Symbol, brief
from streamoom._native import arrays
from streamoom._native.jit import Flags, Floats, Integers, Record, Records, inline, subroutine, wide
from streamoom._native.simd import WIDTH
from streamoom._storage import fields
from streamoom._storage.fields import SIGNED, saved
from streamoom._storage.state import State, require
from streamoom.context import table
from streamoom.context.matching import (
    clear_match,
    expected_symbol,
    extend_match,
    fetch_ahead,
    has_forked,
)
from streamoom.predictors.histories import PIECE, SKIPPED, UNKNOWN, back
from streamoom.predictors.mixer import Sleep
from streamoom.predictors.offers import Search
from streamoom.predictors.parts.context_mixing import digits, walks
from streamoom.predictors.parts.context_mixing.contexts import (
    CONTEXTS,
    EXPECTED,
    FIRST_INPUT,
    MATCH_LENGTH,
    N_LAGS,
    SEEN,
    Context,
    hash_contexts,
)
from streamoom.predictors.parts.context_mixing.digits import NEW, TRAINED, is_node, next_modulus
from streamoom.predictors.parts.context_mixing.network import (
    MAX_DIGITS,
    N_WEIGHT_SETS,
    Network,
    add_rows,
    fetch_rows,
    learn_digit,
    locate_rows,
    new_network,
    set_count,
    shared_row,
)
from streamoom.predictors.parts.interface import Part
from streamoom.predictors.shared import Shared

# Sixteen classes of match length, finer where matches are short.
_LENGTH_BOUNDS = [1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 24, 32, 64, 256]
_LENGTH_CLASSES = np.searchsorted(_LENGTH_BOUNDS, np.arange(257), "right").astype(np.uint8)
_FIRST_NODES = 258
# Where sequences interleave, the others' latest events say much about a symbol that comes now,
# and mislead about one that will come later. Then the lasting estimate gets this share:
_LASTING_IF_FROZEN = 0.6  # the history's last symbol was not learnt
_LASTING_IF_EARLY = 0.1  # nothing has been learnt since that symbol, so the next may be far off
_INTERLEAVED = 2.0  # the least usual gap between two events of one key
_SHOWN_CONTEXTS = 3
_SHOWN = 12  # symbols of the longest match, in `debug_one`


@subroutine
def _learn_digits(network: Network, clock: int) -> None:
    now, n_digits = table.tick(network.table, clock), network.query[0].n_digits
    for place in range(n_digits):
        learn_digit(network, network.digits[place], now, clock)
    for place in range(n_digits):
        add_rows(network, network.digits[place], now)


@subroutine
def _note_rare_code(network: Network, nodes: Records, shared: Shared, code: int) -> None:
    """After a code's first or second time. A new one must not share its neighbours' probability."""
    symbols, n_codes = shared.symbols, shared.stream[0].n_codes
    modulus = digits.survey_path(nodes, symbols, n_codes, code)
    if symbols[code].tally > 1 or modulus <= 1 or nodes[modulus + code % modulus].peak < TRAINED:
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
                tally += symbols[other].tally
            set_count(row, value, tally)
            if row.counts[value] >= row.counts[row.latest & 15]:
                row.latest = value << 4 | value


@inline
def _discount_other_sequences(query: Record, history: Record, stream: Record) -> None:
    query.lasting, query.recency = 0, 1
    if stream.usual_gap > _INTERLEAVED:
        if history.length > 0 and history.written_to < 0 and history.pending == 0:
            query.lasting, query.recency = _LASTING_IF_FROZEN, 0.5
        elif history.used == stream.clock and not query.serves_fields:
            query.lasting, query.recency = _LASTING_IF_EARLY, 0.5
        if query.serves_fields:
            query.recency = 0


class ContextMixer(NamedTuple):
    network: Network
    values: Integers  # that contexts are made from
    nodes: Records  # of `digits.NODE`, by their numbers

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
        query, values = self.network.query[0], self.values
        for k in range(N_LAGS):
            values[k] = back(shared.histories, slot, k + 1)
        values[EXPECTED] = query.expected = expected_symbol(shared.tree, history)
        values[MATCH_LENGTH] = length_class = _LENGTH_CLASSES[min(history.matched, 256)]
        values[SEEN] = history.seen
        for k in range(min(len(shared.inputs), len(values) - FIRST_INPUT)):
            values[FIRST_INPUT + k] = shared.inputs[k]
        forked = has_forked(shared.tree, history)
        query.match_kind = 8 * length_class + 2 * (history.hits & 3) + forked
        query.weight_set = values[0] & (N_WEIGHT_SETS - 1)
        query.admits_new = stream.closed_size == 0 or stream.n_known < stream.closed_size
        _discount_other_sequences(query, history, stream)
        if query.codes_reused:
            # A symbol must not find the contexts of a forgotten one that had its code.
            for k in range(EXPECTED + 1):
                if 0 <= values[k] < stream.n_codes:
                    values[k] += wide(shared.symbols[values[k]].n_owners) << 32
        hash_contexts(self.network.contexts, values)

    @inline
    def prepare(self, shared: Shared, vote: Record, code: int) -> None:
        network, n_codes = self.network, shared.stream[0].n_codes
        query, remainder, modulus = network.query[0], 0, 1
        query.n_digits = 0
        while modulus == 1 or (code != UNKNOWN and is_node(n_codes, remainder, modulus)):
            digit = network.digits[query.n_digits]
            digits.set_out(digit, query, self.nodes, shared.stream[0], remainder, modulus)
            locate_rows(network, digit)
            digit.value = NEW if code == UNKNOWN else digits.value_of(code, modulus)
            remainder, modulus = remainder + digit.value * modulus, next_modulus(modulus)
            query.n_digits += 1

    @inline
    def observe(self, shared: Shared, vote: Record, slot: int, code: int, learning: bool) -> None:
        history = shared.histories.heads[slot]
        expected = expected_symbol(shared.tree, history)
        history.hits = (2 * history.hits + (expected == code)) & 3
        extend_match(shared.tree, history, expected if code == SKIPPED and expected >= 0 else code)
        fetch_ahead(shared.tree, history, shared.event[0].upcoming, wide(0))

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
        fetch_ahead(shared.tree, shared.histories.heads[slot], shared.event[0].upcoming, wide(1))
        _learn_digits(self.network, shared.stream[0].clock - 1)
        if shared.symbols[code].tally <= 2:
            _note_rare_code(self.network, self.nodes, shared, code)
        n_rows = MAX_DIGITS * len(self.network.contexts)
        if not table.has_room(self.network.table, n_rows) or code + 2 >= len(self.nodes):
            shared.schedule[0].waiting = 1

    @inline
    def spread(self, shared: Shared, vote: Record, out: Floats, masses: Floats) -> None:
        walks.spread(self.network, self.nodes, None, shared.stream[0], vote, out, masses)

    @inline
    def offer(self, shared: Shared, vote: Record, search: Search, node: int, mass: float) -> None:
        walks.offer(self.network, self.nodes, None, shared.stream[0], vote, search, node, mass)

    @inline
    def draw(self, shared: Shared, vote: Record, search: Search) -> None:
        walks.draw(self.network, self.nodes, None, shared.stream[0], search)


class ContextPart(Part):
    name = "contexts"
    needs_text = True
    n_lags = PIECE
    memory_share = 9
    sleep: Sleep | None = Sleep(behind=0.3, nap=8_192)  # short, since most streams need it
    history_fields: ClassVar[dict[str, Any]] = {
        "generation": saved(np.int64, *SIGNED),  # of the tree that the match refers to
        "hits": saved(np.int32, 0, 3),  # a bit for each recent symbol: did the match foresee it?
        "node": saved(np.int32),  # these three are a match, as in `context.matching`
        "matched": saved(np.int32),
        "source": saved(np.int32),
    }
    arrays: ContextMixer

    def __init__(self, contexts: Sequence[Context] = CONTEXTS) -> None:
        self._contexts, self._serves_fields = contexts, False

    def serve_fields(self) -> None:
        """Before `start`: another part will correct its digits, and so always needs it."""
        self._serves_fields, self.sleep, self.is_needed = True, None, True

    def start(self, max_bytes: int) -> None:
        n_values = max(FIRST_INPUT, *(1 + k for each in self._contexts for k in each.values))
        self.arrays = ContextMixer(
            new_network(self._contexts, max_bytes // 2),
            np.zeros(n_values, np.int64),
            np.zeros(_FIRST_NODES, digits.NODE),
        )
        self.arrays.network.query["serves_fields"] = self._serves_fields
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
        self._table = table.with_room(self._table, MAX_DIGITS * len(self._contexts))
        self._make_room_for_nodes(shared)

    def _make_room_for_nodes(self, shared: Shared) -> None:
        if (needed := int(shared.stream[0].n_codes) + 2) > len(self.arrays.nodes):
            nodes = arrays.enlarged(self.arrays.nodes, 3 * needed // 2)
            self.arrays = self.arrays._replace(nodes=nodes)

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
        digits.survey_all(self.arrays.nodes, shared.symbols, int(shared.stream[0].n_codes))
        self.arrays.network.query["codes_reused"] = shared.symbols["n_owners"].any()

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
        spelt, weight_set = network.digits[: network.query[0].n_digits], network.query[0].weight_set
        for k, context in enumerate(self._contexts):
            if (spelt["rows"][:, k] < 0).any():
                continue
            bits = 0.0
            for digit in spelt:
                weight = (
                    network.weights[digit.trusts[k]].weight + network.sets[weight_set].estimate[k]
                )
                change = weight * (digit.evidence[k, digit.value] - digit.evidence[k])
                bits += math.log2(digit.proba @ np.exp2(change.clip(-60, 60)) * digit.scale)
            first, last = network.table.rows[spelt["rows"][[0, -1], k]]
            count = min(last.counts[spelt[-1].value], first.tally)
            found.append((bits, f"{context.name} (count {count} of {first.tally})"))
        found.sort(key=lambda line: -abs(line[0]))
        return [f"  {bits:+.2f} bits  {text}" for bits, text in found[:_SHOWN_CONTEXTS]]

    def export(self) -> State:
        network, names = self.arrays.network, [context.name for context in self._contexts]
        weights, sets = np.split(network.weights, len(names)), fields.exported(network.sets)
        return {
            "table": table.exported(self._table),
            "match_weights": fields.exported(network.match_weights),
            "contexts": {
                name: {
                    "weights": fields.exported(weights[k]),
                    "sets": {field: column[:, k].copy() for field, column in sets.items()},
                }
                for k, name in enumerate(names)
            },
        }

    def restore(self, state: State, shared: Shared) -> None:
        """A context that the state lacks starts afresh, and the others lose nothing."""
        self._table, network = table.restored(self._table, state["table"]), self.arrays.network
        fields.fill(network.match_weights, state["match_weights"])
        weights, sets = (
            np.split(network.weights, len(self._contexts)),
            fields.exported(network.sets),
        )
        for k, context in enumerate(self._contexts):
            if learnt := state["contexts"].get(context.name):
                fields.fill(weights[k], learnt["weights"])
                for field, column in sets.items():
                    column[:, k] = learnt["sets"][field]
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
