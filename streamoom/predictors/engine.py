"""Owns a predictor's arrays, and does what kernels cannot: allocate, forget and schedule work."""

import logging
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from streamoom._core.interrupts import deferred_interrupts
from streamoom._core.symbols import Symbol, closed_alphabet, end_symbols, footprint
from streamoom._native import arrays
from streamoom._native.jit import Codes, Flags, Floats, Integers
from streamoom._native.pinning import Pinned
from streamoom.predictors import mixer, totals
from streamoom.predictors.alphabet import CLOSED_CODE_BYTES, Alphabet
from streamoom.predictors.budget import Budget, Holder
from streamoom.predictors.histories import (
    FIRST_KEYED,
    FRESH,
    PIECE,
    SKIPPED,
    UNKEYED,
    UNKNOWN,
    Histories,
    idle_slots,
    new_histories,
    replace_codes,
)
from streamoom.predictors.kernels import kernels_for
from streamoom.predictors.keys import Keys
from streamoom.predictors.offers import MOST_PARTS, scratch
from streamoom.predictors.parts.interface import Model, Part
from streamoom.predictors.shared import FEW_CODES, NEVER, Shared, new_shared
from streamoom.predictors.step import CLOSE, FLUSH, LEARN, REFUSED, SKIP
from streamoom.predictors.text import Text

_SHORTEST_FLUSH, _USUAL_FLUSH = 256, 4_096  # symbols between two searches for idle keys
_RARE_FLUSH = 65_536  # the same, while no key is open
_EARNING_CLAIM = 8
NO_INPUTS, NO_DETAILS = np.empty((0, 0), np.int64), np.empty((0, 2))


