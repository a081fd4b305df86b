"""The compiled functions that Python calls, for each set of parts."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from streamoom._native.jit import Codes, Flags, Floats, Integers, inline, wide
from streamoom._native.pinning import Address, TupleKind, fingerprint, pinned_at
from streamoom.predictors import search
from streamoom.predictors.offers import scratch
from streamoom.predictors.parts.interface import ALL, Model, call_parts
from streamoom.predictors.step import CLOSE, REFUSED, predict, spread, step

PROBA, WAIT = range(2)  # the columns of `details`


def _step(address: Address, slot: int, code: int, mode: int) -> float:
    return step(address, slot, code, mode)


@inline
def _announce(address: Address, t: int, codes: Codes, inputs: Integers) -> None:
    """Give the step an event's inputs, and the code that will follow it."""
    shared = pinned_at(address).shared
    shared.event[0].upcoming = codes[min(t + 1, len(codes) - 1)]
    for k in range(inputs.shape[1]):
        shared.inputs[k] = inputs[t, k]


def _run(
    address: Address,
    slots: Codes,
    codes: Codes,
    inputs: Integers,
    closes: Flags,
    mode: int,
    bits: Floats,
) -> int:
    """Step through symbols until upkeep is due. Returns how many were done."""
    event = pinned_at(address).shared.event[0]
    for t in range(len(codes)):
        _announce(address, t, codes, inputs)
        code = wide(codes[t])
        if step(address, wide(slots[t]), code, mode | CLOSE if closes[t] else mode) == REFUSED:
            return t
        bits[t] = event.bits
    return len(codes)


def _run_and_guess(
    address: Address,
    slots: Codes,
    codes: Codes,
    inputs: Integers,
    closes: Flags,
    mode: int,
    bits: Floats,
    guesses: Codes,
    details: Floats,
    room: Address,
    out: Floats,
) -> int:
    """`_run` that first finds the likeliest symbol, wherever `guesses` is not negative.

    If `details` has rows, they get its probability and the median wait.
    """
    shared = pinned_at(address).shared
    for t in range(len(codes)):
        if shared.schedule[0].waiting:
            return t
        _announce(address, t, codes, inputs)
        slot, code = wide(slots[t]), wide(codes[t])
        if guesses[t] >= 0:
            guesses[t] = search.guess(address, slot, pinned_at(room), out)
        if len(details) > 0:
            shared.event[0].wait = math.nan
            call_parts(pinned_at(address), ALL, "expect_wait", (slot,))
            details[t, PROBA] = pinned_at(room).found[0].proba if guesses[t] >= 0 else math.nan
            details[t, WAIT] = shared.event[0].wait
        step(address, slot, code, mode | CLOSE if closes[t] else mode)
        bits[t] = shared.event[0].bits
    return len(codes)


def _distribution(address: Address, slot: int, out: Floats) -> None:
    predict(address, slot)
    spread(address, out)


def _guess(address: Address, slot: int, room: Address, out: Floats) -> int:
    return search.guess(address, slot, pinned_at(room), out)


def _likeliest(address: Address, slot: int, room: Address, k: int, out: Floats) -> bool:
    """Whether the search found the best k. If not, `out` holds the whole distribution."""
    predict(address, slot)
    if search.likeliest(address, pinned_at(room), k):
        return True
    spread(address, out)
    return False


def _draw(address: Address, slot: int, room: Address, seed: int) -> int:
    pinned_at(room).head[0].random = seed
    predict(address, slot)
    return search.draw(address, pinned_at(room))


_CODES, _FLOATS = np.empty(0, np.int32), np.empty(0)
_EVENTS = _CODES, _CODES, np.empty((0, 0), np.int64), np.empty(0, bool), 0, _FLOATS


class Kernels(TupleKind):
    """The entry points for one set of parts. Each is compiled, or loaded, when first used."""

    @cached_property
    def step(self) -> Callable[[Address, int, int, int], float]:
        return self.compile(_step, 0, 0, 0)

    @cached_property
    def run(self) -> Callable[..., int]:
        return self.compile(_run, *_EVENTS, bulk=True)

    @cached_property
    def run_and_guess(self) -> Callable[..., int]:
        return self.compile(
            _run_and_guess, *_EVENTS, _CODES, np.empty((0, 2)), scratch.pinned, _FLOATS, bulk=True
        )

    @cached_property
    def distribution(self) -> Callable[[Address, int, Floats], None]:
        return self.compile(_distribution, 0, _FLOATS)

    @cached_property
    def guess(self) -> Callable[[Address, int, Address, Floats], int]:
        return self.compile(_guess, 0, scratch.pinned, _FLOATS)

    @cached_property
    def likeliest(self) -> Callable[[Address, int, Address, int, Floats], bool]:
        return self.compile(_likeliest, 0, scratch.pinned, 0, _FLOATS)

    @cached_property
    def draw(self) -> Callable[[Address, int, Address, int], int]:
        return self.compile(_draw, 0, scratch.pinned, 0)


_KERNELS: dict[Any, Kernels] = {}


def kernels_for(model: Model) -> Kernels:
    if (kind := fingerprint(model)) not in _KERNELS:
        _KERNELS[kind] = Kernels(model)
    return _KERNELS[kind]
