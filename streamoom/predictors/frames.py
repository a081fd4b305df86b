"""Learns or scores the rows of a pandas, polars or Arrow table, as the loop over them would."""

from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from streamoom._core.symbols import CHUNK, Chunk, Symbol, brief, chunks
from streamoom._native.jit import Floats, Integers
from streamoom.predictors import bulk
from streamoom.predictors.engine import Engine
from streamoom.predictors.kernels import PROBA, WAIT
from streamoom.predictors.records.schema import Schema, check_kinds, unhashable
from streamoom.predictors.records.values import (
    ABSENT,
    AWARE,
    LARGEST_NUMBER,
    LATEST_TIME,
    NAIVE,
    SECONDS,
    encoded,
    seconds,
)

_RECORDS_PER_BATCH = 4_096  # or with many fields Ctrl-C would wait too long


class _SortedEvents(NamedTuple):
    """A table's events in the order of their times, each column checked."""

    order: Integers  # the table's row for each
    events: bulk.Events
    time_kind: int
    distinct: list[list[Any]]  # each field's values, in order of first appearance


def learn(
    engine: Engine,
    schema: Schema | None,
    key: Symbol,
    table: Any,
    symbol: Symbol,
    guesses: bool,
    lock: AbstractContextManager[Any],
) -> Any:
    """Learn every row, unless any is bad. `key` and `symbol` name columns."""
    frame = _frame(table)
    rows = _read(engine, schema, key, frame, symbol)
    if schema:
        with lock:
            schema.keep_kind(rows.time_kind)
            for place, values in enumerate(rows.distinct):
                schema.remember(place, values)
    results = bulk.new_results(len(frame), guesses)
    size = _RECORDS_PER_BATCH if schema or guesses else CHUNK
    for begin in range(0, len(frame), size):
        end = begin + size
        bulk.learn_batch(engine, rows.events.cut(begin, end), results.cut(begin, end), lock)
    return _answer(frame, schema, rows.order, results)


def score(
    engine: Engine,
    schema: Schema | None,
    key: Symbol,
    table: Any,
    symbol: Symbol,
    guesses: bool,
    lock: AbstractContextManager[Any],
) -> Any:
    """Score each key's rows from a fresh history."""
    frame = _frame(table)
    order, events, _, _ = _read(engine, schema, key, frame, symbol)
    # Nothing is learnt, so the sequences can take their turns in one history.
    by_key = events.keys.indices.argsort(kind="stable") if events.keys else np.arange(len(frame))
    symbols, keys, inputs = events
    events = bulk.Events(
        symbols._replace(indices=symbols.indices[by_key]),
        keys and keys._replace(indices=keys.indices[by_key]),
        inputs[by_key] if schema else inputs,
    )
    results = bulk.new_results(len(frame), guesses)
    with lock:
        bulk.score(engine, [events], results)
    return _answer(frame, schema, order[by_key], results)


