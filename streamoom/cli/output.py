"""`--output`: writes a table. For `predict` it has the rows with their results, in file order."""

import csv
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from streamoom.cli.reading import sorting
from streamoom.cli.reading.names import unused
from streamoom.cli.reading.rows import Rows
from streamoom.cli.reading.spool import Spool

_DIGITS = 6
_FORMULA_STARTS = tuple("=+-@\t\r\uff1d\uff0b\uff0d\uff20")
_NUMBER = re.compile(r"[-+]?[\d.,]*\d(?:[eE][-+]?\d+)?")


class Output:
    """Keeps the rows on disk until all have come, since they were learnt in time order."""

    def __init__(self, path: Path, names: Sequence[str], results: Sequence[str]) -> None:
        self._path, self._spool = path, Spool()
        self._names, self._results = list(names), list(results)

    def add(self, rows: Rows, columns: Sequence[Sequence[Any]], results: Sequence[Any]) -> None:
        """Keep rows. `columns` and `results` go with the names that were given for them."""
        spelt = [*columns, *(list(map(self._spelt, column)) for column in results)]
        if rows:
            cells = {str(place): column for place, column in enumerate(spelt)}
            self._spool.add(Rows(rows.lines, cells, rows.lines.astype(float)))

    @staticmethod
    def _spelt(result: Any) -> str:
        if isinstance(result, float):
            return repr(round(result, _DIGITS)) if math.isfinite(result) else ""
        return "" if result is None else str(result)

    def _header(self) -> list[str]:
        added = [unused(name, self._names) for name in ("line", *self._results)]
        return [added[0], *self._names, *added[1:]]

    def _records(self) -> Iterator[tuple[Any, ...]]:
        for rows in sorting.by_time(self._spool):
            yield from zip(rows.lines.tolist(), *rows.cells.values(), strict=True)

    def write(self) -> None:
        header = self._header()
        added = zip(header[1 + len(self._names) :], self._results, strict=True)
        kinds = {name: str if result == "guess" else float for name, result in added}
        write_table(self._path, header, self._records(), kinds)


def write_table(
    path: Path, header: list[str], records: Iterable[Sequence[Any]], kinds: Mapping[str, type]
) -> None:
    """Write CSV, TSV or JSON Lines, by the path's suffix. JSON gives some columns these `kinds`."""
    suffix = path.suffix.lower()
    with open(path, "w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        if suffix not in (".jsonl", ".ndjson"):
            writer = csv.writer(file, delimiter="\t" if suffix == ".tsv" else ",")
            writer.writerows(map(_as_text, record) for record in chain([header], records))
            return
        for record in records:
            fields = dict(zip(header, record, strict=True))
            fields |= {
                name: kind(fields[name]) if fields[name] else None for name, kind in kinds.items()
            }
            file.write(json.dumps(fields) + "\n")


def _as_text(cell: Any) -> Any:
    """The cell, after an apostrophe if a spreadsheet would take it for a formula."""
    if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) and not _NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell
