"""What a detector does with one event: for a symbol predictor, and for one forecaster or many."""

import copy
import math
from typing import Any, NamedTuple

from streamoom._core.estimator import Features
from streamoom._core.interrupts import deferred_interrupts
from streamoom._core.lru import Recent
from streamoom._core.symbols import Symbol, check_key, is_missing, key_of
from streamoom._storage.state import State, checked_int, require
from streamoom.anomaly.number_rule import NumberRule
from streamoom.anomaly.probes import checked_time, is_new, n_symbols
from streamoom.anomaly.rate import RateRule
from streamoom.anomaly.scores import LEARN, NEW, SCORE, USUAL, WARM_UP, Surprise, scored
from streamoom.anomaly.symbol_rule import SymbolRule
from streamoom.anomaly.wait_rule import WaitRule
from streamoom.predictors.base import SymbolPredictor
from streamoom.predictors.models import Predictor

# A model is warm once it has learnt this many events for each symbol, within these limits.
_WARM_UP_PER_SYMBOL, _LONGEST_WARM_UP = 10, 2_000
_SHORTEST_WARM_UP, _WARM_UP_FOR_A_RATE, _WARM_UP_FOR_NUMBERS = 60, 100, 30
# On a stream that never surprises, the highest scores are not worth an alarm.
_LEAST_SYMBOL_BITS, _LEAST_NUMBER_BITS = 1.0, 0.1
_RECOUNT_EVERY = 256  # readings, since a forecaster's memory may grow


def _cold_score(n_learnt: int) -> Surprise:
    """The warm-up's score: low and falling, so that river's filters take none for an alarm.

    It stays above the jitter of an all but certain stream, or a quantile would sink into that.
    """
    return Surprise(0.25 + 0.75 / (1 + n_learnt))


class SymbolMonitor:
    """Scores the events of a symbol predictor, passes them to the rules, and trains it."""

    def __init__(
        self, model: SymbolPredictor, rate: float | None, warm_up: int | None, max_bytes: int
    ) -> None:
        self._model, self._key_field = model, model.key
        self._reads_fields, self._waits = model._schema is not None, None
        if isinstance(model, Predictor) and model.time is not None:
            self._waits = WaitRule(model, max_bytes)
        model._warns_of_fields = False  # x holds the event
        self._rule = SymbolRule() if rate is None else RateRule(rate, _LEAST_SYMBOL_BITS)
        self._is_automatic, self._is_warm = warm_up is None, False
        shortest = _SHORTEST_WARM_UP if rate is None else _WARM_UP_FOR_A_RATE
        self._warm_at = shortest if warm_up is None else warm_up

    def is_warm(self, x: Features) -> bool:
        if self._is_warm or (n_learnt := self._model.n_learnt) < self._warm_at:
            return self._is_warm
        wanted = _WARM_UP_PER_SYMBOL * n_symbols(self._model) if self._is_automatic else 0
        return n_learnt >= min(wanted, _LONGEST_WARM_UP)

    def step(
        self, x: Features, symbol: Any, learn: bool, judged: tuple[int, float] | None = None
    ) -> Surprise:
        """The event's score, given before it is learnt."""
        model, rule = self._model, self._rule
        bits, n_learnt = model.codelength_one(x, symbol), model.n_learnt
        key = None if self._key_field is None else x[self._key_field]
        is_warm, new = self._is_warm or self.is_warm(x), is_new(model, symbol)
        job, timing = (LEARN if is_warm else WARM_UP) if learn else SCORE, USUAL
        if self._reads_fields:
            time = checked_time(model, x, learn)  # before any rule has learnt from a bad event
            if self._waits:
                with model._lock:
                    timing, wait_bits = self._waits.judge(key, time, job, judged)
        if isinstance(rule, RateRule):
            verdict = rule.judge(key, bits, new, learn) if is_warm else USUAL
        else:
            verdict = rule.judge(key, symbol, bits, new, n_learnt, n_symbols(model), job, timing)
            if timing >= NEW and verdict == timing:
                bits += wait_bits
        if not is_warm:
            score = _cold_score(n_learnt)
        else:
            score = (
                scored(bits, verdict, lambda: model.predict_one(x)) if verdict else Surprise(bits)
            )
        if learn:
            model.learn_one(x, symbol)
            self._is_warm = is_warm
        return score

    def expected(self, x: Features) -> Any:
        return self._model.predict_one(x)

    def overdue(self, now: Any) -> list[Symbol] | None:
        """The keys that are silent for too long, or None if the model has no time."""
        if not self._waits:
            return None
        with self._model._lock:
            keys = self._waits.overdue(now)
        return keys if self.is_warm({}) else []

    @property
    def threshold(self) -> float:
        if isinstance(self._rule, RateRule):
            return self._rule.threshold
        return self._rule.threshold(self._model.n_learnt, n_symbols(self._model))

    @property
    def n_learnt(self) -> int:
        return self._model.n_learnt

    @property
    def n_dropped_keys(self) -> int:
        return self._model.n_dropped_keys

    @property
    def nbytes(self) -> int:
        return self._model.nbytes + self._rule.nbytes + (self._waits.nbytes if self._waits else 0)

    def export(self) -> State:
        timed = {"waits": self._waits.export()} if self._waits else {}
        return {"rule": self._rule.export(), "is_warm": self._is_warm, **timed}

    def restore(self, state: State) -> None:
        require(type(state["is_warm"]) is bool, "the warm-up")
        self._is_warm = state["is_warm"]
        self._rule.restore(state["rule"])
        if self._waits:
            self._waits.restore(state["waits"])


