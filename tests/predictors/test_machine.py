"""Every public call, saving, bad input and a tiny bound, against a twin that only learns."""

import copy
import pickle

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from streamoom._storage import archive
from tests.streams import KINDS, word_stream

symbols, cases = st.integers(0, 20), st.integers(0, 3).map(lambda case: {"case": case})


class Twins(RuleBasedStateMachine):
    @initialize(
        kind=st.sampled_from(KINDS),
        alphabet=st.sampled_from([None, range(801)]),
        key=st.sampled_from([None, "case"]),
        end=st.sampled_from([None, 3]),
    )
    def make(self, kind, **options):
        self.model, self.twin = (kind(max_memory_mb=1, **options) for _ in range(2))

    @rule(x=cases, y=symbols, method=st.sampled_from(["learn_one", "observe_one"]))
    def one_event(self, x, y, method):
        for model in (self.model, self.twin):
            getattr(model, method)(x, y)

    @rule(x=cases)
    def end_sequence(self, x):
        for model in (self.model, self.twin):
            model.end_sequence(x)

    @rule(
        length=st.sampled_from([0, 7, 300, 2_500]),
        vocabulary=st.sampled_from([5, 800]),
        n_keys=st.sampled_from([1, 4, 2_000]),
        seed=st.integers(0, 99),
    )
    def many_events(self, length, vocabulary, n_keys, seed):
        words = (word_stream(length, 800, seed) % (vocabulary + 1)).tolist()
        keys, bits = np.random.default_rng(seed).integers(n_keys, size=length).tolist(), []
        for key, word in zip(keys, words, strict=True):
            bits.append(self.twin.codelength_one({"case": key}, word))
            self.twin.learn_one({"case": key}, word)
        assert self.model.learn_sequence(words, self.model.key and keys).tolist() == bits

    @rule(x=cases, y=symbols)
    def ask(self, x, y):
        model = self.model
        assert np.isfinite([model.codelength_one(x, y), *model.score_sequence([y, 3, y])]).all()
        assert 0 <= model.novelty_proba_one(x) <= 1
        assert "weight" in model.debug_one(x)
        if best := model.top_k(x, 2):
            assert model.predict_one(x) == best[0][0]
            assert sum(model.forecast_proba(x, 2)[1].values()) == pytest.approx(1)
            assert set(model.sample(x, 70, seed=0)) <= set(model.predict_proba_one(x))

    @rule(x=cases, bad=st.sampled_from([None, float("nan"), []]))
    def bad_input(self, x, bad):
        with pytest.raises((TypeError, ValueError)):
            self.model.learn_one(x, bad)
        with pytest.raises((TypeError, ValueError)):
            self.model.learn_sequence([1, 799, bad], [1, 77, 1])

    @rule(way=st.sampled_from([archive, pickle, copy]))
    def restart(self, way):
        self.model = copy.deepcopy(self.model) if way is copy else way.loads(way.dumps(self.model))

    @invariant()
    def twins_agree(self):
        assert self.model.nbytes <= 2**20
        for x in ({"case": 0}, {"case": 1}):
            assert self.model.predict_proba_one(x) == self.twin.predict_proba_one(x)
        for name in ("n_learnt", "n_open_keys", "n_dropped_keys", "n_forgotten_symbols"):
            assert getattr(self.model, name) == getattr(self.twin, name)


TestTwins = Twins.TestCase
TestTwins.settings = settings(max_examples=60, stateful_step_count=30)
