"""Measure streamoom beside its peers, and print Markdown tables."""

import argparse
import os
import warnings
from importlib import import_module
from pathlib import Path

# One core for everyone, so that CPU times compare. It must be set before numpy loads.
os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

# A section is a module, and each of its functions `report_NAME` prints a table.
USUAL = [
    *("symbols", "parts", "clicks", "records", "alarms", "forecasts", "hidden_state"),
    *("speed", "commands", "startup"),
]
RARE = ["competitions", "endurance"]

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument(
    "sections",
    nargs="*",
    help=f"by default {', '.join(USUAL)}; or {', '.join(RARE)}. SECTION.TABLE is one table",
)
parser.add_argument("--sizes", type=int, nargs="+", default=[1_000, 100_000])
parser.add_argument("--alphabets", type=int, nargs="+", default=[2, 30, 5_000])
parser.add_argument("--only", default="", metavar="REGEX", help="time only the calls that match")
parser.add_argument(
    "--data", type=Path, help="a folder of public data sets: see docs/benchmarks.md"
)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--events", type=int, default=5_000_000, help="for endurance")
options = parser.parse_args()
if "endurance" in options.sections and len(options.sections) > 1:
    parser.error("endurance measures the whole process, so run it alone")
if options.data and not options.data.is_dir():
    parser.error(f"{options.data} is not a folder")


def reports(choice):
    section, _, wanted = choice.partition(".")
    if section not in USUAL + RARE:
        parser.error(f"no such section: {section}")
    members = vars(import_module(f"benchmarks.{section}")).items()
    tables = {name[7:]: member for name, member in members if name.startswith("report_")}
    if wanted and wanted not in tables:
        parser.error(f"the tables of {section} are {', '.join(tables)}")
    return [tables[wanted]] if wanted else tables.values()


warnings.filterwarnings("ignore", "this .* ignores the fields")
for report in [each for choice in options.sections or USUAL for each in reports(choice)]:
    report(options)
