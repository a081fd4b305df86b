"""`streamoom predict`: learns a stream, and summarises it."""

import json
from typing import Any

from streamoom.cli.options import Settings
from streamoom.cli.reading.source import Source
from streamoom.cli.stopping import Stop
from streamoom.cli.store import Store
from streamoom.cli.summary import (
    BinnedBits,
    Surprises,
    known_symbols,
)
from streamoom.cli.terminal import columns, counted, escaped, heading, quoted, warn, write

_SHOWN_BEFORE = {"character": 32, "word": 5}
_DIGITS = 6
_LEAST_FOR_TENTHS = 100
_MOSTLY_NEW = 0.9

Report = dict[str, Any]


def run(settings: Settings, top: int, as_json: bool) -> int:
    store = Store(settings)
    model = store.predictor()
    n_resumed, last_key, n_hits = model.n_learnt, None, 0
    binned = BinnedBits()
    surprises = Surprises(top, _SHOWN_BEFORE.get(settings.unit, 0))
    with Stop() as stop, store.saving(store.resumed or model):
        reader = store.reader(stop)
        source = reader.source
        for batch in reader:
            with store.lock:
                bits, hits = model.evaluate_sequence(batch.values, batch.keys)
                store.learnt(batch)
            n_hits += int(hits.sum())
            binned.extend(bits)
            surprises.extend(batch, bits)
            last_key = batch.keys[-1] if batch.keys else None
    if binned.length == 0 and not reader.n_passed:
        return stop.status or source.fail(None, f"there are no {settings.unit}s to read")

    joiner = "" if settings.chars else " "
    report = {
        "symbols": binned.length,
        "distinct": len(known_symbols(model)),
        "resumed": n_resumed,
        "interrupted": bool(stop.status),
        "passed": reader.n_passed,
        "time": reader.time_name,
        "late": reader.n_late,
        "bits_per_symbol": round(binned.total / binned.length, _DIGITS) if binned.length else None,
        "bits_by_tenth": [round(bits, _DIGITS) for bits in binned.means(10)],
        "accuracy": round(n_hits / binned.length, _DIGITS) if binned.length else None,
        "accuracy_margin": 0.0 if binned.length else None,
        "guesses_checked": binned.length,
        "surprises": [
            each._asdict() | {"bits": round(each.bits, _DIGITS), "before": joiner.join(each.before)}
            for each in surprises.ranked
        ],
        "last_key": last_key,
        "last": joiner.join(surprises.latest),
        "next": [
            {"symbol": symbol, "proba": round(proba, _DIGITS)}
            for symbol, proba in model.top_k({model.key: last_key or ""} if model.key else {}, top)
        ],
    }
    write(json.dumps(report, default=repr) if as_json else _text(report, source))
    mostly_new = report["distinct"] > _MOSTLY_NEW * max(model.n_learnt, _LEAST_FOR_TENTHS)
    if mostly_new and not settings.mask_numbers:
        warn(f"nearly every {settings.unit} is new: try --mask-numbers, --words or a --column")
    if settings.plot and binned.length:
        from streamoom import plot

        axes = plot.surprise_in_bins(*binned.bins())
        marks = [(each.position, each.bits) for each in surprises.ranked]
        labels = [f"line {each.line}" for each in surprises.ranked]
        plot.mark(axes, marks, "most surprising", labels)
        plot.save(axes, settings.plot, title=source.name, xlabel=settings.unit)
    return stop.status


def _text(report: Report, source: Source) -> str:
    unit, length = source.settings.unit, report["symbols"]
    title = f"{escaped(source.name)}: {counted(length, unit)}"
    title += " before the interruption" * report["interrupted"]
    if report["resumed"]:
        title += f" after {report['resumed']:,} learnt earlier"
    if not length:
        return heading(f"{title}; the file has nothing new")
    accuracy = f"{report['accuracy']:.1%}"
    figures = [(f"Bits per {unit}", f"{report['bits_per_symbol']:.3f}")]
    if length >= _LEAST_FOR_TENTHS:
        figures.append(("  in each tenth", "  ".join(f"{b:.2f}" for b in report["bits_by_tenth"])))
    title += f", {report['distinct']:,} distinct"
    if report["time"] is not None:
        title += f", {'sorted by' if report['late'] else 'in order of'} {quoted(report['time'])}"
    lines = [heading(title)]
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
