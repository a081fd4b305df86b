"""The OOMs that a live predictor has in use, as its kernels see them.

The ensemble holds a champion and the challengers from the last re-estimation. They are weighted by
the probabilities that they have given to the symbols since then. All work on classes: each
frequent code has its own, and `REST` stands for all the others. `given` is an input's number,
from `input_of`, and 0 on a stream without inputs.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamoom._native.jit import Codes, Floats, Floats32, Records, inline, record, subroutine, wide
from streamoom._native.simd import WIDTH, exact_total, fma, load, splat, store
from streamoom.oom.estimate import Estimate
from streamoom.oom.filter import fresh_state, missing_mark, move, pack, weigh
from streamoom.oom.online.classes import MAX_CLASSES, NO_CLASSES, REST, Classes
from streamoom.oom.online.inputs import mask_of

LEAST_WEIGHT = 2.0**-16  # a loser needs 16 bits to draw level, however far it was behind
_PLACES = 256  # in the hash table from codes to classes; bytes never collide

_HEAD = record(
    version=np.int64,  # changes whenever the states that callers hold become invalid
    n_classes=np.int32,
    mask=np.uint32,  # the input's bits among the packed features
)


class OOMEnsemble(NamedTuple):
    head: Records  # (1,)
    members: Codes  # the code of each class, and after MAX_CLASSES of them the hash table
    inputs: Codes  # the value of each
    layouts: Records  # one for each model
    values: Floats32


def new_ensemble(
    estimates: Sequence[Estimate], classes: Classes, weights: Sequence[float], version: int
) -> OOMEnsemble:
    """Lay out those models, with those weights."""
    head, codes = np.zeros(1, _HEAD), classes.members
    head[0] = (version, len(codes) + 1, mask_of(classes.values).view(np.uint32))
    members = np.zeros(MAX_CLASSES + _PLACES, np.int32)
    members[1 : len(codes) + 1] = codes
    for cls, place in enumerate(codes.tolist(), 1):
        while members[MAX_CLASSES + place % _PLACES] != REST:
            place += 1
        members[MAX_CLASSES + place % _PLACES] = cls
    layouts, values = pack(estimates)
    layouts["weight"] = weights
    return OOMEnsemble(head, members, classes.values.copy(), layouts, values)


def empty_ensemble() -> OOMEnsemble:
    return new_ensemble([], NO_CLASSES, [], 0)


@inline
def class_of(ensemble: OOMEnsemble, code: int) -> int:
    place = np.int64(code)
    while True:
        cls = np.int64(ensemble.members[MAX_CLASSES + (place & (_PLACES - 1))])
        if cls == REST or ensemble.members[cls] == code:
            return int(cls)
        place += 1


@inline
def input_of(ensemble: OOMEnsemble, features: int) -> int:
    given = wide(0)
    for k in range(1, len(ensemble.inputs)):
        if (ensemble.inputs[k] ^ features) & ensemble.head[0].mask == 0:
            given = k
    return given


@subroutine
def restart(ensemble: OOMEnsemble, state: Floats32) -> None:
    """Set the state to that at a sequence's start."""
    for k in range(len(ensemble.layouts)):
        fresh_state(ensemble.layouts[k], ensemble.values, state, ensemble.layouts[k].n_classes)


@inline
def advance(ensemble: OOMEnsemble, state: Floats32, given: int, cls: int) -> None:
    """Filter one symbol, and learn nothing."""
    for k in range(len(ensemble.layouts)):
        model = ensemble.layouts[k]
        move(model, ensemble.values, state, given * model.n_outputs + cls, given)


@inline
def skip(ensemble: OOMEnsemble, state: Floats32, given: int) -> None:
    """Filter a symbol that is not known, by the sum of the operators."""
    for k in range(len(ensemble.layouts)):
        model = ensemble.layouts[k]
        move(model, ensemble.values, state, missing_mark(model, given), given)


@inline
def predict(ensemble: OOMEnsemble, state: Floats32, given: int, out: Floats) -> None:
    """Write the probability of each class."""
    layouts, values = ensemble.layouts, ensemble.values
    if len(layouts) == 0:
        out[REST] = 1.0
        return
    for k in range(len(layouts)):
        weigh(layouts[k], values, state, given)
    mixed, mass = layouts[0].mixed, 0.0
    for at in range(0, layouts[0].span, WIDTH):
        proba = splat(0)
        for k in range(len(layouts)):
            model = layouts[k]
            proba = fma(load(values, model.proba + at), model.weight / model.mass, proba)
        store(values, mixed + at, proba)
        mass += exact_total(proba)
    scale = 1 / mass
    for cls in range(layouts[0].n_outputs):
        out[np.uint64(cls)] = values[np.uint64(mixed + cls)] * scale


@inline
def learn(ensemble: OOMEnsemble, state: Floats32, given: int, cls: int) -> None:
    """Right after `predict` on this state: reweigh the models, and filter the symbol."""
    layouts, values = ensemble.layouts, ensemble.values
    if len(layouts) > 1:
        mixed = np.float64(values[layouts[0].mixed + cls])
        for k in range(len(layouts)):
            model = layouts[k]
            posterior = model.weight * values[model.proba + cls] / (model.mass * mixed)
            model.weight = max(posterior, LEAST_WEIGHT)
    advance(ensemble, state, given, cls)
