"""Log templates beside drain3, and what the detectors find."""

import random
from collections import Counter, defaultdict

import numpy as np

import streamoom as so
from benchmarks import data, peers
from benchmarks.measure import best_time, table

N_EVENTS = 100_000
HOUR = 3_600


def our_kinds(lines):
    templates, kinds = so.LogTemplates(), []
    for line in lines:
        templates.learn_one(x := {"line": line})
        kinds.append(templates.transform_one(x)["event"])
    return kinds


def misgrouped(true_kinds, kinds):
    """The percentage of lines whose group is not exactly the lines of their kind."""
    true_sizes, sizes = Counter(true_kinds), Counter(kinds)
    pairs = Counter(zip(true_kinds, kinds, strict=True))
    right = sum(n for (true, found), n in pairs.items() if n == true_sizes[true] == sizes[found])
    return 100 * (1 - right / len(kinds))


def report_templates(options):
    so.compile_kernels("logs")
    row = table("LogTemplates", "Log", "Lines misgrouped, %", "drain3's", "Time / drain3's")
    results = []
    for name, rows in data.json_files(options.data, "logs"):
        lines, true_kinds = zip(*rows, strict=True)
        runs = [best_time(lambda f=f, x=lines: f(x)) for f in (our_kinds, peers.drain_kinds)]
        results.append([misgrouped(true_kinds, kinds) for _, kinds in runs])
        row(name, *results[-1], runs[0][0] / runs[1][0])
    if results:
        row("Mean", *np.mean(results, axis=0).tolist(), None)


def alarm_places(model, events):
    detector = so.SurpriseDetector(model)
    return [t for t, y in enumerate(events) if detector.detect_one({"event": y}).reason]


def report_quiet(options):
    row = table("Alarms in 100,000 healthy events", "Stream", "Alarms")
    rng, n = np.random.default_rng(options.seed), N_EVENTS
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
    row = table("Alarms in 100,000 healthy timed events", "Times", "Alarms")
    for name, times in healthy_times(np.random.default_rng(options.seed), N_EVENTS).items():
        detector = so.SurpriseDetector(so.Predictor(time="time"))
        scores = (detector.detect_one({"time": time, "event": "beat"}) for time in times.tolist())
        row(name, sum(score.reason is not None for score in scores))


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
    for _, series in data.json_files(options.data, "incidents"):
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
    if not (parts := data.sessions(options.data)):
        return
    train, normal, faulty = parts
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
