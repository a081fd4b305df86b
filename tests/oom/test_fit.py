import itertools
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hmmlearn.hmm import CategoricalHMM
from hypothesis import given
from hypothesis import strategies as st

import streamoom as so
from streamoom.oom.learn import fit, training
from tests.oom.oracles import excess_bits, random_hmm
from tests.streams import source_text

CLOCK = so.OOM.probability_clock()
every_method = pytest.mark.parametrize("method", fit.METHODS)


@every_method
def test_every_method_learns_an_hmm(method):
    source = random_hmm(0, dim=3)
    model = so.fit_oom(source.sample(20_000, seed=0), 3, method)
    assert model.dim == 3
    assert excess_bits(model, source) < 0.1 * excess_bits(
        so.fit_oom(source.sample(999, 0), 1), source
    )


@pytest.mark.parametrize("seed", range(3))
def test_the_clock_s_dimension_is_found_and_no_hmm_of_that_size_matches_it(seed):
    symbols = CLOCK.sample(30_000, seed)
    model = so.fit_oom(symbols)
    assert model.dim == 3
    assert excess_bits(model, CLOCK) < 0.002 < excess_bits(so.fit_oom(symbols, 3, "clg"), CLOCK)


def test_auto_takes_es_for_the_clock_and_clg_for_a_sticky_hmm():
    assert so.fit_oom(CLOCK.sample(30_000, 0), 3, "auto").floor > 0
    emission = np.random.default_rng(0).dirichlet([1] * 6, 6)
    sticky = so.OOM.from_hmm(0.94 * np.eye(6) + 0.01, emission, np.full(6, 1 / 6))
    assert so.fit_oom(sticky.sample(10_000, 0), 6, "auto").operators.min() >= 0


def test_auto_does_not_overfit_short_data():
    source = so.OOM.from_hmm([[0.8, 0.2], [0.3, 0.7]], [[0.9, 0.1], [0.3, 0.7]], [0.5, 0.5])
    test = source.sample(5_000, 99)
    fits = [so.fit_oom(source.sample(1_000, seed), 10, "auto") for seed in range(20)]
    worst = max(fit.score_sequence(test).mean() for fit in fits)
    assert worst < source.score_sequence(test).mean() + 0.03


def test_the_default_beats_hmmlearn_on_short_data():
    ours = theirs = 0
    for seed in range(4):
        source = random_hmm(seed, 6, 6)
        train, test = (np.array(source.sample(n, seed + n))[:, None] for n in (1_000, 5_000))
        ours += so.fit_oom(train, alphabet=range(6)).score_sequence(test).mean()
        hmms = [
            CategoricalHMM(n, n_iter=50, implementation="scaling", random_state=0)
            for n in (2, 4, 8)
        ]
        theirs += min(-hmm.fit(train).score(test) for hmm in hmms) / len(test) / np.log(2)
    assert ours < theirs


def test_thousands_of_symbols_are_told_apart_by_their_states():
    rng = np.random.default_rng(0)
    emission = np.kron(np.eye(3), rng.dirichlet([5] * 700))
    source = so.OOM.from_hmm(0.9 * np.eye(3)[[1, 2, 0]] + 0.1 / 3, emission, [1, 0, 0])
    train = source.sample(60_000, 0)
    model, blind = (so.fit_oom(train, dim, alphabet=range(2_100)) for dim in (None, 1))
    assert excess_bits(model, source) < excess_bits(blind, source) - 0.8
    word = source.sample(3, 1)
    assert -np.log2(model.matrix_product(word)) == pytest.approx(model.score_sequence(word).sum())


def test_each_layout_of_the_data_gives_the_same_model():
    symbols, lengths = np.array(random_hmm(1).sample(600, 0)), [100, 300, 200]
    pieces = np.split(symbols, [100, 400])
    wanted = so.fit_oom(symbols.tolist(), 3, lengths=lengths)
    for layout in (
        pieces,
        [piece.tolist() for piece in pieces],
        (piece[:, None] for piece in pieces),
        [pieces[0], pieces[1].tolist(), pd.Series(pieces[2])],
        pd.Series(symbols).groupby(np.repeat([0, 1, 2], lengths)).agg(list),
    ):
        found = so.fit_oom(layout, 3)
        assert found.alphabet == wanted.alphabet
        assert np.array_equal(found.operators, wanted.operators)
    for column in symbols[:, None], symbols[:, None].tolist(), pd.DataFrame({"a": symbols}):
        assert np.array_equal(so.fit_oom(column, 3, lengths=lengths).operators, wanted.operators)


@pytest.mark.parametrize("cycle", ["ab", "abcab", "abcdefgh"])
def test_the_default_finds_a_cycle_in_short_data(cycle):
    assert so.fit_oom(cycle * 10).score_sequence(cycle * 50).mean() < 0.1


def test_noise_gets_one_dimension():
    assert so.fit_oom(np.random.default_rng(0).integers(4, size=20_000)).dim == 1


def test_on_text_sharpening_helps_and_the_prior_prevents_a_collapse():
    text = [c if c.isalpha() else " " for c in " ".join(source_text().lower().split())[:40_000]]
    train, test = text[:20_000], text[20_000:]

    def bits(method, **options):
        model = so.fit_oom(train, 20, method, alphabet=sorted(set(text)), **options)
        return model.score_sequence(test).mean()

    assert bits("suffix_tree") < bits("basic") > bits("poor_man")
    model = so.fit_oom(train, 30, "suffix_tree")
    for word in (train[k : k + 10] for k in range(0, 20_000, 200)):
        assert np.log2(model.probability(word)) == pytest.approx(-model.score_sequence(word).sum())
    assert bits("clg") < bits("clg", prior=0) - 0.05


