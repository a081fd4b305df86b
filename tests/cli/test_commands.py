import errno
import json
import os
import random
import signal
import subprocess
import sys
import time
import zlib
from types import SimpleNamespace
from unittest.mock import Mock

import click
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamoom as so
from streamoom.cli import main, terminal
from streamoom.cli.stopping import Stop
from streamoom.cli.summary import BinnedBits

CYCLE = "open\nread\nclose\n" * 200
FAULTY = CYCLE + "\nopen\nclose\n" + CYCLE
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and terminals")


def test_predict_reports_what_the_library_gives(shell):
    report, model = shell.report("predict", FAULTY), so.Predictor()
    bits, hits = model.evaluate_sequence(FAULTY.split())
    assert report["symbols"] == report["guesses_checked"] == 1202
    assert report["bits_per_symbol"] == pytest.approx(bits.mean(), abs=1e-6)
    assert report["accuracy"] == pytest.approx(hits.mean(), abs=1e-6)
    assert [each["symbol"] for each in report["next"]] == [s for s, _ in model.top_k({}, 5)]
    listed = [each["bits"] for each in report["surprises"]]
    assert listed == pytest.approx(sorted(bits, reverse=True)[:5], abs=1e-6)
    assert (report["surprises"][0]["line"], report["surprises"][0]["symbol"]) == (603, "close")


def test_keys_and_end_reach_the_model(shell):
    rng = random.Random(0)
    keys, symbols = rng.choices("xyz", k=300), rng.choices("ab.", k=300)
    text = "k,s\n" + "".join(map("{},{}\n".format, keys, symbols))
    bits = so.Predictor(key="k", end=".").learn_sequence(symbols, keys)
    report = shell.report("predict --column s --key k --end .", text)
    assert report["bits_per_symbol"] == pytest.approx(bits.mean(), abs=1e-6)


def test_accuracy_is_exact_on_a_long_stream(shell, monkeypatch):
    rng = random.Random(0)
    text = "a" * 70_000 + "".join("-" + rng.choice("abcd") for _ in range(5_000))
    report = shell.report("predict --chars", text)
    assert (report["guesses_checked"], report["accuracy_margin"]) == (80_000, 0)
    hits = so.Predictor().evaluate_sequence(text).hits
    assert report["accuracy"] == pytest.approx(hits.mean(), abs=1e-6)
    assert hits.sum() == pytest.approx(70_000 + 5_000 * 1.25, abs=150)
    monkeypatch.setattr("streamoom.cli.reading.source._BLOCK_BYTES", 9_999)
    assert shell.report("predict --chars --exact", text) == report


def test_lines_that_never_repeat_are_never_guessed_and_get_a_hint(shell):
    text = "".join(f"request-{t}\n" for t in range(300))
    assert shell.report("predict", text)["accuracy"] == 0
    assert "--mask-numbers" in shell.run("predict", text).stderr
    assert shell.report("predict --mask-numbers", text)["accuracy"] > 0.99


@given(st.lists(st.integers(1, 5000), min_size=1, max_size=6))
def test_each_bin_keeps_its_mean_and_peak(sizes):
    bits, binned = np.random.default_rng(0).random(sum(sizes)), BinnedBits()
    for piece in np.split(bits, np.cumsum(sizes)[:-1]):
        binned.extend(piece)
    edges, means, peaks = binned.bins()
    bins = np.split(bits, edges[1:-1].astype(int))
    assert np.allclose(means, [each.mean() for each in bins])
    assert peaks.tolist() == [each.max() for each in bins]


@pytest.mark.parametrize("command", ["predict", "predict --chars", "watch", "predict --column a"])
def test_control_characters_are_escaped(shell, command):
    result = shell.run(command, "a\n\x1b[2J\x9b\u202e\x07b\n" * 3)
    assert all(line.isprintable() for line in result.output.split("\n"))
    assert "1b" in result.output


