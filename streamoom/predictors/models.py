"""The four symbol predictors. Each is a choice of parts."""

from collections.abc import Sequence
from typing import Any

from streamoom._core.estimator import Features
from streamoom._core.interrupts import deferred_interrupts
from streamoom._core.symbols import Symbol, brief, end_symbols
from streamoom.oom.model import OOM
from streamoom.oom.online.inputs import MAX_FEATURES
from streamoom.predictors import merging
from streamoom.predictors.base import SymbolPredictor
from streamoom.predictors.parts.context_mixing.part import ContextPart
from streamoom.predictors.parts.frequencies import FrequenciesPart
from streamoom.predictors.parts.interface import Part
from streamoom.predictors.parts.markov import MarkovPart
from streamoom.predictors.parts.oom import OOMPart
from streamoom.predictors.parts.sessions import SessionPart
from streamoom.predictors.parts.uniform import UniformPart
from streamoom.predictors.records.distribution import Duration
from streamoom.predictors.records.part import RecordPart
from streamoom.predictors.records.reach import N_TRACKED
from streamoom.predictors.records.schema import Schema


class Predictor(SymbolPredictor):
    """Predicts the next symbol of any stream, and needs no tuning.

    It mixes count tables, context mixing over a suffix tree, co-occurrence within sequences, and
    an observable operator model (OOM), by their record on the stream.

    Parameters
    ----------
    {shared parameters}
    features
        The fields of `x` that are known before the symbol, such as an action taken. They inform
        its prediction. Values are categories or numbers, and need no preparation.
    attributes
        The fields that describe the event itself, such as who did it. They inform only the key's
        later events. One that is absent, None or NaN keeps the key's last value.
    time
        The field with the event's own time: seconds, a `datetime` or a `datetime64`. It is an
        attribute too, and lets the model say when the next event will come.

    Examples
    --------
    >>> import streamoom as so
    >>> model = so.Predictor()
    >>> bits = model.learn_sequence("to be or not to be or not to b")
    >>> model.predict_one({})
    'e'
    >>> model.codelength_one({}, "e") < model.codelength_one({}, "x")
    True

    With fields, it can also say when and how a case will end:

    >>> model = so.Predictor(key="case", end="close", time="when", attributes=["desk"])
    >>> for case in range(300):
    ...     desk, step = ("new", "escalate") if case * case % 7 < 2 else ("old", "answer")
    ...     for minutes, symbol in (0, "assign"), (10, step), (30, "close"):
    ...         model.learn_one({"case": case, "when": 60 * minutes, "desk": desk}, symbol)
    >>> model.learn_one({"case": 300, "when": 0, "desk": "new"}, "assign")
    >>> model.likeliest_path({"case": 300})
    ['escalate', 'close']
    >>> round(model.wait_dist_one({"case": 300}).quantile(0.5) / 60)
    10

    References
    ----------
    Orseau, Lattimore and Legg, "Soft-Bayes: Prod for Mixtures of Experts with Log-Loss", 2017.
    """

    def __init__(
        self,
        alphabet: Sequence[Any] | None = None,
        key: Symbol = None,
        end: Any = None,
        max_memory_mb: float = 256,
        *,
        features: Any = None,
        attributes: Any = None,
        time: Symbol = None,
    ) -> None:
        self.features, self.attributes, self.time = features, attributes, time
        super().__init__(alphabet, key, end, max_memory_mb)

    def _own_parameters(self) -> dict[str, Any]:
        if not (schema := self._schema):
            return {}
        features = None if self.features is None else list(schema.features)
        attributes = None if self.attributes is None else list(schema.attributes)
        return {"features": features, "attributes": attributes, "time": schema.time}

    def _parts(self) -> Sequence[Part]:
        contexts, self._records = ContextPart(), None
        if not (self.features is None and self.attributes is None and self.time is None):
            self._schema = Schema(self.key, self.features, self.attributes, self.time)
            self._records = RecordPart(self._schema, contexts, bool(end_symbols(self.end)))
        return (
            UniformPart(),
            FrequenciesPart(),
            MarkovPart(1, "snml2"),
            contexts,
            SessionPart(),
            OOMPart("auto", None, rivalled=True, schema=self._schema),
            *([self._records] if self._records else []),
        )

    def wait_dist_one(self, x: Features, now: Any = None) -> Duration:
        """The distribution of the seconds from the key's last event to its next, which may end it.

        With `now`, given that none has come by that time.
        """
        return self._span("wait_dist_one", x, now, to_end=False)

    def remaining_dist_one(self, x: Features, now: Any = None) -> Duration:
        """The distribution of the seconds from the key's last event to the end of its sequence.

        With `now`, given that it has not ended by that time.
        """
        self._require_end("remaining_dist_one")
        return self._span("remaining_dist_one", x, now, to_end=True)

    def _span(self, question: str, x: Features, now: Any, to_end: bool) -> Duration:
        if self._records is None or self._records.schema.time is None:
            raise ValueError(f"{question} needs the events' times: make the model with time=...")
        with self._lock:
            return self._records.span(self._engine.shared, self._slot(x), to_end, now)

    def _reach_proba(self, slot: int, symbol: Symbol, code: int) -> float:
        if self._records and code < N_TRACKED:
            return self._records.reach_proba(self._engine.shared, slot, code)
        return super()._reach_proba(slot, symbol, code)

    @property
    def field_bits(self) -> dict[Any, float]:
        """The bits that each field has saved on all the symbols learnt, the greatest first.

        That is what they would have cost more without the field's effects. Noise gets about 0.
        """
        with self._lock:
            return self._records.worth if self._records else {}

    @property
    def n_late_events(self) -> int:
        """Events whose time was earlier than their key's last. Each counted as no wait."""
        return int(self._records.arrays.head["n_late"][0]) if self._records else 0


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
        end: Any = None,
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
    features
        Up to 8 fields of `x` that are known before the symbol, such as a command. Of those that
        have from 2 to 8 values, the one that says most about the symbols is the model's input.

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
        end: Any = None,
        max_memory_mb: float = 256,
        *,
        features: Any = None,
    ) -> None:
        self.dim, self.method, self.features = dim, method, features
        if features is not None:
            self._schema = Schema(key, features, None, None)
            if (count := len(self._schema.features)) > MAX_FEATURES:
                raise ValueError(f"an OOMPredictor takes {MAX_FEATURES} features, and not {count}")
        self._part = OOMPart(method, dim, rivalled=False, schema=self._schema)
        super().__init__(alphabet, key, end, max_memory_mb)

    def _own_parameters(self) -> dict[str, Any]:
        features = {"features": list(self._schema.features)} if self._schema else {}
        return {"dim": self.dim, "method": self.method, **features}

    def _parts(self) -> Sequence[Part]:
        return UniformPart(), FrequenciesPart(), self._part

    @property
    def oom(self) -> OOM | None:
        """The current model, or None before the first estimate."""
        with self._lock:
            return self._part.oom(self._engine.alphabet.symbols)

    @property
    def input_feature(self) -> Symbol:
        """The feature whose values are the inputs of `oom`, or None while it has no inputs."""
        with self._lock:
            return self._part.input_feature
