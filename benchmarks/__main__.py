"""Measure streamoom beside its peers, and print Markdown tables."""

import argparse
import os
from importlib import import_module
from pathlib import Path

# One core for everyone, so that CPU times compare. It must be set before numpy loads.
os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

USUAL = [
    "quality",
    "parts",
    "symbols",
    "clicks",
    "records",
    "features",
    "oom",
    "snls",
    "alarms",
    "commands",
    "startup",
]
RARE = ["competitions", "endurance"]

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument(
    "sections", nargs="*", help=f"by default {', '.join(USUAL)}; or {', '.join(RARE)}"
)
parser.add_argument("--sizes", type=int, nargs="+", default=[1_000, 100_000, 10_000_000])
parser.add_argument("--alphabets", type=int, nargs="+", default=[2, 30, 5_000])
parser.add_argument(
    "--data", type=Path, help="a folder of public data sets: see docs/benchmarks.md"
)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--events", type=int, default=50_000_000, help="for endurance")
options = parser.parse_args()
if unknown := set(options.sections) - {*USUAL, *RARE}:
    parser.error(f"no such section: {', '.join(sorted(unknown))}")
if "endurance" in options.sections and len(options.sections) > 1:
    parser.error("endurance measures the whole process, so run it alone")
if options.data and not options.data.is_dir():
    parser.error(f"{options.data} is not a folder")
for section in options.sections or USUAL:
    import_module(f"benchmarks.{section}").report(options)
