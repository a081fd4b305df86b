"""Converts a symbol predictor's state from format 1."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamoom._storage.upgrades.reestimator import upgraded_reestimator
from streamoom._storage.upgrades.table import upgraded_table

State = dict[str, Any]

# In the order of format 1's arrays.
_PARTS = ("uniform", "frequencies", "markov", "contexts", "oom")
_CONTEXTS = (
    *("order 0", "second last", "third and fourth last", "longest match", "seen and last"),
    *("order 1", "order 2", "order 3", "order 4", "order 7"),
)
_WEIGHTS_PER_CONTEXT = 48
_N_SETS, _BY_DIGIT = 140, slice(64, 66)
_NEW_HISTORY_FIELDS = {"distinct": (np.uint16, 4), "opening": np.int32, "word": np.int32}


def upgraded_predictor(state: State) -> State:
    """Format 1 had a place for every part, and shared out memory once and for all."""
    lasting, working = state["lasting"], state["working"]
    parameters, for_symbols = state["parameters"], 1
    if lasting["n_forgotten_symbols"]:  # then it goes on remembering about as many
        share = 0.22 if parameters["key"] is None else 0.12
        for_symbols = int(share * (parameters["max_memory_mb"] * 2**20 - 96_000))
    return {
        "parameters": parameters,
        "symbols": lasting["symbols"],
        "totals": {**lasting["census"], "n_owners": np.zeros(len(lasting["symbols"]), np.int32)},
        "stream": lasting["stream"],
        "keys": lasting["keys"],
        "histories": {
            **lasting["histories"],
            "recent": lasting["recent"],
            "features": lasting["recent"][:, :0],
        },
        "text": {
            "codes": lasting["text"],
            "features": lasting["text"][:0],
            "tree_steps": working["tree_steps"],
            "n_forgotten": int(lasting["stream"]["written"][0]) - len(lasting["text"]),
            "peak_length": 0,
        },
        "schedule": {
            "next_flush": np.array([lasting["sweep"]], np.int64),
            "next_trial": lasting["stream"]["clock"] + 4_096,
        },
        "losses": lasting,
        "budget": {"symbols": for_symbols, "keys": 1, "next_review": 0},
        "quotas": {},
        "parts": {
            name: _part(name, lasting, working)
            for name, weight in zip(_PARTS, working["mixer"]["weight"], strict=True)
            if weight > 0
        },
    }


def _part(name: str, lasting: State, working: State) -> State:
    index, states = _PARTS.index(name), lasting["states"]
    own: State = {}
    if name == "markov":
        counts = lasting["counts"]
        n_births = np.array([counts["n_births"]], np.int64)
        own = {"table": upgraded_table(counts), "words": counts["words"], "n_births": n_births}
    elif name == "contexts":
        own = _context_mixer(working)
    elif name == "oom":
        own = upgraded_reestimator(lasting["oom"])
    vote = {field: column[index] for field, column in working["mixer"].items()}
    vote |= {"prior": 1 / np.count_nonzero(working["mixer"]["weight"]), "earning": 1.0}
    vote |= {"weight_sum": 0.0, "bits_sum": 0.0, "reviewed": lasting["reviewed"], "wakes": 0}
    return {
        "vote": {field: np.array([value]) for field, value in vote.items()},
        "histories": {**lasting["histories"], **_context_histories(working["matches"])},
        "states": states if name == "oom" else states[:, :0],
        "own": own,
    }


def _context_histories(matches: State) -> State:
    hits = matches["hits"].astype(np.uint8)
    blank = {name: np.zeros(len(hits), kind) for name, kind in _NEW_HISTORY_FIELDS.items()}
    return {**matches, **blank, "hits": hits, "word_length": np.zeros_like(hits)}


def _context_mixer(working: State) -> State:
    """Format 1 spelt codes with no favourites, and did not date new rows back."""
    table = upgraded_table(working["lines"])
    used, tally = table["rows"]["used"], table["rows"]["tally"]
    table["rows"] = {**table["rows"], "used": np.where(tally > 1, used, used - np.uint16(4_096))}
    # How much each of its 24 kinds of row was in use, by their totals and their distinct values.
    kinds = np.searchsorted([2, 3, 4, 6, 12, 32, 128], tally, "right")
    usage = np.bincount(kinds + 8 * (table["rows"]["distinct"].clip(1, 3) - 1), tally, 24)
    first_match = len(_CONTEXTS) * _WEIGHTS_PER_CONTEXT
    return {
        "table": table,
        "cues": {
            "long_from": np.array([2**52], np.int64),  # its rows are all for short sequences
            "commonest": np.zeros(1, np.int64),
            "followers": np.zeros((1, 256), np.uint32),
        },
        "spelling": {
            "favourites": np.full((1, 16), -1, np.int32),
            "n_places": np.array([15], np.int64),
        },
        "match_weights": {
            name: each[first_match : first_match + 128] for name, each in working["weights"].items()
        },
        "contexts": {name: _weight_sets(working, k, usage) for k, name in enumerate(_CONTEXTS)},
    }


def _weight_sets(working: State, index: int, usage: NDArray[Any]) -> State:
    """Format 1 had sets by the last symbol, and weights by a row's counts. Those are averaged."""
    own = slice(index * _WEIGHTS_PER_CONTEXT, (index + 1) * _WEIGHTS_PER_CONTEXT)
    weights, squares = (
        working["weights"][name][own].reshape(-1, 2) for name in ("weight", "squares")
    )
    was_used = squares != np.float32(1.6)
    means = np.average(weights, 0, usage[:, None] * was_used + 1e-9)
    sets: State = {}
    for k, (name, unit) in enumerate({"estimate": 1.0, "recency": 0.5}.items()):
        weight = np.zeros(_N_SETS, np.float32)
        weight[:64], weight[_BY_DIGIT] = working["sets"][name][:, index], means[k]
        summed = np.full(_N_SETS, squares[:, k].sum(), np.float32)
        summed[:64] = working["sets"][f"{name}_squares"][:, index]
        sets |= {name: weight * unit, f"{name}_squares": summed / unit**2}
    return sets
