"""`forecast` with seasons from the dates, many series, means, and a table as output."""

import csv
import json
from datetime import datetime, timedelta

import numpy as np
import pytest

from streamoom import plot
from streamoom.cli.reading import sorting

START = datetime(2024, 1, 1)


def dated(values, **step):
    rows = (f"{START + t * timedelta(**step)},{value}" for t, value in enumerate(values))
    return "\n".join(["when,v", *rows])


def noise(n):
    return np.random.default_rng(0).normal(100, 1, n).round(2)


def shops(n_days=40):
    """Rows of three shops, mixed and out of order. The last has few days, and not every one."""
    rows = [(t, "north", 100 + 30 * (t % 7 == 5) + t % 2) for t in range(n_days)]
    rows += [(t, "=south", 5 + t) for t in range(n_days)] + [(t, "new", 7) for t in (30, 32, 36)]
    np.random.default_rng(0).shuffle(rows)
    lines = [f"{(START + timedelta(t)).date()},{shop},{value}" for t, shop, value in rows]
    return "\n".join(["day,shop,v", *lines])


@pytest.mark.parametrize(
    ("text", "seasons"),
    [
        (dated(noise(100), hours=1), [24]),
        (dated(noise(20), days=1), [7]),
        (dated(noise(120), weeks=1), [52]),
        (
            "\n".join(["m,v", *(f"{2020 + t // 12}-{t % 12 + 1:02}-01,{t}" for t in range(15))]),
            [12],
        ),
        (dated(noise(60), days=3), []),
        (dated(noise(300) + 9 * (np.arange(300) % 10), minutes=1), [10]),
        (dated(noise(300) + 9 * (np.arange(300) % 10), days=1), [7, 10]),
    ],
    ids=["hours", "days", "weeks", "months", "odd step", "short cycle", "other cycle"],
)
def test_seasons_come_from_the_dates_and_the_values(shell, text, seasons):
    assert shell.report("forecast --column v", text)["seasons"] == seasons


def test_given_seasons_overrule_the_dates(shell):
    text = dated(noise(60), days=1)
    assert shell.report("forecast --column v --season 1", text)["seasons"] == []
    result = shell.run("forecast --column v --season 5 --season 3", text)
    assert "with seasons of 3 and 5" in result.stdout


def test_means_add_up(shell):
    sales = np.random.default_rng(0).random(400) < 0.15
    steps = shell.report("forecast --point mean --horizon 20", "\n".join(map(str, 4 * sales)))
    total = sum(step["forecast"] for step in steps["forecasts"])
    assert total == pytest.approx(20 * 4 * sales.mean(), rel=0.2)


@pytest.mark.parametrize("run_bytes", [2**25, 500])
def test_each_key_is_forecast_as_if_alone(shell, monkeypatch, run_bytes):
    monkeypatch.setattr(sorting, "_RUN_BYTES", run_bytes)
    reports = {r.pop("key"): r for r in shell.lines("forecast --column v --key shop", shops())}
    assert set(reports) == {"north", "=south", "new"}
    for shop in "north", "=south":
        own = [line for line in shops().splitlines() if f",{shop}," in line or "shop" in line]
        assert reports[shop] == shell.report("forecast --column v", "\n".join(own))
    new = reports["new"]
    assert (new["time_step"], new["missing"], new["forecasts"][0]["date"]) == (
        "1 day",
        4,
        "2024-02-07",
    )


def test_keys_on_clocks_of_their_own_or_on_none(shell):
    times = [(START + timedelta(minutes=t * n + n), n) for t in range(50) for n in (7, 60)]
    text = "\n".join(["when,host,v", *(f"{when},{n},{n}" for when, n in times)])
    reports = shell.lines("forecast --column v --key host", text)
    assert [report["time_step"] for report in reports] == ["7 minutes", "1 hour"]
    text = "k,v\n" + "".join(f"min,{t}\nmax,9\nnone,\n" for t in range(30))
    reports = shell.lines("forecast --column v --key k --horizon 1", text)
    found = {r["key"]: r["forecasts"][0]["forecast"] for r in reports}
    assert found == pytest.approx({"min": 30, "max": 9})


def test_the_output_is_one_table_in_which_keys_stay_text(shell):
    command = "forecast --column v --key shop --horizon 2"
    assert (
        shell.run(f"{command} --output out.csv", shops()).stdout == "out.csv: 2 steps of 3 series\n"
    )
    with open("out.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0]) == ["shop", "step", "date", "forecast", "low", "high"]
    south = [row for row in rows if row["shop"] == "'=south"]
    assert [row["date"] for row in south] == ["2024-02-10", "2024-02-11"]
    assert [float(row["forecast"]) for row in south] == pytest.approx([45, 46], abs=0.01)
    assert len(rows) == 6
    shell.run("forecast --horizon 1 --output out.jsonl", "5\n5\n5\n")
    assert json.loads((shell.folder / "out.jsonl").read_text())["forecast"] == 5


@pytest.mark.parametrize(
    ("options", "extra", "message"),
    [
        ("--key shop", "\n2024-01-03,,5", "the key 'shop' is empty"),
        ("--key shop", "\n2024-02-06,new,8", "has the value"),
        ("", "", "--key"),
        ("--key shop --state s", "", "not with --key"),
    ],
)
def test_a_failure_leaves_the_output_as_it_was(shell, options, extra, message):
    (shell.folder / "out.csv").write_text("earlier")
    result = shell.run(f"forecast --column v --output out.csv {options}".strip(), shops() + extra)
    assert result.exit_code != 0
    assert message in result.stderr
    assert (shell.folder / "out.csv").read_text() == "earlier"


def test_the_picture_shows_the_point_that_was_asked_for(shell, monkeypatch):
    drawn = []
    monkeypatch.setattr(plot, "save", lambda axes, *_, **__: drawn.append(axes))
    report = shell.report("forecast --point mean --plot a.png", "0\n0\n9\n0\n0\n0\n7\n" * 3)
    assert list(drawn[0].lines[1].get_ydata()) == [step["forecast"] for step in report["forecasts"]]
