"""Finds the symbol and the key in the lines of a raw log."""

import re
from collections.abc import Sequence

from streamoom.logs import traces
from streamoom.logs.masking import VARIABLE
from streamoom.logs.templates import EVENT, LogTemplates

NO_KEY = ""  # of a line in which the pattern finds none


def take_keys(pattern: re.Pattern[str], texts: Sequence[str]) -> tuple[list[str], list[str]]:
    """Each line's key, and the line with a 0 in its place, so that keys make no new symbols.

    The key is the first group that matched, or the whole match if the pattern has no groups.
    """
    keys, rests = [], []
    groups = range(1, pattern.groups + 1) or [0]
    for text in texts:
        start = end = 0
        if found := pattern.search(text):
            for group in groups:
                start, end = found.span(group)
                if start < end:
                    break
        keys.append(text[start:end] if start < end else NO_KEY)
        rests.append(f"{text[:start]}0{text[end:]}" if start < end else text)
    return keys, rests


class Templater:
    """Gives a line of several words its template's symbol. One of a single word stays as typed."""

    def __init__(self, templates: LogTemplates, end: str | None) -> None:
        self._templates, self._end = templates, end
        self._margin = 0  # the spaces before the last event: only deeper lines are indented
        self._follows_message = self._is_in_trace = False

    def symbol(self, line: str) -> str | None:
        """None for a line of a stack trace, which belongs to the event before it."""
        text = line.lstrip()
        indent = len(line) - len(text)
        text = text.rstrip()
        if text == self._end:
            return text
        if " " not in text and "\t" not in text:
            self._is_in_trace = self._follows_message and (
                (self._is_in_trace and indent > self._margin)
                or traces.continues(text, self._is_in_trace)
            )
            if self._is_in_trace:
                return None
            self._margin, self._follows_message = indent, False
            return text
        x = {self._templates.on: line if indent > self._margin else text}
        self._templates.learn_one(x)
        x = self._templates.transform_one(x)
        self._follows_message, self._is_in_trace = True, traces.CONTINUATION in x
        if self._is_in_trace:
            return None
        self._margin = indent
        return x[EVENT] or VARIABLE
