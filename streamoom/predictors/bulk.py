"""Feeds sequences to the compiled loop, with the same result as one event at a time."""

from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import AbstractContextManager
from itertools import filterfalse, zip_longest
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamoom._core.interrupts import deferred_interrupts
from streamoom._core.symbols import CHUNK, Chunk, chunks
from streamoom._native.arrays import enlarged
from streamoom._native.jit import Codes, Flags, Floats, Integers
from streamoom.predictors.engine import NO_DETAILS, NO_INPUTS, Engine
from streamoom.predictors.histories import SCRATCH, UNKEYED, UNKNOWN
from streamoom.predictors.step import LEARN, OBSERVE, SCORE

UNCHECKED = -1
_SHORTEST_HALVED = 256
_MOST_GUESSES = 2_048  # in a batch, or with a large alphabet Ctrl-C would wait too long


class Events(NamedTuple):
    symbols: Chunk
    keys: Chunk | None
    inputs: Integers = NO_INPUTS

    def cut(self, begin: int, end: int) -> "Events":
        keys = self.keys and _cut(self.keys, begin, end)
        return Events(_cut(self.symbols, begin, end), keys, self.inputs[begin:end])


class Results(NamedTuple):
    """Where a batch's results go. All but `bits` may be left out."""

    bits: Floats
    hits: NDArray[np.int8] = np.empty(0, np.int8)  # as in `Evaluation`, with 0 for those to check
    guesses: NDArray[np.object_] | None = None
    details: Floats = NO_DETAILS  # for each guess, its PROBA and the median WAIT

    def cut(self, begin: int, end: int) -> "Results":
        guesses = None if self.guesses is None else self.guesses[begin:end]
        return Results(self.bits[begin:end], self.hits[begin:end], guesses, self.details[begin:end])


def new_results(length: int, guesses: bool) -> Results:
    results = Results(np.empty(length))
    if guesses:
        return results._replace(guesses=np.empty(length, object), details=np.empty((length, 2)))
    return results


class Evaluation(NamedTuple):
    bits: Floats
    hits: NDArray[np.int8]  # 1 if the likeliest symbol came, 0 if not, -1 if that was not checked


def batches(
    engine: Engine, symbols: Iterable[Any], keys: Iterable[Any] | None, every: int | None = None
) -> Iterable[Events]:
    """Checked input. All of it is checked at once, unless it is an iterator."""
    if isinstance(symbols, Sized) and isinstance(keys, Sized) and len(symbols) != len(keys):
        raise ValueError(f"there are {len(symbols):,} symbols and {len(keys):,} keys")
    lazy = _batches(engine, symbols, keys, min(every * _MOST_GUESSES, CHUNK) if every else CHUNK)
    return lazy if isinstance(symbols, Iterator) else list(lazy)


def _batches(
    engine: Engine, symbols: Iterable[Any], keys: Iterable[Any] | None, size: int
) -> Iterator[Events]:
    key_chunks = () if keys is None else chunks(keys, "a key", size)
    n_symbols = n_keys = 0
    for chunk, key_chunk in zip_longest(chunks(symbols, size=size), key_chunks):
        n_symbols += len(chunk.indices) if chunk else 0
        n_keys += len(key_chunk.indices) if key_chunk else 0
        if keys is not None and n_keys != n_symbols:
            shorter = "keys" if n_keys < n_symbols else "symbols"
            raise ValueError(f"the {shorter} ran out first, after {min(n_keys, n_symbols):,}")
        for symbol in _absent(chunk, engine.alphabet.codes):
            engine.alphabet.check(symbol)
        for key in _absent(key_chunk, engine.keys.entries):
            engine.keys.check(key)
        yield Events(chunk, key_chunk)


def _absent(chunk: Chunk | None, present: dict[Any, int]) -> list[Any]:
    return list(filterfalse(present.__contains__, chunk.distinct)) if chunk else []


def _translated(chunk: Chunk, translate: Callable[[Any], int]) -> Codes:
    table = np.fromiter(map(translate, chunk.distinct), np.int32, len(chunk.distinct))
    return table.take(chunk.indices)


def learn(
    engine: Engine, checked: Iterable[Events], every: int | None, lock: AbstractContextManager[Any]
) -> Evaluation:
    """Learn each batch whole. Before one symbol in `every`, also find the likeliest."""
    total = sum(len(batch.symbols.indices) for batch in checked) if type(checked) is list else 0
    bits, hits, done = np.empty(total), [np.empty(0, np.int8)], 0
    for batch in checked:
        length = len(batch.symbols.indices)
        if done + length > len(bits):
            bits = enlarged(bits, 2 * done + length)
        hits.append(np.full(length if every else 0, UNCHECKED, np.int8))
        if every:
            hits[-1][-done % every :: every] = 0
        learn_batch(engine, batch, Results(bits[done:], hits[-1]), lock)
        done += length
    return Evaluation(bits[:done], np.concatenate(hits))


def learn_batch(
    engine: Engine, batch: Events, result: Results, lock: AbstractContextManager[Any]
) -> None:
    """Learn all of a batch that has been checked, before Ctrl-C or another thread gets a turn."""
    with deferred_interrupts(), lock:
        try:
            _learn_batch(engine, batch, result)
        except BaseException:
            engine.mend()
            raise


