"""The commands' time for each row, with every kind of file and option, start-up aside.

The peer is the library's own call on data in memory, so a ratio is the cost of the command itself.
"""

import contextlib
import os
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

import streamoom as so
from benchmarks import data
from benchmarks.jobs import Job, by_size
from examples.log_anomalies import service_log
from streamoom.cli import main

KEYED = "--column step --key case"
USES = "predictor", "records", "markov", "numbers", "logs"


@cache
def rows(seed, n):
    codes, cases = data.events(n, 26, True, seed)
    return pd.DataFrame(
        {
            "when": pd.date_range("2024-01-01", periods=n, freq="7s"),
            "case": cases,
            "step": letters(codes),
            "desk": cases % 5,
            "load": data.hourly(n, seed).round(2),
        }
    )


def letters(codes):
    return [chr(ord("a") + code) for code in codes]


@cache
def plain(seed, n):
    return letters(data.events(n, 26, False, seed)[0])


def write(name, seed, n):
    """Make the file of that name."""
    frame, symbols, path = rows(seed, n), plain(seed, n), Path(name)
    hours = pd.date_range("1900-01-01", periods=n, freq="h")
    many = {"when": hours[np.arange(n) % 200], "case": np.arange(n) // 200}
    texts = {
        "lines": lambda: symbols,
        "words": lambda: [" ".join(symbols[t : t + 10]) for t in range(0, n, 10)],
        "chars": lambda: ["".join(symbols)],
        "app.log": lambda: service_log(n, seed)[0][:n],
        "numbers": lambda: map(str, frame["load"]),
    }
    tables = {
        "rows.csv": lambda: frame.to_csv(path, index=False),
        "rows.csv.gz": lambda: frame.to_csv(path, index=False),
        "shuffled.csv": lambda: frame.sample(frac=1, random_state=seed).to_csv(path, index=False),
        "american.csv": lambda: frame.to_csv(path, index=False, date_format="%m/%d/%Y_%H:%M:%S"),
        "commas.csv": lambda: frame.to_csv(path, index=False, sep=";", decimal=","),
        "hours.csv": lambda: frame.assign(when=hours).to_csv(path, index=False),
        "many.csv": lambda: frame.assign(**many).to_csv(path, index=False),
        "rows.jsonl": lambda: frame.to_json(path, orient="records", lines=True, date_format="iso"),
        "rows.parquet": lambda: frame.to_parquet(path),
    }
    path.write_text("\n".join(texts[name]()) + "\n") if name in texts else tables[name]()


@cache
def folder(seed, n):
    return tempfile.TemporaryDirectory()


def command(line, seed, n, peer):
    arguments = line.split()

    def start():
        with contextlib.chdir(home := folder(seed, n).name):
            Path("saved").unlink(missing_ok=True)
            if not Path(arguments[1]).exists():
                write(arguments[1], seed, n)
        return home

    def run(home):
        with (
            contextlib.chdir(home),
            open(os.devnull, "w") as nowhere,
            contextlib.redirect_stdout(nowhere),
            contextlib.redirect_stderr(nowhere),
        ):
            try:
                main(arguments)
            except SystemExit as stopped:
                if stopped.code:
                    raise RuntimeError(f"streamoom {line} failed") from None

    return Job(f"`{line}`", run, n, start, peer)


def library_calls(seed, n):
    frame, symbols = rows(seed, n), plain(seed, n)

    def bulk(name, make, call):
        return Job(name, call, n, make)

    def detect(events, detector):
        for event in events:
            detector.detect_one({"event": event})

    def watch_lines(pipeline):
        templates, detector = pipeline
        for line in lines:
            templates.learn_one(x := {"line": line})
            detector.detect_one(templates.transform_one(x))

    lines, loads = service_log(n, seed)[0][:n], frame["load"].tolist()
    keyed = partial(so.Predictor, key="case")
    return {
        "symbols": bulk("evaluate_sequence", so.Predictor, lambda m: m.evaluate_sequence(symbols)),
        "keyed": bulk("learn_frame", keyed, lambda m: m.learn_frame(frame, "step", True)),
        "timed": bulk(
            "learn_frame", partial(keyed, time="when"), lambda m: m.learn_frame(frame, "step", True)
        ),
        "numbers": bulk("learn_sequence", so.SNLSForecaster, lambda m: m.learn_sequence(loads)),
        "alarms": bulk(
            "detect_one", so.SurpriseDetector(so.Predictor()).clone, partial(detect, symbols)
        ),
        "gauges": bulk(
            "detect_one", so.SurpriseDetector(so.SNLSForecaster()).clone, partial(detect, loads)
        ),
        "log": bulk(
            "LogTemplates, detect_one",
            lambda: (so.LogTemplates(), so.SurpriseDetector(so.Predictor())),
            watch_lines,
        ),
    }


# Each command line, with the library call that it is compared with.
PREDICT = {
    "lines": "symbols",
    "lines --state saved --json": "symbols",
    "words --words": "symbols",
    "words --sessions": "symbols",
    "chars --chars": "symbols",
    "app.log": "log",
    "app.log --no-templates --mask-numbers --time none": "log",
    r"app.log --key-pattern user.(\w+)": "log",
    "numbers": "gauges",
    f"rows.csv {KEYED} --time none": "keyed",
    f"rows.csv {KEYED}": "timed",
    f"rows.csv {KEYED} --end b --attribute desk": "timed",
    f"rows.csv {KEYED} --output out.csv": "timed",
    f"rows.csv.gz {KEYED} --skip-bad --encoding latin-1": "timed",
    f"shuffled.csv {KEYED}": "timed",
    f"american.csv {KEYED} --date-format %m/%d/%Y_%H:%M:%S": "timed",
    f"rows.jsonl {KEYED}": "timed",
    f"rows.parquet {KEYED}": "timed",
}
WATCH = {
    "lines": "alarms",
    "lines --alarms-only": "alarms",
    "lines --alarms-only --false-alarm-rate 0.01": "alarms",
    "app.log": "log",
    "app.log --alarms-only": "log",
    "app.log --alarms-only --time none": "log",
    r"app.log --alarms-only --key-pattern user.(\w+)": "log",
    f"rows.csv --alarms-only {KEYED}": "alarms",
    f"rows.csv --alarms-only {KEYED} --attribute desk": "alarms",
    f"rows.csv --alarms-only {KEYED} --idle 20000": "alarms",
    f"rows.jsonl --alarms-only {KEYED}": "alarms",
    "numbers --alarms-only": "gauges",
    "commas.csv --alarms-only --column load --numbers --decimal , --key desk": "gauges",
}
FORECAST = {
    "numbers": "numbers",
    "numbers --season 24 --season 168 --point mean --horizon 168": "numbers",
    "hours.csv --column load": "numbers",
    "many.csv --column load --key case --output out.csv": "numbers",
}


def jobs(name, lines, seed, n):
    peers = library_calls(seed, n)
    return [command(f"{name} {line}", seed, n, peers[peer]) for line, peer in lines.items()]


report_predict = by_size("predict", partial(jobs, "predict", PREDICT), *USES)
report_watch = by_size("watch", partial(jobs, "watch", WATCH), *USES)
report_forecast = by_size("forecast", partial(jobs, "forecast", FORECAST), "numbers")
