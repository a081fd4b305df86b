"""Slow, obvious versions of the OOM routines, in float64, and seeded models to try them on."""

from itertools import product

import numpy as np
from hypothesis import strategies as st

import streamoom as so
from streamoom.oom.estimate import NEGLIGIBLE, Estimate
from streamoom.oom.filter import TOLERATED_NEGATIVE_MASS

seeds = st.integers(0, 2**32 - 1)


def random_hmm(seed, dim=4, size=5, spread=0.3):
    rng = np.random.default_rng(seed)
    transition, emission = (rng.dirichlet([spread] * n, dim) for n in (dim, size))
    return so.OOM.from_hmm(transition, emission, np.full(dim, 1 / dim))


def random_mealy(seed, dim=3, size=3):
    rng = np.random.default_rng(seed)
    columns = rng.dirichlet([0.5] * size * dim, dim).reshape(dim, size, dim)
    return so.OOM(columns.transpose(1, 2, 0), rng.dirichlet([1] * dim))


def random_machine(seed, dim=3, size=2, n_inputs=2):
    """A Mealy model with inputs."""
    parts = [random_mealy([seed, k], dim, size) for k in range(n_inputs)]
    return so.OOM([part.operators for part in parts], parts[0].start)


def closed_loop(machine, length, seed, obedience):
    """Outputs and inputs, where each input repeats the last output with that probability."""
    rng, state, outputs, inputs = np.random.default_rng(seed), machine.start, [0], []
    operators = machine.operators
    readouts = operators.sum(2).cumsum(1)
    for obeys, uniform, other in zip(
        rng.random(length) < obedience,
        rng.random(length),
        rng.integers(len(operators), size=length).tolist(),
        strict=True,
    ):
        inputs.append(outputs[-1] % len(operators) if obeys else other)
        outputs.append(int((readouts[inputs[-1], :-1] @ state).searchsorted(uniform)))
        state = operators[inputs[-1], outputs[-1]] @ state
        state = state / state.sum()
    return outputs[1:], inputs


def stationary(model):
    return so.OOM(model.operators, model.stationary_state, model.alphabet)


def estimate_of(model, floor=0.0):
    return Estimate(model.operators, model.start, model.stationary_state, floor)


def spoilt(model, seed, noise):
    """Meets conditions (i) and (ii), and predicts negative numbers."""
    errors = np.random.default_rng(seed).normal(0, noise, model.operators.shape)
    return so.OOM(model.operators + errors - errors.mean((0, 1)), model.start, floor=0.02)


def random_rho(seed, dim):
    errors = np.random.default_rng(seed).normal(0, 0.5 / dim, (dim, dim))
    return np.eye(dim) + errors - errors.mean(0)


def words(size, length):
    return list(product(range(size), repeat=length))


def excess_bits(model, source, length=10_000):
    test = source.sample(length, seed=12345)
    return (model.score_sequence(test) - source.score_sequence(test)).mean()


def repaired_step(estimate, state, symbol):
    """The distribution in this state, and the state after the symbol."""
    operators, _, typical, floor, _ = estimate
    frequencies = np.maximum((operators @ typical).sum(1), NEGLIGIBLE)
    proba = np.clip((operators @ state).sum(1), np.maximum(floor * frequencies, NEGLIGIBLE), 1)
    fresh = operators[symbol] @ typical / frequencies[symbol]
    fresh = fresh if frequencies[symbol] > NEGLIGIBLE else typical
    moved = operators[symbol] @ state
    moved = moved / moved.sum() if moved.sum() > NEGLIGIBLE else fresh
    negative = -np.minimum((operators @ moved).sum(1), 0).sum()
    if negative > TOLERATED_NEGATIVE_MASS:
        moved = fresh + (moved - fresh) * TOLERATED_NEGATIVE_MASS / negative
    return proba / proba.sum(), moved


def states_before(model, text):
    states = [model.stationary_state]
    for symbol in text:
        moved = model.operators[symbol] @ states[-1]
        states.append(moved / moved.sum())
    return np.array(states)


def expected_counts(model, text):
    """Of each transition [symbol, to, from], by summing over every path of hidden states."""
    counts, likelihood = np.zeros_like(model.operators), 0.0
    for path in product(range(model.dim), repeat=len(text) + 1):
        steps = list(zip(text, path[1:], path, strict=False))
        weight = model.start[path[0]] * np.prod([model.operators[step] for step in steps])
        likelihood += weight
        for step in steps:
            counts[step] += weight
    return counts / likelihood
