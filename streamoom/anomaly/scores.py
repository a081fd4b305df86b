"""Scores that carry their own verdict, so that `classify` needs nothing else."""

from collections.abc import Callable
from typing import Any

# What a rule is asked to do. While the model warms up, a rule learns and raises nothing.
SCORE, LEARN, WARM_UP = range(3)
# What a rule says of an event. From NEW on, it is an alarm.
USUAL, ECHO, NEW, UNLIKELY, REPEAT, RUN, STORM, HIGH, LOW, LEVEL, BURST, SILENCE = range(12)
REASONS = {
    NEW: "new",
    UNLIKELY: "unlikely",
    REPEAT: "repeat",
    RUN: "run",
    STORM: "storm",
    HIGH: "high",
    LOW: "low",
    LEVEL: "level",
    BURST: "burst",
    SILENCE: "silence",
}


class Surprise(float):
    """A detector's score. It is a float, and its `reason` is None unless it is an `Alarm`."""

    reason: str | None = None
    expected: Any = None


class Echo(Surprise):
    """The score of an event that is surprising only as part of an incident already reported."""


class Alarm(Surprise):
    """The score of an alarm. `reason` names the rule, and `expected` what was likeliest instead."""


def alarm(score: float, reason: str, expected: Any) -> Alarm:
    raised = Alarm(score)
    raised.reason, raised.expected = reason, expected
    return raised


def scored(bits: float, verdict: int, expected: Callable[[], Any]) -> Surprise:
    """The score for a rule's verdict. `expected` is called only for an alarm."""
    if verdict in REASONS:
        return alarm(bits, REASONS[verdict], expected())
    return Echo(bits) if verdict == ECHO else Surprise(bits)
