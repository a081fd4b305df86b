"""Which fields of `x` a predictor reads, and how they become the inputs of a step."""

from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np

from streamoom._core.symbols import Symbol, brief, check_symbol, footprint
from streamoom._native.jit import Integers
from streamoom._storage.state import State, checked_int, require
from streamoom.predictors.records.values import (
    ABSENT,
    AWARE,
    LATEST_TIME,
    SECONDS,
    encoded,
    seconds,
)

MAX_FIELDS = 1_000
LABEL_BYTES = 250  # a remembered value, with its place in a dict
_LARGEST_LABEL = 150  # bytes


def names_of(fields: Any, role: str) -> list[Symbol]:
    """The parameter `features` or `attributes` as a list. One name needs no list."""
    if fields is None:
        return []
    if isinstance(fields, str | bytes) or not isinstance(fields, Iterable):
        fields = [fields]
    if iter(fields) is fields:
        raise TypeError(f"{role} must be a list: an iterator cannot be read twice")
    names = sorted(fields, key=repr) if isinstance(fields, Set) else list(fields)
    for name in names:
        check_symbol(name, f"a name in {role}")
    return names


class Schema:
    """Reads an event's inputs: its features, then its attributes, and last its time.

    It also remembers each field's first values: that is quicker than encoding them anew, and lets
    `debug_one` name them.
    """

    def __init__(self, key: Symbol, features: Any, attributes: Any, time: Symbol) -> None:
        if time is not None:
            check_symbol(time, "time")
        self.features, self.time = names_of(features, "features"), time
        self.attributes = names_of(attributes, "attributes")
        self.names = self.features + self.attributes
        if len(self.names) > MAX_FIELDS:
            raise ValueError(f"there can be {MAX_FIELDS:,} fields, and not {len(self.names):,}")
        roles = {"key": [key], "time": [time], "features": self.features}
        self.roles: dict[Symbol, str] = {}
        for role, names in (roles | {"attributes": self.attributes}).items():
            for name in names:
                if name in self.roles:
                    both = "twice in" if self.roles[name] == role else f"in {self.roles[name]} and"
                    raise ValueError(f"the field {brief(name)} is named {both} {role}")
                if name is not None:
                    self.roles[name] = role
        self._time_name = f"the time {time!r}"
        self.time_kind = SECONDS  # until a datetime has come
        self.most_labels = 0  # for each field
        self.labels: list[dict[Any, float]] = [{} for _ in self.names]
        self._fields = list(zip(range(len(self.names)), self.names, self.labels, strict=True))
        self._features = self._fields[: len(self.features)]
        self._new_labels: list[tuple[int, Any]] = []
        self._new_kind = SECONDS

    @property
    def n_inputs(self) -> int:
        return len(self.names) + 1

    def write_to(self, inputs: Integers) -> None:
        """Say where the inputs go."""
        self._out: Any = inputs.view(np.float64).data  # the quickest way to write floats one by one

    def read_features(self, x: Mapping[Any, Any]) -> None:
        for place, name, labels in self._features:
            value = None if x is None else x.get(name)
            try:
                self._out[place] = labels.get(value) or encoded(value)
            except TypeError:
                raise unhashable(name, value) from None

    def read_event(self, x: Mapping[Any, Any], needs_time: bool = True) -> None:
        """Read all the fields. `accept` must follow, once the event has been taken."""
        x = {} if x is None else x
        out, get, new_labels = self._out, x.get, []
        for place, name, labels in self._fields:
            if (value := get(name)) is None:
                out[place] = ABSENT
                continue
            try:
                if (code := labels.get(value)) is None:
                    code = encoded(value)
                    if type(value) is not float and len(labels) < self.most_labels:
                        new_labels.append((place, value))
            except TypeError:
                raise unhashable(name, value) from None
            out[place] = code
        time, kind = get(self.time), SECONDS
        if self.time is None or (time is None and not needs_time):
            time = ABSENT
        elif type(time) is not float or not -LATEST_TIME < time < LATEST_TIME:
            if self.time not in x:
                raise ValueError(f"the time {self.time!r} is missing from x = {brief(x)}")
            time, kind = self.seconds(time, self._time_name)
        out[-1], self._new_labels, self._new_kind = time, new_labels, kind

    def accept(self) -> None:
        """Remember what was new in the event that was last read."""
        self.time_kind = self.time_kind or self._new_kind
        for place, value in self._new_labels:
            self.remember(place, (value,))

    def keep_kind(self, kind: int) -> None:
        """Check the kind of some times, and hold later ones to it."""
        check_kinds(kind, self.time_kind, self._time_name)
        self.time_kind = self.time_kind or kind

    def remember(self, place: int, values: Iterable[Any]) -> None:
        """Keep a field's short texts and whole numbers, while there is room."""
        labels = self.labels[place]
        for value in values:
            if len(labels) >= self.most_labels:
                return
            if isinstance(value, np.generic) and value.dtype.kind in "biuU":
                value = value.item()
            if type(value) in (str, int, bool) and footprint(value) <= _LARGEST_LABEL:
                labels.setdefault(value, encoded(value))

    def seconds(self, time: Any, name: str) -> tuple[float, int]:
        """`values.seconds` for a time that must go with the earlier ones."""
        found, kind = seconds(time, name)
        check_kinds(kind, self.time_kind, name)
        return found, kind

    def export(self) -> State:
        return {"time_kind": self.time_kind, "labels": [list(each) for each in self.labels]}

    def restore(self, state: State) -> None:
        self.time_kind = checked_int(state["time_kind"], "the kind of time", SECONDS, AWARE)
        require(len(state["labels"]) == len(self.labels), "the list of values")
        for place, values in enumerate(state["labels"]):
            self.remember(place, values)


def check_kinds(kind: int, earlier: int, name: str) -> None:
    if kind != earlier and SECONDS not in (kind, earlier):
        has, had = ("has a", "none") if kind == AWARE else ("has no", "one")
        raise ValueError(
            f"{name} {has} time zone, and earlier times had {had}: naive and aware times do not mix"
        )


def unhashable(name: Symbol, value: Any) -> TypeError:
    return TypeError(f"the field {brief(name)} must be hashable, and {brief(value)} is not")
