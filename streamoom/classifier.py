"""A river classifier on sNML counts, conditioned on categorical features."""

import math
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from river import base

from streamoom._core.estimator import Estimator, Features, max_bytes
from streamoom._core.interrupts import deferred_interrupts
from streamoom._core.lru import Recent
from streamoom._core.parameters import choice
from streamoom._core.symbols import (
    Symbol,
    brief,
    check_symbol,
    closed_alphabet,
    outside_alphabet,
    spelling,
)
from streamoom._native import arrays
from streamoom._storage.fields import exported, fill
from streamoom._storage.state import State, checked_array, checked_int, require
from streamoom.context import pooling
from streamoom.context import table as tables
from streamoom.context.pooling import (
    FREE,
    LEARN,
    LEARN_NEW,
    MAX_FEATURES,
    NAME_SHIFT,
    PREDICT,
    STEP,
)
from streamoom.context.rules import RULES

# Shares of the memory. The labels' is small because each call takes time in proportion to them.
_LABELS, _VALUES, _TABLES = 0.04, 0.3, 0.55
_LABEL_BYTES = 120  # in the dict of codes and in the kernel's arrays
_NAME_MASK, _SERIAL_MASK = 2 ** (62 - NAME_SHIFT) - 1, 2**NAME_SHIFT - 1


