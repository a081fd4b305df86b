"""Says why a predictor expects what it does."""

import numpy as np

from streamoom._core.symbols import brief
from streamoom._native.pinning import Pinned
from streamoom.predictors.engine import Engine
from streamoom.predictors.histories import SCRATCH, UNKNOWN
from streamoom.predictors.step import SCORE


def weights(engine: Engine) -> dict[str, float]:
    names = (part.name for part in engine.parts)
    return dict(zip(names, engine.votes["weight"].tolist(), strict=True))


def explain(engine: Engine, slot: int) -> str:
    lines = [f"{'part':<13}{'weight':>8}  best guess"]
    lines += [
        f"{name:<13}{weight:>8.3f}  {_best_guess(engine, slot, index)}"
        for index, (name, weight) in enumerate(weights(engine).items())
    ]
    shared, code = engine.shared, engine.alphabet.codes.get(engine.guess(slot), UNKNOWN)
    engine.step(slot, code, SCORE)  # the parts then describe how they scored it
    head = shared.histories.heads[slot]
    if head.length == 0 or head.epoch != shared.schedule[0].epoch:
        slot = SCRATCH  # where predicting has just brought it up to date
    for part, vote in zip(engine.parts, engine.votes, strict=True):
        if vote.prior > 0:
            lines += part.describe(shared, slot, engine.alphabet.symbols)
    if forgotten := engine.forgotten:
        counts = ", ".join(f"{name} {count:,}" for name, count in forgotten.items())
        lines.append(f"forgotten at the memory bound: {counts}")
    return "\n".join(lines)


def _best_guess(engine: Engine, slot: int, index: int) -> str:
    symbols, votes = engine.alphabet.listed, engine.votes.copy()
    if votes[index].prior == 0:
        return "asleep"
    votes["weight"] = np.arange(len(votes)) == index
    alone = Pinned(engine.pinned.arrays._replace(votes=votes), engine.kernels)
    proba = engine.distribution(slot, alone)
    if not symbols:
        return "none yet"
    best = proba.argmax()
    return f"{brief(symbols[best])} ({proba[best]:.3f})"
