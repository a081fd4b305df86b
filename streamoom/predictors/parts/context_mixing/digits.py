"""How a code is spelt in digits, each of which is a choice among 16.

The first digit is the code modulo 15, and its sixteenth value means a new symbol. Later digits are
base 16, and are spelt only while several codes remain. So 15 symbols take one digit, 240 take two
and 61,440 take four.

The digits form a tree. A node holds the codes that have one remainder by one modulus, and its
number is the sum of those two, which is below the number of codes unless it is the root.
"""

import numpy as np

from streamoom._native.jit import Record, Records, bulk_kernel, inline, record, subroutine, wide
from streamoom._native.simd import WIDTH, first, one_hot, store

NEW = WIDTH - 1  # a value of the first digit
_FIRST_RADIX = WIDTH - 1


NODE = record(
    # The most of the node's probability that one code can get; TRAINED if rows may say otherwise.
    peak=np.float32,
    vacant=np.uint16,  # a bit for each value that leads only to vacant codes
)
TRAINED = 2.0  # a code there has come twice. Until then, a node has no rows and is uniform


@inline
def value_of(code: int, modulus: int) -> int:
    if modulus == 1:
        return code % _FIRST_RADIX
    return wide(np.uint32(code) // np.uint32(modulus)) & (WIDTH - 1)


@inline
def next_modulus(modulus: int) -> int:
    return _FIRST_RADIX if modulus == 1 else modulus * WIDTH


@inline
def named_by(node: int) -> tuple[int, int]:
    """The remainder and the modulus of the node with that number."""
    modulus = 1
    while next_modulus(modulus) <= node:
        modulus = next_modulus(modulus)
    return node - modulus, modulus


@inline
def is_node(n_codes: int, remainder: int, modulus: int) -> bool:
    """Whether these codes need another digit."""
    return modulus == 1 or remainder + modulus < n_codes


@inline
def n_values(n_codes: int, remainder: int, modulus: int) -> int:
    """How many values of a node's digit lead to codes."""
    count = wide(np.uint32(n_codes - remainder + modulus - 1) // np.uint32(modulus))
    return min(count, _FIRST_RADIX if modulus == 1 else WIDTH)


@inline
def set_out(
    digit: Record, query: Record, nodes: Records, stream: Record, remainder: int, modulus: int
) -> None:
    """Say which node a digit belongs to, which values it can have, and which the match expects."""
    novel = NEW if modulus == 1 and query.admits_new else -1
    store(digit.allowed, 0, first(n_values(stream.n_codes, remainder, modulus)) + one_hot(novel))
    on_path = query.expected >= 0 and np.uint32(query.expected) % np.uint32(modulus) == remainder
    digit.expected = value_of(query.expected, modulus) if on_path else -1
    digit.node = node = modulus + remainder
    if stream.n_known < stream.n_codes and nodes[node].vacant:
        for value in range(WIDTH):
            if nodes[node].vacant >> value & 1:
                digit.allowed[value] = 0


@inline
def peak_of(nodes: Records, symbols: Records, n_codes: int, remainder: int, modulus: int) -> float:
    """The `peak` of a node or of a single code: 0 if it is vacant."""
    if is_node(n_codes, remainder, modulus):
        return float(nodes[modulus + remainder].peak)
    return float(min(symbols[remainder].tally, TRAINED))


@subroutine
def _survey(nodes: Records, symbols: Records, n_codes: int, remainder: int, modulus: int) -> None:
    """Work out a node's fields from those below it."""
    node, most, n_open = nodes[modulus + remainder], 0.0, 0
    node.vacant = 0
    for value in range(n_values(n_codes, remainder, modulus)):
        peak = peak_of(nodes, symbols, n_codes, remainder + value * modulus, next_modulus(modulus))
        node.vacant |= (peak == 0) << value
        most, n_open = max(most, peak), n_open + (peak > 0)
    node.peak = most if most == TRAINED else most / max(n_open, 1)


@inline
def survey_path(nodes: Records, symbols: Records, n_codes: int, code: int) -> int:
    """Update the nodes above a code that has come for the first or second time.

    Returns the modulus of the last one that leads to other codes too.
    """
    modulus, fork = 1, 0
    while is_node(n_codes, code % next_modulus(modulus), next_modulus(modulus)):
        modulus = next_modulus(modulus)
    while modulus > 0:
        _survey(nodes, symbols, n_codes, code % modulus, modulus)
        branches = (1 << n_values(n_codes, code % modulus, modulus)) - 1
        others = branches & ~(nodes[modulus + code % modulus].vacant | 1 << value_of(code, modulus))
        fork = modulus if fork == 0 and others else fork
        modulus = 1 if modulus == _FIRST_RADIX else modulus // WIDTH
    return fork


@bulk_kernel
def survey_all(nodes: Records, symbols: Records, n_codes: int) -> None:
    modulus = 1
    while next_modulus(modulus) < n_codes:
        modulus = next_modulus(modulus)
    while modulus > 0:
        for remainder in range(1 if modulus == 1 else min(modulus, n_codes - modulus)):
            _survey(nodes, symbols, n_codes, remainder, modulus)
        modulus = 1 if modulus == _FIRST_RADIX else modulus // WIDTH
