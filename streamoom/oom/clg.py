"""Constrained log gradient: maximum likelihood for Mealy OOMs, whose operators are not negative.

Arrays here are indexed [symbol, from, to], the transpose of the paper's matrices. Each mark has
an operator too, which leads from any state to the state that the mark stands for.
"""

import numpy as np

from streamoom.arrays import aligned_zeros
from streamoom.jit import Codes, Floats, Floats32, bulk_kernel
from streamoom.lanes import WIDTH, load, splat, store, total
from streamoom.oom.estimate import NEGLIGIBLE, Estimate
from streamoom.oom.filter import N_MARKS
from streamoom.oom.products import UNROLLED, add_outer, padded, product
from streamoom.oom.sample import Fit, Sample, Work, total_bits

RATE = 1.85  # the paper's
PRIOR = 3.0  # pseudo-counts a column. Without them entries collapse to zero and never recover.
ITERATIONS = 100
TOLERANCE = 5e-7  # the paper's: a relative change in the likelihood


def random_start(sample: Sample, dim: int, rng: np.random.Generator) -> Estimate:
    """Symbols as frequent as in the text, each leading to states of its own liking."""
    n = sample.n_classes
    operators = rng.exponential(size=(n, dim, dim)) * rng.exponential(size=(n, dim, 1))
    operators *= sample.frequencies()[:, None, None] / operators.sum((1, 2), keepdims=True)
    uniform = np.full(dim, 1 / dim)
    return Estimate(operators / operators.sum((0, 1)), uniform, uniform)


def split(estimate: Estimate, dim: int, rng: np.random.Generator) -> Estimate:
    """Nearly the same process in more dimensions: the busiest states become unequal twins."""
    busiest = np.argsort(-estimate.typical, kind="stable")
    origin = np.concatenate([np.arange(estimate.dim), np.resize(busiest, dim - estimate.dim)])
    twins = np.bincount(origin)[origin]
    operators = estimate.operators[:, origin[:, None], origin]
    shares = np.where(twins[:, None] > 1, rng.exponential(size=operators.shape), 1)
    kin = (origin[:, None] == origin).astype(float)
    operators = operators * shares / (kin @ shares)
    operators *= np.where(twins > 1, rng.uniform(0.5, 1.5, operators.shape), 1)
    operators /= operators.sum((0, 1))
    return Estimate(operators, estimate.start[origin] / twins, estimate.typical[origin] / twins)


def clg(
    sample: Sample,
    first: Estimate,
    iterations: int = ITERATIONS,
    tolerance: float = TOLERANCE,
    rate: float = RATE,
    prior: float = PRIOR,
) -> Work[Fit]:
    """Iterate equations 11 and 12, until a step changes the bits by less than `tolerance`."""
    n, dim = sample.n_classes, first.dim
    passes = _Passes(sample, dim)
    tau = passes.tau[:, :dim, :dim]
    tau[:n], tau[n], tau[n + 1] = first.operators.transpose(0, 2, 1), first.start, first.typical
    np.maximum(tau, NEGLIGIBLE, out=tau)
    history: list[float] = []
    while True:
        bits, counts = yield from passes.expected_counts()
        sample.note(history, dim, bits)
        settled = len(history) > 1 and abs(history[-2] - bits) < tolerance * bits + 1e-7
        done = settled or len(history) >= iterations
        # A step at rate 1 cannot overshoot, so the last one is.
        _update(tau, counts, 1.0 if done else rate, prior)
        if done:
            break
    final = tau.astype(np.float64)
    operators = np.ascontiguousarray(final[:n].transpose(0, 2, 1))
    start, typical = final[n:, 0] / final[n:, 0].sum(1, keepdims=True)
    n_parameters = float(np.minimum(counts[:n], 1).sum())
    estimate = Estimate(operators / operators.sum((0, 1)), start, typical)
    return Fit(estimate, bits, n_parameters, tuple(history))


