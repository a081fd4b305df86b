"""Saves and loads models in a versioned format that holds no code. docs/format.md describes it."""

import io
import json
import math
import os
import secrets
import stat
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from reprlib import repr as brief
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from streamoom._storage.encoding import decode, encode
from streamoom._storage.state import (
    LoadError,
    Persistent,
    checked_int,
    reporting_damage,
    require,
    require_readable,
)
from streamoom._storage.upgrades import FORMAT_VERSION

_MAGIC = b"\x89streamoom\r\n"
# The magic, the format version, and the sizes of the description and of the arrays.
_HEADER = struct.Struct(f"<{len(_MAGIC)}sIQQ")
_CHECKSUM = struct.Struct("<I")
_ARRAY_TYPES = {"|b1", "|i1", "|u1", "<i2", "<u2", "<i4", "<u4", "<i8", "<u8", "<f4", "<f8"}


def save(model: Persistent, path: str | os.PathLike[str]) -> None:
    """Write a model to a file. If that fails or is cut short, a previous file stays whole.

    The file contains the model's recent input, so a new one is private to its owner. One that
    replaces another keeps that one's mode and, where allowed, its owner and group.

    The file is loaded once before it takes its name. If `load` would refuse it, nothing is
    replaced, and `save` raises `ValueError`.

    >>> import pathlib, tempfile
    >>> import streamoom as so
    >>> model = so.Predictor()
    >>> bits = model.learn_sequence("abcabcab")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     so.save(model, pathlib.Path(folder, "model.oom"))
    ...     so.load(pathlib.Path(folder, "model.oom")).predict_one({})
    'c'
    """
    save_with_note(model, None, path)


def save_with_note(model: Persistent, note: Any, path: str | os.PathLike[str]) -> None:
    """`save`, with a JSON value beside the model that `load` ignores."""
    pieces = list(_pieces(model, note))
    target = Path(path).resolve()  # replace a link's target, not the link
    if target.exists() and not target.is_file():
        raise OSError(f"cannot save to {os.fspath(path)!r}: it is not a regular file")
    draft = target.with_name(f".streamoom-{secrets.token_hex(8)}.tmp")
    try:
        with open(draft, "xb+", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.writelines(pieces)
            del pieces  # makes room for the trial copy
            file.flush()
            file.seek(0)
            _read(file)
            if target.exists() and os.name == "posix":
                _copy_access(target.stat(), file.fileno())
            os.fsync(file.fileno())
        draft.replace(target)
    except LoadError as error:
        raise ValueError(
            f"{os.fspath(path)!r} was left as it is, since the model would not load again: {error}"
        ) from error
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def _copy_access(previous: os.stat_result, descriptor: int) -> None:
    """Give a file the owner, the group and the mode of the one that it replaces, where allowed."""
    for owner, group in (previous.st_uid, -1), (-1, previous.st_gid):
        with suppress(OSError):
            os.fchown(descriptor, owner, group)
    mode = previous.st_mode & 0o777
    if os.fstat(descriptor).st_gid != previous.st_gid:
        mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3  # another group gets what all others do
    with suppress(OSError):  # some file systems have no modes
        os.fchmod(descriptor, mode)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote. Any other file raises `LoadError`."""
    return load_with_note(path)[0]


def load_with_note(path: str | os.PathLike[str]) -> tuple[Any, Any]:
    """The model in a file, and the note that was saved with it or None."""
    with open(path, "rb") as file:
        return _read(file)


def dumps(model: Persistent) -> bytes:
    """The contents of the file that `save` would write."""
    return b"".join(_pieces(model))


def loads(contents: bytes) -> Any:
    """The model in what `dumps` gave."""
    return _read(io.BytesIO(contents))[0]


def _pieces(model: Persistent, note: Any = None) -> Iterator[Any]:
    if not isinstance(model, Persistent):
        raise TypeError(f"only streamoom's models can be saved, not {brief(model)}; use pickle")
    arrays: list[NDArray[Any]] = []
    encoded = encode(model, arrays)
    arrays = [np.ascontiguousarray(a, a.dtype.newbyteorder("<")).reshape(a.shape) for a in arrays]
    for array in arrays:
        if array.dtype.str not in _ARRAY_TYPES:
            raise TypeError(f"an array of {array.dtype} cannot be saved; use pickle")
    layout = [[array.dtype.str, array.shape] for array in arrays]
    members = {"arrays": layout, "model": encoded} | ({} if note is None else {"note": note})
    description = json.dumps(members, separators=(",", ":")).encode()
    sizes = len(description), sum(array.nbytes for array in arrays)
    checksum = 0
    contents: list[Any] = [array.reshape(-1).view(np.uint8).data for array in arrays]
    for piece in (_HEADER.pack(_MAGIC, FORMAT_VERSION, *sizes), description, *contents):
        checksum = zlib.crc32(piece, checksum)
        yield piece
    yield _CHECKSUM.pack(checksum)


def _read(file: BinaryIO) -> tuple[Any, Any]:
    header = file.read(_HEADER.size)
    if not header.startswith(_MAGIC):
        raise LoadError("this is not a model that streamoom saved")
    require(len(header) == _HEADER.size, "the file's length")
    _, version, description_size, arrays_size = _HEADER.unpack(header)
    require_readable(version)
    size, expected = file.seek(0, os.SEEK_END), description_size + arrays_size + _CHECKSUM.size
    if size != _HEADER.size + expected:
        raise LoadError(
            f"the saved model is cut short or damaged: it has {size:,} bytes, "
            f"and its header says {_HEADER.size + expected:,}"
        )
    file.seek(_HEADER.size)
    description, contents = file.read(description_size), file.read(arrays_size)
    checksum = zlib.crc32(contents, zlib.crc32(description, zlib.crc32(header)))
    require(file.read() == _CHECKSUM.pack(checksum), "its checksum")
    with reporting_damage():
        described = json.loads(description)
        model = decode(described["model"], list(_arrays(described["arrays"], contents)))
    require(isinstance(model, Persistent), "the kind of model")
    return model, described.get("note")


def _arrays(layout: list[Any], contents: bytes) -> Iterator[NDArray[Any]]:
    offset = 0
    for kind, shape in layout:
        require(kind in _ARRAY_TYPES, "an array's type")
        count = math.prod(checked_int(length, "an array's shape") for length in shape)
        array = np.frombuffer(contents, kind, count, offset).reshape(shape)
        offset += array.nbytes
        yield array
