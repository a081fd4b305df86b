"""Hands kernels a tuple of many arrays by one address, so that calls need not unpack it.

Unpacking costs about 10 ns an array on every call. Pinning does it once, into a buffer that
stays valid for as long as its `Pinned` is alive. To Python the address is a plain integer. In a
kernel its type names that of the tuple, so one function is compiled anew for each kind of tuple.
"""

import hashlib
from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeAlias, TypeVar

import numba
import numpy as np
from numba import types
from numba.extending import NativeValue, intrinsic, models, register_model, unbox

from streamoom._native.cache import source_digest
from streamoom._native.jit import Integers, specialised

Arrays = TypeVar("Arrays", bound=tuple[Any, ...])
Address: TypeAlias = int

_BUFFER_WORDS = 1_536


class _AddressType(types.Type):  # type: ignore[misc]
    def __init__(self, pinned: Any) -> None:
        self.pinned = pinned
        super().__init__(name="Address")

    @property
    def key(self) -> Any:
        return self.pinned

    @property
    def mangling_args(self) -> tuple[str, tuple[Any, ...]]:
        return self.name, (self.pinned,)


register_model(_AddressType)(models.OpaqueModel)


def _unbox_address(kind: Any, integer: Any, boxing: Any) -> Any:
    return NativeValue(boxing.pyapi.long_as_voidptr(integer))


unbox(_AddressType)(_unbox_address)


class TupleKind:
    """One type of tuple, for which functions can be compiled."""

    def __init__(self, example: tuple[Any, ...]) -> None:
        self.type = numba.typeof(example)
        # The tuple's classes can have methods that kernels call, so their source counts too.
        modules = sorted(set(_modules(example)) - {"builtins"})
        description = repr([self.type, *map(source_digest, modules)]).encode()
        cacheable = all(module.startswith("streamoom.") for module in modules)
        self._variant = hashlib.sha256(description).hexdigest()[:12] if cacheable else None
        self.pin = specialised(_pin, (self.type, types.int64[::1]), self._variant, False)

    def compile(
        self, function: Callable[..., Any], *examples: Any, bulk: bool = False
    ) -> Callable[..., Any]:
        """The entry point of a function of an address, and of arguments like these.

        A `Pinned` stands for a further address. It checks almost no types.
        `bulk` lets other threads run during a call.
        """
        others = (
            _AddressType(each.kind.type) if isinstance(each, Pinned) else numba.typeof(each)
            for each in examples
        )
        signature = (_AddressType(self.type), *others)
        return specialised(function, signature, self._variant, bulk)


class Pinned(Generic[Arrays]):
    def __init__(self, arrays: Arrays, kind: TupleKind) -> None:
        self.arrays, self.kind = arrays, kind
        self._buffer = np.empty(_BUFFER_WORDS, np.int64)
        self.address: Address = kind.pin(arrays, self._buffer)


def fingerprint(arrays: Any) -> Any:
    """A hashable value that tuples of the same kind share. It is far quicker to find than that."""
    if isinstance(arrays, tuple):
        return type(arrays), *map(fingerprint, arrays)
    return arrays.dtype, arrays.ndim


def _modules(arrays: Any) -> Iterator[str]:
    if isinstance(arrays, tuple):
        yield type(arrays).__module__
        for member in arrays:
            yield from _modules(member)


def _write(typing_context: Any, arrays: Any, address: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if context.get_abi_sizeof(values[0].type) > 8 * _BUFFER_WORDS:
            raise TypeError("too many arrays to pin")
        builder.store(values[0], builder.inttoptr(values[1], values[0].type.as_pointer()))
        return context.get_dummy_value()

    return types.none(arrays, types.intp), build


def _read(typing_context: Any, address: Any) -> Any:
    """`pinned_at(address)`: in a kernel, the tuple that is pinned there."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = context.get_value_type(address.pinned).as_pointer()
        return builder.load(builder.bitcast(values[0], pointer))

    return address.pinned(address), build


_write_at, pinned_at = intrinsic(_write), intrinsic(_read)


def _pin(arrays: Any, buffer: Integers) -> Address:
    address = np.intp(buffer.ctypes.data)
    _write_at(arrays, address)
    return int(address)
