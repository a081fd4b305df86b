import math
from collections import Counter
from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamoom as so
from streamoom._native.jit import kernel
from streamoom.context.rules import snml2_weight


def best_likelihood(text, order=0):
    """The maximised likelihood under a Markov model, as an exact fraction."""
    padded = "^" * order + text
    pairs = Counter((padded[t : t + order], symbol) for t, symbol in enumerate(text))
    contexts = Counter(padded[t : t + order] for t in range(len(text)))
    return math.prod(Fraction(n, contexts[context]) ** n for (context, _), n in pairs.items())


def defined_weight(rule, past, symbol, order):
    if rule == "snml2":
        return best_likelihood(past + symbol, order)
    padded = "^" * order + past + symbol
    context = padded[len(past) : -1]
    after = [padded[t + order] for t in range(len(past) + 1) if padded[t : t + order] == context]
    if rule == "snml1":
        return Fraction(after.count(symbol), len(after))
    return after.count(symbol) - Fraction(1, 2)


@given(st.text("abc", max_size=14), st.integers(0, 3), st.sampled_from(["snml1", "snml2", "kt"]))
def test_rules_equal_their_definitions(text, order, rule):
    model = so.MarkovPredictor(order, rule, alphabet="cabd")
    for t, symbol in enumerate(text):
        weights = {a: defined_weight(rule, text[:t], a, order) for a in "abcd"}
        expected = {a: float(weight / sum(weights.values())) for a, weight in weights.items()}
        assert model.predict_proba_one({}) == pytest.approx(expected, rel=1e-12)
        model.learn_one({}, symbol)


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("snml1", [1 / 2, 2 / 3, 3 / 4, 4 / 5, 5 / 6]),
        ("snml2", [1 / 2, 4 / 5, 27 / 31, 256 / 283, 3125 / 3381]),
    ],
)
def test_the_sun_rises_as_on_the_slides(rule, expected):
    bits = so.MarkovPredictor(0, rule, alphabet="01").learn_sequence("11111")
    assert 2**-bits == pytest.approx(expected, rel=1e-13)


def test_an_open_alphabet_prices_novelty_by_snml2():
    model = so.MarkovPredictor(order=0)
    assert model.novelty_proba_one({}) == 1
    model.learn_sequence("aab")
    assert model.novelty_proba_one({}) == pytest.approx(27 / (27 + 16))
    assert model.predict_proba_one({}) == pytest.approx({"a": 27 / 43, "b": 16 / 43})


@kernel
def compiled_weight(count):
    return snml2_weight(count)


@given(st.integers(1, 1_000) | st.integers(1, 10**12))
def test_snml2_weights_are_exact_at_any_count(n):
    assert compiled_weight(n) == pytest.approx((n + 1) * math.exp(n * math.log1p(1 / n)), rel=1e-14)


@pytest.mark.parametrize("length", [1, 2, 5, 12])
def test_snml2_keeps_its_regret_bound_on_every_binary_string(length):
    worst = max(so.regret(text, "snml2", alphabet="01") for text in product("01", repeat=length))
    assert 0 < worst * math.log(2) <= math.log(length + 1) / 2 + 1 / 2


@given(st.text("abc", max_size=30), st.sampled_from(["snml1", "snml2", "kt"]))
def test_regret_is_the_codelength_above_the_best_fit(text, rule):
    bits = so.MarkovPredictor(0, rule, alphabet="abc").learn_sequence(text).sum()
    expected = bits + math.log2(best_likelihood(text))
    assert so.regret(text, rule, alphabet="abc") == pytest.approx(expected, abs=1e-10)


@given(st.text("abcd", max_size=5), st.integers(0, 1))
def test_nml_equals_the_sum_over_all_strings(text, n_unseen):
    alphabet = [*dict.fromkeys(text), *"yz"[: n_unseen + (not text)]]
    normalizer = sum(best_likelihood("".join(s)) for s in product(alphabet, repeat=len(text)))
    expected = math.log2(normalizer / best_likelihood(text))
    assert so.nml_codelength([text.count(a) for a in alphabet]) == pytest.approx(expected)
    assert so.regret(text, "nml", alphabet) == pytest.approx(math.log2(normalizer))


@pytest.mark.parametrize(
    ("size", "length", "nats"), [(4, 100, 6.6511945313), (256, 1000, 344.1455166709)]
)
def test_nml_at_larger_sizes(size, length, nats):
    counts = np.eye(size, dtype=int)[0] * length
    assert so.nml_codelength(counts) * math.log(2) == pytest.approx(nats, abs=1e-9)


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda: so.nml_codelength([]), "empty"),
        (lambda: so.nml_codelength([2, -1]), "-1"),
        (lambda: so.nml_codelength([1.5]), "1.5"),
        (lambda: so.regret("ab", "laplace"), "laplace"),
        (lambda: so.regret("abx", alphabet="ab"), "'x'"),
    ],
)
def test_bad_input_is_named(call, named):
    with pytest.raises((TypeError, ValueError), match=named):
        call()
