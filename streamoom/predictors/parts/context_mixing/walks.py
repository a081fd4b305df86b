"""Walks down the tree of digits: to every code, to the likeliest, or to one at random.

`parts/interface.py` describes the three. Each serves the context part, with None for `fields`, and
the part for fields, whose arrays then correct each digit.
"""

import math
from typing import TypeAlias

from streamoom._native.jit import Floats, Record, inline, subroutine, wide
from streamoom._native.simd import WIDTH, load, store
from streamoom.context.ranking import NONE
from streamoom.context.table import Table
from streamoom.predictors import offers
from streamoom.predictors.offers import Search
from streamoom.predictors.parts.context_mixing import digits
from streamoom.predictors.parts.context_mixing.digits import (
    ALL_OTHERS,
    FAVOURITES,
    NEW,
    OTHER,
    Spelling,
    is_node,
    next_modulus,
)
from streamoom.predictors.parts.context_mixing.network import (
    MAX_DIGITS,
    Network,
    choose_weights,
    fetch_rows,
    locate_rows,
    predict_digit,
)
from streamoom.predictors.records.correction import Correction, correct_in_place

Corrector: TypeAlias = tuple[Correction, Table] | None

_MOST_CODE_BITS = 4 * MAX_DIGITS


@subroutine
def predict_digits(network: Network, n_digits: int) -> None:
    for place in range(n_digits):
        choose_weights(network, network.digits[place])
    for place in range(n_digits):
        predict_digit(network, network.digits[place])


@subroutine
def _predict_node(
    network: Network, spelling: Spelling, fields: Corrector, remainder: int, modulus: int
) -> None:
    """Put the distribution of one node's digit in the network's first."""
    digit = network.digits[0]
    if not digits.set_out(digit, network.query[0], spelling, remainder, modulus):
        store(digit.proba, 0, load(digit.allowed, 0))
        digit.scale = 1.0
        return
    locate_rows(network, digit)
    fetch_rows(network, digit)
    predict_digits(network, wide(1))
    if fields is not None:
        correct_in_place(fields[0], fields[1], digit)


@inline
def spread(
    network: Network,
    spelling: Spelling,
    fields: Corrector,
    stream: Record,
    vote: Record,
    out: Floats,
    masses: Floats,
) -> None:
    n_codes, digit, modulus = stream.n_codes, network.digits[0], ALL_OTHERS
    _predict_node(network, spelling, fields, wide(0), wide(FAVOURITES))
    for place, code in enumerate(spelling.head[0].favourites):
        if code != digits.NOBODY:
            out[code] += vote.weight * (digit.proba[place] * digit.scale)
    masses[0] = digit.proba[OTHER] * digit.scale
    while is_node(n_codes, wide(0), modulus):
        wider = next_modulus(modulus)
        # masses[remainder] is that of all codes with that remainder, until it is split.
        for remainder in range(1 if modulus == ALL_OTHERS else min(modulus, n_codes - modulus)):
            _predict_node(network, spelling, fields, remainder, modulus)
            scale = digit.scale * masses[remainder]
            for value, code in enumerate(range(remainder, min(n_codes, wider), modulus)):
                masses[code] = digit.proba[value] * scale
            if modulus == ALL_OTHERS:
                out[-1] += vote.weight * (digit.proba[NEW] * scale)
        modulus = wider
    for code in range(n_codes):
        out[code] += vote.weight * masses[code]


@inline
def offer(
    network: Network,
    spelling: Spelling,
    fields: Corrector,
    stream: Record,
    vote: Record,
    search: Search,
    node: int,
    mass: float,
) -> None:
    digit = network.digits[0]
    remainder, modulus = digits.named_by(max(node, FAVOURITES))
    offers.set_floor(search, vote, 0.0)
    _predict_node(network, spelling, fields, remainder, modulus)
    for value in range(NEW if modulus == ALL_OTHERS else WIDTH):
        child, wider = digits.below(spelling, remainder, modulus, value)
        share = mass * (digit.proba[value] * digit.scale)
        if share > 0 and is_node(stream.n_codes, child, wider):
            is_uneven = value == digit.expected or wider == ALL_OTHERS
            peak = 1.0 if is_uneven else min(spelling.nodes[wider + child].peak, 1.0)
            # A little less higher up, so that among equal bounds a code is reached at once.
            bound = share * peak * (1 - 1e-7 * (_MOST_CODE_BITS - math.log2(wider)))
            offers.offer(search, vote, bound, wide(NONE), wider + child, share)
        elif share > 0:
            offers.offer_code(search, vote, share, child)


@inline
def draw(
    network: Network, spelling: Spelling, fields: Corrector, stream: Record, search: Search
) -> None:
    digit, remainder, modulus = network.digits[0], wide(0), wide(FAVOURITES)
    _predict_node(network, spelling, fields, remainder, wide(ALL_OTHERS))
    known = 1 - digit.proba[NEW] * digit.scale
    while is_node(stream.n_codes, remainder, modulus):
        _predict_node(network, spelling, fields, remainder, modulus)
        if modulus <= ALL_OTHERS:
            digit.proba[OTHER] *= known if modulus == FAVOURITES else 0.0
        total, chosen = 0.0, 0
        for value in range(WIDTH):
            total += digit.proba[value]
        point = offers.random_point(search) * total
        for value in range(WIDTH):
            if digit.proba[value] > 0 and point >= 0:
                point, chosen = point - digit.proba[value], value
        remainder, modulus = digits.below(spelling, remainder, modulus, chosen)
    search.head[0].drawn = remainder
