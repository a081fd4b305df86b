"""Finds the lengths of a series' seasons in a window of its values.

Two signs count. A *rough* season makes the changes at each phase alike, which an analysis of
variance shows even where the level wanders. A *smooth* one brings the series back to where it was
a cycle ago, though it strayed in between, as in the YIN pitch detector. Both are read from
variograms, and weighed against the cost of naming the length.
"""

import math

import numpy as np
from scipy import fft

from streamoom._native.jit import Floats, kernel
from streamoom.snls.factor import RESOLUTION, SMALLEST
from streamoom.snls.window import LONGEST_WINDOW, SHORTEST_WINDOW

_MOST_SEASONS = 3
# A season can be found once the window has this many cycles.
_LEAST_CYCLES = 1.6
# Beside a season that is given, only one of at least this many of its cycles is sought.
_LEAST_MULTIPLE = 5
_DAYS = (24, 48, 96, 144, 288)  # their lengths at the usual steps
_CALENDAR = (4, 5, 7, 12, 52, 60, 365, 720, 1440, *_DAYS, *(7 * day for day in _DAYS))
# What it costs to name each length, in nats. One that is already in use costs the least.
_COSTS, _LEAST_COST = 6 + 1.5 * np.log(np.arange(LONGEST_WINDOW).clip(1)), 1.5
_COSTS[list(_CALENDAR)] = _CALENDAR_COST = 4.0
_COSTS[[4, 12]] = 1.5
_DOUBT = 20.0  # over the number of values is added, since likelihoods overstate a few
_LEAST_NATS = 0.005  # that a season must save on each value to be worth its time
# A season that changes leaves traces at other lengths, so a further one costs more.
_FURTHER_COST = 2.0
# Once less than this share of the variance is left, only calendar lengths are still sought.
_LITTLE_LEFT = 0.05
# A change counts for at most this many mean changes, so that a glitch cannot hide a season.
_LARGEST_CHANGE, _CLIPPINGS = 8.0, 3
# The series is taken as its changes, as the errors of a smoother with this memory, and as it is.
_MEMORY = 0.7
_LEVELS = 2
# Each further cycle of a smooth season is worth these nats, for each of its logarithmic dip beyond
# what chance gives.
_NATS_PER_CYCLE, _CHANCE_DIP = 3.0, 0.7
# The share of the noise that is kept is this over the root of the length. A cycle never seems to
# differ from the last by less than the next share of the rest.
_NOISE_KEPT, _LEAST_LEFT = 4.0, 0.2
_EXACT = 1e-9  # a smaller share of the variance is rounding


def first_search(season: int | list[int] | None) -> int:
    """After how many values a model with that parameter first looks for seasons; 0 for never."""
    if season is None:
        return SHORTEST_WINDOW
    if isinstance(season, list) or season == 1:
        return 0
    needed = math.ceil(_LEAST_CYCLES * _LEAST_MULTIPLE * season)
    return needed if needed <= LONGEST_WINDOW else 0


@kernel
def _take_changes(values: Floats, changes: Floats) -> bool:
    """Set the changes, clipped, centred and in units of their mean size. False if all are 0."""
    limit = size = math.inf
    for t in range(len(changes)):
        changes[t] = values[t + 1] - values[t]
    for _ in range(_CLIPPINGS):
        mean = 0.0
        for t in range(len(changes)):
            mean += changes[t] / len(changes)
        size = 0.0
        for t in range(len(changes)):
            size += abs(changes[t] - mean) / len(changes)
        limit = _LARGEST_CHANGE * size
        for t in range(len(changes)):
            changes[t] = min(max(changes[t], mean - limit), mean + limit)
    if not size > max(1e3 * RESOLUTION * abs(values[-1]), SMALLEST):
        return False
    for t in range(len(changes)):
        changes[t] = (changes[t] - mean) / size
    return True


@kernel
def _filter(changes: Floats, series: Floats) -> None:
    """Fill the three rows of `series`, each centred."""
    smoothed = level = 0.0
    for t in range(len(changes)):
        smoothed, level = _MEMORY * smoothed + changes[t], level + changes[t]
        series[0, t], series[1, t], series[_LEVELS, t] = changes[t], smoothed, level
    for row in series:
        mean = 0.0
        for t in range(len(row)):
            mean += row[t] / len(row)
        for t in range(len(row)):
            row[t] -= mean


@kernel
def _weigh_rough(
    values: Floats, products: Floats, usual: float, work: Floats, nats: Floats
) -> None:
    """Raise each length's `nats` to its likelihood ratio, if phases have random means.

    `products` are the sums of products at each lag, and `usual` the variance with no season.
    """
    n, total, fourth = len(values), products[0], 0.0
    work[0] = total
    for lag in range(1, n):  # the sum of the squares of the pairs at each lag, halved
        work[lag] = work[lag - 1] - (values[lag - 1] ** 2 + values[n - lag] ** 2) / 2
        fourth += values[lag] ** 4
    # There are fewer values in effect where a few spikes make most of the variance, and where
    # neighbours are correlated (by Bartlett's formula).
    echoes = products[1] ** 2 + products[2] ** 2 + products[3] ** 2
    share = min(3 * total * total / (n * fourth), 1.0) / (1 + 2 * echoes / (total * total))
    for length in range(2, len(nats)):
        squares = alike = 0.0
        for lag in range(length, n, length):
            squares += work[lag]
            alike += products[lag]
        # A correlation within its standard error is worth no logarithms.
        if alike > 0 and 2 * length * squares * squares < (n * alike) ** 2:
            within = total / (n - 1) * max(1 - alike / squares, _EXACT)
            between = (total - within * (n - length)) / (length - 1)
            loss = (n - length) * math.log(within / usual) + (length - 1) * math.log(
                between / usual
            )
            nats[length] = max(nats[length], -share * loss / 2)


