"""Keeps a bank of OOMs up to date with a live stream, a slice of work at a time.

When the schedule allows, a job re-estimates from a window of the text. Its estimates then
challenge the champion in the bank.
"""

from collections.abc import Sequence

import numpy as np

from streamoom._core.parameters import choice, whole_number
from streamoom._core.symbols import Symbol
from streamoom._native.arrays import nbytes
from streamoom._native.jit import Codes
from streamoom._storage.state import State, checked_int
from streamoom.context.ukkonen import Tree
from streamoom.oom.estimate import Estimate
from streamoom.oom.learn.contexts import Contexts, read_contexts
from streamoom.oom.learn.tables import word_length
from streamoom.oom.model import OOM, OTHER
from streamoom.oom.online import drift, stored
from streamoom.oom.online.bank import empty_bank, new_bank
from streamoom.oom.online.classes import classified, frequent_codes, reclassified
from streamoom.oom.online.job import ES, HMM, LINES, MEALY, Job, Line, Plan, due_lines
from streamoom.oom.online.limits import MIN_BYTES, Limits, model_bytes
from streamoom.oom.online.schedule import LATER, MIN_WINDOW, Schedule, restored_schedule
from streamoom.oom.products import padded
from streamoom.oom.sample import Sample, sample_of

METHODS = {"suffix_tree": (ES,), "poor_man": (ES,), "clg": (MEALY, HMM), "auto": LINES}
MAX_DIM = 128  # beyond it, one step of linear algebra would be too long a pause
_USUAL_MAX_DIM = 32  # room for two such states takes 256 bytes for each open key
_GAP = 256  # symbols between two slices
# A challenger's weight beside the champion's halves with each so many bits of its line's lag.
_HALVING_LAG, _LEAST_CHALLENGE = 4.0, 0.02


