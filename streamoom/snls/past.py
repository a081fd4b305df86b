"""What a forecaster remembers of its series, and the columns that it makes from that."""

from typing import Annotated, NamedTuple

import numpy as np

from streamoom._native.jit import Floats, Integers, inline, kernel, subroutine
from streamoom._storage.fields import Saved
from streamoom.snls.factor import LARGEST, RESOLUTION

# The value a season ago and the one before it; the usual value at this phase and the one before.
SEASONAL_COLUMNS = 4
# The usual value at a phase is a mean of about this many seasons: smooth, yet able to drift.
SEASONS_AVERAGED = 10

_Cycle = Annotated[Floats, Saved(-LARGEST, LARGEST, ("season",))]


class Past(NamedTuple):
    # The last values, newest first; padded with the first of all.
    recent: Annotated[Floats, Saved(-LARGEST, LARGEST, ("length",))]
    cycle: _Cycle  # the last value at each phase
    tamed: _Cycle  # the same, with the forecast in place of a glitch
    usual: _Cycle  # the running mean at each phase
    # The next row's seasonal columns.
    seasonal: Annotated[Floats, Saved(-LARGEST, LARGEST, ("columns",))]
    steps: Annotated[Integers, Saved(shape=(1,))]  # values learnt or stepped over


def new_past(length: int, season: int) -> Past:
    seasonal = np.zeros(SEASONAL_COLUMNS if season else 0)
    cycle, tamed, usual = (np.zeros(season) for _ in range(3))
    return Past(np.zeros(length), cycle, tamed, usual, seasonal, np.zeros(1, np.int64))


@inline
def recurs(past: Past, value: float, error: float) -> bool:
    """Whether a value forecast with that error came a season ago too, and so is no glitch."""
    steps, season = past.steps[0], len(past.cycle)
    return bool(0 < season <= steps and 2 * abs(value - past.cycle[steps % season]) < error)


@subroutine
def push(past: Past, value: float, tamed: float) -> None:
    """Move one step on. `tamed` is the value, or its forecast if it looks like a glitch."""
    recent, steps, season = past.recent, past.steps[0], len(past.cycle)
    recurred = recurs(past, value, abs(value - tamed))
    for lag in range(len(recent) - 1, 0, -1):
        recent[lag] = recent[lag - 1]
    recent[0] = value
    past.steps[0] = steps + 1
    if season:
        phase, seasons = steps % season, min(steps // season + 1, SEASONS_AVERAGED)
        if recurred:
            tamed, seasons = value, 1
        past.cycle[phase], past.tamed[phase] = value, tamed
        past.usual[phase] += (tamed - past.usual[phase]) / seasons
        columns, phase = past.seasonal, (steps + 1) % season
        columns[0], columns[1] = past.tamed[phase], columns[0]
        columns[2], columns[3] = past.usual[phase], columns[2]


@kernel
def push_all(past: Past, values: Floats) -> None:
    for value in values:
        push(past, value, value)


@inline
def resolution(past: Past) -> float:
    """The spacing of floats at the series' level, which one spike does not raise."""
    return float(RESOLUTION * min(abs(past.recent[0]), abs(past.recent[1])))


@subroutine
def write_columns(past: Past, row: Floats, lags: int, with_season: bool) -> None:
    """Write the seasonal columns and the lags, which end just before the row's target."""
    first_lag, seasonal = len(row) - 1 - lags, past.seasonal
    for j in range(len(seasonal)):
        row[first_lag - len(seasonal) + j] = seasonal[j] if with_season else 0.0
    for lag in range(lags):
        row[first_lag + lag] = past.recent[lag]
