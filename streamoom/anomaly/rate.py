"""The rule for an explicit `false_alarm_rate`: the highest share of recent scores are alarms."""

import math
from typing import Annotated

from streamoom._core.interrupts import deferred_interrupts
from streamoom._core.lru import Recent
from streamoom._core.parameters import number
from streamoom._core.symbols import Symbol
from streamoom._storage.fields import Saved, exported, fill
from streamoom._storage.state import State, checked_int
from streamoom.anomaly.quantiles import ADD_TO_ALL, new_windows, restore_windows
from streamoom.anomaly.scores import ECHO, NEW, UNLIKELY, USUAL

LEAST_RATE, GREATEST_RATE = 1e-9, 0.25

# Scores are not quite exchangeable: a rare symbol's bits creep up as the stream grows. So alarms
# past an allowance are a debt, and each beyond the first few lifts the threshold a little.
_ALLOWANCE = 1.25  # times the rate
_FREE_DEBT, _MOST_DEBT, _BITS_PER_DEBT = 3.0, 19.0, 0.25
# An anomaly spoils the context of the next few events. They raise an alarm only if they exceed
# the threshold by `_ECHO_MARGIN` times as much as it did. A slight anomaly has a short echo.
_LONGEST_ECHO, _ECHO_PER_BIT, _ECHO_MARGIN = 16, 4, 2.0
_ECHO_BYTES = 2**18


class RateRule:
    """Flags the highest share of the scores, but never one of `least_bits` or fewer."""

    debt: Annotated[float, Saved(0, _MOST_DEBT)]

    def __init__(self, rate: float, least_bits: float) -> None:
        self.debt, self._rate, self._least_bits = 0.0, rate, least_bits
        self._windows = new_windows(rate)
        self._count, self._quantile = self._windows["count"].data, self._windows["quantile"].data
        # At a high rate, long echoes would leave few events that could raise an alarm.
        self._echo_length = min(_LONGEST_ECHO, int(0.5 / rate))
        self._echoes = Recent[tuple[int, float]](_ECHO_BYTES)  # key -> events left, highest bits

    @property
    def threshold(self) -> float:
        if self._rate * (self._count[0] + 1) < 0.5:
            return math.inf
        lift = _BITS_PER_DEBT * max(self.debt - _FREE_DEBT, 0.0)
        return max(self._quantile[0] + lift, self._least_bits)

    def judge(self, key: Symbol, bits: float, is_new: bool, learn: bool) -> int:
        """The verdict on an event, which with `learn` also joins the window."""
        echo, threshold = self._echoes.entries.get(key), self.threshold
        if echo and bits <= echo[1] and not is_new:
            verdict = ECHO
        else:
            verdict = USUAL if bits <= threshold else NEW if is_new else UNLIKELY
        if learn:
            if verdict >= NEW:
                excess = bits - threshold
                length = min(math.ceil(_ECHO_PER_BIT * excess), self._echo_length)
                self._set_echo(key, (length, threshold + _ECHO_MARGIN * excess))
            elif echo and echo[0] > 1:
                self._echoes.entries[key] = echo[0] - 1, echo[1]
            elif echo:
                self._set_echo(key, None)
            debt = self.debt + (verdict >= NEW) - _ALLOWANCE * self._rate
            self.debt = min(max(debt, 0.0), _MOST_DEBT)
            ADD_TO_ALL.call(self._windows, bits)
        return verdict

    def _set_echo(self, key: Symbol, echo: tuple[int, float] | None) -> None:
        with deferred_interrupts():
            if echo and self._echoes.cost(key, echo) <= self._echoes.budget:
                self._echoes.put(key, echo)
            else:
                self._echoes.discard(key)

    @property
    def nbytes(self) -> int:
        return self._windows.nbytes + self._echoes.nbytes

    def export(self) -> State:
        echoes = self._echoes.entries
        keyed = {"echo_keys": list(echoes), "echoes": list(echoes.values())}
        return {**exported(self), "windows": exported(self._windows), **keyed}

    def restore(self, state: State) -> None:
        fill(self, state)
        restore_windows(self._windows, state["windows"])
        echoes = [
            (checked_int(left, "an echo", 1, _LONGEST_ECHO), number("an echo", bits, 0))
            for left, bits in state["echoes"]
        ]
        self._echoes.refill(state["echo_keys"], echoes, "the list of echoes")
