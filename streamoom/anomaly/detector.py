"""Turns a model's codelengths into alarms, one event at a time."""

from collections.abc import Iterator
from typing import Any

from river import base

import streamoom
from streamoom._core.estimator import Estimator, Features, max_bytes
from streamoom._core.parameters import number, whole_number
from streamoom._core.symbols import Symbol, brief, check_symbol, field_of
from streamoom._storage.state import State
from streamoom.anomaly.monitors import NumberMonitor, SymbolMonitor
from streamoom.anomaly.rate import GREATEST_RATE, LEAST_RATE
from streamoom.anomaly.scores import Surprise
from streamoom.logs.traces import CONTINUATION
from streamoom.predictors.base import SymbolPredictor


class SurpriseDetector(Estimator, base.AnomalyDetector):
    """Scores each event in bits, and raises one alarm for each incident.

    Call `score_one`, `classify` and `learn_one` for every event, anomalies included, or else
    `detect_one`. A symbol's score is its codelength. A number's is its codelength above that of
    the forecast, so that it does not depend on the unit. Until the model is warm, scores fall
    from 1 towards 0.

    A score's `reason` is None unless it is an alarm. For symbols it is then "new", "unlikely",
    "run" (of mildly unlikely ones), "storm" (of one symbol) or "repeat" (of an earlier fault).
    With a timed model it can also be "burst" or "silence", and `overdue` lists the keys that are
    still silent. For numbers it is "unlikely", "high", "low", "run", "level" or "repeat".

    Parameters
    ----------
    model
        A symbol predictor or an `SNLSForecaster`. The detector trains it.
    on
        The field of `x` that holds the event. `x` also holds the key, and any time, features
        and attributes of the model. A number that is None or NaN is a missing reading.
    false_alarm_rate
        None makes alarms rare. A number, up to 0.25, instead flags that share of a stationary
        stream's events: those with the highest scores. Alarms then begin `0.5 / false_alarm_rate`
        events after the warm-up.
    warm_up
        How many events the model must have learnt before scores count. None means 30 numbers, or
        ten events for each symbol, from 60 to 2,000; with a `false_alarm_rate`, at least 100.
    key
        With a forecaster, the field of `x` that tells series apart. Each gets its own copy of the
        model, which itself stays as it is. A symbol predictor has its own `key`.
    max_memory_mb
        The bound on those copies, or on the past silences of a timed model's keys. There the key
        that has been idle for longest is dropped.

    Examples
    --------
    >>> import streamoom as so
    >>> detector = so.SurpriseDetector(so.Predictor())
    >>> for event in ["open", "read", "close"] * 100:
    ...     detector.learn_one({"event": event})
    >>> [detector.classify(detector.score_one({"event": event})) for event in ("open", "close")]
    [False, True]
    >>> score = detector.detect_one({"event": "crash"})
    >>> score.reason, score.expected
    ('new', 'open')

    References
    ----------
    E. S. Page, "Continuous Inspection Schemes", Biometrika 41, 1954.
    """

    def __init__(
        self,
        model: Any,
        on: Symbol = "event",
        false_alarm_rate: float | None = None,
        warm_up: int | None = None,
        key: Symbol = None,
        max_memory_mb: float = 256,
    ) -> None:
        self.model, self.on, self.false_alarm_rate = model, on, false_alarm_rate
        self.warm_up, self.key, self.max_memory_mb = warm_up, key, max_memory_mb
        check_symbol(on, "on")
        if (rate := false_alarm_rate) is not None:
            rate = number("false_alarm_rate", rate, LEAST_RATE, GREATEST_RATE)
        if warm_up is not None:
            warm_up = whole_number("warm_up", warm_up, 0, 2**62)
        if key is not None:
            check_symbol(key, "key")
        bound = max_bytes(max_memory_mb)
        self._field = on
        self._monitor: SymbolMonitor | NumberMonitor
        if isinstance(model, SymbolPredictor):
            if key not in (None, model.key):
                raise ValueError(f"give key={key!r} to the predictor, as in Predictor(key={key!r})")
            if model._schema and on in (model._schema.time, *model._schema.features):
                raise ValueError(
                    f"on={on!r} is also the model's time or a feature: name the event's field"
                )
            self._monitor = SymbolMonitor(model, rate, warm_up, bound)
        # The forecaster is named only when needed, because it takes long to import.
        elif isinstance(model, streamoom.SNLSForecaster):
            self._monitor = NumberMonitor(model, rate, warm_up, key, bound)
        else:
            raise TypeError(
                f"model must be a symbol predictor, such as Predictor(), or an SNLSForecaster, "
                f"not {brief(model)}"
            )
        if on in (key, getattr(model, "key", None)):
            raise ValueError(f"on={on!r} is also the key: name the event's field")
        keyed = {"key": key, "max_memory_mb": max_memory_mb}
        self._keep(model=model, on=on, false_alarm_rate=rate, warm_up=warm_up, **keyed)

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"model": streamoom.Predictor()}
        yield {"model": streamoom.SNLSForecaster()}

    def _unit_test_skips(self) -> set[str]:
        """river's checks that take the event's field away."""
        drop = ("emerging", "disappearing", "radically_disappearing")
        return {"check_learn_one_constant", *(f"check_{kind}_features" for kind in drop)}

    def _step(self, x: Features, learn: bool) -> Surprise:
        event = field_of(x, self._field, "event")
        if x.get(CONTINUATION) is True:
            return Surprise(0.0)
        with self._lock:
            return self._monitor.step(x, event, learn)

    def score_one(self, x: Features) -> Surprise:
        """The event's surprise in bits: a float that knows its `reason`. Nothing changes."""
        return self._step(x, False)

    def classify(self, score: float) -> bool:
        """Whether a score is an alarm. Pass it as `score_one` gave it.

        A plain float has lost its verdict, and is only compared with `threshold`.
        """
        if isinstance(score, Surprise):
            return score.reason is not None
        return bool(score > self.threshold)

    def learn_one(self, x: Features) -> None:
        """Learn the event, whether or not it is an alarm."""
        self._step(x, True)

    def detect_one(self, x: Features) -> Surprise:
        """`score_one` and then `learn_one`, in the time of one of them."""
        return self._step(x, True)

    def expected_one(self, x: Features) -> Any:
        """The likeliest symbol, or the forecast. Ask before `learn_one`."""
        with self._lock:
            return self._monitor.expected(x)

    def overdue(self, now: Any) -> list[Any]:
        """The keys that have been silent for surprisingly long by `now`, the longest first.

        It needs a `Predictor` with a `time`, and `now` is such a time. A model with no key gives
        `[None]` or `[]`. Nothing changes, so a key is listed until its next event or its end.
        """
        with self._lock:
            keys = self._monitor.overdue(now) if isinstance(self._monitor, SymbolMonitor) else None
        if keys is None:
            raise ValueError("overdue needs the events' times: use a Predictor with time=...")
        return keys

    def is_warm(self, x: Features) -> bool:
        """Whether the warm-up is over for the key in `x`, so that its events can be alarms."""
        with self._lock:
            return self._monitor.is_warm(x)

    @property
    def threshold(self) -> float:
        """The bits above which one event alone is an alarm. Of several series, the latest's.

        With a `false_alarm_rate`, it is infinite until there are enough scores.
        """
        with self._lock:
            return self._monitor.threshold

    @property
    def n_learnt(self) -> int:
        """How many events the model has learnt, or all its copies together."""
        return self._monitor.n_learnt

    @property
    def n_dropped_keys(self) -> int:
        """Keys that were still open when the memory bound displaced them."""
        return self._monitor.n_dropped_keys

    @property
    def nbytes(self) -> int:
        """The memory of the model, its copies and any past silences, and under 1 MB more."""
        with self._lock:
            return self._monitor.nbytes

    def _export(self) -> State:
        with self._lock:
            return {"parameters": dict(self._parameters), **self._monitor.export()}

    def _restore(self, state: State) -> None:
        self._start_from(state)
        self._monitor.restore(state)
