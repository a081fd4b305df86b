"""State across micro-batches, restarts, a killed driver and idle time."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
import tracemalloc
from datetime import timedelta
from pathlib import Path
from unittest.mock import MagicMock

import pytest

import streamoom as so
from streamoom._storage import archive
from tests.spark.harness import (
    COLUMNS,
    Event,
    Feed,
    bits_by_id,
    make_events,
    plain_loop,
    schema,
    settings,
    shuffled,
)
from tests.spark.saved_checkpoint import run_micro_batch

ROOT = Path(__file__).parents[2]
ARROW_BATCH_ROWS = "spark.sql.execution.arrow.maxRecordsPerBatch"


def wait_until(condition):
    deadline = time.monotonic() + 150
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.1)


@pytest.fixture
def no_empty_batches(spark):
    """So that timeouts fire only beside rows, and a query with timeouts ends when they do."""
    with settings(spark, {"spark.sql.streaming.noDataMicroBatches.enabled": False}):
        yield


def saved_models(spark, checkpoint):
    state = spark.read.format("statestore").load(str(checkpoint))
    rows = state.selectExpr("string(key.stream)", "value.groupState.model").collect()
    return {stream: archive.loads(saved) for stream, saved in rows}


def test_a_killed_driver_resumes_from_its_checkpoint(spark, tmp_path):
    feed, events, model = Feed(spark, tmp_path, schema()), make_events(), so.Predictor(key="case")
    for begin in (0, 1000, 2000):
        feed.add(shuffled(events[begin : begin + 1000]))
    command = [sys.executable, "-m", "tests.spark.doomed_driver", tmp_path, "1500"]
    with subprocess.Popen(command, cwd=ROOT, start_new_session=True) as driver:
        try:
            wait_until(lambda: (tmp_path / "stalled").exists() or driver.poll() is not None)
        finally:
            os.killpg(driver.pid, signal.SIGKILL)  # Python and its JVM
    assert driver.returncode == -signal.SIGKILL
    assert [path.name for path in (tmp_path / "checkpoint/commits").glob("[0-9]")] == ["0"]

    scored = feed.run(so.spark.score(feed.frame, model, **COLUMNS))
    assert bits_by_id(scored) == plain_loop(model, events)

    own = [row for row in events if row.tenant == "b"]
    model.learn_sequence([row.event for row in own], [row.case for row in own])
    resumed = saved_models(spark, tmp_path / "checkpoint")["b"]
    assert resumed.predict_proba_one({"case": 1}) == model.predict_proba_one({"case": 1})


@pytest.mark.parametrize("folder", sorted(ROOT.glob("tests/saved/*")), ids=lambda f: f.name)
def test_a_checkpoint_of_each_format_resumes(spark, tmp_path, folder):
    shutil.unpack_archive(folder / "spark-checkpoint.zip", tmp_path)
    models = saved_models(spark, tmp_path)
    rows = run_micro_batch(spark, tmp_path)
    assert [row.value for row in rows] == list(range(1200, 1800))
    bits_when_written = json.loads((folder / "spark.json").read_text())["later_bits"]
    for host, n_learnt in enumerate([500, 500, 200]):
        model, own = models[f"4:site{host}"], [row for row in rows if row.host == host]
        assert model.n_learnt == n_learnt
        bits = model.learn_sequence([row.event for row in own], [row.case for row in own])
        assert [row.bits for row in own] == list(bits)
        # So few events allow no tight bound, but a new model needs several times as many bits.
        assert bits.sum() < 1.5 * bits_when_written[host]


def test_late_rows_are_learnt_on_arrival_whatever_the_watermark(spark, tmp_path):
    feed, model = Feed(spark, tmp_path, schema("double")), so.SNLSForecaster()
    events = [row._replace(event=float(row.id**2 % 11)) for row in make_events(90)]
    arrivals = [events[90:180], events[180:], events[:90]]
    for rows in arrivals:
        feed.add(shuffled(rows))
    frame = feed.frame.selectExpr("id", "tenant", "event", "timestamp_seconds(time) as time")
    scored = so.spark.score(frame.withWatermark("time", "1 second"), model, **COLUMNS)
    in_turn = [row for rows in arrivals for row in rows]
    assert bits_by_id(feed.run(scored)) == plain_loop(model, in_turn)


def test_a_restart_keeps_old_models_and_refuses_another_kind(spark, tmp_path):
    feed, old, new = Feed(spark, tmp_path, schema()), so.Predictor(), so.MarkovPredictor()
    a, b = ([row for row in make_events(40, "ab") if row.tenant == name] for name in "ab")
    feed.add(a[:20])
    feed.run(so.spark.score(feed.frame, old, **COLUMNS))
    feed.add(a[20:] + b)
    with pytest.raises(Exception, match=r"read symbols without a key.*new checkpoint location"):
        feed.run(so.spark.score(feed.frame, so.Predictor(key="case"), **COLUMNS))
    scored = feed.run(so.spark.score(feed.frame, new, **COLUMNS))
    assert bits_by_id(scored) == plain_loop(old, a) | plain_loop(new, b)


def test_a_restart_must_give_the_fields_that_saved_models_read(spark, tmp_path):
    feed, events = Feed(spark, tmp_path, schema()), make_events(10, "a")
    feed.add(events[:5])
    feed.run(so.spark.score(feed.frame, so.Predictor(time="time"), **COLUMNS))
    feed.add(events[5:])
    with pytest.raises(Exception, match=r"read the time 'time'.*new checkpoint location"):
        feed.run(so.spark.score(feed.frame, so.Predictor(), **COLUMNS))


@pytest.mark.usefixtures("no_empty_batches")
def test_idle_streams_expire_but_one_outage_is_not_enough(spark, tmp_path):
    feed, model = Feed(spark, tmp_path, schema()), so.Predictor()
    a, b, c = ([row for row in make_events(40) if row.tenant == name] for name in "abc")
    # Any pause is longer than a millisecond, so each micro-batch is an outage.
    scored = so.spark.score(feed.frame, model, **COLUMNS, expire_after=timedelta(milliseconds=1))
    for rows in (a[:20] + b[:20], c[:20], a[20:30], c[20:], a[30:] + b[20:]):
        feed.add(rows)
    bits = bits_by_id(feed.run(scored))
    assert bits == plain_loop(model, a + b[:20] + c) | plain_loop(model, b[20:])
    held = [progress.stateOperators[0].numRowsTotal for progress in feed.query.recentProgress]
    assert held == [2, 3, 2, 2, 3]


def test_a_stream_expires_with_no_further_input(spark, tmp_path):
    feed = Feed(spark, tmp_path, schema())
    feed.add(make_events(5))
    scored = so.spark.score(
        feed.frame, so.Predictor(), **COLUMNS, expire_after=timedelta(seconds=1)
    )
    query = feed.start(scored, processingTime="200 milliseconds")

    def held():
        return [
            state.numRowsTotal for step in query.recentProgress for state in step.stateOperators
        ]

    try:
        wait_until(lambda: 0 in held() or not query.isActive)
    finally:
        query.stop()
    assert (held()[0], held()[-1]) == (3, 0)


@pytest.mark.usefixtures("no_empty_batches")
@pytest.mark.parametrize("timed_out", [True, False], ids=["expiring", "active"])
def test_a_worker_holds_few_of_many_models_at_once(spark, tmp_path, monkeypatch, timed_out):
    from pyspark.sql import GroupedData

    n_streams, report, apply = 500, tmp_path / "peak", GroupedData.applyInPandasWithState
    calls = []

    def apply_traced(groups, update, *arguments):
        """Report the most that the worker allocates from the first stream to the last."""

        def traced(key, chunks, state):
            yield from update(key, chunks, state)
            if state.hasTimedOut == timed_out:
                calls.append(key)
                if len(calls) == 1:
                    tracemalloc.start()
                elif len(calls) == n_streams:
                    report.write_text(str(tracemalloc.get_traced_memory()[1]))
                    tracemalloc.stop()

        return apply(groups, traced, *arguments)

    monkeypatch.setattr(GroupedData, "applyInPandasWithState", apply_traced)
    feed, model = Feed(spark, tmp_path, schema()), so.MarkovPredictor()
    model.learn_sequence([f"{number:01000}" for number in range(200)])
    feed.add([Event(number, str(number), 0, "login") for number in range(n_streams)])
    if timed_out:
        feed.add([Event(n_streams, "another", 0, "login")])
    with settings(spark, {ARROW_BATCH_ROWS: None, "spark.sql.shuffle.partitions": 1}):
        expiry = timedelta(milliseconds=1)
        scored = feed.run(so.spark.score(feed.frame, model, **COLUMNS, expire_after=expiry))
    assert len(bits_by_id(scored)) == n_streams + timed_out
    # Timeouts arrive 100 to a batch, in two or three copies. New streams bring no model.
    most = 350 if timed_out else 100
    assert int(report.read_text()) / len(archive.dumps(model)) < most


@pytest.mark.parametrize(
    ("streaming", "before", "after"),
    [(True, None, "100"), (True, 5000, "5000"), (False, None, None)],
)
def test_only_a_streaming_frame_limits_arrow_batches_and_only_if_the_user_has_not(
    spark, tmp_path, streaming, before, after
):
    frame = (
        Feed(spark, tmp_path, schema()).frame if streaming else spark.createDataFrame([], schema())
    )
    with settings(spark, {ARROW_BATCH_ROWS: before}):
        so.spark.score(frame, so.Predictor(), **COLUMNS)
        assert spark.conf.get(ARROW_BATCH_ROWS, None) == after


@pytest.mark.usefixtures("no_empty_batches")
def test_the_manual_runs(spark, tmp_path):
    """A mock and files of Kafka's columns stand in for the broker."""
    batch, with_fields, subscribe, parse, write = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/spark.md").read_text(), re.S
    )
    names = {"spark": spark}
    exec(batch, names)
    assert names["scored"].where("bits >= 0").count() == names["events"].count()
    exec(with_fields, names)
    assert names["scored"].where("bits >= 0").count() == names["cases"].count()

    session = MagicMock()
    reader = session.readStream.format.return_value
    reader.option.return_value = reader
    exec(subscribe, {"spark": session})
    reader.option.assert_any_call("startingOffsets", "earliest")

    feed = Feed(spark, tmp_path, "value binary, partition int, offset long")
    message = b'{"tenant": "a", "time": "2026-01-01T00:00:00Z", "event": "login"}'
    feed.add([(message, 0, 0), (b"not JSON", 0, 1), (message, 0, 2)])
    names["messages"] = feed.frame
    exec(parse, names)
    bits = [row.bits for row in feed.run(names["scored"]).orderBy("offset").collect()]
    first, second = so.Predictor(max_memory_mb=4).learn_sequence(["login"] * 2)
    assert bits == [first, None, second]

    for folder in "checkpoints/events", "scored":
        write = write.replace(f'"{folder}"', repr(str(tmp_path / "manual" / folder)))
    exec(write, names)
    (query,) = spark.streams.active
    query.stop()


def test_the_example_finds_the_intruder(spark):
    """Last, since it stops the session."""
    from examples import spark_tenants

    assert spark_tenants.main()[0] == spark_tenants.INTRUDED
