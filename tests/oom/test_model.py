import copy
import pickle

import numpy as np
import pytest
from hmmlearn.hmm import CategoricalHMM
from hypothesis import given
from hypothesis import strategies as st

import streamoom as so
from tests.oom import oracles
from tests.oom.oracles import random_mealy, random_rho, seeds, stationary, words

CLOCK = so.OOM.probability_clock()
EVEN = so.OOM([[[0.5, 0], [0, 0]], [[0, 1], [0.5, 0]]], [1, 0])
models = st.one_of(
    st.builds(random_mealy, seeds, st.integers(1, 5), st.integers(2, 3)),
    st.sampled_from([CLOCK, EVEN]),
)


@given(models)
def test_the_probabilities_of_all_words_of_a_length_sum_to_one(model):
    assert sum(map(model.probability, words(len(model.alphabet), 4))) == pytest.approx(1)


@given(seeds)
def test_an_hmm_keeps_the_likelihood_that_hmmlearn_gives_it(seed):
    rng = np.random.default_rng(seed)
    hmm = CategoricalHMM(3, n_features=4)
    hmm.transmat_, hmm.emissionprob_ = rng.dirichlet([1] * 3, 3), rng.dirichlet([1] * 4, 3)
    hmm.startprob_, word = rng.dirichlet([1] * 3), rng.integers(4, size=30)
    model = so.OOM.from_hmm(hmm.transmat_, hmm.emissionprob_, hmm.startprob_)
    assert np.log(model.probability(word)) == pytest.approx(hmm.score(word[:, None]), rel=1e-12)


@given(seeds, st.sampled_from([1, 3, 16, 17, 40]), st.sampled_from([2, 16, 20]))
def test_the_filter_agrees_with_equation_1(seed, dim, size):
    model = random_mealy(seed, dim, size).transform(random_rho(seed, dim))
    word = model.sample(20, seed)
    assert model.score_sequence(word).sum() == pytest.approx(
        -np.log2(model.probability(word)), abs=1e-4
    )
    following = model.operators.sum(1) @ model.state_after(word)
    assert list(model.predict_proba(word).values()) == pytest.approx(following, abs=1e-5)


@given(models)
def test_the_reverse_gives_each_reversed_word_the_same_probability(model):
    forward, backward = stationary(model), model.reverse()
    for word in words(len(model.alphabet), 4):
        assert backward.probability(word[::-1]) == pytest.approx(
            forward.probability(word), abs=1e-12
        )
    assert so.OOM(backward.operators, backward.start).reverse().is_equivalent(forward)


def test_reversal_needs_no_division_by_the_stationary_state():
    transient = so.OOM.from_hmm([[0.5, 0.5], [0, 1]], [[1, 0], [0.25, 0.75]], [1, 0])
    assert transient.stationary_state == pytest.approx([0, 1])
    assert transient.reverse().probability([0, 1, 1]) == pytest.approx(0.25 * 0.75**2)


def test_the_stationary_state_keeps_the_weight_of_each_closed_part():
    coins = so.OOM.from_hmm(np.eye(2), [[0.9, 0.1], [0.2, 0.8]], [0.3, 0.7])
    assert coins.stationary_state == pytest.approx([0.3, 0.7])


@given(models, seeds)
def test_transforms_leave_probabilities_alone(model, seed):
    rho = random_rho(seed, model.dim)
    other, word = model.transform(rho), model.sample(12, seed)
    assert other.probability(word) == pytest.approx(model.probability(word))
    assert other.state_after(word) == pytest.approx(rho @ model.state_after(word))
    assert other.is_equivalent(model)


def test_a_badly_scaled_basis_does_not_spoil_the_scores():
    rho = np.array([[3e3, -2e3, 0], [1 - 3e3, 2e3, 1e3], [0, 1, 1 - 1e3]])
    word = CLOCK.sample(1000, 0)
    assert CLOCK.transform(rho).score_sequence(word) == pytest.approx(
        CLOCK.score_sequence(word), abs=1e-3
    )


def test_equivalence_looks_at_processes_and_not_at_matrices():
    coin = so.OOM([[[0.25]], [[0.75]]], [1], "ab")
    twins = so.OOM.from_hmm([[0.1, 0.9], [0.6, 0.4]], [[0.75, 0.25]] * 2, [1, 0], "ba")
    assert coin.is_equivalent(twins)
    assert coin.is_equivalent(so.OOM([[[0.25]], [[0.75]], [[0]]], [1], "abc"))
    assert not coin.is_equivalent(so.OOM([[[0.25]], [[0.75]]], [1], "ac"))
    assert not CLOCK.is_equivalent(so.OOM.probability_clock(1.0001))


def test_equivalence_finds_a_difference_that_only_long_words_show():
    def countdown(last):
        moves = np.eye(8, k=1)
        moves[-1, -1] = 1
        return so.OOM.from_hmm(moves, [[0.5, 0.5]] * 7 + [[last, 1 - last]], np.eye(8)[0])

    assert not countdown(0.5).is_equivalent(countdown(0.51))


@pytest.mark.parametrize("kind", [so.OOM.characterizer, so.OOM.reverse_characterizer])
@pytest.mark.parametrize("model", [CLOCK, EVEN, random_mealy(0)])
def test_a_characterizer_maps_futures_to_states(model, kind):
    characterizer, past = kind(model, 3), model.sample(5, seed=1)
    futures = [model.probability([*past, *word]) for word in words(len(model.alphabet), 3)]
    assert characterizer.sum(0) == pytest.approx(1)
    assert characterizer @ futures / model.probability(past) == pytest.approx(
        model.state_after(past)
    )


