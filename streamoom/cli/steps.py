"""Puts dated values on equal steps, and gives the dates of the steps to come."""

import math
from calendar import monthrange
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone
from itertools import chain, repeat
from statistics import fmean, mode

import msgspec
import numpy as np

from streamoom._native.jit import Floats
from streamoom.cli.reading.dates import DAY, EPOCH, NUMBER
from streamoom.cli.reading.rows import TIME, Rows
from streamoom.cli.reading.sorting import times_of
from streamoom.cli.reading.source import Source
from streamoom.cli.reading.times import TimeColumn
from streamoom.cli.terminal import counted

_MONTH = 365.2425 / 12 * DAY
_UNITS = {"week": 7 * DAY, "day": DAY, "hour": 3_600, "minute": 60, "second": 1}
_SAMPLED_TIMES = 1_000  # the step is found from the first so many
_TIMES_THAT_FIX_A_STEP = 30  # with fewer, a later run looks for the step again
_SLACK = 0.25  # of a step: a time that is further from one lies between steps
_MOST_UNEVEN = 0.2  # the share of such times in a series that has a step of its own
_JITTER = 0.02  # of a step, or of two of its units if that is less
_WEEKS_THAT_SHOW_CLOSED_DAYS = 2
# Missing steps are slow, and so many mean a wrong date or no series.
_MOST_ABSENT, _MOST_ABSENT_PER_ROW = 100_000, 20


class Step(msgspec.Struct):
    seconds: float  # for months, their mean
    months: int = 0
    day_of_month: int = 0
    weekdays: str | None = None  # for days, if some never occur: as in "1111100", from Monday


