"""The time of every call, on small and large inputs, beside the fastest peer that does the job.

A bulk call's time is for each of that many events. Calls for one event go to a model that has
learnt that many, and a "+" means that it learns the event too.
"""

from functools import cache, partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pydivsufsort
from river import anomaly, compose, linear_model, time_series
from statsmodels.tsa.ar_model import ar_select_order

import streamoom as so
from benchmarks import data, peers
from benchmarks.alarms import our_kinds
from benchmarks.jobs import N_FOR_PEERS, N_LATER, Job, Subject, by_alphabet, by_size, rival, subject
from benchmarks.measure import best_time, duration, table
from benchmarks.symbols import learn
from examples.late_cases import help_desk
from examples.log_anomalies import service_log

PREDICTORS = {
    so.Predictor: "predictor",
    so.SuffixTreePredictor: "contexts",
    so.OOMPredictor: "oom",
    so.MarkovPredictor: "markov",
}
KEYED = {"key": "case", "end": data.END}


def proba(model, x, y):
    model.predict_proba_one(x)


def softmax(events):
    cases = [({"case": x.get("case")}, y) for x, y in events[: 2 * N_FOR_PEERS]]
    return rival("river's softmax", peers.LaggedSoftmax, cases).learning("", proba)


def keyed_events(n, size, seed):
    symbols, keys = data.events(n + N_LATER, size, True, seed)
    return [({"case": k}, y) for k, y in zip(keys.tolist(), symbols.tolist(), strict=True)]


def report_text(options):
    so.compile_kernels(*PREDICTORS.values())
    text = max([*data.python_files(), *data.files(options.data)], key=lambda s: len(s.symbols))
    row = table(f"In bulk, on {text.name}", "Model", "A symbol", "Bits", "Time / PPMd's")
    length = len(text.symbols)
    ppmd_time, bits = best_time(lambda: peers.ppmd_bits(text.symbols), budget=1)
    row("PPMd, order 6, in C", duration(ppmd_time / length), bits, 1.0)
    for kind in PREDICTORS:
        seconds, bits = best_time(lambda kind=kind: learn(text, kind), budget=2)
        row(kind.__name__, duration(seconds / length), bits, seconds / ppmd_time)


def bulk_jobs(size, seed, n):
    plain, (symbols, keys) = data.events(n, size, False, seed)[0], data.events(n, size, True, seed)
    packed = plain.astype(np.uint8).tobytes()
    ppmd = Job("PPMd", lambda: peers.ppmd_bits(packed), n) if size <= 256 else None
    for kind in PREDICTORS:
        yield Job(
            f"{kind.__name__}.learn_sequence", lambda m: m.learn_sequence(plain), n, kind, ppmd
        )
    make = partial(so.Predictor, key="case")
    bulk = Job("learn_sequence with keys", lambda m: m.learn_sequence(symbols, keys), n, make)
    yield bulk._replace(peer=ppmd)
    yield Job("evaluate_sequence", lambda m: m.evaluate_sequence(symbols, keys), n, make, bulk)
    frame = pd.DataFrame({"case": keys, "y": symbols})
    yield Job("learn_frame", lambda m: m.learn_frame(frame, "y"), n, make, bulk)

    @cache
    def trained():
        bulk.run(model := make())
        return model

    yield Job("score_sequence", lambda m: m.score_sequence(symbols), n, trained, ppmd)
    yield Job("score_frame", lambda m: m.score_frame(frame, "y"), n, trained, bulk)


def event_jobs(size, seed, n):
    events = keyed_events(n, size, seed)
    peer, few = softmax(events), 1 if size < 256 else 0.1
    for kind in PREDICTORS:
        model = subject(partial(kind, **KEYED), events, f"{kind.__name__}.")
        yield model.learning("codelength_one", kind.codelength_one, peer)
        yield model.learning("predict_proba_one", proba, peer, few)
        yield model.learning("predict_one", lambda m, x, y: m.predict_one(x), peer)
        yield model.learning("top_k(10, exclude)", lambda m, x, y: m.top_k(x, 10, [0]), peer)
    for name, make in {
        "Discard, Predictor": lambda: compose.Discard("id") | so.Predictor(**KEYED),
        "History, SNMLClassifier": lambda: so.History(3, key="case") | so.SNMLClassifier(),
    }.items():
        yield subject(make, events, f"A pipeline of {name}: ").learning("proba", proba, peer, few)


