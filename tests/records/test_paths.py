"""Ends, paths to them and skipped symbols, for predictors with no fields."""

import copy
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamoom as so
from tests.streams import KINDS


def chain(text):
    """A first-order model with the ends "." and "!", and its table of probabilities."""
    model = so.MarkovPredictor(1, "kt", alphabet="abc.!", end=[".", "!"])
    model.learn_sequence("abc." + text + ".")
    table = {}
    for symbol in "abc":
        model.observe_one({}, symbol)
        table[symbol] = model.predict_proba_one({})
    return model, table


@given(st.text("aabbcc.!", max_size=60), st.sampled_from("abc.!"))
def test_reach_solves_the_chains_equations(text, goal):
    model, table = chain(text)
    moves = [[table[a][b] * (b != goal) for b in "abc"] for a in "abc"]
    exact = np.linalg.solve(np.eye(3) - moves, [table[a][goal] for a in "abc"])[2]
    assert model.reach_proba_one({}, goal) == pytest.approx(exact, abs=0.015)


@given(st.text("aabbcc.!", max_size=60))
def test_no_path_is_likelier_than_the_likeliest(text):
    model, table = chain(text)

    def probability(path):
        return np.prod([table[a][b] for a, b in zip(("c", *path), path, strict=False)])

    paths = [(*way, end) for n in range(4) for way in product("abc", repeat=n) for end in ".!"]
    assert probability(model.likeliest_path({})) == pytest.approx(max(map(probability, paths)))


@pytest.mark.parametrize("kind", KINDS)
def test_paths_end_even_where_the_likeliest_symbol_never_does(kind):
    model, rng = kind(end="."), np.random.default_rng(0)
    model.learn_sequence("".join("a" * n + "." for n in rng.geometric(0.1, 300)) + "a")
    assert model.predict_one({}) == "a"
    assert model.likeliest_path({})[-1] == "."
    drawn = model.sample({}, 10_000, seed=0, until_end=True)
    assert drawn == ["a"] * (len(drawn) - 1) + ["."]
    assert (model.reach_proba_one({}, "."), model.reach_proba_one({}, "unseen")) == (1, 0)


@pytest.mark.parametrize("kind", KINDS)
def test_each_of_several_ends_closes_its_sequence(kind):
    ends = ["won", "lost"]
    model = kind(key="k", end=ends)
    ends.append("open")
    model.learn_sequence(["open", "open", "open", "won"], [1, 2, 3, 1])
    model = copy.deepcopy(model)
    model.learn_one({"k": 2}, "lost")
    model.learn_one({"k": 3}, "open")
    assert model.n_open_keys == 1
    assert model.score_sequence(["lost", "open"])[1] == model.score_sequence(["open"])[0]


def test_a_tuple_is_one_end_symbol():
    model = so.MarkovPredictor(key="k", end=("a", "b"))
    model.learn_sequence(["a", ("a", "b")], [1, 2])
    assert model.n_open_keys == 1


@pytest.mark.parametrize("kind", KINDS)
def test_a_skipped_symbol_keeps_the_alignment_and_is_not_learnt(kind):
    model = kind()
    for _ in range(300 if kind is so.MarkovPredictor else 0):  # it has no shorter contexts
        model.learn_sequence("ab")
        model.skip_one({})
        model.learn_sequence("de")
    model.learn_sequence("abcde" * 2_000 + "ab")
    n_learnt = model.n_learnt
    model.skip_one({})
    model = copy.deepcopy(model)
    assert model.predict_proba_one({})["d"] > 0.5
    assert (model.n_learnt, set(model.predict_proba_one({}))) == (n_learnt, set("abcde"))
