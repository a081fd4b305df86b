"""`streamoom watch`: answers each event with a line of JSON, and reports silences and sessions."""

import json
import math
from collections import deque
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

import numpy as np

import streamoom as so
from streamoom.anomaly import stretches
from streamoom.anomaly.scores import Surprise
from streamoom.cli.clock import Clock
from streamoom.cli.events import EventBatch, Interpreter
from streamoom.cli.raw_lines import NO_KEY
from streamoom.cli.reading.names import unused
from streamoom.cli.reading.source import Source
from streamoom.cli.sessions import OpenSessions
from streamoom.cli.settings import Settings
from streamoom.cli.silence import GapSilences, ModelSilences, SilenceFinder, SilentKeys
from streamoom.cli.stopping import Stop
from streamoom.cli.store import Store
from streamoom.cli.summary import BinnedBits
from streamoom.cli.terminal import counted, write
from streamoom.predictors.columns import field_names

_DIGITS = 4
_MOST_ALARMS_DRAWN = 10_000
_LEAST_BULK = 500  # events in a batch, so that a trickle never waits for that loop to be compiled
# After a stretch that was too short to pay, so many events go one at a time.
_LEAST_STRETCH, _RESPITE, _LONGEST_STRETCH = 4, 64, 256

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
            self._sessions = OpenSessions(store, source, settings.idle)
        # Under --idle keys are meant to fall silent, and only the whole stream is not.
        self._heeds_keys = settings.is_keyed and settings.idle is None
        self._silence: SilenceFinder | None = None
        if self.clock.runs and detector.false_alarm_rate is None:
            is_timed = self._time_field is not None and settings.idle is None
            self._silence = ModelSilences(detector) if is_timed else GapSilences(store.note.gaps)
        self._is_terse = alarms_only and settings.plot is None
        self._skips_calm = self._is_terse and not self._sessions and stretches.suits(detector)

    def take(self, events: EventBatch) -> None:
        """Answer a batch."""
        store, stop, is_file = self._store, self._source.stop, self._settings.is_file
        steps, ends = self._steps(events), events.ends.tolist()
        place, n_used = -1, 0
        while place < len(ends) - 1:
            # After a signal a file can be read again, but what a pipe has sent would be lost.
            if stop.status and is_file:
                return
            with store.lock:
                place, answers = next(steps)
                store.learnt(events.batch, ends[place] - n_used)
                n_used = ends[place]
            for text in self._texts(answers) if answers else ():
                stop.wait_for(write, text)
        with store.lock:
            store.learnt(events.batch, len(events.batch) - n_used)

    def _texts(self, answers: list[Answer]) -> list[str]:
        """The lines of JSON for those answers that are to be written."""
        wanted = (answer for answer in answers if answer["alarm"] or not self._alarms_only)
        return [json.dumps(answer, default=repr) for answer in wanted]

    def _steps(self, events: EventBatch) -> Iterator[tuple[int, list[Answer]]]:
        """Learn an event or a calm stretch at a time. Gives its last place, and what to say."""
        detector, silence, sessions = self._detector, self._silence, self._sessions
        values, lines = events.values, events.rows.lines.tolist()
        times = self.clock.times(events.times, len(values))
        heeded = events.keys if events.keys and self._heeds_keys else [NO_KEY] * len(values)
        columns = list(self._columns(events, times).items())
        is_bulk = self._skips_calm and len(values) >= _LEAST_BULK
        begin, singly_until = 0, 0 if is_bulk else math.inf
        while begin < len(values):
            place, cold_bits, score = begin, None, None
            if silence and not self._line:
                silence.check(times[0])  # those that began before this run count as reported
            if silence and begin >= singly_until and self._line and self._is_warm:
                assert events.times is not None
                part = slice(begin, begin + min(silence.until_check, _LONGEST_STRETCH))
                keys = events.keys and events.keys[part]
                count, score = stretches.detect(detector, values[part], keys, events.times[part])
                place, singly_until = begin + count, (begin + _RESPITE) * (count < _LEAST_STRETCH)
            x, now = {name: column[place] for name, column in columns}, times[place]
            if not (self._line and self._is_warm):
                self._tell_of_warm_up(x, lines[place])
            self._line, self.clock.latest = lines[place], now
            answers = self._verdicts(sessions.close_idle(now)) if sessions else []
            if score is None:
                cold_bits = None if self._is_terse else self._bits_if_cold(x)
                score = detector.detect_one(x)
            if score.reason == "silence" and self._is_told(heeded[begin : place + 1]):
                score = Surprise(score)
            if score.reason or not self._is_terse:
                answers.append(self._answer(events, place, x, score, cold_bits))
                if self._settings.plot:
                    self._draw(answers[-1])
            if silence and (silent := silence.note(heeded[begin : place + 1], now)):
                answers += self._silences(silent)
            if sessions:
                key, text = events.keys[place] if events.keys else None, events.rows.values[place]
                answers += self._verdicts(sessions.add(key, values[place], now, self._line, text))
            yield place, answers
            begin = place + 1

    def _is_told(self, keys: Sequence[str]) -> bool:
        """Whether the silence that the last of these events ends has had its alarm."""
        if not isinstance(self._silence, ModelSilences):
            return not self._settings.is_keyed  # the gaps are then those of the same stream
        return keys[-1] in self._silence.reported and keys[-1] not in keys[:-1]

    def _columns(self, events: EventBatch, times: list[float]) -> dict[Any, Sequence[Any]]:
        """The fields of `x`."""
        columns = {self._detector.on: events.values} | events.fields(self._model)
        if events.keys is not None:
            columns[self._key_field] = events.keys
        if self._time_field is not None:
            columns[self._time_field] = times
        return columns

    @property
    def _key_field(self) -> Any:
        return self._detector.key if self._interpreter.has_numbers else self._model.key

    def _tell_of_warm_up(self, x: dict[Any, Any], line: int) -> None:
        """Warn when the warm-up begins and ends, unless each event's own line says so."""
        was_warm, self._is_warm = self._is_warm, self._detector.is_warm(x)
        if self._alarms_only and was_warm != self._is_warm:
            news = "alarms are live from here" if self._is_warm else "warming up, so no alarms yet"
            self._source.note(line, news)

    def _bits_if_cold(self, x: dict[Any, Any]) -> float | None:
        """The event's bits during the warm-up, when the detector's score is no codelength."""
        if self._detector.is_warm(x):
            return None
        if self._interpreter.has_numbers:
            return 0.0
        return float(self._model.codelength_one(x, x[self._detector.on]))

    def _answer(
        self, events: EventBatch, place: int, x: dict[Any, Any], score: Any, cold_bits: float | None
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
            forecast = _finite(self._detector.expected_one(x)) if cold_bits is None else None
            return answer | {"next": forecast}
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

    def _silences(self, silent: SilentKeys, now: float | None = None) -> list[Answer]:
        """An alarm for each key that has been silent for so many seconds."""
        answers, label = [], self._label(self.clock.latest if now is None else now)
        for key, seconds in silent:
            answer: Answer = {"line": self._line}
            answer |= {"key": key or None} if self._heeds_keys else {}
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
            answers += self._silences(self._silence.check(now), now) if self._silence else []
        for text in self._texts(answers):
            write(text)

    def finish(self) -> None:
        """Report what the end of the input leaves open."""
        if self._source.stop.status or not self._line:
            return
        silent = self._silence.check(self.clock.latest) if self._silence else []
        for text in self._texts(self._silences(silent)):
            write(text)
        if self._sessions and (n_open := self._sessions.n_open) and self._settings.state is None:
            count = counted(n_open, "session")
            self._source.note(None, f"still open at the end, and so without a verdict: {count}")


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
