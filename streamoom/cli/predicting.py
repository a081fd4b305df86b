"""`streamoom predict`: learns a stream, and summarises it."""

import json
from collections.abc import Sequence
from itertools import repeat
from typing import Any

import numpy as np

from streamoom._native.jit import Floats
from streamoom.cli.events import EventBatch, Interpreter
from streamoom.cli.output import Output
from streamoom.cli.predict_reports import SHOWN_BEFORE, as_text
from streamoom.cli.reading.reader import Reader
from streamoom.cli.reading.rows import COPY, VALUE
from streamoom.cli.settings import Settings
from streamoom.cli.stopping import Stop
from streamoom.cli.store import Store
from streamoom.cli.summary import BinnedBits, Surprises
from streamoom.cli.terminal import warn, write
from streamoom.predictors import columns as predictor_columns
from streamoom.predictors.kernels import PROBA, WAIT

_DIGITS = 6
_MOSTLY_NEW, _LEAST_JUDGED = 0.9, 100  # a share of the events, and how many it takes to tell

Scored = tuple[Floats, int, list[Any]]  # the bits, the right guesses, and columns for --output


def run(settings: Settings, top: int, as_json: bool) -> int:
    store, binned = Store(settings), BinnedBits()
    surprises = Surprises(top, SHOWN_BEFORE.get(settings.unit, 0))
    last_key, n_hits = None, 0
    with Stop() as stop:
        reader = store.reader(stop)
        source, interpreter = reader.source, Interpreter(store, reader)
        model, has_numbers = interpreter.model(), interpreter.has_numbers
        n_resumed, output = model.n_learnt, _output(reader, model, has_numbers)
        learn = _learn_numbers if has_numbers else _learn_symbols
        with store.saving(model if has_numbers else store.resumed or model):
            for events in interpreter:
                with store.lock:
                    bits, n_right, guesses = learn(model, events, output is not None)
                    store.learnt(events.batch)
                if output:
                    output.add(events.rows, _copies(reader, events), [bits.tolist(), *guesses])
                surprises.extend(events, bits)
                if len(scored := bits[~np.isnan(bits)]):
                    binned.extend(scored)
                n_hits, last_key = n_hits + n_right, events.keys[-1] if events.keys else last_key
            if binned.length == 0 and not reader.n_passed:
                return stop.status or source.fail(None, f"there are no {settings.unit}s to read")
            if output:
                output.write()

    x = {model.key: last_key or ""} if model.key else {}
    is_guessed = binned.length > 0 and not has_numbers
    joiner = "" if settings.chars else " "
    report = {
        "symbols": binned.length,
        "numbers": has_numbers,
        "distinct": None if has_numbers else len(model.predict_proba_one(x)),
        "resumed": n_resumed,
        "interrupted": bool(stop.status),
        "passed": reader.n_passed,
        "time": reader.time_name,
        "late": reader.n_late,
        "bits_per_symbol": round(binned.total / binned.length, _DIGITS) if binned.length else None,
        "bits_by_tenth": [round(bits, _DIGITS) for bits in binned.means(10)],
        "accuracy": round(n_hits / binned.length, _DIGITS) if is_guessed else None,
        "accuracy_margin": 0.0 if is_guessed else None,
        "guesses_checked": binned.length * is_guessed,
        "surprises": [
            each._asdict() | {"bits": round(each.bits, _DIGITS), "before": joiner.join(each.before)}
            for each in surprises.ranked
        ],
        "last_key": last_key,
        "last": joiner.join(surprises.latest),
        "next": [
            {"symbol": symbol, "proba": round(proba, _DIGITS)}
            for symbol, proba in ([] if has_numbers else model.top_k(x, top))
        ],
        "field_bits": {
            name: round(bits, _DIGITS) for name, bits in getattr(model, "field_bits", {}).items()
        },
    }
    write(json.dumps(report, default=repr) if as_json else as_text(report, source))
    mostly_new = (report["distinct"] or 0) > _MOSTLY_NEW * max(model.n_learnt, _LEAST_JUDGED)
    if mostly_new and not settings.mask_numbers:
        others = "--templates" if settings.column else "--words, a --column"
        warn(f"nearly every {settings.unit} is new: try {others}, --mask-numbers or --numbers")
    if settings.plot and binned.length:
        from streamoom import plot

        axes = plot.surprise_in_bins(*binned.bins())
        marks = [(each.position, each.bits) for each in surprises.ranked]
        labels = [f"line {each.line}" for each in surprises.ranked]
        plot.mark(axes, marks, "most surprising", labels)
        plot.save(axes, settings.plot, title=source.name, xlabel=settings.unit)
    return stop.status


def _learn_symbols(model: Any, events: EventBatch, guesses: bool) -> Scored:
    times = None if getattr(model, "time", None) is None else events.times
    found = predictor_columns.learn(
        model, events.values, events.keys, events.fields(model), times, hits=True, guesses=guesses
    )
    if found.guesses is None:
        return found.bits, int(found.hits.sum()), []
    details = found.details.T[[PROBA] if times is None else [PROBA, WAIT]]
    return found.bits, int(found.hits.sum()), [found.guesses, *details.tolist()]


def _learn_numbers(detector: Any, events: EventBatch, guesses: bool) -> Scored:
    """Learn readings. A missing one has no bits, and one in its series' warm-up has 0."""
    bits, forecasts = [], []
    for value, key in zip(events.values, events.keys or repeat(None), strict=False):
        is_warm = detector.is_warm(x := {detector.key: key, detector.on: value})
        forecasts.append(detector.expected_one(x) if guesses and is_warm else None)
        bits.append(detector.detect_one(x) * is_warm)
    return np.where(np.isnan(events.values), np.nan, bits), 0, [forecasts]


def _output(reader: Reader, model: Any, has_numbers: bool) -> Output | None:
    settings = reader.source.settings
    if settings.output is None:
        return None
    names = reader.copied
    if not reader.table:
        names = ["text", *["key"] * settings.is_keyed, *["symbol"] * (not has_numbers)]
    results = ["bits", "forecast"] if has_numbers else ["bits", "guess", "guess_proba"]
    is_timed = getattr(model, "time", None) is not None
    return Output(settings.output, names, results + ["median_wait"] * is_timed)


def _copies(reader: Reader, events: EventBatch) -> list[Sequence[str]]:
    """The columns that `_output` names."""
    cells = events.rows.cells
    if reader.table:
        return [cells[f"{COPY} {place}"] for place in range(len(reader.copied))]
    keys = [] if events.keys is None else [events.keys]
    is_symbol = any(isinstance(value, str) for value in events.values[:1])
    return [cells[VALUE], *keys, *[events.values] * is_symbol]
