"""A long run at default settings, one event at a time, with drift and keys that never end."""

import resource
import sys
import time

import streamoom as so
from benchmarks import data
from benchmarks.measure import duration, table

N_ROWS = 10
BLOCK = 100_000
ALPHABET = 30


def peak_megabytes():
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**20


def report_endurance(options):
    so.compile_kernels("predictor")
    row = table(
        "Endurance: the rule behind the symbols changes at the start of each row",
        *("Events", "Bits", "An event", "Longest call", "Most nbytes, MB"),
        *("Growth of the process, MB", "Keys dropped"),
    )
    model, start_megabytes, clock = so.Predictor(key="case"), peak_megabytes(), time.thread_time
    for rule in range(N_ROWS):
        bits = seconds = longest = most = n_events = 0
        while model.n_learnt < (rule + 1) * options.events // N_ROWS:
            symbols, keys = data.events(BLOCK, ALPHABET, True, options.seed + model.n_learnt, rule)
            for key, y in zip((keys + model.n_learnt).tolist(), symbols.tolist(), strict=True):
                x, start = {"case": key}, clock()
                bits += model.codelength_one(x, y)
                model.learn_one(x, y)
                elapsed = clock() - start
                seconds, longest = seconds + elapsed, max(longest, elapsed)
            n_events, most = n_events + BLOCK, max(most, model.nbytes)
        if n_events:
            times = duration(seconds / n_events), duration(longest)
            memory = most / 2**20, peak_megabytes() - start_megabytes
            row(model.n_learnt, bits / n_events, *times, *memory, model.n_dropped_keys)
