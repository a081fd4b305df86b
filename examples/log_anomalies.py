"""Find three faults in a simulated service's raw log, with no rules and no training set.

Two of them are made of ordinary messages: only their place in the request is wrong.

    python examples/log_anomalies.py [surprise.png]
"""

import random
import sys
from datetime import datetime, timedelta

import streamoom as so

# Each follows an accepted connection.
FAULTS = {2600: "disk full on /dev/sda{n}", 3900: "commit {n}", 5200: "reply sent, {n} bytes"}
WORK = [
    ["cache hit for item{n}"],
    ["cache miss for item{n}", "query took {n} ms"],
    ["begin {n}", "write {n} rows", "commit {n}"],
]


def service_log(n_lines: int, seed: int = 0) -> tuple[list[str], list[int]]:
    """The lines, and the places of the faults among them."""
    rng = random.Random(seed)
    forms: list[str] = []
    places, pending = [], dict(FAULTS)
    while len(forms) < n_lines:
        forms.append("accept from 10.0.0.{n}")
        if pending and len(forms) >= min(pending):
            places.append(len(forms))
            forms.append(pending.pop(min(pending)))
        (work,) = rng.choices(WORK, [7, 2, 1])
        forms += ["user {name} logged in", *work, "reply sent, {n} bytes", "close"]
    lines = []
    for t, form in enumerate(forms):
        name = "".join(rng.choices("aeioubdklmnrst", k=6))
        stamp = datetime(2024, 1, 29) + timedelta(minutes=t)
        lines.append(
            f"[{stamp:%a %b %d %H:%M:%S %Y}] {form.format(n=rng.randrange(250), name=name)}"
        )
    return lines, places


def main(picture: str | None = None) -> tuple[list[int], list[int]]:
    log, faults = service_log(6000)
    templates, detector = so.LogTemplates(), so.SurpriseDetector(so.Predictor())
    scores, labels = [], {}
    for t, line in enumerate(log):
        templates.learn_one({"line": line})
        x = templates.transform_one({"line": line})
        scores.append(score := detector.detect_one(x))
        if score.reason:
            labels[t] = f"{score.reason}: {x['event']!r}"
            print(f"{line}\n    {score.reason}, {score:.1f} bits: expected {score.expected!r}")
    if picture:
        axes = so.plot.surprise(scores, list(map(detector.classify, scores)), labels=labels)
        so.plot.save(axes, picture, title="Three faults in a service's raw log, and three alarms")
    return list(labels), faults


if __name__ == "__main__":
    main(*sys.argv[1:2])
