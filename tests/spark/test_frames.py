"""What holds for batch and streaming frames alike. One file, so that one Spark serves it all."""

import json
import math
import random
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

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
from tests.streams import KINDS

BIG = 2**60  # a float cannot tell its neighbours apart


def in_batch(spark, model, events, kind="string", **options):
    frame = spark.createDataFrame(shuffled(events), schema(kind))
    return bits_by_id(so.spark.score(frame, model, **COLUMNS | options))


@pytest.fixture(params=["batch", "streaming"])
def score(request, spark, tmp_path):
    """Scores a batch frame, either as it is or as one micro-batch."""

    def as_stream(frame, model, **options):
        feed = Feed(spark, tmp_path, frame.schema)
        feed.add(frame)
        return feed.run(so.spark.score(feed.frame, model, **options))

    return so.spark.score if request.param == "batch" else as_stream


@pytest.mark.parametrize("kind", KINDS)
def test_batch_equals_the_loop(spark, kind):
    events = make_events()
    assert in_batch(spark, kind(), events) == plain_loop(kind(), events)


def test_each_stream_starts_from_the_trained_model_as_it_was(spark):
    model, events = so.Predictor(key="case", end="z"), make_events(200)
    model.learn_sequence("vwxyzvwx" * 50, [1] * 400)
    expected, saved = plain_loop(model, events), archive.dumps(model)
    scored = so.spark.score(spark.createDataFrame(events, schema()), model, **COLUMNS)
    assert archive.dumps(model) == saved
    model.learn_sequence("yyyy", [1] * 4)
    assert bits_by_id(scored) == expected != plain_loop(model.clone(), events)


@pytest.mark.parametrize(("kind", "clock"), [("timestamp", UTC), ("double", None)])
def test_a_models_fields_and_time_are_passed_through(spark, score, kind, clock):
    rng, rows = random.Random(0), []
    for t in range(400):
        second = 1.7e9 + 60.25 * t + rng.randrange(200)  # not in the order of `order`
        when = datetime.fromtimestamp(second, clock) if clock else second
        action, amount = rng.choice("ab"), rng.choice([None, Decimal("1.5"), Decimal(700)])
        day = date(2024, 1, rng.randint(1, 3))
        rows.append(
            (t, "acme", t, action * 2, t % 3, when if t % 50 else None, action, amount, day)
        )
    columns = f"{schema()}, when {kind}, action string, amount decimal(9, 2), day date"
    frame = spark.createDataFrame(shuffled(rows), columns)
    model = so.Predictor(key="case", time="when", features="action", attributes=["amount", "day"])
    found, expected = bits_by_id(score(frame, model, **COLUMNS)), dict.fromkeys(range(400))
    with pytest.raises(ValueError, match="a field of the model is 'day'"):
        so.spark.score(frame.drop("day"), model, **COLUMNS)
    with pytest.raises(ValueError, match="give itself away"):
        so.spark.score(frame, model, **COLUMNS | {"symbol": "action"})
    for x in (dict(zip(frame.columns, row, strict=True)) for row in rows if row[5]):
        expected[x["id"]] = model.codelength_one(x, x["event"])
        model.learn_one(x, x["event"])
    assert found == expected
    assert found[399] < 0.2


def test_unusable_rows_come_back_with_null_bits(spark, score):
    rng, model = random.Random(1), so.Predictor(alphabet=range(BIG, BIG + 4), key="case")
    events = [
        row._replace(event=BIG + "vwxyz".index(row.event), case=BIG + row.case)
        for row in make_events(150)
    ]
    holes = ["tenant", "time", "event", "case"]
    events = [
        row._replace(**{rng.choice(holes): None}) if rng.random() < 0.2 else row for row in events
    ]
    events.append(Event(-1, "a stream with nothing usable", 0, None, 1))
    frame = spark.createDataFrame(shuffled(events), schema("long"))
    bits = bits_by_id(score(frame, model, **COLUMNS))
    assert bits == plain_loop(model, events)
    unusable = {row.id for row in events if None in row or row.event == BIG + 4}
    assert {number for number in bits if bits[number] is None} == unusable