def _run(
    engine: Engine,
    slots: Codes,
    codes: Codes,
    closes: Flags,
    mode: int,
    inputs: Integers,
    result: Results,
) -> Codes | None:
    """`engine.run`, with the guesses that `result` asks for. Returns their positions."""
    positions = result.hits.astype(np.int32) if len(result.hits) else None
    if result.guesses is not None:
        positions = np.zeros(len(codes), np.int32)
    engine.run(slots, codes, closes, mode, result.bits, inputs, positions, result.details)
    if result.guesses is not None and positions is not None:
        for t, position in enumerate(positions.tolist()):
            result.guesses[t] = engine.alphabet.listed[position] if position >= 0 else None
    return positions


def _closes(engine: Engine, symbols: Chunk) -> Flags:
    if engine.ends.isdisjoint(symbols.distinct):
        return np.zeros(len(symbols.indices), bool)
    return np.array([symbol in engine.ends for symbol in symbols.distinct]).take(symbols.indices)


def _learn_batch(engine: Engine, batch: Events, result: Results) -> None:
    symbols, keys, inputs = batch
    length = len(symbols.indices)
    new_symbols, new_keys = (
        _absent(symbols, engine.alphabet.codes),
        _absent(keys, engine.keys.entries),
    )
    if not engine.has_room(new_symbols, new_keys):
        _learn_in_halves(engine, batch, result)
        return

    engine.admit(new_symbols)
    for key in new_keys:
        engine.open(key)
    codes = _translated(symbols, engine.alphabet.codes.__getitem__)
    slots = np.full(length, UNKEYED, np.int32)
    if keys:
        slots = _translated(keys, engine.keys.entries.__getitem__)
    guesses = _run(engine, slots, codes, _closes(engine, symbols), LEARN, inputs, result)
    if len(result.hits):
        result.hits[guesses == engine.shared.symbols["position"][codes]] = 1
    if keys:
        _tidy_keys(engine, keys)


def _learn_in_halves(engine: Engine, batch: Events, result: Results) -> None:
    """Close in on each event after which the engine must grant memory or forget."""
    length = len(batch.symbols.indices)
    keys_churn = engine.budget.keys >= engine.budget.most_for_keys
    new_keys = _absent(batch.keys, engine.keys.entries)
    if length <= _SHORTEST_HALVED or (keys_churn and not engine.has_room((), new_keys)):
        _learn_singly(engine, batch, result)
        return
    for begin, end in (0, length // 2), (length // 2, length):
        _learn_batch(engine, batch.cut(begin, end), result.cut(begin, end))


def _cut(chunk: Chunk, begin: int, end: int) -> Chunk:
    places, indices = next(chunks(chunk.indices[begin:end]))
    return Chunk(list(map(chunk.distinct.__getitem__, places)), indices)


def _learn_singly(engine: Engine, batch: Events, result: Results) -> None:
    """One event at a time, so that each new symbol or key may displace an old one."""
    symbols, keys, inputs = batch
    engine.shared.inputs.view(np.float64)[:] = np.nan
    for t, index in enumerate(symbols.indices.tolist()):
        symbol, key = symbols.distinct[index], keys.distinct[keys.indices[t]] if keys else None
        if result.guesses is not None:
            slot, code = np.array([[engine.slot_of(key)], [UNKNOWN]], np.int32)
            _run(engine, slot, code, np.zeros(1, bool), 0, inputs[t : t + 1], result.cut(t, t + 1))
        if len(inputs):
            engine.shared.inputs[:] = inputs[t]
        if len(result.hits) and result.hits[t] != UNCHECKED:
            result.hits[t] = engine.guess(engine.slot_of(key)) == symbol
        result.bits[t] = engine.extend(key, symbol, LEARN)


def _tidy_keys(engine: Engine, keys: Chunk) -> None:
    """Free the keys that ended, and put the others in order of their last use."""
    last_use = np.zeros(len(keys.distinct), np.int64)
    np.maximum.at(last_use, keys.indices, np.arange(len(keys.indices)))
    lengths, slots = engine.shared.histories.heads["length"], engine.keys.entries
    for key in map(keys.distinct.__getitem__, last_use.argsort().tolist()):
        if lengths[slots[key]] == 0:
            engine.keys.close(key)
        else:
            slots.move_to_end(key)


def score(engine: Engine, checked: list[Events], result: Results) -> None:
    """Score from a fresh history, which begins anew wherever the key changes within a batch."""
    engine.shared.histories.heads["length"][SCRATCH], done = 0, 0
    for symbols, keys, inputs in checked:
        codes = _translated(symbols, lambda symbol: engine.alphabet.codes.get(symbol, UNKNOWN))
        closes, slots = _closes(engine, symbols), np.full(CHUNK, SCRATCH, np.int32)
        if keys:
            closes[:-1] |= keys.indices[:-1] != keys.indices[1:]
        size = CHUNK if result.guesses is None and not len(inputs) else _MOST_GUESSES
        for begin in range(0, len(codes), size):
            piece, end = slice(begin, begin + size), min(begin + size, len(codes))
            rest = result.cut(done + begin, done + end)
            _run(engine, slots, codes[piece], closes[piece], SCORE | OBSERVE, inputs[piece], rest)
        done += len(codes)
