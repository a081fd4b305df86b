import math
import pickle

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


def test_one_hot_names_tell_a_number_from_its_text():
    history = so.History(3)
    history.learn_one({}, 7)
    history.learn_one({}, "7")
    assert history.transform_one({}) == {"lag1='7'": 1, "lag2=7": 1, "lag3=None": 1}
    history.end_sequence({})
    assert history.transform_one({}) == so.History(3).transform_one({})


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
