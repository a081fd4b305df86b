"""The rule for a timed model's waits: bursts and silences. docs/alarms.md describes it.

A burst is a run of waits that would cost far fewer bits at a higher rate. A silence costs the bits
of a wait at least as long, but the model has seen too few to know its far tail. So past
`_TAIL_BITS` each doubling costs one bit, as under Pareto's law, and the stream sets the threshold.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from streamoom._core.symbols import Symbol
from streamoom._native import arrays
from streamoom._native.jit import (
    Entry,
    Floats,
    Floats32,
    Integers,
    Record,
    Records,
    bulk_kernel,
    inline,
    kernel,
    record,
)
from streamoom._storage.fields import exported, fill, saved
from streamoom._storage.state import State
from streamoom.anomaly.cusum import MOST_ALARMS, PEAKS, SUM, accumulate, row_hash, working_row
from streamoom.anomaly.outliers import ENOUGH_SCORES, TAIL_SHARE, add_capped
from streamoom.anomaly.quantiles import add_score, new_windows, restore_windows
from streamoom.anomaly.scores import BURST, ECHO, SCORE, SILENCE, USUAL, WARM_UP
from streamoom.anomaly.silences import KnownSilences
from streamoom.context.table import Table
from streamoom.predictors.histories import UNKEYED
from streamoom.predictors.models import Predictor
from streamoom.predictors.records import durations, situations
from streamoom.predictors.records.durations import N_BINS, Durations

_TAIL_BITS = 5.0  # contexts shape the model's distribution up to about here
# A silence lies beyond the 99.9th percentile by a margin. That is a multiple of the bits over which
# the tail fell tenfold, within limits. The least lets one heartbeat go missing.
_LEAST_MARGIN_BITS, _MARGIN_PER_FALL, _MOST_MARGIN_BITS = 1.25, 1.6, 6.0
_PRIOR_MARGIN_BITS = 4.0  # until there are enough scores

# A burst is tested against the model with a higher rate, at which a share of waits stay as usual.
# Each wait counts as longer than it was, so that a slight change of pace is none.
_BURST_BITS, _BURST_RATE, _USUAL_SHARE, _BURST_SLACK = 20.0, 8, 0.1, 2.0
_LASTING = 400  # events, after which a burst is the key's new pace
_FREQUENT = 1_000  # events; a burst that comes this soon after another is usual from then on
_PEAK_MEMORY = 50_000  # events
# A burst's bits grow with its length, and where bursts are usual their lengths vary widely.
_LENGTH_HEADROOM = 4.0
_KEY_ROWS = 2048

_FIRST_GAP, _N_GAPS = situations.BURST, situations.EARLIER_GAP + 1 - situations.BURST
_TAIL, _COMMON = range(2)  # the windows for one score in a thousand, and in a hundred

_HEAD = record(clock=saved(np.int64), frequent_until=saved(np.int64), **PEAKS)
_KEY = record(
    hash=saved(np.uint32),
    seen=saved(np.int64),
    length=saved(np.int64),  # of the run since the sum was 0
    # From before that run: the wait that cost `_TAIL_BITS`, and the classes of the last gaps.
    tail_wait=saved(np.float64),
    gaps=saved(np.float32, 0, 2**situations.VALUE_BITS, (_N_GAPS,)),
    **SUM,
)


class WaitTables(NamedTuple):
    """The rule's rows, found by hash. The last of `head` and `keys` is for working copies."""

    head: Records
    windows: Records
    keys: Records
    situation: Floats32  # scratch
    cdf: Floats  # scratch


