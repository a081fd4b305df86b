import random

import numpy as np
import pytest

import streamoom as so
from streamoom._storage import archive
from streamoom.anomaly import stretches


def faulty_stream(length, n_keys):
    """Symbols, keys and times, with new symbols, ends, late events, silences and bursts."""
    rng, events, now = random.Random(n_keys), [], 0.0
    for t in range(length):
        now += 5_000 if t % 1_900 == 0 else 0.001 if t % 1_500 > 1_400 else rng.uniform(5, 10)
        symbol = rng.choice(["end", "a", f"new {t}"]) if t % 401 == 0 else "abc"[t // n_keys % 3]
        events.append((symbol, t % n_keys, now - 100 * (t % 333 == 0)))
    return zip(*events, strict=True)


@pytest.mark.parametrize("n_keys", [1, 4])
def test_stretches_give_the_alarms_and_the_state_of_detect_one(n_keys):
    symbols, keys, times = faulty_stream(6_000, n_keys)
    model = so.Predictor(key="key" if n_keys > 1 else None, end="end", time="time")
    slow, quick = so.SurpriseDetector(model), so.SurpriseDetector(model.clone())
    events = zip(symbols, keys, times, strict=True)
    scores = [slow.detect_one({"event": y, "key": key, "time": time}) for y, key, time in events]
    assert stretches.suits(quick)
    found, begin = {}, 0
    while begin < len(symbols):
        part = slice(begin, begin + 300)
        own_keys = keys[part] if n_keys > 1 else None
        place, score = stretches.detect(quick, symbols[part], own_keys, np.array(times[part]))
        found[begin + place], begin = score, begin + place + 1
    assert len(found) < 400
    assert all(
        (score, score.expected) == (scores[t], scores[t].expected) for t, score in found.items()
    )
    alarms = {t: score.reason for t, score in enumerate(scores) if score.reason}
    assert {t: score.reason for t, score in found.items() if score.reason} == alarms
    assert {"burst", "silence", "new"} <= set(alarms.values())
    assert archive.dumps(quick) == archive.dumps(slow)
