"""A river forecaster that runs every AR order at once and mixes them by their codelengths."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from river.time_series.base import Forecaster

from streamoom._core.interrupts import deferred_interrupts
from streamoom._core.parameters import whole_number
from streamoom._native.arrays import nbytes
from streamoom._native.jit import Entry, Floats, bulk_kernel, kernel
from streamoom._storage.fields import exported, fill, restored
from streamoom._storage.state import State, checked_array, require
from streamoom.snls.base import LeastSquaresModel
from streamoom.snls.distribution import Predictive
from streamoom.snls.ensemble import LONGEST_GAP, Ensemble, new_ensemble
from streamoom.snls.factor import LARGEST, Factors, in_range
from streamoom.snls.horizon import widenings
from streamoom.snls.inputs import (
    Features,
    checked_features,
    checked_series,
    checked_value,
    without_dates,
)
from streamoom.snls.learning import learn
from streamoom.snls.mixing import n_features, predict
from streamoom.snls.order import HIGHEST_ORDER, WORK_PER_CALL
from streamoom.snls.past import Past, new_past, push
from streamoom.snls.student import mixture_bits

# A year of seconds, which takes 768 MB.
_LONGEST_SEASON = 32_000_000
_LONGEST_HORIZON = 1_000_000
# Each distribution takes about 3 kB.
_MOST_DISTRIBUTIONS = 100_000
_SAVED_PARTS = ("fits", "experts", "status")
_FORECAST, _SKIP, _SCORE, _LEARN = range(4)

FeatureRows = Sequence[Features | None] | None


@kernel
def _step(factors: Factors, past: Past, ensemble: Ensemble, y: float, job: int) -> float:
    """The forecast or the bits of `y`, or NaN with nothing changed if the row is bad."""
    factors.row[0], factors.row[-1] = 1.0, y
    if not in_range(factors.row):
        return math.nan
    forecast = predict(factors, past, ensemble)
    if job == _SKIP:
        push(past, forecast, forecast)
        ensemble.status[0].forecast = math.nan
    if job < _SCORE:
        return forecast
    bits = mixture_bits(ensemble.components, y)
    if job == _LEARN:
        learn(factors, past, ensemble, bits)
        if not n_features(factors, past, ensemble):
            predict(factors, past, ensemble)  # the next step needs it, and `forecast` saves a call
    return bits


@bulk_kernel
def _run_values(factors: Factors, past: Past, ensemble: Ensemble, values: Floats, job: int) -> None:
    """Replace each value by what its step returns."""
    for t in range(len(values)):
        values[t] = _step(factors, past, ensemble, values[t], job)


_STEP = Entry(_step)


class SNLSForecaster(LeastSquaresModel, Forecaster):
    """Forecasts with intervals that need no order, no scaling and no learning rate.

    Autoregressions of every order, each with a long and a short memory, and running medians all
    predict the next value. They are mixed by how well their SNLS densities have done of late.
    Features in `x` enter every autoregression; one that `x` lacks counts as 0, but a forecast
    needs each feature that has always been given. Dates in `x` are ignored.

    Parameters
    ----------
    max_order
        The most lags. Time and memory grow with its square.
    season
        The length of a cycle, in steps. It costs 24 bytes a step, and needs no more lags.
    max_features
        The most feature names held. Beyond it, the one that has been zero or absent for longest
        is dropped.

    Examples
    --------
    >>> import streamoom as so
    >>> model = so.SNLSForecaster()
    >>> for t in range(100):
    ...     model.learn_one(1e9 + 2 * t + [0, 5, 1][t % 3])
    >>> [round(value - 1e9) for value in model.forecast(4)]
    [205, 203, 204, 211]
    """

    def __init__(
        self, max_order: int = 15, season: int | None = None, max_features: int = 64
    ) -> None:
        self.max_order = max_order
        self.season = season
        self.max_features = max_features
        max_order = whole_number("max_order", max_order, 0, HIGHEST_ORDER)
        if season is not None:
            season = whole_number("season", season, 1, _LONGEST_SEASON)
        self._ensemble = new_ensemble(max_order, season is not None)
        self._status, self._next = self._ensemble.status, self._ensemble.status["forecast"]
        lags = self._status["lags"].item()
        self._past = new_past(max(lags, len(self._ensemble.ranked)), season or 0)
        width = 2 + len(self._past.seasonal) + lags
        self._set_up(
            len(self._ensemble.fits), width, max_features, max_order=max_order, season=season
        )

    def learn_one(self, y: float, x: Features | None = None) -> None:
        if type(y) is not float:
            y = checked_value(y)
        if x is not None:
            x = without_dates(x)
        with self._lock:
            if x is None or self._columns.load(x):
                self._run(y, x, _LEARN)
            else:
                self._admit(x, y)
                self._run(y, x, _LEARN)
                self._trim()

    def _run(self, y: float, x: Features | None, job: int, past: Past | None = None) -> float:
        """One compiled step. The caller holds the lock."""
        columns = self._columns
        if x is not None or columns.names:
            columns.load({} if x is None else x)
        answer: float = _STEP.call(columns.factors, past or self._past, self._ensemble, y, job)
        if answer != answer:
            self._refuse(x, y)
        return answer

    def codelength_one(self, y: float, x: Features | None = None) -> float:
        """`-log2` of the density of `y`. It depends on the unit of `y`, and can be negative."""
        if type(y) is not float or not abs(y) <= LARGEST:
            y = checked_value(y)
        with self._lock:
            if x is not None or self._columns.names:
                (x,) = self._complete_rows([x], 1, "x")
            return self._run(y, x, _SCORE)

    def _complete_rows(self, xs: Any, count: int, what: str = "xs[{}]") -> list[Features | None]:
        """The checked features of each step. None may lack one that forecasts rest on."""
        rows, names, regular = _checked_rows(xs, count, what), self._columns.names, None
        for t, x in enumerate(rows if names else ()):
            if x is None or not all(map(x.__contains__, names)):
                regular = self._columns.regular(self.n_learnt) if regular is None else regular
                if lacking := [repr(name) for name in regular if name not in (x or ())]:
                    raise ValueError(
                        f"{'xs' if xs is None else what.format(t)} must give "
                        f"{', '.join(lacking)}, which the model has been given all along: "
                        "pass the value expected at each step, even if that is 0"
                    )
        return rows

    def skip_one(self, x: Features | None = None) -> None:
        """Step over a missing reading. Its forecast stands in for it, and intervals widen.

        A feature that has always been given, and that `x` lacks, keeps its last value.
        """
        with self._lock:
            (x,) = _checked_rows([x], 1, "x")
            if self._columns.names:
                x = {**self._columns.regular(self.n_learnt), **(x or {})}
            self._run(0.0, x, _FORECAST)
            gap = min(int(self._status["gap"][0]) + 1, LONGEST_GAP)
            widening = self._widenings(gap + 1)[-1]
            self._run(0.0, x, _SKIP)
            self._status["gap"], self._status["gap_widening"] = gap, widening

    def learn_sequence(self, values: Iterable[float], xs: FeatureRows = None) -> Floats:
        """Learn the values in turn, and return the bits that `codelength_one` gave each.

        Bad input is refused before any of it is learnt. After Ctrl-C, `n_learnt` says how far
        the model got. Without `xs` the loop is compiled, and other threads run meanwhile.
        """
        bits = checked_series(values, "values")
        if xs is not None:
            rows = _checked_rows(xs, len(bits))
            for x in rows:
                self._require_room(x or {})
            for t, (y, x) in enumerate(zip(bits.tolist(), rows, strict=True)):
                with self._lock:
                    bits[t] = self._run(y, x, _SCORE)
                    self.learn_one(y, x)
            return bits
        size = max(WORK_PER_CALL // self._columns.factors.upper.size, 1)
        for start in range(0, len(bits), size):
            with self._lock:
                self._run(0.0, None, _FORECAST)  # clears the features, and compiles if need be
                with deferred_interrupts():
                    chunk = bits[start : start + size]
                    _run_values(self._columns.factors, self._past, self._ensemble, chunk, _LEARN)
        return bits

    def forecast(self, horizon: int, xs: FeatureRows = None) -> list[float]:
        """The next `horizon` values. `xs` holds the features of each of those steps."""
        with self._lock:
            if xs is None and type(horizon) is int and horizon == 1 and not self._columns.names:
                known = self._next.item()
                if known == known:
                    return [known]
                return [self._run(0.0, None, _FORECAST)]
            horizon = whole_number("horizon", horizon, 0, _LONGEST_HORIZON)
            rows = self._complete_rows(xs, horizon)
            if horizon == 1:
                return [self._run(0.0, rows[0], _FORECAST)]
            # Step a copy of the past over the future, as if those readings were missing.
            future = Past._make(part.copy() for part in self._past)
            return [self._run(0.0, x, _SKIP, future) for x in rows]

    def forecast_dist(self, horizon: int, xs: FeatureRows = None) -> list[Predictive]:
        """The distribution of each of the next `horizon` values."""
        with self._lock:
            rows = self._complete_rows(xs, whole_number("horizon", horizon, 0, _MOST_DISTRIBUTIONS))
            path, n_learnt = self.forecast(horizon, rows), self.n_learnt
            if horizon > 1:
                self._run(0.0, rows[0], _FORECAST)
            first = self._ensemble.components[self._ensemble.components["weight"] > 0]
            if horizon <= 1:
                return [Predictive(value, first, n_learnt) for value in path]
            gap = int(self._status["gap"][0])
            sizes = self._widenings(gap + horizon)[gap:]
        later = np.tile(first, (len(path) - 1, 1))
        stretch = (sizes[1:] / sizes[0])[:, None]
        with np.errstate(over="ignore"):
            locations = np.array(path[1:])[:, None] + stretch * (first["location"] - path[0])
            later["location"] = locations.clip(-LARGEST, LARGEST)
            later["scale"] = (stretch * first["scale"]).clip(max=LARGEST)
        return [Predictive(*pair, n_learnt) for pair in zip(path, (first, *later), strict=True)]

    def _widenings(self, steps: int) -> Floats:
        return widenings(self._columns.factors, self._past, self._ensemble, steps)

    @property
    def order(self) -> int:
        """The AR order whose exact SNLS codelength has been the shortest."""
        with self._lock:
            return int(self._ensemble.deficits.argmin())

    @property
    def nbytes(self) -> int:
        """The memory held, in bytes."""
        return self._columns.nbytes + nbytes((self._past, self._ensemble))

    def _export(self) -> State:
        with self._lock:
            return {
                "parameters": dict(self._parameters),
                "past": exported(self._past),
                "columns": self._columns.export(),
                "deficits": self._ensemble.deficits.copy(),
                **{part: exported(getattr(self._ensemble, part)) for part in _SAVED_PARTS},
            }

    def _restore(self, state: State) -> None:
        parameters, past = state["parameters"], state["past"]
        # These two set the model's size, so the arrays must bear them out before it is made.
        require(len(past["cycle"]) == (parameters["season"] or 0), "the season")
        require(len(past["recent"]) >= parameters["max_order"], "max_order")
        SNLSForecaster.__init__(self, **parameters)
        length, season, _, _, columns, _ = map(len, self._past)
        self._past = restored(Past, past, length=length, season=season, columns=columns)
        self._restore_columns(state["columns"])
        deficits = self._ensemble.deficits
        deficits[:] = checked_array(state["deficits"], "deficits", float, deficits.shape, 0)
        for part in _SAVED_PARTS:
            fill(getattr(self._ensemble, part), state[part])


def _checked_rows(xs: Any, count: int, what: str = "xs[{}]") -> list[Features | None]:
    if xs is None:
        return [None] * count
    if hasattr(xs, "items") or not isinstance(xs, Iterable):
        raise TypeError("xs must be a sequence with one dict of features for each step")
    rows: list[Features | None] = [
        None if x is None else checked_features(without_dates(x), what.format(t))
        for t, x in enumerate(xs)
    ]
    if len(rows) != count:
        raise ValueError(f"xs must have {count:,} entries, one for each step, not {len(rows):,}")
    return rows
