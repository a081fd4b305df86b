"""The ways in which people write dates and times, and the seconds that they stand for."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone
from functools import lru_cache
from itertools import product, repeat
from operator import sub

import numpy as np

from streamoom._native.jit import Floats
from streamoom.cli.reading.names import plain
from streamoom.cli.settings import SPREADSHEET

DAY = 86_400  # seconds
EPOCH = datetime(1970, 1, 1)

# A format is one of strptime's for the date, which any time of day may follow, or one of these.
ISO, QUARTER, NUMBER = "%Y-%m-%d", "quarter", "number"
# For counts: the seconds in one, and the time at which they start.
_COUNTS = {
    "Unix seconds": (1.0, 0),
    "Unix milliseconds": (1e-3, 0),
    "Unix microseconds": (1e-6, 0),
    "Unix nanoseconds": (1e-9, 0),
    SPREADSHEET: (DAY, -25_569 * DAY),
    NUMBER: (1.0, 0),
}
_YEAR_FIRST = "%y/%m/%d"
_COUNTED_SECONDS = 3e8, 4e9  # 1979 to 2096; a number outside these is taken for something else
_FORMATS = [
    ISO,
    QUARTER,
    *("%Y/%m/%d", "%Y.%m.%d", "%y-%m-%d", "%Y-%m", "%Y/%m", "%YM%m", "%m/%Y", "%m-%Y", "%b-%y"),
    *map("".join, product(["%d/%m/", "%m/%d/", "%d-%m-", "%m-%d-", "%d.%m."], ["%Y", "%y"])),
    *map("".join, product(["%d-%b-", "%d/%b/", "%d %b "], ["%Y", "%y"])),
    *("%d %B %Y", "%b %d %Y", "%B %d %Y", "%b %Y", "%B %Y", "%b-%Y", "%Y %b", "%Y-%b", "%d%b%Y"),
]
_CLOCKS = [
    "".join(parts) for parts in product(["%H:%M:%S", "%H:%M", "%H:%M:%S.%f"], ["", "%z", " %z"])
]
_HALF_DAY_CLOCKS = ["%I:%M %p", "%I:%M:%S %p", "%I:%M:%S.%f %p", "%I:%M%p", "%I:%M:%S%p"]
_YEARS = range(1600, 2300)  # what is written like a date outside these is an id
_CLOCK = re.compile(r"[T :]((?:[01]?\d|2[0-3]):\d\d.*)")
_WEEKDAY_OR_COMMA = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +|,", re.IGNORECASE)
_QUARTER = re.compile(r"(?:(\d{4})[-/ ]?Q([1-4]))|(?:Q([1-4])[-/ ](\d{4}))", re.IGNORECASE)
_NUMBER = re.compile(r"-?\d+(\.\d*)?([eE][-+]?\d+)?")
# Spares most columns the formats. Without the last part, version 1.2.10 would be a date.
_MAY_BE_DATE = re.compile(r"(?=.{6,48}$)(?=.*\d\d)(?!\d\.\d+\.\d\d$|\d+\.\d\.\d\d$)")
_NAMES_A_TIME = re.compile(
    r"(?:.*(?:timestamp|datetime|epoch|(?:creat|updat|record|logg|occurr)edat)(?:[mun]?s)?"
    r"|(?:event|unix|start)?time(?:[mun]?s)?|ts|when)"
)
_NAMES_A_DATE = re.compile(r".*date|day|week|(?:year)?month|period|ds|dt")


def formats_of(name: str, cells: Sequence[str], is_named: bool) -> list[str]:
    """The formats that read the most of a column's cells, if that is at least half of them.

    Numbers are times only if the user has named the column, or if its name says so.
    """
    filled = [cell for cell in cells if cell]
    probes = filled[:1] + filled[len(filled) // 2 :][:1] + filled[-1:]
    if 2 * sum(map(bool, map(_NUMBER.fullmatch, filled))) > len(filled):
        return _formats_of_numbers(plain(name), cells, is_named)
    probes = [cell for cell in probes if _MAY_BE_DATE.match(cell)]
    likely = [each for each in _FORMATS if any(_is_plausible(cell, each) for cell in probes)]
    counts = {each: sum(_is_plausible(cell, each) for cell in filled) for each in likely}
    most = max(counts.values(), default=0)
    enough = is_named or 2 * most >= len(cells)
    best = [each for each in likely if counts[each] == most and enough]
    if best and _suggests_year_first(filled, best):
        best.append(_YEAR_FIRST)
    return best[:1] if ISO in best else best


def _suggests_year_first(cells: Sequence[str], rivals: list[str]) -> bool:
    """Whether 17/06/09 and the like are in order, and much closer together, with the year first.

    Nearly all such dates can be read in that way, so that alone raises no doubt.
    """

    def times(date_format: str) -> Floats:
        return seconds(cells, date_format, is_zoned=False)

    if not _is_plausible(cells[0], _YEAR_FIRST):
        return False
    steps = np.diff(own := times(_YEAR_FIRST))
    is_in_order = (steps >= 0).all() or (steps <= 0).all()
    return bool(is_in_order and all(2 * np.ptp(own) < np.ptp(times(each)) for each in rivals))


def _formats_of_numbers(name: str, cells: Sequence[str], is_named: bool) -> list[str]:
    numbers = [cell for cell in cells if _NUMBER.fullmatch(cell)]
    is_date, is_time = _NAMES_A_DATE.fullmatch(name), _NAMES_A_TIME.fullmatch(name)
    # Years that repeat are only a part of the date.
    is_year = name == "year" and (is_named or 2 * len(set(numbers)) > len(numbers) + 1)
    for each, length, allowed in (
        ("%Y%m%d", 8, is_named or is_date or is_time),
        ("%Y%m", 6, is_date),
        ("%Y", 4, is_year),
    ):
        if allowed and all(len(cell) == length and _is_plausible(cell, each) for cell in numbers):
            return [each]
    low, high = _COUNTED_SECONDS
    for each, (unit, start) in _COUNTS.items():
        # A column that is only called "time" is likelier to hold durations than days.
        allowed = is_date or ((is_time and name != "time") if unit == DAY else is_named or is_time)
        if allowed and all(low < start + unit * float(cell) < high for cell in numbers):
            return [each]
    return [NUMBER] * is_named


def _is_plausible(text: str, date_format: str) -> bool:
    return (read := moment(text, date_format)) is not None and read.year in _YEARS


def is_clock(text: str) -> bool:
    """Whether the text is a time of day, without a date."""
    return _CLOCK.fullmatch(f" {text}") is not None and _time_of_day(text) is not None


def moment(text: str, date_format: str) -> datetime | None:
    """The date and time, or None if the text is none in this format, or the format is a count."""
    if date_format == ISO:
        try:
            return datetime.fromisoformat(text)
        except ValueError:
            pass
    if "%H" in date_format or "%I" in date_format:  # the user's own, with the time of day
        return _strptime(text, date_format)
    split = _CLOCK.search(text)
    day = _date(text[: split.start()] if split else text, date_format)
    clock = _time_of_day(split[1]) if split else time.min
    return None if day is None or clock is None else datetime.combine(day, clock)


def moment_at(seconds: float, offset: float | None = None) -> datetime:
    """The time so many seconds after 1970: naive, or in the zone with that offset from UTC."""
    zone = None if offset is None else timezone(timedelta(seconds=offset))
    return (EPOCH + timedelta(seconds=seconds + (offset or 0))).replace(tzinfo=zone)


def _strptime(text: str, pattern: str) -> datetime | None:
    try:
        return datetime.strptime(text, pattern)
    except ValueError:
        return None


# strptime takes several microseconds, and a file has few dates and times of day.
@lru_cache(2**14)
def _date(text: str, date_format: str) -> date | None:
    if date_format == QUARTER:
        if not (parts := _QUARTER.fullmatch(text)):
            return None
        text, date_format = f"{parts[1] or parts[4]} {3 * int(parts[2] or parts[3]) - 2}", "%Y %m"
    elif "%" not in date_format:
        return None
    read = _strptime(text, date_format) or _strptime(_WEEKDAY_OR_COMMA.sub("", text), date_format)
    return read.date() if read else None


@lru_cache(2**17)
def _time_of_day(text: str) -> time | None:
    if text.endswith(("UTC", "GMT")):
        text = text[:-3].rstrip() + "Z"
    patterns = _HALF_DAY_CLOCKS if text[-1] in "Mm" else _CLOCKS
    if patterns is _CLOCKS:
        try:
            return time.fromisoformat(text)
        except ValueError:
            pass
    # strptime keeps only five patterns compiled, so try those with the right number of parts.
    fitting = [each for each in patterns if each.count(":") == text[:6].count(":")]
    read = next(filter(None, map(_strptime, repeat(text), fitting)), None)
    return read.timetz() if read else None


def seconds(texts: Sequence[str], date_format: str, is_zoned: bool) -> Floats:
    """The seconds since 1970, and NaN for a text that is no time in this format.

    Either all times have a zone or none has, and then they count as UTC.
    """
    if date_format in _COUNTS:
        unit, start = _COUNTS[date_format]
        counts = np.array([float(text) if _NUMBER.fullmatch(text) else math.nan for text in texts])
        counts[np.isinf(counts)] = math.nan
        return np.asarray(start + (np.round(counts * unit) if unit == DAY else counts * unit))
    epoch = EPOCH.replace(tzinfo=UTC if is_zoned else None)
    if date_format == ISO:
        with suppress(ValueError, TypeError):  # no loop in Python, unless a text is odd
            spans = map(sub, map(datetime.fromisoformat, texts), repeat(epoch))
            return np.fromiter(map(timedelta.total_seconds, spans), float, len(texts))
    return np.array(
        [
            (read - epoch).total_seconds() if read and bool(read.tzinfo) == is_zoned else math.nan
            for read in map(moment, texts, repeat(date_format))
        ]
    )
