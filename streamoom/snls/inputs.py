"""Checks on the numbers that models are given. Each error names the value at fault."""

import math
import reprlib
from collections.abc import Iterable, Mapping, Set
from datetime import date
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from streamoom._native.jit import Floats
from streamoom.snls.factor import LARGEST

NumericFeatures = Mapping[Any, Any]

_DATES = (date, np.datetime64)


def checked_value(value: Any, what: str = "y") -> float:
    if not isinstance(value, float | int | Real | np.bool_ | Decimal):
        raise TypeError(f"{what} must be a number, not {reprlib.repr(value)}")
    try:
        result = float(value)
    except OverflowError:
        result = math.inf
    if not abs(result) <= LARGEST:
        raise ValueError(f"{what} must be finite and at most {LARGEST:g} in size, not {result}")
    return result


def checked_features(x: NumericFeatures, where: str = "x") -> dict[Any, float]:
    if not hasattr(x, "items"):
        raise TypeError(f"{where} must be a dict of features, not {reprlib.repr(x)}")
    return {
        name: value
        if type(value) is float and abs(value) <= LARGEST
        else checked_value(value, f"feature {name!r} of {where}")
        for name, value in x.items()
    }


def without_dates(x: NumericFeatures) -> NumericFeatures:
    """`x` without its dates, which river's series pass with every value."""
    if hasattr(x, "items") and any(isinstance(value, _DATES) for _, value in x.items()):
        return {name: value for name, value in x.items() if not isinstance(value, _DATES)}
    return x


def checked_series(values: Iterable[Any], what: str) -> Floats:
    """The values as a new array, from a list, an array, a series or an iterator."""
    if isinstance(values, str | bytes | Mapping | Set) or not isinstance(values, Iterable):
        raise TypeError(f"{what} must be a sequence of numbers, not {reprlib.repr(values)}")
    given: Any = values if hasattr(values, "__array__") else list(values)
    if np.ma.is_masked(given):
        raise ValueError(f"{what} must have no masked values")
    if getattr(given, "ndim", 1) != 1:
        raise ValueError(f"{what} must have one dimension, not the shape {given.shape}")
    try:
        array = np.asarray(given)
    except ValueError:  # ragged: the loop below finds the culprit
        pass
    else:
        if array.ndim == 1 and array.dtype.kind in "biuf":
            floats = np.array(array, np.float64)
            if (np.abs(floats) <= LARGEST).all():
                return floats
    return np.array([checked_value(value, f"{what}[{at}]") for at, value in enumerate(given)])
