"""Follow a help desk from its table of events to the open cases that will be late.

The simulated desk works from 9 to 17 on weekdays. Trainees escalate most tickets, large orders take
longer, and a ticket is late if it is still open three days after it came. It needs pandas.

    python examples/late_cases.py
"""

import random
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

import streamoom as so

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = ["case", "when", "activity", "desk", "amount"]
OPENING = datetime(2024, 1, 1, 9)  # a Monday
DEADLINE = timedelta(days=3)
DESKS = ["senior 1", "senior 2", "senior 3", "trainee 1", "trainee 2"]


def on_the_calendar(working_hours: float) -> datetime:
    days, hours = divmod(working_hours, 8)
    return OPENING + timedelta(weeks=days // 5, days=days % 5, hours=hours)


def steps(desk: str, amount: float, rng: random.Random) -> Iterator[tuple[str, float]]:
    """Each activity of a ticket, with the usual working hours before it."""
    yield "assign", 0.3
    if rng.random() < (0.7 if desk.startswith("trainee") else 0.1):
        yield "escalate", 4
        yield "answer", 28 if amount > 500 else 8
    else:
        yield "answer", 16 if amount > 500 else 3
    yield "close" if rng.random() < 0.9 else "cancel", 2


def events(n_cases: int, seed: int = 0) -> Iterator[tuple]:
    rng, arrival = random.Random(seed), 0.0
    for case in range(n_cases):
        hours = arrival = arrival + rng.expovariate(5)
        desk, amount = rng.choice(DESKS), round(rng.lognormvariate(5.8, 1), 2)
        yield case, on_the_calendar(hours), "open", None, amount
        for activity, usual in steps(desk, amount, rng):
            hours += usual * rng.lognormvariate(0, 0.3)
            yield case, on_the_calendar(hours), activity, desk, None


def help_desk(n_cases: int, seed: int = 0) -> "pd.DataFrame":
    import pandas as pd  # here, so that samples.py runs without it

    return pd.DataFrame(events(n_cases, seed), columns=COLUMNS)


def main() -> "pd.DataFrame":
    everything = help_desk(3_000)
    now = on_the_calendar(8 * 71 + 4)  # a Tuesday, at 13
    log = everything[everything["when"] <= now]

    model = so.Predictor(
        key="case", end=["close", "cancel"], time="when", attributes=["desk", "amount"]
    )
    model.learn_frame(log, "activity")
    print("Bits saved:", {field: round(bits) for field, bits in model.field_bits.items()})

    cases = log.groupby("case").agg(
        opened=("when", "first"), latest=("when", "last"), activity=("activity", "last")
    )
    cases = cases[~cases["activity"].isin(model.end)]
    for case, opened, latest, _ in cases.itertuples():
        remaining = model.remaining_dist_one({"case": case}, now=now)
        allowed = (opened + DEADLINE - latest).total_seconds()
        cases.loc[case, "late"] = 1 - remaining.cdf(allowed)
        cases.loc[case, "escalates"] = model.reach_proba_one({"case": case}, "escalate")
    closed = everything.groupby("case")["when"].last()[cases.index]
    cases["was late"] = closed > cases["opened"] + DEADLINE

    in_time = cases[cases["opened"] + DEADLINE > now].sort_values("late", ascending=False)
    print(f"\n{len(in_time)} open cases are not late yet. These most likely will be:")
    print(in_time[["activity", "late", "escalates", "was late"]].head(8).round(2))
    return in_time


if __name__ == "__main__":
    main()
