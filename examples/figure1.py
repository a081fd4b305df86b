"""Figure 1 of "Efficient Estimation of OOMs": every learner on four kinds of data.

    python examples/figure1.py [--text FILE] [--repeats 40] [--output figure1.png]

Needs matplotlib and hmmlearn. The paper plots log-likelihoods; this plots bits a symbol, so
lower is better throughout. Without --text it uses the prose of Python's own help pages.
"""

import argparse
import logging
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
from hmmlearn.hmm import CategoricalHMM
from matplotlib.figure import Figure

import streamoom as so

TRAINING_LENGTH, TEST_LENGTH, TEXT_LENGTH = 1_000, 10_000, 42_000
STATES, SYMBOLS = 10, 5
DIMS, TEXT_DIMS = (2, 3, 4, 6, 8, 10), (5, 10, 20, 30, 45, 60)
WORDS_A_PIECE = 20  # pieces of a text go to training and testing in turn
BAUM_WELCH = {"n_iter": 100, "tol": 1e-4, "implementation": "scaling"}  # stops as in the paper
COLLAPSING = "CLG, no prior"
STYLES = {
    "Poor man's ES": {"color": "#cc79a7", "linestyle": ":", "marker": "v"},
    "Suffix-tree ES": {"color": "#0072b2", "linestyle": "--", "marker": "o"},
    "CLG": {"color": "#d55e00", "linestyle": "-.", "marker": "s"},
    COLLAPSING: {"color": "#e69f00", "linestyle": "-.", "marker": "x"},
    "Baum-Welch (hmmlearn)": {"color": "black", "linestyle": "-", "marker": "."},
}
MEASURES = ("Training bits a symbol", "Test bits a symbol", "CPU seconds")

Split = tuple[np.ndarray, np.ndarray, int]  # training symbols, test symbols, alphabet size
Results = dict[str, np.ndarray]  # for each learner, [dimension, measure]


def random_hmm(rng: np.random.Generator) -> so.OOM:
    transition, emission = (rng.dirichlet([0.2] * size, STATES) for size in (STATES, SYMBOLS))
    return so.OOM.from_hmm(transition, emission, np.full(STATES, 1 / STATES))


def random_mealy(rng: np.random.Generator) -> so.OOM:
    columns = rng.dirichlet([0.05] * SYMBOLS * STATES, STATES).reshape(STATES, SYMBOLS, STATES)
    return so.OOM(columns.transpose(1, 2, 0), np.full(STATES, 1 / STATES))


def samples(make: Callable[[np.random.Generator], so.OOM], repeats: int) -> Iterable[Split]:
    rng = np.random.default_rng(0)
    for _ in range(repeats):
        source = make(rng)
        train, test = (np.array(source.sample(n, rng)) for n in (TRAINING_LENGTH, TEST_LENGTH))
        yield train, test, len(source.alphabet)


def split_text(text: str, length: int) -> Split:
    """Lower-case letters and the space: 27 symbols."""
    words = " ".join(re.findall("[a-z]+", text.lower()))[:length].split()
    if len(words) < 10 * WORDS_A_PIECE:
        raise SystemExit(f"the text needs {10 * WORDS_A_PIECE} words of letters from a to z")
    pieces = [" ".join(words[k : k + WORDS_A_PIECE]) for k in range(0, len(words), WORDS_A_PIECE)]
    train, test = (np.frombuffer(" ".join(pieces[k::2]).encode(), np.uint8) % 32 for k in (0, 1))
    return train.astype(np.int64), test.astype(np.int64), 27


def baum_welch(symbols: np.ndarray, dim: int, alphabet: range) -> so.OOM:
    """As an OOM with a tiny floor, so that one impossible symbol does not cost infinite bits."""
    seed = int(symbols.sum()) + dim  # another random start for each fit
    hmm = CategoricalHMM(dim, n_features=len(alphabet), random_state=seed, **BAUM_WELCH)
    hmm.fit(symbols[:, None])
    model = so.OOM.from_hmm(hmm.transmat_, hmm.emissionprob_, hmm.startprob_)
    return so.OOM(model.operators, model.stationary_state, floor=1e-3)


