"""Tells the lines of a stack trace from those that are events of their own."""

import re

from streamoom.logs.lexicon import LEVELS

CONTINUATION = "continuation"  # the field of `x` that marks a line as no event of its own

_HEADER_CHARACTERS = 120

# A frame is indented, but a padded number, bracket or level begins a line of its own.
_TRACE = re.compile(
    rf"\s+(?![\s\d\[]|(?i:{'|'.join(LEVELS.split())})\b)|\s*$"
    r"|Caused by:|Traceback \(most recent call last\)|goroutine \d+ \["
    r"|During handling of the above exception|The above exception was the direct cause"
    r"|(?:[\w$]+\.)+[\w$]*(?:Exception|Error|Throwable)(?::|\s*$)"
)
OPENING_CHARACTERS = frozenset("0123456789[{<")  # with which no line of a trace begins
_END_OF_TRACE = re.compile(
    r"[\w.]*(?:Error|Exception|Interrupt|Exit|Iteration)(?::|\s*$)|[\w./()*]+\(.*\)\s*$"
)


def continues(line: str, in_trace: bool) -> bool:
    """Whether a line is part of a stack trace, given whether the one before it was."""
    return bool(
        _TRACE.match(line, 0, _HEADER_CHARACTERS)
        or (in_trace and _END_OF_TRACE.match(line, 0, _HEADER_CHARACTERS))
    )
