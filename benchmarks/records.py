"""Events with times and attributes: the quality of each answer, beside LightGBM."""

import io

import lightgbm
import numpy as np
import pandas as pd

import streamoom as so
from benchmarks import data
from benchmarks.data import END
from benchmarks.measure import table

LEVELS = np.array([0.1, 0.5, 0.9])
N_FITS = 8


def futures(log):
    """What followed each event. The goal is the activity that nearest 40% of the cases have."""
    cases = log.groupby("case")
    goal = (log.groupby("activity")["case"].nunique() / cases.ngroups - 0.4).abs().idxmin()
    is_goal = (log["activity"] == goal)[::-1]
    return goal, pd.DataFrame(
        {
            "next": cases["activity"].shift(-1, fill_value=END),
            "wait": -cases["time"].diff(-1).fillna(0),
            "remaining": cases["time"].transform("max") - log["time"],
            "reach": is_goal.groupby(log["case"]).cumsum() > is_goal,
        }
    ).sort_index()


def our_answers(log, fields, truth, goal, first):
    """Each is asked as soon as the case's latest event has been learnt."""
    model = so.Predictor(
        sorted({*log["activity"], END}), "case", END, time="time", attributes=fields
    )
    answers = []
    for t, (x, following) in enumerate(zip(log.to_dict("records"), truth["next"], strict=True)):
        model.learn_one(x, x["activity"])
        if t >= first:
            waits = np.log1p([*map(model.wait_dist_one(x).quantile, LEVELS)])
            outcomes = model.remaining_dist_one(x).quantile(0.5), model.reach_proba_one(x, goal)
            answers.append((model.codelength_one(x, following), *waits, *outcomes))
        if following == END:
            model.learn_one(x, END)
    return np.array(answers)


def boosted_answers(log, fields, truth, first):
    """From models that are fitted anew, now and then, to all the outcomes known by that time."""
    cases, time = log.groupby("case"), log["time"]
    columns = {name: cases[name].ffill() for name in fields}
    columns |= {f"lag {lag}": cases["activity"].shift(lag) for lag in range(3)}
    columns = {k: v if v.dtype.kind == "f" else v.astype("category") for k, v in columns.items()}
    columns |= {"gap": cases["time"].diff(), "age": time - cases["time"].transform("min")}
    columns |= {"hour": time % 86_400, "day": time // 86_400 % 7, "length": cases.cumcount()}
    features, blocks = pd.DataFrame(columns), []
    codes, symbols = pd.factorize(truth["next"])

    def predicted(rows, target, delay, **settings):
        known = (time + truth[delay] <= time[rows[0]]) & (log.index < rows[0])
        settings |= {"num_leaves": 15, "lambda_l2": 5, "num_threads": 1, "verbose": -1}
        trees = lightgbm.train(settings, lightgbm.Dataset(features[known], target[known]), 80)
        return trees.predict(features.iloc[rows])

    for rows in np.array_split(np.arange(first, len(log)), N_FITS):
        classes = {"objective": "multiclass", "num_class": len(symbols), "min_child_weight": 0.5}
        proba = predicted(rows, codes, "wait", **classes)[np.arange(len(rows)), codes[rows]]
        wait = np.log1p(truth["wait"])
        block = [-np.log2(0.999 * proba + 0.001 / len(symbols))]
        block += [predicted(rows, wait, "wait", objective="quantile", alpha=p) for p in LEVELS]
        block.append(predicted(rows, truth["remaining"], "remaining", objective="l1"))
        block.append(predicted(rows, truth["reach"].astype(int), "remaining", objective="binary"))
        blocks.append(np.transpose(block))
    return np.concatenate(blocks)


def losses(answers, truth):
    under = np.log1p(truth["wait"].to_numpy())[:, None] - answers[:, 1:4]
    return (
        answers[:, 0].mean(),
        (under * (LEVELS - (under < 0))).mean(),
        abs(answers[:, 4] - truth["remaining"]).mean() / 86_400,
        ((answers[:, 5] - truth["reach"]) ** 2).mean(),
    )


def report_logs(options):
    columns = (
        "Next activity, bits",
        "Wait, pinball loss",
        "Remaining, days off",
        "Reach, Brier score",
    )
    row = table("Predictor, and LightGBM", "Log", *columns)
    for name, text in data.case_logs(options.data):
        log = pd.read_csv(
            io.BytesIO(text), keep_default_na=False, na_values="", dtype={"resource": str}
        )
        fields, (goal, truth) = list(log.columns[3:]), futures(log)
        first = max(len(log) // 5, np.flatnonzero(truth["next"] == END)[200])
        ours = losses(our_answers(log, fields, truth, goal, first), truth[first:])
        theirs = losses(boosted_answers(log, fields, truth, first), truth[first:])
        row(name, *(f"{a:.3f}, {b:.3f}" for a, b in zip(ours, theirs, strict=True)))
