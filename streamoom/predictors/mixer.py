"""Mixes the parts' probabilities by their record on the stream, and lets idle parts sleep.

This is Soft-Bayes (Orseau, Lattimore and Legg, 2017) with fixed share (Herbster and Warmuth,
1998): each symbol moves the weights part of the way to their posterior, so they tend to the best
blend of the parts, and no waking part's weight falls so low that it cannot return.

A sleeping part has no weight, and neither predicts nor learns. After a nap it gets a short trial.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamoom._native.jit import Record, Records, inline, record
from streamoom._storage.fields import saved

# A rate of 1 is Bayes' rule, which backs one part; less finds blends, but more slowly.
_FIRST_RATE, _LAST_RATE, _HALFWAY = 0.3, 0.06, 500
_EARLY_SHARE, _LEAST_SHARE = 0.05, 1e-6  # the first is divided by the clock
_SMALLEST_PRODUCT = 1e-200
# The parts' recent record covers a quarter of the stream, within these limits.
_SHORTEST_RECORD, _LONGEST_RECORD = 500, 20_000

# Symbols over which the parts are judged: at first, after one has woken, and at most.
FIRST_TRIAL, _SHORT_TRIAL, _LONG_TRIAL = 4_096, 1_024, 16_384
_LEAST_EARNING = 0.01  # a part's mean weight in a trial
_TRIAL_WEIGHT = 1e-4


class Sleep(NamedTuple):
    """When a part that earns no weight is put to sleep, and for how long."""

    behind: float  # the bits a symbol by which it must also trail the best part
    nap: int  # symbols
    least_earning: float = _LEAST_EARNING  # the mean weight that keeps it awake all the same


VOTE = record(
    weight=saved(np.float64, 0, 1.001),
    prior=saved(np.float64, 0, 1),  # its part of what is shared out; 0 while it sleeps
    proba=np.float64,  # of the symbol in question
    product=saved(np.float64, _SMALLEST_PRODUCT, 2),  # of its latest probabilities
    bits=saved(np.float64),  # spent before those; the product spares a logarithm for each
    weight_sum=saved(np.float64),  # these two are over this trial
    bits_sum=saved(np.float64),
    earning=saved(np.float64),  # its mean weight in the last
    recent_bits=saved(np.float64),  # a fading mean, brought up to date by `review`
    reviewed=saved(np.int64),  # the clock at that time
    wakes=saved(np.int64),  # the clock at which its nap ends
    is_plain=np.bool_,  # whether it sees no more than the last symbol
    index=np.int64,
    state=np.int64,  # where the part's floats begin in a history's state
)


def new_votes(n_parts: int) -> Records:
    votes = np.zeros(n_parts, VOTE)
    votes["weight"] = votes["prior"] = votes["earning"] = 1 / n_parts
    votes["product"], votes["proba"], votes["index"] = 1.0, 1.0, np.arange(n_parts)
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
    rate = _LAST_RATE + (_FIRST_RATE - _LAST_RATE) * _HALFWAY / (_HALFWAY + clock)
    kept, moved = (1 - rate) * (1 - share), rate * (1 - share) / proba
    for k in range(n_parts):
        vote = votes[k]
        vote.weight = vote.weight * (kept + moved * vote.proba) + share * vote.prior
        vote.weight_sum += vote.weight
        vote.product *= vote.proba
        if vote.product < _SMALLEST_PRODUCT:
            vote.bits -= math.log2(vote.product)
            vote.product = 1.0


def review(votes: Records, clock: int) -> None:
    """Bring each part's `recent_bits` up to date."""
    elapsed = np.maximum(clock - votes["reviewed"], 0)
    horizon = np.maximum(min(max(clock // 4, _SHORTEST_RECORD), _LONGEST_RECORD), elapsed)
    spent = np.maximum(votes["bits"] - np.log2(votes["product"]), 0)  # it can round below
    votes["bits_sum"] += spent
    recent = votes["recent_bits"]
    recent[...] = np.maximum(recent + (spent - elapsed * recent) / horizon, 0)
    votes["bits"], votes["product"], votes["reviewed"] = 0.0, 1.0, clock


def are_earning(votes: Records) -> list[bool]:
    return list((votes["earning"] >= _LEAST_EARNING).tolist())


def end_trial(votes: Records, sleeps: Sequence[Sleep | None], clock: int) -> tuple[list[int], int]:
    """Put parts to sleep and wake others. Returns those that wake, and when the next trial ends."""
    review(votes, clock)
    awake, length = votes["prior"] > 0, max(votes["weight_sum"].sum(), 1)
    behind = (votes["bits_sum"] - votes["bits_sum"][awake].min()) / length
    votes["earning"], votes["weight_sum"], votes["bits_sum"] = votes["weight_sum"] / length, 0, 0
    idle = awake & (votes["earning"] < [sleep.least_earning if sleep else 0 for sleep in sleeps])
    woken, ends = [], clock + min(clock, _LONG_TRIAL)
    for index, (vote, sleep) in enumerate(zip(votes, sleeps, strict=True)):
        if not awake[index] and clock >= vote.wakes:
            put_on_trial(vote)
            vote.recent_bits = votes["recent_bits"][awake].min()
            woken.append(index)
        elif idle[index] and sleep and behind[index] > sleep.behind:
            vote.weight, vote.prior, vote.proba = 0.0, 0.0, 1.0
            vote.wakes = clock + sleep.nap
        if vote.prior == 0:
            ends = min(ends, int(vote.wakes))
    normalise(votes)
    return woken, clock + _SHORT_TRIAL if woken else max(ends, clock + _SHORT_TRIAL)


def end_nap(vote: Record, schedule: Record, clock: int) -> None:
    """Have a sleeping part woken soon."""
    vote.wakes, schedule.next_trial = clock, min(schedule.next_trial, clock + _SHORT_TRIAL)


def put_on_trial(vote: Record) -> None:
    """Give a part a little weight. `normalise` must follow."""
    vote.weight, vote.prior, vote.earning = _TRIAL_WEIGHT, 1.0, 0.0


def normalise(votes: Records) -> None:
    votes["weight"] /= votes["weight"].sum()
    votes["prior"] = (votes["prior"] > 0) / np.count_nonzero(votes["prior"])
