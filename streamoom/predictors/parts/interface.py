"""What a part must provide, and how kernels call every part without knowing which there are.

A part is one module with two classes. A subclass of `Part` does what only Python can: it
allocates, forgets and saves. It holds a NamedTuple of arrays, whose methods are compiled into the
step. Each method takes `(self, shared, vote, ...)`, where `vote` is the part's record in the
mixer. In the order of a step they are as follows, and those marked * are required:

    refresh(slot)                  The history is empty, or older than `schedule.epoch`.
  * predict(slot)                  Work out all that does not depend on the next symbol.
    prepare(code)                  Begin to fetch what scoring this code will read.
    observe(slot, code, learning)  The code joins the history, so `score` must not read that.
    fetch()                        Go on from what `prepare` has fetched.
  * score(code)                    Set `vote.proba`. The code `UNKNOWN` stands for any new symbol.
    learn(slot, code, is_new)      Follows `score` and the update of the totals. Set
                                   `schedule.waiting` to have `grow` called.
  * spread(out, scratch)           Follows `predict`. Add `vote.weight` times each code's
                                   probability to `out`, and that of any new symbol to `out[-1]`.
    offer(search, node, mass)      Follows `predict`. Offer what a node covers: see `offers.py`.
    draw(search)                   Follows `predict`. Set `search.head[0].drawn` to a known code.
    expect_wait(slot)              Set `event.wait`, if it knows of times.

Without `offer` and `draw`, `top_k` and `sample` try every code. A sleeping part is never called.
Only `refresh`, `observe` and `learn` may change anything but scratch space.
"""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

from numba import types
from numba.extending import intrinsic

from streamoom._core.symbols import Symbol
from streamoom._native import arrays
from streamoom._native.jit import Flags, Record, Records, inline
from streamoom._storage.state import State
from streamoom.predictors.budget import Holder
from streamoom.predictors.mixer import Sleep
from streamoom.predictors.shared import NEVER, Shared


class Part(Holder):
    """The side of a part that runs in Python. The defaults suit one that has nothing to keep."""

    arrays: Any  # what kernels see. Any method below may replace it with another of its type

    needs_text = False  # whether it reads `shared.tree`
    packs_features = False  # whether it calls `set_features`, for histories and the text to keep
    needs_ranking = False  # whether it reads `shared.ranking`
    n_lags = 1  # how many of a history's last symbols it reads
    markov_order: int | None = None  # how many last symbols decide its prediction, if any do
    history_fields: ClassVar[dict[str, Any]] = {}  # added to each history's head, as zeros
    state_width = 0  # floats of its own in `histories.states`, from column `vote.state` on

    reserved_bytes = 0  # memory that is its own for good
    due = NEVER  # the clock at which `work` is next called
    n_failures = 0  # of its work
    sleep: Sleep | None = None  # None keeps it awake
    is_needed = False  # for more than its vote, so it keeps its claim on memory without weight

    def start(self, max_bytes: int) -> None:
        """Allocate `arrays`, given the memory that all parts together usually have."""

    def grow(self, shared: Shared) -> None:
        """Make sure that the next step has room."""

    def work(self, shared: Shared, votes: Records, index: int) -> None:
        """Do a slice of slow work. `votes[index]` is its own."""

    def wake(self, shared: Shared) -> None:
        """Catch up with what it missed in its sleep."""

    def forget(self, shared: Shared, forgotten: Flags, since: int) -> None:
        """Drop what it knows of those codes. None has come since the clock showed `since`."""

    @property
    def nbytes(self) -> int:
        return arrays.nbytes(self.arrays)

    def describe(self, shared: Shared, slot: int, symbols: list[Symbol]) -> list[str]:
        """Lines for `debug_one`, about a history that is up to date."""
        return []

    def export(self) -> State:
        return {}

    def restore(self, state: State, shared: Shared) -> None:
        """Take back what `export` gave, once `shared` is restored. `limit` follows."""


class Model(NamedTuple):
    """All of a predictor that kernels see."""

    shared: Shared
    votes: Records  # (parts,), of `mixer.VOTE`
    parts: tuple[Any, ...]  # each part's `arrays`


@inline
def _vote(votes: Records, index: int) -> Record:
    return votes[index]


@inline
def _is_called(vote: Record, index: int, only: int) -> bool:
    return bool(vote.prior > 0 and (only < 0 or only == index))


def _call_parts(typing_context: Any, model: Any, only: Any, method: Any, arguments: Any) -> Any:
    """`call_parts(model, index, "name", (...))`: call a method of that part, or of ALL."""
    if not isinstance(method, types.StringLiteral):
        return None
    shared_type, votes_type, part_types = model

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def call(function: Callable[..., Any], *typed_values: tuple[Any, Any]) -> Any:
            kinds, given = zip(*typed_values, strict=True)
            callee = typing_context.resolve_value_type(function)
            found = callee.get_call_type(typing_context, kinds, {})
            return found.return_type, context.get_function(callee, found)(builder, given)

        shared, votes, parts = (builder.extract_value(values[0], k) for k in range(len(model)))
        rest = [(kind, builder.extract_value(values[3], k)) for k, kind in enumerate(arguments)]
        for k, kind in enumerate(part_types):
            if function := getattr(kind.instance_class, method.literal_value, None):
                index = types.intp, context.get_constant(types.intp, k)
                vote = call(_vote, (votes_type, votes), index)
                part = kind, builder.extract_value(parts, k)
                with builder.if_then(call(_is_called, vote, index, (types.intp, values[1]))[1]):
                    call(function, part, (shared_type, shared), vote, *rest)
        return context.get_dummy_value()

    return types.none(model, types.intp, method, arguments), build


ALL = -1
call_parts = intrinsic(prefer_literal=True)(_call_parts)
