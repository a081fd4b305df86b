"""A mapping within a budget of memory."""

from collections import OrderedDict
from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar

from streamoom._core.symbols import Symbol, brief, footprint
from streamoom._storage.state import require

Value = TypeVar("Value")

_ENTRY_BYTES = 300  # a place in two dicts that have just doubled, and a small value


class Recent(Generic[Value]):
    """A mapping with a budget in bytes, which forgets its least recently used entries.

    Read through `entries`, and call its `move_to_end` to mark a use.
    """

    def __init__(self, budget: float, size: Callable[[Value], int] = lambda _: 0) -> None:
        self.entries: OrderedDict[Symbol, Value] = OrderedDict()  # the least recently used first
        self.budget = int(budget)
        self.nbytes = 0
        self.n_dropped = 0
        self._size = size
        # Equal keys can differ in size, as 1 and 1.0 do, so each entry's cost is kept.
        self._costs: dict[Symbol, int] = {}

    def cost(self, key: Symbol, value: Value) -> int:
        return _ENTRY_BYTES + footprint(key) + self._size(value)

    def require_room(self, nbytes: int, what: Any) -> None:
        if nbytes > self.budget:
            raise ValueError(
                f"{brief(what)} takes {nbytes:,} bytes, and this max_memory_mb leaves "
                f"{self.budget:,} for it"
            )

    def put(self, key: Symbol, value: Value) -> list[Value]:
        """Make this the latest entry, and return the values that it displaced."""
        cost = self.cost(key, value)
        self.require_room(cost, (key, value))
        self.discard(key)
        displaced = []
        while self.nbytes + cost > self.budget:
            stalest = next(iter(self.entries))
            displaced.append(self.entries[stalest])
            self.discard(stalest)
            self.n_dropped += 1
        self._costs[key], self.entries[key] = cost, value
        self.nbytes += cost
        return displaced

    def discard(self, key: Symbol) -> None:
        if key in self.entries:
            del self.entries[key]
            self.nbytes -= self._costs.pop(key)

    def refill(self, keys: list[Any], values: Iterable[Value], what: str) -> None:
        """Take saved entries, the least recently used first."""
        require(type(keys) is list, what)
        for key, value in zip(keys, values, strict=True):
            self.put(key, value)
        require(len(self.entries) == len(keys), what)
