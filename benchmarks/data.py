"""Streams that the benchmarks make, and public data sets from a folder."""

import argparse
import csv
import gzip
import inspect
import json
import pydoc_data.topics
from pathlib import Path
from typing import NamedTuple

import numba
import numpy as np
from scipy.signal import lfilter

import streamoom as so

END = "<end>"


class Stream(NamedTuple):
    name: str
    symbols: object
    keys: list | None = None
    true_bits: float | None = None

    def settings(self):
        """The alphabet is closed, as every peer's is."""
        if isinstance(self.symbols, bytes):
            return {"alphabet": range(256)}
        keyed = {"key": "case", "end": END} if self.keys else {}
        return {"alphabet": sorted(set(self.symbols)), **keyed}


@numba.njit
def _follow(fresh, favours, keys, size, rule):
    last, before = np.zeros(keys.max() + 1, np.int64), np.zeros(keys.max() + 1, np.int64)
    for t, key in enumerate(keys):
        if favours[t] < 2:
            context = last[key] * 7919 + before[key] % 4 * favours[t] + rule
            fresh[t] = (context * context + favours[t]) % 1_000_003 % size
        before[key], last[key] = last[key], fresh[t]
    return fresh


def events(length, size, keyed, seed, rule=0):
    """Symbols that mostly follow from their key's last two, and otherwise have Zipf frequencies.

    About 200 keys are open at a time, and each has about 50 events.
    """
    rng = np.random.default_rng(seed)
    keys = np.arange(length) // 50 + rng.integers(200, size=length)
    weights = 1 / np.arange(1, size + 1)
    fresh = rng.choice(size, length, p=weights / weights.sum())
    favours = rng.choice(3, length, p=[0.5, 0.25, 0.25])
    return _follow(fresh, favours, keys * keyed, size, rule), keys if keyed else None


def hidden_state(length, seed):
    rng = np.random.default_rng(seed)
    sticky = 0.95 * np.eye(6) + 0.05 * rng.dirichlet(np.ones(6), 6)
    sources = {
        "HMM, 10 states": (rng.dirichlet([0.2] * 10, 10), rng.dirichlet([0.2] * 8, 10)),
        "Sticky HMM": (sticky, rng.dirichlet(np.ones(6), 6)),
    }
    models = {
        name: so.OOM.from_hmm(moves, emissions, np.full(len(moves), 1 / len(moves)))
        for name, (moves, emissions) in sources.items()
    }
    for name, model in (models | {"Probability clock": so.OOM.probability_clock()}).items():
        symbols = model.sample(length, seed)
        yield Stream(name, symbols, true_bits=float(model.score_sequence(symbols).mean()))


def python_files():
    """Text and code that come with Python."""
    yield Stream("Python's help topics", "".join(pydoc_data.topics.topics.values()).encode())
    yield Stream("argparse.py", inspect.getsource(argparse).encode())


def _contents(folder: Path | None, kind, pattern="*"):
    for path in sorted((folder / kind).glob(pattern)) if folder else ():
        opener = gzip.open if path.suffix == ".gz" else open
        with opener(path, "rb") as file:
            yield path.name.split(".")[0], file.read()


def files(folder):
    return [Stream(*item) for item in _contents(folder, "bytes")]


def words(folder):
    return [Stream(name, text.decode().split()) for name, text in _contents(folder, "commands")]


def dna(folder):
    return [Stream(name, "".join(text.decode().split())) for name, text in _contents(folder, "dna")]


def event_logs(folder, limit=50_000):
    """Interleaved cases, with END after each one's last event."""
    for name, text in _contents(folder, "events"):
        rows = [
            (row["case"], row["activity"]) for row in csv.DictReader(text.decode().splitlines())
        ]
        last_rows = set({case: t for t, (case, _) in enumerate(rows)}.values())
        ended = [
            e for t, row in enumerate(rows) for e in [row, (row[0], END)][: 1 + (t in last_rows)]
        ]
        keys, symbols = map(list, zip(*ended[:limit], strict=True))
        yield Stream(name, symbols, keys)


def shop(seed, n_items=20_000, n_visits=60_000):
    """Visits to a made-up shop, for training and testing. Each wanders among similar items."""
    rng, visits = np.random.default_rng(seed), []
    for centre in n_items * rng.random(n_visits) ** 2:
        items = (centre + rng.laplace(0, 12, 1 + rng.geometric(0.25))).astype(int) % n_items
        for t in np.flatnonzero(rng.random(len(items)) < 0.15):
            items[t] = items[rng.integers(t + 1)]
        visits.append(items.tolist())
    return "A made-up shop", visits[:-2_000], visits[-2_000:]


def clicks(folder):
    """From NAME.train and NAME.test, with a session on each line."""
    sessions = {}
    for name, text in _contents(folder, "clicks"):
        sessions.setdefault(name, []).append([line.split() for line in text.decode().splitlines()])
    return [(name, train, test) for name, (test, train) in sessions.items()]


def prose(folder):
    """The training and the test text, or nothing."""
    texts = {name: text.decode() for name, text in _contents(folder, "prose")}
    return texts and (texts["train"], texts["test"])


def series(folder):
    for _, text in _contents(folder, "series"):
        yield [float(row["value"]) for row in csv.DictReader(text.decode().splitlines())]


def hourly(length, seed):
    """Readings with a daily cycle, and noise that is an autoregression of order 2."""
    noise = lfilter([1], [1, -0.6, 0.3], np.random.default_rng(seed).standard_normal(length))
    return 50 + 5 * np.sin(np.arange(length) * np.pi / 12) + noise


def json_files(folder, kind):
    """The name and the contents of each JSON file."""
    return [(name, json.loads(text)) for name, text in _contents(folder, kind, "*.json*")]


def sessions(folder):
    """HDFS's sessions for training, the normal and the faulty ones, or nothing."""
    return [
        [line.split() for line in text.decode().splitlines()]
        for part in ("train", "normal", "abnormal")
        for _, text in _contents(folder, "sessions", f"hdfs.{part}*")
    ]


def case_logs(folder):
    """The name and the CSV of each log with times and attributes."""
    return _contents(folder, "cases")
