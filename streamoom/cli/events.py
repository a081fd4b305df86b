"""Turns rows as they were typed into what a model learns: symbols or numbers, keys and times."""

import math
import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from streamoom._native.jit import Floats, Integers
from streamoom.cli import raw_lines
from streamoom.cli.reading import dates, decimals, log_dates
from streamoom.cli.reading.names import plain
from streamoom.cli.reading.reader import Reader
from streamoom.cli.reading.rows import ATTRIBUTE, INDENTED, Rows
from streamoom.cli.store import Store
from streamoom.cli.terminal import quoted
from streamoom.logs import stamps
from streamoom.predictors.columns import field_names

_MASK = partial(re.compile(r"\b[^\W\d]*+\d\w*").sub, "#")  # for each word with a digit
_LARGEST_SECONDS = 1e11  # greater numbers put rows in order, and are no times.
_LEAST_STAMPED = 0.1  # the share of a log's first lines, since stack traces may outnumber events
_CHECKED_FOR_FRACTIONS = 200  # rows of a pipe, whose first ones may happen to be whole numbers


class EventBatch(NamedTuple):
    """A batch of events, beside the rows that they were made from."""

    batch: Rows  # as it was read
    rows: Rows  # one for each event: the lines of a stack trace are left out
    ends: Integers  # how many rows of the batch have been used up with each
    values: Sequence[Any]  # symbols, or numbers with NaN for a missing one
    keys: Sequence[str] | None
    times: Floats | None  # in seconds. A row without one has that of the row before it.
    attributes: dict[str, Sequence[Any]]  # by their plain names

    def fields(self, model: Any) -> dict[Any, Sequence[Any]]:
        """The attributes, under the model's own names for them."""
        return {name: self.attributes[plain(str(name))] for name in field_names(model)}


