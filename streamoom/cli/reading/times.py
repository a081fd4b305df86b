"""Finds a table's column of times, and gives each row its time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from streamoom._native.jit import Floats
from streamoom.cli.reading import dates
from streamoom.cli.reading.names import matches, plain
from streamoom.cli.reading.rows import TIME, Rows
from streamoom.cli.reading.source import Source
from streamoom.cli.reading.spool import Spool
from streamoom.cli.settings import SPREADSHEET
from streamoom.cli.terminal import counted, quoted

_CLOCK = "clock"  # the role of a time of day that stands in a column of its own
_LONGEST_FOOTER = 20  # rows


@dataclass
class TimeColumn:
    names: list[str]  # the date's column, and then that of the time of day if it has its own
    formats: list[str]  # those that still fit: several while day and month are in doubt
    example: str

    def __post_init__(self) -> None:
        self.is_zoned = self.offset(self.example) is not None

    @property
    def roles(self) -> dict[str, str]:
        return dict(zip((TIME, _CLOCK), self.names, strict=False))

    def offset(self, text: str) -> float | None:
        """The seconds by which a time's zone is ahead of UTC, if it has one."""
        read = dates.moment(text, self.formats[0])
        span = read.utcoffset() if read else None
        return None if span is None else span.total_seconds()

    def readings(self, texts: Sequence[str]) -> list[Floats]:
        """The times in each format. A format that reads fewer than another is dropped."""
        found = {each: dates.seconds(texts, each, self.is_zoned) for each in self.formats}
        unread = {each: np.isnan(times).sum() for each, times in found.items()}
        self.formats = [each for each in self.formats if unread[each] == min(unread.values())]
        return [found[each] for each in self.formats]


def find(source: Source, sample: dict[str, list[str]]) -> TimeColumn | None:
    """The column that `--time` names, or else the lone one of dates or time stamps."""
    settings = source.settings
    if settings.time == ("none",) or not any(sample.values()):
        return None
    if settings.time:
        names = [[*sample][place] for name in settings.time for place in matches(name, sample)[:1]]
        column = _column(source, names, sample) if names else None
        if column is None:
            example = next((cell for name in names for cell in sample[name] if cell), "")
            if not example:
                source.fail(None, f"--time {settings.time[0]}: the first rows have no such value")
            source.fail(
                None,
                f"--time {settings.time[0]} has {quoted(example)}, which is no time that is known "
                "here: describe it, as in --date-format %d/%m/%Y",
            )
        return column
    others = [name for name in sample if not any(matches(n, [name]) for n in settings.names)]
    columns = [column for name in others if (column := _column(source, [name], sample))]
    if settings.date_format and not columns:
        source.fail(None, f"no column has dates that fit --date-format {settings.date_format}")
    for name in [] if columns else [name for name in others if plain(name) == "time"]:
        if dates.formats_of("date", sample[name], is_named=False) == [SPREADSHEET]:
            options = f"--time {name} --date-format {SPREADSHEET}"
            source.note(None, f"if {quoted(name)} holds a spreadsheet's dates, give {options}")
    if len(columns) > 1:
        columns = [c for c in columns if len(set(sample[c.names[0]])) > 1] or columns[:1]
    if len(columns) > 1:
        return _among_several(source, columns, sample)
    clocks = [n for n in others if 2 * sum(map(dates.is_clock, sample[n])) > len(sample[n])]
    if columns and len(clocks) == 1:
        return _column(source, [*columns[0].names, *clocks], sample) or columns[0]
    return columns[0] if columns else None


def _column(source: Source, names: list[str], sample: dict[str, list[str]]) -> TimeColumn | None:
    cells = _joined(*(sample[name] for name in names))
    given = source.settings.date_format
    formats = [given] if given else dates.formats_of(names[0], cells, bool(source.settings.time))
    for cell in cells if formats else []:
        column = TimeColumn(names, formats, cell)
        if not np.isnan(dates.seconds([cell], formats[0], column.is_zoned)[0]):
            return column
    return None


def _joined(days: Sequence[str], clocks: Sequence[str] | None = None) -> Sequence[str]:
    return days if clocks is None else [*map(str.strip, map("{} {}".format, days, clocks))]


