"""Says why a predictor expects what it does."""

import numpy as np

from streamoom._core.symbols import brief
from streamoom.predictors import histories
from streamoom.predictors.engine import Engine
from streamoom.predictors.mixer import PARTS
from streamoom.predictors.parts import pinned

_SHOWN = 12  # symbols of the longest match


def weights(engine: Engine) -> dict[str, float]:
    held = zip(PARTS, engine.parts.mixer["weight"].tolist(), strict=True)
    return {name: weight for name, weight in held if name in engine.design.parts}


def explain(engine: Engine, slot: int) -> str:
    lines = [f"{'part':<13}{'weight':>8}  best guess"]
    lines += [
        f"{name:<13}{weight:>8.3f}  {_best_guess(engine, slot, name)}"
        for name, weight in weights(engine).items()
    ]
    if "contexts" in engine.design.parts:
        lines.append(_longest_match(engine, slot))
    if engine.reestimator:
        lines.append(f"OOM dimension: {engine.reestimator.dim or 'not yet estimated'}")
    return "\n".join(lines)


def _best_guess(engine: Engine, slot: int, part: str) -> str:
    symbols, mixer = engine.alphabet.listed, engine.parts.mixer.copy()
    mixer["weight"] = np.array(PARTS) == part
    proba = engine.distribution(slot, pinned(engine.parts._replace(mixer=mixer)))
    if not symbols:
        return "none yet"
    best = proba.argmax()
    return f"{brief(symbols[best])} ({proba[best]:.3f})"


def _longest_match(engine: Engine, slot: int) -> str:
    heads = engine.parts.histories.heads
    if heads[slot].length == 0 or heads[slot].generation != engine.parts.stream[0].generation:
        slot = histories.SCRATCH  # where predicting has just brought it up to date
    length, source = min(heads[slot].matched, heads[slot].length), heads[slot].source
    codes = engine.text[source - min(length, _SHOWN) : source].tolist()
    shown = " ".join(brief(engine.alphabet.symbols[code]) for code in codes)
    return f"longest matching context: {length} symbols" + (f", ending {shown}" if codes else "")
