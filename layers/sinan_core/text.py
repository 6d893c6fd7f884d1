"""Making text safe to store and send."""

from __future__ import annotations


def clean_text(text: str) -> str:
    """The text as UTF-8 can carry it: two halves of a character are joined, and a lone half becomes U+FFFD.

    JSON and Python both allow such halves, and models do send them. Call this wherever text enters.
    """
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def shortened(text: str, limit: int) -> str:
    """The text, or its first `limit` characters and a note that says so."""
    if len(text) <= limit:
        return text
    return f"{text[:limit]}\n[Cut here: only the first {limit:,} of {len(text):,} characters are shown.]"
