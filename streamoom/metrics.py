"""Bits per symbol, as a river metric."""

import math
from functools import cached_property
from typing import Any

from river import stats
from river.metrics.base import MultiClassMetric

from streamoom._core.parameters import number
from streamoom._core.symbols import brief

_MOST_SYMBOLS = 2**18  # whose first appearance is told apart


class Codelength(MultiClassMetric):
    """The mean of `-log2` of the probability that the true symbol was given. Lower is better.

    A symbol that the prediction leaves out, or gives no probability, costs `missing_bits`.
    river's `CrossEntropy` charges nothing for it, and so favours models that leave symbols out.

    No model can list a symbol before its first appearance, so that one is not scored if it is left
    out. Otherwise a model that has had few events, such as a bandit's arm, would look the worst.

    Parameters
    ----------
    missing_bits
        The cost of a symbol that has come before and is left out.

    Examples
    --------
    >>> import streamoom as so
    >>> metric = so.metrics.Codelength()
    >>> for symbol in "acc":
    ...     metric.update(symbol, {"a": 0.25, "b": 0.75})
    >>> metric
    Codelength: 17.0000 bits
    """

    def __init__(self, missing_bits: float = 32) -> None:
        self.missing_bits = missing_bits
        number("missing_bits", missing_bits, 0)
        self._mean = stats.Mean()

    @cached_property
    def _is_excused(self) -> dict[Any, bool]:
        """For each symbol so far, whether its first appearance was left out, and not reverted."""
        return {}

    def _bits(self, y_true: Any, y_pred: Any) -> float:
        if not hasattr(y_pred, "keys"):
            raise TypeError(f"y_pred must be what predict_proba_one gives, not {brief(y_pred)}")
        proba = y_pred.get(y_true, 0.0)
        return -math.log2(min(proba, 1.0)) if proba > 0 else float(self.missing_bits)

    def update(self, y_true: Any, y_pred: Any, w: float = 1.0) -> None:
        """Score the symbol `y_true` under the distribution `y_pred`, with weight `w`."""
        bits, is_excused = self._bits(y_true, y_pred), self._is_excused
        if y_true not in is_excused and len(is_excused) < _MOST_SYMBOLS:
            is_excused[y_true] = y_true not in y_pred
            if is_excused[y_true]:
                return
        self._mean.update(bits, w)

    def revert(self, y_true: Any, y_pred: Any, w: float = 1.0) -> None:
        """Undo an `update`."""
        bits = self._bits(y_true, y_pred)
        if y_true not in y_pred and self._is_excused.get(y_true):
            self._is_excused[y_true] = False
        else:
            self._mean.revert(bits, w)

    def get(self) -> float:
        """The mean bits, or `missing_bits` while every symbol has been left out."""
        if self._is_excused and not self._mean.n:
            return float(self.missing_bits)
        return self._mean.get()

    @property
    def bigger_is_better(self) -> bool:
        """False: fewer bits are better."""
        return False

    @property
    def requires_labels(self) -> bool:
        """False: the metric takes probabilities."""
        return False

    def __repr__(self) -> str:
        return f"Codelength: {self.get():.4f} bits"
