"""Sources with hidden state: live and fitted models, beside hmmlearn and the true process."""

from itertools import product

import numba
import numpy as np

import streamoom as so
from benchmarks import data, peers
from benchmarks.measure import best_time, duration, figure, table, timed
from benchmarks.symbols import best_ppmd, learn

METHODS = ("basic", "poor_man", "suffix_tree", "clg", "auto")
DIM = 10
LONGEST_FOR_HMMLEARN = 100_000  # it would take minutes on ten million
LARGEST_FOR_ES = 10**9  # symbols times distinct ones: ES takes time in proportion to that
# The number of inputs, the chance that one follows from the last output, and that of a gap.
LOGS = {
    "Random inputs": (3, 0.0, 0.0),
    "Inputs that mostly follow the last output": (3, 0.7, 0.0),
    "Inputs that always follow it": (3, 1.0, 0.0),
    "No inputs, and a fifth of the symbols missing": (1, 0.0, 0.2),
}


def fit_cells(length, size, seed):
    symbols = data.events(length + 10_000, size, False, seed)[0]
    train, test = symbols[:length], symbols[length:]
    test = test[np.isin(test, train)]
    if length <= LONGEST_FOR_HMMLEARN:
        seconds, hmm = best_time(lambda: peers.fit_hmm(train, DIM))
        yield f"{figure(peers.hmm_bits(hmm, test))}, {duration(seconds)}"
    else:
        yield None
    for dim, method in [*((DIM, method) for method in METHODS), (None, "auto")]:
        if length * size > LARGEST_FOR_ES and method not in ("clg", "auto"):
            yield None
            continue
        seconds, oom = best_time(lambda dim=dim, method=method: so.fit_oom(train, dim, method))
        yield f"{figure(float(oom.score_sequence(test).mean()))}, {duration(seconds)}"


@numba.njit
def _operate(moves, emission, obedience, uniforms):
    state, output = 0, 0
    inputs, outputs = np.empty((2, len(uniforms)), np.int64)
    for t, (obeys, choice, emits, leads) in enumerate(uniforms):
        inputs[t] = output % len(moves) if obeys < obedience else int(choice * len(moves))
        outputs[t] = output = np.searchsorted(emission[state, :-1].cumsum(), emits)
        state = np.searchsorted(moves[inputs[t], state, :-1].cumsum(), leads)
    return inputs, outputs


def excess_bits(n_inputs, obedience, gaps, rng):
    """For each method, the bits above those of a machine with five states and four outputs."""
    moves = 0.75 * np.eye(5)[[rng.permutation(5) for _ in range(n_inputs)]]
    moves, emission = (
        moves + 0.25 * rng.dirichlet([0.3] * 5, moves.shape[:2]),
        rng.dirichlet([0.7] * 4, 5),
    )
    machine = so.OOM.from_hmm(moves, emission, np.full(5, 0.2))
    inputs, outputs = _operate(moves, emission, obedience, rng.random((100_000, 4)))
    outputs[rng.random(len(outputs)) < gaps] = -1
    train, test = ({"inputs": half, "missing": -1} for half in np.split(inputs, 2))
    seen, later = np.split(outputs, 2)
    true_bits = machine.score_sequence(later, **test)
    for dim, method in (5, "suffix_tree"), (5, "clg"), (None, "auto"):
        seconds, oom = timed(lambda dim=dim, method=method: so.fit_oom(seen, dim, method, **train))
        yield (oom.score_sequence(later, **test) - true_bits)[later >= 0].mean(), seconds


def report_live(options):
    row = table("Bits above the true process's", "50,000 symbols", "Predictor", "PPMd")
    for stream in data.hidden_state(50_000, options.seed):
        packed = np.unique(stream.symbols, return_inverse=True)[1].astype(np.uint8).tobytes()
        both = learn(stream), best_ppmd(data.Stream(stream.name, packed))
        row(stream.name, *(f"{bits - stream.true_bits:.3f}" for bits in both))


def report_prose(options):
    if not (texts := data.prose(options.data)):
        return
    so.compile_kernels("oom")
    letters = sorted(set(texts[0]))
    train, test = (np.array([*map(letters.index, text)]) for text in texts)
    row = table("Prose", "Method", "Dimension", "Test bits", "Time", "Times as fast as hmmlearn")
    theirs, hmm = timed(lambda: peers.fit_hmm(train, 30))
    row("hmmlearn", 30, f"{peers.hmm_bits(hmm, test):.3f}", duration(theirs), None)
    for dim, method in [*((30, method) for method in METHODS[:-1]), (None, "auto")]:
        seconds, oom = best_time(lambda dim=dim, method=method: so.fit_oom(train, dim, method))
        bits = f"{oom.score_sequence(test).mean():.3f}"
        row(method if dim else "No settings", oom.dim, bits, duration(seconds), theirs / seconds)


def report_fits(options):
    so.compile_kernels("oom")
    title = f"fit_oom at dimension {DIM}, and with no settings: test bits and time"
    row = table(title, "Symbols", "Alphabet", "hmmlearn", *METHODS, "No settings")
    for cell in product(options.sizes, options.alphabets):
        row(*cell, *fit_cells(*cell, options.seed))


def report_inputs(options):
    so.compile_kernels("oom")
    title = "fit_oom with inputs or gaps: bits above the true process's, and time"
    row = table(title, "50,000 symbols", "suffix_tree", "clg", "No settings")
    rng = np.random.default_rng(options.seed)
    for name, log in LOGS.items():
        means = np.mean([list(excess_bits(*log, rng)) for _ in range(4)], axis=0)
        row(name, *(f"{bits:.4f}, {duration(seconds)}" for bits, seconds in means.tolist()))
