"""How long a new process takes to give its first answer."""

import tempfile

from benchmarks.measure import duration, python_time, table

FIRST_PREDICTION = (
    "import streamoom as so; m = so.Predictor(); m.learn_one({}, 'a'); m.predict_proba_one({})"
)
EVERY_PART = FIRST_PREDICTION + "; m.learn_sequence([n * n % 7 // 2 for n in range(30_000)])"
RIVER = (
    "from river.linear_model import SoftmaxRegression; m = SoftmaxRegression();"
    "m.learn_one({'x': 1}, 'a'); m.predict_proba_one({'x': 1})"
)


def report(options):
    row = table("Start-up", "Job", "CPU time")
    with tempfile.TemporaryDirectory() as cache:
        compiling = python_time("-c", EVERY_PART, NUMBA_CACHE_DIR=cache)
        row("The first run, which compiles every part of Predictor", duration(compiling))
        for name, arguments in {
            "Import and a first prediction": ("-c", FIRST_PREDICTION),
            "The same with river's softmax": ("-c", RIVER),
            "streamoom --help": ("-m", "streamoom", "--help"),
        }.items():
            row(
                name,
                duration(min(python_time(*arguments, NUMBA_CACHE_DIR=cache) for _ in range(3))),
            )
