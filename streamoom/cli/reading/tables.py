"""Reads named columns of CSV and TSV, with the header wherever and however it was typed."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from streamoom.cli.reading.names import matches, no_such_column
from streamoom.cli.reading.rows import VALUE, Rows, numbered
from streamoom.cli.reading.source import (
    LONGEST_SYMBOL,
    Block,
    Source,
    is_double_spaced,
    without_blank_end,
)
from streamoom.cli.reading.text import refuse_xml
from streamoom.cli.terminal import counted

_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\0"  # for a single column, where a comma is part of the cell
_LONGEST_TITLE = 100  # lines above the header
_LONGEST_ROW = 10_000  # lines
_SAMPLED_ROWS = 200
# A quotation mark is a stray one if so many lines from it on are whole rows by themselves.
_WHOLE_ROWS_IN_TSV, _WHOLE_ROWS_IN_CSV = 2, 6
_QUOTED = re.compile(r'"((?:[^"]|"")*+)"')


class _Header(NamedTuple):
    line: int
    n_lines: int
    delimiter: str
    cells: list[str]  # without empty ones at the end


def _reader(lines: Iterable[str], delimiter: str, strict: bool = True) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _lines(text: str) -> list[str]:
    return io.StringIO(text, "\n").readlines()


def _trimmed(row: list[str]) -> list[str]:
    cells = [cell.strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _unquoted(cell: str) -> str:
    """A cell's text, without its quotation marks if they are as a spreadsheet puts them."""
    return inner[1].replace('""', '"') if (inner := _QUOTED.fullmatch(cell.strip())) else cell


def _find_header(source: Source, first: Block, blocks: Iterator[Block]) -> tuple[_Header, Block]:
    """The first row with all the names, and what has been read after it."""
    names, given = source.settings.names, source.settings.delimiter
    lone = "\t" if source.name.lower().removesuffix(".gz").endswith(".tsv") else _NO_DELIMITER
    lines: list[str] = []
    widest = _Header(first.line, 1, lone, [])
    for block in chain([first], blocks):
        found = []
        lines += _lines(block.text)
        for at, text in enumerate(lines[:_LONGEST_TITLE]):
            near = lines[at : at + _LONGEST_TITLE]
            is_open = text.count('"') % 2
            seen = "".join(near) if is_open else text
            for delimiter in given or [d for d in _DELIMITERS if d in seen] or lone:
                reader = _reader(near, delimiter)
                try:
                    row, n_lines = next(reader), reader.line_num
                except csv.Error:
                    if is_open and delimiter != "\t":
                        continue
                    row, n_lines = [*map(_unquoted, text.split(delimiter))], 1
                header = _Header(first.line + at, n_lines, delimiter, _trimmed(row))
                widest = max(widest, header, key=lambda each: len(each.cells))
                if all(matches(name, header.cells) for name in names):
                    found.append(header)
        if found:
            # A title may be the column's name alone, and then a wider header follows it.
            header = next((each for each in found if len(each.cells) > 1), found[0])
            after = header.line + header.n_lines
            return header, Block(after, "".join(lines[after - first.line :]))
        if len(lines) > _LONGEST_TITLE:
            break
    if len(widest.cells) < 2 or "</" in first.text or "/>" in first.text:
        refuse_xml(source, first, "<")
    if any(text.startswith('{"') for text in lines):
        source.fail(first.line, "this is not JSON Lines, which has an object on every line")
    source.fail(widest.line, no_such_column(names, widest.cells))


