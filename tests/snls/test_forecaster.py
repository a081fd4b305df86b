import datetime
import itertools
import math
import pickle
from collections import deque

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from river import datasets, metrics, time_series
from scipy import integrate

import streamoom as so
from streamoom.snls import forecaster, recursion
from tests.snls.oracles import autoregression, trained

AR, T = autoregression(1_000, 0), np.arange(1_000)


def forecasts_of(values, steps=1, **parameters):
    """Row t forecasts the values from t on. Every codelength on the way is finite."""
    model, forecasts = so.SNLSForecaster(**parameters), []
    for y in values.tolist():
        forecasts.append(model.forecast(steps))
        assert math.isfinite(model.codelength_one(y))
        model.learn_one(y)
    assert np.isfinite(forecasts).all()
    return np.array(forecasts)


def test_nearly_as_good_as_the_true_model():
    noise = AR[2:] - 0.6 * AR[1:-1] + 0.3 * AR[:-2]
    assert abs(forecasts_of(AR)[100:, 0] - AR[100:]).mean() < 1.03 * abs(noise[98:]).mean()
    true_bits = (noise[98:] ** 2).mean() / 2 / math.log(2) + math.log2(math.tau) / 2
    assert so.SNLSForecaster().learn_sequence(AR)[100:].mean() < true_bits + 0.06


def test_first_experts_are_the_exact_regressor():
    model, regressor = trained(AR[:1], max_order=1), so.SNLSRegressor()
    for last, y in itertools.pairwise(AR[:200].tolist()):
        model.learn_one(y)
        regressor.learn_one({"last": last}, y)
    ours, exact = model.forecast_dist(1)[0], regressor.predict_dist_one({"last": AR[199]})
    for field in ("location", "scale", "df"):
        assert ours.components[field][1] == pytest.approx(exact.components[field][0])


@pytest.mark.parametrize("coefficients", [(0,), (0.9,), (0.6, -0.3), (0.2, 0, 0, 0.6)])
def test_order_and_coverage(coefficients):
    y = autoregression(3_200, 1, coefficients)
    model, covered = trained(y[:200]), []
    for t in range(200, len(y) - 4):
        ahead = model.forecast_dist(5)
        covered.append([0.025 < ahead[step].cdf(y[t + step]) < 0.975 for step in (0, 4)])
        model.learn_one(y[t])
    assert np.mean(covered, axis=0) == pytest.approx([0.95, 0.95], abs=0.02)
    assert model.order == len(np.trim_zeros(coefficients, "b"))


@pytest.mark.parametrize("length", [0, 1, 2, 5, 300])
def test_distribution_is_proper_and_gives_the_codelength(length):
    model = trained(AR[:length] - 9)
    first, _, third = model.forecast_dist(3)
    assert model.codelength_one(0.3) == pytest.approx(-math.log2(first(0.3)))
    assert [first.mu, third.mu] == model.forecast(3)[::2]
    for density in (first, third):
        ends = [density.quantile(p) for p in (0.001, 0.1, 0.5, 0.9, 0.999)]
        masses = [integrate.quad(density, *pair)[0] for pair in itertools.pairwise(ends)]
        assert masses == pytest.approx([0.099, 0.4, 0.4, 0.099], abs=1e-6)
        assert density(density.mode) >= max(map(density, np.linspace(ends[1], ends[3], 50))) - 1e-6


def test_intervals_of_a_random_walk_widen_as_the_root_of_the_horizon():
    models = [trained(autoregression(1_000, seed, [1])) for seed in range(10)]
    sigmas = np.mean([[each.sigma for each in model.forecast_dist(9)] for model in models], 0)
    assert (np.diff(sigmas) > 0).all()
    assert sigmas == pytest.approx(np.sqrt(np.arange(1, 10)), rel=0.15)


@pytest.mark.parametrize("season", [None, 7])
@pytest.mark.parametrize(("unit", "offset"), [(1e-200, 0), (-1e200, 0), (1, -1e9), (1.8, -32)])
def test_forecasts_follow_units_and_offset(unit, offset, season):
    """Zero has a meaning of its own only while no value has been negative."""
    for y in (np.r_[1, -1, AR[:200]], np.r_[1, -1, np.zeros(20), AR[:50]]):
        changed = (forecasts_of(unit * y + offset, 3, season=season) - offset) / unit
        assert changed[2:] == pytest.approx(forecasts_of(y, 3, season=season)[2:], abs=1e-3)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_forecasts_of_a_positive_series_follow_units(unit):
    y = np.exp(0.1 * AR[:200] + np.sin(T[:200] * math.tau / 7))
    assert forecasts_of(unit * y, 3) / unit == pytest.approx(forecasts_of(y, 3), abs=1e-3)


