"""Values and times become the same floats, whatever their type and whichever the process."""

import math
import os
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamoom.predictors.records.values import (
    AWARE,
    LARGEST_NUMBER,
    NAIVE,
    SECONDS,
    encoded,
    seconds,
)


def bits_of(value):
    return np.float64(encoded(value)).tobytes()


@pytest.mark.parametrize(
    "equals",
    [
        (1, 1.0, True, np.int8(1), np.float32(1), np.True_, Decimal(1)),
        (0, -0.0, False),
        ("a", np.str_("a")),
        (2**60, np.int64(2**60)),
        (None, math.nan, -math.nan, pd.NA, pd.NaT, np.datetime64("NaT", "s"), Decimal("NaN")),
        (90, timedelta(seconds=90), np.timedelta64(90, "s"), pd.Timedelta(seconds=90)),
        (frozenset("ab"), frozenset("ba")),
        ((1, "a"), (1.0, "a")),
    ],
)
def test_equal_values_are_one(equals):
    assert len(set(map(bits_of, equals))) == 1


def test_different_values_differ_and_only_numbers_have_a_size():
    numbers = [1, 1e-300, -1e300, math.inf, -math.inf, 2**53]
    categories = ["1", b"1", (1,), frozenset([1]), "", "\ud800", 2**60, 2**60 + 1, -(10**400)]
    assert len(set(map(bits_of, numbers + categories))) == len(numbers + categories)
    assert max(map(encoded, numbers)) <= LARGEST_NUMBER < min(map(encoded, categories))
    assert max(map(encoded, categories)) < math.inf


def test_categories_do_not_depend_on_the_hash_seed():
    values = "['desk', ('a', 1), frozenset('abcdef')]"
    program = f"from {encoded.__module__} import encoded; print([*map(encoded, {values})])"
    other = os.environ | {"PYTHONHASHSEED": "123"}
    printed = subprocess.check_output([sys.executable, "-c", program], env=other, text=True)
    assert printed.strip() == str([*map(encoded, ["desk", ("a", 1), frozenset("abcdef")])])


@given(st.datetimes(datetime(1700, 1, 1), datetime(2200, 1, 1)), st.integers(-12, 12))
def test_every_type_of_time_gives_the_same_seconds(moment, zone):
    expected = pytest.approx(moment.replace(tzinfo=UTC).timestamp(), abs=1e-5)
    local = moment.replace(tzinfo=UTC).astimezone(timezone(timedelta(hours=zone)))
    naive = {seconds(each, "") for each in (moment, np.datetime64(moment), pd.Timestamp(moment))}
    assert list(naive) == [(expected, NAIVE)]
    assert seconds(local, "") == seconds(pd.Timestamp(local), "") == (naive.pop()[0], AWARE)


def test_the_repeated_hour_of_autumn_is_told_apart():
    both = pd.date_range("2024-10-27 00:30", periods=2, freq="h", tz="UTC").tz_convert(
        "Europe/Oslo"
    )
    assert [seconds(each, "")[0] for each in both] == [each.timestamp() for each in both]


def test_dates_and_numbers_are_times():
    assert seconds(date(1970, 1, 2), "") == (86_400, NAIVE)
    assert seconds(np.int32(5), "") == seconds(5.0, "") == (5, SECONDS)
