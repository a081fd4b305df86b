"""Chooses a fit's method and dimension by cross-validation.

Each family of models climbs a ladder of dimensions for as long as held-out symbols take fewer
bits. The smallest model that is not clearly worse than the best is then fitted to the whole text.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamoom._native.jit import Codes, Floats32
from streamoom.oom.learn import clg
from streamoom.oom.learn.batch import FitOptions, Fitter
from streamoom.oom.learn.mealy import Mealy, grouping, random_start, split
from streamoom.oom.sample import Fit, Sample, finish, probabilities

MAX_CHOSEN_DIM = 64

_CHOICE_LENGTH = 1 << 18  # the last so many symbols choose the dimension and the method
_PARTS = 5  # one of which is held out at a time
_ENOUGH_HELD_OUT = 3_000  # symbols: a shorter text has more of its parts held out in turn
# On fewer symbols than this, ES must need under that share of the bits.
_SHORT, _PROMISING_SHARE = 5_000, 0.75
_TINY = 200  # symbols: one fold of fewer shows nothing
_MOST_OUTPUTS_FOR_ES = 256  # its time for each symbol grows with their number
_LARGE_ALPHABET = 64  # outputs, beyond which only frequent ones get operators of their own
_FREQUENT = 40  # occurrences under each input
_ENTRIES_A_SYMBOL = 64  # in all the operators of a model that is worth trying
# The chosen model is nearly right, so a few steps on a very long text give most of the gain.
_MOST_SYMBOL_STEPS, _FEWEST_STEPS = 1 << 25, 5
_RACE_LENGTH = 1 << 15  # a random start and a split model race on so much of the text
_SETTLED_BITS, _SETTLED_SHARE = 0.1, 1e-5  # a trial stops at gains of so many, and so many a symbol
# To be clearly better, a model must save so many held-out bits, and so many standard errors more.
_LEAST_GAIN, _STANDARD_ERRORS = 2.0, 0.5


class _Ladder(NamedTuple):
    """How a family goes through the dimensions."""

    dims: tuple[int, ...]
    misses: int  # it stops after so many in a row that are not clearly better
    standard_errors: float = _STANDARD_ERRORS
    iterations: int = 0  # of CLG
    races: bool = False  # whether CLG also tries a random start, where it has a model to split


# The fits of ES jitter, so it needs stronger evidence.
_ES = _Ladder((*range(1, 7), 8, 10, 12, 15, 18, 22, 26, 31, 37, 44, 52, 64), 3, 2.5)
_NARROW = _Ladder((1, 2, 3, 5, 8, 12, 16), 3, iterations=30, races=True)
_WIDE = _Ladder((24, 32, 48, 64), 1, iterations=25)  # each step costs several times as much
_QUICK = _Ladder((1, 4, 8, 16), 2, iterations=18)  # for a large alphabet


class _Fold(NamedTuple):
    training: Sample
    held_out: Sample

    def bits(self, proba: Floats32) -> Floats32:
        """The bits of each held-out letter. Those that training lacked say nothing of a model."""
        counts = np.bincount(self.training.text, minlength=self.held_out.n_letters)
        return np.asarray(-np.log2(proba) * (counts > 0)[self.held_out.text])


class _Trial(NamedTuple):
    """What one method achieved in one dimension."""

    method: str
    dim: int
    bits: Floats32  # of each held-out letter
    models: tuple[Mealy, ...] = ()  # by CLG, one for each fold

    @property
    def total(self) -> float:
        return float(self.bits.sum(dtype=np.float64))

    def beats(self, other: "_Trial", standard_errors: float) -> bool:
        """Whether it is clearly better, by a paired test."""
        error = (other.bits - self.bits).std(dtype=np.float64) * math.sqrt(len(self.bits))
        return bool(other.total - self.total > _LEAST_GAIN + standard_errors * error)


def best_fit(sample: Sample, method: str, dim: int | None, most: int, options: FitOptions) -> Fit:
    """Fit by that method and in that dimension, and choose whichever is "auto" or None."""
    if dim and method != "auto":
        return Fitter(sample, dim, options).fit(method, dim)
    roomy = math.isqrt(_ENTRIES_A_SYMBOL * len(sample.text) // sample.n_classes)
    most = Fitter(sample, dim or max(1, min(most, roomy)), options).supported_dim
    if most == 1 or not (folds := _folds(sample)):
        return Fitter(sample, 1, options).fit(method, 1)
    trials = _CrossValidation(folds, most if dim else 1, most, options).trials(sample, method)
    best = min(trials, key=lambda trial: trial.total)
    close = (trial for trial in trials if not best.beats(trial, _narrow(sample).standard_errors))
    chosen = min(close, key=lambda trial: (trial.dim, trial.total))
    fitter = Fitter(sample, chosen.dim, options)
    if not chosen.models or chosen.dim == 1:
        return fitter.fit(chosen.method, chosen.dim)
    iterations = _QUICK.iterations if _is_large(sample) else _NARROW.iterations
    iterations = min(iterations, max(_MOST_SYMBOL_STEPS // sample.n_symbols, _FEWEST_STEPS))
    return fitter.continued(chosen.models, iterations if method == "auto" else clg.ITERATIONS)


def _narrow(sample: Sample) -> _Ladder:
    """The narrow ladder. It is lenient on a short text, where few gains are significant."""
    return _NARROW if sample.n_symbols >= _SHORT else _NARROW._replace(misses=4, standard_errors=0)


def _is_large(sample: Sample) -> bool:
    return sample.n_outputs > _LARGE_ALPHABET


def _folds(sample: Sample) -> list[_Fold]:
    """The last parts of the text in turn, each with the rest joined by a gap."""
    text, folds = sample.text[-_CHOICE_LENGTH:], []
    size = math.ceil(len(text) / _PARTS)
    n_folds = 1 if _is_large(sample) else math.ceil(_ENOUGH_HELD_OUT / size)
    for end in range(len(text), 0, -size)[:n_folds]:
        begin, gap = max(end - size, 0), [sample.n_classes + 1] * (end < len(text))
        rest = np.concatenate([text[:begin], np.array(gap, np.int32), text[end:]])
        if (rest < sample.n_classes).any():
            folds.append(_Fold(sample.with_text(rest), sample.with_text(text[begin:end])))
    return folds


class _CrossValidation:
    """Tries models of `least` to `most` dimensions on the folds."""

    def __init__(self, folds: list[_Fold], least: int, most: int, options: FitOptions) -> None:
        self._folds, self._least, self._most, self._options = folds, least, most, options
        self._rng = np.random.default_rng(options.seed)

    def trials(self, sample: Sample, method: str) -> list[_Trial]:
        """The trials worth comparing, of the families that suit the method and the data."""
        if method == "clg":
            return self._by_clg(sample, [sample.n_outputs])
        if method != "auto":
            return self._by_es(method, self._folds)
        if _is_large(sample):
            n_own = np.count_nonzero(sample.counts().sum(0) >= _FREQUENT * sample.n_inputs)
            trials = self._climb_by_clg(sample, min(int(n_own), _LARGE_ALPHABET), _QUICK, [])
        else:
            trials = self._by_clg(sample, [0, sample.n_outputs])
        if sample.n_outputs > _MOST_OUTPUTS_FOR_ES:
            return trials
        if sample.n_symbols >= _SHORT:
            return trials + self._by_es("suffix_tree", self._folds)
        # ES overfits a short text, and still finds cycles that CLG misses. One fold screens it.
        for folds in [self._folds] if sample.n_symbols < _TINY else [self._folds[:1], self._folds]:
            (by_es,) = self._by_es("suffix_tree", folds)
            least = min(trial.bits[: len(by_es.bits)].sum() for trial in trials)
            if by_es.total > _PROMISING_SHARE * least:
                return trials
        return [*trials, by_es]

    def _by_es(self, method: str, folds: list[_Fold]) -> list[_Trial]:
        fitters = [Fitter(fold.training, self._most, self._options) for fold in folds]

        def trial_in(dim: int, _: _Trial | None) -> _Trial:
            bits = [
                fold.bits(probabilities(fitter.fit(method, dim).estimate, fold.held_out)[0])
                for fitter, fold in zip(fitters, folds, strict=True)
            ]
            return _Trial(method, dim, np.concatenate(bits))

        return self._climb(trial_in, _ES, [])[-1:]

    def _by_clg(self, sample: Sample, families: list[int]) -> list[_Trial]:
        """Climb with each number of outputs that have their own operators. The best goes wide."""
        found = {
            n_own: self._climb_by_clg(sample, n_own, _narrow(sample), []) for n_own in families
        }
        leader = min(found, key=lambda n_own: found[n_own][-1].total)
        if found[leader][-1].dim == _NARROW.dims[-1]:
            found[leader] = self._climb_by_clg(sample, leader, _WIDE, found[leader])
        return [trial for records in found.values() for trial in records]

    def _climb_by_clg(
        self, sample: Sample, n_own: int, ladder: _Ladder, records: list[_Trial]
    ) -> list[_Trial]:
        groups = grouping(sample, n_own)

        def trial_in(dim: int, last: _Trial | None) -> _Trial:
            models, bits = [], []
            for k, fold in enumerate(self._folds):
                smaller = last.models[k] if last and last.dim > 1 else None
                models.append(self._ascent(fold.training, groups, dim, smaller, ladder))
                bits.append(fold.bits(clg.probabilities(models[-1], fold.held_out)))
            return _Trial("clg", dim, np.concatenate(bits), tuple(models))

        return self._climb(trial_in, ladder, records)

    def _ascent(
        self, sample: Sample, groups: Codes, dim: int, smaller: Mealy | None, ladder: _Ladder
    ) -> Mealy:
        """Fit one fold by CLG. A short text's folds are several random starts, and need no race."""
        settled = _SETTLED_BITS + _SETTLED_SHARE * sample.n_symbols
        steps = clg.Options(ladder.iterations if dim > 1 else 1, settled, None, self._options.prior)
        if ladder is _WIDE and smaller:
            return finish(clg.clg(sample, split(smaller, dim, self._rng), steps)).model
        first = random_start(sample, groups, dim, self._rng)
        if ladder.races and dim > 1 and len(self._folds) < _PARTS - 1:
            rival = (
                split(smaller, dim, self._rng)
                if smaller
                else random_start(sample, groups, dim, self._rng)
            )
            first = clg.best_of(sample.tail(_RACE_LENGTH), [first, rival], steps)
            steps = steps._replace(iterations=ladder.iterations // 2)
        return finish(clg.clg(sample, first, steps)).model

    def _climb(
        self,
        trial_in: Callable[[int, _Trial | None], _Trial],
        ladder: _Ladder,
        records: list[_Trial],
    ) -> list[_Trial]:
        """Add to the records each trial that is clearly better than all in fewer dimensions."""
        last, misses = records[-1] if records else None, 0
        dims = {min(max(dim, self._least), self._most) for dim in ladder.dims}
        for dim in sorted(dims - {trial.dim for trial in records}):
            last, misses = trial_in(dim, last), misses + 1
            if not records or last.beats(records[-1], ladder.standard_errors):
                records, misses = [*records, last], 0
            if misses == ladder.misses:
                break
        return records
