"""Converts the state of an `OOM` from format 1."""

from typing import Any

_OTHER = ("streamoom", "other")


def upgraded_oom(state: dict[str, Any]) -> dict[str, Any]:
    """Convert format 1, in which one fixed symbol stood for all that the alphabet lacked."""
    other = _OTHER if _OTHER in state["alphabet"] else None
    return {
        **state,
        "n_inputs": 1,
        "input_alphabet": None,
        "other": other,
        "training_bits": state["history"],
    }
