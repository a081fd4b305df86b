"""Raw logs, readings, sessions and silences, as `watch` and `predict` take them."""

import json
import math
import random
import uuid
from datetime import UTC, date, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamoom as so
from streamoom._storage import archive
from streamoom.cli import sessions
from streamoom.cli.reading import source
from streamoom.logs.stamps import seconds

START = datetime(2024, 1, 29)
MESSAGES = ["accept from 10.0.0.{n}", "user {name} logged in", "reply {id} sent in {n} ms"]
STAMPS = [
    *("%Y-%m-%dT%H:%M:%S.%fZ", "%Y-%m-%d %H:%M:%S,%f", "%b %d %H:%M:%S", "%Y-%m-%d %H:%M:61"),
    *("[%d/%b/%Y:%H:%M:%S +0130]", "%b %d, %Y %I:%M:%S %p", "%a %b %d %H:%M:%S %Y", "none"),
    *("1700000000.5 %Y-%m-%d %H:%M:%S", "up 1:00:00 %Y-%m-%d %H:%M:%S", "%Y-13-%d %H:%M:%S"),
    *("%d.%m.%Y %H:%M:%S", "%y/%m/%d %H:%M:%S", "I%m%d %H:%M:%S.%f", "%y%m%d %H%M%S %H:%M:%S"),
]
JAVA = ["java.lang.NullPointerException", "\tat a.B.run(B.java:7)", "Caused by: a.BadError: x"]
PYTHON = ["Traceback (most recent call last):", '  File "a.py", line 1', "    main()", "KeyError"]


def messages(count):
    rng = random.Random(0)
    return [
        MESSAGES[t % 3].format(
            n=rng.randrange(250),
            name="".join(rng.choices("abcdefghij", k=9)),
            id=uuid.UUID(int=rng.getrandbits(128)),
        )
        for t in range(count)
    ]


def stamped(lines, offsets=None):
    times = (START + timedelta(seconds=t) for t in offsets or range(len(lines)))
    return list(map("{} {}".format, times, lines))


def text(lines):
    return "".join(f"{line}\n" for line in lines)


def symbols(shell, options, lines):
    return [event["symbol"] for event in shell.lines(f"watch {options}".strip(), text(lines))]


def test_an_alarm_gives_its_line_its_time_and_why(shell):
    lines = messages(900)
    lines[700] = "FATAL disk 3 corrupted"
    lines = stamped(lines)
    (alarm,) = shell.lines("watch --alarms-only", text(lines))
    assert (alarm["line"], alarm["text"], alarm["time"]) == (701, lines[700], "2024-01-29T00:11:40")
    assert (alarm["reason"], alarm["expected"]) == ("new", "user logged in")
    report = shell.report("predict", text(lines))
    assert (report["distinct"], report["surprises"][0]["text"]) == (4, lines[700])


def test_stamps_reach_the_model_unless_time_is_none(shell):
    lines = [*stamped(["a b", "c d"], [0, 90]), "no stamp", *stamped(["a b"], [100])]
    model, expected = so.Predictor(time="t"), []
    for second, symbol in (0, "a b"), (90, "c d"), (90, "no stamp"), (100, "a b"):
        expected.append(model.codelength_one({}, symbol))
        model.learn_one({"t": START + timedelta(seconds=second)}, symbol)
    found = [event["bits"] for event in shell.lines("watch --state s", text(lines))]
    assert found == pytest.approx(expected, abs=1e-4)
    assert repr(so.load("s").model.wait_dist_one({})) == repr(model.wait_dist_one({}))
    shell.report("predict --time none --state t", text(lines))
    assert so.load("t").time is None


@given(
    st.lists(st.tuples(st.datetimes(START, START + timedelta(hours=3)), st.sampled_from(STAMPS)))
)
def test_the_quick_reading_of_stamps_equals_the_plain_one(stamps):
    texts = [f"{moment:{form}} message" for moment, form in stamps]
    plain = (so.LogTemplates.timestamp(line) for line in texts)
    expected = [t.replace(tzinfo=t.tzinfo or UTC).timestamp() if t else math.nan for t in plain]
    assert seconds(texts) == pytest.approx(expected, abs=1e-6, rel=0, nan_ok=True)


