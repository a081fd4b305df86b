"""For each code, the codes that have most often come near it: item-to-item co-occurrence counts.

A code has one row of fixed size, and when that is full a newcomer replaces the weakest entry.
Later events count for more, in proportion to the clock (forward decay; Cormode, Shkapenyuk,
Srivastava and Xu, 2009), so old ones fade and nothing need be visited to make them.
"""

import numpy as np

from streamoom._native.jit import Flags, Record, bulk_kernel, inline, record, subroutine, wide
from streamoom._storage.fields import saved
from streamoom.context.ranking import NONE
from streamoom.context.table import KEY, MISSING, USED, Table, enter, find, mix, tick, vacate

ROW_LENGTH = 64  # a power of two
_UNIT_GROWTH = 1e-3  # for each symbol on the clock
_MOST_UNITS = 2**12  # in one entry; then its row is halved, so that a float32 can still grow

ROW = record(
    key=KEY,
    total=saved(np.float64),  # of `near`
    owner=saved(np.int32, 0, "last_code"),
    length=saved(np.uint16, 0, ROW_LENGTH),
    used=USED,
    codes=saved(np.int32, NONE, "last_code", (ROW_LENGTH,)),
    near=saved(np.float32, shape=(ROW_LENGTH,)),  # how often it came close by, on either side
    after=saved(np.float32, shape=(ROW_LENGTH,)),  # and directly afterwards
)


@inline
def unit(clock: int) -> float:
    """What one event counts for now."""
    return 1 + _UNIT_GROWTH * clock


@inline
def row_of(table: Table, code: int) -> int:
    return find(table, mix(0, code))


@inline
def place_of(row: Record, code: int) -> int:
    """Where a code is in a row, or NONE. With no early exit, it compiles to vector instructions."""
    place, wanted = np.int32(0), np.int32(code)
    for k in range(ROW_LENGTH):
        place = np.int32(place | (np.int32(k + 1) if row.codes[k] == wanted else np.int32(0)))
    return (wide(place) - 1) if place <= ROW_LENGTH else NONE  # only a damaged row has a code twice


@inline
def _weakest(row: Record) -> int:
    # Positive floats order as their bits do, and the lowest bits can carry the place.
    least = np.int32(2**31 - 1)
    for k in range(ROW_LENGTH):
        bits = np.float32(row.near[k]).view(np.int32)
        least = min(least, np.int32(bits & -ROW_LENGTH | k))
    return wide(least) & (ROW_LENGTH - 1)


@subroutine
def add(table: Table, owner: int, code: int, near: float, after: float, clock: int) -> None:
    """Count a code in another's row, with so many units of each kind."""
    index, now = row_of(table, owner), tick(table, clock)
    if index == MISSING:
        index = vacate(table, now)
        enter(table, index, mix(0, owner), now)
        table.rows[index].owner = owner
        _empty(table.rows[index])
    row = table.rows[index]
    row.used, place = now, place_of(row, code)
    if place == NONE:
        place = row.length if row.length < ROW_LENGTH else _weakest(row)
        row.length = min(row.length + 1, ROW_LENGTH)
        row.total -= row.near[place]
        row.codes[place], row.near[place], row.after[place] = code, 0, 0
    before = np.float64(row.near[place])
    row.near[place] += near * unit(clock)
    row.after[place] += after * unit(clock)
    row.total += row.near[place] - before
    if row.near[place] > _MOST_UNITS * unit(clock):
        row.total = 0.0
        for k in range(row.length):
            # Not down to denormal numbers, which are slow.
            row.near[k] = max(row.near[k] / 2, 1e-3)
            row.after[k] = row.after[k] / 2 if row.after[k] > 1e-3 else 0.0
            row.total += row.near[k]


@inline
def _empty(row: Record) -> None:
    row.total, row.length = 0.0, 0
    for k in range(ROW_LENGTH):
        row.codes[k], row.near[k], row.after[k] = NONE, 0, 0


@bulk_kernel
def forget_codes(table: Table, forgotten: Flags) -> None:
    """Empty those codes' rows, and take them out of all others."""
    for row in table.rows[: table.head[0].n_rows]:
        length, row.length, row.total = row.length, 0, 0.0
        for k in range(length):
            code, near, after = row.codes[k], row.near[k], row.after[k]
            row.codes[k], row.near[k], row.after[k] = NONE, 0, 0
            if not (forgotten[code] or forgotten[row.owner]):
                row.codes[row.length], row.near[row.length] = code, near
                row.after[row.length] = after
                row.length, row.total = row.length + 1, row.total + near
