"""How much of a conversation's history is put in front of the model. Storage is never cut."""

from __future__ import annotations

from collections.abc import Sequence

from sinan_core.items import (
    BULKY_CHARS,
    Item,
    abridged,
    longest_message,
    references_in,
    text_of,
    text_part,
    with_parts,
    with_text,
    without_media,
)
from sinan_core.plain_json import dumps
from sinan_core.runtime.tool_results import size_of, within
from sinan_core.stores.turn_rows import TurnItems
from sinan_core.text import shortened


def capped(item: Item, limit: int) -> Item:
    """The item, with no more than `limit` characters of text if it is a tool's result."""
    if item.get("type") == "function_call_output" and size_of(item["output"]) > limit:
        return {**item, "output": within(item["output"], limit, count_media=False)}
    return item


def window(
    turns: Sequence[TurnItems], max_chars: int, max_items: int | None, result_chars: int
) -> tuple[list[Item], int]:
    """The newest items that fit, oldest first, and their size. `turns` come newest first.

    If not all fit, bulk such as images and long results is abridged before any words are dropped. The newest bulk is
    spared as far as it fits in half of the window, or in what the words leave over.
    """
    items: list[Item] = []
    sizes: list[int] = []
    for turn in reversed(turns):
        items += turn.items
        sizes += turn.sizes
    for position in _longer_than(result_chars, sizes):
        if (short := capped(items[position], result_chars)) is not items[position]:
            items[position], sizes[position] = short, len(dumps(short))
    start = max(len(items) - max_items, 0) if max_items is not None else 0
    # A whole history may open with anything; one that was cut, here or by expiry, must not open inside an exchange.
    if start == 0 and sum(sizes) <= max_chars and (not items or "role" in items[0]):
        return items, sum(sizes)
    fitted, chars = _fitted(items[start:], sizes[start:], max_chars)
    if fitted or not items:
        return fitted, chars
    # The newest turn alone is too long, so its calls go.
    words = [item for item in items if item.get("role")][-(max_items or len(items)) :]
    return _fitted(words, [len(dumps(item)) for item in words], max_chars)


def _fitted(items: list[Item], sizes: list[int], max_chars: int) -> tuple[list[Item], int]:
    whole = {position: (items[position], sizes[position]) for position in reversed(_longer_than(BULKY_CHARS, sizes))}
    for position in whole:
        items[position] = _least(items[position], max_chars)
        sizes[position] = len(dumps(items[position]))

    def restore_newest(room: int, start: int) -> None:
        for position, (item, size) in whole.items():
            if position >= start and 0 < size - sizes[position] <= room:
                room -= size - sizes[position]
                items[position], sizes[position] = item, size

    restore_newest(max_chars // 2, 0)
    start, chars = 0, sum(sizes)
    while start < len(items) and (chars > max_chars or items[start].get("role") != "user"):
        chars -= sizes[start]
        start += 1
    restore_newest(max_chars - chars, start)
    return items[start:], sum(sizes[start:])


def _least(item: Item, max_chars: int) -> Item:
    if item.get("role") and len(text_of(item)) > longest_message(max_chars):
        item = without_media(item)
        text = shortened(text_of(item), longest_message(max_chars))
        if item["role"] == "assistant":
            return with_text(item, text)
        return with_parts(item, [text_part(text), *references_in([item])])
    return abridged(item)


def _longer_than(limit: int, sizes: list[int]) -> list[int]:
    return [position for position, size in enumerate(sizes) if size > limit] if max(sizes, default=0) > limit else []