LEARNERS = dict(
    zip(
        STYLES,
        (
            partial(so.fit_oom, method="poor_man"),
            partial(so.fit_oom, method="suffix_tree"),
            partial(so.fit_oom, method="clg"),
            partial(so.fit_oom, method="clg", prior=0),
            baum_welch,
        ),
        strict=True,
    )
)


def measure(splits: Iterable[Split], dims: Iterable[int]) -> Results:
    rows = defaultdict(list)
    for train, test, size in splits:
        for name, learn in LEARNERS.items():
            row = []
            for dim in dims:
                began = time.process_time()
                model = learn(train, dim, alphabet=range(size))
                seconds = time.process_time() - began
                row.append([*(model.score_sequence(x).mean() for x in (train, test)), seconds])
            rows[name].append(row)
    return {name: np.mean(repeats, axis=0) for name, repeats in rows.items()}


def draw(panels: dict[str, tuple[tuple[int, ...], Results]], output: Path) -> None:
    figure = Figure(figsize=(13, 8.5), layout="constrained")
    columns = figure.subplots(len(MEASURES), len(panels), sharex="col").T
    for axes, (title, (dims, results)) in zip(columns, panels.items(), strict=True):
        for k, axis in enumerate(axes):
            for name, values in results.items():
                axis.plot(dims, values[:, k], label=name, markersize=4, **STYLES[name])
            axis.grid(alpha=0.25)
        # Let a collapse leave the panel, or it would flatten the other curves.
        others = np.array([values[:, 1] for name, values in results.items() if name != COLLAPSING])
        axes[1].set_ylim(others.min() - 0.1 * np.ptp(others), others.max() + 0.2 * np.ptp(others))
        axes[0].set_title(title)
        axes[2].set(yscale="log", xlabel="Dimension", xticks=dims, ylim=(5e-4, None))
        axes[2].tick_params(axis="y", which="minor", labelleft=False)
    for axis, label in zip(columns[0], MEASURES, strict=True):
        axis.set_ylabel(label)
    figure.legend(*columns[0][0].get_legend_handles_labels(), loc="outside upper center", ncols=5)
    figure.savefig(output, dpi=100)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--text", type=Path, help="a text file for panel (d)")
    parser.add_argument("--repeats", type=int, default=40, help="experiments in panels (a) to (c)")
    parser.add_argument("--output", type=Path, default=Path("figure1.png"))
    parser.add_argument("--small", action="store_true", help="two dimensions and a short text")
    options = parser.parse_args(arguments)
    if options.repeats < 1:
        parser.error("--repeats must be at least 1")
    try:
        text = (
            options.text.read_text("utf-8", "ignore") if options.text else " ".join(topics.values())
        )
    except OSError as error:
        parser.error(str(error))
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    dims, text_dims = (DIMS[:2], TEXT_DIMS[:2]) if options.small else (DIMS, TEXT_DIMS)
    text_split = split_text(text, 4_000 if options.small else TEXT_LENGTH)
    measure(samples(random_hmm, 1), [2])  # compile before timing
    clock = so.OOM.probability_clock()
    panels = {}
    for title, splits, sizes in (
        ("(a) HMM", samples(random_hmm, options.repeats), dims),
        ("(b) Mealy", samples(random_mealy, options.repeats), dims),
        ("(c) Probability clock", samples(lambda rng: clock, options.repeats), dims),
        ("(d) Text", [text_split], text_dims),
    ):
        panels[title] = sizes, (results := measure(splits, sizes))
        print(f"{title}: training bits / test bits / seconds at dimensions {sizes}")
        for name, values in results.items():
            print(f"  {name:22}", *("{:.3f}/{:.3f}/{:<7.4f}".format(*row) for row in values))
    draw(panels, options.output)


if __name__ == "__main__":
    main()
