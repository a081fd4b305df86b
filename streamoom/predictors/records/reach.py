"""Predicts which symbols will come before a sequence ends, with a lane for each.

The share of the sequences that reached a symbol, after the same last symbol, gives the first odds.
Contexts then move them.
"""

from typing import NamedTuple

import numpy as np

from streamoom._native.jit import Floats32, Records, inline, record, subroutine, wide
from streamoom._native.simd import WIDTH, Lanes, first, load, maximum, minimum, store
from streamoom._storage.fields import saved
from streamoom.context.table import Table
from streamoom.predictors.records.effects import Effects, factor, select, set_outcome, total_effect
from streamoom.predictors.records.effects import learn as learn_effects
from streamoom.predictors.records.situations import SET

N_TRACKED = 64  # codes: those of the symbols that came first

_FLAT_PRIOR, _POOLED_PRIOR = 0.5, 2.0  # in counts
_MOST_COUNTS = 2**14  # then all are halved, so old evidence fades
_LEAST_ODDS = 2.0**-20

_TALLY = record(reached=saved(np.float32, shape=(N_TRACKED,)), total=saved(np.float32))


class Reach(NamedTuple):
    effects: Effects
    tallies: Records  # (sets + 1,): the last pools all the others
    lanes: Floats32  # (N_TRACKED,): scratch


def new_reach(effects: Effects) -> Reach:
    n_sets = len(effects.weights) if len(effects.contexts) else 0
    return Reach(effects, np.zeros(n_sets, _TALLY), np.zeros(N_TRACKED, np.float32))


@inline
def _predict_group(reach: Reach, table: Table, situation: Floats32, group: int) -> Lanes:
    own, pooled = reach.tallies[wide(situation[SET])], reach.tallies[-1]
    shared = (load(pooled.reached, group * WIDTH) + _FLAT_PRIOR) / (pooled.total + 2 * _FLAT_PRIOR)
    reached = load(own.reached, group * WIDTH)
    missed = maximum(own.total - reached, 0) + maximum(1 - shared, _LEAST_ODDS) * _POOLED_PRIOR
    odds = (reached + shared * _POOLED_PRIOR) / missed
    odds *= factor(total_effect(reach.effects, table, group, group))
    odds = minimum(maximum(odds, _LEAST_ODDS), 1 / _LEAST_ODDS)
    return odds / (odds + 1)


@subroutine
def predict(reach: Reach, table: Table, situation: Floats32, code: int) -> float:
    """The probability that a tracked code comes before the end."""
    select(reach.effects, situation)
    store(reach.lanes, 0, _predict_group(reach, table, situation, code // WIDTH))
    return float(reach.lanes[code % WIDTH])


@subroutine
def learn(
    reach: Reach, table: Table, situation: Floats32, future: int, n_codes: int, clock: int
) -> None:
    """Let the contexts learn which codes followed this situation. `count` must follow."""
    n_groups = (min(n_codes, N_TRACKED) + WIDTH - 1) // WIDTH
    for code in range(n_groups * WIDTH):
        reach.lanes[code] = future >> code & 1
    select(reach.effects, situation)
    for group in range(n_groups):
        proba = _predict_group(reach, table, situation, group)
        known = first(n_codes - group * WIDTH)
        set_outcome(reach.effects, group, load(reach.lanes, group * WIDTH), proba, known)
    learn_effects(reach.effects, table, n_groups, clock)


@subroutine
def count(reach: Reach, situation: Floats32, future: int) -> None:
    """Add the codes that followed a situation to the tallies."""
    for chosen in (wide(situation[SET]), len(reach.tallies) - 1):
        tally = reach.tallies[chosen]
        kept = np.float32(0.5 if tally.total >= _MOST_COUNTS else 1)
        tally.total = tally.total * kept + 1
        for code in range(N_TRACKED):
            tally.reached[code] = tally.reached[code] * kept + (future >> code & 1)
