"""`--attribute` and `--output`."""

import csv
import json
import random
from datetime import datetime, timedelta

import pandas as pd
import pytest

import streamoom as so
from streamoom.cli.reading import sorting, source

COMMAND = "predict --column step --key case --end close --attribute desk --attribute amount"


def cases(count=150):
    """Not in time order. The desk that assigns a case decides its next step."""
    rng, rows = random.Random(0), []
    for case in range(count):
        desk, amount = rng.choice(["old", "NA"]), round(rng.uniform(1, 900), 1)
        for place, step in enumerate(
            ["assign", "answer" if desk == "old" else "escalate", "close"]
        ):
            when = datetime(2024, 1, 1) + timedelta(minutes=7 * case + 30 * place)
            rows.append((when, f"c{case}", step, None if place else desk, amount, f"a, {case}"))
    return pd.DataFrame(rows, columns=["when", "case", "step", "desk", "amount", "remark"])


def written(name="out.csv"):
    with open(name, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t" if name.endswith("tsv") else ","))


@pytest.mark.parametrize("form", ["csv", "semicolons", "jsonl", "parquet"])
def test_the_output_has_each_row_with_what_the_library_gives(shell, monkeypatch, form):
    monkeypatch.setattr(source, "_BLOCK_BYTES", 5_000)
    monkeypatch.setattr(sorting, "_RUN_BYTES", 50_000)
    frame = cases()
    contents = {
        "csv": lambda: frame.to_csv(index=False),
        "semicolons": lambda: frame.to_csv(index=False, sep=";", decimal=","),
        "jsonl": lambda: frame.to_json(orient="records", lines=True, date_format="iso"),
        "parquet": frame.to_parquet,
    }[form]()
    model = so.Predictor(key="case", end="close", time="when", attributes=["amount", "desk"])
    expected = model.learn_frame(frame, "step", guesses=True)
    report = shell.report(f"{COMMAND} --output out.csv", contents)
    found = pd.read_csv("out.csv")
    assert list(found) == ["line", *frame, *expected]
    assert found["remark"].tolist() == frame["remark"].tolist()
    assert found["guess"][1:].tolist() == expected["guess"][1:].tolist()
    for name in "bits", "guess_proba", "median_wait":
        assert found[name].tolist() == pytest.approx(expected[name].tolist(), abs=1e-6, nan_ok=True)
    assert report["accuracy"] == pytest.approx(
        (expected["guess"] == frame["step"]).mean(), abs=1e-6
    )
    assert report == shell.report(COMMAND, contents)
    assert report["field_bits"]["desk"] > 50


def test_watch_and_predict_share_a_model_with_attributes(shell):
    frame = cases(30).sort_values("when", kind="stable")
    whole = shell.lines(COMMAND.replace("predict", "watch"), frame.to_csv(index=False))
    shell.report(f"{COMMAND} --state s", frame[:50].to_csv(index=False))
    command = "watch --column step --key case --end close --state s --attribute amount"
    rest = shell.lines(f"{command} --attribute Desk", frame.to_csv(index=False))
    assert [each["bits"] for each in rest] == [each["bits"] for each in whole[50:]]
    assert "with --attribute amount --attribute desk" in shell.error(command, frame.to_csv())
    untimed = frame.drop(columns="when").to_csv()
    assert "made with times" in shell.error(f"{command} --attribute desk", untimed)


@pytest.mark.parametrize("name", ["out.csv", "out.tsv"])
def test_text_stays_text_in_a_spreadsheet(shell, name):
    cells = ["=1+1", "=1+1", "@SUM(A1)", "+A1", "-2+3", "-2.5"]
    shell.report(f"predict --column =a --output {name}", "\n".join(["=a", *cells]))
    assert [row["'=a"] for row in written(name)] == [*(f"'{c}" for c in cells[:-1]), "-2.5"]
    assert written(name)[1]["guess"] == "'=1+1"


def test_columns_may_have_the_names_that_are_added(shell):
    contents = '{"bits": "a", "key": 1, "event": 2, "k": 3, "line": [1]}\n'
    options = "--column bits --key k --attribute key --attribute event"
    assert shell.lines(f"watch {options}", contents)[0]["symbol"] == "a"
    shell.report(f"predict {options} --output out.jsonl", contents)
    found = json.loads((shell.folder / "out.jsonl").read_text())
    assert (found["bits"], found["bits_"], found["line_"], found["guess"]) == ("a", 0, 1, None)


def test_lines_and_numbers_are_written_too(shell):
    shell.report("predict --output out.csv", "job 1 done\n\njob 2 done\n")
    assert [(r["line"], r["text"], r["guess"]) for r in written()][1] == (
        "3",
        "job 2 done",
        "job done",
    )
    shell.report("predict --output out.csv", "2.5\n" * 40)
    assert float(written()[-1]["forecast"]) == pytest.approx(2.5)


@pytest.mark.parametrize(
    ("options", "contents", "message"),
    [
        ("--column a --attribute c", "a,b\n1,2", "no column 'c'"),
        ("--column a --attribute c", '{"a": 1}', "no column 'c'"),
        ("--column a --attribute a", "a,b\n1,2", "different columns"),
        ("--attribute a", "a", "needs --column"),
        ("--output input", "a", "same file"),
        ("--output out.xlsx", "a", ".csv"),
        ("--column a --output out.csv", "a,b\n1,2\n3", "line 3"),
    ],
)
def test_an_error_leaves_the_output_alone(shell, options, contents, message):
    (shell.folder / "out.csv").write_text("precious")
    assert message in shell.error(f"predict {options}", contents)
    assert (shell.folder / "out.csv").read_text() == "precious"
