"""Tables, bad input, the memory bound and saving, for a predictor with fields."""

import pickle
import signal
import warnings
from datetime import UTC, datetime
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from river import evaluate, metrics

import streamoom as so
from examples.late_cases import help_desk
from streamoom import testing
from streamoom.predictors import bulk
from tests.streams import KINDS

make = partial(
    so.Predictor,
    key="case",
    end=["close", "cancel"],
    time="when",
    features=["channel"],
    attributes=["desk", "amount", "id"],
)


def table(n_cases, seed=0):
    log, rng = help_desk(n_cases, seed), np.random.default_rng(seed)
    log = log.assign(channel=rng.choice(["mail", "phone"], len(log)), id=2**60 + log.index)
    return log.sample(frac=1, random_state=seed)


def events_of(log):
    rows = log.sort_values("when", kind="stable").to_dict("records")
    return [(x, x.pop("activity")) for x in rows]


def contents(model, path):
    so.save(model, path / "model")
    return (path / "model").read_bytes()


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table])
@pytest.mark.parametrize(
    "spelt",
    [
        lambda when: when,
        lambda when: when.dt.tz_localize("Asia/Tokyo"),
        lambda when: when.dt.as_unit("ns").dt.floor("h"),
        lambda when: when.dt.date,
        lambda when: when.dt.as_unit("s").astype("int64"),
    ],
)
def test_a_table_of_any_kind_equals_the_loop(convert, spelt):
    log = table(60)
    frame = convert(log.assign(when=spelt(log["when"])))
    testing.check_frame_equals_loop(make, frame, "activity")
    assert type(make().learn_frame(frame, "activity", guesses=True)) is type(frame)


@pytest.mark.parametrize("kind", KINDS)
def test_every_predictor_takes_a_table(kind):
    testing.check_frame_equals_loop(partial(kind, key="case", end="close"), table(30), "activity")
    frame = pd.DataFrame({0: list("abab")}, index=[9, 9, 7, 1])
    result = kind().learn_frame(frame, 0)
    assert result["bits"].tolist() == kind().learn_sequence("abab").tolist()
    assert result.index.equals(frame.index)
    assert len(kind().learn_frame(frame[:0], 0, guesses=True)) == 0


@pytest.mark.parametrize("max_memory_mb", [1, 256])
def test_a_tables_guesses_are_those_made_just_before_each_row(max_memory_mb, tmp_path):
    log, looped, bulked = table(150), *(make(max_memory_mb=max_memory_mb) for _ in range(2))
    log.loc[log["activity"] == "close", "activity"] = "idle"  # so that keys overflow
    result, expected = bulked.learn_frame(log, "activity", guesses=True), []
    for x, y in events_of(log):
        is_open = x["case"] in looped._engine.keys.entries
        wait = looped.wait_dist_one(x).quantile(0.5) if is_open else np.nan
        expected.append((*(looped.top_k(x, 1) or [(None, np.nan)])[0], wait))
        looped.learn_one(x, y)
    result = result.loc[log.sort_values("when", kind="stable").index]
    guesses, probabilities, waits = zip(*expected, strict=True)
    assert result["guess"].tolist()[1:] == list(guesses[1:])
    assert result["guess_proba"].tolist() == pytest.approx(probabilities, nan_ok=True)
    assert result["median_wait"].tolist() == pytest.approx(waits, nan_ok=True)
    assert contents(bulked, tmp_path) == contents(looped, tmp_path)


def test_guesses_keep_their_values():
    ids = {"y": [2**60 + 1] * 3}
    assert so.Predictor().learn_frame(pd.DataFrame(ids), "y", True)["guess"][2] == 2**60 + 1
    mixed = so.Predictor(["none", 1]).learn_frame(pl.DataFrame({"y": [1, 1]}), "y", True)
    assert mixed["guess"].to_list() == ["none", "1"]


