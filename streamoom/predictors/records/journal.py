"""The situations that open sequences have been in, kept until their outcomes are known.

Each sequence's entries form a chain, from its latest back. A chain is freed when it has been
learnt. A full journal reuses old entries, and the serial number in a link shows that it is broken.
"""

from typing import NamedTuple

import numpy as np

from streamoom._native import arrays
from streamoom._native.jit import Floats32, Integers, Record, Records, inline, record, wide
from streamoom._storage import fields
from streamoom._storage.fields import UNLIMITED, saved
from streamoom._storage.state import State, checked_array
from streamoom.predictors.records.situations import short_hash
from streamoom.predictors.records.values import LATEST_TIME

# Later prefixes are kept with this probability over their length, so a long sequence takes few.
_ALL_KEPT = 64
_LONGEST_CHAIN = 2_048
_CANDIDATES = 4  # entries compared for each one reused

ENTRY = record(
    serial=saved(np.int64),  # 0 if it is free
    previous=saved(np.int64, 0, "n_entries"),  # in its chain, or among the free; counted from 1
    previous_serial=saved(np.int64),
    symbols=saved(np.int64, *UNLIMITED),  # a bit for each code below 64 since the previous entry
    time=saved(np.float64, -LATEST_TIME, LATEST_TIME),
    has_time=saved(np.int64, 0, 1),
)
_HEAD = record(
    max_entries=np.int64,
    n_entries=np.int64,  # ever in use at once
    free=saved(np.int64, 0, "n_entries"),  # counted from 1
    serial=saved(np.int64),
    hand=saved(np.int64, 0, "n_entries"),  # the last entry that was considered for reuse
    n_forgotten=saved(np.int64),
    longest=saved(np.int64, 0, _LONGEST_CHAIN),  # of all chains so far
)
HISTORY_FIELDS = {
    "entry": saved(np.int64),  # its latest, counted from 1
    "entry_serial": saved(np.int64),
    "n_entries": saved(np.int64),
    "symbols_since": saved(np.int64, *UNLIMITED),
}


class Journal(NamedTuple):
    head: Records  # (1,)
    entries: Records
    situations: Floats32  # (entries, width)
    chain: Integers  # of the sequence that has just ended, from its latest entry back
    futures: Integers  # for each of those, the codes that came after it


def new_journal(width: int, max_bytes: int) -> Journal:
    head = np.zeros(1, _HEAD)
    head["max_entries"] = max_entries = max_bytes // (ENTRY.itemsize + 4 * width)
    chain = np.zeros(min(max_entries, _LONGEST_CHAIN), np.int64)
    return Journal(head, np.zeros(0, ENTRY), np.zeros((0, width), np.float32), chain, chain.copy())


def with_room(journal: Journal, entries: int) -> Journal:
    """The same journal, in arrays that can take that many more entries or are at the limit."""
    limit = int(journal.head[0].max_entries)
    needed = min(int(journal.head[0].n_entries) + entries, limit)
    if needed <= len(journal.entries):
        return journal
    size = arrays.next_size(needed, limit, 2)
    return journal._replace(
        entries=arrays.resized(journal.entries, size, limit),
        situations=arrays.resized(journal.situations, size, limit),
    )


def exported(journal: Journal) -> State:
    used = slice(journal.head[0].n_entries)
    return {
        "head": fields.exported(journal.head),
        "entries": fields.exported(journal.entries[used]),
        "situations": journal.situations[used].copy(),
    }


def restored(journal: Journal, state: State) -> Journal:
    """An empty journal, given what was exported from one like it, unless that no longer fits."""
    shape = None, journal.situations.shape[1]
    situations = checked_array(state["situations"], "a situation", np.float32, shape)
    n_entries = len(situations)
    head = fields.fill(journal.head, state["head"], n_entries=n_entries)[0]
    if n_entries > head.max_entries:
        head.free, head.hand, head.n_forgotten = 0, 0, head.n_forgotten + n_entries
        return journal
    journal = with_room(journal, n_entries)
    fields.fill(journal.entries[:n_entries], state["entries"], n_entries=n_entries)
    journal.situations[:n_entries], head.n_entries = situations, n_entries
    return journal


@inline
def has_room(journal: Journal, entries: int) -> bool:
    head = journal.head[0]
    return bool(min(head.n_entries + entries, head.max_entries) <= len(journal.entries))


@inline
def _vacate(journal: Journal) -> int:
    head, entries = journal.head[0], journal.entries
    if head.free:
        index = wide(head.free - 1)
        head.free = entries[index].previous
        return index
    if head.n_entries < head.max_entries:
        head.n_entries += 1
        return wide(head.n_entries - 1)
    oldest = -1
    for _ in range(_CANDIDATES):
        head.hand = head.hand + 1 if head.hand + 1 < head.n_entries else 0
        if oldest < 0 or entries[head.hand].serial < entries[oldest].serial:
            oldest = head.hand
    head.n_forgotten += 1
    return oldest


@inline
def write(journal: Journal, history: Record, situation: Floats32, length: int) -> None:
    """Perhaps keep the situation of a sequence that has had `length` symbols."""
    head = journal.head[0]
    head.serial += 1
    if short_hash(head.serial) % max(length, 1) >= _ALL_KEPT:
        return
    index = _vacate(journal)
    entry = journal.entries[index]
    entry.serial, entry.symbols = head.serial, history.symbols_since
    entry.previous, entry.previous_serial = history.entry, history.entry_serial
    entry.time, entry.has_time = history.time, history.has_time
    for place in range(journal.situations.shape[1]):
        journal.situations[index, place] = situation[place]
    history.entry, history.entry_serial, history.symbols_since = index + 1, head.serial, 0
    history.n_entries += 1
    head.longest = max(head.longest, min(history.n_entries, len(journal.chain)))


@inline
def take_chain(journal: Journal, history: Record) -> int:
    """Free a sequence's entries, and list them in `chain` and `futures`. Returns how many.

    They can be read until the next `write`.
    """
    head, length = journal.head[0], 0
    link, serial, future = history.entry, history.entry_serial, history.symbols_since
    while 0 < link <= head.n_entries and length < min(head.longest, len(journal.chain)):
        entry = journal.entries[link - 1]
        if entry.serial != serial:
            break
        journal.chain[length], journal.futures[length] = link - 1, future
        length, future = length + 1, future | entry.symbols
        previous, entry.previous, head.free = entry.previous, head.free, link
        link, serial, entry.serial = previous, entry.previous_serial, 0
    return length
