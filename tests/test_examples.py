"""Each example runs, and its story is true."""

from importlib import import_module


def run(name, *arguments):
    return import_module(f"examples.{name}").main(*arguments)


def test_the_resource_helps_to_predict_the_next_activity():
    bits = run("next_activity")
    others = bits["Predictor"], bits["softmax on History"]
    assert bits["Predictor with the resource"] < 0.9 * min(others)


def test_the_faults_in_the_log_are_its_only_alarms(tmp_path):
    alarms, faults = run("log_anomalies", tmp_path / "surprise.png")
    assert len(faults) == 3
    assert alarms == faults
    assert (tmp_path / "surprise.png").exists()


def test_codelengths_show_a_drift_that_symbols_hide():
    found = run("drift")
    assert found["symbols"] == []
    assert 3000 < found["codelengths"][0] < 3300


def test_an_oom_beats_an_hmm_of_its_size_on_the_clock(tmp_path):
    bits = run("probability_clock", tmp_path / "states.png", tmp_path / "weights.png")
    assert bits["OOM of 3 dimensions"] < bits["HMM of 3 states"]
    assert bits["OOM of 3 dimensions"] < bits["the clock itself"] + 0.005
    assert len(list(tmp_path.iterdir())) == 2


def test_the_pump_is_identified():
    chances = run("controlled_machine")
    assert max(chances["the pump"]) > 0.6
    assert max(abs(a - b) for a, b in zip(*chances.values(), strict=True)) < 0.04


def test_the_airline_forecast_beats_last_year(tmp_path):
    error, naive, inside = run("airline", tmp_path / "forecast.png")
    assert error < naive
    assert inside >= 9


def test_only_the_peeking_predictor_fails():
    assert run("own_predictor") == ["Peeking"]


def test_the_next_page_is_found_far_more_often_than_by_counting_successors():
    shares = run("next_page")
    assert shares["Predictor"] > 1.4 * shares["counting successors"]


def test_the_late_cases_are_foreseen():
    cases = run("late_cases")
    late, was_late = cases["late"], cases["was late"]
    assert was_late.sum() >= 5
    assert ((late - was_late) ** 2).mean() < 0.7 * was_late.var()
