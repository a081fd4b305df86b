"""Training text, and passes over it in steps short enough to interrupt.

Every learner is a generator that yields the cost of each step that it takes. `fit_oom` runs it
to the end; a live predictor runs a slice at a time. Costs are nominal nanoseconds, worked out
from sizes alone, so that results never depend on timing.
"""

import math
from collections.abc import Callable, Generator, Iterator
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from streamoom._native.arrays import aligned_zeros
from streamoom._native.jit import Codes, Floats, Floats32, Integers
from streamoom._native.simd import WIDTH
from streamoom.oom.estimate import Estimate
from streamoom.oom.filter import N_MARKS, pack, run
from streamoom.oom.products import padded

Result = TypeVar("Result")
Work: TypeAlias = Generator[int, None, Result]
Report: TypeAlias = Callable[[int, int, float], object]  # dimension, iteration, bits a symbol

CALL_COST = 40_000  # of the numpy calls around a kernel
_LONGEST_STEP = 2_000_000
_LARGEST_USABLE_ENTRY = 1e5


class Fit(NamedTuple):
    """What a learner returns."""

    estimate: Estimate
    bits: float  # a symbol, on the training text
    trace: tuple[float, ...]  # the bits at each iteration

    @property
    def is_usable(self) -> bool:
        """Whether it is free of the huge entries and NaN that ill-conditioned equations give."""
        return self.estimate.is_within(_LARGEST_USABLE_ENTRY) and math.isfinite(self.bits)


class Sample(NamedTuple):
    """A training text, and the sizes and costs of passes over it."""

    text: Codes  # letters, as the filter takes them
    n_classes: int
    n_symbols: int  # not counting marks
    scratch: int  # the bytes that a block of states may take
    report: Report | None
    n_inputs: int
    n_letters: int  # it counts the marks for missing outputs only if the text has any

    @property
    def n_outputs(self) -> int:
        return self.n_classes // self.n_inputs

    def with_text(self, text: Codes) -> "Sample":
        return sample_of(text, self.n_classes, self.scratch, self.report, self.n_inputs)

    def tail(self, length: int) -> "Sample":
        return self.with_text(self.text[-length:])

    def head(self, length: int) -> "Sample":
        return self.with_text(self.text[:length])

    def counts(self) -> Integers:
        """How often each output came, in a row for each input."""
        counts = np.bincount(self.text, minlength=self.n_classes)[: self.n_classes]
        return counts.reshape(self.n_inputs, -1)

    def frequencies(self) -> Floats:
        """Each output's share under each input, with half a count more for each."""
        counts = self.counts() + 0.5
        return np.asarray(counts / counts.sum(1, keepdims=True))

    def symbol_cost(self, dim: int) -> int:
        """The cost of one step of the filter, or of a forward and a backward one."""
        return 16 + dim * padded(dim) // (WIDTH + 4) + dim * padded(self.n_outputs) // 128

    def model_cost(self, dim: int) -> int:
        """The cost of working once on every entry of a model."""
        return CALL_COST + 8 * self.n_classes * dim * dim

    def block_length(self, dim: int) -> int:
        """The positions in a block of states, which must fit the scratch space and one step."""
        fitting = self.scratch // (4 * padded(dim) + 16)
        return max(1, min(len(self.text), fitting, _LONGEST_STEP // self.symbol_cost(dim)))

    def blocks(self, length: int, cost: int) -> Iterator[slice]:
        """Cut that many items, at that cost each, into steps."""
        step = max(1, _LONGEST_STEP // cost)
        return (slice(begin, begin + step) for begin in range(0, length, step))

    def note(self, trace: list[float], dim: int, bits: float) -> None:
        """Add an iteration's bits to the trace, and report them."""
        trace.append(bits)
        if self.report:
            self.report(dim, len(trace) - 1, bits)


def sample_of(
    text: Codes,
    n_classes: int,
    scratch: int = 1 << 24,
    report: Report | None = None,
    n_inputs: int = 1,
) -> Sample:
    n_symbols, n_letters = max(1, int(np.count_nonzero(text < n_classes))), n_classes + N_MARKS
    n_letters += n_inputs * bool(text.max(initial=0) >= n_letters)
    return Sample(text, n_classes, n_symbols, scratch, report, n_inputs, n_letters)


def filtered(estimate: Estimate, sample: Sample) -> Iterator[tuple[slice, Floats32, Floats32]]:
    """Filter the text, and yield each block's place, probabilities and states before its symbols.

    The arrays are reused for the next block.
    """
    filters, length = pack([estimate]), sample.block_length(estimate.dim)
    state = aligned_zeros((padded(estimate.dim),), np.float32)
    state[: estimate.dim] = estimate.typical
    proba, states = np.empty(length, np.float32), aligned_zeros((length, len(state)), np.float32)
    for begin in range(0, len(sample.text), length):
        text = sample.text[begin : begin + length]
        run(filters, text, state, proba, states.reshape(-1))
        yield slice(begin, begin + len(text)), proba[: len(text)], states[: len(text)]


def probabilities(estimate: Estimate, sample: Sample) -> tuple[Floats32, Floats32]:
    """Each symbol's probability, and the state before the last one."""
    proba = np.empty(len(sample.text), np.float32)
    for block, found, states in filtered(estimate, sample):
        proba[block], last = found, states[-1]
    return proba, last


def total_bits(proba: Floats32) -> float:
    return -float(np.log2(proba).sum(dtype=np.float64))


def codelength(estimate: Estimate, sample: Sample) -> Work[float]:
    """The bits a symbol that the estimate takes on the sample."""
    bits = 0.0
    for _, proba, _ in filtered(estimate, sample):
        bits += total_bits(proba)
        yield len(proba) * sample.symbol_cost(estimate.dim)
    yield 2 * sample.model_cost(estimate.dim)
    return bits / sample.n_symbols


def finish(work: Work[Result]) -> Result:
    """Run a learner to its end."""
    try:
        while True:
            next(work)
    except StopIteration as end:
        result: Result = end.value
        return result
