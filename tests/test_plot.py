import numpy as np
import pytest

import streamoom as so
from streamoom import plot


def test_a_long_stream_keeps_its_spike_and_marks_its_alarm():
    bits = np.ones(1_000_000)
    bits[123_456] = 30
    axes = plot.surprise(bits, alarms=bits > 10, threshold=np.full(len(bits), 10))
    peaks = axes.patches[0].get_data().values
    assert len(peaks) <= 2000
    assert peaks.max() == 30
    assert axes.collections[0].get_offsets().tolist() == [[123_457, 30]]
    assert np.mean(axes.lines[0].get_ydata()) == pytest.approx(bits.mean())


def test_users_text_is_not_mathematics(tmp_path):
    text = "$\\frac{$ \x1b"
    axes = plot.surprise([1.0], labels={0: text})
    plot.save(axes, tmp_path / "a.svg", title=text, xlabel=text, ylabel=text)
    oom = so.OOM([[[0.5]], [[0.5]]], [1], alphabet=[text, "_b"])
    plot.save(plot.states(oom, [text, "_b"]), tmp_path / "b.png")
    assert "\x1b" not in (tmp_path / "a.svg").read_text()


def test_weights_are_stacked_up_to_one():
    axes = plot.weights({20: {"a": 0.1, "b": 0.9}, 10: {"a": 0.5, "b": 0.5}})
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["a", "b"]
    assert (axes.get_xlim(), axes.get_ylim()) == ((10, 20), (0, 1))


@pytest.mark.parametrize("floor", [0, 1e-6])
def test_states_keep_their_distances(floor):
    moves = np.random.default_rng(0).dirichlet(np.ones(3), (2, 3))
    hmm = so.OOM.from_hmm(moves, [[0.9, 0.1], [0.5, 0.5], [0.2, 0.8]], [1, 0, 0])
    oom = so.OOM(hmm.operators, hmm.start, "ab", floor, other="b")
    word, inputs = "aa?bxa", [0, 1, 1, 0, 1, 0]
    points = plot.states(oom, word, inputs=inputs, missing="?").lines[0].get_xydata()
    states = np.array(
        [oom.state_after(word[:t], inputs=inputs[:t], missing="?") for t in range(1, 7)]
    )
    distances = [np.linalg.norm(each - each[0], axis=1) for each in (points, states)]
    assert distances[0] == pytest.approx(distances[1], abs=1e-3)


@pytest.mark.parametrize("horizon", [1, 5])
def test_the_band_is_the_interval(horizon):
    past, model = np.random.default_rng(0).normal(size=100), so.SNLSForecaster()
    model.learn_sequence(past)
    forecasts = model.forecast_dist(horizon)
    across, heights = plot.forecast(past, forecasts, 0.9).collections[-1].get_paths()[0].vertices.T
    assert heights.max() == pytest.approx(max(each.interval(0.9)[1] for each in forecasts))
    assert 100 < across.min() < across.max() < 101 + horizon


def test_series_of_other_lengths_are_refused():
    with pytest.raises(ValueError, match="alarms must be a sequence of 2 values"):
        plot.surprise([1, 2], alarms=[True])
    with pytest.raises(ValueError, match="at least one"):
        plot.surprise([])
    with pytest.raises(ValueError, match=r"bits\[1\] is not"):
        plot.surprise([1, np.inf])
    with pytest.raises(ValueError, match="distributions is empty"):
        plot.forecast([1.0], [])


def test_a_row_without_bits_shows_none_and_a_threshold_can_be_one_number():
    axes = plot.surprise([1, np.nan, 3], threshold=2)
    assert axes.patches[0].get_data().values.tolist() == [1, 0, 3]
    assert axes.lines[1].get_ydata().tolist() == [2, 2, 2]
