"""Ukkonen's online suffix tree over integer codes, in flat arrays.

A node spells `text[start : start + depth]`. A child is a node's index if positive, the leaf of
the suffix that starts at `~child` if negative, and absent if 0. Every inner node has at least two
children and holds those itself; further ones go to one hash table for the whole tree.

Text is appended first and indexed by `grow`, in as many steps as the caller can afford. One
symbol can owe a step for each symbol before it, so live predictors let the index lag.
"""

from typing import NamedTuple

import numpy as np

from streamoom._native.arrays import aligned_zeros, enlarged, reserved
from streamoom._native.jit import (
    Codes,
    Record,
    Records,
    bulk_kernel,
    inline,
    record,
    subroutine,
    wide,
)
from streamoom._native.simd import prefetch

ROOT = 0
ABSENT = 0
NO_SYMBOL = -(2**31)
MAX_LENGTH = 2**30  # positions are int32

# Marks that keep the sequences in one text apart. Symbols' codes are never negative.
START = -1  # a sequence begins here
GAP = -2  # a sequence goes on here, and what came before it is elsewhere
MISSING = -3  # a symbol came here, and it is not known which

_PROGRESS = record(
    length=np.int64,  # of the text
    indexed=np.int64,  # every suffix of this much text is in the tree
    implicit=np.int64,  # the length of the longest of those suffixes that has no leaf
    active=np.int64,  # a node on the path to that suffix
    unlinked=np.int64,  # the node that still waits for its suffix link, or ROOT
    n_nodes=np.int64,
    n_edges=np.int64,
    steps=np.int64,  # with the text, this determines all the above
    copied=np.int64,  # places of `edges` that are in `next_edges`
)
_NODE = record(
    start=np.int32,  # of a recent occurrence
    depth=np.int32,
    link=np.int32,
    first_symbol=np.int32,
    first_child=np.int32,
    second_symbol=np.int32,
    second_child=np.int32,
    more=np.int32,  # the symbol of a child in the hash table, or NO_SYMBOL
)
_EDGE = record(parent=np.int32, symbol=np.int32, child=np.int32, more=np.int32)
_NO_EDGES = np.zeros(0, _EDGE)
_GROWTH = 1.5  # keeps the worst case under 64 bytes a symbol
# A live tree's large hash table is copied a slice at a time, from when it is this full.
_PLACES_PER_SLICE, _NEARLY_FULL = 2**19, 0.66


class Tree(NamedTuple):
    progress: Records  # (1,)
    text: Codes
    nodes: Records
    edges: Records  # open addressing: a power of two, at most three quarters full
    next_edges: Records  # a larger table while it is being filled, and otherwise empty


def new_tree(text: Codes | None = None) -> Tree:
    """A tree that holds `text` and has indexed none of it."""
    text = np.empty(0, np.int32) if text is None else np.array(text, np.int32)
    nodes, edges = aligned_zeros((2,), _NODE), np.zeros(2, _EDGE)
    tree = Tree(np.zeros(1, _PROGRESS), text, nodes, edges, _NO_EDGES)
    tree.progress[0] = (len(text), 0, 0, ROOT, ROOT, 1, 0, 0, 0)
    tree.nodes[ROOT] = (0, 0, ROOT, NO_SYMBOL, ABSENT, NO_SYMBOL, ABSENT, NO_SYMBOL)
    return tree


