"""Settles the order of day, month and year in a raw log's stamps, such as 17/06/09 20:10:40."""

from datetime import date, timedelta
from itertools import pairwise

from streamoom.cli.reading.dates import moment_at
from streamoom.cli.reading.reader import Reader
from streamoom.logs import stamps

_NEAR = timedelta(days=7)  # a wrong order puts the days of a log a month or a year apart


def date_format(reader: Reader, latest_time: float | None) -> str | None:
    """The format of the first lines' dates, or None if they have none whose order can vary.

    It is the one that puts the log's days next to each other, or else next to the last event of
    an earlier run, or to today. If none does, a warning says which one is taken.
    """
    texts = list(dict.fromkeys(filter(None, map(stamps.numeric_date, reader.first_values))))
    if len(texts) == 1 and len(_readings(texts)) > 1 and reader.source.settings.is_file:
        later = (stamps.numeric_date(rows.values[-1]) for rows in reader.again().in_file_order())
        texts += filter(None, [next((text for text in later if text and text != texts[0]), None)])
    days = _readings(texts)
    if len(days) < 2:
        return next(iter(days), None)
    today = date.today()
    earlier = [] if latest_time is None else [moment_at(latest_time).date()]
    for before in [], earlier, [today]:
        if near := [each for each, read in days.items() if _are_near([*before, *read])]:
            return min(near, key=lambda each: _longest_step([*before, *days[each]]))
    taken = min(days, key=lambda each: (days[each][0] > today, abs(days[each][0] - today)))
    if others := [each for each in days if days[each][0] != days[taken][0]]:
        choices = " or ".join(f"--date-format {each}" for each in others)
        read = f"{texts[0]} is taken for {days[taken][0]:%d %B %Y}"
        reader.source.note(None, f"{read}: if it is not, give {choices}")
    return taken


def _readings(texts: list[str]) -> dict[str, list[date]]:
    """The days in each of the formats that read the most of these dates."""
    days: dict[str, list[date]] = {}
    for text in texts:
        for each, day in stamps.readings(text).items():
            days.setdefault(each, []).append(day)
    most = max(map(len, days.values()), default=0)
    return {each: read for each, read in days.items() if len(read) == most}


def _longest_step(days: list[date]) -> timedelta:
    return max(abs(later - earlier) for earlier, later in pairwise(days))


def _are_near(days: list[date]) -> bool:
    return len(days) > 1 and _longest_step(days) <= _NEAR
