"""SNLS beside river and statsmodels, on an autoregression of order 2."""

import numpy as np
from river import linear_model, time_series
from scipy.signal import lfilter
from statsmodels.tsa.ar_model import ar_select_order

import streamoom as so
from benchmarks.measure import best_time, duration, table

LONGEST_LOOP = 10_000  # these models do not grow, so a longer loop would tell nothing more
LONGEST_FOR_STATSMODELS = 1_000_000  # it holds several copies of the matrix of lags


def regress(model, rows):
    errors = []
    for x, y in rows:
        errors.append(y - model.predict_one(x))
        model.learn_one(x, y)
    return np.abs(errors[30:]).mean()


def forecast(model, values, x=None):
    errors = []
    for t, y in enumerate(values):
        if t >= 30:
            errors.append(y - model.forecast(1, x and [x])[0])
        model.learn_one(y, x)
    return np.abs(errors).mean()


def snarimax():
    return time_series.SNARIMAX(12, 1, 0, regressor=linear_model.BayesianLinearRegression())


def rows_of(series):
    values = series[:LONGEST_LOOP].tolist()
    lagged = [(dict(enumerate(values[t - 10 : t])), values[t]) for t in range(10, len(values))]
    contests = {
        "SNLSRegressor, 10 features": (
            lambda: regress(so.SNLSRegressor(), lagged),
            "BayesianLinearRegression",
            lambda: regress(linear_model.BayesianLinearRegression(), lagged),
        ),
        "SNLSForecaster, one value at a time": (
            lambda: forecast(so.SNLSForecaster(), values),
            "SNARIMAX",
            lambda: forecast(snarimax(), values, {"constant": 1.0}),
        ),
    }
    for name, (ours, peer, theirs) in contests.items():
        (seconds, error), (their_seconds, their_error) = best_time(ours), best_time(theirs)
        yield (
            name,
            duration(seconds / len(values)),
            peer,
            their_seconds / seconds,
            error / their_error,
        )
    seconds = best_time(lambda: so.SNLSForecaster().learn_sequence(series))[0]
    yield "SNLSForecaster, in bulk", duration(seconds / len(series)), None, None, None
    seconds, speed_up = best_time(lambda: so.select_order(series, 15))[0], None
    if len(series) <= LONGEST_FOR_STATSMODELS:
        speed_up = best_time(lambda: ar_select_order(series, 15))[0] / seconds
    yield "select_order", duration(seconds / len(series)), "ar_select_order", speed_up, None


def report(options):
    noise = np.random.default_rng(options.seed).standard_normal(max(options.sizes))
    series = lfilter([1], [1, -0.6, 0.3], noise)
    list(rows_of(series[:100]))  # compiles
    row = table(
        "Numbers", "Values", "Job", "A value", "Peer", "Times as fast", "Error / the peer's"
    )
    for length in options.sizes:
        for result in rows_of(series[:length]):
            row(length, *result)
