"""Mixes the parts' probabilities by their record on the stream.

This is Soft-Bayes (Orseau, Lattimore and Legg, 2017) with fixed share (Herbster and Warmuth,
1998): each symbol moves the weights part of the way to their posterior, so they tend to the best
blend of the parts, and no part's weight falls so low that it cannot return.
"""

import math

import numpy as np

from streamoom._native.jit import Floats, Records, inline, record
from streamoom._storage.fields import saved

_RATE = 0.2  # 1 is Bayes' rule, which backs one part; less finds blends, but more slowly
_EARLY_SHARE, _LEAST_SHARE = 0.3, 1e-6  # the first is divided by the clock
_SMALLEST_PRODUCT = 1e-200

VOTE = record(
    weight=saved(np.float64, 1e-300, 1.001),
    proba=np.float64,  # of the symbol in question
    product=saved(np.float64, _SMALLEST_PRODUCT, 2),  # of its latest probabilities
    bits=saved(np.float64),  # spent before those; the product spares a logarithm for each
    recent_bits=saved(np.float64),  # a fading mean, brought up to date by `review`
    state=np.int64,  # where the part's floats begin in a history's state
)


def new_votes(n_parts: int) -> Records:
    votes = np.zeros(n_parts, VOTE)
    votes["weight"], votes["product"] = 1 / n_parts, 1.0
    return votes


@inline
def mixed(votes: Records, n_parts: int) -> float:
    """The mixture's probability. `n_parts` is a constant in each kernel, so loops unroll."""
    proba = 0.0
    for k in range(n_parts):
        proba += votes[k].weight * votes[k].proba
    return proba


@inline
def reweigh(votes: Records, n_parts: int, proba: float, clock: int) -> None:
    """Update the weights, after the symbol came to which the mixture gave `proba`."""
    if n_parts == 1:
        return
    share = _EARLY_SHARE / (clock + 2) + _LEAST_SHARE
    kept, moved = (1 - _RATE) * (1 - share), _RATE * (1 - share) / proba
    for k in range(n_parts):
        vote = votes[k]
        vote.weight = vote.weight * (kept + moved * vote.proba) + share * (1 / n_parts)
        vote.product *= vote.proba
        if vote.product < _SMALLEST_PRODUCT:
            vote.bits -= math.log2(vote.product)
            vote.product = 1.0


def review(votes: Records, elapsed: int, horizon: int) -> Floats:
    """Each part's bits a symbol over about `horizon` symbols, `elapsed` after the last review."""
    spent = np.maximum(votes["bits"] - np.log2(votes["product"]), 0)  # it can round below
    votes["recent_bits"] += (spent / elapsed - votes["recent_bits"]) * min(elapsed / horizon, 1.0)
    votes["bits"], votes["product"] = 0.0, 1.0
    return votes["recent_bits"]
