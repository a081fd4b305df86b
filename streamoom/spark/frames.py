"""Builds the Spark plan that scores a frame."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from importlib import import_module

from streamoom._core.symbols import brief
from streamoom.spark import columns, streaming
from streamoom.spark.scoring import BITS, STREAM, TIE, Model, Scorer, copier

with suppress(ImportError):
    import pyarrow as pa
    from pyspark.sql import DataFrame, types


def score(
    frame: DataFrame,
    model: Model,
    *,
    by: str | Sequence[str],
    symbol: str,
    order: str | Sequence[str],
    output: str = "bits",
    expire_after: timedelta | None = None,
) -> DataFrame:
    """Every row of a batch or streaming frame, with the bits that its stream's model gave it.

    A row that cannot be scored, for a null or a symbol that the model refuses, gets null bits.

    Parameters
    ----------
    frame
        The events. If the model has a `key`, one column has that name.
    model
        A symbol predictor or an `SNLSForecaster`, fresh or trained. Each stream gets a copy.
    by
        The column, or columns, that name a row's stream.
    symbol
        The column of symbols, or of numbers for a forecaster.
    order
        The column, or columns, by which a stream is sorted. Ties go by symbol, then by key.
        A streaming frame is sorted within each micro-batch.
    output
        The name of the new column.
    expire_after
        In a streaming query, forget a stream that has had no row for this long, by the clock.
    """
    _require_extra()
    if not isinstance(frame, DataFrame):
        raise TypeError(f"frame must be a Spark DataFrame, not {brief(frame)}")
    new_model = copier(model)
    roles = columns.roles(frame.schema, new_model(), by, symbol, order)
    columns.check_output(frame.schema, output)
    patience_ms = streaming.milliseconds(expire_after)

    rows = columns.prepared(frame, roles.by)
    kept = [field for field in rows.schema if field.name not in (STREAM, TIE)]
    schema = types.StructType([*kept, types.StructField(BITS, types.DoubleType())])
    scorer = Scorer(new_model, roles.symbol, roles.key, roles.order)
    if frame.isStreaming:
        scored = streaming.scored(rows, scorer, schema, patience_ms)
    else:
        scored = _scored_at_once(rows, scorer, schema)
    return scored.toDF(*frame.columns, output)


def _scored_at_once(rows: DataFrame, scorer: Scorer, schema: types.StructType) -> DataFrame:
    def score_stream(table: pa.Table) -> pa.Table:
        table = scorer.scored(scorer.new_model(), table).select(schema.names)
        wanted = pa.schema(map(_in_utc, table.schema))
        return table if wanted == table.schema else table.cast(wanted)

    return rows.groupBy(STREAM).applyInArrow(score_stream, schema)


def _in_utc(field: pa.Field) -> pa.Field:
    """`applyInArrow` labels timestamps with the session's zone, and takes back only UTC."""
    kind = field.type
    if pa.types.is_timestamp(kind) and kind.tz:
        kind = pa.timestamp(kind.unit, "UTC")
    elif pa.types.is_struct(kind):
        kind = pa.struct([_in_utc(member) for member in kind])
    elif pa.types.is_map(kind):
        kind = pa.map_(_in_utc(kind.key_field), _in_utc(kind.item_field))
    elif pa.types.is_list(kind):
        kind = pa.list_(_in_utc(kind.value_field))
    return field.with_type(kind)


def _require_extra() -> None:
    for package in ("pyspark", "pyarrow", "pandas"):
        try:
            import_module(package)
        except ImportError as error:
            raise ImportError(
                f"streamoom.spark needs {package}: pip install 'streamoom[spark]'"
            ) from error
