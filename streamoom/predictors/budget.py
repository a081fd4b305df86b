"""How `max_memory_mb` is divided.

Symbols and keys come first: each is granted more as it needs it, up to a ceiling. The text and the
parts' tables share all the rest by weighted max-min fairness: one that needs less than its share
lends the difference to the others, and takes it back a step at a time.
"""

from collections.abc import Sequence
from typing import Annotated, ClassVar

from streamoom._storage.fields import Saved

FIXED_BYTES = 48_000  # small arrays and the Python objects

# Ceilings, as shares of the bound.
_SYMBOLS = 0.36  # room for a million in 1 GB
_CLOSED_ALPHABET = 0.6
_KEYS = 0.35  # room for 100,000 at the default bound
_KEYS_WITHOUT_FIELD = 0.04  # only `learn_sequence(keys=...)` can open any
_USUAL_SYMBOLS, _USUAL_SYMBOLS_WITHOUT_FIELD = 0.14, 0.25  # by which parts size themselves
_LEAST_FOR_TABLES, _USUAL_FOR_TABLES = 0.04, 0.12

_STEP, _LARGEST_STEP = 1 / 50, 2**23  # of the bound, and in bytes: moving more would be a pause
_GROWTH_PER_SYMBOL = 256  # bytes that a table usually gains, which sets the time between reviews
_SHORTEST_INTERVAL = 256


class Holder:
    """One that shares the memory which symbols and keys leave: the text, or a part."""

    name: ClassVar[str]  # in `weights`, in `forgotten` and in saved states
    memory_share = 0  # its claim, beside the others'. If 0, it needs no more than it starts with

    @property
    def nbytes(self) -> int:
        """The memory that it holds."""
        raise NotImplementedError

    @property
    def used_bytes(self) -> int:
        """With a `memory_share`: what it would need if its arrays had no spare capacity."""
        return 0

    def limit(self, max_bytes: int) -> None:
        """With a `memory_share`: keep to this many bytes from now on."""

    def count_forgotten(self) -> int:
        """How many rows or symbols it has dropped for want of memory."""
        return 0


class Budget:
    """In bytes. `closed_alphabet` is what one needs, or 0."""

    symbols: Annotated[int, Saved(1, "bound")]  # granted so far
    keys: Annotated[int, Saved(1, "bound")]
    next_review: Annotated[int, Saved()] = 0  # on the clock

    def __init__(self, bound: int, keyed: bool, closed_alphabet: int) -> None:
        self.bound, self._total = bound, bound - FIXED_BYTES
        total = self._total
        if closed_alphabet > _CLOSED_ALPHABET * total:
            needed = int((closed_alphabet / _CLOSED_ALPHABET + FIXED_BYTES) / 2**20) + 1
            raise ValueError(
                f"this alphabet needs max_memory_mb={needed} or more, not {bound / 2**20:g}"
            )
        self.step = min(int(_STEP * total), _LARGEST_STEP)
        self.least_quota = total // 1_000
        self.most_for_symbols = closed_alphabet or int(_SYMBOLS * total)
        usual = _USUAL_SYMBOLS if keyed else _USUAL_SYMBOLS_WITHOUT_FIELD
        rest = total - (closed_alphabet or int(usual * total))
        self.most_for_keys = int((_KEYS if keyed else _KEYS_WITHOUT_FIELD) * min(total, 1.2 * rest))
        self.usual_for_parts = rest - self.most_for_keys
        self.symbols = closed_alphabet or self.step
        self.keys = min(self.step, self.most_for_keys)

    def make_room(self, reserved: int, closed: bool) -> None:
        """Lower the ceilings, if with the parts' `reserved` bytes they would starve the tables."""
        ceilings = self.most_for_keys + (0 if closed else self.most_for_symbols)
        room = (
            int((1 - _USUAL_FOR_TABLES) * self._total) - reserved - closed * self.most_for_symbols
        )
        if room < ceilings // 4:
            raise ValueError(
                f"these fields and symbols need a larger max_memory_mb than {self.bound / 2**20:g}"
            )
        if room < ceilings:
            self.most_for_keys = self.most_for_keys * room // ceilings
            self.most_for_symbols = self.most_for_symbols if closed else room - self.most_for_keys
            self.keys = min(self.keys, self.most_for_keys)

    def interval(self, n_holders: int) -> int:
        """How many symbols may pass between two reviews. A sole holder has no one to yield to."""
        usual = max(self.step // _GROWTH_PER_SYMBOL, _SHORTEST_INTERVAL)
        return usual if n_holders > 1 else 16 * usual

    def grant(self, for_symbols: int, most_for_symbols: int, for_keys: int) -> bool:
        """Raise the grants that fall short of these needs, if they can rise. Says if any did."""
        before = self.symbols, self.keys
        if for_symbols > self.symbols:
            self.symbols = max(self.symbols, min(for_symbols + self.step, most_for_symbols))
        if for_keys > self.keys:
            self.keys = max(self.keys, min(for_keys + self.step, self.most_for_keys))
        return (self.symbols, self.keys) != before

    def for_tables(self, reserved: int) -> int:
        """What is left for the text and the tables, beside the parts' `reserved` bytes."""
        return self._total - reserved - self.symbols - self.keys

    def is_viable(self, reserved: int) -> bool:
        return self.for_tables(reserved) >= _LEAST_FOR_TABLES * self._total

    def quotas(self, used: Sequence[int], shares: Sequence[int], reserved: int) -> list[int]:
        """Each holder's limit until the next review, given the bytes that it uses and its claim."""
        # In whole steps, so that limits seldom change.
        wants = [(each // self.step + 2) * self.step for each in used]
        left, claims, quotas = self.for_tables(reserved), sum(shares), [0] * len(used)
        for k in sorted(range(len(used)), key=lambda k: wants[k] / shares[k]):
            quotas[k] = min(wants[k], left * shares[k] // claims)
            left, claims = left - quotas[k], claims - shares[k]
        return [
            quota + left * share // sum(shares) for quota, share in zip(quotas, shares, strict=True)
        ]
