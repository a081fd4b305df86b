"""The compiled step that every call goes through, for one event or for many."""

import math

from streamoom._native.jit import (
    Codes,
    Entry,
    Floats,
    Record,
    bulk_kernel,
    inline,
    kernel,
    subroutine,
    wide,
)
from streamoom.context import counts as markov
from streamoom.context import table, ukkonen
from streamoom.context.matching import expected_symbol, extend_match, fetch_ahead
from streamoom.oom.online import bank
from streamoom.predictors import census, contexts, histories, latent
from streamoom.predictors.histories import PIECE, SCRATCH, UNKEYED
from streamoom.predictors.mixer import (
    CONTEXTS,
    FREQUENCIES,
    MARKOV,
    N_PARTS,
    OOM,
    UNIFORM,
    has,
    mixed,
    reweigh,
)
from streamoom.predictors.parts import Parts, parts_at

# What a step does. Add them up.
SCORE = 1  # give the symbol's bits
OBSERVE = 2  # add it to the history
LEARN = 4 + SCORE + OBSERVE
CLOSE = 8  # then end the sequence
NEW = 16  # the symbol is new, even if its code is not: it may take that of a forgotten one
FLUSH = 32  # only move the history's pending symbols to the text
_LEARNING = LEARN - SCORE - OBSERVE

# What a step returns in place of bits.
UPKEEP_DUE = -1.0
REFUSED = -2.0  # upkeep was already due, so nothing was done

TREE_STEPS = 64  # for each symbol learnt: two suffice on average, the rest let the index catch up
TEXT_PER_STEP = PIECE + 1


@inline
def _is_stale(parts: Parts, slot: int) -> bool:
    head = parts.histories.heads[slot]
    return bool(
        head.length == 0
        or head.generation != parts.stream[0].generation
        or head.version != parts.latent.bank.head[0].version
    )


@subroutine
def _refresh(address: int, slot: int, in_place: bool) -> int:
    """Bring a history up to date with the tree and the OOMs. Returns the slot of the result."""
    parts = parts_at(address)
    if not in_place:
        # Doing it now and doing it later can differ, and predicting must change nothing.
        histories.copy(parts.histories, slot, wide(SCRATCH))
        slot = SCRATCH
    head, stream, oom = parts.histories.heads[slot], parts.stream[0], parts.latent.bank
    if head.length == 0:
        histories.begin(parts.histories, slot)
    if head.generation != stream.generation and has(parts.mixer, CONTEXTS):
        histories.rematch(parts.histories, slot, parts.tree)
    if head.version != oom.head[0].version:
        latent.refilter(oom, parts.histories, slot)
    head.generation, head.version = stream.generation, oom.head[0].version
    return slot


@inline
def _ask(parts: Parts, slot: int) -> None:
    """Let each part work out what does not depend on the next symbol."""
    stream, query, mixer = parts.stream[0], parts.query[0], parts.mixer
    query.admits_new = stream.closed_size == 0 or stream.known < stream.closed_size
    if has(parts.mixer, CONTEXTS):
        contexts.select(parts.blend, parts.histories, slot, parts.tree, query)
    novel = census.open_novelty(stream)
    if has(mixer, UNIFORM):
        mixer[UNIFORM].unit, mixer[UNIFORM].novel = census.share(stream, 0.0, novel)
    if has(mixer, FREQUENCIES) or has(mixer, OOM):
        mixer[FREQUENCIES].unit, mixer[FREQUENCIES].novel = census.share(
            stream, stream.gains, novel
        )
    if has(mixer, MARKOV):
        for k in range(len(parts.counts.context)):
            parts.counts.context[k] = histories.back(parts.histories, slot, k + 1)
        query.context_row = markov.find_context(parts.counts)
        gains = markov.gain_of(parts.counts, query.context_row)
        mixer[MARKOV].unit, mixer[MARKOV].novel = census.share(stream, gains, novel)
    if has(mixer, OOM):
        latent.foresee(parts.latent, stream, parts.histories.states[slot])
        mixer[OOM].unit, mixer[OOM].novel = 1 - mixer[FREQUENCIES].novel, mixer[FREQUENCIES].novel


