"""The ensemble, the re-estimator and `OOMPredictor`."""

import copy
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamoom as so
from streamoom._storage.state import reporting_damage
from streamoom.context import ukkonen
from streamoom.oom.online import job
from streamoom.oom.online.classes import Classes, TextWindow, reclassified
from streamoom.oom.online.dependence import shows_memory
from streamoom.oom.online.reestimator import METHODS, Reestimator, Standing
from streamoom.oom.sample import sample_of
from tests.oom.oracles import estimate_of, excess_bits, random_hmm, random_mealy
from tests.streams import word_stream

every_method = pytest.mark.parametrize("method", METHODS)
SOURCE = random_hmm(0)
STREAM = np.array(SOURCE.sample(40_000, seed=0))
TRUE_BITS = SOURCE.score_sequence(STREAM)


def drive(reestimator, symbols, shortfall=0.0, is_plain=False):
    """Call `work` whenever it is due, on a text that grows. Yields the clock after each call."""
    tree = ukkonen.indexed(ukkonen.new_tree(symbols))
    while (clock := reestimator.due) <= len(symbols):
        tree.progress["length"] = clock
        reestimator.work(tree, clock, clock, Standing(shortfall, is_plain))
        assert reestimator.due >= clock + 128
        yield clock


def in_mid_job(method):
    reestimator = Reestimator(method, None, 20_000_000)
    next(clock for clock in drive(reestimator, STREAM) if clock > 9_000 and reestimator._job)
    return reestimator


@every_method
def test_every_method_comes_close_to_the_true_process(method):
    model = so.OOMPredictor(method=method)
    assert model.oom is None
    assert (model.learn_sequence(STREAM) - TRUE_BITS)[20_000:].mean() < 0.01
    assert excess_bits(model.oom, SOURCE) < 0.01
    so.OOM(model.oom.operators, model.oom.start)  # conditions (i) and (ii)


@every_method
def test_a_given_dimension_is_kept(method):
    model = so.OOMPredictor(dim=3, method=method)
    model.learn_sequence(STREAM[:10_000])
    assert model.oom.dim == 3


def test_the_dimension_grows_with_the_data():
    model, dims = so.OOMPredictor(method="suffix_tree"), []
    for part in np.split(np.array(random_hmm(1, 10, 12, 0.2).sample(40_000, 0)), [1_000]):
        model.learn_sequence(part)
        dims.append(model.oom.dim)
    assert dims[0] + 2 <= dims[1]


def test_auto_chooses_es_for_the_clock_and_clg_for_a_mealy_source():
    for source, signed in (so.OOM.probability_clock(), True), (random_hmm(1, 10, 12, 0.2), False):
        model = so.OOMPredictor()
        model.learn_sequence(source.sample(30_000, 0))
        assert (model.oom.operators.min() < 0) == signed


def test_a_worse_estimate_is_not_adopted(monkeypatch):
    model = so.OOMPredictor(method="clg")
    model.learn_sequence(STREAM[:10_000])
    honest = job._by_clg

    def scrambled(*arguments):
        fit = yield from honest(*arguments)
        operators = np.random.default_rng(0).permutation(fit.estimate.operators)
        return fit._replace(estimate=fit.estimate._replace(operators=operators))

    monkeypatch.setattr(job, "_by_clg", scrambled)
    version = model._engine.parts[-1].reestimator.ensemble.head["version"][0]
    assert (model.learn_sequence(STREAM[10_000:]) - TRUE_BITS[10_000:]).mean() < 0.02
    assert model._engine.parts[-1].reestimator.ensemble.head["version"][0] > version + 2


