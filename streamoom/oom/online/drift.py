"""Notices that a stream has changed, so that re-estimation can leave out what came before."""

import math
from typing import Annotated, NamedTuple

import numpy as np

from streamoom._storage.fields import SIGNED, Saved
from streamoom.oom.estimate import Estimate
from streamoom.oom.filter import N_MARKS
from streamoom.oom.sample import Sample, codelength, finish

BLOCK = 2048  # symbols between two looks
SHORTEST_BLOCK = 200
RARELY = 16 * BLOCK  # the same, for a model that trails far behind its peers
_ALLOWANCE = 0.01  # bits a symbol that are put down to chance
_CREDITED_LEAD = 0.02  # of its usual lead over the table, a model may lose the rest unnoticed
_ALARM_BITS, _ALARM_SPREADS = 40.0, 6  # the second counts blocks' worth of the spread
_FADING = 0.1  # a block's share in the running means
_FALLING = 0.2  # the same, while the model improves


class DriftTest(NamedTuple):
    """Page's CUSUM test on the bits that the model loses to each block's own table of pairs.

    A model that is still right does at least as well as that table, whatever the block's entropy.
    """

    position: Annotated[int, Saved()] = 0  # where the last block ended
    onset: Annotated[int, Saved(*SIGNED)] = 0  # where the losses began
    lost: Annotated[float, Saved()] = 0.0  # bits since then
    # A small model of a large alphabet always loses some bits a symbol, and on text they vary.
    usual: Annotated[float | None, Saved(*SIGNED)] = None
    spread: Annotated[float, Saved()] = 0.0

    @property
    def alarmed(self) -> bool:
        return self.lost > _ALARM_BITS + _ALARM_SPREADS * self.spread * BLOCK

    def after(self, model: Estimate, block: Sample, position: int) -> "DriftTest":
        """The test after one more block, which ends at that position."""
        deficit = finish(codelength(model, block)) - _pair_bits(block)
        usual = deficit if self.usual is None else self.usual
        excess = deficit - max(usual, -_CREDITED_LEAD) - _ALLOWANCE - self.spread
        lost = max(self.lost + excess * block.n_symbols, 0.0)
        onset = self.onset if self.lost else position - len(block.text)
        # A change must not pass for the usual before it has raised the alarm.
        step = min(deficit - usual, _ALLOWANCE + self.spread)
        spread = self.spread + _FADING * (2 * max(step, 0) - self.spread)
        return DriftTest(
            position, onset, lost, usual + step * (_FADING if step > 0 else _FALLING), spread
        )

    def afresh(self) -> "DriftTest":
        """The test for a new model, after an alarm."""
        return self._replace(lost=0.0, usual=None)


def _pair_bits(block: Sample) -> float:
    """What a first-order model of this block would cost on another like it, by Akaike."""
    n, n_outputs, size = block.n_classes, block.n_outputs, block.n_outputs + N_MARKS + 1
    before, after = block.text[:-1], block.text[1:]
    last = np.where(before < n, before % n_outputs, n_outputs + np.minimum(before - n, N_MARKS))
    pairs = np.bincount((last * n + after)[after < n], minlength=size * n)
    pairs = pairs.reshape(-1, n_outputs)  # a row for each last output and next input
    totals, counts = pairs.sum(1), pairs[pairs > 0]
    totals = totals[totals > 0]
    nats = totals @ np.log(totals) - counts @ np.log(counts) + len(counts) - len(totals)
    return float(nats) / math.log(2) / block.n_symbols
