"""What each open sequence remembers of itself, and how its symbols reach the shared text."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from streamoom._native.jit import (
    Codes,
    Flags,
    Floats32,
    Integers,
    Record,
    Records,
    bulk_kernel,
    inline,
    record,
    subroutine,
    wide,
)
from streamoom._storage.fields import UNLIMITED, saved
from streamoom.context.ukkonen import GAP, MISSING, START, Tree

# Slots. The first is never written, and stands for every key that is not open.
FRESH, SCRATCH, UNKEYED, FIRST_KEYED = range(4)

UNKNOWN = 2**31 - 1  # the code of a symbol that was observed or scored, but never learnt
SKIPPED = UNKNOWN - 1  # in a history: a symbol came, but it is not known which

# A tree needs contiguous text, so interleaved sequences enter it in pieces of this length.
PIECE = 64
_IDLE_GAPS = 20  # a shorter piece enters after this many usual gaps between a key's events
_GAP_RATE = 1e-3
_LONGEST_SKIP = 32  # further skipped symbols in a row are a gap, or an outage would fill the text

_HEAD_FIELDS = {
    "length": saved(np.int64),  # 0 makes every other field irrelevant
    "seen": saved(np.int64, *UNLIMITED),  # the set of codes so far, a bit for each modulo 64
    "written_to": saved(np.int64, -1),  # how much text had ever been written after its last piece
    "used": saved(np.int64),  # the clock when it last learnt a symbol
    "epoch": np.int64,  # in which the parts last refreshed it
    "pending": saved(np.int32, 0, PIECE - 1),  # symbols learnt or skipped, and not yet in the text
}
SHARED_FIELDS = list(_HEAD_FIELDS)


class Histories(NamedTuple):
    heads: Records
    recent: Codes  # (slots, a power of two): rings of the last symbols, padded with START
    states: Floats32  # (slots, width): the parts' own numbers
    features: Codes  # like `recent`, for each event's packed features; no columns if none are kept


def new_histories(
    n_lags: int, parts_fields: Sequence[tuple[str, Any]], state_width: int, keeps_features: bool
) -> Histories:
    """The slots that need no key."""
    width = 1 << (max(n_lags, 1) - 1).bit_length()
    return Histories(
        np.zeros(FIRST_KEYED, _head_type(*parts_fields)),
        np.zeros((FIRST_KEYED, width), np.int32),
        np.zeros((FIRST_KEYED, state_width), np.float32),
        np.zeros((FIRST_KEYED, width * keeps_features), np.int32),
    )


@cache
def _head_type(*parts_fields: tuple[str, Any]) -> np.dtype[Any]:
    widest_first = sorted([*_HEAD_FIELDS.items(), *parts_fields], key=_narrowness)
    assert len(dict(widest_first)) == len(widest_first), "two parts name the same field"
    return record(**dict(widest_first))


def _narrowness(field: tuple[str, Any]) -> int:
    return -int(np.dtype(field[1]).alignment)


def taken(histories: Histories, slots: Sequence[int] | Integers) -> Histories:
    """A copy of those slots."""
    return Histories._make(array.take(slots, axis=0) for array in histories)


def idle_slots(heads: Records, stream: Record, limit: int) -> list[int]:
    """Sequences that may never end, and whose pending symbols should wait no longer."""
    since = stream["clock"] - _IDLE_GAPS * stream["usual_gap"] - PIECE
    keyed = heads[FIRST_KEYED:]
    idle = np.flatnonzero((keyed["pending"] > 0) & (keyed["used"] < since))
    return list((FIRST_KEYED + idle[keyed["used"][idle].argsort()[:limit]]).tolist())


@bulk_kernel
def replace_codes(recent: Codes, forgotten: Flags) -> None:
    """Make those codes UNKNOWN."""
    for ring in recent:
        for place, code in enumerate(ring):
            if 0 <= code < len(forgotten) and forgotten[code]:
                ring[place] = UNKNOWN


@inline
def note_use(head: Record, stream: Record) -> None:
    """Record that the history learns a symbol now, and update the usual gap between two."""
    if head.used > 0:
        rate = max(1 / (stream.clock + 1), _GAP_RATE)
        stream.usual_gap += rate * (stream.clock + 1 - head.used - stream.usual_gap)
    head.used = stream.clock + 1


@inline
def back(histories: Histories, slot: int, lag: int) -> int:
    """The symbol `lag` places back; the latest is at 1."""
    place = (histories.heads[slot].length - lag) & (histories.recent.shape[1] - 1)
    return wide(histories.recent[np.uint64(slot), np.uint64(place)])


@inline
def features_back(histories: Histories, slot: int, lag: int) -> int:
    """The packed features that came with that symbol, or 0 if none are kept."""
    width = histories.features.shape[1]
    if width == 0:
        return wide(0)
    return wide(histories.features[slot, (histories.heads[slot].length - lag) & (width - 1)])


@inline
def set_features(histories: Histories, slot: int, features: int) -> None:
    """Keep the packed features of the symbol that is pushed next."""
    rings = histories.features
    if rings.shape[1] > 0:
        rings[slot, histories.heads[slot].length & (rings.shape[1] - 1)] = features


@inline
def retains_skip(histories: Histories, slot: int) -> bool:
    """Whether a symbol skipped now joins the text, as it does soon after one that was learnt."""
    head = histories.heads[slot]
    if head.pending == 0 and head.written_to < 0:
        return False
    lag = 1
    while lag <= _LONGEST_SKIP and back(histories, slot, lag) == SKIPPED:
        lag += 1
    return lag <= _LONGEST_SKIP


@inline
def push(histories: Histories, slot: int, code: int) -> None:
    head = histories.heads[slot]
    histories.recent[slot, head.length & (histories.recent.shape[1] - 1)] = code
    head.length += 1
    head.seen |= 1 << (code & 63)


@inline
def begin(histories: Histories, slot: int) -> None:
    """Clear a slot for a new sequence."""
    histories.heads[slot] = histories.heads[FRESH]
    histories.heads[slot].written_to = -1
    for place in range(histories.recent.shape[1]):
        histories.recent[slot, place] = START
    for place in range(histories.features.shape[1]):
        histories.features[slot, place] = 0


@inline
def copy(histories: Histories, source: int, target: int) -> None:
    histories.heads[target] = histories.heads[source]
    for place in range(histories.recent.shape[1]):
        histories.recent[target, place] = histories.recent[source, place]
    for k in range(histories.states.shape[1]):
        histories.states[target, k] = histories.states[source, k]
    for place in range(histories.features.shape[1]):
        histories.features[target, place] = histories.features[source, place]


@subroutine
def write_pending(
    histories: Histories, slot: int, tree: Tree, features: Codes, stream: Record
) -> None:
    """Append the pending symbols to the text, after a mark unless they continue its end.

    `features` lies beside the text, unless it is empty.
    """
    head, progress = histories.heads[slot], tree.progress[0]
    if head.pending == 0:
        return
    before = progress.length
    if head.written_to != stream.written:
        tree.text[progress.length] = START if head.pending == head.length else GAP
        progress.length += 1
    for lag in range(head.pending, 0, -1):
        code = back(histories, slot, lag)
        tree.text[progress.length] = (
            GAP if code == UNKNOWN else MISSING if code == SKIPPED else code
        )
        if len(features) > 0:
            features[progress.length] = features_back(histories, slot, lag)
        progress.length += 1
    stream.written += progress.length - before
    head.pending, head.written_to = 0, stream.written
