"""Owns a predictor's parts, and does what kernels cannot: allocate, forget and re-estimate."""

from collections.abc import Collection
from typing import Any

import numpy as np

from streamoom._core.interrupts import deferred_interrupts
from streamoom._core.symbols import Symbol, check_symbol, closed_alphabet, footprint
from streamoom._native import arrays
from streamoom._native.jit import Codes, Floats
from streamoom._native.pinning import Pinned
from streamoom.context import counts, table, ukkonen
from streamoom.oom.online.bank import empty_bank
from streamoom.oom.online.reestimator import Reestimator
from streamoom.predictors import mixer
from streamoom.predictors.alphabet import CLOSED_ENTRY_BYTES, Alphabet
from streamoom.predictors.budget import divide
from streamoom.predictors.contexts import LINES_PER_SYMBOL
from streamoom.predictors.histories import (
    FIRST_KEYED,
    FRESH,
    UNKEYED,
    UNKNOWN,
    Histories,
    idle_slots,
)
from streamoom.predictors.keys import Keys
from streamoom.predictors.latent import new_latent
from streamoom.predictors.parts import LEAST_SWEEP, Design, Parts, new_parts, pinned
from streamoom.predictors.step import (
    CLOSE,
    DISTRIBUTION,
    FLUSH,
    LEARN,
    NEW,
    REFUSED,
    RUN,
    STEP,
    TEXT_PER_STEP,
    TREE_STEPS,
)

# The parts' recent record covers a quarter of the stream, within these limits.
_SHORTEST_RECORD, _LONGEST_RECORD = 500, 20_000
_USUAL_SWEEP = 4_096


