"""Files as people save them give the clean file's symbols, or a message with the line."""

import csv
import datetime
import gzip
import io
import math

import pyarrow as pa
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from pyarrow import parquet

import streamoom as so
from streamoom.cli.reading import source
from streamoom.cli.reading.decimals import Numbers
from streamoom.cli.reading.reader import Reader
from streamoom.cli.settings import Settings
from streamoom.cli.stopping import Stop

CLEAN = 'case,step\n1,007\n2,NA\n1,"a,b"\n2,é\n'
EVENTS = [("1", "007"), ("2", "NA"), ("1", "a,b"), ("2", "é")]
SAVED = {
    "clean": CLEAN,
    "mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "accents apart": CLEAN.replace("é", "e\u0301"),
    "no last newline": CLEAN[:-1],
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "semicolons": "sep=;\ncase;step\n1;007\n2;NA\n1;a,b\n2;é\n",
    "tabs": "case\tstep\n1\t007\n2\tNA\n1\ta,b\n2\té\n",
    "spaces": 'case , step\n1 , 007\n2, NA \n1, "a,b"\n2, é\n',
    "empty rows": "\n" + CLEAN.replace("\n", "\n,\n\n"),
    "trailing commas": CLEAN.replace("\n", ",,\n"),
    "header's case": CLEAN.replace("case,step", '"Case",STEP'),
    "title": "Steps, by case\nstep\n\n" + CLEAN,
    "joined": CLEAN.replace("2,NA", "\ufeffcase,step\n2,NA"),
    "json": '{"case": 1, "step": "007"}\n{"Step": "NA", "case": 2}\n\n'
    '{"case": 1, "step": "a,b"}\n{"case": "2", "step": "\\u00e9"}',
}
PER_EXAMPLE = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def opened(folder, contents, **options):
    path = folder / "input"
    path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return Reader(Settings(str(path), **options), Stop())


def read(folder, contents, **options):
    return [
        (rows.lines[t], rows.keys and rows.keys[t], symbol)
        for rows in opened(folder, contents, **options)
        for t, symbol in enumerate(rows.values)
    ]


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("name", SAVED)
def test_a_saved_table_gives_the_clean_events(tmp_path, name, live):
    found = read(tmp_path, SAVED[name], column="step", key="case", live=live)
    assert [event[1:] for event in found] == EVENTS


@PER_EXAMPLE
@given(st.text("ab é\n\r"), st.integers(1, 9), st.booleans())
def test_text_is_cut_alike_in_blocks_of_any_size(tmp_path, monkeypatch, text, size, live):
    monkeypatch.setattr(source, "_BLOCK_BYTES", size)
    lines = list(enumerate(io.StringIO(text, newline=None), 1))
    for mode, cut in ("chars", list), ("words", str.split), ("skip_bad", lambda s: [s.strip()]):
        expected = [(n, None, symbol) for n, line in lines for symbol in cut(line) if symbol]
        assert read(tmp_path, text, live=live, **{mode: True}) == expected


@PER_EXAMPLE
@given(st.lists(st.text('a,;"\n')), st.sampled_from([1, 7, 1000]), st.sampled_from(",;\t"))
@example(cells=["\n,\n \n"], size=1, delimiter=",")
def test_quoted_cells_keep_their_text_and_line(tmp_path, monkeypatch, cells, size, delimiter):
    monkeypatch.setattr(source, "_BLOCK_BYTES", size)
    text, expected = io.StringIO(), []
    writer = csv.writer(text, delimiter=delimiter)
    writer.writerow(["other", "step"])
    for cell in cells:
        expected.append((text.getvalue().count("\n") + 1, None, f"<{cell}>"))
        writer.writerow([cell, f"<{cell}>"])
    assert read(tmp_path, text.getvalue(), column="step") == expected


def test_json_values_stay_as_typed_and_may_be_nested(tmp_path):
    text = "".join(f'{{"a": {{"b": {value}}}}}\n' for value in ("1.50", "true", "null", "1e3"))
    assert read(tmp_path, text, column="a.b") == [
        (1, None, "1.50"),
        (2, None, "true"),
        (4, None, "1e3"),
    ]


