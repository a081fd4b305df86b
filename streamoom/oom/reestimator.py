"""Keeps a bank of OOMs up to date with a live stream, a slice of work at a time.

Each symbol earns some credit: much while the bank predicts as well as its peers in the mixture,
and little while it trails. When the window of text has grown enough and the credit suffices, a job
re-estimates from it. The job's best estimate then challenges the champion in the bank.
"""

from collections.abc import Sequence

import numpy as np

from streamoom.arrays import nbytes
from streamoom.context.ukkonen import Tree
from streamoom.jit import Codes
from streamoom.oom import drift
from streamoom.oom.bank import MAX_ODDS, empty_bank, new_bank
from streamoom.oom.checks import MAX_DIM
from streamoom.oom.classes import classified, frequent_codes, reclassified
from streamoom.oom.contexts import Contexts, read_contexts, restored_contexts
from streamoom.oom.estimate import Estimate, restored_estimate
from streamoom.oom.filter import N_MARKS
from streamoom.oom.job import LINEAR, MEALY, Job, Plan
from streamoom.oom.limits import MIN_BYTES, Limits, model_bytes
from streamoom.oom.model import OOM, OTHER
from streamoom.oom.products import padded
from streamoom.oom.sample import Sample, sample_of
from streamoom.oom.tables import word_length
from streamoom.parameters import choice, whole_number
from streamoom.state import State, checked_array, checked_int, require
from streamoom.symbols import Symbol

METHODS = ("suffix_tree", "poor_man", "clg", "auto")
_USUAL_MAX_DIM = 32  # two such states for each open key take 256 bytes
_GAP = 256  # symbols between two slices
_MIN_WINDOW = 200
_NEW_SHARE = 0.2  # of the window, since the last job
_ES_PERIOD = 4  # jobs between two tries of ES while CLG leads

# Credit, in nominal nanoseconds.
_FIRST_CREDIT = 2_000_000
_MAX_CREDIT = 1_000_000_000
_LEAST_RATE, _FULL_RATE = 40, 4000  # a symbol
_HALVING_SHORTFALL = 0.01  # bits a symbol
_LEAST_JOB = 500  # for each symbol of the window