def test_a_forecaster_steps_over_missing_readings(spark, score):
    rng, model = random.Random(2), so.SNLSForecaster(season=7)
    bad = {0: None, 50: math.nan, 51: None, 90: math.inf, 120: -1e305, 149: None}
    events = [
        row._replace(event=bad.get(row.time, row.time % 7 + rng.random()))
        for row in make_events(150)
    ]
    frame = spark.createDataFrame(shuffled(events), schema("double"))
    bits = bits_by_id(score(frame, model, **COLUMNS))
    assert bits == plain_loop(model, events)
    assert list(bits.values()).count(None) == 3 * len(bad)


@pytest.mark.parametrize(
    ("model", "kind", "values"),
    [
        (so.SNLSForecaster, "decimal(30, 9)", [Decimal("0.1"), Decimal("1234567.000000007"), None]),
        (so.SNLSForecaster, "long", [BIG + 1, -3, 7, None]),
        (so.SNLSForecaster, "boolean", [True, False, None]),
        (so.Predictor, "boolean", [True, False, None]),
        (so.Predictor, "double", [0.0, -0.0, 0.5, math.nan, None]),
        (so.Predictor, "binary", [b"", b"a", b"a\0", None]),
        (lambda: so.Predictor(max_memory_mb=1), "string", ["", "é", "too long" * 10_000]),
    ],
)
def test_types_of_symbol(spark, model, kind, values):
    rng = random.Random(3)
    events = [row._replace(event=rng.choice(values)) for row in make_events(40, "a")]
    assert in_batch(spark, model(), events, kind) == plain_loop(model(), events)


