"""river's contract and its traps, and what every model owes a long-running program."""

import copy
import pickle
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from river import (
    bandit,
    checks,
    compose,
    datasets,
    ensemble,
    evaluate,
    linear_model,
    metrics,
    model_selection,
    naive_bayes,
    preprocessing,
    tree,
)

import streamoom as so
from streamoom._storage import archive

PATTERN = "aabacb"  # each symbol follows from the two before it, and not from one
STREAM = [({}, symbol) for symbol in PATTERN * 150]
CASES = [({"case": case}, symbol) for symbol in PATTERN * 40 for case in range(1, 6)]


class Readings:
    """Stands in for the data set that river's checks would download."""

    def take(self, n):
        rng = random.Random(0)
        for t in range(n):
            odd = rng.random() < 0.02
            yield {"event": 50.0 if odd else float(t % 5), "other": rng.random()}, odd


def accuracy(model, events=STREAM, **options):
    return evaluate.progressive_val_score(events, model, metrics.Accuracy(), **options).get()


@pytest.mark.parametrize(
    "make",
    [
        so.History,
        so.SNMLClassifier,
        lambda: so.SurpriseDetector(so.Predictor()),
        lambda: so.SurpriseDetector(so.SNLSForecaster()),
    ],
)
def test_rivers_checks_pass_offline(make, monkeypatch):
    monkeypatch.setattr(datasets, "CreditCard", Readings)
    checks.check_estimator(make())


def test_only_checks_that_take_the_field_away_are_skipped(monkeypatch):
    monkeypatch.setattr(datasets, "CreditCard", Readings)
    assert so.History()._unit_test_skips() == so.SNMLClassifier()._unit_test_skips() == set()
    detector = so.SurpriseDetector(so.Predictor())
    for check in checks.yield_checks(detector):
        if check.__name__ in detector._unit_test_skips():
            with pytest.raises(ValueError, match="has no field 'event'"):
                check(detector.clone())


@pytest.mark.parametrize(
    "make",
    [
        lambda: compose.Select("case") | so.Predictor(key="case"),
        lambda: so.History(key="case") | so.SNMLClassifier(),
        lambda: so.History(key="case") | linear_model.SoftmaxRegression(),
        lambda: so.History(key="case") | naive_bayes.MultinomialNB(),
        lambda: (
            so.History(key="case", one_hot=False)
            | tree.HoeffdingTreeClassifier(20, nominal_attributes=["lag1", "lag2", "lag3"], tau=0.5)
        ),
        lambda: so.History(key="case") | ensemble.BaggingClassifier(so.SNMLClassifier(), seed=0),
        lambda: ensemble.VotingClassifier(
            [so.Predictor(key="case"), so.History(key="case") | so.SNMLClassifier()]
        ),
    ],
)
def test_pipelines_and_ensembles_learn_interleaved_cases(make):
    assert accuracy(make().clone(), CASES) > 0.85


def test_model_selection_finds_the_order():
    orders = [so.MarkovPredictor(order, alphabet="abc") for order in (0, 2, 1)]
    selector = model_selection.SuccessiveHalvingClassifier(orders, so.metrics.Codelength(), 900)
    accuracy(selector)
    assert selector.best_model.order == 2


