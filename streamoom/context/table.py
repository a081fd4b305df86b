"""Rows found by a 64-bit key. The table grows up to a limit, and then reuses its stalest rows.

Rows are records with the fields `key` and `used`, stored densely in order of arrival. An index
entry holds the top half of a key above its row's number plus one; 0 is a free place.
"""

from typing import Any, NamedTuple

import numpy as np

from streamoom._native.arrays import aligned_zeros, next_size, reserved, unwritten_bytes
from streamoom._native.jit import Integers, Records, bulk_kernel, inline, record, subroutine, wide
from streamoom._native.simd import prefetch
from streamoom._storage import fields
from streamoom._storage.fields import UNLIMITED, saved
from streamoom._storage.state import State, checked_array, checked_int

MISSING = -1
KEY, USED = saved(np.int64, *UNLIMITED), saved(np.uint16)  # the types of the two fields

_HEAD = record(
    n_rows=np.int64,
    max_rows=np.int64,
    row_bytes=np.int64,  # with what the owner keeps beside each row
    n_forgotten=np.int64,  # rows reused or dropped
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
_LARGEST_INDEX = 64  # places for each row that a new table may have; limits do not rise so far
_INDEX_BYTES = 16  # a row's share of an index that is at most half full
# A large index is copied a slice at a time, with a few more rows between, so nothing stalls.
_PLACES_PER_SLICE, _ROWS_PER_SLICE = 2**18, 256
_FULLEST = 0.6  # the share of its places that an index may fill while it waits, or at the limit


class Table(NamedTuple):
    head: Records  # (1,)
    places: Integers
    rows: Records
    next_places: Integers  # a larger index while it is being built, and otherwise empty


def new_table(row: np.dtype[Any], max_bytes: int, extra_row_bytes: int = 0) -> Table:
    head = np.zeros(1, _HEAD)
    head["row_bytes"] = row_bytes = row.itemsize + extra_row_bytes
    head["max_rows"] = max_rows = min(max_bytes // (row_bytes + _INDEX_BYTES), _MAX_ROWS)
    head["tick_shift"] = (max_rows // _TICKS_PER_FILL).bit_length()
    return Table(head, np.zeros(1, np.int64), aligned_zeros((0,), row), np.zeros(0, np.int64))


def nbytes(table: Table) -> int:
    """The memory that it holds, without the old index while a larger one is being built."""
    unwritten = unwritten_bytes(table.rows, table.head[0].n_rows)
    return table.rows.nbytes - unwritten + 8 * index_size(table)


def index_size(table: Table) -> int:
    return max(len(table.places), len(table.next_places))


def used_bytes(table: Table) -> int:
    """The size of the rows in use and of the index, which a saved copy has too."""
    return int(table.head[0].n_rows * table.head[0].row_bytes + 8 * index_size(table))


def rows_within(table: Table, max_bytes: int) -> int:
    """How many rows `limited` would allow."""
    row_bytes, index_bytes = int(table.head[0].row_bytes), 8 * index_size(table)
    spare = max_bytes - index_bytes if index_bytes <= max_bytes // 2 else max_bytes
    return min(max_bytes // (row_bytes + _INDEX_BYTES), spare // row_bytes, _MAX_ROWS)


def limited(table: Table, max_bytes: int, movable: bool = True) -> Table:
    """The table under a new limit. To meet it, stale rows go or, unless `movable`, the last."""
    head, max_rows = table.head[0], rows_within(table, max_bytes)
    if head.n_rows > max_rows:
        table = _with_index(table, len(table.next_places), at_once=True)
        _drop_rows(table, max_rows, movable)
    if 8 * index_size(table) > max_bytes // 2:
        table = _indexed(table, 2 * max_rows)
    head.max_rows, head.room = max_rows, min(head.room, index_size(table) // 2)
    return table._replace(rows=reserved(table.rows, int(head.n_rows), max_rows))


def with_room(table: Table, rows: int) -> Table:
    """The same table, in arrays that can take that many more rows or have reached the limit."""
    n_rows, max_rows, _, _, _, _, room, _, _ = table.head.item(0)
    needed = min(n_rows + rows, max_rows)
    if needed > room:
        size = len(table.next_places) or 2 * next_size(needed, max_rows, 2)
        if len(table.next_places) or size * 0.5 > len(table.places) * _FULLEST:
            # A row that was reused meanwhile would be missing from the new index.
            ahead = needed + _ROWS_PER_SLICE
            table = _with_index(table, size, ahead >= min(_FULLEST * len(table.places), max_rows))
            table.head[0].room = ahead if len(table.next_places) else size // 2
            return with_room(table, rows)
        table.head[0].room = size // 2
    if needed > len(table.rows):
        table = table._replace(rows=reserved(table.rows, needed, max_rows))
    return table


def _with_index(table: Table, size: int, at_once: bool) -> Table:
    """Copy the next slice of the index to one of that size, or all the rest. 0 leaves it be."""
    head, places, larger = table.head[0], table.places, table.next_places
    if size == 0:
        return table
    if len(larger) == 0:
        larger, head.moved, head.n_older = aligned_zeros((size,), np.int64), 0, head.n_rows
    stop = len(places) if at_once else head.moved + _PLACES_PER_SLICE
    _reindex(places[head.moved : stop], larger, head.n_older)
    if stop < len(places):
        head.moved = stop
        return table._replace(next_places=larger)
    _index_rows(table.rows[: head.n_rows], head.n_older, larger)
    return table._replace(places=larger, next_places=np.zeros(0, np.int64))


def _indexed(table: Table, size: int) -> Table:
    places, table.head[0].room = aligned_zeros((size,), np.int64), size // 2
    _index_rows(table.rows[: table.head[0].n_rows], 0, places)
    return table._replace(places=places, next_places=np.zeros(0, np.int64))


def _index_rows(rows: Records, first: int, places: Integers) -> None:
    entries = rows["key"][first:] & ~_LOW_HALF | np.arange(first + 1, len(rows) + 1)
    _reindex(entries, places, len(rows))


def exported(table: Table) -> State:
    head = table.head[0]
    return {
        "rows": fields.exported(table.rows[: head.n_rows]),
        "hand": int(head.hand),
        "n_forgotten": int(head.n_forgotten),
        "index_size": index_size(table),
    }


def restored(table: Table, state: State, **sizes: int) -> Table:
    """An empty table, given all that was exported from one like it. Follow it with `limited`."""
    n_rows = len(checked_array(state["rows"]["key"], "a table's keys", np.int64, (None,)))
    head, limit = table.head[0], max(int(table.head[0].max_rows), n_rows)
    rows = reserved(table.rows, n_rows, limit)
    fields.fill(rows[:n_rows], state["rows"], **sizes)
    head.n_rows, head.hand = n_rows, checked_int(state["hand"], "a table's hand", 0, n_rows)
    head.n_forgotten = checked_int(state["n_forgotten"], "a count")
    least, most = max(int(n_rows / _FULLEST), 1), _LARGEST_INDEX * limit + 1
    size = min(checked_int(state["index_size"], "a table's index", least), most)
    return _indexed(table._replace(rows=rows), size)


def fitted(table: Table, state: State) -> Table:
    """`restored`, and then kept to the limit that the empty table had."""
    max_bytes = int(table.head[0].max_rows * (table.head[0].row_bytes + _INDEX_BYTES))
    return limited(restored(table, state), max_bytes)


def expire(table: Table, since: int, clock: int) -> None:
    """Make the rows impossible to find that were last used before the clock showed `since`."""
    shift, rows = int(table.head[0].tick_shift), table.rows[: table.head[0].n_rows]
    _expire(rows, clock >> shift, max((clock - since) >> shift, 2))


@bulk_kernel
def _expire(rows: Records, now: int, least_age: int) -> None:
    for row in rows:
        if (now - row.used) & _TICK_MASK >= least_age:
            row.key &= ~_LOW_HALF  # the index holds the other half, and stays valid


@bulk_kernel
def _drop_rows(table: Table, n_rows: int, movable: bool) -> None:
    head, rows = table.head[0], table.rows
    for last in range(head.n_rows - 1, n_rows - 1, -1):
        # Ages are counted from half a turn ahead, since the clock is not at hand.
        hole = _evict(table, rows[last].used + _TICK_MASK // 2) if movable else MISSING
        if hole != last:
            _remove(table.places, rows[last].key & ~_LOW_HALF | (last + 1))
        if hole == MISSING:
            head.n_forgotten += 1
        elif hole != last:
            rows[hole] = rows[last]
            _insert(table.places, rows[hole].key & ~_LOW_HALF | (hole + 1))
        head.n_rows, head.hand = last, min(head.hand, last)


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
def fetch_row(table: Table, key: int) -> int:
    """And, once that has come, the second. Returns what `find` would, or another row.

    The index holds only half of each key, so check the row's.
    """
    # Most keys are at their home or just after it, and most searches end there.
    home = _home(table.places, key)
    first, second = table.places[home], table.places[_after(table.places, home)]
    ends_search = -(wide((first ^ key) >> 32 == 0) | wide(first == 0))
    entry = first & ends_search | second & ~ends_search  # a branch here could not be foreseen
    if wide((entry ^ key) >> 32 != 0) & wide(entry != 0):
        return find(table, key)
    row = wide((entry & _LOW_HALF) - 1)
    prefetch(table.rows, np.uint64(max(row, 0)))
    return row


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
    head.n_forgotten += 1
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