def test_tied_rows_keep_the_order_of_the_frame(spark, score):
    model = so.Predictor(key="case")
    events = shuffled([row._replace(time=row.time // 20) for row in make_events(200)])
    bits = bits_by_id(score(spark.createDataFrame(events, schema()), model, **COLUMNS))
    assert bits == plain_loop(model, sorted(events, key=lambda row: row.time))


def test_tied_rows_keep_their_order_across_the_partitions_of_a_micro_batch(spark, tmp_path):
    feed, model = Feed(spark, tmp_path, schema()), so.Predictor()
    events = [row._replace(time=0) for row in make_events(400)]
    (feed.inbox / "events.json").write_text("\n".join(json.dumps(row._asdict()) for row in events))
    source = spark.readStream.schema(schema()).json(str(feed.inbox))
    source = source.selectExpr("*", "spark_partition_id() as part")
    with settings(spark, {"spark.sql.files.maxPartitionBytes": 20_000}):
        scored = feed.run(so.spark.score(source, model, **COLUMNS))
    assert scored.select("part").distinct().count() > 2
    assert bits_by_id(scored) == plain_loop(model, events)


def test_a_pair_swapped_within_one_tick_is_the_most_surprising(spark, score):
    visits = [("pay", "login") if time == 70 else ("login", "pay") for time in range(80)]
    events = [
        Event(2 * time + step, "shop", time, event)
        for time, visit in enumerate(visits)
        for step, event in enumerate(visit)
    ]
    bits = bits_by_id(score(spark.createDataFrame(events, schema()), so.Predictor(), **COLUMNS))
    assert max(range(20, len(events)), key=bits.get) in (140, 141)
    assert bits[140] > 4


def test_several_columns_name_a_stream_and_order_it(spark):
    parts = {"a": ("1", "23"), "b": ("12", "3"), "c": ("1", None)}
    events = make_events(50)
    rows = [
        (row.id, *parts[row.tenant], row.time // 10, math.nan if row.id == 0 else 1.0 * row.time)
        for row in events
    ]
    rows = [(*start, row.event) for start, row in zip(rows, events, strict=True)]
    frame = spark.createDataFrame(shuffled(rows), ["id", "site", "host", "day", "time", "event"])
    scored = so.spark.score(
        frame, so.Predictor(), by=["site", "host"], symbol="event", order=("day", "time")
    )
    placed = [
        row._replace(time=None) if row.tenant == "c" or row.id == 0 else row for row in events
    ]
    assert bits_by_id(scored) == plain_loop(so.Predictor(), placed)


def test_other_columns_pass_through_untouched(spark, score):
    frame = spark.range(6).selectExpr(
        "id",
        "cast(x'ff' as string) as `the.tenant`",
        "cast(unhex(if(id < 3, 'fe', 'fd')) as string) as `a ``b`",
        # Across the hour that New York's clocks repeat.
        "timestamp_micros(1730611800000001 + id * 1200000000) as stream",
        f"if(id = 0, null, {BIG} + id) as tie",
        "array(double('nan'), null, -0.0d)[id % 3] as column_0",
        f"named_struct('n', array(null, {BIG + 1}), 'm', map(id, null || 'x')) as parcel",
        "array(struct(map(timestamp_micros(id), timestamp_micros(-id)))) as times",
        "timestamp_ntz'2024-03-10 02:30:00' as wall",
        "date'9999-12-31' as day",
        "1.000000000000000000001 as amount",
        "parse_json('{\"a\": [1, null]}') as payload",
    )
    scored = score(frame, so.Predictor(), by="the.tenant", symbol="a `b", order="stream")
    assert scored.dtypes == [*frame.dtypes, ("bits", "double")]

    def spelt(rows):
        return sorted(rows.selectExpr("hex(string(struct(*, unix_micros(stream))))").collect())

    assert spelt(scored.drop("bits")) == spelt(frame)
    assert bits_by_id(scored) == dict(enumerate(so.Predictor().learn_sequence("aaabbb")))


def test_repeated_names_another_output_and_no_rows(spark):
    frame = spark.range(3).selectExpr("id", "7 as bits", "1 as twin", "2 as twin")
    options = {"by": "bits", "symbol": "bits", "order": "id", "output": "new.bits"}
    scored = so.spark.score(frame, so.Predictor(), **options)
    assert scored.columns == ["id", "bits", "twin", "twin", "new.bits"]
    bits = so.Predictor().learn_sequence([7] * 3)
    assert sorted(scored.collect()) == [(t, 7, 1, 2, bits[t]) for t in range(3)]
    assert so.spark.score(frame.limit(0), so.Predictor(), **options).collect() == []


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"frame": [1]}, TypeError, "must be a Spark DataFrame"),
        ({"model": so.SNLSRegressor()}, TypeError, "must be a symbol predictor"),
        ({"model": so.Predictor}, TypeError, "must be a symbol predictor"),
        ({"model": so.Predictor(key="user")}, ValueError, "key is 'user'.* no columns"),
        ({"model": so.Predictor(alphabet=range(3))}, TypeError, "never match .* alphabet"),
        ({"model": so.Predictor(end="0"), "symbol": "id"}, TypeError, "never match .* end"),
        ({"model": so.SNLSForecaster()}, TypeError, "'event', of type string"),
        ({"by": "tennant"}, ValueError, "'tennant'.* no columns.*'tenant'"),
        ({"by": "twin"}, ValueError, "has 2 columns"),
        ({"by": []}, ValueError, "at least one"),
        ({"symbol": 3}, TypeError, "symbol must be the name"),
        ({"order": "tags"}, TypeError, "of type array<int>"),
        ({"output": "Event"}, ValueError, "already has a column 'event'"),
        ({"output": None}, TypeError, "output must be a name"),
        ({"expire_after": "1 hour"}, TypeError, "timedelta"),
        ({"expire_after": timedelta(0)}, ValueError, "positive"),
    ],
)
def test_bad_arguments_are_refused_on_the_driver(spark, changes, error, message):
    frame = spark.createDataFrame([], f"{schema()}, tags array<int>, twin int, twin int")
    with pytest.raises(error, match=message):
        so.spark.score(**{"frame": frame, "model": so.Predictor()} | COLUMNS | changes)
