"""The least-squares update that every SNLS model shares: Givens rotations with a dead band.

The matrix `G = sum x x'` is held as `U' D U`, with `U` unit upper triangular and the target as a
last column. The first `k` columns of that factor are the fit on those columns alone, so one sweep
predicts with every nested model. Only ratios are squared, never values, so any scale works.
"""

import math
import sys
from typing import NamedTuple

import numpy as np

from streamoom._native.arrays import aligned_zeros
from streamoom._native.jit import (
    Floats,
    Record,
    Records,
    inline,
    kernel,
    record,
    subroutine,
)
from streamoom._native.simd import WIDTH64, Lanes, load, splat64, store, total, zero_first
from streamoom._storage.fields import saved

FIRST_FEATURE = 1  # after the intercept
# What the earlier columns leave of a value is rounding if below this share of the column's size.
DEAD_BAND = 1e-11
# The relative spacing of floats, and the share of a value that may be the rounding it came with.
RESOLUTION = sys.float_info.epsilon
ROUNDING = 2 * RESOLUTION
# A column's size follows its recent values, so that one wild value does not disable it.
SIZE_DECAY = 0.9
# The trace of an idle column is cut here, before it decays into slow subnormal numbers.
FADED = 1e-30
# A larger ratio could overflow when squared, and 1 is nothing beside it.
HUGE_RATIO = 1e100
# Smaller values count as zero: their reciprocals could overflow.
SMALLEST = 1e-305
# Larger inputs are refused: their sums could overflow.
LARGEST = 1e300
# Anything computed that passes this has overflowed, or is about to.
OVERFLOW = 1e307

COLUMN = record(
    precision=saved("f8", 0, math.inf),  # one over the root of D, or 0 while D is 0
    size=saved("f8", 0, LARGEST),  # the recent magnitude of the column
    # With an intercept, the last value learnt: rows are taken relative to it.
    origin=saved("f8", -LARGEST, LARGEST),
)
# What a feature's column has held. Times count the rows learnt, from 1.
USAGE = record(
    absent="?",  # from the row in hand
    n_given=saved("i8"),
    first_given=saved("i8"),
    last_given=saved("i8"),
    last_used=saved("i8"),  # when it last held anything but zero
    last_value=saved("f8", -LARGEST, LARGEST),
    varies=saved("?"),  # it has been given more than one value
)
NESTED = record(
    location="f8",  # mu: the prediction from the columns before this one
    leverage="f8",  # c
    novel="?",  # the row leaves the span of the earlier rows, and `leverage` omits that direction
)


class Factors(NamedTuple):
    """Several fits of one width. Column 0 is the intercept (1, or 0 for none), the last is y."""

    upper: Floats  # (fits, width, padded width): U
    columns: Records  # (fits, width) of COLUMN
    usage: Records  # (width,) of USAGE
    nested: Records  # (fits, width) of NESTED: what the last sweep predicted
    row: Floats  # (width,): the input of a sweep
    rest: Floats  # (padded width,): what the columns swept so far leave of the row


