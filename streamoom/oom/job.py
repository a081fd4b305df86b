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

from streamoom.oom import clg, es
from streamoom.oom.contexts import Contexts
from streamoom.oom.estimate import Estimate, restored_estimate
from streamoom.oom.products import UNROLLED, padded
from streamoom.oom.sample import Fit, Sample, Work, codelength
from streamoom.oom.tables import Tables, count_tables, spectral_characterizer, word_length
from streamoom.state import State, checked_int, require

MEALY, HMM, ES = LINES = ("mealy", "hmm", "es")

_SLICE = 6_000_000  # nominal nanoseconds
_FADING = 0.4  # of a line's lag, from one job to the next
_CLOSE_LAG = 30.0  # bits: a line within them is refined in every job
_PATIENCE = 1.8  # how many times longer the stream must be before a line searches again
_LEAST_GAIN = 1.0  # bits that a rival must save
_FIRST_DIM = 8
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

    def take_slice(self) -> int:
        """Returns its cost."""
        before = self._spent
        self.n_slices += 1
        try:
            with np.errstate(all="ignore"):
                while self.lines is None and self._spent - before < _SLICE:
                    self._spent += next(self._steps)
        except StopIteration as end:
            self.lines = end.value or {}
        except (ArithmeticError, MemoryError, ValueError):  # LinAlgError is a ValueError
            self.lines = {}
        return self._spent - before

    def _all_steps(self) -> Work[dict[str, Line]]:
        plan, lines = self.plan, (yield from self._ranked())
        fits: dict[str, Fit] = {}
        for name, line in lines.items():
            if not fits or (line.lag < _CLOSE_LAG and name in plan.due and self._has_credit):
                fits[name] = yield from self._improved(name, line.estimate, _REFINING)
        searched = {name: lines[name].searched if name in lines else 0 for name in plan.due}
        # ES is the cheapest, and then the line that has waited longest.
        queue = sorted(searched, key=lambda name: (name != ES, searched[name]))
        queue = [name for name in queue if plan.age >= _PATIENCE * searched[name]]
        while queue and (self._has_credit or not fits):
            name = queue.pop(0)
            rival = yield from self._rival(name, lines, fits)
            won = name not in fits or self._beats(name, rival, fits[name])
            if won:
                fits[name] = rival
            if won and name == next(iter(lines), None):
                queue.append(name)  # the leader follows a success with another search
            else:
                searched[name] = plan.age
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

    def _beats(self, name: str, rival: Fit, holder: Fit) -> bool:
        """An early estimate can fall short of a dimension that the user asked for."""
        owed = holder.estimate.dim < min(rival.estimate.dim, self.plan.min_dim)
        return owed or self._saving(name, rival, holder) > _LEAST_GAIN

    def _saving(self, name: str, fit: Fit, other: Fit) -> float:
        """The bits that `fit` would save on as many new symbols, by Akaike's criterion."""
        n_symbols = (self.plan.es_sample if name == ES else self.plan.sample).n_symbols
        return (other.bits - fit.bits) * n_symbols + (
            other.n_parameters - fit.n_parameters
        ) / math.log(2)

    def _ranked(self) -> Work[dict[str, Line]]:
        lines, unseen = self.plan.lines, self.plan.sample.tail(self.plan.n_unseen)
        lags = dict.fromkeys(lines, 0.0)
        for name, line in lines.items() if len(lines) > 1 else ():
            bits = yield from codelength(line.estimate, unseen)
            lags[name] = _FADING * line.lag + bits * unseen.n_symbols
        ranking = sorted(lags, key=lags.__getitem__)
        return {name: lines[name]._replace(lag=lags[name] - lags[ranking[0]]) for name in ranking}

    def _within_limits(self, dim: int) -> int:
        return min(max(dim, self.plan.min_dim), self.plan.max_dim)

    def _rival(self, name: str, lines: dict[str, Line], fits: dict[str, Fit]) -> Work[Fit]:
        """A larger model where the limits allow, by splitting states or from scratch."""
        latest = fits.get(name) or lines.get(name)
        current = latest.estimate if latest else None
        if name == ES:
            return self._spectral_rival(current.dim if current else 0)
        leader, rng = next(iter(lines), ES), self._rng
        # A line far behind takes over the leader's states, and ties or unties them.
        borrows = name not in fits and leader != ES
        current = fits[leader].estimate if borrows else current
        if current and borrows and name == MEALY:  # untying them adds enough parameters
            return self._improved(name, current, _SEARCHING)
        larger = padded(math.ceil(_DIM_GROWTH * current.dim), UNROLLED) if current else _FIRST_DIM
        dim = self._within_limits(larger)
        if current and (borrows or (dim > current.dim and rng.random() < 0.5)):
            return self._improved(name, clg.split(current, dim, rng), _SEARCHING)
        return self._improved(name, clg.random_start(self.plan.sample, dim, rng), _SEARCHING)

    def _spectral_rival(self, dim: int) -> Work[Fit]:
        """In the dimension that the count tables show, or in one above the current."""
        sample, tables = self.plan.es_sample, (yield from self._counted())
        reach = self._within_limits(max(2 * dim, _FIRST_DIM))
        characterizer, evident = yield from spectral_characterizer(tables, reach)
        fits, current = [], dim or evident
        for size in sorted(set(map(self._within_limits, (evident, current + 1 + current // 4)))):
            first = yield from es.from_tables(sample, tables, characterizer[:, :size])
            fits.append((yield from self._improved(ES, first, _SEARCHING)))
        return max(fits, key=lambda fit: self._saving(ES, fit, fits[0]))

    def _improved(self, name: str, first: Estimate, options: clg.Options) -> Work[Fit]:
        sample, tail, contexts = self.plan[:3]
        if name != ES:
            settled = options.settled_bits * (1 + sample.n_symbols / _SHORT_WINDOW)
            options = options._replace(settled_bits=settled, tied=name == HMM)
            return (yield from clg.clg(sample, first, options))
        if contexts is None:
            return (
                yield from es.poor_man(tail, (yield from self._counted()), first, _ES_ITERATIONS)
            )
        depths = (int(contexts.depths.max()),)
        return (yield from es.suffix_tree(tail, contexts, first, _ES_ITERATIONS, depths))

    def _counted(self) -> Work[Tables]:
        if self._tables is None:
            sample, line = self.plan.es_sample, self.plan.lines.get(ES)
            dim = self._within_limits(line.estimate.dim if line else 1)
            self._tables = yield from count_tables(sample, word_length(sample, dim))
        return self._tables
