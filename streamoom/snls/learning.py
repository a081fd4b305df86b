"""What the forecaster does with a new value: reweigh the experts and update each of them."""

import math

from streamoom._native.jit import Record, inline, subroutine
from streamoom.snls.ensemble import RECIPES, WILD, Ensemble
from streamoom.snls.factor import (
    LARGEST,
    RESOLUTION,
    SMALLEST,
    Factors,
    clear,
    note_features,
    sweep,
)
from streamoom.snls.mixing import ROWS_PER_COLUMN, n_features, prior
from streamoom.snls.past import Past, push, recurs, resolution, write_columns
from streamoom.snls.student import add_residual

# Nothing can be called wild until this many values have set the typical error. If they range
# this many times as widely as the next as many, one of them was, and the experts start afresh.
FIRST_VALUES = 4
FALSE_START = 100.0
# The typical error is a mean of about 20 errors, each cut to 4 times that mean.
TYPICAL_RATE = 0.05
TYPICAL_CUT = 4.0
# The noise has jumped if three errors in a row are this many times the typical one, or if the
# range of the recent values is as many times smaller. Scales then start from the new level.
NOISE_JUMP = 100.0
# An expert's mean error spans about 100 steps: its weight forgets a miss within a few.
MISS_RATE = 0.01
# A fit that keeps being wildly wrong when the mixture is not belongs to a past regime.
MOST_STRIKES = 5.0
STRIKE_DECAY = 0.99
# A scale from fewer residuals than this is mostly luck.
FEW_RESIDUALS = 4.0
# An order trails the best by at most these nats, so that it can lead again after a change.
LARGEST_DEFICIT = 40.0


@inline
def _judge_experts(ensemble: Ensemble, y: float, error: float, worst: float) -> None:
    """Bayes' rule on the roots of the densities. An expert with none is judged as the mixture."""
    experts, components, mean = ensemble.experts, ensemble.components, 0.0
    for at in range(len(experts)):
        if components[at].weight:
            mean += components[at].weight * components[at].root_density
    per_mean, per_gap = 1 / mean, 1 / ensemble.status[0].gap_widening
    for at in range(len(experts)):
        expert, component, gain, miss = experts[at], components[at], 1.0, error
        if expert.widening:
            expert.residual = (y - component.location) * per_gap / expert.widening
        # Until the series first moves, every scale is the floor, which depends on the offset.
        if component.weight and ensemble.status[0].typical:
            gain, miss = component.root_density * per_mean, abs(expert.residual)
        expert.weight = min(prior(expert, len(experts)) * gain, 1.0)
        expert.miss += MISS_RATE * (max(min(miss, worst), SMALLEST) - expert.miss)


@inline
def _rank_orders(ensemble: Ensemble, first: int, bits: float) -> None:
    deficits, least = ensemble.deficits, math.inf
    for order in range(len(deficits)):
        component = ensemble.components[first + order]
        if component.weight and ensemble.experts[first + order].count > FEW_RESIDUALS:
            deficits[order] -= component.log_density + bits * math.log(2)
        least = min(least, deficits[order])
    for order in range(len(deficits)):
        deficits[order] = min(deficits[order] - least, LARGEST_DEFICIT)


@inline
def _update_scales(ensemble: Ensemble, first: int, stop: int) -> None:
    for at in range(first, stop):
        expert = ensemble.experts[at]
        if expert.widening:
            residual, scale = expert.residual, max(expert.rms, ensemble.status[0].typical)
            if expert.tail < math.inf and expert.count >= FEW_RESIDUALS and scale > 0:
                # One step of expectation maximisation for the scale of a Student t.
                square = min(abs(residual) / scale, WILD) ** 2
                residual = scale * math.sqrt(square * (expert.tail + 1) / (expert.tail + square))
            add_residual(expert, residual, expert.scale_forgetting)


@inline
def _restart_fit(factors: Factors, ensemble: Ensemble, index: int) -> None:
    clear(factors, index)
    fit, orders = ensemble.fits[index], ensemble.status[0].orders
    fit.age, fit.tainted, fit.strikes = 0, 0, 0.0
    for at in range(index * orders, (index + 1) * orders):
        ensemble.experts[at].rms = ensemble.experts[at].count = 0.0


@inline
def _row_weight(fit: Record, error: float, typical: float, width: int) -> float:
    """How much the row counts for a fit whose largest model makes that error."""
    if fit.tainted:
        return 0.0
    if fit.age < ROWS_PER_COLUMN * width:
        return 1.0
    if error > fit.gate * typical:
        fit.strikes += 1
        return 0.0
    fit.strikes = STRIKE_DECAY * fit.strikes if fit.strikes > RESOLUTION else 0.0
    return float(min(1.0, fit.huber * typical / max(error, SMALLEST)))


