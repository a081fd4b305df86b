"""Keeps rows in order of their tallies, so that the greatest can be listed and any can be drawn.

A ranking is a priority search tree (McCreight, 1985): a heap by tally, in which the bits of a row's
number say where it can be. So its shape depends only on what it holds, and every operation takes
logarithmic time. Many rankings can share one array of nodes, which has one node for each row.
Each hangs from an anchor: a node that is not ranked itself, and whose first child is the root.
"""

import numpy as np

from streamoom._native.jit import Records, inline, record, subroutine, wide

NONE = -1
NODE = record(children=(np.int32, 2), total=np.float64)  # of the tallies there and below


@inline
def root(nodes: Records, anchor: int) -> int:
    return wide(nodes[anchor].children[0])


@inline
def clear(nodes: Records, anchor: int) -> None:
    nodes[anchor].children[0] = nodes[anchor].children[1] = NONE


@inline
def _outranks(rows: Records, row: int, other: int) -> bool:
    tally, others = rows[row].tally, rows[other].tally
    return bool(tally > others or (tally == others and row < other))


@subroutine
def promote(nodes: Records, rows: Records, anchor: int, row: int, gained: int) -> None:
    """Move a row up, after its tally has gained so much. One that had none joins the ranking."""
    parent, side, depth = anchor, 0, 0
    node = root(nodes, anchor)
    while node != NONE and _outranks(rows, node, row):
        nodes[node].total += gained
        parent, side, depth = node, row >> depth & 1, depth + 1
        node = wide(nodes[parent].children[side])
    if node == row:
        nodes[row].total += gained
        return
    if rows[row].tally > gained:
        _take_out(nodes, rows, parent, side, depth, row, rows[row].tally - gained)
    # It takes this place, and pushes each holder one step down that holder's own path.
    while row != NONE:
        node = wide(nodes[parent].children[side])
        if node == NONE:
            clear(nodes, row)
            nodes[row].total = 0
        else:
            nodes[row] = nodes[node]
        nodes[row].total += rows[row].tally
        nodes[parent].children[side] = row
        parent, side, depth, row = row, node >> depth & 1, depth + 1, node


@inline
def remove(nodes: Records, rows: Records, anchor: int, row: int) -> None:
    _take_out(nodes, rows, anchor, wide(0), wide(0), row, rows[row].tally)


@subroutine
def _take_out(
    nodes: Records, rows: Records, parent: int, side: int, depth: int, row: int, tally: int
) -> None:
    node = wide(nodes[parent].children[side])
    while node != row:
        nodes[node].total -= tally
        parent, side, depth = node, row >> depth & 1, depth + 1
        node = wide(nodes[parent].children[side])
    # The better child moves up into each hole.
    left, right = wide(nodes[row].children[0]), wide(nodes[row].children[1])
    total = nodes[row].total - tally
    while left != NONE or right != NONE:
        from_right = left == NONE or (right != NONE and _outranks(rows, right, left))
        heir = right if from_right else left
        below = nodes[heir]
        heirs_left, heirs_right, heirs_total = below.children[0], below.children[1], below.total
        below.children[0], below.children[1], below.total = left, right, total
        nodes[parent].children[side] = heir
        parent, side = heir, wide(from_right)
        left, right, total = wide(heirs_left), wide(heirs_right), heirs_total - rows[heir].tally
    nodes[parent].children[side] = NONE


@subroutine
def draw(nodes: Records, rows: Records, anchor: int, point: float) -> int:
    """A row in proportion to its tally, given a random point from 0 to 1. NONE if there is none."""
    node = root(nodes, anchor)
    point *= nodes[node].total if node != NONE else 0.0
    while node != NONE and point >= rows[node].tally:
        point -= rows[node].tally
        left, right = wide(nodes[node].children[0]), wide(nodes[node].children[1])
        on_left = nodes[left].total if left != NONE else 0.0
        node, point = (left, point) if point < on_left else (right, point - on_left)
    return node
