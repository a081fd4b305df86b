"""Which feature sits in which column of the least-squares factors, as features come and go."""

import struct
import sys
from collections.abc import Callable, Hashable, Iterable
from operator import itemgetter
from typing import Any, Self

import numpy as np

from streamoom._native.arrays import nbytes
from streamoom._native.jit import Records
from streamoom._storage.fields import exported, fill
from streamoom._storage.state import State, checked_array, require
from streamoom.snls.factor import (
    FIRST_FEATURE,
    Factors,
    new_factors,
    with_columns,
    without_column,
)
from streamoom.snls.inputs import NumericFeatures, checked_features

# The largest `max_features`: a fit of that width takes 128 MB.
MOST_FEATURES = 4_000
# A feature is regular if it came with this share of the rows since it first did, and with enough
# of them to rule out a chance run of a sparse one. One that came late must show more.
_REGULAR_SHARE = 0.9
_REGULAR_ROWS, _REGULAR_ROWS_IF_LATE = 12, 50


class FeatureColumns:
    """Feature names with their factors.

    The names never change: a model swaps in a whole new object, so that an interruption cannot
    leave names and columns out of step.
    """

    __slots__ = ("_pack", "_pick", "_places", "factors", "names", "some_absent", "usage")

    def __init__(self, names: Iterable[Hashable], factors: Factors) -> None:
        self.names, self.factors = tuple(names), factors
        self.usage: Records = factors.usage[FIRST_FEATURE:][: len(self.names)]
        self.some_absent = True  # whether the row in hand may lack a feature
        self._places = {name: at for at, name in enumerate(self.names)}
        self._pick: Callable[[Any], Any] = itemgetter(*self.names) if self.names else tuple
        self._pack: Callable[..., None] = struct.Struct(f"{len(self.names)}d").pack_into

    def load(self, x: NumericFeatures) -> bool:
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
                if self.some_absent:
                    self.usage["absent"], self.some_absent = False, False
                return True
        given, values, absent = checked_features(x), row[FIRST_FEATURE:], self.usage["absent"]
        self.some_absent, values[:count], absent[:] = True, 0.0, True
        complete = True
        for name, value in given.items():
            if (at := self._places.get(name)) is None:
                complete = False
            else:
                values[at], absent[at] = value, False
        return complete

    def regular(self, n_learnt: int) -> dict[Any, float]:
        """The last value of each feature that the fits rest on: one that varies and always comes.

        To read such a feature as 0 would give a forecast for a case that has never been seen.
        """
        usage = self.usage
        n_given, first = usage["n_given"], usage["first_given"]
        regular = usage["varies"] & (usage["last_given"] == n_learnt)
        regular &= n_given >= np.where(first > 1, _REGULAR_ROWS_IF_LATE, _REGULAR_ROWS)
        regular &= n_given >= _REGULAR_SHARE * (n_learnt + 1 - first)
        return {self.names[at]: float(usage["last_value"][at]) for at in regular.nonzero()[0]}

    def widened(self, x: NumericFeatures) -> Self:
        """A copy that has a column for every name in `x`, with `x` in its row."""
        # Sorted, since until the fit is determined it depends on the order of its columns.
        names = sorted((name for name, _ in x.items() if name not in self._places), key=repr)
        factors = with_columns(self.factors, FIRST_FEATURE + len(self.names), len(names))
        wider = type(self)((*self.names, *names), factors)
        wider.load(x)
        return wider

    def narrowed(self) -> Self:
        """A copy without the feature that has been zero or absent for longest."""
        at = int(self.usage["last_used"].argmin())
        names = self.names[:at] + self.names[at + 1 :]
        return type(self)(names, without_column(self.factors, FIRST_FEATURE + at))

    @property
    def nbytes(self) -> int:
        names = sum(map(sys.getsizeof, (self.names, self._places, *self.names)))
        return names + nbytes(self.factors)

    def export(self) -> State:
        factors = self.factors
        rows, columns = np.triu_indices(len(factors.row), 1)
        return {
            "features": list(self.names),
            "upper": np.ascontiguousarray(factors.upper[:, rows, columns]),
            "columns": exported(factors.columns),
            "usage": exported(self.usage),
        }

    def restored(self, state: State) -> Self:
        """The saved columns. This object has no features, and gives the rest of the shape."""
        names = state["features"]
        require(type(names) is list and len(set(names)) == len(names), "the list of features")
        fits, width = len(self.factors.upper), len(self.factors.row) + len(names)
        upper = checked_array(state["upper"], "U", np.float64, (fits, width * (width - 1) // 2))
        columns = type(self)(names, factors := new_factors(fits, width))
        factors.upper[:, *np.triu_indices(width, 1)] = upper
        fill(factors.columns, state["columns"])
        fill(columns.usage, state["usage"])
        return columns
