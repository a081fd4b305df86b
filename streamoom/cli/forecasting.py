"""`streamoom forecast`."""

import json
import math
from collections import deque
from itertools import groupby
from typing import Any

import click

import streamoom as so
from streamoom.cli import decimals
from streamoom.cli.options import Settings
from streamoom.cli.source import Source
from streamoom.cli.stopping import Stop
from streamoom.cli.store import Store
from streamoom.cli.terminal import columns, counted, escaped, heading

_LEAST_DRAWN, _DRAWN_PER_STEP = 100, 4  # past values in the picture
_MOST_DECIMALS = 12


def run(
    settings: Settings,
    horizon: int,
    level: float,
    season: int | None,
    mark: str | None,
    as_json: bool,
) -> int:
    store = Store(settings)
    model = store.model or so.SNLSForecaster(season=season)
    if not isinstance(model, so.SNLSForecaster):
        raise store.refusal(f"it holds a {type(model).__name__}, which forecasts no numbers")
    if season not in (None, model.season):
        made = "without --season" if model.season is None else f"with --season {model.season}"
        raise store.refusal(f"its model was made {made}")
    n_resumed, n_rows = model.n_learnt, 0
    recent = deque[float](maxlen=max(_LEAST_DRAWN, _DRAWN_PER_STEP * horizon))
    with Stop() as stop, store.saving(store.resumed or model):
        source = Source(settings, stop)
        for values in decimals.series(source, mark):
            with store.lock:
                _learn(model, values)
            recent.extend(values)
            n_rows += len(values)
    if model.n_learnt == 0:
        return stop.status or source.fail(None, "there are no numbers to read")

    distributions = model.forecast_dist(horizon)
    steps = [
        dict(zip(("step", "forecast", "low", "high"), (n, d.mu, *d.interval(level)), strict=True))
        for n, d in enumerate(distributions, 1)
    ]
    report = {
        "values": model.n_learnt - n_resumed,
        "missing": n_rows - (model.n_learnt - n_resumed),
        "resumed": n_resumed,
        "interrupted": bool(stop.status),
        "order": model.order,
        "level": level,
        "forecasts": steps,
    }
    click.echo(json.dumps(report) if as_json else _text(report, source.name))
    if settings.plot:
        from streamoom import plot

        axes = plot.forecast(recent, distributions, level, start=n_rows - len(recent) + 1)
        plot.save(axes, settings.plot, source.name, xlabel="row", ylabel=settings.column)
    return stop.status


def _learn(model: Any, values: list[float]) -> None:
    for missing, run in groupby(values, math.isnan):
        if not missing:
            model.learn_sequence(list(run))
        elif model.n_learnt:
            for _ in run:
                model.skip_one()


def _text(report: dict[str, Any], name: str) -> str:
    title = f"{escaped(name)}: {counted(report['values'], 'value')}"
    title += " before the interruption" * report["interrupted"]
    if report["resumed"]:
        title += f" after {report['resumed']:,} learnt earlier"
    steps = report["forecasts"]
    # Three digits of the narrowest interval, and no more than a float has.
    width = max(min(s["high"] - s["low"] for s in steps), abs(steps[0]["forecast"]) * 1e-6)
    places = max(2 - math.floor(math.log10(width)), 0) if 0 < width < math.inf else 0
    largest = max(abs(s[end]) for s in steps for end in ("low", "high"))
    style = f",.{places}f" if places <= _MOST_DECIMALS and largest < 1e15 else ".6g"
    level = f"{100 * report['level']:g}%"
    rows = [("step", "forecast", f"{level} from", "to")]
    rows += [
        (str(s["step"]), *(format(s[name], style) for name in ("forecast", "low", "high")))  # type: ignore[misc]
        for s in steps
    ]
    return "\n".join([heading(title), *columns(rows, ">>>>")])
