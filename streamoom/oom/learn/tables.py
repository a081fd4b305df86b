"""Count tables of the words before and after each position, and the spectral characterizer."""

import math
from typing import NamedTuple

import numpy as np

from streamoom._native.jit import Codes, Floats, Floats32, Integers
from streamoom.oom import costs
from streamoom.oom.learn.policy import controls_of, importance_weights
from streamoom.oom.sample import Sample, Work

MAX_WORDS = 512  # rarer words are counted together, as one more event
MAX_WORD_LENGTH = 8
_BYTES_A_CELL = 48  # the table of pairs and its scaled copies
_SPARE_DIRECTIONS = 8
_POWER_STEPS = 3


class Tables(NamedTuple):
    """How often each past word was followed by each symbol and then each future word."""

    words: Codes  # (n, length); the index n stands for all other words
    pairs: Floats  # (n + 1, n + 1): [past, future], the paper's V before it is normalised
    pasts: Codes  # these four list the entries of the W_a that are not zero
    symbols: Codes
    futures: Codes
    counts: Floats32
    # Where a policy chose the controls: a number for each word's first ones.
    controls: Integers | None = None


def longest_word(n_letters: int) -> int:
    """The greatest length of words whose numbers fit in an int64."""
    return min(MAX_WORD_LENGTH, int(62 / math.log2(n_letters)))


def word_length(sample: Sample, dim: int) -> int:
    """A length of word that tells the states apart, and more while pairs of words still recur."""
    entropy = _entropy(np.bincount(sample.text))
    # Inputs make words more numerous, and do not tell states apart.
    needed = math.ceil(math.log(2 * dim) / max(1e-3, entropy - _entropy(sample.counts().sum(1))))
    affordable = min(math.log(len(sample.text)) / 2, math.log(MAX_WORDS / 4)) / max(1e-3, entropy)
    return max(1, min(max(needed, int(affordable)), longest_word(sample.n_letters)))


def _entropy(counts: Integers) -> float:
    shares = counts / max(1, counts.sum())
    return -float(shares @ np.log(np.maximum(shares, 1e-300)))


def count_tables(sample: Sample, length: int) -> Work[Tables]:
    """Count the words of that length around each symbol. The text must hold more than two."""
    text, base = sample.text, sample.n_letters
    numbers = np.zeros(len(text) - length + 1, np.int64)
    for k in range(length):
        numbers *= base
        numbers += text[k : k + len(numbers)]
    seen, counts = np.unique(numbers, return_counts=True)
    yield costs.numbering_words(sample, length)
    most = min(MAX_WORDS, math.isqrt(sample.scratch // _BYTES_A_CELL))
    frequent = seen[np.sort(np.argsort(-counts, kind="stable")[:most])]
    size = len(frequent) + 1
    index = np.empty(len(numbers), np.int64)
    for block in sample.blocks(len(numbers), costs.WORD_LOOKUP):
        index[block] = _places(frequent, numbers[block])
        yield costs.WORD_LOOKUP * len(numbers[block])
    past, now, future = index[: -length - 1], index[length:-1], index[length + 1 :]
    numbers = (text[length:-length] * np.int64(size) + past) * size + future
    if weights := (yield from importance_weights(sample)):
        pairs = np.bincount(past * size + now, weights.future[length : -length - 1], size * size)
        triples, places = np.unique(numbers, return_inverse=True)
        counts = np.bincount(places, weights.step[length:-length])
    else:
        pairs = np.bincount(past * size + now, minlength=size * size)
        triples, counts = np.unique(numbers, return_counts=True)
    symbols, pasts, futures = np.array(np.unravel_index(triples, (base, size, size)), np.int32)
    words = frequent[:, None] // base ** np.arange(length)[::-1] % base
    yield costs.counting_words(sample, size)
    return Tables(
        words.astype(np.int32),
        pairs.reshape(size, size).astype(float),
        pasts,
        symbols,
        futures,
        counts.astype(np.float32),
        _numbered(controls_of(words[:, : weights.order], sample)) if weights else None,
    )


def _numbered(rows: Integers) -> Integers:
    """The same number for equal rows, and a last one for all other words."""
    numbers = np.unique(rows, axis=0, return_inverse=True)[1].ravel()
    return np.append(numbers, numbers.max() + 1)


def _without_controls(pairs: Floats, controls: Integers) -> Floats:
    """The table without what the past tells of the coming controls.

    Weights cannot remove that where a pattern is rigid, as when gaps have one length.
    """
    members, futures = np.eye(controls.max() + 1)[controls], pairs.sum(0)
    foretold = (pairs @ members / np.maximum(futures @ members, 1e-300)) @ members.T
    return np.asarray(pairs - (foretold - pairs.sum(1)[:, None] / futures.sum()) * futures)


def _places(ordered: Integers, numbers: Integers) -> Integers:
    places = np.minimum(np.searchsorted(ordered, numbers), len(ordered) - 1)
    return np.where(ordered[places] == numbers, places, len(ordered))


def spectral_characterizer(tables: Tables, dim: int) -> Work[tuple[Floats, int]]:
    """The leading singular vectors of the scaled table of pairs: a row for each future word.

    This is spectral learning, with the scaling of canonical correlation analysis. Also returns
    how many of their singular values stand above sampling noise.
    """
    pairs = tables.pairs
    past_roots, future_roots = (np.sqrt(np.maximum(pairs.sum(k), 1e-300)) for k in (1, 0))
    telling = pairs if tables.controls is None else _without_controls(pairs, tables.controls)
    scaled = telling / past_roots[:, None] / future_roots
    # Randomised subspace iteration, from a fixed start: a full SVD would take ten times as long.
    size = min(len(pairs), dim + _SPARE_DIRECTIONS)
    pasts = np.random.default_rng(0).standard_normal((len(pairs), size))
    for _ in range(_POWER_STEPS):
        pasts = np.linalg.qr(scaled @ (scaled.T @ pasts))[0]
        yield costs.power_step(len(pairs), size)
    futures, sizes, _ = np.linalg.svd(scaled.T @ pasts, full_matrices=False)
    yield costs.singular_vectors(len(pairs), size)
    columns = np.where(pairs.sum(0)[:, None] > 0, futures[:, :dim], 0) / future_roots[:, None]
    noise = 2 * math.sqrt(len(pairs) / pairs.sum())
    return columns, max(1, int(np.count_nonzero(sizes[:dim] > noise)))
