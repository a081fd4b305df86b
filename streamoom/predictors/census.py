"""The stream as a whole: how often each symbol has come, and how often a new one has."""

import numpy as np

from streamoom._native.jit import Record, Records, inline, record
from streamoom.context.rules import novelty, snml2_weight

STREAM = record(
    clock=np.int64,  # symbols learnt
    known=np.int64,  # codes in use
    n_new=np.int64,  # symbols that were new when they came
    gains=np.float64,  # the sum over the codes
    tally=np.int64,  # the sum over the codes
    closed_size=np.int64,  # 0 for an open alphabet
    written=np.int64,  # positions ever appended to the text
    usual_gap=np.float64,  # between two events of one key, on the clock
    generation=np.int64,  # how often the tree has been started anew
)
SYMBOL = record(
    tally=np.int64,
    gain=np.float64,  # by sNML2
    used=np.int64,  # the clock when it last came
    position=np.int64,  # in the distributions that users see
)


@inline
def share(stream: Record, gains: float, novel: float) -> tuple[float, float]:
    """A sequential rule's probability of a code with no gain, and of any new symbol.

    `gains` is the sum over all codes, and `novel` is from `open_novelty`.
    """
    if stream.closed_size > 0:
        unit = 1 / (stream.closed_size + gains)
        return unit, unit * (stream.closed_size - stream.known)
    return (1 - novel) / (stream.known + gains) if stream.known > 0 else 0.0, novel


@inline
def open_novelty(stream: Record) -> float:
    if stream.closed_size > 0:
        return 0.0
    return novelty(stream.n_new, stream.clock) if stream.known > 0 else 1.0


@inline
def enrol(stream: Record, census: Records, code: int) -> None:
    """Give a code to a new symbol. At the memory bound, another symbol had it before."""
    symbol = census[code]
    stream.tally -= symbol.tally
    stream.gains = max(stream.gains - symbol.gain, 0.0)
    symbol.tally, symbol.gain = 0, 0.0
    stream.known = max(stream.known, code + 1)
    stream.n_new += 1


@inline
def count(stream: Record, census: Records, code: int, weigh: bool) -> None:
    symbol = census[code]
    stream.clock += 1
    stream.tally += 1
    symbol.tally += 1
    symbol.used = stream.clock
    if weigh:
        gain = snml2_weight(symbol.tally) - 1
        stream.gains += gain - symbol.gain
        symbol.gain = gain
