"""Calls to time, declared as rows, and the tables that give them beside their peers."""

import copy
import pickle
import re
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import streamoom as so
from benchmarks.measure import best_time, duration, figure, table, timed

N_LATER = 5_000  # the events that go through a call one at a time
N_FOR_PEERS = 500  # a peer in plain Python learns only so many first, which favours it


class Job(NamedTuple):
    """Something to time. If there is a `start`, each run is given a fresh result of it, untimed."""

    name: str
    run: Callable
    n_units: int = 1
    start: Callable | None = None
    peer: "Job | None" = None


def unit_time(job, budget=0.2):
    """The least CPU seconds for one of a job's units."""
    if job.start is None:
        return best_time(job.run, budget)[0] / job.n_units
    times, began = [], time.process_time()
    while len(times) < 2 or time.process_time() - began < budget:
        fresh = job.start()
        times.append(timed(lambda fresh=fresh: job.run(fresh))[0])
        if times[0] > 10 * budget:
            break
    return min(times) / job.n_units


def race(title, jobs, options):
    """Print the time of each of `jobs(size)` at each size, and its ratio to its peer's."""
    columns = [name for size in options.sizes for name in (figure(size), "Time / the peer's")]
    row, peers = table(title, "Call", "Peer", *columns), {}
    for same in zip(*map(jobs, options.sizes), strict=True):
        if re.search(options.only, same[0].name):
            cells = []
            for job in same:
                seconds = unit_time(job)
                if job.peer and job.peer not in peers:
                    peers[job.peer] = unit_time(job.peer)
                cells += [duration(seconds), job.peer and seconds / peers[job.peer]]
            row(job.name, job.peer and job.peer.name, *cells)


class Subject:
    """A model that learns its past when first wanted, and the events that follow.

    An event is a tuple of the arguments of `learn_one`.
    """

    def __init__(self, make, past, later, label=""):
        self.make, self.past, self.later, self.label = make, past, later, label

    @property
    def model(self):
        if self.past is not None:
            self._model = self.make()
            for event in self.past:
                self._model.learn_one(*event)
            self.past = None
        return self._model

    def each(self, name, call, peer=None, share=1):
        """`call(model, *event)` for that share of the later events, in a copy of the model."""
        events = self.later[: int(share * len(self.later))]

        def run(model):
            for event in events:
                call(model, *event)

        return Job(self.label + name, run, len(events), lambda: copy.deepcopy(self.model), peer)

    def learning(self, name, ask, peer=None, share=1):
        """The same, and each event is then learnt."""

        def step(model, *event):
            ask(model, *event)
            model.learn_one(*event)

        return self.each(name and f"{name} +", step, peer, share)

    def once(self, name, call, n_units=1, peer=None):
        """A call that changes nothing."""

        def run(model):
            for _ in range(n_runs):
                call(model)

        n_runs = 20 if n_units == 1 else 1
        return Job(self.label + name, run, n_units * n_runs, lambda: self.model, peer)

    def storing(self):
        def save_and_load(model):
            with tempfile.TemporaryDirectory() as folder:
                so.save(model, path := Path(folder, "model"))
                so.load(path)

        for name, call in {
            "save and load": save_and_load,
            "pickle and back": lambda model: pickle.loads(pickle.dumps(model)),
        }.items():
            yield Job(self.label + name, call, 1, lambda: self.model)


def subject(make, events, label=""):
    return Subject(make, events[:-N_LATER], events[-N_LATER:], label)


def rival(label, make, events):
    return Subject(make, events[:N_FOR_PEERS], events[N_FOR_PEERS : 2 * N_FOR_PEERS], label)


def by_alphabet(title, jobs, *uses):
    def report(options):
        so.compile_kernels(*uses)
        for size in options.alphabets:
            race(f"{title}, with {size:,} symbols", partial(jobs, size, options.seed), options)

    return report


def by_size(title, jobs, *uses):
    def report(options):
        so.compile_kernels(*uses)
        race(title, partial(jobs, options.seed), options)

    return report
