"""Reading a `.env` file."""

import re
from pathlib import Path

_ENTRY = re.compile(
    r"""
    ^[ \t]* (?:export[ \t]+)? (?P<name>\w+) [ \t]* =
    (?: [ \t]* (?P<quote>["']) (?P<quoted>(?:(?!(?P=quote))[\s\S])*) (?P=quote) | (?P<plain>.*?) )
    [ \t]* (?:[ \t]\#.*)? $
    """,
    re.MULTILINE | re.VERBOSE,
)


def read_env_file(path: Path) -> dict[str, str]:
    """Each `NAME=value`, the last of a name. A value in quotes may span lines. Nothing is unescaped or expanded."""
    entries = _ENTRY.finditer(path.read_text("utf-8-sig"))
    return {entry["name"]: entry["quoted"] if entry["quote"] else entry["plain"].strip() for entry in entries}
