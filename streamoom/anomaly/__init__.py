"""Turns a model's codelengths into alarms at a chosen false-alarm rate."""

import math
from collections.abc import Iterator
from typing import Any

from river import base

import streamoom
from streamoom._core.estimator import Estimator, Features
from streamoom._core.lru import Recent
from streamoom._core.parameters import number, whole_number
from streamoom._core.symbols import Symbol, brief, check_symbol
from streamoom._storage.state import State, checked_int, require
from streamoom.anomaly.threshold import Threshold
from streamoom.predictors.base import SymbolPredictor

LEAST_RATE, GREATEST_RATE = 1e-9, 0.25

# A model is warm once it has learnt this many events for each symbol, within these limits.
_WARM_UP_PER_SYMBOL, _SHORTEST_WARM_UP, _LONGEST_WARM_UP = 10, 100, 2_000
# On a stream that never surprises, the highest scores are not worth an alarm.
_LEAST_SYMBOL_BITS, _LEAST_NUMBER_BITS = 1.0, 0.1
# An anomaly spoils the context of the next few events. They raise an alarm only if they exceed
# the threshold by `_ECHO_MARGIN` times as much as it did. A slight anomaly has a short echo.
_LONGEST_ECHO, _ECHO_PER_BIT, _ECHO_MARGIN = 16, 4, 2.0
_ECHO_BYTES = 2**18
_OWN_BYTES = 2**13  # the threshold's scores


class Echo(float):
    """The bits of an event that is surprising only as the aftermath of an alarm."""


