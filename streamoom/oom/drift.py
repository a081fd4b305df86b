"""Notices that a stream has changed, so that re-estimation can leave out what came before."""

import math
from typing import NamedTuple

import numpy as np

from streamoom.oom.estimate import Estimate
from streamoom.oom.filter import N_MARKS
from streamoom.oom.sample import Sample, codelength, finish
from streamoom.state import State, checked_int, require

BLOCK = 2048  # symbols between two looks
RARELY = 16 * BLOCK  # the same, for a model that trails far behind its peers
_ALLOWANCE = 0.02  # bits a symbol that are put down to chance
_ALARM_BITS = 120.0


class Watch(NamedTuple):
    """A cumulative-sum test on the bits that the model loses to each block's own table of pairs.

    A model that is still right does at least as well as that table, whatever the block's entropy.
    """

    position: int = 0  # where the last block ended
    onset: int = 0  # where the losses began
    lost: float = 0.0  # bits since then
    usual: float | None = None  # bits a symbol: a small model of a large alphabet always loses some

    @property
    def alarmed(self) -> bool:
        return self.lost > _ALARM_BITS

    def after(self, model: Estimate, block: Sample, position: int) -> "Watch":
        deficit = finish(codelength(model, block)) - _pair_bits(block)
        usual = deficit if self.usual is None else self.usual
        lost = self.lost + (deficit - max(usual, 0) - _ALLOWANCE) * block.n_symbols
        if lost <= 0:
            return Watch(position, position, 0.0, (usual + deficit) / 2)
        onset = self.onset if self.lost else position - len(block.text)
        return Watch(position, onset, lost, usual)


def restored_watch(state: State) -> Watch:
    lost, usual = state["lost"], state["usual"]
    require(type(lost) is float and (usual is None or type(usual) is float), "the drift test")
    position, onset = (checked_int(state[name], "the drift test") for name in ("position", "onset"))
    return Watch(position, onset, lost, usual)


def _pair_bits(block: Sample) -> float:
    """What a first-order model of this block would cost on another like it, by Akaike."""
    n, size = block.n_classes, block.n_classes + N_MARKS
    pairs = np.bincount(block.text[:-1] * size + block.text[1:], minlength=size * size)
    pairs = pairs.reshape(size, size)[:, :n]
    totals, counts = pairs.sum(1), pairs[pairs > 0]
    totals = totals[totals > 0]
    nats = totals @ np.log(totals) - counts @ np.log(counts) + len(counts) - len(totals)
    return float(nats) / math.log(2) / block.n_symbols
