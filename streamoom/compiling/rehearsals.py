"""For each use, a short job for spare models that reaches every kernel which the use can need.

Kernels are compiled for the types that they are called with, and a real call is the one sure way
to get those. `tests/test_compiling.py` fails if a kernel is left out.
"""

import copy
from functools import cached_property
from typing import Any

import numpy as np

import streamoom as so
from streamoom.anomaly import stretches
from streamoom.context import table
from streamoom.predictors.records.situations import short_hash

_SMALL_MB = 1
_HABIT = "abcabd" * 200


def predictor() -> None:
    _symbols(so.Predictor(max_memory_mb=_SMALL_MB))
    _estimates()


def records() -> None:
    _symbols(so.Predictor(attributes=["desk"], max_memory_mb=2 * _SMALL_MB))
    _estimates()
    model = so.Predictor(key="key", end="end", time="time")
    for t, symbol in enumerate(_HABIT):
        model.learn_one(x := {"key": 0, "time": t}, "end" if t % 10 == 4 else symbol)
    model.wait_dist_one(x).cdf(model.remaining_dist_one(x).quantile(0.5))
    model.reach_proba_one(x, "a")
    short_hash(0)  # for `debug_one`, once a field has had an effect

    detector = so.SurpriseDetector(so.Predictor(time="time"), warm_up=0)
    for t, symbol in enumerate(_HABIT):
        detector.detect_one({"time": t + t // 200 * 1000, "event": symbol})
    detector.overdue(1e6)
    stretches.detect(detector, "ab", None, np.array([1e6, 1e6]))


def contexts() -> None:
    _symbols(so.SuffixTreePredictor(max_memory_mb=_SMALL_MB))


def markov() -> None:
    _symbols(so.MarkovPredictor(max_memory_mb=_SMALL_MB))
    model = so.MarkovPredictor()
    model.learn_sequence(_HABIT)
    model.merge(copy.deepcopy(model))
    detector = so.SessionDetector()
    for _ in range(3):
        detector.learn_one({"events": list("abc")})
    copy.deepcopy(detector)


def oom() -> None:
    _symbols(so.OOMPredictor(max_memory_mb=_SMALL_MB))
    model = _estimates()
    model.predict_proba(model.sample(2))


def numbers() -> None:
    values = np.arange(200.0) % 7 + np.random.default_rng(0).normal(0, 0.1, 200)
    so.select_order(values, 2)
    forecaster = so.SNLSForecaster(max_features=1)
    forecaster.learn_sequence(values)
    regressor = so.SNLSRegressor(max_features=1)
    for name in "abc":
        forecaster.learn_one(1.0, {name: 1.0})
        regressor.learn_one({name: 1.0}, 1.0)
    forecaster.forecast_dist(2)[0].log_pdf(0.0)
    _ = regressor.weights
    _alarms(so.SNLSForecaster(), 1.0)


def logs() -> None:
    so.LogTemplates().learn_one({"line": "job 1 done"})


def counts() -> None:
    so.regret(np.arange(5000) % 3)
    so.nml_codelength([2, 1, 1])
    tree = so.SuffixTree()
    tree.extend(_HABIT)
    tree.append("a")
    tree.find_all("ab")
    classifier = so.SNMLClassifier(max_memory_mb=_SMALL_MB)
    for n in range(5000):
        classifier.learn_one({"value": n}, n)
    copy.deepcopy(classifier)


def _symbols(model: Any) -> None:
    """A predictor's own entry points, and what it needs to grow, to forget and to be loaded."""
    kernels = model._engine.kernels
    for name, member in vars(type(kernels)).items():
        if isinstance(member, cached_property):
            getattr(kernels, name)
    _alarms(model.clone(), "a")
    # Many contexts fill the tables, and many symbols then take memory from them.
    model.learn_sequence(np.random.default_rng(0).integers(60, size=20_000))
    model.learn_sequence(np.arange(5000))
    copy.deepcopy(model)
    _shrink_tables(model._engine.pinned.arrays)


def _shrink_tables(arrays: Any) -> None:
    """Each part's rows have a type of their own, and not every part has had to give some up."""
    if isinstance(arrays, table.Table):
        table._drop_rows(arrays, int(arrays.head[0].n_rows), False)
    elif isinstance(arrays, tuple):
        for member in arrays:
            _shrink_tables(member)


def _alarms(model: Any, event: Any) -> None:
    for rate in None, 0.01:
        detector = so.SurpriseDetector(model, false_alarm_rate=rate, warm_up=0)
        for _ in range(5):
            detector.detect_one({"event": event})
        _ = copy.deepcopy(detector).threshold


def _estimates() -> "so.OOM":
    """What a live re-estimation can need: every learner, and symbols grouped into classes."""
    so.fit_oom(np.random.default_rng(0).integers(500, size=2000), 2, "clg", iterations=2)
    so.fit_oom(_HABIT, 2, "poor_man")
    model = so.fit_oom(_HABIT, 2, "suffix_tree")
    model.score_sequence(_HABIT)
    return model