@pytest.mark.parametrize("form", ["%y/%m/%d", "%d/%m/%y", "%m/%d/%y", "%m/%d/%Y", "%d.%m.%Y"])
def test_the_next_day_shows_the_order_of_a_date(shell, monkeypatch, form):
    monkeypatch.setattr(source, "_BLOCK_BYTES", 512)
    times = [datetime(2011, 6, 9, 23, 55) + timedelta(seconds=t) for t in range(400)]
    lines = [f"{time:{form} %H:%M:%S} INFO job done" for time in times]
    result = shell.run("watch --alarms-only", text([*lines, lines[-1].replace("job", "disk")]))
    assert json.loads(result.stdout)["time"] == "2011-06-10T00:01:39"
    assert "--date-format" not in result.stderr


def test_a_date_that_stays_in_doubt_is_named_unless_it_is_recent_or_described(shell):
    def last_time(options, stamp):
        result = shell.run(f"predict {options}", f"{stamp} 20:10:40 job done\n")
        note = archive.load_with_note(options.split()[1])[1]
        return datetime.fromtimestamp(note["latest_time"], UTC).date(), result.stderr

    day, warning = last_time("--state a", "17/06/09")
    assert day == date(2017, 6, 9)
    assert "taken for 09 June 2017: if it is not, give --date-format %d/%m/%y" in warning
    assert last_time("--state b --date-format %d/%m/%y", "17/06/09") == (date(2009, 6, 17), "")
    assert last_time("--state b", "18/08/09") == (date(2009, 8, 18), "")
    assert last_time("--state c", f"{date.today():%d/%m/%y}") == (date.today(), "")
    assert "no line has a stamp" in shell.error("watch --date-format %Y", "17/06/09 20:10:40 a\n")


def test_only_lines_of_several_words_get_templates(shell):
    lines = ["job 7 done", "E5", "10.0.0.1", "1 2"]
    assert symbols(shell, "", lines) == ["job done", "E5", "10.0.0.1", "<*>"]
    assert symbols(shell, "--no-templates", lines) == lines
    assert symbols(shell, "--column m", ["m", *lines]) == lines
    assert symbols(shell, "--column m --templates", ["m", *lines])[:2] == ["job done", "E5"]
    masked = symbols(shell, "--mask-numbers", ["10:02 GET /user/a7f took 15ms"])
    assert masked == ["#:# GET /user/# took #"]


@pytest.mark.parametrize("trace", [JAVA, PYTHON])
@pytest.mark.parametrize("margin", ["", "  "])
def test_a_stack_trace_is_no_event_and_an_indented_log_is_no_trace(shell, trace, margin):
    lines = [margin + line for line in ["job 1 failed", *trace, "job 2 began", "idle"]]
    for expected in [1, len(trace) + 2, len(trace) + 3], []:
        found = shell.lines("watch --state s", text(lines))
        assert [event["line"] for event in found] == expected


def test_templates_are_saved_so_that_a_resumed_run_equals_one_long_run(shell):
    names = ["ann", "bob", "cy", "dee", "eve", "flo", "gus", "hal", "ivy"]
    lines = stamped([f"greeting {name} today" for name in names])
    whole = symbols(shell, "", lines)
    assert len(set(whole)) < len(lines)
    shell.report("predict --state s", text(lines[:7]))
    assert symbols(shell, "--state s", lines) == whole[7:]
    assert "made with templates" in shell.error("watch --state s --no-templates", "a b\n")


@pytest.mark.parametrize("note", [None, {"cut": []}])
def test_a_state_that_was_made_without_templates_goes_on_without(shell, note):
    model = so.Predictor()
    model.learn_sequence(["job 1", "job 2"])
    archive.save_with_note(model, note, "s")
    lines = stamped(["job 3"])
    assert symbols(shell, "--state s", lines) == lines
    assert "made without templates" in shell.error("watch --state s --templates", "a b\n")


