"""Keeps a series without dates in step: a bad row is a missing step, and a total is no step."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from streamoom.cli.reading.rows import KEY, VALUE, Rows, joined
from streamoom.cli.reading.source import Source
from streamoom.cli.terminal import counted

_KEPT = VALUE, KEY
_MOST_LABEL_COLUMNS, _LONGEST_FOOTER = 4, 20
_TOTAL = r"(?:grand |sub-?)?totals?|totale|totaal|sum|summe|gesamt|suma|итого|合计|合計"
_STATISTIC = r"average|avg|mean|median|min(?:imum)?|max(?:imum)?|count"
_IS_TOTAL = re.compile(rf"(?:{_TOTAL})\b", re.IGNORECASE).match
_IS_LABEL = re.compile(rf"(?:{_TOTAL}|{_STATISTIC})\b", re.IGNORECASE).match


def label_roles(sample: dict[str, list[str]], taken: list[str]) -> dict[str, str]:
    """The columns in which a footer may have its label: not those that begin with such words."""
    names = [name for name, cells in sample.items() if not any(map(_IS_LABEL, cells[:2]))]
    names = [name for name in names if name not in taken][:_MOST_LABEL_COLUMNS]
    return {f"label {name}": name for name in names}


def without_totals(source: Source, batches: Iterator[Rows]) -> Iterator[Rows]:
    """The rows, less the last few if each has a label such as "Total" or "Average"."""
    footer: list[Rows] = []
    for rows in batches:
        rows = joined([*footer, rows]) if footer else rows
        labels = [column for role, column in rows.cells.items() if role not in _KEPT]
        end = len(rows)
        while end > max(len(rows) - _LONGEST_FOOTER, 0) and _labelled(labels, end - 1):
            end -= 1
        totals = {text for column in labels for text in filter(_IS_TOTAL, set(column))}
        is_total = np.zeros(end, bool)
        for column in labels if totals else []:
            is_total |= np.array([text in totals for text in column[:end]], bool)
        for line in rows.lines[:end][is_total].tolist():
            source.note(line, "a row that is labelled as a total is left out")
        footer = [rows[end:]] * (end < len(rows))
        kept = {role: column[:end] for role, column in rows.cells.items() if role in _KEPT}
        yield Rows(rows.lines[:end], kept).where(~is_total)
    for rows in footer:
        count = counted(len(rows), "row")
        source.note(int(rows.lines[0]), f"a footer of {count} with totals is left out")


def _labelled(labels: list[Sequence[str]], place: int) -> bool:
    return any(_IS_LABEL(column[place]) for column in labels)


def with_skipped_as_missing(source: Source, batches: Iterator[Rows]) -> Iterator[Rows]:
    """The rows, and an empty one for each that `--skip-bad` dropped between them."""
    skipped: list[int] = []
    source.skipped_lines, last = skipped, 0
    for rows in filter(None, batches):
        before, last = last, int(rows.lines[-1])
        lines = np.setdiff1d([n for n in skipped if before < n < last], rows.lines).astype(np.int64)
        skipped[:] = [line for line in skipped if line > last]
        if len(lines):
            rows = joined([rows, Rows(lines, {VALUE: [""] * len(lines)})])
            rows = rows.take(rows.lines.argsort())
        yield rows
