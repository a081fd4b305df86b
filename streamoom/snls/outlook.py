"""Forecasts many steps ahead: the recursion and the smoothers mixed, with a density each step."""

import math

from streamoom._native.jit import Floats, Record, Records, inline
from streamoom._native.pinning import Address, pinned_at
from streamoom.snls.bands import between_bands
from streamoom.snls.factor import FIRST_FEATURE, LARGEST, RESOLUTION
from streamoom.snls.recursion import Recursion, add_echo, blend, stabilise, trace_recursion
from streamoom.snls.smoothers import Smoothers
from streamoom.snls.steps import Machinery, expected_error, floor_of, mixed, run_reach, share_of
from streamoom.snls.student import set_component
from streamoom.snls.trials import LEEWAY, error_ratio
from streamoom.snls.weighing import (
    error_at,
    estimate_errors,
    stretch_at,
    student_scale,
    supported,
    trace_smoothed,
    widest_scale,
)

# A scale grows by this much for each length of the history that the horizon reaches ahead, and by
# this share of the mean distance between the experts and their blend.
NOVELTY, DISSENT = 0.5, 0.25
WORK_ROWS = 5


@inline
def _run_recursion(model: Machinery, line: Floats, usual: Floats, path: Floats) -> None:
    own, first = model.recursion, model.ensemble.status[0].autoregressive
    blend(model.factors, model.ensemble, own)
    stabilise(model.past, own, first, run_reach(model))
    longer = Recursion(own.coefficients, own.of_season, own.of_lags, own.work, line, usual, own.run)
    trace_recursion(model.past, longer, first, path)


@inline
def _trace_effects(model: Machinery, rows: Floats, effects: Floats) -> float:
    """Set the effect of the features' changes on each step. Return the most that features do."""
    recursion, status = model.recursion, model.ensemble.status[0]
    most = abs(status.autoregressive - model.smoothers.status[0].forecast) if len(rows) else 0.0
    for t in range(len(effects)):
        effects[t] = 0.0
    for t in range(len(rows)):
        for j in range(rows.shape[1]):
            effects[t] += recursion.coefficients[FIRST_FEATURE + j] * (rows[t, j] - rows[0, j])
        add_echo(recursion.of_lags, effects, t)
        most = max(most, abs(effects[t]))
    return float(most)


@inline
def _set_density(
    smoothers: Smoothers, density: Record, step: int, forecast: float, error: float, dissent: float
) -> None:
    status = smoothers.status[0]
    horizon = status.gap + step + 1
    if math.isnan(error):  # there is no record yet
        scale, df = (widest_scale(status, 0) or abs(forecast) or 1.0) * math.sqrt(horizon), 1.0
    else:
        scale, df = student_scale(smoothers, error)
        scale = scale * (1 + NOVELTY * step / max(status.n_values, 1)) + DISSENT * dissent
        scale = max(min(widest_scale(status, horizon), scale), RESOLUTION * abs(forecast))
    density.weight = 1.0
    set_component(density, forecast, scale, df)


def trace(address: Address, rows: Floats, work: Floats, densities: Records) -> None:
    """Forecast many steps into `work[0]`, after `step` has made the first forecast.

    `rows` has each step's features, or is empty. `work` has `WORK_ROWS` rows of `steps + lags`.
    If `densities` is not empty, it gets each step's distribution.
    """
    model = pinned_at(address)
    smoothers, status = model.smoothers, model.smoothers.status[0]
    steps = work.shape[1] - len(model.recursion.of_lags)
    path, smoothed, dissent, effects = work[0, :steps], work[1, :steps], work[2], work[3]
    _run_recursion(model, work[4], work[3], path)
    driven = _trace_effects(model, rows, effects)
    trace_smoothed(smoothers, smoothed, dissent[: len(densities)])
    estimate_errors(smoothers)
    for t in range(1, steps):
        horizon, stretch = status.gap + t + 1, stretch_at(status, smoothed[t])
        band, onward = between_bands(horizon)
        near, far = share_of(model, band, horizon), share_of(model, band + 1, horizon)
        share = near + onward * (far - near)
        licence = max(LEEWAY, 1 / error_ratio(model.trials, band + (onward > 0.5)))
        leeway = licence * stretch * error_at(smoothers, horizon) + driven
        own = (path[t] if len(rows) else supported(status, path[t], horizon)) + effects[t]
        if abs(own - smoothed[t]) > leeway:
            own = smoothed[t] + math.copysign(leeway, own - smoothed[t])
        path[t] = min(max(mixed(share, own, smoothed[t]), floor_of(smoothers)), LARGEST)
        if len(densities):
            apart = (1 - share) * (dissent[t] + 2 * share * abs(own - smoothed[t]))
            error = stretch * expected_error(address, horizon)
            _set_density(smoothers, densities[t], t, path[t], error, apart)
    path[0] = model.ensemble.status[0].forecast
