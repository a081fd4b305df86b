import copy
import os
import pickle
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from pathlib import Path

import numpy as np
import pytest

import streamoom as so
from streamoom._core.interrupts import deferred_interrupts
from streamoom._core.symbols import CHUNK
from streamoom.predictors import bulk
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


@pytest.mark.parametrize("method", ["learn_one", "learn_sequence"])
@pytest.mark.parametrize("learnt", [10, 1_000])
def test_an_exception_at_any_line_leaves_a_sound_model(method, learnt):
    full = so.SuffixTreePredictor(key="case", max_memory_mb=1)
    full.learn_sequence(range(learnt), range(learnt))
    arguments = ({"case": "new"}, "new") if method == "learn_one" else ("ab", "xy")

    def interrupt(frame, event, argument):
        if Path(frame.f_code.co_filename).stem in ("engine", "alphabet", "keys", "bulk"):
            if event == "line" and next(lines) == stop:
                raise KeyboardInterrupt
            return interrupt

    for stop in count():
        model, lines = copy.deepcopy(full), count()
        sys.settrace(interrupt)
        with suppress(KeyboardInterrupt):
            getattr(model, method)(*arguments)
        sys.settrace(None)
        if next(lines) <= stop:
            break
        for each in (model, pickle.loads(pickle.dumps(model))):
            each.learn_sequence(["new", "a", 3], ["new", "x", 3])
            assert sum(each.predict_proba_one({"case": 3}).values()) == pytest.approx(1)
    assert stop > 30


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGALRM])
def test_other_signals_wait_too(number):
    events = []
    previous = signal.signal(number, lambda *_: events.append("handled"))
    with deferred_interrupts():
        signal.raise_signal(number)
        events.append("finished")
    signal.signal(number, previous)
    assert events == ["finished", "handled"]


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
