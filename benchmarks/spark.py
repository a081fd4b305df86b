"""Events a second for 1,000 streams on a local Spark, beside the plain bulk loop.

    python -m benchmarks.spark

Each Spark runs in a process of its own, held with its JVM and workers to one or two cores.
It needs Linux for that, and the extra `spark`.
"""

import argparse
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # before numpy loads

import numpy as np
import pyarrow as pa
from pyarrow import parquet

import streamoom as so
from benchmarks.measure import best_time, duration, table, timed
from examples.spark_tenants import local_spark
from streamoom._storage import archive

N_SYMBOLS = 12
MICRO_BATCHES = 4
# Each model, and the column that it reads.
MODELS = {so.Predictor: "event", so.SNLSForecaster: "value", so.MarkovPredictor: "event"}


def make_events(n_streams: int, length: int) -> dict[str, np.ndarray]:
    """Columns of shape (time, stream). Each stream has its own Markov chain and random walk."""
    rng = np.random.default_rng(0)
    totals = rng.dirichlet([0.2] * N_SYMBOLS, (n_streams, N_SYMBOLS)).cumsum(axis=2)[..., :-1]
    streams, codes = np.arange(n_streams), np.zeros((length, n_streams), int)
    for t in range(1, length):
        codes[t] = (totals[streams, codes[t - 1]] < rng.random((n_streams, 1))).sum(axis=1)
    tenants = np.array([f"tenant-{stream:05}" for stream in streams], object)
    return {
        "tenant": np.tile(tenants, (length, 1)),
        "time": np.arange(codes.size).reshape(codes.shape),
        "event": np.array([f"event-{code}" for code in range(N_SYMBOLS)], object)[codes],
        "value": rng.normal(size=codes.shape).cumsum(axis=0),
    }


def write_files(events: dict[str, np.ndarray], folder: Path) -> None:
    rows = pa.table({name: column.ravel() for name, column in events.items()})
    size = -(-len(rows) // MICRO_BATCHES)
    for part in range(MICRO_BATCHES):
        path = folder / f"{part}.parquet"
        parquet.write_table(rows.slice(part * size, size), path)
        os.utime(path, (part, part))  # the file source reads the oldest first


def seconds(job: Callable[[], object], repeats: int = 1) -> float:
    times = []
    for _ in range(repeats):
        begin = time.perf_counter()
        job()
        times.append(time.perf_counter() - begin)
    return min(times)


def plain_loop(kind: type, streams: list[np.ndarray]) -> None:
    for stream in streams:
        kind().learn_sequence(stream)


def scored(frame, kind: type):
    frame = frame.select("tenant", "time", MODELS[kind])
    return so.spark.score(frame, kind(), by="tenant", symbol=MODELS[kind], order="time")


def time_spark(cores: int, folder: str, repeats: int, stream: bool) -> dict[object, float]:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    begin = time.perf_counter()
    with local_spark(cores) as spark:
        times: dict[object, float] = {"session": time.perf_counter() - begin}

        def run_batch(kind):
            scored(spark.read.parquet(folder), kind).write.format("noop").mode("append").save()

        # The first job also starts the workers, and warms up the JVM.
        times["first job"] = seconds(partial(run_batch, so.Predictor))
        times |= {kind: seconds(partial(run_batch, kind), repeats) for kind in MODELS}
        if stream:
            times["streaming"] = time_streaming(spark, folder)
    return times


def time_streaming(spark, folder: str) -> float:
    files = spark.readStream.schema(spark.read.parquet(folder).schema)
    source = files.option("maxFilesPerTrigger", 1).parquet(folder)
    sink = scored(source, so.Predictor).writeStream.format("noop").trigger(availableNow=True)
    with tempfile.TemporaryDirectory() as checkpoint:
        sink.option("checkpointLocation", checkpoint)
        return seconds(lambda: sink.start().awaitTermination())


def report_models(events: dict[str, np.ndarray]) -> None:
    row = table("One stream", "Model", "Events", "Held, kB", "Saved, kB", "Make", "Save", "Load")
    for kind, column in MODELS.items():
        for stream in (events[column][:0, 0], events[column][:, 0]):
            model = kind()
            model.learn_sequence(stream)
            saved = archive.dumps(model)
            jobs = kind, partial(archive.dumps, model), partial(archive.loads, saved)
            times = [duration(best_time(job, 0.1)[0]) for job in jobs]
            row(kind.__name__, len(stream), model.nbytes / 1e3, len(saved) / 1e3, *times)


def report_speeds(total: int, loop: dict[type, float], runs: dict[int, dict]) -> None:
    title = "Events a second, and speed per core as a share of the loop's"
    row = table(title, "Model", "Plain loop", *(f"Spark, {cores} core(s)" for cores in runs))
    jobs = [(kind.__name__, kind, plain) for kind, plain in loop.items()]
    for label, job, plain in (*jobs, ("Predictor, streaming", "streaming", loop[so.Predictor])):
        cells = (
            f"{total / times[job]:,.0f} ({plain / times[job] / cores:.2f})" if job in times else ""
            for cores, times in runs.items()
        )
        row(label, total / plain, *cells)
    row = table("Start-up", "Cores", "The session", "Extra time of the first job")
    for cores, times in runs.items():
        row(cores, duration(times["session"]), duration(times["first job"] - times[so.Predictor]))


def main() -> None:
    parser = argparse.ArgumentParser(description="Time streamoom.spark beside the plain loop.")
    parser.add_argument("--streams", type=int, default=1000)
    parser.add_argument("--length", type=int, default=1000, help="events in each stream")
    parser.add_argument("--repeats", type=int, default=2, help="the quickest run counts")
    options = parser.parse_args()
    events = make_events(options.streams, options.length)
    so.compile_kernels("predictor", "markov", "numbers")
    report_models(events)

    loop = {
        kind: timed(partial(plain_loop, kind, list(events[column].T.copy())))[0]
        for kind, column in MODELS.items()
    }
    runs, most = {}, min(len(os.sched_getaffinity(0)), 2)
    with tempfile.TemporaryDirectory() as folder:
        write_files(events, Path(folder))
        for cores in range(1, most + 1):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                job = pool.submit(time_spark, cores, folder, options.repeats, cores == most)
                runs[cores] = job.result()
    report_speeds(options.streams * options.length, loop, runs)


if __name__ == "__main__":
    main()
