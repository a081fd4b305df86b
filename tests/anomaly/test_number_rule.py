import math

import numpy as np
import pandas as pd
import pytest

import streamoom as so
from streamoom._storage import archive
from tests.alarms import reasons


def daily(n, seed=0):
    return 10 * np.sin(np.arange(n) * np.pi / 24) + np.random.default_rng(seed).normal(size=n)


def watch(values, **options):
    return reasons(so.SurpriseDetector(so.SNLSForecaster(), **options), values)


@pytest.mark.parametrize("shape", [np.asarray, np.cumsum, lambda noise: daily(len(noise))])
def test_a_healthy_series_is_quiet(shape):
    assert len(watch(shape(np.random.default_rng(0).normal(size=20_000)).tolist())) <= 12


def test_young_noise_is_quiet():
    series = np.random.default_rng(0).normal(10, 1, (12, 1_000))
    assert sum(len(watch(values.tolist())) for values in series) <= 2


def test_a_gross_fault_is_no_echo_of_a_mild_one():
    values = np.random.default_rng(0).normal(size=1_100)
    values[[1_000, 1_010, 1_020]] = 7, 7, 60
    assert list(watch(values.tolist())) == [1_000, 1_020]


def spike(values):
    values[0] += 14


def step(values):
    values += 30


def noisy(values):
    values += np.random.default_rng(1).normal(0, 4, len(values))


def creep(values):
    values += 25 * np.sin(np.linspace(0, np.pi, len(values)))


@pytest.mark.parametrize("fault", [spike, step, noisy, creep])
def test_a_fault_is_caught_each_of_two_times_with_few_alarms(fault):
    values, starts = daily(6_000), (2_400, 4_800)
    for start in starts:
        fault(values[start : start + 200])
    found = watch(values.tolist())
    for start in starts:
        within = [t for t in found if start <= t < start + 300]
        assert 1 <= len(within) <= (1 if fault is spike else 2)  # a return may be one
        assert within[0] - start <= (100 if fault in (noisy, creep) else 0)


def test_a_gross_fault_needs_little_warm_up_and_a_trained_model_none():
    values = daily(2_000).tolist()
    assert list(watch([*values[:50], 100.0])) == [50]
    model = so.SNLSForecaster()
    model.learn_sequence(values[:-5])
    assert reasons(so.SurpriseDetector(model), [*values[-5:], 40.0]) == {5: "unlikely"}


def test_a_huge_reading_hides_no_later_spike():
    values = daily(3_000)
    values[500], values[2_500] = 1e12, 30
    assert {500, 2_500} <= set(watch(values.tolist()))


@pytest.mark.parametrize("missing", [None, math.nan, pd.NA])
def test_a_missing_reading_scores_nothing_and_keeps_the_season(missing):
    values, model = daily(1_500).tolist(), so.SNLSForecaster(season=48)
    values[0], values[1_000:1_020] = missing, [missing] * 20
    detector = so.SurpriseDetector(model)
    assert [t for t in reasons(detector, values) if 1_000 <= t < 1_200] == []
    assert (detector.score_one({"event": missing}), detector.n_learnt) == (0, 1_479)


@pytest.mark.parametrize("rate", [None, 0.01])
def test_each_host_has_its_own_model_and_all_are_saved_together(rate):
    rng, model = np.random.default_rng(0), so.SNLSForecaster()
    events = [{"host": t % 3, "event": rng.normal(20 * (t % 3))} for t in range(2_000)]
    events[1_800]["event"] = 40.0  # usual for another host
    detector = so.SurpriseDetector(model, false_alarm_rate=rate, key="host")
    reasons(detector, events[:1_500])
    loaded = archive.loads(archive.dumps(detector))
    found = reasons(detector, events[1_500:])
    assert 300 in found
    assert len(found) <= (10 if rate else 2)
    assert reasons(loaded, events[1_500:]) == found
    assert (model.n_learnt, loaded.n_learnt) == (0, 2_000)
    assert loaded.expected_one({"host": 2}) == pytest.approx(40, abs=1)
    assert [loaded.is_warm({"host": host}) for host in (0, "new")] == [True, False]


def test_hosts_keep_to_the_memory_bound():
    detector = so.SurpriseDetector(so.SNLSForecaster(), key="host", max_memory_mb=1)
    alone = detector.nbytes
    for host in range(1, 200):
        detector.learn_one({"host": host, "event": 1.0})
        detector.learn_one({"host": 0, "event": 2.0})
        assert detector.nbytes <= 2**20 + alone
    assert detector.n_dropped_keys > 0
    assert detector.is_warm({"host": 0})
