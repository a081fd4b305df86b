"""The default rules' test for one very unlikely event: bits far above the stream's own tail."""

import math

from streamoom._native.jit import Record, inline
from streamoom.anomaly.quantiles import add_score

TAIL_SHARE = 1e-3
_LEAST_BITS = 6.0
_FEW_OUTLIERS = 5.0
ENOUGH_SCORES = 40


@inline
def outlier_threshold(window: Record, margin: float, n_learnt: int, prior: float) -> float:
    """The bits above which an event is an outlier.

    Until there are enough scores, it must also exceed `prior` bits, or be as unlikely as two events
    in all that the model has learnt.
    """
    threshold = max(window.quantile + margin, _LEAST_BITS)
    if window.count < ENOUGH_SCORES:
        return float(max(threshold, min(prior, math.log2(n_learnt + 1) - 1)))
    return float(threshold)


@inline
def add_capped(window: Record, score: float, is_outlier: bool, cap: float) -> None:
    """Count an outlier as only `cap`, so that one fault does not hide the next.

    Frequent outliers count in full. The quantile is then the true one, which bounds their share.
    """
    window.n_outliers = max(window.n_outliers + is_outlier - TAIL_SHARE / 2, 0.0)
    is_capped = is_outlier and window.n_outliers <= _FEW_OUTLIERS
    window.n_outliers = min(window.n_outliers, 2 * _FEW_OUTLIERS)
    add_score(window, min(score, cap) if is_capped else score)
