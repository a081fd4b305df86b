"""The distribution that the regressor and the forecaster give for a value to come."""

import math
import random
from functools import cache, cached_property
from typing import Any, NoReturn

import numpy as np
from river.proba.base import ContinuousDistribution
from scipy import optimize, special

from streamoom._core.parameters import number
from streamoom._native.jit import Records
from streamoom.snls.factor import HUGE_RATIO, LARGEST, OVERFLOW, RESOLUTION, SMALLEST
from streamoom.snls.student import mixture_bits

_WITHIN_ONE_SIGMA = math.erf(1 / math.sqrt(2))
# Enough for bisection to cross the whole range of floats.
_ROOT_STEPS = 2_500
_CLIMBING_STEPS = 100


class Predictive(ContinuousDistribution):
    """A normal or Student t distribution, or a mixture of them. Models make these.

    As with river's distributions, calling it gives the density. It does not change afterwards.

    Attributes
    ----------
    mu
        The model's point prediction.
    floor
        The least possible value: 0 for a series that has never been negative. All that the
        density has below it counts as the floor itself in `cdf`, quantiles and samples.

    Examples
    --------
    >>> import streamoom as so
    >>> model = so.SNLSRegressor(variance=1.0)
    >>> model.learn_one({}, 10.0)
    >>> distribution = model.predict_dist_one({})
    >>> distribution
    Predictive(mu=10, sigma=2)
    >>> round(distribution(10.0), 3), distribution.cdf(10.0), round(distribution.quantile(0.975), 2)
    (0.199, 0.5, 13.92)
    """

    def __init__(
        self,
        mu: float,
        components: Records,
        n_learnt: int,
        seed: int | None = None,
        floor: float = -math.inf,
    ) -> None:
        self.mu, self.components, self.n_learnt, self.seed = mu, components, n_learnt, seed
        self.floor = floor

    def __repr__(self) -> str:
        return f"Predictive(mu={self.mu:.6g}, sigma={self.sigma:.6g})"

    def __call__(self, x: float) -> float:
        return math.exp(self.log_pdf(x))

    def log_pdf(self, x: float) -> float:
        """The natural logarithm of the density."""
        if abs(x := _checked_point(x)) > OVERFLOW:
            return -math.inf
        return -math.log(2) * mixture_bits(self.components.copy(), x)

    def cdf(self, x: float) -> float:
        """The probability of a value at or below `x`."""
        return 0.0 if (x := _checked_point(x)) < self.floor else self._tail(x, 1)

    def _tail(self, x: float, side: int) -> float:
        """The probability below `x` for side 1, and above it for side -1."""
        weight, location, scale, df = self._columns
        with np.errstate(over="ignore"):
            standard = side * (x - location) / scale
        return min(float(weight @ special.stdtr(df, standard)), 1.0)

    @cached_property
    def _columns(self) -> list[Records]:
        return [self.components[name].copy() for name in ("weight", "location", "scale", "df")]

    def quantile(self, probability: float) -> float:
        """The value whose cdf is `probability`."""
        return max(self._unfloored_quantile(number("probability", probability, 0, 1)), self.floor)

    def _unfloored_quantile(self, probability: float) -> float:
        side, tail = (1, probability) if probability <= 0.5 else (-1, 1 - probability)
        if tail == 0:
            return -side * math.inf
        parts = self.components
        if len(parts) == 1:  # most are, and numbers are several times as quick as arrays
            _, location, scale, df, *_ = parts.item()
            return float(
                location - side * min(scale * abs(float(special.stdtrit(df, tail))), LARGEST)
            )
        with np.errstate(over="ignore"):
            distances = parts["scale"] * np.abs(special.stdtrit(parts["df"], tail))
        own = parts["location"] - side * distances.clip(max=LARGEST)

        # A tail's logarithm is nearer to a line, so the search takes fewer steps.
        @cache
        def excess(x: float) -> float:
            return side * math.log(min(max(self._tail(x, side) / tail, SMALLEST), LARGEST))

        # The mixture's quantile lies among those of its components.
        low, high = float(own.min()), float(own.max())
        if low == high or excess(low) >= 0:
            return low
        if excess(high) <= 0:
            return high
        precision = max(RESOLUTION * parts["scale"].min(), SMALLEST)
        return float(optimize.brentq(excess, low, high, xtol=precision, maxiter=_ROOT_STEPS))

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """The ends of the central interval that holds that much probability."""
        tail = (1 - number("level", level, 0, 1)) / 2
        return self.quantile(tail), self.quantile(1 - tail)

    @property
    def sigma(self) -> float:
        """Half the width of the central 68%: a normal's standard deviation, but always finite."""
        low, high = self.interval(_WITHIN_ONE_SIGMA)
        return (high - low) / 2

    @property
    def mode(self) -> float:
        """The peak of the density, climbed to from the likeliest of the components' centres."""
        parts = self.components.copy()
        peak: float = max(parts["location"].tolist(), key=self.log_pdf)
        for _ in range(_CLIMBING_STEPS * (len(parts) > 1)):  # expectation maximisation
            mixture_bits(parts, peak)
            gaps, scales, df = parts["location"] - peak, parts["scale"], parts["df"]
            with np.errstate(over="ignore"):
                squares = np.minimum(np.abs(gaps) / scales, HUGE_RATIO) ** 2
            pull = parts["weight"] * parts["root_density"] ** 2 * (df + 1) / (df + squares)
            pull *= (scales.min() / scales) ** 2
            peak += float(pull @ gaps / max(pull.sum(), SMALLEST))
        return max(peak, self.floor)

    @property
    def n_samples(self) -> float:
        """How many values the model had learnt."""
        return self.n_learnt

    @cached_property
    def _random(self) -> random.Random:
        return random.Random(self.seed)

    def sample(self) -> float:
        """A random value. Set `seed` before the first to make them repeatable."""
        return self.quantile(self._random.uniform(RESOLUTION, 1 - RESOLUTION))

    def update(self, x: float) -> NoReturn:
        """Raise `NotImplementedError`: unlike river's distributions, this one is fixed."""
        raise NotImplementedError("a prediction is fixed: call the model's learn_one instead")

    revert = update


def _checked_point(x: Any) -> float:
    if math.isnan(x):
        raise ValueError("x must be a number, not nan")
    return float(x)
