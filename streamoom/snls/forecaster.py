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
from streamoom._storage.state import State, checked_int, require
from streamoom.snls.base import LeastSquaresModel
from streamoom.snls.design import restore_fields
from streamoom.snls.distribution import Predictive
from streamoom.snls.factor import LARGEST, Factors, in_range
from streamoom.snls.history import History, new_history, push
from streamoom.snls.horizon import widenings
from streamoom.snls.inputs import Features, checked_features, checked_series, checked_value
from streamoom.snls.learning import learn
from streamoom.snls.mixing import has_features, predict
from streamoom.snls.order import HIGHEST_ORDER, WORK_PER_CALL
from streamoom.snls.panel import LONGEST_GAP, Panel, export_panel, new_panel, restore_panel
from streamoom.snls.student import mixture_bits

# A year of seconds, which takes 768 MB.
_LONGEST_SEASON = 32_000_000
_LONGEST_HORIZON = 1_000_000
# Each distribution takes about 3 kB.
_MOST_DISTRIBUTIONS = 100_000
# Raised when the experts change. Saved ones of another layout are dropped, and learnt anew.
_LAYOUT = 1
_FORECAST, _SKIP, _SCORE, _LEARN = range(4)

FeatureRows = Sequence[Features | None] | None


@kernel
def _step(factors: Factors, history: History, panel: Panel, y: float, job: int) -> float:
    """The forecast or the bits of `y`, or NaN with nothing changed if the row is bad."""
    factors.row[0], factors.row[-1] = 1.0, y
    if not in_range(factors.row):
        return math.nan
    forecast = predict(factors, history, panel)
    if job == _SKIP:
        push(history, forecast, forecast)
        panel.status[0].forecast = math.nan
    if job < _SCORE:
        return forecast
    bits = mixture_bits(panel.components, y)
    if job == _LEARN:
        learn(factors, history, panel, bits)
        if not has_features(factors, history, panel):
            predict(factors, history, panel)  # the next step needs it, and `forecast` saves a call
    return bits


@bulk_kernel
def _run_values(factors: Factors, history: History, panel: Panel, values: Floats, job: int) -> None:
    """Replace each value by what its step returns."""
    for t in range(len(values)):
        values[t] = _step(factors, history, panel, values[t], job)


_STEP = Entry(_step)


