import math
import pickle
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

import streamoom as so
from streamoom._storage import archive
from tests.alarms import reasons
from tests.interrupts import interrupted_copies

HOUR, DAY = 3_600, 86_400


def timed(key=None, **parameters):
    return so.SurpriseDetector(so.Predictor(key=key, time="time"), **parameters)


def beats(times, host="a"):
    return [{"host": host, "time": float(time), "event": "beat"} for time in times]


def fleet(times_by_host):
    events = (x for host, times in times_by_host.items() for x in beats(times, host))
    return sorted(events, key=lambda x: x["time"])


def waits_of(kind, n, seed=0):
    rng = np.random.default_rng(seed)
    return {
        "poisson": lambda: rng.exponential(10, n),
        "periodic": lambda: np.full(n, 10.0),
        "jitter": lambda: rng.normal(10, 0.5, n),
        "ties": lambda: np.diff(np.floor(rng.exponential(2, n + 1).cumsum())),
        "mostly ties": lambda: np.diff(np.floor(rng.exponential(0.02, n + 1).cumsum())),
        "bursty": lambda: rng.exponential(np.where(rng.random(n) < 0.02, 300, 0.1)),
        "two paces": lambda: rng.exponential(np.where((rng.random(n) < 0.02).cumsum() % 2, 30, 1)),
        "pareto": lambda: 1 + rng.pareto(1.2, n),
    }[kind]()


