"""Constrained log gradient: maximum likelihood for Mealy OOMs, whose operators are not negative."""

import math
from typing import NamedTuple

import numpy as np

from streamoom._native.arrays import aligned_zeros
from streamoom._native.jit import Floats32
from streamoom.oom import costs
from streamoom.oom.estimate import NEGLIGIBLE, Estimate
from streamoom.oom.filter import N_MARKS
from streamoom.oom.learn.gradient import backward, forward, tie, update
from streamoom.oom.products import UNROLLED, padded
from streamoom.oom.sample import Fit, Sample, Work

RATE = 1.85  # these two are the paper's
ITERATIONS = 100

# Pseudo-counts a column, over the root of its length. Without any, entries collapse to zero.
_PRIOR, _TIED_PRIOR = 1.5, 0.25
_LONG_COLUMN = 200  # entries, beyond which the prior grows no further
# That many keep the hidden states from fitting noise. Fewer then predict better from those states.
_LAST_PRIOR_SHARE = 0.15
_MOST_MOMENTUM = 0.95
_SLACK_BITS = 1.0  # a rise that does not end the momentum: the prior's pull can cause one
_CALM_STEPS = 3  # in a row, before the fit counts as settled
_STICKINESS = 0.8  # the chance that a slow state of the random start stays


class Options(NamedTuple):
    iterations: int = ITERATIONS
    settled_bits: float = 0.05  # stop when steps change the whole text's bits by less than this
    rate: float | None = RATE  # None: Nesterov's momentum, which needs about half as many steps
    prior: float | None = None  # pseudo-counts a column; by default they suit the model's size
    tied: bool = False  # keep the model a state-emitting HMM, which has far fewer parameters


def random_start(sample: Sample, dim: int, rng: np.random.Generator) -> Estimate:
    """A random model. Every second state is slow to leave, since EM finds such states slowly."""
    emission = rng.exponential(size=(sample.n_classes, dim, 1)) ** 2
    emission *= sample.frequencies()[:, None, None] / emission.sum(1, keepdims=True)
    transition, stay = rng.exponential(size=(dim, dim)) ** 3, np.arange(dim) % 2 * _STICKINESS
    transition = transition / transition.sum(0) * (1 - stay) + np.diag(stay)
    operators = emission / emission.sum(0) * transition
    operators *= rng.uniform(0.5, 1.5, operators.shape)
    uniform = np.full(dim, 1 / dim)
    return Estimate(operators / operators.sum((0, 1)), uniform, uniform)


def split(estimate: Estimate, dim: int, rng: np.random.Generator) -> Estimate:
    """Nearly the same process in more dimensions: the busiest states become unequal twins."""
    busiest = np.argsort(-estimate.typical, kind="stable")
    origin = np.concatenate([np.arange(estimate.dim), np.resize(busiest, dim - estimate.dim)])
    twins = np.bincount(origin)[origin]
    operators = estimate.operators[:, origin[:, None], origin]
    shares = rng.exponential(size=(len(operators), dim, 1)) * rng.exponential(size=(dim, dim))
    kin = (origin[:, None] == origin).astype(float)
    operators *= shares / (kin @ shares)
    operators *= np.where(twins > 1, rng.uniform(0.5, 1.5, (dim, dim)), 1)
    operators /= operators.sum((0, 1))
    return Estimate(operators, estimate.start[origin] / twins, estimate.typical[origin] / twins)


def clg(sample: Sample, first: Estimate, options: Options) -> Work[Fit]:
    """Iterate equations 11 and 12. The bits are those of the model before each step."""
    n, dim = sample.n_classes, first.dim
    passes, pseudo_counts = _Passes(sample, first), _pseudo_counts(sample, dim, options)
    tau, counts = passes.tau, passes.counts
    anchor = tau.copy() if options.rate is None else tau
    trace: list[float] = []
    streak, done = 0, False
    yield costs.beginning_clg(sample, dim)
    while not done:
        sample.note(trace, dim, (yield from passes.count()) / sample.n_symbols)
        recent = [bits * sample.n_symbols for bits in trace[-_CALM_STEPS - 1 :]]
        calm = max(recent) - min(recent) < _CALM_STEPS * options.settled_bits
        done = len(trace) >= options.iterations or (calm and len(recent) > _CALM_STEPS)
        streak = streak + 1 if len(recent) > 1 and recent[-1] < recent[-2] + _SLACK_BITS else 0
        rate = options.rate or 1 + min(_MOST_MOMENTUM, streak / (streak + 1))
        if done and options.prior is None:
            pseudo_counts *= _LAST_PRIOR_SHARE
        if options.tied:
            tie(counts, dim, pseudo_counts, passes.rows)
        # A step at rate 1 cannot overshoot, so the last one is.
        update(tau, anchor, counts, dim, pseudo_counts * (not options.tied), 1.0 if done else rate)
    final = passes.model.astype(np.float64)
    operators = np.ascontiguousarray(final[:n].transpose(0, 2, 1))
    start, typical = final[n:, 0] / final[n:, 0].sum(1, keepdims=True)
    estimate = Estimate(operators / operators.sum((0, 1)), start, typical)
    return Fit(estimate, trace[-1], tuple(trace))


def _pseudo_counts(sample: Sample, dim: int, options: Options) -> Floats32:
    """The Dirichlet prior on each entry of each symbol's operator, by the root of its frequency."""
    prior = options.prior
    if prior is None:
        prior = (_TIED_PRIOR if options.tied else _PRIOR) * math.sqrt(
            min(sample.n_classes * dim, _LONG_COLUMN)
        )
    shares = np.sqrt(sample.frequencies())
    return np.asarray(prior / dim * shares / shares.sum() + NEGLIGIBLE, np.float32)


class _Passes:
    """A model as the kernels take it, and the arrays for their passes over a sample."""

    def __init__(self, sample: Sample, first: Estimate) -> None:
        n, dim, width = sample.n_classes, first.dim, padded(first.dim)
        self._sample, self._dim, self._length = sample, dim, sample.block_length(dim)
        shape = 4, n + N_MARKS, padded(dim, UNROLLED), width
        self.tau, self.counts, self._transposed, self._y = aligned_zeros(shape, np.float32)
        self.model = self.tau[:, :dim, :dim]
        self.model[:n] = np.maximum(first.operators.transpose(0, 2, 1), NEGLIGIBLE)
        self.model[n:] = np.maximum([[first.start], [first.typical]], NEGLIGIBLE)
        self.rows = aligned_zeros(((n + 1) * width,), np.float32)  # scratch
        self._states = aligned_zeros((self._length + 1, width), np.float32)
        self._proba = np.empty(self._length + 1, np.float32)

    def count(self) -> Work[float]:
        """Set `counts` to how often each transition is expected to be taken. Returns the bits."""
        sample, dim, states = self._sample, self._dim, self._states.reshape(-1)
        self._transposed[:, :dim, :dim] = self.model.transpose(0, 2, 1)
        self._states[0], bits = self.tau[-1, 0], 0.0
        self.counts.fill(0)
        for begin in range(0, len(sample.text), self._length):
            text = sample.text[begin : begin + self._length]
            bits += forward(text, self.tau, states, self._proba)
            backward(text, self._transposed, states, self._proba, self.rows, self._y)
            self.counts += self._y
            self._states[0] = self._states[len(text)]
            yield costs.forward_backward(sample, dim, len(text), self.tau.size)
        self.counts *= self.tau
        return bits
