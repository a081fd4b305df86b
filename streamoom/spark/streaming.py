"""Keeps each stream's model in Spark's checkpointed state, in its saved form."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import timedelta
from typing import Any

from streamoom._core.symbols import brief
from streamoom._storage import archive
from streamoom.spark import parcels
from streamoom.spark.parcels import PARCEL
from streamoom.spark.scoring import STREAM, Model, Scorer, describe_fields, describe_input

with suppress(ImportError):
    import pandas as pd
    from pyspark.sql import DataFrame, SparkSession, types
    from pyspark.sql.streaming.state import GroupState

# Spark refuses a checkpoint whose state has another schema, so this can never change.
_STATE_SCHEMA = "model binary, idle boolean"
_ARROW_BATCH_SETTING = "spark.sql.execution.arrow.maxRecordsPerBatch"
# Fewer would slow down the rows, which the same setting cuts into batches.
_ARROW_BATCH_ROWS = 100
# A batch of those rows then takes about 3 MB of saved models back to Spark.
_SAVED_BYTES_PER_ROW = 2**15


def expiry_in_ms(expire_after: Any) -> int | None:
    """Check `expire_after`, and round it up to milliseconds."""
    if expire_after is None:
        return None
    if not isinstance(expire_after, timedelta):
        raise TypeError(
            f"expire_after must be a datetime.timedelta or None, not {brief(expire_after)}"
        )
    if expire_after <= timedelta(0):
        raise ValueError(f"expire_after must be positive, not {expire_after!r}")
    return -(-expire_after // timedelta(milliseconds=1))


def score_micro_batches(
    rows: DataFrame, scorer: Scorer, schema: types.StructType, expiry_ms: int | None
) -> DataFrame:
    """Score a streaming frame, and carry each stream's model from one micro-batch to the next."""
    _limit_arrow_batches(rows.sparkSession)
    fresh = scorer.new_model()
    query_input, query_fields = describe_input(fresh), describe_fields(fresh)

    def update_stream(
        _: Any, chunks: Iterable[pd.DataFrame], state: GroupState
    ) -> Iterator[pd.DataFrame]:
        if state.hasTimedOut:
            output = None
            _mark_idle_or_remove(state)
        else:
            table = parcels.deserialize(parcel for chunk in chunks for parcel in chunk[PARCEL])
            model = (
                _load_model(state, query_input, query_fields)
                if state.exists
                else scorer.new_model()
            )
            output = parcels.serialize(scorer.add_bits(model, table).select(schema.names))
            state.update((archive.dumps(model), False))
        if expiry_ms and state.exists:
            state.setTimeoutDuration(-(-expiry_ms // 2))
        yield pd.DataFrame({PARCEL: [output, *_padding(state)]})

    # Not by event time: with that kind of timeout, Spark drops late rows before they get here.
    timeout = "ProcessingTimeTimeout" if expiry_ms else "NoTimeout"
    return (
        rows.mapInArrow(parcels.pack, f"{STREAM} binary, {PARCEL} binary")
        .groupBy(STREAM)
        .applyInPandasWithState(update_stream, f"{PARCEL} binary", _STATE_SCHEMA, "append", timeout)
        .mapInArrow(parcels.unpack, schema)
    )


def _limit_arrow_batches(session: SparkSession) -> None:
    """Bound the number of saved models that a worker receives at once, unless the user has.

    Spark sends a model beside each parcel or timeout, and leaves it out of a batch's size in bytes.
    Only the session's limit on rows bounds them, and its default is 10,000.
    """
    if session.conf.get(_ARROW_BATCH_SETTING, None) is None:
        session.conf.set(_ARROW_BATCH_SETTING, _ARROW_BATCH_ROWS)


def _padding(state: GroupState) -> list[None]:
    """Return null output rows in proportion to the size of the stream's saved model.

    PySpark holds every updated state until it has a full Arrow batch of output rows.
    """
    return [None] * (len(state.get[0]) // _SAVED_BYTES_PER_ROW if state.exists else 0)


def _mark_idle_or_remove(state: GroupState) -> None:
    """Mark a stream idle at its first timeout, and remove it at the second in a row.

    Each timeout is half of `expire_after`. Spark's clock runs while a query is down, so with a
    single one, an outage would wipe every model that has no row in the micro-batch after it.
    """
    saved, idle = state.get
    if idle:
        state.remove()
    else:
        state.update((saved, True))


def _load_model(state: GroupState, query_input: str, query_fields: set[str]) -> Model:
    """Load a stream's model, and raise unless it reads what the query's own model reads."""
    model: Model = archive.loads(state.get[0])
    if (saved_input := describe_input(model)) != query_input:
        raise ValueError(
            f"the checkpoint's models read {saved_input}, "
            f"and this query's model reads {query_input}: "
            "give the query a new checkpoint location"
        )
    if lacking := describe_fields(model) - query_fields:
        raise ValueError(
            f"the checkpoint's models read {' and '.join(sorted(lacking))}, and this query's "
            "model does not: give the query a new checkpoint location"
        )
    return model
