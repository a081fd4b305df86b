"""The score that a given share of recent scores exceed, in constant time and memory."""

import math
from bisect import insort
from itertools import chain

import numpy as np

from streamoom._core.parameters import number
from streamoom._storage.state import State, checked_array, checked_int, require

# The window is a few blocks, in each of which this many scores should exceed the threshold.
# Fewer would make the threshold jumpy, and more would make it slow to follow a change.
_BLOCKS, _ALARMS_PER_BLOCK = 5, 4
_KEPT = _BLOCKS * _ALARMS_PER_BLOCK + 1  # no score below a block's highest few can matter

# Scores are not quite exchangeable: a rare symbol's bits creep up as the stream grows. So alarms
# past an allowance are a debt, and each beyond the first few lifts the threshold a little.
_ALLOWANCE = 1.25  # times the rate
_FREE_DEBT, _MOST_DEBT, _BITS_PER_DEBT = 3.0, 19.0, 0.25


class Threshold:
    """Of `n` exchangeable scores, the next exceeds the `k`-th highest with chance k / (n + 1)."""

    def __init__(self, rate: float) -> None:
        self.value = math.inf
        self._rate, self._block_size = rate, math.ceil(_ALARMS_PER_BLOCK / rate)
        self._blocks: list[list[float]] = [[]]  # the highest scores of each, in rising order
        self._n_latest = 0  # scores in the last block
        self._highest: list[float] = []
        self._debt = 0.0

    def update(self, score: float, alarm: bool) -> None:
        self._debt = min(max(self._debt + alarm - _ALLOWANCE * self._rate, 0.0), _MOST_DEBT)
        if self._n_latest == self._block_size:
            self._blocks, self._n_latest = [*self._blocks[1 - _BLOCKS :], []], 0
        block = self._blocks[-1]
        self._n_latest += 1
        if len(block) < _KEPT or score > block[0]:
            insort(block, score)
            del block[:-_KEPT]
            self._highest = sorted(chain(*self._blocks))
        self._rank()

    def _rank(self) -> None:
        n = (len(self._blocks) - 1) * self._block_size + self._n_latest
        rank = int(self._rate * (n + 1) + 0.5)
        self.value = self._highest[-rank] if 0 < rank <= n else math.inf
        if self._debt > _FREE_DEBT:
            self.value += _BITS_PER_DEBT * (self._debt - _FREE_DEBT)

    def export(self) -> State:
        blocks = [np.array(block, np.float64) for block in self._blocks]
        return {"blocks": blocks, "n_latest": self._n_latest, "debt": self._debt}

    def restore(self, state: State) -> None:
        require(0 < len(state["blocks"]) <= _BLOCKS, "the window of scores")
        self._n_latest = checked_int(state["n_latest"], "a block's size", 0, self._block_size)
        self._debt = number("the debt", state["debt"], 0, _MOST_DEBT)
        sizes = [*[self._block_size] * (len(state["blocks"]) - 1), self._n_latest]
        self._blocks = [
            sorted(checked_array(block, "a block", np.float64, (min(size, _KEPT),)).tolist())
            for block, size in zip(state["blocks"], sizes, strict=True)
        ]
        self._highest = sorted(chain(*self._blocks))
        self._rank()
