"""What the options ask for, and the checks on how they combine."""

import io
import os
import re
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import combinations
from pathlib import Path

import click

from streamoom._core.text import canonical

END_OF_LINE = "\n"  # the symbol that closes each of the --sessions
SPREADSHEET = "spreadsheet"  # the --date-format of days that are counted from 1900
_PICTURES = (".png", ".svg", ".pdf")
_UNWRITTEN = (".parquet", ".xlsx", ".xls", ".json", ".gz")


@dataclass
class Settings:
    """How to read the input, and where the model and the picture go."""

    file: str
    column: str | None = None
    time: tuple[str, ...] = ()
    date_format: str | None = None
    delimiter: str | None = None
    encoding: str = "utf-8"
    skip_bad: bool = False
    state: Path | None = None
    save_every: float = 60
    plot: Path | None = None
    chars: bool = False
    words: bool = False
    sessions: bool = False
    key: str | None = None
    end: str | None = None
    mask_numbers: bool = False
    templates: bool | None = None  # None: for lines, unless the state was made without them
    key_pattern: str | None = None
    numbers: bool | None = None  # None: if the first values are decimal fractions
    decimal: str | None = None
    attributes: tuple[str, ...] = ()
    idle: float | None = None
    output: Path | None = None
    live: bool = False  # each event is answered as soon as it has come
    is_series: bool = False  # the values are the steps of a series of numbers

    def __post_init__(self) -> None:
        if self.chars + self.words + self.sessions + (self.column is not None) > 1:
            raise click.UsageError("choose one of --chars, --words, --sessions and --column")
        for name, is_given in {
            "--key": self.key is not None,
            "--attribute": bool(self.attributes),
            "--time": self.time not in ((), ("none",)),
            "--date-format": self.date_format is not None and bool(self.cut or self.is_series),
            "--delimiter": self.delimiter is not None and not self.sessions,
        }.items():
            if is_given and self.column is None:
                raise click.UsageError(f"{name} needs --column")
        if len(self.time) > 2 or (len(self.time) > 1 and "none" in self.time):
            raise click.UsageError("--time names one column, or a date's and a time of day's")
        if len(set(self.names)) < len(self.names):
            raise click.UsageError("--column, --key, --time and --attribute name different columns")
        if self.date_format not in (None, SPREADSHEET) and "%" not in str(self.date_format):
            raise click.UsageError("--date-format takes strptime's codes, as in %d/%m/%Y")
        if self.sessions and self.end is not None:
            raise click.UsageError("--end does not go with --sessions, which end with their lines")
        if self.is_series and self.key is not None and (self.state or self.plot):
            raise click.UsageError(
                "forecast takes --state and --plot for one series, not with --key"
            )
        if self.chars and self.mask_numbers:
            raise click.UsageError("--mask-numbers does not go with --chars")
        if self.chars and self.end is not None and len(self.end) != 1:
            raise click.UsageError(f"with --chars, --end must be one character, not {self.end!r}")
        if self.end is not None and not self.chars:
            self.end = canonical(self.end)
        if self.delimiter in ("\\t", "tab"):
            self.delimiter = "\t"
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise click.UsageError(f"--delimiter must be one character, not {self.delimiter!r}")
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except LookupError:
            raise click.UsageError(f"--encoding {self.encoding} is not a text encoding") from None
        if not self.save_every > 0:
            raise click.UsageError("--save-every takes a number of seconds above 0")
        self._check_events()
        self._check_outputs()

    def _check_events(self) -> None:
        if self.templates and (other := self.cut or "--mask-numbers" * self.mask_numbers):
            raise click.UsageError(f"--templates does not go with {other}")
        if self.numbers and self.for_symbols:
            raise click.UsageError(f"--numbers does not go with {self.for_symbols}")
        if self.idle is not None and not self.idle > 0:
            raise click.UsageError("--idle takes a number of seconds above 0")
        if self.key_pattern is None:
            return
        if self.unit != "line":
            raise click.UsageError(
                "--key-pattern is for raw lines; a table's key is named by --key"
            )
        try:
            re.compile(self.key_pattern)
        except (re.error, OverflowError) as error:
            raise click.UsageError(f"--key-pattern is no regular expression: {error}") from None

    def _check_outputs(self) -> None:
        """Refuse a file that cannot be written now, and not after the stream has been read."""
        given = {"FILE": Path(self.file), "--state": self.state, "--plot": self.plot}
        given["--output"] = self.output
        paths = {name: path.resolve() for name, path in given.items() if path is not None}
        for first, second in combinations(paths, 2):
            one, other = paths[first], paths[second]
            if one == other or (one.exists() and other.exists() and one.samefile(other)):
                raise click.UsageError(f"{first} and {second} are the same file")
        for name in paths.keys() - {"FILE"}:
            if not paths[name].parent.is_dir():
                raise click.UsageError(f"{name}: there is no folder {paths[name].parent}")
        if self.output and self.output.suffix.lower() in _UNWRITTEN:
            raise click.UsageError("--output writes .csv, .tsv or .jsonl")
        if self.output and not (self.output.exists() or os.access(self.output.parent, os.W_OK)):
            raise click.UsageError(f"--output: the folder {self.output.parent} is not writable")
        if self.plot and self.plot.suffix.lower() not in _PICTURES:
            raise click.UsageError(f"--plot needs a name that ends in {' or '.join(_PICTURES)}")
        if self.plot and find_spec("matplotlib") is None:
            raise click.UsageError('--plot needs matplotlib: pip install ".[plot]" in the clone')

    @property
    def names(self) -> list[str]:
        """The columns that the options name."""
        times = [name for name in self.time if name != "none"]
        names = self.column, self.key, *times, *self.attributes
        return [name for name in names if name is not None]

    @property
    def for_symbols(self) -> str | None:
        """An option that means something only for symbols, if one is given."""
        given = {
            "--end": self.end is not None,
            "--mask-numbers": self.mask_numbers,
            "--templates": self.templates,
            "--key-pattern": self.key_pattern is not None,
            "--attribute": self.attributes,
            "--idle": self.idle is not None,
        }
        return self.cut or next((option for option, is_given in given.items() if is_given), None)

    @property
    def is_keyed(self) -> bool:
        return self.key is not None or self.key_pattern is not None

    @property
    def cut(self) -> str | None:
        """The option that cuts text into symbols, if one does."""
        given = {"--chars": self.chars, "--words": self.words, "--sessions": self.sessions}
        return next((option for option, is_given in given.items() if is_given), None)

    @property
    def unit(self) -> str:
        """What a symbol is called."""
        if self.column is not None or self.sessions:
            return "event"
        return "character" if self.chars else "word" if self.words else "line"

    @property
    def end_symbol(self) -> str | None:
        return END_OF_LINE if self.sessions else self.end

    @property
    def is_file(self) -> bool:
        """Whether the input can be read again, as a pipe cannot."""
        return self.file != "-" and os.path.isfile(self.file)

    @property
    def is_sorted(self) -> bool:
        """Whether rows that have times are sorted by them, which takes the whole input."""
        return self.is_file or not self.live
