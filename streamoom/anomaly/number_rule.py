"""The default rule for one series of numbers: one alarm for each incident.

docs/alarms.md describes it. A spike is far beyond the tail of the forecast's errors. Anything else
is a record: of the reading itself, or of a running mean of codelengths.
"""

import math
from typing import NamedTuple

import numpy as np

from streamoom._native import arrays
from streamoom._native.jit import Entry, Record, Records, inline, kernel, record
from streamoom._storage.fields import UNLIMITED, exported, fill, saved
from streamoom._storage.state import State
from streamoom.anomaly.outliers import ENOUGH_SCORES, TAIL_SHARE, add_capped, outlier_threshold
from streamoom.anomaly.quantiles import new_windows, restore_windows
from streamoom.anomaly.scores import (
    ECHO,
    HIGH,
    LEVEL,
    LOW,
    REPEAT,
    RUN,
    SCORE,
    UNLIKELY,
    USUAL,
    WARM_UP,
)

# An incident ends after this many calm readings. While it is young, a reading is not calm if it
# lies beyond a record as that stood before.
_CALM_READINGS, _YOUNG_INCIDENT = 40, 200
# A spike has a multiple of the tail's error, or more error and this many more bits. The prior
# threshold is about five standard deviations.
_SPIKE_FACTOR, _MARGIN_BITS, _PRIOR_BITS = 2.5, 6.0, 14.0
_FIRST_ERRORS = 10  # of a cold model, which say nothing of later ones

# A reading must pass its range by a share of that range, and by some of the usual error. The
# share is large at first, when most of the range is yet to be seen.
_RANGE_MARGIN, _ERROR_MARGIN, _YOUTH = 0.02, 0.35, 40
_ERROR_MEMORY = 500
# Plain noise sets records too. In time its range reaches so many mean errors, and its running mean
# so many bits, so no record short of these is an alarm.
_NOISE_SPAN, _NOISE_MEAN_BITS = 10.0, 1.1
_ESCALATION = 4.0  # times an incident's worst error, for a spike within it to be a new one

_MEAN_OF, _BITS_CAP, _MEAN_MARGIN = 45, 10.0, 0.06  # for the running means of codelengths
_MEAN_DELAY = 40  # readings before a mean counts as a record, so that a slow rise gets clear of it
_MEANS_BEGIN, _MEANS_COUNT = 100, 300  # when their records are first kept, and first raise alarms
_BINS, _BIN_PRIOR = 8, 0.1  # of the histogram over the range

_EPOCH = 30_000  # a record lasts for one or two of these
# A fault that broke a record is caught again, if it goes this share as far after so long a pause.
_REPEAT_SHARE, _REPEAT_PAUSE, _MOST_REPEATS = 0.7, 100, 1
_REPEAT_MARGINS = 3  # so that a record that was only just broken is not such a fault

_BITS, _ERRORS = range(2)
_HIGHEST, _LOWEST, _MEAN_BITS, _MEAN_LEVEL_BITS = range(4)

_HEAD = record(
    clock=saved(np.int64),
    calm_needed=saved(np.int16),
    incident_age=saved(np.int64),
    worst_error=saved(np.float64, 0, np.inf),  # of this incident
    mean_error=saved(np.float64, 0, np.inf),
    histogram=saved(np.float64, shape=(_BINS,)),
)
_STATISTIC = record(
    value=saved(np.float64, *UNLIMITED),
    record=saved(np.float64, *UNLIMITED),
    record_of_epoch=saved(np.float64, *UNLIMITED),
    pending=saved(np.float64, *UNLIMITED, shape=(2,)),  # the highest of this delay and the last
    before=saved(np.float64, *UNLIMITED),  # the record that the last fault broke
    n_repeats=saved(np.int16),  # how often that fault may yet be caught
    pause=saved(np.int64),  # readings since the value was last near that fault's
    next_value=np.float64,
)


class NumberTables(NamedTuple):
    head: Records
    windows: Records
    statistics: Records


class NumberRule:
    def __init__(self) -> None:
        windows = new_windows(TAIL_SHARE, TAIL_SHARE)
        self._tables = NumberTables(np.zeros(1, _HEAD), windows, np.zeros(4, _STATISTIC))
        self.nbytes = arrays.nbytes(self._tables)

    def judge(self, value: float, forecast: float, bits: float, n_learnt: int, job: int) -> int:
        """The verdict on a reading. Unless the job is `SCORE`, the rule also learns it."""
        verdict: int = _JUDGE.call(self._tables, value, abs(value - forecast), bits, n_learnt, job)
        return verdict

    def threshold(self, n_learnt: int) -> float:
        return _threshold(self._tables.windows, n_learnt)

    def export(self) -> State:
        return {name: exported(rows) for name, rows in self._tables._asdict().items()}

    def restore(self, state: State) -> None:
        fill(self._tables.head, state["head"])
        fill(self._tables.statistics, state["statistics"])
        restore_windows(self._tables.windows, state["windows"])


@inline
def _bin(statistics: Records, value: float) -> int:
    low, high = -statistics[_LOWEST].record, statistics[_HIGHEST].record
    place = _BINS * (value - low) / (high - low) if low < value < high else _BINS * (value > low)
    return int(min(place, _BINS - 1)) if place > 0 else 0


@inline
def _set_next_values(tables: NumberTables, value: float, bits: float) -> None:
    statistics, histogram, total = tables.statistics, tables.head[0].histogram, 0.0
    for count in histogram:
        total += count + _BIN_PRIOR
    level_bits = math.log2(total / (histogram[_bin(statistics, value)] + _BIN_PRIOR))
    statistics[_HIGHEST].next_value, statistics[_LOWEST].next_value = value, -value
    for k, sample in (_MEAN_BITS, min(bits, _BITS_CAP)), (_MEAN_LEVEL_BITS, level_bits):
        statistics[k].next_value = statistics[k].value + (sample - statistics[k].value) / _MEAN_OF


