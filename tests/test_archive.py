import errno
import os
import pickle
import subprocess
import sys
from datetime import date
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamoom as so
from streamoom._storage import archive
from streamoom._storage.state import FORMAT_VERSION
from tests.streams import KINDS, markov_chain, source_text

SYMBOLS = [
    *("text", "\ud800", "", b"\xff", 2**80, -0.5, float("inf"), True, (1, ("a", b"b"), 2.5), ()),
    *(np.int8(3), np.uint64(4), np.float32(0.1), np.str_("s"), np.bytes_(b""), np.False_),
    np.datetime64("2027-01-02"),
]


@cache
def trained(kind):
    model = kind(key="case", end=4)
    model.learn_sequence(markov_chain(1_500, 18), np.arange(1_500) % 7)
    return model


def carry_on(model):
    return model.learn_sequence(markov_chain(700, 20, seed=1), np.arange(700) % 9).tolist()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("length", [0, 300, 2_100, 9_000, 30_000])
def test_a_loaded_model_goes_on_bit_for_bit(kind, length, tmp_path):
    model = kind(key="case", end=4, max_memory_mb=2)
    model.learn_sequence(markov_chain(length, 18), np.arange(length) % 7)
    so.save(model, tmp_path / "model")
    loaded = so.load(tmp_path / "model")
    assert (type(loaded), loaded._get_params()) == (kind, model._get_params())
    assert carry_on(loaded) == carry_on(model)
    assert os.listdir(tmp_path) == ["model"]


@pytest.mark.parametrize("alphabet", [None, SYMBOLS, tuple(SYMBOLS)])
def test_symbols_and_keys_keep_their_types(alphabet):
    model, keys = so.Predictor(alphabet, key=("k", 1)), [*SYMBOLS[:5], *SYMBOLS[7:12]] * 2
    model.learn_sequence(SYMBOLS, keys[: len(SYMBOLS)])
    loaded = archive.loads(archive.dumps(model))
    assert repr(list(loaded.predict_proba_one({("k", 1): 0}))) == repr(SYMBOLS)
    assert repr(loaded._engine.keys.entries.keys()) == repr(model._engine.keys.entries.keys())


def test_another_type_is_refused_before_anything_is_written_but_pickles(tmp_path):
    model = so.Predictor()
    model.learn_one({}, date(2027, 1, 2))
    with pytest.raises(TypeError, match=r"2027, 1, 2.*of type date"):
        so.save(model, tmp_path / "model")
    assert os.listdir(tmp_path) == []
    assert pickle.loads(pickle.dumps(model)).predict_one({}) == date(2027, 1, 2)


def test_a_pickle_holds_no_unused_capacity():
    model = so.Predictor()
    model.learn_sequence(source_text()[:20_000])
    assert len(pickle.dumps(model)) < 0.6 * model.nbytes