class SNLSForecaster(LeastSquaresModel, Forecaster):
    """Forecasts with intervals that need no order, no scaling and no learning rate.

    Autoregressions of every order, each with a long and a short memory, and running medians all
    predict the next value. They are mixed by how well their SNLS densities have done of late.
    Features in `x` enter every autoregression; one that `x` lacks counts as 0.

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
        self._panel = new_panel(max_order, season is not None)
        self._status, self._next = self._panel.status, self._panel.status["forecast"]
        lags = self._status["lags"].item()
        self._history = new_history(max(lags, len(self._panel.ranked)), season or 0)
        width = 2 + len(self._history.seasonal) + lags
        self._set_up(len(self._panel.fits), width, max_features, max_order=max_order, season=season)

    def learn_one(self, y: float, x: Features | None = None) -> None:
        if type(y) is not float:
            y = checked_value(y)
        with self._lock:
            if x is None or self._design.load(x):
                self._run(y, x, _LEARN)
            else:
                self._admit(x, y)
                self._run(y, x, _LEARN)
                self._trim()

    def _run(self, y: float, x: Features | None, job: int, history: History | None = None) -> float:
        """One compiled step. The caller holds the lock."""
        design = self._design
        if x is not None or design.names:
            design.load({} if x is None else x)
        answer: float = _STEP.call(design.factors, history or self._history, self._panel, y, job)
        if answer != answer:
            self._refuse(x, y)
        return answer

    def codelength_one(self, y: float, x: Features | None = None) -> float:
        """`-log2` of the density of `y`. It depends on the unit of `y`, and can be negative."""
        with self._lock:
            return self._run(y if type(y) is float else checked_value(y), x, _SCORE)

    def skip_one(self, x: Features | None = None) -> None:
        """Step over a missing reading. Its forecast stands in for it, and intervals widen."""
        with self._lock:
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
                    bits[t] = self.codelength_one(y, x)
                    self.learn_one(y, x)
            return bits
        size = max(WORK_PER_CALL // self._design.factors.upper.size, 1)
        for start in range(0, len(bits), size):
            with self._lock:
                self._run(0.0, None, _FORECAST)  # clears the features, and compiles if need be
                with deferred_interrupts():
                    chunk = bits[start : start + size]
                    _run_values(self._design.factors, self._history, self._panel, chunk, _LEARN)
        return bits

    def forecast(self, horizon: int, xs: FeatureRows = None) -> list[float]:
        """The next `horizon` values. `xs` holds the features of each of those steps."""
        with self._lock:
            if xs is None and type(horizon) is int and horizon == 1:
                known = self._next.item()
                if known == known and not self._design.names:
                    return [known]
                return [self._run(0.0, None, _FORECAST)]
            horizon = whole_number("horizon", horizon, 0, _LONGEST_HORIZON)
            rows = _checked_rows(xs, horizon)
            if horizon == 1:
                return [self._run(0.0, rows[0], _FORECAST)]
            # Step a copy of the history over the future, as if those readings were missing.
            future = History._make(part.copy() for part in self._history)
            return [self._run(0.0, x, _SKIP, future) for x in rows]

    def forecast_dist(self, horizon: int, xs: FeatureRows = None) -> list[Predictive]:
        """The distribution of each of the next `horizon` values."""
        with self._lock:
            rows = _checked_rows(xs, whole_number("horizon", horizon, 0, _MOST_DISTRIBUTIONS))
            path, n_learnt = self.forecast(horizon, rows), self.n_learnt
            if horizon > 1:
                self._run(0.0, rows[0], _FORECAST)
            first = self._panel.components[self._panel.components["weight"] > 0]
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
        return widenings(self._design.factors, self._history, self._panel, steps)

    @property
    def order(self) -> int:
        """The AR order whose exact SNLS codelength has been the shortest."""
        with self._lock:
            return int(self._panel.deficits.argmin())

    @property
    def nbytes(self) -> int:
        """The memory held, in bytes."""
        return self._design.nbytes + nbytes((self._history, self._panel))

    def _export(self) -> State:
        with self._lock:
            return {
                "parameters": dict(self._parameters),
                "n_learnt": self.n_learnt,
                "history": {name: part.copy() for name, part in self._history._asdict().items()},
                "rebuildable": {
                    "layout": _LAYOUT,
                    "fits": self._design.export(),
                    "panel": export_panel(self._panel),
                },
            }

    def _restore(self, state: State) -> None:
        parameters, history, experts = state["parameters"], state["history"], state["rebuildable"]
        # These two set the model's size, so the arrays must bear them out before it is made.
        require(len(history["cycle"]) == (parameters["season"] or 0), "the season")
        require(len(history["recent"]) >= parameters["max_order"], "max_order")
        SNLSForecaster.__init__(self, **parameters)
        self._status["n_learnt"] = checked_int(state["n_learnt"], "n_learnt")
        limits = dict.fromkeys(History._fields, (-LARGEST, LARGEST)) | {"steps": (0, 2**62)}
        restore_fields(self._history._asdict(), history, limits)
        if checked_int(experts["layout"], "the layout") == _LAYOUT:
            self._restore_design(experts["fits"])
            restore_panel(self._panel, experts["panel"])


def _checked_rows(xs: Any, count: int) -> list[Features | None]:
    if xs is None:
        return [None] * count
    if hasattr(xs, "items") or not isinstance(xs, Iterable):
        raise TypeError("xs must be a sequence with one dict of features for each step")
    rows: list[Features | None] = [
        None if x is None else checked_features(x, f"xs[{t}]") for t, x in enumerate(xs)
    ]
    if len(rows) != count:
        raise ValueError(f"xs must have {count:,} entries, one for each step, not {len(rows):,}")
    return rows
