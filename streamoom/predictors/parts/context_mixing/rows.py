"""What the context mixer keeps for one digit in one context: counts, the latest values, logits."""

import math

import numpy as np

from streamoom._native.jit import Record, inline, record, wide
from streamoom._native.simd import (
    WIDTH,
    Lanes,
    add_saturating,
    floor,
    fma,
    load,
    splat,
    store,
    total,
)
from streamoom._storage.fields import SIGNED, saved
from streamoom.context.table import KEY, USED

f32 = np.float32

ROW = record(  # one cache line
    logits=saved(np.int16, *SIGNED, (WIDTH,)),
    counts=saved(np.uint8, shape=(WIDTH,)),
    key=KEY,
    used=USED,
    errors=saved(np.uint16),  # the sum of the squared errors that the logits have learnt from
    tally=saved(np.uint16),
    distinct=saved(np.uint8),
    latest=saved(np.uint8),  # the last value, and above it the one before
)
LOGIT_UNIT, _ERROR_UNIT = 4096, 64  # both are stored in fixed point
_MAX_LOGIT, _MAX_ERRORS = 2**15 - 2, 480 * _ERROR_UNIT
_MAX_COUNT = 255  # then all of a row's counts are halved, so old evidence fades
_SLOWING = f32(0.14)  # a step is divided by a power 5/8 of 1 plus this times the errors
_BITS_OF_ONE = 0x3F7A0000  # just under 1.0 as a float32, which centres the error
_BEFORE_LATEST = f32(0.5)  # how much the value before the latest counts
_UNIT = np.eye(WIDTH, dtype=f32).ravel()  # quicker to load than to work out


@inline
def recency(row: Record) -> Lanes:
    """1 for the latest value, and less for the one before."""
    latest, before = load(_UNIT, WIDTH * (row.latest & 15)), load(_UNIT, row.latest & 0xF0)
    return fma(before, _BEFORE_LATEST, latest)


@inline
def recency_slope(row: Record, errors: Record) -> np.float32:
    """The product of `recency` and the errors."""
    return f32(errors[row.latest & 15] + _BEFORE_LATEST * errors[row.latest >> 4])


@inline
def squared(error: Lanes) -> int:
    return wide(total(error * error) * f32(_ERROR_UNIT) + f32(0.5))


@inline
def adapt(row: Record, error: Lanes, size: int, step: np.float32, dither: np.float32) -> None:
    """Move the logits along an error whose `squared` is `size`."""
    row.errors = errors = min(row.errors + size, _MAX_ERRORS)
    slowing = f32(1) + f32(errors) * (_SLOWING / f32(_ERROR_UNIT))
    # A float's bits act as its logarithm, to a few percent, which suits a step size.
    logarithm = f32(slowing).view(np.int32) - _BITS_OF_ONE
    power = np.int32(_BITS_OF_ONE - (logarithm * 5 >> 3)).view(f32)
    add_saturating(row.logits, 0, fma(error, power * (step * f32(LOGIT_UNIT)), dither))


@inline
def count(row: Record, value: int, if_known: int) -> None:
    """Add 1 for a value that is new to the row, and `if_known` for another."""
    if row.counts[value] == _MAX_COUNT:
        halved = floor(fma(load(row.counts, 0), 0.5, 0.5))
        store(row.counts, 0, halved)
        row.tally = total(halved)
    is_new = wide(row.counts[value] == 0)
    row.distinct += is_new
    row.counts[value] += is_new | if_known
    row.tally += is_new | if_known
    row.latest = row.latest << 4 | value


@inline
def begin(row: Record, value: int, error: Lanes, step: np.float32) -> None:
    """Fill a new row from its first value."""
    store(row.logits, 0, error * (step * f32(LOGIT_UNIT)))
    store(row.counts, 0, load(_UNIT, WIDTH * value))
    row.errors, row.tally, row.distinct = squared(error), 1, 1
    row.latest = value << 4 | value


@inline
def clear(row: Record) -> None:
    store(row.logits, 0, splat(0))
    store(row.counts, 0, splat(0))
    row.errors = row.tally = row.distinct = row.latest = 0


@inline
def set_count(row: Record, value: int, count: int) -> None:
    """Give a value that count, and forget all else about it. Logits hold what a byte cannot."""
    row.distinct += (count > 0) - (row.counts[value] > 0)
    row.tally += min(count, _MAX_COUNT) - row.counts[value]
    row.counts[value] = min(count, _MAX_COUNT)
    row.logits[value] = min(math.log2(max(count / _MAX_COUNT, 1)) * LOGIT_UNIT, _MAX_LOGIT)
