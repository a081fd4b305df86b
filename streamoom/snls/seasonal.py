"""A view's seasons, kept as the usual change from each phase to the next.

In changes, a trend is a constant and a level shift is a single outlier, so neither bends the shape.
"""

import math

from streamoom._native.jit import Record, inline, subroutine
from streamoom.snls.smoothers import Smoothers

# The most that a logarithm may change, so that no factor overflows.
STEEPEST = 20.0


@subroutine
def seasonal_change(smoothers: Smoothers, view: Record, step: int) -> float:
    """What the seasons add to y, or to its logarithm, on the way to that step."""
    change = 0.0
    for at in range(view.first_season, view.stop_season):
        season = smoothers.seasons[at]
        if smoothers.status[0].steps > season.length:
            usual = smoothers.changes[season.start + step % season.length]
            change += usual - season.total / season.length
    return change


@inline
def growth(change: float) -> float:
    return math.exp(min(max(change, -STEEPEST), STEEPEST))


@inline
def note_jump(smoothers: Smoothers, view: Record, jump: float) -> int:
    """Return the season at whose phase the same jump came a cycle ago, or -1."""
    sign, recurring = (jump > 0) - (jump < 0), -1
    for at in range(view.first_season, view.stop_season):
        season = smoothers.seasons[at]
        phase = season.start + smoothers.status[0].steps % season.length
        if sign and smoothers.jumped[phase] == sign and recurring < 0:
            recurring = at
        smoothers.jumped[phase] = sign if recurring < 0 else 0
    return recurring


@inline
def learn_seasons(smoothers: Smoothers, view: Record, y: float) -> None:
    """Learn the change that the seasons did not foresee. A jump counts only if it recurs."""
    steps, surprise = smoothers.status[0].steps, y - view.carried
    if view.multiplicative:
        if not min(y, view.carried) > 0:
            return
        surprise = min(max(math.log(y / view.carried), -STEEPEST), STEEPEST)
    for at in range(view.first_season, view.stop_season):
        season, change = smoothers.seasons[at], 0.0
        if not view.is_jump:
            gain = max(view.seasonal_gain, 1 / ((steps - 1) // season.length + 1))
            change = gain * (surprise - (steps > season.length) * season.total / season.length)
        elif at == view.recurring:
            change = surprise
        smoothers.changes[season.start + steps % season.length] += change
        season.total += change
