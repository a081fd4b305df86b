"""The least-squares update that every SNLS model shares: Givens rotations with a dead band.

The matrix `G = sum x x'` is held as `U' D U`, with `U` unit upper triangular and the target as a
last column. The first `k` columns of that factor are the fit on those columns alone, so one sweep
predicts with every nested model. Only ratios are squared, never values, so any scale works.
"""

import math
from typing import NamedTuple

import numpy as np

from streamoom.jit import Floats, Integers, Records, inline, kernel, record, subroutine

# What the earlier columns leave of a value is rounding if below this share of the column's size.
DEAD_BAND = 1e-11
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
    pivot="f8",  # the root of D
    size="f8",  # the recent magnitude of the column
    origin="f8",  # with an intercept, the last value learnt: rows are taken relative to it
)
NESTED = record(
    location="f8",  # mu: the prediction from the columns before this one
    leverage="f8",  # c
    novel="?",  # the row leaves the span of the earlier rows, and `leverage` omits that direction
)


class Factors(NamedTuple):
    """Several fits of one width. Column 0 is the intercept (1, or 0 for none), the last is y."""

    upper: Floats  # (fits, width, width): U
    columns: Records  # (fits, width) of COLUMN
    last_used: Integers  # (width,): when each column last held anything but zero
    nested: Records  # (fits, width) of NESTED: what the last sweep predicted
    row: Floats  # (width,): the input of a sweep
    rest: Floats  # (width,): what the columns swept so far leave of the row


def new_factors(fits: int, width: int) -> Factors:
    return Factors(
        np.zeros((fits, width, width)),
        np.zeros((fits, width), COLUMN),
        np.zeros(width, np.int64),
        np.zeros((fits, width), NESTED),
        np.zeros(width),
        np.zeros(width),
    )


@subroutine
def clear(factors: Factors, fit: int) -> None:
    for j in range(len(factors.row)):
        column = factors.columns[fit, j]
        column.pivot = column.size = column.origin = 0.0
        for i in range(len(factors.row)):
            factors.upper[fit, j, i] = 0.0


@subroutine
def _rotate(factors: Factors, fit: int, decay: float, weight: float) -> None:
    row, rest, upper, columns = factors.row, factors.rest, factors.upper, factors.columns
    target, learning, sound = len(row) - 1, weight > 0, True
    location, leverage, novel = columns[fit, target].origin, 0.0, False
    for j in range(target + 1):
        rest[j] = row[j] - columns[fit, j].origin
    for j in range(target):
        column, own = columns[fit, j], rest[j]
        pivot, size = decay * column.pivot, column.size
        change = abs(row[j] - column.origin)
        size = max(change, abs(row[0] * upper[fit, 0, j]), SIZE_DECAY * size if change else size)
        live = abs(own) > max(DEAD_BAND * size, SMALLEST)
        ratio = own / pivot
        moved_to = location + own * upper[fit, j, target]
        if not abs(moved_to) < OVERFLOW:
            novel = True
        elif pivot > 0:
            location, leverage = moved_to, leverage + min(ratio * ratio, HUGE_RATIO**2)
        else:
            novel |= live
        nested = factors.nested[fit, j + 1]
        nested.location, nested.leverage, nested.novel = location, leverage, novel

        # Unsigned indices spare numba's test for negative ones, and the loops vectorise.
        later = range(np.uint64(j + 1), np.uint64(target + 1))
        if learning and live and weight > (DEAD_BAND * size / own) ** 2:
            if abs(ratio) < HUGE_RATIO:
                growth = 1 + weight * ratio * ratio
                column.pivot, kept = pivot * math.sqrt(growth), 1 / growth
                gain = weight * ratio * kept / pivot
            else:
                column.pivot, kept, gain = abs(own) * math.sqrt(weight), 0.0, 1 / own
            weight *= kept
            sound &= column.pivot < OVERFLOW
            for i in later:
                value, old = rest[i], upper[fit, j, i]
                rest[i] = value - own * old
                upper[fit, j, i] = new = kept * old + gain * value
                sound &= abs(new) < OVERFLOW
        else:
            for i in later:
                rest[i] -= own * upper[fit, j, i]
            if learning and change and pivot > size:
                column.pivot = pivot  # a wild value fades, but an idle column keeps what it knows
            elif learning and not change and 0 < abs(own) < FADED * size:
                for earlier in range(j):
                    upper[fit, earlier, j] = 0.0
        if learning:
            column.size = min(size, LARGEST)
    if not sound:
        clear(factors, fit)


@subroutine
def sweep(factors: Factors, fit: int, decay: float, weight: float) -> None:
    """Predict `factors.row` with every nested model, then learn it with that weight.

    `decay` is the root of the forgetting factor. With a weight of 0 the fit does not change.
    """
    first = not factors.columns[fit, 0].pivot
    _rotate(factors, fit, decay, weight)
    # Later rows are measured from this one, so that an offset costs no precision.
    if weight > 0 and factors.row[0] and factors.columns[fit, 0].pivot:
        for j in range(1, len(factors.row)):
            column = factors.columns[fit, j]
            factors.upper[fit, 0, j] -= factors.row[j] - column.origin  # row 0 holds the means
            column.origin = factors.row[j]
            if first:
                column.size = 0.0


@inline
def in_range(row: Floats) -> bool:
    fine = True
    for j in range(len(row)):
        fine &= abs(row[j]) <= LARGEST
    return fine


@inline
def note_use(factors: Factors, time: int) -> None:
    for j in range(len(factors.row)):
        if factors.row[j]:
            factors.last_used[j] = time


@kernel
def add_coefficients(factors: Factors, fit: int, shares: Floats, total: Floats) -> None:
    """Add to `total` a blend of the nested fits: `shares[j]` is the weight that uses column j."""
    target, solved = len(factors.row) - 1, factors.rest
    for j in range(target - 1, 0, -1):
        solved[j] = shares[j] * factors.upper[fit, j, target]
        for i in range(j + 1, target):
            solved[j] -= factors.upper[fit, j, i] * solved[i]
        total[j] += solved[j]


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
        with np.errstate(over="ignore"):
            freed = factors.columns["pivot"][fit, at] * factors.upper[fit, at, at + 1 :]
        narrower.row[at:] = freed.clip(-LARGEST, LARGEST)
        _absorb(narrower, fit)
    narrower.columns[["origin", "size"]] = before[["origin", "size"]]
    return narrower


def _copy(source: Factors, copy: Factors, at: int) -> None:
    """Copy the columns that both have: those before index `at`, and the last ones."""
    parts = slice(at), slice(at - min(len(source.row), len(copy.row)), None)
    for part in parts:
        copy.columns[:, part] = source.columns[:, part]
        copy.last_used[part] = source.last_used[part]
        for rows in parts:
            copy.upper[:, rows, part] = source.upper[:, rows, part]
