"""How functions are compiled and called. Every numba option of the package is set here."""

from collections.abc import Callable
from contextlib import suppress
from types import FunctionType
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

from streamoom._native.cache import KernelCache, source_digest
from streamoom._native.linking import LinkOnlyCompiler

Function = TypeVar("Function", bound=Callable[..., Any])
Floats: TypeAlias = NDArray[np.float64]
Floats32: TypeAlias = NDArray[np.float32]
Codes: TypeAlias = NDArray[np.int32]
Flags: TypeAlias = NDArray[np.bool_]
Integers: TypeAlias = NDArray[np.int64]
Records: TypeAlias = NDArray[Any]
Record: TypeAlias = Any

# `wide(n)` is an int64 in kernels. Narrower types and literals would each compile a callee anew.
wide: Callable[[Any], int] = cast(Any, np.int64)
# `unsigned(n)` is a uint64: as an index it needs no check for a negative number.
unsigned: Callable[[Any], int] = cast(Any, np.uint64)

# Without its runtime numba counts no references, which makes a call several times cheaper.
# In return a kernel cannot allocate: its caller passes every array that it writes.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_INNER_OPTIONS = {**_OPTIONS, "no_cpython_wrapper": True, "pipeline_class": LinkOnlyCompiler}
_SPECIALISED: list[Any] = []  # an entry point does not keep its compiled code alive


def _compile(function: Function, variant: str = "", **options: Any) -> Function:
    # numba's cache notices neither an edited callee in another file nor the bounds-check switch.
    function.__qualname__ += f"_{source_digest(function.__module__)}{variant}"
    function.__qualname__ += str(numba.config.BOUNDSCHECK or "")
    dispatcher = numba.njit(function, **_OPTIONS, **options)
    with suppress(RuntimeError, OSError):  # no folder for the cache is writable
        dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)


def inline(function: Function) -> Function:
    """Compile a small function into the kernels that call it. Python cannot call it."""
    return cast(Function, numba.njit(function, forceinline=True, **_INNER_OPTIONS))


def subroutine(function: Function) -> Function:
    """Compile a large function once, for several kernels to call. Python cannot call it."""
    return cast(Function, numba.njit(function, **_INNER_OPTIONS))


def kernel(function: Function) -> Function:
    """Compile a short job that Python or another kernel calls."""
    return _compile(function)


def bulk_kernel(function: Function) -> Function:
    """Compile a long job, which lets other threads run meanwhile."""
    return _compile(function, nogil=True)


def specialised(
    function: Callable[..., Any], signature: tuple[Any, ...], variant: str | None, bulk: bool
) -> Callable[..., Any]:
    """The direct entry point of a plain function, compiled for one signature.

    `variant` stands for all else that the code depends on. None keeps it out of the cache.
    """
    if variant is None:
        dispatcher: Any = numba.njit(function, nogil=bulk, **_OPTIONS)
    else:
        twin = FunctionType(function.__code__, function.__globals__)
        dispatcher = _compile(twin, variant, nogil=bulk)
    _SPECIALISED.append(dispatcher)
    return cast(Callable[..., Any], dispatcher.compile(signature))


class Entry:
    """A kernel's direct entry point: `Entry(kernel).call(...)` skips numba's dispatch on types.

    The first call fixes the types and later calls check almost none, so pass only state that
    the library built, and checked numbers. Keep entries at module level: they do not pickle.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._dispatcher: Any = function
        self.call: Callable[..., Any] = self._first_call

    def _first_call(self, *arguments: Any) -> Any:
        self.call = self._dispatcher.compile(tuple(map(numba.typeof, arguments)))
        return self.call(*arguments)


def record(**fields: Any) -> np.dtype[Any]:
    """The type of an array whose elements have named fields, in kernels and in Python."""
    return np.dtype((np.record, np.dtype(list(fields.items()), align=True)))
