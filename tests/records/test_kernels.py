"""The effects, the spans of time and the journal, each against a slow oracle."""

from collections import defaultdict
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from streamoom._native.jit import kernel, record, wide
from streamoom._native.simd import WIDTH, load, splat, store
from streamoom.context import table
from streamoom.predictors.records import durations, effects, journal, situations, step
from streamoom.predictors.records.questions import Question, own
from streamoom.predictors.records.situations import COARSE, LAST, SEEN, SET, VALUE

QUESTION = Question(1, 1.0, 0.3, 0.02, ((SEEN,), (LAST,)), (), ((own(VALUE), LAST),))
N_SETS = 2


def new_rows():
    return table.with_room(table.new_table(effects.ROW, 2**22), 20_000)


@kernel
def predict(model, rows, situation, out):
    effects.select(model, situation)
    store(out, 0, effects.total_effect(model, rows, 0, 0))


@kernel
def learn(model, rows, outcome, proba, clock):
    effects.set_outcome(model, 0, load(outcome, 0), load(proba, 0), splat(1))
    effects.learn(model, rows, wide(1), clock)


class SlowEffects:
    def __init__(self, contexts):
        self.contexts, self.rows, self.occasions = contexts, {}, {}
        self.offsets, self.squares = defaultdict(float), defaultdict(float)

    def predict(self, situation):
        self.sets = int(situation[SET]), "all"
        self.keys = [(k, *situation[list(each)]) for k, each in enumerate(self.contexts)]
        logarithms = [sum(self.offsets[s, k] for s in self.sets) for k in range(len(self.keys))]
        self.strengths = np.exp(np.clip(np.add(logarithms, 1.0), -2, 12))[:, None]
        held = [self.rows.get(key, np.zeros((2, WIDTH))) for key in self.keys]
        self.sums, self.precisions = np.swapaxes(held, 0, 1)
        return (self.sums / (self.precisions + self.strengths)).sum(0)

    def learn(self, outcome, proba, clock):
        error, variances = outcome - proba, 1 / (self.precisions + self.strengths)
        curvature = proba * (1 - proba) / 2 + abs(error) / 4
        for k, key in enumerate(self.keys):
            effect, slope = self.sums[k] * variances[k], 0.0
            if self.occasions.get(key) != clock:
                slope = -(error * effect * variances[k] * self.strengths[k]).sum()
                damping = 1 / (1 + curvature * (variances.sum(0) - variances[k]))
                added = curvature * damping
                row = self.sums[k] + added * effect + error * damping, self.precisions[k] + added
                self.rows[key] = np.array(row) * (1 - 0.001 * added * (key in self.rows))
                self.occasions[key] = clock
            for place in ((s, k) for s in self.sets):
                self.squares[place] = 0.999 * self.squares[place] + slope**2
                self.offsets[place] += 0.3 * slope / np.sqrt(self.squares[place] + 0.02)


