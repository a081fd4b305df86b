"""Builds the Spark plan that scores a frame."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from importlib import import_module

from streamoom._core.symbols import brief
from streamoom.spark import columns, streaming
from streamoom.spark.scoring import BITS, ROW_NUMBER, STREAM, Model, Scorer, model_factory

with suppress(ImportError):
    import pyarrow as pa
    from pyspark.sql import DataFrame, functions, types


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
    """Run one model for each stream of a batch or streaming frame, and add each row's bits.

    A row that cannot be scored, for a null or a symbol that the model refuses, gets null bits.

    For a streaming frame, this sets the session's `spark.sql.execution.arrow.maxRecordsPerBatch`
    to 100 unless it is set already. That bounds the number of models that a worker holds at once.

    Parameters
    ----------
    frame
        The events. It has a column for each of the model's `key`, `time`, `features` and
        `attributes`, under the same name.
    model
        A symbol predictor or an `SNLSForecaster`, fresh or trained. Each stream gets a copy.
    by
        The column, or columns, that name a row's stream.
    symbol
        The column of symbols, or of numbers for a forecaster.
    order
        The column, or columns, by which a stream is sorted. Rows that tie keep their order in
        `frame`. A streaming frame is sorted within each micro-batch.
    output
        The name of the new column.
    expire_after
        In a streaming query, forget a stream that has had no row for this long, by the clock.

    Returns
    -------
    Every row and column of `frame`, in no fixed order, and a column of codelengths in bits.

    Examples
    --------
    ::

        rows = [(tenant, t, "abc"[t % 3]) for tenant in ("acme", "zenith") for t in range(100)]
        events = spark.createDataFrame(rows, "tenant string, time long, event string")
        scored = so.spark.score(events, so.Predictor(), by="tenant", symbol="event", order="time")
        scored.orderBy("bits", ascending=False).show(5)
    """
    _require_extra()
    if not isinstance(frame, DataFrame):
        raise TypeError(f"frame must be a Spark DataFrame, not {brief(frame)}")
    new_model = model_factory(model)
    roles = columns.find_roles(frame.schema, new_model(), by, symbol, order)
    columns.check_output(frame.schema, output)
    expiry_ms = streaming.expiry_in_ms(expire_after)

    rows = columns.aliased(frame, roles.by)
    kept = [field for field in rows.schema if field.name != STREAM]
    schema = types.StructType([*kept, types.StructField(BITS, types.DoubleType())])
    scorer = Scorer(new_model, roles)
    if frame.isStreaming:
        scored = streaming.score_micro_batches(rows, scorer, schema, expiry_ms)
    else:
        scored = _score_batch_frame(rows, scorer, schema)
    return scored.toDF(*frame.columns, output)


def _score_batch_frame(rows: DataFrame, scorer: Scorer, schema: types.StructType) -> DataFrame:
    """Score each stream whole, with a new model."""

    def score_stream(table: pa.Table) -> pa.Table:
        table = scorer.add_bits(scorer.new_model(), table).select(schema.names)
        wanted = pa.schema(map(_in_utc, table.schema))
        return table if wanted == table.schema else table.cast(wanted)

    numbered = rows.withColumn(ROW_NUMBER, functions.monotonically_increasing_id())
    return numbered.groupBy(STREAM).applyInArrow(score_stream, schema)


def _in_utc(field: pa.Field) -> pa.Field:
    """Label the field's timestamps as UTC, at any depth.

    `applyInArrow` hands them over in the session's zone, and takes back only UTC.
    """
    arrow_type = field.type
    if pa.types.is_timestamp(arrow_type) and arrow_type.tz:
        arrow_type = pa.timestamp(arrow_type.unit, "UTC")
    elif pa.types.is_struct(arrow_type):
        arrow_type = pa.struct([_in_utc(member) for member in arrow_type])
    elif pa.types.is_map(arrow_type):
        arrow_type = pa.map_(_in_utc(arrow_type.key_field), _in_utc(arrow_type.item_field))
    elif pa.types.is_list(arrow_type):
        arrow_type = pa.list_(_in_utc(arrow_type.value_field))
    return field.with_type(arrow_type)


def _require_extra() -> None:
    for package in ("pyspark", "pyarrow", "pandas"):
        try:
            import_module(package)
        except ImportError as error:
            raise ImportError(
                f'streamoom.spark needs {package}: run pip install ".[spark]" in a clone'
            ) from error
