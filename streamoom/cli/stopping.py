"""Turns Ctrl-C and SIGTERM into the end of the input, so that a command still saves and reports."""

import signal
from collections.abc import Callable
from types import FrameType
from typing import Any, Self, TypeVar

Result = TypeVar("Result")

_SIGNALS = "SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"  # the last is Ctrl-Break, on Windows


class _Woken(BaseException):
    pass


class Stop:
    """While this is entered, a signal is only noted, unless it comes during `wait_for`."""

    def __init__(self) -> None:
        self.status = 0  # the exit status: 0 until a signal comes
        self._waiting = False

    def __enter__(self) -> Self:
        # One that is ignored, as under nohup, stays so.
        numbers = [getattr(signal, name) for name in _SIGNALS if hasattr(signal, name)]
        heeded = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
        self._handlers = {number: signal.signal(number, self._note) for number in heeded}
        return self

    def __exit__(self, *exception: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def _note(self, number: int, frame: FrameType | None) -> None:
        self.status = 128 + number
        if self._waiting:
            self._waiting = False
            raise _Woken

    def wait_for(self, blocking: Callable[..., Result], *arguments: Any) -> Result | None:
        """Make a call that may block for ever. None if a signal came first."""
        try:
            try:
                self._waiting = True
                return None if self.status else blocking(*arguments)
            finally:
                self._waiting = False
        except _Woken:
            return None
