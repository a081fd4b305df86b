"""Turns the forecasts, which aim at the median, into means: by a regression of y on its forecast.

Where forecasts tell much, that only adds their bias. Where they tell little, as of rare sales, the
result is near the mean of the series.
"""

import numpy as np

from streamoom._native.jit import Floats, Record, Records, inline, record
from streamoom._storage.fields import saved
from streamoom.snls.factor import LARGEST, OVERFLOW
from streamoom.snls.student import RESIDUALS, add_residual

# The moments span about 250 steps, since rare large values make most of a mean.
_FORGETTING = 0.996
# Forecasts that vary by less than this share of their errors' variance count as constant.
_RIDGE = 0.02

MOMENTS = record(mean=saved("f8", -OVERFLOW, OVERFLOW), **RESIDUALS)


def new_moments() -> Records:
    """The moments of the values, of their forecasts and of the errors."""
    return np.zeros(3, MOMENTS)


@inline
def _add(moments: Record, value: float) -> None:
    deviation = value - moments.mean
    add_residual(moments, deviation if moments.count else 0.0, _FORGETTING)
    moments.mean += deviation / moments.count


@inline
def add_outcome(moments: Records, y: float, forecast: float) -> None:
    _add(moments[0], y)
    _add(moments[1], forecast)
    _add(moments[2], y - forecast)


def means(moments: Records, medians: Floats) -> Floats:
    """The mean of each value that has that forecast."""
    (_, usual, bias), sizes, slope = moments["mean"], moments["rms"], 1.0
    if sizes.any():
        values, forecasts, errors = (sizes / sizes.max()) ** 2
        if variance := forecasts + _RIDGE * errors:
            slope = min(max((values + forecasts - errors) / 2 / variance, 0.0), 1.0)
    result: Floats = medians + bias - (1 - slope) * (medians - usual)
    return result.clip(-LARGEST, LARGEST)
