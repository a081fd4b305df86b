"""The order of an autoregression, by five criteria that one pass over the series yields."""

import math
from collections.abc import Iterable

import numpy as np

from streamoom._core.parameters import choice, flag, whole_number
from streamoom._native.jit import Floats, Records, bulk_kernel, record
from streamoom.snls.factor import (
    HUGE_RATIO,
    RESOLUTION,
    SMALLEST,
    Factors,
    new_factors,
    sweep_single,
)
from streamoom.snls.inputs import checked_series

CRITERIA = ("snls", "pls", "nml", "aic", "bic")
# The largest `max_order`: a step at that order takes about a millisecond.
HIGHEST_ORDER = 1_000
# Multiplications between returns to Python, where Ctrl-C is noticed: some tens of milliseconds.
WORK_PER_CALL = 2**24

_SUMS = record(
    rss="f8",  # over all rows; the other fields are over the rows after the first m
    plug_in="f8",  # the sum of (y - mu)^2
    sequential="f8",  # S
    log_widening="f8",  # with the logarithm of the next field, the sum of ln(1 + c)
    widening="f8",
    count="f8",  # N
)


@bulk_kernel
def _add_rows(factors: Factors, y: Floats, start: int, stop: int, m: int, sums: Records) -> None:
    row, max_order = factors.row, len(sums) - 1
    for t in range(start, stop):
        for lag in range(1, max_order + 1):
            row[lag] = y[t - lag]
        row[-1] = y[t]
        sweep_single(factors, 1.0, 1.0)
        # A flat start delays m, but at least half of the rows are always scored.
        scored = t - max_order
        starting = scored < m or (factors.nested[0, -1].novel and 2 * scored < len(y) - max_order)
        value, nested = y[t], factors.nested[0, 1:]
        for order in range(len(sums)):
            fit, total = nested[order], sums[order]
            error, widening = min(abs(value - fit.location), HUGE_RATIO), 1 + fit.leverage
            residual = error / widening
            if not fit.novel:
                total.rss += error * residual
            total.plug_in += error * error
            total.sequential += residual * residual
            total.widening *= widening
            total.count += 1
            if total.widening > HUGE_RATIO:
                total.log_widening += math.log(total.widening)
                total.widening = 1.0
        if starting:
            for total in sums:
                total.plug_in = total.sequential = total.log_widening = total.count = 0.0
                total.widening = 1.0


def _sums(y: Floats, max_order: int, intercept: bool) -> Records:
    factors, sums = new_factors(1, max_order + 2), np.zeros(max_order + 1, _SUMS)
    factors.row[0], sums["widening"] = intercept, 1
    rows = WORK_PER_CALL // len(factors.row) ** 2
    for start in range(max_order, len(y), rows):
        _add_rows(factors, y, start, min(start + rows, len(y)), max_order + intercept, sums)
    return sums


def _score(
    y: Iterable[float], max_order: int, intercept: bool, min_order: int
) -> tuple[dict[str, Floats], float]:
    """Each criterion's scores from `min_order` on, and the unit whose square PLS is given in."""
    max_order = whole_number("max_order", max_order, 0, HIGHEST_ORDER)
    min_order = whole_number("min_order", min_order, 0, max_order)
    intercept, series = flag("intercept", intercept), checked_series(y, "y")
    if len(series) < (needed := 2 * max_order + intercept + 2):
        raise ValueError(
            f"y has {len(series):,} values and max_order={max_order} needs {needed:,}: "
            "give more values or lower max_order"
        )
    unit = 2.0 ** math.frexp(max(np.abs(series).max(), SMALLEST))[1]  # dividing by it is exact
    sums = _sums(series / unit, max_order, intercept)
    n, count, k = len(series) - max_order, sums["count"][0], np.arange(max_order + 1)
    # Exact fits tie at the floor, so that the lowest order among them wins.
    rss = np.maximum(sums["rss"], n * RESOLUTION**2)
    variance = np.maximum(sums["sequential"] / count, RESOLUTION**2)
    misfit, units = n / 2 * np.log(rss), math.log(unit)
    widening = sums["log_widening"] + np.log(sums["widening"])
    nml = (n - k) / 2 * np.log(rss / (n - k))
    explained = rss[0] - rss[1:]
    explained = np.where(explained > 0, explained, rss[1:])
    nml[1:] += k[1:] / 2 * np.log(explained / k[1:]) + np.log(k[1:] * (n - k[1:])) / 2
    scores = {
        "snls": count / 2 * np.log(math.tau * math.e * variance) + widening + count * units,
        "pls": np.maximum(sums["plug_in"], count * RESOLUTION**2),
        "nml": nml + n * units,
        "aic": misfit + (k + intercept) + n * units,
        "bic": misfit + (k + intercept) / 2 * math.log(n) + n * units,
    }
    return {name: values[min_order:] for name, values in scores.items()}, unit


def order_scores(
    y: Iterable[float],
    max_order: int,
    criterion: str = "snls",
    intercept: bool = True,
    min_order: int = 0,
) -> dict[int, float]:
    """The score of each order from `min_order` to `max_order`. The lowest is the best.

    Scores are in nats, except that PLS is a sum of squared errors. Every order is scored on the
    same values. The parameters are those of `select_order`.

    Examples
    --------
    >>> scores = order_scores([1, 2, 0, -1, 3, 1, -2, 2], 2, intercept=False)
    >>> {order: round(score, 2) for order, score in scores.items()}
    {0: 8.68, 1: 9.45, 2: 10.41}
    """
    choice("criterion", criterion, CRITERIA)
    scores, unit = _score(y, max_order, intercept, min_order)
    unit = unit if criterion == "pls" else 1.0
    listed = enumerate(scores[criterion].tolist(), min_order)
    return {order: score * unit * unit for order, score in listed}


def select_orders(
    y: Iterable[float], max_order: int, intercept: bool = True, min_order: int = 0
) -> dict[str, int]:
    """The order that each criterion selects, for the cost of one `select_order`.

    Examples
    --------
    >>> select_orders([0, 1, 4] * 20, 5)
    {'snls': 2, 'pls': 2, 'nml': 2, 'aic': 2, 'bic': 2}
    """
    scores, _ = _score(y, max_order, intercept, min_order)
    return {name: int(min_order + values.argmin()) for name, values in scores.items()}


def select_order(
    y: Iterable[float],
    max_order: int,
    criterion: str = "snls",
    intercept: bool = True,
    min_order: int = 0,
) -> int:
    """How many lags an autoregression of `y` should have.

    Parameters
    ----------
    y
        The series: at least `2 * max_order + 3` values, or one fewer with no intercept.
    max_order, min_order
        The highest and the lowest order to consider.
    criterion
        One of "snls", "pls", "nml", "aic" and "bic".
    intercept
        Whether every candidate has a constant term.

    Examples
    --------
    >>> import numpy as np
    >>> y = np.random.default_rng(0).standard_normal(500)
    >>> for t in range(2, len(y)):
    ...     y[t] += 0.6 * y[t - 1] - 0.3 * y[t - 2]
    >>> select_order(y, max_order=15)
    2
    """
    choice("criterion", criterion, CRITERIA)
    return select_orders(y, max_order, intercept, min_order)[criterion]
