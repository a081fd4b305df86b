"""What each open sequence remembers of itself, and how its symbols reach the shared text."""

from typing import NamedTuple

import numpy as np

from streamoom._native.jit import Codes, Floats32, Record, Records, inline, record, subroutine, wide
from streamoom.context.matching import clear_match, extend_match
from streamoom.context.ukkonen import GAP, START, Tree

# Slots. The first is never written, and stands for every key that is not open.
FRESH, SCRATCH, UNKEYED, FIRST_KEYED = range(4)

UNKNOWN = 2**31 - 1  # the code of a symbol that was observed or scored, but never learnt

# A tree needs contiguous text, so interleaved sequences enter it in pieces of this length.
PIECE = 64
_PATIENCE = 20  # a shorter piece enters after this many times the usual gap between a key's events
_GAP_RATE = 1e-3

HEAD = record(
    length=np.int64,  # 0 makes every other field irrelevant
    seen=np.int64,  # the set of codes so far, a bit for each modulo 64
    written_to=np.int64,  # how much text had ever been written after its last piece
    used=np.int64,  # the clock when it last learnt a symbol
    generation=np.int64,  # of the tree that the match refers to
    version=np.int64,  # of the OOMs that the state refers to
    pending=np.int32,  # symbols learnt and not yet in the text
    hits=np.int32,  # a bit for each recent symbol: did the match foresee it?
    node=np.int32,  # these three are a match, as in `context.matching`
    matched=np.int32,
    source=np.int32,
)


class Histories(NamedTuple):
    heads: Records
    recent: Codes  # (slots, a power of two): rings of the last symbols, padded with START
    states: Floats32  # (slots, width): of the OOMs


def new_histories(slots: int, ring: int, state_width: int) -> Histories:
    return Histories(
        np.zeros(slots, HEAD),
        np.zeros((slots, ring), np.int32),
        np.zeros((slots, state_width), np.float32),
    )


def idle_slots(heads: Records, stream: Record, limit: int) -> list[int]:
    """Sequences that may never end, and whose pending symbols should wait no longer."""
    since = stream["clock"] - _PATIENCE * stream["usual_gap"] - PIECE
    keyed = heads[FIRST_KEYED:]
    idle = np.flatnonzero((keyed["pending"] > 0) & (keyed["used"] < since))
    return list((FIRST_KEYED + idle[keyed["used"][idle].argsort()[:limit]]).tolist())


@inline
def note_use(head: Record, stream: Record) -> None:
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
def push(histories: Histories, slot: int, code: int) -> None:
    head = histories.heads[slot]
    histories.recent[slot, head.length & (histories.recent.shape[1] - 1)] = code
    head.length += 1
    head.seen |= 1 << (code & 63)


@inline
def begin(histories: Histories, slot: int) -> None:
    head = histories.heads[slot]
    head.seen, head.written_to, head.used, head.pending, head.hits = 0, -1, 0, 0, 0
    head.generation, head.version = -1, -1
    for place in range(histories.recent.shape[1]):
        histories.recent[slot, place] = START


@inline
def copy(histories: Histories, source: int, target: int) -> None:
    histories.heads[target] = histories.heads[source]
    for place in range(histories.recent.shape[1]):
        histories.recent[target, place] = histories.recent[source, place]
    for k in range(histories.states.shape[1]):
        histories.states[target, k] = histories.states[source, k]


@inline
def rematch(histories: Histories, slot: int, tree: Tree) -> None:
    head = histories.heads[slot]
    clear_match(head)
    for lag in range(min(head.length + 1, PIECE), 0, -1):
        extend_match(tree, head, back(histories, slot, lag))


@subroutine
def write_pending(histories: Histories, slot: int, tree: Tree, stream: Record) -> None:
    """Append the pending symbols to the text, after a mark unless they continue its end."""
    head, progress = histories.heads[slot], tree.progress[0]
    if head.pending == 0:
        return
    before = progress.length
    if head.written_to != stream.written:
        tree.text[progress.length] = START if head.pending == head.length else GAP
        progress.length += 1
    for lag in range(head.pending, 0, -1):
        code = back(histories, slot, lag)
        tree.text[progress.length] = GAP if code == UNKNOWN else code
        progress.length += 1
    stream.written += progress.length - before
    head.pending, head.written_to = 0, stream.written