def _frame(table: Any) -> nw.DataFrame[Any]:
    frame = nw.from_native(table, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        raise TypeError(
            f"frame must be a pandas, polars or Arrow table, not a {type(table).__name__}; "
            "collect a lazy one first"
        )
    return frame


def _column(frame: nw.DataFrame[Any], name: Any, role: str) -> nw.Series[Any]:
    if name not in frame.columns:
        raise ValueError(
            f"there is no column {brief(name)} for {role}: the table has {brief(frame.columns)}"
        )
    return frame.get_column(name)


def _read(
    engine: Engine, schema: Schema | None, key: Symbol, frame: nw.DataFrame[Any], symbol: Symbol
) -> _SortedEvents:
    roles = schema.roles if schema else {key: "key"}
    if symbol is not None and roles.get(symbol) in ("key", "time", "features"):
        raise ValueError(f"the field {brief(symbol)} is named in {roles[symbol]} and as the symbol")
    order, times, kind = np.arange(len(frame)), ABSENT, SECONDS
    if schema and schema.time is not None:
        unsorted, kind = _times(_column(frame, schema.time, "time"), schema)
        order = unsorted.argsort(kind="stable")
        times = unsorted[order]  # type: ignore[assignment]
    symbols = _checked(_column(frame, symbol, "the symbol"), order, engine.alphabet.check)
    keys = None if key is None else _checked(_column(frame, key, "key"), order, engine.keys.check)
    if not schema:
        return _SortedEvents(order, bulk.Events(symbols, keys), kind, [])
    inputs, distinct = np.empty((len(frame), schema.n_inputs)), []
    inputs[:, -1] = times
    for place, name in enumerate(schema.names):
        inputs[:, place], values = _field(_column(frame, name, roles[name]), order)
        distinct.append(values)
    return _SortedEvents(order, bulk.Events(symbols, keys, inputs.view(np.int64)), kind, distinct)


def _factorized(column: nw.Series[Any], order: Integers) -> Chunk:
    values = column[order].to_list() if len(order) else []
    try:
        return next(chunks(values, size=len(values) + 1), Chunk([], np.empty(0, np.int32)))
    except (TypeError, ValueError):  # either can be the first complaint about the column
        for value in values:
            try:
                hash(value)
            except TypeError:
                raise unhashable(column.name, value) from None
        raise


def _checked(column: nw.Series[Any], order: Integers, check: Any) -> Chunk:
    chunk = _factorized(column, order)
    for index, value in enumerate(chunk.distinct):
        try:
            check(value)
        except ValueError as error:
            row = order[chunk.indices == index].min()
            raise ValueError(
                f"in row {row:,} of the column {brief(column.name)}: {error}"
            ) from None
    return chunk


def _field(column: nw.Series[Any], order: Integers) -> tuple[Floats, list[Any]]:
    """What `encoded` gives each value, and the distinct values unless they are floats."""
    if column.dtype.is_float():
        numbers = _floats(column)[order].clip(-LARGEST_NUMBER, LARGEST_NUMBER) + 0.0
        return np.where(np.isnan(numbers), ABSENT, numbers), []
    distinct, indices = _factorized(column, order)
    return np.array([*map(encoded, distinct)], float)[indices], distinct


def _floats(column: nw.Series[Any]) -> Floats:
    """The column's numbers, with NaN for a missing value."""
    numbers = column.cast(nw.Float64).fill_null(0).to_numpy()
    return np.where(column.is_null().to_numpy(), ABSENT, numbers).astype(float)


def _times(column: nw.Series[Any], schema: Schema) -> tuple[Floats, int]:
    """The column's times in seconds, and their kind."""
    name, dtype, kind = f"the time {schema.time!r}", column.dtype, SECONDS
    if isinstance(dtype, nw.Datetime) and not column.null_count():
        times = column.dt.timestamp("us").to_numpy().astype(np.int64) / 1e6
        kind = AWARE if dtype.time_zone else NAIVE
    elif not (dtype.is_numeric() and (abs(times := _floats(column)) < LATEST_TIME).all()):
        times = np.empty(len(column))
        for row, value in enumerate(column.to_list()):
            times[row], own_kind = seconds(value, where := f"in row {row:,}, {name}")
            check_kinds(own_kind, kind, where)
            kind = kind or own_kind
    kind = kind if len(column) else SECONDS
    check_kinds(kind, schema.time_kind, name)
    return times, kind


def _answer(
    frame: nw.DataFrame[Any], schema: Schema | None, order: Integers, results: bulk.Results
) -> Any:
    """The results as a table like `frame`, in the order of its rows and with its index."""
    place = np.empty_like(order)
    place[order] = np.arange(len(order))
    columns: dict[str, Any] = {"bits": results.bits[place]}
    if results.guesses is not None:
        guesses = _guess_column(results.guesses[place], frame.implementation.is_pandas())
        columns |= {"guess": guesses, "guess_proba": results.details[place, PROBA]}
        if schema and schema.time is not None:
            columns["median_wait"] = results.details[place, WAIT]
    answer = nw.from_dict(columns, backend=frame.implementation).to_native()
    if (index := nw.maybe_get_index(frame)) is not None:
        answer.index = index
    return answer


def _guess_column(guesses: NDArray[np.object_], for_pandas: bool) -> Any:
    """Symbols in a form from which the table makes a column without changing them, if it can."""
    kinds = set(map(type, guesses))
    if for_pandas:  # which turns whole numbers into floats, if a list of them has a None
        return guesses if len(kinds) > 1 else guesses.tolist()
    is_mixed = len(kinds - {type(None)}) > 1
    return [str(guess) if is_mixed and guess is not None else guess for guess in guesses]