def test_watch_raises_one_alarm_and_says_what_it_expected(shell):
    (alarm,) = shell.lines("watch --alarms-only", FAULTY)
    assert (alarm["line"], alarm["symbol"], alarm["expected"]) == (603, "close", "read")
    bits = [event["bits"] for event in shell.lines("watch", FAULTY)]
    assert bits == pytest.approx(so.Predictor().learn_sequence(FAULTY.split()), abs=1e-4)


def test_forecast_gives_the_librarys_intervals_across_a_gap(shell):
    values, model = np.random.default_rng(0).normal(size=60).tolist(), so.SNLSForecaster()
    model.learn_sequence(values)
    model.skip_one()
    text = "\n".join([*map(repr, values), "NA"])
    last = shell.report("forecast --horizon 3 --level 0.8", text)["forecasts"][-1]
    assert (last["low"], last["high"]) == model.forecast_dist(3)[-1].interval(0.8)


@pytest.mark.parametrize("text", ["5", "0\n0\n0", "1e-30\n2e-30\n", "1e99\n-1e99"])
def test_forecast_copes_with_extreme_series(shell, text):
    assert shell.run("forecast", text).exit_code == 0
    json.dumps(shell.report("forecast", text), allow_nan=False)


@pytest.mark.parametrize("command", ["predict", "watch", "forecast"])
def test_a_resumed_run_equals_one_long_run_and_draws(shell, command):
    first, second = "1\n2\n3\n" * 100, "1\n3\n2\n" * 10
    shell.lines(f"{command} --state parts", first)
    shell.lines(f"{command} --state parts --plot a.png", second)
    shell.lines(f"{command} --state whole", first + second)
    assert (shell.folder / "a.png").read_bytes().startswith(b"\x89PNG")
    models = [so.load(name) for name in ("parts", "whole")]
    bits = [
        getattr(m, "model", m).learn_sequence([1, 2] if command == "forecast" else "12")
        for m in models
    ]
    assert bits[0].tolist() == bits[1].tolist()


def test_predict_and_watch_share_a_state(shell):
    shell.report("predict --state model", CYCLE)
    assert shell.lines("watch --state model", "open\n")[0]["next"] == "read"
    assert shell.report("predict --state model", "read\n")["resumed"] == 601
    assert so.load("model").model.n_learnt == 602


