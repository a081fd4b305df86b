import math
import pickle
import random
from collections import Counter, defaultdict
from functools import partial
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st
from river import compose

import streamoom as so
from streamoom import testing

WEIGHTS = {
    "snml1": lambda n: n + 1,
    "snml2": lambda n: (n + 1) * (1 + 1 / n) ** n if n else 1,
    "kt": lambda n: 2 * n + 1,
}


class Oracle:
    """The pooling, in dicts, for up to six features."""

    def __init__(self, rule):
        self.evidence = lambda n: math.log(WEIGHTS[rule](n))
        self.counts, self.labels = defaultdict(Counter), []
        self.values, self.squares = defaultdict(float), defaultdict(float)

    def contexts(self, x):
        for size in range(len(x) + 1):
            for context in combinations(sorted(x.items()), size):
                counts, names = self.counts[context], tuple(dict(context))
                amount = sum(counts.total() >= step for step in (2, 4, 16, 64))
                yield context, counts, names, (names, amount, len(counts) > 1)

    def predict_proba_one(self, x):
        logits = dict.fromkeys(self.labels, 0.0)
        for context, counts, names, graded in self.contexts(x):
            exponent = 2 ** -len(x) + self.values[names] + self.values[graded]
            for label, n in counts.items():
                logits[label] += exponent * self.evidence(n) + self.values[context, label]
        return {
            label: math.exp(z) / sum(map(math.exp, logits.values())) for label, z in logits.items()
        }

    def climb(self, name, slope, rate, damping):
        self.squares[name] += slope**2
        self.values[name] += rate * slope / math.sqrt(damping + self.squares[name])

    def learn_one(self, x, y):
        proba = self.predict_proba_one(x)
        for context, counts, names, graded in self.contexts(x):
            if y in proba:
                errors = {label: (label == y) - proba[label] for label in counts}
                slope = sum(errors[label] * self.evidence(n) for label, n in counts.items())
                self.climb(names, slope, 0.4 * 2 ** (-len(x) / 2), 4)
                self.climb(graded, slope, 0.2 * 2 ** (-len(x) / 2), 4)
                for label, error in errors.items():
                    self.climb(
                        (context, label), error, 0.85 / 2 ** len(context) / 1.5 ** len(x), 10
                    )
            counts[y] += 1
        self.labels += [y] * (y not in proba)


def mean_bits(model, events):
    metric = so.metrics.Codelength()
    for x, y in events:
        metric.update(y, model.predict_proba_one(x))
        model.learn_one(x, y)
    return metric.get()


@given(
    st.lists(
        st.tuples(
            st.dictionaries(st.sampled_from("abcd"), st.integers(0, 2), min_size=1),
            st.integers(0, 18),
        ),
        min_size=30,
    ),
    st.sampled_from(list(WEIGHTS)),
)
def test_it_equals_the_oracle(events, rule):
    model, oracle = so.SNMLClassifier(rule), Oracle(rule)
    for x, y in events:
        assert model.predict_proba_one(x) == pytest.approx(oracle.predict_proba_one(x), rel=1e-4)
        model.learn_one(x, y)
        oracle.learn_one(x, y)


@pytest.mark.parametrize("rule", WEIGHTS)
def test_without_features_it_is_the_rule(rule):
    model = so.SNMLClassifier(rule, alphabet="abc")
    for y in "aabaaa":
        model.learn_one({}, y)
    weights = [WEIGHTS[rule](n) for n in (5, 1, 0)]
    expected = [weight / sum(weights) for weight in weights]
    assert list(model.predict_proba_one({}).values()) == pytest.approx(expected)


@pytest.mark.parametrize("alphabet", [None, "abc"])
def test_its_codelengths_are_sound(alphabet):
    testing.check_predictor(partial(so.SNMLClassifier, alphabet=alphabet), "abc")


def test_side_information_helps_and_noise_costs_little():
    rng, latest, events = random.Random(0), {}, []
    for _ in range(6000):
        case, resource = rng.randrange(20), rng.randrange(8)
        step = 1 + resource % 2 if rng.random() < 0.9 else rng.randrange(5)
        latest[case] = (latest.get(case, 0) + step) % 5
        x = {"case": case, "resource": resource, "noise": rng.randrange(30), "id": rng.random()}
        events.append((x, latest[case]))

    def bits(*fields):
        features = so.History(3, key="case") + compose.Select(*fields)
        return mean_bits(features | so.SNMLClassifier(), events)

    alone = bits()
    assert bits("resource") < alone - 0.6
    assert bits("noise") < 1.02 * alone
    assert bits("id") < 1.02 * alone


@pytest.mark.parametrize("n_features", [7, 10, 11, 1000])
def test_one_telling_feature_is_found_among_many(n_features):
    rng, model = random.Random(0), so.SNMLClassifier(max_memory_mb=4)
    xs = [{k: rng.getrandbits(1) for k in range(n_features)} for _ in range(600)]
    for x in xs[:500]:
        model.learn_one(x, x[3])
    assert sum(model.predict_one(x) == x[3] for x in xs[500:]) >= 90


def test_every_nan_is_the_same_missing_value():
    model = so.SNMLClassifier()
    for _ in range(20):
        model.learn_one({"a": float("nan")}, "missing")
        model.learn_one({"a": 0}, "zero")
    assert model.predict_one({"a": float("nan")}) == model.predict_one({"a": None}) == "missing"


def test_endless_values_and_labels_stay_within_the_bound():
    model = so.SNMLClassifier(max_memory_mb=1)
    for t in range(6000):
        model.learn_one({"kind": "steady", "id": t}, "kept")
        model.learn_one({"kind": t, "id": t}, f"label {t}" * (1 + t % 50))
        assert model.nbytes <= 2**20
    proba = model.predict_proba_one({"kind": "steady", "id": -1})
    assert proba["kept"] > 0.9
    assert "label 0" not in proba
    assert "label 5999" * 50 in proba
    assert sum(proba.values()) == pytest.approx(1)


def test_a_new_label_does_not_inherit_the_counts_of_a_forgotten_one():
    model = so.SNMLClassifier(max_memory_mb=1)
    for _ in range(500):
        model.learn_one({}, "old")
    for label in range(1000):
        model.learn_one({}, label)
    assert len(set(model.predict_proba_one({}).values())) == 1


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ({"new": 1, "a": []}, "a", "'a' must be hashable"),
        ({"new": 1}, None, "None"),
        ({"new": 1}, "z", "not in the alphabet"),
        (dict.fromkeys(range(1001)), "a", "1,001 features"),
        ({"new": "a" * 2**20}, "a", "max_memory_mb"),
    ],
)
def test_bad_input_changes_nothing(x, y, message):
    model = so.SNMLClassifier(alphabet="ab", max_memory_mb=1)
    model.learn_one({"a": 1}, "b")
    before = pickle.dumps(model)
    with pytest.raises((ValueError, TypeError), match=message):
        model.learn_one(x, y)
    assert pickle.dumps(model) == before
