"""The default rule for symbols: one alarm for each incident. docs/alarms.md describes it."""

import math
from typing import NamedTuple

import numpy as np

from streamoom._core.symbols import Symbol, footprint
from streamoom._native import arrays
from streamoom._native.jit import Entry, Record, Records, inline, kernel, record
from streamoom._storage.fields import UNLIMITED, exported, fill, saved
from streamoom._storage.state import State
from streamoom.anomaly.cusum import MOST_ALARMS, PEAKS, SUM, accumulate, row_hash, working_row
from streamoom.anomaly.outliers import ENOUGH_SCORES, TAIL_SHARE, add_capped, outlier_threshold
from streamoom.anomaly.quantiles import add_score, keep_latest_block, new_windows, restore_windows
from streamoom.anomaly.scores import ECHO, NEW, REPEAT, RUN, SCORE, STORM, UNLIKELY, USUAL, WARM_UP
from streamoom.context.table import mix

_NOTABLE_BITS = 3.0  # a cheaper event counts neither as a new symbol nor as a known fault

# An outlier lies beyond the tail by a margin, plus the bits over which the tail fell tenfold, up
# to a limit. At first it must also cost this much more than a uniform choice would.
_MARGIN_BITS, _MOST_MARGIN_BITS, _PRIOR_MARGIN_BITS = 2.5, 6.0, 6.0
_SETTLED = 1_500  # scores, before which the tail is only the highest of them

# An incident ends after this many calm events of its key, for each outlier in it, up to a limit.
_CALM_EVENTS, _MOST_CALM_EVENTS = 16, 400
_LASTING = 16  # outliers, after which an incident is a change that the threshold must follow

# A new symbol is an alarm if it costs this much, and few others came of late.
_LEAST_NEW_BITS, _FEW_NEW, _NEW_WINDOW = 5.0, 3, 20_000

# A run is tested against the usual codelengths, with their chances tilted by 2 ** (bits / 2).
_RUN_BITS, _RUN_CAP, _RUN_LEAK, _RUN_MEMORY = 18.0, 12.0, 0.1, 2_000
# A storm is tested against a symbol's usual share, with half of all events given to it.
_STORM_BITS, _STORM_CAP, _STORM_MEMORY = 30.0, 2.0, 5_000
_STORM_LEAK = 0.02  # ends the storm of a symbol that has come to be the only one

_TAIL, _COMMON = range(2)  # the windows for one score in a thousand, and in a hundred
_KEY_ROWS, _SYMBOL_ROWS, _FAULT_ROWS = 2048, 1024, 256
_STALE = 10_000  # events, after which a key in an incident may lose its row to another
_HASHES, _HASHED_BYTES = 1024, 400  # how many hashes are kept at hand, and of how large a value

_HEAD = record(
    clock=saved(np.int64),
    new_at=saved(np.int64, shape=(_FEW_NEW,)),  # when the last new symbols came, the latest first
    tilt=saved(np.float64, 1),  # the mean of 2 ** (bits / 2)
    n_storms=saved(np.float64),  # a leaking count
    **PEAKS,
)
_KEY = record(
    hash=saved(np.uint32),
    seen=saved(np.int64),
    previous=saved(np.uint32),  # the hash of its last symbol
    was_new=saved(np.bool_),
    calm_needed=saved(np.int16),  # to end its incident
    n_outliers=saved(np.int32),  # in that incident
    **SUM,
)
_SYMBOL = record(
    hash=saved(np.uint32), seen=saved(np.int64), weight=saved(np.float64), **SUM, **PEAKS
)
_FAULT = record(hash=saved(np.int64, *UNLIMITED), bits=saved(np.float32), n_alarms=saved(np.int16))


class SymbolTables(NamedTuple):
    """The rule's rows, found by hash. The last of `head`, `keys` and `symbols` is for copies."""

    head: Records
    windows: Records
    keys: Records
    symbols: Records
    faults: Records


