"""Reads named columns of CSV and TSV, with the header wherever and however it was typed."""

import csv
import io
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

from streamoom.cli.source import LONGEST_SYMBOL, Block, Source
from streamoom.cli.terminal import counted, quoted

_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\0"  # for a single column, where a comma is part of the cell
_LONGEST_TITLE = 100  # lines above the header
_MOST_NAMES_LISTED = 12


class Rows(NamedTuple):
    lines: Sequence[int]
    columns: list[list[str]]


class _Header(NamedTuple):
    line: int
    delimiter: str
    cells: list[str]  # without empty ones at the end


def matches(name: str, candidates: Iterable[str]) -> list[int]:
    """Where the name is; failing that, where it is in another letter case or spacing."""
    listed = list(candidates)
    if name in listed:
        return [place for place, candidate in enumerate(listed) if candidate == name]
    return [place for place, candidate in enumerate(listed) if _plain(candidate) == _plain(name)]


def _plain(name: str) -> str:
    return "".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def no_such_column(names: list[str], present: Sequence[str]) -> str:
    missing = next((name for name in names if not matches(name, present)), names[0])
    more = ", ..." * (len(present) > _MOST_NAMES_LISTED)
    listed = ", ".join(map(quoted, present[:_MOST_NAMES_LISTED])) + more
    return f"there is no column {missing!r} among {listed}"


def _reader(lines: Iterable[str], delimiter: str, strict: bool = True) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _lines(block: Block) -> list[str]:
    return io.StringIO(block.text, "\n").readlines()


def _trimmed(row: list[str]) -> list[str]:
    cells = [cell.strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _find_header(
    source: Source, names: list[str], first: Block, blocks: Iterator[Block]
) -> tuple[_Header, Block]:
    """The first line with all the names, and the rest of its block."""
    given, widest = source.settings.delimiter, _Header(first.line, _NO_DELIMITER, [])
    for block in chain([first], blocks):
        found, lines = [], _lines(block)
        for line, text in enumerate(lines[:_LONGEST_TITLE], block.line):
            for delimiter in given or [d for d in _DELIMITERS if d in text] or _NO_DELIMITER:
                cells = _trimmed(next(_reader([text], delimiter, strict=False)))
                header = _Header(line, delimiter, cells)
                widest = max(widest, header, key=lambda each: len(each.cells))
                if all(matches(name, cells) for name in names):
                    found.append(header)
        if found:
            # A title may be the column's name alone, and then a wider header follows it.
            header = next((each for each in found if len(each.cells) > 1), found[0])
            return header, Block(header.line + 1, "".join(lines[header.line + 1 - block.line :]))
        if block.line + len(lines) > first.line + _LONGEST_TITLE:
            break
    if any(cell.startswith('{"') for cell in widest.cells):
        source.fail(first.line, "this is not JSON Lines, which has an object on every line")
    source.fail(widest.line, no_such_column(names, widest.cells))


def read(source: Source, names: list[str], first: Block, blocks: Iterator[Block]) -> Iterator[Rows]:
    csv.field_size_limit(LONGEST_SYMBOL + 1)
    header, rest = _find_header(source, names, first, blocks)
    source.delimiter = header.delimiter
    places = []
    for name in names:
        place, *others = matches(name, header.cells)
        if others:
            source.fail(header.line, f"{len(others) + 1} columns are called {name!r}")
        places.append(place)
    for block in chain([rest], blocks):
        yield _regular_rows(header, places, block) or _rows(source, header, places, block, blocks)


def _regular_rows(header: _Header, places: list[int], block: Block) -> Rows | None:
    """With no loop in Python, if each line is one full row. Most blocks are like that."""
    text, delimiter, width = block.text, header.delimiter, len(header.cells)
    if '"' in text or delimiter == " ":
        n_rows = len(lines := text.split("\n")[:-1])
        try:
            rows = list(_reader(lines, delimiter))
        except csv.Error:
            return None
        if len(rows) != n_rows or set(map(len, rows)) != {width}:
            return None
        raw = [list(map(itemgetter(place), rows)) for place in places]
    else:
        # Without quotes there is nothing to parse, and a list for each row would take longer
        # than learning it. Each line end becomes a cell, which shows whether rows are full.
        widened = text.replace("\n", f"{delimiter}\n{delimiter}")
        n_rows, cells = (len(widened) - len(text)) // 2, widened.split(delimiter)
        if cells[width :: width + 1] != ["\n"] * n_rows:
            return None
        raw = [cells[place : -1 : width + 1] for place in places]
    columns = [list(map(str.strip, column)) for column in raw]
    if not all(columns[0]) or header.cells[places[0]] in columns[0]:
        return None
    return Rows(range(block.line, block.line + n_rows), columns)


def _rows(
    source: Source, header: _Header, places: list[int], block: Block, later: Iterator[Block]
) -> Rows:
    """Row by row. A quoted cell may run on into later blocks, which are then read as well."""
    lines = _lines(block)
    n_lines = len(lines)

    def further_lines() -> Iterator[str]:
        nonlocal n_lines
        for more in map(_lines, later):
            n_lines += len(more)
            yield from more

    reader = _reader(chain(lines, further_lines()), header.delimiter)
    numbers: list[int] = []
    rows, width = Rows(numbers, [[] for _ in places]), len(header.cells)
    while reader.line_num < n_lines:
        line = block.line + reader.line_num
        try:
            row = next(reader)
        except csv.Error as error:
            if not source.stop.status:
                source.reject(line, f"a quotation mark is not closed or out of place: {error}")
            continue
        cells = _trimmed(row)
        if not cells or cells == header.cells:  # files that were joined repeat the header
            continue
        if len(cells) > width or len(row) < width:
            size = counted(min(len(row), max(len(cells), width)), "cell")
            source.reject(line, f"the row has {size}, and the header has {width}")
            continue
        numbers.append(line)
        for column, place in zip(rows.columns, places, strict=True):
            column.append(row[place].strip())
    return rows
