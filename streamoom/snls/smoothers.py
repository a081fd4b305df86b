"""The forecaster's exponential smoothers: which there are, and what is kept about them.

A *view* is the series with some seasons taken out, by subtraction or by division. The first view
is the series itself. Each has the same smoothers, which differ in their gains and their trends.
"""

import math
from typing import NamedTuple

import numpy as np

from streamoom._native.jit import Floats, Records, record
from streamoom._storage.fields import UNLIMITED, saved
from streamoom.snls.bands import FARTHEST, N_BANDS


class Trend(NamedTuple):
    share: float  # of the slope that forecasts use
    gain: float  # of the slope
    damping: float
    log_prior: float


_LEVEL_GAINS = np.array([0.03, 0.12, 0.3, 0.55, 0.85, 1.0])
_LEVEL_LOG_PRIORS = np.linspace(-1.25, 1.25, len(_LEVEL_GAINS))
_TRENDS = (
    Trend(0.0, 0.01, 1.0, 0.0),  # simple exponential smoothing
    Trend(0.4, 0.01, 1.0, 1.5),  # a part of the drift, as in the Theta method
    Trend(1.0, 0.005, 1.0, 2.0),
    Trend(1.0, 0.4, 0.88, 0.25),  # Holt's method with a damped trend
)
_SEASONAL_LOG_PRIORS = {0.08: 0.0, 0.35: 0.75}  # by the gain of the season

# For each smoother of a view.
N_SMOOTHERS = len(_LEVEL_GAINS) * len(_TRENDS)
LEVEL_GAIN = np.tile(_LEVEL_GAINS, len(_TRENDS))
SLOPE_SHARE, SLOPE_GAIN, DAMPING, _LOG_PRIORS = np.repeat(_TRENDS, len(_LEVEL_GAINS), 0).T.copy()
PRIOR = np.exp(_LOG_PRIORS + np.tile(_LEVEL_LOG_PRIORS, len(_TRENDS)))
# (horizon, smoother): the multiple of its slope that a forecast adds to its level.
SLOPE_MULTIPLE = np.vstack(
    [0 * PRIOR, (SLOPE_SHARE * DAMPING ** np.arange(FARTHEST)[:, None]).cumsum(0)]
)

# Forecasts are scored from each of the last few steps, and from every seventh before those.
NEAR_ORIGINS, ORIGIN_SPACING = 8, 7
N_ORIGINS = NEAR_ORIGINS + FARTHEST // ORIGIN_SPACING
# The most errors that a record averages: one step ahead, and in each band.
MEMORY = 100.0
MEMORIES = MEMORY * np.array([1, 1, 1.5, 2.5, 4])

