import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from river import anomaly

import streamoom as so
from streamoom.anomaly.threshold import Threshold

CYCLE = list("abcdefg") * 300
MODELS = [so.Predictor, so.MarkovPredictor, so.SuffixTreePredictor]


def alarms(detector, events):
    found = []
    for t, event in enumerate(events):
        x = event if isinstance(event, dict) else {"event": event}
        found += [t] * detector.classify(detector.score_one(x))
        detector.learn_one(x)
    return found


def chain(n):
    rng = np.random.default_rng(0)
    hmm = rng.dirichlet([0.3] * 4, 4), rng.dirichlet([0.5] * 8, 4), [1, 0, 0, 0]
    return so.OOM.from_hmm(*hmm).sample(n, seed=0)


def noise(n):
    return np.random.default_rng(0).normal(size=n)


@given(st.lists(st.integers(0, 50), min_size=100, max_size=300), st.sampled_from([0.25, 0.1, 0.03]))
def test_the_threshold_is_a_rank_in_the_window(scores, rate):
    threshold, block = Threshold(rate), math.ceil(4 / rate)
    for t, score in enumerate(scores):
        threshold.update(score, alarm=False)
        window = sorted(scores[max(t // block - 4, 0) * block : t + 1], reverse=True)
        assert threshold.value == [math.inf, *window][int(rate * (len(window) + 1) + 0.5)]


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
def test_an_insertion_a_substitution_or_an_omission_is_one_alarm(model, instead):
    events = [*CYCLE[:1500], *instead, *CYCLE[1501:]]
    assert alarms(so.SurpriseDetector(model()), events) == [1500]


def test_an_alarm_hides_no_anomaly_of_another_key():
    events = [{"case": case, "event": symbol} for symbol in CYCLE for case in (0, 1)]
    events[3000]["event"] = events[3001]["event"] = "a"
    assert alarms(so.SurpriseDetector(so.Predictor(key="case")), events) == [3000, 3001]


@pytest.mark.parametrize("model", MODELS)
def test_alarms_stop_after_a_lasting_change(model):
    found = alarms(so.SurpriseDetector(model()), CYCLE + CYCLE[::-1])
    assert found[0] == len(CYCLE)
    assert len(found) <= 5
    assert found[-1] < len(CYCLE) + 100


@pytest.mark.parametrize("length", [1, 1000])
def test_a_spike_or_a_step_in_numbers_starts_no_run(length):
    values = noise(2000)
    values[1000 : 1000 + length] += 30
    found = alarms(so.SurpriseDetector(so.SNLSForecaster()), values)
    assert 1000 in found
    assert sum(1000 < t < 1030 for t in found) <= 2
    assert sum(t > 1030 for t in found) <= 20


def test_the_unit_of_numbers_changes_no_alarm():
    small, large = (
        alarms(so.SurpriseDetector(so.SNLSForecaster()), unit * noise(1500))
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


@pytest.mark.parametrize("model", [so.Predictor, so.SNLSForecaster])
@pytest.mark.parametrize("x", [{}, {"event": None}, {"event": math.nan}, {"event": []}])
def test_bad_input_changes_nothing(model, x):
    detector = so.SurpriseDetector(model(), warm_up=0)
    alarms(detector, [1.0, 2.0])
    before = pickle.dumps(detector)
    with pytest.raises((ValueError, TypeError)):
        detector.learn_one(x)
    assert pickle.dumps(detector) == before


@pytest.mark.parametrize(
    "parameters", [{"model": so.Predictor}, {"on": None}, {"false_alarm_rate": 0}, {"warm_up": -1}]
)
def test_a_senseless_parameter_is_named(parameters):
    with pytest.raises((ValueError, TypeError), match=next(iter(parameters))):
        so.SurpriseDetector(**{"model": so.Predictor(), **parameters})
