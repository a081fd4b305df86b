"""What the context mixer remembers of a history and of the stream, and the values made from it."""

from typing import Any, NamedTuple

import numpy as np

from streamoom._native.jit import Integers, Record, Records, inline, record, wide
from streamoom._storage.fields import SIGNED, UNLIMITED, saved
from streamoom.context.matching import expected_symbol
from streamoom.context.table import mix
from streamoom.predictors.histories import back
from streamoom.predictors.parts.context_mixing import contexts
from streamoom.predictors.parts.context_mixing.contexts import EXPECTED, N_LAGS, N_VALUES
from streamoom.predictors.shared import Shared

# Sixteen classes of match length, finer where matches are short.
_LENGTH_BOUNDS = [1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 24, 32, 64, 256]
_LENGTH_CLASSES = np.searchsorted(_LENGTH_BOUNDS, np.arange(257), "right").astype(np.uint8)
_N_FOLLOWED = 256  # codes that are this far apart share their followers
_N_DISTINCT = 4
_LONG_FROM = 128
LONGEST_WORD = 15  # that is told from longer ones by its length

HISTORY_FIELDS: dict[str, Any] = {
    "generation": saved(np.int64, *SIGNED),  # of the tree that the match refers to
    "distinct": saved(np.uint16, shape=(_N_DISTINCT,)),  # hashes, the latest first
    "node": saved(np.int32),  # these three are a match, as in `context.matching`
    "matched": saved(np.int32),
    "source": saved(np.int32),
    "opening": saved(np.int32, *UNLIMITED),  # these two are hashes
    "word": saved(np.int32, *UNLIMITED),
    "word_length": saved(np.uint8, 0, LONGEST_WORD),
    "hits": saved(np.uint8, 0, 3),  # a bit for each recent symbol: did the match foresee it?
}
_HEAD = record(
    long_from=saved(np.int64),  # the length at which a sequence counts as long
    commonest=saved(np.int64, 0, "last_code"),
    codes_reused=np.int64,  # whether any symbol has been forgotten
    followers=saved(np.uint32, shape=(_N_FOLLOWED,)),  # two hashes for each
)


class Cues(NamedTuple):
    head: Records  # (1,)
    values: Integers  # that contexts are made from


def new_cues() -> Cues:
    head = np.zeros(1, _HEAD)
    head["long_from"] = _LONG_FROM
    return Cues(head, np.zeros(N_VALUES, np.int64))


@inline
def is_long(cues: Cues, history: Record) -> bool:
    return bool(history.length >= cues.head[0].long_from)


@inline
def _identity(cues: Cues, shared: Shared, code: int) -> int:
    """A symbol must not find the contexts of a forgotten one that had its code."""
    if cues.head[0].codes_reused and 0 <= code < shared.stream[0].n_codes:
        return code + (wide(shared.symbols[code].n_owners) << 32)
    return code


@inline
def _short_hash(identity: int) -> int:
    return (identity + 1 + (identity >> 32) * 40503) & 0xFFFF


@inline
def read(cues: Cues, shared: Shared, slot: int) -> int:
    """Fill `values` for a history. Returns the code that its longest match expects."""
    history, values = shared.histories.heads[slot], cues.values
    for k in range(N_LAGS):
        values[k] = back(shared.histories, slot, k + 1)
    values[EXPECTED] = expected = expected_symbol(shared.tree, history)
    values[contexts.MATCH_LENGTH] = _LENGTH_CLASSES[min(history.matched, 256)]
    values[contexts.SEEN], values[contexts.OPENING] = history.seen, history.opening
    values[contexts.WORD], values[contexts.DISTINCT] = history.word, 0
    values[contexts.FOLLOWERS] = cues.head[0].followers[values[0] & (_N_FOLLOWED - 1)]
    for k in range(_N_DISTINCT):
        values[contexts.DISTINCT] |= wide(history.distinct[k]) << 16 * k
    if cues.head[0].codes_reused:
        for k in range(EXPECTED + 1):
            values[k] = _identity(cues, shared, values[k])
    return expected


@inline
def observe(cues: Cues, shared: Shared, history: Record, code: int) -> None:
    """Before the code is pushed on the history."""
    identity, goes_on = _identity(cues, shared, code), code != cues.head[0].commonest
    history.word = mix(history.word, identity) * goes_on
    history.word_length = min(history.word_length + 1, LONGEST_WORD) * goes_on
    if history.length < 2:
        history.opening = mix(history.opening, identity)
    if not is_long(cues, history):
        latest = moved = _short_hash(identity)
        for k in range(_N_DISTINCT):
            history.distinct[k], moved = moved, wide(history.distinct[k])
            if moved == latest:
                break


@inline
def learn(cues: Cues, shared: Shared, code: int) -> None:
    """The code has followed the history that was last read."""
    head, place = cues.head[0], cues.values[0] & (_N_FOLLOWED - 1)
    latest = _short_hash(_identity(cues, shared, code))
    head.followers[place] = head.followers[place] << 16 | latest
    if shared.symbols[code].tally > shared.symbols[head.commonest].tally:
        head.commonest = code
