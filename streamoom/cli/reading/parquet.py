"""Reads named columns of Parquet, as the text that CSV would hold. A row counts as a line."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import pyarrow as pa
from pyarrow import compute, parquet

from streamoom._core.text import canonical
from streamoom.cli.reading.names import matches, no_such_column
from streamoom.cli.reading.rows import Rows, numbered
from streamoom.cli.reading.source import Source

_BATCH_ROWS, _SAMPLED_ROWS, _BUFFER_BYTES = 2**15, 200, 2**16


class Parquet:
    """A table in a Parquet file."""

    has_points: bool | None = True

    def __init__(self, source: Source) -> None:
        self._source = source
        with self._reporting_damage():
            # Buffered, so that a large group of rows is not read whole.
            self._file = parquet.ParquetFile(
                source.settings.file, buffer_size=_BUFFER_BYTES, pre_buffer=False
            )
            self._names = _flattened(self._file.schema_arrow.empty_table()).column_names
        if not all(matches(name, self._names) for name in source.settings.names):
            source.fail(None, no_such_column(source.settings.names, self._names))

    @property
    def names(self) -> list[str]:
        return list(self.sample())

    def sample(self) -> dict[str, list[str]]:
        columns = {}
        with self._reporting_damage():
            first = next(self._tables(_SAMPLED_ROWS, None), None)
        for name in [] if first is None else self._names:
            with suppress(pa.ArrowException, KeyError):
                columns[name] = _texts(first, name)
        return columns

    def rows(self, names: dict[str, str]) -> Iterator[Rows]:
        found, line = {}, 1
        for role, name in names.items():
            place, *others = matches(name, self._names)
            if others:
                self._source.fail(None, f"{len(others) + 1} columns are called {name!r}")
            found[role] = self._names[place]
        with self._reporting_damage():
            for table in self._tables(_BATCH_ROWS, list(dict.fromkeys(found.values()))):
                if self._source.stop.status:
                    return
                for name in found.values():
                    if pa.types.is_nested(table[name].type):
                        self._source.fail(None, f"the column {name!r} holds lists, not values")
                cells = {role: _texts(table, name) for role, name in found.items()}
                yield Rows(numbered(line, len(table)), dict(cells))
                line += len(table)

    def _tables(self, size: int, names: list[str] | None) -> Iterator[Any]:
        for batch in self._file.iter_batches(size, columns=names, use_threads=False):
            yield _flattened(pa.Table.from_batches([batch]))

    @contextmanager
    def _reporting_damage(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError) as error:
            self._source.fail(None, f"the Parquet file cannot be read: {error}")


def _flattened(table: Any) -> Any:
    """The table with a column for each field of a struct, named as in `user.id`."""
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


def _texts(table: Any, name: str) -> list[str]:
    cells = table[name].cast(pa.string()).fill_null("")
    texts: list[str] = compute.utf8_trim_whitespace(cells).to_pylist()
    return (
        texts if compute.all(compute.string_is_ascii(cells)).as_py() else [*map(canonical, texts)]
    )
