"""The forecaster's compiled steps, in which the autoregressions and the smoothers come together."""

import math
from typing import NamedTuple

from streamoom._native.jit import Floats, Records, inline, subroutine, wide
from streamoom._native.pinning import Address, pinned_at
from streamoom.snls.bands import BAND_OF, FARTHEST, N_BANDS, between_bands
from streamoom.snls.ensemble import Ensemble
from streamoom.snls.factor import (
    FIRST_FEATURE,
    LARGEST,
    Factors,
    in_range,
)
from streamoom.snls.learning import learn
from streamoom.snls.means import add_outcome
from streamoom.snls.mixing import n_features, predict
from streamoom.snls.past import Past, push
from streamoom.snls.recursion import (
    Recursion,
    add_echo,
    blend,
    stabilise,
    trace_recursion,
)
from streamoom.snls.smoothers import Smoothers
from streamoom.snls.smoothing import learn_smoothed, skip_smoothed
from streamoom.snls.student import ensemble_bits
from streamoom.snls.trials import (
    N_TRIALS,
    Trials,
    autoregressive_share,
    error_ratio,
    handicap,
    score,
    set_aside,
    spacing,
)
from streamoom.snls.weighing import (
    bounded,
    error_at,
    estimate_errors,
    predict_smoothed,
    stretch_at,
    student_scale,
    trace_smoothed,
    weigh,
    widest_scale,
)
from streamoom.snls.window import Window, append, is_full

FORECAST, SKIP, SCORE, LEARN = range(4)
EXPLOSIVE, EXACT = 1.5, 1e-5  # times the range that the history supports


class Machinery(NamedTuple):
    """All of a forecaster's arrays. Kernels reach them by one pinned address."""

    factors: Factors
    past: Past
    ensemble: Ensemble
    smoothers: Smoothers
    trials: Trials
    moments: Records
    window: Window
    recursion: Recursion


@inline
def floor_of(smoothers: Smoothers) -> float:
    return -LARGEST if smoothers.status[0].signed else 0.0


@inline
def share_of(model: Machinery, band: int, horizon: int) -> float:
    """The autoregressions' weight. After a level shift their lags and means mislead for a while."""
    nats = handicap(
        model.trials, model.ensemble.status[0].age, model.smoothers.status[0].n_values, horizon
    )
    share = autoregressive_share(model.trials, band, nats)
    if n_features(model.factors, model.past, model.ensemble):  # which only they can use
        return share
    return float(share * min(2 * (1 - model.smoothers.status[0].unsettled) ** 2, 1.0))


@inline
def mixed(share: float, autoregressive: float, smoothed: float) -> float:
    """The weighted mean, measured from the heavier, so that the other's size costs no precision."""
    if share > 0.5:
        return autoregressive + (1 - share) * (smoothed - autoregressive)
    return smoothed + share * (autoregressive - smoothed)


@subroutine
def _predict(address: Address) -> float:
    """The forecast of the next value, for the features in the row."""
    model = pinned_at(address)
    factors, past, ensemble = model.factors, model.past, model.ensemble
    status = ensemble.status[0]
    if math.isnan(status.forecast) or n_features(factors, past, ensemble):
        smoothed = predict_smoothed(model.smoothers)
        smoothing = model.smoothers.status[0]
        error = smoothing.typical * stretch_at(smoothing, smoothed) * status.gap_widening
        scale, df = student_scale(model.smoothers, error)
        scale = min(scale, widest_scale(smoothing, smoothing.gap + 1))
        status.autoregressive = predict(factors, past, ensemble, (smoothed, scale, df))
        forecast = mixed(share_of(model, wide(0), wide(1)), status.autoregressive, smoothed)
        status.forecast = max(forecast, floor_of(model.smoothers))
    return float(status.forecast)


@inline
def _change_of_drive(model: Machinery) -> float:
    """The direct effect of the features' changes since the last row that was learnt."""
    factors, n_learnt, change = model.factors, model.ensemble.status[0].n_learnt, 0.0
    for j in range(FIRST_FEATURE, FIRST_FEATURE + n_features(factors, model.past, model.ensemble)):
        usage = factors.usage[j]
        before = usage.last_value if usage.last_given == n_learnt else 0.0
        change += model.recursion.coefficients[j] * (factors.row[j] - before)
    return bounded(change, 0.0)


@inline
def run_reach(model: Machinery) -> float:
    """How far a run of the recursion may move before it counts as explosive.

    An exact fit is never damped, which would spoil the many steps before its rounding shows.
    """
    reach, status = widest_scale(model.smoothers.status[0], FARTHEST), model.ensemble.status[0]
    is_exact = max(status.last_error, status.error_before) < EXACT * reach
    return math.inf if is_exact else EXPLOSIVE * reach


