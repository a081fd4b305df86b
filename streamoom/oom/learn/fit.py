"""Batch estimation of an OOM."""

import math
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from streamoom._core.parameters import choice, number, whole_number
from streamoom._core.symbols import Symbol, brief
from streamoom.oom import checks
from streamoom.oom.learn import clg
from streamoom.oom.learn.batch import FitOptions
from streamoom.oom.learn.selection import MAX_CHOSEN_DIM, best_fit
from streamoom.oom.learn.tables import longest_word
from streamoom.oom.learn.training import training_data
from streamoom.oom.letters import UNSET
from streamoom.oom.model import OOM, model_of
from streamoom.oom.sample import Report

METHODS = ("basic", "poor_man", "suffix_tree", "clg", "auto")
_MAX_ITERATIONS = 100_000


def fit_oom(
    symbols: Iterable[Any],
    dim: int | None = None,
    method: str = "auto",
    *,
    inputs: Iterable[Any] | None = None,
    missing: Any = UNSET,
    lengths: Iterable[int] | None = None,
    alphabet: Sequence[Symbol] | None = None,
    iterations: int | None = None,
    word_length: int | None = None,
    rate: float = clg.RATE,
    prior: float | None = None,
    seed: int = 0,
    progress: bool | Callable[[int, int, float], object] = False,
) -> OOM:
    """Estimate an OOM from a sequence of symbols, or from several.

    Parameters
    ----------
    symbols
        Any hashable values, in a str, bytes, list, array, series or iterator, or in a column of
        shape (n, 1). Several sequences go in a list of lists or arrays.
    dim
        The model's dimension, which is lowered if the data cannot support it. `None` chooses it,
        up to 64, by cross-validation.
    method
        `basic` solves the learning equations once. `poor_man` and `suffix_tree` improve on that by
        efficiency sharpening. `clg` maximises the likelihood of a model with no negative entries.
        `auto` cross-validates those that suit the data's length and alphabet.
    inputs
        One for each symbol, laid out as `symbols` is. Each is known before its symbol, and may
        depend on earlier symbols. The model is conditioned on them.
    missing
        The value that marks a symbol that is not known. None and NaN mark each other too.
    lengths
        Of the sequences that `symbols` holds end to end. Each begins in the model's starting state.
    alphabet
        The model's symbols, in order. By default those of the data, in order of appearance.
    iterations
        By default 2 for `poor_man`, 4 for `suffix_tree`, and at most 100 for `clg`. With
        `auto`, they apply to the method that it chooses.
    word_length
        The paper's k: the length of the words in the count tables. By default it suits the data.
    rate, prior, seed
        For `clg`: the learning rate, the pseudo-counts in each column (by default, to suit the
        model's size), and the random start.
    progress
        `True` prints a line for each iteration to standard error. A function is called with the
        dimension, the iteration and its bits a symbol. The result keeps these as `training_bits`.

    Examples
    --------
    >>> clock = OOM.probability_clock()
    >>> model = fit_oom(clock.sample(30_000, seed=0))
    >>> model.dim
    3
    >>> fresh = clock.sample(10_000, seed=1)
    >>> bool((model.score_sequence(fresh) - clock.score_sequence(fresh)).mean() < 0.002)
    True

    A lamp that each push turns over, seen with some readings missing:

    >>> commands = ["push", "wait", "wait", "push", "push", "push", "wait"] * 30
    >>> lamp = ["on", "on", "?", "off", "on", "off", "off"] * 30
    >>> model = fit_oom(lamp, inputs=commands, missing="?")
    >>> model.predict_proba(["on"], inputs=["push", "wait"])["on"] > 0.9
    True

    References
    ----------
    H. Jaeger, M. Zhao and A. Kolling, "Efficient Estimation of OOMs".
    """
    method = choice("method", method, METHODS)
    dim = None if dim is None else whole_number("dim", dim, 1, checks.MAX_DIM)
    if iterations is not None:
        iterations = whole_number("iterations", iterations, 1, _MAX_ITERATIONS)
    rate = number("rate", rate, 0.01, 2)
    prior = None if prior is None else number("prior", prior, 0, 1e9)
    seed, report = whole_number("seed", seed, 0, 2**64), _reporter(progress)
    sample, known, input_alphabet = training_data(symbols, inputs, missing, lengths, alphabet)
    if word_length is not None:
        word_length = whole_number("word_length", word_length, 1, longest_word(sample.n_letters))
    largest = math.isqrt(checks.MAX_ENTRIES // sample.n_classes)
    if dim is not None and dim > largest:
        raise ValueError(
            f"with {sample.n_classes:,} operators dim may be at most {largest}, not {dim}"
        )
    options = FitOptions(iterations, word_length, rate, prior, seed)
    fit = best_fit(
        sample._replace(report=report), method, dim, min(MAX_CHOSEN_DIM, largest), options
    )
    return model_of(fit.estimate, known, input_alphabet, training_bits=fit.trace)


def _reporter(progress: bool | Report) -> Report | None:
    if callable(progress):
        return progress
    if not isinstance(progress, bool):
        raise TypeError(f"progress must be True, False or a function, not {brief(progress)}")
    return _print_progress if progress else None


def _print_progress(dim: int, iteration: int, bits: float) -> None:
    print(f"dimension {dim}, iteration {iteration}: {bits:.5f} bits a symbol", file=sys.stderr)