@kernel
def _weigh_smooth(levels: Floats, products: Floats, work: Floats, nats: Floats) -> None:
    """Raise each length's `nats` by how much less the series differs at that lag than before."""
    n, squares, drift, strayed = len(levels), products[0], 0.0, 0.0
    for lag in range(1, n):  # the sum of the squared differences at each lag, about their mean
        squares -= (levels[lag - 1] ** 2 + levels[n - lag] ** 2) / 2
        drift += levels[n - lag] - levels[lag - 1]
        work[lag] = max(2 * (squares - products[lag]) - drift * drift / (n - lag), 0.0)
    for length in range(2, min(len(nats), n - 2)):
        strayed += work[length - 1] / (n - length)
        differences = pairs = 0.0
        for lag in range(length, n, length):
            differences += work[lag]
            pairs += n - lag - 1
        # Over a long cycle noise averages out, so most of it is set aside.
        noise = max(1 - _NOISE_KEPT / math.sqrt(length), 0.0) * work[1] / (n - 2)
        between = strayed / (length - 1) - noise
        at_cycle = max(differences / pairs - noise, _LEAST_LEFT * noise, _EXACT * between)
        if between > at_cycle:
            dip = math.log(between / at_cycle) - _CHANCE_DIP
            nats[length] = max(nats[length], _NATS_PER_CYCLE * (n / length - 1) * dip)


@kernel
def _weigh(series: Floats, products: Floats, work: Floats, nats: Floats) -> None:
    least = min(products[0, 0], products[1, 0], products[_LEVELS, 0])
    for row in range(len(series)):
        _weigh_rough(series[row], products[row], least / (series.shape[1] - 1), work, nats)
    _weigh_smooth(series[_LEVELS], products[_LEVELS], work, nats)


@kernel
def _remove_season(changes: Floats, length: int) -> None:
    for phase in range(length):
        mean, count = 0.0, (len(changes) - phase + length - 1) // length
        for t in range(phase, len(changes), length):
            mean += changes[t] / count
        for t in range(phase, len(changes), length):
            changes[t] -= mean


def _evidence(changes: Floats, longest: int) -> Floats:
    """The nats in favour of a season of each length up to the longest."""
    series, nats = np.empty((3, len(changes))), np.full(longest + 1, -np.inf)
    _filter(changes, series)
    size = fft.next_fast_len(2 * len(changes), real=True)
    spectra = np.fft.rfft(series, size)
    _weigh(series, np.fft.irfft(spectra * spectra.conj(), size), np.empty_like(changes), nats)
    return nats


def _simplest(length: int, gains: Floats) -> int:
    """The length, or a factor of it where it looks like two seasons that only meet that seldom."""
    if length not in _CALENDAR:
        for factor in range(2, math.isqrt(length) + 1):
            other, rest = divmod(length, factor)
            if not rest and math.gcd(factor, other) == 1 and min(gains[factor], gains[other]) > 0:
                return other
    return length


def find_seasons(values: Floats, known: tuple[int, ...], given: int | None) -> tuple[int, ...]:
    """The lengths of the seasons, in rising order. Beside a `given` one, only its multiples."""
    longest, changes = int(len(values) / _LEAST_CYCLES), np.empty(len(values) - 1)
    if values.min() > 0:
        values = np.log(values)  # evens out a swing that grows with the level
    if not _take_changes(values, changes):
        return known
    lengths, start = np.arange(longest + 1), changes @ changes
    costs = _COSTS[: longest + 1] + _DOUBT / len(values)
    costs[[length for length in known if length <= longest]] = _LEAST_COST
    costs += _LEAST_NATS * len(values)
    found = [given] if given else []
    if given:
        costs[(lengths % given > 0) | (lengths < _LEAST_MULTIPLE * given)] = np.inf
        _remove_season(changes, given)
    while len(found) < _MOST_SEASONS and changes @ changes > _EXACT * start:
        further = _FURTHER_COST * costs
        if changes @ changes < _LITTLE_LEFT * start:
            further[_COSTS[: longest + 1] > _CALENDAR_COST] = np.inf
        gains = _evidence(changes, longest) - (further if found else costs)
        if not gains[length := int(gains.argmax())] > 0:
            break
        length = _simplest(length, gains)
        day, rest = divmod(length, 7)
        found += [day, length] if not rest and day in _DAYS and gains[day] > 0 else [length]
        costs[length % lengths.clip(1) == 0] = np.inf
        _remove_season(changes, length)
    return tuple(sorted(found[:_MOST_SEASONS]))
