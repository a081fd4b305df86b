"""Files that releases have written must keep opening. Run this module to add a new format's."""

import json
import math
from pathlib import Path

import pytest

import streamoom as so
from streamoom.state import FORMAT_VERSION, Persistent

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
    "SurpriseDetector": (
        lambda: fed(so.SurpriseDetector(so.MarkovPredictor()), ([{"event": y}] for y in STEPS)),
        lambda model: [model.threshold, model.score_one({"event": "fix"})],
    ),
}


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
@pytest.mark.parametrize("name", MODELS)
def test_a_saved_file_gives_the_answers_that_it_gave_when_written(version, name):
    answers = json.loads((FOLDER / f"{version}/answers.json").read_text())
    model = so.load(FOLDER / f"{version}/{name}.model")
    assert type(model) is getattr(so, name)
    assert list(MODELS[name][1](model)) == pytest.approx(answers[name], rel=1e-4, abs=1e-5)


def test_every_public_model_has_a_saved_file():
    public = [getattr(so, name) for name in so.__all__]
    models = {kind for kind in public if isinstance(kind, type) and issubclass(kind, Persistent)}
    assert {kind.__name__ for kind in models} == set(MODELS)


if __name__ == "__main__":
    folder, answers = FOLDER / str(FORMAT_VERSION), {}
    folder.mkdir(parents=True)
    for name, (make, ask) in MODELS.items():
        so.save(model := make(), folder / f"{name}.model")
        answers[name] = [float(value) for value in ask(model)]
    (folder / "answers.json").write_text(json.dumps(answers, indent=1) + "\n")
