"""A message as the library takes it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sinan_core.plain_json import made_plain
from sinan_core.text import clean_text
from sinan_core.types.files import File
from sinan_core.types.sessions import Message, Part

LibraryMessage = str | File | Sequence[str | File | Part]


def as_message(given: LibraryMessage) -> Message:
    if isinstance(given, str):
        return clean_text(given)
    if not isinstance(given, File | list | tuple):
        raise TypeError(f"A message is text, a File or a list of parts, not {type(given).__name__}.")
    parts = [_as_part(each) for each in ([given] if isinstance(given, File) else given)]
    return [part for part in parts if part["type"] == "file" or part["text"].strip()]


def _as_part(given: Any) -> Any:
    match given:
        case str(text) | {"type": "text", "text": str(text)}:
            return {"type": "text", "text": clean_text(text)}
        case File():  # its bytes are stored as they are, and never become base64 on the way
            return {"type": "file", "media_type": given.media_type, "data": given.data, "name": given.name}
        case {"type": "file", "file_id": str()} | {"type": "file", "media_type": str(), "data": str()}:
            return made_plain(dict(given))
    raise TypeError(
        "A part of a message is text, a File, or one of {type: text, text}, {type: file, file_id} and "
        "{type: file, media_type, data}."
    )
