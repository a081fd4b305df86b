"""What a forecaster remembers of its series, and the columns that it makes from that."""

from typing import NamedTuple

import numpy as np

from streamoom._native.jit import Floats, Integers, inline, subroutine
from streamoom.snls.factor import RESOLUTION

# The value a season ago and the one before it; the usual value at this phase and the one before.
SEASONAL_COLUMNS = 4
# The usual value at a phase is a mean of about this many seasons: smooth, yet able to drift.
SEASONS_AVERAGED = 10


class History(NamedTuple):
    recent: Floats  # the last values, newest first; padded with the first of all
    cycle: Floats  # (season,): the last value at each phase
    tamed: Floats  # (season,): the same, with the forecast in place of a glitch
    usual: Floats  # (season,): the running mean at each phase
    seasonal: Floats  # (SEASONAL_COLUMNS,), or empty with no season: the next row's columns
    steps: Integers  # (1,): values learnt or stepped over


def new_history(length: int, season: int) -> History:
    seasonal = np.zeros(SEASONAL_COLUMNS if season else 0)
    cycle, tamed, usual = (np.zeros(season) for _ in range(3))
    return History(np.zeros(length), cycle, tamed, usual, seasonal, np.zeros(1, np.int64))


@inline
def recurs(history: History, value: float, error: float) -> bool:
    """Whether a value forecast with that error came a season ago too, and so is no glitch."""
    steps, season = history.steps[0], len(history.cycle)
    return bool(0 < season <= steps and 2 * abs(value - history.cycle[steps % season]) < error)


@subroutine
def push(history: History, value: float, tamed: float) -> None:
    """Move one step on. `tamed` is the value, or its forecast if it looks like a glitch."""
    recent, steps, season = history.recent, history.steps[0], len(history.cycle)
    recurred = recurs(history, value, abs(value - tamed))
    for lag in range(len(recent) - 1, 0, -1):
        recent[lag] = recent[lag - 1]
    recent[0] = value
    history.steps[0] = steps + 1
    if season:
        phase, seasons = steps % season, min(steps // season + 1, SEASONS_AVERAGED)
        if recurred:
            tamed, seasons = value, 1
        history.cycle[phase], history.tamed[phase] = value, tamed
        history.usual[phase] += (tamed - history.usual[phase]) / seasons
        columns, phase = history.seasonal, (steps + 1) % season
        columns[0], columns[1] = history.tamed[phase], columns[0]
        columns[2], columns[3] = history.usual[phase], columns[2]


@inline
def resolution(history: History) -> float:
    """The spacing of floats at the series' level, which one spike does not raise."""
    return float(RESOLUTION * min(abs(history.recent[0]), abs(history.recent[1])))


@subroutine
def fill(history: History, row: Floats, lags: int, with_season: bool) -> None:
    """Write the seasonal columns and the lags, which end just before the row's target."""
    first_lag, seasonal = len(row) - 1 - lags, history.seasonal
    for j in range(len(seasonal)):
        row[first_lag - len(seasonal) + j] = seasonal[j] if with_season else 0.0
    for lag in range(lags):
        row[first_lag + lag] = history.recent[lag]
