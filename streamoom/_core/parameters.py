"""Checks on what users pass as parameters. Each error names the parameter and its value."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np


def whole_number(name: str, value: Any, low: int, high: int) -> int:
    """An integer from `low` to `high`, both included."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    return int(number(name, value, low, high))


def number(name: str, value: Any, low: float, high: float = math.inf) -> float:
    """A finite number from `low` to `high`, both included."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    given: Any = value
    if not (low <= given <= high and abs(given) < math.inf):
        limits = f"from {low:,} to {high:,}" if high < math.inf else f"finite and at least {low:,}"
        raise ValueError(f"{name} must be {limits}, not {value!r}")
    return float(value)


def flag(name: str, value: Any) -> bool:
    """True or False, and nothing that is merely true or false."""
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def choice(name: str, value: Any, options: Collection[str]) -> str:
    """One of the options."""
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}")
    return value