@inline
def _margin(tables: NumberTables, k: int) -> float:
    """By how much a statistic must pass its record."""
    head, statistics = tables.head[0], tables.statistics
    if k >= _MEAN_BITS:
        margin = _MEAN_MARGIN * max(statistics[k].record, 1.0)
        if k == _MEAN_BITS:
            margin = max(margin, _NOISE_MEAN_BITS - statistics[k].record)
        return float(margin) if head.clock >= _MEANS_COUNT else math.inf
    if head.clock < _YOUTH // 2:
        return math.inf
    span = statistics[_HIGHEST].record + statistics[_LOWEST].record
    share = _RANGE_MARGIN + (_YOUTH / head.clock) ** 2
    unseen = max(_NOISE_SPAN * head.mean_error - span, 0.0) / 2
    return float(share * span + _ERROR_MARGIN * head.mean_error + unseen)


@inline
def _near_last_fault(statistic: Record, margin: float) -> bool:
    bar = statistic.before + _REPEAT_SHARE * (statistic.record - statistic.before)
    return bool(statistic.n_repeats > 0 and statistic.next_value > bar + _REPEAT_MARGINS * margin)


@inline
def _follow(statistic: Record, clock: int, delay: int) -> None:
    """Take the next value, and raise the record to it after the delay."""
    value, pending = statistic.next_value, statistic.pending
    statistic.value = value
    if clock == 0 or (delay > 1 and clock < _MEANS_BEGIN):
        statistic.record = statistic.record_of_epoch = pending[0] = pending[1] = value
    pending[0] = max(pending[0], value)
    if clock % delay == 0:
        settled = pending[1] if delay > 1 else value
        pending[0], pending[1] = value, pending[0]
        statistic.record = max(statistic.record, settled)
        statistic.record_of_epoch = max(statistic.record_of_epoch, settled)
    if clock % _EPOCH == 0:
        statistic.record, statistic.record_of_epoch = statistic.record_of_epoch, value
        statistic.n_repeats *= statistic.record > statistic.before


@kernel
def _threshold(windows: Records, n_learnt: int) -> float:
    return outlier_threshold(windows[_BITS], _MARGIN_BITS, n_learnt, _PRIOR_BITS)


@kernel
def _judge(
    tables: NumberTables, value: float, error: float, bits: float, n_learnt: int, job: int
) -> int:
    head, statistics = tables.head[0], tables.statistics
    errors, scores = tables.windows[_ERRORS], tables.windows[_BITS]
    is_calm, is_warm = head.calm_needed == 0, job != WARM_UP
    is_large = errors.count >= ENOUGH_SCORES and error > _SPIKE_FACTOR * errors.quantile
    is_unlikely = bits > outlier_threshold(scores, _MARGIN_BITS, n_learnt, _PRIOR_BITS)
    is_spike = is_large or (is_unlikely and error > errors.quantile)
    escalates = is_spike and error > _ESCALATION * max(head.worst_error, errors.quantile)

    _set_next_values(tables, value, bits)
    verdict, is_beyond = UNLIKELY if is_spike else USUAL, False
    for k, cause in enumerate((HIGH, LOW, RUN, LEVEL)):
        statistic, margin = statistics[k], _margin(tables, k)
        is_record = statistic.next_value > statistic.record + margin
        is_near = _near_last_fault(statistic, margin)
        recurs = is_near and statistic.pause >= _REPEAT_PAUSE
        if verdict == USUAL and (is_record or recurs):
            verdict = cause if is_record else REPEAT
        is_broken = statistic.n_repeats > 0 and statistic.pause < _REPEAT_PAUSE
        is_beyond |= is_broken and statistic.next_value > statistic.before
        if job != SCORE:
            if is_record and is_warm:
                if statistic.pause >= _CALM_READINGS or statistic.n_repeats == 0:
                    statistic.before = statistic.record
                statistic.n_repeats = _MOST_REPEATS
            elif recurs:
                statistic.n_repeats -= 1
            statistic.pause = 0 if is_record or is_near else statistic.pause + 1
    if not is_warm:
        verdict = USUAL
    if job != SCORE:
        if n_learnt >= _FIRST_ERRORS:
            add_capped(
                errors, error, is_spike and is_warm, _SPIKE_FACTOR * errors.quantile or error
            )
            add_capped(scores, bits, is_unlikely and is_warm, scores.quantile + 1)
        head.incident_age = 0 if is_calm else head.incident_age + 1
        head.worst_error = error if is_calm else max(head.worst_error, error)
        lingers = error > errors.quantile or (is_beyond and head.incident_age < _YOUNG_INCIDENT)
        goes_on = verdict != USUAL or (lingers and not is_calm)
        head.calm_needed = _CALM_READINGS if goes_on else max(head.calm_needed - 1, 0)
        if n_learnt >= _FIRST_ERRORS and not is_spike:
            head.mean_error += (error - head.mean_error) / min(errors.count + 1, _ERROR_MEMORY)
        head.histogram[_bin(statistics, value)] += 1
        for k in range(len(statistics)):
            _follow(statistics[k], head.clock, _MEAN_DELAY if k >= _MEAN_BITS else 1)
        head.clock += 1
    return verdict if is_calm or escalates or verdict == USUAL else ECHO


_JUDGE = Entry(_judge)
