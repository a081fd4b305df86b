"""Predict the next activity of interleaved help-desk cases, in river pipelines.

The simulated desk has trainees, who escalate most tickets. A model that sees only each case's
history cannot know that; one that also sees who holds the ticket can.

    python examples/next_activity.py
"""

import random
from collections.abc import Iterator

from river import compose, evaluate, linear_model, metrics, optim

import streamoom as so

NEXT = {
    None: {"open": 1},
    "open": {"triage": 9, "close": 1},
    "triage": {"answer": 9, "escalate": 1},
    "escalate": {"answer": 1},
    "answer": {"close": 8, "triage": 2},
}
TRAINEES_NEXT = NEXT | {"triage": {"answer": 1, "escalate": 9}}
DESKS = {"senior 1": NEXT, "senior 2": NEXT, "trainee 1": TRAINEES_NEXT, "trainee 2": TRAINEES_NEXT}


def help_desk(n_events: int, seed: int = 0) -> Iterator[tuple[dict[str, object], str]]:
    rng = random.Random(seed)
    latest: dict[int, str | None] = dict.fromkeys(range(30))  # of each open case
    for t in range(n_events):
        case, resource = rng.choice(list(latest)), rng.choice(list(DESKS))
        choices = DESKS[resource][latest[case]]
        (activity,) = rng.choices(list(choices), list(choices.values()))
        yield {"case": case, "resource": resource}, activity
        latest[case] = activity
        if activity == "close":
            del latest[case]
            latest[30 + t] = None


def main() -> dict[str, float]:
    history = so.History(3, key="case", end="close")
    with_resource = history.clone() + compose.Select("resource")
    models = {
        "softmax on History": history | linear_model.SoftmaxRegression(optim.AdaGrad(0.5)),
        "Predictor": so.Predictor(key="case", end="close"),
        "SNMLClassifier with the resource": with_resource | so.SNMLClassifier(),
    }
    bits = {}
    for name, model in models.items():
        codelength, accuracy = so.metrics.Codelength(), metrics.Accuracy()
        evaluate.progressive_val_score(help_desk(5000), model, codelength + accuracy)
        bits[name] = codelength.get()
        print(f"{name:<34}{codelength.get():.3f} bits, {accuracy.get():.1%} right")
    return bits


if __name__ == "__main__":
    main()
