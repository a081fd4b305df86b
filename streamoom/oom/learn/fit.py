"""Batch estimation of an OOM."""

import math
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from itertools import islice

import numpy as np

from streamoom._core.parameters import choice, number, whole_number
from streamoom._core.symbols import Symbol, brief, encode
from streamoom._native.jit import Codes
from streamoom.oom import checks
from streamoom.oom.learn import clg
from streamoom.oom.learn.batch import MAX_CHOSEN_DIM, FitOptions, Fitter, choose
from streamoom.oom.learn.tables import longest_word
from streamoom.oom.model import OOM, model_of
from streamoom.oom.sample import Report, sample_of

METHODS = ("basic", "poor_man", "suffix_tree", "clg", "auto")
MAX_SYMBOLS = 1 << 24  # keeps memory near 1 GB, and every step short enough for Ctrl-C
MAX_ALPHABET = 1 << 14
_MAX_ITERATIONS = 100_000


def fit_oom(
    symbols: Iterable[Symbol],
    dim: int | None = None,
    method: str = "suffix_tree",
    *,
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
        Any hashable values, in a str, bytes, list, array, series or iterator.
    dim
        The model's dimension, which is lowered if the data cannot support it. `None` chooses it,
        up to 64, by the bits on the last fifth of the data.
    method
        `basic` solves the learning equations once. `poor_man` and `suffix_tree` improve on that by
        efficiency sharpening. `clg` maximises the likelihood of a model with no negative entries.
        `auto` takes the better of the last two on the last fifth of the data.
    lengths
        Of the sequences that `symbols` holds end to end. Each begins in the model's starting state.
    alphabet
        The model's symbols, in order. By default those of the data, in order of appearance.
    iterations
        By default 2 for `poor_man`, 4 for `suffix_tree`, and at most 100 for `clg`.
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
    """
    method = choice("method", method, METHODS)
    dim = None if dim is None else whole_number("dim", dim, 1, checks.MAX_DIM)
    if iterations is not None:
        iterations = whole_number("iterations", iterations, 1, _MAX_ITERATIONS)
    rate = number("rate", rate, 0.01, 2)
    prior = None if prior is None else number("prior", prior, 0, 1e9)
    seed, report = whole_number("seed", seed, 0, 2**64), _reporter(progress)
    codes, known = _encoded(symbols, alphabet)
    n = len(known)
    if word_length is not None:
        word_length = whole_number("word_length", word_length, 1, longest_word(n))
    largest = math.isqrt(checks.MAX_ENTRIES // n)
    if dim is not None and dim > largest:
        raise ValueError(f"with {n:,} distinct symbols dim may be at most {largest}, not {dim}")
    text = codes if lengths is None else np.insert(codes, _starts(lengths, len(codes)), n)
    sample = sample_of(text, n, report=report)
    options = FitOptions(iterations, word_length, rate, prior, seed)
    if dim is None or method == "auto":
        methods = ("suffix_tree", "clg") if method == "auto" else (method,)
        method, dim = choose(sample, methods, dim, min(MAX_CHOSEN_DIM, largest), options)
    fit = Fitter(sample, dim, options).fit(method, dim)
    return model_of(fit.estimate, known, training_bits=fit.trace)


def _encoded(
    symbols: Iterable[Symbol], alphabet: Sequence[Symbol] | None
) -> tuple[Codes, list[Symbol]]:
    given = checks.alphabet(alphabet)
    if isinstance(symbols, Iterator):
        symbols = list(islice(symbols, MAX_SYMBOLS + 1))  # it may never end
    if isinstance(symbols, Sized) and len(symbols) > MAX_SYMBOLS:
        raise ValueError(f"fit_oom takes at most {MAX_SYMBOLS:,} symbols: use an OOMPredictor")
    known = list(given)
    codes = encode(symbols, {symbol: code for code, symbol in enumerate(known)}, known)
    if len(codes) == 0:
        raise ValueError("symbols is empty, so there is nothing to estimate from")
    if alphabet is not None and len(known) > len(given):
        raise ValueError(f"{brief(known[len(given)])} is not in the alphabet {brief(given)}")
    if len(known) > MAX_ALPHABET:
        raise ValueError(
            f"fit_oom takes at most {MAX_ALPHABET:,} distinct symbols, not {len(known):,}: "
            "merge the rare ones"
        )
    return codes, known


def _starts(lengths: Iterable[int], n_symbols: int) -> Codes:
    """Where each sequence that is not empty begins."""
    sizes = np.array(
        list(islice(lengths, MAX_SYMBOLS + 1)) if isinstance(lengths, Iterable) else ()
    )
    if sizes.ndim != 1 or sizes.dtype.kind not in "iu":
        raise TypeError(f"lengths must be a sequence of whole numbers, not {brief(lengths)}")
    if sizes.min() < 0:
        raise ValueError(f"lengths cannot be negative, as {sizes.min()} is")
    if (total := sum(sizes.tolist())) != n_symbols:
        raise ValueError(f"lengths sum to {total:,}, and there are {n_symbols:,} symbols")
    return np.asarray((np.cumsum(sizes) - sizes)[sizes > 0], np.int32)


def _reporter(progress: bool | Report) -> Report | None:
    if callable(progress):
        return progress
    if not isinstance(progress, bool):
        raise TypeError(f"progress must be True, False or a function, not {brief(progress)}")
    return _print_progress if progress else None


def _print_progress(dim: int, iteration: int, bits: float) -> None:
    print(f"dimension {dim}, iteration {iteration}: {bits:.5f} bits a symbol", file=sys.stderr)
