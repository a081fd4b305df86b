"""What happens at the memory bound."""

import gc
import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamoom as so
from streamoom.predictors.budget import Budget
from tests.streams import KINDS, markov_chain, word_stream

each_kind = pytest.mark.parametrize("kind", KINDS)
MB = 2**20


def assert_sound(model, x):
    proba, novelty = model.predict_proba_one(x), model.novelty_proba_one(x)
    assert min(proba.values()) > 0
    total = novelty + sum(2 ** -model.codelength_one(x, symbol) for symbol in proba)
    assert total == pytest.approx(1, abs=1e-9)
    assert model.nbytes <= model.max_memory_mb * MB


@each_kind
@pytest.mark.parametrize("size", [2, 200])
def test_noise_and_keys_that_never_end_stay_within_the_bound(kind, size):
    rng, model = np.random.default_rng(0), kind(key="case", max_memory_mb=1)
    for start in range(0, 60_000, 1_500):
        keys = start // 10 + rng.integers(150, size=1_500)
        model.learn_sequence(rng.integers(size, size=1_500), keys)
        assert model.nbytes <= MB
    assert model.n_dropped_keys > 4_000
    assert_sound(model, {"case": 6_000})


@each_kind
def test_endless_new_symbols_displace_the_stalest(kind):
    model = kind(max_memory_mb=1)
    model.learn_sequence([symbol for n in range(5_000) for symbol in ("usual", f"id {n}")])
    known = model.predict_proba_one({})
    assert {"usual", "id 4999"} <= set(known)
    assert model.n_forgotten_symbols == 5_001 - len(known)
    assert 2 ** -model.codelength_one({}, "id 0") == pytest.approx(model.novelty_proba_one({}))
    assert_sound(model, {})


@each_kind
def test_symbols_and_keys_that_grow_longer_stay_within_the_bound(kind):
    model = kind(key="case", max_memory_mb=1)
    for n in range(3_000):
        model.learn_one({"case": f"{n // 3:0{n}}"}, f"{n % 700:0{n // 700 * 900}}")
        assert model.nbytes <= MB
    assert_sound(pickle.loads(pickle.dumps(model)), {"case": 0})
    with pytest.raises(ValueError, match="1,000,056 bytes"):
        model.learn_one({"case": 0}, "x" * 10**6)


@each_kind
def test_nbytes_does_not_understate_what_is_allocated(kind):
    words, keys = word_stream(60_000), np.arange(60_000) // 20
    kind(key="case", max_memory_mb=2).learn_sequence(words, keys)  # loads what is lazy
    tracemalloc.start()
    model = kind(key="case", max_memory_mb=2)
    model.learn_sequence(words, keys)
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 1.1 * model.nbytes


def test_equal_symbols_and_keys_of_different_types_cost_the_same():
    symbols = np.random.default_rng(0).integers(3_000, size=5_000)
    looped, bulked = (so.MarkovPredictor(key="case", max_memory_mb=1) for _ in range(2))
    bulked.learn_sequence(symbols, [0] * 5_000)
    for symbol in symbols:
        looped.learn_one({"case": 0.0}, symbol)
    assert looped.predict_proba_one({"case": 0}) == bulked.predict_proba_one({"case": 0})
    for case in range(1, 30_000):
        looped.observe_one({"case": np.int64(case)}, 0)
        looped.end_sequence({"case": case})
    assert (looped.n_open_keys, looped.n_dropped_keys) == (1, 0)


def test_the_least_recently_used_key_is_dropped():
    model = so.MarkovPredictor(order=1, key="case", max_memory_mb=1)
    model.learn_sequence("ab" * 20 + "a" + "a", ["idle"] * 41 + ["busy"])
    for case in range(5_000):
        model.learn_one({"case": case}, "c")
        model.observe_one({"case": "busy"}, "a")
    assert (model.predict_one({"case": "busy"}), model.predict_one({"case": "idle"})) == ("b", "c")
    assert model.n_dropped_keys == 5_002 - model.n_open_keys


def test_a_hundred_thousand_keys_stay_open_by_default():
    model, keys = so.Predictor(key="case"), [f"case-{n:031}" for n in range(100_000)]
    model.learn_sequence("ab" * 50_000, keys)
    assert model.learn_sequence("xy" * 50_000, keys)[1_000:].mean() < 0.01
    assert (model.n_open_keys, model.n_dropped_keys) == (100_000, 0)


@pytest.mark.parametrize("kind", [so.Predictor, so.SuffixTreePredictor])
def test_forgetting_has_no_cliff(kind):
    words = word_stream(200_000, vocabulary=200)
    unbounded = kind().learn_sequence(words[:10_000])[5_000:].mean()
    bounded = kind(max_memory_mb=2).learn_sequence(words)[10_000:]
    assert bounded.reshape(-1, 10_000).mean(axis=1).max() < 1.1 * unbounded


@each_kind
def test_counters_pass_two_to_the_32(kind):
    model = kind(alphabet=range(4))
    symbols = markov_chain(5_500, 4)
    model.learn_sequence(symbols[:5_000])
    state = model.__getstate__()
    expected = model.learn_sequence(symbols[5_000:]).mean()
    for counters in (state["stream"]["clock"], state["histories"]["length"]):
        counters += 2**32 - 5_056
    model.__setstate__(state)
    assert model.learn_sequence(symbols[5_000:]).mean() == pytest.approx(expected, abs=0.1)
    assert model.n_learnt == 2**32 + 444


@pytest.mark.parametrize("megabytes", [2, 24])
def test_tables_fill_the_bound_and_give_way_to_keys_that_come_late(megabytes):
    rng, model = np.random.default_rng(0), so.SuffixTreePredictor(key="k", max_memory_mb=megabytes)
    length, n_keys = 12_000 * megabytes, 500 * megabytes
    model.learn_sequence(rng.integers(200, size=length), np.zeros(length, int))
    assert 0.75 * megabytes * MB < model.nbytes <= megabytes * MB
    twin = pickle.loads(pickle.dumps(model))
    symbols = rng.integers(200, size=n_keys)
    for key, symbol in enumerate(symbols.tolist()):
        model.learn_one({"k": key}, symbol)
        assert key % 20 or model.nbytes <= megabytes * MB
    twin.learn_sequence(symbols, range(n_keys))
    assert (model.n_open_keys, model.n_dropped_keys) == (n_keys, 0)
    assert model.predict_proba_one({"k": 0}) == twin.predict_proba_one({"k": 0})
    assert_sound(model, {"k": 0})


@given(st.lists(st.tuples(st.integers(0, 2**22), st.integers(1, 9)), min_size=1, max_size=5))
def test_quotas_are_max_min_fair(claims):
    budget = Budget(4 * MB, False, 0)
    pool, quotas = budget.for_tables(0), budget.quotas(*zip(*claims, strict=True), 0)
    assert pool - 2 * len(claims) <= sum(quotas) <= pool
    for (used, share), quota in zip(claims, quotas, strict=True):
        fair = pool * share // sum(share for _, share in claims)
        assert quota >= min(used + budget.step, fair)
