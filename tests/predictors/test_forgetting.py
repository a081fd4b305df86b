"""Symbols at the memory bound: which are forgotten, and that they leave nothing behind."""

import logging
import pickle

import pytest

import streamoom as so
from streamoom import testing
from tests.streams import KINDS, source_text, word_stream

each_kind = pytest.mark.parametrize("kind", KINDS)
CONTEXTUAL = [so.Predictor, so.SuffixTreePredictor, lambda **given: so.MarkovPredictor(1, **given)]


@pytest.mark.parametrize("kind", [*CONTEXTUAL, so.OOMPredictor])
def test_a_new_symbol_inherits_nothing(kind):
    model = kind(max_memory_mb=4)
    model.learn_sequence(["old", "refund", "home"] * 2_000)
    visits = (("home", "back", f"item {n}", "help", "refund") for n in range(6_000))
    model.learn_sequence([symbol for visit in visits for symbol in visit])
    heir = model._engine.alphabet.symbols[0]
    assert heir.startswith("item")
    model.observe_one({}, "home")
    assert model.predict_proba_one({})[heir] < 0.001
    model.observe_one({}, "back")
    model.observe_one({}, heir)
    assert model.predict_one({}) == "help"


@pytest.mark.parametrize("kind", CONTEXTUAL)
def test_a_symbol_in_constant_use_outlasts_ever_longer_ones(kind):
    model = kind(max_memory_mb=4)
    model.learn_sequence([f"id {n}" for n in range(4_000)] + ["open", "pay", "close"] * 3_000)
    long = [s for n in range(2_000) for s in ("open", "pay", "close", f"{n:0900}")]
    assert model.learn_sequence(long)[401::4].max() < 3
    assert model.n_forgotten_symbols > 5_000


@each_kind
def test_codes_left_vacant_get_no_probability(kind):
    model = kind(max_memory_mb=1)
    model.learn_sequence(
        [*range(600), *word_stream(9_000, 900), *(f"{n:0400}" for n in range(90)), 1, 2]
    )
    model.learn_sequence([f"{n:09000}" for n in range(12)])
    assert len(model._engine.alphabet.vacant) > 100
    proba = model.predict_proba_one({})
    assert None not in proba
    assert min(proba.values()) > 0
    total = sum(2 ** -model.codelength_one({}, symbol) for symbol in proba)
    assert total + model.novelty_proba_one({}) == pytest.approx(1, abs=1e-9)
    assert dict(model.top_k({}, 10**6)) == pytest.approx(proba)
    assert set(model.sample({}, 300, seed=0)) <= set(proba) == set(model.forecast_proba({}, 2)[1])


@each_kind
def test_bulk_calls_and_copies_forget_as_the_loop_does(kind):
    words = word_stream(14_000, 10**6).tolist()
    testing.check_bulk_equals_loop(lambda: kind(max_memory_mb=1), words, [5_000])
    testing.check_copies(lambda: kind(max_memory_mb=1), words, 9_000)


def test_exact_counts_of_the_remembered_symbols_stay_exact():
    model = so.MarkovPredictor(1, "snml1", max_memory_mb=1)
    model.learn_sequence(
        ["a", "gone"] * 50 + [s for n in range(1_500) for s in ("a", "b", n)] + ["a"]
    )
    proba = model.predict_proba_one({})
    assert "gone" not in proba
    assert proba["b"] == pytest.approx(1_501 / (1_500 + len(proba)))


def test_merging_leaves_out_what_was_forgotten():
    full, merged = so.MarkovPredictor(1, max_memory_mb=1), so.MarkovPredictor(1)
    full.learn_sequence([s for n in range(1_500) for s in ("a", "b", n)])
    merged.merge(full)
    assert set(merged.predict_proba_one({})) == set(full.predict_proba_one({}))
    merged.observe_one({}, "a")
    assert pickle.loads(pickle.dumps(merged)).predict_one({}) == "b"


def test_a_model_says_once_that_it_has_begun_to_forget(caplog):
    model = so.Predictor(max_memory_mb=1)
    model.learn_sequence("abc" * 100)
    assert (model.forgotten, caplog.records) == ({}, [])
    model.learn_sequence(source_text()[:40_000])
    assert {"text", "contexts"} <= set(model.forgotten)
    assert [record.levelno for record in caplog.records] == [logging.WARNING]
    assert "max_memory_mb=1," in caplog.text
    assert "forgotten at the memory bound: text" in model.debug_one({})


def test_a_new_symbol_takes_nothing_from_the_one_whose_digits_it_shares():
    model = so.SuffixTreePredictor()
    model.learn_sequence("fifteen favourites: bcd" * 60)
    model.learn_sequence(["pay", "home"] * 3_000 + [*range(14), "home"])
    assert model._engine.alphabet.codes[13] - model._engine.alphabet.codes["pay"] == 15
    proba = model.predict_proba_one({})
    assert proba[13] < 0.02 * proba["pay"]
