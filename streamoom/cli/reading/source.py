"""A file or standard input as blocks of text, and the way to complain about one of its lines."""

import codecs
import io
import os
import re
import sys
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain
from typing import Any, NamedTuple, NoReturn

import click

from streamoom._core.text import canonical
from streamoom.cli.reading.rows import Rows
from streamoom.cli.settings import Settings
from streamoom.cli.stopping import Stop
from streamoom.cli.terminal import counted, warn

LONGEST_SYMBOL = 1_000_000  # characters in a line, a word or a cell

_BLOCK_BYTES = 2**19  # under LONGEST_SYMBOL, so that only a block's first line can be too long
_GZIP = b"\x1f\x8b"
_GZIP_WINDOW = 16 + zlib.MAX_WBITS
_PARQUET = re.compile(b"PAR1\x15")  # the magic number, and the start of the first page's header
_UNREADABLE = {
    _PARQUET: "this is Parquet, which needs --column, and a file that is not gzipped or piped",
    re.compile(b"PK\x03\x04"): "this is a ZIP archive or a workbook: unpack it, or save it as CSV",
}
_MOST_WARNINGS = 20
_BYTE_ORDER_MARK = "\ufeff"
# Bytes that did not decode, and the zeros of UTF-16 or of a file that is not text at all.
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")


class Block(NamedTuple):
    line: int  # where it starts
    text: str