@inline
def _poll(parts: Parts, code: int) -> None:
    """Tell the mixer what all parts but the contexts give a code; from `known` up, any new one."""
    query, mixer = parts.query[0], parts.mixer
    if code >= parts.stream[0].known:
        for part in range(N_PARTS):
            mixer[part].proba = mixer[part].novel
        return
    mixer[UNIFORM].proba = mixer[UNIFORM].unit
    mixer[FREQUENCIES].proba = mixer[FREQUENCIES].unit * (1 + parts.census[code].gain)
    if has(mixer, MARKOV):
        query.pair_row = markov.find_pair(parts.counts, query.context_row, code)
        mixer[MARKOV].proba = mixer[MARKOV].unit * (
            1 + markov.gain_of(parts.counts, query.pair_row)
        )
    if has(mixer, OOM):
        mixer[OOM].proba = mixer[OOM].unit * latent.given_known(parts.latent, parts.census, code)


@inline
def _score(parts: Parts, code: int, mode: int) -> float:
    """Follows `_ask` and `contexts.spell`."""
    stream, mixer = parts.stream[0], parts.mixer
    _poll(parts, code)
    if has(mixer, CONTEXTS):
        mixer[CONTEXTS].proba = contexts.probability(parts.blend, parts.query[0])
    proba = mixed(mixer)
    if mode & _LEARNING and mixer[MARKOV].prior < 1:  # alone, it has nothing to be weighed against
        reweigh(mixer, proba, stream.clock)
    if code >= stream.known and stream.closed_size > 0:
        proba /= stream.closed_size - stream.known
    return -math.log2(proba) if proba < 1 else 0.0


@inline
def _learn(parts: Parts, head: Record, code: int, mode: int) -> None:
    stream, query = parts.stream[0], parts.query[0]
    if has(parts.mixer, CONTEXTS):
        fetch_ahead(parts.tree, head, query.upcoming, wide(1))
        contexts.learn(parts.blend, query, stream.clock)
    is_new = code >= stream.known or mode & NEW != 0
    if is_new:
        latent.recount(parts.latent, code, -parts.census[code].tally)
        census.enrol(stream, parts.census, code)
    if has(parts.mixer, MARKOV):
        if is_new:
            query.pair_row = markov.find_pair(parts.counts, query.context_row, code)
        markov.add(parts.counts, query.context_row, query.pair_row, code, 1, stream.clock)
    if has(parts.mixer, OOM):
        latent.recount(parts.latent, code, 1)
    census.count(stream, parts.census, code, has(parts.mixer, FREQUENCIES))


@inline
def _observe(parts: Parts, slot: int, code: int, mode: int) -> None:
    head, oom = parts.histories.heads[slot], parts.latent.bank
    if has(parts.mixer, CONTEXTS):
        head.hits = (2 * head.hits + (expected_symbol(parts.tree, head) == code)) & 3
        extend_match(parts.tree, head, code)
        fetch_ahead(parts.tree, head, parts.query[0].upcoming, wide(0))
    if has(parts.mixer, OOM):
        if mode & _LEARNING:
            bank.learn(oom, parts.histories.states[slot], bank.class_of(oom, code))
        else:
            bank.advance(oom, parts.histories.states[slot], bank.class_of(oom, code))
    histories.push(parts.histories, slot, code)


@inline
def _retain(parts: Parts, slot: int, mode: int) -> None:
    head = parts.histories.heads[slot]
    histories.note_use(head, parts.stream[0])
    head.pending += 1
    if slot == UNKEYED or head.pending == PIECE or mode & CLOSE:
        histories.write_pending(parts.histories, slot, parts.tree, parts.stream[0])
    ukkonen.grow(parts.tree, wide(TREE_STEPS))


