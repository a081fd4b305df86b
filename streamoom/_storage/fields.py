"""Declares which fields of a model are saved, and their limits, beside the fields themselves.

A field of a record is declared with `saved`, and an attribute of a class with `Saved`:

    ROW = record(tally=saved(np.int64), parent=saved(np.int32, -1, "n_rows"), scratch=np.float64)

    class Trend(NamedTuple):
        age: Annotated[int, Saved()]
        slopes: Annotated[Floats, Saved(*SIGNED, shape=("order",))]

`exported` then gives the state of either, and `fill` and `restored` check it and take it back. A
limit or a length that is a string names a size, which the caller passes by that name.
"""

from collections.abc import Callable
from functools import cache
from types import NoneType, UnionType
from typing import Any, NamedTuple, TypeVar, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import DTypeLike, NDArray

from streamoom._storage.state import LARGEST_COUNT, State, checked_array, require

Holder = TypeVar("Holder")

SIGNED = (-LARGEST_COUNT, LARGEST_COUNT)
UNLIMITED = (-np.inf, np.inf)  # for hashes, sets of bits and any finite number


class Saved(NamedTuple):
    """The least and the greatest value of a field, and an array's shape (None: any length)."""

    low: float | str = 0
    high: float | str = LARGEST_COUNT
    shape: tuple[int | str | None, ...] = ()

    def sized(self, sizes: dict[str, float]) -> tuple[tuple[Any, ...], Any, Any]:
        low, high, *shape = (
            sizes[each] if isinstance(each, str) else each
            for each in (self.low, self.high, *self.shape)
        )
        return tuple(shape), low, high


def saved(
    kind: DTypeLike,
    low: float | str = 0,
    high: float | str = LARGEST_COUNT,
    shape: tuple[int, ...] = (),
) -> np.dtype[Any]:
    """The type of a record's field that is saved."""
    return np.dtype((np.dtype(kind, metadata={"saved": Saved(low, high)}), shape))


def exported(holder: Any) -> State:
    """Copies of the saved fields of an array of records, or of any other object."""
    if isinstance(holder, np.ndarray):
        return {name: _bare(holder[name]) for name in _columns(holder)}
    values = {name: getattr(holder, name) for name in _attributes(type(holder))}  # type: ignore[arg-type]
    return {name: _plain(value) for name, value in values.items()}


def fill(holder: Holder, state: State, **sizes: float) -> Holder:
    """Check what `exported` gave, and write it into an array of records or a mutable object."""
    if isinstance(holder, np.ndarray):
        for name, limits in _columns(holder).items():
            column, (_, low, high) = holder[name], limits.sized(sizes)
            column[...] = checked_array(state[name], name, column.dtype, column.shape, low, high)
    else:
        vars(holder).update(_checked_attributes(type(holder), state, sizes))
    return holder


def restored(kind: Callable[..., Holder], state: State, **sizes: float) -> Holder:
    """Check what `exported` gave, and make a NamedTuple or a dataclass from it."""
    return kind(**_checked_attributes(kind, state, sizes))


def _columns(records: NDArray[Any]) -> dict[str, Saved]:
    notes = {name: records.dtype[name].base.metadata for name in records.dtype.names or ()}
    return {name: note["saved"] for name, note in notes.items() if note}


@cache
def _attributes(kind: Any) -> dict[str, tuple[Any, Saved]]:
    hints = {name: get_args(h) for name, h in get_type_hints(kind, include_extras=True).items()}
    return {name: hint for name, hint in hints.items() if hint and isinstance(hint[-1], Saved)}


def _bare(array: NDArray[Any]) -> NDArray[Any]:
    """A copy without the limits, which a pickle would otherwise hold."""
    return np.array(array, array.dtype.str, order="C").view(array.dtype.str)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return _bare(value)
    if isinstance(value, np.generic):
        return value.item()
    return exported(value) if _attributes(type(value)) else value  # type: ignore[arg-type]


def _checked_attributes(kind: Any, state: State, sizes: dict[str, float]) -> State:
    return {
        name: _checked(state[name], name, hint, limits, sizes)
        for name, (hint, limits) in _attributes(kind).items()
    }


def _checked(value: Any, name: str, kind: Any, limits: Saved, sizes: dict[str, float]) -> Any:
    if get_origin(kind) is UnionType:
        (kind,) = set(get_args(kind)) - {NoneType}
        if value is None:
            return None
    shape, low, high = limits.sized(sizes)
    if kind in (int, float, bool):
        allowed = (int, float) if kind is float else (kind,)
        require(type(value) in allowed and low <= value <= high and abs(value) < np.inf, name)
        return kind(value)
    if get_origin(kind) is None:
        return restored(kind, value, **sizes)
    (dtype,) = get_args(get_args(kind)[-1]) or get_args(kind)[-1:]
    return checked_array(value, name, dtype, shape, low, high)
