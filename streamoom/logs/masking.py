"""Cuts a log line into tokens, and masks those that are variables by their form or their place.

What is left is the line's shape: its words, without variables or punctuation.
"""

import re
import string
from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from streamoom._native.jit import Entry, Records, inline, kernel, record, subroutine
from streamoom.logs import lexicon

MAX_CHARACTERS, MAX_TOKENS = 2_000, 200  # the rest of a line is not read
VARIABLE = "<*>"

# The classes of a byte. Any other separates tokens.
_LOWER, _UPPER, _DIGIT, _NOT_HEX, _JOINER, _SLASH, _AT, _UNSPACED = (1 << k for k in range(8))
_LETTER = _LOWER | _UPPER
# The classes of a word.
_CALENDAR, _UNIT, _ENDING, _LEVEL, _ROLE, _COMMON, _BY, _FOR, _FROM, _LOGGED = (
    1 << k for k in range(10)
)
_NEVER_A_NAME = _LEVEL | _ROLE | _COMMON

_SPACE, _DOT, _COLON, _EQUALS, _OPEN, _CLOSE, _QUERY, _QUOTE = b' .:=[]?"'
_ED, _ING, _ROR, _EPT = map(int.from_bytes, (b"ed", b"ing", b"ror", b"ept"))  # Error, Exception
_TABLE_ROWS = 2**12
_HASH_FACTOR, _HASH_MASK = 16_777_619, 2**38 - 1  # the product stays within an int64
_SHORTEST_HEX_ID = 8
_HEADER_TOKENS = 16
_RUN_OF_VARIABLES = re.compile(r"<\*>(?:[ ,:-]*<\*>)+")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")

_TOKEN = record(
    start=np.int32,
    end=np.int32,
    characters=np.int32,  # the classes of its bytes
    word=np.int32,  # its classes in the lexicon
    dots=np.int32,
    is_variable=np.bool_,
)


def _byte_classes() -> NDArray[np.uint8]:
    classes = np.zeros(256, np.uint8)
    for characters, flags in (
        (string.ascii_lowercase, _LOWER | _NOT_HEX),
        (string.ascii_uppercase, _UPPER | _NOT_HEX),
        ("abcdef", _LOWER),
        ("ABCDEF", _UPPER),
        (string.digits, _DIGIT),
        ("_-.$~+#%&?", _JOINER),
        ("/\\", _SLASH),
        ("@", _AT),
    ):
        classes[list(characters.encode())] = flags
    classes[0x80:] = _LOWER | _NOT_HEX
    classes[0xE0:] |= _UNSPACED  # these begin the characters of scripts that have no spaces
    return classes


def _word_table() -> NDArray[np.int64]:
    """Rows of a word's hash and its classes, by open addressing."""
    table = np.zeros((_TABLE_ROWS, 2), np.int64)
    for words, flag in (
        (lexicon.CALENDAR, _CALENDAR),
        (lexicon.UNITS, _UNIT),
        (lexicon.ENDINGS, _ENDING),
        (lexicon.LEVELS, _LEVEL),
        (lexicon.ROLES, _ROLE),
        (lexicon.COMMON, _COMMON),
        ("by", _BY),
        ("for", _FOR),
        ("from", _FROM),
        ("logged signed", _LOGGED),
    ):
        for word in words.split():
            code = 0
            for byte in word.encode():
                code = (code + byte) * _HASH_FACTOR & _HASH_MASK
            row = code >> 20 & (_TABLE_ROWS - 1)
            while table[row, 0] not in (0, code):
                row = (row + 1) % _TABLE_ROWS
            table[row] = code, table[row, 1] | flag
    return table


_CLASSES, _WORDS = _byte_classes(), _word_table()


class Masker:
    """Gives a line its shape and its template. It has buffers, so it serves one thread only."""

    def __init__(self) -> None:
        self._tokens = np.zeros(MAX_TOKENS + 1, _TOKEN)
        self._bytes = bytearray(4 * MAX_CHARACTERS + 2 * MAX_TOKENS)
        self._shape = np.frombuffer(self._bytes, np.uint8)
        self._columns = [self._tokens[name].data for name in ("start", "end", "is_variable")]
        self._line = b""
        self.nbytes = self._tokens.nbytes + 2 * self._shape.nbytes

    def shape(self, line: str) -> str:
        """The line's words with single spaces between, or `VARIABLE` if it has none."""
        if len(line) > MAX_CHARACTERS or "\n" in line:
            line = line[:MAX_CHARACTERS].lstrip("\r\n").partition("\n")[0]
        if "\x1b" in line:
            line = _COLOUR.sub("", line)
        self._line = line.encode("utf-8", "replace")
        length = _MASK.call(self._line, self._tokens, self._shape)
        return self._bytes[:length].decode() or VARIABLE

    def template(self, hidden: Collection[int] = ()) -> str:
        """The last line with `VARIABLE` for its variables, and for the words at those places."""
        line, pieces, position, n_words = self._line, list[bytes](), 0, 0
        starts, ends, are_variables = self._columns
        for start, end, is_variable in zip(starts, ends, are_variables, strict=True):
            if end == 0:
                break
            if is_variable or n_words in hidden:
                pieces += line[position:start], b"<*>"
                position = end
            n_words += not is_variable
        pieces.append(line[position:start])
        return _RUN_OF_VARIABLES.sub(VARIABLE, b"".join(pieces).decode().strip())


