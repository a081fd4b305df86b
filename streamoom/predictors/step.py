"""The compiled step that every call goes through, for one event or for many."""

import math

from streamoom._native.jit import Floats, inline, subroutine, wide
from streamoom._native.pinning import Address, pinned_at
from streamoom.context import ukkonen
from streamoom.predictors import histories, mixer, totals
from streamoom.predictors.histories import PIECE, SCRATCH, UNKEYED, UNKNOWN
from streamoom.predictors.parts.interface import ALL, Model, call_parts
from streamoom.predictors.shared import FEW_CODES, Shared

# What a step does. Add them up.
SCORE = 1  # give the symbol's bits
OBSERVE = 2  # add it to the history
LEARN = 4 + SCORE + OBSERVE
CLOSE = 8  # then end the sequence
FLUSH = 16  # only move the history's pending symbols to the text
SKIP = 32 + OBSERVE  # the symbol is not known
_LEARNING, _SKIPPING = LEARN - SCORE - OBSERVE, SKIP - OBSERVE

# What a step returns in place of bits.
UPKEEP_DUE = -1.0
REFUSED = -2.0  # upkeep was already due, so nothing was done

TREE_STEPS = 64  # for each symbol learnt: two suffice on average, the rest let the index catch up
TEXT_PER_STEP = PIECE + 1


@inline
def is_stale(shared: Shared, slot: int) -> bool:
    head = shared.histories.heads[slot]
    return bool(head.length == 0 or head.epoch != shared.schedule[0].epoch)


@subroutine
def refresh(address: Address, slot: int, in_place: bool) -> int:
    """Bring a history up to date with what the parts have become. Returns the result's slot."""
    model = pinned_at(address)
    held = model.shared.histories
    if not in_place:
        # Doing it now and doing it later can differ, and predicting must change nothing.
        histories.copy(held, slot, wide(SCRATCH))
        slot = SCRATCH
    if held.heads[slot].length == 0:
        histories.begin(held, slot)
    call_parts(model, ALL, "refresh", (slot,))
    held.heads[slot].epoch = model.shared.schedule[0].epoch
    return slot


@inline
def _score(model: Model, code: int, mode: int) -> float:
    """The bits of a code, for which the parts are prepared. Learning updates their weights."""
    stream = model.shared.stream[0]
    call_parts(model, ALL, "score", (code,))
    proba = mixer.mixed(model.votes, len(model.parts))
    if mode & _LEARNING:
        mixer.reweigh(model.votes, len(model.parts), proba, stream.clock)
    if code == UNKNOWN and stream.closed_size > 0:
        proba /= stream.closed_size - stream.n_known
    return -math.log2(proba) if proba < 1 - 1e-15 else 0.0  # weights need not sum to exactly 1


@inline
def _retain(shared: Shared, slot: int, mode: int) -> None:
    """Let the history's last symbol join the text, now or with the rest of its piece."""
    head, tree, schedule = shared.histories.heads[slot], shared.tree, shared.schedule[0]
    if mode & _LEARNING:
        histories.note_use(head, shared.stream[0])
    head.pending += 1
    if slot == UNKEYED or head.pending == PIECE or mode & CLOSE:
        histories.write_pending(
            shared.histories, slot, tree, shared.text_features, shared.stream[0]
        )
    ukkonen.grow(tree, wide(TREE_STEPS))
    if ukkonen.room(tree) < TREE_STEPS:
        schedule.waiting = 1


@inline
def _needs_upkeep(shared: Shared) -> bool:
    schedule, length = shared.schedule[0], shared.tree.progress[0].length
    if schedule.max_text > 0 and (
        length >= schedule.max_text or length + TEXT_PER_STEP > len(shared.tree.text)
    ):
        return True
    return bool(schedule.waiting or shared.stream[0].clock >= schedule.due)


@subroutine
def step(address: Address, slot: int, code: int, mode: int) -> float:
    """Score, observe or learn a code. Returns its bits, which are also left in `event.bits`."""
    model = pinned_at(address)
    shared = model.shared
    schedule, stream, event = shared.schedule[0], shared.stream[0], shared.event[0]
    writes, learning = mode & (OBSERVE | CLOSE | FLUSH) != 0, mode & _LEARNING != 0
    if writes and schedule.waiting:
        return REFUSED
    if is_stale(shared, slot):
        slot = refresh(address, slot, writes)
    head = shared.histories.heads[slot]
    retains = learning or (mode & _SKIPPING != 0 and histories.retains_skip(shared.histories, slot))
    if writes and not retains:
        # Symbols that are only observed leave a gap in the text.
        histories.write_pending(shared.histories, slot, shared.tree, shared.text_features, stream)
        head.written_to = -1
    is_new = not totals.is_known(stream, shared.symbols, code)
    asked = wide(UNKNOWN) if is_new else code
    if mode & SCORE:
        call_parts(model, ALL, "predict", (slot,))
        call_parts(model, ALL, "prepare", (asked,))
    # Scoring no longer reads the history. It waits twice for memory, so move on meanwhile.
    if mode & OBSERVE:
        call_parts(model, ALL, "observe", (slot, code, learning))
        histories.push(shared.histories, slot, code)
    if mode & SCORE:
        call_parts(model, ALL, "fetch", ())
    if retains and schedule.max_text > 0:
        _retain(shared, slot, mode)
    event.bits = _score(model, asked, mode) if mode & SCORE else 0.0
    if not writes:
        return float(event.bits)
    if learning:
        totals.count(stream, shared.symbols, shared.ranking, code, is_new)
        event.closes = mode & CLOSE
        call_parts(model, ALL, "learn", (slot, code, is_new))
        schedule.waiting |= is_new and code == FEW_CODES  # time to rank them
    if mode & CLOSE:
        head.length = 0
    schedule.waiting = _needs_upkeep(shared)
    return UPKEEP_DUE if schedule.waiting else float(event.bits)


@subroutine
def predict(address: Address, slot: int) -> None:
    """Let every part work out what a history leads it to expect."""
    model = pinned_at(address)
    if is_stale(model.shared, slot):
        slot = refresh(address, slot, slot == SCRATCH)
    call_parts(model, ALL, "predict", (slot,))


@subroutine
def spread(address: Address, out: Floats) -> None:
    """After `predict`, write the distribution that users see.

    `out` needs twice as many places as the alphabet has symbols, and two more.
    """
    model = pinned_at(address)
    stream, symbols = model.shared.stream[0], model.shared.symbols
    n_codes, size = stream.n_codes, max(stream.n_codes, stream.closed_size)
    by_code = out[size + 1 : size + n_codes + 2]
    for code in range(n_codes + 1):
        by_code[code] = 0.0
    call_parts(model, ALL, "spread", (by_code, out))
    mass = 0.0
    for code in range(n_codes):
        if not totals.is_known(stream, symbols, code):
            by_code[code] = 0.0
        mass += by_code[code]
    scale = 1 / (mass + by_code[n_codes] if n_codes < size else mass)
    if n_codes < size:
        unseen = by_code[n_codes] * scale / (size - n_codes)
        for position in range(size):
            out[position] = unseen
    for code in range(n_codes):
        out[symbols[code].position] = by_code[code] * scale
