"""`streamoom forecast`: learns a series or many, and gives their next steps with intervals."""

import json
import math
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from itertools import chain, dropwhile, groupby
from typing import Any, NamedTuple

import numpy as np

import streamoom as so
from streamoom._core.text import escaped
from streamoom.cli.calendars import Calendar
from streamoom.cli.forecast_reports import FIGURES, as_text, table
from streamoom.cli.grid import Grid
from streamoom.cli.reading import sorting
from streamoom.cli.reading.dates import DAY
from streamoom.cli.reading.decimals import Numbers
from streamoom.cli.reading.reader import Reader
from streamoom.cli.reading.rows import KEY, VALUE, Rows
from streamoom.cli.settings import Settings
from streamoom.cli.stopping import Stop
from streamoom.cli.store import Store
from streamoom.cli.terminal import Report, counted, quoted, write
from streamoom.snls.gaps import learn_with_gaps

_LEAST_DRAWN, _DRAWN_PER_STEP = 100, 4  # past values in the picture
_PROBED = 1_000  # values that are searched for seasons other than the dates'
_SHARED_TIMES = 0.7  # keys are on one clock if there are at most so many times for each row

Batches = Iterator[tuple[Rows, list[float]]]


class ForecastOptions(NamedTuple):
    """The options that only this command has."""

    horizon: int
    level: float
    seasons: tuple[int, ...]
    point: str
    as_json: bool

    @property
    def season(self) -> int | list[int] | None:
        """The seasons in the form that the forecaster takes."""
        return sorted(self.seasons) if self.seasons[1:] else next(iter(self.seasons), None)


class _Series:
    """A forecaster, where it stands in time, and what this run has given it."""

    def __init__(self, model: Any, calendar: Calendar, request: ForecastOptions) -> None:
        self.model, self._calendar, self._request = model, calendar, request
        self._n_resumed, self._n_steps = model.n_learnt, 0
        self._recent = deque[float](maxlen=max(_LEAST_DRAWN, _DRAWN_PER_STEP * request.horizon))

    def learn(self, values: list[float]) -> None:
        _learn(self.model, values)
        self._recent.extend(values)
        self._n_steps += len(values)

    def _ahead(self) -> list[Any]:
        """The next steps' distributions, each with the point that was asked for as its `mu`."""
        horizon, point = self._request.horizon, self._request.point
        ahead: list[Any] = self.model.forecast_dist(horizon)
        for each, mu in zip(ahead, self.model.forecast(horizon, point=point), strict=True):
            each.mu = mu
        return ahead

    def report(self, reader: Reader) -> Report:
        model, (horizon, level, *_) = self.model, self._request
        steps: list[Report] = [
            dict(zip(("step", *FIGURES), (n, each.mu, *each.interval(level)), strict=True))
            for n, each in enumerate(self._ahead(), 1)
        ]
        for step, date in zip(steps, self._calendar.dates(horizon) or [], strict=False):
            step["date"] = date
        return {
            "values": model.n_learnt - self._n_resumed,
            "missing": self._n_steps - (model.n_learnt - self._n_resumed),
            "resumed": self._n_resumed,
            "interrupted": bool(reader.source.stop.status),
            "passed": reader.n_passed,
            "time": reader.time_name,
            "time_step": self._calendar.step_name,
            "seasons": list(model.seasons),
            "order": model.order,
            "level": level,
            "forecasts": steps,
        }

    def draw(self, settings: Settings, name: str) -> None:
        from streamoom import plot

        ahead, start = self._ahead(), self._n_steps + 1
        axes = plot.forecast(
            self._recent, ahead, self._request.level, start=start - len(self._recent)
        )
        assert settings.plot
        plot.save(axes, settings.plot, name, xlabel="step", ylabel=settings.column)


def run(settings: Settings, request: ForecastOptions) -> int:
    store = Store(settings)
    _check_resumed(store, request)
    with Stop() as stop:
        reader = store.reader(stop)
        has_points = reader.table.has_points if reader.table else None
        numbers = Numbers(reader.source, settings.decimal, store.note.decimal_mark, has_points)
        if settings.key is not None:
            _write(_many(reader, numbers, request), reader, request)
            return stop.status
        series = _one(store, reader, numbers, request)
    if series.model.n_learnt == 0:
        return stop.status or reader.source.fail(None, "there are no numbers to read")
    _write([series.report(reader)], reader, request)
    if settings.plot:
        series.draw(settings, reader.source.name)
    return stop.status


def _check_resumed(store: Store, request: ForecastOptions) -> None:
    if (model := store.model) is None:
        return
    if not isinstance(model, so.SNLSForecaster):
        raise store.refusal(f"it holds a {type(model).__name__}, which forecasts no numbers")
    if request.season not in (None, model.season):
        options = " ".join(f"--season {length}" for length in _listed(model.season))
        raise store.refusal(
            f"its model was made {f'with {options}' if options else 'without --season'}"
        )


def _listed(season: Any) -> list[int]:
    return [] if season is None else np.atleast_1d(season).tolist()


