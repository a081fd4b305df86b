"""How long a new process takes to compile, and to give its first answer."""

import tempfile

from benchmarks.measure import duration, python_time, table
from streamoom.compiling import USES

FIRST_PREDICTION = (
    "import streamoom as so; m = so.Predictor(); m.learn_one({}, 'a'); m.predict_proba_one({})"
)
RIVER = (
    "from river.linear_model import SoftmaxRegression; m = SoftmaxRegression();"
    "m.learn_one({'x': 1}, 'a'); m.predict_proba_one({'x': 1})"
)
COMMAND = "-m", "streamoom"


def report_warm(options):
    row = table("Start-up, with the kernels in the cache", "Job", "CPU time")
    for name, arguments in {
        "Import and a first prediction": ("-c", FIRST_PREDICTION),
        "The same with river's softmax": ("-c", RIVER),
        "`streamoom --help`": (*COMMAND, "--help"),
        "`streamoom compile predictor`": (*COMMAND, "compile", "predictor"),
    }.items():
        row(name, duration(min(python_time(*arguments) for _ in range(3))))


def report_cold(options):
    row = table("Compiling, from an empty cache", "Job", "CPU time")
    with tempfile.TemporaryDirectory() as cache:
        seconds = python_time("-c", FIRST_PREDICTION, NUMBA_CACHE_DIR=cache)
        row("Import and a first prediction", duration(seconds))
    with tempfile.TemporaryDirectory() as cache:
        total = 0
        for use in USES:
            total += (seconds := python_time(*COMMAND, "compile", use, NUMBA_CACHE_DIR=cache))
            row(f"`streamoom compile {use}`, after those above it", duration(seconds))
        row("All of those uses", duration(total))
