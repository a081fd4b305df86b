"""Keeps a stream's time, also while no input comes."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from streamoom._native.jit import Floats
from streamoom.cli.reading.source import Source

_TICK_SECONDS = 0.25
_REST_PER_WORK = 10  # so that ticks over very many keys take a small share of the time
GRACE_SECONDS = 1.5  # tail looks at its file once a second
_LAG_MARGIN, _LAG_KEPT = 1.5, 0.99  # the second, from one batch to the next


class Clock:
    """The stream's time: that of its rows, or else that of their arrival through a pipe."""

    def __init__(self, source: Source, has_times: bool) -> None:
        self._source = source
        self.runs = has_times or not source.settings.is_file
        self.latest = 0.0  # the time of the latest event
        self._lag = 0.0  # the longest that a row has been held up, as by its writer's buffer
        self._has_begun = False

    def times(self, own: Floats | None, count: int) -> list[float]:
        """The times of a batch that has just come."""
        if own is None:
            return [time.time()] * count
        if count and self._has_begun:
            lag = self._source.last_wait - max(float(own[0]) - self.latest, 0)
            self._lag = max(_LAG_KEPT * self._lag, lag)
        self._has_begun |= count > 0
        times: list[float] = own.tolist()
        return times

    def while_waiting(self) -> float | None:
        """The time up to which no more rows are to be expected, or None if some are being read."""
        if (since := self._source.waiting_since) is None:
            return None
        waited = time.monotonic() - since - GRACE_SECONDS - _LAG_MARGIN * self._lag
        return self.latest + max(waited, 0)

    @contextmanager
    def ticking(self, tick: Callable[[], None]) -> Iterator[None]:
        """Call `tick` from another thread, a few times a second, if the input is a pipe."""
        finished = threading.Event()

        def keep_ticking() -> None:
            worked = 0.0
            with suppress(OSError):  # such as a closed pipe, which the next answer finds out too
                while not finished.wait(max(_TICK_SECONDS, _REST_PER_WORK * worked)):
                    began = time.thread_time()
                    tick()
                    worked = min(time.thread_time() - began, 1)

        thread = threading.Thread(target=keep_ticking, daemon=True)
        if not self._source.settings.is_file:
            thread.start()
        try:
            yield
        finally:
            finished.set()
            if thread.is_alive():
                thread.join(1)  # it may be held up for ever by a reader that has stopped