@pytest.mark.parametrize(
    ("command", "contents", "message"),
    [
        ("forecast --state model", "1", "holds a Predictor"),
        ("predict --state model --end x", "a", "without --end"),
        ("watch --state model --column a --key b", "a,b", "without --key"),
        ("predict --state model", b"a\n" * 200_000 + b"\xff", "line 200001"),
        ("predict --state notes", "a", "not a model"),
        ("predict --state input", "a", "same file"),
        ("predict --state nowhere/model", "a", "no folder"),
        ("predict --plot notes", "a", ".png"),
        ("predict --save-every nan", "a", "seconds above 0"),
        ("predict --chars --words", "a", "choose one"),
        ("predict --encoding nonsense", "a", "not a text encoding"),
        ("predict --column a --column b", "a,b", "--column is given 2 times"),
        ("predict --time a", "a", "--time needs --column"),
        ("predict --top many", "a", "--top"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_an_error_is_one_line_and_leaves_files_alone(shell, command, contents, message):
    shell.report("predict --state model", CYCLE)
    (shell.folder / "notes").write_text("precious")
    before = (shell.folder / "model").read_bytes()
    assert message in shell.error(command, contents)
    assert (shell.folder / "model").read_bytes() == before
    assert (shell.folder / "notes").read_text() == "precious"


def test_watch_saves_the_events_before_a_bad_one(shell):
    assert "line 4" in shell.error("watch --column a --state model", "a,b\nx,1\ny,2\nz\n")
    assert so.load("model").model.n_learnt == 2


def answered(process, line):
    process.stdin.write(line)
    return json.loads(process.stdout.readline())


@posix
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_watch_answers_at_once_and_saves_on_a_signal(start, number):
    process = start("watch --state model")
    assert answered(process, b"a\n")["symbol"] == "a"
    assert answered(process, b"b\nhalf a li")["symbol"] == "b"
    process.send_signal(number)
    assert process.wait(60) == 128 + number
    assert process.stderr.read() == b""
    assert so.load("model").model.n_learnt == 2


@posix
def test_predict_saves_while_idle_and_reports_when_interrupted(shell, start):
    process = start("predict - --state model --save-every 0.1")
    process.stdin.write(b"a\nb\n")
    while not (shell.folder / "model").exists() and process.poll() is None:
        time.sleep(0.05)
    assert so.load("model").n_learnt == 2
    process.send_signal(signal.SIGINT)
    assert b"2 lines before the interruption" in process.stdout.read()


def test_two_runs_on_one_state_both_keep_their_work(shell, start):
    process = start("watch --state model")
    answered(process, b"a\n")
    shell.report("predict --state model", CYCLE)
    assert b"another program" in process.communicate()[1]
    assert so.load("model").n_learnt == 600
    (other,) = shell.folder.glob("model.*")
    assert so.load(other).model.n_learnt == 1


@posix
def test_a_closed_pipe_ends_quietly_and_saves(start):
    process = start("watch --state model")
    answered(process, b"a\n")
    process.stdout.close()
    process.stdin.write(b"b\n")
    assert (process.wait(60), process.stderr.read()) == (0, b"")
    assert so.load("model").model.n_learnt == 2


@posix
def test_progress_shows_on_a_terminal_only(shell, start):
    assert shell.run("predict", CYCLE).stderr == ""
    screen, device = os.openpty()
    assert start("predict input", stderr=device).wait(120) == 0
    os.close(device)
    with open(screen, "rb", buffering=0) as shown:
        assert b"%" in shown.read(4096)


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "streamoom", "predict", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--chars" in result.stdout
    assert "numpy" not in result.stderr


def test_an_end_that_never_came_is_reported(shell):
    assert "'Close' never came" in shell.run("predict --end Close", CYCLE).stderr
    assert shell.run("predict --end close", CYCLE).stderr == ""


def test_gzip_is_answered_as_it_arrives(start):
    process, packer = start("watch"), zlib.compressobj(wbits=31)
    for symbol in "ab":
        packed = packer.compress(f"{symbol}\n".encode()) + packer.flush(zlib.Z_SYNC_FLUSH)
        assert answered(process, packed)["symbol"] == symbol


@pytest.mark.parametrize(("platform", "raised"), [("win32", BrokenPipeError), ("linux", OSError)])
def test_einval_is_a_closed_pipe_on_windows_only(monkeypatch, platform, raised):
    monkeypatch.setattr(terminal, "sys", SimpleNamespace(platform=platform))
    monkeypatch.setattr(click, "echo", Mock(side_effect=OSError(errno.EINVAL, "Invalid argument")))
    with pytest.raises(raised) as caught:
        terminal.write("a")
    assert caught.type is raised


@posix
def test_ctrl_break_stops_a_command_where_it_exists(monkeypatch):
    monkeypatch.setattr(signal, "SIGBREAK", signal.SIGWINCH, raising=False)
    with Stop() as stop:
        signal.raise_signal(signal.SIGWINCH)
    assert stop.status == 128 + signal.SIGWINCH


def test_wildcards_are_not_expanded_on_windows(shell, monkeypatch, capsys):
    (shell.folder / "input").write_text("a\n*\n")
    monkeypatch.setattr(click.core, "os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    monkeypatch.setattr(sys, "argv", ["streamoom", "predict", "input", "--end", "*"])
    with pytest.raises(SystemExit):
        main()
    assert capsys.readouterr().err == ""
