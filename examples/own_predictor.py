"""Test a predictor of your own with hypothesis, and catch one whose bits are too good to be true.

python examples/own_predictor.py
"""

import math
from collections import Counter

from streamoom.testing import check_predictor

ALPHABET = "abc"


class Bigrams:
    """Laplace's rule on what has followed the last symbol."""

    def __init__(self) -> None:
        self.counts: Counter[tuple[str | None, str]] = Counter()
        self.last: str | None = None

    def learn_one(self, x: object, y: str) -> None:
        self.counts[self.last, y] += 1
        self.last = y

    def predict_proba_one(self, x: object) -> dict[str, float]:
        weights = {symbol: self.counts[self.last, symbol] + 1 for symbol in ALPHABET}
        return {symbol: weight / sum(weights.values()) for symbol, weight in weights.items()}

    def codelength_one(self, x: object, y: str) -> float:
        return -math.log2(self.predict_proba_one(x)[y])


class Peeking(Bigrams):
    """Counts a symbol before it scores it, which is an easy slip."""

    def codelength_one(self, x: object, y: str) -> float:
        total = sum(self.counts[self.last, symbol] + 1 for symbol in ALPHABET)
        return -math.log2((self.counts[self.last, y] + 2) / (total + 1))


def main() -> list[str]:
    failed = []
    for predictor in Bigrams, Peeking:
        try:
            check_predictor(predictor, ALPHABET)
            print(f"{predictor.__name__} passes.")
        except AssertionError as error:
            failed.append(predictor.__name__)
            print(f"{predictor.__name__} fails: {error}")
    return failed


if __name__ == "__main__":
    main()
