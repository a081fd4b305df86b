import math
import pickle
from collections import namedtuple
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from http import HTTPMethod, HTTPStatus

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamoom as so

FALSY = st.sampled_from([0, "", (), "a"])


@given(st.lists(st.tuples(FALSY, FALSY)), st.integers(0, 4), st.none() | FALSY)
def test_lags_are_those_of_the_keys_own_sequence(events, order, end):
    history, sequences = so.History(order, key=0, end=end, one_hot=False), {}
    for key, symbol in events:
        latest_first = [*reversed(sequences.setdefault(key, [])), *[None] * order]
        expected = {f"lag{k + 1}": latest_first[k] for k in range(order)}
        assert history.transform_one({0: key, "other": 1}) == expected
        history.learn_one({0: key}, symbol)
        sequences[key] = [] if symbol == end else [*sequences[key], symbol]


@pytest.mark.parametrize("end", [["paid", "lost"], {"paid", "lost"}])
def test_any_of_several_symbols_can_close_a_sequence(end):
    history = pickle.loads(pickle.dumps(so.History(1, end=end).clone()))
    for symbol, n_open in ("open", 1), ("paid", 0), ("open", 1), ("lost", 0):
        history.learn_one({}, symbol)
        assert history.n_open_keys == n_open


def test_one_hot_names_tell_a_number_from_its_text():
    history = so.History(3)
    history.learn_one({}, 7)
    history.learn_one({}, "7")
    assert history.transform_one({}) == {"lag1='7'": 1, "lag2=7": 1, "lag3=None": 1}
    history.end_sequence({})
    assert history.transform_one({}) == so.History(3).transform_one({})


def test_symbols_give_the_same_features_exactly_when_they_are_equal():
    def feature(symbol):
        history = so.History(1)
        history.learn_one({}, symbol)
        return next(iter(history.transform_one({})))

    groups = [
        [1, 1.0, True, np.True_, np.int64(1), np.float32(1), Decimal(1), 1 + 0j],
        [0, -0.0, False],
        [0.5, np.float32(0.5), Fraction(1, 2)],
        [0.1, np.float64(0.1)],
        [np.float32(0.1), float(np.float32(0.1))],
        [math.inf, np.float64("inf")],
        [200, HTTPStatus.OK],
        ["GET", np.str_("GET"), HTTPMethod.GET],
        [b"GET", np.bytes_(b"GET")],
        [(1, "a"), (np.int8(1), np.str_("a")), namedtuple("Pair", "n s")(1.0, "a")],
        [(1,)],
        [frozenset([0, 8]), frozenset([8.0, 0])],
        [datetime(2027, 1, 2), pd.Timestamp("2027-01-02"), np.datetime64("2027-01-02", "ns")],
        [
            datetime(2027, 1, 2, tzinfo=UTC),
            datetime(2027, 1, 2, 1, tzinfo=timezone(timedelta(0, 3600))),
        ],
    ]
    features = [set(map(feature, group)) for group in groups]
    assert [each for each in features if len(each) > 1] == []
    assert len(set.union(*features)) == len(groups)


def test_the_idlest_keys_are_dropped_at_the_bound():
    history = so.History(1, key="case", one_hot=False, max_memory_mb=1)
    for case in range(1, 10_000):
        history.learn_one({"case": case}, "a")
        history.learn_one({"case": 0}, "busy")
        assert history.nbytes <= 2**20
    assert history.n_open_keys + history.n_dropped_keys == 10_000
    lags = [history.transform_one({"case": case})["lag1"] for case in (0, 1, 9_999)]
    assert lags == ["busy", None, "a"]


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ({}, "a", "missing"),
        ({"case": 0.5}, "a", "fraction"),
        ({"case": 1}, None, "None"),
        ({"case": 1}, math.nan, "nan"),
        ({"case": 1}, [], "hashable"),
        pytest.param({"case": 1}, "a" * 2**20, "max_memory_mb", id="huge"),
    ],
)
def test_bad_input_changes_nothing(x, y, message):
    history = so.History(key="case", max_memory_mb=1)
    history.learn_one({"case": 1}, "a")
    before = pickle.dumps(history)
    with pytest.raises((ValueError, TypeError), match=message):
        history.learn_one(x, y)
    assert pickle.dumps(history) == before