@every_method
def test_sequences_are_never_joined_into_false_transitions(method):
    rng = np.random.default_rng(0)
    sequences = ["ab"[rng.integers(2)] * int(rng.integers(2, 8)) for _ in range(1_000)]
    symbols = "".join(sequences)
    model = so.fit_oom(symbols, 3, method, lengths=[0, *map(len, sequences)])
    assert model.predict_proba("aaa")["b"] < 0.02
    assert model.predict_proba()["b"] == pytest.approx(0.5, abs=0.1)
    assert so.fit_oom(symbols, 3, method).predict_proba("aaa")["b"] > 0.08


@every_method
def test_the_starting_state_is_that_of_the_sequences(method):
    rng = np.random.default_rng(0)
    sequences = [["open", *rng.choice(["read", "write"], 9).tolist()] for _ in range(300)]
    model = so.fit_oom(itertools.chain(*sequences), 3, method, lengths=[10] * 300)
    assert model.predict_proba()["open"] > 0.9 > 0.05 > model.predict_proba(["open"])["open"]


@given(
    st.lists(st.sampled_from("aabc"), min_size=1, max_size=30),
    st.sampled_from([1, 1, 40]),
    st.sampled_from([None, 1, 2, 12]),
    st.sampled_from(fit.METHODS),
    st.booleans(),
)
@pytest.mark.filterwarnings("error")
def test_any_data_gives_a_valid_model(word, repeats, dim, method, separate):
    lengths = [len(word)] * repeats if separate else None
    model = so.fit_oom(word * repeats, dim, method, lengths=lengths, alphabet="abcd")
    so.OOM(model.operators, model.start)  # conditions (i) and (ii)
    assert model.dim <= min(dim or 64, len(word) + separate)
    assert model.score_sequence("abcddcba").max() < 45


@every_method
def test_a_dimension_that_the_data_cannot_support_gives_a_smaller_model(method):
    assert so.fit_oom("a" * 500, 10, method).dim == 1
    cycle = so.fit_oom("abc" * 500, 10, method)
    assert cycle.dim == 3
    assert cycle.score_sequence("abc" * 100).mean() < 0.03


def test_too_few_dimensions_for_a_cycle_are_no_worse_than_frequencies():
    for cycle in "abcab", "aabab", "abcabd", "aabbcab":
        fits = (so.fit_oom(cycle * 300, dim, "basic") for dim in (2, 1))
        assert np.subtract(*(model.score_sequence(cycle * 300).mean() for model in fits)) < 0.06


def test_the_likelihood_of_each_iteration_is_kept_and_reported(capsys):
    symbols, seen = CLOCK.sample(2_000, 0), []
    model = so.fit_oom(
        symbols, 3, "suffix_tree", iterations=3, progress=lambda *row: seen.append(row)
    )
    assert seen == [(3, k, bits) for k, bits in enumerate(model.training_bits)]
    assert len(seen) == 4
    assert model.score_sequence(symbols).mean() == pytest.approx(
        min(model.training_bits), abs=0.003
    )
    so.fit_oom(symbols, 2, "clg", iterations=2, progress=True)
    assert "dimension 2, iteration 1" in capsys.readouterr().err


@every_method
def test_results_do_not_depend_on_the_symbols_names(method):
    numbers = np.array(random_hmm(1).sample(2_000, 0))
    one, other = (so.fit_oom(s, 3, method) for s in (numbers, [(-n, "x") for n in numbers]))
    assert np.array_equal(one.operators, other.operators)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"symbols": ""}, "empty"),
        ({"symbols": ["a", None]}, "missing value"),
        ({"symbols": ["a", [2]]}, "hashable"),
        ({"symbols": [[1], 2]}, "one of them is 2"),
        ({"symbols": [[1, 2], [2]], "lengths": [2, 1]}, "leave out `lengths`"),
        ({"symbols": np.zeros((9, 2))}, r"list\(array\)"),
        ({"symbols": 7}, "expected a sequence"),
        ({"symbols": range(training.MAX_SYMBOLS + 1)}, "at most 16,777,216 symbols"),
        ({"symbols": range(20_000)}, "distinct symbols"),
        ({"symbols": range(10_000), "dim": 100}, "dim may be at most 40"),
        ({"dim": 0}, "dim"),
        ({"dim": 2.5}, "dim"),
        ({"method": "em"}, "method"),
        ({"lengths": [2, 3]}, "sum to 5"),
        ({"lengths": [5, -1]}, "negative"),
        ({"lengths": 4}, "lengths must be"),
        ({"alphabet": "ac"}, "'b' is not in the alphabet"),
        ({"iterations": 0}, "iterations"),
        ({"word_length": 99}, "word_length"),
        ({"rate": 3}, "rate"),
        ({"prior": -1}, "prior"),
        ({"progress": "yes"}, "progress"),
    ],
)
def test_bad_input_names_its_cause(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        so.fit_oom(**{"symbols": "abab", **arguments})


def test_the_figure_1_example_runs(tmp_path, capsys):
    (text := tmp_path / "text.txt").write_text(source_text()[:10_000], "utf-8")
    main = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "figure1.py"))["main"]
    main(["--small", "--repeats", "1", "--text", str(text), "--output", str(tmp_path / "1.png")])
    assert (tmp_path / "1.png").read_bytes().startswith(b"\x89PNG")
    assert capsys.readouterr().out.count("Suffix-tree ES") == 4
