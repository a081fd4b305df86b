import copy
import inspect
import math
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from river import checks

import streamoom as so
from tests.streams import KINDS, markov_chain, source_text

each_kind = pytest.mark.parametrize("kind", KINDS)


@each_kind
def test_rivers_checks_pass_with_no_skips(kind):
    assert not kind()._unit_test_skips()
    checks.check_estimator(kind())


@each_kind
def test_a_fresh_model(kind):
    model = kind()
    assert (model.predict_proba_one({}), model.predict_one({}), model.top_k({}, 3)) == (
        {},
        None,
        [],
    )
    assert (model.novelty_proba_one({}), model.codelength_one({}, "a")) == (1, 0)
    assert model.learn_sequence([]).shape == model.score_sequence("").shape == (0,)
    assert model.nbytes < 110_000
    closed = kind(alphabet="xyz")
    assert closed.predict_proba_one({}) == pytest.approx(dict.fromkeys("xyz", 1 / 3))
    assert closed.novelty_proba_one({}) == 0


@each_kind
def test_a_one_symbol_alphabet_costs_nothing(kind):
    model = kind(alphabet=["only"])
    assert model.learn_sequence(["only"] * 2_000) == pytest.approx(0, abs=1e-12)
    assert model.predict_proba_one({}) == {"only": 1.0}
    assert pickle.loads(pickle.dumps(model)).n_learnt == 2_000


def test_an_array_of_dates_can_be_the_alphabet():
    dates = np.arange(4).astype("datetime64[ns]")
    assert so.MarkovPredictor(alphabet=dates).learn_sequence(dates).tolist() == [2, 2, 2, 2]


@each_kind
def test_no_value_is_reserved_or_tested_for_truth(kind):
    symbols = [-1, "", (), 2**70, b"", -2, 0] * 100
    model = kind(key=0, end=0)
    bits = model.learn_sequence(symbols, keys=[""] * len(symbols))
    renamed = kind(key="k", end="g").learn_sequence("abcdefg" * 100, keys=[1] * len(symbols))
    assert bits.tolist() == renamed.tolist()
    assert (list(model.predict_proba_one({0: ""})), model.n_open_keys) == (symbols[:7], 0)


@pytest.mark.parametrize(
    "form",
    [
        bytes,
        bytearray,
        tuple,
        iter,
        np.array,
        pd.Series,
        lambda s: np.array(s, np.int8) - 100,
        lambda s: np.array(s, np.uint64) + 2**63,
        lambda s: np.array(s) * 10**12,
        lambda s: np.array(s) / 4,
        lambda s: np.array(s, "datetime64[ns]"),
        lambda s: np.repeat(s, 2)[::2],
        lambda s: pd.Series(s, dtype="Int64"),
        lambda s: pd.Series(s).astype(str).astype("category"),
        lambda s: "".join(chr(0x1F600 + code) for code in s),
        lambda s: "".join(chr(0xD800 + code) for code in s),
    ],
)
def test_every_form_of_sequence_gives_the_same_bits(form):
    symbols, model = markov_chain(300, 6), so.MarkovPredictor()
    expected = so.MarkovPredictor().learn_sequence(symbols)
    assert model.learn_sequence(form(symbols)).tolist() == expected.tolist()
    assert set(model.predict_proba_one({})) == set(form(symbols))


def test_input_longer_than_a_chunk():
    text = source_text()[:150_000]
    whole, model = so.MarkovPredictor().learn_sequence(text), so.MarkovPredictor()
    pieces = [model.learn_sequence(iter(text[:100_001])), model.learn_sequence([*text[100_001:]])]
    assert np.array_equal(np.concatenate(pieces), whole)


def test_interleaved_keys_never_count_a_pair_across_sequences():
    model = so.MarkovPredictor(order=1, rule="snml1", alphabet="abxy", key="case")
    model.learn_sequence("axby" * 10, keys=[1, 2] * 20)
    model.observe_one({"case": 3}, "a")
    expected = {"a": 1 / 14, "b": 11 / 14, "x": 1 / 14, "y": 1 / 14}
    assert model.predict_proba_one({"case": 3}) == pytest.approx(expected)


