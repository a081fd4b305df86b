"""The part that knows only how often each symbol has come: the rule sNML2, with no context."""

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


class Frequencies(NamedTuple):
    head: Records  # (1,)

    @inline
    def predict(self, shared: Shared, vote: Record, slot: int) -> None:
        head, stream = self.head[0], shared.stream[0]
        head.unit, head.novel = unit_and_novelty(stream, stream.gains)

    @inline
    def score(self, shared: Shared, vote: Record, code: int) -> None:
        head = self.head[0]
        vote.proba = head.novel if code == UNKNOWN else head.unit * (1 + shared.symbols[code].gain)

    @inline
    def spread(self, shared: Shared, vote: Record, out: Floats, scratch: Floats) -> None:
        unit = vote.weight * self.head[0].unit
        for code in range(len(out) - 1):
            out[code] += unit * (1 + shared.symbols[code].gain)
        out[-1] += vote.weight * self.head[0].novel

    @inline
    def offer(self, shared: Shared, vote: Record, search: Search, node: int, mass: float) -> None:
        offers.offer_by_frequency(search, shared, vote, node, 0.0, self.head[0].unit)

    @inline
    def draw(self, shared: Shared, vote: Record, search: Search) -> None:
        nodes, head = shared.ranking, search.head[0]
        if offers.draws_a_gain(search, shared, shared.stream[0].gains):
            head.drawn = offers.draw_by_gain(search, nodes, shared.symbols, len(nodes) - 1)
        else:
            head.drawn = offers.draw_evenly(search, shared)


class FrequenciesPart(Part):
    name = "frequencies"
    needs_ranking = True
    markov_order = 0

    def start(self, max_bytes: int) -> None:
        self.arrays = Frequencies(np.zeros(1, _HEAD))
