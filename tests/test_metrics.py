import math

import pytest
from river import metrics, utils

import streamoom as so


def test_it_is_the_weighted_mean_of_the_bits_and_can_be_reverted():
    metric = so.metrics.Codelength()
    metric.update("a", {"a": 0.5, "b": 0.5})
    metric.update(0, {0: 0.125, "": 0.875}, w=3)
    assert metric.get() == pytest.approx((1 + 3 * 3) / 4)
    metric.revert(0, {0: 0.125, "": 0.875}, w=3)
    assert metric.get() == pytest.approx(1)


@pytest.mark.parametrize("proba", [{}, {"junk": 1.0}, {"a": 0.0}, {"a": math.nan}])
def test_a_symbol_without_a_probability_costs_the_missing_bits(proba):
    metric = so.metrics.Codelength(missing_bits=20).clone()
    metric.update("a", proba)
    assert metric.get() == 20


def test_junk_wins_under_cross_entropy_and_loses_under_codelength():
    def junk_wins(make):
        junk, honest = make(), make()
        junk.update("a", {"junk": 1.0})
        honest.update("a", {"a": 0.9, "b": 0.1})
        return junk.is_better_than(honest)

    assert junk_wins(metrics.CrossEntropy)
    assert not junk_wins(so.metrics.Codelength)


def test_it_rolls():
    metric = utils.Rolling(so.metrics.Codelength, window_size=2)
    for proba in 0.001, 0.5, 0.25:
        metric.update("a", {"a": proba})
    assert metric.get() == pytest.approx(1.5)


def test_only_a_symbols_first_appearance_may_be_left_out_unscored():
    metric, found = utils.Rolling(so.metrics.Codelength, window_size=2), []
    for symbol in "abbaa":
        metric.update(symbol, {"a": 0.5, "c": 0.5})
        found.append(metric.get())
    assert found == pytest.approx([1, 1, 32, 16.5, 1])


def test_bad_input_is_named():
    with pytest.raises(ValueError, match=r"missing_bits.*inf"):
        so.metrics.Codelength(math.inf)
    with pytest.raises(TypeError, match="predict_proba_one"):
        so.metrics.Codelength().update("a", "a")
