"""The `--state` file: resumed, saved now and then, and never written over another's work."""

import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import click
import msgspec

import streamoom as so
from streamoom._storage import archive
from streamoom.cli.note import Note
from streamoom.cli.reading.names import plain, unused
from streamoom.cli.reading.reader import Reader
from streamoom.cli.reading.rows import Rows
from streamoom.cli.settings import Settings
from streamoom.cli.stopping import Stop
from streamoom.cli.terminal import warn

Companion = TypeVar("Companion")


class Store:
    """Resumes and saves a model and its note. Without `--state`, it does neither."""

    def __init__(self, settings: Settings) -> None:
        self.resumed: Any = None
        self.note = Note()
        # Held while the model learns, so that a periodic save sees it between two events.
        self.lock = threading.Lock()
        self._settings, self._path = settings, settings.state
        self._version = _version(settings.state)
        self._reader: Reader | None = None
        self._companions: dict[str, Any] = {}
        self._n_rows = self._n_saved = 0  # of this run
        self._batch: Rows | None = None  # the latest, which the bookmark may not have all of yet
        self._n_learnt_of_batch = self._n_marked_of_batch = 0
        self._has_record = False  # of how earlier input was cut
        if settings.state is None:
            return
        try:
            tempfile.TemporaryFile(dir=settings.state.resolve().parent).close()
            if settings.state.exists() and not settings.state.is_file():
                raise so.LoadError("it is not a regular file")
            if settings.state.exists() and settings.state.stat().st_size > 0:
                self.resumed, note = archive.load_with_note(settings.state)
                self.note = msgspec.convert(note or {}, Note)
            for name, saved in self.note.companions.items():
                self._companions[name] = archive.loads(saved)
                if type(self._companions[name]).__name__ != name:
                    raise so.LoadError(f"its {name} is damaged")
            self._has_record = self.note.cut is not None
        except msgspec.ValidationError as error:
            raise self.refusal(f"its record of the input is damaged: {error}") from None
        except (so.LoadError, OSError) as error:
            raise self.refusal(getattr(error, "strerror", None) or str(error)) from None

    def refusal(self, problem: str) -> click.ClickException:
        return click.ClickException(f"--state {self._path}: {problem}; it was left as it is")

    @property
    def model(self) -> Any:
        """What was resumed, without the detector that `watch` puts around it."""
        return getattr(self.resumed, "model", self.resumed)

    def predictor(self, has_times: bool | None) -> Any:
        """The predictor that was resumed, if it suits the input, or else a new one.

        `has_times` is None if the input has shown no row.
        """
        settings, model = self._settings, self.model
        is_keyed, end, names = settings.is_keyed, settings.end_symbol, settings.attributes
        if model is None:
            return so.Predictor(
                key=unused("key", names) if is_keyed else None,
                end=end,
                attributes=sorted(names, key=plain) or None,
                time=unused("time", names) if has_times else None,
            )
        if not hasattr(model, "evaluate_sequence"):
            raise self.refusal(f"it holds a {type(model).__name__}, which predicts no symbols")
        if model.end != end:
            made = "without --end" if model.end is None else f"with --end {model.end!r}"
            raise self.refusal(f"its model was made {made}")
        if getattr(model, "features", None):
            raise self.refusal("its model has features, which no option gives")
        from streamoom.predictors.columns import field_names  # which `forecast` need not import

        fields = list(map(str, field_names(model)))
        if sorted(map(plain, fields)) != sorted(map(plain, names)):
            made = " ".join(f"--attribute {name}" for name in fields)
            made = f"with {made}" if made else "without --attribute"
            raise self.refusal(f"its model was made {made}")
        if getattr(model, "time", None) is not None and has_times is False:
            raise self.refusal("its model was made with times, and this input has none")
        return model

    def number_detector(self) -> Any:
        """A detector around the forecasters that were resumed, or else around new ones."""
        model = so.SNLSForecaster() if self.model is None else self.model
        if not isinstance(model, so.SNLSForecaster):
            raise self.refusal(f"it holds a {type(model).__name__}, which forecasts no numbers")
        if self.note.calendar.step is not None:
            raise self.refusal("forecast made it from dated steps, and here each row is a step")
        if isinstance(self.resumed, so.SurpriseDetector):
            return self.resumed
        return so.SurpriseDetector(model, key="key" if self._settings.is_keyed else None)

    def templates(self) -> Any:
        """The templates, if text is to get them. A state goes on as it was made."""
        settings, wanted = self._settings, self._settings.templates
        usual = settings.unit == "line" and not settings.mask_numbers
        if self.resumed is not None:
            usual = so.LogTemplates.__name__ in self._companions
            if wanted not in (None, usual) and self._has_record:
                raise self.refusal(f"its model was made {'with' if usual else 'without'} templates")
        return self.companion(so.LogTemplates) if (usual if wanted is None else wanted) else None

    def companion(self, kind: type[Companion]) -> Companion:
        """The model of that class that is saved beside the main one. At first it is new."""
        found: Companion = self._companions.get(kind.__name__) or kind()
        self._companions[kind.__name__] = found
        return found

    def _check_key(self) -> None:
        keyed = [each for each in (self.model, self.resumed) if hasattr(each, "key")]
        is_keyed = any(each.key is not None for each in keyed)
        if keyed and not self._settings.is_series and is_keyed != self._settings.is_keyed:
            made = "with --key or --key-pattern" if is_keyed else "without --key"
            raise self.refusal(f"its model was made {made}")

    def _check_cut(self) -> None:
        made, given = self.note.cut, _cut(self._settings)
        if made is not None and _comparable(made) != _comparable(given):
            raise self.refusal(
                f"its model was made with {' '.join(made) or 'a value on each line'}, "
                f"and not with {' '.join(given) or 'a value on each line'}"
            )
        self.note.cut = given

    def reader(self, stop: Stop) -> Reader:
        """A reader of what the model has not learnt yet, if the input is cut as it was before."""
        self._check_key()
        self._check_cut()
        bookmarks = None if self._path is None else self.note.bookmarks
        self._reader = Reader(self._settings, stop, bookmarks, self.note.date_format)
        return self._reader

    def learnt(self, rows: Rows, count: int | None = None) -> None:
        """Note that the reader's next rows have been learnt: all, or the next `count` of them.

        Call it with `lock` still held.
        """
        if rows is not self._batch:
            self._move_bookmark()
            self._batch, self._n_learnt_of_batch, self._n_marked_of_batch = rows, 0, 0
        count = len(rows) if count is None else count
        self._n_learnt_of_batch += count
        self._n_rows += count

    def changed(self) -> None:
        """Note that the model has changed, though it has taken no further row."""
        self._n_saved = -1

    def _move_bookmark(self) -> None:
        if self._reader and self._reader.progress and self._batch:
            self._reader.progress.add(
                self._batch[self._n_marked_of_batch : self._n_learnt_of_batch]
            )
            self._n_marked_of_batch = self._n_learnt_of_batch
            self.note.bookmarks = self._reader.progress.bookmarks

    @contextmanager
    def saving(self, saved: Any) -> Iterator[None]:
        """Save periodically, and at the end.

        After bad input, a live stream is saved because its events are gone. A file is not,
        because it will be mended and read again.
        """
        if self._path is None:
            yield
            return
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
            elif self._n_saved > 0:
                warn(f"{self._path} has already learnt the first {self._n_saved:,} of this input")
            raise
        self._save(saved)

    def _save_periodically(self, saved: Any, finished: threading.Event) -> None:
        while not finished.wait(self._settings.save_every):
            try:
                self._save(saved)
            except (OSError, ValueError) as error:
                cause = getattr(error, "strerror", error)
                warn(f"could not save to {self._path}, and will try again: {cause}")

    def _save(self, saved: Any) -> None:
        assert self._path is not None
        with self.lock:
            if self._n_rows == self._n_saved:
                return
            if _version(self._path) not in (self._version, None):
                handle, name = tempfile.mkstemp(prefix=f"{self._path.name}.", dir=self._path.parent)
                os.close(handle)
                warn(f"another program has written {self._path}, so this model goes to {name}")
                self._path = Path(name)
                self._version = _version(self._path)
            self._move_bookmark()
            column = self._reader and self._reader.time_column
            if column and len(column.formats) == 1:
                (self.note.date_format,) = column.formats
            for name, companion in self._companions.items():
                self.note.companions[name] = archive.dumps(companion)
            archive.save_with_note(saved, msgspec.to_builtins(self.note), self._path)
            self._version, self._n_saved = _version(self._path), self._n_rows


def _cut(settings: Settings) -> list[str]:
    """The options that decide what the values are, as they would be typed."""
    named = {"--column": settings.column, "--key": settings.key}
    named["--key-pattern"] = settings.key_pattern
    words = [word for option, name in named.items() if name is not None for word in (option, name)]
    return [*filter(None, [settings.cut]), *words, *["--mask-numbers"] * settings.mask_numbers]


def _comparable(cut: list[str]) -> list[str]:
    """The options with columns' names in their plain spelling. A pattern stays as typed."""
    return cut if "--key-pattern" in cut else list(map(plain, cut))


def _version(path: Path | None) -> tuple[int, int, int] | None:
    if path is None or not path.exists():
        return None
    status = path.stat()
    return status.st_ino, status.st_mtime_ns, status.st_size
