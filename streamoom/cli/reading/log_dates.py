"""Settles the order of day, month and year in a raw log's stamps, such as 17/06/09 20:10:40."""

from contextlib import suppress
from datetime import date, timedelta
from itertools import pairwise

import click

from streamoom.cli.reading.reader import Reader
from streamoom.logs import stamps

_NEAR = timedelta(days=7)  # a wrong order puts the days of a log a month or a year apart


def date_format(reader: Reader, usual_format: str | None) -> str | None:
    """The format of the first lines' dates, or None if they have none whose order can vary.

    It is the one that puts the log's days next to each other, or else that of an earlier run, or
    else one that puts them next to today. Failing all those, a warning says which one is taken.
    """
    texts = list(dict.fromkeys(filter(None, map(stamps.numeric_date, reader.first_values))))
    if len(texts) == 1 and len(_readings(texts)) > 1 and reader.source.settings.is_file:
        texts += _next_date(reader, texts[0])
    days = _readings(texts)
    if len(days) < 2:
        return next(iter(days), None)
    today = date.today()
    if taken := _nearest(days) or (usual_format if usual_format in days else _nearest(days, today)):
        return taken
    taken = min(days, key=lambda each: (days[each][0] > today, abs(days[each][0] - today)))
    if others := [each for each in days if days[each][0] != days[taken][0]]:
        choices = " or ".join(f"--date-format {each}" for each in others)
        read = f"{texts[0]} is taken for {days[taken][0]:%d %B %Y}"
        reader.source.note(None, f"{read}: if it is not, give {choices}")
    return taken


def _next_date(reader: Reader, first: str) -> list[str]:
    """A file's next date after its first, if it has one."""
    with suppress(click.ClickException):  # bad input is reported when its turn comes
        for rows in reader.again().in_file_order():
            if (text := stamps.numeric_date(rows.values[-1])) and text != first:
                return [text]
    return []


def _readings(texts: list[str]) -> dict[str, list[date]]:
    """The days in each of the formats that read the most of these dates."""
    days: dict[str, list[date]] = {}
    for text in texts:
        for each, day in stamps.readings(text).items():
            days.setdefault(each, []).append(day)
    most = max(map(len, days.values()), default=0)
    return {each: read for each, read in days.items() if len(read) == most}


def _nearest(days: dict[str, list[date]], *before: date) -> str | None:
    """The format in which the days lie closest together, if that is close."""
    steps = {
        each: max((abs(b - a) for a, b in pairwise([*before, *read])), default=timedelta.max)
        for each, read in days.items()
    }
    best = min(steps, key=steps.__getitem__)
    return best if steps[best] <= _NEAR else None
