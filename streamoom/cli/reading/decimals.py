"""Reads numbers with a decimal point or a decimal comma, and never guesses between them."""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import repeat

from streamoom.cli.reading.rows import Rows
from streamoom.cli.reading.source import Source
from streamoom.cli.terminal import quoted

_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none"}
_LARGEST = 1e100
_MOST_IN_DOUBT = 100_000  # values held back until one of them shows the decimal mark
_LEAST_NUMBERS = 0.9  # their share of a column of numbers, which may have a few bad cells
_PADDED = re.compile(r"0\d")
_OTHER_MARK = {".": ",", ",": "."}
_MARK_NAMES = {".": "point", ",": "comma"}
_WHOLE = re.compile(r"[-+\u2212]?[1-9]\d{0,2}")  # what could stand beside grouped thousands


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


class Numbers:
    """Reads a column's numbers. `mark` is the decimal mark, once that is known.

    `usual_mark` settles a doubt that the values leave open. `has_points` is the table's.
    """

    def __init__(
        self, source: Source, mark: str | None, usual_mark: str | None, has_points: bool | None
    ) -> None:
        self.mark, self._source, self._usual_mark = mark, source, usual_mark
        self._has_points = has_points
        self._has_whole_numbers = False

    def read(self, batches: Iterator[Rows]) -> Iterator[tuple[Rows, list[float]]]:
        """Each batch with its values, and NaN for each that is missing."""
        n_gaps = first_gap = 0
        for rows in self._settled(batches):
            lines, mark = rows.lines.tolist(), self.mark or "."
            values = list(map(_value, repeat(self._source), lines, rows.values, repeat(mark)))
            gaps = [line for line, value in zip(lines, values, strict=True) if math.isnan(value)]
            n_gaps, first_gap = n_gaps + len(gaps), first_gap or min(gaps, default=0)
            yield rows, values
        self._source.note_gaps(n_gaps, first_gap)

    def _settled(self, batches: Iterator[Rows]) -> Iterator[Rows]:
        """Holds batches back from the first value that could be read both ways, as 1,234 can."""
        held: list[Rows] = []
        n_held = 0
        for rows in batches:
            if self.mark is None:
                shown = (marks[0] for marks in map(_possible_marks, rows.values) if len(marks) == 1)
                self.mark = next(shown, None)
                self._has_whole_numbers |= any(map(_WHOLE.fullmatch, rows.values))
            held.append(rows)
            if self.mark is None and (n_held or any(map(_is_in_doubt, rows.values))):
                n_held += len(rows)
                if n_held <= _MOST_IN_DOUBT and self._source.settings.is_sorted:
                    continue
                self.mark = self._assumed_mark(held)
            yield from held
            held = []
        if held and not self._source.stop.status:
            self.mark = self._assumed_mark(held)
            yield from held

    def _assumed_mark(self, held: list[Rows]) -> str:
        """The mark of values that never showed it, if there is a safe one. Otherwise, ask."""
        cells = (cell for rows in held for cell in zip(rows.lines, rows.values, strict=True))
        line, text = next(cell for cell in cells if _is_in_doubt(cell[1]))
        # 1.234 is what programs write, but they would not write 950 beside it.
        is_written = not (self._has_whole_numbers and self._source.settings.is_sorted)
        has_points = is_written if self._has_points is None else self._has_points
        if mark := self._usual_mark or ("." if has_points and "." in text else None):
            return mark
        choices = (f"{_reading(text, m):g} with --decimal {m}" for m in _OTHER_MARK)
        self._source.fail(int(line), f"{text} is {', or '.join(choices)}: say which")


def are_fractions(cells: Sequence[str]) -> bool:
    """Whether these are numbers, some of them with decimals, and not codes that look like that."""
    texts = [text for text in cells if text.casefold() not in _MISSING]
    for mark in _OTHER_MARK:
        numbers = list(filter(_PATTERNS[mark].fullmatch, texts))
        fractions = [text for text in numbers if mark in text]
        if mark == ",":  # 1,234 may be a whole number
            fractions = [text for text in fractions if not _is_in_doubt(text)]
        if fractions and len(numbers) >= _LEAST_NUMBERS * len(texts):
            return not any(map(_PADDED.match, numbers))
    return False


class Attribute:
    """Reads a column in which each cell may be a number, a category or absent."""

    def __init__(self, sample: Sequence[str], mark: str | None, has_points: bool | None) -> None:
        shown = (marks[0] for marks in map(_possible_marks, sample) if len(marks) == 1)
        self._mark = mark or next(shown, "," if has_points is False else ".")
        # Among categories, NA may be one.
        self._is_numeric = all(_reading(text, self._mark) is not None for text in sample)

    def read(self, cells: Sequence[str]) -> Sequence[float | str | None]:
        found = {text: self._value(text) for text in set(cells)}
        return list(map(found.__getitem__, cells))

    def _value(self, text: str) -> float | str | None:
        number = _reading(text, self._mark)
        if number is None or _PADDED.match(text) or (text.isdigit() and number >= 2**53):
            return text  # an id must not be confused with another
        if math.isnan(number):
            return None if self._is_numeric or not text else text
        return number


def _possible_marks(text: str) -> list[str]:
    if "." not in text and "," not in text:
        return []
    return [mark for mark, pattern in _PATTERNS.items() if pattern.fullmatch(text)]


def _is_in_doubt(text: str) -> bool:
    return len(_possible_marks(text)) > 1


def _value(source: Source, line: int, text: str, mark: str) -> float:
    value = _reading(text, mark)
    if value is not None and not abs(value) > _LARGEST:
        return value
    problem = "is not a number"
    if value is not None:
        problem = f"is larger than {_LARGEST:g}"
    elif _reading(text, _OTHER_MARK[mark]) is not None:
        problem = f"is not a number with a decimal {_MARK_NAMES[mark]}, as the others are"
    elif not source.settings.is_series:
        problem += "; --symbols keeps the values as typed"
    elif source.settings.column is None:
        problem += "; for a table, name the --column"
    source.reject(line, f"{quoted(text)} {problem}", is_slight=True)
    return math.nan