@given(st.integers(0, 2**32), st.integers(1, 4))
def test_effects_follow_their_formulas(seed, per_occasion):
    rng, rows = np.random.default_rng(seed), new_rows()
    fast = effects.new_effects(QUESTION, 0, 1, False, N_SETS, 1)
    slow = SlowEffects([(SEEN,), (LAST,), (own(VALUE), LAST)])
    situation, effect = np.zeros(situations.width(1), np.float32), np.zeros(WIDTH, np.float32)
    for t in range(60):
        situation[[SET, SEEN, LAST, own(VALUE)]] = rng.integers([N_SETS, 5, 3, 3])
        predict(fast, rows, situation, effect)
        assert effect == pytest.approx(slow.predict(situation), abs=0.01)
        outcome = rng.random(WIDTH) < np.linspace(0, 1, WIDTH) * situation[LAST] / 2
        learn(fast, rows, outcome.astype(np.float32), expit(effect), t // per_occasion)
        slow.learn(outcome, expit(effect), t // per_occasion)


@pytest.mark.parametrize("n_fields", [2, 4, 5, 8, 15])
def test_every_pair_of_fields_is_tried_and_none_twice_at_once(n_fields):
    model, rows = effects.new_effects(QUESTION, 0, n_fields, False, N_SETS, 1), new_rows()
    situation, lanes = np.zeros(situations.width(n_fields), np.float32), np.zeros(WIDTH, np.float32)
    tried = set()
    for clock in range(2_000):
        predict(model, rows, situation, lanes)
        learn(model, rows, lanes, lanes, clock)
        held = model.contexts["values"][model.head[0].first_pair :: 2, :2].tolist()
        assert len(set(map(tuple, held))) == len(held)
        tried.update(map(tuple, held))
    places = [own(COARSE) + situations.PLACES_PER_FIELD * field for field in range(n_fields)]
    assert tried == set(combinations(places, 2))


@given(st.integers(0, 2**32), st.floats(-1e9, 2e9), st.floats(0, 3e7))
def test_working_time_is_the_integral_of_the_arrivals(seed, start, span):
    arrivals, week = np.random.default_rng(seed).poisson([0, 30] * 84) + 0.0, np.arange(169.0)
    durations.measure_week(arrivals, week)
    rates = arrivals + 2 + 0.02 * arrivals.mean()
    hours = np.arange((start + 3_600) // 3_600, (start + span) // 3_600 + 2)
    edges = np.clip(3_600 * hours, start + 3_600, start + span)
    beyond = np.diff(edges) @ rates[hours[:-1].astype(int) % 168] / rates.mean()
    working = 3_600 + beyond if span > 3_600 else span
    position = durations.position_of(week, start, span)
    assert position == pytest.approx(6.4 * np.log2(1 + 1_000 * working), abs=1e-4)
    assert durations.seconds_at(week, start, position) == pytest.approx(span, rel=1e-6, abs=1e-2)


@kernel
def count(model, situation, seconds):
    durations.count(model, situation, 0.0, seconds)


@given(st.lists(st.tuples(st.integers(0, N_SETS - 1), st.floats(0, 3_000)), max_size=50))
def test_without_effects_a_span_follows_its_smoothed_histogram(spans):
    model = durations.new_durations(effects.new_effects(QUESTION, 0, 0, False, N_SETS, 1))
    situation, cdf = np.zeros(situations.width(0), np.float32), np.empty(durations.N_BINS + 1)
    counts, zeros = np.zeros((N_SETS, durations.N_BINS)), np.zeros(N_SETS)
    for situation[SET], seconds in spans:
        count(model, situation, seconds)
        chosen = int(situation[SET])
        zeros[chosen] += seconds == 0
        counts[chosen, int(6.4 * np.log2(1 + seconds / 1e-3))] += seconds > 0
    situation[SET] = 0
    step.PREDICT_SPAN.call(model, new_rows(), situation, cdf)
    pooled = counts.sum(0) + 0.5 / durations.N_BINS
    masses = counts[0] + 2 * pooled / pooled.sum()
    zero = (zeros[0] + (zeros.sum() + 0.2) / (len(spans) + 1)) / (zeros[0] + counts[0].sum() + 1)
    assert cdf == pytest.approx(zero + (1 - zero) * np.r_[0, masses.cumsum()] / masses.sum(), 1e-4)


@kernel
def extend(kept, histories, key, situation, code, ends):
    history = histories[key]
    history.symbols_since |= 1 << code
    if ends:
        return journal.take_chain(kept, history)
    journal.write(kept, history, situation, wide(1))
    return 0


@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 62), st.integers(0, 4)), max_size=150),
    st.sampled_from([6, 1_000]),
)
def test_the_journal_gives_back_each_situation_with_its_future(events, size):
    kept = journal.with_room(journal.new_journal(1, size * (journal.ENTRY.itemsize + 4)), size)
    histories, codes = np.zeros(4, record(**step.HISTORY_FIELDS)), defaultdict(dict)
    most_open = 0
    for t, (key, code, luck) in enumerate(events):
        length = extend(kept, histories, key, np.float32([t]), code, luck == 0)
        codes[key][t] = code
        if luck == 0:
            histories[key], sequence = 0, codes.pop(key)
            futures = [
                (when, sum({1 << code for later, code in sequence.items() if later > when}))
                for when in reversed(sequence)
            ][1:]
            found = zip(kept.situations[kept.chain[:length], 0], kept.futures, strict=False)
            assert list(found) == (futures[:length] if kept.head[0].n_forgotten else futures)
        most_open = max(most_open, sum(map(len, codes.values())))
    assert kept.head[0].n_entries == min(most_open, size)
