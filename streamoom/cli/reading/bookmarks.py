"""Remembers how far each file has been learnt, so that only what is new is learnt next time."""

import os
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec
import numpy as np

from streamoom.cli.reading.rows import KEY, TIME, VALUE, Rows
from streamoom.cli.reading.sorting import times_of

_MOST_FILES = 100
_MOST_WITNESSES = 16


class Prefix(msgspec.Struct):
    """A fingerprint of a file's first rows. The last is apart, since it may be half written."""

    count: int = 0
    checksums: list[int] = []
    last: list[str] = []

    def extended(self, rows: Rows) -> "Prefix":
        if not rows:
            return self
        columns, checksums = _columns(rows), []
        for place, column in enumerate(columns):
            text = "\0".join([*self.last[place : place + 1], *column[:-1], ""])
            checksums.append(_checksum(text, self.checksums[place] if self.count else 0))
        return Prefix(self.count + len(rows), checksums, [column[-1] for column in columns])

    def continues(self, earlier: "Prefix") -> bool:
        """Whether these are the same rows, though the last may have grown."""
        grown = all(map(str.startswith, self.last, earlier.last))
        return grown and (self.count, self.checksums) == (earlier.count, earlier.checksums)


class Frontier(msgspec.Struct):
    """How far rows have been learnt in time order."""

    time: float
    n_ties: int  # the rows at that very time
    witnesses: list[tuple[float, int]]  # the time and the checksum of each of the last few rows


class Bookmark(msgspec.Struct):
    path: str
    inode: int
    prefix: Prefix = msgspec.field(default_factory=Prefix)
    frontier: Frontier | None = None
    is_midway: bool = False  # the rows after the prefix have been learnt up to the frontier


def _columns(rows: Rows) -> list[list[str]]:
    return [list(rows.cells[role]) for role in (VALUE, KEY, TIME) if role in rows.cells]


def _checksum(text: str, before: int = 0) -> int:
    return zlib.crc32(text.encode(errors="surrogatepass"), before)


def _witnesses(rows: Rows) -> list[tuple[float, int]]:
    texts = map("\0".join, zip(*_columns(rows), strict=True))
    return list(zip(times_of(rows).tolist(), map(_checksum, texts), strict=True))


def _advanced(frontier: Frontier | None, rows: Rows) -> Frontier:
    times, before = times_of(rows), frontier or Frontier(-np.inf, 0, [])
    if times[-1] < before.time:
        return before
    n_ties = int((times == times[-1]).sum()) + before.n_ties * bool(times[-1] == before.time)
    witnesses = before.witnesses + _witnesses(rows[-_MOST_WITNESSES:])
    return Frontier(float(times[-1]), n_ties, witnesses[-_MOST_WITNESSES:])


def _overlaps(frontier: Frontier, earliest: float, unseen: set[tuple[float, int]]) -> bool:
    """Whether a file is a new export of the same rows: newest first, or of a later window.

    A rotated file may begin in the very second in which the old one ended.
    """
    lacking = [time for time, _ in unseen.intersection(frontier.witnesses)]
    if earliest == frontier.time:
        return not lacking and frontier.witnesses[0][0] == earliest
    return earliest < frontier.time and all(time <= earliest for time in lacking)