@pytest.mark.parametrize("value", ["0", "-0", "-7", str(10**30), "1.0"])
def test_json_numbers_in_regular_lines_stay_as_typed(tmp_path, value):
    assert read(tmp_path, f'{{"a": {value}}}\n', column="a") == [(1, None, value)]


def test_a_no_break_space_is_a_space_except_among_characters(tmp_path):
    assert read(tmp_path, "a\xa0b") == [(1, None, "a b")]
    assert read(tmp_path, '{"a": "a\\u00a0b"}', column="a") == [(1, None, "a b")]
    assert read(tmp_path, "e\u0301 e\u0301", words=True) == [(1, None, "é")] * 2
    assert read(tmp_path, '{"a": "e\\u0301"}', column="a") == [(1, None, "é")]
    parquet.write_table(pa.table({"a": ["e\u0301\xa0b"]}), saved := io.BytesIO())
    assert read(tmp_path, saved.getvalue(), column="a") == [(1, None, "é b")]
    assert read(tmp_path, "\xa0", chars=True) == [(1, None, "\xa0")]


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("a,b\n1,2\n", "line 1: there is no column 'step' among 'a', 'b'"),
        ("step,case,step\n", "line 1: 2 columns are called 'step'"),
        ("case,step\n1,a\n1,b,c\n", "line 3: the row has 3 cells"),
        ("step,case\na,1\nTotal: 1\n", "line 3: the row has 1 cell,"),
        ('case,step\n1,"a\n1,b\n', "line 2: a quotation mark"),
        ("case,step\n1,a\n,b\n", "line 3: the key 'case' is empty"),
        (CLEAN.encode("cp1252"), "line 5: the byte 0xe9 is not utf-8"),
        (CLEAN.encode("utf-16-le"), "--encoding utf-16"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "cut short"),
        ('{"case": 1, "step": "a"}\n{"case": 1, "st\n', "line 2: this is not JSON Lines"),
        ('[\n {"step": 1}\n]', "line 1: this is not JSON Lines"),
        ('{"case": 1, "step": [1]}\n', "line 1: the field 'step' holds a list"),
        ('# note\n{"case": 1, "step": "a"}', "line 1: this is not JSON Lines"),
        ('{"case": 1}\n', "there is no column 'step' among 'case'"),
        ("case,step\n", "no events"),
        ('<log a="1" b="2">\n</log>', "this is XML"),
        pytest.param("case,step\n" + "a" * 1_000_001, "line 2: the line has over", id="long"),
    ],
)
def test_a_bad_table_gets_its_cause_and_line(shell, contents, message):
    assert message in shell.error("predict --column step --key case", contents)


def test_skipped_rows_are_reported(shell):
    result = shell.run("predict --column b --skip-bad", "a,b\n1,x\n1,2,3\n1,\n1,y\n")
    assert "2 events" in result.stdout
    assert "line 3: the row has 3 cells" in result.stderr
    assert "line 4: the value is missing (1 such row in all)" in result.stderr


def test_another_encoding_can_be_named(shell):
    saved = shell.report("predict --encoding utf-16", CLEAN.encode("utf-16"))
    assert saved == shell.report("predict", CLEAN)


