"""What counts as a symbol, and how sequences of symbols become integers."""

import reprlib
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice
from numbers import Number
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from streamoom._core.interrupts import deferred_interrupts
from streamoom._native.jit import Codes, kernel

Symbol: TypeAlias = Hashable

# Long enough to hide Python's share of the work, short enough to answer Ctrl-C at once.
CHUNK = 1 << 16
MAX_ALPHABET = 10_000_000
_SHORTEST_WORTH_COMPILING = 64

_FLOATS, _CONTAINERS = (float, np.floating), (tuple, frozenset)
_BRIEF = reprlib.Repr()
_BRIEF.maxstring = _BRIEF.maxother = 80
brief = _BRIEF.repr


class Chunk(NamedTuple):
    """A stretch of a sequence: its symbol at `t` is `distinct[indices[t]]`."""

    distinct: list[Any]  # in order of first appearance
    indices: Codes


def check_symbol(symbol: Any, role: str = "a symbol") -> None:
    """Refuse what is unhashable or a missing value. `role` names it in the error."""
    if type(symbol) in (str, int):
        return
    try:
        hash(symbol)
    except TypeError:
        raise TypeError(f"{role} must be hashable, and {brief(symbol)} is not") from None
    if is_missing(symbol):
        raise ValueError(f"{role} cannot be a missing value, such as {brief(symbol)}")


def is_missing(value: Any) -> bool:
    """Whether a value is None, NaN or the like."""
    return value is None or _differs_from_itself(value)


def _differs_from_itself(value: Any) -> bool:
    if isinstance(value, tuple):
        return any(map(_differs_from_itself, value))
    try:
        return bool(value != value)
    except TypeError:  # pandas.NA has no truth value
        return True


def closed_alphabet(alphabet: Any) -> dict[Symbol, int]:
    """The position of each symbol of an `alphabet` parameter."""
    if not isinstance(alphabet, Sequence | np.ndarray):
        raise TypeError(
            f"alphabet must be a sequence, such as a list, not {brief(alphabet)}: a set has no "
            "order and an iterator cannot be read twice, so pass sorted(...) or list(...)"
        )
    if not 0 < len(alphabet) <= MAX_ALPHABET:
        raise ValueError(
            f"alphabet must have from 1 to {MAX_ALPHABET:,} symbols, and {brief(alphabet)} has "
            f"{len(alphabet):,}; alphabet=None admits any symbol"
        )
    positions: dict[Symbol, int] = {}
    for symbol in _plain(alphabet):
        check_symbol(symbol)
        if symbol in positions:
            raise ValueError(f"alphabet has {brief(symbol)} twice")
        positions[symbol] = len(positions)
    return positions


def end_symbols(end: Any) -> list[Symbol]:
    """The symbols of an `end` parameter: None, a symbol, or a list or a set of them."""
    if not isinstance(end, list | set):
        end = [] if end is None else [end]
    for symbol in end:
        check_symbol(symbol, "end")
    return sorted(end, key=repr) if isinstance(end, set) else list(dict.fromkeys(end))


def outside_alphabet(symbol: Symbol) -> ValueError:
    return ValueError(f"{brief(symbol)} is not in the alphabet; alphabet=None admits any symbol")


def check_key(key: Any) -> None:
    """Refuse what is no symbol, or is a number with a fraction."""
    check_symbol(key, "a key")
    if isinstance(key, _FLOATS) and not key.is_integer():
        raise ValueError(
            f"a key cannot have a fraction, as {key!r} has: did an earlier step, such as a "
            "scaler, change the key's field?"
        )


def key_of(x: Mapping[Any, Any], field: Any) -> Any:
    """The key in `x`, or an error that says why it may be missing."""
    try:
        return x[field]
    except (KeyError, TypeError):
        raise ValueError(
            f"the key {field!r} is missing from x = {brief(x)}: did an earlier step drop it?"
        ) from None


def field_of(x: Mapping[Any, Any], field: Any, what: str) -> Any:
    """The field that a model's parameter `on` names."""
    try:
        return x[field]
    except KeyError:
        raise ValueError(
            f"x = {brief(x)} has no field {field!r}: name the {what}'s field with on=..."
        ) from None