def _weekly(season: Any) -> int | None:
    """A length that counts on all seven days of the week, if there is one."""
    return next((length for length in _listed(season) if length % 7 == 0), None)


def _one(store: Store, reader: Reader, numbers: Numbers, request: ForecastOptions) -> _Series:
    model, calendar, batches = store.model, store.note.calendar, numbers.read(iter(reader))
    grid = reader.time_column and Grid(reader.source, reader.time_column, calendar)
    if grid:
        batches = grid.with_step(batches, _weekly(model.season if model else request.season))
    if model is None:
        model, batches = _new_model(request, calendar, batches)
    series = _Series(model, calendar, request)
    with store.saving(store.resumed or model):
        for rows, values in batches:
            with store.lock:
                series.learn(grid.extend(rows, values) if grid else values)
                if grid is None and calendar.step is not None:
                    calendar.last = calendar.time_after(len(values))
                store.note.decimal_mark = numbers.mark or store.note.decimal_mark
                store.learnt(rows)
        with store.lock:
            if grid and (last := grid.close()):
                series.learn(last)
                store.changed()
    if grid:
        grid.report()
    return series


def _many(reader: Reader, numbers: Numbers, request: ForecastOptions) -> Iterator[Report]:
    """Each key's report. The rows are sorted by key, so that one model at a time is in memory."""
    source, batches, shared = reader.source, numbers.read(iter(reader)), Calendar()
    grid = reader.time_column and Grid(source, reader.time_column, shared)
    weekly = _weekly(request.season)
    if grid:
        head, batches = _read_ahead(grid.with_step(batches, weekly))
        times = [time for rows, _ in head for time in sorting.times_of(rows).tolist()]
        if len(set(times)) > _SHARED_TIMES * len(times):
            shared.step = None
    by_key = sorting.by_key(
        Rows(rows.lines, rows.cells | {VALUE: list(map(repr, values))}, rows.times)
        for rows, values in batches
    )
    n_reported = 0
    for key, group in groupby(by_key, lambda rows: rows.cells[KEY][0]):
        if source.stop.status and source.settings.is_file:  # later keys' rows may be unread
            break
        own: Batches = ((rows, list(map(float, rows.values))) for rows in group)
        calendar = Calendar(shared.step, is_dated=shared.is_dated)
        if grid:
            grid.begin(calendar)
            own = own if shared.step else grid.with_step(own, weekly)
        model, own = _new_model(request, calendar, own)
        series = _Series(model, calendar, request)
        for rows, values in own:
            series.learn(grid.extend(rows, values) if grid else values)
        series.learn(grid.close() if grid else [])
        if model.n_learnt:
            n_reported += 1
            yield {"key": key} | series.report(reader)
        else:
            source.note(None, f"the key {quoted(key)} has no numbers, and so no forecast")
    if grid:
        grid.report()
    if not (n_reported or source.stop.status):
        source.fail(None, "there are no numbers to read")


def _read_ahead(batches: Batches) -> tuple[list[tuple[Rows, list[float]]], Batches]:
    """The first batches, and all of them."""
    head, count = [], 0
    for batch in batches:
        head.append(batch)
        if (count := count + len(batch[0])) >= _PROBED:
            break
    return head, chain(head, batches)


def _new_model(
    request: ForecastOptions, calendar: Calendar, batches: Batches
) -> tuple[Any, Batches]:
    """A forecaster with the seasons that were asked for, or else with that of the dates.

    Days and shorter steps can also have a cycle that is not the calendar's. It is kept beside that.
    """
    season, usual = request.season, calendar.season
    if season is None and usual and calendar.step:
        season = usual
        if calendar.step.seconds <= 7 * DAY:
            head, batches = _read_ahead(batches)
            probe = so.SNLSForecaster()
            _learn(probe, [value for _, values in head for value in values][:_PROBED])
            if probe.n_learnt < 2 * usual and usual > 7:
                season = None  # until two of its cycles are in, shorter ones matter more
            elif others := [n for n in probe.seasons if n % usual and usual % n]:
                season = sorted({usual, *others})
    return so.SNLSForecaster(season=season), batches


def _learn(model: Any, values: list[float]) -> None:
    """Learn the values. Missing ones before the first are no part of the series."""
    learn_with_gaps(model, np.array(values if model.n_learnt else [*dropwhile(math.isnan, values)]))


def _write(reports: Iterable[Report], reader: Reader, request: ForecastOptions) -> None:
    settings, n_series = reader.source.settings, 0
    path, is_dated = settings.output, bool(reader.time_column or settings.state)
    with table(path, settings.key, is_dated) if path else nullcontext() as add:
        for n_series, report in enumerate(reports, 1):
            if add:
                add(report)
            if request.as_json:
                write(json.dumps(report))
            elif not add:
                write("\n" * (n_series > 1) + as_text(report, reader.source.name))
    if path and not request.as_json:
        write(f"{escaped(str(path))}: {counted(request.horizon, 'step')} of {n_series:,} series")
