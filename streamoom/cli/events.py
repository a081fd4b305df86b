"""Cuts text into symbols, and keeps track of the line that each came from."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import compress, count
from typing import NamedTuple

from streamoom.cli import json_lines, tables
from streamoom.cli.source import LONGEST_SYMBOL, Block, Source

_WORD_WITH_A_DIGIT = re.compile(r"\b[^\W\d]*+\d\w*")


class Batch(NamedTuple):
    symbols: Sequence[str]
    keys: Sequence[str] | None
    line_of: Callable[[int], int]  # few symbols are ever located, so this may be slow


def batches(source: Source) -> Iterator[Batch]:
    settings = source.settings
    cut = _chars if settings.chars else _words if settings.words else _lines
    for batch in (cut if settings.column is None else _cells)(source):
        if settings.mask_numbers:
            mask = partial(_WORD_WITH_A_DIGIT.sub, "#")
            batch = batch._replace(symbols=[s if s == settings.end else mask(s) for s in batch[0]])
        if batch.symbols:
            yield batch


def rows(source: Source) -> Iterator[tables.Rows]:
    """The column, and the key if there is one. A row without a value has an empty one."""
    settings, blocks = source.settings, source.whole_lines()
    names = [name for name in (settings.column, settings.key) if name is not None]
    first = next((block for block in blocks if not block.text.isspace()), None)
    if first is not None:
        read = json_lines.read if json_lines.begins(first.text) else tables.read
        yield from read(source, names, first, blocks)


def _line_at(block: Block, offset: int) -> int:
    return block.line + block.text.count("\n", 0, offset)


def _chars(source: Source) -> Iterator[Batch]:
    return (Batch(block.text, None, partial(_line_at, block)) for block in source.blocks())


def _words(source: Source) -> Iterator[Batch]:
    def line_of(block: Block, index: int) -> int:
        return _line_at(block, len(block.text) - len(block.text.split(maxsplit=index)[-1]))

    line, rest = 1, ""  # a word that the next block may go on with
    for block in source.blocks():
        text = rest + block.text
        words = text.split()
        if rest and len(words[0]) > LONGEST_SYMBOL:
            source.fail(block.line, f"a word has over {LONGEST_SYMBOL:,} characters")
        line = _line_at(block, len(block.text))
        rest = words.pop() if text and not text[-1].isspace() else ""
        yield Batch(words, None, partial(line_of, Block(block.line, text)))
    if rest and not source.stop.status:
        yield Batch([rest], None, lambda _: line)


def _lines(source: Source) -> Iterator[Batch]:
    for line, text in source.whole_lines():
        lines = list(map(str.strip, text[:-1].split("\n")))
        if all(lines):
            yield Batch(lines, None, line.__add__)
        else:
            yield Batch([*filter(None, lines)], None, [*compress(count(line), lines)].__getitem__)


def _cells(source: Source) -> Iterator[Batch]:
    n_gaps = first_gap = 0
    for lines, (symbols, *keys) in rows(source):
        if not all(map(all, (symbols, *keys))):
            kept = []
            for line, symbol, *key in zip(lines, symbols, *keys, strict=True):
                if not symbol:
                    n_gaps, first_gap = n_gaps + 1, first_gap or line
                elif not all(key):
                    source.reject(line, f"the key {source.settings.key!r} is empty")
                kept.append(bool(symbol) and all(key))
            keys = [list(compress(column, kept)) for column in keys]
            lines, symbols = list(compress(lines, kept)), list(compress(symbols, kept))
        yield Batch(symbols, keys[0] if keys else None, lines.__getitem__)
    source.note_gaps(n_gaps, first_gap)
