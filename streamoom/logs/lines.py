"""What a log line says besides its message: its time, and whether it belongs to a stack trace."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache

from streamoom.logs.lexicon import CALENDAR, LEVELS

CONTINUATION = "continuation"  # the field of `x` that marks a line as no event of its own

_HEADER_CHARACTERS = 120
_MONTHS = {name.title(): number for number, name in enumerate(CALENDAR.split()[:12], 1)}
_MONTH = "|".join(_MONTHS)
# A clock is found by its minutes and seconds, which is quick. The date and the hour come before.
_CLOCK = re.compile(
    r"(:\d\d:\d\d(?!:\d\d\b)(?:[.,]\d+)?)(?: ([AP])M\b)?"
    r"(?: ?(Z\b|[+-](?:0\d|1[0-4]):?(?:00|30|45)\b))?(?: ((?:19|20)\d\d)\b)?"
)
_DATE_CHARACTERS = 22
_DATES = [
    re.compile(rf"(?<!\d){date}(?P<hour>\d\d?)$")
    for date in (
        r"(?P<year>\d{4})[-/.](?P<month>\d\d)[-/.](?P<day>\d\d)[T _-]",
        rf"(?P<day>\d\d?)[ /-](?P<month>{_MONTH})[ /-](?P<year>\d{{4}})[ :]",
        rf"(?P<month>{_MONTH}) +(?P<day>\d\d?),? (?:(?P<year>\d{{4}}) )?",
    )
]
_UNIX_TIME = re.compile(r"\[?(1\d{9}(?:\.\d+)?)(?![\w.])")

# A frame is indented, but a padded number, bracket or level begins a line of its own.
_TRACE = re.compile(
    rf"\s+(?![\s\d\[]|(?i:{'|'.join(LEVELS.split())})\b)|\s*$"
    r"|Caused by:|Traceback \(most recent call last\)|goroutine \d+ \["
    r"|During handling of the above exception|The above exception was the direct cause"
    r"|(?:[\w$]+\.)+[\w$]*(?:Exception|Error|Throwable)(?::|\s*$)"
)
OPENING_CHARACTERS = frozenset("0123456789[{<")  # with which no line of a trace begins
_END_OF_TRACE = re.compile(
    r"[\w.]*(?:Error|Exception|Interrupt|Exit|Iteration)(?::|\s*$)|[\w./()*]+\(.*\)\s*$"
)


def continues(line: str, in_trace: bool) -> bool:
    """Whether a line is part of a stack trace, given whether the one before it was."""
    return bool(
        _TRACE.match(line, 0, _HEADER_CHARACTERS)
        or (in_trace and _END_OF_TRACE.match(line, 0, _HEADER_CHARACTERS))
    )


def timestamp(line: str) -> datetime | None:
    """The first time stamp in a line's header, or None."""
    if found := _UNIX_TIME.match(line):
        return datetime.fromtimestamp(float(found[1]), UTC)
    for found in _CLOCK.finditer(line, 0, _HEADER_CHARACTERS):
        rest, half, offset, year = found.groups()
        before = line[max(found.start() - _DATE_CHARACTERS, 0) : found.start()]
        if start := _date_and_hour(before, half, year):
            with suppress(ValueError):  # such as a thirteenth month
                return datetime.fromisoformat(f"{start}{rest}{offset or ''}")
    return None


def seconds(texts: Iterable[str]) -> list[float]:
    """Each line's `timestamp` in seconds since 1970, or NaN. One without a zone counts as UTC.

    Lines of one hour differ only in their minutes and seconds, so each hour is read once.
    """
    times, hours, search = [], dict[tuple[str | None, ...], float](), _CLOCK.search
    for line in texts:
        found = search(line, 0, _HEADER_CHARACTERS)
        if found is None or _UNIX_TIME.match(line):
            times.append(_in_seconds(timestamp(line)))
            continue
        rest, half, offset, year = found.groups()
        before = line[: found.start()][-_DATE_CHARACTERS:]
        if (hour := hours.get(key := (before, half, offset, year))) is None:
            hour = hours[key] = math.nan
            if start := _date_and_hour(before, half, year):
                with suppress(ValueError):
                    stamp = datetime.fromisoformat(f"{start}:00:00{offset or ''}")
                    hour = hours[key] = _in_seconds(stamp)
        time = hour + _seconds_in_hour(rest[:6])
        if len(rest) > 6:
            time += float(f".{rest[7:13]}")
        times.append(time if time == time else _in_seconds(timestamp(line)))
    return times


@lru_cache(maxsize=4096)
def _seconds_in_hour(text: str) -> float:
    """Of a text such as ":15:07"."""
    minute, second = int(text[1:3]), int(text[4:])
    return 60.0 * minute + second if minute < 60 and second < 60 else math.nan


def _in_seconds(stamp: datetime | None) -> float:
    return stamp.replace(tzinfo=stamp.tzinfo or UTC).timestamp() if stamp else math.nan


@lru_cache(maxsize=256)
def _date_and_hour(text: str, half: str | None, later_year: str | None) -> str | None:
    """The date and the hour with which a text ends, in ISO's form. `half` is "A" or "P"."""
    for pattern in _DATES:
        if found := pattern.search(text):
            month, day = _MONTHS.get(found["month"]) or int(found["month"]), int(found["day"])
            year = found["year"] or later_year or _latest_year(month, day)
            hour = int(found["hour"]) % 12 + 12 * (half == "P") if half else int(found["hour"])
            return f"{year}-{month:02}-{day:02}T{hour:02}"
    return None


def _latest_year(month: int, day: int) -> int:
    """syslog leaves the year out: take the last in which that day is not yet to come."""
    tomorrow = datetime.now() + timedelta(days=1)  # another time zone may be there already
    return tomorrow.year - ((month, day) > (tomorrow.month, tomorrow.day))
