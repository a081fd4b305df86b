"""The suffix tree as users see it: any symbols, and queries that are right at every moment."""

import sys
import threading
from collections.abc import Iterable
from typing import Any

import numpy as np

from streamoom._core.interrupts import deferred_interrupts
from streamoom._core.symbols import CHUNK, Symbol, check_symbol, encode
from streamoom._native import arrays
from streamoom._native.jit import Codes, Entry, inline, kernel, wide
from streamoom._storage.state import Persistent, State, checked_array, require
from streamoom.context import ukkonen
from streamoom.context.ukkonen import ABSENT, NO_SYMBOL, ROOT, Tree, child_of, edge_of, start_of

_NOT_FOUND = NO_SYMBOL


class SuffixTree(Persistent):
    """An index of every word in a growing sequence, by Ukkonen's algorithm.

    Appending takes amortised constant time. `word in tree` takes time in proportion to the
    word; the other queries also to its number of occurrences. A word is any sequence of symbols.

    Examples
    --------
    >>> import streamoom as so
    >>> tree = so.SuffixTree()
    >>> tree.extend("abracadabra")
    >>> tree.count("abra"), tree.find_all("bra"), "cab" in tree
    (2, [1, 8], False)
    >>> tree.continuations("a")
    {'b': 2, 'c': 1, 'd': 1}
    >>> tree.longest_repeated_suffix()
    ('a', 'b', 'r', 'a')

    References
    ----------
    E. Ukkonen, "On-line construction of suffix trees", Algorithmica 14, 1995.
    """

    def __init__(self) -> None:
        self._codes: dict[Symbol, int] = {}
        self._symbols: list[Symbol] = []
        self._tree = ukkonen.new_tree()
        self._lock = threading.RLock()

    def __len__(self) -> int:
        return int(self._tree.progress["length"][0])

    @property
    def nbytes(self) -> int:
        """The memory held, without the symbol objects themselves."""
        return arrays.nbytes(self._tree) + sys.getsizeof(self._codes) + sys.getsizeof(self._symbols)

    def append(self, symbol: Symbol) -> None:
        """Add one symbol to the sequence."""
        with self._lock:
            try:
                code = self._codes[symbol]
            except (KeyError, TypeError):
                pass
            else:
                if _APPEND.call(self._tree, code):
                    return
        self.extend((symbol,))

    def extend(self, symbols: Iterable[Any]) -> None:
        """Add symbols to the sequence. After Ctrl-C, `len` says how far it got."""
        with self._lock:
            text = encode(symbols, self._codes, self._symbols)
            if len(self) + len(text) > ukkonen.MAX_LENGTH:
                raise ValueError(f"a suffix tree holds at most {ukkonen.MAX_LENGTH:,} symbols")
            self._tree = ukkonen.with_room(self._tree, len(text), 0)
            for begin in range(0, len(text), CHUNK):
                piece = text[begin : begin + CHUNK]
                with deferred_interrupts():
                    self._tree.text[len(self) : len(self) + len(piece)] = piece
                    self._tree.progress["length"] += len(piece)
                    self._tree = ukkonen.indexed(self._tree)

    def __contains__(self, word: Iterable[Any]) -> bool:
        with self._lock:
            return bool(_LOCATE.call(self._tree, self._encode(word)) != _NOT_FOUND)

    def count(self, word: Iterable[Any]) -> int:
        """How often the word occurs, overlaps included."""
        with self._lock:
            return len(self._ends(self._encode(word)))

    def find_all(self, word: Iterable[Any]) -> list[int]:
        """Where each occurrence starts, in rising order."""
        with self._lock:
            codes = self._encode(word)
            return list((np.sort(self._ends(codes)) - len(codes)).tolist())

    def continuations(self, word: Iterable[Any]) -> dict[Symbol, int]:
        """How often each symbol has followed the word."""
        with self._lock:
            ends = self._ends(self._encode(word))
            codes, counts = np.unique(self._tree.text[ends[ends < len(self)]], return_counts=True)
            return dict(zip(self._decode(codes), counts.tolist(), strict=True))

    def longest_repeated_suffix(self) -> tuple[Symbol, ...]:
        """The longest ending of the sequence that also occurs earlier."""
        with self._lock:
            length = self._tree.progress["implicit"][0]
            return self._decode(self._tree.text[len(self) - length : len(self)])

    def _decode(self, codes: Codes) -> tuple[Symbol, ...]:
        return tuple(map(self._symbols.__getitem__, codes.tolist()))

    def _encode(self, word: Iterable[Any]) -> Codes:
        codes = []
        for symbol in word:
            check_symbol(symbol)
            codes.append(self._codes.get(symbol, len(self._codes)))
        return np.array(codes, np.int32)

    def _ends(self, word: Codes) -> Codes:
        """The position after each occurrence."""
        if len(word) == 0:
            return np.arange(len(self) + 1, dtype=np.int32)
        top = _LOCATE.call(self._tree, word)
        found = np.empty(256, np.int32)
        if top == _NOT_FOUND:
            return found[:0]
        while (count := _ENDS.call(self._tree, top, len(word), found)) < 0:
            found = np.empty(16 * len(found), np.int32)
        return found[:count]

    def _export(self) -> State:
        with self._lock:
            return {"symbols": list(self._symbols), "text": self._tree.text[: len(self)].copy()}

    def _restore(self, state: State) -> None:
        SuffixTree.__init__(self)
        encode(state["symbols"], self._codes, self._symbols)
        require(len(self._symbols) == len(state["symbols"]), "the list of symbols")
        text = checked_array(state["text"], "the text", np.int32, (None,), 0, len(self._codes) - 1)
        self._tree = ukkonen.indexed(ukkonen.new_tree(text))


