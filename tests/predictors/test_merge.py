import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamoom as so

sequences = st.lists(st.text("abcd", max_size=8), max_size=6).map(
    lambda words: "".join(word + "." for word in words)
)


@given(sequences, sequences, st.integers(0, 3), st.sampled_from([None, "abcd."]))
def test_merged_counts_equal_those_of_one_pass(first, second, order, alphabet):
    one_pass = so.MarkovPredictor(order, alphabet=alphabet, end=".")
    merged = one_pass.clone()
    other = one_pass.clone({"alphabet": alphabet and alphabet[::-1]})
    one_pass.learn_sequence(first + second)
    merged.learn_sequence(first)
    other.learn_sequence(second)
    merged.merge(other)
    probe = second + "dcab.aab." + first
    assert merged.n_learnt == one_pass.n_learnt
    assert merged.learn_sequence(probe) == pytest.approx(one_pass.learn_sequence(probe), abs=1e-11)


@pytest.mark.parametrize(
    ("other", "named"),
    [
        (so.MarkovPredictor(order=1), "order is 2 here and 1 there"),
        (so.MarkovPredictor(alphabet="ab"), "alphabet"),
        (so.MarkovPredictor(end="."), "end"),
        ("a model", "'a model'"),
    ],
)
def test_models_that_differ_are_refused(other, named):
    with pytest.raises((TypeError, ValueError), match=named):
        so.MarkovPredictor().merge(other)
