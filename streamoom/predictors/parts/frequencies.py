"""The part that knows only how often each symbol has come: the rule sNML2, with no context."""

from typing import NamedTuple

import numpy as np

from streamoom._native.jit import Floats, Record, Records, inline, record
from streamoom.predictors.histories import UNKNOWN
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


class FrequenciesPart(Part):
    name = "frequencies"
    markov_order = 0

    def start(self, max_bytes: int) -> None:
        self.arrays = Frequencies(np.zeros(1, _HEAD))
