"""Efficiency sharpening: solve the learning equations with the last model's own states."""

import numpy as np

from streamoom._native.jit import Codes, Floats, Floats32, bulk_kernel
from streamoom.oom import costs
from streamoom.oom.estimate import Estimate
from streamoom.oom.learn.equations import Equations, whitening, without_marks
from streamoom.oom.learn.policy import Weights, importance_weights
from streamoom.oom.learn.tables import Tables
from streamoom.oom.learn.words import NO_WORD, WordTree
from streamoom.oom.products import padded_rows
from streamoom.oom.sample import Fit, Sample, Work, codelength, filtered, sample_of, total_bits

POOR_MAN_ITERATIONS = 2  # these two are the paper's
SUFFIX_TREE_ITERATIONS = 4
FLOORS = (1e-4, 0.003, 0.02, 0.05, 0.12)
USUAL_FLOOR = 0.02
_FLOAT32_PRECISION = 1e-6


def from_tables(sample: Sample, tables: Tables, characterizer: Floats) -> Work[Estimate]:
    """Equation 5, for a characterizer given as a row for each future word. Marks are symbols."""
    # In this basis the strengths of C V's directions are correlations, whatever C's scales were.
    gram = characterizer.T * tables.pairs.sum(0) @ characterizer
    characterizer = characterizer @ whitening(gram, _FLOAT32_PRECISION).T
    equations = Equations(tables.pairs @ characterizer, tables.pairs.sum(1), sample.n_letters)
    columns, duals = padded_rows(characterizer), padded_rows(equations.duals)
    dim = characterizer.shape[1]
    for block in sample.blocks(len(tables.counts), sample.symbol_cost(dim)):
        pasts, futures, counts = tables.pasts[block], tables.futures[block], tables.counts[block]
        equations.add(tables.symbols[block], columns, futures, duals, pasts, counts)
        yield len(counts) * sample.symbol_cost(dim)
    yield costs.solving_from_tables(sample, dim, tables.pairs.size)
    return equations.solve()


def reverse_states(estimate: Estimate, words: Codes) -> Floats:
    """Equation 10 up to its basis: the reverse model's state after each word, read backwards.

    A last row, for all other words, is the typical state.
    """
    n, (n_words, length) = len(estimate.operators), words.shape
    text = np.full((n_words + 1, length + 1), n + 1, np.int32)
    text[:-1, 1:] = words[:, ::-1]
    sample = sample_of(np.append(text, text[0, 0]), n, n_inputs=estimate.n_inputs)
    blocks = filtered(estimate.reversed(), sample)
    states = np.concatenate([states[:, : estimate.dim].copy() for _, _, states in blocks])
    return states[length + 1 :: length + 1].astype(np.float64)


def poor_man(sample: Sample, tables: Tables, first: Estimate, iterations: int) -> Work[Fit]:
    """Poor man's ES, over the words of the tables. `first` may have marks, as `from_tables`'s."""
    iterates, joined = _Iterates(sample), first
    for iteration in range(iterations + 1):
        if iteration:
            joined = yield from from_tables(sample, tables, reverse_states(joined, tables.words))
            yield costs.reverse_states(sample, joined.dim, tables.words.size)
        estimate = usable(joined, sample)
        iterates.add(estimate, (yield from codelength(estimate, sample)))
    return iterates.best()


def suffix_tree(
    sample: Sample, word_tree: WordTree, first: Estimate, iterations: int, depths: tuple[int, ...]
) -> Work[Fit]:
    """Suffix-tree ES. The first iteration tries each of the depths, and the rest keep the best."""
    iterates, estimate = _Iterates(sample), usable(first, sample)
    weights = yield from importance_weights(sample)
    bits, sums = yield from collect(sample, word_tree, estimate, weights)
    iterates.add(estimate, bits)
    for _ in range(iterations):
        trials = []
        for depth in depths:
            joined = yield from sharpened(sample, word_tree, estimate, sums, depth, weights)
            trial = usable(joined, sample)
            trials.append((*(yield from collect(sample, word_tree, trial, weights)), trial, depth))
        bits, sums, estimate, depth = min(trials, key=lambda trial: trial[0])
        depths = (depth,)
        iterates.add(estimate, bits)
    return iterates.best()