@pytest.mark.parametrize("pattern", [r"id=(\w+)", r"(?<=id=)\w+", r"no=(\w+)|id=(\w+)"])
def test_a_key_is_taken_out_of_its_line(shell, pattern):
    found = shell.lines(f"watch --key-pattern {pattern}", "go id=abc\ngo id=xyz\nno key\n")
    assert [event["key"] for event in found] == ["abc", "xyz", None]
    assert found[0]["symbol"] == found[1]["symbol"]


def session_log(n_sessions, cut_short):
    steps = ["was opened", "was checked", "was paid", "was closed"]
    timed = sorted(
        (2 * k + 3 * place, f"order {k} {step}")
        for k in range(n_sessions)
        for place, step in enumerate(steps[: 2 if k == cut_short else 4])
    )
    return stamped([line for _, line in timed], [second for second, _ in timed])


@pytest.mark.parametrize("parts", [[2000], [1595, 2000]])
def test_idle_sessions_get_their_verdicts_across_runs(shell, parts):
    lines, command = session_log(500, 400), r"watch --key-pattern order.(\d+) --idle 20 --state s"
    found = [each for end in parts for each in shell.lines(command, text(lines[:end]))]
    verdicts = [each for each in found if "session" in each]
    assert [each["key"] for each in verdicts if each["key"] != "400"] == [
        str(k) for k in range(489) if k != 400
    ]
    (alarm,) = (each for each in found if each["alarm"])
    assert (alarm["key"], alarm["session"]) == ("400", 2)
    assert alarm["text"] == lines[alarm["line"] - 1]
    assert so.load("s").model.n_open_keys == 11


def test_an_end_closes_a_session_at_once_and_open_ones_are_bounded(shell, monkeypatch):
    monkeypatch.setattr(sessions, "_MOST_HELD", 20)
    rows = ["t,k,s", "1,a,x", "2,a,end", *(f"3,{key},x" for key in "bcdef")]
    result = shell.run("watch --column s --key k --time t --end end --idle 99", text(rows))
    found = map(json.loads, result.stdout.splitlines())
    assert [each["key"] for each in found if "session" in each] == ["a", "b", "c"]
    assert "close early" in result.stderr
    assert "without a verdict: 3 sessions" in result.stderr


def readings(mark="."):
    rng = random.Random(0)
    rows = [f"web{k % 3};{rng.gauss(10 + 20 * (k % 3), 1):.1f}" for k in range(600)]
    rows[300], rows[510] = "web0;", "web0;50.3"  # the second is usual for another host
    return text(["host;cpu", *rows]).replace(".", mark)


@pytest.mark.parametrize("mark", ".,")
def test_decimal_fractions_are_numbers_with_a_series_for_each_key(shell, mark):
    found = shell.lines("watch --column cpu --key host", readings(mark))
    assert found[300]["value"] is None
    assert (found[510]["value"], found[510]["alarm"]) == (50.3, True)
    assert found[510]["expected"] == pytest.approx(10, abs=1)
    assert sum(each["alarm"] for each in found) <= 3
    report = shell.report("predict --column cpu --key host --state s", readings(mark))
    assert (report["symbols"], report["surprises"][0]["line"]) == (599, 512)
    (alarm,) = shell.lines("watch --column cpu --key host --state s", "host;cpu\nweb1;9\n")
    assert alarm["alarm"]


@pytest.mark.parametrize(
    ("options", "values", "field"),
    [
        ("", "1 2.5", "value"),
        (" --symbols", "1 2.5", "symbol"),
        ("", "1 2", "symbol"),
        (" --numbers", "1 2", "value"),
        ("", "1.10 1.2.3", "symbol"),
        ("", "038.9 250.0", "symbol"),
        ("", "1,234 5,678", "symbol"),
    ],
)
def test_numbers_are_told_from_symbols(shell, options, values, field):
    assert field in shell.lines(f"watch{options}", text(values.split()))[0]


