"""How errors grow beyond the next step: the experts blended into one linear recursion."""

import numpy as np

from streamoom._native.jit import Floats, inline, kernel
from streamoom.snls.ensemble import MEDIAN_WINDOWS, Ensemble
from streamoom.snls.factor import Factors, add_coefficients
from streamoom.snls.past import Past, fill, new_past, push

# Trends and cycles have roots of size 1. Larger ones are noise, and would explode.
LARGEST_ROOT = 1.001
# A seasonal recursion can explode too, so an error's effect grows by at most this much a step.
STEEPEST = 4.0
_BISECTIONS = 30


@kernel
def _blend(
    factors: Factors, pulls: Floats, lags: int, orders: int, shares: Floats, total: Floats
) -> None:
    """Set `total` to the coefficient of each column in the point forecast."""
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
def _respond(past: Past, lags: int, coefficients: Floats, row: Floats, path: Floats) -> None:
    """The effect on each step of an error of 1 at the first, from a past of zeros."""
    path[0] = 1.0
    for step in range(1, len(path)):
        push(past, path[step - 1], path[step - 1])
        fill(past, row, lags, len(past.cycle) > 0)
        value = 0.0
        for j in range(len(row)):
            value += coefficients[j] * row[j]
        most = STEEPEST * step
        path[step] = min(most, max(-most, value))


def widenings(factors: Factors, past: Past, ensemble: Ensemble, steps: int) -> Floats:
    """The size of the error at each step from the forecast just made, whose own is 1."""
    lags, orders = ensemble.status["lags"].item(), ensemble.status["orders"].item()
    coefficients, work = np.zeros((2, len(factors.row)))
    _blend(factors, ensemble.experts["pull"].copy(), lags, orders, work, coefficients)
    if not np.isfinite(coefficients).all():
        coefficients[:] = 0
    _damp(coefficients[-1 - lags : -1], work)
    # Within `steps` no longer season can show, so a short one stands in for it.
    season = min(len(past.cycle), steps + 1)
    at_rest, response = new_past(len(past.recent), season), np.zeros(steps)
    at_rest.steps[:] = season * (past.steps // max(len(past.cycle), 1))
    _respond(at_rest, lags, coefficients, np.zeros_like(work), response)
    return np.hypot.accumulate(response)
