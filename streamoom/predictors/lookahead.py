"""The likeliest next symbols, and what may come several symbols ahead."""

import numpy as np

from streamoom._core.symbols import Symbol
from streamoom._native.jit import Floats, Integers
from streamoom.context.ranking import NONE
from streamoom.predictors.engine import Engine
from streamoom.predictors.histories import FIRST_KEYED, FRESH, UNKNOWN, taken
from streamoom.predictors.offers import scratch
from streamoom.predictors.shared import FEW_CODES, NEVER
from streamoom.predictors.step import CLOSE, OBSERVE

# A forecast follows every path while there are at most this many, and a fair sample after that.
MAX_PATHS = 1024
_FEW_SYMBOLS = 200  # up to here, sorting them all is quicker than selecting first
_MIN_PATHS = 64
_MAX_CELLS = 2**19  # paths times symbols, which bounds the time of a step


class _Paths:
    """Histories of their own, beside what the engine has learnt."""

    def __init__(self, engine: Engine, slot: int) -> None:
        self._engine = engine
        self._histories = engine.shared.histories
        self._select(np.array([slot]))

    def _select(self, slots: Integers) -> None:
        rows = np.concatenate([np.full(FIRST_KEYED, FRESH), slots])
        self._histories = taken(self._histories, rows)
        self._histories.heads["pending"] = 0  # or observing would write them to the shared text
        shared = self._engine.shared
        schedule = shared.schedule.copy()  # and no upkeep is ever due
        schedule["due"], schedule["max_text"], schedule["waiting"] = NEVER, 0, 0
        self._pinned = self._engine.pin(
            shared._replace(histories=self._histories, schedule=schedule)
        )

    def keep(self, paths: Integers) -> None:
        self._select(paths + FIRST_KEYED)

    def distribution(self, path: int) -> Floats:
        return self._engine.distribution(FIRST_KEYED + path, self._pinned)

    def draw(self, path: int, point: float, rng: np.random.Generator) -> Symbol:
        """The next symbol at random, given one point from 0 to 1 and a source of more."""
        alphabet, code = self._engine.alphabet, NONE
        if len(alphabet.symbols) > FEW_CODES:
            history = self._pinned.address, FIRST_KEYED + path
            code = self._engine.kernels.draw(*history, scratch.address, int(point * 2**53))
        if code == NONE:
            totals = self.distribution(path).cumsum()
            return alphabet.listed[int(totals.searchsorted(point * totals[-1], "right"))]
        if code != UNKNOWN:
            return alphabet.symbols[code]
        while (symbol := alphabet.listed[rng.integers(len(alphabet.listed))]) in alphabet.codes:
            pass
        return symbol

    def observe(self, path: int, symbol: Symbol) -> None:
        code = self._engine.alphabet.codes.get(symbol, UNKNOWN)
        mode = OBSERVE | CLOSE if symbol in self._engine.ends else OBSERVE
        self._engine.kernels.step(self._pinned.address, FIRST_KEYED + path, code, mode)

    def endings(self, length: int) -> Integers:
        """The last symbols of each path, or -1 where it has none."""
        lengths = self._histories.heads["length"][FIRST_KEYED:, None]
        recent, lags = self._histories.recent[FIRST_KEYED:], np.arange(1, length + 1)
        symbols = np.take_along_axis(recent, (lengths - lags) % recent.shape[1], axis=1)
        return np.where(lags <= lengths, symbols, -1)


def forecast(engine: Engine, slot: int, horizon: int) -> list[Floats]:
    """The marginal distribution at each step, given that no new symbol comes."""
    symbols = engine.alphabet.listed
    limit = min(max(_MAX_CELLS // len(symbols), _MIN_PATHS), MAX_PATHS)
    paths, weights, marginals = _Paths(engine, slot), np.ones(1), []
    orders = [part.markov_order for part in engine.parts if part.markov_order is not None]
    markov = len(orders) == len(engine.parts)
    # A Markov model's paths merge, so it can try every symbol after each and stay within bounds.
    branches = limit * min(len(symbols), 16) if markov else limit
    rng = np.random.default_rng(0)
    while True:
        joint = np.empty((len(weights), len(symbols)))
        for path, weight in enumerate(weights):
            joint[path] = weight * paths.distribution(path)
        marginals.append(joint.sum(axis=0) / joint.sum())
        if len(marginals) == horizon:
            return marginals
        chosen, weights = _thinned(joint.ravel(), branches, rng)
        paths.keep(chosen // len(symbols))
        for path, position in enumerate((chosen % len(symbols)).tolist()):
            paths.observe(path, symbols[position])
        if markov:
            endings = paths.endings(max(*orders, 1))
            _, first, group = np.unique(endings, axis=0, return_index=True, return_inverse=True)
            chosen, weights = _thinned(np.bincount(group, weights).astype(float), limit, rng)
            paths.keep(first[chosen])


def _thinned(weights: Floats, limit: int, rng: np.random.Generator) -> tuple[Integers, Floats]:
    """At most `limit` of the items, with new weights that equal the old ones on average."""
    if len(possible := np.flatnonzero(weights)) <= limit:
        return possible, weights[possible]
    totals = weights.cumsum()
    # A draw of its own in each stratum: evenly spaced ones would fall in step with the symbols.
    teeth = (rng.random(limit) + np.arange(limit)) * (totals[-1] / limit)
    chosen, times = np.unique(totals[:-1].searchsorted(teeth), return_counts=True)
    return chosen, times / limit


def likeliest(engine: Engine, slot: int, k: int) -> list[tuple[Symbol, float]]:
    symbols, address = engine.alphabet.listed, engine.pinned.address
    if (k := min(k, len(symbols) - len(engine.alphabet.vacant))) == 0:
        return []
    if engine.kernels.likeliest(address, slot, scratch.address, k, engine.output):
        return [(symbols[position], proba) for proba, position in scratch.found[:k].tolist()]
    proba = engine.output[: len(symbols)]
    if len(proba) > _FEW_SYMBOLS:
        rivals = np.flatnonzero(proba >= np.partition(proba, -k)[-k])
        ranking = rivals[(-proba[rivals]).argsort(kind="stable")]
    else:
        ranking = (-proba).argsort(kind="stable")
    return [(symbols[position], engine.proba[position]) for position in ranking[:k].tolist()]


def sample(engine: Engine, slot: int, n: int, seed: int | None) -> list[Symbol]:
    paths, rng, drawn = _Paths(engine, slot), np.random.default_rng(seed), []
    for point in rng.random(n).tolist():
        drawn.append(paths.draw(0, point, rng))
        paths.observe(0, drawn[-1])
    return drawn
