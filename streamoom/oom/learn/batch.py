"""Fits to one fixed text by any method, and the choice among them by held-out bits."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from streamoom._native.jit import Floats, Floats32
from streamoom.context import ukkonen
from streamoom.oom.estimate import Estimate
from streamoom.oom.learn import clg, es
from streamoom.oom.learn.tables import Tables, count_tables, spectral_characterizer, word_length
from streamoom.oom.learn.words import WordTree, frequent_words
from streamoom.oom.sample import Fit, Sample, codelength, finish, probabilities

MAX_CHOSEN_DIM = 64
_FAILURE_BITS = 0.05  # a symbol: a fit that is so much worse than mere frequencies has failed
_TREE_LENGTH = 1 << 20  # a tree of this much text has all the frequent words of a longer one
_TREE_STEPS = 1 << 19  # between two chances for Ctrl-C
_WORD_ENTRIES = 1 << 23  # in the frequent words' sums
_EXTRA_DEPTHS = (0, 1, 3)  # of the frequent words that are tried, beyond the tables' word length

# CLG goes on from the best of several short runs.
_TRIALS, _TRIAL_ITERATIONS, _TRIAL_LENGTH = 4, 30, 1 << 15

_HELD_OUT_SHARE = 0.2
_CHOICE_LENGTH = 1 << 19  # the symbols that choose the dimension and the method
_SHORT = 5_000  # symbols: ES overfits fewer, and too few are held out to show it
_MOST_MISSES = 3  # dimensions in a row that bring no gain
# A larger model must save this many held-out bits, and so many standard errors more.
_LEAST_GAIN, _STANDARD_ERRORS = 3.0, 2.0


class FitOptions(NamedTuple):
    iterations: int | None
    word_length: int | None
    rate: float
    prior: float | None
    seed: int


class Fitter:
    """Fits models to one text, and keeps its count tables and words from one fit to the next."""

    def __init__(self, sample: Sample, max_dim: int, options: FitOptions) -> None:
        self._sample, self.max_dim, self._options = sample, max_dim, options

    def fit(self, method: str, dim: int) -> Fit:
        """Fit a model of that dimension, or a smaller one if the text does not support it."""
        sample, dim, one = self._sample, min(dim, self._supported_dim), np.ones(1)
        frequencies = sample.frequencies()
        entropy = -float(frequencies @ np.log2(frequencies))
        while dim > 1:
            try:
                with np.errstate(all="ignore"):
                    fit = self._by_clg(dim) if method == "clg" else self._by_es(method, dim)
                if fit.is_usable and fit.estimate.dim > 1 and fit.bits < entropy + _FAILURE_BITS:
                    return fit
            except np.linalg.LinAlgError:
                pass
            dim //= 2
        estimate, trace = Estimate(frequencies[:, None, None], one, one), list[float]()
        sample.note(trace, 1, finish(codelength(estimate, sample)))
        return Fit(estimate, trace[0], tuple(trace))

    @cached_property
    def _supported_dim(self) -> int:
        """The most dimensions worth fitting: a text that repeats needs no more than its period."""
        text = self._sample.text
        most = min(self.max_dim, max(1, self._sample.n_symbols // 2))
        for period in range(1, most):
            probes = (text[: 4 * most], text[::period], text)  # the cheap ones first
            steps = (period, 1, period)
            if all(np.array_equal(x[k:], x[:-k]) for x, k in zip(probes, steps, strict=True)):
                return period
        return most

    def _by_clg(self, dim: int) -> Fit:
        iterations, _, rate, prior, seed = self._options
        rng = np.random.default_rng(seed)
        part = self._sample.tail(_TRIAL_LENGTH)._replace(report=None)
        trial = clg.Options(_TRIAL_ITERATIONS, rate=None, prior=prior)
        starts = (clg.random_start(part, dim, rng) for _ in range(_TRIALS))
        best = min((finish(clg.clg(part, s, trial)) for s in starts), key=lambda fit: fit.bits)
        last = clg.Options(iterations or clg.ITERATIONS, rate=rate, prior=prior)
        return finish(clg.clg(self._sample, best.estimate, last))

    def _by_es(self, method: str, dim: int) -> Fit:
        sample, tables, iterations = self._sample, self._tables, self._options.iterations
        first = finish(es.from_tables(sample, tables, self._characterizer[:, :dim]))
        if method == "suffix_tree":
            depths = tuple(tables.words.shape[1] + extra for extra in _EXTRA_DEPTHS)
            iterations = iterations or es.SUFFIX_TREE_ITERATIONS
            work = es.suffix_tree(sample, self._word_tree, first, iterations, depths)
        else:
            iterations = 0 if method == "basic" else iterations or es.POOR_MAN_ITERATIONS
            work = es.poor_man(sample, tables, first, iterations)
        return finish(es.with_best_floor(finish(work), sample))

    @cached_property
    def _tables(self) -> Tables:
        length = self._options.word_length or word_length(self._sample, self.max_dim)
        return finish(count_tables(self._sample, min(length, (len(self._sample.text) - 1) // 2)))

    @cached_property
    def _characterizer(self) -> Floats:
        return finish(spectral_characterizer(self._tables, self.max_dim))[0]

    @cached_property
    def _word_tree(self) -> WordTree:
        tree = ukkonen.new_tree(self._sample.text[-_TREE_LENGTH:])
        while tree.progress[0]["indexed"] < len(tree.text):
            tree = ukkonen.indexed(tree, _TREE_STEPS)
        depth = self._tables.words.shape[1] + max(_EXTRA_DEPTHS)
        return frequent_words(tree, self._sample.text, depth, _WORD_ENTRIES // self.max_dim)


def choose(
    sample: Sample, methods: tuple[str, ...], dim: int | None, max_dim: int, options: FitOptions
) -> tuple[str, int]:
    """The method, and the dimension unless it is given, that best predict the text's last part.

    Of two methods, the second must be clearly better; on a short text, the first.
    """
    if len(sample.text) < _SHORT:
        methods = methods[::-1]
    recent = sample.tail(_CHOICE_LENGTH)
    held_out = recent.tail(math.ceil(_HELD_OUT_SHARE * len(recent.text)))
    if len(recent.text) == len(held_out.text):
        return methods[0], 1
    training = recent.head(len(recent.text) - len(held_out.text))
    results = [
        _best(method, Fitter(training, dim or max_dim, options), dim, held_out)
        for method in methods
    ]
    best = int(len(methods) > 1 and _clearly_fewer(results[1][1], results[0][1]))
    return methods[best], results[best][0]


def _best(method: str, fitter: Fitter, dim: int | None, held_out: Sample) -> tuple[int, Floats32]:
    """The dimension, and the bits of each held-out symbol."""
    best_dim, best, misses = 0, np.empty(0, np.float32), 0
    for size in (dim,) if dim else _ladder(fitter.max_dim):
        bits = -np.log2(probabilities(fitter.fit(method, size).estimate, held_out)[0])
        misses += 1
        if not best_dim or _clearly_fewer(bits, best):
            best_dim, best, misses = size, bits, 0
        if misses == _MOST_MISSES:
            break
    return best_dim, best


def _ladder(max_dim: int) -> Iterator[int]:
    dim = 1
    while dim < max_dim:
        yield dim
        dim += 1 + dim // 6
    yield max_dim


def _clearly_fewer(bits: Floats32, other: Floats32) -> bool:
    gains = (other - bits).astype(np.float64)
    return bool(gains.sum() > _LEAST_GAIN + _STANDARD_ERRORS * gains.std() * math.sqrt(len(gains)))