_NO_CODE = 2**31 - 1
_COUNTERS = ("due", "_clock", "_since", "_last_job", "_n_jobs", "_stale_until", "_stale_from")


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
        self._members = self._job_members = np.empty(0, np.int32)
        self._models: list[Estimate] = []  # those in the bank
        self._warm: dict[str, Estimate] = {}
        self._job: Job | None = None
        self._watch = drift.Watch()
        self._credit = _FIRST_CREDIT
        self._clock = self._n_jobs = 0
        # Positions in the tree's text: where the stream last changed, and the last job began.
        self._since = self._last_job = 0
        # Before this position, the codes from this one up belong to forgotten symbols.
        self._stale_until, self._stale_from = 0, _NO_CODE

    @property
    def dim(self) -> int:
        return self._champion.dim if self._models else 0

    @property
    def nbytes(self) -> int:
        if self._job is None:
            held = (*self._models, *self._warm.values())
            return nbytes(self.bank) + sum(estimate.operators.nbytes for estimate in held)
        plan = self._job.plan
        models = max(
            model_bytes(n, self._limits.dim(n)) for n in (plan.sample.n_classes, self._n_classes)
        )
        return (
            models + plan.sample.text.nbytes + nbytes(plan.contexts or ()) + 3 * plan.sample.scratch
        )

    @property
    def _champion(self) -> Estimate:
        return self._models[-1 if self.bank.head[0]["odds"] > 1 else 0]

    @property
    def _n_classes(self) -> int:
        return len(self._members) + 1

    def oom(self, symbols: Sequence[Symbol]) -> OOM | None:
        """The champion. Its last symbol, `OTHER`, stands for all that have no operator."""
        if not self._models:
            return None
        alphabet = [*(symbols[code] for code in self._members.tolist()), OTHER]
        operators = np.roll(self._champion.operators, -1, axis=0)
        return OOM.from_estimate(self._champion._replace(operators=operators), alphabet)

    def work(self, tree: Tree, clock: int, appended: int, shortfall: float) -> None:
        """One slice. `shortfall` is the bits a symbol by which the bank trails its best peer."""
        trailing = max(shortfall, 0) / _HALVING_SHORTFALL
        rate = max(_LEAST_RATE, _FULL_RATE / (1 + trailing * trailing))
        self._credit = min(_MAX_CREDIT, self._credit + int(rate * max(clock - self._clock, 0)))
        self._clock = clock
        self._stale_until = min(self._stale_until, appended)
        text = tree.text[: tree.progress[0]["length"]]
        self._look_for_change(text, appended)
        length = max(0, min(len(text), self._limits.window, appended - self._since))
        if self._job is None and self._is_time(length, appended):
            self._begin(tree, self._window(text, length, appended))
            self._last_job = appended
        if self._job is not None:
            self._credit -= self._job.take_slice()
            if self._job.estimates is not None:
                self._end(self._job)
        self.due = clock + (_GAP if self._job else min(max(_GAP, length // 8), drift.BLOCK))

    def forget_codes(self, limit: int) -> None:
        """Codes from `limit` up no longer exist."""
        self._stale_until, self._stale_from = 2**62, min(limit, self._stale_from)
        if (self._job_members >= limit).any():
            self._job = None
        if (self._members >= limit).any():
            self._adopt(self._members[self._members < limit], self._models)

    def _window(self, text: Codes, length: int, appended: int) -> Codes:
        window = text[len(text) - length :]
        if (stale := length - (appended - self._stale_until)) > 0:
            window = window.copy()
            window[:stale][window[:stale] >= self._stale_from] = _NO_CODE
        return window

    def _sample(self, window: Codes, members: Codes) -> Sample:
        return sample_of(classified(window, members), len(members) + 1, self._limits.scratch)

    def _look_for_change(self, text: Codes, appended: int) -> None:
        length = min(len(text), drift.BLOCK, self._limits.window)
        if (
            not self._models
            or length < _MIN_WINDOW
            or appended - self._watch.position < drift.BLOCK
        ):
            return
        if self._credit < _LEAST_JOB * 4 * length:
            return
        block = self._sample(self._window(text, length, appended), self._members)
        self._watch = self._watch.after(self._champion, block, appended)
        self._credit -= 2 * block.pass_cost(self.dim)
        if self._watch.alarmed:
            self._since = max(self._since, (self._watch.onset + appended) // 2)
            self._watch, self._job, self._warm = drift.Watch(appended, appended), None, {}
            self._last_job = 0

    def _is_time(self, length: int, appended: int) -> bool:
        grown = appended - self._last_job >= _NEW_SHARE * length
        return length >= _MIN_WINDOW and grown and self._credit >= _LEAST_JOB * length

    def _methods(self) -> tuple[str, ...]:
        if self._method != "auto":
            return (self._method,)
        leads = bool(self._models) and not self._champion.is_mealy
        return ("suffix_tree", "clg") if leads or self._n_jobs % _ES_PERIOD == 3 else ("clg",)

    def _begin(self, tree: Tree, window: Codes) -> None:
        members = frequent_codes(window, self._limits.n_classes - 1)
        members = members[members != _NO_CODE]
        sample, methods, contexts = self._sample(window, members), self._methods(), None
        if "suffix_tree" in methods:
            tail = sample.tail(self._limits.es_window)
            most = sample.scratch // (32 * (self._limits.dim(sample.n_classes) + 1))
            depth = word_length(tail, max(self._min_dim, self.dim))
            contexts = read_contexts(tree, window[-len(tail.text) :], depth, most)
            self._credit -= 10 * depth * len(tail.text)
        self._credit -= 8 * len(window)
        self._n_jobs += 1
        self._plan(members, sample, contexts, methods, max(self._credit, 0))

    def _plan(
        self,
        members: Codes,
        sample: Sample,
        contexts: Contexts | None,
        methods: tuple[str, ...],
        budget: int,
    ) -> Job:
        dims = self._min_dim, self._limits.dim(sample.n_classes)
        warm = {
            line: reclassified(estimate, self._members, members)
            for line, estimate in self._warm.items()
            if estimate.dim <= dims[1]
        }
        tail = sample.tail(self._limits.es_window)
        plan = Plan(sample, tail, contexts, methods, warm, *dims, budget, self._n_jobs)
        self._job, self._job_members = Job(plan), members
        return self._job

    def _end(self, job: Job) -> None:
        self._job = None
        if job.estimates:
            champions = [self._champion] if 0 < self.dim <= job.plan.max_dim else []
            self._warm = {}
            self._adopt(self._job_members, champions, next(iter(job.estimates.values())))
            self._warm = job.plan.warm | job.estimates

    def _adopt(self, members: Codes, kept: list[Estimate], *new: Estimate) -> None:
        self._models = [*(reclassified(old, self._members, members) for old in kept), *new]
        self._warm = {k: reclassified(old, self._members, members) for k, old in self._warm.items()}
        self._members = members
        self.bank = new_bank(self._models, members, int(self.bank.head[0]["version"]) + 1)

    def export(self) -> State:
        """The models last. `schedule` and `job` serve only to go on bit for bit."""
        version, _, odds = self.bank.head.item(0)
        schedule = {name.lstrip("_"): int(getattr(self, name)) for name in _COUNTERS}
        return {
            "members": self._members.copy(),
            "models": [estimate.export() for estimate in self._models],
            "warm": {line: estimate.export() for line, estimate in self._warm.items()},
            "version": version,
            "odds": odds,
            "schedule": {**schedule, "credit": self._credit, "watch": self._watch._asdict()},
            "job": self._job and self._export_job(self._job),
        }

    def _export_job(self, job: Job) -> State:
        contexts = job.plan.contexts
        return {
            "members": self._job_members.copy(),
            "text": job.plan.sample.text.astype(np.uint8),
            "contexts": contexts and {k: array.copy() for k, array in contexts._asdict().items()},
            "methods": list(job.plan.methods),
            "budget": job.plan.budget,
            "slices": job.n_slices,
        }

    def restore(self, state: State, n_codes: int) -> None:
        """Take over an exported state. A pending job redoes the slices that it had taken."""
        self._members = self._restored_members(state["members"], n_codes)
        shape = self._n_classes, self._limits.dim(self._n_classes)
        require(len(state["models"]) <= 2 and set(state["warm"]) <= {MEALY, LINEAR}, "the OOMs")
        require(state["models"] or self._n_classes == 1, "the OOM's classes")
        self._models = [restored_estimate(each, *shape) for each in state["models"]]
        self._warm = {line: restored_estimate(each, *shape) for line, each in state["warm"].items()}
        odds, schedule = state["odds"], state["schedule"]
        require(type(odds) is float and 1 / MAX_ODDS <= odds <= MAX_ODDS, "the OOMs' odds")
        version = checked_int(state["version"], "the OOMs' version")
        self.bank = new_bank(self._models, self._members, version, odds)
        for name in _COUNTERS:
            setattr(self, name, checked_int(schedule[name.lstrip("_")], "the OOM's schedule"))
        self._credit = checked_int(schedule["credit"], "the OOM's credit", -(2**62), _MAX_CREDIT)
        self._watch = drift.restored_watch(schedule["watch"])
        self._job = None
        if state["job"] is not None:
            self._restore_job(state["job"], n_codes)

    def _restored_members(self, value: object, n_codes: int) -> Codes:
        members = checked_array(value, "the OOM's classes", np.int32, (None,), 0, n_codes - 1)
        fits = len(members) < self._limits.n_classes
        require(fits and (np.diff(members) > 0).all(), "the OOM's classes")
        return members

    def _restore_job(self, state: State, n_codes: int) -> None:
        members, methods = self._restored_members(state["members"], n_codes), state["methods"]
        n, contexts = len(members) + 1, None
        text = checked_array(state["text"], "a job's text", np.uint8, (None,), 0, n + N_MARKS - 1)
        require(_MIN_WINDOW <= len(text) <= self._limits.window, "a job's text")
        require(len(methods) <= 2 and set(methods) <= set(METHODS), "a job's methods")
        if state["contexts"] is not None:
            contexts = restored_contexts(state["contexts"], min(len(text), self._limits.es_window))
        budget = checked_int(state["budget"], "a job's budget", 0, _MAX_CREDIT)
        sample = sample_of(text.astype(np.int32), n, self._limits.scratch)
        job = self._plan(members, sample, contexts, tuple(methods), budget)
        for _ in range(checked_int(state["slices"], "a job's progress")):
            if job.estimates is not None:  # another machine's rounding can end it sooner
                break
            job.take_slice()
