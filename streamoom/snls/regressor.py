"""Exact sequentially normalized least squares as a river regressor."""

import math
import sys
from typing import TYPE_CHECKING, Any

import numpy as np
from river import base

from streamoom._core.parameters import flag, number
from streamoom._native.jit import Entry, Record, Records, inline, kernel, record
from streamoom._storage.fields import UNLIMITED, exported, fill, saved
from streamoom._storage.state import State
from streamoom.snls.base import LeastSquaresModel
from streamoom.snls.columns import FeatureColumns
from streamoom.snls.factor import (
    FIRST_FEATURE,
    LARGEST,
    RESOLUTION,
    Factors,
    add_coefficients,
    in_range,
    new_factors,
    note_features,
    sweep_single,
)
from streamoom.snls.inputs import NumericFeatures, checked_value
from streamoom.snls.student import (
    COMPONENT,
    RESIDUALS,
    add_residual,
    mixture_bits,
    set_component,
)

if TYPE_CHECKING:
    from streamoom.snls.distribution import Predictive

# With less, the density has so few degrees of freedom that its quantiles overflow.
_LEAST_FORGETTING = 0.1

_STATUS = record(
    intercept="f8",  # 1 or 0
    sigma="f8",  # the root of a fixed variance, or 0
    forgetting="f8",
    **RESIDUALS,
    level=saved("f8", 0, LARGEST),  # the size of the last y that was not zero
    criterion=saved("f8", *UNLIMITED),
    n_learnt=saved("i8"),
    proper=saved("i8", 0, 1),  # 1 from the first proper density on
)
_PREDICT, _SCORE, _LEARN = range(3)


@inline
def _shape_density(status: Record, fit: Record, density: Record) -> bool:
    """Set the density of the next y, and say whether it is SNLS's own."""
    level, widening = max(status.level, abs(fit.location)) or 1.0, 1 + fit.leverage
    proper = status.proper or (not fit.novel and (status.sigma > 0 or status.count > 0))
    if not proper:
        scale, df = level, 1.0
    elif status.sigma > 0:
        scale, df = widening * status.sigma, math.inf
    else:
        scale = widening * max(status.rms, RESOLUTION * level)
        df = status.forgetting * max(status.count, 1.0)
    density.weight = 1.0
    set_component(density, fit.location, scale, df)
    return bool(proper)


@kernel
def _count_residual(factors: Factors, statuses: Records, forgetting: float) -> None:
    fit = factors.nested[0, -1]
    if not fit.novel:
        add_residual(statuses[0], (factors.row[-1] - fit.location) / (1 + fit.leverage), forgetting)


@kernel
def _step(factors: Factors, statuses: Records, density: Records, y: float, job: int) -> float:
    """The prediction or the bits of `y`, or NaN with nothing changed if the row is bad."""
    status = statuses[0]
    factors.row[0], factors.row[-1] = status.intercept, y
    if not in_range(factors.row):
        return math.nan
    sweep_single(factors, math.sqrt(status.forgetting), 1.0 if job == _LEARN else 0.0)
    proper = _shape_density(status, factors.nested[0, -1], density[0])
    if job == _PREDICT:
        return float(density[0].location)
    bits = mixture_bits(density, y)
    if job == _LEARN:
        if proper:
            status.proper, status.criterion = 1, status.criterion + bits
        _count_residual(factors, statuses, status.forgetting)
        status.level = abs(y) or status.level
        status.n_learnt += 1
        note_features(factors, len(factors.row) - 2, status.n_learnt)
    return bits


_STEP = Entry(_step)