def collect(
    sample: Sample, word_tree: WordTree, estimate: Estimate, weights: Weights | None = None
) -> Work[tuple[float, Floats]]:
    """The bits a symbol, and for each word the sum of the states just before it occurs.

    A last column counts the occurrences.
    """
    bits, sums = 0.0, np.zeros((len(word_tree.parents), estimate.dim + 1))
    for block, proba, states in filtered(estimate, sample):
        bits += total_bits(proba)
        _add_states(
            sums,
            word_tree.at[block],
            states,
            weights.future[block] if weights else np.ones_like(proba),
        )
        yield costs.collecting_states(sample, estimate.dim, len(proba))
    _sum_upwards(sums, word_tree.parents)
    sums[NO_WORD] = 0
    yield costs.summing_states(sample, estimate.dim, sums.size)
    return bits / sample.n_symbols, sums


def sharpened(
    sample: Sample,
    word_tree: WordTree,
    estimate: Estimate,
    sums: Floats,
    depth: int,
    weights: Weights | None = None,
) -> Work[Estimate]:
    """One step of suffix-tree ES, in the mirror image of the paper's.

    A suffix tree groups words by where they begin. So the forward states serve as the
    characterizer, the equations give the reverse model, and that is reversed.
    """
    used = int(np.searchsorted(word_tree.depths, depth, "right"))
    equations = Equations(sums[:used, :-1], sums[:used, -1], sample.n_letters)
    duals = np.zeros((len(sums), equations.duals.shape[1]))
    duals[:used] = equations.duals
    _sum_downwards(duals, word_tree.parents)
    rows = padded_rows(duals)
    yield costs.solving_from_tree(sample, estimate.dim, sums.size)
    for block, proba, states in filtered(estimate, sample):
        places = np.arange(len(proba), dtype=np.int32)
        steps = weights.step[block] if weights else np.ones_like(proba)
        equations.add(sample.text[block], states, places, rows, word_tree.at[1:][block], steps)
        yield costs.filtering_and_adding(sample, estimate.dim, len(proba))
    return equations.solve().reversed()


def usable(estimate: Estimate, sample: Sample) -> Estimate:
    """The estimate without its marks, if it has them, and with the usual floor."""
    if len(estimate.operators) > sample.n_classes:
        n_starts = int(np.count_nonzero(sample.text == sample.n_classes))
        estimate = without_marks(estimate, sample.counts(), n_starts)
    return estimate._replace(floor=USUAL_FLOOR)


def with_best_floor(fit: Fit, sample: Sample) -> Work[Fit]:
    """Choose the floor: text needs a high one, and a process that rules symbols out a low one."""
    bits = {USUAL_FLOOR: fit.bits}
    usual = FLOORS.index(USUAL_FLOOR)
    for side in FLOORS[:usual][::-1], FLOORS[usual + 1 :]:
        for floor in side if min(bits.values()) == fit.bits else ():
            bits[floor] = yield from codelength(fit.estimate._replace(floor=floor), sample)
            if bits[floor] > min(bits.values()):
                break
    floor = min(bits, key=bits.__getitem__)
    return fit._replace(estimate=fit.estimate._replace(floor=floor), bits=bits[floor])


class _Iterates:
    """The iterates of ES, whose likelihood jitters: the last need not be the best."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        self.trace: list[float] = []

    def add(self, estimate: Estimate, bits: float) -> None:
        self.sample.note(self.trace, estimate.dim, bits)
        if bits <= min(self.trace):
            self.estimate = estimate

    def best(self) -> Fit:
        return Fit(self.estimate, min(self.trace), tuple(self.trace))


@bulk_kernel
def _add_states(sums: Floats, at: Codes, states: Floats32, weights: Floats32) -> None:
    dim = sums.shape[1] - 1
    for t in range(len(weights)):
        word = np.uint64(at[t])
        for i in range(dim):
            sums[word, i] += states[t, i] * weights[t]
        sums[word, dim] += weights[t]


@bulk_kernel
def _sum_upwards(rows: Floats, parents: Codes) -> None:
    for node in range(len(parents) - 1, 0, -1):
        for i in range(rows.shape[1]):
            rows[np.uint64(parents[node]), i] += rows[np.uint64(node), i]


@bulk_kernel
def _sum_downwards(rows: Floats, parents: Codes) -> None:
    for node in range(1, len(parents)):
        for i in range(rows.shape[1]):
            rows[np.uint64(node), i] += rows[np.uint64(parents[node]), i]
