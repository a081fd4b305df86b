import copy
import pickle
import random
from functools import cache

import pytest

import streamoom as so
from streamoom._storage import archive
from tests.interrupts import check_all_or_nothing


def routine(rng):
    work = rng.choices(["read", "write", "list"], k=rng.randrange(25))
    return ["connect", "login", "open", *work, "close", "logout"]


def replicated(rng):
    """Three copies are made side by side, so the order varies and the counts do not."""
    copies = [["receive", "store", "confirm"] for _ in range(3)]
    turns = rng.sample([0, 1, 2] * 3, 9)
    return ["allocate", *(copies[turn].pop(0) for turn in turns)]


FAULTS = {
    "swapped": (routine, lambda s: [s[0], s[2], s[1], *s[3:]]),
    "cut short": (routine, lambda s: s[:-1]),
    "twice": (routine, lambda s: [*s[:2], *s[1:]]),
    "far too long": (routine, lambda s: [*s[:3], *["read"] * 500, *s[3:]]),
    "stranger": (routine, lambda s: [*s[:3], "sudo", *s[3:]]),
    "empty": (routine, lambda s: []),
    "a copy lost": (replicated, lambda s: s[:-1]),
}


@cache
def trained(make, spoil=None):
    rng, detector = random.Random(0), so.SessionDetector()
    for t in range(2_500):
        session = make(rng)
        detector.learn_one({"events": spoil(session) if spoil and t % 800 == 20 else session})
    return detector


def flagged(detector, sessions):
    return sum(detector.classify(detector.score_one({"events": s})) for s in sessions)


@pytest.mark.parametrize(
    ("name", "is_contaminated"),
    [*((name, False) for name in FAULTS), *((name, True) for name in FAULTS if "long" not in name)],
)
def test_faults_are_found_and_normal_sessions_pass(name, is_contaminated):
    (make, spoil), rng = FAULTS[name], random.Random(1)
    detector = trained(make, spoil) if is_contaminated else trained(make)
    normal = [make(rng) for _ in range(500)]
    assert flagged(detector, normal) <= 2
    assert flagged(detector, map(spoil, normal[:50])) >= 49


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("swapped", ("order", "open", 1, "login")),
        ("cut short", ("order", None, 5, "logout")),
        ("twice", ("order", "login", 2, "open")),
        ("far too long", ("count", "read", 3, None)),
        ("stranger", ("new", "sudo", 3, None)),
    ],
)
def test_it_says_what_was_odd_and_changes_nothing(name, expected):
    detector = trained(routine)
    x = {"events": FAULTS[name][1](["connect", "login", "open", "list", "close", "logout"])}
    before, score = pickle.dumps(detector), detector.score_one(x)
    assert detector.explain_one(x)[:4] == expected
    assert (score, score.reason) == (detector.explain_one(x).score, expected[0])
    assert pickle.dumps(detector) == before


def test_it_names_the_event_that_is_lacking():
    session = replicated(random.Random(0))[:-1]
    assert trained(replicated).explain_one({"events": session})[:2] == ("count", "confirm")


def test_a_session_cut_short_stays_odd_though_it_has_often_been_learnt():
    rng, detector = random.Random(0), so.SessionDetector()
    for t in range(3_000):
        detector.learn_one({"events": replicated(rng)[: 1 if t % 200 == 9 else None]})
    assert flagged(detector, [replicated(rng) for _ in range(300)]) == 0
    assert flagged(detector, [["allocate"]]) == 1
    assert detector.explain_one({"events": ["allocate"]})[:3] == ("count", "receive", None)


def test_unknown_symbols_stand_out_before_the_warm_up_ends():
    detector = so.SessionDetector()
    for _ in range(10):
        detector.learn_one({"events": ["a", "b"]})
    assert [flagged(detector, [s]) for s in (["b", "a"], ["x", "y"])] == [0, 1]


def test_unknown_symbols_never_look_normal_even_where_new_ones_are_common():
    detector = so.SessionDetector(max_memory_mb=3)
    for k in range(3_000):
        detector.learn_one({"events": ["home", f"item {k}", "cart", "home"]})
    assert detector.nbytes <= 3 * 2**20
    assert flagged(detector, [["home", "item new", "cart", "home"]]) == 0
    assert flagged(detector, [["x"], ["x", "y", "z"], ["home", "x", "y"]]) == 3


def test_a_new_routine_becomes_normal():
    detector, rng = copy.deepcopy(trained(routine)), random.Random(1)
    assert flagged(detector, [replicated(rng)]) == 1
    for _ in range(100):
        detector.learn_one({"events": replicated(rng)})
    assert flagged(detector, [replicated(rng) for _ in range(50)]) <= 1


def test_no_symbol_is_reserved_and_a_loaded_detector_goes_on_alike():
    detector, session = so.SessionDetector(), [(), ((),), 0, "", ("a", 0), "a"]
    for _ in range(300):
        detector.learn_one({"events": session})
    loaded = archive.loads(archive.dumps(detector))
    assert [flagged(loaded, [s]) for s in (session, session[1:])] == [0, 1]
    assert loaded.score_one({"events": session}) == detector.score_one({"events": session})


def test_it_learns_a_session_or_does_not():
    detector = so.SessionDetector(max_memory_mb=3)
    detector.learn_one({"events": ["a"]})
    x = {"events": ["a"]}
    check_all_or_nothing(
        detector,
        lambda twin: twin.learn_one(x),
        lambda twin: (twin.n_learnt, twin.explain_one(x)),
        "streamoom.anomaly",
    )


@pytest.mark.parametrize(
    ("session", "message"),
    [
        ("login logout", "list of events"),
        ({"a"}, "list of events"),
        (iter("ab"), "list of events"),
        (["a", None], "missing"),
        (["a", []], "hashable"),
        (range(2 * 10**6), "the most is"),
    ],
)
def test_a_bad_session_is_named_and_changes_nothing(session, message):
    detector = so.SessionDetector()
    before = pickle.dumps(detector)
    with pytest.raises((TypeError, ValueError), match=message):
        detector.learn_one({"events": session})
    assert pickle.dumps(detector) == before
