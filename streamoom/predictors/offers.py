"""How parts offer their likeliest codes to a search, and draw codes at random.

Each part has a heap of offers. An offer names a code, or a node of the part's own that it can be
asked to open, or both. Its bound is at least the part's probability of any code that it covers.
"""

import threading
from typing import Any, NamedTuple

import numpy as np

from streamoom._native.jit import Record, Records, inline, record, subroutine, wide
from streamoom._native.pinning import Pinned, TupleKind
from streamoom.context import ranking
from streamoom.context.ranking import NONE
from streamoom.context.table import mix
from streamoom.predictors.shared import Shared
from streamoom.predictors.totals import is_known

TOP = -2  # as a node: the part is to make its first offers
MOST_PARTS = 8
MOST_VISITS = 4_096  # a search that meets more codes, or makes more offers, gives up
MOST_FOUND = 512
MOST_TRIES = 1_000  # of a draw that may be rejected

_N_PLACES = 2 * MOST_VISITS
_HEAD = record(
    stamp=np.int64,  # tells this search's visits from older ones
    n_visits=np.int64,
    gave_up=np.bool_,
    n_offers=(np.int64, MOST_PARTS),
    floors=(np.float64, MOST_PARTS),  # each part's bound on the codes that no offer covers
    random=np.int64,
    drawn=np.int64,  # a code, or NONE
)
_OFFER = record(bound=np.float64, mass=np.float64, code=np.int32, node=np.int32)
_VISIT = record(stamp=np.int64, sum=np.float64, code=np.int32, scored=np.bool_)
_FOUND = record(proba=np.float64, position=np.int64)


class Search(NamedTuple):
    """Scratch space. It holds nothing between calls, so all models in a thread share one."""

    head: Records  # (1,)
    offers: Records  # (MOST_PARTS, MOST_VISITS): a heap for each part
    visits: Records  # a hash table of the codes met
    order: Records  # their places there, in the order of meeting
    found: Records  # the best codes so far, the best first


class _Scratch(threading.local):
    """This thread's `Search`, which is made when it is first wanted."""

    def __getattr__(self, name: str) -> Any:
        search = Search(
            np.zeros(1, _HEAD),
            np.zeros((MOST_PARTS, MOST_VISITS), _OFFER),
            np.zeros(_N_PLACES, _VISIT),
            np.zeros(MOST_VISITS, np.int32),
            np.zeros(MOST_FOUND, _FOUND),
        )
        if not _KIND:
            _KIND.append(TupleKind(search))
        self.pinned = Pinned(search, _KIND[0])
        self.address, self.found = self.pinned.address, search.found
        return self.__getattribute__(name)


_KIND: list[TupleKind] = []
scratch = _Scratch()


@subroutine
def offer(search: Search, vote: Record, bound: float, code: int, node: int, mass: float) -> None:
    """Add an offer, with NONE for no code or node. `mass` is given back when the node is opened."""
    head, heap = search.head[0], search.offers[vote.index]
    place = head.n_offers[vote.index]
    if place == MOST_VISITS:
        head.gave_up = True
        return
    head.n_offers[vote.index] += 1
    bound *= vote.weight
    while place > 0 and heap[(place - 1) >> 1].bound < bound:
        heap[place] = heap[(place - 1) >> 1]
        place = (place - 1) >> 1
    heap[place].bound, heap[place].mass, heap[place].code, heap[place].node = (
        bound,
        mass,
        code,
        node,
    )


@inline
def offer_code(search: Search, vote: Record, bound: float, code: int) -> None:
    offer(search, vote, bound, code, wide(NONE), 0.0)


@inline
def set_floor(search: Search, vote: Record, bound: float) -> None:
    """Say how likely a code can be that no offer covers. A part must, when it is asked for TOP."""
    search.head[0].floors[vote.index] = vote.weight * bound


@inline
def drop_best_offer(search: Search, part: int) -> None:
    heap, place = search.offers[part], 0
    last = search.head[0].n_offers[part] = search.head[0].n_offers[part] - 1
    while 2 * place + 1 < last:
        child = 2 * place + 1
        child += child + 1 < last and heap[child + 1].bound > heap[child].bound
        if heap[child].bound <= heap[last].bound:
            break
        heap[place], place = heap[child], child
    heap[place] = heap[last]


@subroutine
def visit(search: Search, code: int) -> int:
    """The place of a code in `visits`. A part can add up the terms of a bound in its `sum`."""
    head, place = search.head[0], mix(0, code) & (_N_PLACES - 1)
    while search.visits[place].stamp == head.stamp:
        if search.visits[place].code == code:
            return place
        place = (place + 1) & (_N_PLACES - 1)
    met = search.visits[place]
    met.sum, met.code, met.scored = 0.0, code, False
    if head.n_visits == MOST_VISITS:
        head.gave_up = True
    else:
        met.stamp, search.order[head.n_visits] = head.stamp, place
        head.n_visits += 1
    return place


@subroutine
def offer_by_frequency(
    search: Search, shared: Shared, vote: Record, node: int, per_tally: float, per_weight: float
) -> None:
    """Offer codes from the most frequent down, with bounds linear in their tallies and weights."""
    if len(shared.ranking) == 0:  # few codes, so a search that needs more can try them all
        most = shared.stream[0].tally
        set_floor(search, vote, min(per_tally * most + per_weight * (1 + 3 * most), 1.0))
        return
    if node == TOP:
        set_floor(search, vote, 0.0)
    for code in shared.ranking[len(shared.ranking) - 1 if node == TOP else node].children:
        if code != NONE:
            totals = shared.symbols[code]
            bound = per_tally * totals.tally + per_weight * (1 + totals.gain)
            offer(search, vote, bound, wide(code), wide(code), 0.0)


@inline
def random_point(search: Search) -> float:
    """A random number from 0 to 1, by hashing a counter."""
    search.head[0].random += 1
    bits = np.uint64(mix(mix(mix(search.head[0].random, 0), 1), 2))
    return float(bits >> np.uint64(11)) * 2.0**-53


@inline
def draw_by_frequency(search: Search, shared: Shared) -> int:
    """A code in proportion to its tally."""
    anchor = len(shared.ranking) - 1
    return ranking.draw(shared.ranking, shared.symbols, anchor, random_point(search))


@subroutine
def draw_evenly(search: Search, shared: Shared) -> int:
    """Any known code, or NONE if nearly all are vacant."""
    stream = shared.stream[0]
    for _ in range(MOST_TRIES):
        code = wide(random_point(search) * stream.n_codes)
        if is_known(stream, shared.symbols, code):
            return code
    return NONE


@inline
def draws_a_gain(search: Search, shared: Shared, gains: float) -> bool:
    """Under a sequential rule: whether to draw by gains, and not by each code's weight of 1."""
    return bool(random_point(search) * (shared.stream[0].n_known + gains) < gains)


@subroutine
def draw_by_gain(search: Search, nodes: Records, rows: Records, anchor: int) -> int:
    """A row of a ranking in proportion to its gain, which no rule makes over three a count."""
    for _ in range(MOST_TRIES):
        row = ranking.draw(nodes, rows, anchor, random_point(search))
        if row != NONE and 3 * random_point(search) * rows[row].tally < rows[row].gain:
            return row
    return NONE