def footprint(symbol: Any) -> int:
    """About how many bytes a symbol takes. Equal symbols give the same, in every process."""
    if isinstance(symbol, str):
        return 56 + len(symbol) if symbol.isascii() else 80 + 4 * len(symbol)
    if isinstance(symbol, bytes):
        return 40 + len(symbol)
    if isinstance(symbol, _CONTAINERS):
        return 56 + sum(16 + footprint(item) for item in symbol)
    # Not by type: 1, 1.0 and numpy's 1 are one symbol.
    return 64 + (symbol.bit_length() // 1024 * 140 if isinstance(symbol, int) else 0)


def spelling(symbol: Any) -> str:
    """Like `repr`, but the same for equal symbols, such as 1, 1.0, True and numpy's 1."""
    if type(symbol) in (str, int) or symbol is None:
        return repr(symbol)
    if isinstance(symbol, tuple):
        return f"({', '.join(map(spelling, symbol))}{',' * (len(symbol) == 1)})"
    if isinstance(symbol, frozenset):
        return f"frozenset({{{', '.join(sorted(map(spelling, symbol)))}}})"
    for kind in str, bytes:
        if isinstance(symbol, kind):
            return kind.__repr__(symbol)
    return repr(_simplest_equal(symbol))


def _simplest_equal(value: Any) -> Any:
    """The value in the first of Python's own types that holds it exactly, if any does."""
    with suppress(ArithmeticError, TypeError, ValueError):
        if isinstance(value, np.datetime64):
            moment = value.astype("datetime64[us]")
            return moment.item() if moment == value else value
        if isinstance(value, datetime):
            utc = value.astimezone(UTC) if value.tzinfo else value
            candidates: list[Any] = [datetime.combine(utc.date(), utc.timetz())]
        elif isinstance(value, np.bool_ | Number) and not isinstance(value, np.timedelta64):
            real: Any = getattr(value, "real", value)
            candidates = [int(real), float(real)] if abs(real) < np.inf else [float(real)]
        else:
            return value
        return next((plain for plain in candidates if plain == value), value)
    return value


def chunks(symbols: Iterable[Any], role: str = "a symbol", size: int = CHUNK) -> Iterator[Chunk]:
    """Cut a sequence or an iterator into chunks. The caller checks their distinct symbols."""
    if isinstance(symbols, Set | Mapping) or not isinstance(symbols, Iterable):
        raise TypeError(f"expected a sequence, such as a list, and got {brief(symbols)}")
    if len(shape := getattr(symbols, "shape", (0,))) != 1:
        raise ValueError(f"expected one dimension, and got an array of shape {shape}")
    if isinstance(symbols, bytes | bytearray):
        symbols = np.frombuffer(symbols, np.uint8)
    elif hasattr(symbols, "to_numpy") and (array := symbols.to_numpy()).dtype.kind in "iuO":
        symbols = array
    if isinstance(symbols, str | np.ndarray):
        pieces: Iterator[Any] = (symbols[t : t + size] for t in range(0, len(symbols), size))
    else:
        iterator = iter(symbols)
        pieces = iter(lambda: list(islice(iterator, size)), [])
    return (_factorize(piece, role) for piece in pieces)


def encode(symbols: Iterable[Any], codes: dict[Symbol, int], known: list[Symbol]) -> Codes:
    """The code of each symbol. New ones join `codes` and `known`, unless any is refused."""
    new: dict[Symbol, int] = {}
    encoded = [np.empty(0, np.int32)]
    for distinct, indices in chunks(symbols):
        for symbol in distinct:
            if symbol not in codes and symbol not in new:
                check_symbol(symbol)
                new[symbol] = len(codes) + len(new)
        table = [codes[symbol] if symbol in codes else new[symbol] for symbol in distinct]
        encoded.append(np.array(table, np.int32).take(indices))
    if new:
        with deferred_interrupts():
            known.extend(new)
            codes.update(new)
    return np.concatenate(encoded)


def _plain(values: Any) -> Any:
    """An array's elements as Python's own types, except dates, which would become integers."""
    if not isinstance(values, np.ndarray):
        return values
    return list(values) if values.dtype.kind in "mM" else values.tolist()


def _factorize(piece: Any, role: str) -> Chunk:
    if len(piece) >= _SHORTEST_WORTH_COMPILING:
        if isinstance(piece, str):
            points = np.frombuffer(piece.encode("utf-32-le", "surrogatepass"), "<u4")
            if chunk := _factorize_integers(points):
                return Chunk(list(map(chr, chunk.distinct)), chunk.indices)
        elif type(piece) is np.ndarray and (chunk := _factorize_integers(piece)):
            return chunk
    piece = _plain(piece)
    try:
        distinct = list(dict.fromkeys(piece))
    except TypeError:
        for symbol in piece:
            check_symbol(symbol, role)
        raise
    index = dict(zip(distinct, range(len(distinct)), strict=True))
    return Chunk(distinct, np.fromiter(map(index.__getitem__, piece), np.int32, len(piece)))


def _factorize_integers(values: Any) -> Chunk | None:
    """Factorize integers through a table with a place for each value, or None if it is large."""
    if values.dtype.kind not in "iu":
        return None
    least, most = int(values.min()), int(values.max())
    if most - least > 16 * len(values) or most >= 2**63:
        return None
    indices = (values.astype(np.int64) - least).astype(np.int32)
    distinct = np.empty(len(values), np.int32)
    count = _renumber(indices, np.full(most - least + 1, -1, np.int32), distinct)
    return Chunk((distinct[:count].astype(np.int64) + least).tolist(), indices)


@kernel
def _renumber(values: Codes, table: Codes, distinct: Codes) -> int:
    count = 0
    for t in range(len(values)):
        if table[values[t]] < 0:
            table[values[t]] = count
            distinct[count] = values[t]
            count += 1
        values[t] = table[values[t]]
    return count
