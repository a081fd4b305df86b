"""Sends Ctrl-C at each line of a call in turn."""

import copy
import signal
import sys
from itertools import count

from streamoom._storage import archive


def interrupted_copies(model, call, modules="streamoom."):
    """A copy of the model for each line of those modules that `call(copy)` runs."""

    def trace(frame, event, argument):
        if frame.f_globals.get("__name__", "").startswith(modules):
            if event == "line" and next(lines) == stop:
                signal.raise_signal(signal.SIGINT)
            return trace

    call(copy.deepcopy(model))  # compiles
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        for stop in count():
            twin, lines = copy.deepcopy(model), count()
            sys.settrace(trace)
            try:
                call(twin)
            except KeyboardInterrupt:
                pass
            else:
                assert next(lines) <= stop > 5, "an interrupt was lost"
                return
            finally:
                sys.settrace(None)
            yield twin
    finally:
        signal.signal(signal.SIGINT, previous)


def check_all_or_nothing(model, call, observe, modules="streamoom."):
    """Each interrupted copy loads, and `observe` finds in it the whole call or none of it."""
    call(after := copy.deepcopy(model))
    outcomes = [observe(copy.deepcopy(model)), observe(after)]
    assert outcomes[0] != outcomes[1]
    for twin in interrupted_copies(model, call, modules):
        loaded = archive.loads(archive.dumps(twin))
        assert observe(loaded) == observe(twin) in outcomes
