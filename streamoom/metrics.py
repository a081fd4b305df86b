"""Bits per symbol, as a river metric."""

import math
from typing import Any

from river import stats
from river.metrics.base import MultiClassMetric

from streamoom._core.parameters import number
from streamoom._core.symbols import brief


class Codelength(MultiClassMetric):
    """The mean of `-log2` of the probability that the true symbol was given. Lower is better.

    A symbol that the prediction leaves out, or gives no probability, costs `missing_bits`.
    river's `CrossEntropy` charges nothing for it, and so favours models that leave symbols out.

    >>> import streamoom as so
    >>> metric = so.metrics.Codelength()
    >>> metric.update("a", {"a": 0.25, "b": 0.75})
    >>> metric.update("c", {"a": 0.25, "b": 0.75})
    >>> metric
    Codelength: 17.0000 bits
    """

    def __init__(self, missing_bits: float = 32) -> None:
        self.missing_bits = missing_bits
        number("missing_bits", missing_bits, 0)
        self._mean = stats.Mean()

    def _bits(self, y_true: Any, y_pred: Any) -> float:
        if not hasattr(y_pred, "keys"):
            raise TypeError(f"y_pred must be what predict_proba_one gives, not {brief(y_pred)}")
        proba = y_pred.get(y_true, 0.0)
        return -math.log2(min(proba, 1.0)) if proba > 0 else float(self.missing_bits)

    def update(self, y_true: Any, y_pred: Any, w: float = 1.0) -> None:
        self._mean.update(self._bits(y_true, y_pred), w)

    def revert(self, y_true: Any, y_pred: Any, w: float = 1.0) -> None:
        self._mean.revert(self._bits(y_true, y_pred), w)

    def get(self) -> float:
        return self._mean.get()

    @property
    def bigger_is_better(self) -> bool:
        return False

    @property
    def requires_labels(self) -> bool:
        return False

    def __repr__(self) -> str:
        return f"Codelength: {self.get():.4f} bits"
