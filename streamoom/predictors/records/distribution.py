"""The distribution that a predictor gives for a span of time."""

import random
from functools import cached_property
from numbers import Real

from streamoom._core.parameters import number
from streamoom._native.jit import Floats
from streamoom.predictors.records.durations import N_BINS, position_of, quantile


class Duration:
    """The seconds from a key's last event to its next, or to its end. Predictors make these.

    It is never negative, may give a probability to exactly 0, and does not change afterwards.

    Attributes
    ----------
    elapsed
        The seconds that are known to have passed: from the last event to `now`, or else 0.
    seed
        Set it before the first `sample` to make the samples repeatable.

    Examples
    --------
    >>> import streamoom as so
    >>> model = so.Predictor(time="when")
    >>> for minute in range(500):
    ...     model.learn_one({"when": 60 * minute}, "heartbeat")
    >>> wait = model.wait_dist_one({})
    >>> [round(seconds, -1) for seconds in wait.interval(0.8)]
    [60.0, 60.0]
    >>> wait.cdf(120) > 0.99
    True
    """

    def __init__(self, cdf: Floats, week: Floats, start: float, elapsed: float = 0.0) -> None:
        self._cdf, self._week, self._start = cdf, week, start
        self.elapsed, self.seed = elapsed, None
        self._passed = self._unconditional_cdf(elapsed) if elapsed > 0 else 0.0

    def __repr__(self) -> str:
        low, high = self.interval(0.8)
        return f"Duration(median={self.quantile(0.5):.6g} s, 80% from {low:.6g} to {high:.6g})"

    def _unconditional_cdf(self, seconds: float) -> float:
        position = position_of(self._week, self._start, seconds)
        edge = min(int(position), N_BINS - 1)
        low, high = self._cdf[edge : edge + 2].tolist()
        return float(min(low + (high - low) * (position - edge), 1.0))

    def cdf(self, seconds: float) -> float:
        """The probability of at most that many seconds."""
        if not isinstance(seconds, float | Real) or seconds != seconds:
            raise ValueError(f"seconds must be a number, not {seconds!r}")
        if seconds < self.elapsed:
            return 0.0
        if self._passed == 1:
            return 1.0
        return max(self._unconditional_cdf(float(seconds)) - self._passed, 0) / (1 - self._passed)

    def quantile(self, probability: float) -> float:
        """The fewest seconds whose cdf reaches `probability`."""
        if type(probability) is not float or not 0 <= probability <= 1:
            probability = float(number("probability", probability, 0, 1))
        level = min(self._passed + probability * (1 - self._passed), 1.0)
        return max(quantile(self._cdf, self._week, self._start, level), self.elapsed)

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """The ends of the central interval that holds that much probability."""
        tail = (1 - number("level", level, 0, 1)) / 2
        return self.quantile(tail), self.quantile(1 - tail)

    @cached_property
    def _random(self) -> random.Random:
        return random.Random(self.seed)

    def sample(self) -> float:
        """A random number of seconds."""
        return self.quantile(self._random.random())
