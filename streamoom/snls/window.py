"""The values that a forecaster keeps for its next search for seasons."""

from typing import NamedTuple

import numpy as np

from streamoom._native.jit import Floats, Integers, inline

# Seasons are sought when the window has each of these sizes. Most are two cycles of a calendar
# season, and the last is two weeks at five minutes.
_SIZES = (
    *(8, 10, 14, 18, 24, 30, 38, 48, 60, 76, 96, 120, 150, 192, 240, 288, 336, 420, 576, 672),
    *(730, 900, 1_344, 2_016, 2_880, 4_032),
)
SHORTEST_WINDOW, LONGEST_WINDOW = _SIZES[0], _SIZES[-1]


class Window(NamedTuple):
    """The values since the start or, once that is too many, since the last search."""

    values: Floats  # NaN for a missing reading. Empty if no season is sought
    filled: Integers  # (1,)


def new_window(size: int, values: Floats | None = None) -> Window:
    window = Window(np.zeros(size), np.zeros(1, np.int64))
    if values is not None:
        window.values[: len(values)], window.filled[0] = values, len(values)
    return window


def next_window(full: Window) -> Window:
    """A longer one with the same values or, after the longest, an empty one."""
    size = next((size for size in _SIZES if size > len(full.values)), None)
    return new_window(size, full.values) if size else new_window(LONGEST_WINDOW)


@inline
def is_full(window: Window) -> bool:
    return bool(0 < len(window.values) == window.filled[0])


@inline
def append(window: Window, value: float) -> None:
    # Readings that are missing before the first are no part of the series.
    if len(window.values) and (window.filled[0] or value == value):
        window.values[window.filled[0]] = value
        window.filled[0] += 1


def interpolated(values: Floats) -> Floats:
    """The values with straight lines across their gaps. The first must be present."""
    present = values == values
    if present.all():
        return values
    steps = np.arange(len(values))
    return np.asarray(np.interp(steps, steps[present], values[present]))
