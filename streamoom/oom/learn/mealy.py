"""The models that CLG fits: OOMs with no negative entries, whose outputs may share operators.

An output that shares has `tau = diag(emission) T`, with one matrix T for all that share under an
input. If none does, the model is a Mealy machine. If all do, it is an ordinary HMM, with far fewer
parameters. On a large alphabet the frequent outputs keep operators of their own.
"""

from typing import NamedTuple

import numpy as np

from streamoom._native.jit import Codes, Floats
from streamoom.oom.estimate import NEGLIGIBLE, Estimate
from streamoom.oom.sample import Sample

_STICKINESS = 0.8  # the chance that a slow state of the random start stays


class Mealy(NamedTuple):
    core: Estimate  # over the groups
    groups: Codes  # of each class
    emission: Floats  # (n_classes, dim): its share of the group, in the state that it leads to

    @property
    def is_grouped(self) -> bool:
        return len(self.core.operators) < len(self.groups)

    def expanded(self) -> Estimate:
        """The same model, with an operator for each class."""
        if not self.is_grouped:
            return self.core
        operators = self.core.operators[self.groups]
        operators *= self.emission[:, :, None]
        return self.core._replace(operators=operators)


def grouping(sample: Sample, n_own: int) -> Codes:
    """Each class's group, if that many of the most frequent outputs keep their own operators."""
    n_groups = min(n_own + 1, sample.n_outputs)
    if n_groups == sample.n_outputs:
        return np.arange(sample.n_classes, dtype=np.int32)
    ranks = np.zeros(sample.n_outputs, np.int32)
    ranks[np.argsort(-sample.counts().sum(0), kind="stable")[:n_own]] = np.arange(1, n_groups)
    return (np.arange(sample.n_inputs, dtype=np.int32)[:, None] * n_groups + ranks).ravel()


def group_sums(rows: Floats, groups: Codes) -> Floats:
    """The sum of the rows in each group."""
    order = np.argsort(groups, kind="stable")
    return np.add.reduceat(rows[order], np.flatnonzero(np.diff(groups[order], prepend=-1)))


def grouped(estimate: Estimate, groups: Codes) -> Mealy:
    """The nearest model with those groups."""
    arrivals = np.maximum(estimate.operators @ estimate.typical, NEGLIGIBLE)
    core = estimate._replace(operators=group_sums(estimate.operators, groups))
    return Mealy(core, groups, arrivals / group_sums(arrivals, groups)[groups])


def normalised(core: Estimate) -> Estimate:
    """The model with each column scaled to meet condition (ii)."""
    operators = core.by_input / core.by_input.sum((1, 2), keepdims=True)
    return core._replace(operators=operators.reshape(core.operators.shape))


def random_start(sample: Sample, groups: Codes, dim: int, rng: np.random.Generator) -> Mealy:
    """A random model. Every second state is slow to leave, since EM finds such states slowly."""
    emission = rng.exponential(size=(sample.n_classes, dim)) ** 2
    emission *= sample.frequencies().reshape(-1, 1) / emission.sum(1, keepdims=True)
    sums = group_sums(emission, groups)
    shares = sums.reshape(sample.n_inputs, -1, dim, 1)
    transition, stay = rng.exponential(size=(dim, dim)) ** 3, np.arange(dim) % 2 * _STICKINESS
    transition = transition / transition.sum(0) * (1 - stay) + np.diag(stay)
    operators = (shares / shares.sum(1, keepdims=True) * transition).reshape(-1, dim, dim)
    operators *= rng.uniform(0.5, 1.5, operators.shape)
    uniform = np.full(dim, 1 / dim)
    core = normalised(Estimate(operators, uniform, uniform, n_inputs=sample.n_inputs))
    return Mealy(core, groups, emission / sums[groups])


def split(model: Mealy, dim: int, rng: np.random.Generator) -> Mealy:
    """Nearly the same process in more dimensions: the busiest states become unequal twins."""
    core, groups, emission = model
    busiest = np.argsort(-core.typical, kind="stable")
    origin = np.concatenate([np.arange(core.dim), np.resize(busiest, dim - core.dim)])
    twins = np.bincount(origin)[origin]
    operators = core.operators[:, origin[:, None], origin]
    shares = rng.exponential(size=(len(operators), dim, 1)) * rng.exponential(size=(dim, dim))
    kin = (origin[:, None] == origin).astype(float)
    operators *= shares / (kin @ shares)
    operators *= np.where(twins > 1, rng.uniform(0.5, 1.5, (dim, dim)), 1)
    start, typical = core.start[origin] / twins, core.typical[origin] / twins
    core = normalised(core._replace(operators=operators, start=start, typical=typical))
    emission = emission[:, origin]
    if model.is_grouped:
        emission *= np.where(twins > 1, rng.uniform(0.2, 1.8, emission.shape), 1)
    return Mealy(core, groups, emission / group_sums(emission, groups)[groups])
