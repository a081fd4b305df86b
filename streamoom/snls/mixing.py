"""The forecaster's prediction: every expert's density, their mixture and a point forecast."""

import math

from streamoom._native.jit import Record, inline, subroutine
from streamoom.snls.ensemble import MEDIAN_WINDOWS, N_OTHERS, Ensemble
from streamoom.snls.factor import LARGEST, RESOLUTION, SMALLEST, Factors, sweep
from streamoom.snls.past import Past, resolution, write_columns
from streamoom.snls.student import set_component

# The weight that is shared out equally at each step, so that any expert can come back.
SHARE = 0.01
# No expert claims to be more than a thousand times as precise as the mixture has been.
FINEST = 1e-3
# Experts further apart than this many typical errors foresee different events. Their mean would
# be wrong for either, so a few rounds of reweighting move it to the majority.
AGREEMENT = 3.0
MOST_ROUNDS = 6
# Up to about this many values, the smoothers have most of the density whatever their record.
YOUTH = 24.0
# An autoregression has a say once it has this many rows for each coefficient, and a few more.
# Until then it has no part in the point forecast, and next to none in the density.
ROWS_PER_COLUMN, SPARE_ROWS, IMMATURE = 2, 4, 1e-6

Density = tuple[float, float, float]  # the location, scale and degrees of freedom of a Student t


@inline
def prior(expert: Record, n_experts: int) -> float:
    return float((1 - SHARE) * expert.weight + SHARE / n_experts)


@inline
def n_features(factors: Factors, past: Past, ensemble: Ensemble) -> int:
    return int(len(factors.row) - 2 - len(past.seasonal) - ensemble.status[0].lags)


@inline
def _last_value_expert(ensemble: Ensemble) -> int:
    return len(ensemble.experts) - len(MEDIAN_WINDOWS)


@inline
def _predict_with_fits(factors: Factors, past: Past, ensemble: Ensemble) -> None:
    status = ensemble.status[0]
    first_lag = len(factors.row) - 1 - status.lags
    for index in range(len(ensemble.fits)):
        fit = ensemble.fits[index]
        write_columns(past, factors.row, status.lags, fit.with_season)
        sweep(factors, index, fit.decay, 0.0)
        columns = first_lag - (0 if fit.with_season else len(past.seasonal))
        for order in range(status.orders):
            nested, at = factors.nested[index, first_lag + order], index * status.orders + order
            ensemble.components[at].location = nested.location
            ensemble.experts[at].widening = 0.0 if nested.novel else 1 + nested.leverage
            ensemble.experts[at].mature = (
                fit.age >= ROWS_PER_COLUMN * (columns + order) + SPARE_ROWS
            )


