"""Log templates beside drain3, and the detectors: their speed, and what they find."""

import gzip
import json
import random
from collections import Counter, defaultdict
from itertools import cycle, islice
from time import process_time

import numpy as np
from drain3 import TemplateMiner
from drain3.template_miner_config import TemplateMinerConfig
from river import anomaly

import streamoom as so
from benchmarks import data
from benchmarks.measure import best_time, duration, table
from examples.log_anomalies import service_log

LONGEST = 100_000  # events, in loops of Python
HOUR = 3_600


def files(options, subfolder):
    """The name and the JSON contents of each file in a subfolder of the public data."""
    for path in sorted((options.data / subfolder).glob("*.json.gz")) if options.data else ():
        yield path.name.removesuffix(".json.gz"), json.loads(gzip.decompress(path.read_bytes()))


def our_kinds(lines):
    templates, kinds = so.LogTemplates(), []
    for line in lines:
        templates.learn_one(x := {"line": line})
        kinds.append(templates.transform_one(x)["event"])
    return kinds


def drains_kinds(lines):
    miner = TemplateMiner(config=TemplateMinerConfig())
    return [miner.add_log_message(line)["cluster_id"] for line in lines]


def misgrouped(true_kinds, kinds):
    """The percentage of lines whose group is not exactly the lines of their kind."""
    true_sizes, sizes = Counter(true_kinds), Counter(kinds)
    pairs = Counter(zip(true_kinds, kinds, strict=True))
    right = sum(n for (true, found), n in pairs.items() if n == true_sizes[true] == sizes[found])
    return 100 * (1 - right / len(kinds))


def report_templates(options):
    row = table(
        "LogTemplates",
        *("Log", "Lines misgrouped, %", "drain3's", "A line", "Times as fast as drain3"),
        "The same, on the first 2,000 lines",
    )
    logs = [("Made up", service_log(LONGEST, options.seed)[0], None)]
    logs += [(name, *zip(*rows, strict=True)) for name, rows in files(options, "logs")]
    our_kinds(["compiles"])
    for name, lines, true_kinds in logs:
        long, miners = list(islice(cycle(lines), LONGEST)), (our_kinds, drains_kinds)
        errors = [true_kinds and misgrouped(true_kinds, miner(lines)) for miner in miners]
        ours, theirs = (best_time(lambda f=f, long=long: f(long))[0] for f in miners)
        first = [best_time(lambda f=f, long=long: f(long[:2_000]))[0] for f in miners]
        row(name, *errors, duration(ours / LONGEST), theirs / ours, first[1] / first[0])


def scored_and_learnt(detector, events):
    for x in events:
        detector.score_one(x)
        detector.learn_one(x)


def detected(detector, events):
    for x in events:
        detector.detect_one(x)


def report_speed(options):
    row = table("Detectors", "Detector", "Events", "Calls", "Time", "Times as fast as the peer")
    rng = random.Random(options.seed)
    for n in sorted({min(size, LONGEST) for size in options.sizes}):
        symbols = [{"event": y} for y in data.events(n, 30, False, options.seed)[0].tolist()]
        numbers = [{"event": rng.gauss(0.5, 0.1), "host": t % 10} for t in range(n)]
        lines = [{"line": line} for line in service_log(n, options.seed)[0][:n]]
        sessions = [{"events": [x["event"] for x in symbols[t : t + 20]]} for t in range(0, n, 20)]
        values = [{"event": x["event"]} for x in numbers[:10_000]]
        trees = best_time(lambda v=values: scored_and_learnt(anomaly.HalfSpaceTrees(seed=0), v))[0]
        symbolic = so.SurpriseDetector(so.Predictor())
        numeric = so.SurpriseDetector(so.SNLSForecaster())
        for name, detector, events, loop in (
            ("Symbols", symbolic, symbols, scored_and_learnt),
            ("Symbols", symbolic, symbols, detected),
            ("Numbers", numeric, numbers, scored_and_learnt),
            ("Numbers", numeric, numbers, detected),
            ("Numbers of 10 hosts", numeric.clone({"key": "host"}), numbers, detected),
            ("Raw lines, in a pipeline", so.LogTemplates() | symbolic, lines, scored_and_learnt),
            ("Sessions of 20 events", so.SessionDetector(), sessions, scored_and_learnt),
        ):
            loop(detector.clone(), events[:500])  # compiles
            seconds = best_time(lambda d=detector, e=events, f=loop: f(d.clone(), e))[0]
            calls = "detect_one" if loop is detected else "score_one, learn_one"
            ratio = trees / len(values) / (seconds / n) if events is numbers else None
            row(name, len(events), calls, duration(seconds / len(events)), ratio)


def alarm_places(model, events):
    detector = so.SurpriseDetector(model)
    return [t for t, y in enumerate(events) if detector.detect_one({"event": y}).reason]


