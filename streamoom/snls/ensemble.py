"""The forecaster's experts: who they are, and what is kept about them.

Each fit is one least-squares factor, and gives one expert for every AR order. With a season, every
fit has a twin that also sees the seasonal columns. The smoothers' blend and running medians follow.
"""

import math
from typing import NamedTuple

import numpy as np

from streamoom._native.jit import Floats, Records, record
from streamoom._storage.fields import saved
from streamoom.snls.student import COMPONENT, RESIDUALS, ROBUST_DF

# An error of this many typical errors is taken for a glitch, which a long memory must not learn.
WILD = 300.0


class Recipe(NamedTuple):
    forgetting: float  # of the coefficients
    scale_forgetting: float
    tail: float  # the most degrees of freedom: few make the scale robust
    huber: float  # rows with errors above this many typical ones count for less
    gate: float  # and those above this many are passed over


RECIPES = (
    Recipe(1.0, 1.0, math.inf, math.inf, 30.0),  # exact SNLS: the best on a steady series
    Recipe(0.998, 0.97, ROBUST_DF, 0.3, WILD),  # near least absolute errors; the variance may drift
    Recipe(0.97, 0.93, ROBUST_DF, 0.5, 1e12),  # quick, and the one to learn spikes that recur
)
# A window of 1 is the last value.
MEDIAN_WINDOWS = (1, 3, 7, 15)
MEDIAN_SCALE_FORGETTING = 0.9
MEDIAN_TAIL = 2.0
# Besides the fits: the smoothers' blend, which brings its own scale, and the medians.
N_OTHERS = 1 + len(MEDIAN_WINDOWS)

_SIZE = saved("f8", 0, math.inf)
FIT = record(
    decay="f8",
    huber="f8",
    gate="f8",
    with_season="?",
    age=saved("i8"),  # rows learnt since it was last cleared
    tainted=saved("i8"),  # for how many more rows a value beyond its gate is among the lags
    strikes=saved("f8"),  # a fading count of the rows that it alone got wildly wrong
)
EXPERT = record(
    scale_forgetting="f8",
    tail="f8",
    weight=saved("f8", 0, 1),
    **RESIDUALS,
    miss=_SIZE,  # a long mean of its absolute errors
    widening="f8",  # 1 + c at this step, or 0 if the expert has no prediction
    mature="?",  # it has had enough rows to have a say
    residual="f8",  # r at this step
    pull="f8",  # its share in the point forecast
)
STATUS = record(
    lags="i8",
    orders="i8",
    n_learnt=saved("i8"),
    age=saved("i8"),  # values learnt since the experts last started afresh
    typical=_SIZE,  # a robust mean of the recent absolute errors
    last_error=_SIZE,
    error_before=_SIZE,
    wild_run=saved("i8"),  # how many of the last values in a row were wild
    gap_widening=saved("f8", 1, math.inf),  # how much larger errors are for the readings missed
    autoregressive="f8",  # these experts' own forecast of the next value
    forecast="f8",  # the final one, or NaN if it has not been made yet
)


class Ensemble(NamedTuple):
    fits: Records  # of FIT
    experts: Records  # of EXPERT: each fit's orders in turn, the smoothers, the medians
    components: Records  # of COMPONENT: each expert's density
    deficits: Floats  # (orders,): the nats by which each order of exact SNLS trails the best
    status: Records  # one STATUS
    ranked: Floats  # the longest median's window, sorted


def new_ensemble(max_order: int, seasonal: bool) -> Ensemble:
    recipes, orders = RECIPES * (1 + seasonal), max_order + 1
    fits = np.zeros(len(recipes), FIT)
    experts = np.zeros(len(recipes) * orders + N_OTHERS, EXPERT)
    experts["scale_forgetting"], experts["tail"] = MEDIAN_SCALE_FORGETTING, MEDIAN_TAIL
    experts["weight"], experts["mature"] = 1 / len(experts), True
    for index, recipe in enumerate(recipes):
        with_season = index >= len(RECIPES)
        fits[index] = math.sqrt(recipe.forgetting), recipe.huber, recipe.gate, with_season, 0, 0, 0
        own = experts[index * orders : (index + 1) * orders]
        own["scale_forgetting"], own["tail"] = recipe.scale_forgetting, recipe.tail
    status = np.zeros(1, STATUS)
    # The last-value expert needs a column for its lag even where no fit uses one.
    status["lags"], status["orders"], status["gap_widening"] = max(max_order, 1), orders, 1
    status["forecast"] = math.nan
    components, ranked = np.zeros(len(experts), COMPONENT), np.zeros(max(MEDIAN_WINDOWS))
    return Ensemble(fits, experts, components, np.zeros(orders), status, ranked)
