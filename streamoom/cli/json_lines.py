"""Reads named fields of JSON Lines. Numbers stay as they were typed."""

import json
import re
from collections.abc import Iterator
from functools import cache
from itertools import chain
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from streamoom.cli.source import Block, Source
from streamoom.cli.tables import Rows, matches, no_such_column

_BEGINNING = re.compile(r'\s*(\[\s*)?\{\s*["}]|\s*[\[{]\s*$')
_DECODE = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str).raw_decode
_MINUS_ZERO = re.compile(r":\s*-0")  # the one integer that would not stay as typed
_SPELT = {None: "", True: "true", False: "false"}
_PATIENCE = 10_000  # records, if none of them has the field


def begins(text: str) -> bool:
    return _BEGINNING.match(text) is not None


def read(source: Source, names: list[str], first: Block, blocks: Iterator[Block]) -> Iterator[Rows]:
    n_records, found = 0, False
    for block in chain([first], blocks):
        rows = _regular_rows(names, block) or _rows(source, names, block)
        n_records, found = n_records + len(rows.lines), found or any(rows.columns[0])
        if not found and n_records > _PATIENCE:
            break
        yield rows
    if n_records and not found and not source.stop.status:
        fields = list(_record(first.text.strip().partition("\n")[0].strip()))
        source.fail(None, no_such_column(names[:1], fields))


@cache
def _decoder(*names: str) -> Any:
    """It builds only these fields, which is several times as fast as building every one."""
    fields = {f"field{place}": name for place, name in enumerate(names)}
    kind = msgspec.defstruct(
        "Row", [(field, str | int) for field in fields], rename=fields, gc=False
    )
    return msgspec.json.Decoder(kind)


def _regular_rows(names: list[str], block: Block) -> Rows | None:
    """With no loop in Python, if each line is an object with the very names, and plain values."""
    try:
        records = _decoder(*names).decode_lines(encoded := block.text.encode())
    except (msgspec.DecodeError, RecursionError):
        return None
    if len(records) != np.count_nonzero(np.frombuffer(encoded, np.uint8) == ord("\n")):
        return None
    values = (map(attrgetter(f"field{place}"), records) for place in range(len(names)))
    columns = [list(map(str.strip, map(str, column))) for column in values]
    if any("0" in column for column in columns) and _MINUS_ZERO.search(block.text):
        return None
    return Rows(range(block.line, block.line + len(records)), columns)


def _rows(source: Source, names: list[str], block: Block) -> Rows:
    lines: list[int] = []
    columns: list[list[str]] = [[] for _ in names]
    for line, text in enumerate(map(str.strip, block.text.split("\n")), block.line):
        if not text:
            continue
        try:
            record = _record(text)
            values = [_value(record, name) for name in names]
        except ValueError as error:
            source.reject(line, str(error))
            continue
        lines.append(line)
        for column, value in zip(columns, values, strict=True):
            column.append(value)
    return Rows(lines, columns)


def _record(text: str) -> dict[str, Any]:
    try:
        record, end = _DECODE(text)
    except (ValueError, RecursionError):
        record = end = None
    if type(record) is not dict or end != len(text):
        raise ValueError("this is not JSON Lines, which has one whole JSON object on each line")
    return record


def _value(record: Any, name: str) -> str:
    """Empty if it is missing. A name such as `user.id` reaches into nested objects."""
    if type(record) is not dict:
        return ""
    outer, dot, inner = name.partition(".")
    values, places = list(record.values()), matches(name, record)
    if not places:
        nested = matches(outer, record) if dot else []
        return _value(values[nested[0]], inner) if nested else ""
    if len(places) > 1:
        raise ValueError(f"{len(places)} fields are called {name!r}")
    if isinstance(value := values[places[0]], list | dict):
        raise ValueError(f"the field {name!r} holds a list or an object, and not one value")
    return value.strip() if isinstance(value, str) else _SPELT[value]
