"""The score that a given share of recent scores exceed, in constant time and memory.

Of `n` exchangeable scores, the next exceeds the `k`-th highest with chance k / (n + 1).
"""

import numpy as np

from streamoom._native.jit import Entry, Record, Records, inline, kernel, record
from streamoom._storage.fields import fill, saved
from streamoom._storage.state import State, require

# The window is a few blocks, in each of which this many scores should exceed the quantile.
# Fewer would make it jumpy, and more would make it slow to follow a change.
_BLOCKS, _EXCEEDING_PER_BLOCK = 5, 4
_KEPT = _BLOCKS * _EXCEEDING_PER_BLOCK + 1  # no score below a block's highest few can matter
_ABSENT = -1.0  # scores are never negative

WINDOW = record(
    share=np.float64,
    block_size=np.int64,
    # The highest scores of each block in falling order, the latest block first.
    highest=saved(np.float64, _ABSENT, np.inf, shape=(_BLOCKS, _KEPT)),
    count=saved(np.int64),  # of the scores in the window
    n_outliers=saved(np.float64),  # a leaking count, for the default rules
    quantile=np.float64,  # the highest score while there are too few to tell, and 0 with none
    taken=(np.int8, _BLOCKS),
)


def new_windows(*shares: float) -> Records:
    """An empty window for each share."""
    windows = np.zeros(len(shares), WINDOW)
    windows["share"], windows["highest"] = shares, _ABSENT
    windows["block_size"] = np.ceil(_EXCEEDING_PER_BLOCK / windows["share"])
    return windows


def restore_windows(windows: Records, state: State) -> None:
    fill(windows, state)
    require((windows["count"] <= _BLOCKS * windows["block_size"]).all(), "a window of scores")
    _select_all(windows)


@inline
def _select(window: Record) -> None:
    """Find the quantile by merging the blocks from the top."""
    for block in range(_BLOCKS):
        window.taken[block] = 0
    for _ in range(min(max(int(window.share * (window.count + 1) + 0.5), 1), _KEPT)):
        best, score = 0, _ABSENT
        for block in range(_BLOCKS):
            if window.highest[block, window.taken[block]] > score:
                best, score = block, window.highest[block, window.taken[block]]
        window.taken[best] += 1
        window.quantile = max(score, 0.0)


@inline
def add_score(window: Record, score: float) -> None:
    highest = window.highest
    if window.count % window.block_size == 0:
        for place in range(_KEPT):
            for block in range(_BLOCKS - 1, 0, -1):
                highest[block, place] = highest[block - 1, place]
            highest[0, place] = _ABSENT
        window.count = min(window.count, (_BLOCKS - 1) * window.block_size)
    window.count += 1
    for place in range(_KEPT):
        if score > highest[0, place]:
            highest[0, place], score = score, highest[0, place]
    _select(window)


@inline
def keep_latest_block(window: Record) -> None:
    """Forget all but the latest block, which must be full."""
    for block in range(1, _BLOCKS):
        for place in range(_KEPT):
            window.highest[block, place] = _ABSENT
    window.count = window.block_size
    _select(window)


@kernel
def _select_all(windows: Records) -> None:
    for window in windows:
        _select(window)


@kernel
def _add_to_all(windows: Records, score: float) -> None:
    for window in windows:
        add_score(window, score)


ADD_TO_ALL = Entry(_add_to_all)