@kernel
def _append(tree: Tree, code: int) -> bool:
    """Append and index a symbol, if the arrays are sure to hold the result."""
    progress = tree.progress[0]
    steps = progress.implicit + 1
    if progress.length >= min(len(tree.text), ukkonen.MAX_LENGTH):
        return False
    if ukkonen.room(tree) < steps and not _continues_repeat(tree, code):
        return False
    tree.text[progress.length] = code
    progress.length += 1
    ukkonen.grow(tree, steps)
    return True


@inline
def _continues_repeat(tree: Tree, code: int) -> bool:
    """Whether the longest repeated suffix has had this symbol after it, so nothing is added."""
    progress = tree.progress[0]
    length = progress.implicit
    node, child = ukkonen.descend(tree, progress.active, progress.length - length, length)
    if child == ABSENT:
        return child_of(tree, node, code) != ABSENT
    return bool(tree.text[start_of(tree, child) + length] == code)


@kernel
def _locate(tree: Tree, word: Codes) -> int:
    """The highest node or leaf that begins with the word."""
    node, depth, start = wide(ROOT), 0, 0
    for t in range(len(word)):
        if t == depth:
            node = child_of(tree, node, word[t])
            if node == ABSENT:
                return _NOT_FOUND
            start = start_of(tree, node)
            depth = tree.nodes[node].depth if node > 0 else len(word)
        if start + t >= tree.progress[0].length or tree.text[start + t] != word[t]:
            return _NOT_FOUND
    return int(node)


@kernel
def _ends(tree: Tree, top: int, word_length: int, found: Codes) -> int:
    """List where the word above `top` ends each time. Returns -1 if `found` is too short."""
    progress = tree.progress[0]
    # Breadth first, with `found` as the queue.
    found[0], count, visited = top, 1, 0
    while visited < count:
        parent = found[visited]
        if parent < 0:
            visited += 1
            continue
        node = tree.nodes[parent]
        found[visited] = node.first_child
        child, more = node.second_child, node.more
        while True:
            if count == len(found):
                return -1
            found[count] = child
            count += 1
            if more == NO_SYMBOL:
                break
            edge = edge_of(tree.edges, parent, more)
            child, more = edge.child, edge.more
    # The suffixes without a leaf repeat the text a fixed distance before them.
    repeat = progress.length - progress.implicit
    node, child = ukkonen.descend(tree, progress.active, repeat, progress.implicit)
    original = start_of(tree, tree.nodes[node].first_child if child == ABSENT else child)
    for leaf in range(count):
        end = found[leaf] = ~found[leaf] + word_length
        if end - word_length >= original:
            for later in range(end + repeat - original, progress.length + 1, repeat - original):
                if count == len(found):
                    return -1
                found[count] = later
                count += 1
    return count


_APPEND, _LOCATE, _ENDS = Entry(_append), Entry(_locate), Entry(_ends)
