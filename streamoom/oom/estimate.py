"""An OOM as the learners pass it around, and the algebra on it."""

from typing import Annotated, NamedTuple

import numpy as np

from streamoom._native.jit import Floats
from streamoom._storage.fields import Saved
from streamoom._storage.state import require

# Below this, a probability in float32 is rounding error or about to underflow.
NEGLIGIBLE = 1e-12
LARGEST_ENTRY = 1e12  # products of two must fit in float32
_ENTRY = -LARGEST_ENTRY, LARGEST_ENTRY


class Estimate(NamedTuple):
    """An OOM in the paper's form, over the classes 0 to n - 1.

    A class is a pair of an input and an output, numbered `input * n_outputs + output`. The
    operators of each input meet condition (ii) by themselves. A plain OOM has one input.
    """

    operators: Annotated[Floats, Saved(*_ENTRY, ("n_classes", None, None))]  # on column states
    start: Annotated[Floats, Saved(*_ENTRY, (None,))]  # the state where a sequence begins
    typical: Annotated[Floats, Saved(*_ENTRY, (None,))]  # the mean state, for an unknown history
    # No class gets less than this share of its mean probability.
    floor: Annotated[float, Saved(0, 1)] = 0.0
    n_inputs: Annotated[int, Saved(1, "n_classes")] = 1

    @property
    def dim(self) -> int:
        return len(self.start)

    @property
    def by_input(self) -> Floats:
        """The operators, indexed by input and then by output."""
        return self.operators.reshape(self.n_inputs, -1, self.dim, self.dim)

    @property
    def is_mealy(self) -> bool:
        """Whether nothing is negative, so that no probability can be."""
        return bool(min(self.operators.min(), self.start.min(), self.typical.min()) >= 0)

    def is_within(self, largest: float = LARGEST_ENTRY) -> bool:
        """Whether every number is finite, and at most that large."""
        return all(np.abs(part).max() <= largest for part in self[:3])

    def checked(self) -> "Estimate":
        """Refuse a loaded estimate whose sizes disagree."""
        sizes = {*self.operators.shape[1:], len(self.typical)}
        require(sizes == {self.dim} and self.dim > 0, "an OOM's dimension")
        require(len(self.operators) % self.n_inputs == 0, "an OOM's number of inputs")
        return self

    def transformed(self, rho: Floats, inverse: Floats) -> "Estimate":
        """The equivalence theorem: the same process in another basis."""
        operators = rho @ self.operators @ inverse
        return self._replace(
            operators=operators, start=rho @ self.start, typical=rho @ self.typical
        )

    def reversed(self) -> "Estimate":
        """Equation 8, in a basis that needs no division by the stationary state."""
        ones = np.ones(self.dim)
        reverse = in_paper_form(self.operators.transpose(0, 2, 1), self.typical, ones)
        return reverse._replace(floor=self.floor, n_inputs=self.n_inputs)


def paper_basis(sigma: Floats) -> tuple[Floats, Floats]:
    """A change of basis, and its inverse, after which a row of ones does the work of `sigma`."""
    dim, length = len(sigma), np.linalg.norm(sigma)
    # A reflection keeps the model's conditioning. Of the two that serve, take the stable one.
    sign = 1.0 if sigma.sum() >= 0 else -1.0
    normal = sigma / length + sign / np.sqrt(dim)
    reflection = np.eye(dim) - 2 * np.outer(normal, normal) / (normal @ normal)
    scale = -sign * length / np.sqrt(dim)
    return reflection * scale, reflection / scale


def in_paper_form(operators: Floats, sigma: Floats, state: Floats) -> Estimate:
    """The stationary model whose probabilities are `sigma tau state`, up to a factor."""
    state = state / (sigma @ state)
    return Estimate(operators, state, state).transformed(*paper_basis(sigma))
