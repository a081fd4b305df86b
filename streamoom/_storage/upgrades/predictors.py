"""Converts a symbol predictor's state from format 1."""

from typing import Any

import numpy as np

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
        "histories": {**lasting["histories"], **working["matches"]},
        "states": states if name == "oom" else states[:, :0],
        "own": own,
    }


def _context_mixer(working: State) -> State:
    def weights(index: int, length: int) -> State:
        first = index * _WEIGHTS_PER_CONTEXT
        return {name: each[first : first + length] for name, each in working["weights"].items()}

    return {
        "table": upgraded_table(working["lines"]),
        "match_weights": weights(len(_CONTEXTS), 128),
        "contexts": {
            name: {
                "weights": weights(index, _WEIGHTS_PER_CONTEXT),
                "sets": {field: column[:, index] for field, column in working["sets"].items()},
            }
            for index, name in enumerate(_CONTEXTS)
        },
    }
