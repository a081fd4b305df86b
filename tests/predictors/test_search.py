"""The likeliest symbols and random draws among many, against the whole distribution."""

import pickle
from collections import Counter

import numpy as np
import pytest
from scipy import stats

import streamoom as so
from streamoom.predictors.offers import scratch
from tests.streams import KINDS, source_text, visits, word_stream

KINDS = [*KINDS, lambda **given: so.MarkovPredictor(0, **given)]
STREAMS = {
    "visits": ({"end": -1}, lambda: visits(2_500, 3_000, repeats=True)),
    "words": ({}, lambda: word_stream(25_000, 10**5).tolist()),
    "closed": ({"alphabet": range(4_000, -2, -1)}, lambda: visits(2_500, 3_000, repeats=False)),
    "all new": ({}, lambda: list(range(5_000))),
    "forgetting": ({"max_memory_mb": 2}, lambda: word_stream(60_000, 10**7).tolist()),
    "characters": ({}, lambda: list(source_text()[:9_000])),
}


def trained(kind, stream):
    options, make = STREAMS[stream]
    model, symbols = kind(**options), make()
    model.learn_sequence(symbols[:-25])
    return model, symbols[-25:]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("stream", STREAMS)
def test_the_search_finds_the_head_of_the_whole_distribution(kind, stream):
    model, rest = trained(kind, stream)
    twin = pickle.loads(pickle.dumps(model))
    for symbol, k in zip(rest, [1, 2, 5, 20, 30] * 5, strict=True):
        proba, found = model.predict_proba_one({}), model.top_k({}, k)
        assert [p for _, p in found] == pytest.approx(sorted(proba.values())[::-1][:k], rel=1e-5)
        assert dict(found) == pytest.approx({s: proba[s] for s, _ in found}, rel=1e-7)
        assert len(dict(found)) == k
        assert twin.top_k({}, k) == found
        guess = model.predict_one({})
        assert proba[guess] == pytest.approx(found[0][1], rel=1e-5)
        assert model.evaluate_sequence([symbol]).hits[0] == (guess == symbol)
        twin.learn_one({}, symbol)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("stream", ["words", "all new", "forgetting"])
def test_the_search_tries_few_symbols(kind, stream):
    model, rest = trained(kind, stream)
    engine, scored = model._engine, []
    for symbol in rest:
        model.learn_one({}, symbol)
        assert engine.kernels.likeliest(engine.pinned.address, 2, scratch.address, 3, engine.output)
        head, _, met, order, _ = scratch.pinned.arrays
        scored.append(met["scored"][order[: head[0].n_visits]].sum())
    assert np.median(scored) < 40


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("stream", ["visits", "closed", "forgetting"])
def test_draws_follow_the_whole_distribution(kind, stream):
    model, _ = trained(kind, stream)
    assert len(model._engine.alphabet.symbols) > 1_024
    votes = model._engine.votes
    votes["weight"] = votes["prior"]  # so that every waking part is drawn from
    proba, n = model.predict_proba_one({}), 2_500
    drawn = Counter(model.sample({}, 1, seed)[0] for seed in range(n))
    assert set(drawn) <= set(proba)
    ranking = sorted(proba, key=proba.get, reverse=True)
    expected = np.array([proba[symbol] for symbol in ranking])
    groups = np.unique(((expected.cumsum() - expected) * 30).astype(int), return_inverse=True)[1]
    observed = np.bincount(groups, [drawn[symbol] for symbol in ranking])
    assert stats.chisquare(observed, n * np.bincount(groups, expected)).pvalue > 1e-4


@pytest.mark.parametrize("kind", KINDS)
def test_excluded_symbols_are_left_out(kind):
    model, _ = trained(kind, "words")
    best = model.top_k({}, 6)
    unwanted = [best[0][0], best[2][0], "never seen"]
    kept = [best[1], *best[3:5]]
    assert [p for _, p in model.top_k({}, 3, unwanted)] == [p for _, p in kept]
    assert not set(dict(model.top_k({}, 50, exclude=np.array(unwanted[:2])))) & set(unwanted)
    assert model.predict_one({}, exclude=set(unwanted)) == best[1][0]
    assert model.predict_one({}, exclude=model.predict_proba_one({})) is None
    for bad in ("home", 3, [[]]):
        with pytest.raises(TypeError, match="exclude must"):
            model.top_k({}, 1, bad)
