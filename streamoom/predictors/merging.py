"""Adds one Markov predictor's counts to another's."""

from typing import Any, NamedTuple

import numpy as np

from streamoom._core.symbols import Symbol, brief
from streamoom._native.jit import Codes, Integers
from streamoom.context.counts import ngrams, with_ngrams
from streamoom.predictors.engine import Engine


class Learnt(NamedTuple):
    settings: dict[str, Any]
    symbols: list[Symbol]
    frequencies: Integers
    n_learnt: int
    words: Codes
    tallies: Integers


def _settings(engine: Engine) -> dict[str, Any]:
    positions = engine.alphabet.positions
    alphabet = None if positions is None else set(positions)
    return {
        "order": engine.design.order,
        "alphabet": alphabet,
        "end": next(iter(engine.ends), None),
    }


def counts_of(engine: Engine) -> Learnt:
    symbols, parts = list(engine.alphabet.symbols), engine.parts
    frequencies = parts.census["tally"][: len(symbols)].copy()
    clock = int(parts.stream[0].clock)
    return Learnt(_settings(engine), symbols, frequencies, clock, *ngrams(parts.counts))


def add(engine: Engine, other: Learnt) -> None:
    for name, own in _settings(engine).items():
        if own != other.settings[name]:
            theirs = brief(other.settings[name])
            raise ValueError(f"cannot merge: {name} is {brief(own)} here and {theirs} there")
    alphabet = engine.alphabet
    new = [symbol for symbol in other.symbols if symbol not in alphabet.codes]
    if new and not alphabet.fits(new):
        raise ValueError(f"cannot merge: {len(new):,} more symbols need a larger max_memory_mb")
    for symbol in new:
        alphabet.check(symbol)
    engine.admit(new)

    parts, stream = engine.parts, engine.parts.stream[0]
    codes = np.array([alphabet.codes[symbol] for symbol in other.symbols], np.int32)
    stream.known, stream.n_new = len(alphabet.symbols), stream.n_new + len(new)
    stream.clock += other.n_learnt
    stream.tally += other.frequencies.sum()
    parts.census["tally"][codes] += other.frequencies
    parts.census["used"][codes] = stream.clock
    is_symbol = (other.words >= 0) & (other.words < len(codes))  # and not a mark
    other.words[is_symbol] = codes[other.words[is_symbol]]
    counts = with_ngrams(parts.counts, other.words, other.tallies, int(stream.clock))
    engine.install(parts._replace(counts=counts))
