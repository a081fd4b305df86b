import copy
from collections import Counter

import numpy as np
import pytest

import streamoom as so
from tests.streams import KINDS, markov_chain, word_stream

each_kind = pytest.mark.parametrize("kind", KINDS)


def marginal(model, steps_before):
    """By trying every path."""
    proba = model.predict_proba_one({})
    if steps_before == 0:
        return np.array(list(proba.values()))
    total = 0
    for symbol, p in proba.items():
        branch = copy.deepcopy(model)
        branch.observe_one({}, symbol)
        total += p * marginal(branch, steps_before - 1)
    return total


@each_kind
@pytest.mark.parametrize("options", [{}, {"alphabet": range(4), "end": 1}])
def test_forecasts_are_the_sum_over_all_paths(kind, options):
    model = kind(**options)
    model.learn_sequence(markov_chain(700, 3))
    for step, proba in enumerate(model.forecast_proba({}, 4)):
        assert list(proba.values()) == pytest.approx(marginal(model, step), abs=1e-12)


def test_a_markov_forecast_is_exact_at_any_horizon():
    model = so.MarkovPredictor(order=1, alphabet=range(20))
    model.learn_sequence(markov_chain(3_000, 20))
    first, last = (np.array([*p.values()]) for p in model.forecast_proba({}, 30)[::29])
    rows = []
    for symbol in range(20):
        model.observe_one({}, symbol)
        rows.append(list(model.predict_proba_one({}).values()))
    assert last == pytest.approx(first @ np.linalg.matrix_power(rows, 29), abs=1e-12)


@each_kind
def test_far_forecasts_agree_with_samples(kind):
    model = kind()
    model.learn_sequence(markov_chain(3_000, 6))
    drawn = Counter(model.sample({}, 8, seed)[-1] for seed in range(1_500))
    expected = {symbol: drawn[symbol] / 1_500 for symbol in model.predict_proba_one({})}
    assert model.forecast_proba({}, 8)[-1] == pytest.approx(expected, abs=0.06)


@each_kind
def test_samples_follow_the_stream_and_their_seed(kind):
    model = kind(key="case")
    model.learn_sequence("abc" * 3_000 + "a", [7] * 9_001)
    assert model.sample({"case": 7}, 5, seed=1) == list("bcabc")
    model.learn_sequence(markov_chain(2_000, 5), [8] * 2_000)
    first, again, other = (model.sample({"case": 8}, 50, seed) for seed in (1, 1, 2))
    assert first == again != other


@each_kind
@pytest.mark.parametrize("k", [0, 1, 7, 10_000])
@pytest.mark.parametrize("length", [0, 50, 3_000])
def test_top_k_is_the_head_of_the_sorted_distribution(kind, k, length):
    model = kind(alphabet=range(3_001) if length < 100 else None)
    model.learn_sequence(word_stream(length))
    ranking = sorted(model.predict_proba_one({}).items(), key=lambda item: -item[1])
    assert dict(model.top_k({}, k)) == pytest.approx(dict(ranking[:k]), rel=1e-12)
    assert model.predict_one({}) == ranking[0][0]
