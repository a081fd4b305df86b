"""`streamoom predict`."""

import json
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import click

from streamoom.cli import events
from streamoom.cli.events import Batch
from streamoom.cli.options import Settings
from streamoom.cli.source import Source
from streamoom.cli.stopping import Stop
from streamoom.cli.store import Store
from streamoom.cli.summary import LONGEST_SHORT_STREAM, Course, Learner, Surprises, known_symbols
from streamoom.cli.terminal import columns, counted, escaped, heading, quoted, warn

_SHOWN_BEFORE = {"character": 32, "word": 5}
_DIGITS = 6
_LEAST_FOR_TENTHS = 100
_MOSTLY_NEW = 0.9
_MOST_READ_AHEAD = 2**24  # characters

Report = dict[str, Any]


def run(settings: Settings, top: int, exact: bool, as_json: bool) -> int:
    store = Store(settings)
    model = store.predictor()
    n_resumed, last_key = model.n_learnt, None
    course = Course()
    surprises = Surprises(top, _SHOWN_BEFORE.get(settings.unit, 0))
    with Stop() as stop, store.saving(store.resumed or model):
        source = Source(settings, stop)
        batches, short = _sized_up(events.batches(source), settings)
        learner = Learner(model, exact, short)
        for batch in batches:
            with store.lock:
                bits = learner.learn(batch.symbols, batch.keys)
            course.extend(bits)
            surprises.extend(batch, bits)
            last_key = batch.keys[-1] if batch.keys else None
    if course.length == 0:
        return stop.status or source.fail(None, f"there are no {settings.unit}s to read")

    joiner = "" if settings.chars else " "
    report = {
        "symbols": course.length,
        "distinct": len(known_symbols(model)),
        "resumed": n_resumed,
        "interrupted": bool(stop.status),
        "bits_per_symbol": round(course.total / course.length, _DIGITS),
        "bits_by_tenth": [round(bits, _DIGITS) for bits in course.means(10)],
        "accuracy": round(learner.accuracy, _DIGITS),
        "accuracy_margin": round(learner.margin, _DIGITS),
        "guesses_checked": learner.n_checked,
        "surprises": [
            each._asdict() | {"bits": round(each.bits, _DIGITS), "before": joiner.join(each.before)}
            for each in surprises.ranked
        ],
        "last_key": last_key,
        "last": joiner.join(surprises.latest),
        "next": [
            {"symbol": symbol, "proba": round(proba, _DIGITS)}
            for symbol, proba in model.top_k({model.key: last_key}, top)
        ],
    }
    click.echo(json.dumps(report, default=repr) if as_json else _text(report, source))
    mostly_new = report["distinct"] > _MOSTLY_NEW * max(model.n_learnt, _LEAST_FOR_TENTHS)
    if mostly_new and not settings.mask_numbers:
        warn(f"nearly every {settings.unit} is new: try --mask-numbers, --words or a --column")
    if settings.plot:
        from streamoom import plot

        axes = plot.surprise_in_bins(*course.bins())
        marks = [(each.position, each.bits) for each in surprises.ranked]
        labels = [f"line {each.line}" for each in surprises.ranked]
        plot.mark(axes, marks, "most surprising", labels)
        plot.save(axes, settings.plot, title=source.name, xlabel=settings.unit)
    return stop.status


def _sized_up(batches: Iterator[Batch], settings: Settings) -> tuple[Iterator[Batch], bool]:
    """The same batches, and whether the stream may be a short one."""
    if settings.state and not Path(settings.file).is_file():
        return batches, True  # what a slow pipe has sent must be learnt before the next save
    head, length, size = [], 0, 0
    for batch in batches:
        head.append(batch)
        length, size = length + len(batch.symbols), size + sum(map(len, batch.symbols))
        if length > LONGEST_SHORT_STREAM or size > _MOST_READ_AHEAD:
            return chain(head, batches), False
    return iter(head), True


def _text(report: Report, source: Source) -> str:
    unit, length = source.settings.unit, report["symbols"]
    title = f"{escaped(source.name)}: {counted(length, unit)}"
    title += " before the interruption" * report["interrupted"]
    if report["resumed"]:
        title += f" after {report['resumed']:,} learnt earlier"
    accuracy = f"{report['accuracy']:.1%}"
    if report["guesses_checked"] < length:
        accuracy += f" +/- {report['accuracy_margin']:.1%}, estimated from a sample"
    figures = [(f"Bits per {unit}", f"{report['bits_per_symbol']:.3f}")]
    if length >= _LEAST_FOR_TENTHS:
        figures.append(("  in each tenth", "  ".join(f"{b:.2f}" for b in report["bits_by_tenth"])))
    lines = [heading(f"{title}, {report['distinct']:,} distinct")]
    lines += columns([*figures, ("Accuracy", accuracy)], "<<")
    if report["surprises"]:
        lines += ["", heading("Most surprising"), *_surprises(report["surprises"], source.settings)]
    if report["next"]:
        where = f", after {quoted(report['last'])}" if report["last"] else ""
        if report["last_key"] is not None:
            where = f", for {escaped(source.settings.key or '')} {quoted(report['last_key'])}"
        lines += ["", heading(f"Likeliest next{where}")]
        lines += columns([(f"{n['proba']:.1%}", quoted(n["symbol"])) for n in report["next"]], "><")
    return "\n".join(lines)


def _surprises(surprises: list[Report], settings: Settings) -> list[str]:
    fields, titles, sides = ["symbol"], ["text" if settings.unit == "line" else settings.unit], "<"
    if settings.key is not None:
        fields, titles, sides = ["key", *fields], [escaped(settings.key), *titles], "<<"
    elif settings.unit in _SHOWN_BEFORE:
        fields, titles, sides = ["before", *fields], ["after", *titles], "><"
    rows = [
        (f"{each['bits']:.1f}", str(each["line"]), *(quoted(each[field]) for field in fields))
        for each in surprises
    ]
    return columns([("bits", "line", *titles), *rows], ">>" + sides)
