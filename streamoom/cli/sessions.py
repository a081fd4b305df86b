"""`watch --idle`: gathers each key's events, and judges a session when it ends or falls quiet."""

import sys
from collections import OrderedDict
from typing import Any

import streamoom as so
from streamoom.cli.note import Session
from streamoom.cli.raw_lines import NO_KEY
from streamoom.cli.reading.source import Source
from streamoom.cli.store import Store

_DIGITS = 4
_MOST_HELD = 1_000_000  # events, in all open sessions
_EVENTS_PER_SESSION = 5  # for which its own memory counts
_LONGEST_TEXT = 1_000  # characters of its last line

Verdict = dict[str, Any]


class OpenSessions:
    """The open sessions, the idlest first, and the detector that judges each when it closes."""

    def __init__(self, store: Store, source: Source, idle: float) -> None:
        self._source, self._idle, self._end = source, idle, source.settings.end_symbol
        self._detector = store.companion(so.SessionDetector)
        idlest_first = sorted(store.note.sessions.items(), key=lambda each: each[1].time)
        store.note.sessions = self._open = OrderedDict(idlest_first)
        self._n_held = sum(len(each.events) + _EVENTS_PER_SESSION for each in self._open.values())
        self._is_keyed, self._has_overflowed = source.settings.is_keyed, False

    @property
    def n_open(self) -> int:
        return len(self._open)

    def add(self, key: str | None, symbol: str, now: float, line: int, text: str) -> list[Verdict]:
        """Add an event to its session. Gives the verdicts on those that it closes."""
        if key == NO_KEY:
            return []
        if (session := self._open.get(key := key or NO_KEY)) is None:
            session = self._open[key] = Session([], line, line, now, text)
            self._n_held += _EVENTS_PER_SESSION
        self._open.move_to_end(key)
        session.events.append(sys.intern(symbol))
        session.line, session.time, session.text = line, now, text[:_LONGEST_TEXT]
        self._n_held += 1
        verdicts = [self._close(key)] if symbol == self._end else []
        while self._n_held > _MOST_HELD:
            if not self._has_overflowed:
                problem = f"open sessions hold {_MOST_HELD:,} events, so the idlest close early"
                self._source.note(line, f"{problem}: try a shorter --idle")
            self._has_overflowed = True
            verdicts.append(self._close(next(iter(self._open))))
        return verdicts

    def close_idle(self, now: float) -> list[Verdict]:
        """The verdicts on the sessions that have been quiet for longer than `--idle`."""
        verdicts = []
        while self._open and now - self._open[key := next(iter(self._open))].time > self._idle:
            verdicts.append(self._close(key))
        return verdicts

    def _close(self, key: str) -> Verdict:
        session, detector = self._open.pop(key), self._detector
        self._n_held -= len(session.events) + _EVENTS_PER_SESSION
        score = detector.score_one(x := {detector.on: session.events})
        verdict: Verdict = {"line": session.line, **({"key": key} if self._is_keyed else {})}
        verdict |= {"session": len(session.events), "first_line": session.first_line}
        verdict |= {"score": round(score, _DIGITS), "alarm": score.reason is not None}
        if not detector.is_warm():
            verdict["warming_up"] = True
        if score.reason:
            oddity = detector.explain_one(x)
            verdict |= {"reason": oddity.reason, "expected": oddity.expected}
            verdict |= {"symbol": oddity.event, "position": oddity.position, "text": session.text}
        detector.learn_one(x)
        return verdict | {"time": session.time}
