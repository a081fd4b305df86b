"""One re-estimation on a live stream.

A stream has up to three lines of estimates: by ES, by CLG, and by CLG tied to an HMM's form. A job
ranks them on the symbols that none has seen, and refines the leader from where it stands. While
its budget lasts it then searches, in each line whose turn has come, for a better local optimum or
dimension. A search is not repeated until the stream is much longer.
"""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from streamoom._storage.state import State, checked_int, require
from streamoom.oom.estimate import Estimate, restored_estimate
from streamoom.oom.learn import clg, es
from streamoom.oom.learn.contexts import Contexts
from streamoom.oom.learn.tables import Tables, count_tables, spectral_characterizer, word_length
from streamoom.oom.products import UNROLLED, padded
from streamoom.oom.sample import Fit, Sample, Work, codelength

MEALY, HMM, ES = LINES = ("mealy", "hmm", "es")

_SLICE = 6_000_000  # nominal nanoseconds
_FADING = 0.4  # of a line's lag, from one job to the next
_CLOSE_LAG = 30.0  # bits: a line within them is refined in every job
_PATIENCE = 1.5  # how many times longer the stream must be before a line searches again
_LEAST_GAIN = 1.0  # bits that a rival must save, and by CLG as many for each added dimension
_FIRST_DIM = 8
_NO_LARGER = 0.6  # the share of random starts that keep or lower the dimension
_MOST_HELD_OUT = 0.35  # of the window
_DIM_GROWTH = 1.3
_REFINING = clg.Options(iterations=8, settled_bits=0.5, rate=None)
_SEARCHING = clg.Options(iterations=40, settled_bits=0.3, rate=None)
_SHORT_WINDOW = 50_000  # beyond it, CLG settles by the bits a symbol and not by their total
_ES_ITERATIONS = 2


class Line(NamedTuple):
    estimate: Estimate  # the latest
    lag: float  # the bits that the line has lately lost to the best one, on unseen symbols
    searched: int  # the stream's age at its last search

    def export(self) -> State:
        return {**self.estimate.export(), "lag": self.lag, "searched": self.searched}


def restored_line(state: State, n_classes: int, max_dim: int) -> Line:
    lag, searched = state["lag"], checked_int(state["searched"], "an OOM's age")
    require(type(lag) is float and 0 <= lag < math.inf, "an OOM's record")
    return Line(restored_estimate(state, n_classes, max_dim), lag, searched)


class Plan(NamedTuple):
    """All that a job's result depends on."""

    sample: Sample
    es_sample: Sample  # its last part
    contexts: Contexts | None  # of that part, for suffix-tree ES
    lines: dict[str, Line]
    due: tuple[str, ...]  # the lines to work on
    min_dim: int
    max_dim: int
    n_unseen: int  # positions at the sample's end
    age: int  # positions since the stream began or last changed
    budget: int


def due_lines(names: Collection[str], lines: dict[str, Line], age: int) -> tuple[str, ...]:
    return tuple(
        name
        for name in names
        if name not in lines
        or lines[name].lag < _CLOSE_LAG
        or age >= _PATIENCE * lines[name].searched
    )


