"""Rows found by a 64-bit key. The table grows up to a limit, and then reuses its stalest rows.

Rows are records with the fields `key` and `used`, stored densely in order of arrival. An index
entry holds the top half of a key above its row's number plus one; 0 is a free place.
"""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from streamoom._native.arrays import aligned_zeros, next_size, reserved
from streamoom._native.jit import Integers, Records, bulk_kernel, inline, record, subroutine, wide
from streamoom._native.simd import prefetch
from streamoom._storage.state import State, checked_array, checked_int, columns, fill, require

MISSING = -1

_HEAD = record(
    n_rows=np.int64,
    max_rows=np.int64,
    hand=np.int64,  # the last row that was considered for reuse
    tick_shift=np.int64,
    room=np.int64,  # the number of rows past which the index needs attention
    moved=np.int64,  # places copied to the next index
    n_older=np.int64,  # rows at the start of that copy
)
_LOW_HALF = 2**32 - 1
_TICK_MASK = 2**16 - 1  # `used` is a uint16, and wraps
_TICKS_PER_FILL = 1024  # fine enough to rank rows by age, coarse enough to wrap rarely
_CANDIDATES = 4  # rows compared for each one reused
_MAX_ROWS = 2**30
_INDEX_BYTES = 16  # a row's share of an index that is at most half full
# A large index is copied a slice at a time, with a few more rows between, so nothing stalls.
_PLACES_PER_SLICE, _ROWS_PER_SLICE = 2**18, 256


class Table(NamedTuple):
    head: Records  # (1,)
    places: Integers
    rows: Records
    next_places: Integers  # a larger index while it is being built, and otherwise empty


