"""`streamoom watch`: answers each event with a line of JSON, and reports silences and sessions."""

import json
import math
from collections import deque
from collections.abc import Iterator
from datetime import datetime
from itertools import repeat
from typing import Any

import numpy as np

import streamoom as so
from streamoom.cli.events import Events, Interpreter
from streamoom.cli.options import Settings
from streamoom.cli.raw_lines import NO_KEY
from streamoom.cli.reading.names import unused
from streamoom.cli.reading.source import Source
from streamoom.cli.sessions import Sessions
from streamoom.cli.silence import Clock, Gaps, Silences
from streamoom.cli.stopping import Stop
from streamoom.cli.store import Store
from streamoom.cli.summary import BinnedBits
from streamoom.cli.terminal import counted, write
from streamoom.predictors.columns import field_names

_DIGITS = 4
_MOST_ALARMS_DRAWN = 10_000

Answer = dict[str, Any]


def run(settings: Settings, rate: float | None, alarms_only: bool) -> int:
    store = Store(settings)
    with Stop() as stop:
        reader = store.reader(stop)
        interpreter = Interpreter(store, reader)
        detector = _detector(interpreter.model(), store.resumed, rate)
        watch = Watch(store, reader.source, interpreter, detector, alarms_only)
        with store.saving(detector), watch.clock.ticking(watch.tick):
            for events in interpreter:
                watch.take(events)
        watch.finish()
    if settings.plot and watch.binned.length:
        from streamoom import plot

        axes = plot.surprise_in_bins(*watch.binned.bins())
        plot.mark(axes, watch.alarms, "alarm")
        plot.save(axes, settings.plot, title=reader.source.name, xlabel=settings.unit)
    return stop.status


def _detector(model: Any, resumed: Any, rate: float | None) -> Any:
    detector = model if isinstance(model, so.SurpriseDetector) else resumed
    if not isinstance(detector, so.SurpriseDetector):
        taken = model.key, getattr(model, "time", None), *field_names(model)
        detector = so.SurpriseDetector(model, unused("event", taken))
    if rate in (None, detector.false_alarm_rate):
        return detector
    if detector.key is not None and detector.n_learnt:
        raise ValueError("--false-alarm-rate cannot change once --state holds several series")
    return so.SurpriseDetector(detector.model, detector.on, rate, detector.warm_up, detector.key)


