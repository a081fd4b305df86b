import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

import streamoom as so
from tests.snls import oracles
from tests.snls.oracles import regression, rows, with_ones

seeds = st.integers(0, 10_000)


def trained(data, **parameters):
    model = so.SNLSRegressor(**parameters)
    for x, y in data:
        model.learn_one(x, y)
    return model


def errors_of(features, y, **parameters):
    """Absolute errors, predicting before learning. Every codelength on the way is finite."""
    model, errors = so.SNLSRegressor(**parameters), []
    for x, target in rows(features, y):
        errors.append(abs(model.predict_one(x) - target))
        assert math.isfinite(errors[-1] + model.codelength_one(x, target))
        model.learn_one(x, target)
    return np.array(errors)


SERIES = [1, 2, 0, -1, 3, 1, -2, 2]


@pytest.mark.parametrize(
    ("data", "intercept", "nats"),
    [
        ([({}, y) for y in (1, 3, 2, 6, 4)], True, 7.9349914714),
        ([({"i": i}, y) for i, y in enumerate((1, 3, 4, 8, 9, 10))], True, 6.8217910236),
        (
            [({1: SERIES[t - 1], 2: SERIES[t - 2]}, SERIES[t]) for t in range(2, 8)],
            False,
            8.6166991004,
        ),
    ],
)
def test_criterion_of_known_cases(data, intercept, nats):
    assert trained(data, intercept=intercept).criterion * math.log(2) == pytest.approx(nats, 1e-10)


@given(seeds, st.integers(1, 10), st.booleans())
def test_criterion_is_the_closed_form_and_the_sum_of_codelengths(seed, width, intercept):
    features, y = regression(50, seed, width)
    model, bits = so.SNLSRegressor(intercept=intercept), []
    for x, target in rows(features, y):
        bits.append(model.codelength_one(x, target))
        model.learn_one(x, target)
    nats = oracles.exact(with_ones(features) if intercept else features, y)
    assert model.criterion == pytest.approx(nats / math.log(2), abs=1e-6)
    assert model.criterion == pytest.approx(sum(bits[width + intercept + 1 :]))


@given(seeds, st.integers(1, 6), st.sampled_from([1.0, 0.95, 0.7]), st.sampled_from([None, 0.5]))
def test_distribution_follows_the_formulas(seed, width, forgetting, variance):
    features, y = regression(45, seed, width)
    errors, c = oracles.steps(with_ones(features), y, width + 1, forgetting)
    weights = forgetting ** np.arange(len(c) - 1)[::-1]
    spread = math.sqrt(np.average((errors / (1 + c))[:-1] ** 2, weights=weights))
    location, widening = y[-1] - errors[-1], 1 + c[-1]
    if variance is None:
        truth = stats.t(forgetting * weights.sum(), location, widening * spread)
    else:
        truth = stats.norm(location, widening * math.sqrt(variance))
    *past, (x, target) = rows(features, y)
    model = trained(past, forgetting=forgetting, variance=variance)
    ours = model.predict_dist_one(x)
    assert ours.mu == ours.mode == model.predict_one(x) == pytest.approx(location)
    assert ours(target) == pytest.approx(truth.pdf(target))
    assert ours.cdf(target) == pytest.approx(truth.cdf(target))
    assert ours.interval(0.9) == pytest.approx(truth.interval(0.9))
    assert model.codelength_one(x, target) == pytest.approx(-math.log2(truth.pdf(target)))
    assert ours.n_samples == 44


@pytest.mark.parametrize("variance", [None, 0.04])
def test_density_is_the_normalized_maximum_likelihood(variance):
    features, y = regression(9, 0, width=2)
    ones, m = with_ones(features), 3
    past = sum(
        (y[t] - ones[t] @ oracles.fitted(ones[: t + 1], y[: t + 1])) ** 2 for t in range(m, 8)
    )

    def likelihood(value):
        square = (value - ones[8] @ oracles.fitted(ones, [*y[:8], value])) ** 2
        return (
            math.exp(-square / 2 / variance) if variance else (1 + square / past) ** (-(9 - m) / 2)
        )

    def integral(function):
        return sum(integrate.quad(function, *ends)[0] for ends in ((-np.inf, y[8]), (y[8], np.inf)))

    *data, (x, _) = rows(features, y)
    density, total = trained(data, variance=variance).predict_dist_one(x), integral(likelihood)
    assert integral(density) == pytest.approx(1)
    for value in y[8] + np.array([-0.5, 0, 0.2, 1]):
        assert density(value) == pytest.approx(likelihood(value) / total)


@pytest.mark.parametrize("width", [1, 4])
def test_criterion_grows_as_the_theorem_states(width):
    """Above the best fit's codelength, by (k + 1) / 2 ln n."""
    sizes, excess = (100, 3_000), np.zeros(2)
    for seed in range(12):
        features, y = regression(sizes[-1], seed, width)
        model = so.SNLSRegressor(intercept=False)
        for n, (x, target) in enumerate(rows(features, y), 1):
            model.learn_one(x, target)
            if n in sizes:
                variance = np.linalg.lstsq(features[:n], y[:n])[1][0] / n
                best = (n - width) / 2 * math.log(math.tau * math.e * variance)
                excess[sizes.index(n)] += (model.criterion * math.log(2) - best) / 12
    slope = (excess[1] - excess[0]) / math.log(sizes[1] / sizes[0])
    assert slope == pytest.approx((width + 1) / 2, abs=0.2)


