"""The part that knows nothing. It wins on noise, and keeps every probability above 0."""

from typing import NamedTuple

import numpy as np

from streamoom._native.jit import Floats, Record, Records, inline, record
from streamoom.predictors import offers
from streamoom.predictors.histories import UNKNOWN
from streamoom.predictors.offers import Search
from streamoom.predictors.parts.interface import Part
from streamoom.predictors.shared import Shared
from streamoom.predictors.totals import unit_and_novelty

_HEAD = record(unit=np.float64, novel=np.float64)


class Uniform(NamedTuple):
    head: Records  # (1,)

    @inline
    def predict(self, shared: Shared, vote: Record, slot: int) -> None:
        self.head[0].unit, self.head[0].novel = unit_and_novelty(shared.stream[0], 0.0)

    @inline
    def score(self, shared: Shared, vote: Record, code: int) -> None:
        vote.proba = self.head[0].novel if code == UNKNOWN else self.head[0].unit

    @inline
    def spread(self, shared: Shared, vote: Record, out: Floats, scratch: Floats) -> None:
        unit = vote.weight * self.head[0].unit
        for code in range(len(out) - 1):
            out[code] += unit
        out[-1] += vote.weight * self.head[0].novel

    @inline
    def offer(self, shared: Shared, vote: Record, search: Search, node: int, mass: float) -> None:
        offers.set_floor(search, vote, self.head[0].unit)

    @inline
    def draw(self, shared: Shared, vote: Record, search: Search) -> None:
        search.head[0].drawn = offers.draw_evenly(search, shared)


class UniformPart(Part):
    name = "uniform"
    markov_order = 0

    def start(self, max_bytes: int) -> None:
        self.arrays = Uniform(np.zeros(1, _HEAD))
