"""The steps of reading, in order: cut, check, give times, pass what was learnt, and sort."""

from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from itertools import chain

import numpy as np

from streamoom.cli.reading import json_lines, series, sorting, tables, text, times
from streamoom.cli.reading.bookmarks import Bookmark, Progress
from streamoom.cli.reading.names import matches
from streamoom.cli.reading.rows import ATTRIBUTE, COPY, KEY, VALUE, Rows, TableFile
from streamoom.cli.reading.source import Source
from streamoom.cli.settings import Settings
from streamoom.cli.stopping import Stop
from streamoom.cli.terminal import counted

_CUTS = {"--chars": text.chars, "--words": text.words, "--sessions": text.sessions}
_SAMPLED_LINES = 200


class Reader:
    """The input's rows, in the order in which they are to be learnt.

    With `bookmarks`, rows that were learnt earlier are passed over. `usual_format` is the format
    that dates had then. A quiet reader gives no warnings.
    """

    def __init__(
        self,
        settings: Settings,
        stop: Stop,
        bookmarks: list[Bookmark] | None = None,
        usual_format: str | None = None,
        quiet: bool = False,
    ) -> None:
        self.source, self._settings = Source(settings, stop, quiet), settings
        self._usual_format = usual_format
        self.progress: Progress | None = None
        if bookmarks is not None and settings.is_file:
            self.progress = Progress(settings.file, bookmarks, lambda: self.again().in_file_order())
        self.table = None if settings.column is None else _open_table(self.source)
        self._sample = self.table.sample() if self.table else {}
        self.time_column = times.find(self.source, self._sample)
        self.n_late = 0  # rows with an earlier time than one above them
        self.keeps_gaps = False  # whether a row that lacks its value is given too
        # The columns that `--output` writes again.
        is_copied = settings.output and not settings.is_series
        self.copied = self.table.names if self.table and is_copied else []
        self._lines: Iterator[Rows] | None = None
        self.first_values = [] if settings.column is None else self.sample(settings.column)
        if settings.unit == "line" and not settings.is_series:
            lines = filter(None, text.lines(self.source))
            first = [] if (rows := next(lines, None)) is None else [rows]
            self._lines = chain(first, lines)
            self.first_values = [line for rows in first for line in rows.values[:_SAMPLED_LINES]]

    def again(self) -> "Reader":
        """A quiet reader of the same file, from its start."""
        return Reader(self._settings, self.source.stop, None, self._usual_format, quiet=True)

    def sample(self, name: str) -> list[str]:
        """The first few cells of a column."""
        places = matches(name, self._sample)
        return [*self._sample.values()][places[0]] if places else []

    @property
    def n_passed(self) -> int:
        """The rows that were passed over, because they were learnt earlier."""
        return self.progress.n_passed if self.progress else 0

    @property
    def time_name(self) -> str | None:
        return " ".join(self.time_column.names) if self.time_column else None

    def __iter__(self) -> Iterator[Rows]:
        batches = self.in_file_order()
        is_sorted = self.time_column is not None and self._settings.is_sorted
        if self.progress:
            batches = self.progress.unread(batches, is_sorted)
        if self.time_column:
            batches = self._counting_late(batches)
        if is_sorted:
            batches = self._sorted(batches)
            batches = self.progress.past_frontier(batches) if self.progress else batches
        return batches

    def in_file_order(self) -> Iterator[Rows]:
        source, settings = self.source, self._settings
        batches = self._cut()
        if settings.column is not None and not settings.is_series:
            batches = _with_symbols(source, batches, self.keeps_gaps)
        if self.time_column:
            batches = times.timed(source, self.time_column, batches, self._usual_format)
        elif settings.is_series:
            batches = series.without_totals(source, batches)
            if settings.key is None:  # or else nothing tells whose step a bad row was
                batches = series.with_skipped_as_missing(source, batches)
        if settings.is_series:
            batches = map(partial(_with_keys, source), batches)
        return source.until_failure(batches)

    def _cut(self) -> Iterator[Rows]:
        source, settings = self.source, self._settings
        if settings.column is None:
            if settings.cut is None:
                return self._lines or text.lines(source, keep_blank=True)
            return _CUTS[settings.cut](source)
        names = {VALUE: settings.column} | ({} if settings.key is None else {KEY: settings.key})
        for role, columns in (ATTRIBUTE, settings.attributes), (COPY, self.copied):
            names |= {f"{role} {place}": name for place, name in enumerate(columns)}
        if self.time_column:
            names |= self.time_column.roles
        elif settings.is_series and isinstance(self.table, tables.Delimited):
            names |= series.label_roles(self._sample, settings.names)
        return self.table.rows(names) if self.table else iter([])

    def _counting_late(self, batches: Iterator[Rows]) -> Iterator[Rows]:
        latest, first_line, settings = -np.inf, 0, self._settings
        for rows in batches:
            highest = np.fmax.accumulate(np.append(latest, sorting.times_of(rows)))
            late = rows.lines[sorting.times_of(rows) < highest[:-1]]
            if len(late) and not self.n_late:
                first_line = int(late[0])
                if not settings.is_sorted:
                    self.source.note(first_line, "the row is late, and live input is not sorted")
            latest, self.n_late = highest[-1], self.n_late + len(late)
            yield rows
        if self.n_late and settings.live:
            order = "in time order" if settings.is_sorted else "as they came"
            count = counted(self.n_late, "late row")
            self.source.note(
                None, f"{count} in all, from line {first_line}; rows are taken {order}"
            )

    def _sorted(self, batches: Iterator[Rows]) -> Iterator[Rows]:
        for rows in sorting.by_time(batches):
            # After a signal a file can be read again, but what a pipe has sent would be lost.
            if self.source.stop.status and self._settings.is_file:
                return
            yield rows


def _open_table(source: Source) -> TableFile | None:
    """The table in whichever format it is, or None if the input is empty."""
    if source.is_parquet():
        if find_spec("pyarrow") is None:
            source.fail(None, 'Parquet needs pyarrow: pip install ".[parquet]" in the clone')
        from streamoom.cli.reading.parquet import Parquet

        return Parquet(source)
    blocks = source.whole_lines()
    first = next((block for block in blocks if not block.text.isspace()), None)
    if first is None:
        return None
    text.refuse_xml(source, first, "<?xml")
    kind = json_lines.JsonLines if json_lines.begins(first.text) else tables.Delimited
    return kind(source, first, blocks)


def _with_symbols(source: Source, batches: Iterator[Rows], keeps_gaps: bool) -> Iterator[Rows]:
    """The rows that have a symbol. One that has no key for it is bad."""
    n_gaps = first_gap = 0
    for rows in batches:
        if not (keeps_gaps or all(rows.values)):
            is_filled = np.array(list(map(bool, rows.values)))
            gaps, rows = rows.lines[~is_filled], rows.where(is_filled)
            n_gaps, first_gap = n_gaps + len(gaps), first_gap or int(gaps[0])
        yield _with_keys(source, rows)
    source.note_gaps(n_gaps, first_gap)


def _with_keys(source: Source, rows: Rows) -> Rows:
    if not rows.keys or all(rows.keys):
        return rows
    has_key = np.array(list(map(bool, rows.keys)))
    for line in rows.lines[~has_key].tolist():
        source.reject(line, f"the key {source.settings.key!r} is empty")
    return rows.where(has_key)