class SurpriseDetector(Estimator, base.AnomalyDetector):
    """Scores each event in bits, and says whether that is an alarm.

    Call `score_one`, `classify` and `learn_one` for every event, anomalies included. A symbol's
    score is its codelength. A number's is its codelength above that of the forecast, so that it
    does not depend on the unit. Until the model is warm, scores fall from 1 towards 0.

    Parameters
    ----------
    model
        A symbol predictor or an `SNLSForecaster`. The detector trains it.
    on
        The field of `x` that holds the event. `x` also holds the model's key, if it has one.
    false_alarm_rate
        The share of a stationary stream's events that `classify` may flag.
    warm_up
        How many events the model must have learnt before scores count. None means ten for each
        symbol, from 100 to 2,000. Alarms begin `0.5 / false_alarm_rate` events later.

    Examples
    --------
    >>> import streamoom as so
    >>> detector = so.SurpriseDetector(so.Predictor())
    >>> for event in ["open", "read", "close"] * 100:
    ...     detector.learn_one({"event": event})
    >>> [detector.classify(detector.score_one({"event": event})) for event in ("open", "close")]
    [False, True]
    >>> detector.expected_one({})
    'open'
    """

    def __init__(
        self,
        model: Any,
        on: Symbol = "event",
        false_alarm_rate: float = 0.01,
        warm_up: int | None = None,
    ) -> None:
        self.model, self.on = model, on
        self.false_alarm_rate, self.warm_up = false_alarm_rate, warm_up
        self._symbolic = isinstance(model, SymbolPredictor)
        # The forecaster is named only when needed, because it takes long to import.
        if not (self._symbolic or isinstance(model, streamoom.SNLSForecaster)):
            raise TypeError(
                f"model must be a symbol predictor, such as Predictor(), or an SNLSForecaster, "
                f"not {brief(model)}"
            )
        check_symbol(on, "on")
        if self._symbolic:
            model._warns_of_fields = False  # x holds the event
        rate = number("false_alarm_rate", false_alarm_rate, LEAST_RATE, GREATEST_RATE)
        if warm_up is not None:
            warm_up = whole_number("warm_up", warm_up, 0, 2**62)
        self._model, self._field, self._key_field = model, on, getattr(model, "key", None)
        if self._key_field == on:
            raise ValueError(f"on={on!r} is also the model's key: name the event's field")
        self._least_bits = _LEAST_SYMBOL_BITS if self._symbolic else _LEAST_NUMBER_BITS
        self._threshold = Threshold(rate)
        # At a high rate, long echoes would leave few events that could raise an alarm.
        self._echo_length = min(_LONGEST_ECHO, int(0.5 / rate))
        self._echoes = Recent[tuple[int, float]](_ECHO_BYTES)  # key -> events left, highest bits
        self._keep(model=model, on=on, false_alarm_rate=rate, warm_up=warm_up)
        self._warm_at = _SHORTEST_WARM_UP if warm_up is None else warm_up
        self._warm = False
        self._review_warm_up()

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"model": streamoom.Predictor()}
        yield {"model": streamoom.SNLSForecaster()}

    def _unit_test_skips(self) -> set[str]:
        """Those that take the event's field away."""
        drop = ("emerging", "disappearing", "radically_disappearing")
        return {"check_learn_one_constant", *(f"check_{kind}_features" for kind in drop)}

    def _event(self, x: Features) -> Any:
        try:
            return x[self._field]
        except KeyError:
            raise ValueError(
                f"x = {brief(x)} has no field {self._field!r}: name the event's field with on=..."
            ) from None

    def _bits(self, x: Features, event: Any) -> float:
        model = self._model
        if self._symbolic:
            return float(model.codelength_one(x, event))
        excess = model.codelength_one(event) - model.codelength_one(model.forecast(1)[0])
        return float(max(excess, 0.0))

    def _key(self, x: Features) -> Any:
        return None if self._key_field is None else x[self._key_field]

    def score_one(self, x: Features) -> float:
        """The event's surprise, in bits. Nothing changes."""
        with self._lock:
            bits = self._bits(x, self._event(x))
            if not self._warm:
                # Low and falling, so that neither of river's filters takes one for an alarm.
                return float(1 / (1 + self._model.n_learnt))
            echo = self._echoes.entries.get(self._key(x))
            return Echo(bits) if echo and bits <= echo[1] else bits

    def classify(self, score: float) -> bool:
        """Whether a score is an alarm. Pass it as `score_one` gave it, so that echoes are known."""
        return bool(score > self.threshold) and not isinstance(score, Echo)

    @property
    def threshold(self) -> float:
        """The bits above which an event is an alarm: infinite until there are enough scores."""
        return max(self._threshold.value, self._least_bits)

    def expected_one(self, x: Features) -> Any:
        """The likeliest symbol, or the forecast. Ask before `learn_one`."""
        return self._model.predict_one(x) if self._symbolic else self._model.forecast(1)[0]

    def learn_one(self, x: Features) -> None:
        with self._lock:
            event, score = self._event(x), self.score_one(x)
            if self._symbolic:
                self._model.learn_one(x, event)
            else:
                self._model.learn_one(event)
            if self._warm:
                alarm = self.classify(score)
                self._follow_echo(self._key(x), score, alarm)
                self._threshold.update(float(score), alarm)
            else:
                self._review_warm_up()

    def _follow_echo(self, key: Symbol, score: float, alarm: bool) -> None:
        echoes = self._echoes
        if alarm and echoes.cost(key, (0, 0.0)) <= echoes.budget:
            excess = score - self.threshold
            length = min(math.ceil(_ECHO_PER_BIT * excess), self._echo_length)
            echoes.put(key, (length, self.threshold + _ECHO_MARGIN * excess))
        elif echo := echoes.entries.get(key):
            echoes.entries[key] = echo[0] - 1, echo[1]
            if echo[0] <= 1:
                echoes.discard(key)

    def _review_warm_up(self) -> None:
        model, automatic = self._model, self._parameters["warm_up"] is None
        if model.n_learnt >= self._warm_at and self._symbolic and automatic:
            wanted = _WARM_UP_PER_SYMBOL * len(model.predict_proba_one({self._key_field: 0}))
            self._warm_at = min(wanted, _LONGEST_WARM_UP)
        self._warm = model.n_learnt >= self._warm_at

    @property
    def nbytes(self) -> int:
        """The model's memory, and at most 264 KB more."""
        return int(self._model.nbytes) + self._echoes.nbytes + _OWN_BYTES

    def _export(self) -> State:
        with self._lock:
            return {
                "parameters": dict(self._parameters),
                "warm": self._warm,
                "warm_at": self._warm_at,
                "threshold": self._threshold.export(),
                "echo_keys": list(self._echoes.entries),
                "echoes": list(self._echoes.entries.values()),
            }

    def _restore(self, state: State) -> None:
        self._start_from(state)
        require(type(state["warm"]) is bool, "the warm-up")
        self._warm, self._warm_at = state["warm"], checked_int(state["warm_at"], "the warm-up")
        self._threshold.restore(state["threshold"])
        echoes = [
            (checked_int(left, "an echo", 1, _LONGEST_ECHO), number("an echo", bits, 0))
            for left, bits in state["echoes"]
        ]
        self._echoes.refill(state["echo_keys"], echoes, "the list of echoes")