@pytest.mark.parametrize("size", [3, 1000])
@pytest.mark.parametrize(
    ("text", "mark", "expected"),
    [
        ("t,v\n1,1.234\n2,-5e1\n3,NA\n4,\n", None, [1.234, -50, math.nan, math.nan]),
        ("t;v\n1;1,234\n2;7\n3;0,5\n", None, [1.234, 7, 0.5]),
        ("t;v\n1;1.234\n2;1.234,5\n3;\u22121 234\n", None, [1234, 1234.5, -1234]),
        ('t,v\n1,"1,234"\n2,"1,234,567.5"\n', None, [1234, 1234567.5]),
        ("v\n1,5\n2,25\n", None, [1.5, 2.25]),
        ("t,v\n" + "1,2\n" * 5 + "Total,10\n", None, [2] * 5),
        ("t,v\n" + "1,2\n" * 5 + "1,10\n1,3\n", None, [2, 2, 2, 2, 2, 10, 3]),
        ("t;v\n1;1.234\n", ".", [1.234]),
        ("t;v\n1;1.234\n", ",", [1234]),
    ],
)
def test_numbers_are_read_with_the_files_mark(tmp_path, monkeypatch, size, text, mark, expected):
    monkeypatch.setattr(source, "_BLOCK_BYTES", size)
    reader = opened(tmp_path, text, column="v", is_series=True)
    numbers = Numbers(reader.source, mark, None, reader.table.has_points)
    values = [value for _, batch in numbers.read(iter(reader)) for value in batch]
    assert values == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("t;v\n1;7\n2;1,234\n", "line 3: 1,234 is 1234 with --decimal ., or 1.234 with"),
        ("t;v\n1;1.234\n", "line 2: 1.234 is 1.234 with"),
        ("t\tv\n1\t950\n2\t1.020\n", "line 3: 1.020 is 1.02 with --decimal ., or 1020 with"),
        ("t;v\n1;1.5\n2;1,5\n", "line 3: '1,5' is not a number with a decimal point"),
        ("v\n1\n5%\n", "line 3: '5%' is not a number"),
        ("v\n1e999\n", "line 2: '1e999' is larger"),
        ("v\n", "no numbers"),
    ],
)
def test_a_doubtful_number_is_never_guessed(shell, text, message):
    assert message in shell.error("forecast --column v --json", text)


def numbers(folder, contents, **options):
    reader = opened(folder, contents, is_series=True, **options)
    return [cell for rows in reader for cell in rows.values]


@pytest.mark.parametrize("size", [5, 1000])
def test_a_quote_in_tsv_is_text_unless_a_spreadsheet_put_it(tmp_path, monkeypatch, size):
    monkeypatch.setattr(source, "_BLOCK_BYTES", size)
    typed = ['"open', 'shut 27"', '"GET /" failed', 'a "b" c', '"']
    quoted = {'"a ""b"""': 'a "b"', '"two\nlines"': "two\nlines", '"a\tb"': "a\tb"}
    for row in "1\t{}\n", "{}\t1\n":
        text = "".join(map(row.format, ["step", *typed, *quoted]))
        found = [event[2] for event in read(tmp_path, text, column="step")]
        assert found == [*typed, *quoted.values()]


@pytest.mark.parametrize("size", [7, 2**19])
@pytest.mark.parametrize("last", ["c", '"c"', 'c 27"'])
@pytest.mark.parametrize("bad", ['1,"b', '"1,b', '1,"b"b', "1,b,b", "1," + "b" * 60])
def test_a_bad_row_costs_only_itself(tmp_path, monkeypatch, size, bad, last):
    monkeypatch.setattr(source, "_BLOCK_BYTES", size)
    monkeypatch.setattr(source, "LONGEST_SYMBOL", 50)
    bad = bad if size == 7 else bad.replace("b" * 60, "b,b")
    text = f"id,step\n{bad}\n" + "1,c\n" * 9 + f"1,{last}\n"
    found = read(tmp_path, text, column="step", skip_bad=True)
    assert [event[0] for event in found] == list(range(3, 13))


@pytest.mark.parametrize("options", [{}, {"words": True}, {"live": True}])
def test_an_overlong_symbol_costs_only_itself(tmp_path, options):
    text = f"a\n{'x' * 1_000_001}\nb\n{'y' * 2_500_000}\nc"
    found = read(tmp_path, text, skip_bad=True, **options)
    assert found == [(1, None, "a"), (3, None, "b"), (5, None, "c")]


@pytest.mark.parametrize("size", [2, 1000])
def test_an_empty_cell_in_a_lone_column_is_a_missing_step(tmp_path, monkeypatch, size):
    monkeypatch.setattr(source, "_BLOCK_BYTES", size)
    assert numbers(tmp_path, 'v\n1\n\n""\n2\n""\n\n\n', column="v") == ["1", "", "", "2", ""]
    assert numbers(tmp_path, "1\n\n\n2\n\n") == ["1", "", "", "2"]
    text = "t,v\n1,1\n2,2,2\n\n3,3\nSource\n"
    assert numbers(tmp_path, text, column="v", skip_bad=True) == ["1", "", "3"]


