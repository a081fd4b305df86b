"""Reads numbers with a decimal point or a decimal comma, and never guesses between them."""

import math
import re
from collections.abc import Iterator

from streamoom.cli import events
from streamoom.cli.source import Source
from streamoom.cli.terminal import quoted

_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none"}
_LARGEST = 1e100
_MOST_IN_DOUBT = 100_000  # values held back until one of them shows the decimal mark
_OTHER_MARK = {".": ",", ",": "."}
_MARK_NAMES = {".": "point", ",": "comma"}


def _pattern(mark: str) -> re.Pattern[str]:
    whole = rf"\d*|[1-9]\d{{0,2}}(?:[{_OTHER_MARK[mark]}\s'\u2019]\d{{3}})+"
    return re.compile(rf"[-+\u2212]?(?=[{mark}]?\d)(?:{whole})(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?")


_PATTERNS = {mark: _pattern(mark) for mark in _OTHER_MARK}
_GROUPING = re.compile(r"[\s'\u2019]")


def _reading(text: str, mark: str) -> float | None:
    """The number, if it can be one with this decimal mark. NaN for a missing value."""
    if not _PATTERNS[mark].fullmatch(text):
        return math.nan if text.casefold() in _MISSING else None
    digits = _GROUPING.sub("", text).replace(_OTHER_MARK[mark], "")
    return float(digits.replace(",", ".").replace("\u2212", "-"))


def _cells(source: Source) -> Iterator[list[tuple[int, str]]]:
    if source.settings.column is None:
        for texts, _, line_of in events.batches(source):
            yield [(line_of(index), text) for index, text in enumerate(texts)]
    else:
        for lines, (texts,) in events.rows(source):
            yield list(zip(lines, texts, strict=True))


def series(source: Source, mark: str | None) -> Iterator[list[float]]:
    """The values in batches, with NaN for each that is missing."""
    held: list[tuple[int, str]] = []  # from the first that could be read both ways, as 1,234 can
    n_gaps = first_gap = 0
    for cells in _cells(source):
        mark = mark or _shown_mark(cells, source.delimiter)
        if mark is None and (held or any(_is_in_doubt(text) for _, text in cells)):
            held += cells
            if len(held) > _MOST_IN_DOUBT:
                break
            continue
        cells, held = held + cells, []
        values = [_value(source, line, text, mark or ".") for line, text in cells]
        gaps = [line for (line, _), value in zip(cells, values, strict=True) if math.isnan(value)]
        n_gaps, first_gap = n_gaps + len(gaps), first_gap or next(iter(gaps), 0)
        yield values
    for line, text in held:
        if _is_in_doubt(text) and not source.stop.status:
            choices = (f"{_reading(text, m):g} with --decimal {m}" for m in _OTHER_MARK)
            source.fail(line, f"{text} is {', or '.join(choices)}: say which")
    source.note_gaps(n_gaps, first_gap)


def _possible_marks(text: str) -> list[str]:
    if "." not in text and "," not in text:
        return []
    return [mark for mark, pattern in _PATTERNS.items() if pattern.fullmatch(text)]


def _is_in_doubt(text: str) -> bool:
    return len(_possible_marks(text)) > 1


def _shown_mark(cells: list[tuple[int, str]], delimiter: str | None) -> str | None:
    has_points = False
    for _, text in cells:
        if len(marks := _possible_marks(text)) == 1:
            return marks[0]
        has_points |= bool(marks) and "." in text
    # 1.234 is what programs write, unless semicolons tell of a place that has decimal commas.
    return "." if has_points and delimiter != ";" else None


def _value(source: Source, line: int, text: str, mark: str) -> float:
    value = _reading(text, mark)
    if value is not None and not abs(value) > _LARGEST:
        return value
    problem = "is not a number"
    if value is not None:
        problem = f"is larger than {_LARGEST:g}"
    elif _reading(text, _OTHER_MARK[mark]) is not None:
        problem = f"is not a number with a decimal {_MARK_NAMES[mark]}, as the others are"
    elif source.settings.column is None:
        problem += "; for a table, name the --column"
    source.reject(line, f"{quoted(text)} {problem}")
    return math.nan
