"""Files that releases have written must keep opening. Run this module to add a new format's."""

import gzip
import json
import math
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import streamoom as so
from streamoom._storage import archive
from streamoom._storage.state import FORMAT_VERSION, Persistent
from streamoom.predictors import budget
from tests.seasoned import SEASONED, events, seasoned

FOLDER = Path(__file__).with_name("saved")
STEPS = ["open", "check", "fix", "check", "close", "open", ("retry", 2), "close"] * 40
VALUES = [math.sin(t / 3) + t * t % 7 / 10 for t in range(120)]
X = {"case": 1}


def predictor(kind):
    model = kind(key="case", end="close")
    model.learn_sequence([*STEPS, "open", "check"], [1] * (len(STEPS) + 2))
    return model


def fed(model, rows):
    for row in rows:
        model.learn_one(*row)
    return model


def tree():
    grown = so.SuffixTree()
    grown.extend(STEPS[:20])
    return grown


def carry_on(model):
    return model.learn_sequence(STEPS[2:8], [1] * 6)


# How to make each model, and a question whose answer is a few numbers.
MODELS = {
    "Predictor": (lambda: predictor(so.Predictor), carry_on),
    "SuffixTreePredictor": (lambda: predictor(so.SuffixTreePredictor), carry_on),
    "OOMPredictor": (lambda: predictor(so.OOMPredictor), carry_on),
    "MarkovPredictor": (lambda: predictor(so.MarkovPredictor), carry_on),
    "SuffixTree": (tree, lambda model: model.find_all(["open", ("retry", 2)])),
    "OOM": (so.OOM.probability_clock, lambda model: model.score_sequence(model.alphabet * 3)),
    "SNLSRegressor": (
        lambda: fed(so.SNLSRegressor(), (({"t": t}, y) for t, y in enumerate(VALUES))),
        lambda model: model.predict_dist_one({"t": 130}).interval(),
    ),
    "SNLSForecaster": (
        lambda: fed(so.SNLSForecaster(max_order=3), zip(VALUES)),
        lambda model: model.forecast(3),
    ),
    "History": (
        lambda: fed(so.History(2, key="case", one_hot=False), [(X, 5), (X, 7)]),
        lambda model: model.transform_one(X).values(),
    ),
    "SNMLClassifier": (
        lambda: fed(so.SNMLClassifier(), (({"t": t % 4}, y) for t, y in enumerate(STEPS))),
        lambda model: model.predict_proba_one({"t": 1}).values(),
    ),
    "SessionDetector": (
        lambda: fed(so.SessionDetector(), [[{"events": STEPS[:5]}]] * 60),
        lambda model: [model.score_one({"events": STEPS[k:5]}) for k in (0, 1)],
    ),
    "LogTemplates": (
        lambda: fed(so.LogTemplates(), [[{"line": "disk 1 is full, again"}]]),
        lambda model: [len(model.template("disk is full again"))],
    ),
    "SurpriseDetector": (
        lambda: fed(
            so.SurpriseDetector(so.MarkovPredictor(), "event", 0.01),
            ([{"event": y}] for y in STEPS),
        ),
        lambda model: [model.threshold, model.score_one({"event": "fix"})],
    ),
}

MIXTURES = ("Predictor", "SuffixTreePredictor", "OOMPredictor")
FIRST_FORMAT = {"SessionDetector": 2, "LogTemplates": 2}

# For each state file: its command, the input that made it, and the input that follows.
WORDS = [word for word in STEPS if isinstance(word, str)] * 3
COMMANDS = {
    "watch": ("watch", WORDS, [*WORDS[:9], "fix", "crash"]),
    "forecast": ("forecast --season 19 --horizon 3 --json", VALUES[:100], VALUES[100:]),
}
COUNTERS = ("n_learnt", "n_open_keys", "n_dropped_keys", "n_forgotten_symbols")

each_format = pytest.mark.parametrize("folder", sorted(FOLDER.iterdir()), ids=lambda f: f.name)


def answers(folder, name="answers"):
    return json.loads((folder / f"{name}.json").read_text())


def run(name, state, lines):
    """What the command prints, as JSON values."""
    command = [sys.executable, "-m", "streamoom", *COMMANDS[name][0].split(), "--state", state, "-"]
    printed = subprocess.check_output(command, input="".join(f"{x}\n" for x in lines), text=True)
    return (
        json.loads(printed) if name == "forecast" else list(map(json.loads, printed.splitlines()))
    )