class Reestimator:
    """The online side of the OOM: call `work` whenever `due` symbols have been learnt."""

    def __init__(self, method: str, dim: int | None, max_bytes: int) -> None:
        self._method = choice("method", method, METHODS)
        self._min_dim = 1 if dim is None else whole_number("dim", dim, 1, MAX_DIM)
        max_dim = _USUAL_MAX_DIM if dim is None else self._min_dim
        self._limits = Limits(whole_number("max_bytes", max_bytes, MIN_BYTES, 2**63), max_dim)
        self.state_width = 2 * padded(max_dim)
        self.bank = empty_bank()
        self.due = _GAP
        self.n_failed = 0  # re-estimations that a numerical failure ended
        self._members = self._job_members = np.empty(0, np.int32)
        self._models: list[Estimate] = []  # those in the bank
        self._lines: dict[str, Line] = {}
        self._job: Job | None = None
        self._schedule, self._watch = Schedule(), drift.Watch()

    @property
    def dim(self) -> int:
        return self._champion.dim if self._models else 0

    @property
    def nbytes(self) -> int:
        """With a job pending, this includes the most that it can need."""
        if self._job is None:
            held = (*self._models, *(line.estimate for line in self._lines.values()))
            return nbytes(self.bank) + sum(estimate.operators.nbytes for estimate in held)
        sample, contexts = self._job.plan.sample, self._job.plan.contexts
        sizes = (sample.n_classes, len(self._members) + 1)
        models = max(model_bytes(n, self._limits.dim(n)) for n in sizes)
        return models + sample.text.nbytes + nbytes(contexts or ()) + 3 * sample.scratch

    @property
    def _champion(self) -> Estimate:
        return self._models[self.bank.layouts["weight"].argmax()]

    def oom(self, symbols: Sequence[Symbol]) -> OOM | None:
        """The champion. Its last symbol, `OTHER`, stands for all that have no operator."""
        if not self._models:
            return None
        alphabet = [*(symbols[code] for code in self._members.tolist()), OTHER]
        operators = np.roll(self._champion.operators, -1, axis=0)
        return OOM.from_estimate(self._champion._replace(operators=operators), alphabet)

    def work(self, tree: Tree, clock: int, appended: int, shortfall: float) -> None:
        """One slice. `shortfall` is the bits a symbol by which the bank trails its best peer."""
        schedule, text = self._schedule, tree.text[: tree.progress[0]["length"]]
        schedule.earn(clock, appended, shortfall)
        if schedule.is_far_behind and len(self._models) > 1:
            self._keep_champion(self._members)  # challengers would not pay for their time
        self._look_for_change(text, appended)
        available = min(len(text), self._limits.window)
        if self._job is None and (length := schedule.window(available, appended)):
            self._begin(tree, text[-length:], appended)
        if self._job is not None:
            schedule.credit -= self._job.take_slice()
            if self._job.lines is not None:
                self._end(self._job)
        idle = min(max(_GAP, (appended - schedule.since) // 16), drift.BLOCK)
        self.due = clock + (_GAP if self._job else idle)

    def forget_codes(self, limit: int) -> None:
        """Codes from `limit` up no longer exist. Later jobs use only text that is still to come."""
        self._job, self._schedule.since = None, LATER
        if (self._members >= limit).any():
            self._keep_champion(self._members[self._members < limit])

    def _sample(self, window: Codes, members: Codes) -> Sample:
        return sample_of(classified(window, members), len(members) + 1, self._limits.scratch)

    def _look_for_change(self, text: Codes, appended: int) -> None:
        schedule, watch = self._schedule, self._watch
        block = text[-min(drift.BLOCK, self._limits.window) :]
        period = drift.RARELY if schedule.is_far_behind else drift.BLOCK
        if not self._models or len(block) < MIN_WINDOW or appended - watch.position < period:
            return
        sample = self._sample(block, self._members)
        self._watch = watch = watch.after(self._champion, sample, appended)
        schedule.credit -= 2 * sample.pass_cost(self.dim)
        if watch.alarmed:
            # The change lies in the first block that lost, so leave half of that out.
            schedule.start_anew(watch.onset + len(block) // 2)
            self._watch, self._job, self._lines = watch.afresh(), None, {}

    def _begin(self, tree: Tree, window: Codes, appended: int) -> None:
        schedule, contexts = self._schedule, None
        members = frequent_codes(window, self._limits.n_classes - 1)
        sample, age = self._sample(window, members), appended - schedule.since
        due = due_lines(METHODS[self._method], self._lines, age)
        if ES in due and self._method != "poor_man":
            tail = sample.tail(self._limits.es_window)
            most = sample.scratch // (32 * (self._limits.dim(sample.n_classes) + 1))
            depth = word_length(tail, max(self._min_dim, self.dim))
            contexts = read_contexts(tree, window[-len(tail.text) :], depth, most)
            schedule.credit -= 10 * depth * len(tail.text)
        schedule.credit -= 8 * len(window) + 4 * sample.model_cost(self.dim)
        numbers = max(1, appended - schedule.last_job), age, schedule.budget
        self._plan(members, sample, contexts, due, numbers)
        schedule.last_job = appended

    def _plan(
        self,
        members: Codes,
        sample: Sample,
        contexts: Contexts | None,
        due: tuple[str, ...],
        numbers: tuple[int, int, int],
    ) -> Job:
        max_dim, tail = self._limits.dim(sample.n_classes), sample.tail(self._limits.es_window)
        lines = {
            k: line for k, line in self._lines_over(members).items() if line.estimate.dim <= max_dim
        }
        self._job = Job(Plan(sample, tail, contexts, lines, due, self._min_dim, max_dim, *numbers))
        self._job_members = members
        return self._job

    def _lines_over(self, members: Codes) -> dict[str, Line]:
        return {
            name: line._replace(estimate=reclassified(line.estimate, self._members, members))
            for name, line in self._lines.items()
        }

    def _end(self, job: Job) -> None:
        """The new estimates join the champion in the bank, as far as a state has room."""
        self._job, old = None, job.plan.lines
        self.n_failed += not job.lines
        new = [
            line
            for name, line in (job.lines or {}).items()
            if name not in old or line.estimate is not old[name].estimate
        ]
        if not job.lines or not new:
            return
        models, weights = [], []
        if 0 < self.dim <= job.plan.max_dim:
            models, weights = (
                [reclassified(self._champion, self._members, self._job_members)],
                [1.0],
            )
        for estimate, lag, _ in new:
            if sum(padded(model.dim) for model in (*models, estimate)) <= self.state_width:
                models.append(estimate)
                weights.append(max(2 ** (-lag / _HALVING_LAG), _LEAST_CHALLENGE))
        self._lines = job.lines
        self._install(models, self._job_members, [weight / sum(weights) for weight in weights])

    def _keep_champion(self, members: Codes) -> None:
        self._lines = self._lines_over(members)
        self._install([reclassified(self._champion, self._members, members)], members, [1.0])

    def _install(self, models: list[Estimate], members: Codes, weights: list[float]) -> None:
        self._models, self._members = models, members
        self.bank = new_bank(models, members, weights, int(self.bank.head[0]["version"]) + 1)

    def export(self) -> State:
        """`members`, `models` and `weights` last. The rest serves only to go on bit for bit."""
        job = self._job and {"members": self._job_members.copy(), **stored.export_job(self._job)}
        return {
            "members": self._members.copy(),
            "models": [estimate.export() for estimate in self._models],
            "weights": self.bank.layouts["weight"].copy(),
            "version": int(self.bank.head[0]["version"]),
            "n_failed": self.n_failed,
            "due": int(self.due),
            "lines": [{"name": name, **line.export()} for name, line in self._lines.items()],
            "schedule": self._schedule.export(),
            "watch": self._watch._asdict(),
            "job": job,
        }

    def restore(self, state: State, n_codes: int) -> None:
        """Take over an exported state. A pending job redoes the slices that it had taken."""
        self._members = stored.members(state["members"], n_codes, self._limits)
        n, names = len(self._members) + 1, METHODS[self._method]
        self._models, weights = stored.models(state, n, self._limits, self.state_width)
        version = checked_int(state["version"], "the OOMs' version")
        self.bank = new_bank(self._models, self._members, weights, version)
        self.n_failed = checked_int(state.get("n_failed", 0), "a count")
        self.due = checked_int(state["due"], "the OOM's schedule")
        self._lines = stored.lines(state["lines"], names, n, self._limits)
        self._schedule = restored_schedule(state["schedule"])
        self._watch, self._job = drift.restored_watch(state["watch"]), None
        if (pending := state["job"]) is not None:
            members = stored.members(pending["members"], n_codes, self._limits)
            job = self._plan(members, *stored.job(pending, names, len(members) + 1, self._limits))
            for _ in range(checked_int(pending["slices"], "a job's progress")):
                if job.lines is not None:  # another machine's rounding can end it sooner
                    break
                job.take_slice()
