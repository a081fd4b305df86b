"""One re-estimation on a live stream.

Estimates come in three families: by ES, by CLG, and by CLG tied to an HMM's form. A stream keeps
one candidate of each. A job ranks them on the symbols that none has seen, and refines the leader
from a warm start. While its budget lasts it then searches, in each family whose turn has come, for
a better local optimum or dimension. A search is not repeated until the stream is much longer.
"""

import math
from collections.abc import Collection
from typing import Annotated, NamedTuple

import numpy as np

from streamoom._native.jit import Codes
from streamoom._storage.fields import Saved
from streamoom.oom.estimate import Estimate
from streamoom.oom.learn import clg, es
from streamoom.oom.learn.mealy import Mealy, grouped, grouping, random_start, split
from streamoom.oom.learn.tables import Tables, count_tables, spectral_characterizer, word_length
from streamoom.oom.learn.words import WordTree
from streamoom.oom.online.classes import Classes
from streamoom.oom.online.limits import Limits
from streamoom.oom.online.schedule import MAX_BUDGET, MIN_WINDOW
from streamoom.oom.products import UNROLLED, padded
from streamoom.oom.sample import Fit, Sample, Work, codelength

MEALY, HMM, ES = FAMILIES = ("mealy", "hmm", "es")

_SLICE = 6_000_000  # nominal nanoseconds
_FADING = 0.4  # of a candidate's lag, from one job to the next
_CLOSE_LAG = 30.0  # bits: a candidate within them of the best is refined in every job
_SEARCH_SPACING = 1.5  # how many times longer the stream must be before a family searches again
_LONGEST_SPACING = 3.0  # by which one searches even if it must go into debt
_CHEAP_SEARCH = 32  # outputs; among more, that debt would hold up refining for too long
_LEAST_GAIN = 1.0  # bits that a rival must save, and by CLG as many for each added dimension
_FIRST_DIM = 4
_FIRST_REACH = 8  # dimensions that ES looks at
_NO_LARGER = 0.6  # the share of random starts that keep or lower the dimension
_MOST_HELD_OUT = 0.35  # of the window
_DIM_GROWTH = 1.3
_REFINING = clg.Options(iterations=8, settled_bits=0.5, rate=None)
_SEARCHING = clg.Options(iterations=40, settled_bits=0.3, rate=None)
_SHORT_WINDOW = 50_000  # beyond it, CLG settles by the bits a symbol and not by their total
_ES_ITERATIONS = 2


class Candidate(NamedTuple):
    """The latest estimate of one family, and that family's record."""

    estimate: Annotated[Estimate, Saved()]
    lag: Annotated[float, Saved()]  # the bits lately lost to the best family, on unseen symbols
    searched: Annotated[int, Saved()]  # the stream's age at the last search


class Request(NamedTuple):
    """What a job takes from the stream. It is saved, so that loading can redo the job."""

    classes: Annotated[Classes, Saved()]
    text: Annotated[Codes, Saved(shape=(None,))]  # as letters
    word_tree: Annotated[WordTree | None, Saved()]  # of the text's last part, for suffix-tree ES
    n_unseen: Annotated[int, Saved(1)]  # positions at the text's end that no estimate has seen
    age: Annotated[int, Saved(MIN_WINDOW)]  # positions since the stream began or last changed
    budget: Annotated[int, Saved(0, MAX_BUDGET)]  # nominal nanoseconds


def due_families(
    families: Collection[str], candidates: dict[str, Candidate], age: int
) -> tuple[str, ...]:
    """The families to work on: those that are new, close to the best, or due for a search."""
    return tuple(
        family
        for family in families
        if family not in candidates
        or candidates[family].lag < _CLOSE_LAG
        or age >= _SEARCH_SPACING * candidates[family].searched
    )