@each_kind
def test_each_key_follows_its_own_history(kind):
    rng = np.random.default_rng(0)
    keys, steps, symbols = rng.integers(30, size=20_000).tolist(), [0] * 30, []
    for key in keys:
        symbols.append("abcd."[steps[key] % 5])
        steps[key] += 1
    model = kind(key="case", end=".")
    assert model.learn_sequence(symbols, keys)[-2_000:].mean() < 0.1
    assert [model.predict_one({"case": key}) for key in range(30)] == [
        "abcd."[n % 5] for n in steps
    ]
    assert model.n_open_keys == sum(n % 5 > 0 for n in steps)


@each_kind
def test_short_sequences_that_never_end_are_learnt_too(kind):
    keys = [case + lane for case in range(0, 3_000, 5) for _ in "abcd" for lane in range(5)]
    symbols = [symbol for _ in range(600) for symbol in "abcd" for _ in range(5)]
    assert kind(key="case").learn_sequence(symbols, keys)[-1_000:].mean() < 0.1


@each_kind
def test_observing_moves_the_history_and_learns_nothing(kind):
    model, text = kind(end="."), "abc.abd.cab." * 300
    model.learn_sequence(text)
    before, expected, bits = model.predict_proba_one({}), model.score_sequence("cab.ab?d.a"), []
    for symbol in "cab.ab?d.a":
        bits.append(model.codelength_one({}, symbol))
        model.observe_one({}, symbol)
    assert bits == expected.tolist()
    assert model.predict_one({}) == "b"
    model.end_sequence({})
    assert (model.predict_proba_one({}), model.n_learnt) == (before, len(text))


@each_kind
@pytest.mark.parametrize("alphabet", [None, range(9)])
@pytest.mark.parametrize("megabytes", [1, 256])
def test_evaluation_checks_the_guess_made_before_each_symbol(kind, alphabet, megabytes):
    symbols, keys = markov_chain(1_500, 8), [t // 3 for t in range(1_500)]
    model, hits = kind(alphabet=alphabet, key="k", max_memory_mb=megabytes), []
    twin = model.clone()
    for key, symbol in zip(keys, symbols, strict=True):
        hits.append(model.predict_one({"k": key}) == symbol)
        model.learn_one({"k": key}, symbol)
    result = twin.evaluate_sequence(symbols, keys, every=2)
    assert (result.hits[::2].tolist(), set(result.hits[1::2])) == (hits[::2], {-1})
    assert result.bits.tolist() == model.clone().learn_sequence(symbols, keys).tolist()


@each_kind
@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda m: m.learn_one({"case": 9}, None), "None"),
        (lambda m: m.learn_one({"case": 1}, math.nan), "nan"),
        (lambda m: m.learn_one({"case": 1}, ["a"]), r"\['a'\]"),
        (lambda m: m.learn_one({"case": 1}, "z"), "'z'"),
        (lambda m: m.observe_one({"case": 9}, pd.NA), "NA"),
        (lambda m: m.codelength_one({"case": 1}, ("a", math.nan)), "nan"),
        (lambda m: m.learn_one({"other": 1}, "a"), "'case'"),
        (lambda m: m.predict_proba_one({}), "'case'"),
        (lambda m: m.learn_one(None, "a"), "x = None"),
        (lambda m: m.predict_one({"case": None}), "None"),
        (lambda m: m.learn_one({"case": [1]}, "a"), r"\[1\]"),
        (lambda m: m.learn_one({"case": 0.25}, "a"), "0.25"),
        (lambda m: m.learn_sequence("ab"), "'case'"),
        (lambda m: m.learn_sequence("abc", [1, 2]), "3 symbols and 2 keys"),
        (lambda m: m.learn_sequence(iter("abc"), iter([1, 2])), "keys ran out"),
        (lambda m: m.learn_sequence("a" * 70_000 + "z", [1] * 70_001), "'z'"),
        (lambda m: m.learn_sequence("ab", [3, math.nan]), "nan"),
        (lambda m: m.learn_sequence({"a"}, [1]), "{'a'}"),
        (lambda m: m.learn_sequence(np.zeros((2, 2)), [1, 2]), r"\(2, 2\)"),
        (lambda m: m.score_sequence(["a", None]), "None"),
        (lambda m: m.top_k({"case": 1}, -1), "-1"),
        (lambda m: m.forecast_proba({"case": 1}, 0), "horizon"),
        (lambda m: m.sample({"case": 1}, 1.5), "1.5"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(kind, call, named):
    model = kind(alphabet="abc", key="case")
    model.learn_sequence("abab", [1, 2, 1, 2])
    before = pickle.dumps(model)
    with pytest.raises((TypeError, ValueError), match=named):
        call(model)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda: so.Predictor(alphabet={"a"}), r"sorted\(...\)"),
        (lambda: so.Predictor(alphabet=iter("ab")), r"list\(...\)"),
        (lambda: so.Predictor(alphabet=""), "has 0"),
        (lambda: so.Predictor(alphabet="aba"), "'a' twice"),
        (lambda: so.Predictor(alphabet=["a", None]), "None"),
        (lambda: so.Predictor(alphabet=range(10**9)), "1,000,000,000"),
        (lambda: so.Predictor(alphabet=range(9_000), max_memory_mb=1), "needs max_memory_mb="),
        (lambda: so.Predictor(alphabet="ab", end="."), "'.'"),
        (lambda: so.Predictor(key=["case"]), "case"),
        (lambda: so.Predictor(max_memory_mb=0.5), "0.5"),
        (lambda: so.Predictor(max_memory_mb=math.nan), "nan"),
        (lambda: so.Predictor(max_memory_mb="1"), "'1'"),
        (lambda: so.MarkovPredictor(order=-1), "-1"),
        (lambda: so.MarkovPredictor(order=True), "True"),
        (lambda: so.MarkovPredictor(rule="snml3"), "snml3"),
        (lambda: so.OOMPredictor(dim=0), "dim"),
        (lambda: so.OOMPredictor(method="em"), "'em'"),
    ],
)
def test_senseless_parameters_are_named(make, named):
    with pytest.raises((TypeError, ValueError), match=named):
        make()


