"""The parts of a re-estimator's saved state, and the checks on them."""

from collections.abc import Collection
from typing import Any

import numpy as np

from streamoom._native.jit import Codes
from streamoom._storage.state import State, checked_array, checked_int, require
from streamoom.oom.estimate import Estimate, restored_estimate
from streamoom.oom.filter import N_MARKS
from streamoom.oom.learn.contexts import EMPTY_WORD, Contexts
from streamoom.oom.online.bank import LEAST_WEIGHT
from streamoom.oom.online.job import Job, Line, restored_line
from streamoom.oom.online.limits import Limits
from streamoom.oom.online.schedule import MAX_BUDGET, MIN_WINDOW
from streamoom.oom.products import padded
from streamoom.oom.sample import Sample, sample_of


def export_job(job: Job) -> State:
    plan = job.plan
    contexts = plan.contexts and {
        name: part.copy() for name, part in plan.contexts._asdict().items()
    }
    return {
        "text": plan.sample.text.astype(np.uint8),
        "contexts": contexts,
        "due": list(plan.due),
        "unseen": int(plan.n_unseen),
        "age": int(plan.age),
        "budget": int(plan.budget),
        "slices": job.n_slices,
    }


def job(
    state: State, names: Collection[str], n_classes: int, limits: Limits
) -> tuple[Sample, Contexts | None, tuple[str, ...], tuple[int, int, int]]:
    text = checked_array(
        state["text"], "a job's text", np.uint8, (None,), 0, n_classes + N_MARKS - 1
    )
    require(MIN_WINDOW <= len(text) <= limits.window, "a job's text")
    require(len(state["due"]) <= len(names) and set(state["due"]) <= set(names), "a job's lines")
    contexts = None
    if state["contexts"] is not None:
        contexts = _contexts(state["contexts"], min(len(text), limits.es_window))
    numbers = (
        checked_int(state["unseen"], "a job's new text", 1),
        checked_int(state["age"], "a job's age", MIN_WINDOW),
        checked_int(state["budget"], "a job's budget", 0, MAX_BUDGET),
    )
    sample = sample_of(text.astype(np.int32), n_classes, limits.scratch)
    return sample, contexts, tuple(state["due"]), numbers


def _contexts(state: State, length: int) -> Contexts:
    parents = checked_array(state["parents"], "the contexts", np.int32, (None,), 0)
    size = len(parents)
    require(EMPTY_WORD < size <= length + 2 and (parents <= np.arange(size)).all(), "a context")
    return Contexts(
        checked_array(state["at"], "a position's context", np.int32, (length + 1,), 0, size - 1),
        parents,
        checked_array(state["depths"], "a context's depth", np.int32, (size,), 0),
    )


def members(value: Any, n_codes: int, limits: Limits) -> Codes:
    codes = checked_array(value, "the OOM's classes", np.int32, (None,), 0, n_codes - 1)
    require(len(codes) < limits.n_classes and (np.diff(codes) > 0).all(), "the OOM's classes")
    return codes


def models(
    state: State, n_classes: int, limits: Limits, state_width: int
) -> tuple[list[Estimate], list[float]]:
    """Those of the bank, and their weights."""
    saved = state["models"]
    require(len(saved) <= state_width // padded(1) and (saved or n_classes == 1), "the OOMs")
    estimates = [restored_estimate(each, n_classes, limits.dim(n_classes)) for each in saved]
    require(sum(padded(estimate.dim) for estimate in estimates) <= state_width, "the OOMs' size")
    shape, least = (len(saved),), LEAST_WEIGHT
    weights = checked_array(state["weights"], "the OOMs' weights", np.float64, shape, least, 2)
    return estimates, weights.tolist()


def lines(saved: Any, names: Collection[str], n_classes: int, limits: Limits) -> dict[str, Line]:
    require(len(saved) <= len(names) and all(each["name"] in names for each in saved), "the lines")
    return {each["name"]: restored_line(each, n_classes, limits.dim(n_classes)) for each in saved}
