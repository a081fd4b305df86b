"""The smoothers' forecasts: their weights at each horizon, their blend, and its likely error."""

import math

from streamoom._native.jit import Floats, Record, inline, subroutine, wide
from streamoom._native.simd import (
    WIDTH64,
    Lanes,
    absolute,
    largest,
    load,
    minimum,
    splat64,
    store,
    total,
)
from streamoom.snls.bands import (
    HOPELESS,
    MATURE_RELEVANCE,
    N_BANDS,
    YOUNG_RELEVANCE,
    between_bands,
    discount,
)
from streamoom.snls.ensemble import WILD
from streamoom.snls.factor import LARGEST, RESOLUTION, SMALLEST
from streamoom.snls.seasonal import growth, seasonal_change
from streamoom.snls.smoothers import (
    DAMPING,
    LEVEL_GAIN,
    MEMORIES,
    MEMORY,
    N_SMOOTHERS,
    PRIOR,
    SLOPE_SHARE,
    Smoothers,
)

# A trend goes on unchecked for this many lengths of the history, and fades over as many more.
TREND_SPAN = 2
# Before there is a record, errors grow as this power of the horizon, plus so much for each unit
# of the level's gain. A record never makes that power larger than the last constant.
LEAST_GROWTH, GROWTH_PER_GAIN, MOST_GROWTH = 0.2, 0.4, 1.3
# Errors at a horizon overlap, so it takes this many for each of its steps to count as one.
OVERLAP = 1.5
# Errors will be twice the size of a record that holds only this many.
FLATTERY = 3.0
MOST_DF = 5.0
# The mean square of such errors, in units of their mean size, and how many errors that counts as.
USUAL_SQUARE, USUAL_COUNT, HEAVIEST = 1.9, 30.0, 2.0
# Errors are first taken to grow by this share of the level's growth. That belief counts as levels
# whose squared distances from their mean add up to so much, in units of that mean.
PRIOR_ELASTICITY, PRIOR_VARIANCE = 0.7, 2.0
LEAST_STRETCH, MOST_STRETCH = 0.2, 20.0
# After a level shift, a swing that grows with the level loses this share of its prior for a while.
SHIFT_DOUBT = 0.99
# A forecast may pass the range of the history by this share of it, and by twice the range over as
# many steps as the history has, or as the next constant if that is less.
OVERREACH, SWIFTEST = 0.5, 30
_NEGLIGIBLE = 1e-285


@inline
def n_views(smoothers: Smoothers) -> int:
    """How many are in use. Multiplicative seasons mean nothing once a value has been negative."""
    status = smoothers.status[0]
    return int(status.n_additive if status.signed else len(smoothers.views))


@inline
def bounded(value: float, fallback: float) -> float:
    return min(max(value, -LARGEST), LARGEST) if value == value else fallback


@inline
def supported(status: Record, forecast: float, horizon: int) -> float:
    """The nearest value to a forecast that the history can support."""
    ranges = OVERREACH + 2 * horizon / max(min(status.n_values, SWIFTEST), 1)
    slack = ranges * (status.highest - status.lowest)
    held = min(max(forecast, status.lowest - slack), status.highest + slack)
    return bounded(held if forecast == forecast else forecast, status.last)


@inline
def widest_scale(status: Record, horizon: int) -> float:
    """The history's range, and as much again for each length of the history that lies ahead."""
    return float((status.highest - status.lowest) * (1 + horizon / max(status.n_values, 1)))


