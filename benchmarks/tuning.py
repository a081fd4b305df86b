"""Tune the context mixer's constants by coordinate descent, and check the result on other streams.

    python -m benchmarks.tuning --data FOLDER [NAME ...]

Kernels take their constants when they are compiled, so each trial is a new process. It prints the
best values; copy them into the modules by hand.
"""

import argparse
import multiprocessing
import os
import tempfile
from importlib import import_module
from pathlib import Path
from statistics import geometric_mean

# By module. Of a pair, the first is for contexts without backoff.
CONSTANTS = [
    *(f"network.{name}:{k}" for name in ("_STRENGTHS", "_STRENGTHS_PER_VALUE") for k in (0, 1)),
    *("network._LOGIT_STEPS:0", "network._LOGIT_STEPS:1", "network._FIRST_LOGIT_STEP"),
    *("weights._ESTIMATE_STEP", "weights._RECENCY_STEP", "weights._MATCH_STEP", "rows._SLOWING"),
]
LONGEST = 200_000  # symbols of each stream
LEAST_GAIN = 2e-4  # of the bits, for a change to be kept


def constant(name, value=None):
    """A constant's value, after it is set to any that is given."""
    path, _, index = name.partition(":")
    module, attribute = path.split(".")
    members = vars(import_module(f"streamoom.predictors.parts.context_mixing.{module}"))
    holder, key = (members[attribute], int(index)) if index else (members, attribute)
    if value is not None:
        holder[key] = type(holder[key])(value)
    return float(holder[key])


def measure(changes, folder):
    """In a new process: the constants, and the mean bits on the tuning and the held-out streams."""
    import streamoom as so
    from benchmarks import data

    for name, value in changes.items():
        constant(name, value)
    streams = [*data.python_files(), *data.hidden_state(30_000, 0)]
    for public in (data.files, data.event_logs, data.words):
        streams += public(folder)
    bits = [
        so.SuffixTreePredictor(**stream.settings())
        .learn_sequence(stream.symbols[:LONGEST], stream.keys and stream.keys[:LONGEST])
        .mean()
        for stream in streams
    ]
    values = {name: constant(name) for name in CONSTANTS}
    return values, geometric_mean(bits[::2]), geometric_mean(bits[1::2])


def trial(changes, folder):
    with tempfile.TemporaryDirectory() as cache:
        os.environ["NUMBA_CACHE_DIR"] = cache  # the usual one must not get these kernels
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            return pool.apply(measure, (changes, folder))


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tuning", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"by default {', '.join(CONSTANTS)}")
    parser.add_argument("--data", type=Path, help="as for python -m benchmarks")
    parser.add_argument("--factor", type=float, default=1.4, help="the size of a step")
    options = parser.parse_args()
    if unknown := set(options.names) - set(CONSTANTS):
        parser.error(f"no such constant: {', '.join(sorted(unknown))}")
    best, bits, held_out = trial({}, options.data)
    print(f"As they are: {bits:.4f} bits, and {held_out:.4f} on the held-out streams")
    for name in options.names or CONSTANTS:
        for factor in (options.factor, 1 / options.factor):
            start = best[name]
            while True:
                result = trial(best | {name: best[name] * factor}, options.data)
                if result[1] > (1 - LEAST_GAIN) * bits:
                    break
                best, bits, held_out = result
            if best[name] != start:
                break
        print(f"{name} = {best[name]:.3g}: {bits:.4f} bits, and {held_out:.4f}", flush=True)


if __name__ == "__main__":
    main()
