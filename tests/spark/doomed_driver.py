"""A driver that stalls in mid micro-batch, just after scoring a given row, and waits for a kill."""

import sys
import time
from pathlib import Path

import streamoom as so
from tests.spark.harness import COLUMNS, Feed, schema


def main(folder, fatal_id):
    from examples.spark_tenants import local_spark

    def stall(batches):
        for batch in batches:
            if fatal_id in batch["id"].to_pylist():
                (folder / "stalled").touch()
                time.sleep(60)
            yield batch

    feed = Feed(local_spark(), folder, schema())
    scored = so.spark.score(feed.frame, so.Predictor(key="case"), **COLUMNS)
    feed.run(scored.mapInArrow(stall, scored.schema))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
