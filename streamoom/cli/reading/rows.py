"""A batch of rows: what every step of reading takes and gives."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

# The roles of columns. Any other name may stand beside these, and is carried along.
VALUE = "value"  # the symbol or the number
KEY = "key"
TIME = "time"  # as it was typed
INDENTED = "indented"  # a line with the spaces before it
ATTRIBUTE, COPY = "attribute", "copy"  # each with a number. A copy is only written out again.


@dataclass(slots=True)
class Rows:
    lines: NDArray[np.int64]  # where each row starts
    cells: dict[str, Sequence[str]]  # a column for each role
    times: NDArray[np.float64] | None = None  # seconds since 1970; NaN only in live input

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def values(self) -> Sequence[str]:
        return self.cells[VALUE]

    @property
    def keys(self) -> Sequence[str] | None:
        return self.cells.get(KEY)

    def __getitem__(self, part: slice) -> "Rows":
        cells = {role: column[part] for role, column in self.cells.items()}
        return Rows(self.lines[part], cells, None if self.times is None else self.times[part])

    def take(self, places: NDArray[Any]) -> "Rows":
        """The rows at these indexes, in that order."""
        cells = {role: np.fromiter(column, object)[places] for role, column in self.cells.items()}
        times = None if self.times is None else self.times[places]
        return Rows(self.lines[places], {role: c.tolist() for role, c in cells.items()}, times)

    def where(self, kept: ArrayLike) -> "Rows":
        """The rows for which `kept` is true."""
        places = np.flatnonzero(kept)
        return self if len(places) == len(self) else self.take(places)


def joined(batches: Sequence[Rows]) -> Rows:
    """One batch from several that have the same roles."""
    first = batches[0]
    return Rows(
        np.concatenate([rows.lines for rows in batches]),
        {role: [*chain.from_iterable(r.cells[role] for r in batches)] for role in first.cells},
        None if first.times is None else np.concatenate([r.times for r in batches]),
    )


def numbered(first_line: int, count: int) -> NDArray[np.int64]:
    """The numbers of that many lines in a row."""
    return np.arange(first_line, first_line + count)


class TableFile(Protocol):
    """A file with named columns, in any format."""

    # Whether its numbers have a decimal point, as far as the format tells; None if it does not.
    has_points: bool | None

    @property
    def names(self) -> list[str]:
        """The columns that can be read by their names, as far as the first rows show them."""

    def sample(self) -> dict[str, list[str]]:
        """The first few cells of each column."""

    def rows(self, names: dict[str, str]) -> Iterator[Rows]:
        """The column that is named for each role. A cell that is missing is empty."""
