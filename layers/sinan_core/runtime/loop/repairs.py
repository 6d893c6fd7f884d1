"""Simpler forms of a conversation, for when a provider refuses it as it is stored."""

from __future__ import annotations

import re
from collections.abc import Sequence
from enum import IntEnum
from functools import partial

from sinan_core.items import Item, as_refused, references_in, text_of, without_media, without_references
from sinan_core.runtime.files.kinds import is_text

_NOT_IN_NAMES = re.compile(r"[^a-zA-Z0-9_-]")
_LEFT_OUT = "The call was made. Its result is left out here, because the model's provider would not take it."


class Repair(IntEnum):
    NONE = 0
    PLAIN = 1
    """Only text messages and well-formed function calls with text results, which every provider takes."""
    BARE = 2
    """The same, without earlier turns' results and text files, which a provider's content filter may have refused."""


def repaired(items: Sequence[Item], repair: Repair) -> list[Item]:
    """Ids of items go too, since they would tie an item to the reasoning that is no longer before it."""
    if repair is Repair.NONE:
        return list(items)
    calls = {item.get("call_id") for item in items if item.get("type") == "function_call"}
    results = {item.get("call_id") for item in items if item.get("type") == "function_call_output"}
    as_text = (without_references(without_media(item), partial(_is_sent_as_text, repair)) for item in items)
    return [simple for item in as_text if (simple := _simplified(item, calls & results, repair))]


def with_media_refused(items: Sequence[Item]) -> list[Item]:
    """A turn's items without the content of its message's images and PDFs."""
    last = max((at for at, item in enumerate(items) if item.get("role") == "user"), default=None)
    return [
        as_refused(item, lambda part: not _is_sent_as_text(Repair.NONE, part)) if at == last else item
        for at, item in enumerate(items)
    ]


def differs(items: Sequence[Item], repair: Repair) -> bool:
    """Whether the repair changes anything that a provider could object to, and so is worth another request."""

    def gist(item: Item) -> tuple[object, ...]:
        content = text_of(item) if item.get("role") == "assistant" else item.get("content")
        return content, *(item.get(key) for key in ("call_id", "name", "arguments", "output"))

    before = repaired(items, Repair.PLAIN) if repair is Repair.BARE else items
    return list(map(gist, before)) != list(map(gist, repaired(items, repair)))


def _is_sent_as_text(repair: Repair, reference: Item) -> bool:
    return bool(reference.get("tool")) or (repair < Repair.BARE and is_text(reference["media_type"]))


def _simplified(item: Item, paired: set[object], repair: Repair) -> Item | None:
    kind = item.get("type", "message")
    if kind == "message":
        content = text_of(item) if item.get("role") == "assistant" else item.get("content")
        return (
            {"role": item.get("role"), "content": content} if text_of(item).strip() or references_in([item]) else None
        )
    if item.get("call_id") not in paired:
        return None
    if kind == "function_call":
        return {
            "type": kind,
            "call_id": _name(item["call_id"]),
            "name": _name(item["name"]),
            "arguments": item["arguments"],
        }
    output = _LEFT_OUT if repair is Repair.BARE else item.get("output")
    return {"type": kind, "call_id": _name(item["call_id"]), "output": output}


def _name(text: str) -> str:
    return _NOT_IN_NAMES.sub(lambda odd: f"{ord(odd[0]):x}", text)[:64] or "_"