class Source:
    """One pass over the input. A quiet one gives no warnings, and shows no progress."""

    def __init__(self, settings: Settings, stop: Stop, quiet: bool = False) -> None:
        self.settings, self.stop, self._quiet = settings, stop, quiet
        self.name = "standard input" if settings.file == "-" else settings.file
        self.skipped_lines: list[int] | None = None  # a step that needs them puts a list here
        self.waiting_since: float | None = None  # on the monotonic clock, while input is awaited
        self.last_wait = 0.0  # seconds
        self._n_rejected = 0
        self._failure: tuple[int, str] | None = None

    def fail(self, line: int | None, problem: str) -> NoReturn:
        raise click.ClickException(self._located(line, problem))

    def reject(self, line: int, problem: str, is_slight: bool = False) -> None:
        """Fail, unless bad rows are to be skipped. In `watch`, `until_failure` does the failing.

        `watch` only warns of a slight problem, after which the row can still be used.
        """
        if not (self.settings.skip_bad or (is_slight and self.settings.live)):
            failure = line, f"{problem} (--skip-bad goes on without it)"
            if not self.settings.live:
                self.fail(*failure)
            self._failure = min(self._failure or failure, failure, key=lambda each: each[0])
            return
        if self.skipped_lines is not None:
            self.skipped_lines.append(line)
        self._n_rejected += 1
        if self._n_rejected <= _MOST_WARNINGS:
            last = "; no more are reported" * (self._n_rejected == _MOST_WARNINGS)
            self.note(line, problem + last)

    def until_failure(self, batches: Iterator[Rows]) -> Iterator[Rows]:
        """The batches that have rows, up to the first row that was rejected."""
        for rows in batches:
            if good := rows.where(rows.lines < self._failure[0]) if self._failure else rows:
                yield good
            if self._failure:
                break
        if self._failure:
            self.fail(*self._failure)

    def note(self, line: int | None, problem: str) -> None:
        if not self._quiet:
            warn(self._located(line, problem))

    def note_gaps(self, count: int, first_line: int) -> None:
        if count:
            self.note(first_line, f"the value is missing ({counted(count, 'such row')} in all)")

    def _located(self, line: int | None, problem: str) -> str:
        return f"{self.name}{'' if line is None else f', line {line}'}: {problem}"

    def is_parquet(self) -> bool:
        if not self.settings.is_file:
            return False
        with open(self.settings.file, "rb") as file:
            return _PARQUET.match(file.read(16)) is not None

    def blocks(self) -> Iterator[Block]:
        """Text as soon as it arrives, with every kind of line end as a newline."""
        decoder = codecs.getincrementaldecoder(self.settings.encoding)("surrogateescape")
        newlines, line = io.IncrementalNewlineDecoder(decoder, translate=True), 1
        try:
            for data in self._unzipped(self._bytes()):
                for magic, problem in _UNREADABLE.items():
                    if line == 1 and magic.match(data):
                        self.fail(None, problem)
                # Files that were joined have a mark at the start of each.
                text = newlines.decode(data, final=not data).replace(_BYTE_ORDER_MARK, "")
                yield Block(line, self._checked(line, text))
                line += text.count("\n")
                if self._failure:
                    self.fail(*self._failure)
        except UnicodeError:
            self.fail(line, f"from about here, this is not {self.settings.encoding} text")
        except zlib.error as error:
            self.fail(line, f"the gzip data is cut short or damaged: {error}")

    def _checked(self, line: int, text: str) -> str:
        if (text.isascii() and "\0" not in text) or not (bad := _NOT_TEXT.search(text)):
            return text
        self.reject(
            line + text.count("\n", 0, bad.start()),
            f"the byte {ord(bad[0]) & 0xFF:#04x} is not {self.settings.encoding} text: name the "
            "encoding, as in --encoding cp1252 or --encoding utf-16",
            is_slight=True,
        )
        return _NOT_TEXT.sub("", text)

    def whole_lines(self) -> Iterator[Block]:
        """Blocks of `canonical` text that end with a newline. A line that is too long is blank."""
        line, rest, too_long = 1, "", False
        for line, text in self.blocks():
            ending, newline, others = text.partition("\n")
            if not too_long and len(rest) + len(ending) > LONGEST_SYMBOL:
                self.reject(line, f"the line has over {LONGEST_SYMBOL:,} characters")
                too_long = True
            if too_long:
                rest, text, too_long = "", newline + others, not newline
            whole, newline, rest = (rest + text).rpartition("\n")
            if newline:
                yield Block(line, canonical(whole + newline))
        if rest and not self.stop.status:  # the last block is empty, and on the same line
            yield Block(line, canonical(rest + "\n"))

    def _unzipped(self, pieces: Iterator[bytes]) -> Iterator[bytes]:
        """Unpacks gzip as it arrives. `gzip.GzipFile` would wait for a full buffer."""
        start = next(pieces, None)
        if start is None:
            return
        if start == _GZIP[:1]:
            start += next(pieces, b"")
        if not start.startswith(_GZIP):
            yield from chain([start], pieces)
            return
        member = zlib.decompressobj(_GZIP_WINDOW)
        for piece in chain([start], pieces):
            if not piece:
                if not member.eof:
                    raise zlib.error("its end is missing")
                yield piece
            while not self.stop.status:
                if member.eof:  # padding may follow, and then another file that was joined on
                    if not (piece := piece.lstrip(b"\0")):
                        break
                    member = zlib.decompressobj(_GZIP_WINDOW)
                data = member.decompress(piece, _BLOCK_BYTES)
                piece = member.unused_data if member.eof else member.unconsumed_tail
                if data:
                    yield data
                elif not piece:
                    break

    def _bytes(self) -> Iterator[bytes]:
        """The input's bytes as they come. The last are empty, unless a signal cut it short."""
        with ExitStack() as stack:
            file: Any = sys.stdin.buffer
            if self.settings.file != "-":
                file = stack.enter_context(open(self.settings.file, "rb"))
            size = os.path.getsize(self.settings.file) if self.settings.is_file else 0
            shown = size > 0 and sys.stderr.isatty() and not (self.settings.live or self._quiet)
            bar: Any = click.progressbar(
                length=max(size, 1),
                file=sys.stderr,
                hidden=not shown,
                item_show_func=lambda started: None if started else "a first run must compile",
            )
            stack.enter_context(bar)
            while (data := self._read(file)) is not None:
                yield data
                if not data:
                    return
                if shown:
                    bar.update(len(data), True)

    def _read(self, file: Any) -> bytes | None:
        self.waiting_since = since = time.monotonic()
        # read1 gives what has arrived, and does not wait for a full block.
        data: bytes | None = self.stop.wait_for(file.read1, _BLOCK_BYTES)
        self.waiting_since, self.last_wait = None, time.monotonic() - since
        return data


def without_blank_end(blocks: Iterator[Block], blank: str = "") -> Iterator[Block]:
    """Whole lines, less the last ones that have only spaces or the characters in `blank`."""
    held, n_held = "", 0
    for line, text in blocks:
        if length := len(text.rstrip(f" \t\n{blank}")):
            end = text.index("\n", length) + 1
            yield Block(line - n_held, held + "\n" * (n_held - held.count("\n")) + text[:end])
            held, n_held, text = "", 0, text[end:]
        n_held += text.count("\n")
        if len(held) <= LONGEST_SYMBOL:  # they may lie in a quoted cell; others need only a count
            held += text


def is_double_spaced(text: str) -> bool:
    """Whether every other line is blank, as when each line end was written twice."""
    lines = text.strip().split("\n")
    return len(lines) > 4 and not any(map(str.strip, lines[1::2]))
