"""Carries rows past Spark's stateful operator as parcels: a stream's rows in Arrow's own bytes.

That operator speaks pandas, which would round large integers beside a null, turn NaN into null,
and fail on a string that is not UTF-8. Bytes pass through it unharmed.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import pairwise

import numpy as np

from streamoom.spark.scoring import STREAM

with suppress(ImportError):
    import pyarrow as pa

PARCEL = "parcel"
# Rows are gathered up to this size before they are split by stream: more makes fewer parcels.
_GATHERED_BYTES = 16 * 2**20


def wrap(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())


def unwrap(parcels: Iterable[bytes]) -> pa.Table:
    return pa.concat_tables(pa.ipc.open_stream(parcel).read_all() for parcel in parcels)


def pack(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """From rows to parcels, each beside the name of its stream."""
    for table in _gathered(batches):
        streams = table[STREAM].dictionary_encode(null_encoding="encode").combine_chunks()
        codes = streams.indices.to_numpy()
        grouped = table.take(codes.argsort())
        edges = pairwise([0, *np.bincount(codes).cumsum().tolist()])
        parcels = pa.array([wrap(grouped[begin:end]) for begin, end in edges], table[STREAM].type)
        yield from pa.table({STREAM: streams.dictionary, PARCEL: parcels}).to_batches()


def unpack(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        if len(batch):
            yield from unwrap(batch[PARCEL].to_pylist()).combine_chunks().to_batches()


def _gathered(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    held, size = [], 0
    for batch in filter(len, batches):
        held.append(batch)
        size += batch.nbytes
        if size >= _GATHERED_BYTES:
            yield pa.Table.from_batches(held)
            held, size = [], 0
    if held:
        yield pa.Table.from_batches(held)
