"""Sorts rows by their times in bounded memory: a stable external merge sort."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np

from streamoom._native.jit import Floats
from streamoom.cli.reading.rows import KEY, Rows, joined
from streamoom.cli.reading.spool import Spool

_SECONDS = "seconds"
_RUN_BYTES = 2**25  # of rows that are sorted in memory
_CELL_BYTES = 64  # a string's own size, and a pointer to it
_MOST_MERGED = 32  # runs at once, each in as many pieces, so a merge holds about one run


def by_time(batches: Iterable[Rows]) -> Iterator[Rows]:
    """All the rows, the earliest first. Those that tie stay in their order."""
    levels: list[list[Spool]] = [[]]  # each level's runs are merges of the level before
    held: list[Rows] = []
    size = 0
    for rows in batches:
        held.append(rows)
        size += _size(rows)
        if size >= _RUN_BYTES:
            levels[0].append(_spooled(_pieces(_sorted(held))))
            held, size = [], 0
            for level, runs in enumerate(levels):
                if len(runs) == _MOST_MERGED:
                    levels += [[]] * (level + 1 == len(levels))
                    levels[level + 1].append(_spooled(_merged(runs)))
                    runs.clear()
    last = _pieces(_sorted(held)) if held else []
    del held
    yield from _merged([*(run for runs in reversed(levels) for run in runs), last])


def by_key(batches: Iterable[Rows]) -> Iterator[Rows]:
    """All the rows, key after key as they first came. Each batch has one key, and is in order."""
    ranks: dict[str, int] = {}

    def ranked(rows: Rows) -> Rows:
        # The sort goes by `times`, so each key's rank stands there, and the real times go as text.
        times = {} if rows.times is None else {_SECONDS: list(map(repr, rows.times.tolist()))}
        order = [ranks.setdefault(key, len(ranks)) for key in rows.cells[KEY]]
        return Rows(rows.lines, rows.cells | times, np.array(order, float))

    for rows in by_time(map(ranked, filter(None, batches))):
        starts = np.flatnonzero(np.diff(times_of(rows), prepend=-1)).tolist()
        rows.times = np.array(rows.cells.pop(_SECONDS), float) if _SECONDS in rows.cells else None
        yield from (rows[start:stop] for start, stop in pairwise([*starts, len(rows)]))


def times_of(rows: Rows) -> Floats:
    assert rows.times is not None
    return rows.times


def _size(rows: Rows) -> int:
    return sum(len("".join(column)) + _CELL_BYTES * len(rows) for column in rows.cells.values())


def _sorted(batches: list[Rows]) -> Rows:
    rows = batches[0] if len(batches) == 1 else joined(batches)
    times = times_of(rows)
    return rows.take(times.argsort(kind="stable")) if (times[1:] < times[:-1]).any() else rows


def _pieces(rows: Rows) -> list[Rows]:
    length = -(-len(rows) // -(-_size(rows) * _MOST_MERGED // _RUN_BYTES))
    return [rows[start : start + length] for start in range(0, len(rows), length)]


def _spooled(batches: Iterable[Rows]) -> Spool:
    spool = Spool()
    for rows in batches:
        spool.add(rows)
    return spool


def _merged(runs: Iterable[Iterable[Rows]]) -> Iterator[Rows]:
    """Merge sorted runs, a piece at a time. In a tie the earlier run goes first."""
    heads = [(rows, run) for run in map(iter, runs) if (rows := next(run, None))]
    while heads:
        # No piece that is still unread has a row before the earliest of these pieces' ends.
        bound, first = min((times_of(rows)[-1], place) for place, (rows, _) in enumerate(heads))
        ready, left = [], []
        for place, (rows, run) in enumerate(heads):
            cut = int(times_of(rows).searchsorted(bound, "right" if place <= first else "left"))
            ready += [rows[:cut]] if cut else []
            if rest := (rows[cut:] if cut else rows) or next(run, None):
                left.append((rest, run))
        heads = left
        yield from _pieces(_sorted(ready))
