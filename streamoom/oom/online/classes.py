"""Which codes and inputs of a live stream have operators, and models across a change in that."""

from typing import Annotated, NamedTuple

import numpy as np

from streamoom._native.jit import Codes
from streamoom._storage.fields import UNLIMITED, Saved
from streamoom._storage.state import require
from streamoom.context.ukkonen import GAP, MISSING, START
from streamoom.oom.estimate import Estimate
from streamoom.oom.filter import N_MARKS
from streamoom.oom.online.inputs import chosen_values, mask_of, most_frequent

REST = 0
MAX_CLASSES, MAX_INPUTS = 64, 8

_SURVEYED = 1 << 16  # the latest symbols, which decide
_FEWEST_KNOWN = 32


class TextWindow(NamedTuple):
    """A stretch of a tree's text, and the packed features at each position, if there are any."""

    codes: Codes
    values: Codes | None

    @property
    def is_blank(self) -> bool:
        """Whether so many of its symbols are missing that it has nothing to teach."""
        return bool(np.count_nonzero(self.codes >= 0) < _FEWEST_KNOWN)

    def tail(self, length: int) -> "TextWindow":
        values = None if self.values is None else self.values[-length:]
        return TextWindow(self.codes[-length:], values)


class Classes(NamedTuple):
    """What the outputs and the inputs of a stream's OOMs stand for."""

    # Output k + 1 is the code `members[k]`, and `REST` is any other.
    members: Annotated[Codes, Saved(0, "last_code", (None,))]
    # Input k is `values[k]` of one feature, and any other counts as the first. Empty: a plain OOM.
    values: Annotated[Codes, Saved(*UNLIMITED, (None,))]

    @property
    def n_outputs(self) -> int:
        return len(self.members) + 1

    @property
    def n_inputs(self) -> int:
        return max(len(self.values), 1)

    @property
    def n_operators(self) -> int:
        return self.n_inputs * self.n_outputs

    def checked(self) -> "Classes":
        """Refuse loaded classes that name a code or a value twice."""
        require((np.diff(self.members) > 0).all(), "the OOM's classes")
        require(len(np.unique(self.values)) == len(self.values), "the OOM's inputs")
        return self

    def letters(self, window: TextWindow) -> Codes:
        """The window as the filter takes it."""
        n, beyond = self.n_operators, int(self.members.max(initial=-1)) + 1
        table = np.full(beyond + 1 - MISSING, REST, np.int32)  # the marks index it from the end
        table[self.members] = np.arange(1, self.n_outputs)
        table[[START, GAP, MISSING]] = n, n + 1, n + N_MARKS
        letters = table.take(np.minimum(window.codes, beyond))
        if window.values is not None and self.n_inputs > 1:
            strides = np.where(letters < n, self.n_outputs, letters == n + N_MARKS)
            letters += (strides * _places(window.values, self.values)).astype(np.int32)
        return letters


NO_CLASSES = Classes(np.empty(0, np.int32), np.empty(0, np.int32))


def _places(values: Codes, listed: Codes) -> Codes:
    places, values = np.zeros(len(values), np.int32), values & mask_of(listed)
    for place, value in enumerate(listed.tolist()):
        places[values == value] = place
    return places


def frequent_classes(window: TextWindow, most_operators: int, in_use: Classes) -> Classes:
    """Operators for the most frequent codes, under each value of a feature that has few."""
    codes, values = window.tail(_SURVEYED)
    listed = NO_CLASSES.values
    if values is not None:
        events, most = (codes >= 0) | (codes == MISSING), min(MAX_INPUTS, most_operators // 3)
        listed = chosen_values(codes[events], values[events], most, in_use.values)
    n_outputs = min(MAX_CLASSES, most_operators // max(len(listed), 1))
    return Classes(np.sort(most_frequent(codes[codes >= 0], n_outputs - 1)), listed)


def reclassified(estimate: Estimate, old: Classes, new: Classes) -> Estimate:
    """The same model over other classes.

    Codes that leave join REST, and newcomers share it. A new input starts as the mean of the old.
    """
    if all(map(np.array_equal, old, new)):
        return estimate
    shares = np.zeros((new.n_outputs, old.n_outputs))
    shares[1:, 1:] = new.members[:, None] == old.members
    heirs = ~shares.any(1)
    shares[heirs, REST] = 1 / heirs.sum()
    shares[REST, ~shares.any(0)] = 1
    sources = np.zeros((new.n_inputs, old.n_inputs))
    sources[: len(new.values), : len(old.values)] = new.values[:, None] == old.values
    sources[~sources.any(1)] = 1 / old.n_inputs
    operators = np.tensordot(np.kron(sources, shares), estimate.operators, 1)
    return estimate._replace(operators=operators, n_inputs=new.n_inputs)
