"""Finds the step between a series' dates, and gives the dates of the steps to come."""

import math
from calendar import monthrange
from statistics import mode

import msgspec
import numpy as np

from streamoom._native.jit import Floats
from streamoom.cli.reading.dates import DAY, EPOCH, moment_at
from streamoom.cli.terminal import counted

_MONTH = 365.2425 / 12 * DAY
_UNITS = {"week": 7 * DAY, "day": DAY, "hour": 3_600, "minute": 60, "second": 1}
SLACK = 0.25  # of a step: a time that is further from one lies between steps
_MOST_UNEVEN = 0.2  # the share of such times in a series that has a step of its own
_JITTER = 0.02  # of a step, or of two of its units if that is less
_WEEKS_THAT_SHOW_CLOSED_DAYS = 2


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
            then = moment_at(self.last + offset)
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
            moments = [moment_at(time, self.offset) for time in times]
        except (OverflowError, ValueError):
            return None
        are_days = self.offset is None and self.step.seconds >= DAY
        are_days = are_days and all(time % DAY == 0 for time in times)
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


def find_step(times: Floats, is_dated: bool, season: int | None) -> Step | None:
    """The usual gap between these times on the local clock, some of which may be absent."""
    times = np.unique(times)
    if not len(gaps := np.diff(times).round(6)):
        return None
    short = np.quantile(gaps, 0.1, method="lower")
    size = float(np.quantile(gaps[(short <= gaps) & (gaps < 1.5 * short)], 0.5, method="lower"))
    if np.mean(abs(gaps / size - (gaps / size).round()) > SLACK) > _MOST_UNEVEN:
        size = float(np.quantile(gaps, 0.5, method="lower"))
    if not is_dated:
        return Step(size)
    months = round(size / _MONTH)
    if months and abs(size - months * _MONTH) < 4 * DAY:
        moments = list(map(moment_at, times.tolist()))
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
