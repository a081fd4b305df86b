"""When a live stream is re-estimated, and from how much of its text.

Each symbol earns credit, in nominal nanoseconds: much while the OOM predicts about as well as its
peers in the mixture, and little while it trails far behind. Jobs spend it, so the amortised cost
of a symbol is bounded however long the stream.
"""

from dataclasses import asdict, dataclass, fields

from streamoom.state import State, checked_int

MIN_WINDOW = 200
MAX_BUDGET = 1_000_000_000  # also bounds the work that loading a pending job redoes
_FIRST_CREDIT = 4_000_000  # lets the first estimates show whether hidden state pays
_LEAST_RATE, _FULL_RATE = 40, 4000  # credit a symbol
_HALVING_SHORTFALL = 0.15  # bits a symbol
_NEW_SHARE = 0.25  # of the window must be new for a job to be worth while
_LEAST_JOB = 300  # credit for each position of the window
_STALE_SHARE = 0.6  # of the window is new, when a shorter one is better than waiting for credit
_MOST_GRANTED = 10_000  # symbols' worth of credit, after a change
LATER = 2**62  # as a position: wherever the text ends at the next slice


@dataclass
class Schedule:
    clock: int = 0  # symbols learnt
    rate: int = _FULL_RATE  # the credit that each has lately earned
    credit: int = _FIRST_CREDIT  # a job can overdraw it
    # Positions in the tree's text:
    since: int = 0  # where the stream last changed
    last_job: int = 0

    @property
    def budget(self) -> int:
        return max(0, self.credit)

    @property
    def is_far_behind(self) -> bool:
        return self.rate <= 2 * _LEAST_RATE

    def earn(self, clock: int, shortfall: float) -> None:
        trailing = min(shortfall / _HALVING_SHORTFALL, 100) if shortfall > 0 else 0
        self.rate = max(_LEAST_RATE, int(_FULL_RATE / (1 + trailing**4)))
        self.credit = min(MAX_BUDGET, self.credit + self.rate * max(clock - self.clock, 0))
        self.clock = clock

    def start_anew(self, position: int) -> None:
        """The stream changed there. Old debts must not hold up the estimates that it now needs."""
        grant = self.rate * min(max(position - self.since, 0) // 4, _MOST_GRANTED)
        self.credit, self.since = max(self.credit, grant), max(self.since, position)

    def window(self, available: int, appended: int) -> int:
        """How many of the last positions a job should take now, or 0."""
        age, unseen = appended - self.since, appended - max(self.since, self.last_job)
        length, affordable = min(available, age), self.budget // _LEAST_JOB
        if affordable < length <= unseen / _STALE_SHARE:
            length = affordable
        return length if MIN_WINDOW <= length <= min(affordable, unseen / _NEW_SHARE) else 0

    def export(self) -> State:
        return asdict(self)


def restored_schedule(state: State) -> Schedule:
    counters = {
        field.name: checked_int(state[field.name], "the OOM's schedule")
        for field in fields(Schedule)
        if field.name != "credit"
    }
    credit = checked_int(state["credit"], "the OOM's credit", -LATER, MAX_BUDGET)
    return Schedule(credit=credit, **counters)
