"""Carries rows past Spark's stateful operator as parcels: a stream's rows in Arrow's own bytes.

That operator speaks pandas, which would round large integers beside a null, turn NaN into null,
and fail on a string that is not UTF-8. Bytes pass through it unharmed.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import pairwise

import numpy as np

from streamoom.spark.scoring import ROW_NUMBER, STREAM

with suppress(ImportError):
    import pyarrow as pa
    from pyspark import TaskContext

PARCEL = "parcel"
# Rows are gathered up to this size before they are split by stream: more makes fewer parcels.
_GATHERED_BYTES = 16 * 2**20
# As in `monotonically_increasing_id`, which Spark refuses in a streaming query.
_ROW_NUMBERS_PER_PARTITION = 2**33


def serialize(table: pa.Table) -> bytes:
    """Write a table as one parcel."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())


def deserialize(parcels: Iterable[bytes]) -> pa.Table:
    """Read one or more parcels as one table."""
    return pa.concat_tables(pa.ipc.open_stream(parcel).read_all() for parcel in parcels)


def pack(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Number a partition's rows, and group them into parcels, each beside its stream's name."""
    task = TaskContext.get()
    assert task is not None
    first = task.partitionId() * _ROW_NUMBERS_PER_PARTITION
    for rows in _gather(batches):
        table = rows.append_column(ROW_NUMBER, pa.array(np.arange(first, first + len(rows))))
        first += len(rows)
        streams = table[STREAM].dictionary_encode(null_encoding="encode").combine_chunks()
        codes = streams.indices.to_numpy()
        grouped = table.take(codes.argsort())
        edges = pairwise([0, *np.bincount(codes).cumsum().tolist()])
        parcels = pa.array(
            [serialize(grouped[begin:end]) for begin, end in edges], table[STREAM].type
        )
        yield from pa.table({STREAM: streams.dictionary, PARCEL: parcels}).to_batches()


def unpack(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Turn parcels back into rows, and drop the nulls that stand for no parcel."""
    for batch in batches:
        if parcels := batch[PARCEL].drop_null().to_pylist():
            yield from deserialize(parcels).combine_chunks().to_batches()


def _gather(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Join Arrow batches into tables of about `_GATHERED_BYTES`."""
    held, size = [], 0
    for batch in filter(len, batches):
        held.append(batch)
        size += batch.nbytes
        if size >= _GATHERED_BYTES:
            yield pa.Table.from_batches(held)
            held, size = [], 0
    if held:
        yield pa.Table.from_batches(held)
