"""How a code is spelt in digits, each of which is a choice among 16.

The first digit names one of 15 favourites, which are the commonest symbols early in the stream,
or says that the code is another. Then comes the code modulo 15, whose sixteenth value means a new
symbol. Later digits are base 16, and are spelt only while several codes remain. A digit that can
have only one value is left out. So most symbols of a text take one digit, and the others two more
among 240 or four more among 61,440.

The digits form a tree. Below the favourites', a node holds the codes that have one remainder by
one modulus. Its number is the sum of those two, which is below the number of codes unless it is 1.
"""

from typing import NamedTuple

import numpy as np

from streamoom._native.jit import (
    Record,
    Records,
    bulk_kernel,
    inline,
    record,
    subroutine,
    unsigned,
    wide,
)
from streamoom._native.simd import WIDTH, bits_as_lanes, store
from streamoom._storage.fields import saved
from streamoom.predictors.histories import UNKNOWN

OTHER = NEW = WIDTH - 1  # a value of the first digit, and one of the second
FAVOURITES, ALL_OTHERS = 0, 1  # the moduli of those digits, and so the numbers of their nodes
_FIRST_RADIX = WIDTH - 1
_SPELT = 2**31  # as a modulus: no digit is left

# A change of favourites loses what was learnt of both, so it is made only in a young stream.
_CHOSEN_BY = 768  # on the clock
_LEAD, _MARGIN = 1.4, 2  # a code's tally must exceed the rarest favourite's times one, plus two
_LEAST_SHARE = 0.3  # of the stream by then, or favourites cost more digits than they save
NOBODY = -1

_HEAD = record(
    favourites=saved(np.int32, NOBODY, "last_code", (WIDTH,)),
    n_places=saved(np.int64, 0, OTHER),  # given out. That of a forgotten symbol stays empty
)
_NODE = record(
    # The most of the node's probability that one code can get; TRAINED if rows may say otherwise.
    peak=np.float32,
    open=np.uint16,  # a bit for each value that leads to a known code
)
TRAINED = 2.0  # a code there has come twice. Until then, a node has no rows and is uniform
_FIRST_NODES = 258


class Spelling(NamedTuple):
    head: Records  # (1,)
    nodes: Records  # by their numbers


def new_spelling() -> Spelling:
    head = np.zeros(1, _HEAD)
    head["favourites"] = NOBODY
    return Spelling(head, np.zeros(_FIRST_NODES, _NODE))


@inline
def place_of(spelling: Spelling, code: int) -> int:
    """The value of a code's first digit."""
    favourites, distance = spelling.head[0].favourites, np.int32(0)
    for place in range(WIDTH):  # with no branch, so that it becomes a few vector instructions
        distance = np.int32(distance + (favourites[place] == np.int32(code)) * (OTHER - place))
    return OTHER - wide(distance)


