"""Each check passes a sound predictor, and catches the flaw that it is there for."""

import math
from collections import Counter
from functools import partial

import pytest

import streamoom as so
from streamoom import testing

TEXT = "abbabaabba"


class Laplace:
    def __init__(self):
        self.counts = Counter(a=1, b=1)

    def learn_one(self, x, y):
        self.counts[y] += 1

    def predict_proba_one(self, x):
        return {symbol: n / self.counts.total() for symbol, n in self.counts.items()}

    def codelength_one(self, x, y):
        return math.log2(self.counts.total() / self.counts[y])


class CountsBeforeScoring(Laplace):
    def codelength_one(self, x, y):
        return math.log2((self.counts.total() + 1) / (self.counts[y] + 1))


class FitsTheWholeBatch(Laplace):
    def learn_sequence(self, symbols):
        self.counts.update(symbols)
        return [self.codelength_one({}, symbol) for symbol in symbols]


class LearnsItsOwnGuess(Laplace):
    def predict_one(self, x):
        self.learn_one(x, guess := self.counts.most_common(1)[0][0])
        return guess


class FavoursOneName(Laplace):
    def __init__(self):
        self.counts = Counter(a=2, b=1)


class CopiesNothing(Laplace):
    def __reduce__(self):
        return type(self), ()


CHECKS = {
    "sums": partial(testing.check_sums_to_one, alphabet="ab", length=3, prefix=TEXT),
    "prefix": partial(testing.check_prefix, symbols=TEXT, cut=3),
    "bulk": partial(testing.check_bulk_equals_loop, symbols=TEXT, cuts=[4, 0, 4]),
    "purity": partial(testing.check_purity, symbols=TEXT),
    "renaming": lambda make: testing.check_renaming(make, TEXT, make, {"a": "b", "b": "a"}.get),
    "copies": partial(testing.check_copies, symbols=TEXT, cut=3),
    "all": partial(testing.check_predictor, alphabet="ab"),
}
FLAWS = [
    ("sums", CountsBeforeScoring, "total probability"),
    ("prefix", FitsTheWholeBatch, "what follows"),
    ("bulk", FitsTheWholeBatch, "bulk differs"),
    ("purity", LearnsItsOwnGuess, "changes the model"),
    ("purity", CountsBeforeScoring, "disagrees"),
    ("renaming", FavoursOneName, "renaming"),
    ("copies", CopiesNothing, "goes on differently"),
]


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("make_model", [Laplace, partial(so.MarkovPredictor, 1, key="case")])
def test_a_sound_predictor_passes(check, make_model):
    CHECKS[check](make_model)


@pytest.mark.parametrize(("check", "flawed", "message"), FLAWS)
def test_a_flaw_is_caught_and_named(check, flawed, message):
    with pytest.raises(AssertionError, match=message):
        CHECKS[check](flawed)


@pytest.mark.parametrize("flawed", dict.fromkeys(flawed for _, flawed, _ in FLAWS))
def test_hypothesis_finds_every_flaw(flawed):
    with pytest.raises(AssertionError):
        CHECKS["all"](flawed)


def test_keys_reach_the_model():
    class IgnoresKeysInBulk(so.MarkovPredictor):
        def learn_sequence(self, symbols, keys):
            return super().learn_sequence(symbols, [0] * len(keys))

    check = partial(testing.check_bulk_equals_loop, symbols=TEXT, cuts=[5], keys=[1, 2] * 5)
    check(partial(so.MarkovPredictor, 1, key="case"))
    with pytest.raises(AssertionError, match="bulk differs"):
        check(partial(IgnoresKeysInBulk, 1, key="case"))
