"""Forecasters with a long past, saved by each release. Run this module to add a new format's."""

import json
from pathlib import Path
from random import Random
from statistics import NormalDist, mean

import pytest

import streamoom as so

FOLDERS = sorted((Path(__file__).parents[1] / "saved").iterdir())
N_BEFORE, N_LATER, HORIZON = 6_000, 400, 12


def noise(rng):
    """From `random` alone, whose values never change between versions."""
    return NormalDist().inv_cdf(rng.random())


def demand():
    """A daily cycle, which the heat and rare holidays move."""
    rng, level = Random(1), 0.0
    shape = [30 * rng.random() + 40 * (8 <= hour < 18) for hour in range(24)]
    for t in range(N_BEFORE + N_LATER + HORIZON):
        level = 0.9 * level + 1.5 * noise(rng)
        x = {"heat": 20 + 3 * noise(rng)} | ({"holiday": 1} if rng.random() < 0.05 else {})
        y = 200 + shape[t % 24] + level + 2 * x["heat"] - 25 * x.get("holiday", 0)
        yield y + 4 * noise(rng), x


def sensor():
    """A damped swing around a wandering level."""
    rng, level, swing, before = Random(2), 0.0, 0.0, 0.0
    for _ in range(N_BEFORE + N_LATER + HORIZON):
        level += 0.05 * noise(rng)
        swing, before = 1.3 * swing - 0.6 * before + noise(rng), swing
        yield level + swing + 0.5 * noise(rng), None


SERIES = {"demand": (demand, {"season": 24}), "sensor": (sensor, {})}


def summary(model, name):
    """What the model holds, and its errors on the values that follow the save."""
    values, xs = zip(*list(SERIES[name][0]())[N_BEFORE:], strict=True)
    held = {"n_learnt": model.n_learnt, "order": model.order, "season": model.season}
    near, far, bits = [], [], []
    for t in range(N_LATER):
        forecasts = model.forecast(HORIZON, xs[t : t + HORIZON])
        near.append(abs(values[t] - forecasts[0]))
        far.append(abs(values[t + HORIZON - 1] - forecasts[-1]))
        bits.append(model.codelength_one(values[t], xs[t]))
        model.learn_one(values[t], xs[t])
    errors = {"next": near, "first day": near[:24], "far": far}
    return held, {what: mean(each) for what, each in errors.items()} | {"spread": 2 ** mean(bits)}


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
@pytest.mark.parametrize("name", SERIES)
def test_a_seasoned_forecaster_opens_whole_and_forecasts_as_well(folder, name):
    held, errors = summary(so.load(folder / f"forecaster-{name}.model"), name)
    held_then, errors_then = json.loads((folder / "forecasters.json").read_text())[name]
    assert held == held_then
    assert [what for what in errors if not errors[what] < 1.03 * errors_then[what]] == []


def test_a_forecaster_of_format_1_needs_its_regular_feature_only():
    with pytest.raises(ValueError, match="must give 'heat', which"):
        so.load(FOLDERS[0] / "forecaster-demand.model").forecast(1)


def write_files(folder):
    found = {}
    for name, (series, parameters) in SERIES.items():
        model = so.SNLSForecaster(**parameters)
        model.learn_sequence(*zip(*list(series())[:N_BEFORE], strict=True))
        so.save(model, folder / f"forecaster-{name}.model")
        found[name] = summary(model, name)
    (folder / "forecasters.json").write_text(json.dumps(found) + "\n")


if __name__ == "__main__":
    write_files(FOLDERS[-1])
