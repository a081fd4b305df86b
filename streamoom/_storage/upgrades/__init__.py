"""Converts the states that older releases saved into today's. No other code knows an old format.

A converter takes the plain state of one format, and returns that of the next. It need check
nothing, since the model checks the result as it does any state.
"""

from collections.abc import Callable
from typing import Any

from streamoom._storage.upgrades.classifier import upgraded_classifier
from streamoom._storage.upgrades.detector import upgraded_detector
from streamoom._storage.upgrades.oom import upgraded_oom
from streamoom._storage.upgrades.predictors import upgraded_predictor
from streamoom._storage.upgrades.snls import upgraded_forecaster, upgraded_regressor

FORMAT_VERSION = 2

Converter = Callable[[dict[str, Any]], dict[str, Any]]

# By a class's name, and the format that is converted. A class with no entry has not changed.
_CONVERTERS: dict[tuple[str, int], Converter] = {
    ("OOM", 1): upgraded_oom,
    ("SymbolPredictor", 1): upgraded_predictor,
    ("SNLSForecaster", 1): upgraded_forecaster,
    ("SNLSRegressor", 1): upgraded_regressor,
    ("SNMLClassifier", 1): upgraded_classifier,
    ("SurpriseDetector", 1): upgraded_detector,
}


def upgraded(kind: type, state: dict[str, Any]) -> dict[str, Any]:
    """The state of a model of that class, in today's format."""
    names = [base.__name__ for base in kind.__mro__ if base.__module__.startswith("streamoom.")]
    for version in range(state["format"], FORMAT_VERSION):
        for name in names:
            if convert := _CONVERTERS.get((name, version)):
                state = convert(state)
    return state