class Calendar(msgspec.Struct):
    """Where a series stands in time. `--state` saves it."""

    step: Step | None = None
    last: float | None = None  # the time of the latest step, in seconds since 1970
    offset: float | None = None  # of its zone from UTC, if it has one
    is_dated: bool = True  # or else times are plain numbers
    first_times: list[float] = []  # on the local clock, until they are enough to fix the step

    def time_after(self, n_steps: int) -> float:
        assert self.step is not None
        assert self.last is not None
        step, offset = self.step, self.offset or 0
        if step.months:
            then = _local(self.last + offset)
            year, month = divmod(12 * then.year + then.month - 1 + n_steps * step.months, 12)
            day = min(step.day_of_month, monthrange(year, month + 1)[1])
            return (then.replace(year, month + 1, day) - EPOCH).total_seconds() - offset
        if step.weekdays:
            today = np.datetime64(int((self.last + offset) // DAY), "D")
            later = np.busday_offset(today, n_steps, "backward", step.weekdays)
            return self.last + DAY * int((later - today).astype(int))
        return self.last + n_steps * step.seconds

    def dates(self, horizon: int) -> list[str] | None:
        """The next steps' dates in ISO 8601, if the step is known and they are before 10000."""
        if self.step is None or self.last is None:
            return None
        try:
            times = [self.time_after(n) for n in range(1, horizon + 1)]
            if not self.is_dated:
                return [f"{time:.15g}" for time in times]
            moments = [_local(time + (self.offset or 0)) for time in times]
        except (OverflowError, ValueError):
            return None
        if self.offset is not None:
            zone = timezone(timedelta(seconds=self.offset))
            return [each.replace(tzinfo=zone).isoformat() for each in moments]
        are_days = self.step.seconds >= DAY and all(time % DAY == 0 for time in times)
        return [(each.date() if are_days else each).isoformat() for each in moments]

    @property
    def season(self) -> int | None:
        """The steps in a day, a week or a year, whichever is the shortest that has several."""
        if (step := self.step) is None or not self.is_dated:
            return None
        if step.weekdays:
            return step.weekdays.count("1")
        if step.seconds == 7 * DAY:
            return 52
        cycle = 12 * _MONTH if step.months else DAY if step.seconds < DAY else 7 * DAY
        count = round(cycle / step.seconds)
        return count if count > 1 and math.isclose(count * step.seconds, cycle) else None

    @property
    def step_name(self) -> str | None:
        if (step := self.step) is None:
            return None
        if not self.is_dated:
            return f"{step.seconds:g}"
        if step.months:
            years, rest = divmod(step.months, 12)
            return counted(step.months, "month") if rest else counted(years, "year")
        if step.weekdays:
            return f"1 day, {step.weekdays.count('1')} to the week"
        unit = next((name for name, size in _UNITS.items() if step.seconds % size == 0), None)
        return counted(int(step.seconds // _UNITS[unit]), unit) if unit else f"{step.seconds:g} s"


def _local(seconds: float) -> datetime:
    return EPOCH + timedelta(seconds=seconds)


def find_step(times: Floats, is_dated: bool, season: int | None) -> Step | None:
    """The usual gap between these times on the local clock, some of which may be absent."""
    times = np.unique(times)
    if not len(gaps := np.diff(times).round(6)):
        return None
    short = np.quantile(gaps, 0.1, method="lower")
    size = float(np.quantile(gaps[(short <= gaps) & (gaps < 1.5 * short)], 0.5, method="lower"))
    if np.mean(abs(gaps / size - (gaps / size).round()) > _SLACK) > _MOST_UNEVEN:
        size = float(np.quantile(gaps, 0.5, method="lower"))
    if not is_dated:
        return Step(size)
    months = round(size / _MONTH)
    if months and abs(size - months * _MONTH) < 4 * DAY:
        moments = list(map(_local, times.tolist()))
        days = [31 if m.day == monthrange(m.year, m.month)[1] else m.day for m in moments]
        typed = [each.day for each in moments]
        day = 31 if set(days) == {31} else mode(typed)
        # Every 28 or 30 days is no month.
        if len(set(days)) == 1 or len(set(typed)) == 1 or (gaps % size).any():
            return Step(months * _MONTH, months, day)
    if (gaps % size).any():  # times that jitter give a size just beside a round one
        wholes = ((round(size / unit) * unit, min(size, 2 * unit)) for unit in _UNITS.values())
        size = next((whole for whole, scale in wholes if abs(size - whole) < _JITTER * scale), size)
    return Step(size, weekdays=_weekdays(times, season) if size == DAY else None)


def _weekdays(times: Floats, season: int | None) -> str | None:
    """The days of the week that occur, if some never do and the season does not count on them."""
    seen = set(((times // DAY + 3) % 7).astype(int).tolist())  # 1970 began on a Thursday
    is_shown = len(times) >= _WEEKS_THAT_SHOW_CLOSED_DAYS * len(seen) and 4 <= len(seen) < 7
    if not is_shown or (season is not None and season % 7 == 0):
        return None
    return "".join("01"[day in seen] for day in range(7))


class Grid:
    """Turns sorted rows into a value for each step: NaN where none is, the mean where several are.

    It moves the calendar on with the values that it gives.
    """

    def __init__(self, source: Source, column: TimeColumn, calendar: Calendar) -> None:
        self._source, self._column = source, column
        self._n_rows = self._n_absent = self._n_old = self._n_uneven = 0
        self.begin(calendar)

    def begin(self, calendar: Calendar) -> None:
        """Go on with another series."""
        self._calendar = calendar
        self._held: list[float] = []  # the values of the latest step, which more may join
        self._held_time = calendar.last
        self._previous = math.nan, math.nan, 0  # the time, the value and the line of a row

    def with_step(
        self, batches: Iterator[tuple[Rows, list[float]]], season: int | None
    ) -> Iterator[tuple[Rows, list[float]]]:
        """The same batches, once the first have been read ahead to find the step."""
        calendar, head, times = self._calendar, [], set(self._calendar.first_times)
        if calendar.step is None or len(times) < _TIMES_THAT_FIX_A_STEP:
            for batch in batches:
                head.append(batch)
                times.update(self._local_times(batch[0][:_SAMPLED_TIMES]).tolist())
                if len(times) >= _SAMPLED_TIMES:
                    break
            calendar.is_dated = self._column.formats != [NUMBER]
            calendar.step = find_step(np.array(list(times)), calendar.is_dated, season)
            calendar.first_times = sorted(times)[:_TIMES_THAT_FIX_A_STEP]
        return chain(head, batches)

    def _local_times(self, rows: Rows) -> Floats:
        if not self._column.is_zoned:
            return times_of(rows)
        offsets: Floats = np.array(list(map(self._column.offset, rows.cells[TIME])))
        return times_of(rows) + offsets

    def extend(self, rows: Rows, values: list[float]) -> list[float]:
        """The values of the steps that these rows complete."""
        steps: list[float] = []
        calendar, times, lines = self._calendar, times_of(rows).tolist(), rows.lines.tolist()
        calendar.offset = self._column.offset(rows.cells[TIME][-1])
        for time, value, line, text in zip(times, values, lines, rows.cells[TIME], strict=True):
            self._n_rows += 1
            distance = 1.0 if self._held_time is None else self._distance(self._held_time, time)
            n_steps = math.floor(distance + 0.5)
            if n_steps <= 0 and not self._held:
                self._n_old += 1
                continue
            if time == self._previous[0] and self._is_repeat(value, line, text):
                continue
            self._previous = time, value, line
            is_uneven = abs(distance - n_steps) > _SLACK or n_steps == 0
            self._n_uneven += is_uneven and not math.isnan(value)
            if n_steps > 0:
                steps += self.close()
                if n_steps > 1:
                    steps += self._absent(n_steps - 1, line, text)
                    calendar.last = calendar.time_after(n_steps - 1)
                # A time on its step sets the clock, so that a slow drift does not add up.
                self._held_time = calendar.time_after(1) if is_uneven else time
            self._held.append(value)
        return steps

    def _distance(self, earlier: float, later: float) -> float:
        step = self._calendar.step
        if step is None:
            return 0.0
        if step.weekdays is None:
            return (later - earlier) / step.seconds
        first = np.datetime64(round((earlier + (self._calendar.offset or 0)) / DAY - 0.4), "D")
        return float(np.busday_count(first, first + round((later - earlier) / DAY), step.weekdays))

    def _is_repeat(self, value: float, line: int, text: str) -> bool:
        """Whether a row adds nothing to the one before it, which has the same time."""
        _, before, earlier_line = self._previous
        if math.isnan(before) and not math.isnan(value):
            self._n_uneven -= 1
            return False
        if value != before and not math.isnan(value):
            self._source.reject(
                line,
                f"{text} has the value {value:g}, and {before:g} on line {earlier_line}: "
                "tell series apart with --key, or take each row as a step with --time none",
            )
        return True

    def _absent(self, count: int, line: int, text: str) -> Iterator[float]:
        self._n_absent += count
        if self._n_absent > _MOST_ABSENT + _MOST_ABSENT_PER_ROW * self._n_rows:
            self._source.fail(
                line,
                f"up to {text}, {self._n_absent:,} steps of {self._calendar.step_name} have no "
                "row: check the dates, or take each row as a step with --time none",
            )
        return repeat(math.nan, count)

    def close(self) -> list[float]:
        """The value of the latest step, which no further row will join."""
        if not self._held:
            return []
        known = [value for value in self._held if not math.isnan(value)]
        self._held, self._calendar.last = [], self._held_time
        return [fmean(known) if known else math.nan]

    def report(self) -> None:
        """Warn of the rows that did not fit the steps."""
        source, step = self._source, self._calendar.step_name
        if self._n_old:
            count = counted(self._n_old, "row")
            source.note(None, f"left out {count} up to the last date that --state has learnt")
        if self._n_absent:
            source.note(None, f"missing for want of a row: {counted(self._n_absent, 'step')}")
        if self._n_uneven:
            count = counted(self._n_uneven, "row")
            source.note(None, f"between steps of {step}, and averaged into the nearest: {count}")