def question_jobs(size, seed, n):
    ended = [(x, data.END if y == 1 else y) for x, y in keyed_events(n, size + 1, seed)]
    model, x = subject(partial(so.Predictor, **KEYED), ended), ended[n - 1][0]
    yield model.each("observe_one", so.Predictor.observe_one)
    yield model.each("skip_one", lambda m, x, y: m.skip_one(x))
    yield model.once("sample, a symbol", lambda m: m.sample(x, 500, seed), 500)
    yield model.once("sample(until_end)", lambda m: m.sample(x, 500, seed, until_end=True))
    yield model.once("forecast_proba, a step", lambda m: m.forecast_proba(x, 3), 3)
    yield model.once("reach_proba_one", lambda m: m.reach_proba_one(x, 2))
    yield model.once("likeliest_path", lambda m: m.likeliest_path(x))
    yield model.once("debug_one", lambda m: m.debug_one(x))
    yield from model.storing()


def tree_jobs(size, seed, n):
    symbols = data.events(n + N_LATER, size, False, seed)[0]
    packed, word = symbols[:n].astype(np.uint8 if size <= 256 else np.uint16), symbols[n - 12 : n]
    offline = Job(
        "divsufsort", lambda: pydivsufsort.kasai(packed, pydivsufsort.divsufsort(packed)), n
    )
    yield Job("extend", lambda tree: tree.extend(symbols[:n]), n, so.SuffixTree, offline)

    def grown():
        (tree := so.SuffixTree()).extend(symbols[:n])
        return tree

    yield Job("append", lambda tree: [*map(tree.append, symbols[n:].tolist())], N_LATER, grown)
    tree = grown()
    for query in tree.__contains__, tree.count, tree.find_all, tree.continuations:
        yield Job(query.__name__, partial(query, word.tolist()))


