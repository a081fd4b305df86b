"""What the smoothers do with a new value: set a jump aside, score old forecasts, and move on."""

import math

from streamoom._native.jit import Floats, Record, bulk_kernel, inline, subroutine
from streamoom._native.simd import WIDTH64, absolute, load, maximum, minimum, splat64, store, total
from streamoom.snls.bands import BAND_OF, FARTHEST, N_BANDS, evidence
from streamoom.snls.factor import LARGEST, OVERFLOW
from streamoom.snls.seasonal import growth, learn_seasons, note_jump, seasonal_change
from streamoom.snls.smoothers import (
    DAMPING,
    LEVEL_GAIN,
    MEMORIES,
    MEMORY,
    N_ORIGINS,
    N_SMOOTHERS,
    NEAR_ORIGINS,
    ORIGIN_SPACING,
    SLOPE_GAIN,
    SLOPE_MULTIPLE,
    SLOPE_SHARE,
    Smoothers,
)
from streamoom.snls.weighing import flushed, n_views, predict_smoothed, stretch_at, trend_fade

# An error of this many typical ones is a jump. The limit is twice as high when the typical error
# is a mean of only ten, and there is none before it is a mean of three.
JUMP, DOUBTFUL_COUNT, LEAST_COUNT = 6.0, 10.0, 3.0
# After so many jumps in a row the noise has risen, and the records must follow quickly.
JUMP_RUN = 4
# If changes stay this many times below the typical error, for that many steps and a season, what
# came before was another regime.
CALM, CALM_RUN = 100.0, 15
# What the records still count for when a season comes into use.
KEPT_COUNT = 0.5
# A level shift is rare if none came in so many steps before it. The records then count for less,
# and the model is unsettled for some steps and four seasons.
RARE, SHIFTED_COUNT, SETTLING = 200, 25.0, 100
# The most that a level or an error counts for in their regression, in units of their means.
FURTHEST = 10.0
_LARGEST_FACTOR = 1e3
_UNSOUND = 1e3 * LARGEST


@inline
def _set_count(band: Record, count: float) -> None:
    if count != band.count:
        band.count, band.evidence = count, evidence(count)


@subroutine
def _limit_counts(smoothers: Smoothers, most: float) -> None:
    for band in smoothers.bands:
        _set_count(band, min(band.count, most))


@inline
def _fill(values: Floats, value: float) -> None:
    for at in range(0, values.size, WIDTH64):
        store(values, at, splat64(value))


@inline
def _move(values: Floats, factor: float, shift: float) -> None:
    for at in range(0, values.size, WIDTH64):
        store(values, at, minimum(maximum(load(values, at) * factor + shift, -OVERFLOW), OVERFLOW))


@inline
def _forget_origins(status: Record) -> None:
    for slot in range(N_ORIGINS):
        status.origins[slot] = 0


@subroutine
def _start(smoothers: Smoothers, y: float) -> None:
    """Begin afresh, from a first value."""
    status = smoothers.status[0]
    for view in smoothers.views:
        _fill(view.level, y)
        _fill(view.slope, 0.0)
        _fill(view.loss, 0.0)
        _fill(view.old_level, 0.0)
        _fill(view.old_slope, 0.0)
        view.factor, view.carried, view.age = 1.0, y, 1
        view.offset = view.jump = view.charged = 0.0
        view.n_jumps = view.n_lasted = 0
    for season in smoothers.seasons:
        season.total = 0.0
        for phase in range(season.start, season.start + min(season.length, status.steps + 1)):
            smoothers.changes[phase] = smoothers.jumped[phase] = 0
    for band in smoothers.bands:
        band.count = band.evidence = band.horizon = 0.0
    _forget_origins(status)
    status.steps = status.n_values = status.jump_run = status.calm_run = status.last_shift = 0
    status.unsettled, status.renewed, status.lowest, status.highest = 0.0, True, y, y
    status.mean_level = status.mean_error = status.level_variance = status.covariance = 0.0


@inline
def _jump_limit(smoothers: Smoothers, view: Record) -> float:
    count = smoothers.bands[0].count
    if count < LEAST_COUNT:
        return math.inf
    widening = (1 + DOUBTFUL_COUNT / count) * math.sqrt(smoothers.status[0].gap + 1)
    return float(JUMP * widening * view.typical / view.factor)


