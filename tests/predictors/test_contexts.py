"""The context part against the same model in dicts, lists and double precision."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamoom as so
from streamoom.context import table
from streamoom.predictors.parts.context_mixing.part import ContextPart
from streamoom.predictors.parts.uniform import UniformPart
from tests.streams import word_stream

UNIT = np.eye(17)[:, :16]  # its last row is all zeros
LENGTH_BOUNDS = [1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 24, 32, 64, 256]


def rough_inverse_power(x, quarters):
    bits = int(np.float32(x).view(np.int32)) - 0x3F7A0000
    return float(np.int32(0x3F7A0000 - bits * quarters // 4).view(np.float32))


@dataclass
class Weight:
    value: float
    step: float
    rough: bool
    squares: float = 1.6

    def descend(self, slope):
        self.squares = 0.999 * self.squares + slope**2
        squares = self.squares + 0.1
        self.value += (
            self.step * slope * (rough_inverse_power(squares, 2) if self.rough else squares**-0.5)
        )


@dataclass
class Row:
    used: int
    latest: list
    counts: np.ndarray
    logits: np.ndarray = field(default_factory=lambda: np.zeros(16))
    errors: float = 0.0

    def count(self, value, now):
        halved = self.counts[value] == 255
        self.counts = (np.ceil(self.counts / 2) if halved else self.counts) + UNIT[value]
        self.latest, self.used = [self.latest[-1], value], now
        return halved


def longest_match(text):
    """Its length, all that has followed it, and whether that had varied before the last symbol."""
    ends, length = list(range(1, len(text))), 0
    while longer := [e for e in ends if e > length and text[e - length - 1] == text[-length - 1]]:
        ends, length = longer, length + 1
    if length == 0:
        return 0, {-2}, True
    return length, {text[e] for e in ends}, len({text[e] for e in ends if e < len(text) - 1}) > 1


class PlainModel:
    def __init__(self, max_rows):
        self.rows, self.weights, self.text, self.hits, self.known = {}, {}, [], [0, 0], 0
        self.places, self.max_rows, self.hand = [], max_rows, 0
        self.n_halved = self.n_evicted = 0

    def weight(self, name, value, step, rough=True):
        return self.weights.setdefault(name, Weight(value, step, rough))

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
            if (row := self.rows.get((k, context, node))) is None:
                absent.append((k, context, node))
                if k >= 5:
                    break
                continue
            distinct, tally = np.count_nonzero(row.counts), row.counts.sum()
            strength = 1.5 + 1.2 * distinct
            estimate = (row.counts + strength * shorter) / (tally + strength)
            evidence = np.log2(estimate + 1e-12) - shorter_log
            if k == 0 or k >= 5:
                shorter, shorter_log = estimate, shorter_log + evidence
            steps = sum(tally >= bound for bound in (2, 3, 4, 6, 12, 32, 128))
            trust, chosen = (k, steps, min(distinct, 3)), (k, contexts[5][0] % 64)
            first = 1.0 if k == 0 else 0.05 if k < 5 else 0.5
            recency = 0.5 * UNIT[row.latest[1]] + 0.25 * UNIT[row.latest[0]]
            terms += [
                (evidence, [self.weight(trust, first, 0.03), self.weight(chosen, 0, 0.06, False)]),
                (recency, [self.weight((trust,), 0, 0.1), self.weight((chosen,), 0, 0.1, False)]),
            ]
            found.append(row)
        logits = sum(x * w.value for x, weights in terms for w in weights)
        logits = logits + sum(row.logits for row in found) - 1e6 * (1 - allowed)
        proba = allowed * 2 ** np.maximum(logits - logits.max(), -22)
        return proba / proba.sum(), terms, found, absent

    def add_row(self, name, row):
        """When full, in place of the stalest of the next four."""
        if len(self.places) < self.max_rows:
            self.places.append(name)
        else:
            candidates = [(self.hand + k) % self.max_rows for k in range(1, 5)]
            stalest = min(candidates, key=lambda place: self.rows[self.places[place]].used)
            del self.rows[self.places[stalest]]
            self.places[stalest], self.hand = name, candidates[-1]
            self.n_evicted += 1
        self.rows[name] = row

    def introduce(self, code, now):
        """The last digit of a new code starts from the tallies, if any has more than one."""
        node, _, value, _ = [*self.spelling(code, -2)][-1]
        tallies = [self.text.count(sibling) for sibling in range(node[0], code + 1, node[1])]
        if node[1] == 1 or max(tallies) < 2:
            return
        if (row := self.rows.get(name := (0, (), node))) is None:
            likeliest = max(range(value), key=lambda k: (tallies[k], k))
            self.add_row(name, Row(now, [likeliest] * 2, tallies @ UNIT[: len(tallies)]))
        else:
            row.counts[value], row.logits[value] = 1, 0

    def learn(self, code, chosen, rounded_errors):
        """Returns the probability that the code had.

        Two free choices are the kernel's: which of a match's followers to expect, and on which
        side of a threshold an error falls. Each must be one that this model allows.
        """
        length, followers, forked = longest_match(self.text)
        assert chosen in followers
        length_class = sum(length >= bound for bound in LENGTH_BOUNDS)
        match_kind = 8 * length_class + 4 * self.hits[-2] + 2 * self.hits[-1] + forked
        past, seen = [*self.text[::-1][:7], *[-1] * 7], frozenset(s % 64 for s in self.text)
        contexts = [(), past[1], (past[2], past[3]), (chosen, length_class), (seen, past[0])]
        contexts += [tuple(past[:order]) for order in (1, 2, 3, 4, 7)]
        digits = [
            (value, *self.predict(contexts, node, allowed, guess, match_kind))
            for node, allowed, value, guess in self.spelling(code, chosen)
        ]
        now, new_rows = len(self.text), []
        for (value, proba, terms, found, absent), miss in zip(digits, rounded_errors, strict=True):
            error = UNIT[value] - proba
            assert miss == pytest.approx(error[value], abs=0.02)
            self.n_halved += sum(row.count(value, now) for row in found)
            squared = round(64 * error @ error) / 64
            if miss >= np.float32(0.01):
                for x, weights in terms:
                    for weight in weights if x.any() else ():
                        weight.descend(error @ x)
                for row in found:
                    row.errors += squared
                    row.logits += error * 0.15 * rough_inverse_power(1 + 0.3 * row.errors, 3)
            if miss >= np.float32(0.05):
                new_rows += [
                    (name, Row(now, [value] * 2, UNIT[value].copy(), 0.15 * error, squared))
                    for name in absent
                ]
        for name, row in new_rows:
            self.add_row(name, row)
        self.text.append(code)
        self.hits.append(chosen == code)
        if code == self.known:
            self.known += 1
            self.introduce(code, now + 1)
        return np.prod([proba[value] for value, proba, *_ in digits])


def compare(words, max_rows):
    class Small(ContextPart):
        def limit(self, max_bytes):
            super().limit(80 * max_rows)
            self._table.head["tick_shift"] = 0

    class Model(so.SuffixTreePredictor):
        def _parts(self):
            return UniformPart(), Small()

    codes = defaultdict(lambda: len(codes))
    model, plain, ratios = Model(), PlainModel(max_rows), []
    for word in words:
        model.learn_one({}, word)
        network = model._engine.parts[1].arrays.network
        query = network.query[0]
        errors = [digit.errors[digit.value] for digit in network.digits[: query.n_digits]]
        expected = plain.learn(codes[word], int(query.expected), errors)
        ratios.append(model._engine.votes[1].proba / expected)
    # The kernels' logarithms and powers are right to a thousandth, and such differences add up.
    assert np.abs(np.log(ratios)).mean() < 0.004
    assert network.table.head[0].n_rows == len(plain.rows)
    assert network.table.head[0].n_forgotten == plain.n_evicted
    assert table.used_bytes(network.table) <= 80 * max_rows
    return plain


@settings(max_examples=9)
@given(st.sampled_from([3, 12, 1_000]), st.integers(0, 99))
def test_the_kernels_follow_the_plain_model(vocabulary, seed):
    compare(word_stream(250, seed=seed) % vocabulary, 10_000)


@pytest.mark.parametrize("seed", range(2))
def test_they_follow_it_as_counts_halve_and_rows_are_reused(seed):
    plain = compare(np.random.default_rng(seed).choice(3, 700, p=[0.7, 0.2, 0.1]), 120)
    assert plain.n_halved > 0
    assert plain.n_evicted > 200
