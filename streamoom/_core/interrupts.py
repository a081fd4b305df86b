"""Keeps Ctrl-C, and other signals that may raise, from landing in the middle of an update."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGALRM") if hasattr(signal, name)
]


@contextmanager
def deferred_interrupts() -> Iterator[None]:
    """Hold signals back until the block ends, then hand them to their usual handlers."""
    # Only the main thread receives signals, and only a Python handler raises.
    numbers = _SIGNALS if threading.current_thread() is threading.main_thread() else []
    handlers = {n: handler for n in numbers if callable(handler := signal.getsignal(n))}
    arrived: dict[int, FrameType | None] = {}
    try:
        for number in handlers:
            signal.signal(number, arrived.__setitem__)
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for number, frame in arrived.items():
            handlers[number](number, frame)
