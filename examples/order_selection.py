"""How often does each criterion find the true order of an autoregression?

Repeats the experiment in Roos and Rissanen, "On Sequentially Normalized Maximum Likelihood
Models" (WITMSE 2008), and prints each percentage beside the published one.

    python examples/order_selection.py --repetitions 3000
"""

import argparse
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.signal import lfilter

from streamoom.snls.order import select_orders

MAX_ORDER = 15
BURN_IN = 1_000
SIZES = (50, 100, 200, 400, 800, 1600, 3200)
# For each true order and criterion, the percentage of correct choices at each size.
PUBLISHED = {
    1: {
        "aic": (70.5, 71.3, 72.0, 70.0, 71.4, 70.8, 70.9),
        "bic": (93.5, 96.9, 97.9, 98.0, 99.4, 99.5, 99.4),
        "pls": (75.8, 86.3, 91.1, 93.5, 96.7, 97.8, 98.1),
        "nml": (82.5, 88.3, 89.7, 91.5, 94.3, 95.9, 96.6),
        "snls": (78.5, 87.5, 92.2, 93.9, 97.0, 98.1, 98.3),
    },
    4: {
        "aic": (42.8, 52.5, 60.1, 63.3, 65.4, 66.5, 67.5),
        "bic": (45.7, 59.6, 67.8, 76.5, 82.6, 88.3, 91.4),
        "pls": (42.1, 58.3, 68.5, 77.0, 82.5, 88.3, 91.9),
        "nml": (45.0, 60.2, 68.0, 76.7, 82.5, 88.0, 91.6),
        "snls": (42.4, 59.2, 69.4, 77.0, 82.4, 88.5, 92.0),
    },
    7: {
        "aic": (33.7, 45.4, 55.3, 59.6, 63.6, 65.7, 67.3),
        "bic": (29.2, 43.4, 59.1, 69.5, 77.9, 82.8, 88.6),
        "pls": (30.0, 44.7, 60.5, 70.0, 78.5, 82.9, 88.6),
        "nml": (28.8, 44.2, 59.8, 69.8, 78.3, 83.0, 88.4),
        "snls": (30.1, 46.5, 61.2, 70.6, 79.4, 83.2, 88.9),
    },
    10: {
        "aic": (28.5, 43.9, 51.5, 59.3, 64.2, 67.1, 67.7),
        "bic": (20.6, 35.7, 51.0, 66.1, 74.4, 81.4, 85.5),
        "pls": (20.1, 35.7, 50.7, 65.0, 73.4, 80.8, 84.8),
        "nml": (20.2, 37.1, 51.9, 66.8, 74.6, 81.4, 85.8),
        "snls": (21.4, 37.9, 52.3, 66.5, 74.8, 81.8, 85.6),
    },
}


def stable_coefficients(order: int, rng: np.random.Generator) -> Iterator[NDArray[np.float64]]:
    """Uniform draws from [-1, 1]^order, without those whose process would explode."""
    while True:
        drawn = reduced = rng.uniform(-1, 1, (10_000, order))
        for _ in range(order):  # stable if every partial autocorrelation is below 1
            stable = np.abs(reduced[:, -1]) < 1
            drawn, rest, partial = drawn[stable], reduced[stable, :-1], reduced[stable, -1:]
            reduced = (rest + partial * rest[:, ::-1]) / (1 - partial**2)
        yield from drawn


def percent_correct(
    order: int, sizes: Sequence[int], repetitions: int, rng: np.random.Generator
) -> dict[str, NDArray[np.float64]]:
    """For each criterion, how often it selects the true order at each size."""
    correct = {criterion: np.zeros(len(sizes)) for criterion in PUBLISHED[order]}
    models = stable_coefficients(order, rng)
    for _ in range(repetitions):
        noise = rng.standard_normal(BURN_IN + MAX_ORDER + max(sizes))
        y = lfilter([1], [1, *-next(models)], noise)[BURN_IN:]
        for column, size in enumerate(sizes):
            choices = select_orders(y[: MAX_ORDER + size], MAX_ORDER, intercept=False, min_order=1)
            for criterion, choice in choices.items():
                correct[criterion][column] += choice == order
    return {criterion: 100 * counts / repetitions for criterion, counts in correct.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description="Reproduce the table of AR order estimates.")
    parser.add_argument("--repetitions", type=int, default=3_000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.repetitions < 1:
        parser.error("--repetitions must be at least 1")
    rng, gaps = np.random.default_rng(options.seed), []
    print("Percentage of correct choices: here (published)")
    print(" " * 11, *(f"{f'n = {size}':>12}" for size in SIZES))
    for order, published in PUBLISHED.items():
        for criterion, ours in percent_correct(order, SIZES, options.repetitions, rng).items():
            pairs = list(zip(ours, published[criterion], strict=True))
            print(f"k = {order:<2} {criterion.upper():4}", *(f"{a:5.1f} ({b})" for a, b in pairs))
            gaps += [abs(a - b) for a, b in pairs]
    print(f"{len(gaps)} cells differ by a mean of {np.mean(gaps):.2f}, and {max(gaps):.1f} at most")


if __name__ == "__main__":
    main()