def record_jobs(seed, n):
    rng = np.random.default_rng(seed)
    log = help_desk((n + N_LATER) // 4, seed).sort_values("when")[: n + N_LATER]
    log = log.assign(**{f"noise {k}": rng.integers(2 + k, size=len(log)) for k in range(28)})
    make = partial(so.Predictor, key="case", end=["close", "cancel"])
    usual = {"time": "when", "attributes": ["desk", "amount"]}
    peer = softmax([(x, x["activity"]) for x in log[:N_LATER].to_dict("records")])
    subjects = {}
    for name, fields in {
        "A time and 2 attributes": usual,
        "A time and 30 attributes": usual | {"attributes": list(log.columns[3:])},
        "A time": {"time": "when"},
        "2 features": {"features": ["desk", "amount"]},
    }.items():
        start, columns = partial(make, **fields), log.columns[: 33 if "30" in name else 5]
        yield Job(
            f"{name}: learn_frame", lambda m: m.learn_frame(log[:n], "activity"), n, start, peer
        )
        events = [(x, x.pop("activity")) for x in log[columns].to_dict("records")]
        subjects[name] = subject(start, events, f"{name}: ")
        yield subjects[name].learning("predict_proba_one", proba, peer)
    model = subjects["A time and 2 attributes"]
    start, arrow = model.make, pa.table(log[:n])
    yield Job("learn_frame on Arrow", lambda m: m.learn_frame(arrow, "activity"), n, start, peer)
    yield Job(
        "learn_frame(guesses)", lambda m: m.learn_frame(arrow, "activity", True), n, start, peer
    )
    model.label, x = "", {"case": log["case"][:n].max()}
    yield model.once("score_frame", lambda m: m.score_frame(arrow, "activity"), n, peer)
    now = log["when"].iloc[n]
    for name, call in {
        "wait_dist_one, a quantile": lambda m: m.wait_dist_one(x).quantile(0.5),
        "wait_dist_one(now), an interval": lambda m: m.wait_dist_one(x, now).interval(0.9),
        "remaining_dist_one, a cdf": lambda m: m.remaining_dist_one(x).cdf(3_600),
        "remaining_dist_one, a sample": lambda m: m.remaining_dist_one(x).sample(),
        "reach_proba_one": lambda m: m.reach_proba_one(x, "escalate"),
        "likeliest_path": lambda m: m.likeliest_path(x),
        "debug_one": lambda m: m.debug_one(x),
        "field_bits": lambda m: m.field_bits,
    }.items():
        yield model.once(name, call)
    yield from model.storing()


def score(model, x):
    model.score_one(x)


def alarm_jobs(seed, n):
    rng, total = np.random.default_rng(seed), n + N_LATER
    codes = data.events(total, 30, False, seed)[0].tolist()
    symbols = [({"event": y},) for y in codes]
    timed = [({"event": y, "time": t, "host": t % (n // 10)},) for t, y in enumerate(codes)]
    numbers = [({"event": y},) for y in rng.normal(0.5, 0.1, total).tolist()]
    hosts = [({**x, "host": t % 10},) for t, (x,) in enumerate(numbers)]
    lines = service_log(total, seed)[0][:total]
    trees = rival("HalfSpaceTrees", partial(anomaly.HalfSpaceTrees, seed=0), numbers)
    peer = trees.learning("", score)
    for name, model, settings, events in (
        ("Symbols", so.Predictor(), {}, symbols),
        ("Symbols, false_alarm_rate", so.Predictor(), {"false_alarm_rate": 0.01}, symbols),
        ("Numbers", so.SNLSForecaster(), {}, numbers),
        ("Numbers of 10 hosts", so.SNLSForecaster(), {"key": "host"}, hosts),
        ("Timed symbols, a key to ten", so.Predictor(key="host", time="time"), {}, timed),
    ):
        detector = subject(so.SurpriseDetector(model, **settings).clone, events, f"{name}: ")
        yield detector.each("detect_one", so.SurpriseDetector.detect_one, peer)
        yield detector.learning("score_one", score, peer)
    yield detector.once("overdue, a key", lambda d: d.overdue(n), n // 10)
    yield from detector.storing()

    drain = Job("drain3", lambda: peers.drain_kinds(lines[:n]), n)
    yield Job("LogTemplates: transform_one +", lambda: our_kinds(lines[:n]), n, peer=drain)
    yield Job("LogTemplates: timestamp", lambda: [*map(so.LogTemplates.timestamp, lines[:n])], n)
    pipeline = so.LogTemplates() | so.SurpriseDetector(so.Predictor())
    raw = subject(
        pipeline.clone, [({"line": line},) for line in lines], "Raw lines, in a pipeline: "
    )
    yield raw.learning("score_one", score, drain)
    whole = [({"events": codes[t : t + 20]},) for t in range(0, total, 20)]
    sessions = Subject(so.SessionDetector, whole[: n // 20], whole[n // 20 :], "Sessions of 20: ")
    yield sessions.learning("score_one", score)
    yield sessions.each("explain_one", so.SessionDetector.explain_one)


def number_jobs(seed, n):
    series = data.hourly(n + N_LATER, seed)
    values = [(y,) for y in series.tolist()]
    winters = rival("HoltWinters", partial(time_series.HoltWinters, 0.3, 0.1, 0.1, 24), values)
    snarimax = rival("SNARIMAX", peers.SNARIMAX, values)

    def ahead(model, y):
        model.forecast(1)

    smoothing = winters.each(".learn_one", time_series.HoltWinters.learn_one)
    for season in None, 1, 24, [24, 168]:
        make, label = partial(so.SNLSForecaster, season=season), f"season={season}: "
        yield Job(
            f"{label}learn_sequence", lambda m: m.learn_sequence(series[:n]), n, make, smoothing
        )
    model = subject(so.SNLSForecaster, values)
    for peer in winters, snarimax:
        yield model.learning("forecast(1)", ahead, peer.learning("", ahead))
    yield model.learning("codelength_one", so.SNLSForecaster.codelength_one, smoothing)
    yield model.each("skip_one", lambda m, y: m.skip_one(), share=0.1)
    peer = winters.once(".forecast", lambda m: m.forecast(24))
    yield model.once("forecast(24)", lambda m: m.forecast(24), peer=peer)
    yield model.once(
        'forecast(24, point="mean")', lambda m: m.forecast(24, point="mean"), peer=peer
    )
    yield model.once("forecast_dist(24)", lambda m: m.forecast_dist(24))
    yield model.once("The next step's interval", lambda m: m.forecast_dist(1)[0].interval())
    yield model.once("A later step's interval", lambda m: m.forecast_dist(2)[1].interval())
    yield from model.storing()
    heated = subject(so.SNLSForecaster, [(y, {"heat": y // 2}) for (y,) in values], "A feature: ")
    yield heated.learning("forecast(1)", lambda m, y, x: m.forecast(1, [x]))

    def guess(model, x, y):
        model.predict_one(x)

    lags = np.lib.stride_tricks.sliding_window_view(series, 11).tolist()
    rows = [(dict(enumerate(row[:-1])), row[-1]) for row in lags]
    bayes = rival("BayesianLinearRegression", linear_model.BayesianLinearRegression, rows)
    peer = bayes.learning("", guess)
    yield subject(so.SNLSRegressor, rows, "SNLSRegressor, 10 features: ").learning(
        "predict_one", guess, peer
    )
    peer = Job("ar_select_order", lambda: ar_select_order(series[:n], 15), n)
    yield Job("select_order", lambda: so.select_order(series[:n], 15), n, peer=peer)


def oom_jobs(seed, n):
    rng = np.random.default_rng(seed)
    hmm = peers.fit_hmm(rng.integers(8, size=1_000), 10, iterations=2)
    plain = so.OOM.from_hmm(hmm.transmat_, hmm.emissionprob_, hmm.startprob_)
    driven = so.OOM.from_hmm(
        [hmm.transmat_, hmm.transmat_[::-1]], hmm.emissionprob_, hmm.startprob_
    )
    inputs = rng.integers(2, size=n + N_LATER)
    outputs = driven.sample(len(inputs), seed, inputs=inputs)
    symbols, given = np.array(outputs[:n]), inputs[:n]
    scoring = Job("hmmlearn", lambda: hmm.score(symbols[:, None]), n)
    sampling = Job("hmmlearn", lambda: hmm.sample(1_000), 1_000)
    for name, call, peer in (
        ("score_sequence", partial(plain.score_sequence, symbols), scoring),
        ("score_sequence(missing)", partial(plain.score_sequence, symbols, missing=0), scoring),
        ("score_sequence(inputs)", partial(driven.score_sequence, symbols, inputs=given), scoring),
        ("sample", partial(plain.sample, n), sampling),
        ("sample(inputs)", partial(driven.sample, n, inputs=given), sampling),
    ):
        yield Job(f"OOM.{name}", call, n, peer=peer)
    events = [({"push": u}, y) for u, y in zip(inputs.tolist(), outputs, strict=True)]
    live = subject(partial(so.OOMPredictor, features=["push"]), events, "OOMPredictor(features).")
    yield live.learning("predict_proba_one", proba, softmax(events))


report_bulk = by_alphabet("In bulk", bulk_jobs, *PREDICTORS.values())
report_events = by_alphabet("One event", event_jobs, *PREDICTORS.values(), "counts")
report_questions = by_alphabet("Predictor's other calls", question_jobs, "predictor")
report_tree = by_alphabet("SuffixTree", tree_jobs, "counts")
report_records = by_size("Records", record_jobs, "records")
report_alarms = by_size("Alarms", alarm_jobs, "predictor", "records", "markov", "numbers", "logs")
report_numbers = by_size("Numbers", number_jobs, "numbers")
report_oom = by_size("OOMs of dimension 10", oom_jobs, "oom")
