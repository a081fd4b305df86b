"""Turns users' symbols, inputs and missing values into the letters that the filter takes."""

from collections.abc import Callable, Hashable, Iterable
from enum import Enum
from typing import Any, TypeAlias

import numpy as np

from streamoom._core.symbols import Symbol, brief, check_symbol, chunks, is_missing
from streamoom._native.jit import Codes
from streamoom.oom import checks
from streamoom.oom.filter import N_MARKS

Inputs: TypeAlias = Iterable[Symbol] | None

_MISSING_CODE = -1


class Unset(Enum):
    """The default of `missing`, since None is itself a value that can mark a missing symbol."""

    UNSET = "unset"

    def __repr__(self) -> str:
        return "<unset>"


UNSET = Unset.UNSET


class Codebook:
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
        is_marker, pieces = marker_test(missing), [np.empty(0, np.int32)]
        for distinct, indices in chunks(flattened(values), self._role):
            codes = [_MISSING_CODE if is_marker(each) else self._code(each) for each in distinct]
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


class Coding:
    """A model's checked alphabets, and the letters that they give to users' words."""

    def __init__(
        self, shape: tuple[int, ...], alphabet: Any, input_alphabet: Any, other: Symbol
    ) -> None:
        self._n_inputs, n_outputs = shape[:2]
        self.alphabet, self.input_alphabet = checks.alphabet(alphabet, n_outputs), None
        if input_alphabet is not None:
            self.input_alphabet = checks.alphabet(input_alphabet, self._n_inputs, "input_alphabet")
        if other is not None and other not in self.alphabet:
            raise ValueError(f"other must be a symbol of the alphabet, and {brief(other)} is not")
        self.outputs = Codebook(OUTPUT, self.alphabet, other)
        self.inputs = Codebook(INPUT, self.input_alphabet or ())

    def input_codes(self, inputs: Inputs) -> Codes | None:
        """The inputs' codes, or None for a model without inputs."""
        if inputs is None and self.input_alphabet:
            known = brief(self.input_alphabet)
            raise ValueError(f"the model has the inputs {known}, so pass `inputs`")
        if inputs is not None and not self.input_alphabet:
            raise ValueError("the model has no inputs: leave out `inputs`, or fit it with them")
        return None if inputs is None else self.inputs.encode(inputs)

    def letters(self, symbols: Iterable[Symbol], inputs: Inputs, missing: Any) -> Codes:
        codes, given = self.outputs.encode(symbols, missing), self.input_codes(inputs)
        return letters_of(codes, given, len(self.alphabet), self._n_inputs)

    def history(self, symbols: Iterable[Symbol], inputs: Inputs, missing: Any) -> tuple[Codes, int]:
        """A history's letters, and the code of the one further input that follows them."""
        codes, given = self.outputs.encode(symbols, missing), self.input_codes(inputs)
        if given is None:
            given = np.zeros(len(codes) + 1, np.int32)
        elif len(given) != len(codes) + 1:
            raise ValueError(
                f"a history of {len(codes):,} symbols needs {len(codes) + 1:,} inputs, the last "
                f"for the next symbol, and there are {len(given):,}"
            )
        return letters_of(codes, given[:-1], len(self.alphabet), self._n_inputs), int(given[-1])


def marker_test(missing: Any) -> Callable[[Any], bool]:
    """A test for the marker of missing symbols. None, NaN, NaT and NA all mark each other."""
    if missing is UNSET:
        return lambda _: False
    if isinstance(missing, Hashable) and is_missing(missing):
        return is_missing
    check_symbol(missing, "missing")
    return frozenset([missing]).__contains__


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
