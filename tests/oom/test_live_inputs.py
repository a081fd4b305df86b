"""Predictors on a live stream with inputs and missing symbols."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamoom as so
from streamoom.oom.online import inputs
from streamoom.oom.online.reestimator import METHODS
from tests.oom.oracles import random_machine

N = 20_000
MACHINE = random_machine(3, size=3)
RNG = np.random.default_rng(0)
GIVEN = RNG.integers(2, size=N)
TABLE = pd.DataFrame(
    {
        "symbol": MACHINE.sample(N, 0, inputs=GIVEN),
        "command": np.array(["stop", "go"])[GIVEN],
        "coin": RNG.integers(3, size=N),
        "number": RNG.random(N),
        "case": RNG.integers(40, size=N),
        "lost": RNG.random(N) < 0.2,
    }
)
ROWS = TABLE.to_dict("records")
KINDS = so.OOMPredictor, so.Predictor


def learn(model, rows, skips=True):
    """The bits of each row, or 0 for one that is skipped."""
    bits = np.zeros(len(rows))
    for t, row in enumerate(rows):
        if skips and row["lost"]:
            model.skip_one(row)
        else:
            bits[t] = model.codelength_one(row, row["symbol"])
            model.learn_one(row, row["symbol"])
    return bits


@pytest.mark.parametrize("skips", [False, True])
@pytest.mark.parametrize("method", [*METHODS, None])
def test_every_method_comes_close_to_the_true_machine(method, skips):
    model = so.Predictor(features="command")
    if method:
        model = so.OOMPredictor(method=method, features="command")
    symbols = TABLE["symbol"].mask(TABLE["lost"] & skips, -1).tolist()
    true_bits = MACHINE.score_sequence(symbols, inputs=GIVEN, missing=-1)
    assert (learn(model, ROWS, skips) - true_bits)[N // 2 :].mean() < 0.02
    assert model.n_failed_estimates == 0
    assert "input: 'command'" in model.debug_one({})
    if method:
        bits = model.oom.score_sequence(symbols, inputs=TABLE["command"].tolist(), missing=-1)
        assert (bits - true_bits).mean() < 0.02


@pytest.mark.parametrize("place", [0, 3, 7])
def test_the_input_is_the_telling_feature_wherever_it_is_listed(place):
    noise = {f"coin {k}": np.roll(TABLE["coin"], k) for k in range(5)}
    features = ["number", "case", *noise]
    features.insert(place, "command")
    model = so.OOMPredictor(features=features)
    model.learn_frame(TABLE.assign(**noise), "symbol")
    assert (model.input_feature, set(model.oom.input_alphabet)) == ("command", {"stop", "go"})


def test_features_with_one_value_or_many_change_nothing():
    model = so.OOMPredictor(features=["number", "case", "same"])
    bits = model.learn_frame(TABLE.assign(same="yes"), "symbol")["bits"]
    assert np.array_equal(bits, so.OOMPredictor().learn_sequence(TABLE["symbol"]))
    assert model.input_feature is model.oom.input_alphabet is None


def test_late_and_absent_values_and_those_only_skipped_become_inputs():
    model = so.OOMPredictor(features="command")
    learn(model, ROWS[:2_000])
    for row in ROWS[2_000:8_000]:
        command = 2.5 if row["lost"] else None if row["coin"] == 0 else row["command"]
        learn(model, [{**row, "command": command}])
    model = pickle.loads(pickle.dumps(model))
    assert set(model.oom.input_alphabet) == {"stop", "go", 2.5, ("streamoom", "absent")}


def test_the_last_value_of_the_last_feature_can_be_an_input():
    commands = [*range(13), *(13 + GIVEN[:3_000]).tolist()]
    table = pd.DataFrame({**dict.fromkeys("abcdefg", 0), "h": commands, "symbol": commands})
    model = so.OOMPredictor(features=list("abcdefgh"))
    assert model.learn_frame(table, "symbol")["bits"][-500:].mean() < 0.05
    assert set(model.oom.input_alphabet) == {13, 14}


def test_too_many_features_are_refused():
    with pytest.raises(ValueError, match="takes 8 features, and not 9"):
        so.OOMPredictor(features=range(9))


@given(st.integers(0, inputs.MAX_FEATURES - 1), st.integers(0, inputs.MAX_VALUES - 1))
def test_a_packed_value_tells_its_feature_and_place(feature, place):
    value = np.uint32([(place + 1) << 4 * feature]).view(np.int32)
    assert (inputs.feature_of(value.item()), inputs.place_of(value.item())) == (feature, place)
    assert np.bitwise_and(value | ~inputs.mask_of(value), inputs.mask_of(value)) == value


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("key", [None, "case"])
def test_a_frame_a_saved_copy_and_an_asked_model_equal_the_loop_within_the_bound(kind, key):
    looped, framed = (kind(key=key, max_memory_mb=1, features=["coin", "command"]) for _ in "12")
    for begin in range(0, 15_000, 1_500):
        middle, end = begin + 500, begin + 1_500
        framed = pickle.loads(pickle.dumps(framed))
        strange = TABLE[:40].assign(command=f"new {begin}")
        framed.score_frame(strange, "symbol")
        framed.forecast_proba({"case": 0, "command": "odd"}, 2)
        assert np.array_equal(*(learn(each, ROWS[begin:middle]) for each in (looped, framed)))
        bits = framed.learn_frame(TABLE[middle:end], "symbol")["bits"]
        assert np.array_equal(bits, learn(looped, ROWS[middle:end], skips=False))
        assert max(looped.nbytes, framed.nbytes) <= 2**20
    assert "text" in looped.forgotten
    assert "input: " in looped.debug_one({"case": 0})


def test_each_key_keeps_its_own_inputs():
    model, half = so.OOMPredictor(key="case", features="command"), N // 2
    table = TABLE.assign(case=np.arange(N) // 500)
    order = np.argsort(np.arange(N) // 2_000 * 500 + np.arange(N) % 500, kind="stable")
    bits = model.learn_frame(table.iloc[order], "symbol")["bits"].sort_index()
    assert (bits - MACHINE.score_sequence(TABLE["symbol"], inputs=GIVEN))[half:].mean() < 0.02


def test_forgetting_symbols_keeps_the_inputs_beside_their_text():
    model = so.OOMPredictor(max_memory_mb=1, features="command")
    for t, row in enumerate(ROWS):
        learn(model, [{**row, "symbol": row["command"] if row["number"] > 0.12 else f"id {t}"}])
    assert model.n_forgotten_symbols > 0
    assert all(model.predict_proba_one({"command": y})[y] > 0.7 for y in ("stop", "go"))


@pytest.mark.parametrize("n_keys", [1, 300])
def test_an_outage_harms_no_model_and_does_not_displace_the_text(n_keys):
    model = so.OOMPredictor(key="case", max_memory_mb=16)
    model.learn_sequence("abc" * 100 * n_keys, np.arange(300 * n_keys) // 300)
    for _ in range(5):
        for t in range(12_000):
            model.skip_one({"case": t % n_keys})
        bits = model.learn_sequence("abc" * 200, ["new"] * 600)
    assert bits[-100:].mean() < 0.05
    assert model.n_failed_estimates == 0
    assert len(model._engine.text.codes) < 3_100 + 350 * n_keys


def test_skips_among_observed_symbols_stay_out_of_the_text():
    model = so.OOMPredictor()
    model.learn_sequence("abc" * 100)
    before = model._engine.text.codes.copy()
    for _ in range(100):
        model.observe_one({}, "a")
        model.skip_one({})
    assert np.array_equal(model._engine.text.codes, before)
