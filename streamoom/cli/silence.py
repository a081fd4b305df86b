"""Finds the keys that have been silent for too long."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import filterfalse
from typing import Any

from streamoom.anomaly.probes import n_events
from streamoom.cli.clock import GRACE_SECONDS
from streamoom.cli.note import Rhythm
from streamoom.cli.raw_lines import NO_KEY

_EVENTS_BETWEEN_CHECKS = 256  # or as many as there are keys, since a check visits each

# Of n exchangeable gaps, the next is the longest once in n + 1. Three times that is far rarer.
_LEAST_GAPS, _TIMES_THE_LONGEST = 30, 3.0
_GROWTH = 1.5
_MOST_KEYS = 100_000

SilentKeys = list[tuple[str, float]]  # keys, each with its seconds


class SilenceFinder(ABC):
    """Reports each silence once. One that began before this run is not reported."""

    def __init__(self) -> None:
        self.reported: set[str] = set()  # until the key's next event
        self.until_check = _EVENTS_BETWEEN_CHECKS

    def note(self, keys: Sequence[str], now: float) -> SilentKeys:
        """Note events that have been learnt, and give the silences that have come to light."""
        if self.reported:
            self.reported.difference_update(keys)
        self.until_check -= len(keys)
        return self.check(now) if self.until_check <= 0 else []

    def check(self, now: float) -> SilentKeys:
        """The keys that are overdue, and have not been reported yet."""
        found = self._overdue(now)
        self.reported.update(key for key, _ in found)
        self.until_check = max(_EVENTS_BETWEEN_CHECKS, self._n_keys())
        return found

    @abstractmethod
    def _overdue(self, now: float) -> SilentKeys: ...

    @abstractmethod
    def _n_keys(self) -> int: ...


class ModelSilences(SilenceFinder):
    """The silences that a detector with a timed model finds."""

    def __init__(self, detector: Any) -> None:
        super().__init__()
        self._detector, self._model = detector, detector.model

    def _overdue(self, now: float) -> SilentKeys:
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


class GapSilences(SilenceFinder):
    """The silences that are far longer than any of a key's gaps, for a model without times."""

    def __init__(self, rhythms: dict[str, Rhythm]) -> None:
        super().__init__()
        self._rhythms = rhythms

    def note(self, keys: Sequence[str], now: float) -> SilentKeys:
        """Note one event, and give the silences that it ends or that have come to light."""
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

    def _overdue(self, now: float) -> SilentKeys:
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
    limit = max(_TIMES_THE_LONGEST * rhythm.longest, GRACE_SECONDS)
    return rhythm.n_gaps >= _LEAST_GAPS and now - rhythm.last > limit
