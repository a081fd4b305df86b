import json
import subprocess
import sys
from functools import cache
from importlib import import_module

import pytest
from click.testing import CliRunner
from numba.core.dispatcher import Dispatcher

import streamoom as so
from streamoom._native.cache import KernelCache
from streamoom.cli import main
from streamoom.compiling import USES, rehearsals
from tests.test_architecture import FILES, ROOT
from tests.workloads import name_of

# Outside the tests only other kernels call these, and their code is part of the callers'.
INNER = {"damp", "seconds_at", "_weigh_rough", "_weigh_smooth"}


@cache
def outcome(use):
    command = [sys.executable, "-W", "error::RuntimeWarning", "-m", "tests.workloads", use]
    return json.loads(subprocess.check_output(command, cwd=ROOT))


@pytest.mark.parametrize("use", USES)
def test_a_use_that_is_prepared_alone_needs_no_further_kernel(use):
    assert outcome(use)["ready"]
    assert outcome(use)["late"] == []


def test_the_uses_together_reach_every_kernel():
    defined = {
        name_of(value.py_func)
        for module in FILES
        if not module.startswith(("streamoom.spark", "streamoom.__main__"))
        for value in vars(import_module(module)).values()
        if isinstance(value, Dispatcher) and isinstance(value._cache, KernelCache)
    }
    assert len(defined) > 50
    missed = defined - {name for use in USES for name in outcome(use)["ready"]}
    assert {name.rpartition(".")[2] for name in missed} <= INNER


def test_the_spare_models_log_nothing(caplog):
    so.compile_kernels("markov")
    assert not caplog.records
    so.MarkovPredictor(max_memory_mb=1).learn_sequence(range(9000))
    assert "has begun to forget" in caplog.text


def test_an_unknown_use_is_refused():
    with pytest.raises(ValueError, match=r"one of 'predictor', .*, not 'Predictor'"):
        so.compile_kernels("logs", "Predictor")


def test_the_command_fails_if_its_work_is_lost(monkeypatch):
    assert CliRunner().invoke(main, ["compile", "logs"]).output == "logs: ready\n"

    def lose_a_kernel():
        KernelCache(lose_a_kernel).save_overload((), None)

    monkeypatch.setattr(rehearsals, "logs", lose_a_kernel)
    monkeypatch.setattr("numba.core.caching.CacheImpl._locator_classes", [])
    result = CliRunner().invoke(main, ["compile", "logs"])
    assert result.exit_code == 1
    assert "set NUMBA_CACHE_DIR" in result.stderr