@inline
def _needs_upkeep(parts: Parts) -> bool:
    schedule, tree = parts.schedule[0], parts.tree
    length = tree.progress[0].length
    if schedule.max_text > 0 and (
        length >= schedule.max_text
        or length + TEXT_PER_STEP > len(tree.text)
        or ukkonen.room(tree) < TREE_STEPS
    ):
        return True
    return bool(
        parts.stream[0].clock >= min(schedule.due, schedule.sweep)
        or not table.has_room(parts.counts.table, markov.ROWS_PER_SYMBOL)
        or not table.has_room(parts.blend.table, contexts.LINES_PER_SYMBOL)
    )


@kernel
def step(address: int, slot: int, code: int, mode: int) -> float:
    """Returns the symbol's bits, if it was scored. They are also left in `query.bits`."""
    parts = parts_at(address)
    schedule, stream, query = parts.schedule[0], parts.stream[0], parts.query[0]
    writes = mode & (OBSERVE | CLOSE | FLUSH) != 0
    if writes and schedule.waiting:
        return REFUSED
    if _is_stale(parts, slot):
        slot = _refresh(address, slot, writes)
    head = parts.histories.heads[slot]
    if writes and not mode & _LEARNING:
        # Symbols that are only observed leave a gap in the text.
        histories.write_pending(parts.histories, slot, parts.tree, stream)
        head.written_to = -1
    asked = wide(histories.UNKNOWN) if mode & NEW else code
    if mode & SCORE:
        _ask(parts, slot)
        if has(parts.mixer, CONTEXTS):
            contexts.spell(parts.blend, query, stream.known, asked)
    # Scoring no longer reads the history. It waits twice for memory, so move on meanwhile.
    if mode & OBSERVE:
        _observe(parts, slot, code, mode)
    if mode & SCORE and has(parts.mixer, CONTEXTS):
        contexts.fetch(parts.blend, query)
    if mode & _LEARNING and schedule.max_text > 0:
        _retain(parts, slot, mode)
    query.bits = _score(parts, asked, mode) if mode & SCORE else 0.0
    if not writes:
        return float(query.bits)
    if mode & _LEARNING:
        _learn(parts, head, code, mode)
    if mode & CLOSE:
        head.length = 0
    schedule.waiting = _needs_upkeep(parts)
    return UPKEEP_DUE if schedule.waiting else float(query.bits)


@bulk_kernel
def run(address: int, slots: Codes, codes: Codes, end: int, mode: int, bits: Floats) -> int:
    """Step through symbols until upkeep is due. Returns how many were done."""
    query = parts_at(address).query[0]
    for t in range(len(codes)):
        code = wide(codes[t])
        query.upcoming = codes[min(t + 1, len(codes) - 1)]
        result = step(address, wide(slots[t]), code, mode | CLOSE if code == end else mode)
        if result == REFUSED:
            return t
        bits[t] = query.bits
    return len(codes)


@kernel
def distribution(address: int, slot: int, out: Floats) -> None:
    """Write the distribution that users see.

    `out` needs twice as many places as the alphabet has symbols, and one more.
    """
    parts = parts_at(address)
    stream, mixer = parts.stream[0], parts.mixer
    known, size = stream.known, max(stream.known, stream.closed_size)
    if _is_stale(parts, slot):
        slot = _refresh(address, slot, slot == SCRATCH)
    _ask(parts, slot)
    by_code = out[size:]
    if has(mixer, CONTEXTS):
        contexts.spread(parts.blend, parts.query[0], known, by_code)
    mass = 0.0
    for code in range(known + 1):
        _poll(parts, code)
        mixer[CONTEXTS].proba = by_code[code] if has(mixer, CONTEXTS) else 0.0
        by_code[code] = mixed(mixer)
        mass += by_code[code] if code < known or known < size else 0.0
    scale = 1 / mass
    if known < size:
        unseen = by_code[known] * scale / (size - known)
        for position in range(size):
            out[position] = unseen
    for code in range(known):
        out[parts.census[code].position] = by_code[code] * scale


STEP, RUN, DISTRIBUTION = Entry(step), Entry(run), Entry(distribution)