def test_doubled_line_ends_are_no_missing_steps(tmp_path):
    assert numbers(tmp_path, "v\r\r\n1\r\r\n2\r\r\n3\r\r\n", column="v") == ["1", "2", "3"]


@pytest.mark.parametrize("size", [4, 1000])
@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("a,1 b,1 c,1 d,1 e,1 f,5", "111115"),
        ("a,1 b,2 TOTAL:,4 Average,7", "12"),
        ("a,1 b,2 Subtotal,3 c,4", "124"),
        ("Total,1 Total,2 Total,3", "123"),
        ("good,1 bad,2 average,3 good,4", "1234"),
    ],
)
def test_a_total_is_known_by_its_label(tmp_path, monkeypatch, size, rows, expected):
    text = "t,v\n" + rows.replace(" ", "\n")
    monkeypatch.setattr(source, "_BLOCK_BYTES", size)
    assert "".join(numbers(tmp_path, text, column="v")) == expected


@pytest.mark.parametrize("size", [3, 1000])
def test_a_header_may_have_a_quoted_line_break(tmp_path, monkeypatch, size):
    monkeypatch.setattr(source, "_BLOCK_BYTES", size)
    text = '"Case\nid",step,"Cost\n(EUR)"\n1,a,2\n'
    assert read(tmp_path, text, column="step", key="Case id") == [(4, "1", "a")]


def test_a_json_field_may_come_late(tmp_path):
    text = '{"other": "a"}\n' * 50_000 + '{"step": "b"}\n'
    assert read(tmp_path, text, column="step", live=True) == [(50_001, None, "b")]


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_joined_gzip_files_are_read_in_pieces_of_any_size(tmp_path, monkeypatch, size):
    monkeypatch.setattr(source, "_BLOCK_BYTES", size)
    contents = gzip.compress(b"a\n" * 50) + b"\0\0" + gzip.compress(b"b\n")
    assert "".join(event[2] for event in read(tmp_path, contents)) == "a" * 50 + "b"


def test_parquet_gives_what_csv_gives(shell):
    days = [datetime.datetime(2024, 1, day, tzinfo=datetime.UTC) for day in (4, 3, 1, 2)]
    values = [1.02, 950, 3, None]
    columns = {"day": days, "a": [{"b": value} for value in values], "c": [[1]] * 4}
    parquet.write_table(pa.table(columns), saved := io.BytesIO())
    text = "day,a.b\n" + "".join(f"{d},{v or ''}\n" for d, v in zip(days, values, strict=True))
    contents = saved.getvalue()
    for command in "forecast --column A.b", "predict --column a.b --top 0":
        assert shell.report(command, contents) == shell.report(command, text)
    assert "no column 'x' among 'day'" in shell.error("predict --column x", contents)
    assert "holds lists" in shell.error("predict --column c", contents)
    assert "cannot be read" in shell.error("predict --column c", contents[:-9])
    assert "Parquet, which needs --column" in shell.error("predict", contents)


@pytest.mark.parametrize("command", ["predict", "forecast", "predict --column step"])
def test_xml_is_refused_by_name(shell, command):
    assert "XML" in shell.error(command, '<?xml version="1.0"?>\n<log>\n<step/>\n</log>\n')


def test_each_line_may_be_a_session(shell):
    model = so.Predictor(end="\n")
    bits = model.learn_sequence(["a", "b c", "\n", "b c", "\n"] * 20)
    report = shell.report("predict --sessions --delimiter ,", "a, b c\n\nb c,\n" * 20)
    assert report["bits_per_symbol"] == pytest.approx(bits.mean(), abs=1e-6)
    found = read(shell.folder, "a  b\n\nc", sessions=True)
    assert [(line, symbol) for line, _, symbol in found] == [
        *zip([1, 1, 1, 3, 3], "ab\nc\n", strict=True)
    ]
