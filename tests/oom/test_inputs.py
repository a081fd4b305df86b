"""OOMs with inputs, and with missing symbols."""

import pickle
from collections import Counter
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamoom as so
from streamoom.oom.estimate import Estimate
from streamoom.oom.learn import clg, es, fit
from streamoom.oom.learn.equations import without_marks
from streamoom.oom.learn.mealy import grouped, grouping
from streamoom.oom.learn.policy import importance_weights
from streamoom.oom.learn.tables import Tables, spectral_characterizer
from streamoom.oom.learn.training import training_data
from streamoom.oom.sample import finish, sample_of
from tests.oom.oracles import (
    closed_loop,
    excess_bits,
    random_machine,
    random_mealy,
    random_rho,
    seeds,
    words,
)

every_method = pytest.mark.parametrize("method", fit.METHODS)
# Input 0 mostly keeps the state, and input 1 mostly turns it over.
SWITCH = so.OOM.from_hmm(
    [[[0.9, 0.1], [0.1, 0.9]], [[0.1, 0.9], [0.9, 0.1]]], [[0.85, 0.15], [0.15, 0.85]], [0.5, 0.5]
)
STICKY = so.OOM(SWITCH.operators[0], SWITCH.start)
inputs = st.lists(st.integers(0, 1), min_size=4, max_size=4)


def excess_on_random_inputs(model):
    given = np.random.default_rng(1).integers(2, size=20_000)
    test = SWITCH.sample(len(given), 2, inputs=given)
    return np.subtract(*(m.score_sequence(test, inputs=given).mean() for m in (model, SWITCH)))


@given(seeds, inputs, st.sampled_from([0, 0.3]))
def test_for_any_fixed_inputs_the_outputs_probabilities_sum_to_one(seed, given, noise):
    machine = random_machine(seed)
    errors = np.random.default_rng(seed).normal(0, noise, machine.operators.shape)
    operators = machine.operators + errors - errors.mean((1, 2), keepdims=True)
    model = so.OOM(operators, machine.start, floor=noise / 10)
    proba = [model.probability(word, inputs=given) for word in words(2, 4)]
    assert sum(proba) == pytest.approx(1, abs=1e-5)


@given(seeds, inputs, st.sampled_from([2, 17, 70]))
def test_scores_and_predictions_follow_the_product_of_the_pairs_operators(seed, given, size):
    machine = random_machine(seed, size=size)
    word, state = machine.sample(4, seed, inputs=given), machine.start
    bits = machine.score_sequence(word, inputs=given)
    for t, pair in enumerate(zip(given, word, strict=True)):
        wanted = (machine.operators[given[t]] @ state).sum(1)
        found = machine.predict_proba(word[:t], inputs=given[: t + 1])
        assert list(found.values()) == pytest.approx(wanted, abs=1e-5)
        assert 2 ** -bits[t] == pytest.approx(wanted[word[t]], rel=1e-4)
        state = machine.operators[pair] @ state / wanted[word[t]]
    assert machine.state_after(word, inputs=given) == pytest.approx(state)


@given(seeds, inputs, st.lists(st.sampled_from([0, 1, "?"]), min_size=4, max_size=4), st.booleans())
def test_a_missing_symbol_is_the_sum_over_all_that_it_might_have_been(seed, given, word, plain):
    model = random_mealy(seed, size=2) if plain else random_machine(seed)
    model, given = model.transform(random_rho(seed, 3)), None if plain else given
    completions = product(*([0, 1] if symbol == "?" else [symbol] for symbol in word))
    wanted = sum(model.matrix_product(each, inputs=given) for each in completions)
    bits = model.score_sequence(word, inputs=given, missing="?")
    assert 2 ** -bits.sum() == pytest.approx(wanted, rel=1e-3)
    assert model.probability(word, inputs=given, missing="?") == pytest.approx(wanted)
    assert [symbol == "?" for symbol in word] == (bits == 0).tolist()


def test_samples_have_the_frequencies_of_their_inputs():
    given = [0, 1, 1] * 20_000
    sample = SWITCH.sample(len(given), 0, inputs=given)
    for word, count in Counter(zip(*[iter(sample)] * 3, strict=True)).items():
        assert count / 20_000 == pytest.approx(SWITCH.probability(word, inputs=[0, 1, 1]), abs=0.02)