class Progress:
    """The bookmark of the file that is being read, among those of the others.

    `read` starts a pass over the file in its own order, to see which bookmark is the file's.
    """

    def __init__(
        self, file: str, saved: list[Bookmark], read: Callable[[], Iterator[Rows]]
    ) -> None:
        path = Path(file).resolve()
        self._mark = Bookmark(str(path), path.stat().st_ino)
        self._n_known = 0  # the first rows in the file's order, which have been learnt
        self._resume_from: Frontier | None = None  # and, of the rest, those up to here
        marks = [mark for mark in saved if _may_be_of(path, mark)]
        found = self._recognise(marks, read()) if marks else None
        if found and _is_rotated(path, found):
            self._mark.path = found.path  # by which the next rotation's name is known too
        self._others = [mark for mark in saved if mark is not found]
        self.n_passed = 0  # the rows that were not given again
        self._whole, self._n_unlearnt, self._is_sorted = Prefix(), 0, False

    def _recognise(self, marks: list[Bookmark], batches: Iterator[Rows]) -> Bookmark | None:
        """The bookmark whose rows begin the file or, failing that, whose last rows are in it."""
        counts = {mark.prefix.count for mark in marks}
        unseen = {each for mark in marks if mark.frontier for each in mark.frontier.witnesses}
        prefix, prefixes, earliest = Prefix(), {}, np.inf
        for rows in batches:
            for count in counts:
                if 0 < count - prefix.count <= len(rows):
                    prefixes[count] = prefix.extended(rows[: count - prefix.count])
            prefix = prefix.extended(rows)
            if rows.times is not None:
                near = rows.where(np.isin(rows.times, [time for time, _ in unseen]))
                unseen -= set(_witnesses(near))
                earliest = min(earliest, rows.times.min())
            elif prefix.count >= max(counts):
                break
        for mark in sorted(marks, key=lambda mark: mark.prefix.count)[::-1]:
            if (own := prefixes.get(mark.prefix.count)) and own.continues(mark.prefix):
                self._n_known = own.count - (own.last != mark.prefix.last)
                self._mark.frontier = mark.frontier
                self._resume_from = mark.frontier if mark.is_midway else None
                return mark
        for mark in reversed(marks):
            if mark.frontier and _overlaps(mark.frontier, earliest, unseen):
                self._mark.frontier = self._resume_from = mark.frontier
                return mark
        return None

    def unread(self, batches: Iterator[Rows], is_sorted: bool) -> Iterator[Rows]:
        """The rows after the known prefix. `is_sorted` says whether they will be sorted next."""
        self._is_sorted = is_sorted
        for rows in batches:
            old, new = rows[: self._n_known - self.n_passed], rows[self._n_known - self.n_passed :]
            self.n_passed += len(old)
            self._mark.prefix = self._mark.prefix.extended(old)
            if is_sorted:
                self._whole = self._whole.extended(rows)
                self._n_unlearnt += len(new)
            if new:
                yield new

    def past_frontier(self, batches: Iterator[Rows]) -> Iterator[Rows]:
        """The sorted rows, less those that an earlier run has learnt in time order."""
        frontier = self._resume_from
        n_ties = frontier.n_ties if frontier else 0
        for rows in batches:
            if frontier is not None:
                first = int(times_of(rows).searchsorted(frontier.time))
                tied = min(n_ties, int((times_of(rows) == frontier.time).sum()))
                n_ties, rows = n_ties - tied, rows[first + tied :]
                self.n_passed += first + tied
                self._n_unlearnt -= first + tied
            if rows:
                yield rows

    def add(self, rows: Rows) -> None:
        """Note that the model has learnt these rows, which are the next that it was given."""
        mark = self._mark
        if not self._is_sorted:
            mark.prefix = mark.prefix.extended(rows)
        elif rows:
            self._n_unlearnt -= len(rows)
            mark.is_midway = self._n_unlearnt > 0
            mark.frontier = _advanced(mark.frontier, rows)
            mark.prefix = mark.prefix if mark.is_midway else self._whole

    @property
    def bookmarks(self) -> list[Bookmark]:
        return [*self._others, self._mark][-_MOST_FILES:]


def _is_rotated(path: Path, mark: Bookmark) -> bool:
    return str(path).startswith((f"{mark.path}.", f"{mark.path}-"))


def _may_be_of(path: Path, mark: Bookmark) -> bool:
    """Whether the file has the bookmark's name or inode, or a name that rotation would give it."""
    if path.stat().st_ino == mark.inode:
        return True
    if str(path) != mark.path:
        return _is_rotated(path, mark)
    # An editor or a download makes a new inode too, but leaves no old file beside it.
    with os.scandir(path.parent) as entries:
        return not any(e.name.startswith(path.name) and e.inode() == mark.inode for e in entries)
