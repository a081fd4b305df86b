"""Learns a timed stream's calm stretches in one compiled loop, exactly as `detect_one` would.

Whatever is rare is left to `detect_one`: an alarm, a silence, a new symbol or key, and an end.
"""

from collections import deque
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any

import numpy as np

from streamoom._core.interrupts import deferred_interrupts
from streamoom._native.jit import Floats, Integers, wide
from streamoom._native.pinning import Address, pinned_at
from streamoom.anomaly import symbol_rule, wait_rule
from streamoom.anomaly.cusum import row_hash
from streamoom.anomaly.monitors import SymbolMonitor
from streamoom.anomaly.probes import n_symbols
from streamoom.anomaly.scores import LEARN, NEW, SCORE, USUAL, Surprise
from streamoom.context.table import Table
from streamoom.predictors import step
from streamoom.predictors.histories import UNKEYED
from streamoom.predictors.kernels import Kernels
from streamoom.predictors.records.durations import Durations

_SLOT, _CODE, _KEY_HASH, _SYMBOL_HASH = range(4)  # the rows of `events`
_COMPILED: dict[Kernels, Callable[..., int]] = {}


def suits(detector: Any) -> bool:
    """Whether the detector has the default rule, and a model whose only field is the time."""
    monitor = detector._monitor
    is_timed = isinstance(monitor, SymbolMonitor) and monitor._waits is not None
    return is_timed and detector.false_alarm_rate is None and not detector.model._schema.names


def detect(
    detector: Any, symbols: Sequence[Any], keys: Sequence[Any] | None, times: Floats
) -> tuple[int, Surprise]:
    """`detect_one` for each event, up to the first rare one or else the last.

    Returns that event's place and its score. No event before it is an alarm. `times` are in
    seconds, and the caller has checked them.
    """
    model = detector.model
    with deferred_interrupts(), detector._lock:
        with model._lock:
            place, judged = _learn_calm(detector._monitor, symbols[:-1], keys, times)
        x = {model.time: float(times[place])} | ({} if keys is None else {model.key: keys[place]})
        return place, detector._monitor.step(x, symbols[place], True, judged)


def _learn_calm(
    monitor: Any, symbols: Sequence[Any], keys: Sequence[Any] | None, times: Floats
) -> tuple[int, tuple[int, float] | None]:
    """How many events it learnt, and the verdict on the next one's wait, if it learnt that too."""
    model, rule, waits = monitor._model, monitor._rule, monitor._waits
    engine, part = model._engine, model._records.arrays
    symbols = list(takewhile(engine.alphabet.codes.__contains__, symbols))
    if not engine.ends.isdisjoint(symbols):
        symbols = list(takewhile(lambda symbol: symbol not in engine.ends, symbols))
    if keys is not None:
        keys = list(takewhile(engine.keys.entries.__contains__, keys[: len(symbols)]))
        symbols = symbols[: len(keys)]
    if not (symbols and monitor._is_warm):
        return 0, None
    events, judged = np.empty((4, len(symbols)), np.int64), np.full(2, -1.0)
    events[_CODE] = list(map(engine.alphabet.codes.__getitem__, symbols))
    events[_SYMBOL_HASH] = _hashes(symbols)
    events[_SLOT] = UNKEYED if keys is None else list(map(engine.keys.entries.__getitem__, keys))
    events[_KEY_HASH] = row_hash(None) if keys is None else _hashes(keys)
    tables, time_input = (rule._tables, waits._tables), engine.shared.inputs.view(np.float64)
    arguments = *tables, part.waits, part.rows, events, np.array(times, float), time_input, judged
    if engine.kernels not in _COMPILED:
        _COMPILED[engine.kernels] = engine.kernels.compile(_learn, *arguments, 0)
    count = _COMPILED[engine.kernels](engine.pinned.address, *arguments, n_symbols(model))
    deque(map(waits._silences.note_event, times[:count].tolist()), 0)
    deque(map(engine.keys.entries.move_to_end, (keys or ())[:count]), 0)
    if engine.shared.schedule["waiting"][0]:
        engine.upkeep()
    return count, (int(judged[0]), float(judged[1])) if judged[0] >= 0 else None


def _hashes(values: Sequence[Any]) -> list[int]:
    known = {value: row_hash(value) for value in set(values)}
    return list(map(known.__getitem__, values))


def _learn(
    address: Address,
    of_symbols: symbol_rule.SymbolTables,
    of_waits: wait_rule.WaitTables,
    durations: Durations,
    rows: Table,
    events: Integers,
    times: Floats,
    time_input: Floats,
    judged: Floats,
    n_known: int,
) -> int:
    """Learn events until one is rare, and return how many.

    `judged` gets the verdict and the bits of the wait at which it stops, if that was learnt.
    """
    shared = pinned_at(address).shared
    histories = shared.histories
    first = histories.states.shape[1] - len(of_waits.situation)
    for t in range(events.shape[1]):
        slot, code, time = events[_SLOT, t], events[_CODE, t], times[t]
        if shared.schedule[0].waiting:
            return t
        time_input[0] = time
        bits = step.step(address, slot, code, wide(step.SCORE))
        head, key, timing, wait_bits = histories.heads[slot], events[_KEY_HASH, t], wide(USUAL), 0.0
        has_wait = head.length > 0 and head.has_time > 0 and time >= head.time
        if has_wait:
            wait = key, head.time, time - head.time, wide(LEARN)
            situation = histories.states[slot, first:]
            timing, wait_bits = wait_rule.judge_wait(of_waits, durations, rows, situation, *wait)
        event = key, events[_SYMBOL_HASH, t], bits, False, shared.stream[0].clock, n_known
        if (
            timing >= NEW
            or symbol_rule.judge_symbol(of_symbols, *event, wide(SCORE), timing) >= NEW
        ):
            if has_wait:
                judged[0], judged[1] = timing, wait_bits
            return t
        symbol_rule.judge_symbol(of_symbols, *event, wide(LEARN), timing)
        step.step(address, slot, code, wide(step.LEARN))
    return int(events.shape[1])
