"""Mixes the parts' probabilities by their record on the stream.

This is Soft-Bayes (Orseau, Lattimore and Legg, 2017) with a fixed share: each symbol moves the
weights part of the way to their posterior, so they tend to the best blend of the parts, and no
part's weight falls so low that it cannot return.
"""

import math
from collections.abc import Collection

import numpy as np

from streamoom.jit import Records, inline, record

PARTS = ("uniform", "frequencies", "markov", "contexts", "oom")
UNIFORM, FREQUENCIES, MARKOV, CONTEXTS, OOM = range(len(PARTS))
N_PARTS = len(PARTS)

_LEAST_RATE = 0.02
_RATE_DECAY = 20.0  # the rate starts at 1, and falls with the root of the clock
_SHARE = 1e-6
_SMALLEST_PRODUCT = 1e-200

PART = record(
    prior=np.float64,  # 0 for a part that the predictor does not have
    weight=np.float64,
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
    rate = max(1 / math.sqrt(1 + clock / _RATE_DECAY), _LEAST_RATE)
    kept, moved = (1 - rate) * (1 - _SHARE), rate * (1 - _SHARE) / proba
    for k in range(N_PARTS):
        part = mixer[k]
        if part.prior > 0:
            part.weight = part.weight * (kept + moved * part.proba) + _SHARE * part.prior
            part.product *= part.proba
            if part.product < _SMALLEST_PRODUCT:
                part.bits -= math.log2(part.product)
                part.product = 1.0


def review(mixer: Records, elapsed: int, horizon: int) -> float:
    """How many bits a symbol the OOM has lately lost to the best other part."""
    lately = (mixer["bits"] - np.log2(mixer["product"])) / elapsed
    mixer["recent_bits"] += (lately - mixer["recent_bits"]) * min(elapsed / horizon, 1.0)
    mixer["bits"], mixer["product"] = 0.0, 1.0
    recent = mixer["recent_bits"]
    return float(recent[OOM] - recent[:OOM][mixer["prior"][:OOM] > 0].min())
