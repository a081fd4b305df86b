"""Finds the likeliest codes, and draws one at random, without trying them all.

The search is the threshold algorithm (Fagin, Lotem and Naor, 2003). The parts take turns to offer
their likeliest codes, and each is scored in full. No code that has not been offered can have more
than the sum of the parts' bounds, so the search ends once enough codes reach that sum.
"""

from streamoom._native.jit import Floats, inline, subroutine, wide
from streamoom._native.pinning import Address, pinned_at
from streamoom.context.ranking import NONE
from streamoom.predictors import mixer, offers, totals
from streamoom.predictors.histories import UNKNOWN
from streamoom.predictors.offers import MOST_FOUND, TOP, Search
from streamoom.predictors.parts.interface import ALL, call_parts
from streamoom.predictors.shared import FEW_CODES
from streamoom.predictors.step import predict, spread

CODES_PER_FOUND = 30  # with fewer codes for each one wanted, it is quicker to try them all
# Bounds are rounded. Among few codes, ties must go to the first, so near ties are scored too.
# Among many, thousands can tie, and any of them will do.
_MARGIN_FOR_FEW, _MARGIN_FOR_MANY = 1 + 1e-4, 1 - 1e-9


@subroutine
def _probability(address: Address, code: int) -> float:
    model = pinned_at(address)
    call_parts(model, ALL, "prepare", (code,))
    call_parts(model, ALL, "fetch", ())
    call_parts(model, ALL, "score", (code,))
    return mixer.mixed(model.votes, len(model.parts))


@subroutine
def _open(address: Address, search: Search, part: int, node: int, mass: float) -> None:
    call_parts(pinned_at(address), part, "offer", (search, node, mass))


@subroutine
def _consider(address: Address, search: Search, k: int, code: int) -> None:
    """Score a code, unless it has been, and keep it if it is among the best k."""
    shared, found = pinned_at(address).shared, search.found
    met = search.visits[offers.visit(search, code)]
    if met.scored or not totals.is_known(shared.stream[0], shared.symbols, code):
        return
    met.scored = True
    proba, position, place = _probability(address, code), shared.symbols[code].position, k
    while place > 0 and (proba, -position) > (found[place - 1].proba, -found[place - 1].position):
        place -= 1
        if place + 1 < k:
            found[place + 1] = found[place]
    if place < k:
        found[place].proba, found[place].position = proba, position


@inline
def _excess(search: Search, part: int) -> float:
    """How far a part's best offer is above its floor."""
    head = search.head[0]
    return (
        max(search.offers[part, 0].bound - head.floors[part], 0.0) if head.n_offers[part] else 0.0
    )


@subroutine
def likeliest(address: Address, search: Search, k: int) -> bool:
    """After `predict`, fill `search.found` as users see it. False if all codes must be tried."""
    model, head, found = pinned_at(address), search.head[0], search.found
    stream, n_parts = model.shared.stream[0], len(model.parts)
    if k > MOST_FOUND or stream.n_known < CODES_PER_FOUND * k:
        return False
    many = stream.n_codes > FEW_CODES
    head.stamp, head.n_visits, head.gave_up = head.stamp + 1, 0, False
    for place in range(k):
        found[place].proba = -1.0
    floors = 0.0
    for part in range(n_parts):
        head.n_offers[part], head.floors[part] = 0, model.votes[part].weight
        _open(address, search, part, wide(TOP), 1.0)
        floors += head.floors[part]
    margin, filler = _MARGIN_FOR_MANY if many else _MARGIN_FOR_FEW, 0
    while not head.gave_up:
        excess = 0.0
        for part in range(n_parts):
            excess += _excess(search, part)
        if found[k - 1].proba >= margin * (floors + excess):
            return _finish(address, search, k)
        if not many and excess <= floors:  # the floors are too rough to decide
            return False
        if excess == 0:  # all other codes tie, or some part can give no bound
            head.gave_up = filler == stream.n_codes or found[k - 1].proba >= 0
            _consider(address, search, k, filler)
            filler += 1
        # The part with the largest excess always passes, and no turn is wasted on a small one.
        least = min(floors + excess - found[k - 1].proba, excess) / (n_parts + 1)
        for part in range(n_parts):
            if _excess(search, part) > max(least, 0.0):
                best = search.offers[part, 0]
                code, node, mass = wide(best.code), wide(best.node), best.mass
                offers.drop_best_offer(search, part)
                if code != NONE:
                    _consider(address, search, k, code)
                if node != NONE:
                    _open(address, search, part, node, mass)
    return False


@inline
def _finish(address: Address, search: Search, k: int) -> bool:
    """Allow for new symbols. False if those of a closed alphabet belong among the best."""
    stream, novel = pinned_at(address).shared.stream[0], _probability(address, wide(UNKNOWN))
    if stream.closed_size > 0:
        n_unseen = stream.closed_size - stream.n_known
        return bool(n_unseen == 0 or _MARGIN_FOR_FEW * novel < n_unseen * search.found[k - 1].proba)
    for place in range(k):
        search.found[place].proba /= 1 - novel
    return True


@subroutine
def guess(address: Address, slot: int, search: Search, out: Floats) -> int:
    """The position of the likeliest symbol, or NONE while none is known.

    Its probability is left in `search.found`.
    """
    predict(address, slot)
    if likeliest(address, search, wide(1)):
        return wide(search.found[0].position)
    stream, best = pinned_at(address).shared.stream[0], 0
    if max(stream.n_known, stream.closed_size) == 0:
        return NONE
    spread(address, out)
    for position in range(max(stream.n_codes, stream.closed_size)):
        best = position if out[position] > out[best] else best
    search.found[0].proba = out[best]
    return best


@subroutine
def draw(address: Address, search: Search) -> int:
    """After `predict`, among many codes: one at random, or NONE if all must be tried.

    UNKNOWN stands for a symbol of a closed alphabet that has not come yet.
    """
    model, head = pinned_at(address), search.head[0]
    novel, point = _probability(address, wide(UNKNOWN)), offers.random_point(search)
    if model.shared.stream[0].closed_size == 0:
        point *= 1 - novel
    head.drawn = NONE
    for part in range(len(model.parts)):
        point -= model.votes[part].weight * (1 - model.votes[part].proba)
        if point < 0:
            call_parts(model, part, "draw", (search,))
            known = totals.is_known(
                model.shared.stream[0], model.shared.symbols, max(head.drawn, 0)
            )
            return wide(head.drawn) if known else NONE
    return UNKNOWN if model.shared.stream[0].closed_size > model.shared.stream[0].n_known else NONE
