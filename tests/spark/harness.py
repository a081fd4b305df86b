"""Events, the plain loop that Spark must equal, and a streaming query fed by hand."""

import copy
import os
import random
from collections import defaultdict, namedtuple
from contextlib import contextmanager

import streamoom as so
from tests.streams import markov_chain

Event = namedtuple("Event", "id tenant time event case", defaults=[None])
COLUMNS = {"by": "tenant", "symbol": "event", "order": "time"}


def schema(event="string"):
    return f"id long, tenant string, time long, event {event}, case long"


def make_events(length=900, tenants="abc"):
    """In order of time."""
    chains = {name: markov_chain(length, 5, seed) for seed, name in enumerate(tenants)}
    rng = random.Random(0)
    rows = [
        (name, t, "vwxyz"[chain[t]], rng.randrange(4))
        for t in range(length)
        for name, chain in chains.items()
    ]
    return [Event(number, *row) for number, row in enumerate(rows)]


def shuffled(rows, seed=0):
    return random.Random(seed).sample(rows, len(rows))


def plain_loop(model, events):
    """The bits of each id, one event at a time in the order given. None where it is refused."""
    models, bits = defaultdict(lambda: copy.deepcopy(model)), {}
    for row in events:
        bits[row.id], own = None, models[row.tenant]
        if row.tenant is None or row.time is None:
            continue
        forecasts = isinstance(model, so.SNLSForecaster)
        arguments = (row.event,) if forecasts else ({"case": row.case}, row.event)
        try:
            bits[row.id] = own.codelength_one(*arguments)
            own.learn_one(*arguments)
        except (TypeError, ValueError):
            if forecasts:
                own.skip_one()
    return bits


def bits_by_id(frame):
    rows = frame.select("id", "bits").collect()
    assert len(rows) == len(dict(rows)), "a row came out twice"
    return dict(rows)


@contextmanager
def settings(spark, changes):
    """Change the session's settings for a while. None stands for a setting that is not set."""

    def apply(values):
        for name, value in values.items():
            spark.conf.unset(name) if value is None else spark.conf.set(name, value)

    before = {name: spark.conf.get(name, None) for name in changes}
    apply(changes)
    try:
        yield
    finally:
        apply(before)


class Feed:
    """A file source, with one micro-batch for each file, and a checkpoint and a sink for it."""

    def __init__(self, spark, folder, schema):
        self.spark, self.folder, self.schema = spark, folder, schema
        self.inbox = folder / "inbox"
        self.inbox.mkdir(exist_ok=True)
        reader = spark.readStream.schema(schema).option("maxFilesPerTrigger", 1)
        self.frame = reader.parquet(str(self.inbox))

    def add(self, rows):
        """Rows, or a frame."""
        frame = self.spark.createDataFrame(rows, self.schema) if isinstance(rows, list) else rows
        frame.coalesce(1).write.parquet(str(self.folder / "draft"), mode="overwrite")
        (file,) = (self.folder / "draft").glob("*.parquet")
        number = 1 + len(list(self.inbox.iterdir()))
        os.utime(file, (number, number))  # the oldest is read first
        file.rename(self.inbox / f"{number}.parquet")

    def start(self, scored, **trigger):
        writer = scored.writeStream.option("checkpointLocation", str(self.folder / "checkpoint"))
        return writer.trigger(**trigger).start(str(self.folder / "scored"), "parquet")

    def run(self, scored):
        """Start a query, or resume it, until it has read every file. Returns all its output."""
        self.query = self.start(scored, availableNow=True)
        try:
            assert self.query.awaitTermination(120)
        finally:
            self.query.stop()
        return self.spark.read.parquet(str(self.folder / "scored"))
