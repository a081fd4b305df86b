import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from streamoom._native.jit import kernel, record
from streamoom.context import ranking

SIZE = 40
ROW = record(tally=np.int64)


@kernel
def change(nodes, rows, row, gained):
    if gained > 0:
        rows[row].tally += gained
        ranking.promote(nodes, rows, SIZE, row, gained)
    elif rows[row].tally > 0:
        ranking.remove(nodes, rows, SIZE, row)
        rows[row].tally = 0


@kernel
def draw(nodes, rows, point):
    return ranking.draw(nodes, rows, SIZE, point)


def expected_tree(tallies, members, depth=0):
    if not members:
        return None
    top = max(members, key=lambda row: (tallies[row], -row))
    sides = ([r for r in members if r != top and r >> depth & 1 == side] for side in (0, 1))
    return top, tallies[members].sum(), [expected_tree(tallies, s, depth + 1) for s in sides]


def tree(nodes, node):
    if node != ranking.NONE:
        return node, nodes[node].total, [tree(nodes, child) for child in nodes[node].children]


@given(st.lists(st.tuples(st.integers(0, SIZE - 1), st.integers(0, 3)), min_size=1, max_size=150))
def test_a_ranking_is_the_one_tree_that_its_tallies_define(changes):
    nodes, rows = np.zeros(SIZE + 1, ranking.NODE), np.zeros(SIZE, ROW)
    nodes["children"][SIZE] = ranking.NONE
    for row, gained in changes:
        change(nodes, rows, row, gained)
        members = np.flatnonzero(rows["tally"]).tolist()
        assert tree(nodes, nodes[SIZE].children[0]) == expected_tree(rows["tally"], members)
    total = rows["tally"].sum()
    drawn = [draw(nodes, rows, (k + 0.5) / total) for k in range(total)]
    assert sorted(drawn) == np.repeat(range(SIZE), rows["tally"]).tolist()
