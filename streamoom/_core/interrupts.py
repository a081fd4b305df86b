"""Keeps Ctrl-C, and other signals that may raise, from landing in the middle of an update."""

# The module behind `signal`, whose conversions to enums would take most of the time here.
import _signal  # type: ignore[import-not-found]
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

_NAMES = ("SIGINT", "SIGTERM", "SIGALRM", "SIGBREAK")
_SIGNALS = [getattr(_signal, name) for name in _NAMES if hasattr(_signal, name)]


@contextmanager
def deferred_interrupts() -> Iterator[None]:
    """Hold signals back until the block ends, then hand them to their usual handlers."""
    # Only the main thread receives signals, and only a Python handler raises.
    numbers = _SIGNALS if threading.current_thread() is threading.main_thread() else []
    handlers = {n: handler for n in numbers if callable(handler := _signal.getsignal(n))}
    arrived: dict[int, FrameType | None] = {}
    try:
        for number in handlers:
            _signal.signal(number, arrived.__setitem__)
        yield
    finally:
        try:
            _install(handlers)
        except BaseException:  # from a handler that was back before the others
            _install(handlers)
            raise
        for number, frame in arrived.items():
            handlers[number](number, frame)


def _install(handlers: dict[int, Any]) -> None:
    for number, handler in handlers.items():
        _signal.signal(number, handler)
