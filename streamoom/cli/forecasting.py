"""`streamoom forecast`: learns a series, and gives its next steps with intervals."""

import json
import math
from collections import deque
from itertools import groupby
from typing import Any

import streamoom as so
from streamoom.cli.options import Settings
from streamoom.cli.reading.decimals import Numbers
from streamoom.cli.steps import Grid
from streamoom.cli.stopping import Stop
from streamoom.cli.store import Store
from streamoom.cli.terminal import columns, counted, escaped, heading, write

_LEAST_DRAWN, _DRAWN_PER_STEP = 100, 4  # past values in the picture
_MOST_DECIMALS = 12
_FIGURES = "forecast", "low", "high"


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
    n_resumed, n_steps, calendar = model.n_learnt, 0, store.note.calendar
    recent = deque[float](maxlen=max(_LEAST_DRAWN, _DRAWN_PER_STEP * horizon))

    def learn(values: list[float]) -> None:
        nonlocal n_steps
        _learn(model, values)
        recent.extend(values)
        n_steps += len(values)

    with Stop() as stop, store.saving(store.resumed or model):
        reader = store.reader(stop)
        source, column = reader.source, reader.time_column
        has_points = reader.table.has_points if reader.table else None
        numbers = Numbers(source, mark, store.note.decimal_mark, has_points)
        batches = numbers.read(iter(reader))
        grid = column and Grid(source, column, calendar)
        for rows, values in grid.with_step(batches, model.season) if grid else batches:
            with store.lock:
                learn(grid.extend(rows, values) if grid else values)
                if grid is None and calendar.step is not None:
                    calendar.last = calendar.time_after(len(values))
                store.note.decimal_mark = numbers.mark or store.note.decimal_mark
                store.learnt(rows)
        with store.lock:
            if grid and (last := grid.finish()):
                learn(last)
                store.changed()
    if model.n_learnt == 0:
        return stop.status or source.fail(None, "there are no numbers to read")

    distributions = model.forecast_dist(horizon)
    steps: list[dict[str, Any]] = [
        dict(zip(("step", *_FIGURES), (n, d.mu, *d.interval(level)), strict=True))
        for n, d in enumerate(distributions, 1)
    ]
    for step, date in zip(steps, calendar.dates(horizon) or [], strict=False):
        step["date"] = date
    report = {
        "values": model.n_learnt - n_resumed,
        "missing": n_steps - (model.n_learnt - n_resumed),
        "resumed": n_resumed,
        "interrupted": bool(stop.status),
        "passed": reader.n_passed,
        "time": reader.time_name,
        "time_step": calendar.step_name,
        "order": model.order,
        "level": level,
        "forecasts": steps,
    }
    write(json.dumps(report) if as_json else _text(report, source.name))
    if settings.plot:
        from streamoom import plot

        axes = plot.forecast(recent, distributions, level, start=n_steps - len(recent) + 1)
        plot.save(axes, settings.plot, source.name, xlabel="step", ylabel=settings.column)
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
    if report["time_step"]:
        title += f", in steps of {report['time_step']}"
    steps = report["forecasts"]
    # Three digits of the narrowest interval, and no more than a float has.
    width = max(min(s["high"] - s["low"] for s in steps), abs(steps[0]["forecast"]) * 1e-6)
    places = max(2 - math.floor(math.log10(width)), 0) if 0 < width < math.inf else 0
    largest = max(abs(s[end]) for s in steps for end in ("low", "high"))
    style = f",.{places}f" if places <= _MOST_DECIMALS and largest < 1e15 else ".6g"
    level = f"{100 * report['level']:g}%"
    labels = [name for name in ("step", "date") if name in steps[0]]
    rows = [[*labels, "forecast", f"{level} from", "to"]]
    rows += [
        [*(str(s[name]) for name in labels), *(format(s[name], style) for name in _FIGURES)]
        for s in steps
    ]
    return "\n".join([heading(title), *columns(rows, ">" * len(rows[0]))])
