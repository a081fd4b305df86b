"""The session part against the same model in dicts, and what it is for."""

from collections import Counter, defaultdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamoom as so
from streamoom.predictors.parts.sessions import SessionPart
from tests.streams import source_text, visits, word_stream


class PlainSessions:
    def __init__(self):
        self.rows, self.tallies, self.history = defaultdict(list), Counter(), []
        self.weights = defaultdict(lambda: defaultdict(lambda: 1 / 32))
        self.n_events, self.end, self.n_replaced = Counter(), None, 0

    def sources(self):
        """Each as its terms by symbol, and whether it is made of counts."""
        items = list(dict.fromkeys(self.history[:-65:-1]))
        found = {"novel": ({None: 1}, False), "had": (dict.fromkeys(items, 1), False)}
        found["end"] = {} if self.end is None else {self.end: 1}, False
        others = {s: n for s, n in self.tallies.items() if s not in items and s != self.end}
        found["popular"] = others, False
        for k, item in enumerate(items[:6]):
            found["itself", k] = {item: 1}, False
            for had in (False, True):
                entries = [e for e in self.rows[item] if (e[0] in items) == had]
                found["near", k, had] = {s: near for s, near, _ in entries}, True
                if k == 0:
                    found["after", had] = {s: after for s, _, after in entries}, True
        unvisited = [e for e in self.rows[items[0]] if e[0] not in items] if items else []
        for k, (closest, _, _) in enumerate(sorted(unvisited, key=lambda e: -e[1])[:8]):
            found["hop", k] = {s: near for s, near, _ in self.rows[closest] if s not in items}, True
        return found, items

    def count(self, owner, symbol, near, after):
        row, unit = self.rows[owner], 1 + self.tallies.total() / 1_000
        if symbol not in (entry[0] for entry in row):
            if len(row) == 64:
                min(row, key=lambda entry: entry[1])[:] = symbol, 0, 0
                self.n_replaced += 1
            else:
                row.append([symbol, 0, 0])
        entry = next(entry for entry in row if entry[0] == symbol)
        entry[1:] = entry[1] + near * unit, entry[2] + after * unit

    def learn(self, symbol):
        """Returns the probability that the symbol had."""
        (sources, items), length = self.sources(), min(len(self.history), 64)
        tally, n_repeats = self.tallies[items[0]] if items else 0, length - len(items)
        chosen = (
            sum(length >= bound for bound in (1, 2, 3, 4, 6, 12)),
            sum(tally >= bound for bound in (3, 10, 40, 160)),
            (n_repeats > 0) + (3 * n_repeats > length),
        )
        weights, doubt = self.weights[chosen], 4 * (1 + self.tallies.total() / 1_000)
        asked, given_out, mass = symbol if symbol in self.tallies else None, {}, {}
        for name, (terms, counted) in sources.items():
            if total := sum(terms.values()):
                factor = weights[name] / (total + doubt * counted)
                given_out[name], mass[name] = factor * terms.get(asked, 0), factor * total
        self.n_events[chosen] += 1
        hit, whole = sum(given_out.values()), sum(mass.values())
        for name in mass:
            surplus = whole * given_out[name] / hit - mass[name]
            weights[name] = max(weights[name] + surplus / (self.n_events[chosen] + 6), 1e-5)
        self.tallies[symbol] += 1
        if symbol == -1:
            self.end, self.history = symbol, []
            return hit / whole
        for item in items:
            lag = self.history[::-1].index(item) + 1
            if lag <= 10 and item != symbol:
                self.count(item, symbol, lag**-0.75, lag == 1)
                self.count(symbol, item, 0.7 * lag**-0.75, 0)
        self.history.append(symbol)
        return hit / whole


def compare(symbols):
    model, plain = so.Predictor(end=-1), PlainSessions()
    index = [type(part) for part in model._engine.parts].index(SessionPart)
    for symbol in symbols:
        model.learn_one({}, symbol)
        assert model._engine.votes[index].proba == pytest.approx(plain.learn(symbol), rel=1e-3)
    return plain


@settings(max_examples=8)
@given(st.booleans(), st.integers(0, 99))
def test_the_kernels_follow_the_plain_model(repeats, seed):
    compare(visits(60, 48, repeats, seed))


def test_they_follow_it_in_one_long_sequence_whose_rows_overflow():
    assert compare(word_stream(600).tolist()).n_replaced > 50


@pytest.mark.parametrize("repeats", [False, True])
def test_related_items_are_recommended_in_any_order(repeats):
    model = so.Predictor(end=-1)
    model.learn_sequence(visits(4_000, 2_400, repeats))
    assert model.weights["sessions"] > 0.5
    shelf = set(range(1_200, 1_212))
    for item in (1_203, 1_207):
        model.observe_one({}, item)
    best = {symbol for symbol, _ in model.top_k({}, 10, exclude=[-1])}
    assert best <= shelf
    proba = model.predict_proba_one({})
    assert (proba[1_203] + proba[1_207] > 0.08) == repeats
    assert repeats or proba[1_203] + proba[1_207] < 0.01


def test_it_sleeps_through_text_and_wakes_for_sessions():
    model = so.Predictor(end=-1)
    model.learn_sequence(source_text()[:20_000])
    assert model.weights["sessions"] == model.weights["markov"] == 0
    assert "sessions        0.000  asleep" in model.debug_one({})
    model.learn_sequence(visits(13_000, 2_400, repeats=False))
    assert model.weights["sessions"] > 0.5


def test_the_context_part_sleeps_through_sessions_and_wakes_for_text():
    model, sleepless = so.Predictor(end=-1), so.SuffixTreePredictor(end=-1)
    for each in (model, sleepless):
        each.learn_sequence(visits(5_000, 24_000, repeats=False))
    assert model.weights["contexts"] == 0
    text = source_text()[:60_000]
    bits, best = (each.learn_sequence(text)[10_000:].mean() for each in (model, sleepless))
    assert bits < 1.1 * best
