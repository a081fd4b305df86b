"""The time of `streamoom predict` on each kind of file, and of `streamoom watch` on a raw log."""

import contextlib
import io
import json
import tempfile
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

import numpy as np

import streamoom as so
from benchmarks import data
from benchmarks.measure import table, timed
from examples.log_anomalies import service_log
from streamoom.cli import main

LENGTH, LOG_LENGTH = 500_000, 200_000


def command(*arguments):
    with contextlib.redirect_stdout(io.StringIO()):
        try:
            main(list(arguments))
        except SystemExit as stopped:
            if stopped.code:
                raise


def learn(symbols, keys):
    so.Predictor(key=keys and "case").learn_sequence(symbols, keys)


def least_time(job):
    return min(timed(job)[0] for _ in range(3))


def tables(symbols, keys, seed):
    """Each kind's name, its lines and its options."""
    times = [datetime(2024, 1, 1) + timedelta(seconds=7 * t) for t in range(LENGTH)]
    rows = list(map("{},{},{}".format, times, keys, symbols))
    american = map("{:%m/%d/%Y %H:%M:%S},{},{}".format, times, keys, symbols)
    header, options = "when,case,step", ["--column", "step", "--key", "case"]
    records = [json.dumps(dict(zip(header.split(","), r.split(","), strict=True))) for r in rows]
    shuffled = [rows[t] for t in np.random.default_rng(seed).permutation(LENGTH)]
    yield "CSV, `--time none`", [header, *rows], [*options, "--time", "none"]
    yield "CSV, ISO times", [header, *rows], options
    yield "CSV, ISO times, shuffled", [header, *shuffled], options
    yield "CSV, month first", [header, *american], options
    yield "JSON Lines, `--time none`", records, [*options, "--time", "none"]
    yield "JSON Lines, ISO times", records, options


def texts(symbols):
    yield "Lines", symbols, []
    yield "Words", [" ".join(symbols[t : t + 10]) for t in range(0, LENGTH, 10)], ["--words"]
    yield "Characters", ["".join(symbols)], ["--chars"]


def report_predict(options):
    row = table("Reading files", "Input", "µs a symbol", "Times `learn_sequence`")
    for keyed in False, True:
        codes, cases = data.events(LENGTH, 26, keyed, options.seed)
        symbols = [chr(ord("a") + code) for code in codes]
        keys = list(map(str, cases)) if keyed else None
        learning = least_time(partial(learn, symbols, keys))
        for name, lines, flags in tables(symbols, keys, options.seed) if keyed else texts(symbols):
            with tempfile.TemporaryDirectory() as folder:
                (path := Path(folder, "input")).write_text("\n".join(lines) + "\n")
                seconds = least_time(partial(command, "predict", str(path), *flags))
            row(name, 1e6 * seconds / LENGTH, seconds / learning)


def report_watch(options):
    row = table("Watching a raw log", "Options", "Lines a second")
    with tempfile.TemporaryDirectory() as folder:
        lines = service_log(LOG_LENGTH, options.seed)[0]
        (path := Path(folder, "input")).write_text("\n".join(lines) + "\n")
        for flags in "--alarms-only", "--alarms-only --time none":
            seconds = least_time(partial(command, "watch", str(path), *flags.split()))
            row(f"`{flags}`", len(lines) / seconds)


def report(options):
    report_predict(options)
    report_watch(options)
