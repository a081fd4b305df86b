"""Predicts a span of time: the wait for the next event, or what remains of a sequence.

A fine histogram of the logarithm, kept for each last symbol, gives a first distribution. Contexts
then move it, as in distribution regression (Foresi and Peracchi, 1995): one lane holds the odds of
no time at all, and fifteen the odds of staying below each of that histogram's quantiles.

Beyond its first hour a span is measured in working time, in which each hour of the week is as long
as its share of the arrivals. So Friday evening can be close to Monday morning.
"""

import math
from typing import NamedTuple

import numpy as np

from streamoom._native.jit import (
    Floats,
    Floats32,
    Records,
    inline,
    kernel,
    record,
    subroutine,
    wide,
)
from streamoom._native.simd import (
    WIDTH,
    Lanes,
    exact_total,
    first,
    fma,
    load,
    maximum,
    minimum,
    one_hot,
    splat,
    store,
)
from streamoom._storage.fields import saved
from streamoom.context.table import Table
from streamoom.predictors.records.effects import Effects, factor, select, set_outcome, total_effect
from streamoom.predictors.records.effects import learn as learn_effects
from streamoom.predictors.records.situations import HOUR_SECONDS, SET

N_BINS = 256
BINS_PER_OCTAVE, _SHORTEST = 6.4, 1e-3  # from a millisecond to 35 years
_WEEK = 168  # hours

_N_LEVELS = WIDTH - 1
_LEVELS = np.r_[0.5, (np.arange(_N_LEVELS) + 0.5) / _N_LEVELS].astype(np.float32)
_KNOTS = np.r_[0.0, _LEVELS[1:], 1.0]
_LEAST_ODDS = 2.0**-20

# Priors, in counts.
_ZERO_PRIOR, _FLAT_PRIOR, _POOLED_PRIOR, _HOUR_PRIOR = 0.2, 0.5, 2.0, 2.0
_QUIETEST_HOUR = 0.02  # of the mean
_MOST_COUNTS = 2**14  # then all are halved, so old evidence fades

_HISTOGRAM = record(
    counts=saved(np.float32, shape=(N_BINS,)),
    n_positive=saved(np.float64),
    n_zero=saved(np.float64),
)


class Durations(NamedTuple):
    effects: Effects
    histograms: Records  # (sets + 1,): the last pools all the others
    arrivals: Floats  # (168,): how many long spans ended in each hour of the week
    week: Floats  # (169,): the working hours before each
    levels: Floats32  # (16,): scratch


def new_durations(effects: Effects) -> Durations:
    n_sets = len(effects.weights) if len(effects.contexts) else 0
    week, levels = np.arange(_WEEK + 1.0), np.zeros(WIDTH, np.float32)
    return Durations(effects, np.zeros(n_sets, _HISTOGRAM), np.zeros(_WEEK), week, levels)


@kernel
def measure_week(arrivals: Floats, week: Floats) -> None:
    """Bring `week` up to date with `arrivals`."""
    mean = 0.0
    for count in arrivals:
        mean += count / _WEEK
    prior = _HOUR_PRIOR + _QUIETEST_HOUR * mean
    for hour in range(_WEEK - 1):
        week[hour + 1] = week[hour] + (arrivals[hour] + prior) / (mean + prior)


@inline
def _working_hours(week: Floats, time: float) -> float:
    """The working hours from 1970 to that time."""
    hours = math.floor(time / HOUR_SECONDS)
    hour, part = hours % _WEEK, time / HOUR_SECONDS - hours
    return float(hours - hour + week[hour] + part * (week[hour + 1] - week[hour]))


@kernel
def position_of(week: Floats, start: float, seconds: float) -> float:
    """Where a span falls among the bins, from 0 to `N_BINS`."""
    if seconds > HOUR_SECONDS:
        later = _working_hours(week, start + min(seconds, 1e15))
        seconds = HOUR_SECONDS * (1 + later - _working_hours(week, start + HOUR_SECONDS))
    return min(BINS_PER_OCTAVE * math.log2(1 + seconds / _SHORTEST), N_BINS)


@kernel
def seconds_at(week: Floats, start: float, position: float) -> float:
    """The inverse of `position_of`."""
    seconds: float = (2 ** (position / BINS_PER_OCTAVE) - 1) * _SHORTEST
    if seconds <= HOUR_SECONDS:
        return seconds
    weeks, rest = divmod(
        seconds / HOUR_SECONDS - 1 + _working_hours(week, start + HOUR_SECONDS), _WEEK
    )
    hour = 0
    while hour < _WEEK - 1 and week[hour + 1] <= rest:
        hour += 1
    part = (rest - week[hour]) / (week[hour + 1] - week[hour])
    return float(HOUR_SECONDS * (_WEEK * weeks + hour + part) - start)


@inline
def _masses(durations: Durations, chosen: int, start: int) -> Lanes:
    """The first distribution of a positive span, for the sixteen bins from `start`."""
    own, pooled = durations.histograms[chosen], durations.histograms[-1]
    shared = load(pooled.counts, start) + _FLAT_PRIOR / N_BINS
    weight = _POOLED_PRIOR / (pooled.n_positive + _FLAT_PRIOR)
    return fma(shared, weight, load(own.counts, start)) / (own.n_positive + _POOLED_PRIOR)


