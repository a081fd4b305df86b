"""The next click among thousands of items, beside two recommenders."""

import math
from collections import Counter, defaultdict, deque

import numpy as np

import streamoom as so
from benchmarks import data
from benchmarks.measure import duration, table, timed

SHOWN, N_QUESTIONS = 20, 5_000


class Streamoom:
    def __init__(self, sessions):
        self.model = so.Predictor(key="visit", end=data.END)
        symbols = [item for session in sessions for item in (*session, data.END)]
        self.model.learn_sequence(symbols, np.zeros(len(symbols), int))

    def suggestions(self, session):
        x = {"visit": 1}
        for item in session[:-1]:
            self.model.observe_one(x, item)
            yield [page for page, _ in self.model.top_k(x, SHOWN, exclude=[data.END])]
        self.model.end_sequence(x)


class SequentialRules:
    """What has come soon after the last item, weighted by the inverse of the distance."""

    def __init__(self, sessions):
        self.rules = defaultdict(Counter)
        for session in sessions:
            for gap in range(1, 11):
                for earlier, later in zip(session, session[gap:], strict=False):
                    self.rules[earlier][later] += 1 / gap

    def suggestions(self, session):
        for item in session[:-1]:
            yield [page for page, _ in self.rules[item].most_common(SHOWN)]


class NearestSessions:
    """The items of the 100 recent sessions that share most with the last five clicks."""

    def __init__(self, sessions):
        self.baskets = [list(dict.fromkeys(session)) for session in sessions]
        self.recent = defaultdict(lambda: deque(maxlen=500))
        for number, basket in enumerate(self.baskets):
            for item in basket:
                self.recent[item].append(number)

    def suggestions(self, session):
        for end in range(1, len(session)):
            last = session[max(end - 5, 0) : end]
            similar, votes = Counter(), Counter()
            for item, recency in dict(zip(last, range(1, 6), strict=False)).items():
                for number in self.recent[item]:
                    similar[number] += recency / math.sqrt(len(self.baskets[number]))
            for number, similarity in similar.most_common(100):
                for item in self.baskets[number]:
                    votes[item] += similarity
            yield [page for page, _ in votes.most_common(SHOWN)]


def reciprocal_ranks(recommender, sessions):
    ranks = []
    for session in sessions:
        for shown, item in zip(recommender.suggestions(session), session[1:], strict=True):
            ranks.append(1 / (shown.index(item) + 1) if item in shown else 0)
        if len(ranks) >= N_QUESTIONS:
            break
    return np.array(ranks)


def report_clicks(options):
    so.compile_kernels("predictor")
    row = table(
        "The next click",
        *(
            "Sessions",
            "Items",
            "Method",
            "Recall@20, %",
            "MRR@20, %",
            "An answer",
            "Learning a click",
        ),
    )
    for name, train, test in [data.shop(options.seed), *data.clicks(options.data)]:
        n_items, n_clicks = len({item for s in train for item in s}), sum(map(len, train))
        for kind in (Streamoom, SequentialRules, NearestSessions):
            learning, recommender = timed(lambda kind=kind, train=train: kind(train))
            answering, ranks = timed(lambda r=recommender, test=test: reciprocal_ranks(r, test))
            scores = 100 * float((ranks > 0).mean()), 100 * float(ranks.mean())
            times = duration(answering / len(ranks)), duration(learning / n_clicks)
            row(name, n_items, kind.__name__, *scores, *times)
