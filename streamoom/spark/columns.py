"""Checks a frame's columns on the driver, and lays them out for the workers.

Workers know columns by position. Names with dots or backticks, and repeated names, then do no harm.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import suppress
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from streamoom._core.symbols import brief
from streamoom.predictors.base import SymbolPredictor
from streamoom.spark.scoring import STREAM, TIE, Model

with suppress(ImportError):
    from pyspark.sql import Column, DataFrame, functions, types

_INTEGERS = ("byte", "short", "integer", "long")
_NUMBERS = ("boolean", *_INTEGERS, "float", "double")
_TEXTS = {"string": str, "binary": bytes}
# Saved models hold these as they are.
_SYMBOLS = (*_TEXTS, *_NUMBERS)
_VALUES = (*_NUMBERS, "decimal")
# These have one spelling as text, whatever the session's time zone.
_NAMES = (*_TEXTS, "boolean", *_INTEGERS, "decimal", "date")
_SORTABLE = (*_SYMBOLS, "decimal", "date", "timestamp", "timestamp_ntz")


class Roles(NamedTuple):
    """The workers' names for the columns that `score` was given."""

    by: list[str]
    symbol: str
    key: str | None
    order: list[str]


def roles(schema: types.StructType, model: Model, by: Any, symbol: Any, order: Any) -> Roles:
    key = None
    if isinstance(model, SymbolPredictor):
        at = _position(schema, "symbol", symbol, _SYMBOLS)
        _check_can_hold(schema[at], "alphabet", model.alphabet)
        _check_can_hold(schema[at], "end", None if model.end is None else [model.end])
        if model.key is not None:
            key = _alias(_position(schema, "the model's key", model.key, _SYMBOLS))
    else:
        at = _position(schema, "a forecaster's symbol", symbol, _VALUES)
    return Roles(
        _aliases(schema, "by", by, _NAMES),
        _alias(at),
        key,
        _aliases(schema, "order", order, _SORTABLE),
    )


def check_output(schema: types.StructType, output: Any) -> None:
    if not isinstance(output, str):
        raise TypeError(f"output must be a name for the new column, not {brief(output)}")
    for name in schema.names:
        if name.lower() == output.lower():  # by default, Spark could not tell them apart
            raise ValueError(
                f"the frame already has a column {name!r}: drop it, or pass another name as output"
            )


def prepared(frame: DataFrame, by: list[str]) -> DataFrame:
    """The columns under their aliases, with each row's stream and its last tie-breaker."""
    rows = frame.toDF(*map(_alias, range(len(frame.columns))))
    # Spark hashes no maps or variants, but it spells out anything.
    contents = [
        rows[field.name] if _kind(field) in _SORTABLE else rows[field.name].cast("string")
        for field in rows.schema
    ]
    stream = _stream([rows[name] for name in by])
    return rows.withColumns({STREAM: stream, TIE: functions.xxhash64(*contents)})


def _stream(parts: list[Column]) -> Column:
    """Bytes that name the stream, or null if any part is. Checkpoints hold them: change nothing."""
    *leading, last = (_spelt(part) for part in parts)
    colon = functions.lit(b":")
    sized = [piece for part in leading for piece in (_spelt(functions.length(part)), colon, part)]
    return functions.concat(*sized, last)


def _spelt(column: Column) -> Column:
    return column.cast("string").cast("binary")


def _alias(position: int) -> str:
    return f"column_{position}"


def _aliases(schema: types.StructType, role: str, names: Any, kinds: Collection[str]) -> list[str]:
    listed = names if isinstance(names, list | tuple) else [names]
    if not listed:
        raise ValueError(f"{role} must name at least one column")
    return [_alias(_position(schema, role, name, kinds)) for name in listed]


def _position(schema: types.StructType, role: str, name: Any, kinds: Collection[str]) -> int:
    if not isinstance(name, str):
        raise TypeError(f"{role} must be the name of a column, not {brief(name)}")
    if (count := schema.names.count(name)) != 1:
        raise ValueError(
            f"{role} is {name!r}, and the frame has {count or 'no'} columns of that name: "
            f"it has {schema.names}"
        )
    if _kind(schema[name]) not in kinds:
        raise TypeError(
            f"{role} is the column {name!r}, of type {schema[name].dataType.simpleString()}: "
            f"cast it to one of {', '.join(kinds)}"
        )
    return int(schema.names.index(name))


def _kind(field: types.StructField) -> str:
    return str(field.dataType.typeName())


def _check_can_hold(field: types.StructField, what: str, symbols: Sequence[Any] | None) -> None:
    """With "7" for 7, no row would be scored, or no sequence would end."""
    kind = _TEXTS.get(_kind(field), (Number, np.bool_))
    if symbols is not None and not any(isinstance(symbol, kind) for symbol in symbols):
        raise TypeError(
            f"the column {field.name!r}, of type {field.dataType.simpleString()}, can never match "
            f"the model's {what}, {brief(symbols)}: cast the column"
        )
