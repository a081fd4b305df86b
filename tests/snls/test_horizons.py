"""Forecasts far ahead and on short histories: sensible, seasonal, and honest about their errors."""

import numpy as np
import pytest

from tests.snls.oracles import autoregression, trained


def cycle(rng, n):
    return np.resize(rng.normal(0, 1, rng.choice([4, 7, 12, 24])), n)


def steps(rng, n):
    return np.arange(n) >= rng.integers(1, n)


FAMILY = {
    "flat": lambda rng, n: rng.normal(100, 10, n),
    "constant": lambda rng, n: np.full(n, rng.normal()),
    "around zero": lambda rng, n: autoregression(n, rng, [rng.uniform(-0.9, 0.9)]),
    "walk": lambda rng, n: rng.normal(0, 1, n).cumsum(),
    "trend": lambda rng, n: 500 + rng.normal(0, 2) * np.arange(n) + rng.normal(0, 3, n),
    "growth": lambda rng, n: np.exp(rng.normal(0.02, 0.03, n).cumsum()),
    "seasonal": lambda rng, n: 50 + 10 * cycle(rng, n) + rng.normal(0, 2, n),
    "growing season": lambda rng, n: (20 + np.arange(n)) * np.exp(0.3 * cycle(rng, n)),
    "spiky": lambda rng, n: rng.normal(10, 1, n) + 200 * (rng.random(n) < 0.05),
    "skewed": lambda rng, n: rng.lognormal(0, 1.5, n),
    "counts": lambda rng, n: rng.poisson(rng.uniform(0.1, 20), n),
    "seasonal counts": lambda rng, n: rng.poisson(2 * np.exp(cycle(rng, n))),
    "rare sales": lambda rng, n: (rng.random(n) < 0.1) * rng.integers(1, 9, n),
    "shift": lambda rng, n: rng.normal(100, 1, n) + rng.normal(0, 30) * steps(rng, n),
    "seasonal shift": lambda rng, n: 99 + 5 * cycle(rng, n) + rng.random(n) - 60 * steps(rng, n),
}
HORIZON = 24


@pytest.mark.parametrize("kind", FAMILY)
def test_nothing_is_wildly_outside_what_the_history_supports(kind):
    """The bounds are those of a trend that crosses the history's range once in each history."""
    rng = np.random.default_rng(list(kind.encode()))
    for length in np.geomspace(4, 400, 60).astype(int):
        y = FAMILY[kind](rng, length)
        model = trained(y, season=[None, None, 1, 7, 12, [4, 24]][rng.integers(6)])
        ahead = model.forecast_dist(HORIZON)
        reach = (np.ptp(y) + 1e-9 * abs(y).max()) * (1 + np.arange(1, HORIZON + 1) / length)
        points = np.array([model.forecast(HORIZON), model.forecast(HORIZON, point="mean")])
        ends = np.transpose([each.interval() for each in ahead])
        assert (abs(points - points.clip(y.min(), y.max())) <= 2 * reach).all(), length
        assert (ends[1] - ends[0] <= (10 + 10 / length) * reach + 1e-9).all(), length
        assert (abs(points[0] - points[0].clip(*ends)) <= 0.02 * reach).all(), length
        assert y.min() < 0 or min(points.min(), ends.min()) >= 0


@pytest.mark.parametrize("length", [8, 30, 200])
@pytest.mark.parametrize("kind", ["flat", "walk", "trend", "growth", "seasonal", "counts"])
def test_intervals_cover_at_every_horizon(kind, length):
    rng, covered = np.random.default_rng(length), []
    for _ in range(150):
        y = FAMILY[kind](rng, length + 12)
        ahead = trained(y[:length]).forecast_dist(12)
        ends = {h: ahead[h].interval(0.95) for h in (0, 3, 11)}
        covered.append([low <= y[length + h] <= high for h, (low, high) in ends.items()])
    assert np.mean(covered, axis=0).min() > 0.87
    assert length < 200 or np.mean(covered) < 0.99


def test_intervals_cover_steady_compound_growth():
    ys = 100 * np.exp(np.random.default_rng(1).normal(0.03, 0.02, (100, 210)).cumsum(1))
    assert (
        np.mean([0.025 < trained(y[:200]).forecast_dist(10)[-1].cdf(y[-1]) < 0.975 for y in ys])
        > 0.88
    )


def test_a_short_line_goes_on():
    assert trained(np.arange(10.0, 40, 5)).forecast(4) == pytest.approx([40, 45, 50, 55], abs=0.2)


def test_weights_depend_on_the_horizon():
    """A persistent swing is best followed at the next step, and best ignored far ahead."""
    y = 50 + autoregression(3_000, 0, [0.8])
    at = 1_000 + y[1_000:].argmax()
    near, *_, far = trained(y[: at + 1], max_order=0).forecast(40)
    assert near - 50 > 0.6 * (y[at] - 50)
    assert abs(far - 50) < 0.5 * (y[at] - 50)


