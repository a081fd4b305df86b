"""Follows a history through the suffix tree: its longest ending that has occurred before.

A match is `text[source - length : source]`, so `text[source]` is what came next that time.
"""

from streamoom.context.ukkonen import ABSENT, GAP, ROOT, Tree, child_of, descend, start_of
from streamoom.jit import Record, inline, subroutine

# When a long repeat breaks, every one of its suffixes may fail in turn. Skip to the short ones.
_PATIENCE = 64


@inline
def clear_match(match: Record) -> None:
    match.node, match.matched, match.source = ROOT, 0, 0


@subroutine
def extend_match(tree: Tree, match: Record, symbol: int) -> None:
    """Add a symbol to the match, and shorten it from the front until it occurs again."""
    node, length, source = match.node + 0, match.matched + 0, match.source + 0
    failures = 0
    while True:
        node, child = descend(tree, node, source - length, length)
        if tree.nodes[node].depth == length:
            child = child_of(tree, node, symbol)
        if child != ABSENT:
            position = start_of(tree, child) + length
            if position < tree.progress[0].indexed and tree.text[position] == symbol:
                break
        if length == 0:
            clear_match(match)
            return
        failures += 1
        if failures == _PATIENCE and length > _PATIENCE:
            node, length = ROOT, _PATIENCE
        else:
            node, length = tree.nodes[node].link, length - 1
    if child > 0 and tree.nodes[child].depth == length + 1:
        node = child
    match.node, match.matched, match.source = node, length + 1, position + 1


@inline
def expected_symbol(tree: Tree, match: Record) -> int:
    """What followed a recent occurrence of the match; negative if nothing did."""
    if match.matched == 0 or match.source >= tree.progress[0].length:
        return GAP
    return tree.text[match.source] + 0


@inline
def has_forked(tree: Tree, match: Record) -> bool:
    """Whether different symbols have followed the match."""
    return bool(tree.nodes[match.node].depth == match.matched)
