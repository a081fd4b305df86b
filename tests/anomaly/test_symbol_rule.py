import random

import numpy as np
import pytest

import streamoom as so
from streamoom.anomaly.scores import LEARN, RUN, STORM, UNLIKELY
from streamoom.anomaly.symbol_rule import SymbolRule
from tests.alarms import reasons


def walk(n, seed=0, odd=lambda t: None):
    """Twelve states, each with a usual, a rarer and a rare step. `odd(t)` may force a step."""
    rng, states = random.Random(seed), [0]
    for t in range(1, n):
        step = odd(t)
        step = rng.choices([1, 3, 6], [80, 18, 2])[0] if step is None else step
        states.append((states[-1] + step) % 12)
    return states


def watch(events, **options):
    return reasons(so.SurpriseDetector(so.Predictor(**options)), events)


@pytest.mark.parametrize(
    "events",
    [
        lambda: walk(30_000),
        lambda: random.Random(0).choices("ab", k=30_000),
        lambda: np.random.default_rng(0).zipf(1.3, 30_000).tolist(),
        lambda: np.minimum(np.random.default_rng(0).zipf(2, 30_000), 100).tolist(),
        lambda: [s for k in range(10_000) for s in ("view", f"item {k}", "back")],
    ],
    ids=["walk", "coin", "endless symbols", "rare symbols", "ids"],
)
def test_a_healthy_stream_is_quiet(events):
    assert len(watch(events())) <= 5


@pytest.mark.parametrize("tail", ["exponential", "pareto", "uniform"])
def test_whatever_the_distribution_of_bits_the_guarantee_holds(tail):
    rng, rule, n = np.random.default_rng(0), SymbolRule(), 200_000
    bits = {"exponential": rng.exponential(1 / np.log(2), n), "pareto": rng.pareto(1, n)}
    bits = bits.get(tail, rng.uniform(0, 30, n)).tolist()
    symbols = rng.integers(0, 300, n).tolist()
    verdicts = [rule.judge(None, symbols[t], bits[t], False, t, 300, LEARN) for t in range(n)]
    assert verdicts.count(UNLIKELY) <= (n / 1_000 if tail == "pareto" else n / 20_000)
    assert verdicts.count(RUN) + verdicts.count(STORM) <= 1


def test_each_forbidden_step_is_one_alarm():
    faults = range(10_000, 24_000, 2_000)
    assert list(watch(walk(24_000, odd=lambda t: 9 if t in faults else None))) == list(faults)


@pytest.mark.parametrize("gap", [70, 700, 7_000])
@pytest.mark.parametrize("fault", ["x", "c"])
def test_equal_faults_are_caught_alike(fault, gap):
    events, faults = list("abcdefg") * 2_500, [700, 700 + gap, 700 + 2 * gap + 35]
    for t in faults:
        events[t] = fault
    assert list(watch(events)) == faults


def test_a_new_symbol_in_a_noisy_stream_is_caught_twice_and_several_in_a_row_once():
    events = walk(9_000)
    events[3_000] = events[5_000] = "x"
    events[7_000:7_005] = "vwyzq"
    found = watch(events)
    assert (list(found), found[3_000], found[7_000]) == ([3_000, 5_000, 7_000], "new", "new")


def test_a_run_of_mildly_unlikely_events_is_one_alarm_each_time():
    rng = random.Random(1)
    found = watch(walk(12_000, odd=lambda t: rng.choice([3, 6]) if t % 4_000 > 3_950 else None))
    assert [(t // 4_000, t % 4_000 > 3_950, why) for t, why in found.items()] == [
        (k, True, "run") for k in range(3)
    ]


@pytest.mark.parametrize("share", [1, 0.7])
def test_a_storm_of_a_usual_symbol_is_one_alarm_each_time(share):
    rng = random.Random(0)
    events = rng.choices("abcdefgh", k=12_000)
    for t in [*range(4_000, 4_500), *range(9_000, 9_500)]:
        events[t] = "a" if rng.random() < share else events[t]
    assert [(t // 100, why) for t, why in watch(events).items()] == [(40, "storm"), (90, "storm")]


def test_a_stream_of_storms_soon_falls_quiet():
    found = watch([s for k in range(600) for s in [k % 5] * random.Random(k).randrange(100)])
    assert len(found) <= 15  # of 600
    assert sum(t > 10_000 for t in found) <= 2


def test_a_storm_that_begins_with_a_surprise_is_one_alarm():
    assert list(watch([*"abcde" * 300, *"a" * 400, *"abcde" * 100])) == [1_501]


def test_a_lasting_change_in_a_noisy_stream_is_a_few_alarms():
    found = list(watch([*walk(10_000), *(5 * state % 12 for state in walk(10_000, seed=1))]))
    assert 10_000 <= found[0] < 10_020
    assert len(found) <= 4


def test_a_gross_fault_needs_little_warm_up_and_a_trained_model_none():
    assert watch([*"abc" * 25, "x"]) == {75: "new"}
    for fault, reason in ("x", "new"), (11, "unlikely"):
        model = so.Predictor()
        model.learn_sequence([*walk(5_000), 0])
        detector = so.SurpriseDetector(model)
        assert detector.is_warm({})
        assert reasons(detector, [1, 2, 3, fault]) == {3: reason}
    assert not so.SurpriseDetector(so.Predictor()).is_warm({})


def test_usual_short_sessions_are_quiet():
    rng, events = random.Random(1), []
    for case in range(3_000):
        middle = [] if rng.random() < 0.1 else ["auth", *["get"] * rng.randint(1, 6)]
        events += [{"case": case, "event": event} for event in ["hi", *middle, "bye"]]
    assert len(watch(events, key="case", end="bye")) <= 1


def test_a_stream_of_one_symbol_is_no_storm():
    assert reasons(so.SurpriseDetector(so.MarkovPredictor()), ["beat"] * 500) == {}


def test_the_storm_of_a_symbol_that_stays_the_only_one_ends():
    detector = so.SurpriseDetector(so.MarkovPredictor(1))
    found = reasons(detector, [*"abcd" * 500, *"a" * 22_000, "c"])
    assert list(found) == [2_001, 24_000]
