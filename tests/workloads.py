"""Varied work for each use of `compile_kernels`, on other data and settings than its own.

`python -m tests.workloads USE` prints which kernels the call made ready, and which were still
loaded or compiled after it.
"""

import json
import pickle
import sys
from datetime import datetime, timedelta
from fractions import Fraction
from functools import partial
from pathlib import Path

import numpy as np

import streamoom as so
from streamoom._native.cache import KernelCache
from tests.streams import markov_chain, visits, word_stream


def frozen(values, kind):
    """A read-only array with gaps in it, which numba would take for another type."""
    array = np.repeat(np.array(values, kind), 2)[::2]
    array.flags.writeable = False
    return array


def symbols(make, **x):
    import pyarrow as pa

    x["user"] = 1
    model = make(key="user", end=-1, max_memory_mb=3)
    model.learn_sequence(frozen(noisy_cycle(), np.uint8), keys=np.zeros(8000, int))
    model.evaluate_sequence(events := visits(300, 600, True), keys=[7] * len(events))
    for symbol in 3, "new", 4:
        model.learn_one(x, symbol), model.observe_one(x, symbol), model.skip_one(x)
    model.predict_one(x), model.predict_proba_one(x), model.top_k(x, np.int8(3), exclude=[3])
    model.codelength_one(x, 3), model.novelty_proba_one(x), model.debug_one(x)
    model.sample(x, 5), model.forecast_proba(x, 2), model.reach_proba_one(x, 4)
    model.likeliest_path(x), model.score_sequence([3, 4])
    frame = pa.table({name: [value] * 3 for name, value in {**x, "event": 3}.items()})
    model.learn_frame(frame, "event", guesses=True), model.score_frame(frame, "event")
    model.learn_sequence(word_stream(30_000), keys=np.arange(30_000) // 9)
    model.learn_sequence(map(str, range(12_000)), keys=[1] * 12_000)
    assert {"keys", "symbols"} <= set(model.forgotten)
    pickle.loads(pickle.dumps(model)).learn_one(x, 3)
    for rate in None, 0.1:
        detector = so.SurpriseDetector(make(key="user"), false_alarm_rate=rate)
        for symbol in markov_chain(700, 4):
            detector.detect_one({**x, "event": symbol})
        assert pickle.loads(pickle.dumps(detector)).threshold > 0
        detector.expected_one(x)


def open_released(*names):
    for name in names:
        so.load(Path(__file__).parent / f"saved/1/{name}.model")


def noisy_cycle():
    """A stream with hidden state, which calls for re-estimation."""
    rng = np.random.default_rng(0)
    return (np.cumsum(rng.random(8000) < 0.1) + (rng.random(8000) < 0.2)) % 3


def predictor():
    open_released("Predictor")
    symbols(so.Predictor)
    so.Predictor(alphabet="ab").learn_sequence("abba" * 99)


def records():
    symbols(partial(so.Predictor, features=["size"]), size=2.5)
    model = so.Predictor(key="user", end=0, time="at", attributes=["desk"])
    detector, at = so.SurpriseDetector(model), datetime(2020, 1, 1)
    for t, symbol in enumerate(markov_chain(3000, 4)):
        at += timedelta(seconds=5000 if t % 500 == 0 else 1)
        detector.detect_one(x := {"user": t % 3, "at": at, "desk": t % 5, "event": symbol})
    model.learn_one(x, 1), model.debug_one(x), model.reach_proba_one(x, 2)
    detector.overdue(at), pickle.loads(pickle.dumps(detector))
    for span in model.wait_dist_one(x, now=at), model.remaining_dist_one(x):
        span.cdf(3), span.cdf(np.float32(3)), span.quantile(Fraction(1, 2)), span.sample()


def contexts():
    open_released("SuffixTreePredictor")
    symbols(so.SuffixTreePredictor)


def markov():
    open_released("MarkovPredictor", "SurpriseDetector")
    symbols(partial(so.MarkovPredictor, 1, "kt"))
    model, detector = so.MarkovPredictor(3), so.SessionDetector()
    model.learn_sequence(word_stream(500))
    model.merge(pickle.loads(pickle.dumps(model)))
    for start in range(300):
        detector.learn_one(x := {"events": markov_chain(5, 3, start)})
    pickle.loads(pickle.dumps(detector)).explain_one(x)


def oom():
    open_released("OOMPredictor", "OOM")
    symbols(so.OOMPredictor)
    so.OOMPredictor(features=["push"]).learn_one({"push": 1}, "on")
    stream = frozen(noisy_cycle()[:2000], np.int32)
    for method in "auto", "basic", "poor_man", "suffix_tree", "clg":
        so.fit_oom(word_stream(1000), 2, method, iterations=2)
        so.fit_oom(stream, 2, method, inputs=stream[::-1] % 2, missing=2, iterations=2)
    model = so.fit_oom(stream, 3, "clg", rate=1, prior=1, iterations=2)
    model.score_sequence(stream), model.predict_proba([0]), model.state_after([0, 1])
    model.reverse().sample(5), model.probability([1, 1])


def numbers():
    open_released("SNLSForecaster", "SNLSRegressor", "forecaster-demand")
    rng = np.random.default_rng(1)
    values = frozen(rng.poisson(9 + np.arange(600) % 12), np.float64)
    so.order_scores(values, 3), so.select_order(values.astype(int), 2, "bic", intercept=False)
    for season in None, 1, [3, 12]:
        model = so.SNLSForecaster(4, season, max_features=2)
        model.learn_sequence(values), model.skip_one(), model.codelength_one(3)
        for t in range(5):
            model.learn_one(t, {t: 1})
        model = pickle.loads(pickle.dumps(model))
        model.forecast(30, point="mean")
        guess = model.forecast_dist(3)[-1]
        guess.interval(), guess(3), guess.cdf(np.float32(2)), guess.mode
    regressor = so.SNLSRegressor(False, 2, forgetting=1, max_features=2)
    for t in range(9):
        regressor.learn_one({t % 4: t}, t), regressor.predict_dist_one({1: 1})
    assert pickle.loads(pickle.dumps(regressor)).weights
    detector = so.SurpriseDetector(so.SNLSForecaster(), key="host")
    for value in values:
        detector.detect_one({"host": 1, "event": int(value)})
    assert pickle.loads(pickle.dumps(detector)).threshold > 0


def logs():
    templates = so.LogTemplates()
    for line in "2020-01-01 10:00:00 café 0x1f", "", "  at main(App.java:3)":
        templates.learn_one({"line": line}), templates.transform_one({"line": line})


def counts():
    open_released("SNMLClassifier", "SuffixTree")
    words = frozen(word_stream(9000), np.int32)
    so.nml_codelength(words[:9]), [so.regret(words, rule) for rule in ("kt", "nml")]
    tree = so.SuffixTree()
    tree.extend(words), tree.append(1), tree.continuations([1]), tree.find_all([1, 1])
    pickle.loads(pickle.dumps(tree)).count([1])
    classifier = so.SNMLClassifier("kt", max_memory_mb=1)
    for t, word in enumerate(words.tolist()):
        classifier.learn_one(x := {"t": t, "odd": t % 2, "size": t / 3}, word)
    pickle.loads(pickle.dumps(classifier)).predict_proba_one(x), classifier.predict_one(x)


def name_of(function):
    return f"{function.__module__}.{function.__name__}"


def main(use):
    wanted, load = [], KernelCache.load_overload

    def note(cache, *arguments):  # numba asks the cache before it compiles anything
        wanted.append(name_of(cache._py_func))
        return load(cache, *arguments)

    KernelCache.load_overload = note
    so.compile_kernels(use)
    n_ready = len(wanted)
    globals()[use]()
    print(json.dumps({"ready": wanted[:n_ready], "late": wanted[n_ready:]}))


if __name__ == "__main__":
    main(sys.argv[1])