_NUMBER, _SIZE = saved("f8", *UNLIMITED), saved("f8", 0, math.inf)
# A smoother's value is `y / factor - offset`: both follow the seasons, and the offset level shifts.
VIEW = record(
    level=saved("f8", *UNLIMITED, (N_SMOOTHERS,)),
    slope=saved("f8", *UNLIMITED, (N_SMOOTHERS,)),
    old_level=saved("f8", *UNLIMITED, (N_ORIGINS, N_SMOOTHERS)),
    old_slope=saved("f8", *UNLIMITED, (N_ORIGINS, N_SMOOTHERS)),
    loss=saved("f8", 0, math.inf, (N_BANDS, N_SMOOTHERS)),  # mean absolute errors, in y's unit
    weight=("f8", (N_BANDS, N_SMOOTHERS)),
    work=("f8", (N_BANDS, N_SMOOTHERS)),
    multiplicative="?",
    seasonal_gain="f8",
    prior="f8",
    first_season="i8",
    stop_season="i8",
    longest="i8",  # of its seasons, or 0
    factor=saved("f8", 1e-100, 1e100),  # this and the next two are for the step to come
    offset=_NUMBER,
    carried=_NUMBER,  # the last y that was no jump, moved on by the seasons
    age=saved("i8"),  # values that the levels have averaged
    jump=_NUMBER,  # the last error if it was a jump: a spike, or the start of a new level
    charged=_NUMBER,  # how much of that the records took as an error
    n_jumps=saved("i8"),
    n_lasted=saved("i8"),
    # Means over the view's smoothers, by their weights for the next step.
    expected="f8",
    typical="f8",
    gain="f8",
    # Scratch for the step in hand.
    value="f8",
    is_jump="?",
    recurring="i8",
    seasonal="f8",
)
SEASON = record(
    length="i8",
    start="i8",  # in `changes` and `jumped`
    total=_NUMBER,  # of its changes: the trend over one cycle
)
BAND = record(
    count=saved("f8", 0, MEMORIES.max()),
    evidence=saved("f8"),
    horizon=saved("f8", 0, FARTHEST),  # the mean of those scored
    level=saved("f8", 0, math.inf),  # the mean of the series meanwhile
    n_scored="i8",  # at this step
    rate="f8",  # of its means, at this step
    error="f8",  # the mean absolute error to expect at its horizon
    growth="f8",  # the power of the horizon by which errors grow up to there
)
SMOOTHING = record(
    n_additive="i8",  # views, which come first
    longest="i8",
    origins=saved("i8", 0, shape=(N_ORIGINS,)),  # the `steps` at which each was kept, or 0
    steps=saved("i8"),  # values learnt or stepped over since the start
    n_values=saved("i8"),
    n_far=saved("i8"),  # far origins kept so far
    gap=saved("i8"),
    last=_NUMBER,
    lowest=_NUMBER,
    highest=_NUMBER,
    signed=saved("?"),  # some value has been negative
    renewed=saved("?"),  # the records have just been set aside, and the trials have yet to follow
    jump_run=saved("i8"),
    last_shift=saved("i8"),  # the `steps` at the last level shift, or 0
    unsettled=saved("f8", 0, 1),  # 1 just after a rare shift, from where it falls to 0
    calm_run=saved("i8"),
    # For the regression of the errors' size on the level, both relative to their means.
    mean_level=_NUMBER,
    mean_error=_SIZE,
    level_variance=saved("f8"),
    covariance=saved("f8", -1e6, 1e6),
    mean_square=saved("f8"),  # of the errors, each in units of the size expected of it
    forecast="f8",  # of the next value
    typical="f8",  # the weighted mean of the losses one step ahead
)


class Smoothers(NamedTuple):
    views: Records  # of VIEW
    seasons: Records  # of SEASON: each view's in turn
    changes: Floats  # for each phase of each of those, the usual change of y or of its logarithm
    jumped: Records  # of int8: the sign of a jump at that phase in the last cycle
    bands: Records  # of BAND
    status: Records  # one SMOOTHING


def new_smoothers(lengths: tuple[int, ...]) -> Smoothers:
    """Smoothers for seasons of those lengths, which must rise."""
    # A season takes in the shorter ones that divide it, and needs the others beside it.
    sets = [[*(n for n in lengths[:at] if length % n), length] for at, length in enumerate(lengths)]
    kinds = [(m, gain, own) for m in (0, 1) for own in sets for gain in _SEASONAL_LOG_PRIORS]
    views, chosen = np.zeros(1 + len(kinds), VIEW), list[int]()
    views["prior"] = views["factor"] = 1
    for view, (multiplicative, gain, own) in zip(views[1:], kinds, strict=True):
        view["multiplicative"], view["seasonal_gain"] = multiplicative, gain
        view["prior"], view["longest"] = math.exp(_SEASONAL_LOG_PRIORS[gain]), own[-1]
        view["first_season"], view["stop_season"] = len(chosen), len(chosen) + len(own)
        chosen += own
    seasons, status = np.zeros(len(chosen), SEASON), np.zeros(1, SMOOTHING)
    seasons["length"], seasons["start"] = chosen, np.cumsum([0, *chosen])[:-1]
    status["n_additive"], status["longest"] = 1 + len(kinds) // 2, max(lengths, default=0)
    changes, jumped = np.zeros(sum(chosen)), np.zeros(sum(chosen), np.int8)
    return Smoothers(views, seasons, changes, jumped, np.zeros(N_BANDS, BAND), status)
