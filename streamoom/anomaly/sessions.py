"""Judges whole sessions, by the order of their events and by how many of each they hold."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Set
from typing import Any, NamedTuple

import numpy as np
from river import base

from streamoom._core.estimator import Estimator, Features, max_bytes
from streamoom._core.interrupts import deferred_interrupts
from streamoom._core.symbols import Symbol, brief, check_symbol, field_of, spelling
from streamoom._storage.fields import exported
from streamoom._storage.state import State, checked_int, require
from streamoom.anomaly import required
from streamoom.anomaly.probes import is_new
from streamoom.anomaly.quantiles import ADD_TO_ALL, new_windows, restore_windows
from streamoom.anomaly.scores import Surprise, alarm
from streamoom.predictors.models import MarkovPredictor

MAX_EVENTS = 1_000_000
_WARM_UP, _WARM_UP_FOR_UNKNOWN = 50, 10  # sessions
# The threshold is extrapolated from these quantiles, which a few faulty sessions barely move.
_TAIL_SHARE, _BODY_SHARE = 0.03, 0.1
_USUAL_BITS = 4.0  # of one token
_EXACT_COUNTS = 4  # larger counts are told apart only by their powers of two
_END = ()  # every other token is a tuple that begins with an event

Token = tuple[Any, ...]


class Oddity(NamedTuple):
    """The most surprising thing about a session.

    Attributes
    ----------
    reason
        "order", "count" or "new".
    event, position
        The event, which is None for the end of the session, and its place from 0, which is None if
        the session lacks it.
    expected
        For "order", the likeliest event in its place. Otherwise None.
    bits, score
        The event's surprise, and the session's score.
    """

    reason: str
    event: Any
    position: int | None
    expected: Any
    bits: float
    score: float


def _in_order(events: list[Any]) -> list[Token]:
    return [*zip(events), _END]


def _by_count(events: list[Any]) -> list[Token]:
    """The events in sorted order. A long run of one is cut to a token for each doubling."""
    counts, tokens = Counter(events), list[Token]()
    for event in sorted(counts, key=spelling):
        doublings = (counts[event] // (2 * _EXACT_COUNTS)).bit_length()
        tokens += [(event,)] * min(counts[event], _EXACT_COUNTS)
        tokens += ((event, doubling) for doubling in range(doublings))
    return [*tokens, _END]


class _Design(NamedTuple):
    """One way to write a session down and to judge it."""

    write: Callable[[list[Any]], list[Token]]
    order: int  # of the Markov model
    span: int  # neighbouring tokens whose bits above the usual are summed
    margin: float  # the threshold's least distance from the tail, in bits
    spread: float  # that distance for each bit, after the first, between the two quantiles
    least_bits: float  # what is more common than this is usual, unless sessions hardly vary


# An event out of place makes up to three transitions unlikely. Where events run side by side, the
# tail of orders is very long.
_ORDER = _Design(_in_order, order=1, span=3, margin=3.0, spread=8.0, least_bits=8.5)
_COUNTS = _Design(_by_count, order=3, span=1, margin=4.5, spread=2.0, least_bits=10.0)
_WIDEST_MARGIN_BITS = 8.0  # that `least_bits` may ask for


class _Finding(NamedTuple):
    score: float
    bits: float
    tokens: list[Token]
    place: int  # of the first surprising token


class _View:
    """A Markov model of sessions in one design, and their usual highest bits."""

    def __init__(self, design: _Design, max_memory_mb: float) -> None:
        self._design, self._span = design, np.ones(design.span)
        self.model = MarkovPredictor(design.order, end=_END, max_memory_mb=max_memory_mb)
        self.windows = new_windows(_TAIL_SHARE, _BODY_SHARE)

    def oddest(self, events: list[Any], n_learnt: int) -> _Finding:
        """The most surprising stretch of a session."""
        design = self._design
        tokens = design.write(events)
        bits = self.model.score_sequence(tokens)
        excess = np.convolve(np.maximum(bits - _USUAL_BITS, 0), self._span)
        last = int(excess.argmax())
        if excess[last] > 0:
            first = max(last + 1 - len(self._span), 0)
            stretch = bits[first : last + 1]
            place = first + int((2 * stretch >= stretch.max() + _USUAL_BITS).argmax())
            highest = _USUAL_BITS + float(excess[last])
        else:
            place, highest = int(bits.argmax()), float(bits.max())
        tail, body = self.windows["quantile"].tolist()
        threshold = tail + max(design.margin, design.spread * (tail - body - 1))
        least = min(design.least_bits, tail + _WIDEST_MARGIN_BITS, math.log2(n_learnt + 1))
        return _Finding(highest / max(threshold, least), highest, tokens, place)

    def expected_at(self, tokens: list[Token], place: int) -> Token:
        """The likeliest token at that place, found by scoring each as a sequence of its own."""
        context = tokens[max(place - self.model.order, 0) : place]
        known = self.model.predict_proba_one({})
        trials = [token for last in known for token in (*context, last, _END)]
        bits = self.model.score_sequence(trials)[len(context) :: len(context) + 2]
        return list(known)[bits.argmin()] if known else _END


class SessionDetector(Estimator, base.AnomalyDetector):
    """Says whether a whole session is odd, in the order of its events or in what it holds.

    It learns online, with no labels, and a few faulty sessions among the rest do little harm. Two
    Markov models give codelengths: one to the events in order, and one to the count of each. A
    score is the highest of those, as a multiple of its model's threshold, so an alarm is a score
    above 1. So is a session in which most events are unknown, or which lacks several that nearly
    all sessions hold. The first 50 sessions score 0, unless they are unknown after the tenth.

    Parameters
    ----------
    on
        The field of `x` that holds the session: a list of symbols.
    max_memory_mb
        The bound on `nbytes`, from 3 up. There the stalest counts and symbols are forgotten.

    Examples
    --------
    >>> import streamoom as so
    >>> detector = so.SessionDetector()
    >>> for reads in range(300):
    ...     detector.learn_one({"events": ["login", "open", *["read"] * (reads % 4), "logout"]})
    >>> x = {"events": ["open", "login", "read", "logout"]}
    >>> detector.classify(detector.score_one(x))
    True
    >>> detector.explain_one(x)
    Oddity(reason='order', event='open', position=0, expected='login', bits=..., score=...)
    """

    def __init__(self, on: Symbol = "events", max_memory_mb: float = 256) -> None:
        self.on, self.max_memory_mb = on, max_memory_mb
        check_symbol(on, "on")
        if (half := (max_bytes(max_memory_mb) - 2 * required.NBYTES) / 2**21) < 1:
            raise ValueError(f"max_memory_mb must be at least 3, not {max_memory_mb!r}")
        self._field, self._n_learnt = on, 0
        self._last: tuple[Any, list[_Finding]] = None, []
        self._order, self._counts = _View(_ORDER, half), _View(_COUNTS, half)
        self._required = required.RequiredEvents()
        self._keep(on=on, max_memory_mb=max_memory_mb)

    def _events(self, x: Features) -> list[Any]:
        session = field_of(x, self._field, "session")
        if isinstance(session, str | bytes | Set | Mapping) or not hasattr(session, "__len__"):
            raise TypeError(f"a session must be a list of events, not {brief(session)}")
        if len(session) > MAX_EVENTS:
            raise ValueError(
                f"a session has {len(session):,} events, and the most is {MAX_EVENTS:,}"
            )
        events = list(session)
        for event in events:
            check_symbol(event, "an event")
        return events

    def learn_one(self, x: Features) -> None:
        """Learn a session, whether or not it is an alarm."""
        events = self._events(x)
        with self._lock:
            findings = self._findings(events)
            with deferred_interrupts():
                for view, found in zip((self._order, self._counts), findings, strict=True):
                    view.model.learn_sequence(found.tokens)
                    if self._n_learnt >= _WARM_UP // 2:
                        ADD_TO_ALL.call(view.windows, found.bits)
                self._required.learn(dict.fromkeys(events))
                self._n_learnt += 1

    def score_one(self, x: Features) -> Surprise:
        """How odd the session is: above 1 for an alarm. Nothing is learnt."""
        events = self._events(x)
        with self._lock:
            if self._n_learnt < _WARM_UP_FOR_UNKNOWN or not self._is_mostly_unknown(events):
                if not self.is_warm():
                    return Surprise(0.0)
                if (score := self._score(events)) <= 1:
                    return Surprise(score)
            oddity = self._explain(events)
            return alarm(oddity.score, oddity.reason, oddity.expected)

    def classify(self, score: float) -> bool:
        """Whether a score is an alarm."""
        return bool(score > 1)

    def explain_one(self, x: Features) -> Oddity:
        """The most surprising thing about the session, whether or not it is an alarm."""
        events = self._events(x)
        with self._lock:
            return self._explain(events)

    def _findings(self, events: list[Any]) -> list[_Finding]:
        """Each view's finding. The last are kept, since a session is scored and then learnt."""
        if self._last[0] != (question := (self._n_learnt, events)):
            views = self._order, self._counts
            self._last = question, [view.oddest(events, self._n_learnt) for view in views]
        return self._last[1]

    def _score(self, events: list[Any]) -> float:
        lacking = sum(self._required.lacking(set(events)).values()) / required.THRESHOLD_BITS
        return max(lacking, *(found.score for found in self._findings(events)))

    def _unknown(self, events: list[Any]) -> set[Any]:
        return {event for event in set(events) if is_new(self._order.model, (event,))}

    def _is_mostly_unknown(self, events: list[Any]) -> bool:
        return 2 * sum(map(self._unknown(events).__contains__, events)) > len(events)

    def _explain(self, events: list[Any]) -> Oddity:
        by_order, by_count = self._findings(events)
        # A wrong count upsets the order too, and is then the better account.
        is_count = by_count.score > min(by_order.score, 1)
        _, bits, tokens, place = by_count if is_count else by_order
        score = self._score(events)
        unknown, event = self._unknown(events), (*tokens[place], None)[0]
        if self._is_mostly_unknown(events):
            score += 1
        if unknown and score > 1:
            event = next(filter(unknown.__contains__, events))
        if event in unknown:
            return Oddity("new", event, events.index(event), None, bits, score)
        if max(by_order.score, by_count.score) <= 1 < score:
            lacking = self._required.lacking(set(events))
            return Oddity("count", next(iter(lacking)), None, None, sum(lacking.values()), score)
        if not is_count:
            expected = (*self._order.expected_at(tokens, place), None)[0]
            return Oddity("order", event, place, expected, bits, score)
        # The token that was expected tells of an event that is lacking, if it would come earlier.
        wanted = self._counts.expected_at(tokens, place)
        if wanted and (event is None or spelling(wanted[0]) < spelling(event)):
            event = wanted[0]
        position = events.index(event) if event in events else None
        return Oddity("count", event, position, None, bits, score)

    def is_warm(self) -> bool:
        """Whether enough sessions have been learnt for any to be an alarm."""
        return self._n_learnt >= _WARM_UP

    @property
    def n_learnt(self) -> int:
        """How many sessions have been learnt."""
        return self._n_learnt

    @property
    def nbytes(self) -> int:
        """The memory held, in bytes."""
        views = self._order, self._counts
        return sum(view.model.nbytes + view.windows.nbytes for view in views) + required.NBYTES

    def _export(self) -> State:
        with self._lock:
            views = [
                {"model": view.model.__getstate__(), "windows": exported(view.windows)}
                for view in (self._order, self._counts)
            ]
            return {
                "parameters": dict(self._parameters),
                "n_learnt": self._n_learnt,
                "views": views,
                "required": self._required.export(),
            }

    def _restore(self, state: State) -> None:
        self._start_from(state)
        self._n_learnt = checked_int(state["n_learnt"], "n_learnt")
        self._required.restore(state["required"])
        for view, saved in zip((self._order, self._counts), state["views"], strict=True):
            view.model.__setstate__(saved["model"])
            require(view.model.key is None and view.model.end == _END, "a session's model")
            restore_windows(view.windows, saved["windows"])