class Job:
    """Re-estimates a slice at a time. Its result depends on its arguments alone.

    It ends by setting `candidates`: the leader first, or empty after a numerical failure.
    """

    def __init__(
        self,
        request: Request,
        before: dict[str, Candidate],
        due: tuple[str, ...],
        limits: Limits,
    ) -> None:
        self.request, self.due = request, due
        self.sample = limits.sample(request.text, request.classes)
        self._es_sample = self.sample.tail(limits.es_window)
        self._min_dim, self.max_dim = limits.min_dim, limits.dim(self.sample.n_classes)
        self.before = {k: each for k, each in before.items() if each.estimate.dim <= self.max_dim}
        self.candidates: dict[str, Candidate] | None = None
        self.n_slices = self._spent = 0
        self._rng = np.random.default_rng([self.request.age, int(self.sample.text[-64:].sum())])
        self._steps = self._all_steps()
        self._tables: Tables | None = None
        self._n_unseen = min(self.request.n_unseen, int(_MOST_HELD_OUT * len(self.sample.text)))
        self._unseen_bits: dict[str, float] = {}

    def take_slice(self) -> int:
        """Work for about 6 ms, and return the nominal cost."""
        before = self._spent
        self.n_slices += 1
        try:
            with np.errstate(all="ignore"):
                while self.candidates is None and self._spent - before < _SLICE:
                    self._spent += next(self._steps)
        except StopIteration as end:
            self.candidates = end.value or {}  # None, if another error has ended the steps
        except (ArithmeticError, np.linalg.LinAlgError):
            self.candidates = {}
        return self._spent - before

    def _all_steps(self) -> Work[dict[str, Candidate]]:
        candidates = yield from self._ranked()
        fits: dict[str, Fit] = {}
        for family, candidate in candidates.items():
            if not fits or (candidate.lag < _CLOSE_LAG and family in self.due and self._has_credit):
                fits[family] = yield from self._refined(family, candidate.estimate)
        searched = {
            family: candidates[family].searched if family in candidates else 0
            for family in self.due
        }
        # ES is the cheapest, and then the family that has waited longest.
        queue = sorted(searched, key=lambda family: (family != ES, searched[family]))
        queue = [
            family for family in queue if self.request.age >= _SEARCH_SPACING * searched[family]
        ]
        # Refining can use up every budget, and would never leave a poor local optimum.
        owed = any(self.request.age >= _LONGEST_SPACING * searched[family] for family in queue)
        owed = owed and self.sample.n_outputs <= _CHEAP_SEARCH
        while queue and (self._has_credit or not fits or owed):
            family = queue.pop(0)
            owed = owed and family == ES
            if family == ES:
                rival = yield from self._spectral_rival(fits.get(ES), candidates.get(ES))
            else:
                rival = yield from self._clg_rival(family, candidates, fits)
            if rival:
                fits[family] = rival
            if rival and family == next(iter(candidates), None):
                queue.append(family)  # the leader follows a success with another search
            else:
                searched[family] = self.request.age
        if fits and not any(fit.is_usable for fit in fits.values()):
            raise FloatingPointError("every estimate is ill-conditioned")
        for family, fit in fits.items():
            if family == ES:
                fit = yield from es.with_best_floor(fit, self._es_sample)
            if fit.is_usable:
                # Little of a stale family's record is the new estimate's fault.
                lag = min(candidates[family].lag, _CLOSE_LAG / 2) if family in candidates else 0.0
                candidates[family] = Candidate(fit.estimate, lag, searched.get(family, 0))
        return candidates

    @property
    def _has_credit(self) -> bool:
        return self._spent < self.request.budget

    def _ranked(self) -> Work[dict[str, Candidate]]:
        """The candidates with their lags brought up to date, the best first."""
        candidates, lags = self.before, {}
        for family, candidate in candidates.items():
            self._unseen_bits[family] = yield from self._on_unseen(candidate.estimate)
            lags[family] = _FADING * candidate.lag + self._unseen_bits[family]
        ranking = sorted(lags, key=lags.__getitem__)
        return {
            family: candidates[family]._replace(lag=lags[family] - lags[ranking[0]])
            for family in ranking
        }

    def _on_unseen(self, estimate: Estimate) -> Work[float]:
        unseen = self.sample.tail(self._n_unseen)
        return (yield from codelength(estimate, unseen)) * unseen.n_symbols

    def _groups(self, family: str) -> Codes:
        return grouping(self.sample, 0 if family == HMM else self.sample.n_outputs)

    def _within_limits(self, dim: int) -> int:
        return min(max(dim, self._min_dim), self.max_dim)

    def _clg_rival(
        self, family: str, candidates: dict[str, Candidate], fits: dict[str, Fit]
    ) -> Work[Fit | None]:
        """A new estimate, unless it loses to the family's candidate on unseen symbols."""
        sample, first = self.sample, self._clg_start(family, candidates, fits)
        if family not in fits:  # the family is new, or far behind
            return (yield from _by_clg(sample, first, _SEARCHING))
        seen = sample.head(len(sample.text) - self._n_unseen)
        rival = (yield from _by_clg(seen, first, _SEARCHING)).estimate
        bits = yield from self._on_unseen(rival)
        added = max(rival.dim - fits[family].estimate.dim, 0)
        if bits > self._unseen_bits[family] - _LEAST_GAIN * (1 + added):
            return None
        self._unseen_bits[family] = bits
        return (yield from self._refined(family, rival))

    def _clg_start(
        self, family: str, candidates: dict[str, Candidate], fits: dict[str, Fit]
    ) -> Mealy:
        sample, rng, groups = self.sample, self._rng, self._groups(family)
        if family not in candidates:
            return random_start(sample, groups, self._within_limits(_FIRST_DIM), rng)
        # An HMM far behind takes over the states of a Mealy leader, and needs more of them.
        borrows = family == HMM and HMM not in fits and MEALY in fits
        source = MEALY if borrows else family
        current = (fits.get(source) or candidates[source]).estimate
        dim = self._within_limits(padded(math.ceil(_DIM_GROWTH * current.dim), UNROLLED))
        if borrows or (family in fits and dim > current.dim and rng.random() < 0.5):
            return grouped(split(grouped(current, self._groups(MEALY)), dim, rng).core, groups)
        if current.dim > _FIRST_DIM and (family not in fits or rng.random() < _NO_LARGER):
            dim = self._within_limits(current.dim - UNROLLED * int(rng.integers(2)))
        return random_start(sample, groups, dim, rng)

    def _spectral_rival(self, holder: Fit | None, candidate: Candidate | None) -> Work[Fit | None]:
        """A new estimate by ES, in the dimension that the tables show or in a higher one."""
        sample, tables = self._es_sample, (yield from self._counted())
        dim = holder.estimate.dim if holder else candidate.estimate.dim if candidate else 0
        reach = self._within_limits(max(2 * dim, _FIRST_REACH))
        characterizer, evident = yield from spectral_characterizer(tables, reach)
        fits, current = [], dim or evident
        for size in sorted(set(map(self._within_limits, (evident, current + 1 + current // 4)))):
            first = yield from es.from_tables(sample, tables, characterizer[:, :size])
            fits.append((yield from self._by_es(first)))
        rival = min(fits, key=lambda fit: _expected_bits(fit, sample))
        # An early estimate can fall short of a dimension that the user asked for.
        if holder is None or dim < min(rival.estimate.dim, self._min_dim):
            return rival
        gain = _expected_bits(holder, sample) - _expected_bits(rival, sample)
        return rival if gain > _LEAST_GAIN else None

    def _refined(self, family: str, estimate: Estimate) -> Work[Fit]:
        if family == ES:
            return self._by_es(estimate)
        return _by_clg(self.sample, grouped(estimate, self._groups(family)), _REFINING)

    def _by_es(self, first: Estimate) -> Work[Fit]:
        sample, word_tree = self._es_sample, self.request.word_tree
        if word_tree is None:
            tables = yield from self._counted()
            return (yield from es.poor_man(sample, tables, first, _ES_ITERATIONS))
        depths = (int(word_tree.depths.max()),)
        return (yield from es.suffix_tree(sample, word_tree, first, _ES_ITERATIONS, depths))

    def _counted(self) -> Work[Tables]:
        if self._tables is None:
            sample, candidate = self._es_sample, self.before.get(ES)
            dim = self._within_limits(candidate.estimate.dim if candidate else 1)
            self._tables = yield from count_tables(sample, word_length(sample, dim))
        return self._tables


def _by_clg(sample: Sample, first: Mealy, options: clg.Options) -> Work[Fit]:
    settled = options.settled_bits * (1 + sample.n_symbols / _SHORT_WINDOW)
    return (yield from clg.clg(sample, first, options._replace(settled_bits=settled))).fit()


def _expected_bits(fit: Fit, sample: Sample) -> float:
    """The bits that an estimate by ES would take on as many new symbols, by Akaike's criterion."""
    # Only the operators of the symbols that are likely in a state can fit noise there.
    likely = 2 ** min(fit.bits, math.log2(sample.n_outputs))
    return float(
        fit.bits * sample.n_symbols
        + sample.n_inputs * max(likely - 1, 1) * fit.estimate.dim**2 / math.log(2)
    )
