"""Rows are taken in time order, and a series in equal steps."""

import json
import random
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from streamoom.cli.reading import dates, sorting, source
from streamoom.cli.reading.rows import VALUE, Rows, joined

DAYS = [datetime(2023, 1, 2) + timedelta(k) for k in range(70)]  # from a Monday
SALES = [(5 if day.weekday() > 4 else 40) + k % 3 for k, day in enumerate(DAYS)]
FORECAST = "forecast --column v --season 7 --horizon 3"


def table(rows, header="day,v"):
    return "".join(f"{row}\n" for row in [header, *rows])


def dated(order, style="%Y-%m-%d"):
    return table(f'"{DAYS[k].strftime(style)}",{SALES[k]}' for k in order)


def figures(report):
    return [(step["forecast"], step["low"]) for step in report["forecasts"]]


def coming(report):
    return [step["date"] for step in report["forecasts"]]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], deadline=None)
@given(st.lists(st.lists(st.integers(0, 6), min_size=1, max_size=9)), st.integers(1, 2000))
def test_sorting_on_disk_equals_a_stable_sort(monkeypatch, batches, size):
    monkeypatch.setattr(sorting, "_RUN_BYTES", size)
    monkeypatch.setattr(sorting, "_MOST_MERGED", 3)
    times = [time for batch in batches for time in batch]
    whole = Rows(np.arange(len(times)), {VALUE: list(map(str, times))}, np.array(times, float))
    ends = np.cumsum(list(map(len, batches)))
    parts = [whole[end - len(batch) : end] for end, batch in zip(ends, batches, strict=True)]
    found = joined([whole[:0], *sorting.by_time(parts)])
    assert found.lines.tolist() == sorted(range(len(times)), key=times.__getitem__)
    assert found.values == list(map(str, sorted(times)))


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a", "2024-03-15T13:05:09.25Z", "2024-03-15 13:05:09.25"),
        ("a", "2024-03-15 13:05:09,25", "2024-03-15 13:05:09.25"),
        ("a", "2024-03-15 13:05:09 UTC", "2024-03-15 13:05:09"),
        ("a", "2024-3-15 1:05:09.5 PM", "2024-03-15 13:05:09.5"),
        ("a", "3/15/24 12:05 AM", "2024-03-15 00:05"),
        ("a", "01.03.2024 9:05", "2024-03-01 09:05"),
        ("a", "15/Mar/2024:13:05:09 -0700", "2024-03-15 20:05:09"),
        ("a", "Fri, 15 Mar 2024 13:05:09 GMT", "2024-03-15 13:05:09"),
        ("a", "March 15, 2024", "2024-03-15"),
        ("a", "Mar-24", "2024-03-01"),
        ("a", "2024-Q3", "2024-07-01"),
        ("a", "2024-W02", "2024-01-08"),
        ("date", "20240315", "2024-03-15"),
        ("date", "45366", "2024-03-15"),
        ("when", "45366.25", "2024-03-15 06:00"),
        ("ts", "1710507909", "2024-03-15 13:05:09"),
        ("created_at", "1710507909250", "2024-03-15 13:05:09.25"),
    ],
)
def test_a_time_is_read_as_it_was_meant(name, text, expected):
    (found,) = dates.formats_of(name, [text], is_named=False)
    is_zoned = bool(getattr(dates.moment(text, found), "tzinfo", None))
    seconds = datetime.fromisoformat(expected).replace(tzinfo=UTC).timestamp()
    assert dates.seconds([text], found, is_zoned)[0] == pytest.approx(seconds, abs=1e-5, rel=0)


@pytest.mark.parametrize(
    ("name", "text"),
    [("id", "20240315"), ("id", "1710507909"), ("time", "12.5"), ("v", "1.2.10"), ("a", "May")],
)
def test_other_values_are_no_times(name, text):
    assert dates.formats_of(name, [text] * 3, is_named=False) == []


