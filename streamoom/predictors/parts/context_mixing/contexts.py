"""The table of contexts that the context mixer looks at, and how each gets its key.

A context is a list of values, which are hashed together. They are taken from one array, which
holds what is known about the history.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamoom._native.jit import Integers, Records, inline, record
from streamoom._native.simd import WIDTH
from streamoom.context.table import mix

# Places in the array of values. Those below N_LAGS hold the last symbols, the latest first.
N_LAGS = 7
(
    EXPECTED,  # the symbol that followed the longest match in the suffix tree
    MATCH_LENGTH,  # that match's length, in sixteen classes
    SEEN,  # the set of symbols that the sequence has had
    OPENING,  # its first two symbols
    DISTINCT,  # its last four distinct symbols
    WORD,  # its symbols since the stream's commonest one, which in text is the space
    FOLLOWERS,  # what followed its last symbol, the last two times that this came in the stream
    N_VALUES,
) = range(N_LAGS, N_LAGS + 8)

# What a case or a session has had so far says much, but in a long sequence it says nothing.
SHORT, LONG, ANY = 1, 2, 3

_MOST_VALUES = 4  # in one context, beside those of the context that it extends


class Context(NamedTuple):
    """One row of the table.

    As in PPM, counts are smoothed towards the estimate of a shorter context: here the last one
    above that has `backoff`. A context with no `seed` extends the one just above it, and gets a
    row only once that has repeated.
    """

    name: str  # saved weights are found by it
    seed: int | None  # saved rows are found by it, so it never changes
    values: tuple[int, ...]
    first_weight: float = 0.1
    backoff: bool = False
    lengths: int = ANY  # of the sequences that it serves
    is_costly: bool = False  # in rows: among many codes it serves the first digit only. Listed last


CONTEXTS = (
    Context("order 0", 1, (), 0.6, backoff=True),
    # Sparse contexts, as in PAQ, suit records and tables.
    Context("second last", 2, (1,)),
    Context("third and fourth last", 3, (2, 3)),
    Context("longest match", 4, (EXPECTED, MATCH_LENGTH)),
    Context("seen and last", 5, (SEEN, 0), lengths=SHORT),
    Context("order 1", 6, (0,), 0.7, backoff=True),
    Context("order 2", None, (0, 1), 0.63, backoff=True),
    Context("order 3", None, (0, 1, 2), 0.57, backoff=True),
    Context("order 4", None, (0, 1, 2, 3), 0.5, backoff=True, lengths=SHORT),
    Context("order 6", None, (0, 1, 2, 3, 4, 5), 0.5, backoff=True, lengths=LONG),
    Context("order 7", None, (0, 1, 2, 3, 4, 5, 6), 0.5, backoff=True, lengths=SHORT),
    Context("word", 10, (WORD,), lengths=LONG),
    Context("last and its followers", 11, (FOLLOWERS, 0), lengths=LONG),
    Context("opening and last", 7, (OPENING, 0), lengths=SHORT, is_costly=True),
    Context("seen", 8, (SEEN,), lengths=SHORT, is_costly=True),
    Context("last four distinct", 9, (DISTINCT,), lengths=SHORT, is_costly=True),
)
# These correct the first digit once other sequences' events have come since the history's last.
WAITING_CONTEXTS = Context("waiting", 12, ()), Context("waiting after", 13, (0,))
N_WAITING = len(WAITING_CONTEXTS)

BACKOFF = WIDTH
_COMPILED = record(
    key=np.int64,  # for the history in question
    first_key=np.int64,
    values=(np.uint8, _MOST_VALUES),
    n_values=np.uint8,
    extends=np.bool_,
    tag=np.uint8,  # its place in the table, which is its weights' lane, plus BACKOFF if it has that
)


def _serving(contexts: Sequence[Context], length: int) -> list[Context]:
    """Those for a SHORT or a LONG sequence."""
    return [context for context in contexts if context.lengths & length]


def numbers(contexts: Sequence[Context]) -> list[tuple[int, int]]:
    """For a short sequence and a long one: how many there are, and how many are not costly."""
    both = (_serving(contexts, length) for length in (SHORT, LONG))
    return [(len(each), sum(not c.is_costly for c in each)) for each in both]


def compiled(contexts: Sequence[Context]) -> Records:
    """The table as kernels read it: WIDTH places for short sequences, and then for long ones."""
    assert len(contexts) <= WIDTH
    table = np.zeros((2, WIDTH), _COMPILED)
    for row, length in zip(table, (SHORT, LONG), strict=True):
        chosen = [*_serving(contexts, length), *WAITING_CONTEXTS]
        for k, context in enumerate(chosen):
            own = context.values[0 if context.seed else len(chosen[k - 1].values) :]
            lane = contexts.index(context) if context in contexts else 0
            values, seed = own + (0,) * (_MOST_VALUES - len(own)), context.seed or 0
            row[k] = 0, seed << 40, values, len(own), not seed, lane + BACKOFF * context.backoff
    return table.ravel()


@inline
def hash_contexts(contexts: Records, values: Integers) -> None:
    key = 0
    for context in contexts:
        key = key if context.extends else context.first_key
        for place in range(context.n_values):
            key = mix(key, values[context.values[place]])
        context.key = key
