"""Adds one Markov predictor's counts to another's."""

from typing import Any, NamedTuple

import numpy as np

from streamoom._core.symbols import Symbol, brief
from streamoom._native.jit import Codes, Integers
from streamoom.context.counts import ngrams, with_ngrams
from streamoom.predictors.engine import Engine
from streamoom.predictors.histories import UNKNOWN
from streamoom.predictors.parts.markov import MarkovPart


class Learnt(NamedTuple):
    settings: dict[str, Any]
    symbols: list[Symbol]
    frequencies: Integers
    n_learnt: int
    words: Codes
    tallies: Integers


def _settings(engine: Engine, part: MarkovPart) -> dict[str, Any]:
    positions = engine.alphabet.positions
    alphabet = None if positions is None else set(positions)
    return {"order": part.markov_order, "alphabet": alphabet, "end": sorted(engine.ends, key=repr)}


def counts_of(engine: Engine, part: MarkovPart) -> Learnt:
    symbols = list(engine.alphabet.symbols)
    frequencies = engine.shared.symbols["tally"][: len(symbols)].copy()
    return Learnt(_settings(engine, part), symbols, frequencies, engine.clock, *ngrams(part.counts))


def add(engine: Engine, part: MarkovPart, other: Learnt) -> None:
    for name, own in _settings(engine, part).items():
        if own != other.settings[name]:
            theirs = brief(other.settings[name])
            raise ValueError(f"cannot merge: {name} is {brief(own)} here and {theirs} there")
    alphabet = engine.alphabet
    new = [each for each in other.symbols if each is not None and each not in alphabet.codes]
    if alphabet.nbytes_with(new) > engine.most_for_symbols:
        raise ValueError(f"cannot merge: {len(new):,} more symbols need a larger max_memory_mb")
    for symbol in new:
        alphabet.check(symbol)
    engine.admit(new)
    engine.keep_to_budget()

    stream, totals = engine.shared.stream[0], engine.shared.symbols
    codes = np.array([alphabet.codes.get(symbol, UNKNOWN) for symbol in other.symbols], np.int32)
    stream.n_codes, stream.n_known = len(alphabet.symbols), len(alphabet.codes)
    stream.n_new += len(new)
    stream.clock += other.n_learnt
    stream.tally += other.frequencies.sum()
    totals["tally"][codes[codes != UNKNOWN]] += other.frequencies[codes != UNKNOWN]
    totals["used"][codes[codes != UNKNOWN]] = stream.clock
    is_symbol = (other.words >= 0) & (other.words < len(codes))  # and not a mark
    other.words[is_symbol] = codes[other.words[is_symbol]]
    part.counts = with_ngrams(part.counts, other.words, other.tallies, engine.clock)
    engine.install(engine.shared)
