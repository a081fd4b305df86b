"""The options that commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

Command = Callable[..., Any]

INPUT = click.Path(exists=True, dir_okay=False, allow_dash=True)
_OUTPUT = click.Path(dir_okay=False, path_type=Path)


def _once(*names: str, **details: Any) -> Callable[[Command], Command]:
    """An option that may not be repeated. click would silently keep the last value."""

    def only(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> Any:
        if len(values) > 1:
            raise click.UsageError(f"{names[0]} is given {len(values)} times, and takes one value")
        return values[0] if values else None

    return click.option(*names, multiple=True, callback=only, **details)


def _together(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


table = _together(
    _once("--column", metavar="NAME", help="Read this column of CSV, TSV, JSON Lines or Parquet."),
    click.option(
        "--time",
        metavar="NAME",
        multiple=True,
        help="The column that puts rows in order, or none.  [default: a lone column of dates]",
    ),
    _once("--date-format", metavar="FORMAT", help="As in %d/%m/%Y, where dates leave it in doubt."),
    _once("--delimiter", metavar="CHAR", help="If it is not one of , ; | and tab."),
)
key = _once("--key", metavar="NAME", help="The column that tells sequences apart.")
decimal = click.option(
    "--decimal", type=click.Choice([".", ","]), help="The decimal mark, if in doubt."
)
symbols = _together(
    click.option("--chars", is_flag=True, help="Each character is a symbol."),
    click.option("--words", is_flag=True, help="Each word is a symbol."),
    click.option("--sessions", is_flag=True, help="Each line is a sequence of words."),
    table,
    key,
    _once("--key-pattern", metavar="REGEX", help="Where a raw line has its key: the first group."),
    click.option(
        "--attribute",
        "attributes",
        metavar="NAME",
        multiple=True,
        help="A column that describes the event, and informs later ones. It may be repeated.",
    ),
    _once("--end", metavar="SYMBOL", help="The symbol that closes a sequence."),
    click.option(
        "--mask-numbers", is_flag=True, help="Read every word with a digit, such as a time, as #."
    ),
    click.option(
        "--templates/--no-templates",
        default=None,
        help="Whether text of several words gets its template.  [default: lines do, cells do not]",
    ),
    click.option(
        "--numbers/--symbols",
        default=None,
        help="What the values are.  [default: numbers if they are decimal fractions]",
    ),
    decimal,
)
common = _together(
    click.option("--encoding", default="utf-8", show_default=True, metavar="NAME"),
    click.option("--skip-bad", is_flag=True, help="Warn of unreadable rows, and go on."),
    click.option("--state", type=_OUTPUT, help="Resume the model in this file, and save it there."),
    click.option(
        "--save-every",
        type=click.FloatRange(0.1, 10**6),
        default=60,
        show_default=True,
        metavar="SECONDS",
        help="How often to save, besides at the end.",
    ),
    click.option("--plot", type=_OUTPUT, help="Draw the result in a PNG, SVG or PDF file."),
)
output = click.option(
    "--output", type=_OUTPUT, help="Write each row with its bits, guess and wait, as CSV."
)
forecasts = click.option("--output", type=_OUTPUT, help="Write the forecasts, as CSV.")
as_json = click.option("--json", "as_json", is_flag=True, help="Write JSON.")
