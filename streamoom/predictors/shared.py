"""The arrays that the step keeps for all parts, and that any part may read."""

from typing import NamedTuple

import numpy as np

from streamoom._native.jit import Codes, Integers, Records, record
from streamoom._storage.fields import saved
from streamoom.context.ranking import NODE
from streamoom.context.ukkonen import Tree
from streamoom.predictors.histories import Histories
from streamoom.predictors.totals import STREAM, SYMBOL

NEVER = 2**62  # as a time on the clock
FEW_CODES = 1_024  # up to here it is quick to try them all, so nothing is ranked

_SCHEDULE = record(
    max_text=np.int64,  # the older half is dropped at this length; 0 if no text is retained
    due=np.int64,  # the clock at which upkeep is next needed, for any reason
    next_flush=saved(np.int64),  # the clock at which idle keys are next looked for
    next_trial=saved(np.int64),  # the clock at which parts are next put to sleep or woken
    waiting=np.int64,  # 1 from when a step or a part calls for upkeep until Python has done it
    epoch=np.int64,  # a history from an earlier one must be refreshed
)
_EVENT = record(
    upcoming=np.int64,  # in bulk, the code after the one in question: only a hint to the cache
    closes=np.int64,  # whether the symbol in question ends its sequence
    wait=np.float64,  # the median that `expect_wait` gives, in seconds
    bits=np.float64,  # of the symbol that was last scored
)


class Shared(NamedTuple):
    stream: Records  # (1,), of `totals.STREAM`
    symbols: Records  # (codes,), of `totals.SYMBOL`
    ranking: Records  # of the codes by tally, with the anchor last; empty unless it is needed
    histories: Histories
    tree: Tree  # with the retained text
    text_features: Codes  # packed, for each position of that text; empty if none are kept
    schedule: Records  # (1,)
    event: Records  # (1,)
    inputs: Integers  # what else is known about the event in question, as integers or hashes


def new_shared(histories: Histories, tree: Tree, n_inputs: int) -> Shared:
    stream, schedule, event = (np.zeros(1, kind) for kind in (STREAM, _SCHEDULE, _EVENT))
    schedule["epoch"] = 1  # histories are loaded with 0
    inputs = np.zeros(n_inputs, np.int64)
    symbols, ranking = np.zeros(0, SYMBOL), np.zeros(0, NODE)
    features = np.zeros(0, np.int32)
    return Shared(stream, symbols, ranking, histories, tree, features, schedule, event, inputs)
