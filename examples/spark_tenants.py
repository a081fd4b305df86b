"""Watch 200 tenants on Spark, each with its own model, and find the one that breaks its routine.

Every tenant has its own routine of the same six actions, so no action is odd in itself. Files
stand in for Kafka: one arrives each day, and the query stops and resumes from its checkpoint.
It needs Java, and `pip install ".[spark]"` in a clone.

    python examples/spark_tenants.py
"""

import json
import os
import random
import sys
import tempfile
from pathlib import Path

from pyspark.sql import SparkSession, functions

import streamoom as so

ACTIONS = ["login", "search", "view", "edit", "export", "logout"]
TENANTS, DAYS, EVENTS_A_DAY = 200, 2, 240
INTRUDED = "tenant-117"


def local_spark(cores: int = 2) -> SparkSession:
    """A Spark that listens on the loopback address alone, with no web UI."""
    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.memory": "2g",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "ERROR",
        "spark.sql.shuffle.partitions": cores,  # the default of 200 is for a cluster
    }
    return SparkSession.builder.master(f"local[{cores}]").config(map=settings).getOrCreate()


def write_day(day: int, folder: Path) -> None:
    rng, lines = random.Random(day), []
    for number in range(TENANTS):
        tenant, routine = f"tenant-{number}", random.Random(number).sample(ACTIONS, len(ACTIONS))
        for step in range(EVENTS_A_DAY):
            intruder = tenant == INTRUDED and day == DAYS - 1 and 100 <= step < 160
            strays = intruder or rng.random() < 0.02
            event = rng.choice(ACTIONS) if strays else routine[step % len(routine)]
            row = {"tenant": tenant, "day": day, "step": step, "event": event}
            lines.append(json.dumps(row))
    rng.shuffle(lines)  # `order` puts them right
    (folder / f"{day}.json").write_text("\n".join(lines))


def main() -> list[str]:
    with tempfile.TemporaryDirectory() as home, local_spark() as spark:
        (inbox := Path(home, "inbox")).mkdir()
        schema = "tenant string, day int, step int, event string"
        events = spark.readStream.schema(schema).json(str(inbox))
        scored = so.spark.score(
            events, so.Predictor(), by="tenant", symbol="event", order=["day", "step"]
        )
        sink = scored.writeStream.option("checkpointLocation", f"{home}/checkpoint")
        for day in range(DAYS):
            write_day(day, inbox)
            sink.trigger(availableNow=True).start(f"{home}/scored", "parquet").awaitTermination()

        today = spark.read.parquet(f"{home}/scored").where(f"day = {DAYS - 1}")
        means = today.groupBy("tenant").agg(functions.avg("bits").alias("bits"))
        ranked = means.orderBy(functions.desc("bits")).take(3)
    print("The most surprising tenants of the last day:")
    for tenant, bits in ranked:
        print(f"{tenant:12}{bits:.2f} bits an event")
    return [tenant for tenant, _ in ranked]


if __name__ == "__main__":
    main()
