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
_FEWEST_TOTALLED, _TOTAL_ROUNDING = 5, 1e-4
_OTHER_MARK = {".": ",", ",": "."}
_MARK_NAMES = {".": "point", ",": "comma"}

Cells = list[tuple[int, str]]  # each with its line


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


def _cells(source: Source) -> Iterator[Cells]:
    if source.settings.column is None:
        for texts, _, line_of in events.batches(source):
            yield [(line_of(index), text) for index, text in enumerate(texts)]
    else:
        for lines, (texts,) in events.rows(source):
            yield list(zip(lines, texts, strict=True))


def series(source: Source, mark: str | None) -> Iterator[list[float]]:
    """The values in batches, with NaN for each that is missing, and without a total at the end."""
    n_values = n_gaps = first_gap = last_line = 0
    total = largest = 0.0
    suspect: list[float] = []  # the latest value, while it looks like the total of all before it
    for cells, shown in _marked(source, mark):
        values, suspect = suspect, []
        for last_line, text in cells:
            values.append(value := _value(source, last_line, text, shown))
            is_total = (
                n_values >= _FEWEST_TOTALLED
                and abs(value) > 2 * largest
                and math.isclose(value, total, rel_tol=_TOTAL_ROUNDING)
            )
            if math.isnan(value):
                n_gaps, first_gap = n_gaps + 1, first_gap or last_line
            else:
                n_values, total, largest = n_values + 1, total + value, max(largest, abs(value))
        if is_total:
            suspect = [values.pop()]
        yield values
    if suspect:
        source.note(last_line, f"{suspect[0]:g} is left out, as the total of the values above it")
    source.note_gaps(n_gaps, first_gap)


def _marked(source: Source, mark: str | None) -> Iterator[tuple[Cells, str]]:
    """Cells with their decimal mark, once that is known or makes no difference."""
    held: Cells = []  # from the first that could be read both ways, as 1,234 can
    for cells in filter(None, _cells(source)):
        mark = mark or _shown_mark(cells, source.delimiter)
        if mark is None and (held or any(_is_in_doubt(text) for _, text in cells)):
            held += cells
            if len(held) > _MOST_IN_DOUBT:
                break
        else:
            yield held + cells, mark or "."
            held = []
    for line, text in held:
        if _is_in_doubt(text) and not source.stop.status:
            choices = (f"{_reading(text, m):g} with --decimal {m}" for m in _OTHER_MARK)
            source.fail(line, f"{text} is {', or '.join(choices)}: say which")


def _possible_marks(text: str) -> list[str]:
    if "." not in text and "," not in text:
        return []
    return [mark for mark, pattern in _PATTERNS.items() if pattern.fullmatch(text)]


def _is_in_doubt(text: str) -> bool:
    return len(_possible_marks(text)) > 1


def _shown_mark(cells: Cells, delimiter: str | None) -> str | None:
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