@inline
def _start_trial(model: Machinery) -> None:
    schedule, status = model.trials.schedule[0], model.ensemble.status[0]
    trial, steps = model.trials.running[schedule.n_started % N_TRIALS], spacing(status.age)
    schedule.n_started, schedule.wait = schedule.n_started + 1, steps - 1
    trial.done, trial.length = 1, min(N_TRIALS * steps + 1, FARTHEST)
    trial.drive = trial.effects[0] = 0.0
    path = trial.autoregressive[: trial.length]
    stabilise(model.past, model.recursion, status.autoregressive, run_reach(model))
    trace_recursion(model.past, model.recursion, status.autoregressive, path)
    trace_smoothed(model.smoothers, trial.smoothed[: trial.length], path[:0])


@subroutine
def _run_trials(address: Address, y: float) -> None:
    """Score the running trials on `y`, which is NaN if missing, and start one if it is time."""
    model = pinned_at(address)
    trials, status, smoothing = model.trials, model.ensemble.status[0], model.smoothers.status[0]
    schedule, floor, present = trials.schedule[0], floor_of(model.smoothers), y == y
    if smoothing.renewed:
        smoothing.renewed = False
        set_aside(trials)
    starting = present and schedule.wait == 0 and smoothing.gap == 0
    driven = present and n_features(model.factors, model.past, model.ensemble) > 0
    if starting or driven:
        blend(model.factors, model.ensemble, model.recursion)
    change = _change_of_drive(model) if driven else 0.0
    if present:
        score(trials, wide(0), y, max(status.autoregressive, floor), max(smoothing.forecast, floor))
    for index in range(N_TRIALS):
        trial = trials.running[index]
        at = trial.done
        if at < trial.length:
            trial.done, trial.drive = at + 1, bounded(trial.drive + change, 0.0)
            trial.effects[at] = trial.drive
            if driven:
                add_echo(model.recursion.of_lags, trial.effects, at)
            if present:
                autoregressive = max(trial.autoregressive[at] + trial.effects[at], floor)
                score(trials, BAND_OF[at + 1], y, autoregressive, max(trial.smoothed[at], floor))
    schedule.wait = max(schedule.wait - 1, 0)
    if starting:
        _start_trial(model)


@subroutine
def expected_error(address: Address, horizon: int) -> float:
    """The mean absolute error to expect that far ahead. `estimate_errors` must have run."""
    model = pinned_at(address)
    band, onward = between_bands(horizon)
    near = mixed(share_of(model, band, horizon), error_ratio(model.trials, band), 1.0)
    far = mixed(share_of(model, band + 1, horizon), error_ratio(model.trials, band + 1), 1.0)
    return error_at(model.smoothers, horizon) * (near + onward * (far - near))


@subroutine
def _skip(address: Address, forecast: float) -> None:
    model = pinned_at(address)
    smoothers, status = model.smoothers, model.ensemble.status[0]
    for band in range(1, N_BANDS):
        weigh(smoothers, band)
    estimate_errors(smoothers)
    horizon = smoothers.status[0].gap + 2
    widening = expected_error(address, horizon) / expected_error(address, wide(1))
    status.gap_widening = min(max(widening, 1.0), 1e100) if widening == widening else 1.0
    _run_trials(address, math.nan)
    push(model.past, forecast, forecast)
    skip_smoothed(smoothers)
    append(model.window, math.nan)
    status.forecast = math.nan


@subroutine
def _step(address: Address, y: float, job: int) -> float:
    """The forecast or the bits of `y`.

    The result is NaN, and nothing changes, if the row is bad or a search for seasons is due.
    """
    model = pinned_at(address)
    factors, past, ensemble = model.factors, model.past, model.ensemble
    factors.row[0], factors.row[-1] = 1.0, y
    if not in_range(factors.row) or is_full(model.window):
        return math.nan
    forecast = _predict(address)
    if job == SKIP:
        _skip(address, forecast)
    if job < SCORE:
        return forecast
    bits = ensemble_bits(ensemble.components, y)
    if job == LEARN:
        if ensemble.status[0].age:
            _run_trials(address, y)
        learn(factors, past, ensemble, bits)
        if ensemble.status[0].age > 1 and not ensemble.status[0].wild_run:
            add_outcome(model.moments, y, forecast)
        learn_smoothed(model.smoothers, y)
        append(model.window, y)
        if not (n_features(factors, past, ensemble) or is_full(model.window)):
            _predict(address)  # the next step needs it, and `forecast` saves a call
    return bits


def step(address: Address, y: float, job: int) -> float:
    """`_step`, for Python to call."""
    return _step(address, y, job)


def learn_values(address: Address, values: Floats, job: int) -> int:
    """Replace each value by its bits, until a search for seasons is due. Say how many were."""
    for t in range(len(values)):
        bits = _step(address, values[t], job)
        if bits != bits:
            return t
        values[t] = bits
    return len(values)
