"""Older states of `SNMLClassifier`."""

from typing import Any

import numpy as np

from streamoom._storage.upgrades.table import upgraded_table


def upgraded_classifier(state: dict[str, Any]) -> dict[str, Any]:
    """Convert format 1, whose counters became the fields of one record."""
    counters = {"clock": state["n_learnt"], "n_new": state["n_new"], "n_values": state["n_values"]}
    head = {name: np.array([n], np.int64) for name, n in counters.items()}
    tables = {name: upgraded_table(state[name]) for name in ("counts", "exponents")}
    return state | tables | {"head": head}
