"""Constrained log gradient: maximum likelihood for Mealy OOMs, whose operators are not negative.

At rate 1 a step is one of expectation-maximisation, as in the Baum-Welch algorithm.
"""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from streamoom._native.arrays import aligned_zeros
from streamoom._native.jit import Codes, Floats32
from streamoom.oom import costs
from streamoom.oom.estimate import NEGLIGIBLE, Estimate
from streamoom.oom.filter import N_MARKS
from streamoom.oom.learn.gradient import backward, forward, update, update_emission
from streamoom.oom.learn.mealy import Mealy, group_sums, normalised
from streamoom.oom.products import UNROLLED, padded
from streamoom.oom.sample import Fit, Sample, Work, finish

RATE = 1.85  # these two are the paper's
ITERATIONS = 100

# Pseudo-counts a column, over the root of its length. Without any, entries collapse to zero.
_PRIOR, _HMM_PRIOR = 1.0, 0.3
_LONG_COLUMN = 200  # entries, beyond which the prior grows no further
# That many keep the hidden states from fitting noise. Fewer then predict better from those states.
_LAST_PRIOR_SHARE = 0.23
# An output that shares an operator also has pseudo-occurrences, spread evenly over the states.
# Without them, a rare one would belong to whichever state it first met.
_EMISSION_PRIOR, _LAST_EMISSION_SHARE = 2.0, 0.7
_MOST_MOMENTUM = 0.95
_SLACK_BITS = 1.0  # a rise that does not end the momentum: the prior's pull can cause one
_CALM_STEPS = 3  # in a row, before the fit counts as settled


class Options(NamedTuple):
    """How far and how fast CLG goes."""

    iterations: int = ITERATIONS
    settled_bits: float = 0.05  # stop when steps change the whole text's bits by less than this
    rate: float | None = RATE  # None: Nesterov's momentum, which needs about half as many steps
    prior: float | None = None  # pseudo-counts a column; by default they suit the model's size


class Ascent(NamedTuple):
    """Where CLG has got to."""

    model: Mealy
    trace: tuple[float, ...]  # the bits a symbol, before each step

    def fit(self) -> Fit:
        return Fit(self.model.expanded(), self.trace[-1], self.trace)


def clg(sample: Sample, first: Mealy, options: Options) -> Work[Ascent]:
    """Iterate equations 11 and 12."""
    dim, passes = first.core.dim, _Passes(sample, first)
    of_operators, of_emission = _pseudo_counts(sample, first, options)
    tau, emission = passes.tau, passes.emission
    anchors = (tau.copy(), emission.copy()) if options.rate is None else (tau, emission)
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
        if done:
            rate = 1.0  # a step at that rate cannot overshoot
        if done and options.prior is None:
            of_operators *= _LAST_PRIOR_SHARE
            of_emission *= _LAST_EMISSION_SHARE
        update(tau, anchors[0], passes.counts, dim, of_operators, rate)
        if first.is_grouped:
            update_emission(
                emission, anchors[1], passes.emitted, first.groups, of_emission, passes.rows, rate
            )
    return Ascent(passes.model(), tuple(trace))


def best_of(sample: Sample, starts: Iterable[Mealy], options: Options) -> Mealy:
    """Run from each start, and return the model that ends with the fewest bits."""
    ascents = (finish(clg(sample._replace(report=None), first, options)) for first in starts)
    return min(ascents, key=lambda ascent: ascent.trace[-1]).model


def probabilities(model: Mealy, sample: Sample) -> Floats32:
    """Each letter's probability, without the cost of an operator for each class."""
    return np.concatenate([proba.copy() for proba in _Passes(sample, model).filtered()])


def _pseudo_counts(sample: Sample, model: Mealy, options: Options) -> tuple[Floats32, Floats32]:
    """The Dirichlet prior on each entry of a group's operator, and of a class's emission.

    Classes share it by the roots of their frequencies.
    """
    dim, prior = model.core.dim, options.prior
    is_hmm = len(model.core.operators) == sample.n_inputs
    if prior is None:
        prior = (_HMM_PRIOR if is_hmm else _PRIOR) * math.sqrt(
            min(sample.n_outputs * dim, _LONG_COLUMN)
        )
    roots = np.sqrt(sample.frequencies())
    shares = (roots / roots.sum(1, keepdims=True)).ravel()
    of_operators = prior / dim * np.bincount(model.groups, shares).reshape(sample.n_inputs, -1)
    of_emission = prior * shares + _EMISSION_PRIOR / dim * (options.prior is None)
    return (of_operators + NEGLIGIBLE).astype(np.float32), (of_emission + NEGLIGIBLE).astype(
        np.float32
    )