def test_watch_survives_a_bad_byte_and_a_bad_number(shell):
    result = shell.run("watch", b"a\nb\xff\nc\n")
    assert [json.loads(line)["symbol"] for line in result.stdout.splitlines()] == list("abc")
    assert (result.exit_code, "line 2: the byte 0xff" in result.stderr) == (0, True)
    found = shell.lines("watch --numbers", "1.5\nerror\n2\n")
    assert [each["value"] for each in found] == [1.5, None, 2]
    assert "line 2" in shell.error("predict --numbers", "1.5\nerror\n2\n")


def test_watch_says_while_it_is_warming_up(shell):
    found = shell.lines("watch", "a\nb\n" * 40)
    assert ["warming_up" in each for each in found] == [True] * 60 + [False] * 20
    first, second = shell.run("watch --alarms-only --state s", "a\nb\n" * 40).stderr.splitlines()
    assert "line 1: warming up" in first
    assert "line 61: alarms are live" in second
    assert shell.run("watch --alarms-only --state s", "a\n").stderr == ""


@pytest.mark.parametrize("value", ["{}", "0.5"])
def test_a_host_that_falls_silent_is_reported_once_each_time(shell, value):
    rows = [
        f"{START + timedelta(seconds=10 * t)},{host},{value.format(host)}"
        for t in range(1_500)
        for host in ("ab" if 600 <= t < 900 or t >= 1_400 else "abc")
    ]
    found = shell.lines("watch --column v --key host --alarms-only", text(["when,host,v", *rows]))
    assert [(each["key"], each["reason"]) for each in found] == [("c", "silence")] * 2


@pytest.mark.parametrize("options", ["", "--idle 1 --key-pattern job.(.+?)$"])
def test_silence_is_noticed_while_no_input_comes(start, options):
    process = start(f"watch --alarms-only {options}")
    lines = stamped(
        [f"{'ran' if t % 2 else 'did'} job {t // 2}" for t in range(400)],
        [t / 10 for t in range(400)],
    )
    process.stdin.write(text(lines).encode())
    alarm = json.loads(process.stdout.readline())
    assert (alarm["reason"], alarm["line"]) == ("silence", 400)
    assert process.communicate()[0] == b""


def test_without_stamps_a_pipe_has_the_times_of_arrival(start):
    process = start(r"watch --key-pattern \d+ --idle 0.5")
    for _ in range(40):
        process.stdin.write(b"job 7\n")
        assert "symbol" in json.loads(process.stdout.readline())
    verdict, alarm = (json.loads(process.stdout.readline()) for _ in range(2))
    assert (verdict["session"], alarm["reason"]) == (40, "silence")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("watch --idle 5", "--idle needs times"),
        ("watch --idle nan", "above 0"),
        ("watch --key-pattern (", "no regular expression"),
        ("watch --key-pattern a --column a", "for raw lines"),
        ("watch --numbers --words", "does not go with --words"),
        ("watch --templates --chars", "does not go with --chars"),
    ],
)
def test_options_that_cannot_work_are_refused(shell, command, message):
    assert message in shell.error(command, "a\n")


def test_alarms_only_gives_the_alarms_of_the_whole_output(shell):
    beats = [(10 * t, host) for t in range(900) for host in ("ab" if 300 <= t < 500 else "abc")]
    lines = [f"{host}: {'pings' if second % 20 else 'pongs'} {host}" for second, host in beats]
    lines[2_000] = "a: FATAL error"
    log, command = (
        text(stamped(lines, [second for second, _ in beats])),
        r"watch --key-pattern (\w):\s",
    )
    alarms = [each for each in shell.lines(command, log) if each["alarm"]]
    assert [(each["key"], each["reason"]) for each in alarms[:2]] == [
        ("c", "silence"),
        ("a", "new"),
    ]
    assert shell.lines(f"{command} --alarms-only", log) == alarms


def test_sessions_that_are_over_are_not_silent(shell):
    command = r"watch --key-pattern order.(\d+) --alarms-only"
    assert shell.lines(command, text(session_log(300, None))) == []