@inline
def value_of(code: int, modulus: int) -> int:
    """Of a later digit."""
    if modulus == ALL_OTHERS:
        return NEW if code == UNKNOWN else wide(np.uint32(code) % np.uint32(_FIRST_RADIX))
    return wide(np.uint32(code) // np.uint32(modulus)) & (WIDTH - 1)


@inline
def next_modulus(modulus: int) -> int:
    return _FIRST_RADIX if modulus == ALL_OTHERS else modulus * WIDTH


@inline
def below(spelling: Spelling, remainder: int, modulus: int, value: int) -> tuple[int, int]:
    """The remainder and the modulus that a value leads to. Unless `is_node`, that is a code."""
    if modulus == FAVOURITES:
        code = wide(spelling.head[0].favourites[value])
        return (0, ALL_OTHERS) if value == OTHER else (code, _SPELT)
    if modulus == ALL_OTHERS and value == NEW:
        return UNKNOWN, _SPELT
    return remainder + value * modulus, next_modulus(modulus)


@inline
def named_by(node: int) -> tuple[int, int]:
    """The remainder and the modulus of the node with that number."""
    modulus = min(node, ALL_OTHERS)
    while 0 < next_modulus(modulus) <= node:
        modulus = next_modulus(modulus)
    return node - modulus, modulus


@inline
def is_node(n_codes: int, remainder: int, modulus: int) -> bool:
    """Whether these codes need another digit."""
    return modulus <= ALL_OTHERS or remainder + modulus < n_codes


@inline
def n_values(n_codes: int, remainder: int, modulus: int) -> int:
    """How many values of a later digit lead to codes."""
    count = wide(np.uint32(n_codes - remainder + modulus - 1) // np.uint32(modulus))
    return min(count, _FIRST_RADIX if modulus == ALL_OTHERS else WIDTH)


@inline
def set_out(digit: Record, query: Record, spelling: Spelling, remainder: int, modulus: int) -> bool:
    """Say which node a digit belongs to, which values it can have, and which the match expects.

    Returns whether there is a choice.
    """
    digit.node, expected = modulus + remainder, query.expected
    allowed = wide(spelling.nodes[unsigned(modulus + remainder)].open)
    if modulus <= ALL_OTHERS:
        allowed |= query.admits_new << NEW
    store(digit.allowed, 0, bits_as_lanes(allowed))
    digit.expected = -1
    if expected >= 0 and modulus == FAVOURITES:
        digit.expected = query.expected_place
    elif expected >= 0 and query.expected_place == OTHER:
        on_path = wide(np.uint32(expected) % np.uint32(modulus)) == remainder
        digit.expected = value_of(expected, modulus) if on_path else -1
    return allowed & (allowed - 1) != 0


@subroutine
def _survey(
    spelling: Spelling, symbols: Records, n_codes: int, remainder: int, modulus: int
) -> None:
    """Work out a node's fields from those below it."""
    node, wider, most, n_open = spelling.nodes[modulus + remainder], next_modulus(modulus), 0.0, 0
    node.open = 0
    for value in range(n_values(n_codes, remainder, modulus)):
        child = remainder + value * modulus
        if is_node(n_codes, child, wider):
            lower = spelling.nodes[wider + child]
            peak, is_open = float(lower.peak), lower.open != 0
        else:
            peak = float(min(symbols[child].tally, TRAINED))
            is_open = peak > 0 and place_of(spelling, child) == OTHER
        node.open |= is_open << value
        most, n_open = max(most, peak), n_open + is_open
    node.peak = most if most == TRAINED else most / max(n_open, 1)


@inline
def _survey_favourites(spelling: Spelling) -> None:
    nodes, favourites = spelling.nodes, spelling.head[0].favourites
    nodes[FAVOURITES].open = (nodes[ALL_OTHERS].open != 0) << OTHER
    for place in range(OTHER):
        nodes[FAVOURITES].open |= (favourites[place] != NOBODY) << place


@inline
def _narrower(modulus: int) -> int:
    return ALL_OTHERS if modulus == _FIRST_RADIX else modulus // WIDTH


@subroutine
def survey_path(spelling: Spelling, symbols: Records, n_codes: int, code: int) -> int:
    """Update the nodes above a code that has come for the first or second time, or has moved.

    Returns the modulus of the last one that leads to other codes too.
    """
    modulus, fork = ALL_OTHERS, FAVOURITES
    while is_node(n_codes, code % next_modulus(modulus), next_modulus(modulus)):
        modulus = next_modulus(modulus)
    while modulus != FAVOURITES:
        _survey(spelling, symbols, n_codes, code % modulus, modulus)
        others = spelling.nodes[modulus + code % modulus].open & ~(1 << value_of(code, modulus))
        fork = modulus if fork == FAVOURITES and others else fork
        modulus = _narrower(modulus)
    _survey_favourites(spelling)
    return fork


@bulk_kernel
def survey_all(spelling: Spelling, symbols: Records, n_codes: int) -> None:
    """Update every node. A favourite that has been forgotten loses its place."""
    favourites, modulus = spelling.head[0].favourites, ALL_OTHERS
    for place, code in enumerate(favourites):
        if code != NOBODY and symbols[code].tally == 0:
            favourites[place] = NOBODY
    while next_modulus(modulus) < n_codes:
        modulus = next_modulus(modulus)
    while modulus != FAVOURITES:
        for remainder in range(1 if modulus == ALL_OTHERS else min(modulus, n_codes - modulus)):
            _survey(spelling, symbols, n_codes, remainder, modulus)
        modulus = _narrower(modulus)
    _survey_favourites(spelling)


@inline
def choose_favourites(spelling: Spelling, symbols: Records, stream: Record, code: int) -> None:
    """After a code is counted. A new one takes a free place, and a common one the rarest's."""
    head, tally = spelling.head[0], symbols[code].tally
    if tally == 1 and head.n_places < OTHER:
        head.favourites[head.n_places] = code
        head.n_places += 1
    elif stream.clock <= _CHOSEN_BY and head.n_places == OTHER:
        _review_favourites(spelling, symbols, stream, code)


@subroutine
def _review_favourites(spelling: Spelling, symbols: Records, stream: Record, code: int) -> None:
    favourites, rarest, least, together = spelling.head[0].favourites, 0, stream.clock, 0
    for place, favourite in enumerate(favourites):
        if favourite != NOBODY:
            together += symbols[favourite].tally
            if symbols[favourite].tally < least:
                rarest, least = place, symbols[favourite].tally
    if stream.clock == _CHOSEN_BY and together < _LEAST_SHARE * stream.clock:
        for place in range(OTHER):
            _replace(spelling, symbols, stream.n_codes, place, wide(NOBODY))
    elif symbols[code].tally > _LEAD * least + _MARGIN and place_of(spelling, code) == OTHER:
        _replace(spelling, symbols, stream.n_codes, rarest, code)


@inline
def _replace(spelling: Spelling, symbols: Records, n_codes: int, place: int, code: int) -> None:
    favourites = spelling.head[0].favourites
    former, favourites[place] = wide(favourites[place]), code
    for moved in (former, code):
        if moved != NOBODY:
            survey_path(spelling, symbols, n_codes, moved)
