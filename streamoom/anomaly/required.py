"""The events that nearly every session holds.

A session that is cut short lacks several of them at once. That stays surprising when the same
fault has been learnt a few times, and its one early end no longer is.
"""

import math
from collections.abc import Collection

from streamoom._core.symbols import Symbol, footprint
from streamoom._storage.state import State, checked_int

_MOST_CANDIDATES, _CANDIDATE_BYTES = 64, 1_000
NBYTES = _MOST_CANDIDATES * (_CANDIDATE_BYTES + 200)
_DROPPED_AT = 0.1  # the share of sessions that lack a candidate
_REQUIRED_BITS = 7.5  # an event is required if its absence costs this much
THRESHOLD_BITS = 2 * _REQUIRED_BITS


class RequiredEvents:
    def __init__(self) -> None:
        # For each candidate: the sessions since it was first seen, and those of them that lack it.
        self._tallies: dict[Symbol, tuple[int, int]] = {}

    def lacking(self, held: Collection[Symbol]) -> dict[Symbol, float]:
        """The bits of each required event that is not among these."""
        absences = (
            (event, math.log2((n + 1) / (n_lacking + 0.5)))
            for event, (n, n_lacking) in self._tallies.items()
            if event not in held
        )
        return {event: bits for event, bits in absences if bits >= _REQUIRED_BITS}

    def learn(self, held: Collection[Symbol]) -> None:
        tallies = {
            event: (n + 1, n_lacking + (event not in held))
            for event, (n, n_lacking) in self._tallies.items()
            if n_lacking <= _DROPPED_AT * n
        }
        for event in held:
            is_room = len(tallies) < _MOST_CANDIDATES
            if is_room and event not in tallies and footprint(event) <= _CANDIDATE_BYTES:
                tallies[event] = 1, 0
        self._tallies = tallies

    def export(self) -> State:
        return {"events": list(self._tallies), "tallies": list(self._tallies.values())}

    def restore(self, state: State) -> None:
        for event, (n, n_lacking) in zip(state["events"], state["tallies"], strict=True):
            self._tallies[event] = (
                checked_int(n, "a tally"),
                checked_int(n_lacking, "a tally", 0, n),
            )