def office_times(n_days, mean_wait):
    """From nine to five on five days of seven."""
    times = np.random.default_rng(0).uniform(0, n_days * DAY, int(n_days * DAY / mean_wait))
    return np.sort(times[(abs(times % DAY - 13 * HOUR) < 4 * HOUR) & (times // DAY % 7 < 5)])


@pytest.mark.parametrize("kind", ["poisson", "periodic", "jitter", "ties", "mostly ties"])
def test_a_steady_stream_raises_no_alarm(kind):
    assert reasons(timed(), beats(waits_of(kind, 20_000).cumsum())) == {}


@pytest.mark.parametrize("kind", ["bursty", "two paces", "pareto"])
def test_a_wild_stream_keeps_to_the_guarantee(kind):
    found = reasons(timed(), beats(waits_of(kind, 30_000).cumsum()))
    assert len(found) <= 4
    assert list(found.values()).count("burst") <= 2


@pytest.mark.parametrize("kind", ["poisson", "periodic", "jitter", "ties"])
@pytest.mark.parametrize("fault", ["silence", "burst"])
def test_each_of_two_equal_faults_is_one_alarm(kind, fault):
    waits = waits_of(kind, 7_000)
    for t in (3_000, 6_000):
        if fault == "silence":
            waits[t] = 600
        else:
            waits[t : t + 100] /= 100
    found = reasons(timed(), beats(waits.cumsum()))
    assert [(t // 100, reason) for t, reason in found.items()] == [(30, fault), (60, fault)]


def test_a_key_that_returns_from_a_long_burst_to_its_pace_is_not_overdue():
    detector, waits = timed(), waits_of("periodic", 3_300)
    waits[3_000:] = 0.1
    reasons(detector, beats(waits.cumsum()))
    assert [detector.overdue(waits.sum() + later) for later in (10, 100)] == [[], [None]]


@pytest.mark.parametrize(("n_lost", "found"), [(1, {}), (2, {900: "silence"})])
def test_one_lost_heartbeat_is_no_alarm_and_two_are(n_lost, found):
    times = np.delete(waits_of("jitter", 1_000).cumsum(), range(900, 900 + n_lost))
    assert reasons(timed(), beats(times)) == found


@pytest.mark.parametrize(("last_length", "found"), [(30, []), (90, []), (300, [31])])
def test_bursts_that_keep_coming_are_usual_after_two_unless_far_longer(last_length, found):
    waits = waits_of("jitter", 3_400)
    waits[1_000:3_000][np.arange(2_000) % 400 < 30] = waits[3_000:][:last_length] = 0.1
    assert [t // 100 for t in reasons(timed(), beats(waits.cumsum()))] == [10, 14, *found]


def test_a_silence_and_the_backlog_after_it_are_one_incident():
    waits = waits_of("jitter", 2_000)
    waits[1_000], waits[1_001:1_060] = 600, 0.01
    assert reasons(timed(), beats(waits.cumsum())) == {1_000: "silence"}


def test_a_storm_that_is_also_a_burst_is_one_incident():
    waits, symbols = waits_of("poisson", 4_000), np.random.default_rng(1).integers(9, size=4_000)
    waits[3_000:3_200], symbols[3_000:3_200] = 0.01, 0
    events = [{"time": t, "event": s} for t, s in zip(waits.cumsum(), symbols, strict=True)]
    assert [t // 100 for t in reasons(timed(), events)] == [30]


@pytest.mark.parametrize(("factor", "reason"), [(10, "silence"), (0.1, "burst")])
def test_a_lasting_change_of_pace_is_one_alarm(factor, reason):
    waits = waits_of("jitter", 6_000)
    waits[2_000:] *= factor
    assert list(reasons(timed(), beats(waits.cumsum())).values()) == [reason]


@pytest.mark.parametrize("n_hosts", [1, 5])
def test_nights_and_weekends_become_usual_and_hide_no_silence_by_day(n_hosts):
    times, noon = office_times(38, 40), 36 * DAY + 12 * HOUR
    times = times[(times < noon) | (times > noon + 2 * HOUR)]
    events = fleet({host: times[host::n_hosts] for host in range(n_hosts)})
    found = [events[t]["time"] for t in reasons(timed("host"), events)]
    assert len(found) <= 7
    assert [time // HOUR for time in found if time > 22 * DAY] == [noon // HOUR + 2]


def test_a_slow_key_becomes_usual_and_hides_no_silence_of_another():
    times = {host: np.arange(0, 60_000, 10) for host in "abcd"} | {"slow": range(5, 60_000, 3_000)}
    detector, events = timed("host"), fleet(times)
    assert [events[t]["host"] for t in reasons(detector, events)] in (["slow"], [])
    assert detector.overdue(60_100) == list("abcd")
    assert "slow" in detector.overdue(70_000)


def test_a_pause_of_the_whole_stream_is_one_alarm_each_time():
    times = np.arange(0, 9_000, 10)
    times += 600 * (times // 3_000)
    events = fleet({host: times + host / 10 for host in range(30)})
    assert reasons(timed("host"), events) == {9_000: "silence", 18_000: "silence"}


@pytest.mark.parametrize("rate", [None, 0.01])
def test_overdue_lists_silent_keys_the_longest_first_and_changes_nothing(rate):
    detector = timed("host", false_alarm_rate=rate)
    ends = {"a": 3_000, "b": 2_800, "c": 2_700, "d": 3_000}
    found = reasons(detector, fleet({host: range(0, end, 10) for host, end in ends.items()}))
    before = pickle.dumps(detector)
    assert (found, detector.overdue(3_000), detector.overdue(0)) == ({}, ["c", "b"], [])
    score = detector.score_one(*beats([3_000], "c"))
    assert score.reason == (None if rate else "silence")
    assert pickle.dumps(detector) == before
    detector.learn_one(*beats([3_000], "c"))
    detector.model.end_sequence({"host": "b"})
    assert detector.overdue(3_001) == []


def test_a_key_is_overdue_just_when_its_event_would_end_a_silence():
    detector, times = timed("host"), {h: waits_of("poisson", 400, h).cumsum() for h in range(8)}
    reasons(detector, fleet(times))
    last = {host: each[-1] for host, each in times.items()}
    counts = set()
    for now in max(last.values()) + np.arange(0, 400, 20):
        silent = [h for h in last if detector.score_one(*beats([now], h)).reason == "silence"]
        assert detector.overdue(now) == sorted(silent, key=last.get)
        counts.add(len(silent))
    assert len(counts) > 2


def test_a_silence_costs_a_bit_for_each_doubling_beyond_the_models_five_bits():
    detector, times = timed(), waits_of("poisson", 2_000).cumsum()
    reasons(detector, beats(times))
    tail = detector.model.wait_dist_one({}).quantile(31 / 32)
    score = detector.score_one(*beats([times[-1] + 16 * tail]))
    assert score - detector.model.codelength_one({}, "beat") == pytest.approx(9, abs=0.001)


def test_a_trained_model_with_no_key_is_live_at_once_and_a_cold_one_is_not():
    detector, start = timed(), datetime(2024, 1, 1, tzinfo=UTC)
    assert detector.overdue(start) == []
    for minute in range(200):
        detector.model.learn_one({"time": start + timedelta(minutes=minute)}, "beat")
        assert minute > 50 or detector.overdue(start + timedelta(days=9)) == []
    assert detector.overdue(start + timedelta(minutes=201)) == []
    assert detector.overdue(start + timedelta(hours=5)) == [None]
    with pytest.raises(ValueError, match="now has no time zone"):
        detector.overdue(datetime(2024, 1, 2))


def test_events_out_of_order_are_no_burst():
    assert reasons(timed(), beats([*range(0, 9_000, 10), *range(500, 1_500, 10)])) == {}


@pytest.mark.parametrize("model", [so.Predictor, so.MarkovPredictor, so.SNLSForecaster])
def test_overdue_needs_a_time(model):
    with pytest.raises(ValueError, match="time="):
        so.SurpriseDetector(model()).overdue(0)


def test_the_model_gets_all_its_fields():
    fields = {"key": "host", "time": "time", "features": ["action"], "attributes": ["load"]}
    detector, twin = so.SurpriseDetector(so.Predictor(**fields)), so.Predictor(**fields)
    for t, action in enumerate(np.random.default_rng(0).integers(3, size=600).tolist()):
        x = {"host": t % 2, "time": t, "action": action, "load": t % 7, "event": "abc"[action]}
        score, bits = detector.detect_one(x), twin.codelength_one(x, x["event"])
        twin.learn_one(x, x["event"])
    assert score == bits < 0.5
    for on in ("time", "action"):
        with pytest.raises(ValueError, match=f"on='{on}'"):
            so.SurpriseDetector(twin, on)


@pytest.mark.parametrize("bad", [{"time": None}, {"time": math.nan}, {"time": "9"}, {"load": []}])
def test_a_bad_field_changes_nothing(bad):
    detector = so.SurpriseDetector(so.Predictor(time="time", attributes="load"))
    reasons(detector, beats(range(100)))
    before = pickle.dumps(detector)
    with pytest.raises((ValueError, TypeError), match=next(iter(bad))):
        detector.learn_one({"time": 500, "event": "beat"} | bad)
    assert pickle.dumps(detector) == before


def test_a_detector_that_is_saved_in_a_burst_goes_on_exactly():
    waits = waits_of("jitter", 1_500)
    waits[[560, 600, 640, 850]], waits[700:760], waits[1_200] = 300, 0.01, 2_000
    detector, events = timed("host"), fleet({"a": waits.cumsum(), "b": range(0, 18_000, 10)})
    cut = events.index(*beats([waits.cumsum()[703]]))
    reasons(detector, events[:cut])
    loaded = archive.loads(archive.dumps(detector))
    scores = [[(s, s.reason) for s in map(d.detect_one, events[cut:])] for d in (detector, loaded)]
    assert scores[0] == scores[1]
    assert [reason for _, reason in scores[0] if reason] == ["burst", "silence"]


def test_a_detector_that_was_interrupted_in_a_silence_loads_and_goes_on():
    detector = so.SurpriseDetector(so.Predictor(key="host", time="time", max_memory_mb=4))
    reasons(detector, beats(range(200)))
    modules, later = ("streamoom.anomaly", "streamoom._core.lru"), beats([901, 902, 2_000])
    for twin in interrupted_copies(detector, lambda d: d.learn_one(*beats([900])), modules):
        loaded = archive.loads(archive.dumps(twin))
        assert list(map(loaded.detect_one, later)) == list(map(twin.detect_one, later))