class _Series(NamedTuple):
    model: Any
    rule: NumberRule | None  # with an explicit rate, all series share one rule instead


class NumberMonitor:
    """Scores readings, with a forecaster for each key. With no key it trains the user's own."""

    def __init__(
        self, model: Any, rate: float | None, warm_up: int | None, key: Symbol, max_bytes: int
    ) -> None:
        self._key_field, self._n_readings = key, 0
        self._shared_rule = None if rate is None else RateRule(rate, _LEAST_NUMBER_BITS)
        shortest = _WARM_UP_FOR_NUMBERS if rate is None else _WARM_UP_FOR_A_RATE
        self._warm_at = shortest if warm_up is None else warm_up
        self._first = self._series_of(model)  # with a key, each series begins as a copy of it
        self._keyed = Recent[_Series](max_bytes, _nbytes)
        if key is not None:
            self._keyed.require_room(_nbytes(self._first), "a forecaster")

    def _series_of(self, model: Any) -> _Series:
        return _Series(model, NumberRule() if self._shared_rule is None else None)

    def _find(self, x: Features) -> tuple[Symbol, _Series]:
        if self._key_field is None:
            return None, self._first
        check_key(key := key_of(x, self._key_field))
        return key, self._keyed.entries.get(key, self._first)

    def is_warm(self, x: Features) -> bool:
        return bool(self._find(x)[1].model.n_learnt >= self._warm_at)

    def step(self, x: Features, value: Any, learn: bool) -> Surprise:
        """The reading's score, given before it is learnt. A missing one scores 0."""
        key, series = self._find(x)
        model, n_learnt = series.model, series.model.n_learnt
        if is_missing(value):
            if learn and (key is None or series is not self._first):
                model.skip_one()
            return Surprise(0.0)
        forecast = model.forecast(1)[0]
        bits = max(model.codelength_one(value) - model.codelength_one(forecast), 0.0)
        if learn and key is not None:
            series = self._use(key, series)
        is_warm = n_learnt >= self._warm_at
        if series.rule:
            job = (LEARN if is_warm else WARM_UP) if learn else SCORE
            verdict = series.rule.judge(float(value), forecast, bits, n_learnt, job)
        else:
            assert self._shared_rule
            verdict = self._shared_rule.judge(key, bits, False, learn) if is_warm else USUAL
        if learn:
            series.model.learn_one(value)
            self._n_readings += 1
        return scored(bits, verdict, lambda: forecast) if is_warm else _cold_score(n_learnt)

    def _use(self, key: Symbol, series: _Series) -> _Series:
        """The key's own series, now the most recently used."""
        if series is self._first:
            series = self._series_of(copy.deepcopy(series.model))
        elif series.model.n_learnt % _RECOUNT_EVERY:
            self._keyed.entries.move_to_end(key)
            return series
        with deferred_interrupts():
            self._keyed.put(key, series)
        return series

    def expected(self, x: Features) -> Any:
        return self._find(x)[1].model.forecast(1)[0]

    @property
    def threshold(self) -> float:
        if self._shared_rule:
            return self._shared_rule.threshold
        model, rule = next(reversed(self._keyed.entries.values()), self._first)
        return rule.threshold(model.n_learnt) if rule else math.inf

    @property
    def n_learnt(self) -> int:
        return int(self._first.model.n_learnt) if self._key_field is None else self._n_readings

    @property
    def n_dropped_keys(self) -> int:
        return self._keyed.n_dropped

    @property
    def nbytes(self) -> int:
        shared = self._shared_rule.nbytes if self._shared_rule else 0
        return _nbytes(self._first) + self._keyed.nbytes + shared

    def export(self) -> State:
        rule, keyed = self._shared_rule or self._first.rule, self._keyed.entries
        assert rule
        return {
            "rule": rule.export(),
            "keys": list(keyed),
            "series": [[model, rule and rule.export()] for model, rule in keyed.values()],
            "n_readings": self._n_readings,
            "n_dropped_keys": self._keyed.n_dropped,
        }

    def restore(self, state: State) -> None:
        rule = self._shared_rule or self._first.rule
        assert rule
        rule.restore(state["rule"])
        self._n_readings = checked_int(state["n_readings"], "n_readings")
        self._keyed.n_dropped = checked_int(state["n_dropped_keys"], "n_dropped_keys")
        # Not `refill`: forecasters that have grown may no longer all fit.
        for key, (model, saved) in zip(state["keys"], state["series"], strict=True):
            require(type(model) is type(self._first.model), "a key's forecaster")
            self._keyed.put(key, series := self._series_of(model))
            if series.rule:
                series.rule.restore(saved)


def _nbytes(series: _Series) -> int:
    return int(series.model.nbytes) + (series.rule.nbytes if series.rule else 0)
