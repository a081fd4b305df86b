import pickle
import random
import re
import string
import uuid
from datetime import UTC, datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamoom as so
from streamoom._storage import archive
from streamoom.logs.masking import Masker
from tests.alarms import reasons
from tests.interrupts import check_all_or_nothing

HEADERS = [
    "",
    "{t:%Y-%m-%dT%H:%M:%S.%fZ} ",
    "[{t:%a %b %d %H:%M:%S %Y}] [notice] ",
    "{t:%b %e %H:%M:%S} {name} sshd[{n}]: ",
    "{t:%A, %B %d %I:%M %p} ",
    "{t:%F %T},123 INFO [{name} pool] org.example.Job: ",
    "{t:%T} [{name}] WARN org.example.Job - ",
]
MESSAGES = [
    "request {uuid} accepted",
    "request {uuid} rejected",
    "user {name} logged in",
    "user {name} logged out",
    "user profile updated",
    "user password updated",
    "{name} logged in twice",
    "Failed password for {name} from {ip} port {n}",
    "Failed password for invalid user {name} from {ip} port {n}",
    "session opened for user {name} by (uid={n})",
    'level=info msg="saved" user={name} took={n}ms',
    "connection from {ip} ({name}.example.com) via {mac}",
    "mail to {name}@example.org queued as {hex}",
    "GET /{name}/cart?item={name}&q={name} sent {n} {unit}",
    "copied C:\\Users\\{name}\\a.tmp and {name}.csv",
    "disk is full",
    "disk is ok",
    "\x1b[31mERROR\x1b[0m job {n} ended",
    "\x1b[32mINFO\x1b[0m job {n} ended",
    "用户{n}登录",
    "用户{n}退出",
]


def line(form, rng):
    return form.format(
        t=datetime(2024, 1, 1) + timedelta(seconds=rng.randrange(10**8)),
        name="".join(rng.choices(string.ascii_lowercase, k=8)),
        n=rng.randrange(10**5),
        uuid=uuid.UUID(int=rng.getrandbits(128)),
        ip=rng.choice(["10.0.0.7", "fe80::abcd:beef", "::1"]),
        mac=":".join(rng.choices(["aa", "fe", "0b"], k=6)),
        hex="".join(rng.choices("abcdef1", k=10)),
        unit=rng.choice(["B", "kB", "MiB"]),
    )


def events(lines, templates=None):
    templates, found = templates or so.LogTemplates(), []
    for text in lines:
        foreseen = templates.transform_one({"line": text})
        templates.learn_one({"line": text})
        assert templates.transform_one({"line": text}) == foreseen
        found.append(foreseen["event"])
    return found


@pytest.mark.parametrize("header", HEADERS)
def test_each_message_is_one_kind_and_no_two_are_the_same(header):
    rng = random.Random(0)
    forms = rng.choices(MESSAGES, k=1_000)
    found = events(line(header + form, rng) for form in forms)
    assert len(set(found)) == len(set(zip(forms, found, strict=True))) == len(MESSAGES)


@given(
    st.lists(st.sampled_from(["disk", "Full", "x7", "10.0.0.1", "/a/b", "é"]), max_size=20),
    st.data(),
)
def test_plain_words_are_kept_as_a_regular_expression_would(tokens, data):
    text = "".join(
        token + data.draw(st.sampled_from([" ", ", ", "=", " | ", ") "])) for token in tokens
    )
    words = [word for word in re.split(r"[ ,=|)]+", text) if word.isalpha()]
    assert Masker().shape(text) == (" ".join(words) or "<*>")


@given(
    st.text(st.sampled_from('a1:./[]?" \n\x1b\x00é用\ud800😀'), max_size=30), st.integers(1, 500)
)
def test_any_text_has_a_symbol_and_a_template(text, times):
    templates = so.LogTemplates()
    (event,) = events([text * times], templates)
    assert 0 < len(event) < 4_000
    assert len(templates.template(event)) < 8_000


@pytest.mark.parametrize("form", ["greeting {name} at the door", "{name} pays {other} a visit"])
def test_names_with_no_cue_are_learnt_and_symbols_stay(form):
    rng, templates = random.Random(0), so.LogTemplates()
    names = ["".join(rng.choices("klmnopqrst", k=7)) for _ in range(201)]
    lines = [form.format(name=names[k], other=names[k + 1]) for k in range(200)]
    found = events(lines, templates)
    assert len(set(found)) == 5
    assert events(lines, templates) == found
    assert templates.template(found[-1]) == form.format(name="<*>", other="<*>")
    assert events([form.format(name="FAILED", other="bob")], templates)[0] not in found


@pytest.mark.parametrize(
    "endings",
    [
        "booted|frobbed|zapped|wedged|drained|melted|rotated|spinning",
        "RED|GREEN|AMBER|BLUE|BLACK|WHITE|GREY|PINK",
        "hit|miss|flush|load|evict|purge|lock|sync",
        "red fox|big cat|odd dog|old elk|wet hen|shy owl|fat pig|sly rat",
    ],
)
def test_many_states_of_one_thing_stay_apart(endings):
    assert len(set(events(f"INFO app: the cache {end}" for end in endings.split("|")))) == 8


TRACES = [
    "java.io.IOException: closed\n\tat a.B.c(B.java:7)\nCaused by: x.Y\n\t... 3 more",
    'Traceback (most recent call last):\n  File "a.py", line 1, in f\n    g()\nKeyError: 3\n',
]


