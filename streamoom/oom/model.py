"""The OOM that users see."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from streamoom._core.parameters import number, whole_number
from streamoom._core.symbols import Symbol, brief
from streamoom._native.jit import Codes, Floats
from streamoom._storage.fields import exported, restored
from streamoom._storage.state import Persistent, State, checked_array, require
from streamoom.oom import algebra, checks
from streamoom.oom.estimate import NEGLIGIBLE, Estimate
from streamoom.oom.letters import UNSET, Coding, Inputs
from streamoom.oom.runner import Runner

_MAX_CHARACTERIZER_ENTRIES = 1 << 24
_MAX_SAMPLE = 10**9


class OOM(Persistent):
    """An observable operator model: P(a1 ... an) = 1 tau_an ... tau_a1 w0. It is immutable.

    A model with inputs has an operator for each pair of an input and a symbol. It gives the
    probability of the symbols given the inputs, and says nothing of the inputs themselves.

    Methods that take symbols also take `inputs`, one for each symbol, and `missing`, the value
    that marks a symbol that is not known. Such a symbol moves the state by the sum of the
    operators.

    Parameters
    ----------
    operators
        A square matrix for each symbol, acting on column states. The columns of their sum must
        each sum to 1. For a model with inputs, such a set of matrices for each input.
    start
        The starting state w0, which must sum to 1.
    alphabet
        The symbols, in the order of the operators. By default 0, 1, 2 and so on.
    floor
        No symbol gets less than this share of its mean probability. Estimated models need that:
        their own predictions can be negative.
    input_alphabet
        The inputs, in the order of the sets of operators. By default 0, 1, 2 and so on.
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
    >>> even.probability("0?1", missing="?")
    0.375

    A switch that shows its position, and that a push then turns over:

    >>> stay, turn = np.eye(2), np.eye(2)[::-1]
    >>> switch = OOM.from_hmm([stay, turn], np.eye(2), [1, 0], ["off", "on"], ["wait", "push"])
    >>> switch.sample(4, inputs=["wait", "push", "wait", "push"])
    ['off', 'off', 'on', 'on']

    References
    ----------
    H. Jaeger, M. Zhao and A. Kolling, "Efficient Estimation of OOMs", section 2.
    H. Jaeger, "Discrete-Time, Discrete-Valued Observable Operator Models: A Tutorial", for inputs.
    """

    def __init__(
        self,
        operators: ArrayLike,
        start: ArrayLike,
        alphabet: Sequence[Symbol] | None = None,
        floor: float = 0.0,
        *,
        input_alphabet: Sequence[Symbol] | None = None,
        other: Symbol = None,
    ) -> None:
        tau, w0 = checks.operators_and_start(operators, start)
        if tau.ndim == 4 and input_alphabet is None:
            input_alphabet = range(len(tau))
        elif tau.ndim == 3 and input_alphabet is not None:
            raise ValueError("input_alphabet needs a set of operators for each input: 4 axes")
        n_inputs, tau = len(tau) if tau.ndim == 4 else 1, tau.reshape(-1, len(w0), len(w0))
        typical = algebra.stationary_state(tau / n_inputs, w0)
        if tau.min() >= 0 and w0.min() >= 0:
            typical = np.maximum(typical, 0)  # rounding
        estimate = Estimate(tau, w0, typical, number("floor", floor, 0, 1), n_inputs)
        estimate = estimate if estimate.is_within() else estimate._replace(typical=w0)
        self._set(estimate, alphabet, input_alphabet, other, ())

    def _set(
        self,
        estimate: Estimate,
        alphabet: Any,
        input_alphabet: Any,
        other: Symbol,
        training_bits: Iterable[float],
    ) -> None:
        self._coding = Coding(estimate.by_input.shape, alphabet, input_alphabet, other)
        self._training_bits = tuple(training_bits)
        operators, start, typical = map(_frozen, estimate[:3])
        self._estimate = Estimate(
            operators, start, typical, float(estimate.floor), estimate.n_inputs
        )

    @classmethod
    def from_hmm(
        cls,
        transition: ArrayLike,
        emission: ArrayLike,
        start: ArrayLike,
        alphabet: Sequence[Symbol] | None = None,
        input_alphabet: Sequence[Symbol] | None = None,
    ) -> "OOM":
        """The OOM of a hidden Markov model, given as in hmmlearn: each row is a distribution.

        The state emits a symbol and then moves. For a model with inputs, `transition`, `emission`
        or both hold a matrix for each input.
        """
        moves, emits, first = checks.hmm(transition, emission, start)
        operators = moves.swapaxes(-1, -2)[..., None, :, :] * emits.swapaxes(-1, -2)[..., None, :]
        return cls(operators, first, alphabet, input_alphabet=input_alphabet)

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
        """The matrix of each symbol, in the alphabet's order. With inputs, such a set for each."""
        return self._estimate.by_input if self.input_alphabet else self._estimate.operators

    @property
    def start(self) -> Floats:
        """The state in which a sequence begins."""
        return self._estimate.start

    @property
    def alphabet(self) -> tuple[Symbol, ...]:
        """The symbols, in the order of the operators."""
        return self._coding.alphabet

    @property
    def other(self) -> Symbol:
        """The symbol that stands for all outside the alphabet, or None if those are refused."""
        return self._coding.outputs.other

    @property
    def input_alphabet(self) -> tuple[Symbol, ...] | None:
        """The inputs, in the order of their operators, or None for a model without inputs."""
        return self._coding.input_alphabet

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
        """The bits a symbol on the training data, at each iteration of `fit_oom`."""
        return self._training_bits

    @cached_property
    def stationary_state(self) -> Floats:
        """The long-run mean state. With inputs, it is that under uniformly random ones."""
        operators, start, _, _, n_inputs = self._estimate
        return _frozen(algebra.stationary_state(operators / n_inputs, start))

    def probability(
        self, word: Iterable[Symbol], *, inputs: Inputs = None, missing: Any = UNSET
    ) -> float:
        """The probability that a sequence begins with this word.

        It is the product of the probabilities that `predict_proba` and `score_sequence` give, and
        sums to 1 over the words of a length. A word that the model rules out gets 0.
        """
        letters = self._coding.letters(word, inputs, missing)
        exact = None if self.floor else algebra.exact_probability(self._estimate, letters)
        if exact is not None:
            return exact
        return float(self._runner.probabilities(letters).prod(dtype=np.float64))

    def matrix_product(
        self, word: Iterable[Symbol], *, inputs: Inputs = None, missing: Any = UNSET
    ) -> float:
        """Equation 1 as it stands, 1 tau_an ... tau_a1 w0, in float64 and with no repair.

        For an estimated model it can be negative or above 1. `probability` never is.
        """
        state = self.start
        with np.errstate(all="ignore"):
            for _, operator in algebra.steps(
                self._estimate, self._coding.letters(word, inputs, missing)
            ):
                state = operator @ state
        return float(state.sum())

    def state_after(
        self, word: Iterable[Symbol], *, inputs: Inputs = None, missing: Any = UNSET
    ) -> Floats:
        """The state after that history. A model with a floor repairs it, as in scoring."""
        letters = self._coding.letters(word, inputs, missing)
        if self.floor > 0 and len(letters):
            return self._runner.state_after(letters)
        return deque(chain([self.start.copy()], self._exact_states(letters)), maxlen=1)[0]

    def predict_proba(
        self, history: Iterable[Symbol] = (), *, inputs: Inputs = None, missing: Any = UNSET
    ) -> dict[Symbol, float]:
        """The next symbol's distribution: finite, positive and summing to 1.

        `inputs` is one longer than the history: the last is the input for the next symbol.
        """
        proba = self._runner.next_proba(*self._coding.history(history, inputs, missing))
        return dict(zip(self.alphabet, proba.tolist(), strict=True))

    def score_sequence(
        self, symbols: Iterable[Symbol], *, inputs: Inputs = None, missing: Any = UNSET
    ) -> Floats:
        """The bits of each symbol, given those before it: at most about 40, and 0 if missing."""
        proba = self._runner.probabilities(self._coding.letters(symbols, inputs, missing))
        return 0 - np.log2(proba, dtype=np.float64)

    def sample(
        self, n: int, seed: int | np.random.Generator | None = None, *, inputs: Inputs = None
    ) -> list[Symbol]:
        """A random sequence of that length, from the starting state."""
        n, given = whole_number("n", n, 0, _MAX_SAMPLE), self._coding.input_codes(inputs)
        codes = np.zeros(n, np.int32) if given is None else given
        if len(codes) != n:
            raise ValueError(f"{n:,} symbols need as many inputs, and there are {len(codes):,}")
        self._runner.draw(codes, np.random.default_rng(seed))
        return list(map(self.alphabet.__getitem__, codes.tolist()))

    def reverse(self) -> "OOM":
        """The stationary process, run backwards (equations 7 and 8). It needs a plain model."""
        self._require_no_inputs("a reverse")
        stationary = self._estimate._replace(typical=self.stationary_state)
        return model_of(algebra.reverse(stationary), self.alphabet, None, self.other)

    def transform(self, rho: ArrayLike) -> "OOM":
        """The equivalent model with states `rho @ w`. Each column of `rho` must sum to 1."""
        matrix = checks.transformation(rho, self.dim)
        estimate = self._estimate.transformed(matrix, np.linalg.inv(matrix).astype(float))
        return model_of(estimate, self.alphabet, self.input_alphabet, self.other)

    def is_equivalent(self, other: "OOM", tolerance: float = 1e-7) -> bool:
        """Whether both give every word the same probability, up to a relative `tolerance`.

        Their dimensions, and the order of their alphabets, may differ. Their inputs may not.
        """
        if not isinstance(other, OOM):
            raise TypeError(f"other must be an OOM, not {brief(other)}")
        tolerance = number("tolerance", tolerance, 0)
        if self._coding.inputs.codes.keys() != other._coding.inputs.codes.keys():
            return False
        alphabets = (
            list(self._coding.outputs.codes | other._coding.outputs.codes),
            self.input_alphabet,
        )
        distances = algebra.distances(self._over(*alphabets), other._over(*alphabets))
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
        inputs = f", input_alphabet={brief(self.input_alphabet)}" if self.input_alphabet else ""
        return f"OOM(dim={self.dim}, alphabet={brief(self.alphabet)}{inputs})"

    def _require_no_inputs(self, what: str) -> None:
        if self.input_alphabet:
            raise ValueError(f"a model with inputs does not say how they come, so it lacks {what}")

    def _word_rows(self, length: int) -> Floats:
        self._require_no_inputs("a characterizer")
        n, length = len(self.alphabet), whole_number("length", length, 0, 24)
        if n**length * self.dim > _MAX_CHARACTERIZER_ENTRIES:
            raise ValueError(f"length {length} gives {n**length:,} words, which is too many")
        rows = algebra.word_rows(self.operators, length)
        if (rank := np.linalg.matrix_rank(rows)) < self.dim:
            raise ValueError(
                f"words of length {length} tell only {rank} of the {self.dim} dimensions apart: "
                "take longer ones, unless the model has more dimensions than its process needs"
            )
        return rows

    def _over(self, alphabet: list[Symbol], inputs: Sequence[Symbol] | None) -> Estimate:
        """The estimate over those alphabets, with zero operators for symbols that it lacks."""
        tau = self._estimate.by_input[self._coding.inputs.encode(inputs) if inputs else [0]]
        padded = np.concatenate([tau, np.zeros_like(tau[:, :1])], axis=1)
        tau = padded[:, [self._coding.outputs.codes.get(symbol, -1) for symbol in alphabet]]
        return self._estimate._replace(operators=np.concatenate(tau))

    @cached_property
    def _runner(self) -> Runner:
        return Runner(self._estimate)

    def _exact_states(self, letters: Codes) -> Iterator[Floats]:
        """The state after each letter, in float64 and with no repair."""
        state = self.start
        for position, (_, operator) in enumerate(algebra.steps(self._estimate, letters)):
            state = operator @ state
            if not state.sum() > NEGLIGIBLE:
                symbol = brief(self.alphabet[letters[position] % len(self.alphabet)])
                raise ValueError(f"the model rules out {symbol} at position {position} of the word")
            yield (state := state / state.sum())

    def _states(self, word: Iterable[Symbol], inputs: Inputs, missing: Any) -> Floats:
        """What `state_after` gives for each prefix of a word that is not empty."""
        letters = self._coding.letters(word, inputs, missing)
        if self.floor > 0:
            return self._runner.states(letters)
        return np.array(list(self._exact_states(letters)))

    def _export(self) -> State:
        return {
            **exported(self._estimate),
            "alphabet": list(self.alphabet),
            "input_alphabet": self.input_alphabet and list(self.input_alphabet),
            "other": self.other,
            "training_bits": np.array(self._training_bits, np.float64),
        }

    def _restore(self, state: State) -> None:
        alphabet, inputs = state["alphabet"], state["input_alphabet"]
        require(type(alphabet) is list, "the alphabet")
        estimate = restored(Estimate, state, n_classes=len(state["operators"])).checked()
        require(type(inputs) is list or (inputs is None and estimate.n_inputs == 1), "the inputs")
        checks.operators_and_start(estimate.by_input, estimate.start)
        bits = checked_array(state["training_bits"], "the training bits", np.float64, (None,))
        self._set(estimate, alphabet, inputs, state["other"], bits.tolist())


def model_of(
    estimate: Estimate,
    alphabet: Sequence[Symbol],
    input_alphabet: Sequence[Symbol] | None,
    other: Symbol = None,
    training_bits: Iterable[float] = (),
) -> OOM:
    """Wrap what a learner gave, without the checks on a user's matrices."""
    model = OOM.__new__(OOM)
    model._set(estimate, alphabet, input_alphabet, other, training_bits)
    return model


def _frozen(array: Any) -> Floats:
    copy = np.array(array, np.float64, order="C")
    copy.flags.writeable = False
    return copy