@pytest.mark.parametrize(
    ("cells", "formats"),
    [
        ("17/06/29 17/06/30 17/07/01", ["%d/%m/%y", "%y/%m/%d"]),
        ("29/06/17 30/06/17 01/07/17", ["%d/%m/%y"]),
        ("15/11/20 15/12/20 15/01/21", ["%d/%m/%y"]),
    ],
)
def test_the_year_may_be_first_only_where_the_dates_suggest_it(cells, formats):
    assert dates.formats_of("date", cells.split(), is_named=False) == formats


@pytest.mark.parametrize("style", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d %b %Y"])
@pytest.mark.parametrize("size", [40, 10_000])
def test_a_forecast_follows_the_dates_in_any_order(shell, monkeypatch, style, size):
    monkeypatch.setattr(source, "_BLOCK_BYTES", size)
    absent = {30, 66, 67}
    steps = table(("NA" if k in absent else v for k, v in enumerate(SALES)), "v")
    order = [k for k in range(70) if k not in absent] + [3, 69]
    expected = figures(shell.report(FORECAST, steps))
    for rows in order, order[::-1], random.Random(0).sample(order, len(order)):
        report = shell.report(FORECAST, dated(rows, style))
        assert (figures(report), report["missing"]) == (expected, 3)
        assert coming(report) == ["2023-03-13", "2023-03-14", "2023-03-15"]
    assert "2023-03-13" in shell.run(FORECAST, dated(order, style)).stdout


@pytest.mark.parametrize(
    ("times", "missing", "expected"),
    [
        ("2023-10-31 2023-11-30 2024-01-31", 1, "2024-02-29 2024-03-31"),
        ("2023-07 2023-08 2023-09", 0, "2023-10-01 2023-11-01"),
        ("2023-12-30 2024-01-30 2024-02-29", 0, "2024-03-30 2024-04-30"),
        ("2023Q1 2023Q2 2023Q4", 1, "2024-01-01 2024-04-01"),
        ("2020-01-01 2021-01-01 2022-01-01", 0, "2023-01-01 2024-01-01"),
        ("2024-01-01 2024-01-29 2024-02-26", 0, "2024-03-25 2024-04-22"),
        ("2024-01-01T00:00 2024-01-01T00:01:01", 0, "2024-01-01T00:02:02 2024-01-01T00:03:03"),
        ("10 20 50", 2, "60 70"),
        (
            "2024-01-01T00:00:00 2024-01-01T01:00:02 2024-01-01T01:59:59 2024-01-01T05:00:00",
            2,
            "2024-01-01T06:00:00 2024-01-01T07:00:00",
        ),
        (
            "2024-03-30T00:00+01:00 2024-03-31T00:00+01:00 2024-04-01T00:00+02:00",
            0,
            "2024-04-02T00:00:00+02:00 2024-04-03T00:00:00+02:00",
        ),
    ],
)
def test_the_step_is_found(shell, times, missing, expected):
    text = table(f"{time},{k}" for k, time in enumerate(times.split()))
    report = shell.report("forecast --column v --time day --horizon 2", text)
    assert (report["missing"], coming(report)) == (missing, expected.split())


def test_days_that_never_occur_are_no_steps_unless_the_season_is_a_week(shell):
    text = dated(k for k in range(70) if k % 7 < 5 and k != 21)
    report = shell.report("forecast --column v --season 5 --horizon 1", text)
    assert (report["missing"], coming(report)) == (1, ["2023-03-13"])
    report = shell.report(FORECAST, text)
    assert (report["missing"], coming(report)[0]) == (19, "2023-03-11")


def test_a_row_between_steps_does_not_shift_the_others(shell):
    report = shell.report(FORECAST, dated(range(70)) + f"2023-01-04 09:00,{SALES[2]}\n")
    assert figures(report) == figures(shell.report(FORECAST, dated(range(70))))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("01/02/2024,1 01/03/2024,2", "01 February 2024 with --date-format %d/%m/%Y, or 02 Jan"),
        ("2024-01-01,1 2024-01-01,2", "line 3: 2024-01-01 has the value 2, and 1 on line 2"),
        ("2024-01-01,1 ,2 2024-01-03,2", "line 3: the time is missing"),
        ("2024-02-28,1 2024-02-29,2 2024-02-30,2", "line 4: '2024-02-30' is not a time"),
        ("2024-01-01T00:00,1 2024-01-01T01:00Z,2", "line 3: '2024-01-01T01:00Z' is not a time"),
        ("2024-01-01T00:00,1 2024-01-01T00:01,1 2204-01-01T00:02,1", "check the dates"),
    ],
)
def test_doubtful_dates_get_their_cause(shell, rows, message):
    assert message in shell.error("forecast --column v", table(rows.split()))
    assert shell.run("forecast --column v --time none", table(rows.split())).exit_code == 0


