"""Groups raw log lines into kinds of event, as they come."""

import re
from collections import Counter, defaultdict, deque
from datetime import datetime
from itertools import compress, pairwise
from operator import ne
from typing import NamedTuple

from river import base

from streamoom._core.estimator import Estimator, Features, max_bytes
from streamoom._core.interrupts import deferred_interrupts
from streamoom._core.lru import Recent
from streamoom._core.symbols import Symbol, brief, check_symbol, field_of, footprint
from streamoom._storage.state import State, require
from streamoom.logs import lexicon, stamps, traces
from streamoom.logs.masking import VARIABLE, Masker

EVENT = "event"

# When this many shapes differ only in the words at a few places, those places hold names. Fewer
# would take a short list of states or commands for names.
_SHAPES_FOR_A_WILDCARD = 6
_MOST_WILDCARDS = 3  # in one template
_NEIGHBOURS = 24  # the latest shapes of its length with which a new one is compared
_KINDS_SHARE = 0.5  # of the memory. The rest covers the indexes, which refer to the same words.
_NEVER_A_NAME = frozenset(f"{lexicon.COMMON} {lexicon.LEVELS} {lexicon.ROLES}".split())
_VERB_OR_CONSTANT = re.compile(r".*(?:ed|ing|Error|Exception)|[A-Z_]+")

_NO_LINE = object()

Places = tuple[int, ...]


class Kind(NamedTuple):
    """What a shape, or a shape with wildcards, stands for."""

    event: str
    template: str
    wildcards: Places


