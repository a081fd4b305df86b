"""A streaming query whose checkpoint is kept in tests/saved. Run this module to add a format's.

Its source counts rows, so the checkpoint holds no path and resumes on any machine.
"""

import json
import shutil
import sys
import tempfile
from datetime import timedelta
from pathlib import Path

import streamoom as so

ROWS_PER_MICRO_BATCH = 600


def run_micro_batch(spark, checkpoint):
    """Score the next micro-batch, and return its rows in order."""
    source = spark.readStream.format("rate-micro-batch")
    numbers = source.option("rowsPerBatch", ROWS_PER_MICRO_BATCH).load()
    events = numbers.selectExpr(
        "value",
        "'site' as site",
        # Host 2 has no row in the second micro-batch, so it is saved as idle.
        f"value % if(value div {ROWS_PER_MICRO_BATCH} = 1, 2, 3) as host",
        "value div 6 % 2 as case",
        "string((value div 12) * (value div 12 + value % 6) % 7) as event",
    )
    scored = so.spark.score(
        events,
        so.Predictor(key="case"),
        by=["site", "host"],
        symbol="event",
        order="value",
        expire_after=timedelta(milliseconds=1),
    )
    rows = []
    sink = scored.writeStream.foreachBatch(lambda frame, _: rows.extend(frame.collect()))
    query = sink.option("checkpointLocation", str(checkpoint)).trigger(once=True).start()
    query.awaitTermination()
    return sorted(rows)


def write_files(folder):
    from examples.spark_tenants import local_spark

    with tempfile.TemporaryDirectory() as checkpoint, local_spark() as spark:
        for _ in range(2):
            run_micro_batch(spark, checkpoint)
        shutil.make_archive(folder / "spark-checkpoint", "zip", checkpoint)
        rows = run_micro_batch(spark, checkpoint)
    bits = [sum(row.bits for row in rows if row.host == host) for host in range(3)]
    (folder / "spark.json").write_text(json.dumps({"later_bits": bits}) + "\n")


if __name__ == "__main__":
    write_files(Path(sys.argv[1]))
