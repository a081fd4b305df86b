"""Keeps users' text from acting on a terminal or a picture."""


def escaped(text: str) -> str:
    """The text with control characters spelt out, so that none can move the cursor."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