def padded_zeros(*shape: int) -> Floats:
    """Zeros whose last axis is padded to whole vectors, none of which straddles a cache line."""
    return aligned_zeros((*shape[:-1], -(-shape[-1] // WIDTH64) * WIDTH64), np.float64)


def new_factors(fits: int, width: int) -> Factors:
    return Factors(
        padded_zeros(fits, width, width),
        np.zeros((fits, width), COLUMN),
        np.zeros(width, USAGE),
        np.zeros((fits, width), NESTED),
        np.zeros(width),
        padded_zeros(width),
    )


@subroutine
def clear(factors: Factors, fit: int) -> None:
    for j in range(len(factors.row)):
        column = factors.columns[fit, j]
        column.precision = column.size = column.origin = 0.0
        for i in range(len(factors.row)):
            factors.upper[fit, j, i] = 0.0


@inline
def _eliminate(rest: Floats, upper: Floats, j: int, own: float) -> None:
    """`rest -= own * upper`, where `upper` is 0 up to index j."""
    start = (j + 1) & -WIDTH64
    while True:  # rows are a few vectors long, so a test before the first would show in the time
        store(rest, start, load(rest, start) - own * load(upper, start))
        start += WIDTH64
        if start >= len(rest):
            return


@inline
def _rotate(rest: Floats, upper: Floats, j: int, own: float, kept: float, gain: float) -> Lanes:
    """`_eliminate`, and update `upper` too. Return zeros if all of it is still finite.

    After index j, `upper` becomes `kept * upper + gain * rest`, both as they were before.
    """
    start, poison = (j + 1) & -WIDTH64, splat64(0.0)
    while True:
        value, old = load(rest, start), load(upper, start)
        store(rest, start, value - own * old)
        new = zero_first(kept * old + gain * value, j + 1 - start)
        store(upper, start, new)
        poison += new - new
        start += WIDTH64
        if start >= len(rest):
            return poison


@inline
def _take_in(
    column: Record, own: float, precision: float, cost: float, root_weight: float
) -> tuple[float, float, float, float]:
    """The Givens rotation that adds `weight * own^2` to D. `cost` is one over that weight.

    Return both for the later columns, then the share of U that is kept and the row's gain.
    """
    ratio = own * precision
    if not (precision and abs(ratio) < HUGE_RATIO):  # a new direction, which uses the row up
        column.precision = 1 / (abs(own) * root_weight)
        return math.inf, 0.0, 0.0, 1 / own
    later_cost = cost + ratio * ratio
    weight = 1 / later_cost
    kept = cost * weight
    cosine = math.sqrt(kept)
    column.precision = precision * cosine
    return later_cost, root_weight * cosine, kept, ratio * weight * precision


@inline
def _pass_over(upper: Floats, column: Record, j: int, own: float, moved: bool, fade: float) -> None:
    """Column j learns nothing from this row. It forgets nothing either, unless it was wild."""
    if moved and fade * column.precision * max(column.size, SMALLEST) < 1:
        column.precision *= fade
    elif not moved and 0 < abs(own) < FADED * column.size:
        for earlier in range(j):
            upper[earlier, j] = 0.0


@inline
def _recentre(upper: Floats, columns: Records, row: Floats, first: bool) -> None:
    """Measure later rows from this one, so that an offset costs no precision."""
    for j in range(1, len(row)):
        upper[0, j] -= row[j] - columns[j].origin  # the intercept's row of U holds the means
        columns[j].origin = row[j]
        if first:
            columns[j].size = 0.0


@subroutine
def sweep(factors: Factors, fit: int, decay: float, weight: float) -> None:
    """Predict `factors.row` with every nested model, then learn it with that weight.

    `decay` is the root of the forgetting factor. With a weight of 0 the fit does not change.
    """
    row, rest, upper, columns = factors.row, factors.rest, factors.upper[fit], factors.columns[fit]
    target, learning, first = len(row) - 1, weight > 0, not columns[0].precision
    location, leverage, novel, sound = columns[target].origin, 0.0, False, True
    cost, root_weight, fade = 1 / weight, math.sqrt(weight), 1 / decay
    poison = splat64(0.0)
    for j in range(len(rest) - WIDTH64, len(rest)):  # the padding
        rest[j] = 0.0
    for j, column in enumerate(columns):
        rest[j] = row[j] - column.origin
    for j in range(target):
        column, own, nested = columns[j], rest[j], factors.nested[fit, j + 1]
        precision, change = fade * column.precision, abs(row[j] - column.origin)
        size = max(change, abs(row[0] * upper[0, j]), (SIZE_DECAY if change else 1.0) * column.size)
        band = max(DEAD_BAND * size, SMALLEST) if abs(own) > ROUNDING * abs(row[j]) else math.inf
        if not abs(location + own * upper[j, target]) < OVERFLOW:
            novel = True
        elif precision:
            location += own * upper[j, target]
            leverage += min(abs(own * precision), HUGE_RATIO) ** 2
        else:
            novel |= abs(own) > band
        nested.location, nested.leverage, nested.novel = location, leverage, novel

        if learning:
            column.size = min(size, LARGEST)
            if abs(own) * root_weight > band:
                cost, root_weight, kept, gain = _take_in(column, own, precision, cost, root_weight)
                sound &= 0 < column.precision < OVERFLOW
                poison += _rotate(rest, upper[j], j, own, kept, gain)
                continue
            _pass_over(upper, column, j, own, change > 0, fade)
        _eliminate(rest, upper[j], j, own)
    if not sound or total(poison) != 0:
        clear(factors, fit)
    elif learning and row[0]:
        _recentre(upper, columns, row, first)


@inline
def sweep_single(factors: Factors, decay: float, weight: float) -> None:
    """`sweep` where there is one fit. A literal index would make numba compile it once more."""
    sweep(factors, len(factors.upper) - 1, decay, weight)


@inline
def in_range(row: Floats) -> bool:
    fine = True
    for j in range(len(row)):
        fine &= abs(row[j]) <= LARGEST
    return fine


@inline
def note_features(factors: Factors, count: int, time: int) -> None:
    """Record which of the `count` features the row just learnt was given."""
    for j in range(FIRST_FEATURE, FIRST_FEATURE + count):
        usage, value = factors.usage[j], factors.row[j]
        if not usage.absent:
            usage.varies |= usage.n_given > 0 and value != usage.last_value
            usage.n_given, usage.last_value = usage.n_given + 1, value
            usage.first_given, usage.last_given = usage.first_given or time, time
        if value:
            usage.last_used = time


@kernel
def add_coefficients(factors: Factors, fit: int, shares: Floats, sums: Floats) -> None:
    """Add to `sums` a blend of the nested fits: `shares[j]` is the weight that uses column j."""
    target, solved = len(factors.row) - 1, factors.rest
    for j in range(target - 1, 0, -1):
        solved[j] = shares[j] * factors.upper[fit, j, target]
        for i in range(j + 1, target):
            solved[j] -= factors.upper[fit, j, i] * solved[i]
        sums[j] += solved[j]


@kernel
def _absorb(factors: Factors, fit: int) -> None:
    sweep(factors, fit, 1.0, 1.0)


def with_columns(factors: Factors, at: int, count: int) -> Factors:
    """A copy with new columns from index `at`, as if they had always been zero."""
    fits, width = factors.columns.shape
    wider = new_factors(fits, width + count)
    _copy(factors, wider, at)
    return wider


def without_column(factors: Factors, at: int) -> Factors:
    """A copy as if that column had never been given.

    Its row of the factor is learnt as one more row of data, and stays in `row` and `nested`.
    """
    fits, width = factors.columns.shape
    narrower = new_factors(fits, width - 1)
    _copy(factors, narrower, at)
    before = narrower.columns.copy()
    narrower.columns["origin"] = 0
    for fit in range(fits):
        precision = factors.columns["precision"][fit, at] or math.inf
        with np.errstate(over="ignore"):
            freed = factors.upper[fit, at, at + 1 : width] / precision
        narrower.row[at:] = freed.clip(-LARGEST, LARGEST)
        _absorb(narrower, fit)
    narrower.columns[["origin", "size"]] = before[["origin", "size"]]
    return narrower


def with_fits(factors: Factors, kept: int, fits: int, at: int, width: int) -> Factors:
    """A copy of the first `kept` fits among new ones, with idle columns added or cut from `at`."""
    copy = new_factors(fits, width)
    source, target = (
        each._replace(upper=each.upper[:kept], columns=each.columns[:kept])
        for each in (factors, copy)
    )
    _copy(source, target, at)
    return copy


def _copy(source: Factors, copy: Factors, at: int) -> None:
    """Copy the columns that both have: those before index `at`, and the last ones."""
    parts = slice(at), slice(at - min(len(source.row), len(copy.row)), None)
    upper, copied = source.upper[..., : len(source.row)], copy.upper[..., : len(copy.row)]
    for part in parts:
        copy.columns[:, part] = source.columns[:, part]
        copy.usage[part] = source.usage[part]
        for rows in parts:
            copied[:, rows, part] = upper[:, rows, part]
