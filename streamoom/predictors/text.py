"""The retained text and its suffix tree, which grow until their memory is full and then halve."""

from typing import Annotated

import numpy as np

from streamoom._native import arrays
from streamoom._native.jit import Codes, Flags
from streamoom._storage import fields
from streamoom._storage.fields import UNLIMITED, Saved
from streamoom._storage.state import State, checked_array, checked_int
from streamoom.context import ukkonen
from streamoom.predictors.budget import Holder
from streamoom.predictors.shared import Shared
from streamoom.predictors.step import TEXT_PER_STEP, TREE_STEPS

_BYTES_PER_SYMBOL, _BYTES_FOR_FEATURES = 64, 4
_MAX_LENGTH = 2**26  # past this, indexing the newer half anew would take too long


class Text(Holder):
    """Unless it is `wanted`, it retains nothing. It can keep each symbol's packed features."""

    name = "text"
    n_forgotten: Annotated[int, Saved()] = 0
    peak_length: Annotated[int, Saved()] = 0  # its claim, so that halving gives no memory away

    def __init__(self, wanted: bool, keeps_features: bool) -> None:
        self.memory_share = 5 if wanted else 0
        self.tree = ukkonen.new_tree()
        self.keeps_features, self.features = keeps_features, np.zeros(0, np.int32)
        self._symbol_bytes = _BYTES_PER_SYMBOL + _BYTES_FOR_FEATURES * keeps_features
        self.max_length = 0

    @property
    def codes(self) -> Codes:
        return self.tree.text[: self.tree.progress["length"][0]]

    @property
    def nbytes(self) -> int:
        """Without the old hash table, while a larger one is being filled."""
        progress, text, nodes, edges, next_edges = self.tree
        unwritten = arrays.unwritten_bytes(text, progress[0].length)
        unwritten += arrays.unwritten_bytes(nodes, progress[0].n_nodes)
        unwritten += arrays.unwritten_bytes(self.features, progress[0].length)
        unwritten += edges.nbytes * (len(next_edges) > 0)
        return arrays.nbytes(self.tree) + self.features.nbytes - unwritten

    @property
    def used_bytes(self) -> int:
        return self._symbol_bytes * max(len(self.codes), min(self.peak_length, self.max_length))

    def count_forgotten(self) -> int:
        return self.n_forgotten

    def limit(self, max_bytes: int) -> None:
        self.max_length = min(max_bytes // self._symbol_bytes, _MAX_LENGTH)

    def grow(self, shared: Shared) -> None:
        """Make sure that the next step has room, if need be by dropping the older half."""
        if self.max_length == 0:
            return
        if (length := len(self.codes)) >= self.max_length:
            self.peak_length = length
            self._drop(shared, length - min(length // 2, self.max_length - 1))
        self.tree = ukkonen.with_room(self.tree, TEXT_PER_STEP, TREE_STEPS, self.max_length)
        if self.keeps_features and len(self.features) != (size := len(self.tree.text)):
            self.features = arrays.resized(self.features, size, 2 * self.max_length)
        shared.schedule["max_text"] = self.max_length

    def forget(self, shared: Shared, forgotten: Flags) -> None:
        """Drop the text up to the last of those codes."""
        marks_too = np.append(forgotten, [False] * -ukkonen.MISSING)  # which index it from the end
        if len(positions := np.flatnonzero(marks_too[self.codes])):
            self._drop(shared, int(positions[-1]) + 1)

    def _drop(self, shared: Shared, length: int) -> None:
        """Start the tree anew without the oldest symbols. Its index catches up step by step."""
        self.features = self.features[length : len(self.codes)].copy()
        self.tree = ukkonen.new_tree(self.codes[length:])
        self.n_forgotten += length
        shared.stream["generation"] += 1
        shared.schedule["epoch"] += 1

    def export(self) -> State:
        steps = int(self.tree.progress[0].steps)
        held = {"codes": self.codes.copy(), "features": self.features[: len(self.codes)].copy()}
        return {**fields.exported(self), **held, "tree_steps": steps}

    def restore(self, state: State, n_codes: int) -> None:
        fields.fill(self, state)
        shape = (None if self.memory_share else 0,)
        codes = checked_array(
            state["codes"], "the text", np.int32, shape, ukkonen.MISSING, n_codes - 1
        )
        beside = (len(codes) * self.keeps_features,)
        self.features = checked_array(
            state["features"], "the text's features", np.int32, beside, *UNLIMITED
        )
        steps = checked_int(state["tree_steps"], "the tree", 0, 2 * len(codes))
        self.tree = ukkonen.indexed(ukkonen.new_tree(codes), steps)
