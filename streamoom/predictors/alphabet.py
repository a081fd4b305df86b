"""The symbols that a predictor remembers, and their codes."""

from collections.abc import Collection
from typing import Any

from streamoom._core.symbols import (
    MAX_ALPHABET,
    Symbol,
    brief,
    check_symbol,
    footprint,
    outside_alphabet,
)
from streamoom._native.jit import Records

# A symbol's place in a dict and a list, its code, its census and its probabilities, with slack.
ENTRY_BYTES = 260
CLOSED_ENTRY_BYTES = ENTRY_BYTES + 120

_USUAL_FILL = 0.75  # of the budget; the rest is for symbols that replace smaller ones
_LARGEST_SYMBOL = 1 / 8
_CANDIDATES = 8  # symbols compared for each one forgotten


class Alphabet:
    """Codes are dense, in order of first appearance, so renaming symbols changes nothing."""

    def __init__(self, positions: dict[Symbol, int] | None, max_bytes: int) -> None:
        self.positions = positions  # of a closed alphabet's symbols
        self.codes: dict[Symbol, int] = {}
        self.symbols: list[Symbol] = []  # by code
        self.listed = self.symbols if positions is None else list(positions)  # as users see them
        self.hand = 0
        self.n_forgotten = 0
        # However large the bound, there are never more codes than kernels can spell.
        self._max_bytes = max_bytes if positions else min(max_bytes, MAX_ALPHABET * ENTRY_BYTES)
        self._used_bytes = 0

    @property
    def nbytes(self) -> int:
        return self._used_bytes if self.positions is None else self._max_bytes

    def check(self, symbol: Any) -> None:
        """Refuse a symbol that could never be learnt."""
        check_symbol(symbol)
        if self.positions is not None:
            if symbol not in self.positions:
                raise outside_alphabet(symbol)
        elif footprint(symbol) > _LARGEST_SYMBOL * self._max_bytes:
            raise ValueError(
                f"the symbol {brief(symbol)} takes {footprint(symbol):,} bytes, and at this "
                f"max_memory_mb one may take {int(_LARGEST_SYMBOL * self._max_bytes):,}"
            )

    def fits(self, new: Collection[Symbol], fill: float = _USUAL_FILL) -> bool:
        """Whether these symbols can join without any being forgotten."""
        if self.positions is not None:
            return True
        return self._used_bytes + sum(map(_cost, new)) <= fill * self._max_bytes

    def add(self, symbol: Symbol) -> None:
        self._used_bytes += _cost(symbol)
        self.symbols.append(symbol)
        self.codes[symbol] = len(self.symbols) - 1

    def stalest(self, census: Records) -> int:
        """The code to give to a new symbol when no more fit."""
        begin = self.hand if self.hand < len(self.symbols) else 0
        self.hand = min(begin + _CANDIDATES, len(self.symbols))
        return begin + int(census["used"][begin : self.hand].argmin())

    def replace(self, code: int, symbol: Symbol) -> None:
        forgotten, self.symbols[code] = self.symbols[code], symbol
        self.codes.pop(forgotten, None)
        self.codes[symbol] = code
        self._used_bytes += _cost(symbol) - _cost(forgotten)
        self.n_forgotten += 1

    def rebuild(self) -> None:
        """Make all else agree with `symbols`."""
        self.codes = {symbol: code for code, symbol in enumerate(self.symbols)}
        self._used_bytes = sum(map(_cost, self.symbols))

    def shrink(self) -> None:
        """Forget the highest codes, until the usual room is free."""
        while not self.fits(()):
            forgotten = self.symbols.pop()
            self.codes.pop(forgotten, None)
            self._used_bytes -= _cost(forgotten)
            self.n_forgotten += 1


def _cost(symbol: Symbol) -> int:
    return ENTRY_BYTES + footprint(symbol)
