"""Bits a symbol at default settings, each symbol predicted before it is learnt."""

from statistics import geometric_mean

import streamoom as so
from benchmarks import data, peers
from benchmarks.measure import table


def learn(stream, kind=so.Predictor):
    return kind(**stream.settings()).learn_sequence(stream.symbols, stream.keys).mean()


def compare(title, streams, peer, their_bits):
    row, ratios = table(title, "Stream", "Symbols", "Predictor", peer, "Ratio"), []
    for stream in streams:
        ours, theirs = learn(stream), their_bits(stream)
        row(stream.name, len(stream.symbols), f"{ours:.3f}", f"{theirs:.3f}", ours / theirs)
        ratios.append((ours, theirs, ours / theirs))
    if len(ratios) > 2:
        ours, theirs, ratio = map(geometric_mean, zip(*ratios, strict=True))
        row("Geometric mean", None, f"{ours:.3f}", f"{theirs:.3f}", ratio)


def best_ppmd(stream):
    content = stream.symbols if isinstance(stream.symbols, bytes) else stream.symbols.encode()
    return min(peers.ppmd_bits(content, order) for order in (2, 4, 6, 8, 16))


def softmax(stream):
    return peers.softmax_bits(stream.symbols, stream.keys or [None] * len(stream.symbols))


def report_files(options):
    compare("Python's own text", data.python_files(), "PPMd", best_ppmd)
    compare("Files", data.files(options.data), "PPMd", best_ppmd)
    compare("DNA", data.dna(options.data), "PPMd", best_ppmd)


def report_events(options):
    compare("Event logs", data.event_logs(options.data), "river's softmax", softmax)


def report_shells(options):
    compare("Shell histories", data.words(options.data), "river's softmax", softmax)
