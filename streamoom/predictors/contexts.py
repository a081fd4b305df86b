"""The context part: which contexts it looks at, and how a code is spelt in digits.

Codes follow the order in which symbols first came. The first digit is the code modulo 15, and its
sixteenth value means a new symbol. Later digits are base 16, and are spelt only while several codes
remain. So 15 symbols take one digit, 240 take two and 61,440 take four.
"""

import numpy as np

from streamoom.context.matching import expected_symbol, has_forked
from streamoom.context.table import mix, tick
from streamoom.context.ukkonen import Tree
from streamoom.jit import Floats, Record, inline, subroutine
from streamoom.lanes import WIDTH, Lanes, exact_total, first, lane, one_hot
from streamoom.predictors.blend import (
    FIRST_NESTED,
    N_CONTEXTS,
    N_WEIGHT_SETS,
    Blend,
    Choice,
    expect_lines,
    learn_digit,
    predict_digit,
)
from streamoom.predictors.histories import Histories, back

_NEW = WIDTH - 1
_FIRST_RADIX = WIDTH - 1
_ORDERS = (1, 2, 3, 4, 6, 10)
_MAX_DIGITS = 8
LINES_PER_SYMBOL = N_CONTEXTS * _MAX_DIGITS

# Sixteen classes of match length, finer where matches are short.
_LENGTH_BOUNDS = [1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 24, 32, 64, 256]
_LENGTH_CLASSES = np.searchsorted(_LENGTH_BOUNDS, np.arange(257), "right").astype(np.uint8)


@subroutine
def select(blend: Blend, histories: Histories, slot: int, tree: Tree, query: Record) -> None:
    """Work out the contexts of this history, for the functions below."""
    head, inputs = histories.heads[slot], blend.inputs
    last = back(histories, slot, 1)
    length_class = _LENGTH_CLASSES[min(head.matched, 256)]
    query.expected = expected_symbol(tree, head)
    query.match_kind = 8 * length_class + 2 * (head.hits & 3) + has_forked(tree, head)
    query.weight_set = last & (N_WEIGHT_SETS - 1)

    inputs[0].context = _seed(0)
    inputs[1].context = mix(_seed(1), back(histories, slot, 2))
    inputs[2].context = mix(mix(_seed(2), back(histories, slot, 3)), back(histories, slot, 4))
    inputs[3].context = mix(mix(_seed(3), query.expected), length_class)
    inputs[4].context = mix(mix(_seed(4), head.seen), last)
    key, lag = _seed(FIRST_NESTED), 0
    for k, order in enumerate(_ORDERS):
        while lag < order:
            lag += 1
            key = mix(key, back(histories, slot, lag))
        inputs[FIRST_NESTED + k].context = key
    expect_lines(blend, _node(0, 1))


@inline
def _seed(context: int) -> int:
    return (context + 1) << 40


@inline
def _node(remainder: int, modulus: int) -> int:
    """Names the digit that tells apart the codes with this remainder."""
    return modulus + remainder


@inline
def _choice(query: Record, known: int, remainder: int, modulus: int) -> Choice:
    radix = _FIRST_RADIX if modulus == 1 else WIDTH
    n_values = (np.uint32(known - remainder + modulus - 1)) // np.uint32(modulus)
    allowed = first(min(np.int64(n_values), radix))
    if modulus == 1 and query.admits_new:
        allowed += one_hot(_NEW)
    expected = -1
    if query.expected >= 0 and np.uint32(query.expected) % np.uint32(modulus) == remainder:
        expected = _digit(query.expected, modulus)
    return Choice(_node(remainder, modulus), allowed, expected, query.match_kind, query.weight_set)


@inline
def _digit(code: int, modulus: int) -> int:
    if modulus == 1:
        return code % _FIRST_RADIX
    return int(np.int64(np.uint32(code) // np.uint32(modulus)) & (WIDTH - 1))


@inline
def _next_modulus(modulus: int) -> int:
    return _FIRST_RADIX if modulus == 1 else modulus * WIDTH


@subroutine
def _distribution(blend: Blend, choice: Choice) -> tuple[Lanes, float]:
    weights = predict_digit(blend, choice)
    return weights, 1 / exact_total(weights)


@subroutine
def probability(
    blend: Blend, query: Record, known: int, code: int, clock: int, learn: bool
) -> float:
    """The probability of a code, or from `known` up of any new symbol; and then learn it."""
    modulus = _FIRST_RADIX
    while code < known and code % modulus + modulus < known:
        expect_lines(blend, _node(code % modulus, modulus))
        modulus *= WIDTH
    result, remainder, modulus = 1.0, 0, 1
    while True:
        choice = _choice(query, known, remainder, modulus)
        digit = _digit(code, modulus) if code < known else _NEW
        weights, scale = _distribution(blend, choice)
        result *= lane(weights, digit) * scale
        if learn:
            learn_digit(blend, choice, weights * scale, digit, tick(blend.table, clock), clock)
        remainder, modulus = remainder + digit * modulus, _next_modulus(modulus)
        if code >= known or remainder + modulus >= known:
            return result


@inline
def spread(blend: Blend, query: Record, known: int, out: Floats) -> None:
    """Write each code's probability, and at `known` that of any new symbol."""
    out[0], modulus = 1.0, 1
    while modulus == 1 or modulus < known:
        wider = _next_modulus(modulus)
        # out[remainder] holds the mass of all codes with that remainder, until it is split.
        for remainder in range(1 if modulus == 1 else min(modulus, known - modulus)):
            weights, scale = _distribution(blend, _choice(query, known, remainder, modulus))
            if modulus == 1:
                novel = lane(weights, _NEW) * scale
            scale *= out[remainder]
            for digit, code in enumerate(range(remainder, min(known, wider), modulus)):
                out[code] = lane(weights, digit) * scale
        modulus = wider
    out[known] = novel
