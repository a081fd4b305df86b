"""The symbols that a predictor remembers, and their codes."""

from collections.abc import Collection
from itertools import accumulate
from typing import Any

import numpy as np

from streamoom._core.symbols import (
    MAX_ALPHABET,
    Symbol,
    brief,
    check_symbol,
    footprint,
    outside_alphabet,
)
from streamoom._native.jit import Flags, Integers

# A code's place in a dict and a list, its totals and its probabilities, with slack.
_CODE_BYTES = 260
CLOSED_CODE_BYTES = _CODE_BYTES + 120

_LARGEST_SYMBOL = 1 / 11  # of the most memory that symbols may have
_FORGOTTEN_AT_ONCE = 1 / 4  # of the symbols' own bytes, since forgetting searches every table


class Alphabet:
    """Codes follow the order of first appearance, so renaming symbols changes nothing.

    A forgotten symbol leaves its code vacant, and None in its place, until a new one takes it.
    """

    def __init__(self, positions: dict[Symbol, int] | None, most_bytes: int) -> None:
        self.positions = positions  # of a closed alphabet's symbols
        self.codes: dict[Symbol, int] = {}
        self.symbols: list[Symbol] = []  # by code
        self.listed = self.symbols if positions is None else list(positions)  # as users see them
        self.vacant: list[int] = []  # the lowest last
        self.n_forgotten = 0
        # However large the bound, there are never more codes than kernels can spell.
        self.most_bytes = most_bytes if positions else min(most_bytes, MAX_ALPHABET * _CODE_BYTES)
        self._own_bytes = 0

    @property
    def nbytes(self) -> int:
        return self.nbytes_with(())

    def nbytes_with(self, new: Collection[Symbol]) -> int:
        if self.positions is not None:
            return self.most_bytes
        n_codes = max(len(self.symbols), len(self.codes) + len(new))
        return n_codes * _CODE_BYTES + self._own_bytes + sum(map(footprint, new))

    def check(self, symbol: Any) -> None:
        """Refuse a symbol that could never be learnt."""
        check_symbol(symbol)
        if self.positions is not None:
            if symbol not in self.positions:
                raise outside_alphabet(symbol)
        elif footprint(symbol) > _LARGEST_SYMBOL * self.most_bytes:
            raise ValueError(
                f"the symbol {brief(symbol)} takes {footprint(symbol):,} bytes, and at this "
                f"max_memory_mb one may take {int(_LARGEST_SYMBOL * self.most_bytes):,}"
            )

    def add(self, symbol: Symbol) -> int:
        """Give a symbol the lowest vacant code, or else the next."""
        self._own_bytes += footprint(symbol)
        if self.vacant:
            self.symbols[code := self.vacant.pop()] = symbol
        else:
            code = len(self.symbols)
            self.symbols.append(symbol)
        self.codes[symbol] = code
        return code

    def stalest(self, last_used: Integers, max_bytes: int) -> Flags:
        """The codes to forget so that `nbytes` falls below that, given when each last came."""
        wanted = max(_FORGOTTEN_AT_ONCE * self._own_bytes, self.nbytes - max_bytes)
        order = last_used.argsort(kind="stable")
        order = order[~np.isin(order, self.vacant)]
        freed = accumulate(map(footprint, map(self.symbols.__getitem__, order.data)))
        n_symbols = next((n for n, total in enumerate(freed, 1) if total >= wanted), len(order))
        forgotten = np.zeros(len(self.symbols), np.bool_)
        forgotten[order[:n_symbols]] = True
        return forgotten

    def forget(self, forgotten: Flags) -> None:
        codes, symbols = np.flatnonzero(forgotten).tolist(), self.symbols
        self._own_bytes -= sum(map(footprint, map(symbols.__getitem__, codes)))
        for code in codes:
            del self.codes[symbols[code]]
            symbols[code] = None
        self.n_forgotten += len(codes)
        self.vacant[:] = sorted(self.vacant + codes, reverse=True)

    def rebuild(self, symbols: list[Symbol]) -> None:
        """Take these as the symbols of the codes, and make all else agree."""
        self.symbols[:] = symbols
        self.codes = {symbol: code for code, symbol in enumerate(symbols) if symbol is not None}
        self.vacant = [code for code, symbol in enumerate(symbols) if symbol is None][::-1]
        self._own_bytes = sum(map(footprint, self.codes))
