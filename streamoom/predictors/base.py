"""What all symbol predictors do, behind river's interface."""

import traceback
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

from river import base

from streamoom._core.estimator import Estimator, Features, max_bytes
from streamoom._core.parameters import flag, whole_number
from streamoom._core.symbols import Symbol, brief, check_symbol, end_symbols, key_of
from streamoom._native.jit import Floats
from streamoom._storage.state import State
from streamoom.predictors import bulk, explain, lookahead, stored
from streamoom.predictors.engine import Engine
from streamoom.predictors.histories import FRESH, UNKEYED, UNKNOWN
from streamoom.predictors.parts.interface import Part
from streamoom.predictors.records.schema import Schema
from streamoom.predictors.step import LEARN, OBSERVE, SCORE, SKIP

MAX_HORIZON = 1_000
MAX_SAMPLE = 10_000_000

_SHARED_PARAMETERS = """alphabet
    A sequence of all the symbols, or None to admit new ones at any time.
key
    The field of `x` that tells interleaved sequences apart. Each has its own history, and all
    share what is learnt. With no key, `x` is `{}`.
end
    A symbol that also closes its sequence, or a list or a set of them.
max_memory_mb
    The bound on `nbytes`, from 1 up. There the model forgets what is oldest, and goes on."""


def _depth_in_package() -> int:
    """The `stacklevel` at which the caller's warning names the user's own line."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(None))
    return next((k for k, name in enumerate(modules, 2) if not name.startswith("streamoom.")), 2)


def _excluded(symbols: Any) -> set[Symbol]:
    # A string would silently stand for its characters.
    if not isinstance(symbols, Iterable) or (isinstance(symbols, str) and len(symbols) > 1):
        raise TypeError(f"exclude must be a list or a set of symbols, not {brief(symbols)}")
    try:
        return set(symbols)
    except TypeError:
        raise TypeError(f"exclude must hold hashable symbols, and is {brief(symbols)}") from None


class SymbolPredictor(Estimator, base.Classifier):
    """Predicts the next symbol `y`. The history is inside, so `x` is empty or holds the key."""

    _schema: Schema | None = None  # of the fields that it reads beside the key

    def __init_subclass__(cls) -> None:
        """Put the parameters that all predictors share into each one's docstring."""
        super().__init_subclass__()
        if cls.__doc__:
            indent = "    " if "\n    {shared parameters}" in cls.__doc__ else ""
            shared = _SHARED_PARAMETERS.replace("\n", "\n" + indent)
            cls.__doc__ = cls.__doc__.replace("{shared parameters}", shared)

    def __init__(
        self,
        alphabet: Sequence[Any] | None = None,
        key: Symbol = None,
        end: Any = None,
        max_memory_mb: float = 256,
    ) -> None:
        if key is not None:
            check_symbol(key, "key")
        self.alphabet, self.key, self.end, self.max_memory_mb = alphabet, key, end, max_memory_mb
        self._field = key
        parts, schema = self._parts(), self._schema
        self._warns_of_fields = key is None and schema is None  # until it has said so
        self._reads_features = bool(schema and schema.features)
        n_inputs = (schema.n_inputs, len(schema.features)) if schema else (0, 0)
        self._engine = Engine(
            parts, alphabet, key is not None, end, max_bytes(max_memory_mb), *n_inputs
        )
        if schema:
            schema.write_to(self._engine.shared.inputs)
        if isinstance(end, list | set):
            end = end_symbols(end)
        if not isinstance(alphabet, str | bytes | range | tuple | None):
            alphabet = list(self._engine.alphabet.listed)  # the user's own list may change
        shared = {"alphabet": alphabet, "key": key, "end": end, "max_memory_mb": max_memory_mb}
        self._keep(**shared, **self._own_parameters())

    def _parts(self) -> Sequence[Part]:
        raise NotImplementedError

    def _own_parameters(self) -> dict[str, Any]:
        return {}

    @property
    def _multiclass(self) -> bool:
        return True

    def _warn_of_fields(self, x: Features) -> None:
        self._warns_of_fields = False
        warnings.warn(
            f"this {type(self).__name__} ignores the fields {brief(list(x))}, since it has no key: "
            "if one tells interleaved sequences apart, name it with key=...; a Predictor also "
            "takes features=, attributes= and time=",
            stacklevel=_depth_in_package(),
        )

    def _key(self, x: Features) -> Symbol:
        if self._field is None:
            if self._warns_of_fields and x is not None and len(x):
                self._warn_of_fields(x)
            return None
        key: Symbol = key_of(x, self._field)
        self._engine.keys.check(key)
        return key

    def _slot(self, x: Features) -> int:
        """The history that a question is about. Any features of `x` become the inputs."""
        if self._reads_features:
            self._schema.read_features(x)  # type: ignore[union-attr]
        if self._field is None:
            if self._warns_of_fields and x is not None and len(x):
                self._warn_of_fields(x)
            return UNKEYED
        try:
            slot = self._engine.keys.entries.get(x[self._field], FRESH)
        except (KeyError, TypeError):
            slot = FRESH
        if slot == FRESH:
            self._key(x)  # says what is wrong, if anything is
        return slot

    def learn_one(self, x: Features, y: Any) -> None:
        """Learn `y`, and add it to its history."""
        engine, schema = self._engine, self._schema
        with self._lock:
            if schema is not None:
                schema.read_event(x)
            try:
                code, slot = engine.alphabet.codes.get(y), UNKEYED
                if self._field is not None:
                    slot = engine.keys.entries.get(key := x[self._field], FRESH)
                elif self._warns_of_fields and len(x):
                    code = None  # the slow way warns
            except (KeyError, TypeError):
                code = None
            if code is None or slot == FRESH or y in engine.ends:
                engine.extend(self._key(x), y, LEARN)
            else:
                if slot != UNKEYED:
                    engine.keys.entries.move_to_end(key)
                if (result := engine.kernels.step(engine.pinned.address, slot, code, LEARN)) < 0:
                    engine.finish_step(result, slot, code, LEARN)
            if schema is not None:
                schema.accept()

    def observe_one(self, x: Features, y: Any) -> None:
        """Add `y` to its history, and learn nothing."""
        with self._lock:
            self._observe(x, y, OBSERVE)

    def skip_one(self, x: Features) -> None:
        """Add a symbol that came but is not known to its history, and learn nothing.

        Contexts keep their alignment, and hidden state moves on. The time may be left out.
        """
        with self._lock:
            self._observe(x, None, SKIP)

    def _observe(self, x: Features, y: Any, mode: int) -> None:
        if self._schema:
            self._schema.read_event(x, needs_time=mode != SKIP)
        self._engine.extend(self._key(x), y, mode)
        if self._schema:
            self._schema.accept()

    def end_sequence(self, x: Features) -> None:
        """Drop this history, and learn nothing."""
        with self._lock:
            self._engine.close(self._key(x))

    def predict_proba_one(self, x: Features, **kwargs: Any) -> dict[Any, float]:
        """Each symbol's probability; with an open alphabet, given that the next is not new."""
        engine = self._engine
        with self._lock:
            engine.kernels.distribution(engine.pinned.address, self._slot(x), engine.output)
            proba: dict[Any, Any] = dict(zip(engine.alphabet.listed, engine.proba))  # noqa: B905
            if engine.alphabet.vacant:
                del proba[None]
            return proba

    def predict_one(self, x: Features, *, exclude: Iterable[Any] = (), **kwargs: Any) -> Any:
        """The likeliest symbol that is not in `exclude`, or None while there is none."""
        if type(exclude) is not tuple or exclude:
            return next((symbol for symbol, _ in self.top_k(x, 1, exclude)), None)
        with self._lock:
            return self._engine.guess(self._slot(x))

    def top_k(self, x: Features, k: int, exclude: Iterable[Any] = ()) -> list[tuple[Any, float]]:
        """The `k` likeliest symbols with their probabilities, the likeliest first.

        Those in `exclude` are left out, and the probabilities of the others stay as they are.
        """
        if type(k) is not int or k < 0:
            k = whole_number("k", k, 0, 2**62)
        with self._lock:
            if type(exclude) is tuple and not exclude:
                return lookahead.likeliest(self._engine, self._slot(x), k)
            unwanted = _excluded(exclude)
            best = lookahead.likeliest(self._engine, self._slot(x), k + len(unwanted))
        return [pair for pair in best if pair[0] not in unwanted][:k]

    def novelty_proba_one(self, x: Features) -> float:
        """The probability that the next symbol is new: 0 with a closed alphabet."""
        with self._lock:
            slot = self._slot(x)
            if self._engine.alphabet.positions is not None:
                return 0.0
            return float(
                2 ** -self._engine.kernels.step(self._engine.pinned.address, slot, UNKNOWN, SCORE)
            )

    def codelength_one(self, x: Features, y: Any) -> float:
        """How surprising `y` would be, in bits."""
        engine = self._engine
        with self._lock:
            bits: float = engine.kernels.step(
                engine.pinned.address, self._slot(x), engine.code_of(y), SCORE
            )
            return bits

    def learn_sequence(self, symbols: Iterable[Any], keys: Iterable[Any] | None = None) -> Floats:
        """Give each symbol its bits, and then learn it. `keys` names each symbol's sequence.

        Bad input in a list or an array is refused before any of it is learnt. After Ctrl-C, or
        bad input in an iterator, `n_learnt` says how far the model got.
        """
        return self._learn(symbols, keys, None).bits

    def evaluate_sequence(
        self, symbols: Iterable[Any], keys: Iterable[Any] | None = None, every: int = 1
    ) -> bulk.Evaluation:
        """`learn_sequence` that also checks `predict_one`, before one symbol in `every`.

        Returns `bits`, and `hits`: 1 where the guess was right, 0 where not, and -1 elsewhere.
        """
        return self._learn(symbols, keys, whole_number("every", every, 1, 2**62))

    def _learn(
        self, symbols: Iterable[Any], keys: Iterable[Any] | None, every: int | None
    ) -> bulk.Evaluation:
        if self._schema and self._schema.time is not None:
            raise ValueError(
                f"the time {self._schema.time!r} is missing from symbols alone: use learn_frame"
            )
        if keys is None and self._field is not None:
            raise ValueError(
                f"keys is missing: this model tells sequences apart by {self._field!r}"
            )
        return bulk.learn(
            self._engine, bulk.batches(self._engine, symbols, keys, every), every, self._lock
        )

    def score_sequence(self, symbols: Iterable[Any]) -> Floats:
        """The bits of each symbol from a fresh history. Nothing is learnt."""
        checked = list(bulk.batches(self._engine, symbols, None))
        result = bulk.new_results(sum(len(batch.symbols.indices) for batch in checked), False)
        with self._lock:
            bulk.score(self._engine, checked, result)
        return result.bits

    def learn_frame(self, frame: Any, symbol: Any, guesses: bool = False) -> Any:
        """Give each row of a pandas, polars or Arrow table its bits, and then learn it.

        `symbol` names the column of symbols. Rows are taken in the order of the model's `time`, if
        it has one, and a bad row is refused before any is learnt.

        Returns a table of the same kind and row order, with the column `bits`. `guesses` adds what
        was expected just before each row: `guess`, `guess_proba` and, with a time, `median_wait`.
        """
        from streamoom.predictors import frames  # narwhals is slow to import

        request = frame, symbol, flag("guesses", guesses), self._lock
        return frames.learn(self._engine, self._schema, self._field, *request)

    def score_frame(self, frame: Any, symbol: Any, guesses: bool = False) -> Any:
        """`learn_frame` that learns nothing. Each key's rows begin from a fresh history."""
        from streamoom.predictors import frames

        request = frame, symbol, flag("guesses", guesses), self._lock
        return frames.score(self._engine, self._schema, self._field, *request)

    def forecast_proba(self, x: Features, horizon: int) -> list[dict[Any, float]]:
        """The distribution of each of the next symbols, whatever comes between.

        It is exact while there are few paths to that step, and estimated from 1,024 beyond.
        """
        horizon = whole_number("horizon", horizon, 1, MAX_HORIZON)
        with self._lock:
            slot, symbols = self._slot(x), self._engine.alphabet.listed
            if not symbols:
                return [{} for _ in range(horizon)]
            marginals = lookahead.forecast(self._engine, slot, horizon)
            steps = [dict(zip(symbols, proba.tolist(), strict=True)) for proba in marginals]
        for step in steps:
            step.pop(None, None)  # the vacant codes
        return steps

    def sample(
        self, x: Features, n: int, seed: int | None = None, until_end: bool = False
    ) -> list[Any]:
        """A random continuation of `n` known symbols. The model does not change.

        With `until_end`, it stops early after an end symbol.
        """
        if flag("until_end", until_end):
            self._require_end("until_end")
        n = whole_number("n", n, 0, MAX_SAMPLE)
        seed = None if seed is None else whole_number("seed", seed, 0, 2**128)
        with self._lock:
            slot = self._slot(x)
            if n > 0 and not self._engine.alphabet.listed:
                raise ValueError("there is nothing to sample: the model knows no symbol yet")
            return lookahead.sample(self._engine, slot, n, seed, until_end)

    def likeliest_path(self, x: Features) -> list[Any]:
        """The likeliest symbols from here to the end, the end symbol included.

        They are found by a beam search, among paths of up to 1,000 symbols.
        """
        self._require_end("likeliest_path")
        with self._lock:
            return lookahead.likeliest_path(self._engine, self._slot(x))

    def reach_proba_one(self, x: Features, symbol: Any) -> float:
        """The probability that `symbol` is still to come before the sequence ends, or as its end.

        It is 0 for a symbol that an open alphabet has not met.
        """
        self._require_end("reach_proba_one")
        with self._lock:
            slot, code = self._slot(x), self._engine.code_of(symbol)
            return 1.0 if self._engine.ends == {symbol} else self._reach_proba(slot, symbol, code)

    def _reach_proba(self, slot: int, symbol: Symbol, code: int) -> float:
        return lookahead.reach(self._engine, slot, symbol)

    def _require_end(self, question: str) -> None:
        if not self._engine.ends:
            raise ValueError(
                f"{question} needs to know how sequences end: make the model with end=..."
            )

    def debug_one(self, x: Features) -> str:
        """Each part's weight and best guess, and the contexts and fields behind the best of all."""
        with self._lock:
            return explain.explain(self._engine, self._slot(x))

    @property
    def weights(self) -> dict[str, float]:
        """The share of each part in the mixture."""
        with self._lock:
            return explain.weights(self._engine)

    @property
    def nbytes(self) -> int:
        """The memory that it holds, which never exceeds `max_memory_mb`."""
        with self._lock:
            return self._engine.nbytes

    @property
    def n_learnt(self) -> int:
        """How many symbols it has learnt in all."""
        return self._engine.clock

    @property
    def n_open_keys(self) -> int:
        """Keys whose sequences have begun and not ended."""
        return len(self._engine.keys.entries)

    @property
    def n_dropped_keys(self) -> int:
        """Keys that were still open when the memory bound displaced them."""
        return self._engine.keys.n_dropped

    @property
    def n_forgotten_symbols(self) -> int:
        """Symbols that the memory bound displaced. One that returns is new again."""
        return self._engine.alphabet.n_forgotten

    @property
    def forgotten(self) -> dict[str, int]:
        """How many keys, symbols, symbols of text and rows of each part the memory bound has cost.

        It is empty until the model begins to forget. A part with no weight is left out.
        """
        with self._lock:
            return self._engine.forgotten

    @property
    def n_failed_estimates(self) -> int:
        """Re-estimations of the OOM that failed numerically. Each left the last OOM in use."""
        return sum(part.n_failures for part in self._engine.parts)

    def _export(self) -> State:
        with self._lock:
            return {"parameters": dict(self._parameters), **stored.export(self._engine)}

    def _restore(self, state: State) -> None:
        self._start_from(state)
        stored.restore(self._engine, state)
