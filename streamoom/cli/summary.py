"""What `predict` keeps of a stream of any length: its bits, its accuracy and its surprises."""

import math
from collections.abc import Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from streamoom._native.jit import Floats
from streamoom.cli.reading.rows import Rows

_MOST_BINS = 4096

# A check of the likeliest symbol takes as long as learning several, so long streams are sampled.
# Each stretch is as long as all before it, and has its own even sample. Times are nominal
# microseconds, so that the sample does not depend on the machine.
LONGEST_SHORT_STREAM = 2**16
_FIRST_STRETCH = 2**10
_CHECK_TIME, _CHECK_TIME_PER_KNOWN_SYMBOL = 5, 0.06
_TIME_IN_SHORT_STREAM, _TIME_PER_STRETCH, _TIME_PER_SYMBOL = 600_000, 3_000, 0.02
_FEWEST_CHECKS = 40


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


class _Stratum:
    """Symbols that are about equally often guessed. A check stands for those up to the next."""

    def __init__(self) -> None:
        self.size = self._hits = self._weight = self._squared_weight = 0

    def tally(self, hits: Any, stride: int) -> None:
        self._hits += stride * int(hits.sum())
        self._weight += stride * len(hits)
        self._squared_weight += stride * (stride - 1) * len(hits)

    @property
    def hits(self) -> float:
        return self.size * (self._hits / self._weight if self._weight else 0.5)

    @property
    def variance(self) -> float:
        if self._squared_weight == 0:
            return 0.0 if self._weight == self.size else self.size**2 / 16
        checks = self._weight**2 / self._squared_weight
        share = (checks * self._hits / self._weight + 2) / (checks + 4)  # Agresti and Coull's
        return self.size**2 * share * (1 - share) / checks


class Evaluator:
    """Trains a predictor, and checks its guesses at places that depend on the stream alone."""

    def __init__(self, model: Any, exact: bool, short: bool) -> None:
        self.n_checked = 0
        self._model, self._exact, self._short = model, exact, short
        self._position = self._stretch_end = 0
        self._stride = 1
        # A symbol of under one bit was guessed, unless it was new. Counting these apart, which
        # needs no check, makes the sample more precise.
        self._strata = {True: _Stratum(), False: _Stratum()}

    @property
    def accuracy(self) -> float:
        return sum(each.hits for each in self._strata.values()) / self._position

    @property
    def margin(self) -> float:
        """About two standard errors of `accuracy`."""
        return 2 * math.sqrt(sum(each.variance for each in self._strata.values())) / self._position

    def learn(self, symbols: Sequence[str], keys: Sequence[str] | None) -> Floats:
        bits, done = [], 0
        while done < len(symbols):
            if self._position == self._stretch_end:
                self._begin_stretch()
            before_check = -self._position % self._stride
            size = min(before_check or len(symbols), self._stretch_end - self._position)
            piece = symbols[done : done + size], keys and keys[done : done + size]
            if before_check:
                bits.append(self._model.learn_sequence(*piece))
            else:
                result = self._model.evaluate_sequence(*piece, every=self._stride)
                self._tally(result.hits[:: self._stride], result.bits[:: self._stride])
                bits.append(result.bits)
            done += len(piece[0])
            self._position += len(piece[0])
        joined = np.concatenate(bits)
        for cheap, stratum in self._strata.items():
            stratum.size += int(((joined < 1) == cheap).sum())
        return joined

    def _tally(self, hits: Any, bits: Floats) -> None:
        self.n_checked += len(hits)
        for cheap, stratum in self._strata.items():
            stratum.tally(hits[(bits < 1) == cheap], self._stride)

    def _begin_stretch(self) -> None:
        length = max(self._position, _FIRST_STRETCH)
        self._stretch_end += length
        if self._exact:
            return
        short = self._short and self._stretch_end <= LONGEST_SHORT_STREAM
        time = _TIME_IN_SHORT_STREAM if short else _TIME_PER_STRETCH + _TIME_PER_SYMBOL * length
        each = _CHECK_TIME + _CHECK_TIME_PER_KNOWN_SYMBOL * len(known_symbols(self._model))
        checks = max(time / each, _FEWEST_CHECKS)
        # A prime, so that the sample does not fall in step with a cycle in the stream.
        self._stride = next(
            n
            for n in count(math.ceil(length / checks))
            if all(n % divisor for divisor in range(2, math.isqrt(n) + 1))
        )


def known_symbols(model: Any) -> dict[Any, float]:
    proba: dict[Any, float] = model.predict_proba_one({model.key: ""} if model.key else {})
    return proba


class Surprise(NamedTuple):
    bits: float
    position: int  # from 1
    line: int
    symbol: str
    key: str | None
    before: list[str]


class Surprises:
    """The events with the most bits; of equal ones, the earliest."""

    def __init__(self, most: int, n_before: int) -> None:
        self.ranked: list[Surprise] = []
        self.latest: list[str] = []  # the last `n_before` symbols
        self._most, self._n_before, self._position = most, n_before, 0

    def extend(self, rows: Rows, bits: Floats) -> None:
        symbols, keys = rows.values, rows.keys
        full = len(self.ranked) == self._most
        rivals = np.flatnonzero(bits > (self.ranked[-1].bits if full and self._most else -1))
        for t in rivals[np.argsort(-bits[rivals], kind="stable")[: self._most]].tolist():
            position, key = self._position + t + 1, keys[t] if keys else None
            before = self._before(symbols, t)
            self.ranked.append(
                Surprise(float(bits[t]), position, int(rows.lines[t]), symbols[t], key, before)
            )
        self.ranked = sorted(self.ranked, key=lambda each: -each.bits)[: self._most]
        self.latest = self._before(symbols, len(symbols))
        self._position += len(symbols)

    def _before(self, symbols: Sequence[str], t: int) -> list[str]:
        joined = [*self.latest, *symbols[max(t - self._n_before, 0) : t]]
        return joined[max(len(joined) - self._n_before, 0) :]
