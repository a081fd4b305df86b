"""Puts a series' dated values on equal steps."""

import math
from collections.abc import Iterator
from itertools import chain, repeat
from statistics import fmean

import numpy as np

from streamoom._native.jit import Floats
from streamoom.cli.calendars import SLACK, Calendar, find_step
from streamoom.cli.reading.dates import DAY, NUMBER
from streamoom.cli.reading.rows import TIME, Rows
from streamoom.cli.reading.sorting import times_of
from streamoom.cli.reading.source import Source
from streamoom.cli.reading.times import TimeColumn
from streamoom.cli.terminal import counted

_SAMPLED_TIMES = 1_000  # the step is found from the first so many
_TIMES_THAT_FIX_A_STEP = 30  # with fewer, a later run looks for the step again
# Missing steps are slow, and so many mean a wrong date or no series.
_MOST_ABSENT, _MOST_ABSENT_PER_ROW = 100_000, 20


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
            is_uneven = abs(distance - n_steps) > SLACK or n_steps == 0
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
        last = first + np.timedelta64(round((later - earlier) / DAY), "D")
        return float(np.busday_count(first, last, step.weekdays))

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
