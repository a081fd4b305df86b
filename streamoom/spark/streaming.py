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
from streamoom.spark.scoring import STREAM, Model, Scorer, input_of

with suppress(ImportError):
    import pandas as pd
    from pyspark.sql import DataFrame, types
    from pyspark.sql.streaming.state import GroupState

# Spark refuses a checkpoint whose state has another schema, so this can never change.
_STATE = "model binary, idle boolean"


def milliseconds(expire_after: Any) -> int | None:
    if expire_after is None:
        return None
    if not isinstance(expire_after, timedelta):
        raise TypeError(
            f"expire_after must be a datetime.timedelta or None, not {brief(expire_after)}"
        )
    if expire_after <= timedelta(0):
        raise ValueError(f"expire_after must be positive, not {expire_after!r}")
    return -(-expire_after // timedelta(milliseconds=1))


def scored(
    rows: DataFrame, scorer: Scorer, schema: types.StructType, patience_ms: int | None
) -> DataFrame:
    expected = input_of(scorer.new_model())

    def step(key: Any, chunks: Iterable[pd.DataFrame], state: GroupState) -> Iterator[pd.DataFrame]:
        if state.hasTimedOut:
            _age(state)
        else:
            table = parcels.unwrap(parcel for chunk in chunks for parcel in chunk[PARCEL])
            model = _resumed(state, expected) if state.exists else scorer.new_model()
            table = scorer.scored(model, table).select(schema.names)
            state.update((archive.dumps(model), False))
            yield pd.DataFrame({PARCEL: [parcels.wrap(table)]})
        if patience_ms and state.exists:
            state.setTimeoutDuration(-(-patience_ms // 2))

    # Not by event time: with that kind of timeout, Spark drops late rows before they get here.
    timeout = "ProcessingTimeTimeout" if patience_ms else "NoTimeout"
    return (
        rows.mapInArrow(parcels.pack, f"{STREAM} binary, {PARCEL} binary")
        .groupBy(STREAM)
        .applyInPandasWithState(step, f"{PARCEL} binary", _STATE, "append", timeout)
        .mapInArrow(parcels.unpack, schema)
    )


def _age(state: GroupState) -> None:
    """A stream expires at its second timeout in a row, each of half the period.

    Spark's clock runs while a query is down. With a single timeout, a long outage would wipe
    every model that has no row in the first micro-batch after it.
    """
    saved, idle = state.get
    if idle:
        state.remove()
    else:
        state.update((saved, True))


def _resumed(state: GroupState, expected: str) -> Model:
    model: Model = archive.loads(state.get[0])
    if (found := input_of(model)) != expected:
        raise ValueError(
            f"the checkpoint's models read {found}, and this query's model reads {expected}: "
            "give the query a new checkpoint location"
        )
    return model
