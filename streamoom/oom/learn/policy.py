"""Importance weights that take the choice of inputs out of a text's statistics.

The learning equations need futures whose frequencies depend on the past only through the state.
A policy that reacts to earlier outputs breaks that, and so do readings that go missing in bursts.
So each control, which is an input and whether its output was seen, is weighted by its overall
frequency over its frequency after the last few letters. The weighted text has the statistics of
one whose controls were drawn blindly (Bowling and others, 2006).
"""

from typing import NamedTuple

import numpy as np

from streamoom._native.jit import Codes, Floats, Floats32, Integers
from streamoom.oom import costs
from streamoom.oom.filter import N_MARKS
from streamoom.oom.sample import Sample, Work

_LONGEST_LOOK_BACK = 4  # letters, of a policy
_BYTES_A_CELL = 8  # in a table of contexts and controls
_SMOOTHING = 2.0  # pseudo-counts in a context, shared out as in the next shorter one


class Weights(NamedTuple):
    """For each position of a text, the weight of the future that begins there."""

    future: Floats32  # (len(text) + 1,)
    step: Floats32  # (len(text),): of its letter, together with the future after that
    order: int  # how many letters the policy looks back on


def importance_weights(sample: Sample) -> Work[Weights | None]:
    """The weights, or None if the controls show no dependence on the past."""
    if sample.n_letters == sample.n_outputs + N_MARKS:
        return None
    order, ratios = yield from _policy(sample)
    if order == 0:
        return None
    # Later controls depend on the future word alone, so their ratios would only rescale it.
    padded, future = np.pad(ratios, (0, order), constant_values=1), np.ones(len(ratios) + 1)
    for lag in range(order):
        future *= padded[lag : lag + len(future)]
    return Weights(future.astype(np.float32), (ratios * future[1:]).astype(np.float32), order)


def controls_of(letters: Codes, sample: Sample) -> Integers:
    """Each letter's input, plus the number of inputs if its output is missing. Marks give -1."""
    mark = letters.astype(np.int64) - sample.n_classes
    of_marks = np.where(mark < N_MARKS, -1, mark - N_MARKS + sample.n_inputs)
    return np.where(mark < 0, letters // sample.n_outputs, of_marks)


def _policy(sample: Sample) -> Work[tuple[int, Floats]]:
    """The Markov order of the controls, by penalised codelength, and each one's ratio."""
    text, n, n_controls = sample.text, sample.n_classes, 2 * sample.n_inputs
    controls = controls_of(text, sample)
    places = np.flatnonzero(controls >= 0)
    controls = controls[places]
    contexts, n_contexts = np.zeros(len(places), np.int64), 1
    blind = proba = np.bincount(controls)[controls] / len(controls)
    order, ratios = 0, np.ones(len(text))
    least = _penalised_nats(np.bincount(controls)[None])
    for lag in range(1, _LONGEST_LOOK_BACK + 1):
        if n_contexts * sample.n_letters * n_controls * _BYTES_A_CELL > sample.scratch:
            break
        contexts = contexts * sample.n_letters + np.pad(text, (lag, 0), constant_values=n)[places]
        numbers = np.cumsum(np.bincount(contexts) > 0) - 1
        contexts, n_contexts = numbers[contexts], int(numbers[-1]) + 1
        cells = contexts * n_controls + controls
        table = np.bincount(cells, minlength=n_contexts * n_controls).reshape(-1, n_controls)
        proba = (table.take(cells) + _SMOOTHING * proba) / (table.sum(1)[contexts] + _SMOOTHING)
        if (nats := _penalised_nats(table)) < least:
            least, order, ratios[places] = nats, lag, blind / proba
        yield costs.counting_controls(sample, table.size)
    return order, ratios


def _penalised_nats(table: Integers) -> float:
    """The controls' codelength, with a nat and a half for each free parameter."""
    counts, totals = table[table > 0], table.sum(1)
    n_parameters = len(table) * (np.count_nonzero(table.sum(0)) - 1)
    return float(totals @ np.log(totals) - counts @ np.log(counts) + 1.5 * n_parameters)
