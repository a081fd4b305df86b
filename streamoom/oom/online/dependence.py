"""Tests whether a text depends on more than its last symbol. If not, it has no hidden state.

Under a first-order Markov chain, what comes next is independent of all else once the last symbol
is given. That is tested as by Cochran, Mantel and Haenszel, with the last symbol as the stratum.
"""

import math
from collections.abc import Iterator

import numpy as np

from streamoom._native.jit import Codes, Floats
from streamoom.oom.sample import Sample

_LONGEST_WORD, _MOST_WORDS = 4, 16  # of the symbols before the last
_BLOCK, _MOST_BLOCKS = 32, 512  # slow states show in the counts of whole stretches
_LEAST_VARIANCE = 2.0  # of a count, for it to be about normal
# By Laurent and Massart's bound, chance passes with less than exp(-nats). A needless estimate
# costs more on a longer text, so that must show more.
_LEAST_NATS, _NATS_PER_LOG, _SHORT = 1.0, 1.5, 1_000


def shows_memory(sample: Sample) -> bool:
    """Whether the symbols before the last, or the stretch of the text, say anything more."""
    size, first = sample.n_classes + 1, _LONGEST_WORD + 1
    text = np.minimum(sample.text, sample.n_classes)  # all marks are one symbol
    following, last, *earlier = (text[first - lag : len(text) - lag] for lag in range(first + 1))
    pairs = _table(last, following, size)
    totals = np.maximum(pairs.sum(1), 1)
    proba = pairs / totals[:, None]
    nats = _LEAST_NATS + _NATS_PER_LOG * math.log(max(len(last) / _SHORT, 1))
    for other in _other_facts(earlier, size, int(np.count_nonzero(pairs.sum(1)))):
        strata = _table(other, last, size)
        excess = _table(other, following, size) - strata @ proba
        variance = (strata * (1 - strata / totals)) @ (proba * (1 - proba))
        if _is_significant(excess, variance, nats):
            return True
    return False


def _other_facts(earlier: list[Codes], size: int, n_used: int) -> Iterator[Codes]:
    """The second last symbol; the third last or, among few, a longer word; and the stretch."""
    yield earlier[0]
    word = earlier[1]
    if n_used**2 <= _MOST_WORDS:
        word = earlier[0]
        for symbols in earlier[1 : int(math.log(_MOST_WORDS + 1, max(n_used, 2)))]:
            word = word * size + symbols
    yield word
    yield np.arange(len(word), dtype=np.int32) // max(_BLOCK, 8 * n_used, len(word) // _MOST_BLOCKS)


def _table(rows: Codes, columns: Codes, width: int) -> Floats:
    height = max(int(rows.max()) + 1, width)
    counts = np.bincount(rows * width + columns, minlength=height * width)
    return counts.reshape(height, width).astype(np.float64)


def _is_significant(excess: Floats, variance: Floats, nats: float) -> bool:
    """Whether these deviations, whose rows and columns each sum to 0, are too large for chance."""
    usable = variance > _LEAST_VARIANCE
    freedom = max(usable.any(0).sum() - 1, 0) * max(usable.any(1).sum() - 1, 0)
    if freedom == 0:
        return False
    freedom = min(freedom, usable.sum())
    chi_squared = freedom * np.mean(excess[usable] ** 2 / variance[usable])
    return bool(chi_squared > freedom + 2 * math.sqrt(freedom * nats) + 2 * nats)
