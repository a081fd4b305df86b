"""The learning equations (equation 5), which the basic method and both kinds of ES solve."""

import numpy as np

from streamoom._native.arrays import aligned_zeros
from streamoom._native.jit import Codes, Floats, Floats32, Integers, bulk_kernel
from streamoom._native.simd import WIDTH, load
from streamoom.oom.estimate import NEGLIGIBLE, Estimate, in_paper_form
from streamoom.oom.filter import N_MARKS
from streamoom.oom.products import add_outer, padded

# Directions of C V weaker than this share of the strongest are lost in float32's rounding.
_RANK_TOLERANCE = 1e-4
_LEAST_SURVIVAL = 1e-3  # dividing by less would lose condition (ii) to rounding
_FEWEST_STARTS = 8  # that say more about the starting state than the typical state does


def whitening(gram: Floats, tolerance: float = _RANK_TOLERANCE) -> Floats:
    """The rows B that make B gram B' the identity, without the directions that `gram` lacks."""
    squares, directions = np.linalg.eigh(gram)
    kept = squares > tolerance**2 * squares[-1]
    if not kept.any():
        raise np.linalg.LinAlgError("the states are all zero, or not finite")
    return np.asarray(directions[:, kept] / np.sqrt(squares[kept])).T


class Equations:
    """tau_a = C W_a pinv(C V), with each indicative word weighted by the root of its count.

    `sums[j]` is the sum of the characterizer's columns over the `counts[j]` occurrences of word j.
    The solution uses the basis in which C V has orthonormal rows, so that its pseudo-inverse is
    its transpose. Directions that C V lacks are left out: the model then has fewer dimensions.
    """

    def __init__(self, sums: Floats, counts: Floats, n_letters: int) -> None:
        means = sums / np.maximum(counts, NEGLIGIBLE)[:, None]
        self._basis = whitening(sums.T @ means)
        self.duals: Floats = means @ self._basis.T  # the rows of the pseudo-inverse
        self._sigma = counts @ self.duals
        self._values = np.zeros((n_letters, sums.shape[1], len(self._basis)))

    def add(
        self,
        symbols: Codes,
        columns: Floats32,
        column_of: Codes,
        duals: Floats32,
        dual_of: Codes,
        weights: Floats32,
    ) -> None:
        """Count occurrences into C W_a: a word with that dual, the symbol, and that column of C."""
        n, dim, rank = self._values.shape
        block = aligned_zeros((n, dim, padded(rank)), np.float32)
        _add_products(
            block, symbols, columns.reshape(-1), column_of, duals, dual_of, weights, padded(dim)
        )
        self._values += block[:, :, :rank]

    def solve(self) -> Estimate:
        """A model of the text with its marks, which count as further symbols."""
        return in_paper_form(self._basis @ self._values, self._sigma, self._sigma)


def without_marks(joined: Estimate, counts: Integers, n_starts: int) -> Estimate:
    """The model of one sequence's outputs given its inputs. It meets conditions (i) and (ii).

    `joined` also models the marks and the inputs. `counts` is as `Sample.counts` gives it.
    """
    n, dim, typical = counts.size, joined.dim, joined.typical
    after = joined.operators @ typical
    proba = np.maximum(after.sum(1), NEGLIGIBLE)
    shares = proba[:n].reshape(counts.shape).sum(1)
    shares /= shares.sum() + proba[n + N_MARKS :].sum()
    by_input = joined.operators[:n].reshape(*counts.shape, dim, dim) / shares[:, None, None, None]
    rows = zip(by_input, counts.sum(1).tolist(), strict=True)
    operators = np.concatenate([_conditioned(tau, typical, count) for tau, count in rows])
    known_start = n_starts >= _FEWEST_STARTS and proba[n] > NEGLIGIBLE
    start = after[n] / proba[n] if known_start else typical
    return Estimate(operators, start, typical, n_inputs=len(counts))


def _conditioned(operators: Floats, typical: Floats, n_symbols: int) -> Floats:
    """One input's operators, given that the sequence goes on."""
    n, after = len(operators), operators @ typical
    if n_symbols == 0:
        return np.broadcast_to(typical[:, None] / n, operators.shape)
    proba = np.maximum(after.sum(1), NEGLIGIBLE)
    # The risk of an end is divided out where all states share it. Where it belongs to some
    # states, as after a symbol that always ends a sequence, those go on like the typical one.
    survival = np.clip(after @ operators.sum((0, 1)) / proba, _LEAST_SURVIVAL, 1)
    operators = operators * (proba @ survival / (proba @ survival**2))
    operators += after[:, :, None] / after.sum() * (1 - operators.sum((0, 1)))
    # Half a count for each output, or one that never came would have no floor.
    unseen = 0.5 / (n_symbols + 0.5 * n)
    return np.asarray((1 - n * unseen) * operators + unseen * typical[:, None])


@bulk_kernel
def _add_products(
    sums: Floats32,
    symbols: Codes,
    columns: Floats32,
    column_of: Codes,
    duals: Floats32,
    dual_of: Codes,
    weights: Floats32,
    stride: int,
) -> None:
    _, dim, width = sums.shape
    for t in range(len(symbols)):
        for k in range(0, width, WIDTH):
            dual = load(duals, dual_of[t] * width + k) * weights[t]
            at = symbols[t] * dim * width + k
            add_outer(sums, at, width, dim, columns, column_of[t] * stride, dual)