class SymbolRule:
    def __init__(self) -> None:
        self._tables = SymbolTables(
            np.zeros(2, _HEAD),
            new_windows(TAIL_SHARE, 10 * TAIL_SHARE),
            np.zeros(_KEY_ROWS + 1, _KEY),
            np.zeros(_SYMBOL_ROWS + 1, _SYMBOL),
            np.zeros(_FAULT_ROWS, _FAULT),
        )
        self._tables.head["tilt"] = 1
        self._hashes: dict[Symbol, int] = {}

    def _hash(self, value: Symbol) -> int:
        found = row_hash(value)
        if len(self._hashes) == _HASHES:
            self._hashes.clear()
        if footprint(value) <= _HASHED_BYTES:
            self._hashes[value] = found
        return found

    def judge(
        self,
        key: Symbol,
        symbol: Symbol,
        bits: float,
        is_new: bool,
        n_learnt: int,
        n_symbols: int,
        job: int,
        timing: int = USUAL,
    ) -> int:
        """The verdict on an event. Unless the job is `SCORE`, the rule also learns it.

        `timing` is the verdict on its wait, which joins the same incidents.
        """
        key_hash = self._hashes.get(key) or self._hash(key)
        symbol_hash = self._hashes.get(symbol) or self._hash(symbol)
        verdict: int = _JUDGE.call(
            self._tables, key_hash, symbol_hash, bits, is_new, n_learnt, n_symbols, job, timing
        )
        return verdict

    def threshold(self, n_learnt: int, n_symbols: int) -> float:
        return _threshold(self._tables.windows, n_learnt, n_symbols)

    @property
    def nbytes(self) -> int:
        return arrays.nbytes(self._tables) + _HASHES * _HASHED_BYTES

    def _saved_rows(self) -> dict[str, Records]:
        head, _, keys, symbols, faults = self._tables
        return {"head": head[:-1], "keys": keys[:-1], "symbols": symbols[:-1], "faults": faults}

    def export(self) -> State:
        state = {name: exported(rows) for name, rows in self._saved_rows().items()}
        return state | {"windows": exported(self._tables.windows)}

    def restore(self, state: State) -> None:
        for name, rows in self._saved_rows().items():
            fill(rows, state[name])
        restore_windows(self._tables.windows, state["windows"])


@inline
def _key_row(keys: Records, key_hash: int, clock: int, is_copy: bool) -> Record:
    held = keys[key_hash % _KEY_ROWS]
    is_taken = held.hash != key_hash and held.calm_needed > 0 and clock - held.seen < _STALE
    row = working_row(keys, key_hash % _KEY_ROWS, is_copy or is_taken)
    if row.hash != key_hash:
        row.hash, row.previous, row.was_new, row.calm_needed = key_hash, 0, False, 0
        row.total, row.peak, row.is_reported = 0.0, 0.0, False
    row.seen = clock
    return row


@inline
def _symbol_row(symbols: Records, symbol_hash: int, clock: int, is_copy: bool) -> Record:
    """A symbol's row. Of two with one place, the rarer gets a blank one, and so no storm."""
    held = symbols[symbol_hash % _SYMBOL_ROWS]
    is_in_use = held.weight > 0 and held.total > clock - held.seen - _STORM_BITS
    is_taken = is_in_use and held.hash != symbol_hash
    row = working_row(symbols, symbol_hash % _SYMBOL_ROWS, is_copy or is_taken)
    if row.hash != symbol_hash:
        row.hash, row.seen, row.weight, row.usual_peak, row.n_alarms = symbol_hash, clock, 0, 0, 0
        row.total, row.peak, row.is_reported = 0.0, 0.0, False
    return row


@inline
def _is_storm(row: Record, clock: int, is_warm: bool) -> bool:
    gap = max(clock - row.seen, 1)
    accumulate(row, row, 1.0 - gap, _STORM_BITS, is_warm)  # each other event costs one bit
    row.weight *= math.exp(-gap / _STORM_MEMORY)
    # The share is overstated while few events have been seen.
    events = _STORM_MEMORY * -math.expm1(-clock / _STORM_MEMORY)
    share = min((row.weight + 1) / events, 1.0)
    row.seen, row.weight = clock, row.weight + 1
    gain = min(math.log2((1 + share) / (2 * share)) - _STORM_LEAK, _STORM_CAP)
    return accumulate(row, row, gain, _STORM_BITS, is_warm)


@inline
def _is_run(head: Record, key: Record, bits: float, is_warm: bool) -> bool:
    exponent, increment = min(bits, _RUN_CAP) / 2, -math.inf
    if head.clock > ENOUGH_SCORES:
        increment = exponent - math.log2(head.tilt) - _RUN_LEAK
    if key.calm_needed == 0 or 2**exponent > head.tilt:  # a storm is cheap, and must not lower it
        head.tilt = max(head.tilt + (2**exponent - head.tilt) / min(head.clock, _RUN_MEMORY), 1.0)
    return accumulate(key, head, increment, _RUN_BITS, is_warm)