@pytest.mark.parametrize(
    "exact", [0 * T, 0 * T + 1e9, 1.7e9 + 60 * T, np.sin(0.3 * T), T**2, T % 5, T > 300]
)
def test_exact_patterns_are_continued(exact):
    assert trained(exact[:970]).forecast(30) == pytest.approx(1.0 * exact[970:], abs=1e-3)


UPSETS = {
    "wild first value": (np.where(T == 0, 1e12, AR), 0),
    "early spike": (np.where(T == 10, 1e6, AR), 10),
    "spike": (np.where(T == 500, 1e6, AR), 500),
    "largest spike": (np.where(T == 500, -1e300, AR), 500),
    "new level": (AR + 1e6 * (T >= 500), 500),
    "constant that moves": (np.where(T < 500, 5, AR), 500),
    "flat stretch": (np.where((T > 100) & (T < 500), 0, AR), 500),
    "exact fit that ends": (np.where(T < 500, np.sin(T), AR), 500),
    "more noise": (np.where(T < 500, 1e-4, 1) * AR, 500),
    "less noise": (np.where(T < 500, 1e4, 1) * AR, 500),
}


@pytest.mark.parametrize("season", [None, 24])
@pytest.mark.parametrize("upset", UPSETS)
def test_recovery(upset, season):
    y, at = UPSETS[upset]
    forecasts, soon, later = forecasts_of(y, 10, season=season), at + 25 + (season or 0), at + 200
    assert abs(forecasts[soon:-9, 9] - y[soon + 9 :]).max() < 20
    errors, usual = abs(forecasts[:, 0] - y), abs(forecasts_of(AR)[:, 0] - AR)
    assert errors[soon:later].mean() < 1.3 * usual[soon:later].mean()
    assert errors[later:].mean() < 1.1 * usual[later:].mean()


def test_one_spike_is_not_followed_and_leaves_the_order():
    y = UPSETS["spike"][0]
    assert abs(trained(y[:501]).forecast(1)[0]) < 10
    assert trained(y).order == 2


def test_a_flat_start_leaves_the_order():
    assert trained(UPSETS["constant that moves"][0]).order == 2


@given(st.integers(0, 10_000), st.integers(3, 60), st.sampled_from([None, 7]))
def test_young_models_do_not_explode(seed, length, season):
    y = autoregression(length, seed, [seed % 2])
    last = trained(y, season=season).forecast_dist(300)[-1]
    assert abs(last.mu) < 300 * abs(y).max()
    assert last.sigma < 1e5


def test_exact_cycles_beside_a_wrong_season_are_continued():
    y = np.sin(T / 3) + T * T % 7 / 10
    assert trained(y[:400], season=[19]).forecast(10) == pytest.approx(y[400:410], abs=0.01)


def test_long_season():
    rng = np.random.default_rng(0)
    pattern = 10 * rng.standard_normal(500)
    model = trained(np.tile(pattern, 8) + rng.standard_normal(4_000), season=500)
    assert abs(model.forecast(1_000) - np.tile(pattern, 2)).mean() < 0.6
    assert model.nbytes < 200_000


def test_spikes_that_come_every_season_are_foreseen():
    spikes = 1e6 * (T % 50 == 20)
    model = trained((AR + spikes)[:900], season=50)
    assert abs(model.forecast(100) - spikes[900:]).max() < 5_000


def test_features_drive_every_step():
    drive = np.random.default_rng(1).standard_normal(1_000)
    y = 0.01 * AR
    for t in T[1:]:
        y[t] += 0.5 * y[t - 1] + 2 * drive[t]
    xs = [{"drive": 1e9 + value, "idle": 0} for value in drive]
    assert trained(y[:990], xs[:990]).forecast(10, xs[990:]) == pytest.approx(y[990:], abs=0.1)


def test_no_features_is_none_or_empty():
    model = trained(AR[:50] + 5 * (T[:50] % 7 == 0), [{} if t % 7 else {"a": 1} for t in T[:50]])
    assert (
        model.forecast(2)
        == model.forecast(2, deque([None, {}]))
        != model.forecast(2, [{"a": 1}] * 2)
    )
    assert model.forecast(0) == model.forecast_dist(0) == []


