"""What a detector asks of a predictor beyond its public methods."""

from streamoom._core.estimator import Features
from streamoom._core.symbols import Symbol
from streamoom.predictors.base import SymbolPredictor


def is_new(model: SymbolPredictor, symbol: Symbol) -> bool:
    return symbol not in model._engine.alphabet.codes


def n_symbols(model: SymbolPredictor) -> int:
    return len(model._engine.alphabet.listed)


def checked_time(model: SymbolPredictor, x: Features, is_needed: bool) -> float:
    """Check all the fields that the model reads, and give the time in seconds, or NaN."""
    assert model._schema
    with model._lock:
        model._schema.read_event(x, is_needed)
        return float(model._engine.shared.inputs.view(float)[-1])


def n_events(model: SymbolPredictor, key: Symbol) -> int:
    """The length of a key's history. A model with no key has only one."""
    slot = model._engine.slot_of(None if model.key is None else key)
    return int(model._engine.shared.histories.heads["length"][slot])
