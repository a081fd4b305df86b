"""The record of the autoregressions against the smoothers, and the share that it earns each.

Every few steps both forecast far ahead, and those forecasts are scored as the values arrive.
"""

import math
from typing import NamedTuple

import numpy as np

from streamoom._native.jit import Record, Records, inline, record, subroutine
from streamoom._storage.fields import SIGNED, UNLIMITED, saved
from streamoom.snls.bands import (
    BAND_WIDTHS,
    FARTHEST,
    HOPELESS,
    MATURE_RELEVANCE,
    N_BANDS,
    discount,
    evidence,
)
from streamoom.snls.factor import LARGEST, RESOLUTION, SMALLEST

N_TRIALS = 4
# Trials start this far apart at most. It is a prime, so that they start at every phase of a season.
WIDEST_SPACING = 17
# No error counts for more than this many times the larger of the two mean errors.
LARGEST_ERROR = 10.0
# The recursion may stray from the smoothers by this many of their mean errors at that horizon,
# or by as many as its own record is better than theirs.
LEEWAY = 3.0
# Once the autoregressions have at most this share of the smoothers' error at the next step, a far
# error that is the second share of their usual one shows their record to be stale.
CLEAR_LEAD, NEARLY_EXACT = 0.3, 0.001
# The record of the next step spans so many steps, and that of another band so many trials.
STEPS_AVERAGED, TRIALS_AVERAGED = 50.0, 15.0
# A lead counts for less than one among the smoothers, whose errors are more alike.
TRUST = 0.6
# The power of the ratio of their errors that intervals count on, since it rests on few trials.
CAUTION = 0.8
# The autoregressions are behind by this many nats over the number of their values. They are behind
# by the next constant until a few trials have run, and for each factor of e beyond their reach.
HANDICAP, UNTRIED = 320.0, 3.0

TRIAL = record(
    autoregressive=saved("f8", *UNLIMITED, (FARTHEST,)),
    smoothed=saved("f8", *UNLIMITED, (FARTHEST,)),
    effects=saved("f8", *UNLIMITED, (FARTHEST,)),  # of the features, as they become known
    drive=saved("f8", *UNLIMITED),  # their direct effect on the step in hand
    done=saved("i8", 0, FARTHEST),
    length=saved("i8", 0, FARTHEST),
)
TALLY = record(
    autoregressive=saved("f8", 0, LARGEST),  # mean absolute errors
    smoothed=saved("f8", 0, LARGEST),
    count=saved("f8"),
    evidence=saved("f8"),
    lead=saved("f8", *SIGNED),  # of the autoregressions, in nats
)
SCHEDULE = record(n_started=saved("i8"), wait=saved("i8", 0, WIDEST_SPACING))


class Trials(NamedTuple):
    running: Records  # of TRIAL
    scores: Records  # of TALLY, one for each band
    schedule: Records  # one SCHEDULE


def new_trials() -> Trials:
    return Trials(np.zeros(N_TRIALS, TRIAL), np.zeros(N_BANDS, TALLY), np.zeros(1, SCHEDULE))


@inline
def spacing(n_values: int) -> int:
    """The steps between trials. A short series needs them close together."""
    return min((n_values // 8) | 1, WIDEST_SPACING)


@subroutine
def score(trials: Trials, band: int, y: float, first: float, second: float) -> None:
    """Record the errors of the autoregressions' forecast of `y`, and of the smoothers'."""
    autoregressive, smoothed = abs(y - first), abs(y - second)
    tally: Record = trials.scores[band]
    limit = LARGEST_ERROR * max(tally.autoregressive, tally.smoothed)
    if not (limit and tally.count >= 3):
        limit = LARGEST
    # Both are cut alike, so that the one which foresaw a large value keeps its credit.
    cut = min(limit / max(autoregressive, smoothed, SMALLEST), 1.0)
    if tally.smoothed:
        autoregressive = min(autoregressive, smoothed + LEEWAY * tally.smoothed)
    nearest = trials.scores[0]
    far_ahead = nearest.autoregressive < CLEAR_LEAD * nearest.smoothed
    if band and far_ahead and autoregressive < NEARLY_EXACT * tally.autoregressive:
        tally.count = min(tally.count, BAND_WIDTHS[band])
    count = min(tally.count + 1, TRIALS_AVERAGED * BAND_WIDTHS[band] if band else STEPS_AVERAGED)
    if count != tally.count:
        tally.count, tally.evidence = count, TRUST * evidence(count / math.sqrt(BAND_WIDTHS[band]))
    tally.autoregressive += (min(cut * autoregressive, LARGEST) - tally.autoregressive) / count
    tally.smoothed += (min(cut * smoothed, LARGEST) - tally.smoothed) / count
    rounding = max(RESOLUTION * min(abs(y), abs(first), abs(second)), SMALLEST)
    ratio = (tally.smoothed + rounding) / (tally.autoregressive + rounding)
    tally.lead = tally.evidence * math.log(min(max(ratio, 1 / HOPELESS), HOPELESS))


@subroutine
def autoregressive_share(trials: Trials, band: int, handicap: float) -> float:
    """The autoregressions' weight in a band, if they start behind by that many nats."""
    lead = -handicap
    for other in range(N_BANDS):
        lead += MATURE_RELEVANCE[band, other] * trials.scores[other].lead
    odds = discount(abs(lead))
    return float(1 / (1 + odds) if lead > 0 else odds / (1 + odds))


@inline
def handicap(trials: Trials, n_regressed: int, n_smoothed: int, horizon: int) -> float:
    """The nats by which the autoregressions start behind: most on a short series."""
    nats = HANDICAP * (2 / max(n_regressed, 1) - 1 / max(min(n_smoothed, n_regressed), 1))
    nats += UNTRIED * N_TRIALS / (N_TRIALS + trials.schedule[0].n_started)
    return float(nats + (UNTRIED * math.log(horizon / FARTHEST) if horizon > FARTHEST else 0.0))


@inline
def set_aside(trials: Trials) -> None:
    """Start the contest anew, since the smoothers are no longer those that were scored."""
    trials.schedule[0].n_started = 0
    for index in range(N_TRIALS):
        trials.running[index].length = 0
    for index in range(N_BANDS):
        trials.scores[index].count = min(trials.scores[index].count, 1.0)
        trials.scores[index].lead = 0.0


@inline
def error_ratio(trials: Trials, band: int) -> float:
    """The autoregressions' error in a band over the smoothers'. A thin record leans on the last."""
    ratio = 1.0
    for other in range(band + 1):
        tally = trials.scores[other]
        if tally.smoothed:
            trust = tally.count / (tally.count + BAND_WIDTHS[other]) if other else 1.0
            seen = min(max(tally.autoregressive / tally.smoothed, 1 / HOPELESS**2), 2.0)
            ratio = ratio ** (1 - trust) * seen**trust
    return float(ratio**CAUTION)
