"""The four symbol predictors."""

from collections.abc import Sequence
from typing import Any

from streamoom._core.interrupts import deferred_interrupts
from streamoom._core.parameters import choice, whole_number
from streamoom._core.symbols import Symbol, brief
from streamoom.context.rules import RULES
from streamoom.oom.model import OOM
from streamoom.predictors import merging
from streamoom.predictors.base import SymbolPredictor
from streamoom.predictors.mixer import PARTS
from streamoom.predictors.parts import Design

MAX_ORDER = 1_000


class Predictor(SymbolPredictor):
    """The default: count tables, a suffix tree and an OOM, mixed by their record on the stream.

    It needs no tuning. `SymbolPredictor` describes the parameters.

    >>> import streamoom as so
    >>> model = so.Predictor()
    >>> bits = model.learn_sequence("to be or not to be or not to b")
    >>> model.predict_one({})
    'e'
    >>> model.codelength_one({}, "e") < model.codelength_one({}, "x")
    True
    """

    def _design(self) -> Design:
        return Design(PARTS, order=1)


class SuffixTreePredictor(SymbolPredictor):
    """Contexts of unbounded length, from count tables and the online suffix tree.

    `SymbolPredictor` describes the parameters.

    >>> import streamoom as so
    >>> model = so.SuffixTreePredictor()
    >>> bits = model.learn_sequence("a long way back; " * 3 + "a long w")
    >>> model.predict_one({})
    'a'
    """

    def _design(self) -> Design:
        return Design(("uniform", "contexts"))


class MarkovPredictor(SymbolPredictor):
    """Exact counts of what followed the last `order` symbols, with no smoothing across orders.

    `rule` is "snml1" (Laplace's rule), "snml2" or "kt" (Krichevsky-Trofimov).
    `SymbolPredictor` describes the other parameters.

    >>> import streamoom as so
    >>> model = so.MarkovPredictor(order=0, alphabet="01")
    >>> model.learn_one({}, "1")
    >>> round(model.predict_proba_one({})["1"], 12)
    0.8
    """

    def __init__(
        self,
        order: int = 2,
        rule: str = "snml2",
        alphabet: Sequence[Any] | None = None,
        key: Symbol = None,
        end: Symbol = None,
        max_memory_mb: float = 256,
    ) -> None:
        self.order, self.rule = order, rule
        super().__init__(alphabet, key, end, max_memory_mb)

    def _own_parameters(self) -> dict[str, Any]:
        return {"order": self.order, "rule": self.rule}

    def _design(self) -> Design:
        order = whole_number("order", self.order, 0, MAX_ORDER)
        return Design(("markov",), order, choice("rule", self.rule, RULES))

    def merge(self, other: "MarkovPredictor") -> None:
        """Add the counts of a model that learnt other sequences. Its open histories stay behind.

        Both need the same order, alphabet and `end`.
        """
        if not isinstance(other, MarkovPredictor):
            raise TypeError(f"only a MarkovPredictor can be merged, not {brief(other)}")
        with other._lock:
            counts = merging.counts_of(other._engine)
        with deferred_interrupts(), self._lock:
            merging.add(self._engine, counts)


class OOMPredictor(SymbolPredictor):
    """An observable operator model, re-estimated as the stream goes on.

    `dim=None` lets the dimension grow with the data. `method` is "suffix_tree", "poor_man", "clg"
    or "auto". Until the first estimate, it predicts by the symbols' frequencies.
    `SymbolPredictor` describes the other parameters.

    >>> import streamoom as so
    >>> model = so.OOMPredictor()
    >>> bits = model.learn_sequence("abc" * 2000)
    >>> model.predict_one({})
    'a'
    """

    def __init__(
        self,
        dim: int | None = None,
        method: str = "auto",
        alphabet: Sequence[Any] | None = None,
        key: Symbol = None,
        end: Symbol = None,
        max_memory_mb: float = 256,
    ) -> None:
        self.dim, self.method = dim, method
        super().__init__(alphabet, key, end, max_memory_mb)

    def _own_parameters(self) -> dict[str, Any]:
        return {"dim": self.dim, "method": self.method}

    def _design(self) -> Design:
        return Design(("uniform", "frequencies", "oom"), method=self.method, dim=self.dim)

    @property
    def oom(self) -> OOM | None:
        """The current model, or None before the first estimate."""
        with self._lock:
            assert self._engine.reestimator
            return self._engine.reestimator.oom(self._engine.alphabet.symbols)