def test_ctrl_c_in_a_table_leaves_a_model_that_can_resume(monkeypatch):
    log, model, closes = table(1_200).sort_values("when", kind="stable"), make(), bulk._closes

    def interrupt_midway(*arguments):
        signal.raise_signal(signal.SIGINT)
        return closes(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(bulk, "_closes", interrupt_midway)
        with pytest.raises(KeyboardInterrupt):
            model.learn_frame(log, "activity")
    done = model.n_learnt
    assert 0 < done < len(log)
    resumed = model.learn_frame(log[done:], "activity")
    assert resumed.equals(make().learn_frame(log, "activity")[done:])


def test_scoring_a_table_is_observing_each_key_afresh_and_changes_nothing(tmp_path):
    model, test = make(), table(20, seed=1)
    model.learn_frame(table(200)[:-40], "activity")
    before = contents(model, tmp_path)
    bits = model.score_frame(test, "activity", guesses=True)["bits"]
    assert contents(model, tmp_path) == before
    expected = []
    for x, y in events_of(test.assign(case=test["case"] + 1_000)):
        expected.append(model.codelength_one(x, y))
        model.observe_one(x, y)
    assert bits[test.sort_values("when", kind="stable").index].tolist() == expected


def test_the_properties_of_records_hold():
    events = events_of(table(40))
    testing.check_no_leak(make, events)
    testing.check_waits(make, events)
    testing.check_predictor(partial(so.Predictor, end="c", features=["f"], attributes=["a"]), "abc")


class Peeks(so.Predictor):
    def predict_proba_one(self, x):
        return {x.get("desk"): 1.0}


class ForgetsToSort(so.Predictor):
    def learn_frame(self, frame, symbol):
        return super().learn_frame(frame.assign(when=frame["when"].min()), symbol)


class LosesLongWaits(so.Predictor):
    def wait_dist_one(self, x):
        wait = super().wait_dist_one(x)
        wait._cdf *= 0.99
        return wait


def test_each_check_catches_its_flaw():
    log = table(10)
    with pytest.raises(AssertionError, match="own attributes change its prediction"):
        testing.check_no_leak(partial(Peeks, **make.keywords), events_of(log))
    with pytest.raises(AssertionError, match="a frame differs from the loop"):
        testing.check_frame_equals_loop(partial(ForgetsToSort, **make.keywords), log, "activity")
    with pytest.raises(AssertionError, match="does not rise from 0 to 1"):
        testing.check_waits(partial(LosesLongWaits, **make.keywords), events_of(log))


def test_questions_change_nothing(tmp_path):
    model, events = make(), events_of(table(50))[:-30]
    for x, y in events:
        model.learn_one(x, y)
    x = next(x for x, _ in reversed(events) if x["case"] in model._engine.keys.entries)
    before = contents(model, tmp_path)
    for ask in model.debug_one, model.likeliest_path, model.wait_dist_one, model.remaining_dist_one:
        ask(x | {"channel": "fax", "when": 0})
    model.forecast_proba(x, 3), model.sample(x, 20), model.reach_proba_one(x, "answer")
    model.score_sequence(["open", "assign", "close", "open"])
    assert contents(model, tmp_path) == before


def test_river_can_pass_whole_rows_and_nothing_warns():
    model = so.Predictor(attributes=["desk"]).clone()
    with warnings.catch_warnings(action="error"):
        events = [
            ({"desk": y, "other": 1}, y) for y in np.random.default_rng(0).integers(2, size=500)
        ]
        assert evaluate.progressive_val_score(events, model, metrics.Accuracy()).get() < 0.6


def test_many_symbols_are_searched_and_drawn_with_their_fields():
    rng, model = np.random.default_rng(0), so.Predictor(end=0, features=["f"])
    feature = rng.integers(1, 20, size=12_000)
    symbols = np.where(rng.random(12_000) < 0.5, 70 * feature, rng.integers(1_500, size=12_000))
    model.learn_frame(pd.DataFrame({"f": feature, "y": symbols}), "y")
    proba = model.predict_proba_one({"f": 7})
    best = sorted(proba.items(), key=lambda item: -item[1])[:3]
    assert model.top_k({"f": 7}, 3) == [(symbol, pytest.approx(p)) for symbol, p in best]
    assert best[0] == (490, pytest.approx(0.5, abs=0.15))
    assert model.sample({"f": 7}, 600, seed=0).count(490) / 600 == pytest.approx(
        best[0][1], abs=0.08
    )


GOOD = {"case": 1, "when": datetime(2024, 1, 2), "desk": "new desk", "channel": "mail"}
BAD = [
    ({"when": None}, ValueError, "time 'when' is missing"),
    ({"when": np.nan}, ValueError, "time 'when' is missing"),
    ({"when": pd.NaT}, ValueError, "time 'when' is missing"),
    ({"when": np.inf}, ValueError, "time 'when' is inf"),
    ({"when": 1.7e18}, ValueError, "time 'when' .* too large to be in seconds"),
    ({"when": "2024-01-02"}, TypeError, "time 'when' must be a number of seconds"),
    ({"when": True}, TypeError, "time 'when' must be a number of seconds"),
    ({"when": datetime(2024, 1, 2, tzinfo=UTC)}, ValueError, "time 'when' has a time zone"),
    ({"amount": [1]}, TypeError, "field 'amount' must be hashable"),
    ({"channel": {}}, TypeError, "field 'channel' must be hashable"),
    ({"case": None}, ValueError, "key"),
]


@pytest.mark.parametrize(("change", "error", "message"), BAD)
def test_a_bad_event_names_its_field_and_changes_nothing(change, error, message, tmp_path):
    model = make()
    model.learn_frame(table(5), "activity")
    before, good = contents(model, tmp_path), GOOD | {"amount": 1, "id": 1, "activity": "new"}
    for call in model.learn_one, model.observe_one:
        with pytest.raises(error, match=message):
            call(GOOD | change, "new")
    for call in model.learn_frame, model.score_frame:
        with pytest.raises(error, match=message):
            call(pd.DataFrame([good, good | change]), "activity")
    assert contents(model, tmp_path) == before


def test_other_mistakes_say_what_is_wrong():
    timed, log = make(), table(2)
    mistakes = {
        "time 'when' is missing from x": lambda: timed.learn_one({"case": 1}, "open"),
        "time 'when' is missing .* use learn_frame": lambda: timed.learn_sequence("a", [1]),
        "no 'when' to count from": lambda: timed.wait_dist_one({"case": 1}),
        "no column 'desk' for attributes": lambda: timed.learn_frame(
            log.drop(columns="desk"), "activity"
        ),
        "'channel' is named in features and as": lambda: timed.learn_frame(log, "channel"),
        "must be a pandas, polars or Arrow": lambda: timed.learn_frame([GOOD], "activity"),
        "'a' is named in features and attr": lambda: so.Predictor(features="a", attributes=["a"]),
        "'a' is named in key and time": lambda: so.Predictor(key="a", time="a"),
        "'a' is named twice": lambda: so.Predictor(attributes=["a", "a"]),
        "need a larger max_memory_mb": lambda: so.Predictor(features=range(900), max_memory_mb=1),
        "wait_dist_one needs .* time=": lambda: so.Predictor().wait_dist_one({}),
        "remaining_dist_one needs .* end=": lambda: so.Predictor(time="t").remaining_dist_one({}),
        "reach_proba_one needs .* end=": lambda: so.Predictor().reach_proba_one({}, "a"),
        "likeliest_path needs .* end=": lambda: so.Predictor().likeliest_path({}),
        "until_end needs .* end=": lambda: so.Predictor().sample({}, 1, until_end=True),
    }
    for message, mistake in mistakes.items():
        with pytest.raises((ValueError, TypeError), match=message):
            mistake()
    assert timed.n_learnt == timed.n_open_keys == 0


def test_a_time_that_runs_backwards_is_no_wait_and_is_counted():
    late, tied = so.Predictor(time="t"), so.Predictor(time="t")
    for model, times in (late, [0, 50, 20, 60]), (tied, [0, 50, 50, 60]):
        for time in times:
            model.learn_one({"t": time}, "a")
    assert (late.n_late_events, tied.n_late_events) == (1, 0)
    assert late.wait_dist_one({}).cdf(15) == tied.wait_dist_one({}).cdf(15)


def test_a_skipped_event_with_no_time_teaches_no_wait():
    model = so.Predictor(time="t")
    for t in range(0, 9_000, 30):
        model.learn_one({"t": t}, "a")
        model.learn_one({"t": t + 10}, "a")
        model.skip_one({})
    model.learn_one({"t": 9_000}, "a")
    assert model.wait_dist_one({}).cdf(15) > 0.98


@pytest.mark.parametrize("max_memory_mb", [1, 3, 256])
def test_it_keeps_to_its_bound_and_a_saved_copy_goes_on_exactly(max_memory_mb, tmp_path):
    log = table(1_500).sort_values("when")
    log.loc[log["case"] % 3 == 0, "activity"] = "never ends"
    log.loc[log["activity"] == "answer", "activity"] = log["id"].astype(str)
    model, pieces = (
        make(max_memory_mb=max_memory_mb),
        [log[k : k + 1_500] for k in range(0, len(log), 1_500)],
    )
    for piece in pieces:
        so.save(model, tmp_path / "model")
        copies = so.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))
        result = model.learn_frame(piece, "activity", guesses=True)
        assert model.nbytes <= max_memory_mb * 2**20
        for twin in copies:
            assert twin.learn_frame(piece, "activity", guesses=True).equals(result)
            assert (twin.field_bits, twin.forgotten) == (model.field_bits, model.forgotten)
    assert ("fields" in model.forgotten) == (max_memory_mb < 256)


