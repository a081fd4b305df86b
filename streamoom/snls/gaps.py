"""Teaches a forecaster a series with missing readings, in bulk."""

import numpy as np

from streamoom._native.jit import Floats
from streamoom.snls.factor import LARGEST
from streamoom.snls.forecaster import SNLSForecaster


def learn_with_gaps(model: SNLSForecaster, values: Floats) -> Floats:
    """Learn the values, and return their bits.

    One that cannot be learnt gets NaN and counts as a missing step, so a season keeps its phase.
    """
    bits, begin = np.full(len(values), np.nan), 0
    for end in [*np.flatnonzero(~(np.abs(values) <= LARGEST)).tolist(), len(values)]:
        if begin < end:
            bits[begin:end] = model.learn_sequence(values[begin:end])
        if end < len(values):
            model.skip_one()
        begin = end + 1
    return bits