class WaitRule:
    def __init__(self, model: Predictor, max_bytes: int) -> None:
        assert model._records
        self._model, self._part, self._engine = model, model._records, model._engine
        self._silences = KnownSilences(max_bytes)
        self._tables = WaitTables(
            np.zeros(2, _HEAD),
            new_windows(TAIL_SHARE, 10 * TAIL_SHARE),
            np.zeros(_KEY_ROWS + 1, _KEY),
            np.zeros(self._part.state_width, np.float32),
            np.zeros(N_BINS + 1),
        )

    def judge(
        self, key: Symbol, time: float, job: int, judged: tuple[int, float] | None = None
    ) -> tuple[int, float]:
        """The verdict on the wait for an event that the model has yet to learn, and its bits.

        Unless the job is `SCORE`, the rule also learns it. The time is NaN if it is not known.
        `judged` is what the kernel gave, if `stretches` has called it for this event already.
        """
        slot = UNKEYED if key is None else self._engine.keys.entries.get(key)
        histories, verdict, bits = self._engine.shared.histories, USUAL, 0.0
        heads, learn = histories.heads, job != SCORE
        is_open = slot is not None and heads["length"][slot] and heads["has_time"][slot]
        # An event that is out of order has no wait.
        if is_open and time >= (start := float(heads["time"][slot])):
            model, situation = self._part.arrays, histories.states[slot, -self._part.state_width :]
            wait = row_hash(key), start, time - start
            verdict, bits = judged or _JUDGE.call(
                self._tables, model.waits, model.rows, situation, *wait, job
            )
            if verdict == SILENCE:
                verdict, is_sample = self._silences.judge(key, start, time, learn)
                if learn and is_sample:
                    _add_bits(self._tables.windows, bits, True)
        if learn:
            self._silences.note_event(time)
        return verdict, bits

    def overdue(self, now: Any) -> list[Symbol]:
        """The keys whose next event would end a silence if it came now, the longest first."""
        time, histories = self._part.schema.seconds(now, "now")[0], self._engine.shared.histories
        held = {None: UNKEYED} if self._model.key is None else self._engine.keys.entries
        keys, slots = list(held), np.fromiter(held.values(), np.int64, len(held))
        heads, model = histories.heads, self._part.arrays
        is_open = (heads["length"][slots] > 0) & (heads["has_time"][slots] > 0)
        starts, bits = np.where(is_open, heads["time"][slots], time), np.zeros(len(slots))
        _fill_bits(
            self._tables, model.waits, model.rows, histories.states, slots, starts, time, bits
        )
        threshold, rows = _threshold(self._tables.windows), self._tables.keys[:-1]
        late = np.flatnonzero(bits > threshold)
        late = late[starts[late].argsort(kind="stable")]
        bursting = rows[(rows["peak"] > _BURST_BITS) & (rows["length"] + 1 < _LASTING)]
        allowed = {row.hash: row.tail_wait * 2 ** (threshold - _TAIL_BITS) for row in bursting}
        return [
            keys[place]
            for place, start in zip(late.tolist(), starts[late].tolist(), strict=True)
            if not self._silences.is_usual(keys[place], start, time - start)
            and not (allowed and time - start <= allowed.get(row_hash(keys[place]), 0))
        ]

    @property
    def nbytes(self) -> int:
        return arrays.nbytes(self._tables) + self._silences.nbytes

    def export(self) -> State:
        head, windows, keys = self._tables[:3]
        rows = {"head": head[:-1], "keys": keys[:-1], "windows": windows}
        state = {name: exported(each) for name, each in rows.items()}
        return state | {"silences": self._silences.export()}

    def restore(self, state: State) -> None:
        fill(self._tables.head[:-1], state["head"])
        fill(self._tables.keys[:-1], state["keys"])
        restore_windows(self._tables.windows, state["windows"])
        self._silences.restore(state["silences"])


@kernel
def _threshold(windows: Records) -> float:
    tail = windows[_TAIL]
    margin = _MARGIN_PER_FALL * (tail.quantile - windows[_COMMON].quantile)
    least = _LEAST_MARGIN_BITS if tail.count >= ENOUGH_SCORES else _PRIOR_MARGIN_BITS
    return float(max(tail.quantile, _TAIL_BITS) + min(max(margin, least), _MOST_MARGIN_BITS))


@kernel
def _add_bits(windows: Records, bits: float, is_outlier: bool) -> None:
    add_capped(windows[_TAIL], bits, is_outlier, max(windows[_TAIL].quantile, _TAIL_BITS))
    add_score(windows[_COMMON], bits)


@inline
def _tail_wait(cdf: Floats, week: Floats, start: float) -> float:
    """The wait that costs `_TAIL_BITS` to reach, given that it is no tie."""
    return durations.quantile(cdf, week, start, 1 - (1 - cdf[0]) * 2**-_TAIL_BITS)


@inline
def _long_bits(tail_wait: float, week: Floats, start: float, seconds: float) -> float:
    """The bits of a wait this long or longer. Below the tail they only keep waits in order."""
    tail = durations.position_of(week, start, tail_wait)
    doublings = (durations.position_of(week, start, seconds) - tail) / durations.BINS_PER_OCTAVE
    return max(_TAIL_BITS + doublings, 0.0)


