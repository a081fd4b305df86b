"""Finds a column by its name, in any letter case or spacing."""

import unicodedata
from collections.abc import Container, Iterable, Sequence

from streamoom.cli.terminal import quoted

_MOST_LISTED = 12


def matches(name: str, candidates: Iterable[str]) -> list[int]:
    """Where the name is; failing that, where it is in another letter case or spacing."""
    listed = list(candidates)
    if name in listed:
        return [place for place, candidate in enumerate(listed) if candidate == name]
    return [place for place, candidate in enumerate(listed) if plain(candidate) == plain(name)]


def plain(name: str) -> str:
    """The name without its letter case, spaces and underscores."""
    return "".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def unused(name: str, taken: Container[object]) -> str:
    """The name, with as many underscores after it as set it apart from those."""
    return unused(f"{name}_", taken) if name in taken else name


def no_such_column(names: Sequence[str], present: Sequence[str]) -> str:
    """The message for the first of the names that is not present."""
    missing = next((name for name in names if not matches(name, present)), names[0])
    more = ", ..." * (len(present) > _MOST_LISTED)
    listed = ", ".join(map(quoted, present[:_MOST_LISTED])) + more
    return f"there is no column {missing!r} among {listed}"
