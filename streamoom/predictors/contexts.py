"""The context part: which contexts it looks at, and how a code is spelt in digits.

Codes follow the order in which symbols first came. The first digit is the code modulo 15, and its
sixteenth value means a new symbol. Later digits are base 16, and are spelt only while several codes
remain. So 15 symbols take one digit, 240 take two and 61,440 take four.
"""

import numpy as np

from streamoom._native.jit import Floats, Record, inline, subroutine, wide
from streamoom._native.simd import WIDTH, first, one_hot, store
from streamoom.context.matching import expected_symbol, has_forked
from streamoom.context.table import mix, tick
from streamoom.context.ukkonen import Tree
from streamoom.predictors.blend import (
    FIRST_NESTED,
    MAX_DIGITS,
    N_CONTEXTS,
    N_WEIGHT_SETS,
    Blend,
    add_lines,
    fetch_lines,
    find_lines,
    learn_digit,
    locate_lines,
    predict_digit,
)
from streamoom.predictors.histories import Histories, back

_NEW = WIDTH - 1
_FIRST_RADIX = WIDTH - 1
_ORDERS = (1, 2, 3, 4, 7)
LINES_PER_SYMBOL = N_CONTEXTS * MAX_DIGITS

# Sixteen classes of match length, finer where matches are short.
_LENGTH_BOUNDS = [1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 24, 32, 64, 256]
_LENGTH_CLASSES = np.searchsorted(_LENGTH_BOUNDS, np.arange(257), "right").astype(np.uint8)


@subroutine
def select(blend: Blend, histories: Histories, slot: int, tree: Tree, query: Record) -> None:
    """Work out the contexts of this history, for the functions below."""
    head, contexts = histories.heads[slot], blend.contexts
    last = back(histories, slot, 1)
    length_class = _LENGTH_CLASSES[min(head.matched, 256)]
    query.expected = expected_symbol(tree, head)
    query.match_kind = 8 * length_class + 2 * (head.hits & 3) + has_forked(tree, head)
    query.weight_set = last & (N_WEIGHT_SETS - 1)

    contexts[0] = _seed(0)
    contexts[1] = mix(_seed(1), back(histories, slot, 2))
    contexts[2] = mix(mix(_seed(2), back(histories, slot, 3)), back(histories, slot, 4))
    contexts[3] = mix(mix(_seed(3), query.expected), length_class)
    contexts[4] = mix(mix(_seed(4), head.seen), last)
    key, lag = _seed(FIRST_NESTED), 0
    for k, order in enumerate(_ORDERS):
        while lag < order:
            lag += 1
            key = mix(key, back(histories, slot, lag))
        contexts[FIRST_NESTED + k] = key


@inline
def _seed(context: int) -> int:
    return (context + 1) << 40


@inline
def _node(remainder: int, modulus: int) -> int:
    """Names the digit that tells apart the codes with this remainder."""
    return modulus + remainder


@inline
def _pose(digit: Record, query: Record, known: int, remainder: int, modulus: int) -> None:
    radix = _FIRST_RADIX if modulus == 1 else WIDTH
    n_values = np.uint32(known - remainder + modulus - 1) // np.uint32(modulus)
    novel = _NEW if modulus == 1 and query.admits_new else -1
    store(digit.allowed, 0, first(min(wide(n_values), radix)) + one_hot(novel))
    on_path = query.expected >= 0 and np.uint32(query.expected) % np.uint32(modulus) == remainder
    digit.expected = _value(query.expected, modulus) if on_path else -1
    digit.node = _node(remainder, modulus)


@inline
def _value(code: int, modulus: int) -> int:
    if modulus == 1:
        return code % _FIRST_RADIX
    return wide(np.uint32(code) // np.uint32(modulus)) & (WIDTH - 1)


@inline
def _next_modulus(modulus: int) -> int:
    return _FIRST_RADIX if modulus == 1 else modulus * WIDTH


@inline
def spell(blend: Blend, query: Record, known: int, code: int) -> None:
    """Set out the digits of a code; from `known` up, of any new symbol."""
    query.n_digits, remainder, modulus = 0, 0, 1
    while modulus == 1 or (code < known and remainder + modulus < known):
        digit = blend.digits[query.n_digits]
        _pose(digit, query, known, remainder, modulus)
        locate_lines(blend, digit)
        digit.value = _value(code, modulus) if code < known else _NEW
        remainder, modulus = remainder + digit.value * modulus, _next_modulus(modulus)
        query.n_digits += 1


@inline
def fetch(blend: Blend, query: Record) -> None:
    """Waiting for memory takes most of a step, so wait for all the lines at once."""
    for place in range(query.n_digits):
        fetch_lines(blend, blend.digits[place])


@subroutine
def _predict(blend: Blend, query: Record, n_digits: int) -> None:
    for place in range(n_digits):
        find_lines(blend, blend.digits[place])
    for place in range(n_digits):
        predict_digit(blend, query, blend.digits[place])


@inline
def probability(blend: Blend, query: Record) -> float:
    """Of the code that was spelt."""
    _predict(blend, query, query.n_digits)
    result = 1.0
    for place in range(query.n_digits):
        digit = blend.digits[place]
        result *= digit.proba[digit.value] * digit.scale
    return result


@subroutine
def learn(blend: Blend, query: Record, clock: int) -> None:
    """Follows `probability`."""
    now = tick(blend.table, clock)
    for place in range(query.n_digits):
        learn_digit(blend, query, blend.digits[place], now, clock)
    for place in range(query.n_digits):
        add_lines(blend, blend.digits[place], now)


@inline
def spread(blend: Blend, query: Record, known: int, out: Floats) -> None:
    """Write each code's probability, and at `known` that of any new symbol."""
    digit, out[0], modulus = blend.digits[0], 1.0, 1
    while modulus == 1 or modulus < known:
        wider = _next_modulus(modulus)
        # out[remainder] holds the mass of all codes with that remainder, until it is split.
        for remainder in range(1 if modulus == 1 else min(modulus, known - modulus)):
            _pose(digit, query, known, remainder, modulus)
            locate_lines(blend, digit)
            _predict(blend, query, wide(1))
            scale = digit.scale * out[remainder]
            for value, code in enumerate(range(remainder, min(known, wider), modulus)):
                out[code] = digit.proba[value] * scale
            if modulus == 1:
                out[known] = digit.proba[_NEW] * scale
        modulus = wider
