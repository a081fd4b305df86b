"""The context part against the same model in dicts and double precision."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamoom as so
from streamoom.predictors.mixer import CONTEXTS
from tests.streams import word_stream

UNIT = np.eye(17)[:, :16]  # its last row is all zeros


@dataclass
class Weight:
    value: float
    step: float
    squares: float = 1.6

    def descend(self, slope):
        self.squares = 0.999 * self.squares + slope**2
        self.value += self.step * slope / np.sqrt(self.squares + 0.1)


@dataclass
class Line:
    digits: list = field(default_factory=list)
    logits: np.ndarray = field(default_factory=lambda: np.zeros(16))
    errors: float = 0.0


class PlainModel:
    def __init__(self):
        self.lines, self.weights, self.history, self.known = {}, {}, [-1] * 8, 0

    def weight(self, name, value, step):
        return self.weights.setdefault(name, Weight(value, step))

    def spelling(self, code, expected):
        """For each digit: the codes that it tells apart, its value, and the expected value."""
        group, modulus, radix = range(self.known), 1, 15
        while modulus == 1 or len(group) > 1:
            value = code // modulus % radix if code < self.known else 15
            guess = expected // modulus % radix if expected in group else 16
            allowed = UNIT[: min(len(group), radix)].sum(axis=0) + UNIT[15] * (modulus == 1)
            yield (group.start, modulus), allowed, value, guess
            group = group[value::radix] if code < self.known else range(0)
            modulus, radix = modulus * radix, 16

    def predict(self, contexts, node, allowed, guess, match_kind):
        terms = [(UNIT[guess], [self.weight(match_kind, 0.5 + 0.75 * match_kind / 127, 0.3)])]
        shorter, shorter_log, found, absent = allowed / allowed.sum(), 0, [], []
        for k, context in enumerate(contexts):
            if (line := self.lines.get((k, context, node))) is None:
                absent.append((k, context, node))
                if k >= 5:
                    break
                continue
            distinct = len(set(line.digits))
            strength = 1.5 + 1.2 * distinct
            estimate = UNIT[line.digits].sum(axis=0) + strength * shorter
            estimate /= len(line.digits) + strength
            evidence = np.log2(estimate + 1e-12) - shorter_log
            if k == 0 or k >= 5:
                shorter, shorter_log = estimate, shorter_log + evidence
            steps = sum(len(line.digits) >= bound for bound in (2, 3, 4, 6, 12, 32, 128))
            trust, chosen = (k, steps, min(distinct, 3)), (k, self.history[-1] % 64)
            first = 1.0 if k == 0 else 0.05 if k < 5 else 0.5
            recency = 0.5 * UNIT[line.digits[-1]] + 0.25 * UNIT[line.digits[-2:][0]]
            terms += [
                (evidence, [self.weight(trust, first, 0.03), self.weight(chosen, 0, 0.06)]),
                (recency, [self.weight((trust,), 0, 0.1), self.weight((chosen,), 0, 0.1)]),
            ]
            found.append(line)
        logits = sum(x * w.value for x, weights in terms for w in weights)
        logits = logits + sum(line.logits for line in found) - 1e6 * (1 - allowed)
        proba = allowed * 2 ** np.maximum(logits - logits.max(), -22)
        return proba / proba.sum(), terms, found, absent

    def learn(self, code, expected, match_kind):
        """Returns the probability that the code had."""
        past, seen = self.history[::-1], frozenset(s % 64 for s in self.history if s >= 0)
        contexts = [(), past[1], (past[2], past[3]), (expected, match_kind // 8), (seen, past[0])]
        contexts += [tuple(past[:order]) for order in (1, 2, 3, 4, 7)]
        digits = [
            (value, *self.predict(contexts, node, allowed, guess, match_kind))
            for node, allowed, value, guess in self.spelling(code, expected)
        ]
        for value, proba, terms, found, absent in digits:
            error = UNIT[value] - proba
            for line in found:
                line.digits.append(value)
            if error[value] >= 0.01:
                for x, weights in terms:
                    for weight in weights if x.any() else ():
                        weight.descend(error @ x)
                for line in found:
                    line.errors += error @ error
                    line.logits += error * 0.15 * (1 + 0.3 * line.errors) ** -0.75
            if error[value] >= 0.05:
                self.lines |= {name: Line([value], 0.15 * error, error @ error) for name in absent}
        self.history.append(code)
        self.known = max(self.known, code + 1)
        return np.prod([proba[value] for value, proba, *_ in digits])


@settings(max_examples=12)
@given(st.sampled_from([3, 12, 1_000]), st.integers(0, 99))
def test_the_kernels_follow_the_plain_model(vocabulary, seed):
    codes = defaultdict(lambda: len(codes))
    model, plain, ratios = so.SuffixTreePredictor(), PlainModel(), []
    for word in word_stream(250, seed=seed) % vocabulary:
        model.learn_one({}, word)
        query, mixer = model._engine.parts.query[0], model._engine.parts.mixer
        expected = plain.learn(codes[word], int(query.expected), int(query.match_kind))
        ratios.append(mixer[CONTEXTS].proba / expected)
    # The kernels' step sizes are right only to a few percent, and such differences add up.
    assert ratios[:10] == pytest.approx(np.ones(10), abs=0.02)
    assert np.abs(np.log(ratios)).mean() < 0.02
