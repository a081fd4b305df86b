"""Find three faults in a simulated service's log, with no rules and no training set.

Two of them are made of ordinary messages: only their place in the request is wrong.

    python examples/log_anomalies.py [surprise.png]
"""

import random
import sys

import streamoom as so

FAULTS = {2600: "disk full", 3900: "commit", 5200: "reply 200"}  # each follows an "accept"


def service_log(n_events: int, seed: int = 0) -> tuple[list[str], list[int]]:
    """The messages, and the places of the faults among them."""
    rng = random.Random(seed)
    log: list[str] = []
    places, pending = [], dict(FAULTS)
    while len(log) < n_events:
        log.append("accept")
        if pending and len(log) >= min(pending):
            places.append(len(log))
            log.append(pending.pop(min(pending)))
        (work,) = rng.choices(
            [["cache hit"], ["cache miss", "query"], ["begin", "write", "commit"]], [7, 2, 1]
        )
        log += ["authorise", *work, "reply 200", "close"]
    return log, places


def main(picture: str | None = None) -> tuple[list[int], list[int]]:
    log, faults = service_log(6000)
    detector = so.SurpriseDetector(so.Predictor(), on="message", false_alarm_rate=0.001)
    bits, alarms, labels = [], [], {}
    for t, message in enumerate(log):
        x = {"message": message}
        bits.append(detector.score_one(x))
        alarms.append(detector.classify(bits[-1]))
        if alarms[-1]:
            labels[t] = f"{message!r}, not {detector.expected_one(x)!r}"
            print(f"event {t + 1}: {bits[-1]:4.1f} bits for {labels[t]}")
        detector.learn_one(x)
    if picture:
        named = {t: f"stray {log[t]!r}" if t in faults else "false alarm" for t in labels}
        axes = so.plot.surprise(bits, alarms, labels=named)
        so.plot.save(axes, picture, title="Three faults in a service's log")
    return list(labels), faults


if __name__ == "__main__":
    main(*sys.argv[1:2])
