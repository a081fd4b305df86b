"""The four symbol predictors. Each is a choice of parts."""

from collections.abc import Sequence
from typing import Any

from streamoom._core.interrupts import deferred_interrupts
from streamoom._core.symbols import Symbol, brief
from streamoom.oom.model import OOM
from streamoom.predictors import merging
from streamoom.predictors.base import SymbolPredictor
from streamoom.predictors.parts.context_mixing.part import ContextPart
from streamoom.predictors.parts.frequencies import FrequenciesPart
from streamoom.predictors.parts.interface import Part
from streamoom.predictors.parts.markov import MarkovPart
from streamoom.predictors.parts.oom import OOMPart
from streamoom.predictors.parts.sessions import SessionPart
from streamoom.predictors.parts.uniform import UniformPart


class Predictor(SymbolPredictor):
    """Predicts the next symbol of any stream, and needs no tuning.

    It mixes count tables, context mixing over a suffix tree, co-occurrence within sequences, and
    an observable operator model (OOM), by their record on the stream.

    Parameters
    ----------
    {shared parameters}

    Examples
    --------
    >>> import streamoom as so
    >>> model = so.Predictor()
    >>> bits = model.learn_sequence("to be or not to be or not to b")
    >>> model.predict_one({})
    'e'
    >>> model.codelength_one({}, "e") < model.codelength_one({}, "x")
    True

    References
    ----------
    Orseau, Lattimore and Legg, "Soft-Bayes: Prod for Mixtures of Experts with Log-Loss", 2017.
    """

    def _parts(self) -> Sequence[Part]:
        return (
            UniformPart(),
            FrequenciesPart(),
            MarkovPart(1, "snml2"),
            ContextPart(),
            SessionPart(),
            OOMPart("auto", None, rivalled=True),
        )


class SuffixTreePredictor(SymbolPredictor):
    """Predicts the next symbol from contexts of any length, by context mixing as in PAQ.

    It mixes smoothed counts in short contexts, as in PPM, with the longest match that an online
    suffix tree finds.

    Parameters
    ----------
    {shared parameters}

    Examples
    --------
    >>> import streamoom as so
    >>> model = so.SuffixTreePredictor()
    >>> bits = model.learn_sequence("a long way back; " * 3 + "a long w")
    >>> model.predict_one({})
    'a'

    References
    ----------
    Mahoney, "Adaptive Weighing of Context Models for Lossless Data Compression", 2005.
    Ukkonen, "On-line Construction of Suffix Trees", 1995.
    """

    def _parts(self) -> Sequence[Part]:
        return UniformPart(), ContextPart()


class MarkovPredictor(SymbolPredictor):
    """Predicts the next symbol from exact counts of what followed the last few.

    Parameters
    ----------
    order
        How many symbols make a context, from 0 to 1,000. There is no smoothing across orders.
    rule
        How counts become probabilities: "snml1" (Laplace's rule), "snml2" or "kt"
        (Krichevsky-Trofimov).
    {shared parameters}

    Examples
    --------
    >>> import streamoom as so
    >>> model = so.MarkovPredictor(order=0, alphabet="01")
    >>> model.learn_one({}, "1")
    >>> round(model.predict_proba_one({})["1"], 12)
    0.8

    References
    ----------
    Roos and Rissanen, "On Sequentially Normalized Maximum Likelihood Models", 2008.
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
        self._part = MarkovPart(order, rule)
        super().__init__(alphabet, key, end, max_memory_mb)
        if positions := self._engine.alphabet.positions:
            # Exact counts need a code for a symbol that has been observed and not yet learnt.
            self._engine.admit(positions)
            stream = self._engine.shared.stream
            stream["n_codes"] = stream["n_known"] = len(positions)

    def _own_parameters(self) -> dict[str, Any]:
        return {"order": self.order, "rule": self.rule}

    def _parts(self) -> Sequence[Part]:
        return (self._part,)

    def merge(self, other: "MarkovPredictor") -> None:
        """Add the counts of a model that learnt other sequences. Its open histories stay behind.

        Both need the same order, alphabet and `end`.
        """
        if not isinstance(other, MarkovPredictor):
            raise TypeError(f"only a MarkovPredictor can be merged, not {brief(other)}")
        with other._lock:
            counts = merging.counts_of(other._engine, other._part)
        with deferred_interrupts(), self._lock:
            merging.add(self._engine, self._part, counts)


class OOMPredictor(SymbolPredictor):
    """Predicts the next symbol with an observable operator model, re-estimated as it goes.

    Until the first estimate, it predicts by the symbols' frequencies.

    Parameters
    ----------
    dim
        The model's dimension, up to 128. None lets it grow with the data, up to 32.
    method
        "suffix_tree" or "poor_man" for efficiency sharpening, "clg" for the constrained log
        gradient, or "auto" to let them compete.
    {shared parameters}

    Examples
    --------
    >>> import streamoom as so
    >>> model = so.OOMPredictor()
    >>> bits = model.learn_sequence("abc" * 2000)
    >>> model.predict_one({})
    'a'

    References
    ----------
    Jaeger, Zhao and Kolling, "Efficient Estimation of OOMs", 2005.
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
        self._part = OOMPart(method, dim, rivalled=False)
        super().__init__(alphabet, key, end, max_memory_mb)

    def _own_parameters(self) -> dict[str, Any]:
        return {"dim": self.dim, "method": self.method}

    def _parts(self) -> Sequence[Part]:
        return UniformPart(), FrequenciesPart(), self._part

    @property
    def oom(self) -> OOM | None:
        """The current model, or None before the first estimate."""
        with self._lock:
            return self._part.reestimator.oom(self._engine.alphabet.symbols)
