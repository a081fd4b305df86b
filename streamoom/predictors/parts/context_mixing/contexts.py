"""The table of contexts that the context mixer looks at, and how each gets its key.

A context is a list of values, which are hashed together. They are taken from one array, which
holds what is known about the history and then the event's other inputs.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamoom._native.jit import Integers, Records, inline, record
from streamoom.context.table import mix

# Places in the array of values. Those below N_LAGS hold the last symbols, the latest first.
N_LAGS = 7
EXPECTED = N_LAGS  # the symbol that followed the longest match in the suffix tree
MATCH_LENGTH = N_LAGS + 1  # that match's length, in sixteen classes
SEEN = N_LAGS + 2  # the set of symbols that the sequence has had
FIRST_INPUT = N_LAGS + 3  # `shared.inputs` begins here

_MOST_VALUES = 4  # in one context, beside those of the context that it extends


class Context(NamedTuple):
    """One row of the table.

    As in PPM, counts are smoothed towards the estimate of a shorter context: here the last one
    above that has `backoff`. A context with no `seed` extends the one just above it, and is looked
    up only once that has repeated.
    """

    name: str  # saved weights are found by it
    seed: int | None  # saved rows are found by it, so it never changes
    values: tuple[int, ...]
    first_weight: float = 0.05
    backoff: bool = False


CONTEXTS = (
    Context("order 0", 1, (), 1.0, backoff=True),
    # Sparse contexts, as in PAQ, suit records and tables.
    Context("second last", 2, (1,)),
    Context("third and fourth last", 3, (2, 3)),
    Context("longest match", 4, (EXPECTED, MATCH_LENGTH)),
    Context("seen and last", 5, (SEEN, 0)),
    Context("order 1", 6, (0,), 0.5, backoff=True),
    Context("order 2", None, (1,), 0.5, backoff=True),
    Context("order 3", None, (2,), 0.5, backoff=True),
    Context("order 4", None, (3,), 0.5, backoff=True),
    Context("order 7", None, (4, 5, 6), 0.5, backoff=True),
)

_COMPILED = record(
    key=np.int64,  # for the history in question
    first_key=np.int64,
    values=(np.uint16, _MOST_VALUES),
    n_values=np.uint8,
    extends=np.bool_,
    backoff=np.bool_,
)


def compiled(contexts: Sequence[Context]) -> Records:
    """The table as kernels read it."""
    padding = (0,) * _MOST_VALUES
    rows = [
        (0, (seed or 0) << 40, (values + padding)[:_MOST_VALUES], len(values), not seed, backoff)
        for _, seed, values, _, backoff in contexts
    ]
    assert all(len(context.values) <= _MOST_VALUES for context in contexts)
    return np.array(rows, _COMPILED)


@inline
def hash_contexts(contexts: Records, values: Integers) -> None:
    key = 0
    for k in range(len(contexts)):
        context = contexts[k]
        key = key if context.extends else context.first_key
        for place in range(context.n_values):
            key = mix(key, values[context.values[place]])
        context.key = key
