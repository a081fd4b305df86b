"""The options that commands share, and the checks on how they combine."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import combinations
from pathlib import Path
from typing import Any

import click

Command = Callable[..., Any]

INPUT = click.Path(exists=True, dir_okay=False, allow_dash=True)
_OUTPUT = click.Path(dir_okay=False, path_type=Path)
_PICTURES = (".png", ".svg", ".pdf")


@dataclass
class Settings:
    file: str
    column: str | None
    delimiter: str | None
    encoding: str
    skip_bad: bool
    state: Path | None
    save_every: float
    plot: Path | None
    chars: bool = False
    words: bool = False
    key: str | None = None
    end: str | None = None
    mask_numbers: bool = False
    live: bool = False  # each event must be answered before the next is read

    def __post_init__(self) -> None:
        if self.chars + self.words + (self.column is not None) > 1:
            raise click.UsageError("choose one of --chars, --words and --column")
        for name, value in ("--key", self.key), ("--delimiter", self.delimiter):
            if value is not None and self.column is None:
                raise click.UsageError(f"{name} needs --column")
        if self.chars and self.mask_numbers:
            raise click.UsageError("--mask-numbers does not go with --chars")
        if self.chars and self.end is not None and len(self.end) != 1:
            raise click.UsageError(f"with --chars, --end must be one character, not {self.end!r}")
        if self.delimiter in ("\\t", "tab"):
            self.delimiter = "\t"
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise click.UsageError(f"--delimiter must be one character, not {self.delimiter!r}")
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except LookupError:
            raise click.UsageError(f"--encoding {self.encoding} is not a text encoding") from None
        self._check_outputs()

    def _check_outputs(self) -> None:
        """Now, and not after the stream has been read."""
        given = {"FILE": Path(self.file), "--state": self.state, "--plot": self.plot}
        paths = {name: path.resolve() for name, path in given.items() if path is not None}
        for first, second in combinations(paths, 2):
            if paths[first] == paths[second]:
                raise click.UsageError(f"{first} and {second} are the same file")
        for name in paths.keys() - {"FILE"}:
            if not paths[name].parent.is_dir():
                raise click.UsageError(f"{name}: there is no folder {paths[name].parent}")
        if self.plot and self.plot.suffix.lower() not in _PICTURES:
            raise click.UsageError(f"--plot needs a name that ends in {' or '.join(_PICTURES)}")
        if self.plot and find_spec("matplotlib") is None:
            raise click.UsageError('--plot needs matplotlib: pip install "streamoom[plot]"')

    @property
    def unit(self) -> str:
        """What a symbol is called."""
        if self.column is not None:
            return "event"
        return "character" if self.chars else "word" if self.words else "line"


def _together(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


table = _together(
    click.option("--column", metavar="NAME", help="Read this column of CSV, TSV or JSON Lines."),
    click.option("--delimiter", metavar="CHAR", help="If it is not one of , ; | and tab."),
)
symbols = _together(
    click.option("--chars", is_flag=True, help="Each character is a symbol."),
    click.option("--words", is_flag=True, help="Each word is a symbol."),
    table,
    click.option("--key", metavar="NAME", help="The column that tells sequences apart."),
    click.option("--end", metavar="SYMBOL", help="The symbol that closes a sequence."),
    click.option(
        "--mask-numbers", is_flag=True, help="Read every word with a digit, such as a time, as #."
    ),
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
    click.option("--json", "as_json", is_flag=True, help="Write JSON."),
)
