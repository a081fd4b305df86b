"""The sequential rules. Each gives a symbol a weight from its count, and normalises.

Roos and Rissanen, "On Sequentially Normalized Maximum Likelihood Models", 2008.
"""

import math

import numpy as np

from streamoom._native.jit import inline

RULES = ("snml1", "snml2", "kt")
SNML1, SNML2, KT = range(len(RULES))

# From here on, four terms of the series for sNML2's weight are exact to rounding.
_SERIES_FROM = 200
_WEIGHTS = np.array([(n + 1) ** (n + 1) / n**n for n in range(_SERIES_FROM)])


@inline
def snml2_weight(count: int) -> float:
    """(n + 1)^(n + 1) / n^n: how much the maximised likelihood grows if the symbol comes."""
    if count >= _SERIES_FROM:
        x = 1 / count
        tail = -1 / 24 + x * (1 / 48 + x * (-73 / 5760 + x * 11 / 1280))
        return math.e * (count + 0.5 + x * tail)
    return float(_WEIGHTS[count])


@inline
def gain(rule: int, count: int) -> float:
    """A symbol's weight above that of an unseen symbol, which is 1."""
    if rule == SNML2:
        return snml2_weight(count) - 1
    return float(count) if rule == SNML1 else 2.0 * count


@inline
def novelty(n_new: int, n_symbols: int) -> float:
    """An extension for open alphabets: sNML2 on whether each symbol was new."""
    if n_new == 0:
        return 1.0
    new = snml2_weight(n_new)
    return new / (new + snml2_weight(n_symbols - n_new))
