"""Builds a forecaster's arrays, rebuilds them when its seasons change, and saves them."""

import numpy as np

from streamoom._native.jit import Floats
from streamoom._storage.fields import exported, fill, restored
from streamoom._storage.state import State, checked_array, checked_int
from streamoom.snls.bands import FARTHEST
from streamoom.snls.ensemble import MEDIAN_WINDOWS, N_OTHERS, RECIPES, new_ensemble
from streamoom.snls.factor import LARGEST, Factors, new_factors, with_fits
from streamoom.snls.means import new_moments
from streamoom.snls.past import Past, new_past, push_all
from streamoom.snls.recursion import new_recursion
from streamoom.snls.smoothers import new_smoothers
from streamoom.snls.smoothing import replay
from streamoom.snls.steps import Machinery
from streamoom.snls.trials import new_trials
from streamoom.snls.window import LONGEST_WINDOW, interpolated, new_window


def new_machinery(max_order: int, seasons: tuple[int, ...], window: int) -> Machinery:
    """The autoregressions see the shortest season, and the smoothers all of them."""
    ensemble, lags = new_ensemble(max_order, bool(seasons)), max(max_order, 1)
    past = new_past(max(lags, *MEDIAN_WINDOWS), min(seasons, default=0))
    width = 2 + len(past.seasonal) + lags
    return Machinery(
        new_factors(len(ensemble.fits), width),
        past,
        ensemble,
        new_smoothers(seasons),
        new_trials(),
        new_moments(),
        new_window(window),
        new_recursion(width, lags, FARTHEST),
    )


def with_factors(model: Machinery, factors: Factors) -> Machinery:
    recursion = new_recursion(len(factors.row), model.ensemble.status["lags"].item(), FARTHEST)
    return model._replace(factors=factors, recursion=recursion)


def with_seasons(old: Machinery, seasons: tuple[int, ...]) -> Machinery:
    """A model with other seasons, whose smoothers have learnt the old one's full window.

    The autoregressions that see no season go on. The others start afresh if theirs has changed.
    """
    values, orders = old.window.values, old.ensemble.status["orders"].item()
    new = new_machinery(orders - 1, seasons, window=0)
    new.smoothers.status["signed"] = old.smoothers.status["signed"]
    replay(new.smoothers, values)
    new.trials.scores[0] = old.trials.scores[0]
    new.smoothers.status["renewed"] = True
    if len(new.past.cycle) == len(old.past.cycle):
        return old._replace(smoothers=new.smoothers, trials=new.trials)
    push_all(new.past, interpolated(values))
    new.past.recent[:] = old.past.recent
    ensemble, plain = new.ensemble, len(RECIPES)
    ensemble.fits[:plain] = old.ensemble.fits[:plain]
    for kept in slice(plain * orders), slice(-N_OTHERS, None):
        ensemble.experts[kept] = old.ensemble.experts[kept]
    ensemble.experts["miss"][plain * orders : -N_OTHERS] = old.ensemble.status["typical"]
    new.moments[:] = old.moments
    ensemble.status[:], ensemble.deficits[:] = old.ensemble.status, old.ensemble.deficits
    at = len(old.factors.row) - 1 - ensemble.status["lags"].item() - len(old.past.seasonal)
    width = len(old.factors.row) - len(old.past.seasonal) + len(new.past.seasonal)
    return with_factors(new, with_fits(old.factors, plain, len(ensemble.fits), at, width))


def _records(model: Machinery) -> State:
    ensemble, smoothers, trials = model.ensemble, model.smoothers, model.trials
    return {
        "ensemble": {name: getattr(ensemble, name) for name in ("fits", "experts", "status")},
        "smoothers": {n: getattr(smoothers, n) for n in ("views", "seasons", "bands", "status")},
        "trials": trials._asdict() | {"moments": model.moments},
    }


def export_machinery(model: Machinery) -> State:
    """All but the factors, which are saved with their features."""
    state: State = {
        part: {name: exported(records) for name, records in members.items()}
        for part, members in _records(model).items()
    }
    values, smoothers = model.window.values[: model.window.filled[0]], model.smoothers
    state["ensemble"]["deficits"] = model.ensemble.deficits.copy()
    state["smoothers"] |= {"changes": smoothers.changes.copy(), "jumped": smoothers.jumped.copy()}
    window = {"values": np.nan_to_num(values), "missing": np.isnan(values)}
    return state | {
        "past": exported(model.past),
        "window": window | {"size": len(model.window.values)},
    }


def _checked_values(state: State) -> Floats:
    values: Floats = checked_array(state["values"], "values", float, (None,), -LARGEST, LARGEST)
    values[1:][checked_array(state["missing"], "missing", bool, values.shape)[1:]] = np.nan
    return values


def restore_machinery(model: Machinery, state: State) -> Machinery:
    """Fill a new model. A state may hold values to `replay` in place of its smoothers."""
    length, season, _, _, columns, _ = map(len, model.past)
    past = restored(Past, state["past"], length=length, season=season, columns=columns)
    records, smoothers, deficits = _records(model), model.smoothers, model.ensemble.deficits
    if "replay" in state:
        replay(smoothers, _checked_values(state["replay"]))
        del records["smoothers"], records["trials"]
    else:
        for name, low, high in ("changes", None, None), ("jumped", -1, 1):
            array = getattr(smoothers, name)
            array[:] = checked_array(
                state["smoothers"][name], name, array.dtype, array.shape, low, high
            )
    for part, members in records.items():
        for name, each in members.items():
            fill(each, state[part][name])
    deficits[:] = checked_array(state["ensemble"]["deficits"], "deficits", float, deficits.shape, 0)
    first = len(model.window.values)
    size = checked_int(
        state["window"]["size"], "the window's size", 0, LONGEST_WINDOW if first else 0
    )
    size = max(size, first)
    return model._replace(past=past, window=new_window(size, _checked_values(state["window"])))
