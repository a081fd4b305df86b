"""Exact normalized maximum likelihood (NML) for the multinomial model, and regret."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from streamoom._core.parameters import choice, whole_number
from streamoom._core.symbols import Symbol, closed_alphabet, encode, outside_alphabet
from streamoom._native.jit import Codes, Integers, bulk_kernel
from streamoom.context.rules import RULES, gain

MAX_TOTAL = 10**12


def nml_codelength(counts: Iterable[int] | Mapping[Any, int]) -> float:
    """The bits that NML gives any one sequence with these counts, one for each symbol.

    Symbols that never came count too: give them 0. Time is linear in the number of symbols,
    and less than linear in the length (Kontkanen and Myllymäki, 2007).

    >>> import streamoom as so
    >>> round(so.nml_codelength([3, 0, 0]), 4)  # log2(53 / 9)
    2.558
    """
    given = counts.values() if isinstance(counts, Mapping) else counts
    tallies = np.array([whole_number("a count", n, 0, MAX_TOTAL) for n in given], np.int64)
    if len(tallies) == 0:
        raise ValueError("counts is empty: it needs a count for each symbol of the alphabet")
    total = whole_number("the sum of the counts", sum(tallies.tolist()), 0, MAX_TOTAL)
    return _best_codelength(tallies) + _log2_normalizer(len(tallies), total)


def regret(
    symbols: Iterable[Any], rule: str = "snml2", alphabet: Sequence[Any] | None = None
) -> float:
    """The bits that a rule spends on a sequence, above the best fixed distribution for it.

    `rule` is "snml1", "snml2", "kt" or "nml". The alphabet defaults to the symbols that occur.

    >>> import streamoom as so
    >>> round(so.regret("111", "snml1", alphabet="01"), 6)  # -log2(1/2 * 2/3 * 3/4)
    2.0
    """
    choice("rule", rule, (*RULES, "nml"))
    members: dict[Symbol, int] = {} if alphabet is None else closed_alphabet(alphabet)
    known, size = list(members), len(members)
    codes = encode(symbols, members, known)
    if alphabet is not None and len(known) > size:
        raise outside_alphabet(known[size])
    if rule == "nml":
        return _log2_normalizer(len(known), len(codes))
    tallies = np.zeros(len(known), np.int64)
    return _sequential_codelength(RULES.index(rule), codes, tallies) - _best_codelength(tallies)


def _best_codelength(tallies: Integers) -> float:
    seen = tallies[tallies > 0]
    return float(seen @ np.log2(seen.sum() / seen))


@bulk_kernel
def _sequential_codelength(rule: int, codes: Codes, tallies: Integers) -> float:
    bits, mass = 0.0, float(len(tallies))
    for code in codes:
        before = gain(rule, tallies[code])
        bits += math.log2(mass / (1 + before))
        tallies[code] += 1
        mass += gain(rule, tallies[code]) - before
    return bits


@bulk_kernel
def _log2_normalizer(size: int, length: int) -> float:
    """log2 C(M, n), by C(M + 2, n) = C(M + 1, n) + n C(M, n) / M; ratios cannot overflow."""
    if size <= 1:
        return 0.0
    # C(2, n) is the sum over k of n! / ((n - k)! n^k), whose terms soon vanish.
    ratio, term = 1.0, 1.0
    for k in range(length):
        term *= 1 - k / length
        ratio += term
        if term < 1e-20:
            break
    bits = math.log2(ratio)
    for smaller in range(1, size - 1):
        ratio = 1 + length / (smaller * ratio)
        bits += math.log2(ratio)
    return bits
