"""The cache of compiled kernels on disk: what an entry depends on, and how damage is survived."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any

from numba.core import caching

_ROOT = Path(__file__).parents[2]
# Parsing every module would take a tenth of a second, so only the imports are picked out.
_COMMENT_OR_CONTINUATION = re.compile(r"#.*|\\\n")
_IMPORT = re.compile(r"\n[ \t]*(?:from +(streamoom[\w.]*) +)?import\b *(\([^)]*|.*)")
_DOTTED_NAME = re.compile(r"[\w.]+")


class _ChosenFolder(caching.UserProvidedCacheLocator):  # type: ignore[misc]
    def ensure_cache_path(self) -> None:
        pass


class _PackageFolder(caching.InTreeCacheLocator):  # type: ignore[misc]
    def ensure_cache_path(self) -> None:
        pass


class _FirstChoice(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_ChosenFolder, _PackageFolder)


class KernelCache(caching.FunctionCache):  # type: ignore[misc]
    """numba's cache, but a damaged entry is compiled again and an unwritable one is left out.

    numba passes over a folder that it cannot write to, such as one that root filled in an image.
    This reads it all the same, and keeps new entries in the folder that numba would choose.
    """

    _impl_class = _FirstChoice
    n_unsaved = 0  # of all the kernels that this process has compiled

    @cached_property
    def _writable(self) -> Any:
        try:
            return caching.FunctionCache(self._py_func)
        except (RuntimeError, OSError):  # no folder is writable
            return caching.NullCache()

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(Exception):  # unpickling a damaged file can raise any
            if compiled := super().load_overload(signature, context):
                return compiled
        try:
            return self._writable.load_overload(signature, context)
        except Exception:
            self._discard_entries()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            self._writable.save_overload(signature, compiled)
            KernelCache.n_unsaved += self._writable.cache_path is None
        except Exception:
            KernelCache.n_unsaved += 1
            self._discard_entries()  # the index may now name a file that holds older code

    def _discard_entries(self) -> None:
        with suppress(OSError):
            self._writable.flush()


@cache
def source_digest(module: str) -> str:
    """A hash of a module's source and of all that it imports from this package, at any depth."""
    sources = b"".join(_scan(name)[0] for name in sorted(dependencies(module)))
    return hashlib.sha256(sources).hexdigest()[:12]


def dependencies(module: str) -> set[str]:
    """A module, and the modules and packages of streamoom that it imports, at any depth."""
    found, pending = set(), [module]
    while pending:
        if (name := pending.pop()) not in found and _scan(name)[0]:
            found.add(name)
            pending.extend(_scan(name)[1])
    return found


@cache
def _scan(module: str) -> tuple[bytes, set[str]]:
    """The hash of one source file, and the names that it imports. Both are empty for no file."""
    # The top package only loads names on demand, so no kernel depends on it.
    if module.startswith("streamoom."):
        stem = _ROOT.joinpath(*module.split("."))
        for path in stem.with_suffix(".py"), stem / "__init__.py":
            if path.is_file():
                source = path.read_text(encoding="utf-8")
                return hashlib.sha256(source.encode()).digest(), set(_imported_names(source))
    return b"", set()


def _imported_names(source: str) -> Iterator[str]:
    for home, listed in _IMPORT.findall("\n" + _COMMENT_OR_CONTINUATION.sub(" ", source)):
        for name in _DOTTED_NAME.findall(listed):
            if home:
                yield from (home, f"{home}.{name}")
            else:  # `import a.b.c` also gives access to `a.b`
                yield from accumulate(name.split("."), "{}.{}".format)
