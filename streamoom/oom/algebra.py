"""Linear algebra on exact OOMs: equivalence, characterizers and a well-scaled basis."""

from collections.abc import Iterator

import numpy as np

from streamoom._native.jit import Codes, Floats
from streamoom.oom.estimate import NEGLIGIBLE, Estimate, paper_basis
from streamoom.oom.filter import N_MARKS

_RANK_TOLERANCE = 1e-10
_ROUNDING = 1e-9  # a prediction of 0 can come out this far below it
_LARGEST_WELL_SCALED = 30.0  # an entry whose cancellation leaves float32 five digits


def stationary_state(operators: Floats, start: Floats) -> Floats:
    """The long-run mean of the states from `start`: a fixed point of the summed operators."""
    left, sizes, right = np.linalg.svd(operators.sum(0) - np.eye(len(start)))
    fixed = sizes <= max(_RANK_TOLERANCE * max(sizes[0], 1.0), sizes[-1])
    # Where there are several fixed points, what the process conserves picks one.
    invariants, points = left[:, fixed].T, right[fixed].T
    state: Floats = points @ np.linalg.lstsq(invariants @ points, invariants @ start)[0]
    return state


def steps(estimate: Estimate, letters: Codes) -> Iterator[tuple[int, Floats]]:
    """Each letter's input and operator. That of a missing output is the sum of its input's."""
    n, by_input = len(estimate.operators), estimate.by_input
    sums = by_input.sum(1) if letters.max(initial=0) >= n else by_input[:0]
    for letter in letters.tolist():
        if letter < n:
            yield letter // by_input.shape[1], estimate.operators[letter]
        else:
            yield letter - n - N_MARKS, sums[letter - n - N_MARKS]


def exact_probability(estimate: Estimate, letters: Codes) -> float | None:
    """Equation 1 in float64, or None if a prediction on the way is negative."""
    state, proba, readouts = estimate.start, 1.0, estimate.by_input.sum(2)
    for given, operator in steps(estimate, letters):
        if not (readouts[given] @ state).min() > -_ROUNDING:
            return None
        moved = operator @ state
        if (step := float(moved.sum())) <= NEGLIGIBLE:
            return 0.0
        state, proba = moved / step, proba * step
    return proba


def word_rows(operators: Floats, length: int) -> Floats:
    """The row 1 tau_b for each word b of that length, in alphabetical order."""
    rows = np.ones((1, operators.shape[1]))
    for _ in range(length):
        rows = (rows @ operators).reshape(-1, rows.shape[1])
    return rows


def reverse(stationary: Estimate) -> Estimate:
    """Equation 8, which keeps a Mealy model Mealy. Another basis serves where w0 has a zero."""
    w0 = stationary.typical
    if np.abs(w0).min() < 1e-6 * np.abs(w0).max():
        return stationary.reversed()
    operators = w0[:, None] * stationary.operators.transpose(0, 2, 1) / w0
    return Estimate(operators, w0, w0, stationary.floor)


def characterizer(rows: Floats) -> Floats:
    """Equation 3: a left inverse of the rows 1 tau_b, with unit column sums."""
    inverse = np.linalg.pinv(rows)
    result: Floats = inverse + (1 - inverse.sum(0)) / len(inverse)
    return result


def reverse_characterizer(rows: Floats, stationary: Floats) -> Floats:
    """Equations 9 and 10. The reverse state after b is D (1 tau_b)' / P(b), and D cancels."""
    proba = rows @ stationary
    # A word that never occurs may have any column. It gets that of the empty word.
    columns = np.where(proba > NEGLIGIBLE, rows.T / np.maximum(proba, NEGLIGIBLE), 1.0)
    return np.linalg.solve(columns @ rows, columns).astype(np.float64)


def _triangular(rows: Floats) -> Floats:
    """At most as many rows as columns, with the same sum of r' r over the rows r."""
    return np.asarray(np.linalg.qr(rows, mode="r"))


def _spanning_rows(operators: Floats, first: Floats, steps: int) -> Floats:
    """A square root of the sum of r' r over the rows r = first tau_b, for words up to `steps`.

    Each length of word is scaled to count alike, so its rank does not fade with the length.
    """
    level = first[None] / np.linalg.norm(first)
    found = level
    for _ in range(steps):
        level = _triangular((level @ operators).reshape(-1, len(first)))
        level = level / max(float(np.linalg.norm(level)), NEGLIGIBLE)
        found = _triangular(np.concatenate([found, level]))
    return found


def distances(one: Estimate, other: Estimate) -> Iterator[float]:
    """For each length, the relative root-mean-square difference in their words' probabilities.

    It stops at the sum of the dimensions: those words decide all others.
    """
    n, split = len(one.operators), one.dim
    size = split + other.dim
    both = np.zeros((n, size, size))
    both[:, :split, :split], both[:, split:, split:] = one.operators, other.operators
    states = np.concatenate([one.start, other.start])[None]
    for _ in range(size):
        # A triangular factor stands in for the states after all the words of this length.
        states = _triangular((states @ both.transpose(0, 2, 1)).reshape(-1, size))
        ours, theirs = states[:, :split].sum(1), states[:, split:].sum(1)
        scale = max(np.linalg.norm(ours), np.linalg.norm(theirs))
        yield float(np.linalg.norm(ours - theirs) / scale)
        states = states / scale


def well_scaled(estimate: Estimate) -> tuple[Estimate, Floats]:
    """An equivalent model that float32 can carry, and the matrix that maps its states back.

    In its basis, states are about as far apart as their predictions.
    """
    dim = estimate.dim
    if np.abs(estimate.operators).max() <= _LARGEST_WELL_SCALED:
        return estimate, np.eye(dim)
    rows = _spanning_rows(estimate.operators, np.ones(dim), dim)
    _, sizes, directions = np.linalg.svd(rows)
    sizes = np.maximum(np.pad(sizes, (0, dim - len(sizes))), 1e-6 * sizes[0])
    rho, inverse = sizes[:, None] * directions, directions.T / sizes
    turn, back = paper_basis(inverse.sum(0))
    return estimate.transformed(turn @ rho, inverse @ back), inverse @ back