@each_kind
def test_copies_share_nothing_with_the_original(kind):
    model = kind()
    model.learn_sequence("abcab")
    expected = model.predict_proba_one({})
    for twin in (copy.copy(model), model.clone(include_attributes=True)):
        assert twin.predict_proba_one({}) == expected
        twin.learn_sequence("xyz" * 500)
    assert model.predict_proba_one({}) == expected


def test_changing_a_parameter_later_does_not_reach_the_model():
    alphabet = ["a", "b"]
    model = so.MarkovPredictor(order=1, alphabet=alphabet)
    model.learn_sequence("abab")
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match="not a mutable attribute"):
        model.mutate({"order": 50})
    model.order, model.key = 50, "case"
    alphabet.append("c")
    assert (model.predict_one({}), pickle.dumps(model)) == ("a", before)


def test_debug_one_explains_each_part():
    model = so.Predictor()
    model.learn_sequence("the cat sat. " * 200 + "xthe c")
    report = model.debug_one({})
    assert [line.split()[0] for line in report.splitlines()[1:7]] == list(model.weights)
    assert "'a'" in report.splitlines()[4]
    assert "5 symbols, ending 't' 'h' 'e' ' ' 'c'" in report
    assert "OOM dimension: " in report
    assert sum(model.weights.values()) == pytest.approx(1)


@each_kind
@pytest.mark.parametrize("method", ["learn_one", "observe_one", "codelength_one", "top_k"])
def test_fields_that_a_model_was_not_told_of_are_reported_once(kind, method):
    model = kind()
    model.learn_sequence([1, 2])
    with pytest.warns(UserWarning, match=r"ignores the fields \['case'\].*key=") as caught:
        _ = [getattr(model, method)({"case": 7}, 1) for _ in range(3)]
    assert [warning.filename for warning in caught] == [__file__]


@each_kind
def test_help_names_every_parameter(kind):
    documented = inspect.getdoc(kind).splitlines()
    assert set(inspect.signature(kind).parameters) <= set(documented)


def test_a_detectors_own_field_is_not_reported():
    with warnings.catch_warnings(action="error"):
        (detector := so.SurpriseDetector(so.Predictor())).learn_one({"event": "a"})
    assert detector.model.n_learnt == 1