def new_table(row: np.dtype[Any], max_bytes: int, extra_row_bytes: int = 0) -> Table:
    max_rows = min(max_bytes // (row.itemsize + extra_row_bytes + _INDEX_BYTES), _MAX_ROWS)
    head = np.zeros(1, _HEAD)
    head[0] = (0, max_rows, 0, (max_rows // _TICKS_PER_FILL).bit_length(), 0, 0, 0)
    return Table(head, np.zeros(1, np.int64), aligned_zeros((0,), row), np.zeros(0, np.int64))


def with_room(table: Table, rows: int) -> Table:
    """The same table, in arrays that can take that many more rows or have reached the limit."""
    n_rows, max_rows, _, _, room, _, _ = table.head.item(0)
    needed = min(n_rows + rows, max_rows)
    if needed > room:
        table = _grow_index(table, needed)
    if needed > len(table.rows):
        table = table._replace(rows=reserved(table.rows, needed, max_rows))
    return table


def _grow_index(table: Table, needed: int) -> Table:
    """No row is reused meanwhile, since the table is still far from its limit."""
    head, places, larger = table.head[0], table.places, table.next_places
    size = 2 * next_size(needed, int(head.max_rows), 2)
    if len(larger) != size:
        larger, head.moved, head.n_older = aligned_zeros((size,), np.int64), 0, head.n_rows
    can_wait = needed < 0.6 * len(places)
    stop = head.moved + _PLACES_PER_SLICE if can_wait else len(places)
    _reindex(places[head.moved : stop], larger, head.n_older)
    if stop < len(places):
        head.moved, head.room = stop, needed + _ROWS_PER_SLICE
        return table._replace(next_places=larger)
    _index_rows(table.rows[: head.n_rows], head.n_older, larger)
    head.room = size // 2
    return table._replace(places=larger, next_places=np.zeros(0, np.int64))


def _index_rows(rows: Records, first: int, places: Integers) -> None:
    entries = rows["key"][first:] & ~_LOW_HALF | np.arange(first + 1, len(rows) + 1)
    _reindex(entries, places, len(rows))


def exported(table: Table) -> State:
    head = table.head[0]
    return {"rows": columns(table.rows[: head.n_rows]), "hand": int(head.hand)}


def restored(table: Table, state: State, signed: Collection[str] = ()) -> Table:
    """An empty table, given what was exported from one like it. `signed` is as in `fill`."""
    keys = checked_array(state["rows"]["key"], "a table's keys", np.int64, (None,))
    rows = fill(np.zeros(len(keys), table.rows.dtype), state["rows"], signed=("key", *signed))
    require(len(rows) <= table.head[0].max_rows, "a table's size")
    table = with_room(table, len(rows))
    table.rows[: len(rows)].view(np.uint8)[...] = rows.view(np.uint8)
    table.head[0].n_rows = len(rows)
    table.head[0].hand = checked_int(state["hand"], "a table's hand", 0, len(rows))
    _index_rows(rows, 0, table.places)
    return table


@inline
def mix(key: int, value: int) -> int:
    """The key of a word that is one value longer."""
    product = np.uint64(key + value + 2) * np.uint64(0x9E3779B97F4A7C15)
    return wide(product ^ (product >> np.uint64(29)))


@inline
def tick(table: Table, clock: int) -> int:
    """What to write in `used`."""
    return int((clock >> table.head[0].tick_shift) & _TICK_MASK)


@inline
def has_room(table: Table, rows: int) -> bool:
    needed = min(table.head[0].n_rows + rows, table.head[0].max_rows)
    return bool(needed <= len(table.rows) and needed <= table.head[0].room)


@inline
def _home(places: Integers, key: int) -> np.uint64:
    # Keys keep their order at any size, so reindexing streams through memory.
    return (np.uint64(key) >> np.uint64(32)) * np.uint64(len(places)) >> np.uint64(32)


@inline
def _after(places: Integers, place: np.uint64) -> np.uint64:
    return place + np.uint64(1) if place + np.uint64(1) < np.uint64(len(places)) else np.uint64(0)


@inline
def fetch_place(table: Table, key: int) -> None:
    """Start to fetch the first piece of memory that finding this key will need."""
    prefetch(table.places, _home(table.places, key))


@inline
def fetch_row(table: Table, key: int) -> None:
    """And, once that has come, the second: most keys are at their home or just after it."""
    home = _home(table.places, key)
    entry, following = table.places[home], table.places[_after(table.places, home)]
    entry = entry if (entry ^ key) >> 32 == 0 else following
    prefetch(table.rows, (entry & _LOW_HALF) - 1 if (entry ^ key) >> 32 == 0 and entry else 0)


@inline
def find(table: Table, key: int) -> int:
    place = _home(table.places, key)
    while table.places[place] != 0:
        entry = table.places[place]
        if (entry ^ key) >> 32 == 0 and table.rows[np.uint64((entry & _LOW_HALF) - 1)].key == key:
            return int((entry & _LOW_HALF) - 1)
        place = _after(table.places, place)
    return MISSING


@inline
def vacate(table: Table, now: int) -> int:
    """A row for `enter`: a blank one, or at the limit a stale one, still with its contents."""
    head = table.head[0]
    if head.n_rows == head.max_rows:
        return _evict(table, now)
    head.n_rows += 1
    return int(head.n_rows - 1)


@inline
def enter(table: Table, row: int, key: int, now: int) -> None:
    table.rows[row].key, table.rows[row].used = key, now
    _insert(table.places, key & ~_LOW_HALF | (row + 1))


@inline
def _insert(places: Integers, entry: int) -> None:
    place = _home(places, entry)
    while places[place] != 0:
        place = _after(places, place)
    places[place] = entry


@bulk_kernel
def _reindex(entries: Integers, places: Integers, n_rows: int) -> None:
    for entry in entries:
        if 0 < entry & _LOW_HALF <= n_rows:
            _insert(places, entry)


@subroutine
def _evict(table: Table, now: int) -> int:
    head, stalest, greatest_age = table.head[0], 0, -1
    for _ in range(_CANDIDATES):
        head.hand = head.hand + 1 if head.hand + 1 < head.n_rows else 0
        age = (now - table.rows[head.hand].used) & _TICK_MASK
        if age > greatest_age:
            stalest, greatest_age = head.hand, age
    _remove(table.places, table.rows[stalest].key & ~_LOW_HALF | (stalest + 1))
    return stalest


@inline
def _remove(places: Integers, entry: int) -> None:
    """Close the hole by moving later entries back, unless that would put one before its home."""
    hole = _home(places, entry)
    while places[hole] != entry:
        hole = _after(places, hole)
    place = _after(places, hole)
    while places[place] != 0:
        home = _home(places, places[place])
        if (hole < home) + (home <= place) + (place < hole) != 2:
            places[hole], hole = places[place], place
        place = _after(places, place)
    places[hole] = 0