@subroutine
def weigh(smoothers: Smoothers, band: int) -> None:
    """Set each smoother's weight in a band, from how far its losses are above the least."""
    views, count = smoothers.views, n_views(smoothers)
    rounding = max(RESOLUTION * abs(smoothers.status[0].last), SMALLEST)
    row, maturity = band * N_SMOOTHERS, (smoothers.bands[-1].count / MEMORIES[-1]) ** 2
    for index in range(count):
        for at in range(0, N_SMOOTHERS, WIDTH64):
            store(views[index].weight, row + at, splat64(0.0))
    for other in range(N_BANDS):
        young, mature = YOUNG_RELEVANCE[band, other], MATURE_RELEVANCE[band, other]
        nats = (young + maturity * (mature - young)) * smoothers.bands[other].evidence
        lowest, scored = splat64(math.inf), other * N_SMOOTHERS
        for index in range(count):
            for at in range(0, N_SMOOTHERS, WIDTH64):
                lowest = minimum(load(views[index].loss, scored + at), lowest)
        least = -largest(0.0 - lowest)
        per_least = 1 / (least + rounding)
        for index in range(count):
            view = views[index]
            for at in range(0, N_SMOOTHERS, WIDTH64):
                excess = minimum((load(view.loss, scored + at) - least) * per_least, HOPELESS)
                store(view.weight, row + at, load(view.weight, row + at) + nats * excess)
    sums = splat64(0.0)
    for index in range(count):
        view = views[index]
        prior = view.prior * (1 - view.multiplicative * SHIFT_DOUBT * smoothers.status[0].unsettled)
        for at in range(0, N_SMOOTHERS, WIDTH64):
            weight = prior * load(PRIOR, at) * discount(load(view.weight, row + at))
            store(view.weight, row + at, weight)
            sums += weight
    per_sum = 1 / total(sums)
    for index in range(count):
        for at in range(row, row + N_SMOOTHERS, WIDTH64):
            store(views[index].weight, at, load(views[index].weight, at) * per_sum)


@inline
def _followed(view: Record) -> float:
    """How much of a jump at the last value is expected to last. None of a wild one is."""
    if abs(view.jump) * view.factor > WILD * view.typical:
        return 0.0
    return float(view.jump * (view.n_lasted + view.gain) / (view.n_jumps + 1))


@subroutine
def predict_smoothed(smoothers: Smoothers) -> float:
    """The blend's forecast of the next value. Learning and skipping need it to have been made."""
    weigh(smoothers, wide(0))
    status, change = smoothers.status[0], 0.0
    status.typical = 0.0
    for index in range(n_views(smoothers)):
        view = smoothers.views[index]
        # Differences from one level round well at any offset.
        base, sums = view.level[0], splat64(0.0)
        expected = typical = gain = sums
        for at in range(0, N_SMOOTHERS, WIDTH64):
            weight, rise = load(view.weight, at), load(SLOPE_SHARE, at) * load(view.slope, at)
            sums += weight
            expected += weight * (load(view.level, at) - base + rise)
            typical += weight * load(view.loss, at)
            gain += weight * load(LEVEL_GAIN, at)
        share = total(sums)
        view.expected = base + total(expected) / share
        view.typical, view.gain = total(typical) / share, total(gain) / share
        status.typical += total(typical)
        own = (view.expected + _followed(view) + view.offset) * view.factor
        change += share * (own - status.last)
    status.forecast = supported(status, status.last + change, status.gap + 1)
    return float(status.forecast)


@subroutine
def trace_smoothed(smoothers: Smoothers, path: Floats, dissent: Floats) -> None:
    """Fill `path` with the blend's forecasts, and `dissent` with the smoothers' mean distance
    from them. `dissent` may be empty. `predict_smoothed` must have run."""
    status, views, count = smoothers.status[0], smoothers.views, n_views(smoothers)
    for band in range(1, N_BANDS):
        weigh(smoothers, band)
    # The rows of `work`: each smoother's value, its next rise, its forecast and its weight.
    rises, forecasts, weights = N_SMOOTHERS, 2 * N_SMOOTHERS, 3 * N_SMOOTHERS
    for index in range(count):
        view = views[index]
        view.seasonal = 0.0
        for at in range(0, N_SMOOTHERS, WIDTH64):
            store(view.work, at, load(view.level, at) + (_followed(view) + view.offset))
            store(view.work, rises + at, load(SLOPE_SHARE, at) * load(view.slope, at))
    for step in range(len(path)):
        band, onward = between_bands(status.gap + step + 1)
        fade, change = trend_fade(status, step), splat64(0.0)
        for index in range(count):
            view = views[index]
            if step and view.longest:
                view.seasonal += seasonal_change(smoothers, view, status.steps + step)
            factor, added = view.factor, view.seasonal - status.last
            if view.multiplicative:
                factor, added = factor * growth(view.seasonal), -status.last
            for at in range(0, N_SMOOTHERS, WIDTH64):
                rise, near = load(view.work, rises + at), load(view.weight, band * N_SMOOTHERS + at)
                value = load(view.work, at) + rise
                weight = near + onward * (load(view.weight, (band + 1) * N_SMOOTHERS + at) - near)
                store(view.work, at, value)
                store(view.work, rises + at, flushed(rise * load(DAMPING, at) * fade))
                store(view.work, forecasts + at, value * factor + added)
                store(view.work, weights + at, weight)
                change += weight * (value * factor + added)
        mean = total(change)
        path[step] = supported(status, status.last + mean, status.gap + step + 1)
        if len(dissent):
            distances = splat64(0.0)
            for index in range(count):
                for at in range(0, N_SMOOTHERS, WIDTH64):
                    distance = load(views[index].work, forecasts + at) - mean
                    distances += load(views[index].work, weights + at) * absolute(distance)
            dissent[step] = bounded(total(distances), LARGEST)


