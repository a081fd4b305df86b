"""Runs one model's filter over a word: to score it, to follow its states, or to draw it."""

import numpy as np

from streamoom._native.jit import Codes, Floats, Floats32
from streamoom.oom import algebra
from streamoom.oom.estimate import Estimate
from streamoom.oom.filter import draw, next_proba, pack
from streamoom.oom.products import padded_rows
from streamoom.oom.sample import Sample, filtered, probabilities, sample_of


class Runner:
    """Holds the model in a basis that float32 can carry. Each word begins in the starting state."""

    def __init__(self, estimate: Estimate) -> None:
        self._estimate, self._to_own_basis = algebra.well_scaled(estimate)

    def _sample(self, letters: Codes) -> Sample:
        n = len(self._estimate.operators)
        text = np.concatenate([[n], letters, [n]], dtype=np.int32)
        return sample_of(text, n, n_inputs=self._estimate.n_inputs)

    def _last_state(self, letters: Codes) -> Floats32:
        return probabilities(self._estimate, self._sample(letters))[1]

    def _in_own_basis(self, states: Floats32) -> Floats:
        own = states[..., : self._estimate.dim] @ self._to_own_basis.T
        return np.asarray(own / own.sum(-1, keepdims=True))

    def probabilities(self, letters: Codes) -> Floats32:
        """Each letter's probability, given those before it."""
        return probabilities(self._estimate, self._sample(letters))[0][1:-1]

    def state_after(self, letters: Codes) -> Floats:
        return self._in_own_basis(self._last_state(letters))

    def states(self, letters: Codes) -> Floats:
        """The state after each letter."""
        blocks = filtered(self._estimate, self._sample(letters))
        return self._in_own_basis(np.concatenate([states.copy() for _, _, states in blocks])[2:])

    def next_proba(self, letters: Codes, given: int) -> Floats:
        """The distribution of the output that follows the letters under that input."""
        proba = np.empty(self._estimate.by_input.shape[1])
        next_proba(pack([self._estimate]), self._last_state(letters), given, proba)
        return np.asarray(proba / proba.sum())

    def draw(self, codes: Codes, rng: np.random.Generator) -> None:
        """Replace each input in `codes` by a random output."""
        estimate = self._estimate
        filters, state = pack([estimate]), padded_rows(estimate.start[None])[0]
        sizes = sample_of(codes[:0], estimate.by_input.shape[1])
        for block in sizes.blocks(len(codes), sizes.symbol_cost(estimate.dim)):
            draw(filters, rng.random(len(codes[block])), state, codes[block])
