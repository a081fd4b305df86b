"""Cuts text that is no table into characters, words, sessions or lines."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from streamoom._core.text import canonical
from streamoom.cli.reading.rows import INDENTED, VALUE, Rows, numbered
from streamoom.cli.reading.source import (
    LONGEST_SYMBOL,
    Block,
    Source,
    is_double_spaced,
    without_blank_end,
)
from streamoom.cli.settings import END_OF_LINE


def chars(source: Source) -> Iterator[Rows]:
    for line, text in source.blocks():
        ends = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4") == ord("\n")
        yield Rows(line + np.cumsum(ends) - ends, {VALUE: text})


def words(source: Source) -> Iterator[Rows]:
    line, rest, too_long = 1, "", False  # `rest` is a word that the next block may go on with
    for line, text in source.blocks():
        ending = "" if text[:1].isspace() else "".join(text.split(maxsplit=1)[:1])
        if not too_long and len(rest) + len(ending) > LONGEST_SYMBOL:
            source.reject(line, f"a word has over {LONGEST_SYMBOL:,} characters")
            too_long = True
        if too_long:
            rest, text, too_long = "", text[len(ending) :], ending == text
        text = rest + text
        rest = "" if text[-1:].isspace() else "".join(text.rsplit(maxsplit=1)[-1:])
        yield _flattened(line, [*map(str.split, canonical(text.removesuffix(rest)).split("\n"))])
    if rest and not source.stop.status:  # the last block is empty, and on the same line
        yield _flattened(line, [[canonical(rest)]])


def sessions(source: Source) -> Iterator[Rows]:
    """The words of each line, or what lies between its delimiters, and then the line's end."""
    delimiter = source.settings.delimiter
    for line, text in source.whole_lines():
        cut = [each.split(delimiter) for each in text.split("\n")]
        if delimiter is not None:
            cut = [[*filter(None, map(str.strip, symbols))] for symbols in cut]
        for symbols in filter(None, cut):
            symbols.append(END_OF_LINE)
        yield _flattened(line, cut)


def _flattened(first_line: int, lines: list[list[str]]) -> Rows:
    numbers = numbered(first_line, len(lines)).repeat(list(map(len, lines)))
    return Rows(numbers, {VALUE: [*chain.from_iterable(lines)]})


def lines(source: Source, keep_blank: bool = False) -> Iterator[Rows]:
    """Each line without the spaces around it. Blank ones at the end are never kept."""
    for place, block in enumerate(without_blank_end(source.whole_lines())):
        if place == 0:
            refuse_xml(source, block, "<?xml")
            keep_blank = keep_blank and not is_double_spaced(block.text)
        typed = block.text[:-1].split("\n")
        texts = list(map(str.strip, typed))
        rows = Rows(numbered(block.line, len(texts)), {VALUE: texts})
        if texts != typed and not source.settings.is_series:
            rows.cells[INDENTED] = typed
        yield rows if keep_blank or all(texts) else rows.where(list(map(bool, texts)))


def refuse_xml(source: Source, first: Block, beginning: str) -> None:
    if first.text.lstrip().startswith(beginning):
        source.fail(None, "this is XML: convert it to CSV, JSON Lines or Parquet")
