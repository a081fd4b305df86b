"""Turns a model's state into JSON values and a list of arrays, and back, keeping every type.

JSON's own types stand for themselves. Any other value is an object with one member, named for
its type. Only the types named here are ever constructed.
"""

import struct
from reprlib import repr as brief
from typing import Any

import numpy as np
from numpy.typing import NDArray

import streamoom
from streamoom._storage.state import LoadError, Persistent, require

_PLAIN = {type(None), bool, int, str}
_NUMPY_KINDS = "biufcSUmM"
_FLOAT = struct.Struct(">d")


def encode(value: Any, arrays: list[NDArray[Any]]) -> Any:
    """A value as JSON. Arrays are appended to `arrays`, and referred to by their place."""
    kind = type(value)
    if kind in _PLAIN:
        return value
    if kind in (list, tuple):
        items = [item if type(item) in _PLAIN else encode(item, arrays) for item in value]
        return items if kind is list else {"tuple": items}
    if kind is dict:
        return {
            "dict": [[encode(name, arrays), encode(item, arrays)] for name, item in value.items()]
        }
    if kind is float:
        return {"float": _FLOAT.pack(value).hex()}
    if kind is bytes:
        return {"bytes": value.hex()}
    if kind is range:
        return {"range": [value.start, value.stop, value.step]}
    if kind is np.ndarray:
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if isinstance(value, np.generic) and value.dtype.kind in _NUMPY_KINDS:
        return {"numpy": [np.array(value).dtype.str, np.array(value).tobytes().hex()]}
    if isinstance(value, Persistent) and _model_class(kind.__name__) is kind:
        return {"model": [kind.__name__, encode(value.__getstate__(), arrays)]}
    if isinstance(value, Persistent):
        raise TypeError(f"cannot save a {kind.__name__}: a file names no subclass, so use pickle")
    raise TypeError(
        f"cannot save {brief(value)}, of type {kind.__name__}: symbols and keys must be str, "
        "bytes, int, float, bool, numpy scalars or tuples of these; pickle takes any other"
    )


def decode(value: Any, arrays: list[NDArray[Any]]) -> Any:
    if type(value) is list:
        return [item if type(item) in _PLAIN else decode(item, arrays) for item in value]
    if type(value) is not dict:
        return value
    ((tag, body),) = value.items()
    match tag:
        case "tuple":
            return tuple(decode(body, arrays))
        case "dict":
            return dict(decode(body, arrays))
        case "float":
            return _FLOAT.unpack(bytes.fromhex(body).ljust(_FLOAT.size)[: _FLOAT.size])[0]
        case "bytes":
            return bytes.fromhex(body)
        case "range":
            return range(*body)
        case "array":
            return arrays[body]
        case "numpy":
            require(
                body[0][1] in _NUMPY_KINDS and np.dtype(body[0]).kind in _NUMPY_KINDS, "a scalar"
            )
            return np.frombuffer(bytes.fromhex(body[1]), body[0], 1)[0]
        case "model" if kind := _model_class(body[0]):
            model = kind.__new__(kind)
            model.__setstate__(decode(body[1], arrays))
            return model
    raise LoadError(f"the saved model holds {brief(value)}, which this release does not know")


def _model_class(name: str) -> type[Persistent] | None:
    kind = getattr(streamoom, name) if name in streamoom.__all__ else None
    return kind if isinstance(kind, type) and issubclass(kind, Persistent) else None
