"""When a live stream is re-estimated, and from how much of its text.

Each symbol earns credit, in nominal nanoseconds: much while the OOM predicts about as well as its
peers in the mixture, and little while it trails far behind. Jobs spend it, so the amortised cost
of a symbol is bounded however long the stream.
"""

from dataclasses import dataclass
from typing import Annotated

from streamoom._storage.fields import Saved

MIN_WINDOW = 128
MAX_BUDGET = 1_000_000_000  # also bounds the work that loading a pending job redoes
_FIRST_CREDIT = 4_000_000  # lets the first estimates show whether hidden state pays
# Credit a symbol: when level with the best peer, when near it, and when far behind.
_FULL_RATE, _NEAR_RATE, _LEAST_RATE = 4000, 200, 12
_LEVEL, _NEAR = 0.025, 0.15  # the shortfalls at which the first two are halved
# Unless the OOM clearly leads, the rate falls as the stream goes on without a change.
_CLEAR_LEAD, _HALVING_AGE, _LEAST_NOVELTY = 0.005, 100_000, 0.1
# A young stream earns more: there the search for a structure saves the most bits.
_HEAD_START, _YOUNG = 60_000_000, 1000
_FEW_CLASSES = 16  # among more, an early estimate seldom pays
_NEW_SHARE = 0.15  # of the window must be new for a job to be worth while
_UNTESTED_AGE = 600  # until then, a stream is too short to show that it has no hidden state
_RETESTED_SHARE = 0.25  # of the window is new, when a stream that showed none is tested again
# Credit for each position of the window: to refine one candidate, and to search in all of them.
_LEAST_JOB, _THOROUGH_JOB = 300, 2000
_STALE_SHARE = 0.6  # of the window is new, when a shorter one is better than waiting for credit
_MAX_RESERVE = 40_000_000
LATER = 2**62  # as a position: wherever the text ends at the next slice


@dataclass
class Schedule:
    """A token bucket for the work of re-estimation."""

    clock: Annotated[int, Saved()] = 0  # symbols learnt
    rate: Annotated[int, Saved()] = _FULL_RATE  # the credit that each has lately earned
    credit: Annotated[int, Saved(-LATER, MAX_BUDGET)] = _FIRST_CREDIT  # a job can overdraw it
    reserve: Annotated[int, Saved()] = 0  # credit that is put by for the next change
    # Positions in the tree's text:
    since: Annotated[int, Saved()] = 0  # where the stream last changed
    last_job: Annotated[int, Saved()] = 0
    next_test: Annotated[int, Saved()] = 0  # for memory, after the stream showed none

    @property
    def budget(self) -> int:
        return max(0, self.credit)

    @property
    def is_far_behind(self) -> bool:
        return self.rate <= 2 * _LEAST_RATE

    def earn(self, clock: int, appended: int, shortfall: float, n_classes: int) -> None:
        """Add the credit for the symbols since the last call, at a rate that the shortfall sets."""
        self.since = min(self.since, appended)
        age = appended - self.since
        novelty = max(_LEAST_NOVELTY, 1 / (1 + age / _HALVING_AGE))
        full_rate = _FULL_RATE * (1 if shortfall < -_CLEAR_LEAD else novelty)
        full_rate += _HEAD_START / (_YOUNG + age) * min(_FEW_CLASSES / n_classes, 1) ** 3
        behind = min(shortfall, 100) if shortfall > 0 else 0
        level, near = (1 / (1 + (behind / scale) ** 4) for scale in (_LEVEL, _NEAR))
        self.rate = int(max(full_rate * level, _NEAR_RATE * near, _LEAST_RATE))
        income = self.rate * max(clock - self.clock, 0)
        self.clock, self.credit = clock, min(self.credit + income, MAX_BUDGET)
        self.reserve = min(self.reserve + income // 2, _MAX_RESERVE)

    def start_anew(self, position: int) -> None:
        """The stream changed there. Old debts must not hold up the estimates that it now needs."""
        self.credit, self.reserve = max(self.credit, self.reserve), 0
        self.since, self.next_test = max(self.since, position), 0

    def is_young(self, appended: int) -> bool:
        return appended - self.since < _UNTESTED_AGE

    def put_off_test(self, appended: int, length: int) -> None:
        """A window of that length has shown no memory."""
        self.next_test = appended + int(length * _RETESTED_SHARE)

    def window(self, available: int, appended: int) -> int:
        """How many of the last positions a job should take now, or 0."""
        age, unseen = appended - self.since, appended - max(self.since, self.last_job)
        length, affordable = min(available, age), self.budget // _LEAST_JOB
        if affordable < length <= unseen / _STALE_SHARE:
            length = self.budget // _THOROUGH_JOB
        return length if MIN_WINDOW <= length <= min(affordable, unseen / _NEW_SHARE) else 0