def summary(name, model):
    keys = events(name, later=False)[1] or []
    return {
        **{counter: getattr(model, counter) for counter in COUNTERS},
        "symbols": list(model.predict_proba_one({model.key: 0} if model.key else {})),
        "guesses": [model.predict_one({model.key: key}) for key in keys[-200:]],
        "later_bits": model.learn_sequence(*events(name, later=True)).mean(),
    }


@each_format
@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(("suffix", "reader"), [("model", archive), ("pickle", pickle)])
def test_a_saved_file_gives_the_answers_that_it_gave_when_written(folder, name, suffix, reader):
    if FIRST_FORMAT.get(name, 1) > int(folder.name):
        assert not (folder / f"{name}.{suffix}").exists()
        return
    model = reader.loads((folder / f"{name}.{suffix}").read_bytes())
    assert type(model) is getattr(so, name)
    expected = answers(folder)[name]
    # Later models mix in other ways. The next test, and tests/snls, check that they do as well.
    slack = {"SNLSForecaster": 0.15}.get(name, 0.02 if name in MIXTURES else 1e-5)
    assert list(MODELS[name][1](model)) == pytest.approx(expected, rel=1e-4, abs=slack)


@each_format
@pytest.mark.parametrize("name", SEASONED)
@pytest.mark.parametrize("overhead", [0, 4_000, 16_000])
def test_a_seasoned_predictor_opens_whole_and_predicts_as_well(folder, name, overhead, monkeypatch):
    monkeypatch.setattr(budget, "FIXED_BYTES", budget.FIXED_BYTES + overhead)  # a tighter budget
    model = archive.loads(gzip.decompress((folder / f"{name}.model.gz").read_bytes()))
    assert model.nbytes <= model.max_memory_mb * 2**20
    found, expected = summary(name, model), answers(folder, "seasoned")[name]
    assert found.pop("later_bits") < 1.03 * expected.pop("later_bits")
    guesses = list(zip(found.pop("guesses"), expected.pop("guesses"), strict=True))
    assert sum(now != then for now, then in guesses) <= len(guesses) // 5
    assert found == expected


@each_format
def test_watch_resumes_its_state_file(folder, tmp_path):
    found = run("watch", shutil.copy(folder / "watch.state", tmp_path), COMMANDS["watch"][2])
    expected = answers(folder, "commands")["watch"]
    assert [event["alarm"] for event in found] == [event["alarm"] for event in expected]
    assert [event["next"] for event in found[:8]] == [event["next"] for event in expected[:8]]


@each_format
def test_forecast_resumes_its_state_file(folder, tmp_path):
    state = shutil.copy(folder / "forecast.state", tmp_path)
    found = run("forecast", state, COMMANDS["forecast"][2])
    expected = answers(folder, "commands")["forecast"]
    assert found["resumed"] == expected["resumed"] == 100
    for now, then in zip(found["forecasts"], expected["forecasts"], strict=True):
        assert now["forecast"] == pytest.approx(then["forecast"], abs=0.15)


def test_every_public_model_has_a_saved_file():
    public = [getattr(so, name) for name in so.__all__]
    models = {kind for kind in public if isinstance(kind, type) and issubclass(kind, Persistent)}
    assert {kind.__name__ for kind in models} == set(MODELS)


def write_files(folder):
    found = {"answers": {}, "seasoned": {}, "commands": {}}
    for name, (make, ask) in MODELS.items():
        so.save(model := make(), folder / f"{name}.model")
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(model))
        found["answers"][name] = [float(value) for value in ask(model)]
    for name in SEASONED:
        contents = archive.dumps(model := seasoned(name))
        (folder / f"{name}.model.gz").write_bytes(gzip.compress(contents, mtime=0))
        found["seasoned"][name] = summary(name, model)
    for name, (_, before, after) in COMMANDS.items():
        run(name, state := folder / f"{name}.state", before)
        contents = state.read_bytes()
        found["commands"][name] = run(name, state, after)
        state.write_bytes(contents)
    for name, values in found.items():
        (folder / f"{name}.json").write_text(json.dumps(values) + "\n")


if __name__ == "__main__":
    (FOLDER / str(FORMAT_VERSION)).mkdir()
    write_files(FOLDER / str(FORMAT_VERSION))