@inline
def _predict_with_medians(past: Past, ensemble: Ensemble) -> None:
    ranked, at, count = ensemble.ranked, _last_value_expert(ensemble), 0
    for window in MEDIAN_WINDOWS:
        while count < window:  # an insertion sort with no branch to mispredict
            value = past.recent[count]
            for rank in range(count):
                ranked[rank], value = min(ranked[rank], value), max(ranked[rank], value)
            ranked[count] = value
            count += 1
        ensemble.components[at].location = ranked[window // 2]
        ensemble.experts[at].widening = 1.0 if ensemble.status[0].age else 0.0
        at += 1


@inline
def _shape_densities(past: Past, ensemble: Ensemble) -> tuple[float, float, float]:
    """Return the total weight of the experts with a density, their least scale and least miss."""
    status, experts = ensemble.status[0], ensemble.experts
    floor = max(FINEST * status.typical, resolution(past)) or RESOLUTION
    total, least_scale, least_miss = 0.0, math.inf, math.inf
    for at in range(len(experts)):
        expert, component = experts[at], ensemble.components[at]
        component.weight = 0.0
        if expert.widening and expert.count:
            scale = status.gap_widening * expert.widening * max(expert.rms, floor)
            df = min(expert.scale_forgetting * expert.count, expert.tail)
            set_component(component, component.location, scale, df)
            component.weight = prior(expert, len(experts)) * (1.0 if expert.mature else IMMATURE)
            total += component.weight
            least_scale = min(least_scale, component.scale)
            least_miss = min(least_miss, expert.miss)
    return total, least_scale, max(least_miss, SMALLEST)


@inline
def _add_smoothed(past: Past, ensemble: Ensemble, smoothed: Density) -> float:
    """Set the smoothers' component, and return its weight. On a short series it has the most."""
    at, age = len(ensemble.experts) - N_OTHERS, ensemble.status[0].age
    component, (location, scale, df) = ensemble.components[at], smoothed
    set_component(component, location, max(scale, resolution(past)), df)
    if scale:
        component.weight = (
            prior(ensemble.experts[at], len(ensemble.experts)) + (YOUTH / max(age, 1)) ** 2
        )
    return float(component.weight)


@subroutine
def _average(ensemble: Ensemble, centre: float, pulls: float) -> tuple[float, float]:
    """Normalise the pulls. Return the experts' mean location, and their mean distance from it."""
    experts, change, dissent, per_pull = ensemble.experts, 0.0, 0.0, 1 / pulls
    for at in range(len(experts)):
        experts[at].pull *= per_pull
        change += experts[at].pull * (ensemble.components[at].location - centre)
    mean = min(max(centre + change, -LARGEST), LARGEST)
    for at in range(len(experts)):
        dissent += experts[at].pull * abs(ensemble.components[at].location - mean)
    return mean, dissent


@inline
def _favour_majority(ensemble: Ensemble, mean: float, dissent: float) -> float:
    pulls = 0.0
    for at in range(len(ensemble.experts)):
        ensemble.experts[at].pull /= 1 + ((ensemble.components[at].location - mean) / dissent) ** 2
        pulls += ensemble.experts[at].pull
    return pulls


@subroutine
def predict(factors: Factors, past: Past, ensemble: Ensemble, smoothed: Density) -> float:
    """Set the components for the features in the row, and return the point forecast.

    `smoothed` is the smoothers' density. Their part in the point forecast is not decided here.
    """
    status, experts, components = ensemble.status[0], ensemble.experts, ensemble.components
    smoother = len(experts) - N_OTHERS
    _predict_with_fits(factors, past, ensemble)
    _predict_with_medians(past, ensemble)
    total, least_scale, least_miss = _shape_densities(past, ensemble)
    total += _add_smoothed(past, ensemble, smoothed)
    last, pulls, per_total = _last_value_expert(ensemble), 0.0, 1 / total
    # One wild value is more often a glitch than a new level.
    distrusted = last if status.wild_run == 1 else -1
    for at in range(len(experts)):
        expert, component = experts[at], components[at]
        expert.pull = 0.0
        if component.weight:
            component.weight *= per_total
            if expert.mature and at != distrusted and at != smoother:
                # Precision keeps out an expert that is far off and knows that it may be.
                merit = (least_scale / component.scale) * (least_miss / max(expert.miss, SMALLEST))
                expert.pull = expert.weight * merit * merit
                pulls += expert.pull
    if not total:  # too few values for any expert
        set_component(components[last], past.recent[0], abs(past.recent[0]) or 1.0, 1.0)
        components[last].weight = 1.0
    if pulls < SMALLEST:
        experts[last].pull, pulls = 1.0, 1.0
    # Summing differences from a median rounds well at any offset, even beside a spike.
    forecast, dissent = _average(ensemble, components[last + 1].location, pulls)
    reach = AGREEMENT * status.typical
    for _ in range(MOST_ROUNDS):
        if not dissent > reach > 0:
            break
        forecast, dissent = _average(
            ensemble, forecast, _favour_majority(ensemble, forecast, dissent)
        )
    return forecast
