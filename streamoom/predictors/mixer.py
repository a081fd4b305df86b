"""Mixes the parts' probabilities by their record on the stream.

This is Soft-Bayes (Orseau, Lattimore and Legg, 2017) with sharing: each symbol moves the
weights part of the way to their posterior, so they tend to the best blend of the parts, and no
part's weight falls so low that it cannot return.
"""

import math
from collections.abc import Collection

import numpy as np

from streamoom._native.jit import Records, inline, record

PARTS = ("uniform", "frequencies", "markov", "contexts", "oom")
UNIFORM, FREQUENCIES, MARKOV, CONTEXTS, OOM = range(len(PARTS))
N_PARTS = len(PARTS)

_RATE = 0.2  # 1 is Bayes' rule, which backs one part; less finds blends, but more slowly
_EARLY_SHARE, _LEAST_SHARE = 0.3, 1e-6  # the first is divided by the clock
_SMALLEST_PRODUCT = 1e-200

PART = record(
    prior=np.float64,  # 0 for a part that the predictor does not have
    weight=np.float64,
    unit=np.float64,  # for the history in question: a code's probability, for each of its weight
    novel=np.float64,  # and the probability of any new symbol
    proba=np.float64,  # of the symbol in question
    product=np.float64,  # of its latest probabilities, which spares a logarithm for each
    bits=np.float64,  # spent before those
    recent_bits=np.float64,  # a fading mean, brought up to date by `review`
)


def new_mixer(names: Collection[str]) -> Records:
    mixer = np.zeros(N_PARTS, PART)
    mixer["prior"] = mixer["weight"] = [(name in names) / len(names) for name in PARTS]
    mixer["product"] = 1.0
    return mixer


@inline
def has(mixer: Records, part: int) -> bool:
    return bool(mixer[part].prior > 0)


@inline
def mixed(mixer: Records) -> float:
    proba = 0.0
    for part in range(N_PARTS):
        proba += mixer[part].weight * mixer[part].proba
    return proba


@inline
def reweigh(mixer: Records, proba: float, clock: int) -> None:
    """After the symbol came, to which the mixture gave `proba`."""
    share = _EARLY_SHARE / (clock + 2) + _LEAST_SHARE
    kept, moved = (1 - _RATE) * (1 - share), _RATE * (1 - share) / proba
    for k in range(N_PARTS):
        part = mixer[k]
        if part.prior > 0:
            part.weight = part.weight * (kept + moved * part.proba) + share * part.prior
            part.product *= part.proba
            if part.product < _SMALLEST_PRODUCT:
                part.bits -= math.log2(part.product)
                part.product = 1.0


def review(mixer: Records, elapsed: int, horizon: int) -> float:
    """How many bits a symbol the OOM has lately lost to the best other part."""
    lately = (
        np.maximum(mixer["bits"] - np.log2(mixer["product"]), 0) / elapsed
    )  # it can round below
    mixer["recent_bits"] += (lately - mixer["recent_bits"]) * min(elapsed / horizon, 1.0)
    mixer["bits"], mixer["product"] = 0.0, 1.0
    recent = mixer["recent_bits"]
    return float(recent[OOM] - recent[:OOM][mixer["prior"][:OOM] > 0].min())