@inline
def trend_fade(status: Record, step: int) -> float:
    """What multiplies a trend at that step of a forecast."""
    span = TREND_SPAN * max(status.n_values, 1)
    return 1.0 if status.gap + step < span else 1 - 1 / span


@subroutine
def estimate_errors(smoothers: Smoothers) -> None:
    """Set each band's `error` and `growth`. The weights of every band must have been set.

    A thin record says little, so each band's growth leans on that of the band before.
    """
    gain, horizon, error, count = 0.0, 0.0, 0.0, n_views(smoothers)
    for index in range(count):
        for at in range(0, N_SMOOTHERS, WIDTH64):
            gain += total(load(smoothers.views[index].weight, at) * load(LEVEL_GAIN, at))
    power = LEAST_GROWTH + GROWTH_PER_GAIN * gain
    for index in range(N_BANDS):
        band, loss = smoothers.bands[index], 0.0
        for each in range(count):
            view = smoothers.views[each]
            for at in range(index * N_SMOOTHERS, (index + 1) * N_SMOOTHERS, WIDTH64):
                loss += total(load(view.weight, at) * load(view.loss, at))
        if band.count and band.horizon > horizon:
            loss /= stretch_at(smoothers.status[0], band.level)
            if horizon and error:
                seen = math.log(loss / error) / math.log(band.horizon / horizon)
                trust = band.count / (band.count + OVERLAP * band.horizon)
                power += trust * (min(max(seen, 0.0), MOST_GROWTH) - power)
                loss = error * (band.horizon / horizon) ** power
            horizon, error = band.horizon, min(loss, LARGEST)
        band.error, band.growth = error, power


@inline
def error_at(smoothers: Smoothers, horizon: int) -> float:
    """The blend's mean absolute error that far ahead, by `estimate_errors`; NaN with no record."""
    error = math.nan
    for band in smoothers.bands:
        if band.count and band.horizon:
            # A trend's error grows in line with the horizon, and nothing's grows faster for long.
            power = band.growth if horizon <= band.horizon else min(band.growth, 1.0)
            error = band.error * (horizon / band.horizon) ** power
            if horizon <= band.horizon:
                break
    return error


@inline
def stretch_at(status: Record, level: float) -> float:
    """How much larger than usual the errors are at that level of the series."""
    if status.signed or not status.mean_level > 0:
        return 1.0
    prior = PRIOR_VARIANCE / max(min(status.n_values, MEMORY), 1)
    elasticity = (status.covariance + prior * PRIOR_ELASTICITY) / (status.level_variance + prior)
    rise = min(level / status.mean_level, LARGEST) - 1
    return float(min(max(1 + min(max(elasticity, 0.0), 1.0) * rise, LEAST_STRETCH), MOST_STRETCH))


@inline
def student_scale(smoothers: Smoothers, error: float) -> tuple[float, float]:
    """The scale and the degrees of freedom of a Student t for errors whose record has that mean.

    A short record flatters the smoothers that it favours, and has seen few large errors. The
    scale also follows how heavy the tails of the errors have been.
    """
    count = 0.0
    for band in smoothers.bands:
        count = max(count, band.count)
    seen, count = smoothers.status[0].mean_square, min(max(count, 1.0), MEMORY)
    tails = math.sqrt((count * seen / USUAL_SQUARE + USUAL_COUNT) / (count + USUAL_COUNT))
    return error * (1 + FLATTERY / count) * min(tails, HEAVIEST), min(count + 2, MOST_DF)


@inline
def flushed(lanes: Lanes) -> Lanes:
    """The lanes, with 0 for any that has faded so far that arithmetic on it would be slow."""
    return lanes + _NEGLIGIBLE - _NEGLIGIBLE