def with_room(tree: Tree, symbols: int, steps: int, max_length: int | None = None) -> Tree:
    """The same tree, in arrays that can take that many more symbols and steps.

    Given the longest that the text will ever be, arrays are reserved ahead and seldom copied.
    Calls must then be regular, since each does a little of the copying that is left.
    """
    progress, text, nodes, edges, larger = tree
    length, _, _, _, _, n_nodes, n_edges, _, copied = progress.item(0)
    if max_length is not None:
        text = reserved(text, length + symbols, max_length + symbols)
        nodes = reserved(nodes, n_nodes + steps, max_length + steps)
    if length + symbols > len(text):
        text = enlarged(text, max(length + symbols, int(_GROWTH * len(text))))
    if n_nodes + steps > len(nodes):
        nodes = enlarged(nodes, int(_GROWTH * (n_nodes + steps)))
    if (least := (4 * (n_edges + steps) + 2) // 3) > len(edges):
        if least > len(larger):
            larger, copied = aligned_zeros((1 << (least - 1).bit_length(),), _EDGE), 0
        _rehash(edges[copied:], larger)
        return Tree(progress, text, nodes, larger, _NO_EDGES)
    if max_length is not None and n_edges > _NEARLY_FULL * len(edges) > _PLACES_PER_SLICE:
        if len(larger) == 0:
            larger, copied = aligned_zeros((2 * len(edges),), _EDGE), 0
        _rehash(edges[copied : copied + _PLACES_PER_SLICE], larger)
        progress["copied"] = copied + _PLACES_PER_SLICE
        if copied + _PLACES_PER_SLICE >= len(edges):
            edges, larger = larger, _NO_EDGES
    return Tree(progress, text, nodes, edges, larger)


def indexed(tree: Tree, steps: int = 2 * MAX_LENGTH) -> Tree:
    """The tree after that many more steps; by default, with all its text indexed."""
    while (steps := _grow_while_room(tree, steps)) > 0:
        tree = with_room(tree, 0, 16)
    return tree


@inline
def room(tree: Tree) -> int:
    """How many steps are sure to fit: each adds at most one node or one hashed edge."""
    progress = tree.progress[0]
    return int(min(len(tree.nodes) - progress.n_nodes, 3 * len(tree.edges) // 4 - progress.n_edges))


@inline
def _home(edges: Records, parent: int, symbol: int) -> int:
    # The top bits of a product keep their order when the table doubles, so rehashing streams.
    mixed = np.uint64((parent << 32) + symbol) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)
    return wide(mixed * np.uint64(len(edges)) >> np.uint64(32))


@inline
def fetch_edge(edges: Records, parent: int, symbol: int) -> None:
    prefetch(edges, _home(edges, parent, symbol))


@inline
def edge_of(edges: Records, parent: int, symbol: int) -> Record:
    """The hashed edge, or the empty place where it belongs."""
    place = _home(edges, parent, symbol)
    while edges[place].child != ABSENT and (
        edges[place].parent != parent or edges[place].symbol != symbol
    ):
        place = (place + 1) & (len(edges) - 1)
    return edges[place]


@bulk_kernel
def _rehash(old: Records, new: Records) -> None:
    for edge in old:
        if edge.child != ABSENT:
            _copy(edge, new)


@inline
def _copy(edge: Record, edges: Records) -> None:
    _fill(edge_of(edges, edge.parent, edge.symbol), edge.parent, edge.symbol, edge.child, edge.more)


@inline
def _fill(edge: Record, parent: int, symbol: int, child: int, more: int) -> None:
    edge.parent, edge.symbol, edge.child, edge.more = parent, symbol, child, more


@inline
def child_of(tree: Tree, parent: int, symbol: int) -> int:
    node = tree.nodes[parent]
    if node.first_symbol == symbol:
        return int(node.first_child)
    if node.second_symbol == symbol:
        return int(node.second_child)
    return ABSENT if node.more == NO_SYMBOL else int(edge_of(tree.edges, parent, symbol).child)


@inline
def start_of(tree: Tree, child: int) -> int:
    return ~child if child < 0 else int(tree.nodes[child].start)


@inline
def _set_child(tree: Tree, parent: int, symbol: int, child: int) -> None:
    node = tree.nodes[parent]
    if node.first_symbol == symbol or node.first_child == ABSENT:
        node.first_symbol, node.first_child = symbol, child
    elif node.second_symbol == symbol or node.second_child == ABSENT:
        node.second_symbol, node.second_child = symbol, child
    else:
        edge = edge_of(tree.edges, parent, symbol)
        if edge.child == ABSENT:
            _fill(edge, parent, symbol, child, node.more)
            node.more = symbol
            tree.progress[0].n_edges += 1
        edge.child = child
        if len(tree.next_edges) > 0:
            _copy(edge, tree.next_edges)


@inline
def descend(tree: Tree, node: int, start: int, length: int) -> tuple[int, int]:
    """Follow the indexed word `text[start : start + length]` down from a node on its path.

    Returns the last node passed, and the child on whose edge the word ends (ABSENT at a node).
    """
    while tree.nodes[node].depth < length:
        child = child_of(tree, node, tree.text[start + tree.nodes[node].depth])
        if child <= 0 or tree.nodes[child].depth > length:
            return node, child
        node = child
    return node, ABSENT


@subroutine
def grow(tree: Tree, steps: int) -> None:
    """Index more text. A step gives one suffix its leaf, or finds that it needs none yet."""
    progress, nodes = tree.progress[0], tree.nodes
    position, implicit = progress.indexed, progress.implicit
    active, unlinked, taken = progress.active, progress.unlinked, 0
    while position < progress.length and taken < steps:
        taken += 1
        symbol, start = tree.text[position], position - implicit
        active, child = descend(tree, active, start, implicit)
        fork = active
        if child == ABSENT:
            present = child_of(tree, active, symbol) != ABSENT
            nodes[active].start = start
            if not present:
                _set_child(tree, active, symbol, ~start)
        else:
            expected = tree.text[start_of(tree, child) + implicit]
            present = expected == symbol
            if not present:
                fork = progress.n_nodes
                progress.n_nodes += 1
                node = nodes[fork]
                node.start, node.depth, node.link, node.more = start, implicit, ROOT, NO_SYMBOL
                node.first_symbol, node.first_child = expected, child
                node.second_symbol, node.second_child = symbol, ~start
                _set_child(tree, active, tree.text[start + nodes[active].depth], fork)
        if unlinked != ROOT:
            nodes[unlinked].link = fork
        unlinked = ROOT if fork == active else fork
        if present or implicit == 0:
            position += 1
            implicit += present
        else:
            implicit -= 1
            active = nodes[active].link
    progress.indexed, progress.implicit = position, implicit
    progress.active, progress.unlinked = active, unlinked
    progress.steps += taken


@bulk_kernel
def _grow_while_room(tree: Tree, steps: int) -> int:
    """Returns the steps left for want of room."""
    progress = tree.progress[0]
    while steps > 0 and progress.indexed < progress.length:
        affordable = min(steps, room(tree))
        if affordable <= 0:
            return steps
        grow(tree, affordable)
        steps -= affordable
    return 0