class Engine:
    """Not thread-safe: its predictor holds the lock. A key of None is the unkeyed sequence.

    Of an event's `n_inputs`, the first `n_features` are known before its symbol.
    """

    def __init__(
        self,
        parts: Sequence[Part],
        alphabet: Any,
        keyed: bool,
        end: Any,
        max_bytes: int,
        n_inputs: int = 0,
        n_features: int = 0,
    ) -> None:
        positions = None if alphabet is None else closed_alphabet(alphabet)
        needed = sum(CLOSED_CODE_BYTES + footprint(symbol) for symbol in positions or ())
        self.budget = Budget(max_bytes, keyed, needed)
        assert len(parts) <= MOST_PARTS
        self.parts, self.votes = parts, mixer.new_votes(len(parts))
        self.votes["is_plain"] = [part.markov_order in (0, 1) for part in parts]
        for part in parts:
            part.start(self.budget.usual_for_parts)
        self.text = Text(any(p.needs_text for p in parts), any(p.packs_features for p in parts))
        self.holders = [each for each in (self.text, *parts) if each.memory_share]
        self.reserved_bytes = sum(part.reserved_bytes for part in parts)
        if n_inputs:
            self.budget.make_room(self.reserved_bytes, positions is not None)
        self.alphabet = Alphabet(positions, self.budget.most_for_symbols)
        self.ends, self.n_features = frozenset(end_symbols(end)), n_features
        for symbol in self.ends:
            self.alphabet.check(symbol)

        shared = new_shared(self._new_histories(), self.text.tree, n_inputs)
        shared.stream["closed_size"] = len(positions or ())
        shared.schedule["next_flush"] = _SHORTEST_FLUSH if self.text.memory_share else NEVER
        shared.schedule["next_trial"] = mixer.FIRST_TRIAL
        self.keys = Keys(self.budget.most_for_keys, arrays.nbytes(shared.histories) // FIRST_KEYED)
        self.keys.budget, self.is_forgetting = self.budget.keys, False
        self.budget.next_review = self.budget.interval(len(self.holders))
        self._make_output(len(self.alphabet.listed))
        self.share_out(self.fair_quotas())
        self.kernels = kernels_for(self._model(shared))
        self.install(shared)

    def _new_histories(self) -> Histories:
        widths = [part.state_width for part in self.parts]
        self.votes["state"] = np.cumsum([0, *widths[:-1]])
        n_lags = max(PIECE if self.text.memory_share else 1, *(part.n_lags for part in self.parts))
        fields = [field for part in self.parts for field in part.history_fields.items()]
        return new_histories(n_lags, fields, sum(widths), self.text.keeps_features)

    @property
    def shared(self) -> Shared:
        return self.pinned.arrays.shared

    @property
    def clock(self) -> int:
        return int(self.shared.stream["clock"][0])

    @property
    def nbytes(self) -> int:
        histories, n_slots = self.shared.histories, self.keys.n_slots
        held = sum(each.nbytes - arrays.unwritten_bytes(each, n_slots) for each in histories)
        held += sum(each.nbytes for each in (self.text, *self.parts))
        return held + self.alphabet.nbytes + self.keys.held_bytes

    @property
    def forgotten(self) -> dict[str, int]:
        counts = {"keys": self.keys.n_dropped, "symbols": self.alphabet.n_forgotten}
        counts |= {each.name: each.count_forgotten() for each in self._earning_holders()}
        return {name: count for name, count in counts.items() if count}

    def _model(self, shared: Shared) -> Model:
        return Model(shared, self.votes, tuple(part.arrays for part in self.parts))

    def pin(self, shared: Shared) -> Pinned[Model]:
        """The parts as they are now, beside these shared arrays."""
        return Pinned(self._model(shared), self.kernels)

    def install(self, shared: Shared) -> None:
        """Put the parts' present arrays to use, enlarged so that the next step cannot overflow."""
        self.text.grow(shared)
        shared = shared._replace(tree=self.text.tree, text_features=self.text.features)
        many_codes = shared.stream[0].n_codes > FEW_CODES
        if many_codes and not len(shared.ranking) and any(p.needs_ranking for p in self.parts):
            shared = shared._replace(ranking=totals.ranked(shared.ranking, shared.symbols))
        for part in self.parts:
            part.grow(shared)
        self.pinned = self.pin(shared)
        self._schedule_upkeep()

    def _schedule_upkeep(self) -> None:
        schedule = self.shared.schedule
        others = schedule["next_flush"][0], schedule["next_trial"][0], self.budget.next_review
        schedule["due"] = min(*others, *(part.due for part in self.parts))

    def _earning_holders(self) -> list[Holder]:
        """The text, and those parts with a share of memory that are needed or have had weight."""
        weighed = zip(self.parts, mixer.are_earning(self.votes), strict=True)
        earning = self.text, *(part for part, earns in weighed if earns or part.is_needed)
        return [each for each in earning if each.memory_share]

    def fair_quotas(self) -> list[int]:
        """A limit for each holder. A part that has lately had no weight has a small claim."""
        earning = self._earning_holders()
        claims = [h.memory_share * (_EARNING_CLAIM if h in earning else 1) for h in self.holders]
        used = [each.used_bytes for each in self.holders]
        return self.budget.quotas(used, claims, self.reserved_bytes)

    def share_out(self, quotas: list[int]) -> None:
        """Give each holder its limit. `install` must follow."""
        self.quotas = quotas
        for holder, quota in zip(self.holders, quotas, strict=True):
            holder.limit(quota)

    def _review_memory(self) -> None:
        self.share_out(self.fair_quotas())
        self._report_forgetting()

    def _report_forgetting(self) -> None:
        if not self.is_forgetting and self.forgotten:
            self.is_forgetting = True
            logging.getLogger("streamoom").warning(
                "after %s symbols a model is full at max_memory_mb=%g, and has begun to forget: %s",
                f"{self.clock:,}",
                self.budget.bound / 2**20,
                ", ".join(self.forgotten),
            )

    def upkeep(self) -> None:
        """Do all that the step has called for."""
        with deferred_interrupts():
            shared, clock = self.shared, self.clock
            for index, part in enumerate(self.parts):
                if clock >= part.due:
                    part.work(shared, self.votes, index)
            if clock >= shared.schedule["next_trial"][0]:
                self._rest_and_wake_parts()
            if clock >= self.budget.next_review:
                self.budget.next_review = clock + self.budget.interval(len(self.holders))
                self._review_memory()
            self.install(shared)
            shared.schedule["waiting"] = 0
            if clock >= shared.schedule["next_flush"][0]:
                self._flush_idle_keys()

    def _rest_and_wake_parts(self) -> None:
        sleeps = [part.sleep if len(self.parts) > 1 else None for part in self.parts]
        woken, ends = mixer.end_trial(self.votes, sleeps, self.clock)
        self.shared.schedule["next_trial"] = ends if any(sleeps) else NEVER
        for index in woken:
            self.parts[index].wake(self.shared)

    def _flush_idle_keys(self) -> None:
        heads = self.shared.histories.heads[: self.keys.n_slots]
        # Often enough for a young stream, and seldom enough for the search to cost little.
        n_open = int(np.count_nonzero(heads["length"][FIRST_KEYED:]))
        longest = _USUAL_FLUSH if n_open else _RARE_FLUSH
        interval = max(_SHORTEST_FLUSH, min(self.clock // 4, longest), n_open // 16)
        self.shared.schedule["next_flush"] = self.clock + interval
        self._schedule_upkeep()
        for slot in idle_slots(heads, self.shared.stream[0], interval):
            self.step(slot, UNKNOWN, FLUSH)

    def step(self, slot: int, code: int, mode: int) -> float:
        """One compiled step and the upkeep that it calls for. Returns the symbol's bits."""
        result = self.kernels.step(self.pinned.address, slot, code, mode)
        return self.finish_step(result, slot, code, mode) if result < 0 else result

    def finish_step(self, result: float, slot: int, code: int, mode: int) -> float:
        """Do the upkeep that a step called for, and then the step itself if it was refused."""
        bits = float(self.shared.event["bits"][0])
        self.upkeep()
        return self.step(slot, code, mode) if result == REFUSED else bits

    def run(
        self,
        slots: Codes,
        codes: Codes,
        closes: Flags,
        mode: int,
        bits: Floats,
        inputs: Integers = NO_INPUTS,
        guesses: Codes | None = None,
        details: Floats = NO_DETAILS,
    ) -> None:
        """`step` for many symbols, each with a row of `inputs`, or else with none known.

        Where `guesses` is not negative, it gets the position of the symbol that was likeliest.
        Any rows of `details` get its probability and the median wait.
        """
        self.shared.inputs.view(np.float64)[:] = np.nan
        done = 0
        while done < len(codes):
            rest = slots[done:], codes[done:], inputs[done:], closes[done:]
            events = self.pinned.address, *rest, mode
            if guesses is None:
                done += self.kernels.run(*events, bits[done:])
            else:
                room = guesses[done:], details[done:], scratch.address, self.output
                done += self.kernels.run_and_guess(*events, bits[done:], *room)
            if self.shared.schedule["waiting"][0]:
                self.upkeep()

    def distribution(self, slot: int, view: Pinned[Model] | None = None) -> Floats:
        """The probabilities in the order of `alphabet.listed`. The next call overwrites them.

        `view` is this engine's arrays with some replaced, such as other histories.
        """
        self.kernels.distribution((view or self.pinned).address, slot, self.output)
        return self.output[: len(self.alphabet.listed)]

    def guess(self, slot: int) -> Symbol:
        """The likeliest symbol, or None while none is known."""
        position = self.kernels.guess(self.pinned.address, slot, scratch.address, self.output)
        return self.alphabet.listed[position] if position >= 0 else None

    def slot_of(self, key: Symbol) -> int:
        """The slot from which to read a key's history."""
        return UNKEYED if key is None else self.keys.entries.get(key, FRESH)

    def code_of(self, symbol: Any) -> int:
        try:
            return self.alphabet.codes[symbol]
        except (KeyError, TypeError):
            self.alphabet.check(symbol)
            return UNKNOWN

    def extend(self, key: Symbol, symbol: Any, mode: int) -> float:
        """Learn or observe a symbol of any key. Returns its bits, if it was learnt."""
        code = SKIPPED if mode == SKIP else self.code_of(symbol)
        if symbol in self.ends:
            mode |= CLOSE
        try:
            slot, opened = self._use(key)
            if is_new := code == UNKNOWN and mode & LEARN == LEARN:
                (code,) = self.admit((symbol,))
            bits = self.step(slot, code, mode)
            if mode & CLOSE and key is not None:
                self.keys.close(key)
            # Only now: forgetting, or a dropped key's last symbols, may change a probability.
            if is_new or (opened and self.keys.overflows):
                self.keep_to_budget()
        except BaseException:
            self.mend()
            raise
        return bits

    def close(self, key: Symbol) -> None:
        if key is None or key in self.keys.entries:
            try:
                self.step(self.slot_of(key), UNKNOWN, CLOSE)
                if key is not None:
                    self.keys.close(key)
            except BaseException:
                self.mend()
                raise

    def mend(self) -> None:
        """After an exception, such as Ctrl-C, catch up with what the kernels did or did not do."""
        with deferred_interrupts():
            shared, alphabet = self.shared, self.alphabet
            symbols = alphabet.symbols[: shared.stream[0].n_codes]
            if alphabet.positions is None:
                for code in np.flatnonzero(shared.symbols["tally"][: len(symbols)] == 0).tolist():
                    symbols[code] = None
            alphabet.rebuild(symbols)
            self.keys.rebuild(shared.histories.heads["length"])
            self.install(shared)
            self.keep_to_budget()

    def open(self, key: Symbol) -> int:
        """Give a slot to a key. There is room for one beyond the limit."""
        shared, keys = self.shared, self.keys
        if keys.next_slot == len(shared.histories.heads):
            limit, most = map(keys.slots_within, (self.budget.keys, self.budget.most_for_keys))
            size = arrays.reserved_size(keys.next_slot + 1, limit, keys.slot_bytes)
            larger = Histories._make(arrays.resized(each, size, most) for each in shared.histories)
            self.pinned = self.pin(shared._replace(histories=larger))
        return keys.open(key)

    def _use(self, key: Symbol) -> tuple[int, bool]:
        """A key's slot, and whether it had to be opened."""
        if key is None:
            return UNKEYED, False
        if key in self.keys.entries:
            self.keys.entries.move_to_end(key)
            return self.keys.entries[key], False
        return self.open(key), True

    def admit(self, symbols: Collection[Symbol]) -> list[int]:
        """Give codes to new symbols. Kernels enrol them as they come, in this order."""
        self.reserve_codes(len(self.alphabet.codes) + len(symbols))
        codes = list(map(self.alphabet.add, symbols))
        if positions := self.alphabet.positions:
            self.shared.symbols["position"][codes] = [positions[symbol] for symbol in symbols]
        return codes

    def reserve_codes(self, n_codes: int) -> None:
        shared = self.shared
        if n_codes > (old := len(shared.symbols)):
            symbols = arrays.enlarged(shared.symbols, max(n_codes, 3 * old // 2, 16))
            symbols["position"][old:] = np.arange(old, len(symbols))
            if self.alphabet.positions is None:
                self._make_output(len(symbols))
            if len(shared.ranking):
                shared = shared._replace(ranking=totals.ranked(shared.ranking, symbols))
            self.pinned = self.pin(shared._replace(symbols=symbols))

    def _make_output(self, size: int) -> None:
        output = np.zeros(2 * size + 2)
        self.output, self.proba = output, output.data  # the quickest way to read floats one by one

    @property
    def most_for_symbols(self) -> int:
        """Their ceiling in bytes. A loaded model that has met an older one keeps that."""
        most = 0 if self.alphabet.n_forgotten else self.alphabet.most_bytes
        return max(most, self.budget.symbols)

    def has_room(self, symbols: Collection[Symbol], keys: Collection[Symbol]) -> bool:
        """Whether these can join with no call for `keep_to_budget`."""
        fit = self.alphabet.nbytes_with(symbols) <= self.budget.symbols
        return fit and self.keys.needed_bytes(keys) <= self.budget.keys

    def keep_to_budget(self) -> None:
        """Grant symbols and keys the memory that they need, or else drop the stalest."""
        budget, keys, alphabet = self.budget, self.keys, self.alphabet
        if budget.grant(alphabet.nbytes, self.most_for_symbols, keys.needed_bytes()):
            with deferred_interrupts():
                self._review_memory()
                self.install(self.shared)
        keys.budget = budget.keys
        for key, slot in keys.surplus():
            self.step(slot, UNKNOWN, CLOSE)
            keys.close(key)
            self._report_forgetting()
        if alphabet.nbytes > budget.symbols:
            with deferred_interrupts():
                self._forget_stalest_symbols()
            self._report_forgetting()

    def _forget_stalest_symbols(self) -> None:
        """Remove every trace of them, so that their codes pass nothing on."""
        shared = self.shared
        last_used = shared.symbols["used"][: shared.stream[0].n_codes]
        forgotten = self.alphabet.stalest(last_used, self.budget.symbols)
        since = int(last_used[forgotten].max())
        totals.forget(shared.stream, shared.symbols, shared.ranking, forgotten)
        replace_codes(shared.histories.recent[: self.keys.n_slots], forgotten)
        self.text.forget(shared, forgotten)
        for part in self.parts:
            part.forget(shared, forgotten, since)
        self.alphabet.forget(forgotten)
        self.install(shared)
