"""Both models in service: river's contract, bad input, saving, threads and interruption."""

import copy
import itertools
import math
import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from river import checks

import streamoom as so
from streamoom.snls import forecaster
from tests.snls.oracles import autoregression

MAKERS = {
    "regressor": lambda: so.SNLSRegressor(forgetting=0.9, max_features=3),
    "known variance": lambda: so.SNLSRegressor(False, 2.0, max_features=3),
    "forecaster": lambda: so.SNLSForecaster(max_order=2, season=[3], max_features=3),
}
USUAL = dict.fromkeys(["a", "b", 3, (4, "c"), 5.5], 0)  # forecasts need the regular features
each_model = pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
numbers = st.floats(-10, 10) | st.floats(-1e300, 1e300) | st.sampled_from([0, 1, 1e300, -1e300])
features = st.dictionaries(st.sampled_from(["a", "b", 3, (4, "c"), 5.5]), numbers, max_size=3)
events = st.lists(st.tuples(features, numbers), max_size=40)


def answers(model, x, y):
    """Everything that the model says about an event."""
    if isinstance(model, so.SNLSRegressor):
        ends = model.predict_dist_one(x).interval()
        return [model.predict_one(x), model.codelength_one(x, y), model.criterion, *ends]
    x = USUAL | x
    last = model.forecast_dist(3, [x, USUAL, x])[-1]
    return [last.mu, last.cdf(y), model.codelength_one(y, x), model.order, model.n_learnt]


def trained(make, count=60):
    model = make()
    for t, y in enumerate(autoregression(count, 0)):
        model.learn_one(x={"a": math.sin(t), "b": t}, y=y)
    return model


@pytest.mark.parametrize("kind", ["SNLSRegressor", "SNLSForecaster"])
def test_river_checks(kind):
    model = getattr(so, kind)()
    assert not model._unit_test_skips()
    checks.check_estimator(model)
    assert model.nbytes < 100_000


@each_model
@pytest.mark.filterwarnings("error")
@given(events)
def test_any_stream_gives_finite_answers_and_a_restored_twin_agrees(make, stream):
    model, twin = make(), make()
    for x, y in stream:
        twin = pickle.loads(pickle.dumps(twin))
        said = answers(model, x, y)
        assert np.isfinite(said).all()
        assert answers(copy.deepcopy(twin), x, y) == said
        for each in (model, twin):
            if y == 1 and hasattr(each, "skip_one"):
                each.skip_one(x)
            else:
                each.learn_one(x=x, y=y)


@given(st.lists(numbers | st.none(), max_size=60), st.sampled_from([None, 2, [2, 3]]))
@pytest.mark.filterwarnings("error")
def test_any_series_survives_the_search_for_seasons(values, season):
    model, twin = (so.SNLSForecaster(2, season) for _ in range(2))
    for y in [*values, *values[:5] * 6]:
        twin = pickle.loads(pickle.dumps(twin))
        for each in (model, twin):
            each.skip_one() if y is None else each.learn_one(y)
    said = [*model.forecast(70, point="mean"), *model.forecast_dist(70)[-1].interval()]
    assert np.isfinite(said).all()
    assert (twin.forecast(70), twin.seasons) == (model.forecast(70), model.seasons)


@each_model
def test_files_and_full_clones(make, tmp_path):
    model = trained(make)
    so.save(model, tmp_path / "model")
    for twin in (so.load(tmp_path / "model"), model.clone(include_attributes=True)):
        assert answers(twin, {"a": 1}, 2) == answers(model, {"a": 1}, 2)
        twin.learn_one(x={}, y=1)
        assert (twin.n_learnt, model.n_learnt) == (61, 60)


def leaves(state):
    for key, value in state.items():
        yield state, key
        if isinstance(value, dict):
            yield from leaves(value)


@each_model
@settings(max_examples=150)
@given(st.data())
def test_damaged_state_is_refused_or_harmless(make, data):
    model = trained(make, 10)
    state = model.__getstate__()
    holder, key = data.draw(st.sampled_from(list(leaves(state))))
    damage = [None, -1, 10**7, 2**70, "x", [], [[]], {}, np.zeros(2)]
    if isinstance(old := holder[key], np.ndarray):
        damage += [
            old[1:],
            -1 - old,
            0 * old,
            old + np.int64(2**40),
            old * np.nan,
            old.astype(np.float32),
        ]
    holder[key] = damage[data.draw(st.integers(0, len(damage) - 1))]
    try:
        model.__setstate__(state)
    except so.LoadError:
        return
    model.learn_one(x={"a": 1, "c": 2}, y=1.0)
    assert np.isfinite(answers(model, {"a": 1}, 2)).all()


