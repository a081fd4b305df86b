"""How `max_memory_mb` is divided. Each holder keeps to its share, so none can starve another."""

from collections.abc import Collection
from typing import NamedTuple

TREE_BYTES_PER_SYMBOL = 64

_FIXED = 96_000  # weights, work arrays and the Python objects
_KEYS = 0.35  # room for 100,000 keys at the default bound
_KEYS_WITHOUT_FIELD = 0.04  # only `learn_sequence(keys=...)` can open any
_SYMBOLS, _SYMBOLS_WITHOUT_FIELD = 0.14, 0.25
_MOST_FOR_SYMBOLS = 0.6  # a large closed alphabet may take more than its share
_LEAST_FOR_OOM = 64_000
_RELATIVE = {"markov": 1, "contexts": 9, "tree": 5, "oom": 2}
# Past this, indexing the newer half of the text anew would take too long.
_MAX_TEXT = 2**26


class Budget(NamedTuple):
    """In bytes."""

    symbols: int = 0
    keys: int = 0
    markov: int = 0
    contexts: int = 0
    tree: int = 0
    oom: int = 0

    @property
    def max_text(self) -> int:
        return min(self.tree // TREE_BYTES_PER_SYMBOL, _MAX_TEXT)


def divide(max_bytes: int, parts: Collection[str], keyed: bool, alphabet_bytes: int) -> Budget:
    """`alphabet_bytes` is what a closed alphabet needs, or 0."""
    total = max_bytes - _FIXED
    if alphabet_bytes > _MOST_FOR_SYMBOLS * total:
        needed = int((alphabet_bytes / _MOST_FOR_SYMBOLS + _FIXED) / 2**20) + 1
        given = max_bytes / 2**20
        raise ValueError(f"this alphabet needs max_memory_mb={needed} or more, not {given:g}")
    symbols = alphabet_bytes or int((_SYMBOLS if keyed else _SYMBOLS_WITHOUT_FIELD) * total)
    keys = int((_KEYS if keyed else _KEYS_WITHOUT_FIELD) * min(total, 1.2 * (total - symbols)))
    holders = {*parts, "tree"} if {"contexts", "oom"} & set(parts) else set(parts)
    relative = {name: share for name, share in _RELATIVE.items() if name in holders}
    least = {"oom": _LEAST_FOR_OOM} if "oom" in relative else {}
    unit = (total - symbols - keys - sum(least.values())) // sum(relative.values())
    shares = {name: least.get(name, 0) + share * unit for name, share in relative.items()}
    return Budget(symbols, keys, **shares)