def test_a_journal_that_no_longer_fits_is_dropped_and_the_model_goes_on(monkeypatch):
    log, model = table(100).sort_values("when"), make()
    model.learn_frame(log[:200], "activity")
    monkeypatch.setattr("streamoom.predictors.records.part._FOR_JOURNAL", 2e-5)
    model = pickle.loads(pickle.dumps(model))
    assert model.forgotten["fields"] > 50
    model.learn_frame(log[200:300], "activity")
    assert pickle.loads(pickle.dumps(model)).n_learnt == 300


def test_a_very_long_case_takes_few_entries_of_the_journal():
    model, n = so.Predictor(end="end", time="t"), 20_000
    model.learn_frame(pd.DataFrame({"t": range(n), "y": ["step"] * (n - 1) + ["end"]}), "y")
    assert 64 < model._records.arrays.journal.head[0].n_entries < 600


@pytest.mark.parametrize(
    "path",
    [
        ("own", "records", "next contexts", "values"),
        ("own", "journal", "entries", "previous"),
        ("own", "journal", "head", "free"),
        ("own", "journal", "situations"),
        ("states",),
    ],
)
def test_a_saved_index_that_is_out_of_range_is_refused(path):
    model = make()
    model.learn_frame(table(20)[:50], "activity")
    state = damaged = model.__getstate__()
    for name in ("parts", "fields", *path):
        damaged = damaged[name]
    damaged[...] = 30_000
    with pytest.raises(so.LoadError):
        make().__setstate__(state)
