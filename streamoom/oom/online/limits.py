"""How a live re-estimation shares out its memory: half for models, and half for text."""

from typing import NamedTuple

from streamoom._native.jit import Codes
from streamoom.oom.filter import N_MARKS
from streamoom.oom.online.classes import Classes
from streamoom.oom.products import padded
from streamoom.oom.sample import Sample, sample_of

MIN_BYTES = 64_000
MAX_WINDOW = 1 << 19  # copying and classifying it must fit in one slice
MAX_ES_WINDOW = 1 << 16  # and so must reading its frequent words off the tree
_LEAST_USEFUL_DIM = 4  # a tight bound gives up classes to keep this many dimensions
_PACKED_COPIES, _COPIES = 7, 12  # in float32 and in float64


def model_bytes(n_operators: int, dim: int) -> int:
    """The memory for all the copies of a model that a re-estimator can hold at once."""
    return (n_operators + N_MARKS) * dim * (_PACKED_COPIES * 4 * padded(dim) + _COPIES * 8 * dim)


class Limits(NamedTuple):
    """The sizes that a re-estimator may use, given its memory and the dimensions asked for."""

    max_bytes: int
    min_dim: int
    max_dim: int

    @property
    def window(self) -> int:
        return min(MAX_WINDOW, self.max_bytes // 40)

    @property
    def es_window(self) -> int:
        return min(MAX_ES_WINDOW, self.max_bytes // 320)

    @property
    def scratch(self) -> int:
        """The bytes for each of a block of states, the count tables and the words' sums."""
        return min(1 << 22, self.max_bytes // 10)

    @property
    def n_operators(self) -> int:
        dim = min(self.max_dim, _LEAST_USEFUL_DIM)
        return self.max_bytes // 2 // model_bytes(1 - N_MARKS, dim) - N_MARKS

    def sample(self, letters: Codes, classes: Classes) -> Sample:
        return sample_of(letters, classes.n_operators, self.scratch, n_inputs=classes.n_inputs)

    def dim(self, n_operators: int) -> int:
        """The largest dimension that fits with that many operators, or 0."""
        dim = self.max_dim
        while model_bytes(n_operators, dim) > self.max_bytes // 2:
            dim -= 1
        return dim
