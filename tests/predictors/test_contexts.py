"""The context part against the same model in dicts, lists and double precision."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise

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


# Lengths of the backoff contexts, and each context's first weight.
ORDERS = {0: 0.6, 1: 0.7, 2: 0.63, 3: 0.57, 4: 0.5, 6: 0.5, 7: 0.5}


def bits_of(x):
    return np.asarray(x, np.float32).view(np.int32).astype(np.int64)


def from_bits(bits):
    return float(np.int32(bits).view(np.float32))


@dataclass
class Weight:
    value: float
    step: float
    squares: float = 7.0
    rough: bool = True

    def descend(self, slope):
        self.squares = 0.9999 * self.squares + slope**2
        squares = self.squares + 0.1
        root = from_bits(0x5F370000 - bits_of(squares) // 2) if self.rough else squares**-0.5
        self.value += self.step * slope * root


@dataclass
class Row:
    used: int
    latest: list
    counts: np.ndarray
    logits: np.ndarray = field(default_factory=lambda: np.zeros(16))
    errors: float = 0.0

    def count(self, value, now, excluded):
        halved = self.counts[value] == 255
        self.counts = np.ceil(self.counts / 2) if halved else self.counts
        self.counts[value] += not (excluded and self.counts[value])
        self.latest, self.used = [self.latest[-1], value], now
        return halved

    def adapt(self, error, step):
        self.errors = min(self.errors + round(64 * error @ error) / 64, 480)
        logarithm = bits_of(1 + 0.14 * self.errors) - 0x3F7A0000
        self.logits += error * step * from_bits(0x3F7A0000 - logarithm * 5 // 8)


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
        self.favourites, self.commonest, self.word, self.followers = [], 0, (), defaultdict(tuple)
        self.n_halved = self.n_evicted = self.n_swapped = 0

    def weight(self, name, *settings):
        return self.weights.setdefault(name, Weight(*settings))

    def spelling(self, code, expected):
        """For each digit with a choice: its node, its allowed, true and expected values."""
        place = dict(zip(self.favourites, range(15), strict=False))
        if place:
            allowed = UNIT[[*place.values(), 15]].sum(axis=0)
            yield (0, 0), allowed, place.get(code, 15), place.get(expected, 15 + (expected < 0))
        group, modulus, radix = range(self.known), 1, 15
        while code not in place and (modulus == 1 or len(group) > 1):
            value = code // modulus % radix if code < self.known else 15
            others = [other for other in group if other not in place]
            guess = expected // modulus % radix if expected in others else 16
            values = {other // modulus % radix for other in others} | {
                15 if modulus == 1 else value
            }
            if len(values) > 1:
                yield (group.start, modulus), UNIT[list(values)].sum(axis=0), value, guess
            group = group[value::radix] if code < self.known else range(0)
            modulus, radix = modulus * radix, 16

    def contexts(self, chosen, length_class, is_later):
        past, seen = (*self.text[::-1][:7], *[-1] * 7), frozenset(s % 64 for s in self.text)
        is_short = len(self.text) < 128
        found = {0: (), "second": past[1], "third": past[2:4], "match": (chosen, length_class)}
        found |= {"seen and last": (seen, past[0])} if is_short else {}
        found |= {k: past[:k] for k in ((1, 2, 3, 4, 7) if is_short else (1, 2, 3, 6))}
        if not is_short:
            return found | {"word": self.word, "next": (past[0], self.followers[past[0] % 256])}
        if is_later and self.known > 100:
            return found
        distinct = tuple(dict.fromkeys(self.text[::-1]))[:4]
        return found | {"opening": (*self.text[:2], past[0]), "seen": seen, "distinct": distinct}

    def predict(self, contexts, node, allowed, guess, match_kind):
        match = self.weight(match_kind, 0.05 + 0.75 * match_kind / 127, 0.35, 1.6, False)
        terms, shorter, absent = [(UNIT[guess], [match])], allowed / allowed.sum(), []
        found = {k: self.rows[k, v, node] for k, v in contexts.items() if (k, v, node) in self.rows}
        for above, name in pairwise([None, *contexts]):
            if name not in found and (name not in ORDERS or name < 2 or above in found):
                absent.append((name, contexts[name], node))
        orders, is_later = [name for name in found if name in ORDERS], node != (0, 0)
        agrees = bool(orders) and found[orders[-1]].latest[1] == guess
        position = min(len(self.text) if len(self.text) < 128 else len(self.word), 15)
        sets = [("digit", is_later), ("last", contexts[1][0] % 64), ("at", position, is_later)]
        sets.append(("order", len(orders), guess < 16, agrees, is_later))
        for name, row in found.items():
            distinct, tally = np.count_nonzero(row.counts), row.counts.sum()
            strength = 1.5 + 1.6 * distinct if name in ORDERS else 0.6 + 1.15 * distinct
            estimate = (row.counts + strength * shorter) / (tally + strength)
            evidence = (bits_of(estimate) - bits_of(shorter)) / 2**23
            shorter = estimate if name in ORDERS else shorter
            recency = UNIT[row.latest[1]] + 0.5 * UNIT[row.latest[0]]
            for x, first, step in (evidence, ORDERS.get(name, 0.1), 0.028), (recency, 0.1, 0.033):
                own = [self.weight((name, step, s), first * (s == sets[0]), step) for s in sets]
                terms.append((x, own))
        logits = sum(x * w.value for x, weights in terms for w in weights)
        logits = logits + sum(row.logits for row in found.values()) - 1e6 * (1 - allowed)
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
        self.rows[name], row.used = row, row.used - 4_096

    def introduce(self, code, now):
        """The last digit of a new code starts from the tallies, if any has more than one."""
        (start, modulus), _, value, _ = [*self.spelling(code, -2)][-1]
        if modulus <= 1 or max(map(self.text.count, range(start, code, modulus))) < 2:
            return
        if (row := self.rows.get(name := (0, (), (start, modulus)))) is None:
            tallies = np.zeros(16)
            for other in set(range(start, code + 1, modulus)) - set(self.favourites):
                tallies[other // modulus % 16] += self.text.count(other)
            likeliest = max(range(value), key=lambda k: (tallies[k], k))
            self.add_row(name, Row(now, [likeliest] * 2, tallies))
        else:
            row.counts[value], row.logits[value] = 1, 0

    def note(self, code):
        """All that follows a symbol, but the rows and the weights."""
        self.word = () if code == self.commonest else (*self.word, code)
        last = self.text[-1] % 256 if self.text else 255
        self.followers[last] = (*self.followers[last][-1:], code)
        self.text.append(code)
        self.commonest = max(self.commonest, code, key=self.text.count)
        if code == self.known and len(self.favourites) < 15:
            self.favourites.append(code)
        rarest = min(self.favourites, key=self.text.count)
        leads = self.text.count(code) > 1.4 * self.text.count(rarest) + 2
        if leads and code not in self.favourites:
            self.favourites[self.favourites.index(rarest)] = code
            self.n_swapped += 1
        if code == self.known:
            self.known += 1
            self.introduce(code, len(self.text))

    def learn(self, code, chosen, rounded_errors):
        """Returns the probability that the code had.

        Two free choices are the kernel's: which of a match's followers to expect, and on which
        side of a threshold an error falls. Each must be one that this model allows.
        """
        length, followers, forked = longest_match(self.text)
        assert chosen in followers
        length_class = sum(length >= bound for bound in LENGTH_BOUNDS)
        match_kind = 8 * length_class + 4 * self.hits[-2] + 2 * self.hits[-1] + forked
        digits = []
        for node, allowed, value, guess in self.spelling(code, chosen):
            contexts = self.contexts(chosen, length_class, node != (0, 0))
            digits.append((value, *self.predict(contexts, node, allowed, guess, match_kind)))
        now, new_rows = len(self.text), []
        for (value, proba, terms, found, absent), miss in zip(digits, rounded_errors, strict=True):
            error, excluded = UNIT[value] - proba, False
            assert miss == pytest.approx(error[value], abs=0.02)
            for name, row in reversed(found.items()):
                excludes = name in ORDERS and row.counts[value] >= 2
                self.n_halved += row.count(value, now, excluded and name in ORDERS)
                excluded |= excludes
            if miss >= np.float32(0.01):
                for x, weights in terms:
                    for weight in weights if x.any() else ():
                        weight.descend(error @ x)
                for name, row in found.items():
                    row.adapt(error, 0.095 if name in ORDERS else 0.045)
            if miss >= np.float32(0.05):
                squared = round(64 * error @ error) / 64
                new_rows += [
                    (name, Row(now, [value] * 2, UNIT[value].copy(), 0.07 * error, squared))
                    for name in absent
                ]
        for name, row in new_rows:
            self.add_row(name, row)
        self.hits.append(chosen == code)
        self.note(code)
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


def test_they_follow_it_as_favourites_change():
    assert compare([*range(100, 120), *word_stream(300, seed=3) % 40], 10_000).n_swapped > 3


def favourites(model):
    codes = model._engine.parts[1].arrays.spelling.head[0].favourites
    return {model._engine.alphabet.symbols[code] for code in codes if code >= 0}


def test_the_commonest_early_symbols_become_favourites_and_stay_so():
    model, rng = so.SuffixTreePredictor(), np.random.default_rng(0)
    model.learn_sequence([*range(100, 130), *rng.integers(15, size=800)])
    assert favourites(model) == set(range(15))
    assert model.learn_sequence(np.resize(np.arange(200, 220), 4_000))[-500:].mean() < 0.01
    assert favourites(model) == set(range(15))


def test_a_catalogue_with_no_common_symbols_gets_no_favourites():
    model = so.SuffixTreePredictor()
    model.learn_sequence(np.random.default_rng(0).integers(5_000, size=1_000))
    assert favourites(model) == set()


def test_waiting_is_news_only_once_other_sequences_have_had_events():
    """Half of the cases are closed at once. The others are checked, much later."""
    model, rng = so.SuffixTreePredictor(key="case", end="close"), np.random.default_rng(0)
    events = []
    for case in range(3_000):
        later = [(case + 20.5, "check"), (case + 40.5, "close")]
        steps = [(case, "open"), *([(case + 0.1, "close")] if rng.random() < 0.5 else later)]
        events += [(time, case, step) for time, step in steps]
    _, keys, steps = zip(*sorted(events)[:-100], strict=True)
    model.learn_sequence(steps, keys=keys)
    model.learn_one({"case": "new"}, "open")
    assert 0.35 < model.predict_proba_one({"case": "new"})["close"] < 0.65
    model.learn_one({"case": "newer"}, "open")
    assert model.predict_proba_one({"case": "new"})["close"] < 0.02
