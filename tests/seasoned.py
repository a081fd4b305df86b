"""Predictors with a long past, most of them at their memory bound, and the streams that they saw.

The streams use nothing but `random.Random.random`, whose values never change between versions.
"""

from bisect import bisect
from functools import cache
from itertools import accumulate
from random import Random

import streamoom as so

N_LATER = 4_000  # events that follow the save


def _zipf(rng, size):
    return int(size ** rng.random()) - 1


def _shop(length):
    """Interleaved visits to a growing catalogue. Some never end."""
    rng, visits, symbols, keys = Random(1), {}, [], []
    for t in range(length):
        key = t // 6 + int(40 * rng.random())
        last, draw = visits.get(key), rng.random()
        if last is None:
            page = _zipf(rng, 12)
        elif draw < 0.1:
            page = "leave"
        elif draw < 0.85:
            page = (7 * last + _zipf(rng, 5)) % 90
        else:
            page = 90 + t // 60 + _zipf(rng, 200)
        visits[key] = None if page == "leave" else page
        symbols.append(page if page == "leave" else f"page {page}")
        keys.append(key)
    return symbols, keys


def _prose(length):
    """Bytes of made-up words, each of which favours a few successors."""
    rng, text, word = Random(2), bytearray(), 0
    lexicon = [
        bytes(97 + _zipf(rng, 27) for _ in range(2 + int(7 * rng.random()))) for _ in range(900)
    ]
    while len(text) < length:
        word = (31 * word + _zipf(rng, 4)) % 900 if rng.random() < 0.6 else _zipf(rng, 900)
        text += lexicon[word] + b" "
    return list(text[:length]), None


def _hidden(length):
    """Four sticky hidden states, each with its own frequencies of five symbols."""
    rng, state, symbols = Random(3), 0, []
    emissions = [list(accumulate(rng.random() ** 2 + 0.05 for _ in range(5))) for _ in range(4)]
    for _ in range(length):
        state = state if rng.random() < 0.95 else (state + 1) % 4
        symbols.append(bisect(emissions[state], rng.random() * emissions[state][-1]))
    return symbols, None


_VISITS = {"key": "visit", "end": "leave", "max_memory_mb": 1}
# For each: its class, its parameters, its stream, and how much of that it learnt.
SEASONED = {
    "shop": ("Predictor", _VISITS, _shop, 60_000),
    "shop-markov": ("MarkovPredictor", _VISITS, _shop, 60_000),
    "shop-oom": ("OOMPredictor", _VISITS, _shop, 30_000),
    "prose": ("Predictor", {"max_memory_mb": 2}, _prose, 150_000),
    "prose-tree": (
        "SuffixTreePredictor",
        {"alphabet": range(256), "max_memory_mb": 1},
        _prose,
        80_000,
    ),
    "hidden": ("Predictor", {"alphabet": range(5), "max_memory_mb": 1}, _hidden, 40_000),
    "hidden-young": ("Predictor", {}, _hidden, 2_600),  # saved during a re-estimation
}


@cache
def events(name, later):
    """The arguments of `learn_sequence`, for the events before the save or after it."""
    _, _, stream, length = SEASONED[name]
    stretch = slice(length, None) if later else slice(length)
    symbols, keys = stream(length + N_LATER)
    return symbols[stretch], keys and keys[stretch]


def seasoned(name):
    kind, parameters, _, _ = SEASONED[name]
    model = getattr(so, kind)(**parameters)
    model.learn_sequence(*events(name, later=False))
    return model
