"""Follows a history through the suffix tree: its longest ending that has occurred before.

A match is `text[source - length : source]`, so `text[source]` is what came next that time.
"""

from streamoom._native.jit import Record, inline, subroutine, wide
from streamoom._native.simd import prefetch
from streamoom.context.ukkonen import (
    ABSENT,
    GAP,
    ROOT,
    Tree,
    child_of,
    descend,
    fetch_edge,
    start_of,
)

# When a long repeat breaks, every one of its suffixes may fail in turn. Skip to the short ones.
_MOST_FAILURES = 64


@inline
def clear_match(match: Record) -> None:
    match.node, match.matched, match.source = ROOT, 0, 0


@subroutine
def extend_match(tree: Tree, match: Record, symbol: int) -> None:
    """Add a symbol to the match, and shorten it from the front until it occurs again."""
    node, length, source = wide(match.node), wide(match.matched), wide(match.source)
    failures, indexed = 0, tree.progress[0].indexed
    while True:
        prefetch(tree.nodes, tree.nodes[node].link)
        node, child = descend(tree, node, source - length, length)
        at_node = tree.nodes[node].depth == length
        if at_node:
            child = child_of(tree, node, symbol)
        if child != ABSENT:
            position = start_of(tree, child) + length
            if position < indexed and (at_node or tree.text[position] == symbol):
                break
        if length == 0:
            clear_match(match)
            return
        failures += 1
        if failures == _MOST_FAILURES and length > _MOST_FAILURES:
            node, length = ROOT, _MOST_FAILURES
        else:
            node, length = tree.nodes[node].link, length - 1
    if child > 0 and tree.nodes[child].depth == length + 1:
        node = child
    match.node, match.matched, match.source = node, length + 1, position + 1
    prefetch(tree.text, position)


@inline
def fetch_ahead(tree: Tree, match: Record, symbol: int, stage: int) -> None:
    """Start to fetch what extending the match by this symbol will read. It changes nothing.

    Each read tells where the next is, so call it for stages 0 and 1 with other work between.
    """
    nodes, node = tree.nodes, wide(match.node)
    at_node, link = has_forked(tree, match), wide(nodes[node].link)
    wanted = symbol if at_node else tree.text[match.source - match.matched + nodes[node].depth]
    for parent in (node, link):
        if stage == 0:
            fetch_edge(tree.edges, parent, wanted)
        else:
            prefetch(nodes, max(child_of(tree, parent, wanted), ROOT))
    prefetch(nodes, nodes[link].link if stage else link)


@inline
def expected_symbol(tree: Tree, match: Record) -> int:
    """What followed a recent occurrence of the match; negative if nothing did."""
    if match.matched == 0 or match.source >= tree.progress[0].length:
        return GAP
    return wide(tree.text[match.source])


@inline
def has_forked(tree: Tree, match: Record) -> bool:
    """Whether different symbols have followed the match."""
    return bool(tree.nodes[match.node].depth == match.matched)