@inline
def _shift(view: Record) -> None:
    """Take the view's jump as a new level. Forecasts made before it stay wrong by its charge."""
    view.offset += view.jump
    _move(view.old_level, 1.0, -view.charged)
    view.jump = view.charged = 0.0


@inline
def _read(smoothers: Smoothers, view: Record, y: float) -> bool:
    """Set the view's `value`, or its new `jump`. Say whether a jump before it has lasted."""
    error, undone, before = y / view.factor - view.offset - view.expected, 0.0, view.n_lasted
    if view.jump:
        view.n_jumps += 1
        if abs(error - view.jump) < abs(error):
            view.n_lasted += 1
            view.carried += view.jump * view.factor
            _shift(view)
        else:
            undone = -view.jump
    view.value = y / view.factor - view.offset
    error = view.value - view.expected
    view.is_jump = abs(error) > _jump_limit(smoothers, view)
    view.jump = view.charged = 0.0
    if view.is_jump:
        view.value, view.jump = view.expected, error
    view.recurring = note_jump(smoothers, view, view.jump or undone)
    return bool(view.n_lasted > before)


@inline
def _horizon(status: Record, slot: int) -> int:
    """How far ahead the value in hand is from an origin, or 0 if that is not to be scored."""
    origin = status.origins[slot]
    horizon, nearest = status.steps + 1 - origin, 1 if slot < NEAR_ORIGINS else NEAR_ORIGINS + 1
    return int(horizon if origin and nearest <= horizon <= FARTHEST else 0)


@inline
def _count_origins(smoothers: Smoothers) -> None:
    status, bands = smoothers.status[0], smoothers.bands
    for band in bands:
        band.n_scored, band.rate = 0, 0.0
    for slot in range(N_ORIGINS):
        horizon = _horizon(status, slot)
        if horizon:
            band = bands[BAND_OF[horizon]]
            band.n_scored += 1
            band.rate += horizon
    for index in range(N_BANDS):
        band = bands[index]
        if band.n_scored:
            _set_count(band, min(band.count + 1, MEMORIES[index]))
            mean, band.rate = band.rate / band.n_scored, 1 / band.count
            band.level += band.rate * (max(status.forecast, 0.0) - band.level)
            band.horizon = min(band.horizon + band.rate * (mean - band.horizon), FARTHEST)


@inline
def _score(smoothers: Smoothers, view: Record) -> None:
    status, value = smoothers.status[0], view.value + view.charged
    _fill(view.work, 0.0)
    for slot in range(N_ORIGINS):
        horizon = _horizon(status, slot)
        if horizon:
            old, row = slot * N_SMOOTHERS, BAND_OF[horizon] * N_SMOOTHERS
            for at in range(0, N_SMOOTHERS, WIDTH64):
                rise = load(view.old_slope, old + at) * load(
                    SLOPE_MULTIPLE, horizon * N_SMOOTHERS + at
                )
                error = absolute(value - load(view.old_level, old + at) - rise)
                store(view.work, row + at, load(view.work, row + at) + error)
    for index in range(N_BANDS):
        band = smoothers.bands[index]
        if band.n_scored:
            kept, gain = 1 - band.rate, band.rate * view.factor / band.n_scored
            for at in range(index * N_SMOOTHERS, (index + 1) * N_SMOOTHERS, WIDTH64):
                loss = kept * load(view.loss, at) + gain * load(view.work, at)
                store(view.loss, at, flushed(minimum(loss, LARGEST)))


@inline
def _smooth(status: Record, view: Record) -> None:
    """Holt's equations. Gains start high, so that levels and slopes begin as running means."""
    view.age += 1
    steps, per_value = status.gap + 1, 1 / status.n_values
    mean_gain, line_gain = 1 / view.age, 3 / (view.age + 1)  # a line needs more than a mean does
    for at in range(0, N_SMOOTHERS, WIDTH64):
        level, slope, share = load(view.level, at), load(view.slope, at), load(SLOPE_SHARE, at)
        least = mean_gain + minimum(3 * share, 1.0) * (line_gain - mean_gain)
        gain = minimum(maximum(steps * load(LEVEL_GAIN, at), least), 1.0)
        correction = gain * (view.value - level - share * slope)
        store(view.level, at, level + share * slope + correction)
        surplus = correction * (1 / steps) + (share - 1) * slope
        slope += maximum(load(SLOPE_GAIN, at), per_value) * surplus
        store(view.slope, at, flushed(slope))


