"""Writes forecasts for a terminal, and as a table."""

import json
import math
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from streamoom._core.text import escaped
from streamoom.cli.output import write_table
from streamoom.cli.reading.names import unused
from streamoom.cli.terminal import Report, columns, counted, heading, quoted, title_of

FIGURES = "forecast", "low", "high"
_MOST_DECIMALS = 12


def as_text(report: Report, name: str) -> str:
    name = quoted(report["key"]) if "key" in report else escaped(name)
    title = title_of(report, name, counted(report["values"], "value"))
    if report["time_step"]:
        title += f", in steps of {report['time_step']}"
    if seasons := report["seasons"]:
        lengths = " and ".join(map(str, seasons))
        title += f", with {'seasons' if seasons[1:] else 'a season'} of {lengths}"
    steps = report["forecasts"]
    # Three digits of the narrowest interval, and no more than a float has.
    width = max(min(s["high"] - s["low"] for s in steps), abs(steps[0]["forecast"]) * 1e-6)
    places = max(2 - math.floor(math.log10(width)), 0) if 0 < width < math.inf else 0
    largest = max(abs(s[end]) for s in steps for end in ("low", "high"))
    style = f",.{places}f" if places <= _MOST_DECIMALS and largest < 1e15 else ".6g"
    level = f"{100 * report['level']:g}%"
    labels = [name for name in ("step", "date") if name in steps[0]]
    rows = [[*labels, "forecast", f"{level} from", "to"]]
    rows += [
        [*(str(s[name]) for name in labels), *(format(s[name], style) for name in FIGURES)]
        for s in steps
    ]
    return "\n".join([heading(title), *columns(rows, ">" * len(rows[0]))])


@contextmanager
def table(path: Path, key: str | None, is_dated: bool) -> Iterator[Callable[[Report], None]]:
    """Gives a function that adds a report's rows. The file is written only if all goes well."""
    keys, names = [] if key is None else [key], ["step", *["date"] * is_dated, *FIGURES]
    with tempfile.TemporaryFile("w+", encoding="utf-8") as draft:

        def add(report: Report) -> None:
            for step in report["forecasts"]:
                cells = [*(report["key"] for _ in keys), *map(step.get, names)]
                draft.write(json.dumps(cells) + "\n")

        yield add
        if draft.tell():
            draft.seek(0)
            header = [*keys, *(unused(name, keys) for name in names)]
            write_table(path, header, map(json.loads, draft), {})
