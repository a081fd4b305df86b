"""The likeliest next symbols, and what may come several symbols ahead."""

from collections.abc import Iterable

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
MAX_PATH_LENGTH = 1_000
_BEAM = 32
_NEGLIGIBLE = 1e-3


class _Paths:
    """Histories of their own, beside what the engine has learnt."""

    def __init__(self, engine: Engine, slot: int) -> None:
        self._engine = engine
        self._histories = engine.shared.histories
        # Features stay as they are, and nothing else is known about the events to come.
        self._inputs = engine.shared.inputs.copy()
        self._inputs.view(np.float64)[engine.n_features :] = np.nan
        self._select(np.array([slot]))

    def _select(self, slots: Integers) -> None:
        rows = np.concatenate([np.full(FIRST_KEYED, FRESH), slots])
        self._histories = taken(self._histories, rows)
        self._histories.heads["pending"] = 0  # or observing would write them to the shared text
        shared = self._engine.shared
        schedule = shared.schedule.copy()  # and no upkeep is ever due
        schedule["due"], schedule["max_text"], schedule["waiting"] = NEVER, 0, 0
        self._pinned = self._engine.pin(
            shared._replace(histories=self._histories, schedule=schedule, inputs=self._inputs)
        )

    def keep(self, paths: Integers) -> None:
        self._select(paths + FIRST_KEYED)

    def distribution(self, path: int) -> Floats:
        return self._engine.distribution(FIRST_KEYED + path, self._pinned)

    def joint(self, weights: Floats) -> Floats:
        """Each path's distribution of the next symbol, times its weight."""
        joint = np.empty((len(weights), len(self._engine.alphabet.listed)))
        for path, weight in enumerate(weights):
            joint[path] = weight * self.distribution(path)
        return joint

    def branch(self, cells: Integers) -> None:
        """Keep a path for each of those cells of `joint`, followed by the cell's symbol."""
        symbols = self._engine.alphabet.listed
        self.keep(cells // len(symbols))
        for path, position in enumerate((cells % len(symbols)).tolist()):
            self.observe(path, symbols[position])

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


def _most_paths(n_symbols: int) -> int:
    return min(max(_MAX_CELLS // n_symbols, _MIN_PATHS), MAX_PATHS)


def forecast(engine: Engine, slot: int, horizon: int) -> list[Floats]:
    """The marginal distribution at each step, given that no new symbol comes."""
    symbols = engine.alphabet.listed
    limit = _most_paths(len(symbols))
    paths, weights, marginals = _Paths(engine, slot), np.ones(1), []
    orders = [part.markov_order for part in engine.parts if part.markov_order is not None]
    markov = len(orders) == len(engine.parts)
    # A Markov model's paths merge, so it can try every symbol after each and stay within bounds.
    branches = limit * min(len(symbols), 16) if markov else limit
    rng = np.random.default_rng(0)
    while True:
        joint = paths.joint(weights)
        marginals.append(joint.sum(axis=0) / joint.sum())
        if len(marginals) == horizon:
            return marginals
        chosen, weights = _thinned(joint.ravel(), branches, rng)
        paths.branch(chosen)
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


def sample(engine: Engine, slot: int, n: int, seed: int | None, until_end: bool) -> list[Symbol]:
    paths, rng, drawn = _Paths(engine, slot), np.random.default_rng(seed), []
    for point in rng.random(n).tolist():
        drawn.append(paths.draw(0, point, rng))
        if until_end and drawn[-1] in engine.ends:
            break
        paths.observe(0, drawn[-1])
    return drawn


def _positions(engine: Engine, symbols: Iterable[Symbol]) -> list[int]:
    """Those of the symbols that have a probability, as places in a distribution."""
    known = engine.alphabet.positions or engine.alphabet.codes
    return sorted(known[symbol] for symbol in symbols if symbol in known)


def reach(engine: Engine, slot: int, symbol: Symbol) -> float:
    """The probability that a symbol comes before the end, given that no new symbol does.

    It follows a fair sample of the paths, until those that have met neither hardly matter.
    """
    symbols, goal = engine.alphabet.listed, _positions(engine, [symbol])
    if not goal:
        return 0.0
    ends, limit = _positions(engine, engine.ends - {symbol}), _most_paths(len(symbols)) // 4
    paths, weights, rng = _Paths(engine, slot), np.ones(1), np.random.default_rng(0)
    reached = missed = 0.0
    for _ in range(MAX_PATH_LENGTH):
        joint = paths.joint(weights)
        reached, missed = reached + joint[:, goal].sum(), missed + joint[:, ends].sum()
        joint[:, goal + ends] = 0
        if (undecided := joint.sum()) < _NEGLIGIBLE:
            break
        chosen, weights = _thinned(joint.ravel(), int(limit * undecided) + _BEAM, rng)
        weights *= undecided / weights.sum()
        paths.branch(chosen)
    return float(reached / (reached + missed))


def likeliest_path(engine: Engine, slot: int) -> list[Symbol]:
    """The likeliest continuation that ends, as far as a beam search can tell."""
    symbols, ends = engine.alphabet.listed, _positions(engine, engine.ends)
    if not ends:
        raise ValueError("there is no path to the end: the model has learnt no end symbol yet")
    paths, weights, prefixes = _Paths(engine, slot), np.ones(1), [[]]  # type: ignore[var-annotated]
    best, bar = [], 0.0  # the probability of the best that has ended, on the scale of `weights`
    for _ in range(MAX_PATH_LENGTH):
        joint = paths.joint(weights)
        path, end = divmod(int(joint[:, ends].argmax()), len(ends))
        if joint[path, ends[end]] > bar:
            best, bar = [*prefixes[path], symbols[ends[end]]], joint[path, ends[end]]
        joint[:, ends] = 0
        chosen = np.flatnonzero(joint > bar)
        chosen = chosen[(-joint.flat[chosen]).argsort(kind="stable")[:_BEAM]]
        if not len(chosen):
            break
        weights, bar = joint.flat[chosen] / joint.max(), bar / joint.max()
        prefixes = [
            [*prefixes[k // len(symbols)], symbols[k % len(symbols)]] for k in chosen.tolist()
        ]
        paths.branch(chosen)
    return best
