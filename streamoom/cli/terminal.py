"""Writes users' text so that it stays text."""

import errno
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import click

from streamoom._core.text import escaped

_LONGEST_SHOWN = 72

Report = dict[str, Any]  # what `--json` writes


def quoted(symbol: object) -> str:
    if isinstance(symbol, str) and len(symbol) > _LONGEST_SHOWN:
        return f"{symbol[: _LONGEST_SHOWN - 3]!r}..."
    return repr(symbol)


def counted(count: int, unit: str) -> str:
    return f"{count:,} {unit}{'s' * (count != 1)}"


def write(text: str) -> None:
    """Write a line to standard output at once. A closed pipe raises `BrokenPipeError`."""
    try:
        click.echo(text)
    except OSError as error:
        if error.errno == errno.EINVAL and sys.platform == "win32":  # its name for a closed pipe
            raise BrokenPipeError from error
        raise


def warn(message: str) -> None:
    click.echo(f"streamoom: warning: {escaped(message)}", err=True)


def title_of(report: Report, name: str, count: str) -> str:
    """The start of a report's heading: what was read, and how much of it."""
    title = f"{name}: {count}" + " before the interruption" * report["interrupted"]
    return f"{title} after {report['resumed']:,} learnt earlier" if report["resumed"] else title


def heading(text: str) -> str:
    """The text in bold. click drops the style unless it writes to a terminal."""
    return click.style(text, bold=True)


def columns(rows: Iterable[Sequence[str]], alignments: str) -> list[str]:
    """Indented lines. `alignments` has a < or a > for each column."""
    rows = list(rows)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    formats = [f"{side}{width}" for side, width in zip(alignments, widths, strict=False)]
    return ["  " + "  ".join(map(format, row, formats)).rstrip() for row in rows]
