"""`streamoom watch`: answers each event with a line of JSON."""

import json
from collections import deque
from itertools import repeat
from typing import Any

import numpy as np

import streamoom as so
from streamoom.cli.options import Settings
from streamoom.cli.stopping import Stop
from streamoom.cli.store import Store
from streamoom.cli.summary import BinnedBits
from streamoom.cli.terminal import write

_DIGITS = 4
_MOST_ALARMS_DRAWN = 10_000


def run(settings: Settings, rate: float | None, alarms_only: bool) -> int:
    store = Store(settings)
    model, detector = store.predictor(), store.resumed
    if not isinstance(detector, so.SurpriseDetector):
        detector = so.SurpriseDetector(model)
    if rate not in (None, detector.false_alarm_rate):
        detector = so.SurpriseDetector(model, detector.on, rate, detector.warm_up)
    binned, alarms = BinnedBits(), deque[tuple[int, float]](maxlen=_MOST_ALARMS_DRAWN)
    with Stop() as stop, store.saving(detector):
        reader = store.reader(stop)
        for rows in reader:
            keys = rows.keys or repeat(None)
            for line, symbol, key in zip(rows.lines.tolist(), rows.values, keys, strict=False):
                # After a signal a file can be read again, but what a pipe has sent would be lost.
                if stop.status and settings.is_file:
                    break
                with store.lock:
                    answer = _answer(detector, symbol, key)
                    store.learnt(rows, 1)
                if settings.plot:
                    binned.extend(np.array([answer["bits"]]))
                    alarms.extend([(binned.length, answer["bits"])] * answer["alarm"])
                if answer["alarm"] or not alarms_only:
                    stop.wait_for(write, json.dumps({"line": line, **answer}, default=repr))
    if settings.plot and binned.length:
        from streamoom import plot

        axes = plot.surprise_in_bins(*binned.bins())
        plot.mark(axes, alarms, "alarm")
        plot.save(axes, settings.plot, title=reader.source.name, xlabel=settings.unit)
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
