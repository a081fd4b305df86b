"""Checks a frame's columns on the driver, and renames them for the workers.

Workers know columns by position. Names with dots or backticks, and repeated names, then do no harm.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import suppress
from numbers import Number
from typing import Any

import numpy as np

from streamoom._core.symbols import brief, end_symbols
from streamoom.predictors.base import SymbolPredictor
from streamoom.predictors.columns import field_names
from streamoom.predictors.records.schema import names_of
from streamoom.spark.scoring import STREAM, Model, Roles

with suppress(ImportError):
    from pyspark.sql import Column, DataFrame, functions, types

_INTEGER_TYPES = ("byte", "short", "integer", "long")
_NUMBER_TYPES = ("boolean", *_INTEGER_TYPES, "float", "double")
_TEXT_TYPES = {"string": str, "binary": bytes}
# Saved models hold these as they are.
_SYMBOL_TYPES = (*_TEXT_TYPES, *_NUMBER_TYPES)
_VALUE_TYPES = (*_NUMBER_TYPES, "decimal")
# These have one spelling as text, whatever the session's time zone.
_BY_TYPES = (*_TEXT_TYPES, "boolean", *_INTEGER_TYPES, "decimal", "date")
_MOMENT_TYPES = ("date", "timestamp", "timestamp_ntz")
_ORDER_TYPES = _FIELD_TYPES = (*_SYMBOL_TYPES, "decimal", *_MOMENT_TYPES)
_TIME_TYPES = (*_INTEGER_TYPES, "float", "double", "decimal", *_MOMENT_TYPES)


def find_roles(schema: types.StructType, model: Model, by: Any, symbol: Any, order: Any) -> Roles:
    """Find the named columns, and raise unless each is there once, with a type that suits."""
    key = time = None
    if isinstance(model, SymbolPredictor):
        position = _position(schema, "symbol", symbol, _SYMBOL_TYPES)
        _check_can_match(schema[position], "alphabet", model.alphabet)
        _check_can_match(schema[position], "end", end_symbols(model.end) or None)
        if model.key is not None:
            key = _alias(_position(schema, "the model's key", model.key, _SYMBOL_TYPES))
    else:
        position = _position(schema, "a forecaster's symbol", symbol, _VALUE_TYPES)
    fields = {
        name: _alias(_position(schema, "a field of the model", name, _FIELD_TYPES))
        for name in field_names(model)
    }
    if (name := getattr(model, "time", None)) is not None:
        time = _alias(_position(schema, "the model's time", name, _TIME_TYPES))
    if symbol in names_of(getattr(model, "features", None), "features"):
        raise ValueError(f"symbol is {symbol!r}, which as a feature would give itself away")
    return Roles(
        _aliases(schema, "by", by, _BY_TYPES),
        _alias(position),
        key,
        _aliases(schema, "order", order, _ORDER_TYPES),
        fields,
        time,
    )


def check_output(schema: types.StructType, output: Any) -> None:
    """Raise unless `output` can name a new column."""
    if not isinstance(output, str):
        raise TypeError(f"output must be a name for the new column, not {brief(output)}")
    for name in schema.names:
        if name.lower() == output.lower():  # by default, Spark could not tell them apart
            raise ValueError(
                f"the frame already has a column {name!r}: drop it, or pass another name as output"
            )


def aliased(frame: DataFrame, by: list[str]) -> DataFrame:
    """Rename each column to its alias, and add the name of each row's stream."""
    rows = frame.toDF(*map(_alias, range(len(frame.columns))))
    return rows.withColumn(STREAM, _stream_name([rows[name] for name in by]))


def _stream_name(parts: list[Column]) -> Column:
    """Join the parts into bytes that no other parts give, or null if any part is null.

    Checkpoints find a stream's model by these bytes, so the encoding can never change.
    """
    *leading, last = map(_as_bytes, parts)
    colon = functions.lit(b":")
    prefixed = [
        piece for part in leading for piece in (_as_bytes(functions.length(part)), colon, part)
    ]
    return functions.concat(*prefixed, last)


def _as_bytes(column: Column) -> Column:
    return column.cast("string").cast("binary")


def _alias(position: int) -> str:
    return f"column_{position}"


def _aliases(
    schema: types.StructType, role: str, names: Any, allowed: Collection[str]
) -> list[str]:
    listed = names if isinstance(names, list | tuple) else [names]
    if not listed:
        raise ValueError(f"{role} must name at least one column")
    return [_alias(_position(schema, role, name, allowed)) for name in listed]


def _position(schema: types.StructType, role: str, name: Any, allowed: Collection[str]) -> int:
    if not isinstance(name, str):
        raise TypeError(f"{role} must be the name of a column, not {brief(name)}")
    if (count := schema.names.count(name)) != 1:
        raise ValueError(
            f"{role} is {name!r}, and the frame has {count or 'no'} columns of that name: "
            f"it has {schema.names}"
        )
    if _type_name(schema[name]) not in allowed:
        raise TypeError(
            f"{role} is the column {name!r}, of type {schema[name].dataType.simpleString()}: "
            f"cast it to one of {', '.join(allowed)}"
        )
    return int(schema.names.index(name))


def _type_name(field: types.StructField) -> str:
    return str(field.dataType.typeName())


def _check_can_match(
    field: types.StructField, parameter: str, symbols: Sequence[Any] | None
) -> None:
    """Raise if the column's type can hold none of the symbols.

    With "7" in the column and 7 in the model, no row would be scored, or no sequence would end.
    """
    python_type = _TEXT_TYPES.get(_type_name(field), (Number, np.bool_))
    if symbols is not None and not any(isinstance(symbol, python_type) for symbol in symbols):
        raise TypeError(
            f"the column {field.name!r}, of type {field.dataType.simpleString()}, can never match "
            f"the model's {parameter}, {brief(symbols)}: cast the column"
        )