class Engine:
    """Not thread-safe: its predictor holds the lock. A key of None is the unkeyed sequence."""

    def __init__(
        self, design: Design, alphabet: Any, keyed: bool, end: Symbol, max_bytes: int
    ) -> None:
        positions = None if alphabet is None else closed_alphabet(alphabet)
        needed = sum(CLOSED_ENTRY_BYTES + footprint(symbol) for symbol in positions or ())
        self.design = design
        self.budget = divide(max_bytes, design.parts, keyed, needed)
        self.alphabet = Alphabet(positions, self.budget.symbols)
        if end is not None:
            check_symbol(end, "end")
            self.alphabet.check(end)
        self.ends = frozenset(() if end is None else (end,))

        self.reestimator = None
        bank, state_width = empty_bank(), 0
        if "oom" in design.parts:
            self.reestimator = Reestimator(design.method, design.dim, self.budget.oom)
            bank, state_width = self.reestimator.bank, self.reestimator.state_width
        parts = new_parts(design, self.budget, bank, state_width)
        parts.stream["closed_size"] = len(positions or ())
        self.keys = Keys(self.budget.keys, arrays.nbytes(parts.histories) // FIRST_KEYED)
        self._make_output(len(self.alphabet.listed))
        self.install(parts)
        if positions is not None and design.parts == ("markov",):
            # Exact counts need a code for a symbol that has been observed and not yet learnt.
            self.admit(positions)
            self.parts.stream["known"] = len(positions)

    @property
    def parts(self) -> Parts:
        return self.pinned.arrays

    @property
    def nbytes(self) -> int:
        parts = self.parts
        pairs, lines, tree = parts.counts.table, parts.blend.table, parts.tree
        reserved = [
            (pairs.rows, pairs.head[0].n_rows),
            (parts.counts.words, pairs.head[0].n_rows),
            (lines.rows, lines.head[0].n_rows),
            *((array, self.keys.n_slots) for array in parts.histories),
            (tree.text, tree.progress[0].length),
            (tree.nodes, tree.progress[0].n_nodes),
        ]
        # The alphabet counts the census, and the re-estimator the OOMs.
        held = arrays.nbytes(parts) - parts.census.nbytes - arrays.nbytes(parts.latent.bank)
        held -= sum(arrays.unwritten_bytes(array, used) for array, used in reserved)
        estimation = self.reestimator.nbytes if self.reestimator else 0
        return held + self.alphabet.nbytes + self.keys.nbytes + estimation

    def install(self, parts: Parts) -> None:
        """Put these parts to use, enlarged so that the next step cannot overflow them."""
        blend = parts.blend._replace(table=table.with_room(parts.blend.table, LINES_PER_SYMBOL))
        parts = parts._replace(counts=counts.with_room(parts.counts), blend=blend)
        if self.budget.max_text:
            tree = ukkonen.with_room(parts.tree, TEXT_PER_STEP, TREE_STEPS, self.budget.max_text)
            parts = parts._replace(tree=tree)
        if self.reestimator:
            parts.schedule["due"] = self.reestimator.due
            if parts.latent.bank is not self.reestimator.bank:
                parts = parts._replace(latent=new_latent(self.reestimator.bank, parts.census))
        self.pinned = pinned(parts)

    def upkeep(self) -> None:
        with deferred_interrupts():
            parts = self.parts
            schedule, stream = parts.schedule[0], parts.stream[0]
            if self.reestimator and stream["clock"] >= schedule["due"]:
                clock = int(stream["clock"])
                horizon = min(max(clock // 4, _SHORTEST_RECORD), _LONGEST_RECORD)
                shortfall = mixer.review(parts.mixer, clock - schedule["reviewed"], horizon)
                schedule["reviewed"] = clock
                rivalled = "contexts" in self.design.parts
                self.reestimator.work(
                    parts.tree, clock, int(stream["written"]), shortfall * rivalled
                )
            if len(text := self.text) >= self.budget.max_text > 0:
                parts = _with_text(parts, text[len(text) // 2 :])
            self.install(parts)
            schedule["waiting"] = 0
            if stream["clock"] >= schedule["sweep"]:
                self._flush_idle_keys()

    def _flush_idle_keys(self) -> None:
        stream, heads = self.parts.stream[0], self.parts.histories.heads[: self.keys.n_slots]
        # Often enough for a young stream, and seldom enough for the search to cost little.
        n_open = int(np.count_nonzero(heads["length"][FIRST_KEYED:]))
        interval = max(LEAST_SWEEP, min(stream["clock"] // 4, _USUAL_SWEEP), n_open // 16)
        self.parts.schedule["sweep"] = stream["clock"] + interval
        for slot in idle_slots(heads, stream, interval):
            self.step(slot, UNKNOWN, FLUSH)

    @property
    def text(self) -> Codes:
        tree = self.parts.tree
        return tree.text[: tree.progress["length"][0]]

    def step(self, slot: int, code: int, mode: int) -> float:
        """One compiled step and the upkeep that it calls for. Returns the symbol's bits."""
        result: float = STEP.call(self.pinned.address, slot, code, mode)
        return self.settle(result, slot, code, mode) if result < 0 else result

    def settle(self, result: float, slot: int, code: int, mode: int) -> float:
        """Finish a step that called for upkeep."""
        bits = float(self.parts.query["bits"][0])
        self.upkeep()
        return self.step(slot, code, mode) if result == REFUSED else bits

    def run(self, slots: Codes, codes: Codes, end: int, mode: int, bits: Floats) -> None:
        """The same for many symbols. The code `end` closes its sequence."""
        done = 0
        while done < len(codes):
            address = self.pinned.address
            done += RUN.call(address, slots[done:], codes[done:], end, mode, bits[done:])
            if self.parts.schedule["waiting"][0]:
                self.upkeep()

    def distribution(self, slot: int, view: Pinned[Parts] | None = None) -> Floats:
        """In the order of `alphabet.listed`. The next call overwrites it.

        `view` is this engine's parts with some replaced, such as other histories.
        """
        DISTRIBUTION.call((view or self.pinned).address, slot, self.output)
        return self.output[: len(self.alphabet.listed)]

    def slot_of(self, key: Symbol) -> int:
        """For reading only."""
        return UNKEYED if key is None else self.keys.slots.get(key, FRESH)

    def code_of(self, symbol: Any) -> int:
        try:
            return self.alphabet.codes[symbol]
        except (KeyError, TypeError):
            self.alphabet.check(symbol)
            return UNKNOWN

    def extend(self, key: Symbol, symbol: Any, mode: int) -> float:
        """Learn or observe a symbol of any key. Returns its bits, if it was learnt."""
        code = self.code_of(symbol)
        if symbol in self.ends:
            mode |= CLOSE
        try:
            slot = self._use(key)
            if code == UNKNOWN and mode & LEARN == LEARN:
                bits = self._learn_new(slot, symbol, mode | NEW)
            else:
                bits = self.step(slot, code, mode)
            if mode & CLOSE and key is not None:
                self.keys.close(key)
            # Only now: a dropped key's last symbols enter the tree, and may change a probability.
            self._drop_surplus_keys()
        except BaseException:
            self.mend(symbol)
            raise
        return bits

    def close(self, key: Symbol) -> None:
        if key is None or key in self.keys.slots:
            try:
                self.step(self.slot_of(key), UNKNOWN, CLOSE)
                if key is not None:
                    self.keys.close(key)
            except BaseException:
                self.mend()
                raise

    def mend(self, symbol: Symbol = None) -> None:
        """After an exception, such as Ctrl-C, catch up with what the kernels did or did not do.

        They may have enrolled `symbol`.
        """
        with deferred_interrupts():
            symbols, known = self.alphabet.symbols, int(self.parts.stream["known"][0])
            symbols[:] = [*symbols, symbol][:known]
            self.alphabet.rebuild()
            self.keys.rebuild(self.parts.histories.heads["length"])
            self._keep_alphabet_small()
            self._drop_surplus_keys()

    def _drop_surplus_keys(self) -> None:
        while not self.keys.fits():
            key, slot = next(iter(self.keys.slots.items()))
            self.step(slot, UNKNOWN, CLOSE)
            self.keys.close(key)
            self.keys.n_dropped += 1

    def open(self, key: Symbol) -> int:
        """Give a slot to a key. There is room for one beyond the limit."""
        histories = self.parts.histories
        if self.keys.next_slot == len(histories.heads):
            limit = FIRST_KEYED + self.keys.max_keys + 1
            size = arrays.reserved_size(self.keys.next_slot + 1, limit, self.keys.slot_bytes)
            larger = Histories._make(arrays.enlarged(array, size) for array in histories)
            self.pinned = pinned(self.parts._replace(histories=larger))
        return self.keys.open(key)

    def admit(self, symbols: Collection[Symbol]) -> None:
        """Give codes to symbols for which there is room. Kernels enrol them as they come."""
        self._prepare_codes(symbols)
        for symbol in symbols:
            self.alphabet.add(symbol)

    def _use(self, key: Symbol) -> int:
        if key is None:
            return UNKEYED
        if key in self.keys.slots:
            self.keys.slots.move_to_end(key)
            return self.keys.slots[key]
        return self.open(key)

    def _learn_new(self, slot: int, symbol: Symbol, mode: int) -> float:
        alphabet = self.alphabet
        appended = alphabet.fits((symbol,))
        if appended:
            self._prepare_codes((symbol,))
        code = len(alphabet.symbols) if appended else alphabet.stalest(self.parts.census)
        bits = self.step(slot, code, mode)
        if appended:
            alphabet.add(symbol)
        else:
            alphabet.replace(code, symbol)
            self._keep_alphabet_small()
        return bits

    def _prepare_codes(self, symbols: Collection[Symbol]) -> None:
        census, positions = self.parts.census, self.alphabet.positions
        begin, end = len(self.alphabet.symbols), len(self.alphabet.symbols) + len(symbols)
        if end > len(census):
            old, census = len(census), arrays.enlarged(census, max(end, 2 * len(census), 16))
            census["position"][old:] = np.arange(old, len(census))
            if positions is None:
                self._make_output(len(census))
            self.pinned = pinned(self.parts._replace(census=census))
        if positions is not None:
            census["position"][begin:end] = [positions[symbol] for symbol in symbols]

    def _make_output(self, size: int) -> None:
        self.output = np.zeros(2 * size + 1)
        self.proba = self.output.data  # the quickest way to read floats one by one

    def _keep_alphabet_small(self) -> None:
        """If symbols have grown larger than those they replaced, there must be fewer codes."""
        if self.alphabet.fits((), fill=1.0):
            return
        with deferred_interrupts():
            self.alphabet.shrink()
            parts, limit = self.parts, len(self.alphabet.symbols)
            parts.census["tally"][limit:] = parts.census["gain"][limit:] = 0
            stream = parts.stream[0]
            stream["known"] = limit
            stream["tally"], stream["gains"] = (
                parts.census["tally"].sum(),
                parts.census["gain"][:limit].sum(),
            )
            recent = parts.histories.recent[: self.keys.n_slots]
            recent[recent >= limit] = UNKNOWN
            counts.forget_symbols(parts.counts, limit)
            if self.reestimator:
                self.reestimator.forget_codes(limit)
            self.install(_with_text(parts, np.where(self.text < limit, self.text, ukkonen.GAP)))


def _with_text(parts: Parts, text: Codes) -> Parts:
    """Start the tree anew. Its index catches up over the next symbols."""
    parts.stream["generation"] += 1
    return parts._replace(tree=ukkonen.new_tree(text))
