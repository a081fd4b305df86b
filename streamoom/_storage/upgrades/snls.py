"""Converts the regressor and the forecaster from format 1."""

from typing import Any

import numpy as np

State = dict[str, Any]

# A feature whose mean is this many deviations from 0 cannot have been absent often.
_FAR_FROM_ZERO = 3.0


def _renamed(fields: State, **old_names: str) -> State:
    return fields | {new: fields[old] for new, old in old_names.items()}


def _columns(fit: State, n_learnt: int) -> State:
    """Format 1 did not record which rows gave a feature, so that is read from the first fit."""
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


def upgraded_forecaster(state: State) -> State:
    fits, panel = state["rebuildable"]["fits"], state["rebuildable"]["panel"]
    return {
        **panel,
        "parameters": state["parameters"],
        "past": state["history"],
        "columns": _columns(fits, state["n_learnt"]),
        "experts": _renamed(panel["experts"], rms="spread"),
        "status": panel["status"] | {"n_learnt": np.array([state["n_learnt"]])},
    }