def test_a_model_with_inputs_is_compared_transformed_and_saved(tmp_path):
    model = so.OOM(SWITCH.operators, SWITCH.start, "xy", input_alphabet=["wait", "push"])
    turned = so.OOM(
        SWITCH.operators[::-1, ::-1], SWITCH.start, "yx", input_alphabet=["push", "wait"]
    )
    so.save(model, tmp_path / "model")
    for twin in turned, so.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert twin.transform(random_rho(0, 2)).is_equivalent(model)
    assert not model.is_equivalent(
        so.OOM(turned.operators, [0.5, 0.5], "yx", input_alphabet=["wait", "push"])
    )
    assert not SWITCH.is_equivalent(STICKY)


@pytest.mark.parametrize("machine", [SWITCH, random_machine(1)])
def test_exact_statistics_recover_an_equivalent_model(machine):
    shares = np.array([0.7, 0.3])[:, None, None, None]
    joint = so.OOM(np.concatenate(machine.operators * shares), machine.start)
    joint, listed = so.OOM(joint.operators, joint.stationary_state), words(4, 2)
    pairs = np.pad([[joint.probability(a + b) for b in listed] for a in listed], (0, 1))
    entries = np.argwhere(np.ones((len(listed), 4, len(listed))))
    counts = [joint.probability((*listed[p], a, *listed[f])) for p, a, f in entries]
    tables = Tables(np.int32(listed), pairs, *np.int32(entries.T.copy()), np.float32(counts))
    sample = sample_of(np.arange(4, dtype=np.int32), 4, n_inputs=2)
    spectral, _ = finish(spectral_characterizer(tables, machine.dim))
    basic = finish(es.from_tables(sample, tables, spectral))
    sharpened = finish(es.from_tables(sample, tables, es.reverse_states(basic, tables.words)))
    for joined in basic, sharpened:
        found = without_marks(joined, np.full((2, 2), 10**15), n_starts=0)
        model = so.OOM(found.by_input, found.start)
        assert model.is_equivalent(so.OOM(machine.operators, joint.start), 1e-4)


@given(seeds, st.booleans())
def test_clg_with_inputs_and_gaps_is_expectation_maximisation(seed, tied):
    machine, given, word = random_machine(seed, dim=2), [0, 1, 1, 0, 1, 0], [0, -1, 1, 1, 0, -1]
    sample = training_data(word, given, -1, None, [0, 1]).sample
    estimate = Estimate(np.concatenate(machine.operators), machine.start, machine.start, 0.0, 2)
    first = grouped(estimate, grouping(sample, 0 if tied else 2))
    tau, (counts, seen) = first.expanded().by_input, np.zeros((2, 2, 2, 2, 2))
    for path, outputs in product(words(2, 7), product(*([0, 1] if y < 0 else [y] for y in word))):
        steps = tuple(np.array([given, outputs, path[1:], path[:-1]]))
        weight = machine.start[path[0]] * tau[steps].prod()
        np.add.at(counts, steps, weight)
        np.add.at(seen, steps, weight * (np.array(word) >= 0))
    if tied:
        emitted = seen.sum(3, keepdims=True)
        counts = counts.sum(1, keepdims=True) * emitted / emitted.sum(1, keepdims=True)
    found = finish(clg.clg(sample, first, clg.Options(1, rate=1.0, prior=0.0))).fit().estimate
    assert found.by_input == pytest.approx(counts / counts.sum((1, 2), keepdims=True), abs=1e-4)


def test_weights_make_a_policy_s_inputs_independent_of_the_past_and_spare_blind_ones():
    outputs, given = closed_loop(SWITCH, 20_000, 0, obedience=0.6)
    weights = finish(importance_weights(training_data(outputs, given, None, None, None).sample))
    obeyed = np.equal(outputs[:-1], given[1:])
    assert obeyed.mean() == pytest.approx(0.8, abs=0.02)
    assert np.average(obeyed, weights=weights.future[1:-1]) == pytest.approx(0.5, abs=0.02)
    blind = training_data(*closed_loop(SWITCH, 20_000, 0, obedience=0), None, None, None)
    assert finish(importance_weights(blind.sample)) is None


