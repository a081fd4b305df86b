"""The parts of the learners, against oracles."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamoom as so
from streamoom.context import ukkonen
from streamoom.oom.learn import clg, es
from streamoom.oom.learn.equations import without_marks
from streamoom.oom.learn.mealy import grouped, grouping, random_start, split
from streamoom.oom.learn.tables import Tables, count_tables, spectral_characterizer
from streamoom.oom.learn.words import EMPTY_WORD, MIN_COUNT, frequent_words
from streamoom.oom.sample import filtered, finish, sample_of
from tests.oom import oracles
from tests.oom.oracles import estimate_of, random_mealy, seeds, stationary, words

CLOCK = so.OOM.probability_clock()


def sample_from(model, length, seed=0, **options):
    return sample_of(np.array(model.sample(length, seed), np.int32), len(model.alphabet), **options)


def as_model(joined):
    estimate = without_marks(joined, np.full((1, len(joined.operators) - 2), 10**15), n_starts=0)
    return so.OOM(estimate.operators, estimate.start)


def tree_of(text, depth):
    return frequent_words(ukkonen.indexed(ukkonen.new_tree(text)), text, depth, most=10_000)


@given(seeds, st.sampled_from([2, 5, 18]), st.sampled_from([3, 17]))
def test_each_step_of_the_filter_makes_the_documented_repair(seed, dim, size):
    model = random_mealy(seed, dim, size)
    operators = oracles.spoilt(model, seed, 1 / (size * dim)).operators
    estimate = estimate_of(model, floor=0.02)._replace(operators=operators)
    sample = sample_from(model, 40, seed)
    ((_, proba, states),) = filtered(estimate, sample)
    for t, symbol in enumerate(sample.text[:-1]):
        expected, state = oracles.repaired_step(estimate, states[t, :dim].astype(float), symbol)
        assert proba[t] == pytest.approx(expected[symbol], rel=1e-3, abs=1e-5)
        assert states[t + 1, :dim] == pytest.approx(state, abs=0.01 * np.abs(state).max())


@given(st.lists(st.integers(0, 3), min_size=7, max_size=60), st.integers(1, 3))
def test_the_tables_count_every_past_symbol_and_future(text, k):
    tables = finish(count_tables(sample_of(np.array(text, np.int32), 4), k))
    word, places = [*map(tuple, tables.words.tolist())], range(k, len(text) - k)
    entries = zip(tables.pasts, tables.symbols, tables.futures, tables.counts, strict=True)
    assert {(*word[p], a, *word[f]): n for p, a, f, n in entries} == Counter(
        tuple(text[t - k : t + k + 1]) for t in places
    )
    pairs = {word[p] + word[f]: tables.pairs[p, f] for p, f in np.argwhere(tables.pairs)}
    assert pairs == Counter(tuple(text[t - k : t + k]) for t in places)


@pytest.mark.parametrize("model", [CLOCK, random_mealy(1), oracles.random_hmm(2, 3, 3)])
def test_exact_statistics_give_an_equivalent_model_by_the_basic_method_and_poor_man_s(model):
    model, size = stationary(model), len(model.alphabet)
    listed = words(size, 2)
    pairs = np.pad([[model.probability(a + b) for b in listed] for a in listed], (0, 1))
    entries = np.argwhere(np.ones((len(listed), size, len(listed))))
    counts = [model.probability((*listed[p], a, *listed[f])) for p, a, f in entries]
    tables = Tables(np.int32(listed), pairs, *np.int32(entries.T.copy()), np.float32(counts))
    sample = sample_from(model, 10)
    spectral, _ = finish(spectral_characterizer(tables, model.dim))
    basic = finish(es.from_tables(sample, tables, spectral))
    sharpened = finish(es.from_tables(sample, tables, es.reverse_states(basic, tables.words)))
    assert as_model(basic).is_equivalent(model, 1e-4)
    assert as_model(sharpened).is_equivalent(model, 1e-4)


def test_poor_man_s_characterizer_is_the_reverse_characterizer_in_another_basis():
    model = stationary(random_mealy(3))
    states = es.reverse_states(estimate_of(model), np.int32(words(3, 2)))[:-1]
    wanted = model.reverse_characterizer(2).T
    assert states @ np.linalg.lstsq(states, wanted)[0] == pytest.approx(wanted, abs=1e-4)


def test_exact_statistics_give_an_equivalent_model_by_suffix_tree_es():
    # Its four-letter words all occur once, so it has the exact statistics of a fair coin.
    coin = np.tile(np.int32([0, 0, 0, 0, 1, 0, 0, 1, 1, 0, 1, 0, 1, 1, 1, 1]), 4_000)
    text = coin[:-1] + coin[1:]  # not a Markov chain of any order
    tosses = [[[0.5, 0], [0, 0]], [[0, 0.5], [0.5, 0]], [[0, 0], [0, 0.5]]]
    # The first model's states depend on the last symbol alone, so longer words do not count.
    first = np.array([[0.45, 0.25, 0.05], [0.05, 0.25, 0.45]]).T[:, :, None] * np.ones(2)
    first = estimate_of(so.OOM(first / first.sum((0, 1)), [0.5, 0.5]))
    sample, word_tree = sample_of(text, 3), tree_of(text, 1)
    _, sums = finish(es.collect(sample, word_tree, first))
    found = as_model(finish(es.sharpened(sample, word_tree, first, sums, 1)))
    assert found.is_equivalent(so.OOM(tosses, [0.5, 0.5]), 1e-3)


@given(seeds, st.sampled_from([3, 7, 300]), st.integers(1, 6))
def test_the_tree_s_sums_equal_a_direct_computation(seed, period, depth):
    model = random_mealy(seed)
    text = np.resize(np.int32(model.sample(period, seed)), 300)  # most suffixes may be implicit
    word_tree, states = tree_of(text, depth), oracles.states_before(model, text)
    sample = sample_of(text, 3, scratch=4_000)  # in several blocks
    _, sums = finish(es.collect(sample, word_tree, estimate_of(model)))
    spelt = {}
    for t in range(1, len(text)):
        node = word_tree.at[t]
        while node >= EMPTY_WORD:
            spelt[node], node = text[t : t + word_tree.depths[node]], word_tree.parents[node]
    assert len(spelt) == len(word_tree.parents) - 1
    for node, word in spelt.items():
        found = [t for t in range(1, len(text)) if np.array_equal(text[t : t + len(word)], word)]
        assert len(found) >= MIN_COUNT
        assert sums[node] == pytest.approx([*states[found].sum(0), len(found)], rel=1e-4)
    counts = Counter(text[1:].tolist())
    assert (word_tree.depths == 1).sum() == sum(n >= MIN_COUNT for n in counts.values())


@given(seeds, st.sampled_from([False, True]))
def test_clg_at_rate_1_with_no_prior_is_baum_welch(seed, tied):
    model = stationary(random_mealy(seed, dim=2, size=2))
    text = np.random.default_rng(seed).permutation(np.int32([0, 0, 0, 1, 1, 1]))
    options = clg.Options(iterations=1, rate=1.0, prior=0.0)
    sample = sample_of(text, 2)
    first = grouped(estimate_of(model), grouping(sample, 0 if tied else 2))
    fit = finish(clg.clg(sample, first, options)).fit()
    model = so.OOM(first.expanded().operators, model.start)
    counts = oracles.expected_counts(model, text)
    if tied:
        counts = counts.sum(0) * (counts.sum(2) / counts.sum((0, 2)))[:, :, None]
    assert fit.estimate.operators == pytest.approx(counts / counts.sum((0, 1)), abs=1e-5)
    assert fit.bits * len(text) == pytest.approx(-np.log2(model.probability(text)), rel=1e-5)


def test_a_step_of_clg_is_equation_12():
    model, text = stationary(random_mealy(0, dim=2, size=2)), np.int32([0, 1, 1, 0, 1, 0, 0])
    sample = sample_of(np.insert(text, 0, 2), 2)
    passes = clg._Passes(sample, grouped(estimate_of(model), grouping(sample, 2)))
    finish(passes.count())
    clg.update(passes.tau, passes.tau, passes.counts, 2, np.zeros((1, 2), np.float32), 1.85)
    stepped = model.operators * (oracles.expected_counts(model, text) / model.operators) ** 1.85
    wanted = stepped / stepped.sum((0, 1))
    assert passes.model().core.operators == pytest.approx(wanted, rel=0.005)


@given(seeds, st.sampled_from([2, 5, 20]), st.integers(0, 3))
def test_clg_at_rate_1_with_no_prior_never_lowers_the_likelihood(seed, dim, n_own):
    sample = sample_from(random_mealy(seed), 500, seed)
    first = random_start(sample, grouping(sample, n_own), dim, np.random.default_rng(seed))
    trace = finish(clg.clg(sample, first, clg.Options(30, 0.0, rate=1.0, prior=0.0))).trace
    assert np.diff(trace).max() < 1e-4
    assert trace[-1] < trace[0]


def test_momentum_and_the_paper_s_rate_each_converge_faster():
    sample = sample_from(oracles.random_hmm(0, 6, 6), 5_000)

    def bits_after_20_steps(rate):
        starts = (
            random_start(sample, grouping(sample, 6), 6, np.random.default_rng(k)) for k in range(5)
        )
        return sum(finish(clg.clg(sample, s, clg.Options(20, rate=rate))).trace[-1] for s in starts)

    assert bits_after_20_steps(None) < bits_after_20_steps(clg.RATE) < bits_after_20_steps(1.0)


@given(seeds, st.integers(3, 9))
def test_splitting_states_nearly_keeps_the_process(seed, dim):
    model = stationary(random_mealy(seed))
    whole = grouped(estimate_of(model), np.arange(3))
    operators, start, *_ = split(whole, dim, np.random.default_rng(seed)).expanded()
    assert oracles.excess_bits(so.OOM(operators, start), model, 2_000) < 0.05
