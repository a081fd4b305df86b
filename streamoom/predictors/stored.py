"""A predictor's saved state. docs/format.md describes it.

Each part saves itself under its name. A part that a state lacks starts afresh, and whatever no
longer fits the budget is dropped as it would be on a live stream, but symbols and keys are kept.
"""

from typing import Annotated, NamedTuple

import numpy as np

from streamoom._native.jit import Floats32, Records
from streamoom._storage.fields import UNLIMITED, Saved, exported, fill, restored
from streamoom._storage.state import State, checked_array, checked_int, require
from streamoom.context.ukkonen import START
from streamoom.predictors import mixer
from streamoom.predictors.engine import Engine
from streamoom.predictors.histories import SHARED_FIELDS, UNKEYED, taken
from streamoom.predictors.parts.interface import Part


class _Losses(NamedTuple):
    n_dropped_keys: Annotated[int, Saved()]
    n_forgotten_symbols: Annotated[int, Saved()]


def export(engine: Engine) -> State:
    shared, symbols = engine.shared, engine.alphabet.symbols
    slots = [UNKEYED, *engine.keys.entries.values()]
    heads, recent, states, features = taken(shared.histories, slots)
    return {
        "symbols": list(symbols),
        "totals": exported(shared.symbols[: len(symbols)]),
        "stream": exported(shared.stream),
        "keys": list(engine.keys.entries),
        "histories": {**exported(heads[SHARED_FIELDS]), "recent": recent, "features": features},
        "text": engine.text.export(),
        "schedule": exported(shared.schedule),
        "losses": exported(_Losses(engine.keys.n_dropped, engine.alphabet.n_forgotten)),
        "budget": exported(engine.budget),
        "quotas": {each.name: q for each, q in zip(engine.holders, engine.quotas, strict=True)},
        "parts": {
            part.name: {
                "vote": exported(engine.votes[k : k + 1]),
                "histories": exported(heads[list(part.history_fields) or ["epoch"]]),
                "states": _own_states(engine, k, states).copy(),
                "own": part.export(),
            }
            for k, part in enumerate(engine.parts)
        },
    }


def restore(engine: Engine, state: State) -> None:
    """Fill a new engine."""
    engine.keys.n_dropped, engine.alphabet.n_forgotten = restored(_Losses, state["losses"])
    _restore_symbols(engine, state)
    slots = _restore_keys(engine, state)
    engine.text.restore(state["text"], len(engine.alphabet.symbols))
    shared = engine.shared._replace(tree=engine.text.tree)
    fill(shared.schedule, state["schedule"])
    heads, recent, states, features = taken(shared.histories, slots)
    fill(heads[SHARED_FIELDS], state["histories"])
    recent = checked_array(state["histories"]["recent"], "a history", np.int32, recent.shape, START)
    features = checked_array(
        state["histories"]["features"], "a history", np.int32, features.shape, *UNLIMITED
    )
    require(engine.text.memory_share or not heads["pending"].any(), "a history")
    for index, part in enumerate(engine.parts):
        _restore_beside(engine, index, part, state["parts"].get(part.name), heads, states)
    for array, rows in zip(shared.histories, (heads, recent, states, features), strict=True):
        array[slots] = rows
    for part in engine.parts:
        if part.name in state["parts"]:
            part.restore(state["parts"][part.name]["own"], shared)
    if state["parts"].keys() != {part.name for part in engine.parts}:
        mixer.normalise(engine.votes)
    weights, priors = engine.votes["weight"], engine.votes["prior"]
    require(np.allclose([weights.sum(), priors.sum()], 1), "the mixer")
    never_sleep = np.array([part.sleep is None for part in engine.parts])
    require(((weights > 0) == (priors > 0)).all() and priors[never_sleep].all(), "the mixer")
    engine.share_out(_quotas(engine, state["quotas"]))
    engine.is_forgetting = bool(engine.forgotten)
    engine.install(shared)
    engine.upkeep()  # if it was due when the model was saved
    engine.keep_to_budget()


def _restore_symbols(engine: Engine, state: State) -> None:
    alphabet, symbols = engine.alphabet, state["symbols"]
    require(type(symbols) is list, "the list of symbols")
    known = [symbol for symbol in symbols if symbol is not None]
    for symbol in known:
        alphabet.check(symbol)
    require(len(set(known)) == len(known), "the list of symbols")
    engine.reserve_codes(len(symbols))
    if alphabet.positions is None:
        alphabet.rebuild(symbols)
    elif not alphabet.symbols:
        engine.admit(known)
    require(symbols == alphabet.symbols, "the list of symbols")
    totals = fill(engine.shared.symbols[: len(symbols)], state["totals"])
    if alphabet.positions is None:
        require(np.flatnonzero(totals["tally"] == 0).tolist() == alphabet.vacant[::-1], "a count")
    stream = fill(engine.shared.stream, state["stream"])[0]
    require(stream.n_new <= stream.clock, "the stream's counts")
    stream.n_codes, stream.n_known, stream.tally = len(symbols), len(known), totals["tally"].sum()


def _restore_keys(engine: Engine, state: State) -> list[int]:
    keys, budget = state["keys"], fill(engine.budget, state["budget"], bound=engine.budget.bound)
    require(type(keys) is list, "the list of keys")
    for key in keys:
        engine.keys.check(key)
    require(len(set(keys)) == len(keys), "the list of keys")
    # Even above today's ceilings: the tables give way.
    budget.symbols = max(budget.symbols, engine.alphabet.nbytes)
    budget.keys = max(budget.keys, engine.keys.needed_bytes(keys))
    require(budget.is_viable(engine.reserved_bytes), "the memory for symbols and keys")
    return [UNKEYED, *map(engine.open, keys)]


def _own_states(engine: Engine, index: int, states: Floats32) -> Floats32:
    first = engine.votes[index].state
    return states[:, first : first + engine.parts[index].state_width]


def _restore_beside(
    engine: Engine, index: int, part: Part, state: State | None, heads: Records, states: Floats32
) -> None:
    """Take back what the engine holds for a part: its vote, and its share of each history."""
    if state is None:
        # If it can, it sleeps until the next trial, so that the model goes on as it was.
        vote = engine.votes[index]
        vote.weight = vote.prior = vote.earning = 0.0
        if part.sleep is None:
            mixer.put_on_trial(vote)
        return
    fill(engine.votes[index : index + 1], state["vote"])
    if part.history_fields:
        fill(heads[list(part.history_fields)], state["histories"])
    own = _own_states(engine, index, states)
    own[...] = checked_array(state["states"], "a state", np.float32, own.shape, *UNLIMITED)


def _quotas(engine: Engine, saved: State) -> list[int]:
    """Those that were saved, if today's budget can honour them."""
    budget, holders, reserved = engine.budget, engine.holders, engine.reserved_bytes
    if list(saved) == [holder.name for holder in holders]:
        quotas = [checked_int(quota, "a quota") for quota in saved.values()]
        suffice = all(quota >= budget.least_quota for quota in quotas)
        if suffice and sum(quotas) <= budget.for_tables(reserved):
            return quotas
    return engine.fair_quotas()
