import math
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamoom as so
from streamoom.snls import order
from streamoom.snls.order import CRITERIA, select_orders
from tests.snls import oracles
from tests.snls.oracles import autoregression

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_score_of_known_cases():
    assert so.order_scores([1, 3, 2, 6, 4], 0) == {0: pytest.approx(9.2418442908, 1e-10)}
    scores = so.order_scores([1, 2, 0, -1, 3, 1, -2, 2], 2, intercept=False, min_order=2)
    assert scores == {2: pytest.approx(10.4090597356, 1e-10)}


@given(st.integers(0, 10_000), st.integers(1, 7), st.booleans(), st.data())
def test_scores_follow_the_formulas(seed, max_order, intercept, data):
    y, k = 5 * autoregression(50, seed), data.draw(st.integers(0, max_order))
    for criterion, truth in oracles.scores(y, max_order, k, intercept).items():
        scores = so.order_scores(y, max_order, criterion, intercept)
        assert scores[k] == pytest.approx(truth)
        assert so.select_order(y, max_order, criterion, intercept) == min(scores, key=scores.get)


@given(st.integers(0, 10_000), st.sampled_from([(1e-200, 0), (-1e200, 0), (3, 1e9)]))
def test_choice_ignores_units_and_offset(seed, change):
    y = autoregression(100, seed)
    assert select_orders(change[0] * y + change[1], 8) == select_orders(y, 8)


@pytest.mark.parametrize(
    ("y", "true_order"),
    [
        (np.zeros(60), 0),
        (np.full(60, 1e9), 0),
        (np.arange(60), 1),
        (np.sin(np.arange(60)), 2),
        (np.r_[np.zeros(100), autoregression(2_000, 0)], 2),
        (autoregression(2_000, 0, [0]), 0),
    ],
)
@pytest.mark.parametrize("criterion", [name for name in CRITERIA if name != "aic"])
def test_plain_cases(y, true_order, criterion):
    assert so.select_order(y, 6, criterion) == true_order
    assert all(map(math.isfinite, so.order_scores(y, 6, criterion).values()))


@given(st.lists(st.sampled_from([0, 1, 1e-300, 1e-160, 1e160, -1e300]), min_size=20, max_size=40))
def test_scores_are_finite_over_any_range(y):
    for criterion in ("snls", "nml", "bic"):
        assert all(map(math.isfinite, so.order_scores(y, 5, criterion).values()))


def test_scores_do_not_depend_on_the_chunks(monkeypatch):
    y = autoregression(200, 0)
    whole = so.order_scores(y, 3)
    monkeypatch.setattr(order, "WORK_PER_CALL", 100)
    assert so.order_scores(iter(y), 3) == whole


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (([1.0] * 8, 3), ValueError, "needs 9"),
        (([1, 2, math.nan, 4, 5], 1), ValueError, r"y\[2\]"),
        (([1, 2, "3", 4, 5], 1), TypeError, r"y\[2\]"),
        (([1, [2, 3], 4, 5, 6], 1), TypeError, r"y\[1\]"),
        ((np.ones((9, 2)), 1), ValueError, "one dimension"),
        (("123456", 1), TypeError, "sequence of numbers"),
        ((range(9), -1), ValueError, "max_order"),
        ((range(9), 1, "mdl"), ValueError, "criterion"),
        ((range(9), 1, "aic", "no"), TypeError, "intercept"),
        ((range(9), 1, "aic", True, 2), ValueError, "min_order"),
    ],
)
def test_bad_input(arguments, error, message):
    with pytest.raises(error, match=message):
        so.select_order(*arguments)


def test_part_of_the_published_table():
    example = runpy.run_path(str(EXAMPLES / "order_selection.py"))
    gaps = []
    for true_order in (1, 7):
        ours = example["percent_correct"](true_order, (50, 100), 1_000, np.random.default_rng(0))
        gaps += [abs(ours[c] - example["PUBLISHED"][true_order][c][:2]) for c in CRITERIA]
    assert np.mean(gaps) < 2
    assert np.max(gaps) < 8.5


def run_example(name, monkeypatch, *options):
    monkeypatch.setattr(sys, "argv", [name, *options])
    runpy.run_path(str(EXAMPLES / name), run_name="__main__")


def test_table_example(monkeypatch, capsys):
    run_example("order_selection.py", monkeypatch, "--repetitions", "3")
    assert "140 cells differ by" in capsys.readouterr().out


def test_regret_example(monkeypatch, capsys, tmp_path):
    run_example("regret.py", monkeypatch, "--length", "3", "--output", str(tmp_path / "regret.png"))
    assert (tmp_path / "regret.png").read_bytes().startswith(b"\x89PNG")
    # Laplace gives 111 the probability 1/4; NML's normaliser is 2 + 6 * 4/27.
    printed = capsys.readouterr().out
    assert "worst 2.000" in printed
    assert f"least {math.log2(26 / 9):.3f}  worst {math.log2(26 / 9):.3f}" in printed