REGULAR = {
    "always": lambda t: {"heat": 20 + AR[t]},
    "often zero": lambda t: {"heat": t % 2},
    "a few dropouts": lambda t: {"heat": 20 + AR[t]} if t % 70 else {},
    "added later": lambda t: {"heat": 20 + AR[t]} if t > 200 else {},
}
SPARSE = {
    "now and then": lambda t: {} if t % 3 == 0 else {"heat": AR[t]},
    "one of several indicators": lambda t: {f"month {t // 100}": 1},
    "a constant": lambda t: {"one": 1},
    "a first short run": lambda t: {"heat": AR[t]} if t > 290 else {},
    "given up": lambda t: {"heat": AR[t]} if t < 295 else {},
}


@pytest.mark.parametrize("kind", REGULAR)
def test_a_forecast_needs_the_features_that_have_always_come(kind):
    xs = [REGULAR[kind](t) for t in range(300)]
    model = trained([50 * x.get("heat", 20) + AR[-t] for t, x in enumerate(xs)], xs)
    for call in (
        lambda: model.forecast(1),
        lambda: model.forecast(2, [xs[-1], {"other": 1}]),
        lambda: model.forecast_dist(3),
        lambda: pickle.loads(pickle.dumps(model)).codelength_one(1.0),
    ):
        with pytest.raises(ValueError, match="must give 'heat'"):
            call()
    twin = pickle.loads(pickle.dumps(model))
    model.skip_one()
    twin.skip_one(xs[-1])
    assert model.forecast(2, xs[-2:]) == twin.forecast(2, xs[-2:])


@pytest.mark.parametrize("kind", SPARSE)
def test_sparse_features_stay_optional(kind):
    model = trained(100 + AR[:300], [SPARSE[kind](t) for t in range(300)])
    assert model.forecast(3) == pytest.approx([100] * 3, abs=4)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_dates_among_the_features_are_ignored():
    passengers = datasets.AirlinePassengers()
    errors = time_series.evaluate(passengers, so.SNLSForecaster(season=12), metrics.MAE(), 3)
    assert max(errors.get()) < 40
    dates = [datetime.date(2020, 1, 1), datetime.datetime(2020, 1, 1), np.datetime64("2020-01")]
    dated, plain = (
        [{"a": t % 4} | extra for t in T[:60]] for extra in (dict(enumerate(dates)), {})
    )
    assert trained(AR[:57], dated[:57]).forecast(3, dated[57:]) == (
        trained(AR[:57], plain[:57]).forecast(3, plain[57:])
    )


def test_missing_readings_keep_the_phase():
    y, model = np.sin(T / 3) + 0.01 * AR, so.SNLSForecaster(season=19)
    for t in T[:900]:
        model.skip_one() if t % 40 in (0, 1, 2) else model.learn_one(y[t])
    assert model.n_learnt == 900 - 3 * 23
    assert model.forecast(10) == pytest.approx(y[900:910], abs=0.1)


def test_a_gap_widens_the_interval_until_the_next_reading():
    model = trained(autoregression(1_000, 3, [1]))
    ahead = model.forecast_dist(10)
    for _ in range(8):
        model.skip_one()
    sigmas = [each.sigma for each in model.forecast_dist(2)]
    assert sigmas == pytest.approx([ahead[8].sigma, ahead[9].sigma], rel=0.1)
    model.learn_one(ahead[8].mu + 3)
    assert model.forecast_dist(1)[0].sigma == pytest.approx(ahead[0].sigma, rel=0.2)


@given(st.lists(st.floats(-3, 3), min_size=1, max_size=6))
def test_damping_bounds_the_roots_and_spares_stable_ones(coefficients):
    damped = np.array(coefficients)
    recursion.damp(damped, np.zeros(len(damped)))
    before, after = (abs(np.roots([1, *-np.array(c)])).max() for c in (coefficients, damped))
    assert after == pytest.approx(min(before, recursion.LARGEST_ROOT), rel=1e-3)


@given(st.integers(0, 100), st.sampled_from([0, 2, 15]), st.sampled_from([None, 1, 5]), st.data())
def test_learn_sequence_is_the_loop_however_it_is_cut(seed, max_order, season, data):
    y = autoregression(120, seed) + 1e4 * (np.arange(120) == seed)
    loop, bulk = (so.SNLSForecaster(max_order, season) for _ in range(2))
    expected = []
    for value in y:
        expected.append(loop.codelength_one(value))
        loop.learn_one(value)
    cuts = sorted(data.draw(st.lists(st.integers(0, 120), max_size=4)))
    kinds = itertools.cycle([np.array, list, iter])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(forecaster, "WORK_PER_CALL", 10_000)
        bits = [bulk.learn_sequence(next(kinds)(part)) for part in np.split(y, cuts)]
    assert np.concatenate(bits).tolist() == expected
    assert pickle.dumps(bulk) == pickle.dumps(loop)
