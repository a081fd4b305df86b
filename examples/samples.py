"""Write the files that the manual reads, in a folder called samples.

All are made up but passengers.csv, which is Box and Jenkins's airline series as river ships it.

    python -m examples.samples
"""

import csv
import random
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from pathlib import Path

from river import datasets

from examples import late_cases, log_anomalies, next_page

FOLDER = Path("samples")
JOB_STEPS = ["queued", "started", "copied", "checked", "finished"]
UNCHECKED_JOB = 700


def tickets() -> Iterator[tuple]:
    """The help desk's table as it stands on a Friday, with some cases still open."""
    yield tuple(late_cases.COLUMNS)
    for case, when, *rest in late_cases.events(2_000):
        if when < datetime(2024, 3, 8, 15):
            yield case, when.replace(microsecond=0), *rest


def passengers() -> Iterator[tuple]:
    yield "month", "passengers"
    for x, y in datasets.AirlinePassengers():
        yield x["month"].date(), y


def visits() -> Iterator[str]:
    pages: dict[int, list[str]] = {}
    for visitor, page in next_page.clicks(40_000):
        if page == "leave":
            yield " ".join(pages.pop(visitor))
        else:
            pages.setdefault(visitor, []).append(page)


def jobs() -> Iterator[str]:
    """The interleaved lines of 1,000 jobs, of which one skips its check."""
    rng, lines = random.Random(0), []
    for job in range(1_000):
        stamp = datetime(2024, 1, 29) + timedelta(seconds=10 * job)
        for step in JOB_STEPS:
            stamp += timedelta(seconds=rng.randint(1, 20))
            if (job, step) != (UNCHECKED_JOB, "checked"):
                lines.append(f"{stamp} job-{job} {step}")
    yield from sorted(lines)


def write_lines(name: str, lines: Iterable[str]) -> None:
    (FOLDER / name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def write_table(name: str, rows: Iterable[tuple]) -> None:
    with (FOLDER / name).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    write_table("tickets.csv", tickets())
    write_table("passengers.csv", passengers())
    write_lines("visits.txt", visits())
    write_lines("app.log", log_anomalies.service_log(6_000)[0])
    write_lines("jobs.log", jobs())


if __name__ == "__main__":
    main()