@inline
def _burst_gain(cdf: Floats, week: Floats, start: float, seconds: float) -> float:
    """The bits that a burst would save on this wait."""
    edge = min(math.ceil(durations.position_of(week, start, _BURST_SLACK * seconds)), N_BINS)
    # The chances of a wait past each end of its bin. Ties are a bin of their own.
    reached, passed = 1 - cdf[edge - 1] if edge > 0 else 1.0, 1 - cdf[edge]
    # (reached ** rate - passed ** rate) / (reached - passed), with no division by a tiny bin.
    ratio = 0.0
    for power in range(_BURST_RATE):
        ratio = ratio * reached + passed**power
    return math.log2(_USUAL_SHARE + (1 - _USUAL_SHARE) * ratio)


@inline
def _key_row(keys: Records, key_hash: int, clock: int, is_copy: bool) -> Record:
    held = keys[key_hash % _KEY_ROWS]
    is_taken = held.hash != key_hash and held.total > 0 and clock - held.seen < _KEY_ROWS
    row = working_row(keys, key_hash % _KEY_ROWS, is_copy or is_taken)
    if row.hash != key_hash:
        row.hash, row.total, row.peak, row.is_reported = key_hash, 0.0, 0.0, False
    row.seen = clock
    return row


@kernel
def judge_wait(
    tables: WaitTables,
    waits: Durations,
    rows: Table,
    situation: Floats32,
    key_hash: int,
    start: float,
    seconds: float,
    job: int,
) -> tuple[int, float]:
    """The verdict on a wait, and its bits. The caller adds those of a silence to the windows."""
    is_copy, cdf = job == SCORE, tables.cdf
    head = working_row(tables.head, 0, is_copy)
    head.clock += 1
    head.usual_peak *= 1 - 1 / _PEAK_MEMORY
    key = _key_row(tables.keys, key_hash, head.clock, is_copy)
    key.length = key.length + 1 if key.total > 0 else 0

    durations.predict(waits, rows, situation, cdf)
    tail_wait, threshold = _tail_wait(cdf, waits.week, start), _threshold(tables.windows)
    bits = _long_bits(tail_wait, waits.week, start, seconds)
    # The return from a burst to the earlier pace is no silence, whatever the model now expects.
    # After a usual burst, which raised no alarm, it is also a sample of waits.
    in_burst = key.peak > _BURST_BITS and key.length < _LASTING
    is_return = in_burst and seconds <= key.tail_wait * 2 ** (threshold - _TAIL_BITS)
    is_silence = bits > threshold and not is_return
    if seconds > 0 and not (is_copy or is_silence or (is_return and key.is_reported)):
        _add_bits(tables.windows, bits, False)

    # The model soon learns that short waits follow short waits, which would hide the next burst.
    if key.length == 0:
        key.tail_wait = tail_wait
        for place in range(_N_GAPS):
            key.gaps[place] = situation[_FIRST_GAP + place]
    elif key.length < _LASTING:
        for place in range(len(situation)):
            is_gap = 0 <= place - _FIRST_GAP < _N_GAPS
            tables.situation[place] = key.gaps[place - _FIRST_GAP] if is_gap else situation[place]
        durations.predict(waits, rows, tables.situation, cdf)
    gain = -math.inf if is_silence else _burst_gain(cdf, waits.week, start, seconds)
    if in_burst and key.is_reported and seconds * _BURST_RATE <= key.tail_wait:
        gain = max(gain, 0.0)
    least = _LENGTH_HEADROOM * head.usual_peak if head.usual_peak > _BURST_BITS else _BURST_BITS
    is_burst = accumulate(key, head, gain, least, job != WARM_UP)

    if is_silence:
        return SILENCE, bits
    if is_burst and not key.is_reported:
        if head.clock < head.frequent_until:
            head.n_alarms = MOST_ALARMS - 1
        key.is_reported, head.frequent_until = True, head.clock + _FREQUENT
        return BURST, key.total
    return (ECHO if is_burst and key.length < _LASTING else USUAL), 0.0


@bulk_kernel
def _fill_bits(
    tables: WaitTables,
    waits: Durations,
    rows: Table,
    states: Floats32,
    slots: Integers,
    starts: Floats,
    now: float,
    bits: Floats,
) -> None:
    """Write the bits of each slot's wait so far."""
    first = states.shape[1] - len(tables.situation)
    for place, slot in enumerate(slots):
        if now > starts[place]:
            durations.predict(waits, rows, states[slot, first:], tables.cdf)
            tail_wait = _tail_wait(tables.cdf, waits.week, starts[place])
            bits[place] = _long_bits(tail_wait, waits.week, starts[place], now - starts[place])


_JUDGE = Entry(judge_wait)
