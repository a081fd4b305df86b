"""Compiles kernels before they are needed."""

import logging
import threading
import warnings

# Each is a function in `rehearsals`, which takes too long to import for `streamoom --help`.
USES = ("predictor", "records", "contexts", "markov", "oom", "numbers", "logs", "counts")


def compile_kernels(*uses: str) -> None:
    """Compile kernels now, so that no later call has to, in this process or in another.

    Those that are in the cache on disk are only loaded. If new ones cannot be kept there, a
    `RuntimeWarning` says so.

    Parameters
    ----------
    uses
        What to prepare, by default everything. A model's use includes a `SurpriseDetector` on it.

        - "predictor": `Predictor` without features, attributes or a time
        - "records": `Predictor` with any of them
        - "contexts": `SuffixTreePredictor`
        - "markov": `MarkovPredictor` and `SessionDetector`
        - "oom": `OOMPredictor`, `OOM` and `fit_oom`
        - "numbers": `SNLSForecaster`, `SNLSRegressor`, `select_order` and `order_scores`
        - "logs": `LogTemplates`
        - "counts": `SNMLClassifier`, `SuffixTree`, `nml_codelength` and `regret`

    Examples
    --------
    >>> import streamoom as so
    >>> so.compile_kernels("logs", "counts")
    """
    for use in uses:
        if not isinstance(use, str) or use not in USES:
            raise ValueError(f"a use must be one of {', '.join(map(repr, USES))}, not {use!r}")
    from streamoom._native.cache import KernelCache
    from streamoom.compiling import rehearsals

    def is_from_elsewhere(_: logging.LogRecord) -> bool:
        return threading.get_ident() != thread

    # The spare models are made to forget, which is no news to the caller.
    thread, logger = threading.get_ident(), logging.getLogger("streamoom")
    logger.addFilter(is_from_elsewhere)
    n_unsaved = KernelCache.n_unsaved
    try:
        for use in dict.fromkeys(uses or USES):
            getattr(rehearsals, use)()
    finally:
        logger.removeFilter(is_from_elsewhere)
    if KernelCache.n_unsaved > n_unsaved:
        warnings.warn(
            "the kernels could not be kept for later processes: "
            "set NUMBA_CACHE_DIR to a folder that is writable and has room",
            RuntimeWarning,
            stacklevel=2,
        )