@every_method
@pytest.mark.parametrize("obedience", [0, 0.6])
def test_every_method_learns_a_machine_whatever_chose_its_inputs(method, obedience):
    outputs, given = closed_loop(SWITCH, 30_000, 0, obedience)
    model = so.fit_oom(outputs, 2, method, inputs=given)
    so.OOM(model.operators, model.start)  # conditions (i) and (ii), for each input
    assert excess_on_random_inputs(model) < 0.004


@every_method
@pytest.mark.parametrize("burst", [1, 4])
def test_every_method_learns_across_missing_symbols(method, burst):
    symbols = np.array(STICKY.sample(40_000, 0), float)
    symbols[np.repeat(np.random.default_rng(1).random(40_000 // burst) < 0.3, burst)] = np.nan
    joined = so.fit_oom(symbols[~np.isnan(symbols)], 2, "clg")
    model = so.fit_oom(symbols, 2, method, missing=np.nan)
    assert excess_bits(model, STICKY, 50_000) < 0.001 < excess_bits(joined, STICKY, 50_000)


def test_any_null_marks_the_others():
    wanted = STICKY.score_sequence([0, "?", 1, "?", "?"], missing="?")
    for missing in None, np.nan, pd.NA:
        found = STICKY.score_sequence([0, None, 1, np.nan, pd.NA], missing=missing)
        assert np.array_equal(found, wanted)


@given(
    st.lists(st.lists(st.tuples(st.sampled_from("aab?"), st.sampled_from("uuvw")), max_size=12)),
    st.sampled_from([1, 30]),
    st.sampled_from([None, 2, 12]),
    st.sampled_from(fit.METHODS),
)
@pytest.mark.filterwarnings("error")
def test_any_data_with_inputs_and_gaps_gives_a_valid_model(sequences, repeats, dim, method):
    sequences = [[("a", "u"), ("?", "w")], *sequences[:4]] * repeats
    symbols, given = ([[pair[k] for pair in each] for each in sequences] for k in (0, 1))
    model = so.fit_oom(symbols, dim, method, inputs=given, missing="?", alphabet="abc")
    so.OOM(model.operators, model.start)
    assert model.score_sequence("abc?ba", inputs="uwuwwu", missing="?").max() < 45


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: so.fit_oom("abab", inputs="uvu"), "3 inputs for 4 symbols"),
        (lambda: so.fit_oom([[0, 1], [0]], inputs=[[0], [0, 1]]), "sequence 0 has 1 inputs for 2"),
        (lambda: so.fit_oom([0, 1, 0], inputs=[[0], [0, 1]]), "2 sequences, and symbols has 1"),
        (lambda: so.fit_oom("ab", inputs=["u", None], missing=None), "an input cannot be a miss"),
        (lambda: so.fit_oom([0, 1] * 9_000, inputs=range(18_000)), "into bins"),
        (lambda: so.fit_oom("????", missing="?"), "every symbol is missing"),
        (lambda: so.fit_oom("a?", missing="?", alphabet="a?"), "cannot be in the alphabet"),
        (lambda: so.fit_oom("a?", missing=["?"]), "missing must be hashable"),
        (lambda: so.fit_oom([1.0, np.nan]), "`missing=`"),
        (lambda: SWITCH.score_sequence([0, 1], inputs=[0]), "1 inputs for 2 symbols"),
        (lambda: SWITCH.score_sequence([0, 1], inputs=[0, 7]), "never had the input 7"),
        (lambda: SWITCH.score_sequence([0, 1]), "pass `inputs`"),
        (lambda: STICKY.score_sequence([0, 1], inputs=[0, 1]), "has no inputs"),
        (lambda: SWITCH.predict_proba([0], inputs=[0]), "needs 2 inputs"),
        (lambda: SWITCH.sample(3, inputs=[0]), "3 symbols need as many inputs"),
        (lambda: SWITCH.reverse(), "lacks a reverse"),
        (lambda: SWITCH.characterizer(2), "lacks a characterizer"),
        (lambda: so.OOM(SWITCH.operators * [[[[0.5]]], [[[1.5]]]], [1, 0]), r"condition \(ii\)"),
        (lambda: so.OOM(SWITCH.operators, [1, 0], input_alphabet="uvw"), "2 symbols in input_"),
        (lambda: so.OOM(STICKY.operators, [1, 0], input_alphabet="u"), "4 axes"),
        (lambda: so.OOM.from_hmm([[[1]]] * 2, [[[1]]] * 3, [1]), "for 2 inputs"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