class LogTemplates(Estimator, base.Transformer):
    """Adds `"event"` to `x`: a symbol for the kind of a raw log line. It needs no settings.

    Numbers, time stamps, ids, addresses, paths and user names are variables, known by their form
    or by the words around them. The symbol is the line's other words. As in the Drain parser, a
    place in which otherwise equal lines keep having new words becomes a variable too. A line's
    symbol does not change when its template is refined in that way.

    A line of a stack trace gets the symbol of the line before it, and `"continuation": True`,
    which `SurpriseDetector` takes for no event.

    Parameters
    ----------
    on
        The field of `x` that holds the line.
    max_memory_mb
        The bound on `nbytes`. There the kind that has been absent for longest is forgotten.

    Examples
    --------
    >>> import streamoom as so
    >>> templates = so.LogTemplates()
    >>> x = {"line": "Jan  2 10:31:07 web1 sshd[88]: user alice logged in from 10.0.0.7"}
    >>> templates.learn_one(x)
    >>> (event := templates.transform_one(x)["event"])
    'sshd user logged in from'
    >>> templates.template(event)
    '<*> sshd[<*>]: user <*> logged in from <*>'

    References
    ----------
    P. He, J. Zhu, Z. Zheng and M. R. Lyu, "Drain: An Online Log Parsing Approach with Fixed Depth
    Tree", ICWS 2017.
    """

    def __init__(self, on: Symbol = "line", max_memory_mb: float = 64) -> None:
        self.on, self.max_memory_mb = on, max_memory_mb
        check_symbol(on, "on")
        self._field, self._masker = on, Masker()
        self._kinds = Recent[Kind](_KINDS_SHARE * max_bytes(max_memory_mb), footprint)
        # By a shape's number of words: how many kinds have wildcards at each set of places, and
        # the latest shapes with none.
        self._wildcards = defaultdict[int, Counter[Places]](Counter)
        self._neighbours = defaultdict[int, deque[str]](lambda: deque(maxlen=_NEIGHBOURS))
        # The last line, which a pipeline transforms next, and its symbol.
        self._last: tuple[object, str | None] = _NO_LINE, None
        self._in_trace = False
        self._keep(on=on, max_memory_mb=max_memory_mb)

    def _line(self, x: Features) -> str:
        line = field_of(x, self._field, "line")
        if not isinstance(line, str):
            raise TypeError(f"x[{self._field!r}] must be a line of text, not {brief(line)}")
        return line

    def _continues(self, line: str) -> bool:
        return self._last[1] is not None and traces.continues(line, self._in_trace)

    def learn_one(self, x: Features) -> None:
        """Learn the line's kind."""
        if type(line := x.get(self._field)) is not str:
            line = self._line(x)
        with self._lock:
            if line[:1] not in traces.OPENING_CHARACTERS and self._continues(line):
                self._in_trace = self._in_trace or bool(line.strip())
                self._last = _NO_LINE, self._last[1]
                return
            key, kinds = self._masker.shape(line), self._kinds.entries
            if (kind := kinds.get(key)) is None:
                key, kind = self._match(key)
                if key not in kinds:
                    self._admit(key, kind)
            kinds.move_to_end(key)
            self._last, self._in_trace = (line, kind.event), False

    def transform_one(self, x: Features) -> Features:
        """A copy of `x` with the `"event"` that learning the line gives it. Nothing changes."""
        last_line, last_event = self._last
        if x.get(self._field) is last_line:
            return {**x, EVENT: last_event}
        line = self._line(x)
        with self._lock:
            if self._continues(line):
                return {**x, EVENT: self._last[1], traces.CONTINUATION: True}
            shape = self._masker.shape(line)
            return {**x, EVENT: (self._kinds.entries.get(shape) or self._match(shape)[1]).event}

    def _match(self, shape: str) -> tuple[str, Kind]:
        """The key and the kind of a new shape: a known one with wildcards, or one to admit."""
        words = shape.split(" ")
        for places in sorted(self._wildcards.get(len(words), ())):
            key = _with_wildcards(words, places)
            if (kind := self._kinds.entries.get(key)) and _may_be_names(words, places):
                return key, kind
        siblings = defaultdict[Places, list[str]](list)
        # Wildcards are never adjacent, so a sibling has one of the last two words.
        last, next_to_last = words[-1], words[len(words) - 2]
        neighbours = self._neighbours.get(len(words), ())
        likely = [each for each in neighbours if each.endswith(last) or next_to_last in each]
        for neighbour in likely if len(likely) >= _SHAPES_FOR_A_WILDCARD - 1 else ():
            differences = map(ne, words, neighbour.split(" "))
            siblings[tuple(compress(range(len(words)), differences))].append(neighbour)
        for places, shapes in siblings.items():
            if len(shapes) >= _SHAPES_FOR_A_WILDCARD - 1 and _are_apart(places, len(words)):
                shapes = [each for each in shapes if _look_like_names(each.split(" "), places)]
                if len(shapes) >= _SHAPES_FOR_A_WILDCARD - 1 and _look_like_names(words, places):
                    kind = Kind(shapes[-1], self._masker.template(places), places)
                    return _with_wildcards(words, places), kind
        return shape, Kind(shape, self._masker.template(), ())

    def _admit(self, key: str, kind: Kind) -> None:
        with deferred_interrupts():
            for forgotten in self._kinds.put(key, kind):
                if forgotten.wildcards:
                    self._wildcards[_length(forgotten.event)] -= Counter([forgotten.wildcards])
                elif forgotten.event in (latest := self._neighbours[_length(forgotten.event)]):
                    latest.remove(forgotten.event)
            if kind.wildcards:
                self._wildcards[_length(key)][kind.wildcards] += 1
            else:
                self._neighbours[_length(key)].append(key)

    def template(self, event: str) -> str:
        """The text of a kind of line, with `<*>` for each variable.

        For a symbol that has not been learnt, or has been forgotten, it is the symbol itself.
        """
        words = event.split(" ")
        with self._lock:
            keys = [_with_wildcards(words, p) for p in sorted(self._wildcards.get(len(words), ()))]
            kinds = filter(None, map(self._kinds.entries.get, [*keys, event]))
            return next((kind.template for kind in kinds if kind.event == event), event)

    @staticmethod
    def timestamp(line: str, date_format: str | None = None) -> datetime | None:
        """The time stamp in the first 120 characters of a line, or None.

        It reads ISO 8601, dates that name their month, as syslog's and Apache's do, the stamps of
        Android, glog and Hadoop, and Unix time at the start of the line. A missing year is the
        latest possible one. A date that has several readings, as 01/02/24 has, needs its
        `date_format` in the codes of `strptime`.

        >>> import streamoom as so
        >>> so.LogTemplates.timestamp("[Mon Jan 29 08:15:00 2024] started")
        datetime.datetime(2024, 1, 29, 8, 15)
        >>> so.LogTemplates.timestamp("17/06/09 20:10:40 INFO started", "%y/%m/%d")
        datetime.datetime(2017, 6, 9, 20, 10, 40)
        """
        return stamps.timestamp(line, date_format)

    @property
    def nbytes(self) -> int:
        """The memory held, in bytes."""
        return self._kinds.nbytes + self._masker.nbytes

    def _export(self) -> State:
        with self._lock:
            return {
                "parameters": dict(self._parameters),
                "keys": list(self._kinds.entries),
                "kinds": list(map(tuple, self._kinds.entries.values())),
                "neighbours": [shape for each in self._neighbours.values() for shape in each],
                "last_event": self._last[1],
                "in_trace": self._in_trace,
            }

    def _restore(self, state: State) -> None:
        self._start_from(state)
        for key, fields in zip(state["keys"], state["kinds"], strict=True):
            kind = Kind(*fields)
            require(list(map(type, kind)) == [str, str, tuple], "a template")
            require(key == _with_wildcards(kind.event.split(" "), kind.wildcards), "a template")
            self._admit(key, kind)
        self._neighbours.clear()
        for shape in state["neighbours"]:
            self._neighbours[_length(shape)].append(self._kinds.entries[shape].event)
        self._last, self._in_trace = (_NO_LINE, state["last_event"]), state["in_trace"]
        require(isinstance(self._last[1], str | None), "the last event")
        require(type(self._in_trace) is bool, "the last event")


def _length(shape: str) -> int:
    return shape.count(" ") + 1


def _with_wildcards(words: list[str], places: Places) -> str:
    masked = words.copy()
    for place in places:
        masked[place] = VARIABLE
    return " ".join(masked)


def _are_apart(places: Places, n_words: int) -> bool:
    """Whether these places are few, and no two adjacent, which would be another phrase."""
    is_few = 0 < len(places) <= min(_MOST_WILDCARDS, n_words // 2)
    return is_few and all(later - earlier > 1 for earlier, later in pairwise(places))


def _may_be_names(words: list[str], places: Places) -> bool:
    return not any(words[place].lower() in _NEVER_A_NAME for place in places)


def _look_like_names(words: list[str], places: Places) -> bool:
    is_message = any(_VERB_OR_CONSTANT.fullmatch(words[place]) for place in places)
    return not is_message and _may_be_names(words, places)
