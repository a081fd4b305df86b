"""Reads named fields of JSON Lines. Numbers stay as they were typed."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import chain
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from streamoom._core.text import canonical
from streamoom.cli.reading.names import matches, no_such_column
from streamoom.cli.reading.rows import ATTRIBUTE, COPY, VALUE, Rows, numbered
from streamoom.cli.reading.source import Block, Source

_BEGINNING = re.compile(r'\s*(\[\s*)?\{\s*["}]|\s*[\[{]\s*$')
_DECODE = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str).raw_decode
_MINUS_ZERO = re.compile(r":\s*-0(?![.eE])")  # the one integer that would not stay as typed
_SPELT = {None: "", True: "true", False: "false"}
_SAMPLED_RECORDS = 200
_RECORDS_BEFORE_WARNING = 10_000  # in live input, if none of them has the field


def begins(text: str) -> bool:
    """Whether the text starts as JSON does."""
    return _BEGINNING.match(text) is not None


class JsonLines:
    """A table with an object on each line."""

    has_points: bool | None = True

    def __init__(self, source: Source, first: Block, blocks: Iterator[Block]) -> None:
        self._source, self._blocks = source, chain([first], blocks)
        self._records = []
        for text in first.text.lstrip().split("\n", _SAMPLED_RECORDS)[:-1]:
            with suppress(ValueError):
                self._records.append(_record(text.strip()))
        self._fields = list(dict.fromkeys(chain.from_iterable(self._records)))

    @property
    def names(self) -> list[str]:
        return self._fields

    def sample(self) -> dict[str, list[str]]:
        columns = {}
        for name in dict.fromkeys([*self._fields, *self._source.settings.names]):
            with suppress(ValueError):
                columns[name] = [_value(record, name) for record in self._records]
        return columns

    def rows(self, names: dict[str, str]) -> Iterator[Rows]:
        source, n_records, found = self._source, 0, False
        unseen = {role for role in names if role.startswith(ATTRIBUTE)}
        absent = no_such_column([names[VALUE]], self._fields)
        for block in self._blocks:
            rows = _regular_rows(names, block) or _rows(source, names, block)
            if "\\u" in block.text:  # escapes hide characters from `whole_lines`
                for role, column in rows.cells.items():
                    rows.cells[role] = list(map(canonical, column))
            found = found or any(rows.values)
            unseen = {role for role in unseen if not any(rows.cells[role])}
            overdue = n_records < _RECORDS_BEFORE_WARNING <= n_records + len(rows)
            if overdue and not found and source.settings.live:
                source.note(int(rows.lines[-1]), f"so far {absent}")
            n_records += len(rows)
            yield rows
        if n_records and not (found or matches(names[VALUE], self._fields) or source.stop.status):
            source.fail(None, absent)
        for role in sorted(unseen) if n_records and not source.stop.status else []:
            if not matches(names[role], self._fields):
                source.fail(None, no_such_column([names[role]], self._fields))


@cache
def _decoder(*names: str) -> Any:
    """A decoder that builds only these fields, which is several times as fast as all of them."""
    fields = {f"field{place}": name for place, name in enumerate(names)}
    kind = msgspec.defstruct("Row", list(fields), rename=fields, gc=False)
    return msgspec.json.Decoder(kind, float_hook=str)


def _regular_rows(names: dict[str, str], block: Block) -> Rows | None:
    """A shortcut for a block in which each line has the very names, with strings or numbers."""
    distinct = list(dict.fromkeys(names.values()))
    try:
        records = _decoder(*distinct).decode_lines(encoded := block.text.encode())
    except (msgspec.DecodeError, RecursionError):
        return None
    if len(records) != np.count_nonzero(np.frombuffer(encoded, np.uint8) == ord("\n")):
        return None
    cells: dict[str, Sequence[str]] = {}
    for role, name in names.items():
        column = list(map(attrgetter(f"field{distinct.index(name)}"), records))
        kinds = set(map(type, column))
        if kinds - {str, int} or (int in kinds and 0 in column and _MINUS_ZERO.search(block.text)):
            return None
        cells[role] = list(map(str.strip, map(str, column) if int in kinds else column))
    return Rows(numbered(block.line, len(records)), cells)


def _rows(source: Source, names: dict[str, str], block: Block) -> Rows:
    lines, records = [], []
    for line, text in enumerate(map(str.strip, block.text.split("\n")), block.line):
        if not text:
            continue
        try:
            record = _record(text)
            records.append([_value(record, n, role.startswith(COPY)) for role, n in names.items()])
            lines.append(line)
        except ValueError as error:
            source.reject(line, str(error))
    return Rows(
        np.array(lines, np.int64),
        {role: [values[place] for values in records] for place, role in enumerate(names)},
    )


def _record(text: str) -> dict[str, Any]:
    try:
        record, end = _DECODE(text)
    except (ValueError, RecursionError):
        record = end = None
    if type(record) is not dict or end != len(text):
        raise ValueError("this is not JSON Lines, which has one whole JSON object on each line")
    return record


def _value(record: Any, name: str, is_copy: bool = False) -> str:
    """A field's text, empty if it is missing. `user.id` reaches into nested objects."""
    if type(record) is not dict:
        return ""
    outer, dot, inner = name.partition(".")
    values, places = list(record.values()), matches(name, record)
    if not places:
        nested = matches(outer, record) if dot else []
        return _value(values[nested[0]], inner, is_copy) if nested else ""
    if len(places) > 1:
        raise ValueError(f"{len(places)} fields are called {name!r}")
    if isinstance(value := values[places[0]], list | dict):
        if is_copy:
            return json.dumps(value, ensure_ascii=False)
        raise ValueError(f"the field {name!r} holds a list or an object, and not one value")
    return value.strip() if isinstance(value, str) else _SPELT[value]