@inline
def _describe_error(status: Record, error: float) -> None:
    rate, level = 1 / min(status.n_values, MEMORY), max(status.forecast, 0.0)
    usual = status.typical * stretch_at(status, level)
    square = min(error / usual, FURTHEST) ** 2 if usual and status.n_values > LEAST_COUNT else 1.0
    status.mean_square += rate * (square - status.mean_square)
    status.mean_level += rate * (level - status.mean_level)
    status.mean_error += rate * (min(error, LARGEST) - status.mean_error)
    if min(status.mean_level, status.mean_error) > 0:
        rise = min(level / status.mean_level, FURTHEST) - 1
        excess = min(error / status.mean_error, FURTHEST) - 1
        status.level_variance += rate * (rise * rise - status.level_variance)
        status.covariance += rate * (rise * excess - status.covariance)


@subroutine
def _begin_season(smoothers: Smoothers, view: Record) -> None:
    """The view has seen a whole cycle. It starts from here, with the best view's record."""
    best, season = smoothers.views[0], smoothers.seasons[view.stop_season - 1]
    for index in range(n_views(smoothers)):
        if smoothers.views[index].typical < best.typical:
            best = smoothers.views[index]
    for at in range(0, view.loss.size, WIDTH64):
        store(view.loss, at, load(best.loss, at))
    value, slope = view.carried / view.factor - view.offset, season.total / season.length
    _fill(view.level, value)
    _fill(view.slope, slope * (value + view.offset) if view.multiplicative else slope)
    view.age = 1
    _forget_origins(smoothers.status[0])
    _limit_counts(smoothers, KEPT_COUNT)
    smoothers.status[0].renewed = True


@subroutine
def _rescale(view: Record) -> None:
    """Bring the factor back to 1, before it can drift out of range."""
    _move(view.level, view.factor, 0.0)
    _move(view.slope, view.factor, 0.0)
    _move(view.old_level, view.factor, 0.0)
    _move(view.old_slope, view.factor, 0.0)
    view.offset *= view.factor
    view.jump *= view.factor
    view.charged *= view.factor
    view.factor = 1.0


@subroutine
def _advance(smoothers: Smoothers) -> bool:
    """Move each view on to the next step's phase. Say whether all its numbers are in range."""
    status, sizes = smoothers.status[0], splat64(0.0)
    status.steps += 1
    for index in range(n_views(smoothers)):
        view = smoothers.views[index]
        if view.longest:
            if status.steps == view.longest + 1:
                _begin_season(smoothers, view)
            change = seasonal_change(smoothers, view, status.steps)
            if view.multiplicative:
                view.factor *= growth(change)
                view.carried *= growth(change)
                if not 1 / _LARGEST_FACTOR < view.factor < _LARGEST_FACTOR:
                    _rescale(view)
            else:
                view.offset += change
                view.carried += change
        sizes += abs(view.offset) + abs(view.carried) + abs(view.jump) + abs(view.charged)
        for at in range(0, N_SMOOTHERS, WIDTH64):
            sizes += absolute(load(view.level, at)) + absolute(load(view.slope, at))
    return bool(total(sizes) < _UNSOUND * n_views(smoothers))


@inline
def _keep_origin(smoothers: Smoothers, slot: int) -> None:
    smoothers.status[0].origins[slot] = smoothers.status[0].steps
    for index in range(n_views(smoothers)):
        view = smoothers.views[index]
        for at in range(0, N_SMOOTHERS, WIDTH64):
            store(view.old_level, slot * N_SMOOTHERS + at, load(view.level, at))
            store(view.old_slope, slot * N_SMOOTHERS + at, load(view.slope, at))


@inline
def _has_calmed(smoothers: Smoothers, y: float) -> bool:
    status, typical = smoothers.status[0], math.inf
    for index in range(n_views(smoothers)):
        typical = min(typical, smoothers.views[index].typical)
    if y != status.last:  # a flat stretch says nothing of the errors after it
        status.calm_run = status.calm_run + 1 if CALM * abs(y - status.last) < typical else 0
    before = status.n_values - status.calm_run
    return bool(status.calm_run >= min(before + LEAST_COUNT, CALM_RUN + status.longest))


