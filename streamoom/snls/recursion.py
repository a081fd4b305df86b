"""The autoregressions beyond the next step: blended into one linear recursion, and made stable."""

from typing import NamedTuple

import numpy as np

from streamoom._native.jit import Floats, inline, kernel, subroutine
from streamoom.snls.ensemble import MEDIAN_WINDOWS, Ensemble
from streamoom.snls.factor import LARGEST, Factors, add_coefficients
from streamoom.snls.past import SEASONAL_COLUMNS, SEASONS_AVERAGED, Past

# Trends and cycles have roots of size 1. A recursion that explodes is cut down to about that.
LARGEST_ROOT = 1.001
_BISECTIONS = 14


class Recursion(NamedTuple):
    """Room for the recursion and for one run of it. Nothing in it lasts."""

    coefficients: Floats  # (width,): of each column of the factors
    of_season: Floats  # the part of them for the seasonal columns
    of_lags: Floats  # and that for the lags, the last value's first
    work: Floats  # (width,)
    line: Floats  # (lags + steps,): the last values and then the forecasts, from the last value
    usual: Floats  # (steps,): the running mean at each step's phase
    run: Floats  # (steps,)


def new_recursion(width: int, lags: int, steps: int) -> Recursion:
    coefficients, first_lag = np.zeros(width), width - 1 - lags
    parts = (
        coefficients[max(first_lag - SEASONAL_COLUMNS, 0) : first_lag],
        coefficients[first_lag:-1],
    )
    return Recursion(
        coefficients, *parts, np.zeros(width), np.zeros(lags + steps), *np.zeros((2, steps))
    )


@subroutine
def blend(factors: Factors, ensemble: Ensemble, recursion: Recursion) -> None:
    """Set the coefficient of each column in the experts' point forecast, just made."""
    status, experts = ensemble.status[0], ensemble.experts
    coefficients, shares = recursion.coefficients, recursion.work
    first_lag, size = len(shares) - 1 - status.lags, 0.0
    for j in range(len(shares)):
        coefficients[j] = shares[j] = 0.0
    for fit in range(len(factors.upper)):
        share = 0.0
        for order in range(status.orders - 1, -1, -1):
            share += experts[fit * status.orders + order].pull
            shares[first_lag + order - 1] = share
        for j in range(first_lag):
            shares[j] = share
        if share:
            add_coefficients(factors, fit, shares, coefficients)
    coefficients[first_lag] += experts[len(experts) - len(MEDIAN_WINDOWS)].pull  # the last value
    for j in range(len(shares)):
        size += abs(coefficients[j])
    if not size < LARGEST:
        for j in range(len(shares)):
            coefficients[j] = 0.0


@inline
def _roots_within(coefficients: Floats, radius: float, work: Floats) -> bool:
    """Levinson's recursion run backwards: every partial autocorrelation must be below 1."""
    power = 1.0
    for lag in range(len(coefficients)):
        power /= radius
        work[lag] = coefficients[lag] * power
    for last in range(len(coefficients) - 1, -1, -1):
        partial = work[last]
        if not abs(partial) < 1:
            return False
        for low in range((last + 1) // 2):
            near, far, rest = work[low], work[last - 1 - low], 1 - partial * partial
            work[low] = (near + partial * far) / rest
            work[last - 1 - low] = (far + partial * near) / rest
    return True


@kernel
def damp(coefficients: Floats, work: Floats) -> None:
    """Shrink all roots of the recursion alike, until none is above `LARGEST_ROOT`."""
    safe, unsafe, trial = 0.0, 1.0, 1.0
    for _ in range(_BISECTIONS):
        if _roots_within(coefficients, LARGEST_ROOT / trial, work):
            safe = trial
        else:
            unsafe = trial
        if safe == 1:
            return
        trial = (safe + unsafe) / 2
    power = 1.0
    for lag in range(len(coefficients)):
        power *= safe
        coefficients[lag] *= power


@subroutine
def trace_recursion(past: Past, recursion: Recursion, first: float, path: Floats) -> None:
    """Fill `path` with the recursion's forecasts from `first` on, for features that stay put.

    Each is `first` plus the effect of what has changed in the row, which needs no intercept.
    """
    line, usual, season = recursion.line, recursion.usual, len(past.cycle)
    of_lags, of_season, base = recursion.of_lags, recursion.of_season, past.recent[0]
    lags = len(of_lags)
    for lag in range(lags):
        line[lags - 1 - lag] = past.recent[lag] - base
    constant = cycle_before = usual_before = 0.0
    if season:
        cycle_before, usual_before = past.seasonal[1] - base, past.seasonal[3] - base
    for step in range(len(path)):
        value = 0.0
        for lag in range(lags - 1, -1, -1):  # the newest last, so that the rest need not wait
            value += of_lags[lag] * line[lags + step - 1 - lag]
        if season:
            if step < season:
                phase = (past.steps[0] + step) % season
                cycle, usual[step] = past.tamed[phase] - base, past.usual[phase] - base
            else:
                cycle, mean = line[lags + step - season], usual[step - season]
                cycles = min((past.steps[0] + step) // season, SEASONS_AVERAGED)
                usual[step] = mean + (cycle - mean) / cycles
            value += of_season[0] * cycle + of_season[1] * cycle_before
            value += of_season[2] * usual[step] + of_season[3] * usual_before
            cycle_before, usual_before = cycle, usual[step]
        if not step:
            constant = first - base - value
        value += constant
        line[lags + step] = value = min(max(value, -LARGEST), LARGEST) if value == value else 0.0
        path[step] = base + value


@subroutine
def stabilise(past: Past, recursion: Recursion, first: float, reach: float) -> None:
    """Damp the recursion if a run of it moves further than `reach`."""
    trace_recursion(past, recursion, first, recursion.run)
    for value in recursion.run:
        if abs(value - first) > reach:
            damp(recursion.of_lags, recursion.work)
            return


@inline
def add_echo(of_lags: Floats, effects: Floats, step: int) -> None:
    """Add to the features' effect on a step what the lags pass on from their earlier effects."""
    for lag in range(min(len(of_lags), step)):
        effects[step] += of_lags[lag] * effects[step - 1 - lag]
    if not abs(effects[step]) < LARGEST:
        effects[step] = 0.0