def report_quiet(options):
    row = table("Alarms in 100,000 healthy events", "Stream", "Alarms")
    rng, n = np.random.default_rng(options.seed), 100_000
    noise = rng.normal(size=n)
    for name, kind, events in (
        ("30 symbols that follow from the last two", so.Predictor, data.events(n, 30, False, 0)[0]),
        ("Zipf's law, with ever new symbols", so.Predictor, rng.zipf(1.5, n)),
        ("Geometric, with a new symbol now and then", so.Predictor, rng.geometric(0.3, n)),
        ("Normal noise", so.SNLSForecaster, noise),
        ("A daily cycle", so.SNLSForecaster, noise + 10 * np.sin(np.arange(n) * np.pi / 144)),
        ("A random walk", so.SNLSForecaster, noise.cumsum()),
        ("Student's t, 4 degrees of freedom", so.SNLSForecaster, rng.standard_t(4, n)),
    ):
        row(name, len(alarm_places(kind(), events.tolist())))


def healthy_times(rng, n):
    """Named streams of times in seconds."""
    waits, switches = rng.exponential(1, n), rng.random(n) < 0.02
    working = 20 * waits.cumsum()
    days = working // (8 * HOUR)
    return {
        "Poisson": 10 * waits.cumsum(),
        "Periodic, with jitter": 10 * np.arange(n) + rng.normal(0, 0.5, n),
        "Poisson, in whole seconds": np.floor(2 * waits.cumsum()),
        "Bursts of about 50": (waits * np.where(switches, 300, 0.1)).cumsum(),
        "Two paces, 30 times apart": (waits * np.where(switches.cumsum() % 2, 30, 1)).cumsum(),
        "Pareto's law, of index 1.2": (1 + rng.pareto(1.2, n)).cumsum(),
        "Working hours": working + HOUR * (9 + 16 * days + 48 * (days // 5)),
    }


def report_waits(options):
    row = table("Alarms in 100,000 healthy timed events", "Times", "Alarms", "detect_one")
    for name, times in healthy_times(np.random.default_rng(options.seed), LONGEST).items():
        detector = so.SurpriseDetector(so.Predictor(time="time"))
        events = [{"time": time, "event": "beat"} for time in times.tolist()]
        detected(detector.clone(), events[:500])  # compiles
        began = process_time()
        n_alarms = sum(detector.detect_one(x).reason is not None for x in events)
        row(name, n_alarms, duration((process_time() - began) / LONGEST))
    row = table("overdue", "Open keys", "Time")
    for n in 1_000, 10_000, 90_000:
        detector = so.SurpriseDetector(so.Predictor(key="host", time="time"))
        detected(detector, ({"host": t % n, "time": t / n, "event": 0} for t in range(3 * n)))
        detector.overdue(3)  # compiles
        row(detector.model.n_open_keys, duration(best_time(lambda d=detector: d.overdue(3))[0]))


def numenta_points(alarms, windows, length):
    """One series' points under NAB's standard profile, and how many of its windows count."""
    probation = min(int(0.15 * length), 750)
    earned = {window: -1.0 for window in windows if window[1] >= probation}
    false = 0.0
    for t in (t for t in alarms if t >= probation):
        first, last = max((window for window in windows if window[0] <= t), default=(None, None))
        if first is None:
            false += 1
        elif t > last:
            false += np.tanh(2.5 * (t - last) / (last - first))
        else:
            early = np.tanh(2.5 * (last - t + 1) / (last - first + 1)) / np.tanh(2.5)
            earned[first, last] = max(earned[first, last], early)
    return sum(earned.values()) - 0.11 * false, len(earned)


def report_incidents(options):
    points, n_windows = defaultdict(float), 0
    for _, series in files(options, "incidents"):
        alarms = alarm_places(so.SNLSForecaster(), series["values"])
        windows = list(map(tuple, series["windows"]))
        ours, counted = numenta_points(alarms, windows, len(series["values"]))
        n_windows += counted
        for name, value in {"streamoom": ours, **series["published"]}.items():
            points[name] += value
    if n_windows:
        row = table("The Numenta Anomaly Benchmark", "Detector", "Score")
        for name, total in points.items():
            row(name, float(50 * (1 + total / n_windows)))


def report_sessions(options):
    paths = [f"sessions/hdfs.{part}.gz" for part in ("train", "normal", "abnormal")]
    if not (options.data and (options.data / paths[0]).exists()):
        return
    train, normal, faulty = (
        [line.split() for line in gzip.decompress((options.data / path).read_bytes()).splitlines()]
        for path in paths
    )
    row = table("HDFS sessions", "Faults learnt", "Faults found, %", "Normal ones flagged, %")
    rng = random.Random(options.seed)
    for n_faults in 0, 5, 10, 25:
        detector, learnt = so.SessionDetector(), train.copy()
        for session in rng.sample(faulty, n_faults):
            learnt.insert(rng.randrange(len(learnt)), session)
        for session in learnt:
            detector.learn_one({"events": session})
        shares = (
            np.mean([detector.classify(detector.score_one({"events": s})) for s in sessions])
            for sessions in (faulty, normal)
        )
        row(n_faults, *(float(100 * share) for share in shares))


def report(options):
    parts = report_templates, report_speed, report_quiet, report_waits
    for part in *parts, report_incidents, report_sessions:
        part(options)
