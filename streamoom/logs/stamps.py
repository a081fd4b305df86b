"""Reads the time stamp in the header of a log line."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache

from streamoom.logs.lexicon import CALENDAR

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
    re.compile(rf"(?<!\d){form}(?P<hour>\d\d?)$")
    for form in (
        r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)[T _-]",
        r"(?P<year>20\d\d)(?P<month>\d\d)(?P<day>\d\d)[T _-]",
        rf"(?P<day>\d\d?)[ /-](?P<month>{_MONTH})[ /-](?P<year>\d{{4}})[ :]",
        rf"(?P<month>{_MONTH}) +(?P<day>\d\d?),? (?:(?P<year>\d{{4}}) )?",
        r"^(?P<month>\d\d)-(?P<day>\d\d) (?P<year>)",  # Android
        r"^[IWEF](?P<month>\d\d)(?P<day>\d\d) (?P<year>)",  # glog, as in Kubernetes
    )
]
# Its day, month and year can stand in several orders.
_NUMERIC_DATE = re.compile(
    r"(?<![\d./-])(?P<date>\d\d?([-/.])\d\d?\2\d\d(?:\d\d)?),?[T _-](?P<hour>\d\d?)$"
)
_ORDERS = {"/": ("ymd", "dmy", "mdy"), "-": ("ymd", "dmy", "mdy"), ".": ("ymd", "dmy")}
_TIME_CODES = re.compile(r"[^a-zA-Z]*T?%[HIT].*")
# Stamps without colons begin the line: Unix seconds or milliseconds, or as in Hadoop's logs.
_DIGITS_ONLY = re.compile(
    r"\[?(?:(?P<seconds>1\d{9}(?:\.\d+)?)|(?P<milliseconds>1\d{12})|(?P<compact>\d{6} \d{6}))"
    r"(?![\w.])"
)


def timestamp(line: str, date_format: str | None = None) -> datetime | None:
    """The first time stamp in a line's header, or None.

    A date such as 01/02/24 is read with `date_format`, or else only if it has one reading.
    """
    if (found := _DIGITS_ONLY.match(line)) and (stamp := _without_colons(found)):
        return stamp
    for found in _CLOCK.finditer(line, 0, _HEADER_CHARACTERS):
        rest, half, offset, year = found.groups()
        if start := _date_and_hour(_before(found), half, year, date_format):
            with suppress(ValueError):  # such as a thirteenth month
                return datetime.fromisoformat(f"{start}{rest}{offset or ''}")
    return None


def seconds(texts: Iterable[str], date_format: str | None = None) -> list[float]:
    """Each line's `timestamp` in seconds since 1970, or NaN. One without a zone counts as UTC.

    Lines of one hour differ only in their minutes and seconds, so each hour is read once.
    """
    times, hours, search = [], dict[tuple[str | None, ...], float](), _CLOCK.search
    for line in texts:
        found = search(line, 0, _HEADER_CHARACTERS)
        if found is None or _DIGITS_ONLY.match(line):
            times.append(_in_seconds(timestamp(line, date_format)))
            continue
        rest, half, offset, year = found.groups()
        before = line[: found.start()][-_DATE_CHARACTERS:]  # `_before`, without the call
        if (hour := hours.get(key := (before, half, offset, year))) is None:
            hour = hours[key] = math.nan
            if start := _date_and_hour(before, half, year, date_format):
                with suppress(ValueError):
                    stamp = datetime.fromisoformat(f"{start}:00:00{offset or ''}")
                    hour = hours[key] = _in_seconds(stamp)
        time = hour + _seconds_in_hour(rest[:6])
        if len(rest) > 6:
            time += float(f".{rest[7:13]}")
        times.append(time if time == time else _in_seconds(timestamp(line, date_format)))
    return times


def numeric_date(line: str) -> str | None:
    """The date of a line's first stamp, as typed, if it is one such as 01/02/24."""
    clock = _CLOCK.search(line, 0, _HEADER_CHARACTERS)
    found = _NUMERIC_DATE.search(_before(clock)) if clock else None
    return found["date"] if found else None


def readings(text: str) -> dict[str, date]:
    """The days that a `numeric_date` can be, by their formats for `strptime`."""
    mark = text.strip("0123456789")[0]
    formats = [mark.join(f"%{code}" for code in order) for order in _ORDERS[mark]]
    formats += [each.replace("y", "Y") for each in formats if each.endswith("y")]
    return {each: day for each in formats if (day := _day(text, each))}


def _day(text: str, date_format: str) -> date | None:
    try:
        return datetime.strptime(text, _TIME_CODES.sub("", date_format)).date()
    except ValueError:
        return None


def _before(clock: re.Match[str]) -> str:
    """The text in which a clock has its date and its hour."""
    return clock.string[: clock.start()][-_DATE_CHARACTERS:]


def _without_colons(found: re.Match[str]) -> datetime | None:
    if not (compact := found["compact"]):
        count = float(found["seconds"] or int(found["milliseconds"]) / 1_000)
        return datetime.fromtimestamp(count, UTC)
    try:
        return datetime.fromisoformat(f"20{compact}")
    except ValueError:
        return None


@lru_cache(maxsize=4096)
def _seconds_in_hour(text: str) -> float:
    """The seconds in a text such as ":15:07"."""
    minute, second = int(text[1:3]), int(text[4:])
    return 60.0 * minute + second if minute < 60 and second < 60 else math.nan


def _in_seconds(stamp: datetime | None) -> float:
    return stamp.replace(tzinfo=stamp.tzinfo or UTC).timestamp() if stamp else math.nan


@lru_cache(maxsize=256)
def _date_and_hour(
    text: str, half: str | None, later_year: str | None, date_format: str | None
) -> str | None:
    """The date and the hour with which a text ends, in ISO's form. `half` is "A" or "P"."""
    if found := next(filter(None, (pattern.search(text) for pattern in _DATES)), None):
        month, day = _MONTHS.get(found["month"]) or int(found["month"]), int(found["day"])
        iso = f"{found['year'] or later_year or _latest_year(month, day)}-{month:02}-{day:02}"
    elif found := _NUMERIC_DATE.search(text):
        typed = found["date"]
        days = {_day(typed, date_format)} if date_format else set(readings(typed).values())
        if len(days) != 1 or None in days:
            return None
        iso = str(*days)
    else:
        return None
    hour = int(found["hour"]) % 12 + 12 * (half == "P") if half else int(found["hour"])
    return f"{iso}T{hour:02}"


def _latest_year(month: int, day: int) -> int:
    """The last year in which that day is not yet to come. syslog leaves the year out."""
    tomorrow = datetime.now() + timedelta(days=1)  # another time zone may be there already
    return tomorrow.year - ((month, day) > (tomorrow.month, tomorrow.day))
