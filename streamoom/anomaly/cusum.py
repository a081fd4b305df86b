"""Page's CUSUM test: a sum of log likelihood ratios that restarts at 0.

If the stream is as usual, it reaches `h` bits at most once in 2 ** h events, on average.
"""

import zlib

import numpy as np

from streamoom._core.symbols import Symbol, spelling
from streamoom._native.jit import Record, Records, inline
from streamoom._storage.fields import saved

MOST_ALARMS = 3  # for one kind of fault. After that it is taken to be usual.
_HEADROOM = 1.5  # a sum must also exceed its usual peak by this factor
_FALL_BITS = 12.0  # a sum that has raised an alarm restarts when it is this far below its peak

SUM = {"total": saved(np.float64), "peak": saved(np.float64), "is_reported": saved(np.bool_)}
PEAKS = {"usual_peak": saved(np.float64), "n_alarms": saved(np.int16)}


def row_hash(value: Symbol) -> int:
    """The hash that finds a key's or a symbol's sum. Unlike Python's, it is the same everywhere."""
    return zlib.crc32(spelling(value).encode("utf-8", "replace"))


@inline
def working_row(rows: Records, place: int, is_copy: bool) -> Record:
    """The row at that place, or a copy of it in the last row, which may change freely."""
    if is_copy:
        rows[len(rows) - 1] = rows[place]
    return rows[len(rows) - 1 if is_copy else place]


@inline
def accumulate(row: Record, peaks: Record, increment: float, least: float, is_warm: bool) -> bool:
    """One step of the test. Returns whether the sum stands above its threshold."""
    threshold = max(least, _HEADROOM * peaks.usual_peak)
    row.total = max(row.total + increment, 0.0)
    row.peak = max(row.peak, row.total)
    is_fault = is_warm and row.peak > threshold
    if row.total == 0 or (is_fault and row.total < row.peak - _FALL_BITS):
        peaks.n_alarms += is_fault
        if not is_fault or peaks.n_alarms >= MOST_ALARMS:
            peaks.usual_peak = max(peaks.usual_peak, row.peak)
            peaks.n_alarms *= not is_fault
        row.total, row.peak, row.is_reported = 0.0, 0.0, False
    return bool(row.total > threshold)
