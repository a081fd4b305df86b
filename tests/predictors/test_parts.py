"""A part is one module, and the rest of the predictor is blind to it."""

import pickle
from typing import ClassVar, NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamoom as so
from streamoom import testing
from streamoom._native.jit import inline, kernel, record
from streamoom._storage.fields import exported, fill, saved
from streamoom.predictors import mixer
from streamoom.predictors.histories import UNKNOWN
from streamoom.predictors.parts.context_mixing.contexts import CONTEXTS, Context
from streamoom.predictors.parts.context_mixing.part import ContextPart
from streamoom.predictors.parts.interface import Part
from streamoom.predictors.parts.uniform import UniformPart
from tests.streams import markov_chain, word_stream

HEAD = record(opener=np.int64, n_echoes=saved(np.int64))


class Echo(NamedTuple):
    """Expects a sequence to repeat its first symbol."""

    head: np.ndarray

    @inline
    def predict(self, shared, vote, slot):
        history = shared.histories.heads[slot]
        self.head[0].opener = history.opener if history.length else UNKNOWN

    @inline
    def observe(self, shared, vote, slot, code, learning):
        if shared.histories.heads[slot].length == 0:
            shared.histories.heads[slot].opener = code

    @inline
    def score(self, shared, vote, code):
        vote.proba = 1.0 if code == self.head[0].opener else 1e-30

    @inline
    def learn(self, shared, vote, slot, code, is_new):
        self.head[0].n_echoes += code == self.head[0].opener

    @inline
    def spread(self, shared, vote, out, scratch):
        out[min(self.head[0].opener, len(out) - 1)] += vote.weight


class EchoPart(Part):
    name = "echo"
    history_fields: ClassVar = {"opener": saved(np.int64)}

    def start(self, max_bytes):
        self.arrays = Echo(np.zeros(1, HEAD))

    def describe(self, shared, slot, symbols):
        return [f"echoes: {self.arrays.head[0].n_echoes}"]

    def export(self):
        return exported(self.arrays.head)

    def restore(self, state, shared):
        fill(self.arrays.head, state)


class Echoing(so.Predictor):
    def _parts(self):
        return UniformPart(), EchoPart()


class Clueless(so.Predictor):
    def _parts(self):
        return (UniformPart(),)


def test_a_new_part_is_mixed_explained_and_saved():
    model = Echoing(key="case")
    keys = np.arange(900) % 30
    assert model.learn_sequence(keys % 7, keys)[-100:].mean() < 0.01
    model = pickle.loads(pickle.dumps(model))
    assert (model.predict_one({"case": 12}), model.sample({"case": 13}, 2, seed=0)) == (5, [6, 6])
    assert model.weights["echo"] > 0.99
    assert "echoes: 870" in model.debug_one({"case": 1})


def test_a_new_part_keeps_codelengths_honest():
    symbols = markov_chain(60, 3)
    testing.check_purity(Echoing, symbols)
    testing.check_bulk_equals_loop(Echoing, symbols, [7])
    testing.check_sums_to_one(Echoing, range(3), 2, symbols)


def test_a_part_that_a_saved_state_lacks_starts_afresh_and_one_that_is_gone_is_left_out():
    old, new = Clueless(key="case"), Echoing(key="case")
    keys = np.arange(900) // 30
    old.learn_sequence(keys % 7, keys)
    new.__setstate__(old.__getstate__())
    assert (new.n_learnt, new.n_open_keys) == (900, 30)
    assert new.weights["echo"] < 0.01
    assert new.learn_sequence(keys % 7, keys + 30).mean() < 1
    old.__setstate__(new.__getstate__())
    assert (old.n_learnt, old.weights) == (1_800, {"uniform": 1})


def with_contexts(contexts):
    class Model(so.SuffixTreePredictor):
        def _parts(self):
            return UniformPart(), ContextPart(contexts)

    return Model()


def test_a_saved_model_loses_little_when_the_table_of_contexts_changes():
    words, old = word_stream(22_000, 200), so.SuffixTreePredictor()
    old.learn_sequence(words[:20_000])
    new = with_contexts([CONTEXTS[0], Context("fifth last", 50, (4,)), *CONTEXTS[2:]])
    new.__setstate__(old.__getstate__())
    later = words[20_000:]
    assert new.learn_sequence(later).mean() < 1.01 * old.learn_sequence(later).mean()


@kernel
def mix_and_reweigh(votes, clock):
    proba = mixer.mixed(votes, len(votes))
    mixer.reweigh(votes, len(votes), proba, clock)
    return proba


@given(st.integers(2, 6), st.integers(0, 99), st.sampled_from([0, 10**7]))
def test_the_mixer_is_soft_bayes_with_a_fixed_share(n_parts, seed, start):
    rng = np.random.default_rng(seed)
    given_out = rng.random((400, n_parts)) ** rng.integers(1, 9, n_parts)
    votes, weights = mixer.new_votes(n_parts), np.full(n_parts, 1 / n_parts)
    for clock, probas in enumerate(given_out, start):
        votes["proba"] = probas
        assert mix_and_reweigh(votes, clock) == pytest.approx(weights @ probas, rel=1e-9)
        posterior = weights * probas / (weights @ probas)
        share, rate = 0.05 / (clock + 2) + 1e-6, 0.06 + 0.24 / (1 + clock / 500)
        weights = (1 - share) * ((1 - rate) * weights + rate * posterior) + share / n_parts
    votes["reviewed"] = 2_800
    mixer.review(votes, 3_200)  # half of a record of 800
    assert votes["recent_bits"] == pytest.approx(-np.log2(given_out).mean(axis=0) / 2)
