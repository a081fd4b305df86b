"""Turns users' symbols, inputs and missing values into the letters that the filter takes."""

from collections.abc import Callable, Iterable
from enum import Enum
from typing import Any

import numpy as np

from streamoom._core.symbols import Symbol, brief, check_symbol, chunks
from streamoom._native.jit import Codes
from streamoom.oom.filter import N_MARKS

_MISSING_CODE = -1


class Unset(Enum):
    """The default of `missing`, since None is itself a value that can mark a missing symbol."""

    UNSET = "unset"

    def __repr__(self) -> str:
        return "<unset>"


UNSET = Unset.UNSET


class Alphabet:
    """Numbers a model's outputs, or its inputs. An open one takes in each new symbol."""

    def __init__(
        self, role: str, symbols: Iterable[Symbol], other: Symbol = None, is_open: bool = False
    ) -> None:
        self.codes = {symbol: code for code, symbol in enumerate(symbols)}
        self.other, self._role, self._is_open = other, role, is_open

    def __len__(self) -> int:
        return len(self.codes)

    def encode(self, values: Iterable[Any], missing: Any = UNSET) -> Codes:
        """The code of each value, and -1 for a missing one."""
        is_missing, pieces = marker_test(missing), [np.empty(0, np.int32)]
        for distinct, indices in chunks(flattened(values), self._role):
            codes = [_MISSING_CODE if is_missing(each) else self._code(each) for each in distinct]
            pieces.append(np.array(codes, np.int32).take(indices))
        return np.concatenate(pieces)

    def _code(self, symbol: Any) -> int:
        if symbol in self.codes:
            return self.codes[symbol]
        try:
            check_symbol(symbol, self._role)
        except ValueError as error:
            raise ValueError(f"{error}: `missing=` marks outputs that are not known") from None
        if self._is_open:
            return self.codes.setdefault(symbol, len(self.codes))
        if self.other is not None:
            return self.codes[self.other]
        known = brief(tuple(self.codes))
        if self._role == INPUT:
            raise ValueError(f"the model has never had the input {brief(symbol)}, only {known}")
        raise ValueError(f"{brief(symbol)} is not in the alphabet {known}")


INPUT, OUTPUT = "an input", "a symbol"


def marker_test(missing: Any) -> Callable[[Any], bool]:
    """A test for the marker of missing symbols. None, NaN, NaT and NA all mark each other."""
    if missing is UNSET:
        return lambda _: False
    if _is_null(missing):
        return _is_null
    return frozenset([missing]).__contains__


def _is_null(value: Any) -> bool:
    try:
        check_symbol(value, "missing")
    except ValueError:
        return True
    return False


def flattened(values: Any) -> Any:
    """A column of shape (n, 1), as hmmlearn takes it, as a sequence. Anything else as it is."""
    if getattr(values, "shape", ())[1:] == (1,):
        return np.asarray(values)[:, 0]
    return values


def letters_of(outputs: Codes, inputs: Codes | None, n_outputs: int, n_inputs: int) -> Codes:
    """The class of each pair of an input and an output, or the mark for a missing output."""
    if inputs is not None and len(inputs) != len(outputs):
        raise ValueError(
            f"there must be one input for each symbol, and there are {len(inputs):,} inputs "
            f"for {len(outputs):,} symbols"
        )
    given = np.int32(0) if inputs is None else inputs
    marks = n_inputs * n_outputs + N_MARKS + given
    return np.where(outputs == _MISSING_CODE, marks, given * n_outputs + outputs)
