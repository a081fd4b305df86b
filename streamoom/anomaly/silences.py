"""Remembers past silences, so that nights, weekends and slow keys come to be usual."""

from typing import Annotated, NamedTuple

import numpy as np

from streamoom._core.interrupts import deferred_interrupts
from streamoom._core.lru import Recent
from streamoom._core.symbols import Symbol
from streamoom._storage.fields import SIGNED, Saved, exported, fill
from streamoom._storage.state import State, checked_array, require
from streamoom.anomaly.cusum import MOST_ALARMS
from streamoom.anomaly.scores import ECHO, SILENCE, USUAL
from streamoom.predictors.records.situations import DAY_SECONDS, HOUR_SECONDS

_HEADROOM = 2.0  # a silence is usual up to this many times the length of earlier ones
_KEPT, _SILENCE_BYTES = 64, 130  # for each key: enough for three weekends among nights and lunches
_MEMORY_SECONDS, _MEMORY_LENGTHS = 30 * DAY_SECONDS, 4  # a silence counts for the sum of these
_FEW_PAUSES = 12  # enough to learn nights, weekends and lunches
_PART_OF_DAY = 3 * HOUR_SECONDS
_NEVER = -1e13  # before every time
_WHOLE_STREAM = None  # no key can be None, and a model with no key has only this


class Silence(NamedTuple):
    start: float
    seconds: float


class KnownSilences:
    """The past silences of each key, and those of the whole stream, which count for every key."""

    latest: Annotated[float, Saved(*SIGNED)]  # of all the times so far
    # The longest recent time with no event of any key.
    pause_start: Annotated[float, Saved(*SIGNED)]
    pause_seconds: Annotated[float, Saved()]

    def __init__(self, max_bytes: int) -> None:
        self.latest = self.pause_start = _NEVER
        self.pause_seconds = 0.0
        self._known = Recent[tuple[Silence, ...]](max_bytes, lambda its: _SILENCE_BYTES * len(its))

    def _pause(self, time: float) -> tuple[float, float]:
        """The start and the length of the pause, with an event at this time."""
        gap, kept = time - self.latest, self.pause_seconds
        if gap > kept or (gap > 0 and time > self.pause_start + 2 * kept):
            return (self.latest, gap) if self.latest > _NEVER else (time, 0.0)
        return self.pause_start, kept

    def note_event(self, time: float) -> None:
        if time > self.latest:
            (self.pause_start, self.pause_seconds), self.latest = self._pause(time), time

    def _limits(self, key: Symbol, start: float) -> tuple[float, float]:
        """The longest usual silence of a key: from this time of day, and from any."""
        near, longest = [0.0] * MOST_ALARMS, [0.0] * (DAY_SECONDS // _PART_OF_DAY)
        for began, seconds in self._known.entries.get(key, ()):
            if start - began <= _MEMORY_SECONDS + _MEMORY_LENGTHS * seconds:
                if (start - began + _PART_OF_DAY / 2) % DAY_SECONDS <= _PART_OF_DAY:
                    near.append(seconds)
                part = int(began // _PART_OF_DAY) % len(longest)
                longest[part] = max(longest[part], seconds)
        return _HEADROOM * sorted(near)[-MOST_ALARMS], _HEADROOM * sorted(longest)[-MOST_ALARMS]

    def is_usual(self, key: Symbol, start: float, seconds: float) -> bool:
        owners = (owner for owner in {key, _WHOLE_STREAM} if owner in self._known.entries)
        return any(seconds <= max(self._limits(owner, start)) for owner in owners)

    def judge(self, key: Symbol, start: float, time: float, learn: bool) -> tuple[int, bool]:
        """The verdict on a wait that the model finds too long, and whether it is a sample of waits.

        It is no sample if it comes by the clock or may yet prove to, or if it is one more key's
        share of a pause of all. Nights would otherwise lift the threshold for the day.
        """
        silence, pause = Silence(start, time - start), Silence(*self._pause(time))
        verdict = USUAL if self.is_usual(key, *silence) else SILENCE
        if 2 * (time - self.latest) >= silence.seconds and self.latest >= start:
            pause = Silence(self.latest, time - self.latest)
        if pause.start >= start and 2 * pause.seconds >= silence.seconds:
            key, silence = _WHOLE_STREAM, pause
        known = self._known.entries.get(key, ())
        if silence in known[-1:]:
            return (ECHO if verdict == SILENCE else USUAL), False
        daily, anytime = self._limits(key, start)
        is_daily = anytime < silence.seconds <= daily and start - known[0].start > DAY_SECONDS
        is_early = key is _WHOLE_STREAM and verdict == SILENCE and len(known) < _FEW_PAUSES
        if learn:
            if key is _WHOLE_STREAM:
                self.pause_start, self.pause_seconds = silence
            known = (*known[1 - _KEPT :], silence)
            if self._known.cost(key, known) <= self._known.budget:
                with deferred_interrupts():
                    self._known.put(key, known)
        return verdict, not (is_daily or is_early)

    @property
    def nbytes(self) -> int:
        return self._known.nbytes

    def export(self) -> State:
        known = self._known.entries
        flat = np.array([each for silences in known.values() for each in silences], float)
        counts = np.array([len(silences) for silences in known.values()], np.int64)
        listed = {"keys": list(known), "counts": counts, "silences": flat.reshape(-1, 2)}
        return exported(self) | listed

    def restore(self, state: State) -> None:
        fill(self, state)
        counts = checked_array(state["counts"], "the silences", np.int64, (None,), 1, _KEPT)
        shape = int(counts.sum()), 2
        flat = checked_array(state["silences"], "the silences", float, shape, *SIGNED)
        require((flat[:, 1] > 0).all(), "the silences")
        silences = map(Silence._make, flat.tolist())
        known = [tuple(next(silences) for _ in range(count)) for count in counts]
        self._known.refill(state["keys"], known, "the silences")