def test_a_positive_series_stays_so_and_recovers_if_it_crosses_zero():
    y = np.linspace(100, -60, 160) + autoregression(160, 0, [0])
    model = trained(y[:90])
    last = model.forecast_dist(30)[-1]
    assert (last.mu, last.quantile(0.01), last.cdf(-1e-9)) == (0, 0, 0)
    assert np.isfinite(model.learn_sequence(y[90:130])).all()
    assert model.forecast(30) == pytest.approx(y[130:], abs=5)


@pytest.mark.parametrize("share", [0.05, 0.15, 0.4])
def test_means_add_up_where_medians_do_not(share):
    rng = np.random.default_rng(0)
    models = [trained((rng.random(400) < share) * rng.integers(1, 6, 400)) for _ in range(60)]
    totals = [sum(model.forecast(28, point="mean")) for model in models]
    assert np.mean(totals) == pytest.approx(28 * 3 * share, rel=0.15)
    assert np.std(totals) < 0.4 * np.mean(totals)
    assert (
        share > 0.2 or np.mean([sum(model.forecast(28)) for model in models]) < np.mean(totals) / 2
    )


@pytest.mark.parametrize("since", [2, 3, 6, 15, 30, 60])
@pytest.mark.parametrize("size", [60, -60, 12])
@pytest.mark.parametrize(("swing", "season"), [(0, None), (20, 24), (20, None)])
def test_a_level_shift_is_followed_without_overshoot(swing, season, size, since):
    hours = np.arange(500 + since + 48)
    mean = 100 + swing * np.sin(2 * np.pi * hours / 24) + size * (hours >= 500)
    y = mean + np.random.default_rng(since).normal(0, 1, len(hours))
    errors = trained(y[:-48], season=season).forecast(48) - mean[-48:]
    assert abs(errors).max() < 3 + 0.05 * abs(size)


HOURS = np.arange(168 * 6)
WORKING = HOURS // 24 % 7 < 5
WEEKS = 100 + np.sin(2 * np.pi * HOURS / 24) * np.where(WORKING, 30, 9) - 20 * ~WORKING
SEASONAL = {
    (12,): (50 + HOURS[:132]) * np.exp(0.3 * np.sin(2 * np.pi * HOURS[:132] / 12)),
    (7,): 100 + HOURS[:84] + np.resize([0, 3, 2, 4, 9, -15, -20], 84),
    (37,): np.resize(np.random.default_rng(1).normal(0, 9, 37), 250),
    (288,): 20 * np.sin(2 * np.pi * np.arange(1_700) / 288),
    (24, 168): WEEKS,
    (5, 7): np.resize([9, 0, -7, 2, 1], 500) + np.resize([0, 6, -6, 8, 0, -9, 3], 500),
}


@pytest.mark.parametrize("given", [False, True])
@pytest.mark.parametrize("lengths", SEASONAL, ids=str)
def test_seasons_are_found_and_used(lengths, given):
    mean, horizon = SEASONAL[lengths], max(lengths)
    y = mean + autoregression(len(mean), 0, [0])
    model = trained(y[:-horizon], season=list(lengths) if given else None)
    assert model.seasons == lengths
    assert abs(model.forecast(horizon) - mean[-horizon:]).mean() < 1


@pytest.mark.parametrize("season", [None, 24, 168, [24, 168]], ids=str)
def test_two_cycles_are_enough(season):
    y = WEEKS + 2 * autoregression(len(WEEKS), 3, [0])
    error = abs(trained(y[:336], season=season).forecast(168) - y[336:504]).mean()
    assert error < 1.05 * abs(y[168:336] - y[336:504]).mean()


def test_a_list_of_seasons_is_taken_as_it_is():
    y = WEEKS + autoregression(len(WEEKS), 0, [0])
    found = [trained(y, season=season).seasons for season in (1, (), [24], (168, 24), 24)]
    assert found == [(), (), (24,), (24, 168), (24, 168)]
    assert trained([], season=()).clone().seasons == ()


@pytest.mark.parametrize("kind", ["flat", "around zero", "walk", "growth", "spiky", "rare sales"])
def test_seasons_are_seldom_found_where_there_are_none(kind):
    rng = np.random.default_rng(0)
    assert sum(bool(trained(FAMILY[kind](rng, 300)).seasons) for _ in range(40)) <= 3


def test_a_season_that_ends_is_dropped():
    y = autoregression(14_000, 0) + 3 * np.resize([1, 0, -1, 2, 0, 1, -3], 14_000)
    model = trained(y[:2_000])
    assert model.seasons == (7,)
    model.learn_sequence(autoregression(7_000, 1))
    assert model.seasons == ()


def test_seasons_are_found_across_gaps_and_beside_features():
    rng, model = np.random.default_rng(0), trained([])
    heat, mean = rng.normal(0, 1, 500), np.resize([0, 3, 2, 4, 9, -15, -20], 500)
    xs, y = [{"heat": value} for value in heat], mean + 2 * heat + rng.normal(0, 0.3, 500)
    for t in range(490):
        model.skip_one(xs[t]) if t % 23 == 11 else model.learn_one(y[t], xs[t])
    assert model.seasons == (7,)
    assert abs(model.forecast(10, xs[490:]) - y[490:]).mean() < 0.7
