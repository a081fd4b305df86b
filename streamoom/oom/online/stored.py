"""Checks a re-estimator's saved state, and fits it to today's limits."""

from collections.abc import Collection
from typing import Annotated, NamedTuple

import numpy as np

from streamoom._native.jit import Floats
from streamoom._storage.fields import Saved, restored
from streamoom._storage.state import State, checked_int, require
from streamoom.oom.estimate import Estimate
from streamoom.oom.filter import N_MARKS
from streamoom.oom.online.classes import MAX_CLASSES, MAX_INPUTS, NO_CLASSES, Classes, reclassified
from streamoom.oom.online.drift import DriftTest
from streamoom.oom.online.ensemble import LEAST_WEIGHT
from streamoom.oom.online.job import Candidate, Request
from streamoom.oom.online.limits import Limits
from streamoom.oom.online.schedule import MIN_WINDOW, Schedule
from streamoom.oom.products import padded


class Lasting(NamedTuple):
    """What is saved beside the OOMs in use."""

    classes: Annotated[Classes, Saved()]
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
    classes = saved.classes.checked()
    require(state["models"] or classes.n_operators == 1, "the list of OOMs")
    models = [restored(Estimate, each, n_classes=classes.n_operators) for each in state["models"]]
    return saved, [_checked(model, classes) for model in models]


def candidates(state: State, families: Collection[str], classes: Classes) -> dict[str, Candidate]:
    """The checked candidate of each family that has one."""
    require(set(state) <= set(families), "the OOM's candidates")
    found = {k: restored(Candidate, v, n_classes=classes.n_operators) for k, v in state.items()}
    return {
        k: each._replace(estimate=_checked(each.estimate, classes)) for k, each in found.items()
    }


def _checked(estimate: Estimate, classes: Classes) -> Estimate:
    require(estimate.n_inputs == classes.n_inputs, "an OOM's number of inputs")
    return estimate.checked()


def job(
    state: State, families: Collection[str], n_codes: int
) -> tuple[Request, tuple[str, ...], int]:
    """A pending job's checked request, its families, and the slices that it had taken."""
    request, due = restored(Request, state, last_code=n_codes - 1), tuple(state["due"])
    limit = request.classes.checked().n_operators + N_MARKS + request.classes.n_inputs
    require(len(request.text) >= MIN_WINDOW and request.text.max() < limit, "a job's text")
    require(len(due) <= len(families) and set(due) <= set(families), "a job's families")
    if request.word_tree is not None:
        request.word_tree.checked()
    return request, due, checked_int(state["slices"], "a job's progress")


def _is_allowed(classes: Classes, limits: Limits) -> bool:
    few = classes.n_outputs <= MAX_CLASSES and classes.n_inputs <= MAX_INPUTS
    return few and classes.n_operators <= limits.n_operators


def fits(request: Request, limits: Limits) -> bool:
    """Whether today's limits allow the job as it was begun."""
    length, tree = len(request.text), request.word_tree
    return (
        length <= limits.window
        and _is_allowed(request.classes, limits)
        and (tree is None or len(tree.at) == min(length, limits.es_window) + 1)
    )


def fitted(
    saved: Lasting, models: list[Estimate], limits: Limits, state_width: int
) -> tuple[Classes, list[Estimate], list[float]]:
    """The classes, OOMs and weights that there is room for.

    The champion comes first: its rarest symbols give up their classes until its dimension fits.
    """
    classes, weights = saved.classes, saved.weights
    if not models:
        return classes, [], []
    champion, kept = models[weights.argmax()], classes
    frequencies = (champion.by_input[:, 1:] @ champion.typical).sum((0, 2))
    ranked = classes.members[np.argsort(-frequencies, kind="stable")]
    while not _is_allowed(kept, limits) or limits.dim(kept.n_operators) < champion.dim:
        if len(kept.members) <= 1:
            return NO_CLASSES, [], []
        kept = kept._replace(members=np.sort(ranked[: len(kept.members) - 1]))
    chosen: list[int] = []
    for k in np.argsort(-weights, kind="stable").tolist():
        width = sum(padded(models[each].dim) for each in (*chosen, k))
        if models[k].dim <= limits.dim(kept.n_operators) and width <= state_width:
            chosen.append(k)
    chosen.sort()
    return kept, [reclassified(models[k], classes, kept) for k in chosen], weights[chosen].tolist()