def _among_several(
    source: Source, columns: list[TimeColumn], sample: dict[str, list[str]]
) -> TimeColumn | None:
    """The first of the columns by which the rows are in order already. Otherwise, ask."""
    listed = " and ".join(quoted(column.names[0]) for column in columns)
    problem = f"{listed} hold times: name the rows' own with --time, or give --time none"
    for column in columns:
        readings = column.readings(sample[column.names[0]])
        if any((np.diff(times) >= 0).all() for times in readings):
            source.note(None, f"{problem}; {quoted(column.names[0])} is taken meanwhile")
            return column
    if not source.settings.live:
        source.fail(None, problem)
    source.note(None, problem)
    return None


def timed(
    source: Source, column: TimeColumn, batches: Iterator[Rows], usual_format: str | None
) -> Iterator[Rows]:
    """The rows with their times. `usual_format` settles a doubt that the rows leave open."""
    batches = map(_with_clock, batches)
    if source.settings.is_sorted:
        yield from _without_footer(source, column, _settled(source, column, batches, usual_format))
        return
    # Live rows cannot wait for a doubt to be settled, and so have no time meanwhile.
    for rows in batches:
        first, *others = column.readings(rows.cells[TIME])
        rows.times = np.where(np.all([first == each for each in others], 0), first, np.nan)
        if source.settings.time:
            _reject(source, column, rows.where(np.isnan(first)))
            rows = rows.where(~np.isnan(first))
        yield rows


def _with_clock(rows: Rows) -> Rows:
    rows.cells[TIME] = _joined(rows.cells[TIME], rows.cells.pop(_CLOCK, None))
    return rows


def _settled(
    source: Source, column: TimeColumn, batches: Iterator[Rows], usual_format: str | None
) -> Iterator[Rows]:
    """Holds the rows back from the first whose date could be read in two ways, until one shows."""
    held = doubt = None
    for rows in batches:
        rows.times, *others = column.readings(rows.cells[TIME])
        differs = ~np.isclose(others, rows.times, 0, 0, equal_nan=True).all(0) if others else []
        if held is None and not np.any(differs):
            yield rows
            continue
        if held is None:
            held, doubt = Spool(), rows.where(differs)[:1]
        held.add(rows)
        if not others:
            break
    if held is None or doubt is None:
        return
    if usual_format in column.formats:
        column.formats = [usual_format]
    if len(column.formats) > 1:
        text = doubt.cells[TIME][0]
        choices = [
            f"{read:%d %B %Y} with --date-format {each}"
            for each in column.formats
            if (read := dates.moment(text, each))
        ]
        if source.stop.status:
            return
        source.fail(int(doubt.lines[0]), f"{text} is {', or '.join(choices)}: say which")
    for rows in chain(held, batches):
        (rows.times,) = column.readings(rows.cells[TIME])
        yield rows


def _without_footer(source: Source, column: TimeColumn, batches: Iterator[Rows]) -> Iterator[Rows]:
    """The rows that have a time. The last few may lack one, and any other such row is bad."""
    footer: list[Rows] = []
    for rows in batches:
        assert rows.times is not None
        is_dated = ~np.isnan(rows.times)
        end = len(rows)
        # A cell that starts with a digit was meant as a date.
        while end and not is_dated[end - 1] and not rows.cells[TIME][end - 1][:1].isdigit():
            end -= 1
        if sum(map(len, footer)) * (end == 0) + len(rows) - end > _LONGEST_FOOTER:
            end = len(rows)
        if end:
            for undated in [*footer, rows[:end].where(~is_dated[:end])]:
                _reject(source, column, undated)
            footer = []
        footer += [rows[end:]] * (end < len(rows))
        yield rows.where(is_dated)
    if footer:
        count = counted(sum(map(len, footer)), "row")
        source.note(int(footer[0].lines[0]), f"a footer of {count} without a date is left out")


def _reject(source: Source, column: TimeColumn, rows: Rows) -> None:
    for line, text in zip(rows.lines.tolist(), rows.cells[TIME], strict=True):
        problem = f"{quoted(text)} is not a time like {quoted(column.example)}"
        problem = problem if text else "the time is missing"
        source.reject(line, f"{problem}; --time none ignores the column {column.names[0]!r}")