def test_before_a_proper_density_it_is_cauchy():
    model = so.SNLSRegressor()
    assert model.predict_one({"a": 1}) == 0.0
    assert model.predict_dist_one({}).interval(0.5) == pytest.approx((-1, 1))
    model.learn_one({"a": 1}, 10)
    assert model.predict_dist_one({"a": 2}).interval(0.5) == pytest.approx((0, 20), abs=1e-9)
    assert model.criterion == 0


X, Y = regression(600, 1)
T = np.arange(600.0)
EQUIVALENT = {
    "collinear": (np.c_[X, 3 * X[:, 0] - X[:, 1], X[:, 2]], 1, 0),
    "constant and zero": (np.c_[X, 0 * T + 7, 0 * T], 1, 0),
    "mixed scales": (X * [1e9, 1e-6, 1], 1, 0),
    "extreme scales": (X * [1e200, 1e-100, 1], 1, 0),
    "tiny": (X * 1e-200, 1e-200, 0),
    "huge": (X * 1e200, 1e250, 0),
    "offset": (X + 1e9, 1, 1e9),
}


@pytest.mark.parametrize("forgetting", [1.0, 0.95])
@pytest.mark.parametrize("case", EQUIVALENT)
def test_awkward_columns_change_nothing(case, forgetting):
    features, unit, offset = EQUIVALENT[case]
    errors = errors_of(features, unit * Y + offset, forgetting=forgetting) / unit
    assert errors[10:] == pytest.approx(errors_of(X, Y, forgetting=forgetting)[10:], abs=1e-5)


def test_timestamps():
    errors = errors_of(np.c_[X, 1.7e9 + T, 1.7e18 + 1e9 * T], Y + 0.01 * T)
    assert errors[20:].mean() < 0.09


def test_rounding_of_a_collinear_timestamp_is_not_a_feature():
    model = trained(rows(np.c_[1.7e9 + T, 0.1 * (1.7e9 + T)], 0.01 * T + Y - X @ [1, 2, 3]))
    assert model.weights == pytest.approx({0: 0.01, 1: 0}, abs=1e-4)


def test_exact_fit():
    assert errors_of(X, X @ [1, 2, 3])[4:].max() < 1e-12
    assert errors_of(X, 0 * Y).max() == 0


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("wild", [[1e12, 1, 1], [1e12, 1e12, 1e12]])
def test_wild_first_row_disables_no_column(wild, intercept):
    features = X.copy()
    features[0] *= wild
    y = Y + (features - X) @ [1, 2, 3]
    assert errors_of(features, y, intercept=intercept)[100:].mean() < 0.09


@pytest.mark.parametrize("column", [0, 3])
@pytest.mark.parametrize("at", [0, 50])
def test_forgetting_recovers_from_a_spike(at, column):
    table = np.c_[X, Y]
    table[at, column] = 1e6
    assert errors_of(table[:, :3], table[:, 3], forgetting=0.9)[400:].mean() < 0.11


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("start", [0, 100])
def test_feature_that_idles_then_moves(start, intercept):
    features, y = regression(9_000, 2)
    noise = y - features @ [1, 2, 3]
    features[start:8_900, 1] = 0
    errors = errors_of(features, features @ [1, 2, 3] + noise, intercept=intercept, forgetting=0.9)
    assert errors[8_905:].mean() < 0.12
    assert errors[8_900] < (0.5 if start else 10)


@given(seeds)
def test_absent_features_are_zero(seed):
    features, y = regression(60, seed, 5)
    features[np.random.default_rng(seed).random(features.shape) < 0.4] = 0
    features[:20, 0] = 0
    model = trained(({k: v for k, v in x.items() if v}, v) for x, v in rows(features, y))
    constant, *weights = oracles.fitted(with_ones(features), y)
    assert model.weights == pytest.approx(dict(enumerate(weights)))
    assert model.predict_one({"unknown": 5}) == pytest.approx(constant)


@given(seeds, st.integers(0, 3))
def test_dropped_feature_is_as_if_never_given(seed, idle):
    features, y = regression(40, seed, 5)
    features[20:, idle] = features[:30, 4] = 0
    sparse = [({k: v for k, v in x.items() if v}, v) for x, v in rows(features, y)]
    kept = [k for k in range(5) if k != idle]
    weights = oracles.fitted(with_ones(features[:, kept]), y)[1:]
    assert trained(sparse, max_features=4).weights == pytest.approx(
        dict(zip(kept, weights, strict=True))
    )


def test_endless_new_names_do_not_stop_it_learning():
    data = [({**x, f"request {t}": 1}, y) for t, (x, y) in enumerate(rows(X, Y))]
    model = trained(data, max_features=10)
    assert len(model.weights) == 10
    low, high = model.predict_dist_one({0: 1, 1: 1, 2: 1}).interval()
    assert 5.7 < low < 6 < high < 6.3


def test_sampling_follows_the_distribution():
    distribution = trained(rows(X, Y)[:12]).predict_dist_one({0: 1})
    distribution.seed = 0
    uniform = [distribution.cdf(distribution.sample()) for _ in range(500)]
    assert stats.kstest(uniform, "uniform").pvalue > 0.01
    assert distribution.interval(1) == (-math.inf, math.inf)
    assert (distribution(math.inf), distribution.cdf(math.inf)) == (0, 1)
    with pytest.raises(ValueError, match="level"):
        distribution.interval(95)
    with pytest.raises(NotImplementedError, match="learn_one"):
        distribution.update(1.0)
