"""All of a predictor that kernels see. Every predictor has every part; unused ones are empty."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from streamoom._native.jit import Entry, Records, record
from streamoom._native.pinning import Pinned, pin, reader
from streamoom.context.counts import Counts, new_counts
from streamoom.context.ukkonen import Tree, new_tree
from streamoom.oom.online.bank import Bank, empty_bank
from streamoom.predictors.blend import Blend, new_blend
from streamoom.predictors.budget import Budget
from streamoom.predictors.census import STREAM, SYMBOL
from streamoom.predictors.histories import FIRST_KEYED, PIECE, Histories, new_histories
from streamoom.predictors.latent import Latent, new_latent
from streamoom.predictors.mixer import new_mixer

NEVER = 2**62
LEAST_SWEEP = 256  # symbols between two searches for idle keys

_SCHEDULE = record(
    max_text=np.int64,  # the older half is dropped at this length; 0 if there is no tree
    due=np.int64,  # the clock at which the next slice of re-estimation runs
    reviewed=np.int64,  # the clock at which the last one ran
    sweep=np.int64,  # the clock at which idle keys are next looked for
    waiting=np.int64,  # 1 from when a step finds upkeep due until Python has done it
)
_QUERY = record(  # what the parts have worked out about the history in question
    expected=np.int64,
    match_kind=np.int64,
    weight_set=np.int64,
    admits_new=np.int64,
    n_digits=np.int64,
    context_row=np.int64,
    pair_row=np.int64,
    upcoming=np.int64,  # in bulk, the code after the one in question: only a hint to the cache
    bits=np.float64,
)


class Parts(NamedTuple):
    stream: Records  # (1,)
    schedule: Records  # (1,)
    query: Records  # (1,)
    census: Records
    histories: Histories
    mixer: Records
    counts: Counts
    tree: Tree
    blend: Blend
    latent: Latent


class Design(NamedTuple):
    """What tells the four predictors apart."""

    parts: Collection[str]  # from `mixer.PARTS`
    order: int = 0  # these two are the Markov part's
    rule: str = "snml2"
    method: str = "auto"  # these two are the OOM part's
    dim: int | None = None


def new_parts(design: Design, budget: Budget, bank: Bank, state_width: int) -> Parts:
    schedule = np.zeros(1, _SCHEDULE)
    schedule[0] = (budget.max_text, NEVER, 0, LEAST_SWEEP if budget.max_text else NEVER, 0)
    census = np.zeros(0, SYMBOL)
    least_ring = max(design.order, PIECE if budget.max_text else 1)
    return Parts(
        np.zeros(1, STREAM),
        schedule,
        np.zeros(1, _QUERY),
        census,
        new_histories(FIRST_KEYED, 1 << (least_ring - 1).bit_length(), state_width),
        new_mixer(design.parts),
        new_counts(design.order, design.rule, budget.markov),
        new_tree(),
        new_blend(budget.contexts),
        new_latent(bank, census),
    )


def pinned(parts: Parts) -> Pinned[Parts]:
    return Pinned(parts, _PIN.call)


_PIN = Entry(pin)
parts_at = reader(lambda: new_parts(Design(["uniform"]), Budget(), empty_bank(), 0))
