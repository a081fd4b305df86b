"""A file or standard input as blocks of text, and the way to complain about one of its lines."""

import codecs
import gzip
import io
import os
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any, NamedTuple, NoReturn

import click

from streamoom.cli.options import Settings
from streamoom.cli.stopping import Stop
from streamoom.cli.terminal import counted, warn

LONGEST_SYMBOL = 1_000_000  # characters in a line, a word or a cell

_BLOCK_BYTES = 2**20
_GZIP = b"\x1f\x8b"
_MOST_WARNINGS = 20
_BYTE_ORDER_MARK = "\ufeff"
# Bytes that did not decode, and the zeros of UTF-16 or of a file that is not text at all.
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")


class Block(NamedTuple):
    line: int  # where it starts
    text: str


class Source:
    def __init__(self, settings: Settings, stop: Stop) -> None:
        self.settings, self.stop = settings, stop
        self.name = "standard input" if settings.file == "-" else settings.file
        self.delimiter: str | None = None  # of a table, once its header is found
        self._n_rejected = 0

    def fail(self, line: int | None, problem: str) -> NoReturn:
        raise click.ClickException(self._located(line, problem))

    def reject(self, line: int, problem: str) -> None:
        """Fail, unless bad rows are to be skipped."""
        if not self.settings.skip_bad:
            self.fail(line, f"{problem} (--skip-bad goes on without it)")
        self._n_rejected += 1
        if self._n_rejected <= _MOST_WARNINGS:
            last = "; no more are reported" * (self._n_rejected == _MOST_WARNINGS)
            self.note(line, problem + last)

    def note(self, line: int, problem: str) -> None:
        warn(self._located(line, problem))

    def note_gaps(self, count: int, first_line: int) -> None:
        if count:
            self.note(first_line, f"the value is missing ({counted(count, 'such row')} in all)")

    def _located(self, line: int | None, problem: str) -> str:
        return f"{self.name}{'' if line is None else f', line {line}'}: {problem}"

    def blocks(self) -> Iterator[Block]:
        """Text as soon as it arrives, with every kind of line end as a newline."""
        decoder = codecs.getincrementaldecoder(self.settings.encoding)("surrogateescape")
        newlines, line = io.IncrementalNewlineDecoder(decoder, translate=True), 1
        try:
            for data in self._bytes():
                # Files that were joined have a mark at the start of each.
                text = newlines.decode(data, final=not data).replace(_BYTE_ORDER_MARK, "")
                for piece in io.StringIO(text, "\n") if self.settings.live else [text]:
                    yield Block(line, self._checked(line, piece))
                    line += piece.count("\n")
        except UnicodeError:
            self.fail(line, f"from about here, this is not {self.settings.encoding} text")
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            self.fail(line, f"the gzip data is cut short or damaged: {error}")

    def _checked(self, line: int, text: str) -> str:
        if (text.isascii() and "\0" not in text) or not (bad := _NOT_TEXT.search(text)):
            return text
        self.reject(
            line + text.count("\n", 0, bad.start()),
            f"the byte {ord(bad[0]) & 0xFF:#04x} is not {self.settings.encoding} text: name the "
            "encoding, as in --encoding cp1252 or --encoding utf-16",
        )
        return _NOT_TEXT.sub("", text)

    def whole_lines(self) -> Iterator[Block]:
        """Blocks that end with a newline. A no-break space looks like a space, and so is one."""
        line, rest = 1, ""
        for line, text in self.blocks():
            if len(rest) + len(text.partition("\n")[0]) > LONGEST_SYMBOL:
                self.fail(line, f"the line has over {LONGEST_SYMBOL:,} characters")
            whole, newline, rest = (rest + text.replace("\xa0", " ")).rpartition("\n")
            if newline:
                yield Block(line, whole + newline)
        if rest and not self.stop.status:  # the last block is empty, and on the same line
            yield Block(line, rest + "\n")

    def _bytes(self) -> Iterator[bytes]:
        """The last is empty, unless a signal cut the input short."""
        with ExitStack() as stack:
            file: Any = sys.stdin.buffer
            if self.settings.file != "-":
                file = stack.enter_context(open(self.settings.file, "rb"))
            # read1 gives what has arrived, and does not wait for a full block.
            read = file.read1
            if (self.stop.wait_for(file.peek, len(_GZIP)) or b"").startswith(_GZIP):
                unzipped = stack.enter_context(gzip.GzipFile(fileobj=file))
                read = unzipped.read1 if self.settings.live else unzipped.read
            size = os.fstat(file.fileno()).st_size if file.seekable() else 0
            shown = size > 0 and sys.stderr.isatty() and not self.settings.live
            bar: Any = click.progressbar(
                length=max(size, 1),
                file=sys.stderr,
                hidden=not shown,
                item_show_func=lambda started: None if started else "a first run must compile",
            )
            stack.enter_context(bar)
            while (data := self.stop.wait_for(read, _BLOCK_BYTES)) is not None:
                yield data
                if not data:
                    return
                if shown:
                    bar.update(file.tell() - bar.pos, True)