class Watch:
    """Passes events to the detector, and writes what there is to say."""

    def __init__(
        self,
        store: Store,
        source: Source,
        interpreter: Interpreter,
        detector: Any,
        alarms_only: bool,
    ) -> None:
        self._store, self._source, self._interpreter = store, source, interpreter
        self._settings = settings = source.settings
        self._detector, self._model, self._alarms_only = detector, detector.model, alarms_only
        self._time_field = getattr(self._model, "time", None)
        self.clock = Clock(source, interpreter.has_times)
        self.binned, self.alarms = BinnedBits(), deque[tuple[int, float]](maxlen=_MOST_ALARMS_DRAWN)
        self._line, self._is_warm = 0, True
        self._sessions = None
        if settings.idle is not None:
            if not self.clock.runs:
                source.fail(None, "--idle needs times, and the first rows of this file have none")
            self._sessions = Sessions(store, source, settings.idle)
        is_heeded = self.clock.runs and detector.false_alarm_rate is None
        self._silence = Gaps(store.note.gaps) if is_heeded else None
        # Under --idle keys are meant to fall silent, and only the whole stream is not.
        self._heeds_keys = settings.is_keyed and settings.idle is None

    def take(self, events: Events) -> None:
        """Answer a batch. After a signal, the rest of a file is left for the next run."""
        store, stop, detect = self._store, self._source.stop, self._detector.detect_one
        silence, sessions, heeds_keys = self._silence, self._sessions, self._heeds_keys
        is_file, is_drawn = self._settings.is_file, self._settings.plot is not None
        is_terse, n_used = self._alarms_only and not is_drawn, 0
        for place, (x, key, now, line, end) in enumerate(self._each(events)):
            # After a signal a file can be read again, but what a pipe has sent would be lost.
            if stop.status and is_file:
                return
            with store.lock:
                if not (self._line and self._is_warm):
                    self._tell_of_warm_up(x, line)
                self._line, self.clock.latest = line, now
                answers = self._verdicts(sessions.close_idle(now)) if sessions else []
                if silence and (silent := silence.note(key if heeds_keys else NO_KEY, now)):
                    answers += self._silences(silent)
                if is_terse:
                    score = detect(x)
                    if score.reason:
                        answers.append(self._answer(events, place, x, score, None))
                else:
                    bits = self._bits_if_cold(x)
                    answers.append(self._answer(events, place, x, detect(x), bits))
                    if is_drawn:
                        self._draw(answers[-1])
                if sessions:
                    text = events.rows.values[place]
                    answers += self._verdicts(
                        sessions.add(key, x[self._detector.on], now, line, text)
                    )
                store.learnt(events.batch, end - n_used)
                n_used = end
            for answer in answers:
                if answer["alarm"] or not self._alarms_only:
                    stop.wait_for(write, json.dumps(answer, default=repr))
        with store.lock:
            store.learnt(events.batch, len(events.batch) - n_used)

    def _each(self, events: Events) -> Iterator[tuple[dict[Any, Any], Any, float, int, int]]:
        """Each event's `x`, key, time and line, and the rows that it uses up."""
        detector, times = self._detector, self.clock.times(events.times, len(events.values))
        columns = {detector.on: events.values}
        if events.keys is not None:
            columns[self._key_field] = events.keys
        if self._time_field is not None:
            columns[self._time_field] = times
        columns |= events.fields(self._model)
        xs = map(dict, map(zip, repeat(list(columns)), zip(*columns.values(), strict=True)))
        lines, ends = events.rows.lines.tolist(), events.ends.tolist()
        return zip(xs, events.keys or repeat(None), times, lines, ends, strict=False)

    @property
    def _key_field(self) -> Any:
        return self._detector.key if self._interpreter.has_numbers else self._model.key

    def _tell_of_warm_up(self, x: dict[Any, Any], line: int) -> None:
        """With every event written, each says this for itself."""
        was_warm, self._is_warm = self._is_warm, self._detector.is_warm(x)
        if self._alarms_only and was_warm != self._is_warm:
            news = "alarms are live from here" if self._is_warm else "warming up, so no alarms yet"
            self._source.note(line, news)

    def _bits_if_cold(self, x: dict[Any, Any]) -> float | None:
        """Until the detector is warm, its score is no codelength."""
        if self._detector.is_warm(x):
            return None
        if self._interpreter.has_numbers:
            return 0.0
        return float(self._model.codelength_one(x, x[self._detector.on]))

    def _answer(
        self, events: Events, place: int, x: dict[Any, Any], score: Any, cold_bits: float | None
    ) -> Answer:
        value, has_numbers = events.values[place], self._interpreter.has_numbers
        answer: Answer = {"line": self._line}
        if events.keys is not None:
            answer["key"] = events.keys[place] or None
        answer |= {"value": _finite(value)} if has_numbers else {"symbol": value}
        answer["bits"] = round(score if cold_bits is None else cold_bits, _DIGITS)
        answer["alarm"] = score.reason is not None
        if cold_bits is not None:
            answer["warming_up"] = True
        if score.reason:
            answer |= {"reason": score.reason, "expected": score.expected}
            answer |= {"time": self._label(self.clock.latest), "text": events.rows.values[place]}
        if has_numbers:
            has_forecast = cold_bits is None
            return answer | {
                "next": _finite(self._detector.expected_one(x)) if has_forecast else None
            }
        ((likeliest, proba),) = self._model.top_k(x, 1)
        return answer | {"next": likeliest, "next_proba": round(proba, _DIGITS)}

    def _label(self, seconds: float) -> str | None:
        if self._interpreter.has_times:
            return self._interpreter.time_label(seconds)
        if not self.clock.runs:
            return None
        return datetime.fromtimestamp(seconds).astimezone().isoformat(timespec="seconds")

    def _draw(self, answer: Answer) -> None:
        self.binned.extend(np.array([answer["bits"]]))
        self.alarms.extend([(self.binned.length, answer["bits"])] * answer["alarm"])

    def _silences(self, silent: Silences, now: float | None = None) -> list[Answer]:
        """An alarm for each key that has been silent for so many seconds."""
        answers, label = [], self._label(self.clock.latest if now is None else now)
        for key, seconds in silent:
            answer: Answer = {
                "line": self._line,
                **({"key": key or None} if self._heeds_keys else {}),
            }
            answer |= {"alarm": True, "reason": "silence", "seconds": round(seconds, 3)}
            if not self._interpreter.has_numbers and self._heeds_keys == self._settings.is_keyed:
                answer["expected"] = self._model.predict_one({self._model.key: key})
            answers.append(answer | {"time": label})
        return answers

    def _verdicts(self, verdicts: list[Answer]) -> list[Answer]:
        for verdict in verdicts:
            key = self._model.key
            self._model.end_sequence({} if key is None else {key: verdict["key"]})
            verdict["time"] = self._label(verdict["time"])
        return verdicts

    def tick(self) -> None:
        """Report what has become of the sessions and the silences while no input came."""
        with self._store.lock:
            if not self._line or (now := self.clock.while_waiting()) is None:
                return
            answers = self._verdicts(self._sessions.close_idle(now)) if self._sessions else []
            if answers:
                self._store.changed()
            answers += self._silences(self._silence.silent(now), now) if self._silence else []
        for answer in answers:
            if answer["alarm"] or not self._alarms_only:
                write(json.dumps(answer, default=repr))

    def finish(self) -> None:
        """Report what the end of the input leaves open."""
        if self._source.stop.status or not self._line:
            return
        for answer in (
            self._silences(self._silence.silent(self.clock.latest)) if self._silence else []
        ):
            write(json.dumps(answer, default=repr))
        if self._sessions and (n_open := self._sessions.n_open) and self._settings.state is None:
            count = counted(n_open, "session")
            self._source.note(None, f"still open at the end, and so without a verdict: {count}")


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
