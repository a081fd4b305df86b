import os
import pickle
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import streamoom as so
from streamoom.predictors import bulk
from streamoom.symbols import CHUNK
from tests.streams import KINDS, word_stream


@pytest.mark.parametrize("kind", KINDS)
def test_one_model_shared_between_threads_loses_nothing(kind):
    model = kind(key="case", max_memory_mb=1)

    def work(seed):
        words = word_stream(3_000, seed=seed).tolist()
        for t in range(0, 3_000, 30):
            model.learn_sequence(words[t : t + 29], [t] * 29)
            model.learn_one({"case": seed}, words[t + 29])
            assert sum(model.predict_proba_one({"case": t}).values()) == pytest.approx(1)
            assert np.isfinite(model.score_sequence(words[:20])).all()
        pickle.loads(pickle.dumps(model))

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(4)))
    finally:
        sys.setswitchinterval(interval)
    assert model.n_learnt == 12_000


def test_separate_models_in_threads_give_their_own_results():
    def bits(seed):
        return so.Predictor().learn_sequence(word_stream(20_000, seed=seed)).tolist()

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(bits, range(3))) == [bits(seed) for seed in range(3)]


def test_ctrl_c_leaves_a_model_that_can_resume(monkeypatch):
    words, model, translated = word_stream(CHUNK + 500, 200), so.Predictor(), bulk._translated

    def interrupt_midway(*arguments):
        os.kill(os.getpid(), signal.SIGINT)
        return translated(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(bulk, "_translated", interrupt_midway)
        with pytest.raises(KeyboardInterrupt):
            model.learn_sequence(words)
    assert model.n_learnt == CHUNK
    resumed = model.learn_sequence(words[CHUNK:])
    assert np.array_equal(resumed, so.Predictor().learn_sequence(words)[CHUNK:])
