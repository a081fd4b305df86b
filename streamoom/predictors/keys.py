"""The open keys, the slot of each one's history, and the order in which they were last used."""

from collections.abc import Collection
from typing import Any

from streamoom._core.lru import Recent
from streamoom._core.symbols import Symbol, brief, check_key, footprint
from streamoom._native.jit import Integers
from streamoom.predictors.histories import FIRST_KEYED

_ENTRY_BYTES = 200  # a key's place in an ordered dict, with slack
_USUAL_KEY_BYTES = 100


class Keys(Recent[int]):
    """Maps keys to slots. `nbytes` counts only the keys themselves.

    A slot's memory is never freed, so long keys cannot have it. They leave slots idle instead.
    """

    def __init__(self, most_bytes: int, slot_bytes: int) -> None:
        super().__init__(0)
        self.slot_bytes = slot_bytes
        self.n_slots = FIRST_KEYED  # ever in use at once
        self._usual_bytes = slot_bytes + _ENTRY_BYTES + _USUAL_KEY_BYTES
        self._largest_key = _USUAL_KEY_BYTES * (most_bytes // self._usual_bytes - 1)
        self._free: list[int] = []

    def cost(self, key: Symbol, value: int) -> int:
        return footprint(key)

    def needed_bytes(self, new: Collection[Symbol] = ()) -> int:
        """The budget under which these keys can open without any being dropped."""
        own_bytes = self.nbytes + sum(map(footprint, new)) if new else self.nbytes
        n_keys = max(len(self.entries) + len(new), -(-own_bytes // _USUAL_KEY_BYTES))
        return (n_keys + 1) * self._usual_bytes

    @property
    def overflows(self) -> bool:
        return self.needed_bytes() > self.budget

    def slots_within(self, budget: int) -> int:
        return FIRST_KEYED + budget // self._usual_bytes

    @property
    def held_bytes(self) -> int:
        """All but the histories."""
        return self.nbytes + _ENTRY_BYTES * (self.n_slots - FIRST_KEYED)

    @property
    def next_slot(self) -> int:
        return self._free[-1] if self._free else self.n_slots

    def check(self, key: Any) -> None:
        check_key(key)
        if footprint(key) > self._largest_key:
            raise ValueError(f"the key {brief(key)} is too large for this max_memory_mb")

    def open(self, key: Symbol) -> int:
        if not self._free:
            self.n_slots += 1
            self._free.append(self.n_slots - 1)
        self.add(key, slot := self._free.pop())
        return slot

    def close(self, key: Symbol) -> None:
        self._free.append(self.entries[key])
        self.discard(key)

    def rebuild(self, lengths: Integers) -> None:
        """Keep the keys whose histories have symbols, and make all else agree with them."""
        for key in [key for key, slot in self.entries.items() if lengths[slot] == 0]:
            del self.entries[key]
        self._free = sorted(set(range(FIRST_KEYED, self.n_slots)) - set(self.entries.values()))
        self.nbytes = sum(map(footprint, self.entries))
