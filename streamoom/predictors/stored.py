"""A predictor's saved state. docs/format.md describes it.

"lasting" holds what every later release can use. "working" holds the context part's tables and
the mixer, in this release's layout; a release with another layout learns them again from the text.
"""

import numpy as np

from streamoom._native.jit import Codes, Records
from streamoom._storage.state import State, checked_array, checked_int, columns, fill, require
from streamoom.context import counts, table, ukkonen
from streamoom.predictors import blend, histories
from streamoom.predictors.engine import Engine
from streamoom.predictors.histories import PIECE, UNKEYED, UNKNOWN
from streamoom.predictors.latent import new_latent
from streamoom.predictors.parts import Design, Parts
from streamoom.predictors.step import CLOSE, LEARN, TEXT_PER_STEP

LAYOUT = 1  # raise it with any change to the meaning of "working"

_CENSUS = ("tally", "gain", "used")
_HISTORY = ("length", "seen", "written_to", "used", "version", "pending")
_MATCH = ("generation", "hits", "node", "matched", "source")
_MIXER = ("weight", "product", "bits", "recent_bits")
_STREAM = ("clock", "n_new", "gains", "written", "usual_gap", "generation")


def export(engine: Engine) -> State:
    parts, alphabet = engine.parts, engine.alphabet
    slots = [UNKEYED, *engine.keys.slots.values()]
    heads = parts.histories.heads[slots]
    lasting = {
        "symbols": list(alphabet.symbols),
        "census": columns(parts.census[: len(alphabet.symbols)], _CENSUS),
        "stream": columns(parts.stream, _STREAM),
        "hand": alphabet.hand,
        "n_forgotten_symbols": alphabet.n_forgotten,
        "text": engine.text.copy(),
        "keys": list(engine.keys.slots),
        "n_dropped_keys": engine.keys.n_dropped,
        "histories": columns(heads, _HISTORY),
        "recent": parts.histories.recent[slots],
        "states": parts.histories.states[slots],
        "counts": {
            **table.exported(parts.counts.table),
            "words": parts.counts.words[: parts.counts.table.head[0].n_rows].copy(),
            "n_births": int(parts.counts.head[0].n_births),
        },
        "oom": engine.reestimator.export() if engine.reestimator else None,
        "sweep": int(parts.schedule[0].sweep),
        "reviewed": int(parts.schedule[0].reviewed),
    }
    working = {
        "layout": LAYOUT,
        "tree_steps": int(parts.tree.progress[0].steps),
        "matches": columns(heads, _MATCH),
        "mixer": columns(parts.mixer, _MIXER),
    }
    if "contexts" in engine.design.parts:
        working["lines"] = table.exported(parts.blend.table)
        working["weights"] = columns(parts.blend.weights)
        working["sets"] = columns(parts.blend.sets)
    return {"lasting": lasting, "working": working}


def restore(engine: Engine, state: State) -> None:
    """Fill a new engine."""
    lasting, working = state["lasting"], state["working"]
    _restore_alphabet(engine, lasting)
    slots = _restore_keys(engine, lasting)
    parts, known = engine.parts, len(engine.alphabet.symbols)
    text = checked_array(lasting["text"], "the text", np.int32, (None,), ukkonen.GAP, known - 1)
    require(len(text) <= engine.budget.max_text + TEXT_PER_STEP, "the text's length")
    parts = parts._replace(
        tree=ukkonen.new_tree(text), counts=_counts(parts.counts, lasting["counts"])
    )
    heads = _histories(engine, slots, lasting)
    clock = int(parts.stream[0].clock)
    parts.schedule["sweep"] = checked_int(lasting["sweep"], "the schedule")
    if engine.reestimator:
        engine.reestimator.restore(lasting["oom"], known)
        parts = parts._replace(latent=new_latent(engine.reestimator.bank, parts.census))
        latest = min(clock, engine.reestimator.due - 1)
        parts.schedule["reviewed"] = checked_int(lasting["reviewed"], "the schedule", 0, latest)
    if working["layout"] == LAYOUT:
        parts = _with_working(parts, heads, working, "contexts" in engine.design.parts)
    else:
        heads["generation"] = -1
        parts = parts._replace(tree=ukkonen.indexed(parts.tree))
        if "contexts" in engine.design.parts:
            parts = parts._replace(blend=_relearnt(engine, text))
    parts.histories.heads[slots] = heads
    engine.install(parts)
    engine.upkeep()  # if it was due when the model was saved


