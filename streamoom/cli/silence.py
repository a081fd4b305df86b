"""Keeps the time while no input comes, and finds the keys that have been silent for too long."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import filterfalse
from typing import Any

from streamoom._native.jit import Floats
from streamoom.anomaly.novelty import n_events
from streamoom.cli.raw_lines import NO_KEY
from streamoom.cli.reading.source import Source
from streamoom.cli.store import Rhythm

_TICK_SECONDS = 0.25
_REST_PER_WORK = 10  # so that ticks over very many keys take a small share of the time
_GRACE_SECONDS = 1.5  # tail looks at its file once a second
_LAG_MARGIN, _LAG_KEPT = 1.5, 0.99  # the second, from one batch to the next
_EVENTS_BETWEEN_CHECKS = 256  # or as many as there are keys, since a check visits each

# Of n exchangeable gaps, the next is the longest once in n + 1. Three times that is far rarer.
_LEAST_GAPS, _TIMES_THE_LONGEST = 30, 3.0
_GROWTH = 1.5
_MOST_KEYS = 100_000

Silences = list[tuple[str, float]]  # keys, each with its seconds


class Clock:
    """The stream's time: that of its rows, or else that of their arrival through a pipe."""

    def __init__(self, source: Source, has_times: bool) -> None:
        self._source, self._has_times = source, has_times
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
        waited = time.monotonic() - since - _GRACE_SECONDS - _LAG_MARGIN * self._lag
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


class Silence(ABC):
    """Reports each silence once. One that began before this run is not reported."""

    def __init__(self) -> None:
        self.reported: set[str] = set()  # until the key's next event
        self.until_check = _EVENTS_BETWEEN_CHECKS

    def note(self, keys: Sequence[str], now: float) -> Silences:
        """Note events that have been learnt, and give the silences that have come to light."""
        if self.reported:
            self.reported.difference_update(keys)
        self.until_check -= len(keys)
        return self.check(now) if self.until_check <= 0 else []

    def check(self, now: float) -> Silences:
        """The keys that are overdue, and have not been reported yet."""
        found = self._overdue(now)
        self.reported.update(key for key, _ in found)
        self.until_check = max(_EVENTS_BETWEEN_CHECKS, self._n_keys())
        return found

    @abstractmethod
    def _overdue(self, now: float) -> Silences: ...

    @abstractmethod
    def _n_keys(self) -> int: ...


class Overdue(Silence):
    """The silences that a detector with a timed model finds."""

    def __init__(self, detector: Any) -> None:
        super().__init__()
        self._detector, self._model = detector, detector.model

    def _overdue(self, now: float) -> Silences:
        model, found = self._model, []
        keys = [key or NO_KEY for key in self._detector.overdue(now)]
        if len(self.reported) > model.n_open_keys:  # the model has dropped some
            self.reported.intersection_update(keys)
        for key in filterfalse(self.reported.__contains__, keys):
            # Without --end, a key that has had few events was likely a session, which is over.
            if model.end is not None or n_events(model, key) > _LEAST_GAPS:
                x = {} if model.key is None else {model.key: key}
                found.append((key, model.wait_dist_one(x, now).elapsed))
        return found

    def _n_keys(self) -> int:
        return int(self._model.n_open_keys)


class Gaps(Silence):
    """For a model that knows no times: silences far longer than any of a key's gaps before."""

    def __init__(self, rhythms: dict[str, Rhythm]) -> None:
        super().__init__()
        self._rhythms = rhythms

    def note(self, keys: Sequence[str], now: float) -> Silences:
        """It takes one event at a time."""
        (key,), ended = keys, []
        if (rhythm := self._rhythms.get(key)) is None:
            self._make_room()
            rhythm = self._rhythms[key] = Rhythm(now)
        if (gap := now - rhythm.last) > rhythm.longest:
            is_silence = _is_overdue(rhythm, now)
            if is_silence and key not in self.reported:
                ended.append((key, gap))
            # A silence raises the record only a little, so that the next one is caught too.
            rhythm.longest = _GROWTH * rhythm.longest if is_silence else gap
        rhythm.last, rhythm.n_gaps = now, rhythm.n_gaps + (gap > 0)
        return ended + super().note(keys, now)

    def _overdue(self, now: float) -> Silences:
        return [
            (key, now - rhythm.last)
            for key, rhythm in self._rhythms.items()
            if _is_overdue(rhythm, now) and key not in self.reported
        ]

    def _n_keys(self) -> int:
        return len(self._rhythms)

    def _make_room(self) -> None:
        if len(self._rhythms) >= _MOST_KEYS:
            by_age = sorted(self._rhythms, key=lambda key: self._rhythms[key].last)
            for idlest in by_age[: _MOST_KEYS // 4]:
                del self._rhythms[idlest]
                self.reported.discard(idlest)


def _is_overdue(rhythm: Rhythm, now: float) -> bool:
    limit = max(_TIMES_THE_LONGEST * rhythm.longest, _GRACE_SECONDS)
    return rhythm.n_gaps >= _LEAST_GAPS and now - rhythm.last > limit
