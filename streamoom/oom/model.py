"""The OOM that users see."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from streamoom._core.parameters import number, whole_number
from streamoom._core.symbols import Symbol, brief, encode
from streamoom._native.jit import Codes, Floats, Floats32
from streamoom._storage.fields import exported, restored
from streamoom._storage.state import Persistent, State, checked_array, require
from streamoom.oom import algebra, checks
from streamoom.oom.estimate import NEGLIGIBLE, Estimate
from streamoom.oom.filter import draw, next_proba, pack
from streamoom.oom.products import padded_rows
from streamoom.oom.sample import probabilities, sample_of

_MAX_CHARACTERIZER_ENTRIES = 1 << 24
_ROUNDING = 1e-9  # a prediction of 0 can come out this far below it
_MAX_SAMPLE = 10**9


class OOM(Persistent):
    """An observable operator model: P(a1 ... an) = 1 tau_an ... tau_a1 w0. It is immutable.

    Parameters
    ----------
    operators
        A square matrix for each symbol, acting on column states. The columns of their sum must
        each sum to 1.
    start
        The starting state w0, which must sum to 1.
    alphabet
        The symbols, in the order of the operators. By default 0, 1, 2 and so on.
    floor
        In scoring, predicting and sampling, no symbol gets less than this share of its mean
        probability. Estimated models need that: their own predictions can be negative.
    other
        The symbol of the alphabet that stands for all outside it. By default those are refused.

    Examples
    --------
    The even process, in which ones come in pairs:

    >>> even = OOM([[[0.5, 0], [0, 0]], [[0, 1], [0.5, 0]]], [1, 0], alphabet="01")
    >>> even.probability("0110"), even.probability("010")
    (0.125, 0.0)
    >>> even.score_sequence("0110").round(3).tolist()
    [1.0, 1.0, 0.0, 1.0]

    References
    ----------
    H. Jaeger, M. Zhao and A. Kolling, "Efficient Estimation of OOMs", section 2.
    """

    def __init__(
        self,
        operators: ArrayLike,
        start: ArrayLike,
        alphabet: Sequence[Symbol] | None = None,
        floor: float = 0.0,
        *,
        other: Symbol = None,
    ) -> None:
        tau, w0 = checks.operators_and_start(operators, start)
        typical = algebra.stationary_state(tau, w0)
        if tau.min() >= 0 and w0.min() >= 0:
            typical = np.maximum(typical, 0)  # rounding
        estimate = Estimate(tau, w0, typical, number("floor", floor, 0, 1))
        estimate = estimate if estimate.is_within() else estimate._replace(typical=w0)
        self._set(estimate, alphabet, other, ())

    def _set(
        self, estimate: Estimate, alphabet: Any, other: Symbol, training_bits: Iterable[float]
    ) -> None:
        self._alphabet = checks.alphabet(alphabet, len(estimate.operators))
        self._codes = {symbol: code for code, symbol in enumerate(self._alphabet)}
        if other is not None and other not in self._alphabet:
            raise ValueError(f"other must be a symbol of the alphabet, and {brief(other)} is not")
        self._other, self._training_bits = other, tuple(training_bits)
        operators, start, typical = map(_frozen, estimate[:3])
        self._estimate = Estimate(operators, start, typical, float(estimate.floor))

    @classmethod
    def from_hmm(
        cls,
        transition: ArrayLike,
        emission: ArrayLike,
        start: ArrayLike,
        alphabet: Sequence[Symbol] | None = None,
    ) -> "OOM":
        """The OOM of a hidden Markov model, given as in hmmlearn: each row is a distribution."""
        moves, emits, first = checks.hmm(transition, emission, start)
        return cls(moves.T * emits.T[:, None, :], first, alphabet)

    @classmethod
    def probability_clock(cls, angle: float = 1.0) -> "OOM":
        """A process of three dimensions that no HMM can match, if `angle / pi` is irrational.

        During a run of zeros, the probability of the next zero swings with that angle.
        """
        cos, sin = np.cos(number("angle", angle, 0, np.pi)), np.sin(angle)
        start = np.array([0.75, 0, 0.25])
        tick = np.array([[1, 0, 0], [0, cos, sin], [0, -sin, cos]]) / 2
        return cls([tick, np.outer(start, 1 - tick.sum(0))], start)

    @property
    def operators(self) -> Floats:
        """The matrix of each symbol, in the order of the alphabet."""
        return self._estimate.operators

    @property
    def start(self) -> Floats:
        """The state in which a sequence begins."""
        return self._estimate.start

    @property
    def alphabet(self) -> tuple[Symbol, ...]:
        """The symbols, in the order of the operators."""
        return self._alphabet

    @property
    def other(self) -> Symbol:
        """The symbol that stands for all outside the alphabet, or None if those are refused."""
        return self._other

    @property
    def dim(self) -> int:
        """The length of a state."""
        return self._estimate.dim

    @property
    def floor(self) -> float:
        """The least share of its mean probability that a symbol is given."""
        return self._estimate.floor

    @property
    def training_bits(self) -> tuple[float, ...]:
        """From `fit_oom`: the bits a symbol on the training data, at each iteration."""
        return self._training_bits

    @cached_property
    def stationary_state(self) -> Floats:
        """The long-run mean state, which the sum of the operators leaves as it is."""
        return _frozen(algebra.stationary_state(self.operators, self.start))

    def probability(self, word: Iterable[Symbol]) -> float:
        """The probability that a sequence begins with this word.

        It is the product of the probabilities that `predict_proba` and `score_sequence` give, and
        sums to 1 over the words of a length. A word that the model rules out gets 0.
        """
        codes = self._encode(word)
        if self.floor == 0 and (exact := self._exact_probability(codes)) is not None:
            return exact
        return float(self._filter(codes)[0].prod(dtype=np.float64))

    def _exact_probability(self, codes: Codes) -> float | None:
        """Equation 1 in float64, or None if a prediction on the way is negative."""
        state, proba, readout = self.start, 1.0, self.operators.sum(1)
        for code in codes:
            following = readout @ state
            if not following.min() > -_ROUNDING:
                return None
            if following[code] <= NEGLIGIBLE:
                return 0.0
            state, proba = self.operators[code] @ state / following[code], proba * following[code]
        return float(proba)

    def matrix_product(self, word: Iterable[Symbol]) -> float:
        """Equation 1 as it stands, 1 tau_an ... tau_a1 w0, in float64 and with no repair.

        For an estimated model it can be negative or above 1. `probability` never is.
        """
        state = self.start
        with np.errstate(all="ignore"):
            for code in self._encode(word):
                state = self.operators[code] @ state
        return float(state.sum())

    def state_after(self, word: Iterable[Symbol]) -> Floats:
        """The state after that history. A model with a floor repairs it, as in scoring."""
        codes, state = self._encode(word), self.start.copy()
        if self.floor > 0 and len(codes):
            state = self._scaled[1] @ self._filter(codes)[1][: self.dim]
            return np.asarray(state / state.sum())
        for position, code in enumerate(codes):
            state = self.operators[code] @ state
            if not state.sum() > NEGLIGIBLE:
                symbol = brief(self._alphabet[code])
                raise ValueError(f"the model rules out {symbol} at position {position} of the word")
            state /= state.sum()
        return state

    def predict_proba(self, history: Iterable[Symbol] = ()) -> dict[Symbol, float]:
        """The next symbol's distribution: finite, positive and summing to 1."""
        proba = np.empty(len(self._alphabet))
        next_proba(pack([self._scaled[0]]), self._filter(self._encode(history))[1], proba)
        return dict(zip(self._alphabet, (proba / proba.sum()).tolist(), strict=True))

    def score_sequence(self, symbols: Iterable[Symbol]) -> Floats:
        """The bits of each symbol, given those before it. They are finite: at most about 40."""
        return 0 - np.log2(self._filter(self._encode(symbols))[0], dtype=np.float64)

    def sample(self, n: int, seed: int | np.random.Generator | None = None) -> list[Symbol]:
        """A random sequence of that length, from the starting state."""
        codes = np.empty(whole_number("n", n, 0, _MAX_SAMPLE), np.int32)
        rng, estimate = np.random.default_rng(seed), self._scaled[0]
        filters, state = pack([estimate]), padded_rows(estimate.start[None])[0]
        shape = sample_of(codes[:0], len(self._alphabet))
        for block in shape.blocks(n, shape.symbol_cost(self.dim)):
            draw(filters, rng.random(len(codes[block])), state, codes[block])
        return [self._alphabet[code] for code in codes.tolist()]

    def reverse(self) -> "OOM":
        """The stationary process, run backwards (equations 7 and 8)."""
        stationary = self._estimate._replace(typical=self.stationary_state)
        return model_of(algebra.reverse(stationary), self._alphabet, self._other)

    def transform(self, rho: ArrayLike) -> "OOM":
        """The equivalent model with states `rho @ w`. Each column of `rho` must sum to 1."""
        matrix = checks.transformation(rho, self.dim)
        estimate = self._estimate.transformed(matrix, np.linalg.inv(matrix).astype(float))
        return model_of(estimate, self._alphabet, self._other)

    def is_equivalent(self, other: "OOM", tolerance: float = 1e-7) -> bool:
        """Whether both give every word the same probability, up to a relative `tolerance`.

        Their dimensions, and the order of their alphabets, may differ.
        """
        if not isinstance(other, OOM):
            raise TypeError(f"other must be an OOM, not {brief(other)}")
        tolerance = number("tolerance", tolerance, 0)
        alphabet = list(self._codes | other._codes)
        distances = algebra.distances(self._over(alphabet), other._over(alphabet))
        return all(distance <= tolerance for distance in distances)

    def characterizer(self, length: int) -> Floats:
        """A matrix that maps the probabilities of the next `length` symbols to the state.

        It has a column for each word of that length, in alphabetical order (equation 3).
        """
        return algebra.characterizer(self._word_rows(length))

    def reverse_characterizer(self, length: int) -> Floats:
        """The characterizer that gives estimates of least variance (equations 6, 9 and 10)."""
        return algebra.reverse_characterizer(self._word_rows(length), self.stationary_state)

    def __repr__(self) -> str:
        return f"OOM(dim={self.dim}, alphabet={brief(self._alphabet)})"

    def _word_rows(self, length: int) -> Floats:
        n, length = len(self._alphabet), whole_number("length", length, 0, 24)
        if n**length * self.dim > _MAX_CHARACTERIZER_ENTRIES:
            raise ValueError(f"length {length} gives {n**length:,} words, which is too many")
        rows = algebra.word_rows(self.operators, length)
        if (rank := np.linalg.matrix_rank(rows)) < self.dim:
            raise ValueError(
                f"words of length {length} tell only {rank} of the {self.dim} dimensions apart: "
                "take longer ones, unless the model has more dimensions than its process needs"
            )
        return rows

    def _over(self, alphabet: list[Symbol]) -> Estimate:
        """The estimate over that alphabet, with zero operators for the symbols that it lacks."""
        padded = np.concatenate([self.operators, np.zeros_like(self.operators[:1])])
        return self._estimate._replace(operators=padded[[self._codes.get(s, -1) for s in alphabet]])

    @cached_property
    def _scaled(self) -> tuple[Estimate, Floats]:
        return algebra.well_scaled(self._estimate)

    def _encode(self, symbols: Iterable[Symbol]) -> Codes:
        unknown: list[Symbol] = []
        codes = encode(symbols, dict(self._codes), unknown)
        if not unknown:
            return codes
        if self._other is None:
            raise ValueError(f"{brief(unknown[0])} is not in the alphabet {brief(self._alphabet)}")
        codes[codes >= len(self._codes)] = self._codes[self._other]
        return codes

    def _filter(self, codes: Codes) -> tuple[Floats32, Floats32]:
        """Each symbol's probability, and the last state."""
        n = len(self._alphabet)
        text = np.concatenate([[n], codes, [n]], dtype=np.int32)
        proba, last = probabilities(self._scaled[0], sample_of(text, n))
        return proba[1:-1], last

    def _export(self) -> State:
        return {
            **exported(self._estimate),
            "alphabet": list(self._alphabet),
            "other": self._other,
            "training_bits": np.array(self._training_bits, np.float64),
        }

    def _restore(self, state: State) -> None:
        require(type(state["alphabet"]) is list, "the alphabet")
        estimate = restored(Estimate, state, n_classes=len(state["alphabet"])).checked()
        checks.operators_and_start(estimate.operators, estimate.start)
        bits = checked_array(state["training_bits"], "the training bits", np.float64, (None,))
        self._set(estimate, state["alphabet"], state["other"], bits.tolist())


def model_of(
    estimate: Estimate,
    alphabet: Sequence[Symbol],
    other: Symbol = None,
    training_bits: Iterable[float] = (),
) -> OOM:
    """Wrap what a learner gave, without the checks on a user's matrices."""
    model = OOM.__new__(OOM)
    model._set(estimate, alphabet, other, training_bits)
    return model


def _frozen(array: Any) -> Floats:
    copy = np.array(array, np.float64, order="C")
    copy.flags.writeable = False
    return copy
