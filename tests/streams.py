"""Seeded streams, and the models that many tests run on them."""

import inspect
from functools import cache

import numpy as np

import streamoom as so

KINDS = [so.Predictor, so.SuffixTreePredictor, so.OOMPredictor, so.MarkovPredictor]


@cache
def source_text():
    """About 300,000 characters of real code and prose."""
    import argparse
    import difflib

    return "".join(inspect.getsource(module) for module in (argparse, difflib, inspect))


def markov_chain(length, size, seed=0):
    rng = np.random.default_rng(seed)
    totals = rng.dirichlet([0.3] * size, size).cumsum(axis=1)[:, :-1]
    symbols = [0]
    for point in rng.random(length):
        symbols.append(int(totals[symbols[-1]].searchsorted(point)))
    return symbols[1:]


def word_stream(length, vocabulary=3_000, seed=0):
    """Words with Zipf frequencies, each of which favours a few successors."""
    rng = np.random.default_rng(seed)
    words = np.minimum(rng.zipf(1.3, length), vocabulary)
    for t in np.flatnonzero(rng.random(length) < 0.6):
        words[t] = (31 * words[t - 1] + rng.integers(2)) % 200
    return words


def visits(n_visits, n_items, repeats, seed=0):
    """Sessions that end in -1, each among a dozen related items, which it may or may not repeat."""
    rng, symbols = np.random.default_rng(seed), []
    for shelf in (n_items // 12 * rng.random(n_visits) ** 2).astype(int):
        picks = rng.choice(12, rng.integers(2, 9), replace=repeats)
        symbols += [*(12 * shelf + picks).tolist(), -1]
    return symbols
