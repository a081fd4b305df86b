"""The open keys, the slot of each one's history, and the order in which they were last used."""

from collections import OrderedDict
from collections.abc import Collection
from typing import Any

from streamoom._core.symbols import Symbol, brief, check_key, footprint
from streamoom._native.jit import Integers
from streamoom.predictors.histories import FIRST_KEYED

_ENTRY_BYTES = 200  # a key's place in an ordered dict, with slack
_USUAL_KEY_BYTES = 100  # longer keys leave room for fewer


class Keys:
    def __init__(self, max_bytes: int, slot_bytes: int) -> None:
        self.slots: OrderedDict[Symbol, int] = OrderedDict()  # the least recently used first
        self.max_keys = max_bytes // (slot_bytes + _ENTRY_BYTES + _USUAL_KEY_BYTES) - 1
        self._max_key_bytes = _USUAL_KEY_BYTES * self.max_keys
        self.slot_bytes = slot_bytes
        self.n_dropped = 0
        self.n_slots = FIRST_KEYED  # ever in use at once
        self._free: list[int] = []
        self._key_bytes = 0

    @property
    def nbytes(self) -> int:
        """Without the histories."""
        return self._key_bytes + _ENTRY_BYTES * (self.n_slots - FIRST_KEYED)

    @property
    def next_slot(self) -> int:
        return self._free[-1] if self._free else self.n_slots

    def check(self, key: Any) -> None:
        check_key(key)
        if footprint(key) > self._max_key_bytes:
            raise ValueError(f"the key {brief(key)} is too large for this max_memory_mb")

    def fits(self, new: Collection[Symbol] = ()) -> bool:
        """Whether these keys can open without any being dropped."""
        key_bytes = self._key_bytes + sum(map(footprint, new)) if new else self._key_bytes
        return len(self.slots) + len(new) <= self.max_keys and key_bytes <= self._max_key_bytes

    def open(self, key: Symbol) -> int:
        self._key_bytes += footprint(key)
        if not self._free:
            self.n_slots += 1
            self._free.append(self.n_slots - 1)
        slot = self.slots[key] = self._free.pop()
        return slot

    def rebuild(self, lengths: Integers) -> None:
        """Keep the keys whose histories have symbols, and make all else agree with them."""
        self.slots = OrderedDict(item for item in self.slots.items() if lengths[item[1]] > 0)
        self._free = sorted(set(range(FIRST_KEYED, self.n_slots)) - set(self.slots.values()))
        self._key_bytes = sum(map(footprint, self.slots))

    def close(self, key: Symbol) -> None:
        self._free.append(self.slots.pop(key))
        self._key_bytes -= footprint(key)