def _update(tau: Floats32, counts: Floats, rate: float, prior: float) -> None:
    """Equation 12, where `counts` is tau times y, and the prior joins the gradient."""
    n, dim = len(tau) - N_MARKS, tau.shape[1]
    target = counts[:n].astype(np.float32) + (prior / (n * dim) + NEGLIGIBLE)
    visits = target.sum((0, 2))
    target /= visits[:, None]
    target *= (target / tau[:n]) ** np.float32(rate - 1)
    np.maximum(target / target.sum((0, 2))[:, None], NEGLIGIBLE, out=tau[:n])
    tau[n + 1] = typical = visits / visits.sum()
    starts = counts[n].sum(0) + prior * typical + NEGLIGIBLE
    tau[n] = starts / starts.sum()


class _Passes:
    """The arrays of forward-backward passes over one sample, in one dimension."""

    def __init__(self, sample: Sample, dim: int) -> None:
        self.sample, self.dim, self.length = sample, dim, sample.block_length(dim)
        shape = sample.n_classes + N_MARKS, padded(dim, UNROLLED), padded(dim)
        self.tau, self.transposed, self.y = aligned_zeros((3, *shape), np.float32)
        self.states = aligned_zeros(((self.length + 1) * padded(dim),), np.float32)
        self.sigmas = aligned_zeros((2 * padded(dim),), np.float32)
        self.proba = np.empty(self.length + 1, np.float32)

    def expected_counts(self) -> Work[tuple[float, Floats]]:
        """The bits a symbol, and how often each transition is expected to have been taken."""
        sample, dim, states = self.sample, self.dim, self.states
        tau, width = self.tau[:, :dim, :dim], self.tau.shape[2]
        self.transposed[:, :dim, :dim] = tau.transpose(0, 2, 1)
        states[:dim] = tau[-1, 0]
        bits, y = 0.0, np.zeros(tau.shape)
        for begin in range(0, len(sample.text), self.length):
            text = sample.text[begin : begin + self.length]
            self.y.fill(0)
            self.sigmas.fill(1)
            _forward(text, self.tau, states, self.proba)
            _backward(text, self.transposed, states, self.proba, self.sigmas, self.y)
            states[:width] = states[len(text) * width :][:width]
            bits += total_bits(self.proba[1 : len(text) + 1])
            y += self.y[:, :dim, :dim]
            yield len(text) * sample.symbol_cost(dim)
        yield sample.model_cost(dim)
        return bits / sample.n_symbols, y * tau


@bulk_kernel
def _forward(text: Codes, tau: Floats32, states: Floats32, proba: Floats32) -> None:
    """Equation 4. Row t of `states` is left to sum to `proba[t]`, the last symbol's probability.

    Dividing one step late lets the sum and the next product run side by side.
    """
    _, columns, width = tau.shape
    for t in range(len(text) + 1):
        sums = splat(0)
        for k in range(0, width, WIDTH):
            sums += load(states, t * width + k)
        proba[t] = total(sums)
        scale = np.float32(1) / total(sums)
        for k in range(0, width if t < len(text) else 0, WIDTH):
            moved = product(tau, text[t] * columns * width + k, width, columns, states, t * width)
            store(states, (t + 1) * width + k, moved * scale)


@bulk_kernel
def _backward(
    text: Codes, tau: Floats32, states: Floats32, proba: Floats32, sigmas: Floats32, y: Floats32
) -> None:
    """Equation 11. `sigmas` holds the current row sigma and room for the next, in turn."""
    _, columns, width = tau.shape
    for t in range(len(text) - 1, -1, -1):
        operator, now, then = text[t] * columns * width, t % 2 * width, (t + 1) % 2 * width
        scale = np.float32(1) / proba[t + 1]
        for k in range(0, width, WIDTH):
            store(sigmas, now + k, product(tau, operator + k, width, columns, sigmas, then) * scale)
            sigma = load(sigmas, then + k) * (scale / proba[t])
            add_outer(y, operator + k, width, columns, states, t * width, sigma)
