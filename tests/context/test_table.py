import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from streamoom._native.arrays import resized
from streamoom._native.jit import kernel, record
from streamoom.context import table as tables
from streamoom.context.table import MISSING, enter, fetch_row, find, vacate

ROW = record(key=np.int64, used=np.uint16)
# Few distinct top halves, so that keys collide and wrap around the index's end.
keys = st.builds(lambda top, low: (top << 61) + low, st.integers(-2, 1), st.integers(0, 12))


@kernel
def look_up(table, key, now, adding):
    row = find(table, key)
    if row == MISSING and adding:
        row = vacate(table, now)
        enter(table, row, key, now)
    return row


@kernel
def guess_row(table, key):
    return fetch_row(table, key)


def test_an_index_that_grows_in_slices_loses_no_key(monkeypatch):
    monkeypatch.setattr(tables, "_PLACES_PER_SLICE", 512)
    monkeypatch.setattr(tables, "_ROWS_PER_SLICE", 8)
    arrivals = np.random.default_rng(0).integers(-(2**63), 2**63, 9_000).tolist()
    table, was_growing = tables.new_table(ROW, 2**20), 0
    for row, key in enumerate(arrivals):
        table = tables.with_room(table, 1)
        was_growing += len(table.next_places) > 0
        assert look_up(table, key, 0, True) == row
    assert was_growing > 100
    assert [look_up(table, key, 0, False) for key in arrivals] == list(range(9_000))
    assert np.count_nonzero(table.places) == 9_000


@given(st.lists(keys, max_size=120), st.integers(4, 20))
def test_a_table_finds_exactly_the_keys_in_its_rows(arrivals, max_rows):
    table, rows = tables.new_table(ROW, max_rows * (ROW.itemsize + 16)), {}
    for now, key in enumerate(arrivals):
        table = tables.with_room(table, 1)
        newest = rows.get(max(rows, key=lambda row: table.rows[row].used, default=None))
        rows[look_up(table, key, now, True)] = key
        assert len(rows) <= max_rows
        assert newest is None or newest in rows.values()
        expected = dict.fromkeys(arrivals, MISSING) | {key: row for row, key in rows.items()}
        assert {key: look_up(table, key, now, False) for key in arrivals} == expected
        for other, row in expected.items():  # the quick search goes by a key's top half
            likely = guess_row(table, other)
            assert likely == row or (likely >= 0 and table.rows[likely].key >> 32 == other >> 32)


@given(st.lists(keys | st.tuples(st.integers(4, 40), st.booleans()), max_size=150))
def test_a_table_whose_limit_moves_keeps_to_it_and_finds_its_rows(events):
    max_bytes = 20 * (ROW.itemsize + 16)
    table = tables.new_table(ROW, max_bytes)
    for now, event in enumerate(events):
        if isinstance(event, tuple):
            max_bytes = event[0] * (ROW.itemsize + 16)
            table = tables.limited(table, max_bytes, movable=event[1])
        else:
            look_up(table := tables.with_room(table, 1), event, now, True)
        held = table.rows["key"][: table.head[0].n_rows].tolist()
        assert [look_up(table, key, now, False) for key in held] == list(range(len(held)))
        assert np.count_nonzero(table.places) == len(held)
        assert tables.nbytes(table) <= max_bytes


def test_a_large_array_keeps_its_values_and_gains_zeros_as_it_is_resized():
    array = resized(np.ones(10, np.int64), 10**6, 4 * 10**6)
    array[10:] = 2
    array = resized(resized(array, 700_001, 0), 3 * 10**6, 0)
    assert np.bincount(array).tolist() == [2_299_999, 10, 699_991]
