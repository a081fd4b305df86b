"""Converts the state of a table of rows from format 1."""

from typing import Any


def upgraded_table(state: dict[str, Any]) -> dict[str, Any]:
    """Format 1 recorded neither the size of the index nor how many rows had been reused."""
    return {**state, "index_size": max(2 * len(state["rows"]["key"]), 1), "n_forgotten": 0}