class _Passes:
    """A model as the kernels take it, and the arrays for their passes over a sample."""

    def __init__(self, sample: Sample, first: Mealy) -> None:
        core, groups, emission = self._first = first
        n, dim, width = len(core.operators), core.dim, padded(core.dim)
        self._sample, self._dim = sample, dim
        self._length = sample._replace(n_classes=n).block_length(dim)
        n_marks = sample.n_letters - sample.n_classes
        shape = 4, n + n_marks, padded(dim, UNROLLED), width
        self.tau, self.counts, self._transposed, self._y = aligned_zeros(shape, np.float32)
        self._entries = self.tau[:, :dim, :dim]
        self._entries[:n] = np.maximum(core.operators.transpose(0, 2, 1), NEGLIGIBLE)
        self._entries[n : n + N_MARKS] = np.maximum([[core.start], [core.typical]], NEGLIGIBLE)
        self._text, self._n_groups = sample.text, n
        rows = sample.n_letters * first.is_grouped
        self.emission, self.emitted = aligned_zeros((2, rows, width), np.float32)
        if first.is_grouped:
            self._text = np.append(groups, np.arange(n, n + n_marks, dtype=np.int32))[sample.text]
            self.emission.fill(1)
            self.emission[: len(groups), :dim] = np.maximum(emission, NEGLIGIBLE)
        self.rows = aligned_zeros((2 * n * width,), np.float32)  # scratch
        self._states = aligned_zeros((self._length + 1, width), np.float32)
        self._proba = np.empty(self._length + 1, np.float32)

    def model(self) -> Mealy:
        (core, groups, emission), n = self._first, self._n_groups
        final = self._entries.astype(np.float64)
        start, typical = final[n : n + N_MARKS, 0] / final[n : n + N_MARKS, 0].sum(1, keepdims=True)
        operators = np.ascontiguousarray(final[:n].transpose(0, 2, 1))
        core = normalised(Estimate(operators, start, typical, n_inputs=core.n_inputs))
        if self._first.is_grouped:
            emission = self.emission[: len(groups), : self._dim].astype(np.float64)
            emission /= group_sums(emission, groups)[groups]
        return Mealy(core, groups, emission)

    def count(self) -> Work[float]:
        """Set `counts` to how often each transition is expected to be taken. Returns the bits."""
        sample, dim, states, bits = self._sample, self._dim, self._states.reshape(-1), 0.0
        self._sum_for_missing()
        self._transposed[:, :dim, :dim] = self._entries.transpose(0, 2, 1)
        self.counts.fill(0)
        self.emitted.fill(0)
        for text, letters, block_bits in self._forward():
            arrays = self.emission, states, self._proba, self.rows, self._y, self.emitted
            backward(text, letters, self._transposed, *arrays)
            self.counts += self._y
            bits += block_bits
            yield costs.forward_backward(sample, dim, len(text), self.tau.size + self.emitted.size)
        if len(missing := self.counts[self._n_groups + N_MARKS :]):
            # A missing output's operator is the sum of its input's, which all share its gradient.
            self._by_input(self.counts)[...] += missing[:, None]
        self.counts *= self.tau
        return bits

    def filtered(self) -> Iterator[Floats32]:
        """The letters' probabilities, block by block."""
        self._sum_for_missing()
        return (self._proba[1 : len(text) + 1] for text, _, _ in self._forward())

    def _forward(self) -> Iterator[tuple[Codes, Codes, float]]:
        states = self._states.reshape(-1)
        self._states[0] = self.tau[self._n_groups + 1, 0]
        for begin in range(0, len(self._text), self._length):
            block = slice(begin, begin + self._length)
            text, letters = self._text[block], self._sample.text[block]
            bits = forward(text, letters, self.tau, self.emission, states, self._proba)
            yield text, letters, bits
            self._states[0] = self._states[len(text)]

    def _by_input(self, array: Floats32) -> Floats32:
        return array[: self._n_groups].reshape(self._sample.n_inputs, -1, *array.shape[1:])

    def _sum_for_missing(self) -> None:
        if len(missing := self.tau[self._n_groups + N_MARKS :]):
            missing[...] = self._by_input(self.tau).sum(1)
