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
from streamoom.context.ranking import NONE
from streamoom.predictors import offers
from streamoom.predictors.histories import PIECE, UNKNOWN, back
from streamoom.predictors.mixer import Sleep
from streamoom.predictors.offers import Search
from streamoom.predictors.parts.context_mixing import digits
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
    find_rows,
    learn_digit,
    locate_rows,
    new_network,
    predict_digit,
    set_count,
    shared_row,
)
from streamoom.predictors.parts.interface import Part
from streamoom.predictors.shared import Shared

# Sixteen classes of match length, finer where matches are short.
_LENGTH_BOUNDS = [1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 24, 32, 64, 256]
_LENGTH_CLASSES = np.searchsorted(_LENGTH_BOUNDS, np.arange(257), "right").astype(np.uint8)
_MOST_CODE_BITS = 4 * MAX_DIGITS + 4
_FIRST_NODES = 258
_SHOWN = 12  # symbols of the longest match, in `debug_one`


@subroutine
def _predict_digits(network: Network, n_digits: int) -> None:
    for place in range(n_digits):
        find_rows(network, network.digits[place])
    for place in range(n_digits):
        predict_digit(network, network.digits[place])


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


@subroutine
def _predict_node(
    network: Network, nodes: Records, stream: Record, remainder: int, modulus: int
) -> None:
    """Put the distribution of one node's digit in the network's first."""
    digits.set_out(network.digits[0], network.query[0], nodes, stream, remainder, modulus)
    locate_rows(network, network.digits[0])
    _predict_digits(network, wide(1))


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
        history.hits = (2 * history.hits + (expected_symbol(shared.tree, history) == code)) & 3
        extend_match(shared.tree, history, code)
        fetch_ahead(shared.tree, history, shared.event[0].upcoming, wide(0))

    @inline
    def fetch(self, shared: Shared, vote: Record) -> None:
        # Waiting for memory takes most of a step, so wait for all the rows at once.
        for place in range(self.network.query[0].n_digits):
            fetch_rows(self.network, self.network.digits[place])

    @inline
    def score(self, shared: Shared, vote: Record, code: int) -> None:
        n_digits, proba = self.network.query[0].n_digits, 1.0
        _predict_digits(self.network, n_digits)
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
        network, n_codes = self.network, shared.stream[0].n_codes
        digit, masses[0], modulus = network.digits[0], 1.0, 1
        while is_node(n_codes, wide(0), modulus):
            wider = next_modulus(modulus)
            # masses[remainder] is that of all codes with that remainder, until it is split.
            for remainder in range(1 if modulus == 1 else min(modulus, n_codes - modulus)):
                _predict_node(network, self.nodes, shared.stream[0], remainder, modulus)
                scale = digit.scale * masses[remainder]
                for value, code in enumerate(range(remainder, min(n_codes, wider), modulus)):
                    masses[code] = digit.proba[value] * scale
                if modulus == 1:
                    out[-1] += vote.weight * (digit.proba[NEW] * scale)
            modulus = wider
        for code in range(n_codes):
            out[code] += vote.weight * masses[code]

    @inline
    def offer(self, shared: Shared, vote: Record, search: Search, node: int, mass: float) -> None:
        stream, digit = shared.stream[0], self.network.digits[0]
        remainder, modulus = digits.named_by(max(node, 1))
        wider = next_modulus(modulus)
        offers.set_floor(search, vote, 0.0)
        _predict_node(self.network, self.nodes, stream, remainder, modulus)
        for value in range(digits.n_values(stream.n_codes, remainder, modulus)):
            child, share = remainder + value * modulus, mass * (digit.proba[value] * digit.scale)
            if share > 0 and is_node(stream.n_codes, child, wider):
                peak = 1.0 if value == digit.expected else min(self.nodes[wider + child].peak, 1.0)
                # A little less higher up, so that among equal bounds a code is reached at once.
                bound = share * peak * (1 - 1e-7 * (_MOST_CODE_BITS - math.log2(wider)))
                offers.offer(search, vote, bound, wide(NONE), wider + child, share)
            elif share > 0:
                offers.offer_code(search, vote, share, child)

    @inline
    def draw(self, shared: Shared, vote: Record, search: Search) -> None:
        stream, digit, remainder, modulus = shared.stream[0], self.network.digits[0], 0, 1
        while is_node(stream.n_codes, remainder, modulus):
            _predict_node(self.network, self.nodes, stream, remainder, modulus)
            n_values, total = digits.n_values(stream.n_codes, remainder, modulus), 0.0
            for value in range(n_values):
                total += digit.proba[value]
            point, value = offers.random_point(search) * total, 0
            while point >= digit.proba[value] and value < n_values - 1:
                point, value = point - digit.proba[value], value + 1
            remainder, modulus = remainder + value * modulus, next_modulus(modulus)
        search.head[0].drawn = remainder


class ContextPart(Part):
    name = "contexts"
    needs_text = True
    n_lags = PIECE
    memory_share = 9
    sleep = Sleep(behind=0.3, nap=8_192)  # short, since most streams need it
    history_fields: ClassVar[dict[str, Any]] = {
        "generation": saved(np.int64, *SIGNED),  # of the tree that the match refers to
        "hits": saved(np.int32, 0, 3),  # a bit for each recent symbol: did the match foresee it?
        "node": saved(np.int32),  # these three are a match, as in `context.matching`
        "matched": saved(np.int32),
        "source": saved(np.int32),
    }
    arrays: ContextMixer

    def __init__(self, contexts: Sequence[Context] = CONTEXTS) -> None:
        self._contexts = contexts

    def start(self, max_bytes: int) -> None:
        n_values = max(FIRST_INPUT, *(1 + k for each in self._contexts for k in each.values))
        self.arrays = ContextMixer(
            new_network(self._contexts, max_bytes // 2),
            np.zeros(n_values, np.int64),
            np.zeros(_FIRST_NODES, digits.NODE),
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
        return [f"longest matching context: {length} symbols{ending}"]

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
