"""What each part of the default predictor contributes: the extra bits without it."""

from itertools import islice

import numpy as np

import streamoom as so
from benchmarks import data
from benchmarks.measure import table
from benchmarks.symbols import learn

PARTS = list(so.Predictor().weights)


def without(name):
    class Reduced(so.Predictor):
        def _parts(self):
            return [part for part in super()._parts() if part.name != name]

    return Reduced


class WithoutTree(so.SuffixTreePredictor):
    def _parts(self):
        parts = super()._parts()
        parts[-1].needs_text = False  # no text is retained, so nothing ever matches
        return parts


def streams(options):
    rng = np.random.default_rng(options.seed)
    yield from data.python_files()
    for public in (data.event_logs, data.words, data.dna):
        yield from islice(public(options.data), 1)
    yield from data.hidden_state(50_000, options.seed)
    moves, chain = rng.dirichlet([0.5] * 12, 12).cumsum(axis=1)[:, :-1], [0]
    for point in rng.random(50_000):
        chain.append(int(moves[chain[-1]].searchsorted(point)))
    yield data.Stream("Markov chain", chain)
    yield data.Stream("Independent, skewed", np.minimum(rng.zipf(1.3, 50_000), 1_000).tolist())
    yield data.Stream("Independent, uniform", rng.integers(256, size=50_000).tolist())
    yield data.Stream("Noise, twice over", rng.integers(4, size=25_000).tolist() * 2)


def report_parts(options):
    row = table("Extra bits a symbol without each part", "Stream", "All parts", *PARTS, "tree")
    for stream in streams(options):
        whole = learn(stream)
        losses = [learn(stream, without(part)) - whole for part in PARTS]
        losses.append(learn(stream, WithoutTree) - learn(stream, so.SuffixTreePredictor))
        row(stream.name, f"{whole:.3f}", *(f"{round(loss, 3) + 0:+.3f}" for loss in losses))