class SNLSRegressor(LeastSquaresModel, base.Regressor):
    """Linear regression that needs no scaling and no learning rate, with an exact density.

    The prediction is that of least squares on all the rows so far. Its density is the
    sequentially normalized one of the reference. A feature that `x` lacks counts as 0.

    Parameters
    ----------
    intercept
        Whether to fit a constant term.
    variance
        The variance of the noise, if it is known: the density is then normal. With `None` it is
        estimated, and the density is a Student t.
    forgetting
        What each row multiplies the weight of the earlier rows by, from 0.1 to 1. The model
        remembers about `1 / (1 - forgetting)` rows.
    max_features
        The most feature names held. Beyond it, the one that has been zero or absent for longest
        is dropped. Time and memory grow with the square of the number held.

    Examples
    --------
    >>> import streamoom as so
    >>> model = so.SNLSRegressor()
    >>> for hour, price in enumerate([1, 3, 4, 8, 9, 10]):
    ...     model.learn_one({"hour": hour}, price)
    >>> round(model.predict_one({"hour": 6}), 2)
    12.53
    >>> [round(end, 1) for end in model.predict_dist_one({"hour": 6}).interval(0.9)]
    [10.6, 14.5]

    References
    ----------
    Teemu Roos and Jorma Rissanen, "On Sequentially Normalized Maximum Likelihood Models",
    WITMSE 2008.
    """

    def __init__(
        self,
        intercept: bool = True,
        variance: float | None = None,
        forgetting: float = 1.0,
        max_features: int = 256,
    ) -> None:
        self.intercept = intercept
        self.variance = variance
        self.forgetting = forgetting
        self.max_features = max_features
        intercept = flag("intercept", intercept)
        forgetting = number("forgetting", forgetting, _LEAST_FORGETTING, 1)
        if variance is not None:
            variance = number("variance", variance, sys.float_info.min)
        self._set_up(max_features, intercept=intercept, variance=variance, forgetting=forgetting)
        self._use(FeatureColumns((), new_factors(1, 2)))
        self._status, self._density = np.zeros(1, _STATUS), np.zeros(1, COMPONENT)
        self._status["intercept"], self._status["forgetting"] = intercept, forgetting
        self._status["sigma"] = math.sqrt(variance or 0)

    def learn_one(self, x: NumericFeatures, y: Any) -> None:
        """Add one row to the fit."""
        if type(y) is not float:
            y = checked_value(y)
        with self._lock:
            if not (known := self._columns.load(x)):
                self._admit(x, y)
            bits = _STEP.call(self._columns.factors, self._status, self._density, y, _LEARN)
            if bits != bits:
                self._refuse(x, y)
            if not known:
                self._trim()

    def predict_one(self, x: NumericFeatures) -> float:
        """The least-squares prediction; 0 before anything is learnt."""
        return self._evaluate(x, 0.0, _PREDICT)

    def predict_dist_one(self, x: NumericFeatures) -> "Predictive":
        """The distribution of `y`: its density, cdf, quantiles and intervals."""
        from streamoom.snls.distribution import Predictive  # river.proba is slow to import

        with self._lock:
            return Predictive(self.predict_one(x), self._density.copy(), self.n_learnt)

    def codelength_one(self, x: NumericFeatures, y: float) -> float:
        """`-log2` of the density of `y`. It depends on the unit of `y`, and can be negative."""
        return self._evaluate(x, y if type(y) is float else checked_value(y), _SCORE)

    def _evaluate(self, x: NumericFeatures, y: float, job: int) -> float:
        with self._lock:
            columns = self._columns
            columns.load(x)
            answer: float = _STEP.call(columns.factors, self._status, self._density, y, job)
        if answer != answer:
            self._refuse(x, y)
        return answer

    @property
    def criterion(self) -> float:
        """The bits of every `y` learnt from the first proper density on: the SNLS criterion."""
        return float(self._status["criterion"][0])

    @property
    def weights(self) -> dict[Any, float]:
        """The coefficient of each feature. The constant term is `predict_one({})`."""
        with self._lock:
            names, factors = self._columns.names, self._columns.factors
            total = np.zeros_like(factors.row)
            add_coefficients(factors, 0, np.ones_like(total), total)
        return dict(zip(names, total[FIRST_FEATURE:-1].tolist(), strict=True))

    @property
    def nbytes(self) -> int:
        """The memory held, in bytes."""
        return self._columns.nbytes + self._status.nbytes + self._density.nbytes

    def _drop_feature(self) -> None:
        super()._drop_feature()
        _count_residual(self._columns.factors, self._status, 1.0)

    def _export(self) -> State:
        with self._lock:
            return {
                "parameters": dict(self._parameters),
                "fit": self._columns.export(),
                "status": exported(self._status),
            }

    def _restore(self, state: State) -> None:
        self._start_from(state)
        self._restore_columns(state["fit"])
        fill(self._status, state["status"])
