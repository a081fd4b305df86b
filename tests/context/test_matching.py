import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from streamoom._native.jit import kernel, record
from streamoom.context import ukkonen
from streamoom.context.matching import expected_symbol, extend_match

MATCH = record(node=np.int32, matched=np.int32, source=np.int32)
codes = st.lists(st.integers(0, 3), max_size=50).map(bytes)


@kernel
def follow(tree, match, symbol):
    extend_match(tree, match[0], symbol)
    return expected_symbol(tree, match[0])


@given(codes, codes)
def test_a_match_is_the_longest_ending_that_occurs(text, history):
    tree, match = ukkonen.indexed(ukkonen.new_tree(list(text))), np.zeros(1, MATCH)
    for end in range(1, len(history) + 1):
        expected = follow(tree, match, history[end - 1])
        longest = next(history[t:end] for t in range(end + 1) if history[t:end] in text)
        assert text[match[0].source - match[0].matched : match[0].source] == longest
        assert expected < 0 or longest + bytes([expected]) in text


def test_a_long_repeat_that_breaks_falls_back_to_a_short_match():
    text = [0, 0, 1] + [0] * 1_000
    tree, match = ukkonen.indexed(ukkonen.new_tree(text)), np.zeros(1, MATCH)
    for symbol in [0] * 900 + [1]:
        follow(tree, match, symbol)
    assert match[0].matched == 3
