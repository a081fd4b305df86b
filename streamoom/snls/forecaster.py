"""A river forecaster that mixes SNLS autoregressions and exponential smoothers by their records."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np
from river.time_series.base import Forecaster

from streamoom._core.interrupts import deferred_interrupts
from streamoom._core.parameters import choice, whole_number
from streamoom._native.arrays import nbytes
from streamoom._native.jit import Floats, Records
from streamoom._native.pinning import Pinned, TupleKind
from streamoom._storage.state import State, require
from streamoom.snls import outlook, steps
from streamoom.snls.base import LeastSquaresModel
from streamoom.snls.columns import FeatureColumns
from streamoom.snls.distribution import Predictive
from streamoom.snls.factor import LARGEST
from streamoom.snls.inputs import (
    NumericFeatures,
    checked_features,
    checked_series,
    checked_value,
    without_dates,
)
from streamoom.snls.machinery import (
    export_machinery,
    new_machinery,
    restore_machinery,
    with_factors,
    with_seasons,
)
from streamoom.snls.means import means
from streamoom.snls.order import HIGHEST_ORDER, WORK_PER_CALL
from streamoom.snls.season_search import find_seasons, first_search
from streamoom.snls.steps import FORECAST, LEARN, SCORE, SKIP, Machinery
from streamoom.snls.student import COMPONENT
from streamoom.snls.window import interpolated, next_window

# A year of seconds, which takes 1.9 GB.
_LONGEST_SEASON = 32_000_000
_MOST_GIVEN_SEASONS = 8
_LONGEST_HORIZON = 1_000_000
_MOST_DISTRIBUTIONS = 100_000
_POINTS = ("median", "mean")
_NO_ROWS, _NO_COMPONENTS = np.zeros((0, 0)), np.zeros(0, COMPONENT)

FeatureRows = Sequence[NumericFeatures | None] | None


@cache
def _kind() -> TupleKind:
    return TupleKind(new_machinery(0, (), 0))


class _Kernels:
    """The compiled entry points, each made when it is first used."""

    @cached_property
    def step(self) -> Callable[..., float]:
        return _kind().compile(steps.step, 0.0, 0)

    @cached_property
    def learn_values(self) -> Callable[..., int]:
        return _kind().compile(steps.learn_values, np.zeros(0), 0, bulk=True)

    @cached_property
    def trace(self) -> Callable[..., None]:
        return _kind().compile(outlook.trace, _NO_ROWS, _NO_ROWS, _NO_COMPONENTS)


_KERNELS = _Kernels()


class SNLSForecaster(LeastSquaresModel, Forecaster):
    """Forecasts with intervals that need no order, no season, no scaling and no learning rate.

    SNLS autoregressions of every order run beside exponential smoothers with and without trends
    and seasons. Each is weighted by its record at the horizon that is asked for. A series that
    has never been negative gets no negative forecast or bound.

    Features in `x` enter every autoregression. One that `x` lacks counts as 0, but a forecast
    needs each feature that has always been given. Dates in `x` are ignored.

    Parameters
    ----------
    max_order
        The most lags. Time and memory grow with its square.
    season
        With `None` the model finds up to three seasons, of up to 2,500 steps each, and `seasons`
        says which. A length in steps is used from the start, and a multiple of it is still sought,
        such as the week beside the day. A list gives exactly those lengths, and 1 none.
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
    >>> model.seasons
    (3,)

    References
    ----------
    Teemu Roos and Jorma Rissanen, "On Sequentially Normalized Maximum Likelihood Models",
    WITMSE 2008.
    """

    _machinery: Machinery
    _pinned: Pinned[Machinery]
    _seasons: tuple[int, ...]
    _next: Floats  # the forecast of the next value, or NaN
    _signed: Records  # whether any value has been negative

    def __init__(
        self,
        max_order: int = 15,
        season: int | Sequence[int] | None = None,
        max_features: int = 64,
    ) -> None:
        self.max_order = max_order
        self.season = [] if isinstance(season, tuple) and not season else season  # () breaks clone
        self.max_features = max_features
        max_order = whole_number("max_order", max_order, 0, HIGHEST_ORDER)
        season = _checked_season(season)
        self._set_up(max_features, max_order=max_order, season=season)
        self._start(_lengths(season))

    def _start(self, seasons: tuple[int, ...]) -> None:
        window = first_search(self._parameters["season"])
        machinery = new_machinery(self._parameters["max_order"], seasons, window)
        self._swap_in(machinery, FeatureColumns((), machinery.factors), seasons)

    def _swap_in(
        self, machinery: Machinery, columns: FeatureColumns, seasons: tuple[int, ...]
    ) -> None:
        """Replace all parts in one assignment: kernels would overrun parts that did not match."""
        status, pinned = machinery.ensemble.status, Pinned(machinery, _kind())
        vars(self).update(
            _machinery=machinery,
            _pinned=pinned,
            _columns=columns,
            _seasons=seasons,
            _status=status,
            _next=status["forecast"],
            _signed=machinery.smoothers.status["signed"],
        )

    def _use(self, columns: FeatureColumns) -> None:
        self._next[0] = math.nan
        self._swap_in(with_factors(self._machinery, columns.factors), columns, self._seasons)

    def _search_if_due(self) -> bool:
        """Look for seasons if the window is full. Kernels decline to go on until that is done."""
        machinery, columns, window = self._machinery, self._columns, self._machinery.window
        if not 0 < len(window.values) == window.filled[0]:
            return False
        seasons = find_seasons(
            interpolated(window.values), self._seasons, self._parameters["season"]
        )
        if seasons != self._seasons:
            machinery = with_seasons(machinery, seasons)
            columns = FeatureColumns(columns.names, machinery.factors)
        self._swap_in(machinery._replace(window=next_window(window)), columns, seasons)
        return True

    def learn_one(self, y: float, x: NumericFeatures | None = None) -> None:
        """Learn the next value, and the features that went with it."""
        if type(y) is not float:
            y = checked_value(y)
        if x is not None:
            x = without_dates(x)
        with self._lock:
            if x is None or self._columns.load(x):
                self._run(y, x, LEARN)
            else:
                self._admit(x, y)
                self._run(y, x, LEARN)
                self._trim()

    def _run(self, y: float, x: NumericFeatures | None, job: int) -> float:
        """One compiled step. The caller holds the lock."""
        if x is not None or self._columns.names:
            self._columns.load({} if x is None else x)
        answer: float = _KERNELS.step(self._pinned.address, y, job)
        if answer != answer:
            return self._run(y, x, job) if self._search_if_due() else self._refuse(x, y)
        return answer

    def codelength_one(self, y: float, x: NumericFeatures | None = None) -> float:
        """`-log2` of the density of `y`. It depends on the unit of `y`, and can be negative."""
        if type(y) is not float or not abs(y) <= LARGEST:
            y = checked_value(y)
        with self._lock:
            if x is not None or self._columns.names:
                (x,) = self._complete_rows([x], 1, "x")
            return self._run(y, x, SCORE)

    def _complete_rows(
        self, xs: Any, count: int, what: str = "xs[{}]"
    ) -> list[NumericFeatures | None]:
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

    def skip_one(self, x: NumericFeatures | None = None) -> None:
        """Step over a missing reading. Its forecast stands in for it, and intervals widen.

        A feature that has always been given, and that `x` lacks, keeps its last value.
        """
        with self._lock:
            if x is not None:
                (x,) = _checked_rows([x], 1, "x")
            if self._columns.names:
                x = {**self._columns.regular(self.n_learnt), **(x or {})}
            self._run(0.0, x, SKIP)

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
                    bits[t] = self._run(y, x, SCORE)
                    self.learn_one(y, x)
            return bits
        done = 0
        while done < len(bits):
            with self._lock:
                self._run(0.0, None, FORECAST)  # clears the features, and searches if that is due
                size = max(WORK_PER_CALL // self._columns.factors.upper.size, 1)
                learn_values = _KERNELS.learn_values
                with deferred_interrupts():
                    done += learn_values(self._pinned.address, bits[done:][:size], LEARN)
        return bits

    def forecast(self, horizon: int, xs: FeatureRows = None, point: str = "median") -> list[float]:
        """The next `horizon` values. `xs` holds the features of each of those steps.

        The "median" has the least absolute error. With `point="mean"` forecasts add up to the
        total to expect, which matters for skewed series such as rare sales.
        """
        with self._lock:
            if point != "median":
                choice("point", point, _POINTS)
                medians = np.array(self.forecast(horizon, xs))
                return list(means(self._machinery.moments, medians).clip(self._floor).tolist())
            if xs is None and type(horizon) is int and horizon == 1 and not self._columns.names:
                known = self._next.item()
                return [known if known == known else self._run(0.0, None, FORECAST)]
            horizon = whole_number("horizon", horizon, 0, _LONGEST_HORIZON)
            return self._trace(self._complete_rows(xs, horizon), _NO_COMPONENTS)

    def forecast_dist(self, horizon: int, xs: FeatureRows = None) -> list[Predictive]:
        """The distribution of each of the next `horizon` values."""
        if not (type(horizon) is int and horizon == 1):
            horizon = whole_number("horizon", horizon, 0, _MOST_DISTRIBUTIONS)
        with self._lock:
            later = np.zeros(horizon, COMPONENT) if horizon > 1 else _NO_COMPONENTS
            path = self._trace(self._complete_rows(xs, horizon), later)
            mixture = self._machinery.ensemble.components
            n_learnt, floor = self.n_learnt, self._floor
            parts = [mixture.compress(mixture["weight"] > 0), *later[1:, None]]
        return [Predictive(*pair, n_learnt, floor=floor) for pair in zip(path, parts, strict=False)]

    def _trace(self, rows: list[NumericFeatures | None], components: Records) -> list[float]:
        first = [self._run(0.0, x, FORECAST) for x in rows[:1]]
        if len(rows) <= 1:
            return first
        features, lags = _NO_ROWS, self._status["lags"].item()
        if names := self._columns.names:
            features = np.array([[(x or {}).get(name, 0.0) for name in names] for x in rows])
        work = np.zeros((outlook.WORK_ROWS, lags + len(rows)))
        _KERNELS.trace(self._pinned.address, features, work, components)
        return list(work[0, : len(rows)].tolist())

    @property
    def _floor(self) -> float:
        return -math.inf if self._signed.item() or not self.n_learnt else 0.0

    @property
    def seasons(self) -> tuple[int, ...]:
        """The lengths of the seasons in use, whether given or found."""
        with self._lock:
            self._search_if_due()
            return tuple(length for length in self._seasons if length > 1)

    @property
    def order(self) -> int:
        """The AR order whose exact SNLS codelength has been the shortest."""
        with self._lock:
            return int(self._machinery.ensemble.deficits.argmin())

    @property
    def nbytes(self) -> int:
        """The memory held, in bytes."""
        with self._lock:
            self._search_if_due()
            return self._columns.nbytes + nbytes(self._machinery[1:])

    def _export(self) -> State:
        with self._lock:
            self._search_if_due()
            return {
                "parameters": dict(self._parameters),
                "seasons": list(self._seasons),
                "columns": self._columns.export(),
                **export_machinery(self._machinery),
            }

    def _restore(self, state: State) -> None:
        parameters, past, seasons = state["parameters"], state["past"], tuple(state["seasons"])
        given = _checked_season(parameters["season"])
        _checked_season(list(seasons))
        require(list(seasons) == sorted(set(seasons)), "the list of seasons")
        require(set(_lengths(given)) <= set(seasons), "the list of seasons")
        # These set the model's size, so the arrays must bear them out before it is made.
        require(len(past["cycle"]) == min(seasons, default=0), "the season")
        require(len(seasons) < 2 or len(state["smoothers"]["changes"]) > sum(seasons), "the season")
        require(len(past["recent"]) >= parameters["max_order"], "max_order")
        self._start_from(state)
        if seasons != self._seasons:
            self._start(seasons)
        self._swap_in(restore_machinery(self._machinery, state), self._columns, seasons)
        self._restore_columns(state["columns"])


def _checked_season(season: Any) -> int | list[int] | None:
    if season is None:
        return None
    if isinstance(season, str | bytes) or not isinstance(season, Iterable):
        return whole_number("season", season, 1, _LONGEST_SEASON)
    lengths = [whole_number("season", length, 1, _LONGEST_SEASON) for length in season]
    if len(lengths) > _MOST_GIVEN_SEASONS:
        raise ValueError(f"season must have at most {_MOST_GIVEN_SEASONS} lengths, not {season}")
    return lengths


def _lengths(season: int | list[int] | None) -> tuple[int, ...]:
    given = {season} if isinstance(season, int) else set(season or ())
    return tuple(sorted(given - {1}))


def _checked_rows(xs: Any, count: int, what: str = "xs[{}]") -> list[NumericFeatures | None]:
    if xs is None:
        return [None] * count
    if hasattr(xs, "items") or not isinstance(xs, Iterable):
        raise TypeError("xs must be a sequence with one dict of features for each step")
    rows: list[NumericFeatures | None] = [
        None if x is None else checked_features(without_dates(x), what.format(t))
        for t, x in enumerate(xs)
    ]
    if len(rows) != count:
        raise ValueError(f"xs must have {count:,} entries, one for each step, not {len(rows):,}")
    return rows
