"""Making text safe to store and send."""

from __future__ import annotations

import re

MAX_ID_CHARS = 128

_ESCAPE = re.compile(r"\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(?P<half>\\ud[89a-f][0-9a-f]{2})", re.IGNORECASE)


def clean_text(text: str) -> str:
    """The text as UTF-8 can carry it: two halves of a character are joined, and a lone half becomes U+FFFD.

    JSON and Python both allow such halves, and models do send them. Call this wherever text enters.
    """
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def clean_escapes(json_text: str) -> str:
    """The same for a lone half that JSON text holds as an escape, and that would appear only once it is parsed."""
    return _ESCAPE.sub(lambda escape: "\ufffd" if escape["half"] else escape[0], json_text)


def shortened(text: str, limit: int) -> str:
    """The text, or its first `limit` characters and a note that says so."""
    if len(text) <= limit:
        return text
    return f"{text[:limit]}\n[Cut here: only the first {limit:,} of {len(text):,} characters are shown.]"


def is_an_id(text: str) -> bool:
    """Whether it can be one part of a URL's path."""
    return 0 < len(text) <= MAX_ID_CHARS and "/" not in text and text not in (".", "..") and text.isprintable()
