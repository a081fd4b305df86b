"""Tune the context mixer's constants by coordinate descent, and check the result on other streams.

    python -m benchmarks.tuning --data FOLDER [NAME ...]

Kernels take their constants when they are compiled, so each trial is a new process. It prints the
best values; copy them into `network.py` by hand.
"""

import argparse
import multiprocessing
import os
import tempfile
from pathlib import Path
from statistics import geometric_mean

CONSTANTS = [
    *("_STRENGTH", "_STRENGTH_PER_DIGIT", "_ESTIMATE_STEP", "_RECENCY_STEP", "_MATCH_STEP"),
    *("_SET_ESTIMATE_STEP", "_SET_RECENCY_STEP", "_LOGIT_STEP", "_LOGIT_SLOWING"),
]
LONGEST = 200_000  # symbols of each stream
LEAST_GAIN = 2e-4  # of the bits, for a change to be kept


def measure(changes, folder):
    """In a new process: the constants, and the mean bits on the tuning and the held-out streams."""
    import streamoom as so
    from benchmarks import data
    from streamoom.predictors.parts.context_mixing import network

    for name, value in changes.items():
        setattr(network, name, network.f32(value))
    streams = [*data.python_files(), *data.hidden_state(30_000, 0)]
    for public in (data.files, data.event_logs, data.words):
        streams += public(folder)
    bits = [
        so.SuffixTreePredictor(**stream.settings())
        .learn_sequence(stream.symbols[:LONGEST], stream.keys and stream.keys[:LONGEST])
        .mean()
        for stream in streams
    ]
    values = {name: float(getattr(network, name)) for name in CONSTANTS}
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
