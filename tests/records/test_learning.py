"""What a predictor learns from fields and times, on streams whose truth is known."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest

import streamoom as so
from examples.late_cases import help_desk

HOUR = 3_600


def late_bits(model, columns):
    bits = model.learn_frame(pd.DataFrame(columns), "y")["bits"]
    return bits[len(bits) // 2 :].mean()


@pytest.mark.parametrize(
    "spelt",
    [lambda u: u * 1e-12, lambda u: 1e15 + 1e3 * u, lambda u: -np.exp(200 * u), lambda u: u > 0.5],
)
def test_a_number_of_any_scale_foretells_the_symbol(spelt):
    u = np.random.default_rng(0).random(3_000)
    assert late_bits(so.Predictor(features=["u"]), {"u": spelt(u), "y": u > 0.5}) < 0.2


def test_an_attribute_informs_the_next_event_and_never_its_own():
    coin = np.random.default_rng(0).choice(["heads", "tails"], 3_000)
    assert late_bits(so.Predictor(attributes=["a"]), {"a": coin, "y": coin}) > 0.99
    assert late_bits(so.Predictor(attributes=["a"]), {"a": np.roll(coin, -1), "y": coin}) < 0.02


def test_an_absent_attribute_keeps_its_value():
    model, rng = so.Predictor(end="end", attributes=["a"]), np.random.default_rng(0)
    for value in rng.choice(["x", "y"], 200).tolist():
        for x in {"a": value}, {"a": None}, {"a": np.nan}, {}:
            model.learn_one(x, "step")
        proba = model.predict_proba_one({}).get(value)
        model.learn_one({}, value)
        model.learn_one({}, "end")
    assert proba > 0.9


def test_the_one_pair_that_matters_is_found_among_thirty_fields():
    rng = np.random.default_rng(0)
    fields = {f"f{k}": rng.integers(2, size=12_000) for k in range(30)}
    model = so.Predictor(features=list(fields))
    assert late_bits(model, fields | {"y": fields["f3"] ^ fields["f14"]}) < 0.1
    assert set(list(model.field_bits)[:2]) == {"f3", "f14"}


def test_noise_and_ids_cost_almost_nothing():
    log, rng = help_desk(2_000), np.random.default_rng(0)
    noise = {f"n{k}": rng.integers(10**k, size=len(log)) for k in range(1, 4)}
    noise |= {"id": [f"#{t}" for t in range(len(log))], "real": rng.random(len(log))}
    plain, noisy = (
        so.Predictor(key="case", end=["close", "cancel"], time="when", attributes=names)
        for names in (["desk"], ["desk", *noise])
    )
    bits = [each.learn_frame(log.assign(**noise), "activity")["bits"] for each in (plain, noisy)]
    assert bits[1].mean() < 1.02 * bits[0].mean()
    assert max(abs(noisy.field_bits[name]) for name in noise) < 0.1 * noisy.field_bits["desk"]


def test_a_fields_worth_is_the_information_in_it():
    rng = np.random.default_rng(0)
    hint = rng.integers(2, size=10_000)
    model = so.Predictor(features=["hint"])
    late_bits(model, {"hint": hint, "y": hint ^ (rng.random(10_000) < 0.11)})
    assert model.field_bits["hint"] == pytest.approx(5_000, rel=0.1)  # half a bit each


@pytest.mark.parametrize("scale", [0.02, 50, 2e7])
def test_waits_are_calibrated_from_milliseconds_to_years(scale):
    model, rng = so.Predictor(key="k", time="t", attributes=["slow"]), np.random.default_rng(0)
    levels, medians = [], {}
    for key in range(3_000):
        slow, start = bool(rng.integers(2)), rng.uniform(0, 1e9)
        wait = scale * (8 if slow else 1) * rng.lognormal(0, 0.5)
        model.learn_one({"k": key, "t": start, "slow": slow}, "ask")
        found = model.wait_dist_one({"k": key})
        levels.append(found.cdf(wait))
        medians[slow] = found.quantile(0.5)
        model.learn_one({"k": key, "t": start + wait}, "reply")
    shares = np.histogram(levels[1_000:], [0, 0.1, 0.5, 0.9, 1])[0] / 2_000
    assert shares == pytest.approx([0.1, 0.4, 0.4, 0.1], abs=0.04)
    assert medians == pytest.approx({False: scale, True: 8 * scale}, rel=0.2)


def test_a_wait_can_be_exactly_zero_and_now_rules_out_what_has_passed():
    model, time = so.Predictor(time="t"), 0.0
    for wait in np.random.default_rng(0).choice([0, 10, 1_000], 3_000, p=[0.3, 0.5, 0.2]):
        model.learn_one({"t": (time := time + wait)}, "tick")
    wait, later = model.wait_dist_one({}), model.wait_dist_one({}, now=time + 100)
    assert (wait.quantile(0.2), wait.cdf(0)) == (0, pytest.approx(0.3, abs=0.06))
    assert (later.cdf(99), later.quantile(0.5)) == (0, pytest.approx(1_000, rel=0.1))
    assert later.cdf(990) == pytest.approx((wait.cdf(990) - wait.cdf(100)) / (1 - wait.cdf(100)))
    assert model.wait_dist_one({}, now=time + 1e11).quantile(0.5) == 1e11
    wait.seed = 0
    assert np.mean([wait.sample() <= 20 for _ in range(2_000)]) == pytest.approx(wait.cdf(20), 0.05)


@pytest.fixture(scope="module")
def desk():
    model = so.Predictor(
        key="case", end={"close", "cancel"}, time="when", attributes=["desk", "amount"]
    )
    model.learn_frame(help_desk(3_000), "activity")
    return model


def assigned(model, case, when, desk, amount):
    x = {"case": case, "when": when, "desk": desk, "amount": amount}
    model.observe_one(x | {"when": when - timedelta(minutes=18), "desk": None}, "open")
    model.observe_one(x, "assign")
    return x


def test_nights_and_weekends_are_learnt(desk):
    friday = assigned(desk, "friday", datetime(2024, 6, 7, 16, 30), "senior 1", 100)
    tuesday = assigned(desk, "tuesday", datetime(2024, 6, 4, 16, 30), "senior 1", 100)
    for x, morning in (friday, 64.5), (tuesday, 16.5):
        for found in desk.wait_dist_one(x), desk.remaining_dist_one(x):
            assert found.cdf(morning * HOUR) < 0.12
            assert morning < found.quantile(0.5) / HOUR < morning + 8


def test_outcomes_depend_on_the_fields(desk):
    monday = datetime(2024, 6, 3, 9, 30)
    easy, hard = (
        assigned(desk, "a", monday, "senior 2", 50),
        assigned(desk, "b", monday, "trainee 1", 2e3),
    )
    assert desk.reach_proba_one(easy, "escalate") == pytest.approx(0.1, abs=0.08)
    assert desk.reach_proba_one(hard, "escalate") == pytest.approx(0.7, abs=0.1)
    assert desk.reach_proba_one({"case": "unseen"}, "escalate") == pytest.approx(0.34, abs=0.06)
    assert desk.reach_proba_one(easy, "cancel") == pytest.approx(0.1, abs=0.05)
    assert desk.reach_proba_one(easy, "assign") < 0.02
    assert desk.remaining_dist_one(easy).quantile(0.5) / HOUR == pytest.approx(5.3, rel=0.3)
    assert 48 < desk.remaining_dist_one(hard).quantile(0.5) / HOUR < 104
    assert desk.likeliest_path(easy) == ["answer", "close"]
    assert desk.likeliest_path(hard) == ["escalate", "answer", "close"]


def test_the_explanation_names_the_field_and_its_value(desk):
    x = assigned(desk, "c", datetime(2024, 6, 3, 10), "trainee 2", 75.0)
    first = desk.debug_one(x).split("fields that moved the best guess most:\n")[1].splitlines()[0]
    assert first.startswith("  +")
    assert "'desk' = 'trainee 2'" in first
    assert "(count " in first


def test_a_field_that_only_one_case_has_earns_no_trust():
    model, rng = so.Predictor(key="k", end="end", attributes=["customer"]), np.random.default_rng(0)
    errors = []
    for key in range(1_500):
        x, wins = {"k": key, "customer": rng.integers(700)}, rng.random() < 0.5
        for _ in range(12):
            model.learn_one(x, "step")
        errors.append(model.reach_proba_one(x, "win") - wins)
        model.learn_one(x, "win" if wins else "lose")
        model.learn_one(x, "end")
    assert np.mean(np.square(errors[500:])) < 0.26


def test_a_frozen_model_does_not_lean_on_the_last_cases_that_it_saw():
    rng, events = np.random.default_rng(0), []
    for wave in range(40):
        shares = [0.02, 0.98] if wave == 39 else [0.8, 0.2]
        for steps in (
            ["open"] * 40,
            rng.choice(["pay", "drop"], 40, p=shares).tolist(),
            ["end"] * 40,
        ):
            events += [(f"{wave} {k}", step) for k, step in enumerate(steps)]
    model = so.Predictor(key="case", end="end")
    model.learn_frame(pd.DataFrame(events, columns=["case", "y"]), "y")
    model.observe_one({"case": "test"}, "open")
    assert model.predict_proba_one({"case": "test"})["pay"] > 0.3
