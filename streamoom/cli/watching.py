"""`streamoom watch`."""

import json
import sys
from collections import deque
from typing import Any

import numpy as np

import streamoom as so
from streamoom.cli import events
from streamoom.cli.options import Settings
from streamoom.cli.source import Source
from streamoom.cli.stopping import Stop
from streamoom.cli.store import Store
from streamoom.cli.summary import Course

_DIGITS = 4
_MOST_ALARMS_DRAWN = 10_000


def run(settings: Settings, rate: float | None, alarms_only: bool) -> int:
    store = Store(settings)
    model, detector = store.predictor(), store.resumed
    if not isinstance(detector, so.SurpriseDetector):
        detector = so.SurpriseDetector(model)
    if rate not in (None, detector.false_alarm_rate):
        detector = so.SurpriseDetector(model, detector.on, rate, detector.warm_up)
    course, alarms = Course(), deque[tuple[int, float]](maxlen=_MOST_ALARMS_DRAWN)
    with Stop() as stop, store.saving(detector):
        source = Source(settings, stop)
        for symbols, keys, line_of in events.batches(source):
            line = line_of(0)  # a live batch is at most one line
            for t, symbol in enumerate(symbols):
                with store.lock:
                    answer = _answer(detector, symbol, keys[t] if keys else None)
                if settings.plot:
                    course.extend(np.array([answer["bits"]]))
                    alarms.extend([(course.length, answer["bits"])] * answer["alarm"])
                if answer["alarm"] or not alarms_only:
                    stop.wait_for(_write, {"line": line, **answer})
            if stop.status:
                break
    if settings.plot and course.length:
        from streamoom import plot

        axes = plot.surprise_in_bins(*course.bins())
        plot.mark(axes, alarms, "alarm")
        plot.save(axes, settings.plot, title=source.name, xlabel=settings.unit)
    return stop.status


def _answer(detector: Any, symbol: str, key: str | None) -> dict[str, Any]:
    model = detector.model
    x = {model.key: key, detector.on: symbol}
    alarm = detector.classify(detector.score_one(x))
    answer = {
        **({} if key is None else {"key": key}),
        "symbol": symbol,
        "bits": round(model.codelength_one(x, symbol), _DIGITS),
        "alarm": alarm,
        **({"expected": detector.expected_one(x)} if alarm else {}),
    }
    detector.learn_one(x)
    ((likeliest, proba),) = model.top_k(x, 1)
    return answer | {"next": likeliest, "next_proba": round(proba, _DIGITS)}


def _write(answer: dict[str, Any]) -> None:
    sys.stdout.write(json.dumps(answer, default=repr) + "\n")
    sys.stdout.flush()