@given(seeds)
def test_the_reverse_characterizer_minimises_equation_6(seed):
    model, pairs = stationary(random_mealy(seed, dim=2, size=2)), words(2, 2)
    joint = np.array([[model.probability(a + b) for a in pairs] for b in pairs])
    states = np.array([model.state_after(a) for a in pairs]).T

    def variance(characterizer):
        return (joint * ((states[:, None] - characterizer[:, :, None]) ** 2).sum(0)).sum()

    best = model.reverse_characterizer(2)
    for free in np.linalg.svd(joint)[0][:, 2:].T:  # G V = 0
        change = 1e-3 * np.outer([1, -1], free)  # 1 G = 0
        assert variance(best + change) > variance(best) < variance(best - change)
    assert variance(best) <= variance(model.characterizer(2)) + 1e-12


def test_samples_have_the_model_s_word_frequencies():
    sample = np.array(CLOCK.sample(100_000, seed=0))
    found = np.bincount(4 * sample[:-2] + 2 * sample[1:-1] + sample[2:]) / len(sample)
    assert found == pytest.approx([*map(stationary(CLOCK).probability, words(2, 3))], abs=0.01)
    assert CLOCK.sample(50, seed=0) == sample[:50].tolist() != CLOCK.sample(50, seed=1)
    assert EVEN.score_sequence(EVEN.sample(10_000, seed=0)).max() < 1.001


@pytest.mark.parametrize("noise", [0.1, 10.0])
def test_probabilities_stay_valid_for_a_million_symbols_under_a_bad_model(noise):
    model = oracles.spoilt(random_mealy(0, dim=8, size=4), 0, noise)
    symbols = np.random.default_rng(0).integers(4, size=1_000_000)
    bits = model.score_sequence(symbols)
    assert 0 <= bits.min() <= bits.max() < 45
    proba = np.array(list(model.predict_proba(symbols).values()))
    assert proba.min() > 0
    assert proba.sum() == pytest.approx(1)
    assert np.isfinite(model.state_after(symbols[:1000])).all()


@given(seeds, st.sampled_from([0.0, 0.02]))
def test_a_model_that_predicts_negative_numbers_is_still_one_distribution(seed, floor):
    spoilt = oracles.spoilt(random_mealy(seed), seed, 0.2)
    model, listed = so.OOM(spoilt.operators, spoilt.start, floor=floor), words(3, 3)
    proba = [model.probability(word) for word in listed]
    assert sum(proba) == pytest.approx(1, abs=1e-5)
    assert proba == pytest.approx([2 ** -model.score_sequence(w).sum() for w in listed], abs=1e-5)
    assert model.matrix_product([2, 0]) == pytest.approx(
        (model.operators[0] @ model.operators[2] @ model.start).sum()
    )


def test_a_model_is_immutable_and_survives_copying():
    operators = np.array(EVEN.operators)
    model = so.OOM(operators, [1, 0], ["x", ("y", 1)], floor=0.01)
    operators[:] = 0
    with pytest.raises(ValueError, match="read-only"):
        model.operators[0, 0, 0] = 1
    word = model.sample(100, seed=0)
    for twin in copy.deepcopy(model), pickle.loads(pickle.dumps(model)):
        assert np.array_equal(twin.score_sequence(word), model.score_sequence(word))
    assert (model.probability([]), len(model.score_sequence([])), model.sample(0)) == (1, 0, [])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: so.OOM(EVEN.operators, [0.5, 0.4]), r"condition \(i\).*0\.9"),
        (lambda: so.OOM(EVEN.operators * 0.5, [1, 0]), r"condition \(ii\).*0\.5"),
        (lambda: so.OOM(EVEN.operators, [1, 0, 0]), "3 x 3"),
        (lambda: so.OOM(EVEN.operators[0], [1, 0]), "3 axes"),
        (lambda: so.OOM(EVEN.operators, [np.nan, 1]), "finite"),
        (lambda: so.OOM([[["a"]]], [1]), "real numbers"),
        (lambda: so.OOM(EVEN.operators, [1, 0], "abc"), "2 symbols"),
        (lambda: so.OOM(EVEN.operators, [1, 0], "aa"), "twice"),
        (lambda: so.OOM(EVEN.operators, [1, 0], {1, 2}), "sequence"),
        (lambda: so.OOM(EVEN.operators, [1, 0], floor=2), "floor"),
        (lambda: so.OOM(EVEN.operators, [1, 0], other=2), "other must be a symbol of"),
        (lambda: so.OOM.from_hmm([[1]], [[0.5, 0.4]], [1]), "emission"),
        (lambda: so.OOM.from_hmm([[1]], [[1.5, -0.5]], [1]), "probabilities"),
        (lambda: so.OOM.from_hmm([[1]], [[1], [1]], [1]), "1 states"),
        (lambda: EVEN.score_sequence([0, 7]), "7 is not in the alphabet"),
        (lambda: EVEN.state_after([0, 1, 0]), "rules out 0 at position 2"),
        (lambda: EVEN.transform([[1, 1], [1, 0]]), "column of rho"),
        (lambda: EVEN.transform([[1, 1], [0, 0]]), "invertible"),
        (lambda: EVEN.sample(-1), "n must be"),
        (lambda: EVEN.is_equivalent("even"), "must be an OOM"),
        (lambda: CLOCK.characterizer(1), "2 of the 3"),
        (lambda: CLOCK.characterizer(24), "too many"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