def test_a_date_format_settles_day_and_month(shell):
    text = table(["01/02/2024,1", "01/03/2024,2"])
    for style, date in ("%d/%m/%Y", "2024-04-01"), ("%m/%d/%Y", "2024-01-04"):
        assert coming(shell.report(f"forecast --column v --date-format {style}", text))[0] == date
    assert "no column has dates" in shell.error("forecast --column v --date-format %Y-%m", text)


def test_a_footer_is_known_by_its_lack_of_a_date(shell):
    report = shell.report(FORECAST, dated(range(70)) + "All,7\n,8\n")
    assert report == shell.report(FORECAST, dated(range(70)))


def symbols(shell, command, text):
    return "".join(event["symbol"] for event in shell.lines(command, text))


def test_events_are_sorted_across_zones_with_ties_in_file_order(shell):
    noon = datetime(2024, 1, 1, 12, tzinfo=UTC)
    east = (noon - timedelta(hours=1)).astimezone(timezone(timedelta(hours=9)))
    text = table([f"{noon},z", f"{noon},b", f"{east},c"])
    assert symbols(shell, "watch --column v", text) == "czb"
    assert symbols(shell, "watch --column v --time none", text) == "zbc"
    report = shell.report("predict --column v", text)
    assert (report["time"], report["late"]) == ("day", 1)
    lines = "".join(json.dumps({"ts": 1.7e9 - k, "v": v}) + "\n" for k, v in enumerate("abc"))
    assert symbols(shell, "watch --column v", lines) == "cba"


def test_a_time_of_day_in_its_own_column_is_used(shell):
    text = table(["2024-01-02,9:00,a", "2024-01-01,10:00,b", "2024-01-01,9:00,c"], "day,clock,v")
    assert symbols(shell, "watch --column v", text) == "cba"
    assert symbols(shell, "watch --column v --time day", text) == "bca"


def test_several_columns_of_dates_are_asked_about(shell):
    text = table(["2024-01-02,2024-02-02,a", "2024-01-01,2024-02-01,b"], "start,stop,v")
    assert "'start' and 'stop' hold times" in shell.error("predict --column v", text)
    assert symbols(shell, "watch --column v --time stop", text) == "ba"
    assert "no column 'end'" in shell.error("predict --column v --time end", text)


def test_late_rows_in_live_input_are_counted(start):
    text = table(["2024-01-03,a", "2024-01-01,b", "2024-01-02,c", ",d", "2024-01-04,e"])
    out, err = start("watch --column v").communicate(text.encode())
    assert [json.loads(line)["symbol"] for line in out.splitlines()] == list("abcde")
    assert b"2 late rows in all, from line 3" in err


def test_a_spreadsheets_days_under_a_vague_name_are_pointed_out(shell):
    text, options = "time,v\n45366.25,1\n45366.5,2\n", "--time time --date-format spreadsheet"
    assert options in shell.run("forecast --column v", text).stderr
    assert coming(shell.report(f"forecast --column v {options}", text))[0] == "2024-03-15T18:00:00"