def _restore_alphabet(engine: Engine, state: State) -> None:
    alphabet, symbols = engine.alphabet, state["symbols"]
    require(type(symbols) is list, "the list of symbols")
    for symbol in symbols:
        alphabet.check(symbol)
    require(
        len(set(symbols)) == len(symbols) and alphabet.fits(symbols, 1.0), "the list of symbols"
    )
    if alphabet.symbols:
        require(symbols == alphabet.symbols, "the list of symbols")
    else:
        engine.admit(symbols)
    alphabet.hand = checked_int(state["hand"], "the alphabet's hand")
    alphabet.n_forgotten = checked_int(state["n_forgotten_symbols"], "a count")
    census = fill(engine.parts.census[: len(symbols)], state["census"], _CENSUS)
    stream = fill(engine.parts.stream, state["stream"], _STREAM)
    require(stream[0].n_new <= stream[0].clock, "the stream's counts")
    stream["known"], stream["tally"] = len(symbols), census["tally"].sum()


def _restore_keys(engine: Engine, state: State) -> list[int]:
    keys = state["keys"]
    require(type(keys) is list, "the list of keys")
    for key in keys:
        engine.keys.check(key)
    require(len(set(keys)) == len(keys) and engine.keys.fits(keys), "the list of keys")
    engine.keys.n_dropped = checked_int(state["n_dropped_keys"], "a count")
    return [UNKEYED, *map(engine.open, keys)]


def _histories(engine: Engine, slots: list[int], state: State) -> Records:
    _, recent, states = engine.parts.histories
    shape = len(slots), recent.shape[1]
    recent[slots] = checked_array(state["recent"], "a history", np.int32, shape, ukkonen.START)
    states[slots] = checked_array(
        state["states"], "a state", np.float32, (shape[0], states.shape[1])
    )
    heads = np.zeros(len(slots), histories.HEAD)
    fill(heads, state["histories"], _HISTORY, signed=("seen", "written_to", "version"))
    require((heads["pending"] < (PIECE if engine.budget.max_text else 1)).all(), "a history")
    return heads


def _counts(empty: counts.Counts, state: State) -> counts.Counts:
    restored = counts.with_room(
        empty._replace(table=table.restored(empty.table, state, ["symbol"])), 0
    )
    rows = restored.table.rows[: restored.table.head[0].n_rows]
    require(
        (rows["origin"][rows["symbol"] != counts.CONTEXT] < len(rows)).all(), "a pair's context"
    )
    shape = len(rows), len(empty.context)
    restored.words[: len(rows)] = checked_array(state["words"], "a context", np.int32, shape, -1)
    restored.head["n_births"] = checked_int(state["n_births"], "a count")
    return restored


def _with_working(parts: Parts, heads: Records, state: State, has_contexts: bool) -> Parts:
    length, generation = len(parts.tree.text), parts.stream[0].generation
    tree = ukkonen.indexed(parts.tree, checked_int(state["tree_steps"], "the tree", 0, 2 * length))
    fill(heads, state["matches"], _MATCH, signed=["generation"])
    live = heads[heads["generation"] >= generation]
    require((live["generation"] == generation).all(), "a match")
    require((live["node"] < tree.progress[0].n_nodes).all(), "a match")
    require((tree.nodes["depth"][live["node"]] <= live["matched"]).all(), "a match")
    require(((live["matched"] <= live["source"]) & (live["source"] <= length)).all(), "a match")
    mixer = fill(parts.mixer, state["mixer"], _MIXER)
    require(((mixer["weight"] > 0) == (mixer["prior"] > 0)).all(), "the mixer")
    require((mixer["product"] > 0).all() and np.isclose(mixer["weight"].sum(), 1), "the mixer")
    if not has_contexts:
        return parts._replace(tree=tree)
    fill(parts.blend.weights, state["weights"], signed=["weight"])
    fill(parts.blend.sets, state["sets"], signed=["estimate", "recency"])
    lines = table.restored(parts.blend.table, state["lines"], ["logits"])
    return parts._replace(tree=tree, blend=parts.blend._replace(table=lines))


def _relearnt(engine: Engine, text: Codes) -> blend.Blend:
    """The context part of a predictor that has learnt just this text."""
    learner = Engine(Design(("uniform", "contexts")), None, False, None, 2 * sum(engine.budget))
    learner.admit(range(len(engine.alphabet.symbols)))
    learner.parts.stream["known"] = len(engine.alphabet.symbols)
    learner.install(learner.parts._replace(blend=engine.parts.blend))
    for piece in np.split(text, np.flatnonzero(text < 0)):
        codes = piece[piece >= 0]
        slots = np.full(len(codes), UNKEYED, np.int32)
        learner.run(slots, codes, UNKNOWN, LEARN, np.empty(len(codes)))
        learner.step(UNKEYED, UNKNOWN, CLOSE)
    return learner.parts.blend
