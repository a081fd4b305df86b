"""Predict the next symbol of a live stream, and say how surprising each one was."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamoom import metrics as metrics
    from streamoom._storage.archive import load as load
    from streamoom._storage.archive import save as save
    from streamoom._storage.state import LoadError as LoadError
    from streamoom.anomaly import SessionDetector as SessionDetector
    from streamoom.anomaly import SurpriseDetector as SurpriseDetector
    from streamoom.classifier import SNMLClassifier as SNMLClassifier
    from streamoom.compiling import compile_kernels as compile_kernels
    from streamoom.context.nml import nml_codelength as nml_codelength
    from streamoom.context.nml import regret as regret
    from streamoom.context.suffix_tree import SuffixTree as SuffixTree
    from streamoom.features import History as History
    from streamoom.logs.templates import LogTemplates as LogTemplates
    from streamoom.oom.learn.fit import fit_oom as fit_oom
    from streamoom.oom.model import OOM as OOM
    from streamoom.predictors.models import MarkovPredictor as MarkovPredictor
    from streamoom.predictors.models import OOMPredictor as OOMPredictor
    from streamoom.predictors.models import Predictor as Predictor
    from streamoom.predictors.models import SuffixTreePredictor as SuffixTreePredictor
    from streamoom.snls.forecaster import SNLSForecaster as SNLSForecaster
    from streamoom.snls.order import order_scores as order_scores
    from streamoom.snls.order import select_order as select_order
    from streamoom.snls.regressor import SNLSRegressor as SNLSRegressor

# Names load on first use: numba and parts of river take long to import.
_HOMES = {
    "History": "features",
    "LoadError": "_storage.state",
    "LogTemplates": "logs.templates",
    "MarkovPredictor": "predictors.models",
    "OOM": "oom.model",
    "OOMPredictor": "predictors.models",
    "Predictor": "predictors.models",
    "SNLSForecaster": "snls.forecaster",
    "SNLSRegressor": "snls.regressor",
    "SNMLClassifier": "classifier",
    "SessionDetector": "anomaly",
    "SuffixTree": "context.suffix_tree",
    "SuffixTreePredictor": "predictors.models",
    "SurpriseDetector": "anomaly",
    "compile_kernels": "compiling",
    "fit_oom": "oom.learn.fit",
    "load": "_storage.archive",
    "nml_codelength": "context.nml",
    "order_scores": "snls.order",
    "regret": "context.nml",
    "save": "_storage.archive",
    "select_order": "snls.order",
}
_MODULES = ("metrics", "plot", "spark", "testing")

__all__ = [*_HOMES, "metrics"]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted(__all__)
