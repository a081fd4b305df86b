"""Forecasts beyond the next step: the experts blended into one linear recursion, run on."""

import numpy as np

from streamoom.jit import Floats, inline, kernel
from streamoom.snls.factor import LARGEST, Factors, add_coefficients
from streamoom.snls.history import History, fill, new_history, push
from streamoom.snls.panel import MEDIAN_WINDOWS, Panel

# Trends and cycles have roots of size 1. Larger ones are noise, and would explode.
LARGEST_ROOT = 1.001
_BISECTIONS = 30


def blend(factors: Factors, panel: Panel) -> Floats:
    """The coefficient of each column in the point forecast that was just made."""
    status, pulls = panel.status[0], panel.experts["pull"]
    total, shares = np.zeros_like(factors.row), np.zeros_like(factors.row)
    _blend(factors, pulls.copy(), status["lags"], status["orders"], shares, total)
    if not np.isfinite(total).all():
        total[:] = 0
    _damp(total[-1 - status["lags"] : -1], shares)
    return total


@kernel
def _blend(
    factors: Factors, pulls: Floats, lags: int, orders: int, shares: Floats, total: Floats
) -> None:
    first_lag = len(total) - 1 - lags
    for fit in range(len(factors.upper)):
        share = 0.0
        for order in range(orders - 1, -1, -1):
            share += pulls[fit * orders + order]
            shares[first_lag + order - 1] = share
        for j in range(first_lag):
            shares[j] = share
        if share:
            add_coefficients(factors, fit, shares, total)
    total[first_lag] += pulls[len(pulls) - len(MEDIAN_WINDOWS)]  # the last value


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
def _damp(coefficients: Floats, work: Floats) -> None:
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


@kernel
def _run_on(history: History, lags: int, coefficients: Floats, rows: Floats, path: Floats) -> None:
    """Add to each step of `path` the effect of the steps before it."""
    first, row = rows[0], rows[1]
    fill(history, first, lags, np.bool_(True))
    for step in range(1, len(path)):
        push(history, path[step - 1], path[step - 1])
        fill(history, row, lags, np.bool_(True))
        value = path[step]
        for j in range(len(row)):
            value += coefficients[j] * (row[j] - first[j])
        path[step] = value if abs(value) <= LARGEST else path[step - 1]


def extend(history: History, lags: int, coefficients: Floats, path: Floats) -> Floats:
    """The forecasts, from a `path` of what they would be if the history stood still."""
    copy = History(*(array.copy() for array in history))  # type: ignore[arg-type]
    _run_on(copy, lags, coefficients, np.zeros((2, len(coefficients))), path)
    return path


def widenings(history: History, lags: int, coefficients: Floats, steps: int) -> Floats:
    """The size of the error at each step, where that of the first is 1."""
    at_rest, response = new_history(len(history.recent), len(history.cycle)), np.zeros(steps)
    at_rest.steps[:], response[0] = history.steps, 1
    return np.hypot.accumulate(extend(at_rest, lags, coefficients, response))
