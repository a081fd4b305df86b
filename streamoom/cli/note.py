"""What a `--state` file holds beside the model."""

import msgspec

from streamoom.cli.calendars import Calendar
from streamoom.cli.reading.bookmarks import Bookmark


class Session(msgspec.Struct, array_like=True):
    """The events of a key that `--idle` has not closed yet."""

    events: list[str]
    first_line: int
    line: int  # this and what follows are of its last event
    time: float
    text: str


class Rhythm(msgspec.Struct, array_like=True):
    """When a key's last event came, and the gaps between those before."""

    last: float
    longest: float = 0.0
    n_gaps: int = 0


class Note(msgspec.Struct):
    """The commands' own part of the file. One that `so.save` wrote has none."""

    cut: list[str] | None = None  # the options that made the values, each with its own value
    bookmarks: list[Bookmark] = []
    date_format: str | None = None
    decimal_mark: str | None = None
    calendar: Calendar = msgspec.field(default_factory=Calendar)
    latest_time: float | None = None  # of an event, if the input has times
    companions: dict[str, bytes] = {}  # other models by their class's name, each as a saved file
    sessions: dict[str, Session] = {}
    gaps: dict[str, Rhythm] = {}
