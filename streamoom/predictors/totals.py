"""Totals over the whole stream: how often each symbol has come, and how often a new one has."""

import numpy as np

from streamoom._native.arrays import enlarged
from streamoom._native.jit import Flags, Record, Records, bulk_kernel, inline, record, wide
from streamoom._storage.fields import saved
from streamoom.context import ranking
from streamoom.context.rules import novelty, snml2_weight

STREAM = record(
    clock=saved(np.int64),  # symbols learnt
    n_new=saved(np.int64),  # symbols that were new when they came
    n_codes=np.int64,  # all codes are below this
    n_known=np.int64,  # codes that have a symbol; the others are vacant
    closed_size=np.int64,  # 0 for an open alphabet
    tally=np.int64,  # the sum over the codes
    gains=saved(np.float64),  # the sum over the codes
    written=saved(np.int64),  # positions ever appended to the text
    usual_gap=saved(np.float64),  # between two events of one key, on the clock
    generation=saved(np.int64),  # how often the tree has been started anew
)
SYMBOL = record(
    tally=saved(np.int64),
    gain=saved(np.float64),  # its sNML2 weight, above that of an unseen symbol
    used=saved(np.int64),  # the clock when it last came
    position=np.int32,  # in the distributions that users see
    n_owners=saved(np.int32),  # forgotten symbols that had this code
)


@inline
def is_known(stream: Record, symbols: Records, code: int) -> bool:
    """Whether a symbol that has been enrolled has this code."""
    if code >= stream.n_codes:
        return False
    return bool(stream.n_known == stream.n_codes or symbols[code].tally > 0)


@inline
def unit_and_novelty(stream: Record, gains: float) -> tuple[float, float]:
    """A sequential rule's probability of a code with no gain, and that of any new symbol.

    `gains` is the sum over all codes. A code's own probability is the unit times 1 + its gain.
    """
    if stream.closed_size > 0:
        unit = 1 / (stream.closed_size + gains)
        return unit, unit * (stream.closed_size - stream.n_known)
    if stream.n_known == 0:
        return 0.0, 1.0
    novel = novelty(stream.n_new, stream.clock)
    return (1 - novel) / (stream.n_known + gains), novel


@inline
def count(stream: Record, symbols: Records, nodes: Records, code: int, is_new: bool) -> None:
    """Count a symbol. A new one is enrolled with the next code, or with a vacant one."""
    if is_new:
        stream.n_codes = max(stream.n_codes, code + 1)
        stream.n_known += 1
        stream.n_new += 1
    symbol = symbols[code]
    stream.clock += 1
    stream.tally += 1
    symbol.tally += 1
    symbol.used = stream.clock
    gain = snml2_weight(symbol.tally) - 1
    stream.gains += gain - symbol.gain
    symbol.gain = gain
    if len(nodes) > 0:
        ranking.promote(nodes, symbols, len(nodes) - 1, code, wide(1))


def ranked(nodes: Records, symbols: Records) -> Records:
    """A ranking with a node for each of these codes, and then its anchor. `nodes` is the last."""
    larger = enlarged(nodes[:-1], len(symbols) + 1)
    if len(nodes):
        larger[-1] = nodes[-1]
    else:
        _rank_all(larger, symbols)
    return larger


@bulk_kernel
def _rank_all(nodes: Records, symbols: Records) -> None:
    ranking.clear(nodes, len(symbols))
    for code in range(len(symbols)):
        if symbols[code].tally > 0:
            ranking.promote(nodes, symbols, len(symbols), code, symbols[code].tally)


@bulk_kernel
def forget(stream: Records, symbols: Records, nodes: Records, forgotten: Flags) -> None:
    """Leave those codes vacant."""
    stream[0].gains = 0.0
    for code, symbol in enumerate(symbols[: len(forgotten)]):
        if forgotten[code]:
            if len(nodes) > 0:
                ranking.remove(nodes, symbols, len(nodes) - 1, code)
            stream[0].n_known -= 1
            stream[0].tally -= symbol.tally
            symbol.tally, symbol.gain, symbol.n_owners = 0, 0.0, symbol.n_owners + 1
        stream[0].gains += symbol.gain
