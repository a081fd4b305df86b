"""The memory and disk that a streaming query needs, for a number of streams and a size of model.

    python -m benchmarks.spark_memory

Each query runs in a Spark of its own, on one core, with all its streams in one partition. Every
stream has a row in each of two micro-batches, and then they all expire together. It needs Linux,
and the extra `spark`.
"""

import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import parquet

import streamoom as so
from benchmarks.measure import table
from benchmarks.spark import make_events
from examples.spark_tenants import local_spark
from streamoom._storage import archive

STORES = {"Default": "HDFSBackedStateStoreProvider", "RocksDB": "RocksDBStateStoreProvider"}
# Streams, the events that each model has learnt, and the state store.
QUERIES = [
    (10, 1_000, "Default"),
    (300, 1_000, "Default"),
    (3_000, 1_000, "Default"),
    (300, 100_000, "Default"),
    (300, 100_000, "RocksDB"),
]


def worker_peaks(jvm_pid: int) -> list[int]:
    """The peak resident bytes of each Python worker. They are the JVM's grandchildren."""
    processes = {}
    for path in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError):  # the process has just ended
            lines = (line.partition(":") for line in path.read_text().splitlines())
            processes[path.parent.name] = {name: value.strip() for name, _, value in lines}
    daemons = {pid for pid, status in processes.items() if status["PPid"] == str(jvm_pid)}
    workers = [status for status in processes.values() if status["PPid"] in daemons]
    return [1024 * int(status["VmHWM"].removesuffix("kB")) for status in workers]


def live_heap(jvm) -> int:
    jvm.System.gc()
    runtime = jvm.Runtime.getRuntime()
    return runtime.totalMemory() - runtime.freeMemory()


def folder_size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def measure(model: so.Predictor, n_streams: int, store: str) -> list[int]:
    """Bytes: the workers' peaks added up, the most live heap, and one micro-batch's checkpoint."""
    with tempfile.TemporaryDirectory() as home, local_spark(1) as spark:
        provider = f"org.apache.spark.sql.execution.streaming.state.{STORES[store]}"
        spark.conf.set("spark.sql.streaming.stateStore.providerClass", provider)
        spark.conf.set("spark.sql.streaming.noDataMicroBatches.enabled", False)
        inbox, checkpoint, draft = (Path(home, name) for name in ("inbox", "checkpoint", "draft"))
        inbox.mkdir()
        scored = so.spark.score(
            spark.readStream.schema("tenant long, time long, event string").parquet(str(inbox)),
            model,
            by="tenant",
            symbol="event",
            order="time",
            expire_after=timedelta(milliseconds=1),
        )
        query = scored.writeStream.start(format="noop", checkpointLocation=str(checkpoint))
        heaps, checkpoints = [], []
        for time, n_active in enumerate([n_streams, n_streams, 1, 1]):
            columns = np.arange(n_active), [time] * n_active, ["event-0"] * n_active
            parquet.write_table(pa.table(list(columns), ["tenant", "time", "event"]), draft)
            draft.rename(inbox / f"{time}.parquet")
            query.processAllAvailable()
            heaps.append(live_heap(spark._jvm))
            checkpoints.append(folder_size(checkpoint))
        assert query.lastProgress.stateOperators[0].numRowsTotal == 1
        peaks = worker_peaks(spark._jvm.ProcessHandle.current().pid())
        query.stop()
    assert len(peaks) == 2, "one worker scores, and one unpacks its rows"
    return [sum(peaks), max(heaps), checkpoints[1] - checkpoints[0]]


def main() -> None:
    columns = "Streams", "Each, saved", "All, saved", "Store", "Python", "Heap", "Checkpoint"
    row = table("A streaming query, in MB", *columns)
    for n_streams, length, store in QUERIES:
        model = so.Predictor(max_memory_mb=4)
        model.learn_sequence(make_events(1, length)["event"][:, 0])
        saved = len(archive.dumps(model)) / 1e6
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            sizes = pool.submit(measure, model, n_streams, store).result()
        row(n_streams, saved, n_streams * saved, store, *(size / 1e6 for size in sizes))


if __name__ == "__main__":
    main()