class Interpreter:
    """Decides by the options, the state and the first rows what events are, and makes them."""

    def __init__(self, store: Store, reader: Reader) -> None:
        self._store, self._reader, self._source = store, reader, reader.source
        self._settings = settings = reader.source.settings
        self._has_points = reader.table.has_points if reader.table else None
        self._is_in_doubt = False  # whether the values might have been read as numbers
        self.has_numbers = self._reads_numbers()
        templates = None if self.has_numbers else store.templates()
        self._templater = templates and raw_lines.Templater(templates, settings.end)
        self._attributes = {
            f"{ATTRIBUTE} {place}": decimals.Attribute(
                reader.sample(name), settings.decimal, self._has_points
            )
            for place, name in enumerate(settings.attributes)
        }
        self._offset: float | None = None  # of the times' zone from UTC, if they have one
        self.has_times = self._finds_stamps() if settings.unit == "line" else self._finds_times()
        self._end_came = self._key_came = False

    def _reads_numbers(self) -> bool:
        settings, model = self._settings, self._store.model
        if settings.numbers is not None or settings.for_symbols:
            return bool(settings.numbers)
        if model is not None:
            return not hasattr(model, "evaluate_sequence")
        if decimals.are_fractions(self._reader.first_values):
            self._source.note(None, "the values are read as numbers; --symbols keeps them as typed")
            return True
        self._is_in_doubt = not settings.is_file
        return False

    def _finds_stamps(self) -> bool:
        if self.has_numbers or self._settings.time == ("none",):
            return False
        first, note, given = self._reader.first_values, self._store.note, self._settings.date_format
        shown = given or log_dates.date_format(self._reader, note.date_format)
        note.date_format = shown or note.date_format
        # A lone word, such as an id of ten digits, is a symbol.
        found = [s for line in first if " " in line and (s := stamps.timestamp(line, shown))]
        if given and first and not found:
            self._source.fail(None, f"no line has a stamp that fits --date-format {given}")
        if found and (offset := found[0].utcoffset()) is not None:
            self._offset = offset.total_seconds()
        is_stamped = len(found) >= max(_LEAST_STAMPED * len(first), 1)
        return is_stamped or note.latest_time is not None

    def _finds_times(self) -> bool:
        column = self._reader.time_column
        # In a pipe, day and month may stay in doubt for days.
        if column is None or (len(column.formats) > 1 and not self._settings.is_sorted):
            return False
        self._offset = 0 if "Unix" in column.formats[0] else column.offset(column.example)
        (example,) = dates.seconds([column.example], column.formats[0], column.is_zoned)
        return bool(abs(example) < _LARGEST_SECONDS)

    def model(self) -> Any:
        """The predictor for these events or, for numbers, a detector around the forecasters."""
        if self.has_numbers:
            return self._store.number_detector()
        return self._store.predictor(self.has_times if self._reader.first_values else None)

    def time_label(self, seconds: float) -> str:
        """One of the events' times in ISO 8601, in the zone of the first."""
        column = self._reader.time_column
        if column and column.formats == [dates.NUMBER]:
            return f"{seconds:.15g}"
        try:
            return dates.moment_at(seconds, self._offset).isoformat()
        except OverflowError:
            return f"{seconds:.15g}"

    def __iter__(self) -> Iterator[EventBatch]:
        settings, n_rows = self._settings, 0
        for batch, values in self._numbers() if self.has_numbers else self._texts():
            if self._is_in_doubt and n_rows:
                self._check_for_fractions(batch, n_rows)
            n_rows += len(batch)
            yield self._events(batch, values)
        if n_rows and not self._source.stop.status:
            if settings.end is not None and not (self._end_came or self._reader.n_passed):
                problem = f"--end {quoted(settings.end)} never came, so no sequence was closed"
                self._source.note(None, problem)
            if settings.key_pattern is not None and not self._key_came:
                self._source.note(None, "--key-pattern found no key in any line")

    def _texts(self) -> Iterator[tuple[Rows, Sequence[Any]]]:
        for rows in self._reader:
            yield rows, rows.cells.get(INDENTED, rows.values) if self._templater else rows.values

    def _numbers(self) -> Iterator[tuple[Rows, Sequence[Any]]]:
        note, mark = self._store.note, self._settings.decimal
        numbers = decimals.Numbers(self._source, mark, note.decimal_mark, self._has_points)
        self._reader.keeps_gaps = True
        for rows, values in numbers.read(iter(self._reader)):
            note.decimal_mark = numbers.mark or note.decimal_mark
            yield rows, values

    def _check_for_fractions(self, batch: Rows, n_before: int) -> None:
        found = decimals.are_fractions([*self._reader.first_values, *batch.values])
        if found:
            self._source.note(None, "these numbers are being read as symbols: try --numbers")
        self._is_in_doubt = not found and n_before < _CHECKED_FOR_FRACTIONS

    def _events(self, batch: Rows, values: Sequence[Any]) -> EventBatch:
        settings, rows, keys = self._settings, batch, batch.keys
        ends = np.arange(1, len(rows) + 1)
        if settings.key_pattern is not None:
            keys, values = raw_lines.take_keys(re.compile(settings.key_pattern), values)
            self._key_came = self._key_came or any(keys)
        if self._templater:
            values = list(map(self._templater.symbol, values))
            if not all(values):
                places = np.flatnonzero(list(map(bool, values)))
                rows, ends, values = rows.take(places), places + 1, [*filter(None, values)]
                keys = keys and [keys[place] for place in places.tolist()]
        elif settings.mask_numbers:
            values = [each if each == settings.end_symbol else _MASK(each) for each in values]
        self._end_came = self._end_came or (settings.end is not None and settings.end in values)
        columns = (each.read(rows.cells[role]) for role, each in self._attributes.items())
        attributes = dict(zip(map(plain, settings.attributes), columns, strict=True))
        times = self._times(rows) if self.has_times else None
        return EventBatch(batch, rows, ends, values, keys, times, attributes)

    def _times(self, rows: Rows) -> Floats:
        note, times = self._store.note, rows.times
        if times is None:
            times = np.array(stamps.seconds(rows.values, note.date_format), float)
        if not (is_known := abs(times) < _LARGEST_SECONDS).all():
            before = note.latest_time
            if before is None:
                seconds = stamps.seconds(self._reader.first_values, note.date_format)
                first = filter(math.isfinite, seconds)
                before = times[is_known.argmax()] if is_known.any() else next(first, 0.0)
            latest = np.maximum.accumulate(np.where(is_known, np.arange(1, len(times) + 1), 0))
            times = np.append(before, times)[latest]
        if len(times):
            note.latest_time = float(times[-1])
        return times
