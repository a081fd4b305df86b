"""The `--state` file: resumed, saved now and then, and never written over another's work."""

import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

import streamoom as so
from streamoom.cli.options import Settings
from streamoom.cli.terminal import warn

_KEY_FIELD = "key"


class Store:
    """Without `--state`, it resumes nothing and saves nothing."""

    def __init__(self, settings: Settings) -> None:
        self.resumed: Any = None
        # Held while the model learns, so that a periodic save sees it between two events.
        self.lock = threading.Lock()
        self._settings, self._path = settings, settings.state
        self._version, self._n_saved = _version(settings.state), 0
        if settings.state is None:
            return
        try:
            tempfile.TemporaryFile(dir=settings.state.resolve().parent).close()
            if settings.state.exists() and not settings.state.is_file():
                raise so.LoadError("it is not a regular file")
            if settings.state.exists() and settings.state.stat().st_size > 0:
                self.resumed = so.load(settings.state)
        except (so.LoadError, OSError) as error:
            raise self.refusal(getattr(error, "strerror", None) or str(error)) from None

    def refusal(self, problem: str) -> click.ClickException:
        return click.ClickException(f"--state {self._path}: {problem}; it was left as it is")

    @property
    def model(self) -> Any:
        """What was resumed, without the detector that `watch` puts around it."""
        return getattr(self.resumed, "model", self.resumed)

    def predictor(self) -> Any:
        key, end, model = self._settings.key, self._settings.end, self.model
        if model is None:
            return so.Predictor(key=None if key is None else _KEY_FIELD, end=end)
        if not hasattr(model, "evaluate_sequence"):
            raise self.refusal(f"it holds a {type(model).__name__}, which predicts no symbols")
        if (model.key is None) != (key is None):
            raise self.refusal(f"its model was made {'without' if key else 'with'} --key")
        if model.end != end:
            made = "without --end" if model.end is None else f"with --end {model.end!r}"
            raise self.refusal(f"its model was made {made}")
        return model

    @contextmanager
    def saving(self, saved: Any) -> Iterator[None]:
        """Save periodically, and at the end.

        After bad input, a live stream is saved because its events are gone. A file is not,
        because it will be mended and read again.
        """
        if self._path is None:
            yield
            return
        n_before = self._n_saved = _n_learnt(saved)
        finished = threading.Event()
        timer = threading.Thread(target=self._save_periodically, args=(saved, finished))
        timer.start()
        try:
            try:
                yield
            finally:
                finished.set()
                timer.join()
        except BaseException:
            if self._settings.live:
                self._save(saved)
            elif self._n_saved > n_before:
                learnt = self._n_saved - n_before
                warn(f"{self._path} has already learnt the first {learnt:,} of this input")
            raise
        self._save(saved)

    def _save_periodically(self, saved: Any, finished: threading.Event) -> None:
        while not finished.wait(self._settings.save_every):
            try:
                self._save(saved)
            except OSError as error:
                warn(f"could not save to {self._path}, and will try again: {error.strerror}")

    def _save(self, saved: Any) -> None:
        assert self._path is not None
        with self.lock:
            if _n_learnt(saved) == self._n_saved:
                return
            if _version(self._path) not in (self._version, None):
                handle, name = tempfile.mkstemp(prefix=f"{self._path.name}.", dir=self._path.parent)
                os.close(handle)
                warn(f"another program has written {self._path}, so this model goes to {name}")
                self._path = Path(name)
                self._version = _version(self._path)
            so.save(saved, self._path)
            self._version, self._n_saved = _version(self._path), _n_learnt(saved)


def _n_learnt(saved: Any) -> int:
    return int(getattr(saved, "model", saved).n_learnt)


def _version(path: Path | None) -> tuple[int, int, int] | None:
    if path is None or not path.exists():
        return None
    status = path.stat()
    return status.st_ino, status.st_mtime_ns, status.st_size