@inline
def _word_classes(line: bytes, start: int, end: int) -> int:
    code = 0
    for t in range(start, end):
        code = (code + (line[t] | 32)) * _HASH_FACTOR & _HASH_MASK
    row = code >> 20 & (_TABLE_ROWS - 1)
    while _WORDS[row, 0] != 0 and _WORDS[row, 0] != code:
        row = (row + 1) & (_TABLE_ROWS - 1)
    return int(_WORDS[row, 1])


@inline
def _byte(line: bytes, t: int) -> int:
    return line[t] if 0 <= t < len(line) else 0


@inline
def _end_of_address(line: bytes, start: int) -> int:
    """Where a MAC address, an IPv6 address or a time that begins here ends; or else `start`."""
    end, colons = start, 0
    while end < len(line):
        kind = _CLASSES[line[end]]
        if line[end] == _COLON:
            colons += 1
        elif kind & _NOT_HEX or not kind & (_LETTER | _DIGIT):
            break
        end += 1
    return end if colons >= 2 and not _CLASSES[_byte(line, end)] & _LETTER else start


@inline
def _end_of_token(line: bytes, start: int) -> int:
    end, is_unspaced = start + 1, line[start] >= 0xE0
    while end < len(line) and _CLASSES[line[end]]:
        # A token is wholly in such a script or wholly out of it. Bytes within a character stay.
        if line[end] >> 6 != 2 and (line[end] >= 0xE0) != is_unspaced:
            break
        end += 1
    return end


@subroutine
def _tokenize(line: bytes, tokens: Records) -> int:
    """Fill `tokens`, marking those whose form makes them variables. Returns how many there are."""
    count, start = 0, 0
    while start < len(line) and count < MAX_TOKENS:
        if not _CLASSES[line[start]]:
            start += 1
            continue
        end = following = _end_of_token(line, start)
        is_address = False
        if _byte(line, end) == _COLON and end - start <= 4:
            following = max(end, _end_of_address(line, start))
            is_address, end = following > end, following
        while end > start and line[end - 1] == _DOT:
            end -= 1
        characters, slashes, dots, last_dot, has_query = 0, 0, 0, -1, False
        for t in range(start, end):
            characters |= _CLASSES[line[t]]
            slashes += _CLASSES[line[t]] == _SLASH
            has_query |= line[t] == _QUERY
            if line[t] == _DOT:
                dots, last_dot = dots + 1, t
        if slashes and has_query:
            while end < len(line) and line[end] != _SPACE and line[end] != _QUOTE:
                end += 1
            following = end
        if characters & (_LETTER | _DIGIT | _SLASH):
            token = tokens[count]
            token.start, token.end, token.characters = start, end, characters
            token.dots, token.word = dots, 0
            token.is_variable = (
                is_address
                or characters & (_DIGIT | _AT) != 0
                or slashes > (_CLASSES[line[start]] & _LETTER != 0)  # a path, but not "I/O"
                or (not characters & _NOT_HEX and end - start >= _SHORTEST_HEX_ID)
                or (dots > 0 and _word_classes(line, last_dot + 1, end) & _ENDING != 0)
            )
            if not token.is_variable:
                token.word = _word_classes(line, start, end)
            count += 1
        start = following
    last = tokens[count]  # so that every token has one after it
    last.start, last.end, last.word, last.dots, last.is_variable = start, 0, 0, 0, False
    return count


@inline
def _ending(line: bytes, end: int) -> int:
    """The three bytes before `end`, as one number."""
    return _byte(line, end - 3) << 16 | _byte(line, end - 2) << 8 | _byte(line, end - 1)


@inline
def _ends_like_a_verb(line: bytes, end: int) -> bool:
    return _ending(line, end) & 0xFFFF == _ED or _ending(line, end) == _ING