@inline
def _count_recent_new(head: Record, n_learnt: int) -> int:
    """Note a new symbol, and count the others of late, but not in a stream's first quarter."""
    count = 0
    for k in range(_FEW_NEW - 1, -1, -1):
        count += head.new_at[k] >= max(n_learnt // 4, n_learnt - _NEW_WINDOW)
        head.new_at[k] = head.new_at[k - 1] if k > 0 else n_learnt
    return count


@inline
def _recurs(tables: SymbolTables, fault_hash: int, bits: float, is_calm: bool, job: int) -> bool:
    """Whether this is a known fault again, which the model finds less surprising than at first."""
    fault = tables.faults[fault_hash % _FAULT_ROWS]
    if fault.hash != fault_hash or not 0 < fault.n_alarms < MOST_ALARMS:
        return False
    is_fault = is_calm and bits > max(
        fault.bits / 4, _NOTABLE_BITS, tables.windows[_COMMON].quantile + 1
    )
    if job != SCORE:
        fault.n_alarms = fault.n_alarms + 1 if is_fault else MOST_ALARMS
    return bool(is_fault)


@kernel
def _threshold(windows: Records, n_learnt: int, n_symbols: int) -> float:
    prior = math.log2(n_symbols + 1) + _PRIOR_MARGIN_BITS
    fall = max(windows[_TAIL].quantile - windows[_COMMON].quantile, 0.0) * (
        windows[_TAIL].count > _SETTLED
    )
    return outlier_threshold(
        windows[_TAIL], min(_MARGIN_BITS + fall, _MOST_MARGIN_BITS), n_learnt, prior
    )


@kernel
def judge_symbol(
    tables: SymbolTables,
    key_hash: int,
    symbol_hash: int,
    bits: float,
    is_new: bool,
    n_learnt: int,
    n_symbols: int,
    job: int,
    timing: int,
) -> int:
    """The kernel of `SymbolRule.judge`."""
    is_copy, is_warm, window = job == SCORE, job != WARM_UP, tables.windows[_TAIL]
    head = working_row(tables.head, 0, is_copy)
    head.clock += 1
    key = _key_row(tables.keys, key_hash, head.clock, is_copy)
    symbol = _symbol_row(tables.symbols, symbol_hash, head.clock, is_copy)
    is_calm, transition = key.calm_needed == 0, mix(mix(0, key.previous), symbol_hash)

    is_outlier = is_warm and bits > _threshold(tables.windows, n_learnt, n_symbols)
    n_recent_new = (
        _count_recent_new(head, n_learnt) if is_new and bits > _NOTABLE_BITS else _FEW_NEW
    )
    is_rare_new = n_recent_new < _FEW_NEW and bits >= _LEAST_NEW_BITS
    recurs = _recurs(tables, transition, bits, is_calm, job)
    recurs |= _recurs(tables, symbol_hash, bits, is_calm, job)
    is_run = _is_run(head, key, bits, is_warm)
    is_storm = _is_storm(symbol, head.clock, is_warm)

    verdict = USUAL
    if is_warm:
        # No incident hides a new symbol, but several in a row are one.
        if is_new and (is_rare_new or is_outlier) and (is_calm or not key.was_new):
            verdict = NEW
        elif not is_calm:
            verdict = ECHO if is_outlier or is_run or is_storm or timing != USUAL else USUAL
        elif timing >= NEW:
            verdict = timing
        elif is_outlier or recurs:
            verdict = UNLIKELY if is_outlier else REPEAT
        elif is_run and not key.is_reported:
            verdict = RUN
        elif is_storm and not symbol.is_reported:
            verdict = STORM
        elif is_run or is_storm or timing == ECHO:
            verdict = ECHO
    if is_copy:
        return verdict

    if NEW <= verdict <= UNLIKELY and not recurs and (is_outlier or n_recent_new == 0):
        fault_hash = symbol_hash if is_new else transition
        fault = tables.faults[fault_hash % _FAULT_ROWS]
        if fault.hash != fault_hash:
            fault.hash, fault.bits = fault_hash, bits
            fault.n_alarms = 1 if is_outlier else MOST_ALARMS - 1
    # Where storms of any symbol keep coming, each is taken as usual at once.
    head.n_storms = max(head.n_storms + (verdict == STORM) - 1 / _STORM_MEMORY, 0.0)
    if verdict == STORM and head.n_storms > MOST_ALARMS - 1:
        symbol.n_alarms = MOST_ALARMS - 1
    key.n_outliers = min(key.n_outliers * (not is_calm) + is_outlier, _MOST_CALM_EVENTS)
    key.calm_needed = max(key.calm_needed - 1, 0)
    if verdict != USUAL:
        key.is_reported |= is_run or verdict >= NEW
        symbol.is_reported |= is_storm or verdict >= NEW
        wait = min(_CALM_EVENTS * max(key.n_outliers * is_outlier, 1), _MOST_CALM_EVENTS)
        key.calm_needed = max(key.calm_needed, wait)
    key.previous, key.was_new = symbol_hash, is_new
    # A cold model's first scores say nothing of later ones, nor do an incident's.
    if key.n_outliers > _LASTING or (is_calm and n_learnt >= ENOUGH_SCORES):
        add_capped(window, bits, is_outlier, window.quantile + 1)
        add_score(tables.windows[_COMMON], bits)
        # The first block is full of first sightings, so it goes as soon as there is a second.
        if window.count == 2 * window.block_size and head.clock < 3 * window.block_size:
            keep_latest_block(window)
    return verdict


_JUDGE = Entry(judge_symbol)
