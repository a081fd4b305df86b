"""Which codes of a live stream have a class of their own, and models across a change in that."""

import numpy as np

from streamoom._native.jit import Codes
from streamoom.context.ukkonen import GAP, START
from streamoom.oom.estimate import Estimate
from streamoom.oom.online.ensemble import REST

_FEWEST_OCCURRENCES = 2
_SURVEYED = 1 << 16  # the latest symbols, which decide


def frequent_codes(window: Codes, most: int) -> Codes:
    """The most frequent codes, in ascending order. Negative numbers in the window are marks."""
    codes, counts = np.unique(window[-_SURVEYED:], return_counts=True)
    counts[codes < 0] = 0
    best = np.argsort(-counts, kind="stable")[:most]
    return np.sort(codes[best[counts[best] >= _FEWEST_OCCURRENCES]])


def classified(window: Codes, members: Codes) -> Codes:
    """A tree's text as the filter takes it. `members[c - 1]` is the code of class c."""
    n, beyond = len(members) + 1, int(members.max(initial=-1)) + 1
    # The marks index it from the end.
    table = np.full(beyond + 1 - min(START, GAP), REST, np.uint8)
    table[members], table[START], table[GAP] = np.arange(1, n), n, n + 1
    return table.take(np.minimum(window, beyond)).astype(np.int32)


def reclassified(estimate: Estimate, old: Codes, new: Codes) -> Estimate:
    """The same model over other members: those that leave join REST, and newcomers share it."""
    if np.array_equal(old, new):
        return estimate
    shares = np.zeros((len(new) + 1, len(old) + 1))
    shares[1:, 1:] = new[:, None] == old
    heirs = ~shares.any(1)
    shares[heirs, REST] = 1 / heirs.sum()
    shares[REST, ~shares.any(0)] = 1
    return estimate._replace(operators=np.tensordot(shares, estimate.operators, 1))