@inline
def _names_an_exception(line: bytes, end: int) -> bool:
    return _ending(line, end) == _ROR or _ending(line, end - 3) == _EPT


@inline
def _is_name(line: bytes, tokens: Records, k: int, count: int) -> bool:
    """Whether the words around a token, which is no common word, say that it is a name."""
    token, after = tokens[k], tokens[k + 1]
    if after.word & _LOGGED:
        return True
    if k == 0:
        return False
    before = tokens[k - 1]
    is_verb = _ends_like_a_verb(line, token.end)
    if before.word & _ROLE:
        if _byte(line, before.end) == _EQUALS:  # not "user= host=a", where the name is empty
            return bool(token.start - before.end <= 2 and _byte(line, token.end) != _EQUALS)
        has_verb = after.word & _FROM or (k + 1 < count and _ends_like_a_verb(line, after.end))
        return bool(not is_verb or has_verb or (k > 1 and tokens[k - 2].word & (_FOR | _BY)))
    if before.word & _FOR and after.word & _FROM:
        return True
    is_last = k + 1 == count or after.is_variable or after.word & _FROM
    return bool(
        before.word & (_BY | _FROM) and is_last and not (is_verb or token.characters & _UPPER)
    )


@subroutine
def _mask_by_place(line: bytes, tokens: Records, count: int) -> None:
    for k in range(count):
        token = tokens[k]
        if token.is_variable:
            continue
        follows_variable = k > 0 and tokens[k - 1].is_variable
        if token.word & _CALENDAR:
            after = tokens[k + 1]
            is_dated = follows_variable or after.is_variable or after.word & _CALENDAR
            token.is_variable = is_dated and token.characters & _UPPER != 0
        if token.word & _UNIT and follows_variable:
            token.is_variable = _byte(line, token.end) != _EQUALS
        if not token.is_variable and not token.word & _NEVER_A_NAME:
            token.is_variable = _is_name(line, tokens, k, count)


@inline
def _mask_host(line: bytes, tokens: Records, count: int) -> None:
    """The host in syslog's header: "<time> host program[7]:", or "Jan 2 <time> host program:"."""
    k = 0
    while k < count and tokens[k].is_variable:
        k += 1
    if 0 < k < count - 1 and not tokens[k].word & _LEVEL and line[tokens[k].end] == _SPACE:
        mark = _byte(line, tokens[k + 1].end)
        has_month = tokens[0].start == 0 and tokens[0].word & _CALENDAR and k == 3
        if (mark == _OPEN and tokens[k + 2].is_variable) or (mark == _COLON and has_month):
            tokens[k].is_variable = True


@inline
def _mask_thread(line: bytes, tokens: Records, count: int) -> None:
    """The thread in log4j's header: "INFO [thread] a.Logger", or "[thread] INFO a.Logger"."""
    first = -1
    for k in range(min(count - 1, _HEADER_TOKENS)):
        if _byte(line, tokens[k].start - 1) == _OPEN:
            first = k
        if tokens[k].word & _LEVEL:
            first = -1
        elif first >= 0 and _byte(line, tokens[k].end) == _CLOSE:
            level_follows = tokens[k + 1].word & _LEVEL != 0
            has_level = level_follows or (first > 0 and tokens[first - 1].word & _LEVEL)
            if has_level and tokens[k + 1 + level_follows].dots:
                for inner in range(first, k + 1):
                    tokens[inner].is_variable = True
                return
            first = -1


@inline
def _mask_logger(line: bytes, tokens: Records, count: int) -> None:
    """The logger between the level and the message: "INFO a.b.Logger: the message"."""
    after_level = False
    for k in range(min(count - 3, _HEADER_TOKENS)):
        token = tokens[k]
        if after_level and not token.is_variable:
            is_message = _ends_like_a_verb(line, token.end) or _names_an_exception(line, token.end)
            token.is_variable = token.dots > 1 and not is_message
            return
        after_level |= token.word & _LEVEL != 0


@kernel
def _mask(line: bytes, tokens: Records, shape: NDArray[np.uint8]) -> int:
    """Write the line's shape, and return its length."""
    count = _tokenize(line, tokens)
    _mask_by_place(line, tokens, count)
    _mask_host(line, tokens, count)
    _mask_thread(line, tokens, count)
    _mask_logger(line, tokens, count)
    length = 0
    for token in tokens[:count]:
        if not token.is_variable:
            for t in range(token.start, token.end):
                shape[length] = line[t]
                length += 1
            shape[length] = _SPACE
            length += 1
    return max(length - 1, 0)


_MASK = Entry(_mask)
