"""Keeps batches on disk until they are needed."""

import pickle
import tempfile
import weakref
from collections.abc import Iterator

from streamoom.cli.reading.rows import Rows


class Spool:
    """Batches in a temporary file, which has no name and goes when they have been read."""

    def __init__(self) -> None:
        self._file, self._count = tempfile.TemporaryFile(), 0  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def add(self, rows: Rows) -> None:
        pickler = pickle.Pickler(self._file, pickle.HIGHEST_PROTOCOL)
        pickler.fast = True  # no memo of the cells, which would take most of the time
        try:
            pickler.dump(rows)
            self._file.flush()
        except OSError as error:
            problem = f"{error.strerror}; TMPDIR can name another folder to sort the rows in"
            raise OSError(error.errno, problem, tempfile.gettempdir()) from None
        self._count += 1

    def __iter__(self) -> Iterator[Rows]:
        with self._file as file:
            file.seek(0)
            for _ in range(self._count):
                yield pickle.load(file)