def test_a_full_disk_leaves_the_previous_file(tmp_path, monkeypatch):
    def no_space(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    so.save(trained(so.Predictor), tmp_path / "model")
    monkeypatch.setattr(os, "fsync", no_space)
    with pytest.raises(OSError, match=r"No space.*model"):
        so.save(so.Predictor(), tmp_path / "model")
    assert (so.load(tmp_path / "model").n_learnt, os.listdir(tmp_path)) == (1_500, ["model"])


def test_a_kill_while_saving_leaves_the_previous_file(tmp_path):
    so.save(trained(so.Predictor), tmp_path / "model")
    program = (
        "import os, sys, streamoom as so;"
        "os.fsync = lambda descriptor: os._exit(9);"
        "so.save(so.SuffixTree(), sys.argv[1])"
    )
    assert subprocess.run([sys.executable, "-c", program, tmp_path / "model"]).returncode == 9
    assert so.load(tmp_path / "model").n_learnt == 1_500


def test_saving_keeps_a_files_privacy_and_its_links(tmp_path):
    (tmp_path / "real").touch(mode=0o600)
    (tmp_path / "link").symlink_to("real")
    so.save(so.SuffixTree(), tmp_path / "link")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600
    assert len(so.load(tmp_path / "real")) == 0


@pytest.mark.parametrize("umask", [0, 0o077])
def test_a_new_file_is_private_and_a_replacement_keeps_the_mode(tmp_path, umask):
    path, previous = tmp_path / "model", os.umask(umask)
    try:
        so.save(so.SuffixTree(), path)
        assert path.stat().st_mode & 0o777 == 0o600
        path.chmod(0o664)
        so.save(so.SuffixTree(), path)
        assert path.stat().st_mode & 0o777 == 0o664
    finally:
        os.umask(previous)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root may give a file away")
def test_a_replacement_keeps_the_owner_or_else_opens_to_no_other_group(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    def access_after_saving():
        so.save(so.SuffixTree(), path)
        return path.stat().st_uid, path.stat().st_gid, path.stat().st_mode & 0o777

    (path := tmp_path / "model").touch(0o640)
    os.chown(path, 1234, 5678)
    assert access_after_saving() == (1234, 5678, 0o640)
    monkeypatch.setattr(os, "fchown", refuse)
    assert access_after_saving() == (0, os.getegid(), 0o600)


def test_a_model_that_would_not_load_replaces_nothing(tmp_path):
    model = so.SNMLClassifier()
    model.learn_one({}, "a")
    so.save(model, tmp_path / "model")
    model._codes["half learnt"] = 1
    with pytest.raises(ValueError, match="left as it is"):
        so.save(model, tmp_path / "model")
    assert (so.load(tmp_path / "model").n_learnt, os.listdir(tmp_path)) == (1, ["model"])


def test_foreign_and_newer_files_are_told_apart(monkeypatch):
    with pytest.raises(so.LoadError, match="not a model"):
        archive.loads(pickle.dumps(so.Predictor()))
    monkeypatch.setattr(archive, "FORMAT_VERSION", FORMAT_VERSION + 1)
    with pytest.raises(so.LoadError, match="upgrade streamoom"):
        archive.loads(archive.dumps(so.SuffixTree()))


@pytest.mark.parametrize("name", ["save", "LoadError", "metrics", "os.system", "__import__"])
def test_a_file_can_name_nothing_but_a_model(name, monkeypatch):
    monkeypatch.setattr(archive, "encode", lambda *_: {"model": [name, {"dict": []}]})
    with pytest.raises(so.LoadError, match="does not know"):
        archive.loads(archive.dumps(so.SuffixTree()))


@given(st.data(), st.integers(1, 255))
def test_any_cut_or_changed_byte_is_noticed(data, change):
    contents = bytearray(archive.dumps(trained(so.MarkovPredictor)))
    place = data.draw(st.integers(0, 40) | st.integers(0, len(contents) - 1))
    with pytest.raises(so.LoadError):
        archive.loads(bytes(contents[:place]))
    contents[place] ^= change
    with pytest.raises(so.LoadError):
        archive.loads(bytes(contents))


def leaves(state):
    """Each value in a state, as its container and its place there."""
    for place in state if isinstance(state, dict) else range(min(len(state), 3)):
        yield state, place
        if isinstance(state[place], dict | list):
            yield from leaves(state[place])


@settings(max_examples=600)
@given(
    st.sampled_from(KINDS),
    st.randoms(use_true_random=False),
    st.sampled_from([-(2**31), -2, -1, 0, 1, 19, 63, 1_000, 2**31 - 1, 2**62, np.nan, None, "x"]),
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_wrong_value_under_a_right_checksum_is_refused_or_harmless(kind, random, wrong):
    state = pickle.loads(pickle.dumps(trained(kind).__getstate__()))
    container, place = random.choice(list(leaves(state)))
    value = container[place]
    if not isinstance(value, np.ndarray) or value.size == 0 or wrong is None:
        container[place] = wrong
    elif wrong == "x":
        container[place] = value[1:]
    else:
        value.flat[random.randrange(value.size)] = np.array(wrong).astype(value.dtype)
    model = kind.__new__(kind)
    try:
        model.__setstate__(state)
    except so.LoadError:
        return
    assert len(carry_on(model)) == 700
    assert len(model.predict_proba_one({model.key: 1})) >= 18


def test_a_note_is_saved_beside_the_model_and_load_ignores_it(tmp_path):
    archive.save_with_note(so.History(2), {"rows": [1, None]}, path := tmp_path / "model")
    assert archive.load_with_note(path)[1] == {"rows": [1, None]}
    so.save(so.load(path), path)
    assert archive.load_with_note(path)[1] is None
