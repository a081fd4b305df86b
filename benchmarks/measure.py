"""Timing and tables."""

import math
import os
import subprocess
import sys
import time


def timed(job):
    """CPU seconds, and the job's result."""
    start = time.process_time()
    result = job()
    return time.process_time() - start, result


def best_time(job, budget=0.3):
    """The least CPU seconds of a run, over as many runs as fit the budget; and a result."""
    least, result = timed(job)
    spent = least
    # Quick jobs run in batches, or reading the clock would be most of their time.
    while spent < budget:
        batch = max(int(0.005 / max(least, 1e-6)), 1)
        start = time.process_time()
        for _ in range(batch):
            job()
        elapsed = time.process_time() - start
        least, spent = min(least, elapsed / batch), spent + elapsed
    return least, result


def python_time(*arguments, **environment):
    """The CPU seconds of a new Python process."""
    before = os.times()
    command = [sys.executable, *map(str, arguments)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=os.environ | environment)
    after = os.times()
    return sum(after[2:4]) - sum(before[2:4])


def duration(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size:
            return f"{figure(seconds / size)} {unit}"
    return f"{figure(seconds * 1e9)} ns"


def figure(value):
    """To three significant digits."""
    if not isinstance(value, float):
        return f"{value:,}" if isinstance(value, int) else "" if value is None else str(value)
    return f"{value:,.{max(2 - math.floor(math.log10(abs(value) or 1)), 0)}f}"


def table(title, *columns):
    """Print a heading, and return a function that prints a row."""

    def row(*cells):
        print("|", " | ".join(map(figure, cells)), "|", flush=True)

    print(f"\n### {title}\n")
    row(*columns)
    print("|---" * len(columns) + "|")
    return row
