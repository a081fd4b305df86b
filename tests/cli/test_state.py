"""`--state` learns each row once, and only from input that is cut as before."""

import gzip
import random
from datetime import date, timedelta

import pytest
from click.testing import CliRunner

import streamoom as so
from streamoom.cli import main, watching
from streamoom.cli.reading import source

LOG = "".join(random.Random(0).choices(["a b\n", "b c\n", "c a\n", "a a\n"], k=60))
EVENTS = [
    f"{date(2024, 1, 1) + timedelta(k // 2)},{step}\n"
    for k, step in enumerate(random.Random(0).choices("abcdef", k=60))
]
SALES = [f"{date(2024, 1, 1) + timedelta(k)},{k % 7 * 10 + k % 3}\n" for k in range(50)]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(source, "_BLOCK_BYTES", 100)


def table(rows):
    return "day,v\n" + "".join(rows)


def n_learnt(path="s"):
    return getattr(model := so.load(path), "model", model).n_learnt


def run_on(name, command="predict", text=None):
    result = CliRunner().invoke(main, [command, name, "--state", "s"], input=text)
    assert result.exit_code == 0, result.stderr


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("predict --words", "predict --chars"),
        ("predict --words", "watch"),
        ("predict --sessions", "predict --words"),
        ("watch", "watch --mask-numbers"),
        ("predict --column a --key b", "predict --column a --key c"),
        ("forecast --column a", "forecast --column b"),
    ],
)
def test_another_way_of_cutting_is_refused(shell, first, second):
    shell.lines(f"{first} --state s", text := "a,b,c\n1,2,3\n")
    before = (shell.folder / "s").read_bytes()
    made = first.partition(" ")[2] or "a value on each line"
    assert f"was made with {made}, and not" in shell.error(f"{second} --state s", text)
    assert (shell.folder / "s").read_bytes() == before
    shell.lines(f"{first.replace(' a', ' A')} --state s", text)


def test_a_file_that_the_library_saved_takes_any_cut(shell):
    shell.report("predict --words --state s", "a b")
    so.save(so.load("s"), "s")
    assert shell.report("predict --chars --state s", "ab")["resumed"] == 2


@pytest.mark.parametrize("cut", ["", " --chars", " --words", " --sessions"])
def test_a_grown_file_is_learnt_once(shell, cut):
    for length in 80, 80, 160, 240:
        report = shell.report(f"predict --state s{cut}", LOG[:length])
    whole = shell.report(f"predict{cut}", LOG)
    assert (report["passed"] + report["symbols"], n_learnt()) == (whole["symbols"],) * 2
    assert report["next"] == whole["next"]
    assert "nothing new" in shell.run(f"predict --state s{cut}", LOG).stdout


def test_a_line_that_was_half_written_is_read_again_whole(shell):
    shell.lines("watch --state s", LOG + "hal")
    events = shell.lines("watch --state s", LOG + "half\nnext\n")
    assert [(event["line"], event["symbol"]) for event in events] == [(61, "half"), (62, "next")]


@pytest.mark.parametrize("new", [LOG[:40], LOG[4:] * 2])
def test_a_file_that_was_emptied_and_written_again_is_read_from_its_start(shell, new):
    shell.report("predict --state s", LOG)
    assert shell.report("predict --state s", new)["symbols"] == new.count("\n")


def test_a_rotated_log_is_followed_under_its_new_name(shell):
    shell.report("predict --state s", LOG)
    old = (shell.folder / "input").rename("input.1")
    old.write_text(LOG + "last\n")
    assert shell.report("predict --state s", LOG)["symbols"] == 60
    run_on("input.1")
    (shell.folder / "input.2.gz").write_bytes(gzip.compress(old.read_bytes()))
    run_on("input.2.gz")
    assert n_learnt() == 121


def test_another_file_or_a_pipe_with_the_same_lines_is_learnt(shell):
    shell.report("predict --state s", LOG)
    (shell.folder / "other").write_text(LOG)
    run_on("other")
    run_on("-", text=LOG)
    run_on("input")
    assert n_learnt() == 180


def test_masking_does_not_hide_that_a_log_is_new(shell):
    shell.report("predict --mask-numbers --state s", "at 1\nat 2\n")
    assert shell.report("predict --mask-numbers --state s", "at 3\nat 4\n")["symbols"] == 2


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (EVENTS[:41], EVENTS),
        (EVENTS[:40][::-1], EVENTS[::-1]),
        (EVENTS[20:], EVENTS[20:] + EVENTS[:20]),
        (EVENTS[:40], EVENTS[35:]),
        (EVENTS[:41], EVENTS[41:]),
        (EVENTS[:30], [row.upper() for row in EVENTS[:30]]),
    ],
    ids=["grown", "newest first", "late rows", "later window", "rotated", "other rows"],
)
def test_each_dated_row_is_learnt_once(shell, first, second):
    for rows in first, second, second:
        shell.report("predict --column v --state s", table(rows))
    assert n_learnt() == 60


@pytest.mark.parametrize("options", ["", " --time none"])
def test_a_run_that_was_cut_short_goes_on_where_it_stopped(shell, monkeypatch, options):
    command, text, written = f"watch --column v{options}", table(EVENTS[::-1]), []

    def write(line):
        written.append(line)
        if len(written) in (1, 23):
            raise ValueError("stopped")

    whole = shell.run(command, text).stdout.splitlines()
    monkeypatch.setattr(watching, "write", write)
    assert [shell.run(f"{command} --state s", text).exit_code for _ in range(4)] == [1, 1, 0, 0]
    assert written == whole


def test_a_run_of_only_missing_values_is_saved(shell):
    parts = ["1\n5\n2\n" * 9, "NA\n", "5\n2\n"]
    reports = [shell.report("forecast --season 3 --state s", part) for part in parts]
    assert (
        reports[-1]["forecasts"] == shell.report("forecast --season 3", "".join(parts))["forecasts"]
    )


@pytest.mark.parametrize(
    "parts",
    [
        [SALES[:1], SALES[1:30], SALES[33:]],
        [SALES[:30], SALES[33:34], SALES[34:]],
        [SALES[:30][::-1], (SALES[:30] + SALES[33:])[::-1]],
        [SALES[:30], SALES[29:30] + SALES[33:]],
    ],
)
def test_a_dated_series_goes_on_from_its_last_date(shell, parts):
    command = "forecast --column v --season 7"
    reports = [shell.report(f"{command} --state s", table(rows)) for rows in parts]
    whole = shell.report(command, table(SALES[:30] + SALES[33:]))
    assert reports[-1]["forecasts"] == whole["forecasts"]


def test_what_earlier_rows_showed_settles_a_later_doubt(shell):
    shell.report("forecast --column v --state s", "day;v\n30/01/2024;0,5\n31/01/2024;1\n")
    report = shell.report("forecast --column v --state s", "day;v\n01/02/2024;1,250\n")
    assert report["forecasts"][0]["date"] == "2024-02-02"
    assert report["forecasts"][0]["forecast"] < 10
