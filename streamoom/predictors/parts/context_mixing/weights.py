"""The weights with which the context mixer sums what its contexts say, and how they learn.

A digit uses the sum of four sets of weights, each chosen by something else about its history.
A set has a lane for each context, so it takes its gradient step in a few vector instructions.
Steps are scaled as in RMSProp.
"""

from collections.abc import Sequence

import numpy as np

from streamoom._native.arrays import aligned_zeros
from streamoom._native.jit import Floats32, Record, Records, inline, record
from streamoom._native.simd import WIDTH, Lanes, fma, load, rough_rsqrt, store
from streamoom._storage.fields import SIGNED, saved
from streamoom.predictors.parts.context_mixing.contexts import Context

f32 = np.float32

N_LAST_SYMBOLS, N_POSITIONS, N_ORDERS, N_MATCH_KINDS = 64, 16, 7, 128
# Where the sets of each kind begin. All but the first have twins for a code's later digits.
BY_LAST_SYMBOL, BY_DIGIT, BY_POSITION, BY_ORDER, N_SETS = np.cumsum(
    [0, N_LAST_SYMBOLS, 2, 2 * N_POSITIONS, 2 * 3 * N_ORDERS]
).tolist()
N_CHOSEN = 4

_ESTIMATE_STEP, _RECENCY_STEP, _MATCH_STEP = f32(0.028), f32(0.033), f32(0.35)
_FADE, _LEAST_SQUARES = f32(0.9999), f32(0.1)
_FIRST_SQUARES, _FIRST_MATCH_SQUARES, _FIRST_RECENCY = 7.0, 1.6, 0.1
_NEGLIGIBLE = f32(1e-12)  # keeps a sum from fading into denormal numbers, which are slow

_SET = record(
    estimate=saved(f32, *SIGNED, (WIDTH,)),
    recency=saved(f32, *SIGNED, (WIDTH,)),
    estimate_squares=saved(f32, shape=(WIDTH,)),
    recency_squares=saved(f32, shape=(WIDTH,)),
)
_MATCH_WEIGHT = record(weight=saved(f32, *SIGNED), squares=saved(f32))


def new_sets(contexts: Sequence[Context]) -> Records:
    sets = aligned_zeros((N_SETS,), _SET)
    sets["estimate_squares"] = sets["recency_squares"] = _FIRST_SQUARES
    sets["estimate"][BY_DIGIT:BY_POSITION, : len(contexts)] = [c.first_weight for c in contexts]
    sets["recency"][BY_DIGIT:BY_POSITION] = _FIRST_RECENCY
    return sets


def new_match_weights() -> Records:
    """That of the digit which the longest match expects, for each kind of match."""
    weights = np.zeros(N_MATCH_KINDS, _MATCH_WEIGHT)
    weights["weight"] = np.linspace(0.05, 0.8, N_MATCH_KINDS)
    weights["squares"] = _FIRST_MATCH_SQUARES
    return weights


@inline
def descend_match(match: Record, slope: np.float32) -> None:
    match.squares = match.squares * _FADE + (slope * slope + _NEGLIGIBLE)
    match.weight += slope * _MATCH_STEP / np.sqrt(match.squares + _LEAST_SQUARES)


@inline
def descend(chosen: Record, estimate_slopes: Lanes, recency_slopes: Lanes) -> None:
    _descend(chosen.estimate, chosen.estimate_squares, estimate_slopes, _ESTIMATE_STEP)
    _descend(chosen.recency, chosen.recency_squares, recency_slopes, _RECENCY_STEP)


@inline
def _descend(weights: Floats32, squares: Floats32, slopes: Lanes, step: np.float32) -> None:
    summed = fma(load(squares, 0), _FADE, fma(slopes, slopes, _NEGLIGIBLE))
    store(squares, 0, summed)
    store(weights, 0, fma(slopes * step, rough_rsqrt(summed + _LEAST_SQUARES), load(weights, 0)))
