"""Keeps an ensemble of OOMs up to date with a live stream, a slice of work at a time.

When the schedule allows, a job re-estimates from a window of the text. Its estimates then
challenge the champion in the ensemble.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from streamoom._core.parameters import choice, whole_number
from streamoom._core.symbols import Symbol
from streamoom._native.arrays import nbytes
from streamoom._native.jit import Codes, Flags
from streamoom._storage.fields import exported, restored
from streamoom._storage.state import State
from streamoom.context.ukkonen import Tree
from streamoom.oom import costs
from streamoom.oom.estimate import Estimate
from streamoom.oom.learn.tables import word_length
from streamoom.oom.learn.words import frequent_words
from streamoom.oom.model import OOM, model_of
from streamoom.oom.online import drift, stored
from streamoom.oom.online.classes import (
    NO_CLASSES,
    Classes,
    TextWindow,
    frequent_classes,
    reclassified,
)
from streamoom.oom.online.dependence import shows_memory
from streamoom.oom.online.ensemble import empty_ensemble, new_ensemble
from streamoom.oom.online.job import ES, FAMILIES, HMM, MEALY, Candidate, Job, Request, due_families
from streamoom.oom.online.limits import MIN_BYTES, Limits, model_bytes
from streamoom.oom.online.schedule import LATER, MIN_WINDOW, Schedule
from streamoom.oom.products import padded
from streamoom.oom.sample import Sample

METHODS = {"suffix_tree": (ES,), "poor_man": (ES,), "clg": (MEALY, HMM), "auto": FAMILIES}
MAX_DIM = 128  # beyond it, one step of linear algebra would be too long a pause
_USUAL_MAX_DIM = 32  # room for two such states takes 256 bytes for each open key
_OTHER: tuple[str, ...] = ("streamoom", "other")  # made longer if the stream has that symbol
_GAP = 256  # symbols between two slices
_GAPS_PER_AGE = 32
_RESTING = 8  # times longer between two looks, while nothing suggests hidden state
_BYTES_A_SUM = 32  # ES holds four float64 copies of each frequent word's sums
# A challenger's weight beside the champion's halves with each so many bits of its lag.
_HALVING_LAG, _LEAST_CHALLENGE = 4.0, 0.02


class Standing(NamedTuple):
    """How the OOM has lately done beside the predictors that it is mixed with."""

    shortfall: float = 0.0  # by which it trails the best of them, as a share of that one's bits
    is_plain: bool = False  # whether none does better than those that see only the last symbol


class Reestimator:
    """The online side of the OOM: call `work` whenever `due` symbols have been learnt."""

    def __init__(self, method: str, dim: int | None, max_bytes: int) -> None:
        self._method = choice("method", method, METHODS)
        min_dim = 1 if dim is None else whole_number("dim", dim, 1, MAX_DIM)
        max_dim = _USUAL_MAX_DIM if dim is None else min_dim
        self._limits = Limits(
            whole_number("max_bytes", max_bytes, MIN_BYTES, 2**63), min_dim, max_dim
        )
        self.state_width = 2 * padded(max_dim)
        self.ensemble = empty_ensemble()
        self.due = MIN_WINDOW
        self.n_failed = 0  # re-estimations that a numerical failure ended
        self._classes = NO_CLASSES
        self._models: list[Estimate] = []  # those in the ensemble
        self._candidates: dict[str, Candidate] = {}
        self._job: Job | None = None
        self._schedule, self._drift = Schedule(), drift.DriftTest()

    @property
    def dim(self) -> int:
        return self._champion.dim if self._models else 0

    @property
    def nbytes(self) -> int:
        """The memory in use. With a job pending, this includes the most that it can need."""
        if self._job is None:
            held = (*self._models, *(candidate.estimate for candidate in self._candidates.values()))
            return nbytes(self.ensemble) + sum(estimate.operators.nbytes for estimate in held)
        sample, word_tree = self._job.sample, self._job.request.word_tree
        sizes = (sample.n_classes, self._classes.n_operators)
        models = max(model_bytes(n, self._limits.dim(n)) for n in sizes)
        return models + sample.text.nbytes + nbytes(word_tree or ()) + 3 * sample.scratch

    @property
    def _champion(self) -> Estimate:
        return self._models[self.ensemble.layouts["weight"].argmax()]

    def oom(self, symbols: Sequence[Symbol], label: Callable[[int], Symbol] = int) -> OOM | None:
        """The champion. Its last symbol, `other`, stands for all that have no operator.

        `label` names the values of the input.
        """
        if not self._models:
            return None
        (members, values), other = self._classes, _OTHER
        named = [symbols[code] for code in members.tolist()]
        while other in named:
            other += _OTHER[-1:]
        inputs = list(map(label, values.tolist()))
        operators = np.concatenate(np.roll(self._champion.by_input, -1, axis=1))
        champion = self._champion._replace(operators=operators)
        return model_of(champion, [*named, other], inputs or None, other)

    def work(
        self,
        tree: Tree,
        clock: int,
        appended: int,
        standing: Standing,
        values: Codes | None = None,
    ) -> None:
        """Do one slice.

        `values` holds the packed features for each position of the tree's text.
        """
        schedule, n = self._schedule, int(tree.progress[0]["length"])
        text = TextWindow(tree.text[:n], None if values is None else values[:n])
        schedule.earn(clock, appended, standing.shortfall, self._classes.n_outputs)
        rests = standing.is_plain and appended < schedule.next_test
        if (rests or schedule.is_far_behind) and len(self._models) > 1:
            self._keep_champion(self._classes)  # challengers would not pay for their time
        self._look_for_change(text, appended)
        length = schedule.window(min(n, self._limits.window), appended)
        if self._job is None and length and not rests:
            is_doubtful = standing.is_plain and not schedule.is_young(appended)
            self._begin(tree, text.tail(length), appended, is_doubtful)
        if self._job is not None:
            schedule.credit -= self._job.take_slice()
            if self._job.candidates is not None:
                self._end(self._job)
        age = appended - schedule.since
        gap = max(age // _GAPS_PER_AGE, min(age, _GAP), MIN_WINDOW)
        idle = min(gap, drift.BLOCK) * (_RESTING if rests or schedule.is_far_behind else 1)
        self.due = clock + (min(gap, _GAP) if self._job else idle)

    def invalidate_states(self) -> None:
        """Make every history's state be worked out anew."""
        self.ensemble.head["version"] += 1

    def forget_codes(self, forgotten: Flags) -> None:
        """Take their classes from those codes. The text must no longer hold them."""
        if self._job is not None and forgotten[self._job.request.classes.members].any():
            self._job = None
        if forgotten[members := self._classes.members].any():
            self._keep_champion(self._classes._replace(members=members[~forgotten[members]]))

    def _sample(self, window: TextWindow, classes: Classes) -> Sample:
        return self._limits.sample(classes.letters(window), classes)

    def _look_for_change(self, text: TextWindow, appended: int) -> None:
        schedule, test = self._schedule, self._drift
        block = text.tail(min(drift.BLOCK, self._limits.window))
        period = drift.RARELY if schedule.is_far_behind else drift.BLOCK
        if not self._models or appended - test.position < period:
            return
        if len(block.codes) < drift.SHORTEST_BLOCK or block.is_blank:
            return
        sample = self._sample(block, self._classes)
        self._drift = test = test.after(self._champion, sample, appended)
        schedule.credit -= costs.drift_test(sample, self.dim)
        if test.alarmed:
            # The change lies in the first block that lost, so leave half of that out.
            schedule.start_anew(test.onset + len(block.codes) // 2)
            self._drift, self._job, self._candidates = test.afresh(), None, {}

    def _begin(self, tree: Tree, window: TextWindow, appended: int, is_doubtful: bool) -> None:
        """Begin a job. If it `is_doubtful` that there is hidden state, the window must show it."""
        schedule, word_tree = self._schedule, None
        if window.is_blank:
            schedule.last_job = appended
            return
        classes = frequent_classes(window, self._limits.n_operators, self._classes)
        sample, age = self._sample(window, classes), appended - schedule.since
        if is_doubtful and classes.n_inputs == 1:
            schedule.credit -= costs.memory_test(sample)
            if not shows_memory(sample):
                schedule.put_off_test(appended, len(sample.text))
                return
        due = due_families(METHODS[self._method], self._candidates, age)
        # The tree knows nothing of inputs, so with them ES is poor man's.
        if ES in due and self._method != "poor_man" and classes.n_inputs == 1:
            tail = sample.tail(self._limits.es_window)
            most = sample.scratch // (_BYTES_A_SUM * (self._limits.dim(sample.n_classes) + 1))
            depth = word_length(tail, max(self._limits.min_dim, self.dim))
            word_tree = frequent_words(tree, window.codes[-len(tail.text) :], depth, most)
            schedule.credit -= costs.reading_words(tail, depth)
        schedule.credit -= costs.beginning_job(sample, self.dim)
        n_unseen, schedule.last_job = max(1, appended - schedule.last_job), appended
        self._job = self._new_job(
            Request(classes, sample.text, word_tree, n_unseen, age, schedule.budget), due
        )

    def _new_job(self, request: Request, due: tuple[str, ...]) -> Job:
        return Job(request, self._candidates_over(request.classes), due, self._limits)

    def _candidates_over(self, classes: Classes) -> dict[str, Candidate]:
        return {
            family: candidate._replace(
                estimate=reclassified(candidate.estimate, self._classes, classes)
            )
            for family, candidate in self._candidates.items()
        }

    def _end(self, job: Job) -> None:
        """Put the new estimates beside the champion, as far as a state has room."""
        self._job, old = None, job.before
        self.n_failed += not job.candidates
        new = [
            candidate
            for family, candidate in (job.candidates or {}).items()
            if family not in old or candidate.estimate is not old[family].estimate
        ]
        if not job.candidates or not new:
            return
        models, weights = [], []
        if 0 < self.dim <= job.max_dim:
            models, weights = (
                [reclassified(self._champion, self._classes, job.request.classes)],
                [1.0],
            )
        for estimate, lag, _ in new:
            if sum(padded(model.dim) for model in (*models, estimate)) <= self.state_width:
                models.append(estimate)
                weights.append(max(2 ** (-lag / _HALVING_LAG), _LEAST_CHALLENGE))
        self._candidates = job.candidates
        self._install(models, job.request.classes, [weight / sum(weights) for weight in weights])

    def _keep_champion(self, classes: Classes) -> None:
        self._candidates = self._candidates_over(classes)
        self._install([reclassified(self._champion, self._classes, classes)], classes, [1.0])

    def _install(self, models: list[Estimate], classes: Classes, weights: list[float]) -> None:
        self._models, self._classes = models, classes
        self.ensemble = new_ensemble(
            models, classes, weights, int(self.ensemble.head[0]["version"]) + 1
        )

    def export(self) -> State:
        """The OOMs under "lasting". "working" serves only to go on bit for bit."""
        version, weights = int(self.ensemble.head[0]["version"]), self.ensemble.layouts["weight"]
        lasting = stored.Lasting(self._classes, weights, version, self.n_failed)
        job = self._job and {
            **exported(self._job.request),
            "due": list(self._job.due),
            "slices": self._job.n_slices,
        }
        return {
            "lasting": {**exported(lasting), "models": list(map(exported, self._models))},
            "working": {
                **exported(stored.Timing(self.due, self._schedule, self._drift)),
                "candidates": {family: exported(each) for family, each in self._candidates.items()},
                "job": job,
            },
        }

    def restore(self, state: State, n_codes: int) -> None:
        """Take over an exported state, and drop whatever today's limits have no room for.

        "working" may be None: re-estimation then begins anew at the next call of `work`.
        """
        saved, models = stored.lasting(state["lasting"], n_codes)
        self._classes, self._models, weights = stored.fitted(
            saved, models, self._limits, self.state_width
        )
        whole = len(self._models) == len(models) and self._classes is saved.classes
        self.ensemble = new_ensemble(
            self._models, self._classes, weights, saved.version + (not whole)
        )
        self.n_failed = saved.n_failed
        if state["working"] is None:
            self._schedule.clock = LATER  # the symbols so far have had their credit
        else:
            self._resume(state["working"], saved.classes, n_codes)

    def _resume(self, state: State, classes: Classes, n_codes: int) -> None:
        """Take over the schedule and the candidates, and redo a pending job's slices."""
        families, max_dim = METHODS[self._method], self._limits.dim(self._classes.n_operators)
        self.due, self._schedule, self._drift = restored(stored.Timing, state)
        self._candidates = {
            family: each._replace(estimate=reclassified(each.estimate, classes, self._classes))
            for family, each in stored.candidates(state["candidates"], families, classes).items()
            if each.estimate.dim <= max_dim
        }
        if state["job"] is None:
            return
        request, due, n_slices = stored.job(state["job"], families, n_codes)
        if stored.fits(request, self._limits):
            self._job = self._new_job(request, due)
            # Another machine's rounding can end it sooner.
            while self._job.candidates is None and self._job.n_slices < n_slices:
                self._job.take_slice()
