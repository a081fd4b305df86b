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
from streamoom._native.jit import Codes, Floats
from streamoom.predictors.engine import Engine
from streamoom.predictors.histories import SCRATCH, UNKEYED, UNKNOWN
from streamoom.predictors.step import LEARN, OBSERVE, SCORE

_NO_END = -1
UNCHECKED = -1
_SHORTEST_HALVED = 256
_MOST_GUESSES = 2_048  # in a batch, or with a large alphabet Ctrl-C would wait too long


class Events(NamedTuple):
    symbols: Chunk
    keys: Chunk | None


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
        with deferred_interrupts(), lock:
            try:
                _learn_batch(engine, batch, Evaluation(bits[done:], hits[-1]))
            except BaseException:
                engine.mend()
                raise
        done += length
    return Evaluation(bits[:done], np.concatenate(hits))


def _learn_batch(engine: Engine, batch: Events, result: Evaluation) -> None:
    symbols, keys = batch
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
    end = next((engine.alphabet.codes.get(end, _NO_END) for end in engine.ends), _NO_END)
    guesses = result.hits.astype(np.int32) if len(result.hits) else None
    engine.run(slots, codes, end, LEARN, result.bits, guesses=guesses)
    if guesses is not None:
        result.hits[guesses == engine.shared.symbols["position"][codes]] = 1
    if keys:
        _tidy_keys(engine, keys)


def _learn_in_halves(engine: Engine, batch: Events, result: Evaluation) -> None:
    """Close in on each event after which the engine must grant memory or forget."""
    length = len(batch.symbols.indices)
    keys_churn = engine.budget.keys >= engine.budget.most_for_keys
    new_keys = _absent(batch.keys, engine.keys.entries)
    if length <= _SHORTEST_HALVED or (keys_churn and not engine.has_room((), new_keys)):
        _learn_singly(engine, batch, result)
        return
    for begin, end in (0, length // 2), (length // 2, length):
        half = Events(_cut(batch.symbols, begin, end), batch.keys and _cut(batch.keys, begin, end))
        _learn_batch(engine, half, Evaluation(result.bits[begin:end], result.hits[begin:end]))


def _cut(chunk: Chunk, begin: int, end: int) -> Chunk:
    places, indices = next(chunks(chunk.indices[begin:end]))
    return Chunk(list(map(chunk.distinct.__getitem__, places)), indices)


def _learn_singly(engine: Engine, batch: Events, result: Evaluation) -> None:
    """One event at a time, so that each new symbol or key may displace an old one."""
    symbols, keys = batch
    for t, index in enumerate(symbols.indices.tolist()):
        symbol, key = symbols.distinct[index], keys.distinct[keys.indices[t]] if keys else None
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


def score(engine: Engine, checked: list[Events]) -> Floats:
    """The bits of each symbol from a fresh history."""

    def translate(symbol: Any) -> int:
        # An `end` that was never learnt must still be told from other unknown symbols.
        return engine.alphabet.codes.get(symbol, UNKNOWN - (symbol in engine.ends))

    codes = np.concatenate(
        [np.empty(0, np.int32), *(_translated(c, translate) for c, _ in checked)]
    )
    bits, end = np.empty(len(codes)), next(map(translate, engine.ends), _NO_END)
    engine.shared.histories.heads["length"][SCRATCH] = 0
    for begin in range(0, len(codes), CHUNK):
        piece = codes[begin : begin + CHUNK]
        slots = np.full(len(piece), SCRATCH, np.int32)
        engine.run(slots, piece, end, SCORE | OBSERVE, bits[begin:])
    return bits