class Delimited:
    """A table of CSV or TSV."""

    def __init__(self, source: Source, first: Block, blocks: Iterator[Block]) -> None:
        csv.field_size_limit(LONGEST_SYMBOL + 1)
        self._source = source
        self._header, rest = _find_header(source, first, blocks)
        self._delimiter, self._width = self._header.delimiter, len(self._header.cells)
        # Semicolons tell of a place that has decimal commas.
        self.has_points: bool | None = False if self._delimiter == ";" else None
        self._blocks = without_blank_end(chain([rest], blocks), self._delimiter)
        self._first = next(self._blocks, Block(rest.line, ""))
        self._keeps_blank = self._width == 1 and not is_double_spaced(self._first.text)

    @property
    def names(self) -> list[str]:
        return [name for name in self._header.cells if self._header.cells.count(name) == 1]

    def sample(self) -> dict[str, list[str]]:
        lines = self._first.text.split("\n", _SAMPLED_ROWS)[:-1]
        rows = [next(_reader([line], self._delimiter, strict=False)) for line in lines]
        rows = [row for row in rows if len(row) >= self._width and _trimmed(row)]
        return {
            name: [row[place].strip() for row in rows]
            for place, name in enumerate(self._header.cells)
            if self._header.cells.count(name) == 1
        }

    def rows(self, names: dict[str, str]) -> Iterator[Rows]:
        places = {}
        for role, name in names.items():
            places[role], *others = matches(name, self._header.cells)
            if others:
                problem = f"{len(others) + 1} columns are called {name!r}"
                self._source.fail(self._header.line, problem)
        filler = {"", self._header.cells[places[VALUE]]}
        for block in chain([self._first], self._blocks):
            rows, lines = self._split(block, places), None
            if rows is None:
                rows = self._parsed(block.line, lines := _lines(block.text), places)
            if not filler.isdisjoint(rows.values):
                lines = lines or _lines(block.text)
                rows = rows.where(
                    [
                        value not in filler or self._is_data(lines[line - block.line])
                        for line, value in zip(rows.lines.tolist(), rows.values, strict=True)
                    ]
                )
            yield rows

    def _is_data(self, line: str) -> bool:
        """Whether the line is neither an empty row among several columns, nor a header again."""
        cells = _trimmed([*map(_unquoted, line.split(self._delimiter))])
        return cells != self._header.cells if cells else self._keeps_blank

    def _split(self, block: Block, places: dict[str, int]) -> Rows | None:
        """A block of whole rows without quotes, split about four times as fast as it is parsed."""
        text, delimiter, width = block.text, self._delimiter, self._width
        if '"' in text or delimiter == " ":
            return None
        # Each line end becomes a cell, which shows whether the rows are whole.
        widened = text.replace("\n", f"{delimiter}\n{delimiter}")
        n_rows, cells = (len(widened) - len(text)) // 2, widened.split(delimiter)
        if cells[width :: width + 1] != ["\n"] * n_rows:
            return None
        return Rows(
            numbered(block.line, n_rows),
            {role: [*map(str.strip, cells[at : -1 : width + 1])] for role, at in places.items()},
        )

    def _parsed(self, first_line: int, lines: list[str], places: dict[str, int]) -> Rows:
        """The rows of these lines. A quoted cell may run on, and then `lines` grows."""
        # Whole rows would keep the garbage collector busy. The 0 makes a tuple of one cell too.
        pick, width = itemgetter(*places.values(), 0), self._width
        starts: list[int] = []
        picked, at = [], 0
        while at < len(lines):
            reader = _reader(map(lines.__getitem__, range(at, len(lines))), self._delimiter)
            start = at
            with suppress(csv.Error):
                for n_read, row in enumerate(reader, 1):
                    if reader.line_num > n_read or (len(row) != width and not self._fits(row)):
                        break
                    picked.append(pick(row))
                    at += 1
            starts += range(start, at)
            if at < len(lines):
                row, n_lines = self._odd_row(first_line + at, lines, at)
                if row is not None:
                    picked.append(pick(row))
                    starts.append(at)
                at += n_lines
        return Rows(
            first_line + np.array(starts, np.int64),
            {role: [*map(str.strip, map(itemgetter(n), picked))] for n, role in enumerate(places)},
        )

    def _fits(self, row: list[str]) -> bool:
        return len(row) >= self._width and not "".join(row[self._width :]).strip()

    def _odd_row(self, line: int, lines: list[str], at: int) -> tuple[list[str] | None, int]:
        """A row that is blank, bad or of several lines, and how many. A bad one takes one line."""
        reader = _reader(self._running_on(lines, at), self._delimiter)
        try:
            row = next(reader)
            if self._fits(row):
                return row, reader.line_num
            if not (cells := _trimmed(row)):
                return [""] * self._width, reader.line_num
            size = counted(min(len(row), max(len(cells), self._width)), "cell")
            problem = f"the row has {size}, and the header has {self._width}"
        except csv.Error as error:
            problem = f"a quotation mark is not closed or out of place: {error}"
        if self._delimiter == "\t" and self._fits(row := lines[at].split("\t")):
            return [*map(_unquoted, row)], 1
        if not self._source.stop.status:
            self._source.reject(line, problem)
        return None, 1

    def _running_on(self, lines: list[str], at: int) -> Iterator[str]:
        """The lines that a quoted cell may take, from later blocks if need be."""
        is_tsv = self._delimiter == "\t"
        most = _WHOLE_ROWS_IN_TSV if is_tsv else _WHOLE_ROWS_IN_CSV
        all_whole = is_tsv or self._width > 1
        for n_lines, place in enumerate(range(at, at + _LONGEST_ROW), 1):
            if place == len(lines):
                if (block := next(self._blocks, None)) is None:
                    return
                lines += _lines(block.text)
            all_whole = all_whole and self._fits(lines[place].split(self._delimiter))
            if all_whole and n_lines == most:
                return
            yield lines[place]
