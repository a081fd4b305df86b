import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from river import anomaly

import streamoom as so
from streamoom._storage import archive
from streamoom.anomaly.quantiles import ADD_TO_ALL, new_windows
from tests.alarms import alarms
from tests.interrupts import interrupted_copies

CYCLE = list("abcdefg") * 300
MODELS = [so.Predictor, so.MarkovPredictor, so.SuffixTreePredictor]
each_rule = pytest.mark.parametrize("rate", [None, 0.01])


def chain(n):
    rng = np.random.default_rng(0)
    hmm = rng.dirichlet([0.3] * 4, 4), rng.dirichlet([0.5] * 8, 4), [1, 0, 0, 0]
    return so.OOM.from_hmm(*hmm).sample(n, seed=0)


def noise(n):
    return np.random.default_rng(0).normal(size=n)


@given(st.lists(st.integers(0, 50), min_size=100, max_size=300), st.sampled_from([0.25, 0.1, 0.03]))
def test_a_quantile_is_a_rank_in_the_window(scores, rate):
    windows, block = new_windows(rate), math.ceil(4 / rate)
    for t, score in enumerate(scores):
        ADD_TO_ALL.call(windows, float(score))
        window = sorted(scores[max(t // block - 4, 0) * block : t + 1], reverse=True)
        assert windows[0].quantile == window[max(int(rate * (len(window) + 1) + 0.5), 1) - 1]


@pytest.mark.parametrize("rate", [0.1, 0.01, 0.002])
@pytest.mark.parametrize(("model", "stream"), [(so.Predictor, chain), (so.SNLSForecaster, noise)])
def test_false_alarms_come_at_the_chosen_rate(model, stream, rate):
    n = max(int(40 / rate), 3000)
    found = alarms(so.SurpriseDetector(model(), false_alarm_rate=rate), stream(n))
    assert rate / 2 <= len(found) / n <= 2 * rate


def test_rare_symbols_whose_bits_creep_up_keep_to_the_rate():
    events = np.minimum(np.random.default_rng(0).zipf(1.5, 20_000), 300)
    assert len(alarms(so.SurpriseDetector(so.Predictor(), false_alarm_rate=0.001), events)) <= 40


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("instead", [["x", CYCLE[1500]], ["a"], []])
@each_rule
def test_an_insertion_a_substitution_or_an_omission_is_one_alarm(model, instead, rate):
    events = [*CYCLE[:1500], *instead, *CYCLE[1501:]]
    assert alarms(so.SurpriseDetector(model(), false_alarm_rate=rate), events) == [1500]


@each_rule
def test_an_echo_hides_no_new_symbol(rate):
    events = CYCLE.copy()
    events[1500], events[1506] = "a", "x"
    assert alarms(so.SurpriseDetector(so.Predictor(), "event", rate), events) == [1500, 1506]


@each_rule
def test_an_alarm_hides_no_anomaly_of_another_key(rate):
    events = [{"case": case, "event": symbol} for symbol in CYCLE for case in (0, 1)]
    events[3000]["event"], events[3001]["event"] = "a", "e"
    assert alarms(so.SurpriseDetector(so.Predictor(key="case"), "event", rate), events) == [
        3000,
        3001,
    ]


@pytest.mark.parametrize("model", MODELS)
@each_rule
def test_alarms_stop_after_a_lasting_change(model, rate):
    found = alarms(so.SurpriseDetector(model(), false_alarm_rate=rate), CYCLE + CYCLE[::-1])
    assert found[0] == len(CYCLE)
    assert len(found) <= (5 if rate else 1)
    assert found[-1] < len(CYCLE) + 100


@pytest.mark.parametrize("length", [1, 1000])
def test_a_spike_or_a_step_in_numbers_starts_no_run(length):
    values = noise(2000)
    values[1000 : 1000 + length] += 30
    found = alarms(so.SurpriseDetector(so.SNLSForecaster(), false_alarm_rate=0.01), values)
    assert 1000 in found
    assert sum(1000 < t < 1030 for t in found) <= 2
    assert sum(t > 1030 for t in found) <= 20


@each_rule
def test_the_unit_of_numbers_changes_no_alarm(rate):
    values = noise(1500) + 12 * (np.arange(1500) % 600 == 599)
    small, large = (
        alarms(so.SurpriseDetector(so.SNLSForecaster(), "event", rate), unit * values)
        for unit in (2.0**-20, 2.0**30)
    )
    assert small == large != []


def test_a_warm_score_is_the_codelength_and_changes_nothing():
    detector = so.SurpriseDetector(so.Predictor())
    alarms(detector, [*CYCLE[:701], "x"])
    before = pickle.dumps(detector)
    for event in "abx?":
        assert detector.score_one({"event": event}) == detector.model.codelength_one({}, event)
    assert detector.expected_one({}) == detector.model.predict_one({})
    assert pickle.dumps(detector) == before


def test_learning_before_classifying_gives_the_same_alarm():
    detector = so.SurpriseDetector(so.Predictor())
    alarms(detector, CYCLE)
    score = detector.score_one({"event": "x"})
    detector.learn_one({"event": "x"})
    assert detector.classify(score)


def test_a_trained_model_needs_no_warm_up_and_a_wide_alphabet_a_long_one():
    model = so.Predictor()
    model.learn_sequence(CYCLE)
    assert so.SurpriseDetector(model).score_one({"event": "x"}) > 5
    detector = so.SurpriseDetector(so.Predictor())
    alarms(detector, list(range(100)) * 5)
    assert detector.score_one({"event": "x"}) < 1


@pytest.mark.parametrize("protect", [True, False])
@pytest.mark.parametrize(
    ("wrap", "level"), [(anomaly.ThresholdFilter, 2), (anomaly.QuantileFilter, 0.99)]
)
def test_a_cold_start_under_rivers_filters_raises_no_alarm(wrap, level, protect):
    guard = wrap(so.SurpriseDetector(so.Predictor()), level, protect)
    assert alarms(guard, [*CYCLE[:700], "x"]) == [700]


def test_an_unprotected_filter_recovers_from_a_lasting_change():
    guard = anomaly.ThresholdFilter(so.SurpriseDetector(so.Predictor()), 6, False)
    assert len(CYCLE) <= alarms(guard, CYCLE + CYCLE[::-1])[-1] < len(CYCLE) + 100


@pytest.mark.parametrize("value", [0.0, 1e90, -1e-300])
def test_scores_are_finite_after_a_constant_series(value):
    detector = so.SurpriseDetector(so.SNLSForecaster())
    assert alarms(detector, [5.0] * 300) == []
    assert detector.threshold < detector.score_one({"event": value}) < math.inf


@pytest.mark.parametrize(
    ("model", "x"),
    [
        *((so.Predictor, x) for x in ({}, {"event": None}, {"event": math.nan}, {"event": []})),
        *((so.SNLSForecaster, x) for x in ({}, {"event": "1"}, {"event": math.inf}, {"event": []})),
    ],
)
def test_bad_input_changes_nothing(model, x):
    detector = so.SurpriseDetector(model(), warm_up=0)
    alarms(detector, [1.0, 2.0])
    before = pickle.dumps(detector)
    with pytest.raises((ValueError, TypeError)):
        detector.learn_one(x)
    assert pickle.dumps(detector) == before


@pytest.mark.parametrize(
    "parameters",
    [{"model": so.Predictor}, {"on": None}, {"false_alarm_rate": 0}, {"warm_up": -1}, {"key": "a"}],
)
def test_a_senseless_parameter_is_named(parameters):
    with pytest.raises((ValueError, TypeError), match=next(iter(parameters))):
        so.SurpriseDetector(**{"model": so.Predictor(), **parameters})


@each_rule
@pytest.mark.parametrize("key", [None, "host"])
def test_a_detector_that_was_interrupted_loads_and_goes_on(rate, key):
    model = so.SNLSForecaster(1, 1) if key else so.MarkovPredictor(1, max_memory_mb=1)
    detector = so.SurpriseDetector(model, false_alarm_rate=rate, key=key)
    events = [{"host": 0, "event": float(t % 5)} for t in range(500)]
    alarms(detector, events)

    def faults(twin):
        twin.learn_one({"host": 0, "event": 99.0})
        if key:
            twin.learn_one({"host": 1, "event": 1.0})

    for twin in interrupted_copies(detector, faults, ("streamoom.anomaly", "streamoom._core.lru")):
        loaded = archive.loads(archive.dumps(twin))
        assert list(map(loaded.detect_one, events[:3])) == list(map(twin.detect_one, events[:3]))


@each_rule
@pytest.mark.parametrize("model", [so.Predictor, so.SNLSForecaster])
def test_detect_one_is_score_one_and_then_learn_one(model, rate):
    first, second = (so.SurpriseDetector(model(), false_alarm_rate=rate) for _ in range(2))
    reasons = set()
    for event in [*chain(900), 99, *[3] * 99, *chain(200), 99]:
        score, detected = first.score_one({"event": event}), second.detect_one({"event": event})
        first.learn_one({"event": event})
        assert (type(score), score, vars(score)) == (type(detected), detected, vars(detected))
        reasons.add(score.reason)
    assert len(reasons) > 1
