"""Users' text, as it is compared and as it is shown."""

import unicodedata


def canonical(text: str) -> str:
    """One spelling for texts that look the same: accents joined, and no-break spaces plain."""
    return unicodedata.normalize("NFC", text).replace("\xa0", " ")


def escaped(text: str) -> str:
    """The text with control characters spelt out, so that none can move the cursor."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
