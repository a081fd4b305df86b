"""Slow, obvious versions of SNLS, and series to try it on."""

import math

import numpy as np
from scipy.signal import lfilter

import streamoom as so


def trained(values, xs=None, **parameters):
    model = so.SNLSForecaster(**parameters)
    model.learn_sequence(values, xs)
    return model


def autoregression(n, seed, coefficients=(0.6, -0.3)):
    noise = np.random.default_rng(seed).standard_normal(n)
    return lfilter([1], [1, *-np.array(coefficients)], noise)


def regression(n, seed, width=3):
    """Features, and targets with the coefficients 1, 2, ... and noise of 0.1."""
    rng = np.random.default_rng(seed)
    features = rng.standard_normal((n, width))
    return features, features @ np.arange(1, width + 1) + 0.1 * rng.standard_normal(n)


def rows(features, y):
    return [(dict(enumerate(x)), v) for x, v in zip(features.tolist(), y.tolist(), strict=True)]


def with_ones(features):
    return np.column_stack([np.ones(len(features)), features])


def fitted(features, y):
    return np.linalg.lstsq(features, y)[0]


def steps(features, y, m, forgetting=1.0):
    """The error `y - mu` and the leverage `c` of each row after the first m, from scratch."""
    errors, leverages = [], []
    for t in range(m, len(y)):
        roots = np.sqrt(forgetting ** np.arange(t, 0, -1))
        past = features[:t] * roots[:, None]
        errors.append(y[t] - features[t] @ fitted(past, y[:t] * roots))
        leverages.append(np.sum((features[t] @ np.linalg.pinv(past)) ** 2))
    return np.array(errors), np.array(leverages)


def exact(features, y):
    """The closed form of the sum of the codelengths, in nats."""
    errors, c = steps(features, y, features.shape[1])
    r, n = errors / (1 + c), len(c)
    first = math.log(abs(r[0]))
    return n / 2 * math.log(math.pi * r @ r) - math.lgamma(n / 2) - first + np.log1p(c[1:]).sum()


def scores(y, max_order, order, intercept):
    """Each criterion for one order."""
    target, n, k = y[max_order:], len(y) - max_order, order
    lags = np.array([y[t - order : t] for t in range(max_order, len(y))])
    features = with_ones(lags) if intercept else lags
    errors, c = steps(features, target, max_order + intercept)
    rss = np.sum((target - features @ fitted(features, target)) ** 2)
    explained = np.sum((target - intercept * target.mean()) ** 2) - rss
    variance = np.mean((errors / (1 + c)) ** 2)
    nml = (n - k) / 2 * math.log(rss / (n - k))
    if k:
        nml += k / 2 * math.log(explained / k) + math.log(k * (n - k)) / 2
    return {
        "snls": len(c) / 2 * math.log(math.tau * math.e * variance) + np.log1p(c).sum(),
        "pls": errors @ errors,
        "nml": nml,
        "aic": n / 2 * math.log(rss) + k + intercept,
        "bic": n / 2 * math.log(rss) + (k + intercept) / 2 * math.log(n),
    }
