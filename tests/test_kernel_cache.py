import errno
import importlib.util

import pytest
from numba.core import caching

from streamoom._native import cache
from tests.test_architecture import FILES, imports

SOURCE = "from streamoom._native.jit import kernel\n@kernel\ndef double(n): return 2 * n\n"


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Imports a kernel as a new process would, calls it, and says whether the cache served it."""
    monkeypatch.setattr(caching.config, "CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "doubling.py").write_text(SOURCE)

    def run():
        spec = importlib.util.spec_from_file_location("tests", tmp_path / "doubling.py")
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        assert module.double(21) == 42
        return bool(module.double.stats.cache_hits)

    return run


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:40], lambda b: bytes(len(b))])
def test_a_damaged_entry_mends_itself(start, tmp_path, suffix, damage):
    assert [start(), start()] == [False, True]
    (path,) = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(damage(path.read_bytes()))
    assert [start(), start()] == [False, True]


@pytest.mark.parametrize("damaged", [False, True])
def test_a_full_disk_is_bypassed(start, tmp_path, monkeypatch, damaged):
    def no_space(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    if damaged:
        start()
        next(tmp_path.rglob("*.nbi")).write_bytes(b"")
    monkeypatch.setattr(caching.IndexDataCacheFile, "_open_for_write", no_space)
    assert [start(), start()] == [False, False]


def test_a_read_only_installation_still_runs(start, monkeypatch):
    # Root can write anywhere, so the test leaves numba no folder to choose from.
    monkeypatch.setattr(caching.CacheImpl, "_locator_classes", [])
    assert [start(), start()] == [False, False]


def test_a_folder_that_was_filled_before_it_became_read_only_is_read(start, monkeypatch):
    start()
    monkeypatch.setattr(caching.CacheImpl, "_locator_classes", [])
    assert start()


def test_what_a_read_only_folder_lacks_is_kept_in_the_next(start, tmp_path, monkeypatch):
    monkeypatch.setattr(caching.CacheImpl, "_locator_classes", [caching.InTreeCacheLocator])
    assert [start(), start()] == [False, True]
    assert not (tmp_path / "cache").exists()


def test_the_key_covers_every_import_that_the_parser_finds():
    for module in FILES:
        assert {module, *imports(module)} <= cache.dependencies(module)


@pytest.mark.parametrize(
    "statement",
    [
        "from streamoom.parts import leaf",
        "from streamoom.parts import (\n    other,  # (a remark)\n    leaf as last,\n)",
        "from streamoom.parts import other, \\\n    leaf",
        "import os, streamoom.parts.leaf as leaf",
        "if True:\n    from streamoom.parts import leaf",
    ],
)
@pytest.mark.parametrize("edited", ["parts/__init__", "parts/leaf", "deep"])
def test_the_key_changes_with_any_imported_file(tmp_path, monkeypatch, statement, edited):
    def digest():
        cache._scan.cache_clear()
        return cache.source_digest.__wrapped__("streamoom.top")

    (tmp_path / "streamoom/parts").mkdir(parents=True)
    sources = {"top": statement, "parts/__init__": "", "parts/leaf": "import streamoom.deep"}
    for name, source in {**sources, "deep": "import streamoom.top"}.items():
        (tmp_path / f"streamoom/{name}.py").write_text(source + "\n")
    monkeypatch.setattr(cache, "_ROOT", tmp_path)
    before = digest()
    (tmp_path / f"streamoom/{edited}.py").write_text("LIMIT = 2\n")
    assert digest() != before
    cache._scan.cache_clear()
