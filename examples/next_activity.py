"""Predict the next activity of interleaved help-desk cases, in river pipelines.

The simulated desk has trainees, who escalate most tickets. A model that sees only each case's
history cannot know that; one that also sees who did its last step can.

    python examples/next_activity.py
"""

import random
from collections.abc import Iterator

from river import evaluate, linear_model, metrics, optim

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
    # The last activity of each open case, and who did it.
    latest: dict[int, tuple[str | None, str]] = dict.fromkeys(range(30), (None, "senior 1"))
    for t in range(n_events):
        case, resource = rng.choice(list(latest)), rng.choice(list(DESKS))
        last_activity, last_resource = latest[case]
        choices = DESKS[last_resource][last_activity]
        (activity,) = rng.choices(list(choices), list(choices.values()))
        yield {"case": case, "resource": resource}, activity
        latest[case] = activity, resource
        if activity == "close":
            del latest[case]
            latest[30 + t] = None, resource


def main() -> dict[str, float]:
    history = so.History(3, key="case", end="close")
    models = {
        "softmax on History": history | linear_model.SoftmaxRegression(optim.AdaGrad(0.5)),
        "Predictor": so.Predictor(key="case", end="close"),
        "Predictor with the resource": so.Predictor(
            key="case", end="close", attributes=["resource"]
        ),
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
