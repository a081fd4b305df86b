"""Which symbols a predictor has met."""

from streamoom._core.symbols import Symbol
from streamoom.predictors.base import SymbolPredictor


def is_new(model: SymbolPredictor, symbol: Symbol) -> bool:
    return symbol not in model._engine.alphabet.codes


def n_symbols(model: SymbolPredictor) -> int:
    return len(model._engine.alphabet.listed)
