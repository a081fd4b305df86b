"""How a code is spelt in digits, each of which is a choice among 16.

The first digit is the code modulo 15, and its sixteenth value means a new symbol. Later digits are
base 16, and are spelt only while several codes remain. So 15 symbols take one digit, 240 take two
and 61,440 take four.

The digits form a tree. A node holds the codes that have one remainder by one modulus, and its
number is the sum of those two, which is below the number of codes unless it is the root.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamoom._native.jit import Record, Records, bulk_kernel, inline, wide
from streamoom._native.simd import WIDTH, first, one_hot, store

NEW = WIDTH - 1  # a value of the first digit
_FIRST_RADIX = WIDTH - 1


class Vacancies(NamedTuple):
    """The branches that lead only to vacant codes, which must get no probability."""

    branches: NDArray[np.uint16]  # for each node, a bit for each value. Later nodes have none


@inline
def value_of(code: int, modulus: int) -> int:
    if modulus == 1:
        return code % _FIRST_RADIX
    return wide(np.uint32(code) // np.uint32(modulus)) & (WIDTH - 1)


@inline
def next_modulus(modulus: int) -> int:
    return _FIRST_RADIX if modulus == 1 else modulus * WIDTH


@inline
def is_node(n_codes: int, remainder: int, modulus: int) -> bool:
    """Whether these codes need another digit."""
    return modulus == 1 or remainder + modulus < n_codes


@inline
def set_out(
    digit: Record, query: Record, vacancies: Vacancies, n_codes: int, remainder: int, modulus: int
) -> None:
    """Say which node a digit belongs to, which values it can have, and which the match expects."""
    radix = _FIRST_RADIX if modulus == 1 else WIDTH
    n_values = np.uint32(n_codes - remainder + modulus - 1) // np.uint32(modulus)
    novel = NEW if modulus == 1 and query.admits_new else -1
    store(digit.allowed, 0, first(min(wide(n_values), radix)) + one_hot(novel))
    on_path = query.expected >= 0 and np.uint32(query.expected) % np.uint32(modulus) == remainder
    digit.expected = value_of(query.expected, modulus) if on_path else -1
    digit.node = node = modulus + remainder
    if node < len(vacancies.branches) and vacancies.branches[node]:
        for value in range(WIDTH):
            if vacancies.branches[node] >> value & 1:
                digit.allowed[value] = 0


@inline
def occupy(vacancies: Vacancies, code: int) -> None:
    """Open the branches that lead to a code."""
    modulus = 1
    while modulus + code % modulus < len(vacancies.branches):
        vacancies.branches[modulus + code % modulus] &= ~(1 << value_of(code, modulus))
        modulus = next_modulus(modulus)


def find_vacancies(symbols: Records) -> Vacancies:
    """Given the totals of every code, in an open alphabet."""
    vacancies = Vacancies(np.zeros(len(symbols) + 2, np.uint16))
    _close_vacant_branches(vacancies, symbols)
    return vacancies


@bulk_kernel
def _close_vacant_branches(vacancies: Vacancies, symbols: Records) -> None:
    for code in range(len(symbols)):
        modulus = 1
        while symbols[code].tally == 0 and is_node(len(symbols), code % modulus, modulus):
            vacancies.branches[modulus + code % modulus] |= 1 << value_of(code, modulus)
            modulus = next_modulus(modulus)
    for code in range(len(symbols)):
        if symbols[code].tally > 0:
            occupy(vacancies, code)
