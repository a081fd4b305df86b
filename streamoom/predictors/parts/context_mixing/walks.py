"""Walks down the tree of digits: to every code, to the likeliest, or to one at random.

`parts/interface.py` describes the three. Each serves the context part, with None for `fields`, and
the part for fields, whose arrays then correct each digit.
"""

import math
from typing import TypeAlias

from streamoom._native.jit import Floats, Record, Records, inline, subroutine, wide
from streamoom.context.ranking import NONE
from streamoom.context.table import Table
from streamoom.predictors import offers
from streamoom.predictors.offers import Search
from streamoom.predictors.parts.context_mixing import digits
from streamoom.predictors.parts.context_mixing.digits import NEW, is_node, next_modulus
from streamoom.predictors.parts.context_mixing.network import (
    MAX_DIGITS,
    Network,
    find_rows,
    locate_rows,
    predict_digit,
)
from streamoom.predictors.records.correction import Correction, correct_in_place

Corrector: TypeAlias = tuple[Correction, Table] | None

_MOST_CODE_BITS = 4 * MAX_DIGITS + 4


@subroutine
def predict_digits(network: Network, n_digits: int) -> None:
    for place in range(n_digits):
        find_rows(network, network.digits[place])
    for place in range(n_digits):
        predict_digit(network, network.digits[place])


@subroutine
def _predict_node(
    network: Network,
    nodes: Records,
    fields: Corrector,
    stream: Record,
    remainder: int,
    modulus: int,
) -> None:
    """Put the distribution of one node's digit in the network's first."""
    digits.set_out(network.digits[0], network.query[0], nodes, stream, remainder, modulus)
    locate_rows(network, network.digits[0])
    predict_digits(network, wide(1))
    if fields is not None:
        correct_in_place(fields[0], fields[1], network.digits[0])


@inline
def spread(
    network: Network,
    nodes: Records,
    fields: Corrector,
    stream: Record,
    vote: Record,
    out: Floats,
    masses: Floats,
) -> None:
    n_codes = stream.n_codes
    digit, masses[0], modulus = network.digits[0], 1.0, 1
    while is_node(n_codes, wide(0), modulus):
        wider = next_modulus(modulus)
        # masses[remainder] is that of all codes with that remainder, until it is split.
        for remainder in range(1 if modulus == 1 else min(modulus, n_codes - modulus)):
            _predict_node(network, nodes, fields, stream, remainder, modulus)
            scale = digit.scale * masses[remainder]
            for value, code in enumerate(range(remainder, min(n_codes, wider), modulus)):
                masses[code] = digit.proba[value] * scale
            if modulus == 1:
                out[-1] += vote.weight * (digit.proba[NEW] * scale)
        modulus = wider
    for code in range(n_codes):
        out[code] += vote.weight * masses[code]


@inline
def offer(
    network: Network,
    nodes: Records,
    fields: Corrector,
    stream: Record,
    vote: Record,
    search: Search,
    node: int,
    mass: float,
) -> None:
    digit = network.digits[0]
    remainder, modulus = digits.named_by(max(node, 1))
    wider = next_modulus(modulus)
    offers.set_floor(search, vote, 0.0)
    _predict_node(network, nodes, fields, stream, remainder, modulus)
    for value in range(digits.n_values(stream.n_codes, remainder, modulus)):
        child, share = remainder + value * modulus, mass * (digit.proba[value] * digit.scale)
        if share > 0 and is_node(stream.n_codes, child, wider):
            peak = 1.0 if value == digit.expected else min(nodes[wider + child].peak, 1.0)
            # A little less higher up, so that among equal bounds a code is reached at once.
            bound = share * peak * (1 - 1e-7 * (_MOST_CODE_BITS - math.log2(wider)))
            offers.offer(search, vote, bound, wide(NONE), wider + child, share)
        elif share > 0:
            offers.offer_code(search, vote, share, child)


@inline
def draw(
    network: Network, nodes: Records, fields: Corrector, stream: Record, search: Search
) -> None:
    digit, remainder, modulus = network.digits[0], 0, 1
    while is_node(stream.n_codes, remainder, modulus):
        _predict_node(network, nodes, fields, stream, remainder, modulus)
        n_values, total = digits.n_values(stream.n_codes, remainder, modulus), 0.0
        for value in range(n_values):
            total += digit.proba[value]
        point, value = offers.random_point(search) * total, 0
        while point >= digit.proba[value] and value < n_values - 1:
            point, value = point - digit.proba[value], value + 1
        remainder, modulus = remainder + value * modulus, next_modulus(modulus)
    search.head[0].drawn = remainder
