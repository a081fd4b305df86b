"""The last symbols of each sequence, as features for river's learners."""

from typing import Any

from river import base

from streamoom._core.estimator import Estimator, Features, max_bytes
from streamoom._core.interrupts import deferred_interrupts
from streamoom._core.lru import Recent
from streamoom._core.parameters import flag, whole_number
from streamoom._core.symbols import (
    Symbol,
    check_key,
    check_symbol,
    end_symbols,
    footprint,
    key_of,
    spelling,
)
from streamoom._storage.state import State, checked_int, require

MAX_ORDER = 1_000

Lags = tuple[Symbol, ...]  # the latest first


class History(Estimator, base.Transformer):
    """Replaces `x` by the last targets of its sequence: `lag1` is the latest.

    A lag from before the start of the sequence is None. Equal symbols, such as `1`, `1.0` and
    `np.int64(1)`, give the same features.

    Parameters
    ----------
    order
        How many lags.
    key
        The field of `x` that tells interleaved sequences apart.
    end
        A symbol that closes its sequence, or a list of them.
    one_hot
        Give numbers, which every learner takes. False gives the symbols themselves, as in
        `{"lag1": "open"}`, which suits trees with `nominal_attributes`.
    max_memory_mb
        The bound on `nbytes`. There the key that has been idle for longest is dropped.

    Examples
    --------
    >>> import streamoom as so
    >>> history = so.History(2, key="case")
    >>> history.learn_one({"case": 17}, "open")
    >>> history.transform_one({"case": 17})
    {"lag1='open'": 1, 'lag2=None': 1}
    """

    def __init__(
        self,
        order: int = 3,
        key: Symbol = None,
        end: Any = None,
        one_hot: bool = True,
        max_memory_mb: float = 256,
    ) -> None:
        self.order, self.key, self.end = order, key, end
        self.one_hot, self.max_memory_mb = one_hot, max_memory_mb
        order = whole_number("order", order, 0, MAX_ORDER)
        if key is not None:
            check_symbol(key, "key")
        if isinstance(end, list | set):
            end = end_symbols(end)
        self._one_hot = flag("one_hot", one_hot)
        self._field, self._ends = key, frozenset(end_symbols(end))
        self._names = [f"lag{lag + 1}" for lag in range(order)]
        self._start: Lags = (None,) * order
        self._open = Recent[Lags](max_bytes(max_memory_mb), footprint)
        self._keep(order=order, key=key, end=end, one_hot=one_hot, max_memory_mb=max_memory_mb)

    @property
    def _supervised(self) -> bool:
        return True  # so that a pipeline passes `y`, and only after it has transformed `x`

    def _key(self, x: Features) -> Symbol:
        if self._field is None:
            return None
        key: Symbol = key_of(x, self._field)
        check_key(key)
        return key

    def transform_one(self, x: Features) -> Features:
        """The lags of this sequence, and no other field of `x`."""
        key = self._key(x)
        with self._lock:
            lags = zip(self._names, self._open.entries.get(key, self._start), strict=True)
        return {f"{name}={spelling(lag)}": 1 for name, lag in lags} if self._one_hot else dict(lags)

    def learn_one(self, x: Features, y: Any) -> None:
        """Add `y` to its sequence."""
        key = self._key(x)
        check_symbol(y)
        if y in self._ends:
            self.end_sequence(x)
            return
        with self._lock:
            lags = (y, *self._open.entries.get(key, self._start))[:-1]
            try:
                self._open.put(key, lags)
            except BaseException:  # deferring interrupts would double the time of each call
                if self._open.cost(key, lags) <= self._open.budget:
                    self._put_again(key, lags)
                raise

    def _put_again(self, key: Symbol, lags: Lags) -> None:
        """Finish a `put` that was interrupted, and count the memory afresh."""
        with deferred_interrupts():
            torn, self._open = self._open, Recent[Lags](self._open.budget, footprint)
            self._open.n_dropped = torn.n_dropped
            torn.entries.pop(key, None)
            for entry in (*torn.entries.items(), (key, lags)):
                self._open.put(*entry)

    def end_sequence(self, x: Features) -> None:
        """Drop this sequence's history."""
        key = self._key(x)
        with self._lock, deferred_interrupts():
            self._open.discard(key)

    @property
    def nbytes(self) -> int:
        """The memory held, in bytes."""
        return self._open.nbytes

    @property
    def n_open_keys(self) -> int:
        """How many sequences have a history."""
        return len(self._open.entries)

    @property
    def n_dropped_keys(self) -> int:
        """Keys that were still open when the memory bound displaced them."""
        return self._open.n_dropped

    def _export(self) -> State:
        with self._lock:
            return {
                "parameters": dict(self._parameters),
                "keys": list(self._open.entries),
                "lags": list(self._open.entries.values()),
                "n_dropped_keys": self._open.n_dropped,
            }

    def _restore(self, state: State) -> None:
        self._start_from(state)
        for lags in state["lags"]:
            require(type(lags) is tuple and len(lags) == len(self._start), "a history")
            hash(lags)
        self._open.refill(state["keys"], state["lags"], "the list of keys")
        self._open.n_dropped = checked_int(state["n_dropped_keys"], "n_dropped_keys")