def test_a_failed_estimate_leaves_the_previous_model_in_use(monkeypatch):
    model = so.OOMPredictor(method="suffix_tree")
    model.learn_sequence(STREAM[:10_000])
    calls = []

    def fail(*arguments):
        calls.append(arguments)
        raise np.linalg.LinAlgError

    monkeypatch.setattr(np.linalg, "eigh", fail)
    assert (model.learn_sequence(STREAM[10_000:]) - TRUE_BITS[10_000:]).mean() < 0.02
    assert model.n_failed_estimates == len(calls) > 0
    assert pickle.loads(pickle.dumps(model)).n_failed_estimates == len(calls)


@pytest.mark.parametrize("error", [ValueError, MemoryError])
def test_a_failure_that_is_not_numerical_is_raised(monkeypatch, error):
    def fail(*arguments):
        raise error

    monkeypatch.setattr(np.linalg, "eigh", fail)
    with pytest.raises(error):
        list(drive(Reestimator("suffix_tree", None, 20_000_000), STREAM))


def test_the_states_of_open_keys_are_carried_over_to_new_models():
    model = so.OOMPredictor(key="k")
    for symbol in STREAM[:30].tolist():
        model.learn_one({"k": "old"}, symbol)
    model.learn_sequence(STREAM[:20_000], keys=np.arange(20_000) // 500)
    for symbol in STREAM[:30].tolist():
        model.observe_one({"k": "new"}, symbol)
    old, new, blank = (model.predict_proba_one({"k": key}) for key in ("old", "new", "blank"))
    assert old == pytest.approx(new, abs=1e-5)
    assert old == pytest.approx(SOURCE.predict_proba(STREAM[:30]), abs=0.05)
    assert old != pytest.approx(blank, abs=0.05)


def test_new_symbols_get_operators_of_their_own():
    model = so.OOMPredictor()
    model.learn_sequence(STREAM[:5_000])
    bits = model.learn_sequence(np.where(STREAM == 0, 9, STREAM))
    assert 9 in model.oom.alphabet
    assert (bits - TRUE_BITS)[20_000:].mean() < 0.02


def test_thousands_of_distinct_symbols_share_one_operator():
    words, model = word_stream(40_000), so.OOMPredictor()
    bits = model.learn_sequence(words)
    assert bits.mean() < so.MarkovPredictor(order=0).learn_sequence(words).mean() - 0.3
    assert len(model.predict_proba_one({})) == len(set(words.tolist())) > 1_000
    assert len(model.oom.alphabet) == 64
    assert model.oom.score_sequence(["never seen"]) == model.oom.score_sequence([model.oom.other])


def test_no_symbol_is_reserved():
    model, odd = so.OOMPredictor(), ("streamoom", "other")
    model.learn_sequence(["a", "b", odd] * 1_000)
    oom = pickle.loads(pickle.dumps(model.oom))
    assert oom.predict_proba("ab")[odd] > 0.9 > 0.1 > oom.predict_proba("ab")[oom.other]
    assert oom.score_sequence(["new"]) == oom.score_sequence([oom.other])
    with pytest.raises(ValueError, match="not in the alphabet"):
        so.fit_oom(["a", odd] * 9).score_sequence(["new"])


def test_an_oom_of_format_1_still_takes_any_symbol():
    model, odd = so.OOM.__new__(so.OOM), ("streamoom", "other")
    coin = so.OOM([[[0.75]], [[0.25]]], [1], ["a", odd]).__getstate__()
    del coin["other"]
    model.__setstate__({**coin, "format": 1, "history": coin.pop("training_bits")})
    assert model.probability(["new"]) == 0.25


@pytest.mark.parametrize("kind", [so.OOMPredictor, so.Predictor])
def test_after_an_abrupt_switch_it_does_as_well_as_a_fresh_model(kind):
    before, after = random_hmm(1).sample(100_000, 0), STREAM[:20_000]
    veteran, fresh = kind(alphabet=range(5)), kind(alphabet=range(5))
    veteran.learn_sequence(before)
    assert (veteran.learn_sequence(after) - fresh.learn_sequence(after))[10_000:].mean() < 0.03


def test_a_stationary_stream_raises_no_alarm():
    model = so.OOMPredictor()
    model.learn_sequence(STREAM)
    assert model._engine.parts[-1].reestimator._schedule.since == 0


def test_the_work_for_a_symbol_does_not_grow_and_follows_the_shortfall(monkeypatch):
    honest, costs = job.Job.take_slice, []
    monkeypatch.setattr(job.Job, "take_slice", lambda self: costs.append(honest(self)) or costs[-1])
    symbols = np.random.default_rng(0).integers(4, size=400_000)
    spent = {clock: sum(costs) for clock in drive(Reestimator("auto", None, 2 * 10**7), symbols)}
    early = max(cost for clock, cost in spent.items() if clock <= 100_000)
    assert (sum(costs) - early) / 300_000 < early / 100_000 < 9_000
    assert max(costs) < 12_000_000
    costs.clear()
    list(drive(Reestimator("auto", None, 2 * 10**7), symbols, shortfall=1.0))
    assert 0 < sum(costs) / 400_000 < 70


@pytest.mark.parametrize("seed", range(3))
def test_no_estimates_are_made_while_a_plain_stream_shows_no_memory(seed):
    rng, begun = np.random.default_rng(seed), {}
    chain = np.cumsum(rng.random(40_000) < 0.25) % 5
    for name, symbols in {"chain": chain, "hidden": STREAM}.items():
        reestimator = Reestimator("auto", None, 2 * 10**7)
        list(drive(reestimator, symbols, is_plain=True))
        begun[name] = reestimator._schedule.last_job
    assert begun["chain"] < 20_000
    assert begun["hidden"] > 30_000


@pytest.mark.parametrize("size", [2, 5, 30])
def test_the_test_for_memory_tells_a_chain_from_longer_dependence(size):
    def found(symbols):
        return shows_memory(sample_of(symbols.astype(np.int32) % size, size))

    rng, n = np.random.default_rng(size), 30_000
    chains = [np.cumsum(rng.geometric(0.6, n)) for _ in range(20)]
    assert sum(map(found, chains)) <= 1
    noise, rarely = rng.integers(size, size=n), rng.random(n) < 0.1
    for lag in (2, 3):
        assert found(np.where(rarely, np.roll(noise, lag), noise))
    assert found(np.where(rarely, np.arange(n) // 500, noise))


def test_far_behind_its_rivals_it_sleeps_until_a_new_estimate_does_well():
    model = so.Predictor()
    model.learn_sequence(np.resize(np.random.default_rng(0).integers(20, size=3_000), 30_000))
    assert model.weights["oom"] == 0
    model.learn_sequence(SOURCE.sample(150_000, seed=1))
    assert model.weights["oom"] > 0.5


@pytest.mark.parametrize("max_bytes", [64_000, 1_000_000])
@pytest.mark.parametrize(("method", "dim"), [("auto", None), ("poor_man", 128), ("clg", 60)])
def test_memory_stays_within_the_bound(method, dim, max_bytes):
    reestimator = Reestimator(method, dim, max_bytes)
    assert max(reestimator.nbytes for _ in drive(reestimator, word_stream(15_000))) <= max_bytes
    assert reestimator.dim > 0


def test_forgotten_codes_are_never_members_again():
    reestimator = in_mid_job("auto")
    reestimator.forget_codes(np.arange(5) >= 3)
    symbols = np.where(STREAM < 3, STREAM, ukkonen.GAP)
    for _ in drive(reestimator, symbols):
        assert reestimator.ensemble.members[1 : reestimator.ensemble.head["n_classes"][0]].max() < 3


@given(st.sets(st.integers(0, 9), min_size=3, max_size=3), st.sets(st.integers(0, 9)))
def test_other_members_leave_the_process_as_it_is(old, new):
    model, common = random_mealy(0, size=4), TextWindow(np.int32(sorted(old & new)), None)
    old, new = (Classes(np.int32(sorted(codes)), np.int32([])) for codes in (old, new))
    operators = reclassified(estimate_of(model), old, new).operators
    assert operators.sum(0) == pytest.approx(model.operators.sum(0))
    assert np.array_equal(operators[new.letters(common)], model.operators[old.letters(common)])


@every_method
def test_a_copy_made_in_the_middle_of_a_job_goes_on_bit_for_bit(method):
    model, done = so.OOMPredictor(method=method), 0
    while done < 9_000 or not model._engine.parts[-1].reestimator._job:
        model.learn_sequence(STREAM[done : (done := done + 100)])
    twin = pickle.loads(pickle.dumps(model))
    assert twin.nbytes <= 1.5 * model.nbytes
    assert np.array_equal(twin.learn_sequence(STREAM[done:]), model.learn_sequence(STREAM[done:]))


def restored(state, max_bytes):
    reestimator = Reestimator("auto", None, max_bytes)
    reestimator.restore(state, n_codes=10**6)
    return reestimator


def test_without_its_working_state_it_keeps_the_champion_and_goes_on():
    old = in_mid_job("auto")
    new = restored({**old.export(), "working": None}, 20_000_000)
    assert np.array_equal(new.oom(range(5)).operators, old.oom(range(5)).operators)
    assert new.ensemble.head == old.ensemble.head
    list(drive(new, STREAM))
    assert new.ensemble.head["version"] > old.ensemble.head["version"]
    new.ensemble.layouts["weight"][0] = 0  # `drive` weighs nothing, so depose the old champion
    assert excess_bits(new.oom(range(5)), SOURCE) < 0.01


def test_a_smaller_budget_drops_the_job_and_rare_classes_before_the_champion():
    old, words = Reestimator("auto", None, 20_000_000), word_stream(30_000)
    next(clock for clock in drive(old, words) if clock > 9_000 and old._job)
    before, sizes = old.oom(range(10**6)), []
    for max_bytes in (19_996_000, 1_000_000, 400_000, 64_000):
        new = restored(old.export(), max_bytes)
        assert new.nbytes <= max_bytes
        after = new.oom(range(10**6))
        sizes.append(len(after.alphabet) if after else 0)
        if after:
            common = [symbol for symbol in words[:50].tolist() if symbol in after.alphabet]
            assert after.matrix_product(common) == pytest.approx(before.matrix_product(common))
            assert (new.ensemble.head == old.ensemble.head) == (max_bytes > 19_000_000)
        assert max(new.nbytes for _ in drive(new, words)) <= max_bytes
        assert new.dim > 0
    assert sizes[0] == 64 >= sizes[1] > sizes[2] > sizes[3]


def places(state, path=()):
    if isinstance(state, dict | list):
        for key in state if isinstance(state, dict) else range(len(state)):
            yield from places(state[key], (*path, key))
    yield path


def damaged(value):
    if isinstance(value, np.ndarray):
        return [value[:-1], value + 100, -1 - value.astype(np.int32), value[None], None]
    return [None, -1, 2**61, 1e300, float("nan"), "es", [], {}]


def test_a_damaged_state_is_refused_or_harmless():
    state = in_mid_job("suffix_tree").export()
    state["working"]["job"]["slices"], refused = 0, 0
    tree = ukkonen.indexed(ukkonen.new_tree(STREAM))
    for *path, last in list(places(state))[:-1]:
        holder = broken = copy.deepcopy(state)
        for key in path:
            holder = holder[key]
        for value in damaged(holder[last]):
            holder[last] = value
            reestimator = Reestimator("suffix_tree", None, 20_000_000)
            try:
                with reporting_damage():
                    reestimator.restore(broken, n_codes=5)
            except so.LoadError:
                refused += 1
            else:
                reestimator.work(tree, len(STREAM), len(STREAM), Standing())
    assert refused > 300