class SNMLClassifier(Estimator, base.Classifier):
    """Counts the labels under each combination of features, and learns which counts to trust.

    Features are categories: any hashable values, with None and NaN as "missing". Up to six are
    combined in every way; seven in threes, up to ten in pairs, and more singly. With no features
    it is the exact rule. It keeps no history, so it is safe in ensembles and with late labels.

    The counts are joined by logarithmic opinion pooling, as in context mixing, with exponents
    that AdaGrad learns.

    Parameters
    ----------
    rule
        "snml1" (Laplace's rule), "snml2" or "kt" (Krichevsky-Trofimov).
    alphabet
        A sequence of all the labels, or None to admit new ones at any time.
    max_memory_mb
        The bound on `nbytes`. There the stalest counts, values and labels are forgotten.

    Examples
    --------
    >>> import streamoom as so
    >>> model = so.History(2) | so.SNMLClassifier()
    >>> for symbol in "aabaabaabaabaa":
    ...     model.learn_one({}, symbol)
    >>> model.predict_one({})
    'b'

    References
    ----------
    T. Roos and J. Rissanen, "On Sequentially Normalized Maximum Likelihood Models".
    """

    def __init__(
        self, rule: str = "snml2", alphabet: Sequence[Any] | None = None, max_memory_mb: float = 256
    ) -> None:
        self.rule, self.alphabet, self.max_memory_mb = rule, alphabet, max_memory_mb
        total = max_bytes(max_memory_mb)
        self._codes: dict[Symbol, int] = {} if alphabet is None else closed_alphabet(alphabet)
        self._free_codes: list[int] = []
        self._labels = Recent[Symbol](_LABELS * total, lambda _: _LABEL_BYTES)
        self._values = Recent[int](_VALUES * total)  # (name, value) -> the feature's code
        self._closed = alphabet is not None
        self._labels.require_room(sum(self._labels.cost(y, y) for y in self._codes), alphabet)
        self._labels.refill(list(self._codes), self._codes, "the alphabet")
        self._pool = pooling.new_pool(choice("rule", rule, RULES), int(_TABLES * total))
        self._make_room(len(self._codes), 0)
        self._pool.head["n_labels"] = len(self._codes)
        listed = list(self._codes) if self._closed else None
        self._keep(rule=rule, alphabet=listed, max_memory_mb=max_memory_mb)

    @property
    def _multiclass(self) -> bool:
        return True

    def _make_room(self, n_labels: int, n_features: int) -> None:
        pool = pooling.with_room(self._pool, n_labels, n_features)
        # Memoryviews are the quickest way to read and write single numbers.
        self._pool, self._features, self._proba = pool, pool.features.data, pool.proba.data

    def _set_features(self, x: Features) -> tuple[list[Any], list[Any]]:
        """Give the kernel the features of `x` that are known. Returns those, and the others."""
        if len(x) > MAX_FEATURES:
            raise ValueError(f"x has {len(x):,} features, and the most is {MAX_FEATURES:,}")
        codes, features = self._values.entries, self._features
        known: list[Any] = []
        unknown = []
        for feature in x.items():
            try:
                code = codes[feature]
            except (KeyError, TypeError):
                if (feature := _checked(*feature)) not in codes:
                    unknown.append(feature)
                    continue
                code = codes[feature]
            features[len(known)] = code
            known.append(feature)
        return known, unknown

    def _predict(self, x: Features) -> float:
        """Fill `_proba`, and return the probability of a new label."""
        novelty: float = STEP.call(self._pool, len(x), len(self._set_features(x)[0]), 0, PREDICT)
        return 0.0 if self._closed else novelty

    def _check_label(self, y: Any) -> None:
        check_symbol(y)
        if y not in self._codes:
            if self._closed:
                raise outside_alphabet(y)
            self._labels.require_room(self._labels.cost(y, y), y)

    def learn_one(self, x: Features, y: Any) -> None:
        """Count the label `y` under the features `x`."""
        with self._lock:
            self._check_label(y)
            known, unknown = self._set_features(x)
            values, n_features = self._values, len(known) + len(unknown)
            if unknown:
                values.require_room(sum(values.cost(f, 0) for f in known + unknown), x)
            for feature in known:
                values.entries.move_to_end(feature)
            if not (is_new := y not in self._codes):
                self._labels.entries.move_to_end(y)
                if not unknown and self._learn(n_features, y, LEARN):
                    return
            # Anything more than the one compiled step takes several, which must all be made.
            with deferred_interrupts():
                self._admit_values(unknown, len(known))
                if is_new:
                    self._admit_label(y)
                while not self._learn(n_features, y, LEARN_NEW if is_new else LEARN):
                    self._make_room(0, n_features)

    def _learn(self, n_features: int, y: Symbol, job: int) -> bool:
        """Run the kernel. It changes nothing, and this is False, if its tables must grow first."""
        return bool(STEP.call(self._pool, n_features, n_features, self._codes[y], job) >= 0)

    def _admit_values(self, features: list[Any], start: int) -> None:
        named = [(_digest(name), name, value) for name, value in features]
        n_values = self._pool.head["n_values"].data
        for place, (digest, name, value) in enumerate(sorted(named, key=lambda f: f[0]), start):
            n_values[0] += 1
            code = (digest & _NAME_MASK) << NAME_SHIFT | n_values[0] & _SERIAL_MASK
            self._values.put((name, value), code)
            self._features[place] = code

    def _admit_label(self, y: Symbol) -> None:
        for forgotten in self._labels.put(y, y):
            self._free_codes.append(self._codes.pop(forgotten))
            self._pool.born[self._free_codes[-1]] = FREE
        head = self._pool.head[0]
        if not self._free_codes:
            self._make_room(int(head.n_labels) + 1, 0)
            self._free_codes.append(int(head.n_labels))
            head.n_labels += 1
        code = self._free_codes.pop()
        self._pool.born[code], self._codes[y] = head.clock, code

    def predict_proba_one(self, x: Features, **kwargs: Any) -> dict[Any, float]:
        """Each label's probability; with an open alphabet, given that the next is not new."""
        with self._lock:
            self._predict(x)
            proba = self._proba
            return {label: proba[code] for label, code in self._codes.items()}

    def novelty_proba_one(self, x: Features) -> float:
        """The probability that the next label is new: 0 with a closed alphabet."""
        with self._lock:
            return self._predict(x)

    def codelength_one(self, x: Features, y: Any) -> float:
        """How surprising `y` would be, in bits."""
        with self._lock:
            self._check_label(y)
            novelty, code = self._predict(x), self._codes.get(y)
            return 0 - math.log2(novelty if code is None else (1 - novelty) * self._proba[code])

    @property
    def nbytes(self) -> int:
        """The memory held, in bytes."""
        with self._lock:
            pool = self._pool
            held = arrays.nbytes(pool) + self._labels.nbytes + self._values.nbytes
            unwritten = (
                arrays.unwritten_bytes(table.rows, table.head[0].n_rows)
                for table in (pool.counts, pool.exponents)
            )
            return held - sum(unwritten)

    @property
    def n_learnt(self) -> int:
        """How many events the model has learnt."""
        return int(self._pool.head["clock"][0])

    def _export(self) -> State:
        with self._lock:
            pool = self._pool
            return {
                "parameters": dict(self._parameters),
                "head": exported(pool.head),
                "labels": list(self._codes),
                "codes": [*self._codes.values(), *self._free_codes],
                "born": pool.born[: pool.head["n_labels"][0]].copy(),
                "labels_by_use": list(self._labels.entries),
                "values": list(self._values.entries),
                "value_codes": np.array(list(self._values.entries.values()), np.int64),
                "counts": tables.exported(pool.counts),
                "exponents": tables.exported(pool.exponents),
            }

    def _restore(self, state: State) -> None:
        self._start_from(state)
        head = fill(self._pool.head, state["head"])[0]
        clock = int(head.clock)
        labels, codes = state["labels"], [checked_int(code, "a code") for code in state["codes"]]
        require(sorted(codes) == list(range(len(codes))), "the labels' codes")
        born = checked_array(
            state["born"], "the labels' ages", np.int64, (len(codes),), FREE, clock
        )
        in_use = np.arange(len(codes)) < len(labels)
        require(((born[codes] != FREE) == in_use).all(), "the labels' ages")
        self._codes = dict(zip(labels, codes[: len(labels)], strict=True))
        self._free_codes = codes[len(labels) :]
        self._labels.refill(state["labels_by_use"], state["labels_by_use"], "the list of labels")
        require(len(labels) == len(self._codes) >= min(len(codes), 1), "the list of labels")
        require(self._labels.entries.keys() == self._codes.keys(), "the list of labels")
        value_codes = checked_array(state["value_codes"], "a value's code", np.int64, (None,), 0)
        self._values.refill(state["values"], value_codes.tolist(), "the list of values")

        # Each label was new once, unless the alphabet is closed.
        require((0 if self._closed else len(codes)) <= head.n_new <= clock, "n_new")
        pool, head.n_labels = self._pool, len(codes)
        self._pool = pool._replace(
            counts=tables.fitted(pool.counts, state["counts"]),
            exponents=tables.fitted(pool.exponents, state["exponents"]),
        )
        self._make_room(len(codes), 0)
        self._pool.born[: len(codes)] = born


def _digest(name: Any) -> int:
    """A hash of a feature's name, shared by all the one-hot names `field=value` of one field."""
    return zlib.crc32(spelling(name).partition("=")[0].encode("ascii", "backslashreplace"))


def _checked(name: Any, value: Any) -> tuple[Any, Any]:
    """A feature with a hashable value, and with None for any missing one."""
    if type(value) in (str, int):
        return name, value
    try:
        check_symbol(value, f"the feature {brief(name)}")
    except ValueError:  # each NaN would be another category
        return name, None
    return name, value
