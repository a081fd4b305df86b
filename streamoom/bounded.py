"""What the models around the predictors share: a lock, fixed parameters and a memory bound."""

import copy
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable
from typing import Any, Generic, Self, TypeVar

from river import base

from streamoom.parameters import number
from streamoom.state import Persistent, State, require
from streamoom.symbols import Symbol, brief, footprint

Value = TypeVar("Value")
Features = dict[Any, Any]

_MAX_MEMORY_MB = 2**20
_ENTRY_BYTES = 300  # a place in two dicts that have just doubled, and a small value


class Bounded(Persistent, base.Estimator):
    """A model that runs on the parameters it was made with. Assigning to one changes its clones."""

    def _keep(self, **parameters: Any) -> None:
        self._parameters = parameters
        self._lock = threading.RLock()

    def _start_from(self, state: State) -> None:
        type(self).__init__(self, **state["parameters"])

    def clone(self, new_params: Features | None = None, include_attributes: bool = False) -> Self:
        """A fresh model with the same parameters; with `include_attributes`, a full copy."""
        if not include_attributes:
            return super().clone(new_params)
        twin = copy.deepcopy(self)
        twin.mutate(new_params or {})  # which refuses any, and names it
        return twin


def max_bytes(max_memory_mb: Any) -> int:
    return int(number("max_memory_mb", max_memory_mb, 1, _MAX_MEMORY_MB) * 2**20)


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
