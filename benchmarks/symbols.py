"""The predictors through each interface, at each size of stream and alphabet, keyed and not."""

import copy
import pickle
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
from river import compose

import streamoom as so
from benchmarks import data, peers
from benchmarks.measure import best_time, duration, python_time, table, timed

TIMED_EVENTS = 5_000  # the last of each stream also go through the interfaces for one event
OTHERS = (so.SuffixTreePredictor, so.OOMPredictor, so.MarkovPredictor)


def predict_and_learn(model, events):
    for x, y in events:
        model.predict_proba_one(x)
        model.learn_one(x, y)


def score_and_learn(model, events):
    for x, y in events:
        model.codelength_one(x, y)
        model.learn_one(x, y)


def detect(model, events):
    detector = so.SurpriseDetector(model)
    for x, y in events:
        detector.classify(detector.score_one(event := {**x, "event": y}))
        detector.learn_one(event)


def in_pipeline(model, events):
    predict_and_learn(compose.Pipeline(compose.Discard("time"), model), events)


def command_line_time(symbols, keys):
    """Without start-up, which is the time that the same command takes on one symbol."""
    with tempfile.TemporaryDirectory() as folder:
        path, times = Path(folder, "events.csv"), []
        for length in (1, 1, len(symbols)):  # the first may compile
            if keys is None:
                flags, lines = [], map(str, symbols[:length].tolist())
            else:
                flags = ["--column", "event", "--key", "case"]
                rows = map("{},{}".format, keys[:length].tolist(), symbols[:length].tolist())
                lines = ["case,event", *rows]
            path.write_text("\n".join(lines) + "\n")
            times.append(python_time("-m", "streamoom", "predict", path, *flags))
    return max(times[2] - times[1], 0.0)


def measure(length, size, keyed, seed):
    """Rows for the three tables."""
    symbols, keys = data.events(length + TIMED_EVENTS, size, keyed, seed)
    later_keys = keys[length:].tolist() if keyed else [None] * TIMED_EVENTS
    later = [
        ({"case": k} if keyed else {}, y)
        for k, y in zip(later_keys, symbols[length:].tolist(), strict=True)
    ]
    symbols, keys = symbols[:length], keys[:length] if keyed else None

    def learn(kind):
        model = kind(key="case" if keyed else None)
        return model, model.learn_sequence(symbols, keys).mean()

    seconds, (model, bits) = best_time(lambda: learn(so.Predictor))
    bulk = [duration(seconds / length), bits, model.nbytes / 2**20]
    bulk += [duration(best_time(lambda k=kind: learn(k))[0] / length) for kind in OTHERS]
    bulk.append(duration(command_line_time(symbols, keys) / length) if length >= 10**5 else None)
    if size <= 256 and not keyed:
        ppmd_time, bits = best_time(lambda: peers.ppmd_bits(symbols.astype(np.uint8).tobytes()))
        bulk += [seconds / ppmd_time, bits]
    else:
        bulk += [None, None]

    loops = (score_and_learn, predict_and_learn, in_pipeline, detect)
    times = [loop_time(loop, copy.deepcopy(model), later) for loop in loops]
    softmax, few = peers.LaggedSoftmax(), later[: 2_000 if size < 256 else 300]
    predict_and_learn(softmax, few)  # so that it knows some classes
    one_event = [*map(duration, times), loop_time(predict_and_learn, softmax, few) / times[1]]

    x, probe = later[0][0], symbols[:1_000]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model")
        calls = [
            lambda: model.top_k(x, 5),
            lambda: model.forecast_proba(x, 3),
            lambda: model.sample(x, 1_000, seed),
            lambda: model.score_sequence(probe),
            lambda: so.save(model, path),
            lambda: so.load(path),
            lambda: pickle.loads(pickle.dumps(model)),
            model.clone,
        ]
        return bulk, one_event, [duration(best_time(call, 0.05)[0]) for call in calls]


def loop_time(loop, model, events):
    return timed(lambda: loop(model, events))[0] / len(events)


def report(options):
    measure(1_000, 30, True, options.seed)  # compiles
    cells = list(product(options.sizes, options.alphabets, (False, True)))
    results = [measure(*cell, options.seed) for cell in cells]
    headings = {
        "In bulk, for each symbol": (
            *("Predictor", "Its bits", "Its MB", *(kind.__name__ for kind in OTHERS)),
            *("Command line", "Predictor's time / PPMd's", "PPMd's bits"),
        ),
        "One event at a time, with learning, after that many symbols": (
            *("codelength_one", "predict_proba_one", "In a pipeline", "SurpriseDetector"),
            "Times as fast as river's softmax",
        ),
        "Other calls, after that many symbols": (
            *("top_k", "forecast_proba, 3 steps", "sample, 1,000", "score_sequence, 1,000"),
            *("save", "load", "pickle and back", "clone"),
        ),
    }
    for place, (title, columns) in enumerate(headings.items()):
        row = table(title, "Symbols", "Alphabet", "Keyed", *columns)
        for (length, size, keyed), result in zip(cells, results, strict=True):
            row(length, size, "yes" if keyed else "no", *result[place])
