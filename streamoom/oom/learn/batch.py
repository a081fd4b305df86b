"""Fits to one fixed text, by a given method and in a given dimension."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from streamoom._native.jit import Floats
from streamoom.context import ukkonen
from streamoom.oom.estimate import Estimate
from streamoom.oom.learn import clg, es
from streamoom.oom.learn.mealy import Mealy, grouping, random_start
from streamoom.oom.learn.tables import Tables, count_tables, spectral_characterizer, word_length
from streamoom.oom.learn.words import WordTree, frequent_words
from streamoom.oom.sample import Fit, Sample, codelength, finish

_FAILURE_BITS = 0.05  # a symbol: a fit that is so much worse than mere frequencies has failed
_TREE_LENGTH = 1 << 20  # a tree of this much text has all the frequent words of a longer one
_TREE_STEPS = 1 << 19  # between two chances for Ctrl-C
_WORD_ENTRIES = 1 << 23  # in the frequent words' sums
_EXTRA_DEPTHS = (0, 1, 3)  # of the frequent words that are tried, beyond the tables' word length

# CLG goes on from the best of several short runs.
_TRIALS, _TRIAL_ITERATIONS, _TRIAL_LENGTH = 4, 30, 1 << 15


class FitOptions(NamedTuple):
    """The parameters of `fit_oom` that have these names."""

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
        sample, dim, one = self._sample, min(dim, self.supported_dim), np.ones(1)
        frequencies = sample.frequencies()
        entropy = -float((sample.counts() * np.log2(frequencies)).sum()) / sample.n_symbols
        while dim > 1:
            try:
                with np.errstate(all="ignore"):
                    fit = self._by_clg(dim) if method == "clg" else self._by_es(method, dim)
                if fit.is_usable and fit.estimate.dim > 1 and fit.bits < entropy + _FAILURE_BITS:
                    return fit
            except np.linalg.LinAlgError:
                pass
            dim //= 2
        estimate = Estimate(frequencies.reshape(-1, 1, 1), one, one, 0.0, sample.n_inputs)
        trace: list[float] = []
        sample.note(trace, 1, finish(codelength(estimate, sample)))
        return Fit(estimate, trace[0], tuple(trace))

    @cached_property
    def supported_dim(self) -> int:
        """The most dimensions worth fitting: a text that repeats needs no more than its period."""
        text = self._sample.text
        most = min(self.max_dim, max(1, self._sample.n_symbols // 2))
        for period in range(1, most):
            probes = (text[: 4 * most], text[::period], text)  # the cheap ones first
            steps = (period, 1, period)
            if all(np.array_equal(x[k:], x[:-k]) for x, k in zip(probes, steps, strict=True)):
                return period
        return most

    def continued(self, starts: Sequence[Mealy], iterations: int) -> Fit:
        """Go on by CLG from the best of those models, which were fitted to parts of the text."""
        options, first = self._options, starts[0]
        if len(starts) > 1:
            trial = clg.Options(_TRIAL_ITERATIONS // 2, rate=None, prior=options.prior)
            first = clg.best_of(self._sample, starts, trial)
        last = clg.Options(options.iterations or iterations, rate=options.rate, prior=options.prior)
        return finish(clg.clg(self._sample, first, last)).fit()

    def _by_clg(self, dim: int) -> Fit:
        rng = np.random.default_rng(self._options.seed)
        part = self._sample.tail(_TRIAL_LENGTH)
        groups = grouping(part, part.n_outputs)
        starts = (random_start(part, groups, dim, rng) for _ in range(_TRIALS))
        trial = clg.Options(_TRIAL_ITERATIONS, rate=None, prior=self._options.prior)
        return self.continued([clg.best_of(part, starts, trial)], clg.ITERATIONS)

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
