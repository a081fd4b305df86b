"""Hands kernels a tuple of many arrays by one address, so that calls need not unpack it.

Unpacking costs about 10 ns an array on every call. Pinning does it once, into a buffer that
stays valid for as long as its `Pinned` is alive.
"""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numba
import numpy as np
from numba import types
from numba.extending import intrinsic

from streamoom._native.jit import Integers, kernel

Arrays = TypeVar("Arrays")

_BUFFER_WORDS = 512


class Pinned(Generic[Arrays]):
    def __init__(self, arrays: Arrays, write: Callable[[Arrays, Integers], int]) -> None:
        """`write` is the entry point of `pin` for this type of tuple."""
        self.arrays = arrays
        self._buffer = np.empty(_BUFFER_WORDS, np.int64)
        self.address = write(arrays, self._buffer)


def _write(typing_context: Any, arrays: Any, address: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if context.get_abi_sizeof(values[0].type) > 8 * _BUFFER_WORDS:
            raise TypeError("too many arrays to pin")
        builder.store(values[0], builder.inttoptr(values[1], values[0].type.as_pointer()))
        return context.get_dummy_value()

    return types.none(arrays, types.intp), build


_write_at = intrinsic(_write)


@kernel
def pin(arrays: Any, buffer: Integers) -> int:
    address = np.intp(buffer.ctypes.data)
    _write_at(arrays, address)
    return int(address)


def reader(example: Callable[[], Arrays]) -> Callable[[int], Arrays]:
    """A function for kernels, which reads a pinned tuple of the same type as `example()`."""

    def read(typing_context: Any, address: Any) -> Any:
        kind = numba.typeof(example())

        def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pointer = context.get_value_type(kind).as_pointer()
            return builder.load(builder.inttoptr(values[0], pointer))

        return kind(types.intp), build

    function: Callable[[int], Arrays] = intrinsic(read)
    return function
