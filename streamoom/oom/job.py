"""One re-estimation on a live stream: warm starts and their rivals, within a budget."""

import math
from typing import NamedTuple

import numpy as np

from streamoom.oom import clg, es
from streamoom.oom.contexts import Contexts
from streamoom.oom.estimate import Estimate
from streamoom.oom.sample import Fit, Sample, Work, codelength
from streamoom.oom.tables import count_tables, spectral_characterizer, word_length

MEALY, LINEAR = "mealy", "linear"  # the two lines of estimates: by CLG and by ES
ES_ITERATIONS = 2
_SLICE = 3_000_000  # nominal nanoseconds
_FEWEST_ITERATIONS = 4
_MOST_ITERATIONS = 60
_SETTLED_BITS = 0.5  # CLG stops when an iteration saves less than this on the whole window
_FAILED_RIVALS = 2


class Plan(NamedTuple):
    """All that a job's result depends on."""

    sample: Sample
    es_sample: Sample  # its last part
    contexts: Contexts | None  # of that part, for suffix-tree ES
    methods: tuple[str, ...]
    warm: dict[str, Estimate]
    min_dim: int
    max_dim: int
    budget: int
    seed: int


def larger(dim: int) -> int:
    return dim + 1 + dim // 4


class Job:
    """Ends with `estimates`: the best of each line, the best of all first. Empty if it failed."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.estimates: dict[str, Estimate] | None = None
        self.n_slices = self._spent = 0
        self._rng = np.random.default_rng(plan.seed)
        self._steps = self._all_steps()

    def take_slice(self) -> int:
        """Returns its cost."""
        before = self._spent
        self.n_slices += 1
        try:
            with np.errstate(all="ignore"):
                while self.estimates is None and self._spent - before < _SLICE:
                    self._spent += next(self._steps)
        except StopIteration as end:
            self.estimates = end.value or {}
        except (ArithmeticError, MemoryError, ValueError):  # LinAlgError is a ValueError
            self.estimates = {}
        return self._spent - before

    def _all_steps(self) -> Work[dict[str, Estimate]]:
        fits = {}
        for method in self.plan.methods:
            fit = yield from (self._by_clg() if method == "clg" else self._by_es())
            if fit.estimate.is_sound and math.isfinite(fit.bits):
                fits[MEALY if method == "clg" else LINEAR] = fit
        ranked = sorted(fits, key=lambda line: self._expected_bits(fits[line]))
        return {line: fits[line].estimate for line in ranked}

    def _expected_bits(self, fit: Fit, sample: Sample | None = None) -> float:
        """On new symbols, by Akaike's criterion."""
        n_symbols = (sample or self.plan.sample).n_symbols
        return fit.bits + fit.n_parameters / (n_symbols * math.log(2))

    def _within_limits(self, dim: int) -> int:
        return min(max(dim, self.plan.min_dim), self.plan.max_dim)

    def _affordable(self, dim: int, share: float) -> int:
        """Iterations of CLG, for that share of what is left."""
        left = share * (self.plan.budget - self._spent)
        return min(int(left / self.plan.sample.pass_cost(dim)), _MOST_ITERATIONS)

    def _by_clg(self) -> Work[Fit]:
        sample, rng = self.plan.sample, self._rng
        first = self.plan.warm.get(MEALY) or clg.random_start(sample, self._within_limits(2), rng)
        best = yield from self._improved(first, share=0.3)
        failures, attempt = 0, self.plan.seed
        while failures < _FAILED_RIVALS:
            dim = self._within_limits(larger(best.estimate.dim))
            if self._affordable(dim, 1) < 2 * _FEWEST_ITERATIONS:
                break
            attempt += 1
            if attempt % 2 and dim > best.estimate.dim:
                first = clg.split(best.estimate, dim, rng)
            else:
                first = clg.random_start(sample, dim, rng)
            rival = yield from self._improved(first, share=1)
            if self._expected_bits(rival) < self._expected_bits(best):
                best = rival
            else:
                failures += 1
        return best

    def _improved(self, first: Estimate, share: float) -> Work[Fit]:
        sample = self.plan.sample
        iterations = max(_FEWEST_ITERATIONS, self._affordable(first.dim, share))
        return clg.clg(sample, first, iterations, _SETTLED_BITS / sample.n_symbols)

    def _by_es(self) -> Work[Fit]:
        plan, warm = self.plan, self.plan.warm.get(LINEAR)
        sample = plan.es_sample
        reach = self._within_limits(larger(larger(warm.dim)) if warm else 4)
        tables = yield from count_tables(sample, word_length(sample, reach))
        characterizer, evident = yield from spectral_characterizer(tables, reach)
        dims = {evident, larger(warm.dim if warm else evident)}
        firsts = [warm] if warm else []
        for dim in sorted(set(map(self._within_limits, dims))):
            firsts.append((yield from es.from_tables(sample, tables, characterizer[:, :dim])))
        fits = []
        for first in firsts:
            if plan.contexts is None:
                work = es.poor_man(sample, tables, first, ES_ITERATIONS)
            else:
                depths = (int(plan.contexts.depths.max()),)
                work = es.suffix_tree(sample, plan.contexts, first, ES_ITERATIONS, depths)
            fits.append((yield from work))
        best = min(fits, key=lambda fit: self._expected_bits(fit, sample))
        best = yield from es.with_best_floor(best, sample)
        if len(plan.methods) > 1 and sample.n_symbols < plan.sample.n_symbols:
            best = best._replace(bits=(yield from codelength(best.estimate, plan.sample)))
        return best