@pytest.mark.parametrize("trace", TRACES)
def test_a_stack_trace_belongs_to_the_line_before_it(trace):
    lines = ["ERROR job 1 failed", *trace.split("\n"), "  12:00:01 done", "KeyError: 3"]
    *together, done, alone = events(lines)
    assert set(together) == set(events([f"ERROR job 2 failed\n{trace}"])) == {"ERROR job failed"}
    assert (done, alone) == ("done", "KeyError")
    log = [*["opened 1", "closed 2"] * 200, *lines[:-2], *["opened 1", "closed 2"] * 20]
    pipeline, scores = so.LogTemplates() | so.SurpriseDetector(so.Predictor()), []
    for text in log:
        scores.append(pipeline.score_one({"line": text}))
        pipeline.learn_one({"line": text})
    assert [t for t, score in enumerate(scores) if score.reason] == [400]
    assert pipeline[-1].n_learnt == 441


def test_a_padded_level_begins_a_line_of_its_own():
    assert events(["ERROR down", " INFO up", " [warn] slow"]) == [
        "ERROR down",
        "INFO up",
        "warn slow",
    ]


def test_names_and_ids_raise_no_alarm():
    rng = random.Random(0)
    lines = [line(HEADERS[1] + form, rng) for _ in range(1_000) for form in MESSAGES[:3]]
    lines[2_000] = "FATAL disk corrupted"
    assert reasons(so.SurpriseDetector(so.Predictor()), events(lines)) == {2_000: "new"}


def endless(rng, n):
    """Ever new messages, some of them with names."""
    for _ in range(n // 10):
        words = ["".join(rng.choices("klmnopqrst", k=9)) for _ in range(20)]
        yield from (" ".join([word, *words[10 : 12 + len(set(words[0]))]]) for word in words[:10])


def test_endless_kinds_keep_to_the_bound_and_a_loaded_copy_goes_on_alike():
    templates = so.LogTemplates(max_memory_mb=1)
    first = events(endless(random.Random(0), 5_003), templates)
    assert templates.nbytes <= 2**20
    loaded = archive.loads(archive.dumps(templates))
    assert events(endless(random.Random(0), 5_003), loaded) == first
    assert events(endless(random.Random(0), 5_003), templates) == first
    assert archive.dumps(loaded) == archive.dumps(templates)


def test_it_learns_a_line_or_does_not():
    templates = so.LogTemplates()
    events((f"hello {name} again" for name in ("ann", "bob", "cy", "di", "eve")), templates)
    check_all_or_nothing(
        templates,
        lambda twin: twin.learn_one({"line": "hello flo again"}),
        lambda twin: twin.template("hello eve again"),
    )


@pytest.mark.parametrize(("x", "message"), [({}, "no field 'line'"), ({"line": b"a"}, "text")])
def test_bad_input_is_named_and_changes_nothing(x, message):
    before = pickle.dumps(templates := so.LogTemplates())
    with pytest.raises((TypeError, ValueError), match=message):
        templates.learn_one(x)
    assert pickle.dumps(templates) == before


MOMENT = datetime(2024, 1, 29, 8, 15, 30)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2024-01-29 08:15:30,250 - INFO", MOMENT.replace(microsecond=250_000)),
        ('{"time":"2024-01-29T08:15:30Z"}', MOMENT.replace(tzinfo=UTC)),
        ("2024/01/29 08:15:30 [error] 7#7", MOMENT),
        ("[Mon Jan 29 08:15:30 2024] [notice]", MOMENT),
        ("Jan 29, 2024 8:15:30 PM org.example.Job", MOMENT.replace(hour=20)),
        (
            "::1 - - [29/Jan/2024:08:15:30 -0500]",
            MOMENT.replace(tzinfo=timezone(timedelta(hours=-5))),
        ),
        ("1706516130 up", MOMENT.replace(tzinfo=UTC)),
        ("1706516130250 up", MOMENT.replace(microsecond=250_000, tzinfo=UTC)),
        ("1/29/2024, 8:15:30 AM up", MOMENT),
        ("[29.01.2024 08:15:30] up", MOMENT),
        ("20240129-08:15:30:606|up", MOMENT),
        ("240129 081530 148 INFO dfs.DataNode", MOMENT),
        ("241329 081530 bytes", None),
        ("01/02/24 08:15:30 which month?", None),
        ("2024-13-29 08:15:30", None),
        ("sent 1706516130 bytes", None),
    ],
)
def test_time_stamps(text, expected):
    assert so.LogTemplates.timestamp(text) == expected


@pytest.mark.parametrize("days", [0, 100, 300])
def test_a_stamp_with_no_year_is_the_latest_such_day(days):
    moment = datetime.now().replace(microsecond=0) - timedelta(days)
    for form in "%b %e %T", "%m-%d %T", "I%m%d %T":
        assert so.LogTemplates.timestamp(f"{moment:{form}} web1 cron[7]: ran") == moment


@pytest.mark.parametrize("form", ["%y/%m/%d", "%y/%m/%d %H:%M:%S", "%y/%m/%dT%T"])
def test_a_format_settles_a_date_with_several_readings(form):
    assert so.LogTemplates.timestamp("24/01/29 08:15:30 up", form) == MOMENT
