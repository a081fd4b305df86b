"""Checks a re-estimator's saved state, and fits it to today's limits."""

from collections.abc import Collection
from typing import Annotated, NamedTuple

import numpy as np

from streamoom._native.jit import Codes, Floats
from streamoom._storage.fields import Saved, restored
from streamoom._storage.state import State, checked_int, require
from streamoom.oom.estimate import Estimate
from streamoom.oom.filter import N_MARKS
from streamoom.oom.online.classes import reclassified
from streamoom.oom.online.drift import DriftTest
from streamoom.oom.online.ensemble import LEAST_WEIGHT
from streamoom.oom.online.job import Candidate, Request
from streamoom.oom.online.limits import Limits
from streamoom.oom.online.schedule import MIN_WINDOW, Schedule
from streamoom.oom.products import padded


class Lasting(NamedTuple):
    """What is saved beside the OOMs in use."""

    members: Annotated[Codes, Saved(0, "last_code", (None,))]
    weights: Annotated[Floats, Saved(LEAST_WEIGHT, 2, ("n_models",))]
    version: Annotated[int, Saved()]
    n_failed: Annotated[int, Saved()]


class Timing(NamedTuple):
    """What decides when the next job begins."""

    due: Annotated[int, Saved()]
    schedule: Annotated[Schedule, Saved()]
    drift: Annotated[DriftTest, Saved()]


def lasting(state: State, n_codes: int) -> tuple[Lasting, list[Estimate]]:
    """The checked fields, and the OOMs in use."""
    saved = restored(Lasting, state, last_code=n_codes - 1, n_models=len(state["models"]))
    n_classes = _n_classes(saved.members)
    require(state["models"] or n_classes == 1, "the list of OOMs")
    return saved, [restored(Estimate, m, n_classes=n_classes).checked() for m in state["models"]]


def candidates(state: State, families: Collection[str], members: Codes) -> dict[str, Candidate]:
    """The checked candidate of each family that has one."""
    require(set(state) <= set(families), "the OOM's candidates")
    found = {k: restored(Candidate, each, n_classes=len(members) + 1) for k, each in state.items()}
    return {k: each._replace(estimate=each.estimate.checked()) for k, each in found.items()}


def job(
    state: State, families: Collection[str], n_codes: int
) -> tuple[Request, tuple[str, ...], int]:
    """A pending job's checked request, its families, and the slices that it had taken."""
    request, due = restored(Request, state, last_code=n_codes - 1), tuple(state["due"])
    limit = _n_classes(request.members) + N_MARKS
    require(len(request.text) >= MIN_WINDOW and request.text.max() < limit, "a job's text")
    require(len(due) <= len(families) and set(due) <= set(families), "a job's families")
    if request.word_tree is not None:
        request.word_tree.checked()
    return request, due, checked_int(state["slices"], "a job's progress")


def _n_classes(members: Codes) -> int:
    require((np.diff(members) > 0).all(), "the OOM's classes")
    return len(members) + 1


def fits(request: Request, limits: Limits) -> bool:
    """Whether today's limits allow the job as it was begun."""
    length, tree = len(request.text), request.word_tree
    return (
        length <= limits.window
        and len(request.members) < limits.n_classes
        and (tree is None or len(tree.at) == min(length, limits.es_window) + 1)
    )


def fitted(
    saved: Lasting, models: list[Estimate], limits: Limits, state_width: int
) -> tuple[Codes, list[Estimate], list[float]]:
    """The members, OOMs and weights that there is room for.

    The champion comes first: its rarest symbols give up their classes until its dimension fits.
    """
    members, weights = saved.members, saved.weights
    if not models:
        return members, [], []
    champion = models[weights.argmax()]
    n_classes = min(len(members) + 1, limits.n_classes)
    while limits.dim(n_classes) < champion.dim:
        if (n_classes := n_classes - 1) <= 1:
            return members[:0], [], []
    frequencies = (champion.operators[1:] @ champion.typical).sum(1)
    kept = np.sort(members[np.argsort(-frequencies, kind="stable")[: n_classes - 1]])
    chosen: list[int] = []
    for k in np.argsort(-weights, kind="stable").tolist():
        width = sum(padded(models[each].dim) for each in (*chosen, k))
        if models[k].dim <= limits.dim(n_classes) and width <= state_width:
            chosen.append(k)
    chosen.sort()
    return kept, [reclassified(models[k], members, kept) for k in chosen], weights[chosen].tolist()