@inline
def _predict_levels(durations: Durations, table: Table, situation: Floats32) -> Lanes:
    """The probability of a span of 0, and then those of a positive one below each quantile."""
    own, pooled = durations.histograms[wide(situation[SET])], durations.histograms[-1]
    zero = (pooled.n_zero + _ZERO_PRIOR) / (pooled.n_zero + pooled.n_positive + 1)
    zero_odds, levels = (own.n_zero + zero) / (own.n_positive + 1 - zero), load(_LEVELS, 0)
    odds = fma(one_hot(0), zero_odds, (1 - one_hot(0)) * levels / (1 - levels))
    select(durations.effects, situation)
    odds *= factor(total_effect(durations.effects, table, 0, 0))
    odds = minimum(maximum(odds, _LEAST_ODDS), 1 / _LEAST_ODDS)
    return odds / (odds + 1)


@inline
def _bin_of(durations: Durations, start: float, seconds: float) -> int:
    return min(wide(position_of(durations.week, start, seconds)), N_BINS - 1)


@subroutine
def learn(
    durations: Durations,
    table: Table,
    situation: Floats32,
    start: float,
    seconds: float,
    clock: int,
) -> None:
    """Let the contexts learn a span that began in this situation. `count` must follow."""
    proba, outcome, counted = _predict_levels(durations, table, situation), one_hot(0), one_hot(0)
    if seconds > 0:
        chosen, found = wide(situation[SET]), _bin_of(durations, start, seconds)
        block, lane = found - found % WIDTH, found % WIDTH
        masses = _masses(durations, chosen, block)
        below = masses * first(lane)
        for earlier in range(0, block, WIDTH):
            below += _masses(durations, chosen, earlier)
        # A quantile inside the span's bin is above it with some probability.
        above = (load(_LEVELS, 0) - exact_total(below)) / exact_total(masses * one_hot(lane))
        outcome, counted = minimum(maximum(above, 0), 1) * (1 - one_hot(0)), splat(1)
    set_outcome(durations.effects, 0, outcome, proba, counted)
    learn_effects(durations.effects, table, wide(1), clock)


@subroutine
def count(durations: Durations, situation: Floats32, start: float, seconds: float) -> None:
    """Add a span to the histograms."""
    found = _bin_of(durations, start, seconds)
    for chosen in (wide(situation[SET]), len(durations.histograms) - 1):
        histogram = durations.histograms[chosen]
        if histogram.n_positive + histogram.n_zero >= _MOST_COUNTS:
            histogram.n_positive, histogram.n_zero = histogram.n_positive / 2, histogram.n_zero / 2
            for block in range(0, N_BINS, WIDTH):
                store(histogram.counts, block, load(histogram.counts, block) * 0.5)
        histogram.n_zero += seconds == 0
        histogram.n_positive += seconds > 0
        histogram.counts[found] += seconds > 0


@subroutine
def count_arrival(durations: Durations, start: float, seconds: float) -> None:
    """Note the hour of the week in which a span ended, if it was long."""
    if seconds > HOUR_SECONDS:
        arrivals, hour = durations.arrivals, math.floor((start + seconds) / HOUR_SECONDS) % _WEEK
        arrivals[hour] += 1
        if arrivals[hour] >= _MOST_COUNTS // WIDTH:
            for hour in range(_WEEK):
                arrivals[hour] /= 2
        measure_week(arrivals, durations.week)


@subroutine
def predict(durations: Durations, table: Table, situation: Floats32, cdf: Floats) -> None:
    """Write the probability of a span up to each of the `N_BINS + 1` edges. The first is at 0."""
    levels = durations.levels
    store(levels, 0, _predict_levels(durations, table, situation))
    zero = np.float64(levels[0])
    for k in range(2, WIDTH):  # each lane has learnt by itself, so they may cross
        while k > 1 and levels[k - 1] > levels[k]:
            levels[k - 1], levels[k], k = levels[k], levels[k - 1], k - 1
    own, pooled = durations.histograms[wide(situation[SET])], durations.histograms[-1]
    weight, cdf[0] = _POOLED_PRIOR / (pooled.n_positive + _FLAT_PRIOR), 0.0
    for k in range(N_BINS):
        cdf[k + 1] = cdf[k] + own.counts[k] + weight * (pooled.counts[k] + _FLAT_PRIOR / N_BINS)
    knot, scale = 0, 1 / cdf[N_BINS]
    for edge in range(N_BINS):
        level = cdf[edge] * scale
        while knot < _N_LEVELS and level > _KNOTS[knot + 1]:
            knot += 1
        low = np.float64(levels[knot]) if knot > 0 else 0.0
        high = np.float64(levels[knot + 1]) if knot < _N_LEVELS else 1.0
        moved = low + (high - low) * (level - _KNOTS[knot]) / (_KNOTS[knot + 1] - _KNOTS[knot])
        cdf[edge] = zero + (1 - zero) * moved
    cdf[N_BINS] = 1.0


@kernel
def quantile(cdf: Floats, week: Floats, start: float, probability: float) -> float:
    """The shortest span whose cdf reaches that probability."""
    if probability <= cdf[0]:
        return 0.0
    low, high = 0, N_BINS
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if cdf[middle] < probability else (low, middle)
    return seconds_at(week, start, low + (probability - cdf[low]) / (cdf[high] - cdf[low]))
