"""How an event's features are packed into one number, and which of them becomes the OOM's input.

Each of the first features has four bits: the number of its value in order of first appearance,
from 1, or 0 for a value that came too late to get one.
"""

from typing import Annotated, NamedTuple

import numpy as np

from streamoom._native.jit import Codes, Integers, inline, wide
from streamoom._storage.fields import UNLIMITED, Saved

MAX_FEATURES, MAX_VALUES = 8, 15
_BITS = 4

_FEWEST_OCCURRENCES = 2
_LEAST_COVERAGE = 0.9  # of the positions, by the values that have operators
_COMPARED, _LAGS = 1 << 14, 3  # the latest symbols that features are compared on, and how far back
_GROUPS = 16  # of codes, in that comparison
_INERTIA = 1.25  # a change of input discards what the OOMs know of the old one


class Numbering(NamedTuple):
    """The values that have a number, as a predictor's step gets them."""

    values: Annotated[Integers, Saved(*UNLIMITED, ("n_features", MAX_VALUES))]
    counts: Annotated[Integers, Saved(0, MAX_VALUES, ("n_features",))]


def new_numbering(n_features: int) -> Numbering:
    return Numbering(np.zeros((n_features, MAX_VALUES), np.int64), np.zeros(n_features, np.int64))


@inline
def packed(numbering: Numbering, features: Integers, admits: bool) -> int:
    """An event's features as one number. If it `admits`, new values are numbered."""
    result = wide(0)
    for feature in range(len(numbering.counts)):
        count, place = numbering.counts[feature], 0
        while place < count and numbering.values[feature, place] != features[feature]:
            place += 1
        if admits and place == count < MAX_VALUES:
            numbering.values[feature, place] = features[feature]
            numbering.counts[feature] = count = count + 1
        if place < count:
            result |= (place + 1) << (_BITS * feature)
    return result


def feature_of(value: int) -> int:
    """The feature of a packed value in which all the others are 0."""
    return max((value & 0xFFFFFFFF).bit_length() - 1, 0) // _BITS


def place_of(value: int) -> int:
    """Where such a value is among its feature's in a `Numbering`."""
    return ((value >> _BITS * feature_of(value)) & MAX_VALUES) - 1


def mask_of(listed: Codes) -> np.int32:
    """The bits of the feature that these values belong to."""
    return _mask(feature_of(int(listed[0]))) if len(listed) else np.int32(0)


def _mask(feature: int) -> np.int32:
    return np.uint32(MAX_VALUES << _BITS * feature).view(np.int32)


def most_frequent(numbers: Codes, most: int) -> Codes:
    distinct, counts = np.unique(numbers, return_counts=True)
    best = np.argsort(-counts, kind="stable")[:most]
    return distinct[best[counts[best] >= _FEWEST_OCCURRENCES]]


def chosen_values(codes: Codes, values: Codes, most: int, in_use: Codes) -> Codes:
    """The frequent values of the feature that says most about the codes, among those with few.

    Negative codes are not known. The result is empty if no feature has from 2 to `most` values.
    """
    eligible, present = [], np.bitwise_or.reduce(values)
    for mask in map(_mask, range(MAX_FEATURES)):
        if present & mask:
            own = values & mask
            listed = most_frequent(own[own != 0], most)
            if len(listed) > 1 and np.isin(own, listed).mean() >= _LEAST_COVERAGE:
                eligible.append(listed)
    if len(eligible) < 2:
        return eligible[0] if eligible else in_use[:0]

    def merit(listed: Codes) -> tuple[float, bool]:
        numbers = (values[-_COMPARED:] >> _BITS * feature_of(int(listed[0]))) & MAX_VALUES
        is_in_use = bool(mask_of(listed) == mask_of(in_use))
        return _evidence(codes[-_COMPARED:], numbers) * (_INERTIA if is_in_use else 1), is_in_use

    return max(eligible, key=merit)


def _evidence(codes: Codes, numbers: Codes) -> float:
    """The nats that a feature saves on the next few codes, given the one before it, by Akaike."""
    groups, saved = np.where(codes < 0, _GROUPS, codes % _GROUPS), 0.0
    shape = _GROUPS + 1, MAX_VALUES + 1, _GROUPS + 1
    for lag in range(_LAGS):
        end = len(codes) - lag
        cells = np.ravel_multi_index((groups[: end - 1], numbers[1:end], groups[lag + 1 :]), shape)
        counts = np.bincount(cells, minlength=np.prod(shape)).reshape(shape)[..., :_GROUPS]
        saved += max(_nats(counts.sum(1)) - _nats(counts), 0)
    return saved


def _nats(counts: Integers) -> float:
    totals, counts = counts.sum(-1), counts[counts > 0]
    totals = totals[totals > 0]
    return float(totals @ np.log(totals) - counts @ np.log(counts) + len(counts) - len(totals))