@inline
def _note_shift(smoothers: Smoothers, shifted: bool) -> None:
    """A rare shift unsettles the model. Where shifts are common, the records already tell."""
    status = smoothers.status[0]
    status.unsettled = max(status.unsettled - 1 / (SETTLING + 4 * status.longest), 0.0)
    if shifted:
        if not 0 < status.last_shift > status.steps - RARE:
            status.unsettled = 1.0
            _forget_origins(status)
            _limit_counts(smoothers, SHIFTED_COUNT)
        status.last_shift = status.steps


@inline
def _update(smoothers: Smoothers, y: float) -> None:
    status, common, error = smoothers.status[0], math.inf, abs(y - smoothers.status[0].forecast)
    shifted = True
    for index in range(n_views(smoothers)):
        view = smoothers.views[index]
        shifted &= _read(smoothers, view, y)
        common = min(common, abs(view.jump) * view.factor)
    status.jump_run = status.jump_run + 1 if common else 0
    for index in range(n_views(smoothers)):
        view = smoothers.views[index]
        if view.is_jump:
            # What no view foresaw is forgiven, down to the limit. A flat series has no limit yet.
            size, limit = abs(view.jump), _jump_limit(smoothers, view)
            charged = min(size - common / view.factor + limit, size) if limit else size
            view.charged = math.copysign(charged, view.jump)
            error = min(error, charged * view.factor)
    if status.jump_run >= JUMP_RUN:
        _limit_counts(smoothers, LEAST_COUNT)
    _note_shift(smoothers, shifted)
    _count_origins(smoothers)
    _describe_error(status, error)
    for index in range(n_views(smoothers)):
        view = smoothers.views[index]
        _score(smoothers, view)
        _smooth(status, view)
        learn_seasons(smoothers, view, y)
        if view.is_jump and view.recurring >= 0:
            _shift(view)
            view.carried = y
        elif not view.is_jump and (y > 0 or not view.multiplicative):
            view.carried = y


@subroutine
def learn_smoothed(smoothers: Smoothers, y: float) -> None:
    """Learn the value for which `predict_smoothed` has just been called."""
    status = smoothers.status[0]
    status.signed |= y < 0
    going_on = status.n_values > 0 and not _has_calmed(smoothers, y)
    if going_on:
        _update(smoothers, y)
    if not (going_on and _advance(smoothers)):
        _start(smoothers, y)
        _advance(smoothers)
    status.n_values, status.last, status.gap = status.n_values + 1, y, 0
    status.lowest, status.highest = min(status.lowest, y), max(status.highest, y)
    if status.n_values == 1:  # all smoothers still agree
        return
    _keep_origin(smoothers, status.n_values % NEAR_ORIGINS)
    n_far = N_ORIGINS - NEAR_ORIGINS
    if status.steps >= status.origins[NEAR_ORIGINS + status.n_far % n_far] + ORIGIN_SPACING:
        status.n_far += 1
        _keep_origin(smoothers, NEAR_ORIGINS + status.n_far % n_far)


@subroutine
def skip_smoothed(smoothers: Smoothers) -> None:
    """Step over a missing reading: each smoother's forecast becomes its level."""
    status = smoothers.status[0]
    if not status.n_values:
        return
    fade = trend_fade(status, 0)
    for index in range(n_views(smoothers)):
        view = smoothers.views[index]
        for at in range(0, N_SMOOTHERS, WIDTH64):
            slope = load(view.slope, at)
            store(view.level, at, load(view.level, at) + load(SLOPE_SHARE, at) * slope)
            store(view.slope, at, flushed(slope * load(DAMPING, at) * fade))
    status.gap += 1
    if not _advance(smoothers):
        _start(smoothers, status.last)


@bulk_kernel
def replay(smoothers: Smoothers, values: Floats) -> None:
    """Learn the values, and step over those that are NaN."""
    for t in range(len(values)):
        predict_smoothed(smoothers)
        if math.isnan(values[t]):
            skip_smoothed(smoothers)
        else:
            learn_smoothed(smoothers, values[t])
