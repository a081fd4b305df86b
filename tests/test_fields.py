import pickle
from typing import Annotated, NamedTuple

import numba
import numpy as np
import pytest

import streamoom as so
from streamoom._native.jit import Floats, record
from streamoom._storage.fields import SIGNED, Saved, exported, fill, restored, saved

ROW = record(
    parent=saved(np.int32, -1, "last"), weights=saved(np.float32, *SIGNED, (2,)), scratch=np.int64
)


class Trend(NamedTuple):
    slopes: Annotated[Floats, Saved(*SIGNED, shape=("order",))]
    level: Annotated[float | None, Saved(0, 1)] = None


class Holder:
    age: Annotated[int, Saved()]
    trend: Annotated[Trend, Saved()]
    scratch: int = 0


def holder_state(**changes):
    holder = Holder()
    holder.age, holder.trend = np.int64(3), Trend(np.array([-1.0, 2.0]), 0.5)._replace(**changes)
    return exported(holder)


def test_records_keep_their_saved_fields_and_no_others():
    rows = np.zeros(2, ROW)
    rows[1] = (-1, (0.5, -2), 9)
    state = exported(rows[[1, 0]])
    assert b"streamoom" not in pickle.dumps(state)
    assert numba.typeof(rows).dtype.typeof("parent") == numba.int32
    copy = fill(np.zeros(2, ROW), state, last=0)
    assert (copy[0].parent, copy[0].weights.tolist(), copy[0].scratch) == (-1, [0.5, -2], 0)
    with pytest.raises(so.LoadError, match="parent"):
        fill(np.zeros(2, ROW), state, last=-1)


def test_attributes_come_back_with_their_types():
    holder = fill(Holder(), holder_state(), order=2)
    assert (holder.age, holder.trend.slopes.tolist(), holder.trend.level) == (3, [-1, 2], 0.5)
    assert restored(Trend, holder_state(level=None)["trend"], order=2).level is None


@pytest.mark.parametrize(
    "change",
    [
        *({"level": level} for level in (1.5, np.nan, "1", True)),
        *({"slopes": each} for each in (np.zeros(3), np.zeros(2, int), np.full(2, np.inf), None)),
    ],
)
def test_a_value_outside_its_declaration_is_refused(change):
    with pytest.raises(so.LoadError, match=next(iter(change))):
        fill(Holder(), holder_state(**change), order=2)
