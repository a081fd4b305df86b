"""Identify a pump from its commands and a pressure sensor that is noisy and drops readings.

The operator who made the log reacted to the readings. The model learns the pump and not the
operator, so it also predicts commands that the operator seldom gave.

    python examples/controlled_machine.py
"""

import numpy as np

import streamoom as so

COMMANDS, READINGS = ("wait", "start", "vent"), ("low", "high")
# For each command, where the hidden states idle, priming and running lead.
MOVES = np.array(
    [
        [[1.0, 0.0, 0.0], [0.1, 0.1, 0.8], [0.05, 0.0, 0.95]],
        [[0.1, 0.9, 0.0], [0.0, 0.2, 0.8], [0.0, 0.0, 1.0]],
        [[1.0, 0.0, 0.0], [0.9, 0.1, 0.0], [0.9, 0.0, 0.1]],
    ]
)
SENSOR = np.array([[0.9, 0.1], [0.9, 0.1], [0.15, 0.85]])  # idle and priming look alike


def operate(length: int, seed: int) -> tuple[list[str], list[str | None]]:
    """A log in which low readings prompt a start, and a fifth of the readings are lost."""
    rng, state, reading = np.random.default_rng(seed), 0, None
    commands, readings = [], []
    for _ in range(length):
        command = rng.choice(3, p=[0.3, 0.6, 0.1] if reading == "low" else [0.6, 0.1, 0.3])
        reading = READINGS[rng.choice(2, p=SENSOR[state])] if rng.random() > 0.2 else None
        state = rng.choice(3, p=MOVES[command, state])
        commands.append(COMMANDS[command])
        readings.append(reading)
    return commands, readings


def main() -> dict[str, list[float]]:
    commands, readings = operate(20_000, seed=0)
    models = {
        "the pump": so.OOM.from_hmm(MOVES, SENSOR, [1, 0, 0], READINGS, COMMANDS),
        "the fit": so.fit_oom(readings, inputs=commands, missing=None),
    }
    print(f"The fit has {models['the fit'].dim} dimensions. The chance of a high reading:")
    plan = ["vent", "vent", "vent", "start", "wait", "wait", "vent", "wait"]
    print(" " * 10, *(f"{command:>6}" for command in plan[2:]))
    chances = {}
    for name, model in models.items():
        # Readings that are still to come are missing too.
        chances[name] = [
            model.predict_proba([None] * t, inputs=plan[: t + 1], missing=None)["high"]
            for t in range(2, len(plan))
        ]
        print(f"{name:<10}", *(f"{chance:6.2f}" for chance in chances[name]))
    return chances


if __name__ == "__main__":
    main()
