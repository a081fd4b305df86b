"""What `predict` keeps of a stream of any length: its bits and its surprises."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamoom._native.jit import Floats
from streamoom.cli.events import EventBatch

_MOST_BINS = 4096


class BinnedBits:
    """The total and the peak of the bits in each of a bounded number of equal bins."""

    def __init__(self) -> None:
        self.length, self._width = 0, 1
        self._totals, self._peaks = np.zeros(_MOST_BINS), np.zeros(_MOST_BINS)

    def extend(self, bits: Floats) -> None:
        while self.length + len(bits) > self._width * _MOST_BINS:
            self._width *= 2
            for bins, combine in (self._totals, np.add), (self._peaks, np.maximum):
                bins[:] = np.pad(combine(bins[::2], bins[1::2]), (0, _MOST_BINS // 2))
        first, offset = divmod(self.length, self._width)
        starts = np.arange(-offset, len(bits), self._width).clip(0)
        place = slice(first, first + len(starts))
        self._totals[place] += np.add.reduceat(bits, starts)
        self._peaks[place] = np.maximum(self._peaks[place], np.maximum.reduceat(bits, starts))
        self.length += len(bits)

    @property
    def total(self) -> float:
        return float(self._totals.sum())

    def bins(self) -> tuple[Floats, Floats, Floats]:
        """The bins' edges, means and peaks."""
        edges = np.append(np.arange(0.0, self.length, self._width), self.length)
        n = len(edges) - 1
        return edges, self._totals[:n] / np.diff(edges), self._peaks[:n]

    def means(self, parts: int) -> list[float]:
        """The mean bits in that many equal parts of the stream, to the nearest bin."""
        edges, means, _ = self.bins()
        split = (np.array_split(each, parts) for each in (means, np.diff(edges)))
        return [float(np.average(m, weights=w)) for m, w in zip(*split, strict=True) if len(w)]


class SurprisingEvent(NamedTuple):
    bits: float
    position: int  # from 1
    line: int
    symbol: str | float
    text: str  # as it was typed
    key: str | None
    before: list[str]


class Surprises:
    """The events with the most bits; of equal ones, the earliest."""

    def __init__(self, most: int, n_before: int) -> None:
        self.ranked: list[SurprisingEvent] = []
        self.latest: list[str] = []  # the last `n_before` symbols
        self._most, self._n_before, self._position = most, n_before, 0

    def extend(self, events: EventBatch, bits: Floats) -> None:
        rows, symbols, keys = events.rows, events.values, events.keys
        full = len(self.ranked) == self._most
        rivals = np.flatnonzero(bits > (self.ranked[-1].bits if full and self._most else -1))
        for t in rivals[np.argsort(-bits[rivals], kind="stable")[: self._most]].tolist():
            position, key = self._position + t + 1, keys[t] if keys else None
            event = int(rows.lines[t]), symbols[t], rows.values[t], key, self._before(symbols, t)
            self.ranked.append(SurprisingEvent(float(bits[t]), position, *event))
        self.ranked = sorted(self.ranked, key=lambda each: -each.bits)[: self._most]
        self.latest = self._before(symbols, len(symbols))
        self._position += len(symbols)

    def _before(self, symbols: Sequence[str], t: int) -> list[str]:
        joined = [*self.latest, *symbols[max(t - self._n_before, 0) : t]]
        return joined[max(len(joined) - self._n_before, 0) :]