@each_model
@pytest.mark.parametrize(
    "bad", [math.nan, -math.inf, 1e301, 10**400, "1.5", None, 1j, [1]], ids=type
)
def test_bad_values_are_named_and_change_nothing(make, bad):
    model = trained(make)
    before = pickle.dumps(model)
    for x, y, culprit in [
        ({"a": 1, "b": bad}, 1, "feature 'b'"),
        ({"b": bad}, 1, "feature 'b'"),
        ({"a": 1, "new": bad}, 1, "feature 'new'"),
        ({"a": 1, "b": 2}, bad, "^y "),
        ({"new": 1}, bad, "^y "),
    ]:
        for call in (model.learn_one, model.codelength_one):
            with pytest.raises((TypeError, ValueError), match=culprit):
                call(x=x, y=y)
    if isinstance(model, so.SNLSForecaster):
        with pytest.raises((TypeError, ValueError), match=r"values\[2\]"):
            model.learn_sequence([1, 2, bad])
        with pytest.raises((TypeError, ValueError), match=r"feature 'a' of xs\[1\]"):
            model.learn_sequence([1, 2], [{}, {"a": bad}])
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: so.SNLSRegressor(variance=0), "variance"),
        (lambda: so.SNLSRegressor(forgetting=1.1), "forgetting"),
        (lambda: so.SNLSRegressor(intercept="no"), "intercept"),
        (lambda: so.SNLSRegressor().predict_one([1, 2]), "dict of features"),
        (lambda: so.SNLSRegressor(max_features=1).learn_one({1: 1, 2: 2}, 3), "max_features"),
        (lambda: so.SNLSForecaster(max_order=1.5), "max_order"),
        (lambda: so.SNLSForecaster(season=0), "season"),
        (lambda: so.SNLSForecaster(season=[24, 1.5]), "season"),
        (lambda: so.SNLSForecaster(season="24"), "season"),
        (lambda: so.SNLSForecaster().forecast(2, point="mode"), "point"),
        (lambda: so.SNLSForecaster().forecast(-1), "horizon"),
        (lambda: so.SNLSForecaster().forecast(2, [{}]), "2 entries"),
        (lambda: so.SNLSForecaster().forecast(1, {"a": 1}), "one dict of features for each step"),
        (lambda: so.SNLSForecaster().learn_one({"a": 1}, 2.0), "y must be a number"),
    ],
)
def test_bad_calls(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


@each_model
def test_memory_is_bounded_under_endless_new_names(make):
    model, sizes = make(), set()
    for t in range(200):
        model.learn_one(x={f"request {t:04}": 1.0}, y=t % 3)
        sizes.add(model.nbytes)
    assert len(sizes) == 3


@each_model
def test_assigning_to_parameters_leaves_the_model_alone(make):
    model = trained(make)
    before = pickle.dumps(model)
    for name in model._get_params():
        setattr(model, name, 10**6)
        with pytest.raises(ValueError, match="not a mutable"):
            model.mutate({name: 1})
    assert pickle.dumps(model) == before
    assert answers(model, {"a": 1}, 2) == answers(trained(make), {"a": 1}, 2)


@each_model
def test_counters_pass_32_bits(make):
    model = trained(make)
    model._status["n_learnt"] = 2**32 - 1
    model.learn_one(x={"a": 1}, y=1)
    assert copy.deepcopy(model).n_learnt == 2**32


@each_model
def test_shared_between_threads(make, request):
    model, interval = make(), sys.getswitchinterval()

    def work(name):
        for t in range(100):
            model.learn_one(x={name: t % 7, "a": 1}, y=t % 5)
            assert np.isfinite(
                answers(copy.deepcopy(model) if t % 9 else model, {name: 1}, 1)
            ).all()

    request.addfinalizer(lambda: sys.setswitchinterval(interval))
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert model.n_learnt == 400


def test_interruption_leaves_a_model_of_what_was_learnt(monkeypatch):
    y, model, run_values = (
        autoregression(500, 0),
        so.SNLSForecaster(),
        forecaster._KERNELS.learn_values,
    )

    def interrupted(*arguments):
        if model.n_learnt > 100:
            signal.raise_signal(signal.SIGINT)
        return run_values(*arguments)

    monkeypatch.setattr(forecaster, "WORK_PER_CALL", 50_000)
    monkeypatch.setattr(forecaster._KERNELS, "learn_values", interrupted)
    with pytest.raises(KeyboardInterrupt):
        model.learn_sequence(y)
    monkeypatch.undo()
    assert 100 < model.n_learnt < 500
    model.learn_sequence(y[model.n_learnt :])
    whole = so.SNLSForecaster()
    whole.learn_sequence(y)
    assert model.forecast(5) == whole.forecast(5)


def interrupt(call, after):
    """Raise Ctrl-C's error before that many instructions of the package have run, if they do."""
    left = [after]

    def trace(frame, event, argument):
        frame.f_trace_opcodes = True
        left[0] -= event == "opcode"
        if left[0] == 0:
            raise KeyboardInterrupt
        return trace if "streamoom/snls" in Path(frame.f_code.co_filename).as_posix() else None

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        call()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(before)
    return False


@each_model
def test_interruptions_at_any_point_leave_a_model_that_loads_and_goes_on(make):
    model = trained(make)
    calls = [lambda: model.learn_one(x={f"new {after}": 1.0, "a": after}, y=after % 5)]
    if isinstance(model, so.SNLSForecaster):
        calls += [model.skip_one, lambda: model.forecast_dist(3, [USUAL] * 3)]
    for call in calls:
        for after in itertools.count(1, 23):
            stopped = interrupt(call, after)
            assert answers(copy.deepcopy(model), {"a": 1}, 2) == answers(model, {"a": 1}, 2)
            if not stopped:
                break
        assert after > 50


def test_regressor_and_order_selection_avoid_slow_imports():
    code = "import sys, streamoom as so; so.SNLSRegressor(); so.select_order; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"river.time_series", "river.proba", "scipy.stats"} & set(modules)
