"""Putting the content of files in place of their references, for one request to a model."""

from __future__ import annotations

import asyncio
from collections.abc import Collection, Sequence
from typing import NamedTuple

from sinan_core.items import Item, file_label, is_reference, parts_in, parts_of, text_part, with_parts
from sinan_core.runtime.files import kinds
from sinan_core.sdk.dialects.inline_files import InlineFile
from sinan_core.stores.head import SessionKey
from sinan_core.stores.store import Store
from sinan_core.text import shortened
from sinan_core.types.files import FileInfo

MAX_FILES = 20
MAX_BYTES = 32 * 1024 * 1024
"""Of images and PDFs in one request. In base64 that is 45 MB, and OpenAI takes 50."""
MAX_TEXT_CHARS = 200_000

_LEAST_TEXT_CHARS = 2000
_NO_ROOM = "Its content is left out here, for lack of room."
_SEE_BELOW = "It is attached again further on."
_REFUSED = "Its content is left out, because the model's provider would not take it."
_GONE = "Its content is no longer available."


class Room(NamedTuple):
    """What one request has for files. It is apart from the history window, so that no file pushes words out."""

    earlier_turns: bool = True
    """Whether their files are sent too."""
    media_bytes: int = MAX_BYTES
    text_chars: int = MAX_TEXT_CHARS


class Sent(NamedTuple):
    """How much of its room a request has used."""

    earlier_turns: bool = False
    media_bytes: int = 0
    text_chars: int = 0


class ModelFiles:
    """The newest files come first, and each of the rest becomes a note. A turn reads each file once."""

    def __init__(self, store: Store, session: SessionKey) -> None:
        self._store = store
        self._session = session
        self._loaded: dict[str, str | None] = {}

    async def put_in(self, items: list[Item], room: Room) -> tuple[list[Item], Sent]:
        places = sorted({at for at, part in parts_in(items) if is_reference(part)})
        if not places:
            return items, Sent()
        items, this_turn = [*items], max((at for at, item in enumerate(items) if item.get("role") == "user"), default=0)
        may_send = [at for at in places if "role" in items[at] and (room.earlier_turns or at >= this_turn)]
        chosen = _that_fit([(at, items[at]) for at in reversed(may_send)], room)
        self.release(but=chosen)
        await asyncio.gather(*(self._load(each.file) for each in chosen.values()))
        for at in places:
            parts = parts_of(items[at])
            items[at] = with_parts(items[at], [new for part in parts for new in self._shown(part, at, chosen)])
        texts = [min(each.file.size, each.chars) for each in chosen.values() if each.chars]
        media = [each.file.size for each in chosen.values() if not each.chars]
        return items, Sent(any(each.at < this_turn for each in chosen.values()), sum(media), sum(texts))

    def release(self, but: Collection[str] = ()) -> None:
        """A run's objects refer to each other, and would hold the content until the collector next runs."""
        for file_id in self._loaded.keys() - but:
            if isinstance(content := self._loaded.pop(file_id), InlineFile):
                content.base64 = b""

    async def _load(self, file: FileInfo) -> None:
        if file.file_id not in self._loaded:
            self._loaded[file.file_id] = await self._store.call(self._read, file)

    def _read(self, file: FileInfo) -> str | None:
        files = self._store.files
        if kinds.is_text(file.media_type):
            whole = files.whole(self._session, file.file_id)
            return kinds.as_text(whole.data) if whole else None
        content = files.in_base64(self._session, file.file_id)
        return None if content is None else InlineFile.of(file.media_type, content)

    def _shown(self, part: Item, at: int, chosen: dict[str, _Chosen]) -> list[Item]:
        if not is_reference(part):
            return [part]
        if part.get("tool"):  # it is for the user
            return [text_part(file_label(part))]
        if part.get("refused"):
            return [text_part(file_label(part, _REFUSED))]
        if not (choice := chosen.get(part["file_id"])):
            return [text_part(file_label(part, _NO_ROOM))]
        if (content := self._loaded[part["file_id"]]) is None:
            return [text_part(file_label(part, _GONE))]
        if part is not choice.part or at != choice.at:
            return [text_part(file_label(part, _SEE_BELOW))]
        if choice.chars:
            return [text_part(f"{file_label(part)}\n{shortened(content, choice.chars)}\n[End of the file.]\n")]
        if part["media_type"] == kinds.PDF:
            return [text_part(file_label(part)), {"type": "input_file", "filename": part["name"], "file_data": content}]
        return [text_part(file_label(part)), {"type": "input_image", "image_url": content, "detail": "auto"}]


class _Chosen(NamedTuple):
    at: int
    part: Item
    file: FileInfo
    chars: int = 0
    """How much of it is sent, if it is text."""


def _that_fit(newest_first: Sequence[tuple[int, Item]], room: Room) -> dict[str, _Chosen]:
    """By id. The text files of one message share what is left, so that a long one does not hide a short one."""
    chosen: dict[str, _Chosen] = {}
    media_bytes, text_chars = room.media_bytes, room.text_chars
    for at, item in newest_first:
        new = {part["file_id"]: part for part in parts_of(item) if is_reference(part) and part["file_id"] not in chosen}
        files = [
            _Chosen(at, part, FileInfo.parse(part)) for part in new.values() if not part.keys() & {"tool", "refused"}
        ]
        texts = sorted((each for each in files if kinds.is_text(each.file.media_type)), key=lambda each: each.file.size)
        for each in files:
            if each not in texts and each.file.size <= media_bytes and len(chosen) < MAX_FILES:
                chosen[each.file.file_id] = each
                media_bytes -= each.file.size
        for done, each in enumerate(texts):
            chars = min(each.file.size, text_chars // (len(texts) - done))
            if chars >= min(each.file.size, _LEAST_TEXT_CHARS) and len(chosen) < MAX_FILES:
                chosen[each.file.file_id] = each._replace(chars=chars)
                text_chars -= chars
    return chosen
