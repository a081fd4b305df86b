"""Bands of horizons. Errors are recorded for each band, and weights are set from those records."""

import numpy as np

from streamoom._native.jit import inline
from streamoom._native.simd import Lanes

_ENDS = (1, 3, 8, 20, 63)
N_BANDS, FARTHEST = len(_ENDS), _ENDS[-1]
BAND_OF = np.searchsorted(_ENDS, np.arange(FARTHEST + 1))  # for each horizon up to the farthest
BAND_WIDTHS = np.diff([0.0, *_ENDS])
_CENTRES = np.array([1, 2.5, 6, 14, 40])
# How much the record in one band (the column) counts for the weights in another (the row). On a
# short series the near bands decide, since far errors are few and overlap. By the time it is
# mature, each band mostly speaks for itself.
_BANDS = np.arange(N_BANDS)
_APART = abs(_BANDS[:, None] - _BANDS)
YOUNG_RELEVANCE, MATURE_RELEVANCE = 0.75**_APART * 0.5**_BANDS, 0.35**_APART
# A loss that is this many times the least rules an expert out, and cannot overflow.
HOPELESS = 1e6


@inline
def between_bands(horizon: int) -> tuple[int, float]:
    """The last band whose centre is before a horizon, and how far on towards the next that is."""
    band = 0
    while band < N_BANDS - 2 and horizon > _CENTRES[band + 1]:
        band += 1
    return band, min((horizon - _CENTRES[band]) / (_CENTRES[band + 1] - _CENTRES[band]), 1.0)


@inline
def evidence(count: float) -> float:
    """The nats that an expert loses for an error twice the least, over that many errors.

    It grows more slowly than a likelihood's would, since a series changes.
    """
    return float(1.8 * count**0.6)


@inline
def discount(nats: Lanes) -> Lanes:
    """`(1 + nats / 16) ** -16`, of a number or of lanes: like `exp(-nats)`, but never 0."""
    result = 16 / (16 + nats)
    for _ in range(4):
        result = result * result
    return result
