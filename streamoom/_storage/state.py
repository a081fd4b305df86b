"""The versioned state behind pickle, `save` and `load`, and the checks on it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from streamoom._storage.upgrades import FORMAT_VERSION, upgraded

LARGEST_COUNT = 2**62  # leaves counters, and sums of weights, room to grow

# Names mapped to None, symbols, plain numeric arrays, models, and lists and dicts of these.
State: TypeAlias = dict[str, Any]


class LoadError(ValueError):
    """A saved model is truncated, damaged, foreign, or from a newer release."""


class Persistent:
    """A model that pickles, copies and saves through one versioned, checked state."""

    def _export(self) -> State:
        """All that the model needs to go on: no unused capacity, no array shared with it."""
        raise NotImplementedError

    def _restore(self, state: State) -> None:
        """Set up a blank instance. Kernels check no bounds, so check every size and index."""
        raise NotImplementedError

    def __getstate__(self) -> State:
        state = {"format": FORMAT_VERSION, **self._export()}
        if type(self) is not library_class(self):
            state["subclass"] = self._attributes_of_subclass(state)
        return state

    def __setstate__(self, state: State) -> None:
        with reporting_damage():
            require_readable(state["format"])
            self._restore(upgraded(type(self), state))
            if type(self) is not library_class(self):
                vars(self).update(state.get("subclass", {}))

    def _attributes_of_subclass(self, state: State) -> State:
        """The public attributes, and the private ones that restoring the state does not set."""
        twin = type(self).__new__(type(self))
        twin._restore(state)
        restorable = {name for name in vars(twin) if name.startswith("_")}
        restorable.update(dir(library_class(self)))  # cached properties
        return {name: value for name, value in vars(self).items() if name not in restorable}


def library_class(model: Persistent) -> type[Any]:
    """The model's class or, for a user's subclass, the one of streamoom's that it extends."""
    return next(kind for kind in type(model).__mro__ if kind.__module__.startswith("streamoom."))


@contextmanager
def reporting_damage() -> Iterator[None]:
    """Turn what a malformed state raises into a `LoadError`."""
    try:
        yield
    except LoadError:
        raise
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
    ) as e:
        raise LoadError(f"the saved model is damaged: {type(e).__name__}: {e}") from e


def require_readable(version: Any) -> None:
    if checked_int(version, "the format version", low=1) > FORMAT_VERSION:
        raise LoadError(
            f"the model was saved in format {version}, and this release reads up to "
            f"{FORMAT_VERSION}: upgrade streamoom"
        )


def require(condition: object, what: str) -> None:
    if not condition:
        raise LoadError(f"the saved model is damaged: {what} is not valid")


def checked_int(value: Any, what: str, low: int = 0, high: int = LARGEST_COUNT) -> int:
    require(type(value) is int and low <= value <= high, what)
    return int(value)


def checked_array(
    value: Any,
    what: str,
    dtype: DTypeLike,
    shape: tuple[int | None, ...],
    low: float | None = None,
    high: float | None = None,
) -> NDArray[Any]:
    """A fresh, finite array of that type and shape (None: any length), within the limits."""
    require(type(value) is np.ndarray and value.dtype == dtype and value.ndim == len(shape), what)
    require(all(want in (None, got) for want, got in zip(shape, value.shape, strict=True)), what)
    if value.size:
        least, most = value.min().item(), value.max().item()
        require(np.isfinite(float(least)) and np.isfinite(float(most)), what)
        require((low is None or least >= low) and (high is None or most <= high), what)
    return np.array(value, dtype, order="C")