class Job:
    """Ends by setting `lines`: the leader first, or empty if the job failed."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.lines: dict[str, Line] | None = None
        self.n_slices = self._spent = 0
        self._rng = np.random.default_rng([plan.age, int(plan.sample.text[-64:].sum())])
        self._steps = self._all_steps()
        self._tables: Tables | None = None
        self._n_unseen = min(plan.n_unseen, int(_MOST_HELD_OUT * len(plan.sample.text)))
        self._unseen_bits: dict[str, float] = {}

    def take_slice(self) -> int:
        """Returns its cost."""
        before = self._spent
        self.n_slices += 1
        try:
            with np.errstate(all="ignore"):
                while self.lines is None and self._spent - before < _SLICE:
                    self._spent += next(self._steps)
        except StopIteration as end:
            self.lines = end.value or {}  # None, if another error has ended the steps
        except (ArithmeticError, np.linalg.LinAlgError):
            self.lines = {}
        return self._spent - before

    def _all_steps(self) -> Work[dict[str, Line]]:
        plan, lines = self.plan, (yield from self._ranked())
        fits: dict[str, Fit] = {}
        for name, line in lines.items():
            if not fits or (line.lag < _CLOSE_LAG and name in plan.due and self._has_credit):
                fits[name] = yield from self._refined(name, line.estimate)
        searched = {name: lines[name].searched if name in lines else 0 for name in plan.due}
        # ES is the cheapest, and then the line that has waited longest.
        queue = sorted(searched, key=lambda name: (name != ES, searched[name]))
        queue = [name for name in queue if plan.age >= _PATIENCE * searched[name]]
        while queue and (self._has_credit or not fits):
            name = queue.pop(0)
            if name == ES:
                rival = yield from self._spectral_rival(fits.get(ES), lines.get(ES))
            else:
                rival = yield from self._clg_rival(name, lines, fits)
            if rival:
                fits[name] = rival
            if rival and name == next(iter(lines), None):
                queue.append(name)  # the leader follows a success with another search
            else:
                searched[name] = plan.age
        if fits and not any(fit.is_usable for fit in fits.values()):
            raise FloatingPointError("every estimate is ill-conditioned")
        for name, fit in fits.items():
            if name == ES:
                fit = yield from es.with_best_floor(fit, plan.es_sample)
            if fit.is_usable:
                # Little of a stale line's record is the new estimate's fault.
                lag = min(lines[name].lag, _CLOSE_LAG / 2) if name in lines else 0.0
                lines[name] = Line(fit.estimate, lag, searched.get(name, 0))
        return lines

    @property
    def _has_credit(self) -> bool:
        return self._spent < self.plan.budget

    def _ranked(self) -> Work[dict[str, Line]]:
        lines, lags = self.plan.lines, {}
        for name, line in lines.items():
            self._unseen_bits[name] = yield from self._on_unseen(line.estimate)
            lags[name] = _FADING * line.lag + self._unseen_bits[name]
        ranking = sorted(lags, key=lags.__getitem__)
        return {name: lines[name]._replace(lag=lags[name] - lags[ranking[0]]) for name in ranking}

    def _on_unseen(self, estimate: Estimate) -> Work[float]:
        unseen = self.plan.sample.tail(self._n_unseen)
        return (yield from codelength(estimate, unseen)) * unseen.n_symbols

    def _within_limits(self, dim: int) -> int:
        return min(max(dim, self.plan.min_dim), self.plan.max_dim)

    def _clg_rival(
        self, name: str, lines: dict[str, Line], fits: dict[str, Fit]
    ) -> Work[Fit | None]:
        """A new estimate, unless it loses to the line's own on symbols that neither has seen."""
        sample, first = self.plan.sample, self._clg_start(name, lines, fits)
        if name not in fits:  # the line is new, or far behind
            return (yield from _by_clg(sample, name, first, _SEARCHING))
        seen = sample.head(len(sample.text) - self._n_unseen)
        rival = (yield from _by_clg(seen, name, first, _SEARCHING)).estimate
        bits = yield from self._on_unseen(rival)
        added = max(rival.dim - fits[name].estimate.dim, 0)
        if bits > self._unseen_bits[name] - _LEAST_GAIN * (1 + added):
            return None
        self._unseen_bits[name] = bits
        return (yield from _by_clg(sample, name, rival, _REFINING))

    def _clg_start(self, name: str, lines: dict[str, Line], fits: dict[str, Fit]) -> Estimate:
        sample, rng = self.plan.sample, self._rng
        if name not in lines:
            return clg.random_start(sample, self._within_limits(_FIRST_DIM), rng)
        # An HMM far behind takes over the states of a Mealy leader, and needs more of them.
        borrows = name == HMM and HMM not in fits and MEALY in fits
        source = MEALY if borrows else name
        current = (fits.get(source) or lines[source]).estimate
        dim = self._within_limits(padded(math.ceil(_DIM_GROWTH * current.dim), UNROLLED))
        if borrows or (name in fits and dim > current.dim and rng.random() < 0.5):
            return clg.split(current, dim, rng)
        if current.dim > _FIRST_DIM and (name not in fits or rng.random() < _NO_LARGER):
            dim = self._within_limits(current.dim - UNROLLED * int(rng.integers(2)))
        return clg.random_start(sample, dim, rng)

    def _spectral_rival(self, holder: Fit | None, line: Line | None) -> Work[Fit | None]:
        """In the dimension that the count tables show, or in a higher one than the line has."""
        sample, tables = self.plan.es_sample, (yield from self._counted())
        dim = holder.estimate.dim if holder else line.estimate.dim if line else 0
        reach = self._within_limits(max(2 * dim, _FIRST_DIM))
        characterizer, evident = yield from spectral_characterizer(tables, reach)
        fits, current = [], dim or evident
        for size in sorted(set(map(self._within_limits, (evident, current + 1 + current // 4)))):
            first = yield from es.from_tables(sample, tables, characterizer[:, :size])
            fits.append((yield from self._by_es(first)))
        rival = min(fits, key=lambda fit: _expected_bits(fit, sample))
        # An early estimate can fall short of a dimension that the user asked for.
        if holder is None or dim < min(rival.estimate.dim, self.plan.min_dim):
            return rival
        gain = _expected_bits(holder, sample) - _expected_bits(rival, sample)
        return rival if gain > _LEAST_GAIN else None

    def _refined(self, name: str, estimate: Estimate) -> Work[Fit]:
        if name == ES:
            return self._by_es(estimate)
        return _by_clg(self.plan.sample, name, estimate, _REFINING)

    def _by_es(self, first: Estimate) -> Work[Fit]:
        sample, contexts = self.plan.es_sample, self.plan.contexts
        if contexts is None:
            tables = yield from self._counted()
            return (yield from es.poor_man(sample, tables, first, _ES_ITERATIONS))
        depths = (int(contexts.depths.max()),)
        return (yield from es.suffix_tree(sample, contexts, first, _ES_ITERATIONS, depths))

    def _counted(self) -> Work[Tables]:
        if self._tables is None:
            sample, line = self.plan.es_sample, self.plan.lines.get(ES)
            dim = self._within_limits(line.estimate.dim if line else 1)
            self._tables = yield from count_tables(sample, word_length(sample, dim))
        return self._tables


def _by_clg(sample: Sample, name: str, first: Estimate, options: clg.Options) -> Work[Fit]:
    settled = options.settled_bits * (1 + sample.n_symbols / _SHORT_WINDOW)
    return clg.clg(sample, first, options._replace(settled_bits=settled, tied=name == HMM))


def _expected_bits(fit: Fit, sample: Sample) -> float:
    """Of an estimate by ES on as many new symbols, by Akaike's criterion."""
    # Only the operators of the symbols that are likely in a state can fit noise there.
    likely = 2 ** min(fit.bits, math.log2(sample.n_classes))
    return float(
        fit.bits * sample.n_symbols + max(likely - 1, 1) * fit.estimate.dim**2 / math.log(2)
    )
