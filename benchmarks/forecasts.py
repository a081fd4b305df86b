"""The error one step ahead on real series. `competitions` has longer horizons."""

from statistics import geometric_mean

import numpy as np

import streamoom as so
from benchmarks import data, peers
from benchmarks.measure import table

WARM_UP = 30


def mean_error(model, values):
    errors = []
    for t, y in enumerate(values):
        if t >= WARM_UP:
            errors.append(y - model.forecast(1)[0])
        model.learn_one(y)
    return np.abs(errors).mean()


def report_next_step(options):
    row = table("One step ahead", "Series", "Error / SNARIMAX's", "Error / the last value's")
    ratios = []
    for values in data.series(options.data):
        theirs = mean_error(peers.SNARIMAX(), values), abs(np.diff(values[WARM_UP - 1 :])).mean()
        ratios.append(mean_error(so.SNLSForecaster(), values) / np.array(theirs))
    if ratios:
        row(len(ratios), *map(geometric_mean, np.transpose(ratios)))
