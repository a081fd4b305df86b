"""Which feature sits in which column of the least-squares factors, as features come and go."""

import struct
import sys
from collections.abc import Callable, Hashable, Iterable
from operator import itemgetter
from typing import Any, Self

import numpy as np

from streamoom._native.arrays import nbytes
from streamoom._native.jit import Records
from streamoom._storage.state import State, checked_array, require
from streamoom.snls.factor import LARGEST, Factors, new_factors, with_columns, without_column
from streamoom.snls.inputs import Features, checked_features

FIRST_FEATURE = 1  # after the intercept
# The largest `max_features`: a fit of that width takes 128 MB.
MOST_FEATURES = 4_000


class Design:
    """Feature names with their factors.

    The names never change: a model swaps in a whole new design, so that an interruption cannot
    leave names and columns out of step.
    """

    __slots__ = ("_columns", "_pack", "_pick", "factors", "names")

    def __init__(self, names: Iterable[Hashable], factors: Factors) -> None:
        self.names, self.factors = tuple(names), factors
        self._columns = {name: at for at, name in enumerate(self.names, FIRST_FEATURE)}
        self._pick: Callable[[Any], Any] = itemgetter(*self.names) if self.names else tuple
        self._pack: Callable[..., None] = struct.Struct(f"{len(self.names)}d").pack_into

    def load(self, x: Features) -> bool:
        """Put `x` in the row, with 0 for what it lacks. False if it has names without a column.

        The kernel that reads the row must check that its values are in range.
        """
        row, count = self.factors.row, len(self.names)
        if type(x) is dict and len(x) == count:
            try:
                if count == 1:
                    self._pack(row, 8 * FIRST_FEATURE, self._pick(x))
                else:
                    self._pack(row, 8 * FIRST_FEATURE, *self._pick(x))
            except (KeyError, OverflowError, struct.error):
                pass
            else:
                return True
        row[FIRST_FEATURE : FIRST_FEATURE + count] = 0.0
        complete = True
        for name, value in checked_features(x).items():
            if name in self._columns:
                row[self._columns[name]] = value
            else:
                complete = False
        return complete

    def widened(self, x: Features) -> Self:
        """A design that has a column for every name in `x`, with `x` in its row."""
        # Sorted, since until the fit is determined it depends on the order of its columns.
        names = sorted((name for name, _ in x.items() if name not in self._columns), key=repr)
        factors = with_columns(self.factors, FIRST_FEATURE + len(self.names), len(names))
        wider = type(self)((*self.names, *names), factors)
        wider.load(x)
        return wider

    def narrowed(self) -> Self:
        """A design without the feature that has been zero or absent for longest."""
        at = int(self.factors.last_used[FIRST_FEATURE:][: len(self.names)].argmin())
        names = self.names[:at] + self.names[at + 1 :]
        return type(self)(names, without_column(self.factors, FIRST_FEATURE + at))

    @property
    def nbytes(self) -> int:
        names = sum(map(sys.getsizeof, (self.names, self._columns, *self.names)))
        return names + nbytes(self.factors)

    def export(self) -> State:
        factors = self.factors
        rows, columns = np.triu_indices(len(factors.row), 1)
        return {
            "features": list(self.names),
            "upper": np.ascontiguousarray(factors.upper[:, rows, columns]),
            "last_used": factors.last_used.copy(),
            **export_fields(factors.columns, ("precision", "size", "origin")),
        }

    def restored(self, state: State) -> Self:
        """The saved design. This one has no features, and gives the rest of the shape."""
        names = state["features"]
        require(type(names) is list and len(set(names)) == len(names), "the list of features")
        fits, width = len(self.factors.upper), len(self.factors.row) + len(names)
        upper = checked_array(state["upper"], "U", np.float64, (fits, width * (width - 1) // 2))
        factors = new_factors(fits, width)
        factors.upper[:, *np.triu_indices(width, 1)] = upper
        factors.last_used[:] = checked_array(state["last_used"], "last_used", np.int64, (width,), 0)
        limits = {"precision": (0, None), "size": (0, LARGEST), "origin": (-LARGEST, LARGEST)}
        restore_fields(factors.columns, state, limits)
        return type(self)(names, factors)


def export_fields(records: Records, names: Iterable[str]) -> State:
    return {name: records[name].copy() for name in names}


def restore_fields(records: Any, state: State, limits: dict[str, Any]) -> None:
    """Fill the fields that `limits` names, each checked against its lowest and highest value."""
    for name, (low, high) in limits.items():
        field = records[name]
        field[...] = checked_array(state[name], name, field.dtype, field.shape, low, high)
