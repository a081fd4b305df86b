"""A mapping within a budget of memory."""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, TypeVar

from streamoom._core.symbols import Symbol, brief, footprint
from streamoom._storage.state import require

Value = TypeVar("Value")

_ENTRY_BYTES = 300  # a place in two dicts that have just doubled, and a small value


class Recent(Generic[Value]):
    """A mapping with a budget in bytes, which forgets its least recently used entries.

    Read through `entries`, and call its `move_to_end` to mark a use.
    """

    def __init__(self, budget: float, size: Callable[[Value], int] | None = None) -> None:
        self.entries: OrderedDict[Symbol, Value] = OrderedDict()  # the least recently used first
        self.budget = int(budget)
        self.nbytes = 0
        self.n_dropped = 0
        self._size = size
        self._costs: dict[Symbol, int] = {}  # as they were charged, if values have a size

    def cost(self, key: Symbol, value: Value) -> int:
        return _ENTRY_BYTES + footprint(key) + (self._size(value) if self._size else 0)

    @property
    def overflows(self) -> bool:
        return self.nbytes > self.budget

    def require_room(self, nbytes: int, what: Any) -> None:
        if nbytes > self.budget:
            raise ValueError(
                f"{brief(what)} takes {nbytes:,} bytes, and this max_memory_mb leaves "
                f"{self.budget:,} for it"
            )

    def put(self, key: Symbol, value: Value) -> list[Value]:
        """Make this the latest entry, and return the values that it displaced."""
        self.require_room(self.cost(key, value), (key, value))
        self.discard(key)
        self.add(key, value)
        displaced = []
        for stalest, held in self.surplus():
            displaced.append(held)
            self.discard(stalest)
        return displaced

    def add(self, key: Symbol, value: Value) -> None:
        """Enter a key that is absent, even beyond the budget."""
        cost = self.cost(key, value)
        if self._size:
            self._costs[key] = cost
        self.entries[key] = value
        self.nbytes += cost

    def surplus(self) -> Iterator[tuple[Symbol, Value]]:
        """The stalest entry, for as long as the budget is exceeded. The caller discards each."""
        while self.overflows:
            yield next(iter(self.entries.items()))
            self.n_dropped += 1

    def discard(self, key: Symbol) -> None:
        if key in self.entries:
            value = self.entries.pop(key)
            self.nbytes -= self._costs.pop(key) if self._size else self.cost(key, value)

    def refill(self, keys: list[Any], values: Iterable[Value], what: str) -> None:
        """Take saved entries, the least recently used first."""
        require(type(keys) is list, what)
        for key, value in zip(keys, values, strict=True):
            self.put(key, value)
        require(len(self.entries) == len(keys), what)
