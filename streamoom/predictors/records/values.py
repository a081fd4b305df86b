"""Turns the value of a field, or a time, into one float that is the same in every process.

A number stands for itself, an absent value is NaN, and a category is a hash beyond all numbers.
"""

import math
import numbers
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any
from zlib import crc32

import numpy as np

from streamoom._core.symbols import brief, is_missing

ABSENT = math.nan
LARGEST_NUMBER = 2.0**1000  # greater ones count as this
_CATEGORY_UNIT = 2.0**980
LARGEST_EXACT = 2**53  # greater integers are ids, which a float would confuse
LATEST_TIME = 1e12  # seconds: some 30,000 years from 1970

# The kinds of time. Seconds go with either of the others.
SECONDS, NAIVE, AWARE = range(3)

_EPOCH, _AWARE_EPOCH = datetime(1970, 1, 1), datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def encoded(value: Any) -> float:
    """The float for a field's value. Raises TypeError if that is not hashable."""
    if isinstance(value, str):
        return _category(value.encode("utf-8", "surrogatepass"))
    if isinstance(value, float):
        return _number(value)
    if isinstance(value, int):
        return float(value) if abs(value) <= LARGEST_EXACT else _category(b"\0i%x" % value)
    return _encoded_rare(value)


def _encoded_rare(value: Any) -> float:
    hash(value)
    if not isinstance(value, tuple) and is_missing(value):
        return ABSENT
    if isinstance(value, timedelta):
        return value // _MICROSECOND / 1e6
    if isinstance(value, np.timedelta64):
        return _microseconds(value, "m8[us]")
    if isinstance(value, date | np.datetime64):
        return _moment(value)[0]
    if isinstance(value, numbers.Integral | np.bool_):
        return encoded(int(value))
    if isinstance(value, numbers.Real | Decimal):
        return _number(float(value))
    if isinstance(value, tuple):
        return _category(b"\0t" + np.array([*map(encoded, value)], "<f8").tobytes())
    if isinstance(value, frozenset):
        return _category(b"\0s" + np.sort(np.array([*map(encoded, value)], "<f8")).tobytes())
    return _category(b"\0b" + value if isinstance(value, bytes) else ascii(value).encode())


def _number(value: float) -> float:
    if -LARGEST_NUMBER < value < LARGEST_NUMBER:
        return value + 0.0  # which turns -0.0 into 0.0
    return math.copysign(LARGEST_NUMBER, value) if value == value else ABSENT


def _category(name: bytes) -> float:
    return (2**32 + crc32(name)) * _CATEGORY_UNIT


def seconds(time: Any, name: str) -> tuple[float, int]:
    """A time in seconds since 1970, and its kind. `name` says in an error what it was."""
    if type(time) is int and abs(time) < LATEST_TIME:
        return float(time), SECONDS
    if isinstance(time, datetime) and type(time.year) is int:  # NaT's is not
        return _moment(time)
    usable = isinstance(time, float | int | date | np.datetime64 | numbers.Real | Decimal)
    if (usable or not hasattr(time, "__len__")) and is_missing(time):
        raise ValueError(f"{name} is missing: it is {brief(time)}")
    if not usable or isinstance(time, bool | np.timedelta64):
        raise TypeError(
            f"{name} must be a number of seconds, a datetime or a datetime64, not {brief(time)}"
        )
    if isinstance(time, date | np.datetime64):
        return _moment(time)
    if not abs(time) < LATEST_TIME:
        raise ValueError(f"{name} is {brief(time)}, which is too large to be in seconds")
    return float(time), SECONDS


def _moment(time: date | np.datetime64) -> tuple[float, int]:
    """A date's seconds and kind, to the microsecond, so that a table's column gives the same."""
    if isinstance(time, np.datetime64):
        return _microseconds(time, "M8[us]"), NAIVE
    if not isinstance(time, datetime):
        time = datetime(time.year, time.month, time.day)
    naive = time.tzinfo is None or time.utcoffset() is None
    # A pandas Timestamp's own subtraction is ten times as slow.
    elapsed = datetime.__sub__(time, _EPOCH if naive else _AWARE_EPOCH)
    return elapsed // _MICROSECOND / 1e6, NAIVE if naive else AWARE


def _microseconds(value: Any, unit: str) -> float:
    return int(value.astype(unit).astype(np.int64)) / 1e6
