import pickle
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamoom as so
from streamoom.context import ukkonen

texts = st.sampled_from(["a", "ab", "abc", "abcdefg"]).flatmap(lambda s: st.text(s, max_size=40))


def starts(text, word):
    return [t for t in range(len(text) - len(word) + 1) if text[t : t + len(word)] == word]


def assert_right(tree, text):
    words = {text[t : t + n] for t in range(len(text) + 1) for n in (0, 1, 2, 3, 7, len(text))}
    for word in words | {word + "a" for word in words} | {"z"}:
        found = starts(text, word)
        assert tree.find_all(word) == found
        assert (tree.count(word), word in tree) == (len(found), bool(found))
        following = (text[t + len(word)] for t in found if t + len(word) < len(text))
        assert tree.continuations(word) == Counter(following)
    repeated = [text[t:] for t in range(len(text)) if len(starts(text, text[t:])) > 1]
    assert "".join(tree.longest_repeated_suffix()) == max(repeated, key=len, default="")


@given(texts)
def test_queries_equal_brute_force_after_every_symbol(text):
    tree = so.SuffixTree()
    assert_right(tree, "")
    for t, symbol in enumerate(text, 1):
        tree.append(symbol)
        assert_right(tree, text[:t])


@given(texts, texts)
def test_a_pickled_tree_goes_on(before, after):
    tree = so.SuffixTree()
    tree.extend(before)
    tree = pickle.loads(pickle.dumps(tree))
    tree.extend(iter(after))
    assert_right(tree, before + after)


@given(st.lists(st.integers(-2, 4), max_size=200), st.integers(1, 9))
def test_indexing_in_slices_builds_the_same_tree(text, steps):
    whole, sliced = ukkonen.indexed(ukkonen.new_tree(text)), ukkonen.new_tree(text)
    while sliced.progress[0].indexed < len(text):
        sliced = ukkonen.indexed(sliced, steps)
    assert sliced.progress == whole.progress
    assert whole.progress[0].steps <= 2 * len(text)
    used = whole.progress[0].n_nodes
    assert (sliced.nodes[:used] == whole.nodes[:used]).all()


@pytest.mark.parametrize("size", [1, 2, 5, 30, 256])
@pytest.mark.parametrize("length", [20_000, 33_000, 70_000])
def test_long_texts_are_counted_in_at_most_64_bytes_a_symbol(size, length):
    text = np.random.default_rng(size).integers(size, size=length, dtype=np.uint8).tobytes()
    tree = so.SuffixTree()
    tree.extend(text)
    assert tree.nbytes <= 64 * length
    for word in (text[:1], text[5:8], text[-4:]):
        assert tree.find_all(word) == starts(text, word)


def test_any_hashable_symbols():
    tree = so.SuffixTree()
    tree.extend([0, "", (1, "a"), frozenset(), 0, "", b"x"])
    assert tree.continuations([0, ""]) == {(1, "a"): 1, b"x": 1}


@pytest.mark.parametrize("bad", [None, float("nan"), ["list"]])
def test_a_bad_symbol_is_named_and_changes_nothing(bad):
    tree = so.SuffixTree()
    tree.extend("ab")
    before = pickle.dumps(tree)
    for call in (lambda: tree.append(bad), lambda: tree.extend(["c", bad]), lambda: [bad] in tree):
        with pytest.raises((TypeError, ValueError)) as error:
            call()
        assert repr(bad) in str(error.value)
    assert pickle.dumps(tree) == before


@given(st.integers(0, 99), st.sampled_from([3, 40, 300]))
def test_a_hash_table_copied_in_slices_holds_the_same_edges(seed, interval):
    def edges(tree):
        return sorted(tree.edges[tree.edges["child"] != ukkonen.ABSENT].tolist())

    text = np.random.default_rng(seed).integers(12, size=3_000)
    live, n_copying = ukkonen.new_tree(text), 0
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ukkonen, "_PLACES_PER_SLICE", 64)
        while live.progress[0].indexed < len(text):
            live = ukkonen.with_room(live, 0, 16, len(text))
            n_copying += len(live.next_edges) > 0
            live = ukkonen.indexed(live, interval)
    assert n_copying > 0
    assert edges(live) == edges(ukkonen.indexed(ukkonen.new_tree(text)))
