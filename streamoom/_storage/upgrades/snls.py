"""Converts the regressor and the forecaster from format 1."""

from typing import Any

import numpy as np

State = dict[str, Any]

# A feature whose mean is this many deviations from 0 cannot have been absent often.
_FAR_FROM_ZERO = 3.0
_N_MEDIANS = 4


def _renamed(fields: State, **old_names: str) -> State:
    return fields | {new: fields[old] for new, old in old_names.items()}


def _columns(fit: State, n_learnt: int) -> State:
    """A fit's columns. Format 1 lacks the features' usage, so that is read from the first fit."""
    features = slice(1, 1 + len(fit["features"]))
    precision, origin, used = fit["precision"][0], fit["origin"][0], fit["last_used"][features]
    upper = np.eye(len(precision))
    upper[np.triu_indices_from(upper, 1)] = fit["upper"][0]
    with np.errstate(all="ignore"):
        roots = np.where(precision > 0, precision[0] / precision, 0)
        deviation = np.hypot.reduce(roots[1:, None] * upper[1:], axis=0)[features]
        mean = (origin + upper[0])[features]
        always = (used == n_learnt) & (abs(mean) > _FAR_FROM_ZERO * deviation)
    usage = {
        "n_given": np.where(always, n_learnt, 0),
        "first_given": always.astype(np.int64),
        "last_given": used,
        "last_used": used,
        "last_value": origin[features],
        "varies": always & (deviation > 0),
    }
    return {"features": fit["features"], "upper": fit["upper"], "columns": fit, "usage": usage}


def upgraded_regressor(state: State) -> State:
    status = _renamed(state["status"], rms="spread")
    return state | {"fit": _columns(state["fit"], status["n_learnt"].item()), "status": status}


def _with_smoothed_expert(experts: State) -> State:
    """The experts, and one with no record that stands for the smoothers."""
    at = len(experts["weight"]) - _N_MEDIANS
    return {name: np.insert(column, at, 0) for name, column in experts.items()}


def _last_values(history: State) -> State:
    """What the history holds of the series. The usual cycle stands for the one before the last."""
    steps, season = history["steps"].item(), len(history["cycle"])
    values = history["recent"][:steps][::-1]
    if len(values) < min(2 * season, steps):
        cycles = [np.roll(history[name], -steps) for name in ("usual", "tamed")]
        values = np.concatenate(cycles)[-steps:]
    return {"values": values, "missing": np.zeros(len(values), bool)}


def upgraded_forecaster(state: State) -> State:
    """Convert format 1, which had no smoothers. They will learn the values that were kept."""
    fits, panel = state["rebuildable"]["fits"], state["rebuildable"]["panel"]
    history, season, status = state["history"], state["parameters"]["season"], panel["status"]
    status = status | {"n_learnt": np.array([state["n_learnt"]])}
    experts = _with_smoothed_expert(_renamed(panel["experts"], rms="spread"))
    nothing = {"values": np.zeros(0), "missing": np.zeros(0, bool)}
    return {
        "parameters": state["parameters"],
        "seasons": [] if season is None else [season],
        "past": history,
        "columns": _columns(fits, state["n_learnt"]),
        "ensemble": panel | {"experts": experts, "status": status},
        "replay": _last_values(history),
        "window": nothing | {"size": 0},
    }
