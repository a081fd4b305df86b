"""The suffix tree and the classifier, beside their peers."""

from itertools import product

import numpy as np
import pydivsufsort
from river import compose

import streamoom as so
from benchmarks import data, peers
from benchmarks.measure import best_time, duration, table
from benchmarks.symbols import loop_time, predict_and_learn


def grown(symbols):
    tree = so.SuffixTree()
    tree.extend(symbols)
    return tree


def tree_row(length, size, seed):
    symbols = data.events(length, size, False, seed)[0]
    seconds, tree = best_time(lambda: grown(symbols))
    packed = symbols.astype(np.uint8 if size <= 256 else np.uint16)
    offline = best_time(lambda: pydivsufsort.kasai(packed, pydivsufsort.divsufsort(packed)))[0]
    word = symbols[length // 2 :][:12].tolist()
    queries = (tree.__contains__, tree.count, tree.find_all, tree.continuations)
    times = [best_time(lambda query=query: query(word), 0.05)[0] for query in queries]
    row = [duration(seconds / length), seconds / offline, tree.nbytes / length, tree.count(word)]
    appended = loop_time(
        lambda _, more: [*map(tree.append, more)], None, symbols[:100_000].tolist()
    )
    return *row, *map(duration, times), duration(appended)


def report(options):
    cells = list(product(options.sizes, options.alphabets))
    tree_row(1_000, 2, 0)  # compiles
    row = table(
        "SuffixTree",
        *("Symbols", "Alphabet", "extend, a symbol", "Time / divsufsort's", "Bytes a symbol"),
        *("Occurrences", "in", "count", "find_all", "continuations", "append"),
    )
    for cell in cells:
        row(*cell, *tree_row(*cell, options.seed))

    title = "History(3) | SNMLClassifier(), predicting and learning"
    row = table(title, "Alphabet", "An event", "Times as fast as river's softmax")
    for size in options.alphabets:
        symbols, keys = data.events(3_000, size, True, options.seed)
        events = [({"case": k}, y) for k, y in zip(keys.tolist(), symbols.tolist(), strict=True)]
        pipeline = compose.Pipeline(so.History(3, key="case"), so.SNMLClassifier())
        predict_and_learn(pipeline.clone(), events[:10])
        seconds = loop_time(predict_and_learn, pipeline, events)
        theirs = loop_time(predict_and_learn, peers.LaggedSoftmax(), events)
        row(size, duration(seconds), theirs / seconds)