@inline
def _update_fits(
    factors: Factors, past: Past, ensemble: Ensemble, error: float, typical: float, bits: float
) -> None:
    status, y = ensemble.status[0], factors.row[-1]
    for index in range(len(ensemble.fits)):
        fit, first, stop = ensemble.fits[index], index * status.orders, (index + 1) * status.orders
        if fit.with_season and past.steps[0] <= len(past.cycle):
            continue
        beyond = error > fit.gate * typical
        seasonal = beyond and fit.with_season and recurs(past, y, error)
        fit.tainted = status.lags + 1 if beyond and not seasonal else max(fit.tainted - 1, 0)
        own_error = abs(y - ensemble.components[stop - 1].location) / status.gap_widening
        weight = 1.0 if seasonal else _row_weight(fit, own_error, typical, len(factors.row))
        weight /= status.gap_widening**2
        if weight > 0:
            if index == len(ensemble.fits) - len(RECIPES) and status.typical:
                _rank_orders(ensemble, first, bits)
            _update_scales(ensemble, first, stop)
            write_columns(past, factors.row, status.lags, fit.with_season)
            sweep(factors, index, fit.decay, weight)
            fit.age += 1
        elif fit.strikes > MOST_STRIKES:
            _restart_fit(factors, ensemble, index)


@inline
def _update_typical(factors: Factors, ensemble: Ensemble, error: float) -> None:
    status, recent_range = ensemble.status[0], ensemble.ranked[-1] - ensemble.ranked[0]
    lasting = min(error, status.last_error, status.error_before)  # a spike causes two at most
    if not status.typical:
        lasting = error  # the first move after a flat start
    status.last_error, status.error_before = error, status.last_error
    risen = lasting > NOISE_JUMP * status.typical
    if status.age < FIRST_VALUES:
        status.typical = max(status.typical, error)
    elif risen or 0 < NOISE_JUMP * recent_range < status.typical:
        status.typical = lasting if risen else recent_range
        for at in range(len(ensemble.experts)):
            expert = ensemble.experts[at]
            expert.miss = status.typical
            if expert.tail < math.inf:
                expert.rms = status.typical
        for index in range(0, len(ensemble.fits), len(RECIPES)):
            _restart_fit(factors, ensemble, index)  # exact SNLS knows only one variance
    else:
        cut = min(error, max(TYPICAL_CUT * status.typical, lasting))
        status.typical += max(TYPICAL_RATE, 1 / status.age) * (cut - status.typical)


@inline
def _undo_false_start(factors: Factors, past: Past, ensemble: Ensemble) -> None:
    recent = past.recent
    early = late = 0.0
    for lag in range(1, FIRST_VALUES):
        late = max(late, abs(recent[lag] - recent[0]))
        early = max(early, abs(recent[FIRST_VALUES + lag] - recent[FIRST_VALUES]))
    if early > FALSE_START * late:
        for index in range(len(ensemble.fits)):
            _restart_fit(factors, ensemble, index)
        for at in range(len(ensemble.experts)):
            expert = ensemble.experts[at]
            expert.weight = 1 / len(ensemble.experts)
            expert.rms = expert.count = expert.miss = 0.0
        status = ensemble.status[0]
        status.age = status.wild_run = 0
        status.typical = status.last_error = status.error_before = 0.0


@subroutine
def learn(factors: Factors, past: Past, ensemble: Ensemble, bits: float) -> None:
    """Learn the row's target, for which `predict` and `mixture_bits` have just been called."""
    status, y, typical = ensemble.status[0], factors.row[-1], math.inf
    error = min(abs(y - status.forecast) / status.gap_widening, LARGEST)
    if status.typical and status.age >= FIRST_VALUES:
        typical = max(status.typical, resolution(past), SMALLEST)
    status.wild_run = status.wild_run + 1 if error > WILD * typical else 0
    if status.age:
        _judge_experts(ensemble, y, error, min(WILD * typical, LARGEST))
        _update_fits(factors, past, ensemble, error, typical, bits)
        _update_scales(ensemble, len(ensemble.fits) * status.orders, len(ensemble.experts))
        if y != past.recent[0]:  # a flat stretch says nothing of the errors after it
            _update_typical(factors, ensemble, error)
    else:
        for lag in range(len(past.recent)):
            past.recent[lag] = y
    push(past, y, status.forecast if status.wild_run else y)
    status.age, status.n_learnt = status.age + 1, status.n_learnt + 1
    status.gap_widening, status.forecast = 1.0, math.nan
    note_features(factors, n_features(factors, past, ensemble), status.n_learnt)
    if status.age == 2 * FIRST_VALUES:
        _undo_false_start(factors, past, ensemble)