@pytest.mark.parametrize("seed", range(3))
def test_a_bandit_finds_the_better_arm_though_it_has_seen_few_symbols(seed):
    rng = random.Random(seed)
    groups = [rng.randrange(40) for _ in range(6_000)]
    events = [({"exact": k, "rough": k // 3}, k) for k in groups]
    arms = [compose.Select(field) | so.SNMLClassifier() for field in ("rough", "exact")]
    policy = bandit.EpsilonGreedy(0.1, seed=seed)
    selector = model_selection.BanditClassifier(arms, so.metrics.Codelength(), policy)
    for x, y in events:
        selector.learn_one(x, y)
    assert selector.best_model is selector[1]


@pytest.mark.parametrize(
    "join",
    [
        lambda history: history + compose.Discard("case"),
        lambda history: compose.Discard("case") + history,
        lambda history: compose.Discard("case") + compose.Discard("case") + history,
        lambda history: (compose.Select("case") | history) + compose.Discard("case"),
    ],
)
def test_the_first_union_holds_the_users_own_history(join):
    history = so.History(1, key="case")
    first, second = join(history), join(history)
    others = [second, first.clone(), first.clone(include_attributes=True)]
    first.learn_one({"case": 1}, "open")
    assert archive.loads(archive.dumps(history)).transform_one({"case": 1}) == {"lag1='open'": 1}
    assert [other.transform_one({"case": 1}) for other in others] == [{"lag1=None": 1}] * 3
    history.end_sequence({"case": 1})
    assert first.transform_one({"case": 1}) == {"lag1=None": 1}


def test_late_labels_work_with_the_context_in_x():
    symbols = PATTERN * 150
    events = [({1: symbols[t - 1], 2: symbols[t - 2]}, y) for t, y in enumerate(symbols)]
    assert accuracy(so.SNMLClassifier(), events, delay=10) > 0.95


@pytest.mark.parametrize("make", [so.Predictor, so.History])
@pytest.mark.parametrize(
    ("step", "message"),
    [(preprocessing.StandardScaler, "fraction"), (preprocessing.OneHotEncoder, "missing")],
)
def test_a_step_that_spoils_the_key_is_an_error(make, step, message):
    pipeline = step() | make(key="case")
    with pytest.raises(ValueError, match=message):
        [pipeline.learn_one(x, y) for x, y in CASES]


def test_equal_values_are_one_label_and_falsy_ones_count():
    model = so.SNMLClassifier()
    for y in True, 1, 1.0, 0, "":
        model.learn_one({}, y)
    assert list(model.predict_proba_one({})) == [True, 0, ""]


def test_a_detector_works_after_a_transformer():
    pipeline = compose.Renamer({"message": "event"}) | so.SurpriseDetector(so.Predictor())
    for _, symbol in STREAM:
        pipeline.learn_one({"message": symbol})
    assert pipeline.score_one({"message": "a"}) < 1 < pipeline.score_one({"message": "c"})


LASTING = {
    "history": partial(so.History, key="case", end=0, max_memory_mb=1),
    "classifier": partial(so.SNMLClassifier, max_memory_mb=1),
    "symbols": lambda: so.SurpriseDetector(so.MarkovPredictor(key="case"), false_alarm_rate=0.1),
    "quiet": lambda: so.SurpriseDetector(so.MarkovPredictor(key="case")),
    "quiet numbers": lambda: so.SurpriseDetector(so.SNLSForecaster(2)),
    "numbers": lambda: so.SurpriseDetector(so.SNLSForecaster(2), false_alarm_rate=0.1),
}


def answers(model, seed, n):
    """On a stream with enough keys, values and labels to fill a megabyte."""
    rng, given = random.Random(seed), []
    for _ in range(n):
        y = rng.choice([1, 2, rng.randrange(3), rng.randrange(3000)])
        x = {"case": rng.choice([0, rng.randrange(10**6)]), "event": y, "kind": (y % 2, "é")}
        if isinstance(model, so.SurpriseDetector):
            given.append((score := model.score_one(x), model.classify(score)))
            model.learn_one(x)
        else:
            given.append(getattr(model, "transform_one", None) or model.predict_proba_one)
            given[-1] = given[-1](x)
            model.learn_one(x, y)
    return given


@pytest.mark.parametrize("n", [0, 60, 6000])
@pytest.mark.parametrize("name", LASTING)
def test_every_kind_of_copy_goes_on_bit_for_bit(name, n):
    answers(model := LASTING[name](), 0, n)
    twins = [archive.loads(archive.dumps(model)), pickle.loads(pickle.dumps(model))]
    twins += [copy.deepcopy(model), model.clone(include_attributes=True)]
    expected = answers(model, 1, 400)
    assert all(answers(twin, 1, 400) == expected for twin in twins)
    assert answers(model.clone(), 0, 50) == answers(LASTING[name](), 0, 50)


def leaves(state):
    for name, value in state.items():
        yield from leaves(value) if isinstance(value, dict) else [(state, name)]


@pytest.mark.parametrize("name", LASTING)
@given(data=st.data())
def test_a_damaged_state_is_refused_or_harmless(name, data):
    answers(model := LASTING[name](), 0, 130)
    state = model.__getstate__()
    holder, field = data.draw(st.sampled_from(list(leaves(state))))
    value, spoilt = holder[field], [None, -1, 2**70, [], [[]]]
    if isinstance(value, list | np.ndarray):
        spoilt += [value[1:], value[::-1], value * 2]
    if isinstance(value, np.ndarray):
        spoilt += [np.zeros_like(value), np.full_like(value, 2**15 - 1)]
    holder[field] = data.draw(st.sampled_from(spoilt))
    twin = type(model).__new__(type(model))
    try:
        twin.__setstate__(state)
    except so.LoadError:
        return
    if holder is not state["parameters"]:
        answers(twin, 1, 30)


@pytest.mark.parametrize("name", LASTING)
def test_threads_may_share_a_model(name):
    model, interval = LASTING[name](), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(lambda seed: answers(model, seed, 2000), range(3)))
    finally:
        sys.setswitchinterval(interval)
    assert answers(copy.deepcopy(model), 3, 50) == answers(model, 3, 50)
    assert getattr(getattr(model, "model", model), "n_learnt", 6050) == 6050
