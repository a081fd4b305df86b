"""Bits a symbol at default settings, each symbol predicted before it is learnt."""

from statistics import geometric_mean

import numpy as np

import streamoom as so
from benchmarks import data, peers
from benchmarks.measure import best_time, duration, table


def learn(stream, kind=so.Predictor):
    return kind(**stream.settings()).learn_sequence(stream.symbols, stream.keys).mean()


def best_ppmd(content):
    return min(peers.ppmd_bits(content, order) for order in (2, 4, 6, 8, 16))


def as_bytes(symbols):
    return np.unique(list(symbols), return_inverse=True)[1].astype(np.uint8).tobytes()


def report(options):
    row = table("Bits a symbol", "Stream", "Symbols", "Predictor", "Peer", "Its bits", "Ratio")

    def compare(stream, peer, theirs):
        ours = learn(stream)
        row(stream.name, len(stream.symbols), f"{ours:.3f}", peer, f"{theirs:.3f}", ours / theirs)
        return ours / theirs

    for stream in data.python_files():
        compare(stream, "PPMd", best_ppmd(stream.symbols))
    if ratios := [compare(s, "PPMd", best_ppmd(s.symbols)) for s in data.files(options.data)]:
        row(f"Geometric mean of those {len(ratios)}", *[None] * 4, geometric_mean(ratios))
    for stream in data.dna(options.data):
        compare(stream, "PPMd", best_ppmd(stream.symbols.encode()))
    for stream in data.event_logs(options.data):
        compare(stream, "river's softmax", peers.softmax_bits(stream.symbols, stream.keys))
    for stream in data.words(options.data):
        keys = [None] * len(stream.symbols)
        compare(stream, "river's softmax", peers.softmax_bits(stream.symbols, keys))
    for stream in data.hidden_state(50_000, options.seed):
        compare(stream, "PPMd", best_ppmd(as_bytes(stream.symbols)))
        row("", None, None, "the true process", f"{stream.true_bits:.3f}", None)

    longest = max([*data.python_files(), *data.files(options.data)], key=lambda s: len(s.symbols))
    row = table(f"Bulk speed on {longest.name}", "Model", "A symbol", "Bits", "Time / PPMd's")
    length = len(longest.symbols)
    ppmd_time, bits = best_time(lambda: peers.ppmd_bits(longest.symbols))
    row("PPMd, order 6, in C", duration(ppmd_time / length), bits, 1.0)
    for kind in (so.Predictor, so.SuffixTreePredictor, so.OOMPredictor, so.MarkovPredictor):
        seconds, bits = best_time(lambda kind=kind: learn(longest, kind), budget=2)
        row(kind.__name__, duration(seconds / length), bits, seconds / ppmd_time)
