"""The frequent words of a text, read off a suffix tree. ES collects its states in them."""

from typing import Annotated, NamedTuple

import numpy as np

from streamoom._native.jit import Codes, Records, bulk_kernel, record
from streamoom._storage.fields import Saved
from streamoom._storage.state import require
from streamoom.context.ukkonen import ABSENT, ROOT, Tree, child_of

MIN_COUNT = 5  # a rarer word's mean state is mostly noise
NO_WORD = 0  # for the two ends of the text, where the equations have no pair of states
EMPTY_WORD = 1

_NODE = record(child=np.int32, parent=np.int32, depth=np.int32, count=np.int32, next=np.int32)


class WordTree(NamedTuple):
    """The frequent words of a text, as a tree. Shorter words come first."""

    # (len(text) + 1,): the longest frequent word that begins at each position
    at: Annotated[Codes, Saved(shape=(None,))]
    parents: Annotated[Codes, Saved(shape=(None,))]
    # The length of the shortest word that occurs just where this one does.
    depths: Annotated[Codes, Saved(shape=(None,))]

    def checked(self) -> "WordTree":
        """Refuse a loaded tree in which a position or a word points to no word."""
        size = len(self.parents)
        require(EMPTY_WORD < size == len(self.depths) <= len(self.at) + 1, "the frequent words")
        require(self.at.max() < size and (self.parents <= np.arange(size)).all(), "a frequent word")
        return self


def frequent_words(tree: Tree, codes: Codes, depth: int, most: int) -> WordTree:
    """Walk each suffix of `codes` down the tree, for as long as its words are frequent.

    This counts the suffixes that have no leaf yet, and costs nothing for the rest of the tree. The
    tree may have indexed only a part of `codes`, or more: it only lends its nodes. The walk stops
    at that depth, or when it has met `most` nodes.
    """
    at = np.full(len(codes) + 1, EMPTY_WORD, np.int32)
    at[[0, -1]] = NO_WORD
    nodes = np.zeros(max(min(len(codes) + 2, most), 2), _NODE)
    nodes[EMPTY_WORD] = (ROOT, NO_WORD, 0, len(codes), 0)
    buckets = np.zeros(len(nodes), np.int32)
    size = EMPTY_WORD + 1
    for level in range(depth):
        size = _step_down(tree, codes, level, at, nodes, size, buckets)
    nodes = nodes[:size]
    frequent = nodes["count"] >= MIN_COUNT
    frequent[: EMPTY_WORD + 1] = True
    numbers = (np.cumsum(frequent) - 1).astype(np.int32)
    parents = numbers[nodes["parent"]]
    at = np.where(frequent, numbers, parents)[at]
    return WordTree(at, parents[frequent], nodes["depth"][frequent])


@bulk_kernel
def _step_down(
    tree: Tree, codes: Codes, level: int, at: Codes, nodes: Records, size: int, buckets: Codes
) -> int:
    """Move on each position that stands at a frequent node of this depth. Returns the size."""
    for t in range(1, len(codes) - level):
        node = nodes[at[t]]
        if node.child < 0 or node.count < MIN_COUNT or tree.nodes[node.child].depth != level:
            continue
        child = child_of(tree, node.child, codes[t + level])
        if child == ABSENT:
            continue
        bucket = np.uint32(child) % np.uint32(len(buckets))
        found = np.int64(buckets[bucket])
        while found != NO_WORD and nodes[found].child != child:
            found = np.int64(nodes[found].next)
        if found == NO_WORD:
            if size == len(nodes):
                continue
            found, new = np.int64(size), nodes[size]
            new.child, new.parent, new.depth, new.next = child, at[t], level + 1, buckets[bucket]
            buckets[bucket] = found
            size += 1
        nodes[found].count += 1
        at[t] = found
    return size
